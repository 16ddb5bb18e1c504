"""Costs by asset, the budget, mutes and reviews."""

import numpy as np
import pytest

from hyperwatch.config import Config, load_config
from hyperwatch.config.patterns import Patterns
from hyperwatch.engine.episodes.records import decode_alert, encode_alert
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import VerdictRequest, resolve_alert
from hyperwatch.errors import ConfigError
from tests.pipeline.feeds import as_events, batches, readings
from tests.pipeline.stories import HOUR, SECOND, YEAR_2099, Story, actions, openings

ONE = "2026-01-01T01:00:00Z"


def strangers(letters, spacing=SECOND, **attention):
    """Each event is of another host."""
    entities = [f"10.0.{row // 250}.{row % 250}" for row in range(len(letters))]
    return Story(letters, spacing, entities, "hosts", **attention)


def decisions(story):
    return dict(+story.episodes.take_counts().decisions)


@pytest.mark.parametrize(
    ("written", "matching", "other"),
    [
        ("P-1*", "p-101", "XP-101"),
        (" Amps[0] ", "Amps[0]", "Amps0"),
        ("192.0.2.0/24", "::ffff:192.0.2.9", "192.0.20.9"),
        ("2001:DB8::/32", "2001:0db8:0:0::1", "192.0.2.9"),
        ("10.0.0.1", "10.0.0.1", "10.0.0.10"),
        (("line?/pump", 443), "443", "4430"),
    ],
)
def test_a_pattern_is_a_text_with_wildcards_or_a_network(written, matching, other):
    assert Patterns(written).match(matching)
    assert not Patterns(written).match(other)


def test_the_same_evidence_alerts_on_a_dear_asset_and_not_on_a_cheap_one():
    assets = [
        {"name": "lab", "entity": "10.9.9.0/24", "false_alarm": 50},
        {"name": "servers", "entity": ["10.9.0.0/16", "dc-*"], "miss": 500},
    ]
    story = Story(".x.x.", entities=["10.9.9.1", "10.9.9.1", "pc", "pc", "DC-1"], assets=assets)
    emitted = [(a.hyperwatch.asset, a.hyperwatch.expected_loss) for a in story.tell()]
    assert emitted == [(None, 2), ("servers", pytest.approx(5))]
    assert story.flags == [False, False, False, True, True]


def test_a_budget_that_runs_low_asks_a_greater_loss_and_counts_what_it_holds_back():
    story = strangers("x" * 40, alerts_per_hour=10)
    story.probability[30] = 0.9
    alerts = story.tell()
    assert openings(alerts) == [*range(7), 30]
    assert alerts[-1].hyperwatch.held_back == 23
    counts = story.episodes.take_counts()
    assert (counts.held_back, +counts.decisions) == (32, {"alerted": 8, "over_budget": 32})
    assert len(story.episodes.close_all("end")) == 8


@pytest.mark.parametrize("partitions", [1, 4, 48])
def test_a_storm_of_certain_anomalies_keeps_to_a_partitions_share(partitions):
    story = strangers("x....." * 1440, 10 * SECOND, alerts_per_hour=12)  # For a day.
    story.probability[::6] = 0.999
    story.episodes.share(partitions)
    share = 12 / partitions
    assert 23 * share <= len(openings(story.tell())) <= 25 * share + 1


def test_an_episode_that_was_held_back_opens_at_once_when_it_grows_worse():
    story = strangers("x" * 60, alerts_per_hour=10)
    story.entities[20:] = ["worse", "longer"] * 20
    story.probability[30] = 0.6
    story.probability[21::2] = 0.3
    alerts = story.tell()[7:]
    assert [(a.hyperwatch.entity, a.hyperwatch.events) for a in alerts[:1]] == [("longer", 1)]
    worse = alerts[1]
    assert (worse.event.id, worse.hyperwatch.position) == ("t:0:20/open", 30)
    assert (worse.hyperwatch.events, worse.hyperwatch.probability) == (6, 0.6)


def test_a_dear_asset_gets_through_a_budget_that_is_spent():
    assets = [{"name": "core", "entity": "10.0.0.39", "miss": 1000}]
    story = strangers("x" * 40, 1, alerts_per_hour=4, assets=assets)
    story.probability[:39] = 0.99
    assert openings(story.tell()) == [0, 1, 2, 3, 39]


