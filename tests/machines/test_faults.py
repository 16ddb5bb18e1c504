"""What becomes of faults that last, recur, strike several machines or come with a new state."""

import numpy as np
import pandas as pd
import pytest

from simulation.situations import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    WEEK,
    Situation,
    a_pump,
    clock,
    during,
    gauges,
    nightly,
    smooth,
    solar_farm,
    weekdays,
)
from tests.features.stories import Story
from tests.machines.plant import SEEDS, Replay, raised, since_monday


@pytest.fixture(params=SEEDS)
def random(request):
    return np.random.default_rng(request.param)


def replay(times, *machines, **settings):
    return Replay(Situation(times, list(machines), 0), **settings)


def told(records):
    return [
        (each.event.action, each.hyperwatch.cause)
        for each in records
        if each.hyperwatch.cause != "grew"
    ]


def test_a_fault_stays_open_for_days_and_closes_without_a_page_when_it_is_mended(random):
    times = clock(12 * DAY, 5 * MINUTE)
    tags = gauges(random, times, 3)
    tags["gauge 0"] += 12 * during(times, 4 * DAY, 6 * DAY)
    played = replay(times, tags)
    (page,) = played.pages(4 * DAY)
    records = played.episode(page)
    assert told(records) == [("open", "flagged"), ("close", "quiet")]
    assert 10 * DAY - HOUR < since_monday(records[-1].event.end) < 10 * DAY + HOUR
    losses = [record.hyperwatch.expected_loss for record in records]
    assert losses == sorted(losses)
    assert losses[-1] > losses[0]


@pytest.mark.parametrize("tag", ["gauge 0", "gauge 1"])
def test_a_further_fault_pages_behind_one_that_nobody_answers(random, tag):
    times = clock(9 * DAY, 5 * MINUTE)
    tags = gauges(random, times, 3)
    tags["gauge 0"] += 20 * (times >= 4 * DAY)
    tags[tag] += 12 * during(times, 7 * DAY, HOUR)
    played = replay(times, tags)
    first, second = played.pages(4 * DAY)
    (reason,) = second.hyperwatch.reasons
    assert (reason.field, round(reason.observed - reason.usual, -1)) == (tag, 10)
    assert [played.episode(page)[-1].hyperwatch.cause for page in (first, second)] == [
        "end",
        "quiet",
    ]


def test_a_long_fault_is_not_learned_and_pages_each_time_it_comes(random):
    times, starts = clock(20 * DAY, 5 * MINUTE), np.array([4.3, 8.9, 13.5, 17.1]) * DAY
    tags = gauges(random, times, 2)
    tags["gauge 0"] += 15 * sum(during(times, start, 2 * DAY) for start in starts)
    pages = replay(times, tags).pages(4 * DAY)
    assert [raised(page) for page in pages] == pytest.approx(starts, abs=15 * MINUTE)


def flushed_pump(seed, step, rows):
    """Its flow is 20 higher for some rows, eight times after its first day."""
    random, times = np.random.default_rng(seed), clock(4 * DAY, step)
    tags, starts = a_pump(random, times), DAY + np.cumsum(random.uniform(4, 7, 8)) * HOUR
    flushes = sum(during(times, start, rows * step) for start in starts)
    tags["flow"] += 20 * flushes
    return times, tags, flushes


@pytest.mark.parametrize("seed", range(1, 7))
def test_the_end_of_a_flush_breaks_no_relation(seed):
    times, tags, flushes = flushed_pump(seed, MINUTE, 20)
    pages = replay(times, tags).pages(DAY)
    near = [page for page in pages if flushes[abs(times - raised(page)) < HOUR].any()]
    assert len(near) >= 2
    for page in near:
        (reason,) = page.hyperwatch.reasons
        assert reason.field == "flow"
        assert reason.observed - reason.usual == pytest.approx(20, abs=5)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE])
