"""Rows and findings from readings, with no model."""

import numpy as np
import pytest

from hyperwatch.config.entities import EntitySettings
from hyperwatch.engine.features.machines.fleet import Fleet
from hyperwatch.engine.features.machines.stored import FleetState
from hyperwatch.engine.features.subject import Times
from hyperwatch.tools.simulation.plant import START, pump, tag_lines, telegraf_lines
from hyperwatch_connectors.feeds import Feed
from hyperwatch_models.clock import Clock
from tests.features.stories import Story


class Joined:
    """The rows that lines give, as dicts, and the findings, as tuples."""

    def __init__(self, lines, feed="tags", **settings):
        machines = Fleet(
            EntitySettings(**settings),
            Feed(fields={"*kwh*": "counter", "*": "number"}),
            FleetState(),
        )
        self.rows, self.found, clock = [], [], Clock()
        for events in Story(feed).decode(lines):
            rows, _, findings = machines.describe(events, Times(*clock.read(events.times / 1e9)))
            for values in rows.numbers.tolist():
                cells = zip(rows.names, values, strict=True)
                self.rows.append({name: value for name, value in cells if not np.isnan(value)})
            self.found += [(each.entity, each.field, each.rule, each.starts) for each in findings]
        self.stats = machines.stats()


def reading(second, tag, value, **more):
    return {"timestamp": START + second, "tag": f"M.{tag}", "value": value, **more}


def test_a_slow_tag_is_held_up_to_its_maximum_age():
    lines = [reading(0, "limit", 7), *(reading(second, "amps", second) for second in range(300))]
    joined = Joined(lines, hold_seconds=100)
    assert joined.rows[50] == {"amps": 50, "limit": 7}
    assert joined.rows[-1] == {"amps": 299}
    assert joined.found == []


def test_a_late_reading_is_a_row_by_itself_and_replaces_nothing():
    lines = [reading(second, tag, second) for second in range(2000, 2010) for tag in "ab"]
    lines += [reading(800, "a", -1), reading(2010, "b", 1), reading(2011, "b", 2)]
    assert Joined(lines).rows[-2:] == [{"a": -1}, {"a": 2009, "b": 1}]


@pytest.mark.parametrize(
    "totals",
    [
        (65_510, 65_520, 65_530, 4, 14),
        (2**32 - 25, 2**32 - 15, 2**32 - 5, 5, 15),
        (500, 510, 520, 3, 13),
    ],
    ids=["16 bits", "32 bits", "reset"],
)
def test_a_counter_becomes_a_rate_across_wraps_and_resets(totals):
    lines = [
        reading(3600 * hour, "kwh", total) for hour, total in enumerate((*totals, totals[-1] + 10))
    ]
    assert Joined(lines).rows[:4] == [{"kwh an hour": 10}] * 4


def test_bad_quality_is_one_finding_and_its_values_stay_out():
    lines = []
    for second in range(30):
        quality = 0 if 10 <= second < 20 else 192
        lines += [
            reading(second, "a", 999 if quality == 0 else 1, quality=quality),
            reading(second, "b", 2),
        ]
    joined = Joined(lines)
    assert joined.found == [("M", "a", "bad_quality", True), ("M", "a", "bad_quality", False)]
    assert (joined.rows[15], joined.rows[25]) == ({"b": 2}, {"a": 1, "b": 2})


def test_a_frozen_tag_is_one_finding_each_time_and_stays_out_of_its_rows():
    one = pump("P", 1000)
    one.freeze("flow", 300, 500)
    one.freeze("flow", 700, 750)
    joined = Joined(tag_lines([one]))
    assert joined.found == [("P", "flow", "frozen", starts) for starts in (True, False) * 2]
    assert ["flow" in joined.rows[row] for row in (299, 400, 510)] == [True, False, True]


def test_a_setpoint_a_stopped_pump_and_a_coarse_gauge_are_not_frozen():
    one = pump("P", 3000, shifts=200)
    one.tags["temperature"] = one.tags["temperature"].round()
    one.tags["ramp"] = np.minimum(np.arange(3000.0), 500)
    assert Joined(telegraf_lines([one]), "telegraf").found == []


def freezes(*parts):
    values = np.concatenate(parts).tolist()
    joined = Joined([reading(second, "a", value) for second, value in enumerate(values)])
    return sum(rule == "frozen" and starts for _, _, rule, starts in joined.found)


