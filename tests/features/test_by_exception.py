"""A device sends only what has changed, and is judged as if it sent everything."""

import numpy as np
import pytest

from hyperwatch.config import load_config
from hyperwatch.engine.pipeline import Pipeline
from tests.connectors.sparkplug import DOUBLE, START_MS, message, read
from tests.features.stories import Story
from tests.features.test_machines import named

STEPS = 900


@pytest.fixture(params=range(3))
def tags(request):
    noise = np.random.default_rng(request.param).normal(size=(3, STEPS)).round(3)
    return {"amps": 12 + noise[0], "heat": 60 + noise[1], "flow": 300 + noise[2]}


def sent(tags, births=(0,), stamp=lambda step: 10 * step):
    """A NaN is a null, and in a birth it is left out."""
    steps = []
    for step in range(STEPS):
        metrics = []
        for name, values in tags.items():
            value, is_null = values[step], np.isnan(values[step])
            is_same = np.array_equal(value, values[step - 1], equal_nan=True)
            if not is_null if step in births else not is_same:
                own = {"is_null": True} if is_null else {"double_value": value}
                time = START_MS + 1000 * stamp(step)
                metrics.append({"name": name, "datatype": DOUBLE, "timestamp": time, **own})
        kind = "DBIRTH" if step in births else "DDATA"
        own = [message(kind, *metrics, at=10 * step)] * bool(metrics)
        steps.append([message("NBIRTH", at=10 * step)] * (step in births) + own)
    return steps


def pages(steps):
    """Return the finding and the first field of each. Another node keeps the time."""
    other = [
        {"name": "tick", "datatype": DOUBLE, "double_value": step % 2} for step in range(STEPS)
    ]
    beats = [message("NDATA", each, at=10 * step, node="b") for step, each in enumerate(other)]
    messages = [each for own, beat in zip(steps, beats, strict=True) for each in (*own, beat)]
    pipeline = Pipeline(load_config(None, {"input.feed": "sparkplug"}), "t:0")
    alerts = [each for run in read(messages, 100) for each in pipeline.process(run.events).alerts]
    return [
        (each.hyperwatch.finding or each.hyperwatch.rule, each.hyperwatch.reasons[0].field)
        for each in alerts
        if each.is_page
    ]


@pytest.mark.parametrize("others", [0, 100])
def test_a_bit_that_only_the_birth_has_shown_pages_when_it_is_set_hours_later(tags, others):
    tags |= {f"bit {n}": np.zeros(STEPS) for n in range(others)}
    tags["trip"] = (np.arange(STEPS) > 800).astype(float)
    assert pages(sent(tags)) == [("step", "trip")]


def test_a_tag_that_comes_to_rest_is_judged_by_its_value_and_is_not_silent(tags):
    tags["amps"][600:] = 0
    assert pages(sent(tags, births=(0, 604))) == [("step", "amps")]


def test_a_device_that_has_stopped_is_not_silent_but_one_that_hangs_is(tags):
    for values in tags.values():
        values[600:] = values[599]
    assert [finding for finding, _ in pages(sent(tags))] == ["silent"]
    tags["amps"][600:], tags["heat"][600:] = 0, 20
    assert [finding for finding, _ in pages(sent(tags))] == ["step"]


def test_a_valve_that_has_closed_does_not_hide_that_its_device_hangs(tags):
    for values in tags.values():
        values[590:] = values[589]
    tags["valve"] = np.where(np.arange(STEPS) < 591, np.arange(STEPS) // 10 % 2, 0.0)
    tags["valve"][590] = 1
    assert [finding for finding, _ in pages(sent(tags))] == ["silent"]


def test_a_birth_that_repeats_a_total_is_no_stop_of_its_counter(tags):
    tags["kwh"] = tags.pop("flow").cumsum()
    steps = sent(tags)
    metrics = [{"name": n, "datatype": DOUBLE, "double_value": v[600]} for n, v in tags.items()]
    steps[600] += [message("NBIRTH", at=6004), message("DBIRTH", *metrics, at=6004)]
    assert not pages(steps)


def kepware(tags):
    """Return the pages where each message holds a scan's changes, beside a machine that runs on."""
    lines = []
    for step in range(STEPS):
        changed = {n: v[step] for n, v in tags.items() if not step or v[step] != v[step - 1]}
        for machine, own in ("P1", changed), ("P2", {"tick": step % 2}):
            time = START_MS + 10_000 * step
            values = [{"id": f"{machine}.{n}", "v": v, "t": time} for n, v in own.items()]
            lines += [{"values": values}] * bool(values)
    return named(Story("tags").play(lines).opened())


def test_a_scan_in_one_message_is_judged_though_nothing_follows_it(tags):
    tags["setpoint"] = np.full(STEPS, 5.0)
    for values in tags.values():
        values[300:] = values[299]
    tags["amps"][300:] = tags["flow"][300:] = 0
    assert [rule for _, rule, _ in kepware(tags)] == ["anomaly"]


def test_a_bit_among_narrow_rows_stands_until_it_is_set(tags):
    tags["trip"] = (np.arange(STEPS) > 800).astype(float)
    assert kepware(tags) == {("P1", "anomaly", "trip")}


def test_a_counter_that_is_no_longer_sent_has_stopped(tags):
    tags["kwh"] = np.where(np.arange(STEPS) < 600, tags.pop("flow"), 0).cumsum()
    assert pages(sent(tags)) == [("step", "kwh an hour")]


@pytest.mark.parametrize("births", [(0,), (0, 600)], ids=["null", "gone from the birth"])
def test_a_withdrawn_value_is_not_held_against_the_other_tags(tags, births):
    load = 20 * np.sin(np.arange(STEPS) / 9)
    tags = {name: values + load for name, values in tags.items()}
    tags["flow"][600:] = np.nan
    assert not pages(sent(tags, births))


def test_a_device_that_grows_and_is_split_leaves_no_silent_machine(tags, monkeypatch):
    monkeypatch.setattr("hyperwatch_connectors.framings.sparkplug.reader.MOST_TAGS", 3)
    tags = {f"pump/{name}": values for name, values in tags.items()}
    tags["fan/on"] = np.where(np.arange(STEPS) < 300, np.nan, 1)
    tags["pump/heat"][800:] += 30
    assert pages(sent(tags, births=(0, 300))) == [("step", "heat")]


def test_metrics_whose_time_stands_still_take_that_of_their_message(tags):
    """Eclipse Tahu's Python library gives every metric the time at which it was imported."""
    tags["heat"][400:410] += 30
    tags["heat"][800:810] += 30
    assert pages(sent(tags, stamp=lambda _: -2)) == pages(sent(tags)) == [("step", "heat")] * 2


@pytest.mark.parametrize("seed", range(3))
def test_a_polled_machine_that_dies_just_after_a_zero_is_silent(seed):
    """A tag that has repeated a 0 is polled, so its machine would go on sending at rest."""
    random, lines = np.random.default_rng(seed), []
    for step in range(700):
        wait = random.exponential() * (step == 598 or (step != 599 and random.random() < 0.5))
        line = {"name": "cpu", "fields": {"user": random.normal(20), "iowait": wait}}
        hosts = "ab" if step < 600 else "b"
        lines += [
            line | {"tags": {"host": h}, "timestamp": START_MS + 10_000 * step} for h in hosts
        ]
    assert "silent" in {each.hyperwatch.rule for each in Story("telegraf").play(lines).opened("a")}