def test_a_fault_no_more_sudden_than_the_usual_flushes_is_told_at_its_full_size(seed, step):
    times, tags, _ = flushed_pump(seed, step, 10)
    tags["flow"] -= 20 * during(times, 3.8 * DAY, 2 * HOUR)
    (page,) = replay(times, tags).pages(3.8 * DAY)
    (reason,) = page.hyperwatch.reasons
    assert page.hyperwatch.finding != "drift"
    assert reason.observed - reason.usual == pytest.approx(-20, abs=4)


@pytest.mark.parametrize("falls_silent", [False, True])
def test_a_drift_needs_six_quiet_times_to_recover(random, falls_silent):
    times, mended = clock(4 * DAY, MINUTE), 3 * DAY
    level = random.normal(50, 1, len(times)) + np.interp(
        times, [2.5 * DAY, 2.75 * DAY, mended], [0, 12, 0]
    )
    played = replay(times, {"level": level}, gauges(random, times, 1))
    close = played.episode(played.pages(2.5 * DAY)[0])[-1]
    end = since_monday(close.event.end)
    if falls_silent:
        level[times > end + 5 * MINUTE] = np.nan
        played = replay(times, {"level": level}, gauges(random, times, 1))
        close = played.episode(played.pages(2.5 * DAY)[0])[-1]
    assert (close.hyperwatch.finding, close.hyperwatch.cause) == ("drift", "quiet")
    assert raised(close) - end >= 6 * 12 * MINUTE


def test_a_day_that_is_off_its_schedule_is_one_episode_and_not_one_for_each_slot(random):
    times = clock(16 * DAY, MINUTE)
    on = np.interp((times - 6 * HOUR) % WEEK, np.array([0, 0.5, 120, 120.5]) * HOUR, [0, 1, 1, 0])
    on[times < 7 * HOUR] = 1
    power = (60 + 340 * on) * random.normal(1, 0.02, len(times))
    assert len(replay(times, {"power": power}).pages(2 * WEEK)) <= 2


def test_a_larger_fault_has_the_greater_expected_loss(random):
    times = clock(3 * DAY, 5 * MINUTE)
    tags, losses = gauges(random, times, 1)["gauge 0"], []
    for size, length in (10, HOUR), (100, HOUR), (100, 12 * HOUR):
        played = replay(times, {"level": tags + size * during(times, 2 * DAY, length)})
        losses.append(played.episode(played.pages(2 * DAY)[0])[-1].hyperwatch.expected_loss)
    assert losses[0] < losses[1] < losses[2]


def test_tags_that_never_change_make_a_fault_on_another_no_less_likely(random):
    times = clock(2 * DAY, 5 * MINUTE)
    tags = gauges(random, times, 2)
    tags["gauge 0"] += 10 * during(times, 1.5 * DAY, HOUR)
    padded = tags | {f"limit {n}": np.full(len(times), n) for n in range(100)}
    alone, among = (replay(times, each).pages(DAY)[0].hyperwatch for each in (tags, padded))
    assert among.probability == pytest.approx(alone.probability, abs=0.01)


def test_a_fault_that_comes_with_a_new_state_pages_each_time(random):
    times = clock(6 * DAY, 5 * MINUTE)
    tripped = during(times, 3 * DAY, 8 * HOUR) + during(times, 5 * DAY, HOUR)
    tags = {"heat": random.normal(70, 1, len(times)) + 25 * tripped}
    pages = replay(times, tags | {"state": np.where(tripped, "TRIP", "RUN")}).pages(DAY)
    assert [raised(page) for page in pages] == [3 * DAY, 5 * DAY]


