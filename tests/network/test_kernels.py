"""Gauges, rhythms and tables, against plain sums over all earlier flows."""

import numba
import numpy as np
import pytest

from hyperwatch_models.network import beacons, gauges
from hyperwatch_models.network.state import CONTACT, FLOW, GAUGE, SCALES, Direction, Signal, Traffic
from hyperwatch_models.network.watch import watch

count, excess, follow = map(numba.njit, (gauges.count, gauges.excess, beacons.follow))

HOUR, DAY = 3600.0, 86_400.0
FLOORS = np.full(len(SCALES), 10.0)
SCRAMBLE = 0x2545F4914F6CDD1D


def counted(times, amounts):
    gauge = np.zeros(1, GAUGE)[0]
    gauge["born"] = gauge["time"] = times[0]
    for time, amount in zip(times, amounts, strict=True):
        count(gauge, time, amount, FLOORS)
    return gauge


@pytest.mark.parametrize("seed", range(3))
def test_levels_are_faded_sums_and_the_usual_is_their_peak_of_a_while_ago(seed):
    random = np.random.default_rng(seed)
    times, amounts = np.cumsum(random.exponential(20, 600)), random.lognormal(0, 1, 600)
    gauge, ages = counted(times, amounts), times[:, None] - times
    for k, scale in enumerate(SCALES):
        levels = np.where(ages >= 0, np.exp(-abs(ages) / scale), 0) @ amounts
        assert gauge["level"][k] == pytest.approx(levels[-1], rel=1e-4)
        surely, perhaps = (levels[times < share * times[-1]].max() for share in (0.4, 0.85))
        assert 0.98 * surely <= gauge["usual"][k] <= 1.0001 * perhaps
    ratios = gauge["level"] / np.maximum(gauges.MARGIN * gauge["usual"], 10)
    assert excess(gauge, FLOORS, 0.0) == (pytest.approx(ratios.max()), ratios.argmax())


def test_one_attack_is_not_learned_and_a_second_by_a_step_only():
    assert not counted([2 * DAY, 5 * DAY], [1e6, 1.0])["usual"].any()
    gauge = counted([2 * DAY, 5 * DAY, 8 * DAY], [1e6, 1e6, 1.0])
    assert gauge["usual"].tolist() == (gauges.GROWTH * FLOORS).tolist()


def followed(times, sizes):
    contact, flow = np.zeros(1, CONTACT)[0], np.zeros(1, FLOW)[0]
    for flow["began"], flow["sent"] in zip(times, sizes, strict=True):
        follow(contact, flow)
    return contact


def test_a_rhythm_is_found_through_missed_calls_and_calls_of_two_flows():
    random = np.random.default_rng(0)
    calls = np.delete(np.cumsum(random.uniform(54, 66, 300)), [50, 120, 200])
    contact = followed(np.sort([*calls, *calls + 2]), [900] * 2 * len(calls))
    gaps = np.log(np.diff(calls))
    assert contact["calls"] == pytest.approx(len(calls), abs=1)
    assert np.exp(contact["log_period"]) == pytest.approx(60, rel=0.03)
    assert contact["jitter"] == pytest.approx(np.median(abs(np.diff(gaps))), rel=0.4)
    assert contact["regularity"] == pytest.approx(beacons.RANDOM - 0.06, abs=0.03)
    assert contact["sameness"] > 0.99


@pytest.mark.parametrize("mean_gap", [10, 60, 3000])
def test_calls_at_random_have_no_rhythm(mean_gap):
    random = np.random.default_rng(0)
    times, sizes = np.cumsum(random.exponential(mean_gap, 500)), random.lognormal(8, 1, 500)
    contact = followed(times, sizes)
    assert contact["regularity"] < 0.15
    assert contact["sameness"] < 0.3


def probes(sources, targets):
    flows = np.zeros(len(sources), FLOW)
    flows["source"], flows["target"] = sources * SCRAMBLE, targets * SCRAMBLE
    flows["now"] = flows["began"] = DAY + np.arange(len(flows)) / 1000
    flows["direction"] = Direction.LATERAL
    flows["has_failed"] = flows["judges_source"] = flows["judges_target"] = True
    return flows


@pytest.mark.parametrize("signal", [Signal.SCAN, Signal.CROWD])
def test_a_million_targets_or_sources_are_counted_truly_in_tables_of_a_fixed_size(signal):
    memory, many, one = Traffic.empty(1000), np.arange(2, 1_000_002), np.ones(1_000_000, int)
    last = watch(memory, probes(one, many) if signal == Signal.SCAN else probes(many, one))[-1]
    assert last["signal"] == signal
    assert last["hourly"] == pytest.approx(1000 * HOUR * (1 - np.exp(-1000 / HOUR)), rel=0.05)
    assert len(memory.contact_keys) == 8000
    assert memory.contact_keys.evictions[0] == 1_000_000 - 8000
