"""Sparkplug B. `python -m tests.connectors.tahu` checks the same reader on Tahu's own encoder."""

import gzip
import json
import tracemalloc
import zlib
from base64 import b64encode
from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperwatch_connectors.errors import Reason
from hyperwatch_connectors.feeds import feed_text
from hyperwatch_connectors.fitting import likely_mend
from hyperwatch_connectors.framings.sparkplug import births
from hyperwatch_connectors.settings import InputSettings
from tests.connectors.reading import NEW_YEAR, described, exact
from tests.connectors.sparkplug import (
    INT8,
    INT16,
    INT32,
    INT64,
    START_MS,
    UINT32,
    Payload,
    aliased,
    bd_seq,
    message,
    metadata,
    named,
    read,
)
from tests.connectors.test_fuzz import fuzz

BIRTH = message("DBIRTH", named("amps", 0, 12), named("heat", 1, 60))
DATA = message("DDATA", aliased(1, 61), at=1)
OFFLINE = {"connection.quality": "offline"}


def story(*messages, **options):
    """Each event as its second, machine and fields. Nothing may be rejected."""
    runs = read(messages, **options)
    assert not runs[-1].rejects
    return [
        ((event["time"] - NEW_YEAR) / 1e9, event["entity"], event["fields"])
        for event in described(runs)
    ]


def fields(*messages, **options):
    return [values for _, _, values in story(*messages, **options)]


def quality(code):
    return {"properties": {"keys": ["Units", "Quality"], "values": [{}, {"int_value": code}]}}


@pytest.mark.parametrize("rebirths", [1, 2])
def test_a_birth_withdraws_what_the_one_before_had_however_long_ago(rebirths):
    between = [
        each
        for at in range(1, 1 + rebirths)
        for each in (message("NBIRTH", at=at), message("DBIRTH", at=at, device="F1"))
    ]
    assert fields(BIRTH, *between, message("DBIRTH", named("amps", 0, 13), at=9))[-2:] == [
        {"heat.quality": "absent"},
        {"amps": 13},
    ]


def test_a_birth_with_no_time_takes_that_of_its_metrics():
    birth = message("DBIRTH", named("amps", 0, 12) | {"timestamp": START_MS + 5000}, at=None)
    assert story(birth) == [(5, "plant/gw/P1", {"amps": 12})]


def test_aliases_are_named_by_the_latest_birth_of_their_own_device():
    control = {"name": "Node Control/Rebirth", "datatype": 11, "boolean_value": False}
    assert story(
        message("NBIRTH", bd_seq(0), control, named("volts", 1, 24)),
        BIRTH,
        message("DBIRTH", named("rpm", 1, 900), device="F1"),
        DATA,
        message("NDATA", aliased(1, 23), at=2),
        message("DBIRTH", named("amps", 1, 13), at=3),
        message("DDATA", aliased(1, 14), at=4),
        message("DDATA", aliased(1, 0), at=5, device="F1"),
    ) == [
        (0, "plant/gw", {"volts": 24}),
        (0, "plant/gw/P1", {"amps": 12, "heat": 60}),
        (0, "plant/gw/F1", {"rpm": 900}),
        (1, "plant/gw/P1", {"heat": 61}),
        (2, "plant/gw", {"volts": 23}),
        (3, "plant/gw/P1", {"heat.quality": "absent"}),
        (3, "plant/gw/P1", {"amps": 13}),
        (4, "plant/gw/P1", {"amps": 14}),
        (5, "plant/gw/F1", {"rpm": 0}),
    ]


@pytest.mark.parametrize(
    ("datatype", "field", "written", "meant"),
    [
        (INT8, "int_value", 2**32 - 1, -1),
        (INT8, "int_value", 255, -1),
        (INT8, "int_value", 127, 127),
        (INT16, "int_value", 2**15, -(2**15)),
        (INT32, "int_value", 2**32 - 5, -5),
        (INT32, "long_value", 2**64 - 5, -5),
        (INT64, "long_value", 2**64 - 2**40, -(2**40)),
        (UINT32, "int_value", 2**32 - 1, 2**32 - 1),
        (UINT32, "long_value", 2**32 - 1, 2**32 - 1),
    ],
)
def test_a_sign_is_read_by_the_datatype_that_only_the_birth_has(datatype, field, written, meant):
    birth = message("DBIRTH", {"name": "x", "alias": 1, "datatype": datatype, field: written})
    data = [
        message("DDATA", known_by | {field: written}) for known_by in ({"alias": 1}, {"name": "x"})
    ]
    assert fields(birth, *data) == [{"x": meant}] * 3


