import copy

import numpy as np
import pandas as pd
import pytest

from hyperwatch import Detector, InputError, UnknownEventError
from tests.detector.streams import boiler


def with_pattern(count, rows):
    """The pattern lies within the normal range, so only verdicts can make it stand out."""
    events = boiler(count)
    noise = np.random.default_rng(1).normal(0, [0.02, 0.05, 0.002], (len(rows), 3))
    events.loc[rows] = np.array([51, 153, 12.2]) + noise
    return events


def test_a_verdict_acts_on_the_very_next_event():
    events, detector = with_pattern(2501, [2200, 2500]), Detector()
    detector.process(events[:2500])
    untaught = copy.deepcopy(detector).process(events[2500:])
    detector.label([2200], [True])
    assert detector.process(events[2500:]).alert[2500]
    assert not untaught.alert[2500]


def test_verdicts_spread_and_outlast_the_window_and_the_horizon():
    later = np.arange(35_000, 40_000, 500)
    events, detector = with_pattern(40_000, [500, 2100, 2200, *later]), Detector()
    detector.process(events[:2500])
    detector.label([500, 2100, 2200], True)
    out = detector.process(events[2500:])
    assert out.alert[later].mean() >= 0.9
    assert out.score.rank(pct=True)[later].min() > 0.995
    assert out.alert.mean() < 0.005
    assert detector.explain(later[-1]).nearest.verdict in {"500", "2100", "2200"}


@pytest.mark.parametrize("count", [1, 3, 20])
def test_confirming_alerts_raises_no_flood(count):
    events, spikes, detector = boiler(8000), np.arange(1500, 8000, 100), Detector()
    events.loc[spikes, "pressure"] += 3
    detector.process(events[:3550])
    detector.label(spikes[:count], True)
    out = detector.process(events[3550:])
    assert out.alert[spikes[21:]].all()
    assert out.alert.drop(spikes[21:]).mean() < 0.005


def test_a_mistaken_verdict_raises_no_flood():
    events, detector = boiler(6000), Detector()
    detector.process(events[:2000])
    detector.label([1500], [True])
    assert detector.process(events[2000:]).alert.mean() < 0.005


def stepped():
    events, detector = boiler(12_000), Detector()
    events.loc[3000:, "pressure"] += 4
    assert detector.process(events[:3400]).alert[3000:].all()
    detector.label([3200], [False])
    return events, detector


def test_a_normal_verdict_accepts_a_new_level_and_nothing_else():
    events, detector = stepped()
    faults = [3500, 3600, 7500]
    events.loc[3500, "gas"] += 60
    events.loc[faults[1:], "pressure"] = 22
    out = detector.process(events[3400:8000])
    assert out.alert[faults].all()
    assert out.alert.drop(faults).mean() < 0.01


@pytest.mark.parametrize("overturn", [Detector.retract, lambda d, ids: d.label(ids, True)])
def test_overturning_a_normal_verdict_unlearns_what_it_let_in(overturn):
    events, detector = stepped()
    assert detector.process(events[3400:9100]).alert.mean() < 0.01
    overturn(detector, [3200])
    assert detector.process(events[9100:]).alert.mean() > 0.99


def test_repeating_a_verdict_changes_nothing():
    events, once = boiler(3000), Detector()
    once.process(events[:500])
    once.label([400], [True])
    once.process(events[500:1500])
    once.label([1200, 1300], [True, False])
    twice = copy.deepcopy(once)
    for start in range(1500, 3000, 500):
        twice.label(np.array([1300, 1200, 1200, 400]), np.array([0, 1, 1, 1]))
        chunk = events[start : start + 500]
        pd.testing.assert_frame_equal(once.process(chunk), twice.process(chunk), check_exact=True)


def test_a_verdict_beyond_the_horizon_is_refused_with_all_that_came_with_it():
    events, detector = boiler(9000), Detector(horizon=5000)
    events.loc[1500, "pressure"] = 16
    detector.process(events[:3000])
    detector.label([2000], [False])
    detector.process(events[3000:])
    for event in 3999, 99_999, "elsewhere":
        with pytest.raises(UnknownEventError, match=f"{event}.* 5,000 events"):
            detector.label([8000, event], [True, True])
    assert detector.explain(8000).nearest.verdict == "2000"
    detector.label([4000, 1500, 2000], [False, True, True])  # the oldest, a suspect, an example
    assert detector.explain(1500).nearest.verdict == "1500"


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"flow-{i}" for i in range(1200)]),
        pd.date_range("2026-01-01", periods=1200, freq="s", tz="Europe/Berlin"),
        pd.date_range("2026-01-01", periods=1200, freq="s"),
        pd.MultiIndex.from_product([["a", "b"], range(600)]),
        pd.Index(np.arange(1200) / 2),
        pd.Index(np.arange(1200, dtype=np.uint64) + 2**63),
    ],
)
def test_any_index_holds_event_ids(index):
    detector = Detector()
    assert detector.process(boiler(1200).set_axis(index)).index.equals(index)
    detector.label(index[[1100]], [True])
    detector.label(index.to_numpy()[[1101]], [False])
    assert detector.explain(index[1100]).nearest.anomalous
    assert not detector.explain(index[1101]).nearest.anomalous


