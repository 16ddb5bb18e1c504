"""Episodes of hosts and machines, whose events interleave."""

import json
from collections import Counter

import numpy as np
import pytest

from hyperwatch.engine.episodes.anomalies import MAX_ENTITIES
from hyperwatch.engine.episodes.records import decode_alert, encode_alert
from hyperwatch.engine.ids import parse_alert_id
from hyperwatch.engine.shifts import Extent, Shift
from tests.pipeline.stories import MINUTE, SECOND, Story, actions, causes, openings

HOST = "10.0.0.5"


def crowd(count, own, spacing=SECOND // 50, subject="hosts", **attention):
    """Events of 3,000 quiet entities, among which `own` gives the letter of each row of HOST."""
    letters = "".join(own.get(row, ".") for row in range(count))
    others = [f"10.1.{n // 250}.{n % 250}" for n in range(3000)]
    entities = [HOST if row in own else others[row % 3000] for row in range(count)]
    return Story(letters, spacing, entities, subject, **attention)


def test_a_scan_among_thousands_of_hosts_is_one_open_a_few_updates_and_one_close():
    story = crowd(240_000, dict.fromkeys(range(0, 200_000, 20), "p"))
    alerts = story.tell()
    assert actions(alerts) == ["open", "update", "update", "update", "close"]
    close = alerts[-1]
    assert close.message.startswith(f"Anomaly on {HOST} is over after 10,000 events")
    assert (close.hyperwatch.events, len(close.hyperwatch.examples)) == (10_000, 5)


def test_a_beacon_is_one_episode_though_its_host_is_busy_in_between():
    own = dict.fromkeys(range(0, 72_000, 600), "b")  # One a minute, for two hours.
    for burst in range(24_001, 72_000, 2400):
        own |= dict.fromkeys(range(burst, burst + 50), ".")
    alerts = crowd(80_000, own, SECOND // 10).tell()
    assert causes(alerts) == ["flagged", "grew", "quiet"]
    assert alerts[-1].hyperwatch.events == 120


def test_an_upload_by_a_beaconing_host_is_an_episode_of_its_own():
    own = dict.fromkeys(range(0, 30_000, 600), "b") | {25_001: "u"}
    assert openings(crowd(30_000, own, SECOND // 10).tell()) == [0, 25_001]


def test_a_fault_on_several_tags_of_one_machine_among_many_is_one_episode():
    own = dict(zip(range(0, 30_000, 100), "xyxzzy" * 50, strict=True))
    assert openings(crowd(30_000, own, subject="machines").tell()) == [0]


def test_a_slow_machine_among_fast_ones_does_not_flap():
    own = dict.fromkeys(range(0, 20_000, 900), "x")  # A reading each quarter of an hour.
    alerts = crowd(30_000, own, SECOND, "machines").tell()
    assert actions(alerts) == ["open", "close"]


@pytest.mark.parametrize(("every", "expected"), [(2, 1), (10, 3)])
def test_hysteresis_keeps_an_episode_open_just_under_the_threshold(every, expected):
    story = Story("x".ljust(every, ".") * (3000 // every), entities=["P-1"] * 3000)
    story.probability[::every] = 0.05
    story.probability[::1000] = 0.1
    assert len(openings(story.tell())) == expected
    assert sum(story.flags) == 3


def test_a_late_event_joins_its_episode_and_closes_nothing():
    story = Story("x..x.x" * 20 + "." * 700, entities=["P-1"] * 820)
    story.times[60] -= 20 * MINUTE
    alerts = story.tell()
    assert actions(alerts) == ["open", "close"]
    assert alerts[-1].hyperwatch.events == 60


def test_episodes_close_again_after_the_feeds_clock_is_set_back():
    story = Story("." * 100 + "xxx" + "." * 1900)
    story.times[50:] -= 24 * 60 * MINUTE
    assert actions(story.tell()) == ["open", "close"]


def test_an_asset_keeps_its_own_episode_when_the_table_is_full():
    entities = [f"host-{n}" for n in range(MAX_ENTITIES + 50)] + ["dc-1"]
    story = Story("x" * len(entities), 1, entities, assets=[{"name": "core", "entity": "dc-*"}])
    *_, shared, asset = story.tell()
    assert (shared.hyperwatch.entity, asset.hyperwatch.entity) == ("(other entities)", "dc-1")


def test_a_network_alert_carries_what_an_analyst_pivots_on():
    story = Story("xxxx", entities=[HOST] * 4, subject="hosts")
    story.probability[2] = 0.3
    story.ids = {
        "source.ip": [HOST] * 4,
        "destination.ip": ["192.0.2.1", "not an address", "2001:db8::1", None],
        "destination.port": ["22", "http", "443", None],
        "flow.id": ["C0", "C1", "C2", None],
    }
    story.tell()
    (alert,) = story.episodes.close_all("end")
    record = json.loads(encode_alert(alert))
    assert (record["source"], record["destination"]) == (
        {"ip": HOST},
        {"ip": "2001:db8::1", "port": 443},
    )
    assert record["related"] == {"ip": [HOST, "192.0.2.1", "2001:db8::1"]}
    assert "intrusion_detection" in record["event"]["category"]
    own = record["hyperwatch"]
    flows = dict(zip(own["sample_event_ids"], own["sample_flow_ids"], strict=True))
    assert flows == {"t:0:0": "C0", "t:0:1": "C1", "t:0:3": None, "t:0:2": "C2"}
    assert decode_alert(encode_alert(alert)) == alert


def test_a_plant_alert_has_no_network_fields():
    (alert,) = Story("x", entities=["P-1"], subject="machines").tell()
    assert not {"source", "destination", "related"} & json.loads(encode_alert(alert)).keys()


def test_a_frozen_sensor_is_one_episode_even_if_it_comes_and_goes():
    story = Story("." * 3000)
    for row in range(100, 1000, 200):
        story.find(row, "P-1", "flow", "frozen", value=12.5)
        story.find(row + 100, "P-1", "flow", "frozen", starts=False)
    assert [alert.message for alert in story.tell()] == [
        "Frozen sensor on P-1: flow is stuck at 12.5",
        "Frozen sensor on P-1 is over: flow was stuck at 12.5",
    ]


def test_a_controller_that_takes_all_its_sensors_down_is_one_episode():
    story = Story("." * 2000)
    for n in range(500):
        story.find(100, "PLC-1", f"tag{n}", "silent")
    opened, spread = story.tell()
    assert opened.message == "Silent sensor on PLC-1: tag0 has stopped reporting"
    assert spread.message.startswith("Silent sensor on PLC-1 has spread, 500 sensors so far")
    assert spread.message.endswith("and 497 more")
    assert causes(story.episodes.close_all("end")) == ["end"]


def test_episodes_that_begin_on_one_event_have_ids_of_their_own():
    story = Story("x", entities=["P-1"])
    story.find(0, "P-1", "amps", "bad_quality", value="bad")
    story.find(0, "P-2", "amps", "silent")
    ids = [alert.event.id for alert in story.tell()]
    assert ids == ["t:0:0/open", "t:0:0~1/open", "t:0:0~2/open"]
    assert [story.episodes.find(parse_alert_id(each)).number for each in ids] == [0, 1, 2]


def busy_day(seed):
    random = np.random.default_rng(seed)
    pieces = [
        random.choice(list(random.choice([".", "x", "..xy", "." * 30 + "abcdefg"])), length)
        for length in random.integers(1, 600, 20)
    ]
    letters = "".join(np.concatenate(pieces))
    story = Story(
        letters,
        [SECOND, 20 * SECOND, None][seed % 3],
        [f"e{n}" for n in np.minimum(random.zipf(1.6, len(letters)), 40)],
        ["hosts", "machines"][seed % 2],
        alerts_per_hour=30,
        reviews_per_hour=6,
        assets=[{"name": "dear", "entity": "e2", "miss": 40}],
        mutes=[{"name": "m", "entity": "e?", "field": "a", "until": "2026-01-01T01:00:00Z"}],
    )
    story.probability *= random.uniform(1, 4.9, len(letters))
    story.probability[random.random(len(letters)) < 0.4] /= 8  # Many are only near misses.
    story.interest = random.random(len(letters)).round(2)
    for row in random.integers(len(letters), size=150).tolist():
        rule = str(random.choice(["frozen", "silent", "rebaselined"]))
        shift = Shift.of("xy"[row % 2], Extent((5.0, 6.0)), [-9.0 * (row % 3) + 9.0], True)
        story.find(row, f"e{row % 3}", "ab"[row % 2], rule, bool(random.integers(2)), None, [shift])
    return story


@pytest.mark.parametrize("seed", range(12))
def test_records_flags_and_state_are_the_same_however_a_busy_feed_is_cut_and_restored(seed):
    whole, cut, random = busy_day(seed), busy_day(seed), np.random.default_rng(seed)
    alerts, start = [], 0
    while start < len(cut.letters):
        stop = start + int(random.choice([0, 1, 5, 16, 200]))
        alerts += cut.tell(start, stop)
        cut.episodes.export()  # As the daemon does, so that a stale part would show.
        if random.integers(2):
            cut.restart()
        start = stop
    assert alerts == whole.tell()
    assert (cut.flags, cut.episodes.export()) == (whole.flags, whole.episodes.export())
    alerts += cut.episodes.close_all("end")
    assert len({alert.event.id for alert in alerts}) == len(alerts)
    counts = Counter(actions(alerts))
    assert counts["open"] == counts["close"] > 1