def test_what_needs_an_unseen_birth_is_rejected_and_the_rest_is_read():
    early = message("DDATA", aliased(1, 9), {"name": "n", "int_value": 255}, named("bar", 5, 2))
    unknown = message("DDATA", aliased(7, 9), {"double_value": 1})
    [run] = read([early, BIRTH, DATA, unknown])
    assert [(r.position, r.reason) for r in run.rejects] == [(n, Reason.NO_BIRTH) for n in (0, 3)]
    assert all(
        reject.detail.startswith("2 of the metrics of 'plant/gw/P1'") for reject in run.rejects
    )
    assert [event["fields"] for event in described([run])][::2] == [{"bar": 2}, {"heat": 61}]


@pytest.mark.parametrize("ending", [message("NBIRTH", at=1), (BIRTH[0], BIRTH[1][:-1])])
def test_old_aliases_end_at_the_birth_of_the_node_and_at_a_birth_that_is_damaged(ending):
    assert read([BIRTH, ending, DATA])[0].rejects[-1].reason == Reason.NO_BIRTH


def test_a_birth_of_a_device_that_overtook_its_nodes_holds():
    assert fields(BIRTH, message("NBIRTH"), DATA)[-1] == {"heat": 61}


def test_a_null_is_missing_and_a_doubtful_reading_gives_its_quality():
    null = {"alias": 0, "is_null": True}
    data = [message("DDATA", null, aliased(1, 5, **quality(c))) for c in (192, 0, 500, 2**30)]
    assert fields(BIRTH, *data, message("DDATA", null | quality(0)))[1:] == [
        {"amps.quality": "absent", "heat": 5},
        *(
            {"amps.quality": "absent", "heat.quality": word}
            for word in ("bad", "stale", "uncertain")
        ),
        {"amps.quality": "bad"},
    ]


def test_readings_of_several_moments_in_one_message_are_events_in_order():
    def at(second, alias, value):
        return aliased(alias, value, timestamp=START_MS + 1000 * second)

    data = message("DDATA", at(1, 0, 10), at(3, 0, 11), at(2, 1, 50), at(4, 1, 51), at=9)
    assert story(BIRTH, data)[1:] == [
        (2, "plant/gw/P1", {"amps": 10, "heat": 50}),
        (4, "plant/gw/P1", {"amps": 11, "heat": 51}),
    ]


def test_backfill_is_counted_and_scored_only_by_a_feed_that_asks(save):
    old = aliased(0, 99, is_historical=True, timestamp=START_MS - 60_000)
    messages = [BIRTH, message("DDATA", old, aliased(1, 61), at=1)]
    assert fields(*messages)[1:] == [{"heat": 61}]
    assert read(messages)[0].skipped == {"backfill": 1}
    feed = str(save(feed_text("sparkplug").replace('["NBIRTH"', '["backfill", "NBIRTH"'), "f.toml"))
    assert story(*messages, feed=feed)[-1] == (-60, "plant/gw/P1", {"amps": 99})


def test_a_death_makes_the_connection_bad_until_the_next_birth():
    messages = [
        message("NBIRTH", bd_seq(4)),
        BIRTH,
        message("DDEATH", at=1),
        message("DBIRTH", named("amps", 0, 12), named("heat", 1, 60), at=2),
        message("NDEATH", bd_seq(3), at=-900),
        message("NDEATH", bd_seq(4), at=0),
        message("NBIRTH", bd_seq(5), at=6),
    ]
    beside = metadata(messages, first_ms=START_MS + 3_600_000)  # The node's clock is an hour slow.
    assert story(*messages, beside=beside)[1:] == [
        (1, "plant/gw/P1", OFFLINE),
        (2, "plant/gw/P1", {"amps": 12, "heat": 60, "connection": 1}),
        (4, "plant/gw", OFFLINE),
        (6, "plant/gw", {"connection": 1}),
    ]
    assert read(messages)[0].skipped["outdated NDEATH"] == 1


