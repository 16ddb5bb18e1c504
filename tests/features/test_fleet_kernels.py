"""The kernels of machines give the rows, findings and state that the plain reference does."""

import math
from collections import Counter

import msgspec
import numpy as np
import pytest

from hyperwatch.config.entities import EntitySettings
from hyperwatch.engine.features.machines import register
from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.features.machines.fleet import Fleet
from hyperwatch.engine.features.machines.stored import FleetState
from hyperwatch.engine.features.subject import Times
from hyperwatch_connectors.events import ABSENT, ENDS_ROW, Events, event_keys
from hyperwatch_connectors.feeds import Feed
from hyperwatch_models.sensors import digits
from tests.features.plain_fleet import fleet as plain
from tests.features.plain_fleet import tags as plain_tags

STEPS, MUTE = 260, ("b", "kwh")
ROLES = {"kwh": "counter", "given": "number"}


def series(random):
    """Return each tag's readings, of which some freeze, wrap, are reset or turn to text."""
    noise = random.normal(50, 2, (4, STEPS)).round(int(random.integers(4)))
    at = random.integers(70, 150)
    noise[: random.integers(5), at : at + 60] = noise[0, at]
    count = (65_000 + random.integers(1, 9, STEPS).cumsum()) % 65_536
    count[random.integers(STEPS) :] -= random.choice([0, 3, count[-1] // 2])
    tags = dict(zip(("a", "b", "c", "given"), noise.tolist(), strict=True))
    tags["kwh"] = (random.random(STEPS).cumsum() % random.choice([40, 1e9])).tolist()
    tags["count"] = count.astype(float).tolist()
    tags["mode"] = random.choice([1.0, 2.0, 2.5], STEPS // 20).repeat(20).tolist()
    tags["word"] = [f"w{n}" for n in random.integers(random.choice([2, 999]), size=STEPS)]
    tags["c"][200] = "off"
    return {name: tags[name] for name in tags if random.random() < 0.85}


def records(random, machines):
    """Return (time, machine, values), with gaps, bad quality, late rows and one-off names."""
    found, stop = [], random.integers(100, STEPS)
    for machine in range(machines):
        tags, is_wide = series(random), random.random() < 0.6
        end, mute = random.choice([stop, STEPS]), random.integers(60, 2 * STEPS)
        for step in [*range(end), *range(end + 30, STEPS)]:
            values = {n: tags[n][step] for n in tags if not (n in MUTE and 0 < step - mute < 40)}
            if random.random() < 0.03:
                values |= {"a": math.nan, "a.quality": str(random.choice(["bad", ABSENT]))}
            if random.random() < 0.02:
                values |= {f"x{n}": 1.0 for n in random.integers(900, size=random.choice([1, 30]))}
            if step == end - 1 and machine % 2:
                values = {"c": 0.0}
            time = 10.0 * (step - 5 * (random.random() < 0.02))
            parts = [values]
            if not is_wide:
                own = sorted({name.removesuffix(".quality") for name in values})
                parts = [
                    {n: values[n] for n in (tag, f"{tag}.quality") if n in values} for tag in own
                ]
            found += [(step, time, f"M{machine}", part) for part in parts]
    found += [(n, 10.0 * n, f"once{n}", {"a": 1.0}) for n in range(0, STEPS, 3)]
    return [each[1:] for each in sorted(found, key=lambda each: each[0])]


def as_events(some, first):
    seconds = np.array([time for time, _, _ in some])
    kinds = {(n, isinstance(v, str)) for _, _, values in some for n, v in values.items()}

    def column(name, is_text, gap):
        cells = (values.get(name, gap) for _, _, values in some)
        return [cell if isinstance(cell, str) == is_text else gap for cell in cells]

    names = sorted(name for name, is_text in kinds if not is_text)
    numbers = np.array([column(n, False, math.nan) for n in names]).reshape(-1, len(some)).T
    texts = {name: column(name, True, None) for name, is_text in kinds if is_text}
    keys, stamps = event_keys(range(first, first + len(some))), (seconds * 1e9).astype(np.int64)
    ids = {ENDS_ROW: ["yes" if row % 11 == 0 else None for row in range(first, first + len(some))]}
    events = Events(
        keys, stamps, tuple(names), numbers, texts, [name for _, name, _ in some], ids=ids
    )
    return events, Times(seconds, seconds, seconds)


def spelled(described):
    rows, origins, findings = described
    numbers = [dict(zip(rows.names, row, strict=True)) for row in rows.numbers.tolist()]
    values = [
        {name: value for name, value in row.items() if not math.isnan(value)}
        | {name: texts[at] for name, texts in rows.texts.items() if texts[at] is not None}
        for at, row in enumerate(numbers)
    ]
    return values, origins.tolist(), rows.entities, rows.kinds, rows.ids[MODE], findings


def state_of(fleet):
    """Return what is stored, in order, less what counts for nothing."""
    state = msgspec.json.decode(msgspec.json.encode(fleet.state()), type=FleetState)
    for machine in state.once + state.again:
        machine.fresh = dict(sorted(machine.fresh.items()))
        for sensor in machine, *machine.tags.values(), *machine.strays.values():
            sensor.reported *= bool(sensor.fault)
    return msgspec.json.encode(state)


def compared(some, settings, random, by_exception=False):
    """Play records through both, in random batches with restarts. Return the findings' rules."""
    feed = Feed(fields=ROLES, by_exception=by_exception)
    ours, theirs = (
        Fleet(settings, feed, FleetState()),
        plain.Fleet(settings, feed, plain.FleetState()),
    )
    first, rules = 0, Counter()
    while first < len(some):
        batch = as_events(some[first : first + random.choice([1, 40, 400])], first)
        described = ours.describe(*batch)
        assert spelled(described) == spelled(theirs.describe(*batch))
        assert (ours.faults(), ours.stats()) == (theirs.faults(), theirs.stats())
        if random.random() < 0.2:
            saved = state_of(ours)
            assert saved == state_of(theirs)
            ours = Fleet(settings, feed, msgspec.json.decode(saved, type=FleetState))
        rules.update(finding.rule for finding in described.findings)
        first += len(batch[0])
    assert state_of(ours) == state_of(theirs)
    return rules


@pytest.mark.parametrize(("seed", "by_exception"), [(seed, seed > 5) for seed in range(9)])
def test_rows_findings_and_state_are_the_references(seed, by_exception, monkeypatch):
    monkeypatch.setattr(register, "_SPARE_WORDS", 0)
    random, settings = np.random.default_rng(seed), EntitySettings(capacity=[100, 12][seed % 2])
    rules = compared(records(random, 8), settings, random, by_exception)
    assert rules.keys() - {"silent"} == {"frozen", "bad_quality"}
    assert rules["silent"] or by_exception


def test_so_they_are_past_the_limits_on_tags_strays_and_names():
    random = np.random.default_rng(0)
    steady = {f"t{n}": 1.0 for n in range(500)} | {"n" * 300: 1.0}
    some = [
        (
            10.0 * step,
            f"M{step % 3}",
            steady | {f"x{n}": 2.0 for n in random.integers(9999, size=700)},
        )
        for step in range(24)
    ]
    compared(some, EntitySettings(capacity=12), random)


def test_digits_are_those_of_the_shortest_decimal():
    random = np.random.default_rng(0)
    for _ in range(3000):
        places = int(random.integers(-3, 7))
        before = round(random.normal() * 10.0 ** int(random.integers(-2, 7)), places)
        step = round(before + int(random.choice([1, 2])) * 10.0**-places, places)
        assert digits.last_place(before) == plain_tags._decimals(before)
        assert digits.is_one_digit_on(before, step) == plain_tags._is_one_digit_on(before, step)
        cut = round(fine := before + 10.0**-places / 3, places)
        assert digits.has_lost_digits(fine, cut) == plain_tags._has_lost_digits(fine, cut)
