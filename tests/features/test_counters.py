"""Counters that no name gives away, and levels that only look like them."""

import msgspec
import numpy as np
import pytest

from hyperwatch.config.entities import EntitySettings
from hyperwatch.engine.features.machines.fleet import Fleet
from hyperwatch.engine.features.machines.stored import FleetState
from hyperwatch.engine.features.subject import Times
from hyperwatch.tools.simulation.plant import START
from hyperwatch_connectors.feeds import Feed
from hyperwatch_models.clock import Clock
from tests import snapshots
from tests.features.stories import Story

COUNT = 3000
STEP = np.arange(COUNT)


def noise(deviation, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, COUNT)


def counted(mean, seed=0):
    return np.random.default_rng(seed).poisson(mean, COUNT).cumsum()


def metrics(asset="A", first=0, **fields):
    rows = zip(*(np.asarray(values).tolist() for values in fields.values()), strict=True)
    return [
        {
            "name": "net",
            "tags": {"asset": asset},
            "fields": dict(zip(fields, row, strict=True)),
            "timestamp": START + 60 * (first + i),
        }
        for i, row in enumerate(rows)
    ]


def columns(lines, role=None, saved=None):
    """The rows that the lines give, by field."""
    state = FleetState()
    if saved:
        state = msgspec.json.decode(saved, type=FleetState)
    machines = Fleet(EntitySettings(), Feed(fields={"*": role} if role else {}), state)
    [events] = Story("telegraf").decode(lines, batch=len(lines))
    rows = machines.describe(events, Times(*Clock().read(events.times / 1e9)))[0]
    return dict(zip(rows.names, rows.numbers.T, strict=True))


def is_rate(values):
    """For each reading of a tag, whether a rate is scored in its place."""
    found = columns(metrics(x=values, amps=noise(1, 9)))
    return np.isfinite(found.get("x an hour", np.full(COUNT, np.nan)))


def restarted(totals, *steps):
    for step in steps:
        totals = np.where(step > STEP, totals, totals - totals[step - 1])
    return totals