def test_commands_and_states_are_only_counted():
    others = [message("DCMD", aliased(1, 0)), (b"spBv1.0/STATE/scada", b'{"online": true}')]
    [run] = read([BIRTH, *others])
    assert (len(run.events), run.rejects, run.skipped) == (1, [], {"DCMD": 1, "STATE": 1})


def test_members_of_a_template_are_tags_and_its_definition_is_none():
    members = [{"name": "rpm", "datatype": INT16, "int_value": 2**32 - 3}]
    birth = message(
        "NBIRTH",
        {"name": "Motor", "template_value": {"is_definition": True, "metrics": members}},
        {"name": "M1", "alias": 2, "datatype": 19, "template_value": {"metrics": members}},
        {"name": "made", "datatype": 13, "long_value": START_MS},
        {"name": "Recipe", "datatype": 12, "string_value": "rye"},
    )
    change = {"alias": 2, "template_value": {"metrics": [{"name": "rpm", "int_value": 65535}]}}
    assert fields(birth, message("NDATA", change)) == [
        {"M1/rpm": -3, "Recipe": "rye"},
        {"M1/rpm": -1},
    ]


def test_folders_are_machines_in_a_large_device_or_where_the_feed_says_so(save):
    tags = [named(f"Line/P{n // 2}/{'ab'[n % 2]}", n) for n in range(3000)]
    data = message("DDATA", aliased(0, 1), aliased(3, 2, **quality(0)))
    expected = [
        (0, "plant/gw/P1/Line/P0", {"a": 1}),
        (0, "plant/gw/P1/Line/P1", {"b.quality": "bad"}),
    ]
    assert story(message("DBIRTH", *tags), data)[1500:] == expected
    feed = str(save(feed_text("sparkplug").replace("# machine_in_tag", "machine_in_tag"), "f.toml"))
    assert story(message("DBIRTH", *tags[:4]), data, feed=feed)[2:] == expected


@pytest.mark.parametrize(
    "bridge",
    [
        lambda topic: (None, [("qos", b"0"), ("none", None), ("mqtt.topic", topic)]),
        lambda topic: (b"client-7", [("topic", topic)]),
        lambda topic: (b'{"schema":{"type":"string"},"payload":"%b"}' % topic, None),
        lambda topic: (b'{"topic":"site/%b","id":"7"}' % topic.replace(b"/", b"\\/"), None),
    ],
)
def test_the_topic_is_found_in_a_key_or_a_header(bridge):
    beside = [(0, *bridge(topic)) for topic, _ in (BIRTH, DATA)]
    assert story(BIRTH, DATA, beside=beside) == story(BIRTH, DATA)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda raw: message("DDATA", uuid="SPBV1.0_COMPRESSED", body=zlib.compress(raw))[1],
        lambda raw: message("DDATA", uuid="SPBV1.0_COMPRESSED", body=gzip.compress(raw))[1],
        # As Tahu's JavaScript client writes it. Its first byte is that of a JSON string.
        lambda raw: Payload(uuid="SPBV1.0_COMPRESSED", body=zlib.compress(raw)).SerializeToString(),
        lambda raw: b'"%b"' % b64encode(raw),
        lambda raw: b'{"schema":{"type":"bytes"},"payload":"%b"}' % b64encode(raw),
    ],
)
def test_a_payload_may_be_compressed_or_in_base64(wrap):
    assert story(*((topic, wrap(raw)) for topic, raw in (BIRTH, DATA))) == story(BIRTH, DATA)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ((None, DATA[1]), Reason.MISSING_FIELD),
        ((DATA[0], DATA[1][:-2]), Reason.MALFORMED),
        ((DATA[0], json.dumps({"metrics": []}).encode()), Reason.UNSUPPORTED_FORMAT),
        (message("DDATA", uuid="SPBV1.0_COMPRESSED", body=b"x"), Reason.MALFORMED),
        (
            message("DDATA", uuid="SPBV1.0_COMPRESSED", body=zlib.compress(bytes(10**7))),
            Reason.TOO_LARGE,
        ),
    ],
)
def test_a_bad_message_is_set_aside(bad, reason):
    [run] = read([BIRTH, bad, DATA])
    assert ([reject.reason for reject in run.rejects], len(run.events)) == ([reason], 2)