@pytest.mark.parametrize(("after", "count"), [(4.18, 1), (4.27, 2)])
def test_a_run_that_ends_by_one_in_the_last_digit_is_an_ordinary_one(after, count):
    lively = np.tile([4.12, 4.21], 50)
    assert freezes(lively, [4.17] * 50, [after], lively, [4.17] * 50) == count


@pytest.mark.parametrize(
    ("lively", "stuck", "count"),
    [((4.1743, 4.1746), 4.17, 0), ((4.1743, 4.1746), 4.25, 1), ((99.82, 99.97), 100, 1)],
    ids=["rounded", "another value", "the end of its scale"],
)
def test_a_tag_that_has_only_lost_its_decimals_is_not_frozen(lively, stuck, count):
    assert freezes(np.tile(lively, 50), [stuck] * 100) == count


def test_a_gateway_that_repeats_every_tag_is_one_finding():
    one = pump("P", 600)
    for tag in one.tags:
        one.freeze(tag, 300, 500)
    found = Joined(telegraf_lines([one]), "telegraf").found
    assert found == [("P", "pump", "frozen", True), ("P", "pump", "frozen", False)]


def test_one_tag_that_stops_is_one_alert():
    one = pump("P", 900)
    one.tags["vibration"][300:700] = np.nan
    story = Story("tags").play(tag_lines([one], interval=1)).finish()
    [alert] = story.opened()
    assert (alert.hyperwatch.rule, alert.hyperwatch.reasons[0].field) == ("silent", "vibration")
    assert "2026-01-01T00:06:00" <= alert.timestamp <= "2026-01-01T00:06:05"


@pytest.mark.parametrize(("stopped", "findings"), [("P", 2), ("PQ", 0)], ids=["machine", "feed"])
def test_a_silent_machine_is_one_finding_and_a_silent_feed_none(stopped, findings):
    plant = [pump(name, 900) for name in "PQ"]
    for each in plant[: len(stopped)]:
        for values in each.tags.values():
            values[300:700] = np.nan
    expected = [("P", "", "silent", True), ("P", "", "silent", False)]
    assert Joined(tag_lines(plant)).found == expected[:findings]


def test_a_tag_that_reports_by_exception_is_never_silent():
    one = pump("P", 3000)
    one.tags["vibration"][np.random.default_rng(0).random(3000) > 0.1] = np.nan
    one.tags["vibration"][2000:] = np.nan
    assert Joined(tag_lines([one])).found == []


@pytest.mark.parametrize("shift", [-START + 10**9, 4 * 3600, 2_300_000_000])
def test_one_wrong_time_silences_and_drops_nothing(shift):
    lines = [reading(second, tag, second % 7) for second in range(400) for tag in "abc"]
    lines[600]["timestamp"] += shift
    joined = Joined(lines)
    assert joined.found == []
    assert all(len(row) == 3 for row in joined.rows[203:])
    assert len(joined.rows) >= 399


def test_readings_that_come_sorted_by_tag_are_scored_alone():
    lines = [reading(10 * row, tag, row % 7) for tag in "ab" for row in range(200)]
    joined = Joined(lines)
    assert list(joined.rows[300]) == ["b"]
    assert joined.found == []


def test_one_off_machines_evict_each_other_and_not_the_known_ones():
    known = [reading(second, tag, 5) for second in range(3) for tag in "ab"]
    strangers = [{"timestamp": START + 3, "tag": f"X{i}.a", "value": 1} for i in range(5000)]
    joined = Joined([*known, *strangers, reading(4, "a", 6), reading(5, "a", 7)], capacity=100)
    assert (joined.stats["entities"], joined.stats["entity_evictions"]) == (100, 4901)
    assert joined.rows[-1] == {"a": 6, "b": 5}


def test_a_fault_that_a_new_model_has_not_seen_is_closed_and_hides_no_later_one():
    def lines(seconds, stuck):
        return [
            {"timestamp": START + second, "M.a": 9 if stuck else second % 7 + 1, "M.b": second % 5}
            for second in seconds
        ]

    old = Story("historian").play(lines(range(200), False) + lines(range(200, 300), True))
    new = Story("historian")
    new.offset = old.offset
    new.pipeline.restore_parts(old.pipeline.export_parts())
    new.play(lines(range(300, 500), False) + lines(range(500, 600), True))
    emitted = [(each.hyperwatch.rule, each.hyperwatch.cause) for each in old.alerts + new.alerts]
    assert emitted == [("frozen", "flagged"), ("frozen", "reset"), ("frozen", "flagged")]