@pytest.mark.parametrize("settings", [{}, {"entities__mode_tags": []}], ids=["mode", "tag"])
def test_a_failure_to_start_pages(random, settings):
    times, due = clock(29 * DAY, 5 * MINUTE), 4 * WEEK + 6 * HOUR
    runs = during(times % DAY, 6 * HOUR, 16 * HOUR) * (times < due)
    tags = weekdays(random, times, runs) | {"running": runs}
    (page,) = replay(times, tags, **settings).pages(WEEK)
    (reason,) = (each for each in page.hyperwatch.reasons if each.field == "power")
    assert page.hyperwatch.finding == "schedule"
    assert (reason.observed, reason.usual) == pytest.approx((40, 340), rel=0.1)
    assert due <= raised(page) <= due + HOUR


def shifts(random, times, jitter=0):
    """From 6 to 22 on weekdays."""
    early, late = random.normal(0, jitter, (2, 99))[:, (times // DAY).astype(int)]
    return during(times % DAY - early, 6 * HOUR, 16 * HOUR + late - early) * (
        times % WEEK < 5 * DAY
    )


def overdue(random, times, runs, **settings):
    """Return the days of the pages for a mode that has not changed."""
    tags = weekdays(random, times, runs) | {"state": np.where(runs, "run", "stop")}
    pages = replay(times, tags, **settings).pages(times[0] + WEEK)
    gaps = [
        page.hyperwatch.reasons[0].observed - page.hyperwatch.reasons[0].usual for page in pages
    ]
    return [raised(page) // DAY for page, gap in zip(pages, gaps, strict=True) if abs(gap) > 100]


def test_a_late_start_and_a_failure_to_stop_page_among_starts_by_hand(random):
    times = clock(6 * WEEK, 5 * MINUTE)
    runs = shifts(random, times, 10 * MINUTE) * (1 - during(times, 22 * DAY, 10 * HOUR))
    runs = np.maximum(runs, during(times, 31 * DAY + 12 * HOUR, DAY))
    assert overdue(random, times, runs) == [22, 31]


@pytest.mark.parametrize("days_back", [8, 20])
def test_a_row_with_an_old_time_does_not_erase_the_shifts(random, days_back):
    times = clock(29 * DAY, 5 * MINUTE)
    runs = during(times % DAY, 6 * HOUR, 16 * HOUR) * (times < 28 * DAY)
    power = weekdays(random, times, runs)["power"]
    times[times == 26 * DAY + HOUR] -= days_back * DAY
    story = Story("historian").play(
        {"timestamp": int(MONDAY + time), "asset": "M", "running": on, "power": each}
        for time, on, each in zip(times, runs.tolist(), power.tolist(), strict=True)
    )
    assert [page.hyperwatch.finding for page in story.opened(since=28 * 288)] == ["schedule"]


def test_a_change_that_came_early_is_not_missed(random):
    times = clock(24 * DAY, 5 * MINUTE)
    cleans = during(times % DAY + 2 * HOUR * (times > 23 * DAY), 14 * HOUR, HOUR)
    tags = weekdays(random, times, 1 - cleans) | {"state": np.where(cleans, "clean", "run")}
    assert not replay(times, tags).pages(3 * WEEK)


def test_a_sensor_that_was_frozen_does_not_page_when_it_moves_again(random):
    times = clock(3 * DAY, MINUTE)
    tags = gauges(random, times, 2)
    tags["gauge 0"][2000:2300] = tags["gauge 0"][2000]
    assert not replay(times, tags).pages(2300 * MINUTE)


def test_new_hours_and_a_shutdown_page_only_at_first(random):
    times = clock(8 * WEEK, 5 * MINUTE)
    moved = shifts(random, times - 2 * HOUR * (times > 3 * WEEK))
    assert overdue(random, times, moved) == [21, 21]
    shut = shifts(random, times) * (1 - during(times, 3 * WEEK, 2 * WEEK))
    assert overdue(random, times, shut) == [21]


@pytest.mark.parametrize("hours", [(1, 1), (70, 8), (3, 70), (24, 24)], ids=str)
def test_a_machine_that_runs_on_demand_is_never_overdue(random, hours):
    times = clock(10 * WEEK, 10 * MINUTE)
    changes = np.cumsum(random.exponential(hours, (2000, 2))) * HOUR
    runs = changes.searchsorted(times) % 2
    seen = changes[5] // DAY  # Until its third visit, a mode may be a fault.
    assert not [day for day in overdue(random, times, runs) if day > seen]


def test_shifts_follow_the_clocks_when_those_change(random):
    times = clock(46 * WEEK, 15 * MINUTE)[-8 * 672 :]
    utc = pd.to_datetime(MONDAY + times, unit="s", utc=True)
    local = times + np.array([each.utcoffset().seconds for each in utc.tz_convert("Europe/Berlin")])
    assert np.ptp(local - times) == HOUR
    runs = during(local % DAY, 6 * HOUR, 16 * HOUR)
    assert not overdue(random, times, runs, input__timezone="Europe/Berlin")
    assert overdue(random, times, runs)


def test_a_signal_that_swings_beyond_both_its_bounds_is_learned():
    """On some seeds the relation is first fitted so that it is off both by day and by night."""
    times = clock(12 * DAY, 5 * MINUTE)
    runs = during(times % DAY, 6 * HOUR, 16 * HOUR)
    for random in map(np.random.default_rng, range(1, 13)):
        tags = weekdays(random, times, runs) | {"valve": runs}
        assert not replay(times, tags).pages(WEEK)


def test_an_ordinary_text_breaks_no_relation():
    times = clock(12 * DAY, 5 * MINUTE)
    runs = during(times % DAY, 6 * HOUR, 16 * HOUR) * (times % WEEK < 5 * DAY)
    for random in map(np.random.default_rng, range(10)):
        noise = random.normal(0, [[0.5], [0.1], [1]], (3, len(times)))
        tags = {"flow": 5 + 30 * runs + noise[0], "amps": 2 + 10 * runs + noise[1]}
        tags["temp"] = 20 + noise[2]
        with_text = replay(times, tags | {"status": np.where(runs, "busy", "idle")})
        assert len(with_text.pages(DAY)) == len(replay(times, tags).pages(DAY))


def test_a_text_that_a_tag_has_never_had_pages(random):
    times = clock(2 * DAY, MINUTE)
    status = np.where(during(times, 1.5 * DAY, HOUR), "overheated", "ok")
    side = random.choice(["left", "right"], len(times))
    (page,) = replay(times, gauges(random, times, 2) | {"status": status, "side": side}).pages(DAY)
    assert page.hyperwatch.finding == "rare_text"
    assert 'status is "overheated", usually "ok"' in page.message


def test_one_cause_on_many_machines_is_one_page_that_names_them(random):
    times = clock(2 * DAY, 5 * MINUTE)
    machines = [gauges(random, times, 2) for _ in range(12)]
    for tags in machines[3:]:
        tags["gauge 1"] -= 20 * during(times, 1.5 * DAY, HOUR)
    (page,) = replay(times, *machines).pages(1.5 * DAY, 1.6 * DAY)
    assert page.hyperwatch.members == [f"M-{number}" for number in range(3, 12)]
    assert raised(page) == 1.5 * DAY


@pytest.mark.parametrize("inverters", [1, 6])
def test_a_trip_is_not_blamed_on_the_sunshine(random, inverters):
    times, trip = clock(2 * WEEK, 15 * MINUTE), 13 * DAY + 12 * HOUR
    farm = solar_farm(random, times, inverters)
    for name in "dc power", "ac power":
        farm[0][name] *= 1 - during(times, trip, 2 * HOUR)
    played = replay(times, *farm)
    reasons = [
        reason
        for each in played.episode(played.pages(trip)[0])
        for reason in each.hyperwatch.reasons
    ]
    assert {reason.field for reason in reasons} == {"dc power", "ac power"}
    assert all(reason.observed == 0 < reason.usual for reason in reasons)


def test_a_usual_value_is_one_that_the_tag_could_have(random):
    """The load says that the latency should be far below zero."""
    times = clock(3 * DAY, MINUTE)
    load = 50 + 5 * smooth(random, len(times), 0.9)
    latency = np.maximum(load - 40 + random.normal(0, 0.2, len(times)), 0)
    played = replay(times, {"latency": latency, "load": load - 45 * (times >= 2.5 * DAY)})
    reasons = [reason for each in played.records for reason in each.hyperwatch.reasons]
    assert played.pages(2.5 * DAY)
    assert min(reason.usual for reason in reasons) >= 0


@pytest.mark.parametrize("name", ["runs", "rests"])
def test_a_bit_is_not_blamed_for_going_no_further_than_on_or_off(random, name):
    """The pump lifts higher than usual, as if it were more than on."""
    times = clock(6 * DAY, 5 * MINUTE)
    runs = during(times % (4 * HOUR), 0, 2 * HOUR)
    suction = 50 + 5 * smooth(random, len(times), 0.7)
    lift = runs * (15 + 6 * during(times, 5 * DAY, 2 * HOUR))
    discharge = suction + lift + random.normal(0, 0.1, len(times))
    bit = runs if name == "runs" else 1 - runs
    pages = replay(times, {name: bit, "suction": suction, "discharge": discharge}).pages(5 * DAY)
    assert pages
    assert name not in {reason.field for page in pages for reason in page.hyperwatch.reasons}


def test_a_further_step_of_a_frozen_tag_is_not_told_against_itself(random):
    times = clock(6 * DAY, 15 * MINUTE)
    tags = gauges(random, times, 3)
    tags["gauge 0"][times >= 4 * DAY] = 800
    tags["gauge 0"][times >= 5 * DAY] = -800
    (reason,) = replay(times, tags).pages(5 * DAY)[0].hyperwatch.reasons
    assert (reason.observed, round(reason.usual, -1)) == (-800, 50)


@pytest.mark.parametrize(("zone", "is_quiet"), [("Europe/Berlin", True), ("UTC", False)])
def test_a_job_keeps_its_hour_when_the_clocks_change(random, zone, is_quiet):
    change = 83 * DAY + HOUR  # 2026-03-29
    times = change - 12 * DAY + clock(15 * DAY, MINUTE)
    local = pd.to_datetime(MONDAY + times, unit="s", utc=True).tz_convert("Europe/Berlin")
    runs = ((local.hour == 5) & (local.minute < 30)).astype(float)
    played = replay(times, nightly(random, times, runs), input__timezone=zone)
    assert (played.pages(change) == []) == is_quiet


def rules(*given):
    return {"entities__tags": list(given)}


def test_a_change_within_a_deadband_is_none(random):
    times = clock(4 * DAY, 5 * MINUTE)
    level = random.normal(50, 0.1, len(times))
    level += 4 * during(times, 2 * DAY, HOUR) + 15 * during(times, 3 * DAY, HOUR)
    for settings, starts in ({}, [2, 3]), (rules({"name": "LEV*", "deadband": 5}), [3]):
        pages = replay(times, {"level": level}, **settings).pages(2 * DAY)
        assert [raised(page) // DAY for page in pages] == starts


def test_a_bit_pages_each_time_that_it_is_set_unless_that_is_usual(random):
    times, days = clock(40 * DAY, 10 * MINUTE), [5, 18, 33]
    tripped = sum(during(times, day * (DAY + HOUR / 2), HOUR) for day in days)
    bits = {"tripped": 1.0 * tripped, "valve": 1.0 * (random.random(len(times)) < 0.05)}
    pages = replay(times, bits).pages(2 * DAY)
    assert [raised(page) // DAY for page in pages] == days
    assert all("tripped is 1, usually 0" in page.message for page in pages)


@pytest.mark.parametrize("decimals", [3, 5])
def test_a_small_fault_pages_in_a_tag_that_stays_close_to_a_large_value(random, decimals):
    times = clock(2 * DAY, MINUTE)
    hertz = random.normal(50, 0.005, len(times)) - 0.04 * during(times, 1.5 * DAY, HOUR)
    (page,) = replay(times, {"hertz": hertz.round(decimals)}).pages(DAY)
    assert raised(page) == pytest.approx(1.5 * DAY, abs=2 * MINUTE)


def test_a_temperature_pages_alike_in_celsius_and_in_kelvin(random):
    times = clock(5 * DAY, 5 * MINUTE)
    celsius = 2 + 0.03 * smooth(random, len(times), 0.95) + 0.25 * during(times, 4 * DAY, HOUR)
    first, second = (replay(times, {"air": celsius + zero}).pages(3 * DAY) for zero in (0, 273.15))
    assert list(map(raised, first)) == list(map(raised, second)) != []


def test_a_tiny_change_in_interpolated_readings_pages_only_with_a_finer_deadband(random):
    times = clock(8 * HOUR + 10, 10)
    stored = times[::30]
    pascal = random.normal(2e7, 100, len(stored)) + 5000 * during(stored, 7 * HOUR, HOUR)
    tags = {"pressure": np.interp(times, stored, pascal)}
    assert not replay(times, tags).pages()
    assert replay(times, tags, **rules({"name": "pressure", "deadband": 0})).pages(6.9 * HOUR)


@pytest.mark.parametrize(("direction", "days"), [("up", [3]), ("down", [2]), ("both", [2, 3])])
def test_only_the_direction_that_matters_pages_and_not_the_way_back(random, direction, days):
    times = clock(4 * DAY, 5 * MINUTE)
    level = random.normal(50, 1, len(times))
    level += 15 * (during(times, 3 * DAY, 5 * HOUR) - during(times, 2 * DAY, 5 * HOUR))
    played = replay(times, {"level": level}, **rules({"name": "level", "direction": direction}))
    assert [raised(page) / DAY for page in played.pages(2 * DAY)] == days


def test_a_rule_holds_for_its_machines_only(random):
    times = clock(3 * DAY, 5 * MINUTE)
    machines = [gauges(random, times, 1) for _ in range(2)]
    for tags in machines:
        tags["gauge 0"] -= 15 * during(times, 2 * DAY, HOUR)
    played = replay(times, *machines, **rules({"name": "*", "entity": "M-0", "direction": "up"}))
    (page,) = played.pages(2 * DAY)
    assert (page.hyperwatch.entity, bool(page.hyperwatch.members)) == ("M-1", False)


@pytest.mark.parametrize("has_moved_before", [False, True])
def test_what_follows_from_an_input_is_no_fault_but_a_later_fault_is(random, has_moved_before):
    times = clock(6 * DAY, 2 * MINUTE)
    setpoint = 40 + 25 * (times >= 3 * DAY) + has_moved_before * np.round(times // (5 * HOUR) % 3)
    flow = setpoint + random.normal(0, 0.3, len(times)) - 8 * during(times, 5 * DAY, HOUR)
    tags = {"setpoint": setpoint, "flow": flow}
    assert replay(times, tags).pages(3 * DAY, 3.1 * DAY)
    (page,) = replay(times, tags, **rules({"name": "setpoint", "input": True})).pages(2 * DAY)
    assert (raised(page) // DAY, [reason.field for reason in page.hyperwatch.reasons]) == (
        5,
        ["flow"],
    )


def test_a_dearer_miss_pages_a_weaker_fault(random):
    times = clock(3 * DAY, 5 * MINUTE)
    level = random.uniform(49, 51, len(times)) + 0.8 * during(times, 2.5 * DAY, HOUR)
    pages = [
        replay(times, {"level": level}, costs__miss=miss).pages(2.5 * DAY) for miss in (10, 1000)
    ]
    assert list(map(bool, pages)) == [False, True]
