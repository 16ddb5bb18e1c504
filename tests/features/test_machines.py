"""Plant data, from JSON to alerts."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from hyperwatch.engine.monitoring.roster import WARM_UP_ROWS
from hyperwatch.tools.simulation.plant import START, pump, tag_lines, telegraf_lines
from tests.features.stories import Story
from tests.snapshots import loaded, restarted, saved

WARM = 2 * (WARM_UP_ROWS + 1)
"""The events of two pumps that have no score."""


def pumps(count, sizes=(1, 3), seed=0, shifts=None):
    return [pump(f"P-{i}", count, seed, size, shifts) for i, size in enumerate(sizes)]


def named(alerts):
    return {(a.hyperwatch.entity, a.hyperwatch.rule, a.hyperwatch.reasons[0].field) for a in alerts}


def time_of(row):
    return datetime.fromtimestamp(START + 10 * row, UTC)


@pytest.mark.parametrize("seed", [0, 1])
def test_three_faults_name_their_machine_and_tag_and_a_larger_machine_stays_quiet(seed):
    plant = pumps(5000, (1, 1.2, 0.8, 3), seed)
    plant[0].freeze("pressure", 3650, 3850)
    plant[1].drift("temperature", 3000, 0.2)
    plant[2].break_relation("amps", 4500, 4800)
    story = Story("telegraf").play(telegraf_lines(plant))
    assert named(story.opened()) >= {
        ("P-0", "frozen", "pressure"),
        ("P-1", "anomaly", "temperature"),
        ("P-2", "anomaly", "amps"),
    }
    assert (len(story.opened("P-0")), story.opened("P-3")) == (1, [])
    assert len(story.opened()) <= 4  # One in ten healthy pumps pages on its first day.


def test_narrow_rows_score_as_wide_ones_do():
    plant = pumps(1200)
    plant[0].tags["amps"][900:1000] += 3
    wide = Story("telegraf").play(telegraf_lines(plant))
    narrow = Story("tags").play(tag_lines(plant))
    np.testing.assert_array_equal(narrow.score[np.isfinite(narrow.score)], wide.score[WARM:])
    assert ("P-0", "anomaly", "amps") in named(narrow.opened())


def test_each_mode_has_its_own_baseline():
    plant = pumps(4000, shifts=300)
    plant[0].tags["temperature"][3100:3200] += 12  # At half load; at full load that is usual.
    story = Story("telegraf").play(telegraf_lines(plant))
    assert ("P-0", "anomaly", "temperature") in named(story.opened("P-0", since=6200)[:1])
    assert story.flagged[6200:6400:2].mean() > 0.95
    assert story.flagged[600:1800].mean() > 0.95  # A new mode may be a fault, until it recurs.
    assert story.flagged[3600:6200].sum() + story.flagged[6500:].sum() < 10  # In 16 changes.
    stored = story.judge("normal", entity="P-0", start=time_of(3100), end=time_of(3199))
    assert {(e.entity, e.texts["operating mode"]) for e in stored.examples} == {("P-0", "half")}


@pytest.mark.parametrize("recipes", [(20240101, 20240102), ("x" * 70 + "a", "x" * 70 + "b")])
def test_modes_that_differ_only_at_their_end_have_their_own_baselines(recipes):
    fields = [{"mode": recipes[row // 10 % 2], "flow": row % 7} for row in range(40)]
    metrics = (
        {"name": "pump", "tags": {"asset": "P-0"}, "fields": own, "timestamp": START + 10 * row}
        for row, own in enumerate(fields)
    )
    assert Story("telegraf").play(metrics).pipeline.stats()["models"] == 2


@pytest.mark.parametrize("seed", range(3))
def test_machines_of_one_name_on_two_lines_are_judged_apart(seed):
    plant = pumps(700, seed=seed)
    plant[1].tags["pressure"][600:] = plant[0].tags["pressure"][600:]  # Usual on the other line.
    metrics = list(map(json.loads, telegraf_lines(plant)))
    for row, metric in enumerate(metrics):
        line, host = metric["tags"]["asset"].replace("P-", "L"), f"gateway{row // 500}"
        metric["tags"] = {"site": "north", "line": line, "host": host, "machine": "filler"}
    story = Story("telegraf").play(metrics[:1001])
    story.pipeline = restarted(story.pipeline)
    assert named(story.play(metrics[1001:]).opened()) == {("L1/filler", "anomaly", "pressure")}


def test_a_new_machine_is_judged_against_its_peers():
    plant = pumps(1020, (1, 1.2, 0.9, 1.1, 1.1))
    for each in plant[3:]:
        for values in each.tags.values():
            values[:1000] = np.nan
    plant[4].tags["temperature"] += 40
    story = Story("telegraf").play(telegraf_lines(plant))
    assert np.isfinite(story.score[3005:]).all()  # A machine's first row only makes it known.
    assert named(story.opened()) == {("P-4", "anomaly", "temperature")}


def stepped(count, *starts):
    """Twin pumps, whose temperatures step up by 15 degrees at these rows."""
    plant = pumps(count, (1, 1))
    for each, start in zip(plant, starts, strict=True):
        each.tags["temperature"][start:] += 15
    return list(telegraf_lines(plant))


def test_accepting_one_machines_new_level_does_not_hide_the_same_step_on_another():
    lines = stepped(3000, 1500, 2500)
    story = Story("telegraf").play(lines[:3400])
    story.judge("normal", alert=story.opened("P-0", since=3000)[0].event.id)
    story.play(lines[3400:])
    assert story.flagged[3600::2].mean() < 0.01
    assert story.flagged[5001:5400:2].mean() > 0.95


@pytest.fixture(scope="module")
def shifted():
    """The first pump steps at offset 3,000. An hour is 720 events."""
    return stepped(2700, 1500, 2500)


def test_a_shift_is_rebaselined_for_its_machine_and_stays_open(shifted):
    story = Story("telegraf", accept_after_seconds=3600).play(shifted)
    [alert] = story.opened("P-0", since=3000)
    assert story.records_of(alert)[-1].event.action != "close"
    assert story.flagged[3000:3720:2].mean() > 0.95
    assert story.flagged[3900::2].mean() < 0.01
    assert story.flagged[5001::2].mean() > 0.95


@pytest.mark.parametrize("offset", [3200, 4000], ids=["before", "after"])
def test_a_confirmed_fault_is_open_until_it_is_over_and_pages_when_it_comes_again(offset):
    plant = pumps(3500, (1, 1))
    plant[0].tags["temperature"][np.r_[1500:2500, 3300:3500]] += 15
    lines = list(telegraf_lines(plant))
    story = Story("telegraf", accept_after_seconds=3600).play(lines[:offset])
    story.judge("anomalous", event="topic:0:3100")
    first, again = story.play(lines[offset:]).opened("P-0", since=3000)
    close = story.records_of(first)[-1].hyperwatch
    assert (close.cause, close.position // 20) in {("quiet", 249), ("quiet", 250)}
    assert (again.hyperwatch.position, again.hyperwatch.nearest.verdict) == (6600, "topic:0:3100")
    assert story.flagged[6600::2].mean() > 0.95


def test_without_times_a_change_is_accepted_by_count():
    values = np.random.default_rng(0).normal(50, 1, (4000, 2))
    values[2000:, 0] += 20
    story = Story(accept_after_seconds=1000).play({"x": x, "y": y} for x, y in values.tolist())
    assert story.pipeline.stats()["accepted_changes"] == 1
    assert story.flagged[2000:3000].mean() > 0.95
    assert story.flagged[3100:].mean() < 0.01


def test_a_fault_that_joins_a_shift_is_not_accepted_with_it():
    values = np.random.default_rng(0).normal(50, 1, (3500, 3))
    values[2000:, 0] += 20
    values[2700:, 1] += 20
    records = (dict(zip("xyz", row, strict=True)) for row in values.tolist())
    story = Story(accept_after_seconds=1000).play(records)
    assert story.pipeline.stats()["accepted_changes"] == 1
    assert story.flagged[3100:].mean() > 0.95


def with_fans(lines):
    """Add a machine of another kind after every third line."""
    speeds = np.random.default_rng(0).normal(900, 5, len(lines)).tolist()
    for row, line in enumerate(lines):
        yield line
        if row % 3 == 0:
            speed = speeds[row] + 200 * (3300 < row < 3600)
            yield f"fan,asset=F-1 speed={speed},hum={speeds[-row]} {(START + 5 * row) * 10**9}"


def test_two_kinds_and_an_acceptance_depend_on_no_batching_snapshot_or_muted_replay(shifted):
    lines, settings = list(with_fans(shifted[:4200])), {"accept_after_seconds": 3600}
    whole = Story("telegraf", **settings).play(lines, batch=10_000)
    assert whole.pipeline.stats()["models"] == 3
    assert whole.pipeline.stats()["accepted_changes"] == 1
    assert named(whole.opened()) >= {("F-1", "anomaly", "speed"), ("P-0", "anomaly", "temperature")}

    story = Story("telegraf", **settings).play(lines[:4300], batch=37)
    data = saved(story.pipeline)
    story.play(lines[4300:5200], batch=3)
    heir = loaded(data, story.pipeline.config, "topic:0")
    heir.restore_parts(story.pipeline.export_parts())
    story.offset, story.pipeline = 4300, heir
    for events in story.decode(lines[4300:5200]):
        heir.catch_up(events)
    story.play(lines[5200:], batch=1)
    np.testing.assert_array_equal(story.score, whole.score)
    assert story.alerts == whole.alerts


def test_a_verdict_reaches_the_like_of_its_tag_on_machines_that_come_later_and_no_other(shifted):
    stored = Story("telegraf").play(shifted[:3200]).judge("anomalous", event="topic:0:3100")
    other = Story("telegraf", source="topic:1")
    assert other.pipeline.apply(stored)
    other.play(with_fans(shifted))
    cited = {a.hyperwatch.entity: a.hyperwatch.nearest for a in other.opened(since=3000)}
    assert {entity: nearest and nearest.verdict for entity, nearest in cited.items()} == {
        "P-0": stored.id,
        "P-1": stored.id,
        "F-1": None,
    }
