"""Kinds of fault that detectors are known for, and the right outcome of each."""

import numpy as np
import pandas as pd
import pytest

from hyperwatch import Detector
from tests.detector.streams import autocorrelated, boiler


def alerts(events):
    return Detector().process(events).alert


def test_warm_up_is_unscored_and_raises_nothing():
    events = boiler(1100)
    events.loc[500, "pressure"] = 99
    out = Detector().process(events)
    assert out[:1000].drop(columns="alert").isna().all(axis=None)
    assert out[1000:].notna().all(axis=None)
    assert not out.alert.any()


def clean_streams():
    random, count = np.random.default_rng(1), 12_000
    day = np.sin(np.arange(count)[:, None] / [230, 230, 800] + [0, 1, 2])
    modes = random.normal(0, 20, (3, 4))[random.choice(3, count, p=[0.6, 0.39, 0.01])]
    services = random.choice(list("abcd"), count, p=[0.7, 0.294, 0.005, 0.001])
    return {
        "related": boiler(count),
        "wide": pd.DataFrame(random.normal(size=(count, 40))),
        "heavy tails": pd.DataFrame(random.lognormal(0, 2, (count, 5))),
        "rare mode": pd.DataFrame(modes + random.normal(size=(count, 4))),
        "rare categories and ids": boiler(count).assign(
            s=services, id=list(map(str, range(count)))
        ),
        "slow series": autocorrelated(count, 5, 0.99),
        "cycles longer than warm-up": pd.DataFrame(day + random.normal(0, 0.05, day.shape)),
    }


@pytest.mark.parametrize("name", clean_streams())
def test_clean_streams_stay_quiet(name):
    assert alerts(clean_streams()[name]).mean() < 0.002


def test_random_walks_are_followed_though_a_run_may_look_like_a_drift():
    walks = np.random.default_rng(0).normal(size=(6, 12_000, 4)).cumsum(axis=1)
    assert np.mean([alerts(pd.DataFrame(walk)).mean() for walk in walks]) < 0.03


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_offsets_do_not_matter(factor, offset):
    events = boiler(3000)
    events.loc[2600, "pressure"] = 15
    scaled = events.assign(pressure=events.pressure * factor + offset)
    assert (
        np.flatnonzero(alerts(scaled)).tolist() == np.flatnonzero(alerts(events)).tolist() == [2600]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", [0, 400, 1800])
def test_bad_numbers_poison_nothing(start):
    events = boiler(5000).join(autocorrelated(5000, 1, 0.9))
    for field in "pressure", 0:
        events.loc[start : start + 4, field] = [1e308, np.nan, np.inf, -np.inf, -1e308]
    events.loc[3500, "pressure"], events.loc[4500, 0] = 16, 20
    out = Detector().process(events)
    assert np.isfinite(out.score[1000:]).all()
    assert out.alert[[3500, 4500]].all()
    assert out.alert.sum() < 20


def test_one_spike_does_not_hide_the_next():
    events, spikes = boiler(6000), np.arange(2000, 6000, 50)
    events.loc[spikes, "pressure"] = 16
    events.loc[2001, "pressure"] = 1e12
    out = Detector().process(events)
    assert out.alert[spikes].all()
    assert out.score.idxmax() == 2001


def test_a_spike_in_one_of_many_fields_is_seen():
    events = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 100)))
    events.loc[2500, 17] = 12
    assert np.flatnonzero(alerts(events)).tolist() == [2500]


def test_a_broken_relation_is_seen_and_explained():
    events, detector = boiler(3000), Detector()
    events.loc[2500, ["load", "gas"]] = 62, 140
    assert detector.process(events).alert[2500]
    (reason,) = detector.explain(2500).reasons
    assert (reason.field, reason.observed) == ("gas", 140)
    assert reason.usual == pytest.approx(3 * 62, abs=2)


def test_a_broken_relation_is_seen_between_fields_that_cycle():
    shares, count = [], 7200
    for seed in range(6):
        random, wander = np.random.default_rng(seed), autocorrelated(count, 1, 0.98, 2 * seed)[0]
        load = 60 + 18 * np.sin(np.arange(count) / 229) + 2 * wander
        events = autocorrelated(count, 4, 0.9, 2 * seed + 1).assign(
            inflow=load + random.normal(0, 0.5, count),
            outflow=0.8 * load + random.normal(0, 0.4, count),
        )
        events.loc[7000:7099, "outflow"] -= 7
        flagged = alerts(events)
        assert flagged[7002:7005].all()
        assert flagged[:7000].sum() < 10
        assert not flagged[7180:].any()
        shares.append(flagged[7000:7100].mean())
    assert np.mean(shares) > 0.15


@pytest.mark.parametrize("seed", range(3))
def test_jitter_within_the_range_of_a_slow_field_is_seen(seed):
    events = autocorrelated(3100, 3, 0.999, seed)
    events.loc[3000:, 0] += np.random.default_rng(seed).normal(size=100)
    assert alerts(events)[3000:].sum() >= 5


def test_a_flag_is_usually_what_it_nearly_always_is():
    events, detector = boiler(3000), Detector()
    events["tripped"] = (events.load > 77) * 1.0
    events.loc[2500, ["load", "gas", "tripped"]] = 75, 225, 9
    detector.process(events)
    reason = detector.explain(2500).reasons[0]
    assert (reason.field, reason.usual) == ("tripped", 0)


