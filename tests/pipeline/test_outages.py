"""Machines whose sensors fail together are one episode."""

from collections import Counter

import numpy as np
import pytest

from hyperwatch.engine.episodes.outages import MAX_MEMBERS
from tests.pipeline.stories import MINUTE, Story, actions, causes
from tests.pipeline.test_machine_episodes import rows, site
from tests.snapshots import restarted

NAMES = [f"P-{n}" for n in range(40)]
ONE = "2026-01-01T01:00:00Z"


def gateway(names=NAMES, apart=0, **attention):
    story = Story("." * 5000, **attention)
    for n, name in enumerate(names):
        story.find(100 + n * apart, name, "", "silent")
    return story


def mend(story, row, names):
    for name in names:
        story.find(row, name, "", "silent", starts=False)


def pages(alerts):
    return [a for a in alerts if a.hyperwatch.cause in ("flagged", "spread")]


def test_machines_that_are_found_together_give_one_open_and_one_close():
    story = gateway()
    mend(story, 1000, NAMES)
    opened, closed = story.tell()
    assert (opened.hyperwatch.members, opened.hyperwatch.failing) == (NAMES, NAMES)
    assert (opened.hyperwatch.position, closed.hyperwatch.failing) == (100, [])
    assert [opened.message, closed.message] == [
        "Silent sensor on P-0 and 39 others: "
        "every tag has stopped reporting on P-0, P-1, P-2 and 37 more",
        "Silent sensor on P-0 and 39 others is over: all 40 machines have recovered",
    ]


def test_machines_that_trickle_in_page_a_few_times_and_leave_one_episode():
    story = gateway(apart=1)
    alerts = story.tell()
    assert [page.hyperwatch.position for page in pages(alerts)] == [100, 101, 102, 139]
    assert (pages(alerts)[-1].hyperwatch.members, len(story.episodes)) == (NAMES, 1)
    assert causes(alerts)[3:5] == ["superseded"] * 2
    assert "goes on in an episode of several machines" in alerts[3].message


@pytest.mark.parametrize(("count", "apart"), [(2, 0), (5, 45)])
def test_two_machines_or_faults_at_other_times_stay_apart(count, apart):
    alerts = gateway(NAMES[:count], apart).tell()
    assert [(a.hyperwatch.entity, a.hyperwatch.position) for a in alerts] == [
        (name, 100 + n * apart) for n, name in enumerate(NAMES[:count])
    ]


def test_a_machine_that_stays_broken_is_named_and_keeps_the_episode_open():
    story = gateway()
    mend(story, 1000, set(NAMES) - {"P-7"})
    mend(story, 4000, ["P-7"])
    _, update = story.tell(0, 4000)
    assert (update.hyperwatch.cause, update.hyperwatch.failing) == ("grew", ["P-7"])
    assert update.event.reason.endswith("reporting on P-7; 1 of 40 machines still failing")
    assert causes(story.tell(4000)) == ["recovered"]


def test_a_later_failure_of_a_member_pages():
    story = gateway()
    mend(story, 1000, ["P-3"])
    story.find(2000, "P-3", "", "silent")
    story.find(3000, "P-4", "flow", "silent")
    _, again, further = pages(story.tell())
    assert again.message == "Silent sensor on P-3: every tag has stopped reporting"
    assert further.event.reason.startswith("flow has stopped reporting on P-4;")


def test_a_gateway_that_comes_and_goes_is_one_episode():
    story = gateway()
    for row in range(200, 3000, 200):
        mend(story, row, NAMES)
        for name in NAMES:
            story.find(row + 100, name, "", "silent")
    assert causes(story.tell()) == ["flagged"]


def test_muted_machines_are_left_out_and_page_together_when_the_mute_expires():
    story = gateway(mutes=[{"name": "m", "entity": "P-??", "until": ONE}])
    assert [alert.hyperwatch.members for alert in story.tell(0, 3500)] == [NAMES[:10]]
    assert [page.hyperwatch.members for page in pages(story.tell(3500))] == [NAMES]
    story = gateway(mutes=[{"name": "m", "entity": "P-*", "until": ONE}])
    assert story.tell(0, 3500) == []
    assert [alert.hyperwatch.members for alert in story.tell(3500)] == [NAMES]


@pytest.mark.parametrize(("apart", "episodes"), [(0, 1), (1, 2)])
def test_the_dearest_machine_is_paged_under_its_class(apart, episodes):
    story = gateway(apart=apart, assets=[{"name": "dear", "entity": "P-20", "miss": 40}])
    (dear,) = [alert for alert in story.tell() if alert.hyperwatch.asset == "dear"]
    assert (dear.event.action, dear.hyperwatch.entity) == ("open", "P-20")
    assert len(story.episodes) == episodes


