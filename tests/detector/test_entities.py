"""The scorer with several entities."""

from copy import deepcopy

import numpy as np
import pytest

from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch.engine.types import Label
from tests.detector.streams import as_events, boiler


def flags(scorer, frame, entities, chunk=10**6):
    events = as_events(frame, entities, frame.index[0])
    runs = [events[i : i + chunk] for i in range(0, len(events), chunk)]
    return np.concatenate([s.score for run in runs for s in scorer.score(run)]) > np.log(0.1)


def test_accepting_one_entitys_step_does_not_hide_it_on_another():
    frame, names = boiler(16_000), np.array(["a", "b"] * 8000)
    frame.loc[4000::2, "pressure"] += 4
    frame.loc[14_001::2, "pressure"] += 4
    scorer = Scorer(ModelSettings())
    assert flags(scorer, frame[:4400], names[:4400])[4000::2].all()
    for key in range(4100, 4400, 20):
        scorer.teach(str(key), Label([scorer.example(key)], anomalous=False))
    flagged = flags(scorer, frame[4400:], names[4400:])
    assert flagged[::2].mean() < 0.01
    assert flagged[14_001 - 4400 :: 2].mean() > 0.99


def test_normal_verdicts_on_some_entities_leave_the_others_scores_alone():
    frame, names = boiler(3000), np.array(list("abcdefghij") * 300)
    frame.loc[1500:1508, "pressure"] += 4
    frame.loc[2509, "pressure"] += 2
    taught, untaught = Scorer(ModelSettings()), Scorer(ModelSettings())
    for scorer in taught, untaught:
        flags(scorer, frame[:2000], names[:2000])
    for key in range(1500, 1509):
        taught.teach(str(key), Label([taught.example(key)], anomalous=False))
    later = as_events(frame[2000:], names[2000:], 2000)
    first, second = (next(scorer.score(later)).probability[509] for scorer in (taught, untaught))
    assert first == pytest.approx(second)
    assert first > 0.1


def test_an_anomalous_verdict_teaches_every_entity_and_a_model_made_later():
    frame, names = boiler(4000), np.array(["a", "b"] * 2000)
    frame.loc[2000] = frame.loc[3501] = 48, 144, 12.3
    first, second = (Scorer(ModelSettings()) for _ in range(2))
    assert not flags(first, frame[:3000], names[:3000])[2000]
    for scorer in first, second:
        scorer.teach("leak", Label([first.example(2000)], anomalous=True))
    assert flags(first, frame[3000:], names[3000:])[501]
    assert flags(second, frame, names)[3501]


def test_slow_averages_survive_batching_and_a_snapshot():
    frame, names = boiler(5000), np.array(["a", "b"] * 2500)
    names = np.where(np.arange(5000) % 7 == 0, np.arange(5000).astype(str), names)
    whole, cut = (Scorer(ModelSettings()) for _ in range(2))
    flags(whole, frame, names)
    flags(cut, frame[:2345], names[:2345], chunk=17)
    cut = Scorer(cut.settings, state=deepcopy(cut.state()), fit=deepcopy(cut.fit))
    flags(cut, frame[2345:], names[2345:], chunk=333)
    assert [cut.example(key) for key in range(4900, 5000)] == [
        whole.example(key) for key in range(4900, 5000)
    ]