def test_what_is_spent_outlives_a_restart_and_a_wrong_time_refills_nothing():
    story = strangers("." * 20 + "x" * 60, alerts_per_hour=2)
    story.times[[40, 50]] = YEAR_2099, 0
    assert len(story.tell(0, 30)) == 2
    story.restart()
    assert story.tell(30, 70) == []
    story.restart(alerts_per_hour=100)
    assert len(story.tell(70)) == 10


def test_a_sensor_fault_that_was_held_back_is_emitted_while_it_lasts():
    story = strangers("x" + "." * 4000, alerts_per_hour=1)
    story.find(5, "P-1", "flow", "frozen")
    assert "frozen" not in [alert.hyperwatch.rule for alert in story.tell(0, 20)]
    assert "frozen" in [alert.hyperwatch.rule for alert in story.tell(20)]


def test_a_muted_network_is_quiet_for_every_kind_of_alert_until_the_mute_expires():
    mutes = [{"name": "scanner", "entity": "192.0.2.0/24", "until": ONE}]
    entities = ["192.0.2.7"] * 4000
    entities[10] = "192.0.3.7"
    story = Story("x........." * 400, entities=entities, mutes=mutes, reviews_per_hour=60)
    story.find(50, "192.0.2.8", "flow", "frozen")
    during = story.tell(0, 3600)
    assert {alert.hyperwatch.entity for alert in during} == {"192.0.3.7"}
    counts = story.episodes.take_counts()
    assert (counts.mute_hits, counts.decisions["muted"]) == ({"scanner": 360}, 360)
    story.restart()
    assert b'"scanner":360' in story.episodes.export()["notes"]
    after = [a.hyperwatch for a in story.tell(3600)]
    assert [(each.rule, each.position) for each in after] == [("anomaly", 3600), ("frozen", 50)]


def test_a_mute_needs_all_of_its_conditions():
    where = {"destination": {"ip": "198.51.100.0/24"}, "destination.port": [22, 873]}
    story = strangers("xxxxy", mutes=[{"name": "m", "field": "x", "where": where, "until": ONE}])
    story.ids = {
        "destination.ip": ["198.51.100.1", "198.51.100.1", "203.0.113.1", None, "198.51.100.1"],
        "destination.port": ["873", "443", "873", "873", "873"],
    }
    assert openings(story.tell()) == [1, 2, 3, 4]
    assert decisions(story) == {"muted": 1, "alerted": 4}


def test_a_mute_can_begin_later_and_a_time_of_1970_does_not_bring_it_back():
    mutes = [{"name": "m", "entity": "*", "from": "2026-01-01T00:00:20Z", "until": ONE}]
    story = strangers("x" + "." * 19 + "x" + "." * 3700 + "x", mutes=mutes)
    assert openings(story.tell()) == [0, 3721]
    story = strangers("." * 3700 + "x", mutes=[{"name": "m", "entity": "*", "until": ONE}])
    story.times[-1] = 0
    assert openings(story.tell()) == [3700]