def test_the_budget_holds_an_outage_back_as_one_episode():
    story = gateway(alerts_per_hour=1, assets=[{"name": "d", "entity": "dear-*", "miss": 1000}])
    for row in 10, 20:
        story.find(row, f"dear-{row}", "flow", "frozen")
    assert [alert.hyperwatch.rule for alert in story.tell(0, 200)] == ["frozen"] * 2
    (opened,) = story.tell(200)
    assert (opened.hyperwatch.members, opened.hyperwatch.held_back) == (NAMES, 1)


def test_a_rebuilt_model_closes_an_outage_as_reset_unless_it_knows_of_it():
    story = gateway()
    story.tell(0, 200)
    assert story.episodes.keep_only({(name, "", "silent") for name in NAMES}) == []
    assert causes(story.episodes.keep_only(set())) == ["reset"]
    story.find(300, "P-1", "", "silent")
    assert actions(story.tell(200)) == ["open"]


def test_the_end_of_the_input_says_who_still_fails():
    story = gateway()
    mend(story, 150, NAMES[1:])
    story.tell(0, 200)
    (closed,) = story.episodes.close_all("end")
    assert (closed.hyperwatch.cause, closed.hyperwatch.failing) == ("end", ["P-0"])


def test_all_members_are_paged_though_no_further_row_comes():
    story = gateway(apart=1)
    story.tell(0, 140)
    (page,) = story.episodes.tick(0) + story.episodes.tick(MINUTE)
    assert (page.hyperwatch.cause, page.hyperwatch.members) == ("spread", NAMES)


def test_an_outage_has_a_bounded_size():
    story = gateway([f"P-{n}" for n in range(MAX_MEMBERS + 5)])
    assert [len(alert.hyperwatch.members) for alert in story.tell(0, 200)] == [MAX_MEMBERS, 5]
    assert max(map(len, story.episodes.export().values())) < 30_000


def stormy(seed):
    random = np.random.default_rng(seed)
    story = Story(
        "." * 9000,
        alerts_per_hour=[None, 2][seed % 2],
        assets=[{"name": "dear", "entity": "P-2", "miss": 40}],
        mutes=[{"name": "m", "entity": "P-1*", "field": "a", "until": ONE}],
    )
    for turn, start in enumerate(range(100, 8000, 800)):
        rule = ["frozen", "silent"][turn % 2]
        for name in random.choice(NAMES[:14], 12).tolist():
            row, field = start + int(random.choice([0, 1, 30, 90])), "ab"[random.integers(2)]
            story.find(row, name, field, rule)
            story.find(
                row + int(random.choice([0, 5, 200, 1500])) % (9000 - row), name, field, rule, False
            )
    return story


@pytest.mark.parametrize("seed", range(8))
def test_outages_are_the_same_however_the_feed_is_cut_and_restored(seed):
    whole, cut, alerts = stormy(seed), stormy(seed), []
    for start in range(0, 9000, 31):
        alerts += cut.tell(start, start + 31)
        cut.episodes.export()  # As the daemon does, so that a stale part would show.
        if start % 2:
            cut.restart()
    assert alerts == whole.tell()
    assert cut.episodes.export() == whole.episodes.export()
    assert any(alert.hyperwatch.members for alert in alerts)
    alerts += cut.episodes.close_all("end")
    assert len({alert.event.id for alert in alerts}) == len(alerts)
    counts = Counter(actions(alerts))
    assert counts["open"] == counts["close"]


@pytest.mark.parametrize(("rule", "most"), [("silent", 1), ("frozen", 5), ("bad_quality", 5)])
def test_a_gateway_fails_in_a_plant(rule, most):
    behind, lines = NAMES[:12], []
    for n, line in enumerate(rows(NAMES[:14], 220)):
        name, minute = line["asset"], n // 14
        # They fail over three of their intervals, which is longer than a minute.
        if name in behind and 120 + behind.index(name) % 3 <= minute < 190:
            if rule == "silent":
                continue
            line |= {"x": 50.5} if rule == "frozen" else {"x": "bad"}
        lines.append(line)
    whole, cut = site().play(lines), site()
    for start in range(0, len(lines), 101):
        cut.play(lines[start : start + 101], 7)
        cut.pipeline = restarted(cut.pipeline)
    assert cut.alerts == whole.alerts
    alerts = [alert for alert in whole.alerts if alert.hyperwatch.rule == rule]
    assert len(pages(alerts)) <= most
    assert causes(alerts).count("recovered") == 1
    assert sorted(alerts[-1].hyperwatch.members) == sorted(behind)
