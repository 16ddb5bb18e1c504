"""The detector as one of River's."""

from copy import deepcopy
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from river import anomaly, checks, datasets, preprocessing
from river.checks import common

from hyperwatch import Detector, InputError
from hyperwatch_models.stream.model import WARM_UP
from tests.snapshots import bits

SMALL = {"window": 1000, "horizon": 1000}
SHUTTLE = list(islice(datasets.Shuttle(), WARM_UP + 250))


def warm():
    detector = Detector(**SMALL)
    detector.process(pd.DataFrame([x for x, _ in SHUTTLE[:WARM_UP]]))
    return detector


class WarmClones(Detector):
    """River's checks clone their model, and most would then end within the warm-up."""

    def clone(self, new_params=None):
        clone = super().clone(new_params)
        clone.process(pd.DataFrame([x for x, _ in SHUTTLE[:WARM_UP]]))
        return clone


def river_checks():
    """All of them. River's data for detectors is a download, so its Shuttle stands in."""
    for check in checks.yield_checks(Detector()):
        name, takes_data = check.__name__, hasattr(check, "keywords")
        yield pytest.param(check, {"dataset": SHUTTLE[WARM_UP:]} if takes_data else {}, id=name)
    # River asks for this one only if the default seed is None.
    yield pytest.param(
        common.check_seeding_is_idempotent, {"dataset": SHUTTLE[WARM_UP:]}, id="seed"
    )


@pytest.mark.parametrize(("check", "data"), list(river_checks()))
def test_rivers_check_passes(check, data):
    check(WarmClones(**SMALL).clone() if data else Detector((5, 50), f_beta=1), **data)


def plant(count):
    """Numbers, a text, gaps, a time, an id, a field that comes late, and faults."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "timestamp": pd.date_range("2026-01-01", periods=count, freq="s"),
            "flow": random.normal(50, 1, count),
            "level": random.normal(size=count).cumsum().astype(np.float32),
            "valve": random.choice(["open", "shut", None], count),
            "dst_port": random.choice([80, 443], count),
            "id": np.arange(count),
            "late": np.where(np.arange(count) < 1400, np.nan, random.random(count)),
        }
    )
    frame.loc[1100::170, "flow"] += 15
    frame.loc[1250, "valve"] = "stuck"
    return frame


def test_event_by_event_gives_the_scores_of_process_whatever_else_is_scored():
    frame, verdicts = plant(2100), {1200: (1100, True), 1500: (1440, False), 2000: (1950, True)}
    whole, expected, start = Detector(**SMALL), [], 0
    for stop in [*verdicts, len(frame)]:
        expected += whole.process(frame[start:stop]).score.tolist()
        if (start := stop) in verdicts:
            whole.label(*verdicts[stop])

    single, scores = Detector(**SMALL), []
    for row, record in enumerate(frame.to_dict("records")):
        x = {name: value for name, value in record.items() if name != "late" or row >= 1400}
        if row % 50 == 0:
            single.score_one({"flow": 1e6, "valve": f"text {row}", f"field {row}": 1})
        if row in verdicts:
            single.label(*verdicts[row])
        scores.append(single.score_one(x))
        single.learn_one(x)
    assert scores[WARM_UP:] == expected[WARM_UP:]
    assert max(scores[:WARM_UP]) <= -50 < min(scores[WARM_UP:])


@pytest.mark.parametrize("pending", ["nothing", "a verdict", "a refit"])
def test_scoring_changes_no_byte_of_the_state(pending):
    frame, detector = plant(2000), Detector(**SMALL)
    detector.process(frame[:1200])
    detector.label([1100], True)
    detector.process(frame[1200 : 2000 if pending == "a refit" else 1900])
    if pending == "a verdict":
        detector.label([1780], False)
    before = bits(detector._scorer)
    for x in [*frame[1770:1790].to_dict("records"), {"valve": "new", "new": 1.0}, {}]:
        assert detector.score_one(x) == detector.score_one(x)
    assert bits(detector._scorer) == before


def test_what_is_learned_does_not_depend_on_what_was_last_scored():
    frame = plant(2050).drop(columns="late")
    frame["new"] = np.where(frame.index < 2020, np.nan, 1.0)
    plain, scoring = (Detector(f_beta=1, **SMALL) for _ in range(2))
    for detector in plain, scoring:
        detector.process(frame[:1900])
        detector.label([1780], True)
    others = {}, {}, {"flow": 51.0}, {"valve": "ajar"}, {"timestamp": None, "id": 0}
    for row, x in enumerate(frame[1900:].to_dict("records")):
        plain.process(frame[1900 + row :][:1])
        scoring.score_one(x | others[row % len(others)])
        scoring.learn_one(x)
    assert bits(scoring._scorer) == bits(plain._scorer)
    assert scoring._outlook == plain._outlook


def test_an_event_that_is_changed_after_its_score_is_learned_as_it_then_is():
    changed, plain = warm(), warm()
    for x, _ in SHUTTLE[WARM_UP:][:20]:
        x = x | {"alarms": ["low"]}
        changed.score_one(x)
        x["alarms"].append("high")
        changed.learn_one(x)
        changed.score_one(x)
        x["f1"] += 1
        changed.learn_one(x)
        for each in x | {"f1": x["f1"] - 1}, x:
            plain.learn_one(each)
    assert bits(changed._scorer) == bits(plain._scorer)


def test_a_copy_goes_on_as_its_original_does():
    detector, (first, *later) = warm(), (x for x, _ in SHUTTLE[WARM_UP:])
    detector.score_one(first)
    copy = deepcopy(detector)
    for x in later:
        assert copy.score_one(x) == detector.score_one(x)
        for each in copy, detector:
            each.learn_one(x)


def test_a_verdict_finds_an_event_by_its_own_id_and_acts_on_the_next_score():
    detector, odd = warm(), SHUTTLE[0][0] | {"f1": 90, "f5": 80}
    detector.learn_one(odd, event="valve test")
    before = detector.score_one(odd)
    detector.label(["valve test"], True)
    assert detector.score_one(odd) > before + 1
    detector.retract(["valve test"])
    assert detector.score_one(odd) < before + 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda detector: anomaly.QuantileFilter(detector, q=0.95),
        lambda detector: anomaly.ThresholdFilter(detector, threshold=-2.3),
        lambda detector: anomaly.QuantileFilter(preprocessing.StandardScaler() | detector, q=0.95),
    ],
    ids=["quantile", "threshold", "pipeline"],
)
def test_rivers_filters_let_it_warm_up_and_then_catch_the_spikes(wrap):
    model, flagged = wrap(Detector(**SMALL)), []
    numbers = np.random.default_rng(0).normal(size=(1500, 3))
    numbers[[1300, 1400], 0] = 25
    for x in pd.DataFrame(numbers).to_dict("records"):
        flagged.append(model.classify(model.score_one(x)))
        model.learn_one(x)
    assert flagged[1300]
    assert flagged[1400]
    assert not any(flagged[:WARM_UP])
    assert np.mean(flagged[1250:]) < 0.2


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1.0, 2.0], "a dict of its fields, not list"),
        (dict.fromkeys(range(513), 0), "513 fields"),
        ({"timestamp": "soon"}, "'soon' is not a time"),
    ],
)
def test_a_bad_event_is_refused(x, message):
    for method in Detector(**SMALL).score_one, Detector(**SMALL).learn_one:
        with pytest.raises(InputError, match=message):
            method(x)
