"""Reading with no preset: by what is recognised, or by a user's feed file."""

import numpy as np
import pandas as pd
import pytest

from hyperwatch.config import load_config
from hyperwatch_connectors.errors import ReadError
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.feeds import FeedError, load_feed
from hyperwatch_connectors.frames import events_from_frame
from tests.connectors.reading import NEW_YEAR, Read, decode, described, rows


@pytest.mark.parametrize(
    ("name", "value", "becomes"),
    [
        *[(name, 7, "id") for name in ("id", "flowId", "Batch ID", "seq_no", "src_port")],
        *[(name, 7, "category") for name in ("dst_port", " Destination Port", "vlan_id")],
        *[(name, 7, "number") for name in ("humid", "pid_output", "time", "created_at")],
        ("bytes", 1767225600, "number"),
        *[(name, 1767225600123, None) for name in ("created_at", "flowStartMs", "time_received")],
        ("x", "123e4567-e89b-12d3-a456-426614174000", "id"),
        *[("x", text, "id") for text in ("d41d8cd98f00b204e980", "192.0.2.5", "fd01::1")],
        *[("x", text, None) for text in ("10:14:33", "31-Jan-26", "Fri Mar 18 2022 13:55:21")],
        *[("x", text, "category") for text in ("face", "1.2.3", "Step::1", "P-101")],
    ],
)
def test_ids_and_times_are_kept_out_of_messages_and_frames(name, value, becomes):
    decoded = decode({name: value, "z": 1})
    frame = events_from_frame(pd.DataFrame({name: [value], "z": [1]}), np.arange(1))
    feature = {"number": {name: value}, "category": {name: str(value)}}.get(becomes, {})
    for events in decoded.events, frame:
        assert rows(events) == [feature | {"z": 1}]
        assert events.ids == ({name: [str(value)]} if becomes == "id" else {})


@pytest.mark.parametrize(
    ("record", "time"),
    [
        ({"@timestamp": "2026-01-01T00:00:00Z"}, NEW_YEAR),
        ({"ts": 1767225600}, NEW_YEAR),
        ({"Date": "2026-01-01", "Time": "00:00:01"}, NEW_YEAR + 10**9),
        ({"timestamp": 1767225600, "time": 1767225999}, NEW_YEAR),
        ({"time": 12.5}, NO_TIME),
        ({"time": "long"}, NO_TIME),
    ],
)
def test_the_time_is_found_under_other_names_if_it_is_one(record, time):
    assert decode(record).events.times.tolist() == [time]


def test_a_feed_file_beside_the_config_gives_roles(save):
    feed = """
        time = "taken"
        entity = ["pump", ["site", "unit"]]
        kind = "model"
        [fields]
        batch_id = "category"
        order = "id"
        level = "number"
        "debug*" = "ignored"
        energy = { role = "counter", from = "E" }
    """
    save(feed, "pumps.toml")
    settings = load_config(save('[input]\nfeed = "pumps.toml"', "config.toml")).input
    record = {"taken": 1767225600, "site": "A", "unit": 4, "model": "big", "batch_id": 7.0}
    record |= {"order": 12, "level": "high", "debug.x": 1, "E": 5, "amps": 2}
    assert described([decode(record, feed=settings.feed)]) == [
        {"key": (0, 0), "time": NEW_YEAR, "entity": "A/4", "kind": "big", "ids": {"order": "12"}}
        | {"fields": {"batch_id": "7", "energy": 5, "amps": 2}}
    ]
    assert load_feed(settings.feed).is_counter("energy")


def test_a_column_that_the_feed_names_must_be_in_the_file(save):
    feed = save('entity = "pmup"', "feed.toml")
    with pytest.raises(ReadError, match="no column 'pmup'"):
        Read(save("pump,amps\nP1,2\n"), feed=str(feed))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('entiy = "a"', "did you mean entity"),
        ('[fields]\na = "numbr"', "numbr"),
        ('[fields]\na = { role = "id", decimals = 2 }', "for a number"),
        ('subject = "hosts"', "needs an entity"),
        ('machine_in_tag = "("', "regular expression"),
        ('time_plus = "took"', "no number"),
        ("time = ", "not TOML"),
    ],
)
def test_a_slip_in_a_feed_file_is_named(save, text, cause):
    with pytest.raises(FeedError, match=cause):
        load_feed(str(save(text, "feed.toml")))


def test_an_unknown_feed_lists_the_presets():
    with pytest.raises(FeedError, match="suricata"):
        load_feed("zek")