@pytest.mark.parametrize("share", [0.005, 0.01, 0.02, 0.04])
def test_a_status_bit_that_is_seldom_set_hides_no_spike(share):
    found = []
    for seed in range(4):
        random, spikes = np.random.default_rng(seed), np.arange(1500, 6000, 500)
        events = pd.DataFrame(random.normal(size=(6000, 2)))
        events["bit"] = random.random(6000) < share
        events.loc[spikes, 0] = 9
        flagged = alerts(events)
        found.append(flagged[spikes])
        assert flagged.drop(spikes).mean() < 0.005
    assert np.mean(found) > 0.9


def test_a_new_category_is_seen_and_explained():
    events, detector = boiler(3000).assign(mode=["run", "run", "idle"] * 1000), Detector()
    events.loc[2500, "mode"] = "override"
    assert detector.process(events).alert[2500]
    reason = detector.explain(2500).reasons[0]
    assert (reason.field, reason.observed, reason.usual) == ("mode", "override", "run")


@pytest.mark.parametrize("events", [boiler(12_000), autocorrelated(12_000, 3, 0.99)])
def test_a_long_fault_is_not_learned_and_leaves_no_echo(events):
    events = events.copy()
    events.iloc[4000:10_000, 2] += 20 * events.iloc[:, 2].std()
    flagged = alerts(events)
    assert flagged[4000:10_000].mean() > 0.99
    assert not flagged[10_010:].any()


@pytest.mark.parametrize("is_confirmed", [False, True])
def test_a_level_that_outlasts_any_fault_is_rebaselined_unless_it_is_confirmed(is_confirmed):
    events, detector = boiler(16_000), Detector()
    events.loc[2000:, "pressure"] += 4
    events.loc[15_500, "gas"] += 60
    detector.process(events[:2500])
    if is_confirmed:
        detector.label([2400], True)
    flagged = detector.process(events[2500:]).alert
    assert flagged.loc[:8000].all()
    assert flagged.loc[12_000:].mean() == pytest.approx(float(is_confirmed), abs=0.005)
    assert flagged[15_500]


def test_slow_drift_is_followed():
    events = boiler(40_000)
    events["pressure"] += np.linspace(0, 0.8, len(events))
    events.loc[39_000, "pressure"] += 3
    flagged = alerts(events)
    assert flagged.mean() < 0.001
    assert flagged[39_000]


def test_a_quick_drift_is_named():
    events, detector = boiler(8000), Detector()
    events.loc[4000:, "pressure"] += np.linspace(0, 2, 4000)
    assert detector.process(events).alert[6000:].mean() > 0.95
    assert detector.explain(6000).reasons[0].field == "pressure"


def test_a_flat_history_keeps_proportion():
    events = pd.DataFrame({"sessions": np.full(3000, 4.0)})
    events.loc[[2000, 2300, 2600], "sessions"] = 4 + 1e-12, 5, 400
    rounding, step, leap = Detector().process(events).probability[[2000, 2300, 2600]]
    assert rounding < 0.01
    assert step < 0.5 < 0.99 < leap


def test_a_late_field_warms_up_alone():
    events = boiler(8000)
    events.loc[2500:, "smoke"] = np.random.default_rng(1).normal(30, 1, 5500)
    events.loc[2800, "pressure"], events.loc[6500, "smoke"] = 16, 50
    flagged = alerts(events)
    assert flagged[[2800, 6500]].all()
    assert flagged.sum() < 10


def test_a_gap_is_no_broken_relation():
    events = boiler(4000)
    events.loc[2000:3000, "gas"] = np.nan
    assert alerts(events).sum() <= 2


@pytest.mark.parametrize("columns", [{}, {"a": np.nan}, {"a": "same"}, {"a": 0}])
def test_events_with_nothing_to_learn_from_are_quiet(columns):
    detector = Detector()
    out = detector.process(pd.DataFrame(columns, index=range(2100)))
    detector.label([1500, 1600], [True, False])
    assert np.isfinite(out.score[1000:]).all()
    assert not out.alert.any()
    assert np.isfinite(detector.process(pd.DataFrame(columns, index=range(2100))).score).all()


def test_hundreds_of_fields_stay_quiet_and_a_spike_in_one_alerts():
    events = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 450)))
    events.loc[3500, 7] = 20
    flagged = alerts(events)
    assert flagged[3500]
    assert flagged.sum() < 10


def test_a_known_service_that_grows_tenfold_raises_no_flood():
    random = np.random.default_rng(0)
    dns = random.random(13_000) < np.where(np.arange(13_000) < 10_000, 0.05, 0.5)
    values = random.normal(size=(13_000, 5))
    values[dns, :2] = 0.4 * values[dns, :2] + 4
    assert alerts(pd.DataFrame(values).assign(service=np.where(dns, "dns", "web"))).sum() < 20


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_field_that_begins_to_vary_gets_its_own_scale_within_four_windows(seed):
    chance, detector = np.random.default_rng(seed), Detector()
    events = pd.DataFrame(chance.normal(size=(43_000, 3)), columns=[*"abc"]).assign(valve=50.0)
    events.loc[25_000:, "valve"] += chance.normal(0, 0.05, 18_000)
    events.loc[42_999] = 0, 0, 0, 51
    assert detector.process(events).alert[42_999]