def test_a_muted_sensor_is_left_out_and_does_not_keep_an_episode_open():
    mutes = [{"name": "m", "rule": "frozen", "field": "spare", "until": ONE}]
    story = Story("." * 4000, mutes=mutes)
    story.find(20, "P-1", "spare", "frozen")
    story.find(30, "P-1", "flow", "frozen")
    story.find(40, "P-1", "flow", "frozen", starts=False)
    assert [(a.event.action, a.event.reason) for a in story.tell()] == [
        ("open", "flow is stuck"),
        ("close", "flow was stuck"),
        ("open", "spare is stuck"),
    ]


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('entity = "10.0.0.0/24"', "missing required field `until`"),
        ('entity = "a"\nuntil = 2026-03-01T06:00:00', "need a time zone"),
        (f'entity = "10.0.0.0/33"\nuntil = {ONE}', "10.0.0.0/33.*write a network as"),
        (f'entity = "10.0.0.5/24"\nuntil = {ONE}', "has host bits set"),
        (f'entity = "10.0.0.256"\nuntil = {ONE}', "write a network as"),
        (f'entity = "10.0.0.1, 10.0.0.2"\nuntil = {ONE}', "several as a list"),
        (f'entity = "10.0.0.1-10.0.0.9"\nuntil = {ONE}', "write a network as"),
        (f"entity = []\nuntil = {ONE}", "matches nothing"),
        (f'host = "a"\nuntil = {ONE}', "unknown field `host`"),
        (f"until = {ONE}", "say what to mute"),
        (f'entity = "a"\nfrom = {ONE}\nuntil = {ONE}', "must lie after"),
        (f'rule = "frozen"\nwhere.state = "S0"\nuntil = {ONE}', "has none"),
        (f"where.destination.prot = 22\nuntil = {ONE}", "did you mean destination.port"),
    ],
)
def test_a_mute_that_could_never_match_fails_at_load(tmp_path, lines, complaint):
    path = tmp_path / "site.toml"
    path.write_text(f'[input]\nfeed = "zeek"\n[[attention.mutes]]\nname = "m"\n{lines}')
    with pytest.raises(ConfigError, match=complaint):
        load_config(path)


@pytest.mark.parametrize(
    ("mute", "warning"),
    [
        ({"where": {"X": 1}}, "no field X; did you mean x?"),
        ({"field": "amps"}, "no field amps; they have x, y"),
        ({"entity": "P-1"}, "have no entities"),
        ({"field": "x", "until": "2025-01-01T00:00:00Z"}, "expired at 2025"),
    ],
)
def test_where_only_the_events_can_tell_such_a_mute_is_reported_once(caplog, mute, warning):
    sound = {"name": "sound", "field": "y", "until": ONE}
    story = Story("." * 3000, mutes=[{"name": "m", "until": ONE} | mute, sound])
    for start in range(0, 3000, 500):
        story.tell(start, start + 500)
    (message,) = caplog.messages
    assert warning in message


def test_a_review_is_the_most_telling_unflagged_event_of_its_turn():
    story = Story("." * 500 + "x" + "." * 5000, reviews_per_hour=2)
    story.interest[[100, 500, 700, 2000, 2500]] = 1, 9, 2, 3, 1
    reviews = [alert for alert in story.tell() if alert.event.action == "review"]
    assert [alert.event.id for alert in reviews[:2]] == ["t:0:700/review", "t:0:2000/review"]
    assert (len(reviews), reviews[0].event.kind) == (3, "event")
    assert reviews[0].message.startswith("Worth a look: ")
    assert len(story.episodes) == 0


@pytest.mark.parametrize(
    ("spacing", "partitions", "expected"),
    [(SECOND // 100, 1, 0), (SECOND, 1, 5), (SECOND, 4, 1), (HOUR, 1, 9)],
)
def test_reviews_are_few_on_any_feed(spacing, partitions, expected):
    story = Story("." * 10_000, spacing, reviews_per_hour=2)
    story.episodes.share(partitions)
    assert actions(story.tell()) == ["review"] * expected


def test_a_verdict_on_a_real_review_teaches_the_model():
    pipeline, events = Pipeline(Config(), "pump:0"), as_events(readings(4000))
    alerts = [alert for batch in batches(events, 300) for alert in pipeline.process(batch).alerts]
    assert alerts == Pipeline(Config(), "pump:0").process(events).alerts
    review = decode_alert(encode_alert(next(a for a in alerts if a.event.action == "review")))
    assert review.hyperwatch.reasons
    request = VerdictRequest(alert=review.event.id, verdict="anomalous", by="analyst")
    stored = resolve_alert(request, review)
    assert (stored.id, len(stored.examples)) == (review.hyperwatch.episode, 1)
    assert pipeline.apply(stored)


def test_every_event_is_counted_under_one_reason():
    story = strangers(
        "..xxx", alerts_per_hour=1, mutes=[{"name": "m", "entity": "*.2", "until": ONE}]
    )
    story.probability[0] = np.nan
    story.tell()
    reasons = "warming_up", "below_cost", "muted", "alerted", "over_budget"
    assert decisions(story) == dict.fromkeys(reasons, 1)
    assert decisions(story) == {}