def test_a_name_that_is_too_long_is_not_copied_for_each_member_of_its_template():
    members = [{"name": str(number), "boolean_value": True} for number in range(500)]
    template = {"name": "x" * 100_000, "template_value": {"metrics": members}}
    data = message("DDATA", template, aliased(1, 61), at=1)
    expected = exact(read([BIRTH, DATA]))
    tracemalloc.start()
    try:
        assert exact(read([BIRTH, data])) == expected
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_a_name_that_is_too_long_is_rejected_as_that_under_its_alias_too():
    long = named("x" * 600, 0)
    birth, data = message("DBIRTH", long, named("heat", 1)), message("DDATA", aliased(0, 1))
    [run] = read([birth, data, message("DDATA", long), DATA])
    assert [reject.reason for reject in run.rejects] == [Reason.TOO_LARGE] * 3
    assert "over 512 characters" in run.rejects[1].detail
    assert len(run.events) == 2


def test_backfill_has_the_aliases_of_the_birth_before_it_and_does_not_date_a_death(save):
    feed = str(save(feed_text("sparkplug").replace('["NBIRTH"', '["backfill", "NBIRTH"'), "f.toml"))
    rebirth = message("DBIRTH", named("heat", 0), named("amps", 1), at=600)
    old = message("DDATA", aliased(0, 99, is_historical=True), at=60)
    assert story(BIRTH, rebirth, old, message("NDEATH"), feed=feed)[2:] == [
        (60, "plant/gw/P1", {"heat": 99}),
        (600, "plant/gw", OFFLINE),
    ]


def test_the_longest_unheard_node_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(births, "MOST_METRICS", 40)
    born = {node: message("NBIRTH", named("x", 1), node=node) for node in "abc"}
    data = {node: message("NDATA", aliased(1, 1), node=node) for node in "abc"}
    [run] = read([born["a"], born["b"], data["a"], born["c"], data["a"], data["c"], data["b"]])
    assert [reject.position for reject in run.rejects] == [6]


def test_the_preset_is_named_even_where_no_birth_is_at_hand():
    assert "--feed sparkplug" in likely_mend([DATA[1]], InputSettings(), metadata([DATA]))
    assert "--feed sparkplug" in likely_mend([DATA[1]], InputSettings())
    assert "rebirth" in likely_mend([DATA[1]], InputSettings(feed="sparkplug"), metadata([DATA]))


@st.composite
def any_message(draw):
    kind = draw(st.sampled_from([w + k for w in "ND" for k in ("BIRTH", "DATA", "DEATH")]))
    some = (
        bd_seq(1),
        named("a/é", 0, 1e308),
        aliased(0, 2, **quality(0)),
        {"name": "t", "string_value": "x"},
    )
    topic, raw = message(kind, *draw(st.lists(st.sampled_from(some))), at=draw(st.integers(0, 3)))
    at = draw(st.integers(0, 2 * len(raw)))
    return topic, raw[:at] + draw(st.binary(max_size=1)) + raw[at + 1 :] if at < len(raw) else raw


@fuzz
@given(st.lists(any_message(), min_size=1, max_size=8))
def test_messages_read_alike_alone_and_together(messages):
    alone, together = read(messages, batch=1), read(messages)
    assert exact(alone) == exact(together)
    assert [reject for one in alone for reject in one.rejects] == together[-1].rejects
    assert sum((one.skipped for one in alone), Counter()) == together[-1].skipped
    assert all(one.records for one in alone)
    msgspec.json.encode([[one.events.texts, one.events.entities] for one in alone])