@pytest.mark.parametrize("verdicts", [["normal"], [None], [np.nan], [pd.NA], [-1], [True, False]])
def test_an_unclear_verdict_is_refused(verdicts):
    detector = Detector()
    detector.process(boiler(10))
    with pytest.raises(InputError, match="verdict"):
        detector.label([3], verdicts)


def test_a_flood_of_normal_verdicts_leaves_the_anomalous_examples():
    events, detector = with_pattern(5000, [1100, 4900]), Detector()
    detector.process(events[:4500])
    detector.label([1100], [True])
    detector.label(range(1500, 4500), False)
    detector.process(events[4500:])
    assert detector.explain(4900).nearest.verdict == "1100"


def reviewed(detector, events, said, choose):
    """Play 100 events at a time, with a verdict on the one that `choose` picks from the scores."""
    outs = []
    for first in range(0, len(events), 100):
        outs.append(detector.process(events[first : first + 100]))
        event = choose(outs[-1].score.fillna(0))
        detector.label([event], [said[event]])
    return pd.concat(outs)


@pytest.mark.parametrize("choice", ["top", "random"])
def test_probabilities_stay_honest_when_one_verdict_in_ten_is_wrong(choice):
    random, events = np.random.default_rng(0), boiler(30_000)
    truth = (random.random(len(events)) < 0.005) & (events.index > 1500)
    events.loc[truth, "pressure"] += 3
    choose = pd.Series.idxmax if choice == "top" else lambda score: random.choice(score.index)
    said = truth ^ (random.random(len(events)) < 0.1)
    out = reviewed(Detector(), events, said, choose)[15_000:]
    assert out.probability[~truth[15_000:]].mean() < 0.03
    assert out.alert[~truth[15_000:]].mean() < 0.02


def test_a_dense_attack_that_looks_normal_ranks_high_and_raises_no_alert_unconfirmed():
    random, events = np.random.default_rng(0), boiler(9000)
    attack = (random.random(9000) < 0.2) & (events.index >= 8000)
    events.loc[attack] = np.array([66, 198, 12.15]) + random.normal(0, 0.02, (attack.sum(), 3))
    out = Detector().process(events)
    assert out.score.rank(pct=True)[attack].median() > 0.97
    assert not out.alert[attack].any()


def test_confirming_spikes_of_the_warm_up_raises_no_flood():
    events, spikes, detector = boiler(8000), np.r_[100:900:40, 2025:8000:300], Detector()
    events.loc[spikes, "pressure"] += 4
    detector.process(events[:2000])
    detector.label(spikes[:20], True)
    out = detector.process(events[2000:])
    assert out.alert[spikes[20:]].mean() > 0.9
    assert out.alert.drop(spikes[20:]).mean() < 0.005


def test_confirming_a_missed_attack_at_once_hides_no_other_fault():
    random, events = np.random.default_rng(0), boiler(12_000)
    attack, spikes = np.arange(6000, 12_000, 20), np.arange(9025, 12_000, 100)
    events.loc[attack] = np.array([70, 210, 11.75]) + random.normal(0, 0.02, (len(attack), 3))
    events.loc[spikes, "pressure"] += 2.5
    detector = Detector()
    detector.process(events[:9000])
    detector.label(attack[120:150], True)
    out = detector.process(events[9000:])
    assert out.alert[spikes].all()
    assert out.alert[attack[150:]].mean() > 0.9


def test_a_dismissal_survives_a_bulk_of_verdicts_given_with_it():
    events, detector = boiler(5000), Detector()
    events.loc[[3900, 4500], "pressure"] = 16
    detector.process(events[:4000])
    detector.label([3900, *range(1200, 3700)], False)
    assert not detector.process(events[4000:]).alert[4500]


def test_an_overturned_verdict_fades_by_the_next_event():
    events, detector = boiler(3000), Detector()
    detector.process(events[:2100])
    detector.label([2000], True)
    detector.process(events[2100:2150])
    detector.label([2000], False)
    detector.process(events[2150:2151])
    assert detector._scorer.hypergraph.scores[:, 0].max() < 0.01


@pytest.mark.parametrize("seed", range(4))
def test_a_dismissed_fault_that_recurs_hides_no_other(seed):
    events, detector = boiler(8000), Detector(seed=seed)
    events.loc[np.r_[1500:1520, 6500:6520], "pressure"] += 8
    events.loc[7500:7519, "gas"] += 500
    detector.process(events[:6000])
    detector.label(range(1500, 1508), False)
    alert = detector.process(events[6000:]).alert
    assert not alert.loc[6500:6519].any()
    assert alert.loc[7500:7519].all()


@pytest.mark.parametrize("seed", range(3))
def test_a_spike_beyond_an_accepted_level_is_flagged_while_that_is_still_rare(seed):
    events, detector = boiler(30_000, seed), Detector(seed=seed)
    events.loc[24_000:, "pressure"] += 4
    events.loc[(spikes := list(range(24_500, 30_000, 1000))), "pressure"] += 10
    detector.process(events[:24_400])
    detector.label([24_200], False)
    alerts = detector.process(events[24_400:]).alert
    assert alerts[spikes].all()
    assert alerts.drop(spikes).mean() < 0.001