COUNTERS = {
    "bytes": 4 * 10**11 + counted(10**6),
    "energy": 5000 + (2 + noise(0.2)).cumsum(),
    "uptime": 86_400 + 60 * STEP,
    "rebooted": restarted(10**9 + counted(10**4), 700, 2000),
    "rebooted early": restarted(10**9 + counted(10**4), 10),
    "16 bits": counted(500) % 2**16,
    "32 bits": counted(10**7) % 2**32,
    "signed 32 bits": (counted(10**7) + 2**31) % 2**32 - 2**31,
    "idle at night": (np.diff(counted(50), prepend=0) * (STEP % 1440 < 600)).cumsum(),
    "a reading of zero": np.where(STEP % 500 == 499, 0, 10**6 + counted(100)),
    "a stale reading": (10**6 + counted(100))[np.where(STEP % 500 == 499, STEP - 3, STEP)],
}
LEVELS = {
    "noise": 50 + noise(1),
    "a tank that fills and drains": 10 + np.abs((STEP + 300) % 600 - 300) / 4,
    "a tank in whole litres": 100 + 7 * np.abs((STEP + 300) % 600 - 300),
    "a tank that is dumped": STEP % 150 * 0.61,
    "a count that starts anew each shift": restarted(counted(100), *range(480, COUNT, 480)),
    "an oven": 20 + 180 * (1 - np.exp(-STEP / 100)) + noise(0.05),
    "an oven in whole degrees": (20 + np.minimum(STEP, 200) + noise(0.4) * (STEP > 200)).round(),
    "an oven that flickers": 20 + np.minimum(STEP, 200) - (STEP % 300 == 299),
    "a coarse gauge": STEP // 5,
    "a count of rare events": counted(0.02),
    "a setpoint": 100 + 5 * (STEP // 300),
    "a switch": STEP // 100 % 2,
    "a frost that lifts": -30 + STEP / 100 + noise(0.01),
    "a drift after a long rest": 7 + np.maximum(STEP - 2000, 0) / 100,
}


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_is_known_before_its_machine_has_a_normal_and_stays_known(name):
    assert is_rate(COUNTERS[name])[100:].all()


@pytest.mark.parametrize("name", LEVELS)
def test_a_level_is_a_level_by_the_end_of_the_warm_up(name):
    assert not is_rate(LEVELS[name])[1000:].any()


@pytest.mark.parametrize("name", [name for name in COUNTERS if name != "idle at night"])
def test_no_reset_wrap_or_glitch_shows_in_the_rate(name):
    rate = columns(metrics(x=COUNTERS[name]))["x an hour"][-2800:]
    assert np.median(rate) / 2 < rate.min() <= rate.max() < 2 * np.median(rate)


def test_a_counter_that_was_idle_for_long_is_known_soon_after_it_starts():
    assert is_rate(np.maximum(counted(100) - counted(100)[2000], 0))[2030:].all()


def test_the_role_of_a_number_keeps_a_tag_a_level():
    assert list(columns(metrics(x=COUNTERS["bytes"]), role="number")) == ["x"]


def interface(seed=0, burst=None):
    fields = {"err_in": np.full(COUNT, 3)}
    for n, way in enumerate(("recv", "sent")):
        rate = 6e7 * np.exp(noise(0.1, 2 * seed + n))
        rate[burst or slice(0)] *= 10 if way == "recv" else 1
        fields[f"octets_{way}"] = restarted(4e11 + rate.cumsum(), 2500).astype(np.int64)
    return fields


def test_a_burst_in_a_counter_of_any_name_is_an_alert_and_a_reboot_is_none():
    story = Story("telegraf").play(metrics(**interface(burst=slice(2000, 2030)))).finish()
    [alert] = story.opened()
    assert 2000 <= alert.hyperwatch.position <= 2002
    assert alert.hyperwatch.reasons[0].field == "octets_recv an hour"


@pytest.mark.parametrize("name", ["bytes_sent", "packets_recv", "write_bytes"])
def test_a_short_burst_in_an_idle_counter_of_telegraf_is_told_by_its_rate_and_ends(name):
    total = 5000 + np.interp(STEP, [2000, 2005], [0, 9e6]).astype(np.int64)
    story = Story("telegraf").play(metrics(**{name: total})).finish()
    [alert] = story.opened()
    assert alert.hyperwatch.reasons[0].field == f"{name} an hour"
    assert story.alerts[-1].hyperwatch.cause == "quiet"


def test_a_machine_that_joins_later_has_the_counters_and_the_class_of_its_peers():
    idle = {name: np.full(10, 7) for name in interface()}
    lines = metrics(**interface())[:100] + metrics("B", 100, **idle)
    assert columns(lines)["octets_recv an hour"][-1] == 0
    assert Story("telegraf").play(lines).peer_groups() == [2]


def test_a_verdict_on_a_rate_teaches_the_model_of_machines_that_another_source_has():
    first = Story("telegraf").play(metrics(**interface())[:1100])
    stored = first.judge("anomalous", event="topic:0:1050")
    other = Story("telegraf", "topic:1").play(metrics("B", **interface(1), mtu=STEP * 0)[:1100])
    other.pipeline.apply(stored)
    assert other.pipeline.stats()["pinned_examples"] == 1


def test_a_tank_that_fills_for_longer_than_the_warm_up_is_watched_as_a_level_once_it_drains():
    steps = np.arange(6000)
    level = np.minimum(steps / 30, 50) + (steps > 1500) * np.sin((steps - 1500) / 20)
    level[5500:5520] = 20
    amps = np.random.default_rng(0).normal(12, 0.2, len(steps))
    story = Story("telegraf").play(metrics(level=level, amps=amps)).finish()
    found = [
        (a.hyperwatch.position, a.hyperwatch.reasons[0].field) for a in story.opened(since=1600)
    ]
    assert found == [(5500, "level")]


@pytest.mark.parametrize("cut", [10, 700, 1200])
def test_a_restored_pipeline_tells_counters_as_an_unbroken_one_does(cut):
    lines = metrics(x=COUNTERS["rebooted"], y=LEVELS["a tank that fills and drains"])[:1400]
    story = Story("telegraf").play(lines[:cut])
    pipeline = story.pipeline
    story.pipeline = snapshots.restarted(pipeline)
    np.testing.assert_array_equal(
        story.play(lines[cut:]).score, Story("telegraf").play(lines).score
    )


def test_a_counter_that_leaps_from_end_to_end_of_the_numbers_can_be_restored():
    pipeline = Story("telegraf").play(metrics(x=[*range(25), -1e308, -1e308, 1e308])).pipeline
    restored = snapshots.restarted(pipeline)
    assert restored.stats() == pipeline.stats()


def test_a_machine_that_was_saved_with_no_trends_has_its_counters_found():
    saved = (
        b'{"progress":'
        b'{"events":50,"round_time":1767228120.0,"round_events":50,"evictions":0,"ignored":0},'
        b'"classes":{"known":{"net/3fa7564ce7b6f":{"kind":"net","tags":["x"],"machines":1,"rows":49}}},'
        b'"again":[["net","A",[1767228480.0,50,48,60.0,0.0,1.0],'
        b"[1767228360.0,1767228420.0,1767228480.0],"
        b'{"x":[[1767228540.0,49,49,60.0,0.0,1.0],89340.0,"","",null,0.0,1767228540.0,0,0,true,1]},'
        b'{"x":1767228540.0},1,49,false,"net/3fa7564ce7b6f","","",""]]}'
    )
    found = columns(metrics(x=COUNTERS["uptime"])[50:100], saved=saved)
    assert (found["x"][0], found["x an hour"][-1]) == (89_400, 3600)
