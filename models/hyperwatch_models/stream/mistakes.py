"""How far "anomalous" verdicts can be trusted.

A careless analyst shows in "anomalous" verdicts on events that nothing spoke against. Each verdict
is compared with the evidence as it was when its event was scored, so none has seen its own label.
"""

import numpy as np
from scipy.special import expit

from hyperwatch_models.stream.evidence import SIMILARITY
from hyperwatch_models.stream.kernel import Doubles, Flags
from hyperwatch_models.stream.labelled import LabelledExamples
from hyperwatch_models.stream.parameters import Parameters
from hyperwatch_models.stream.probability import BREAK_EVEN, predict

CAREFUL, CARELESS = 0.02, 0.1
"""How often each sort of analyst calls a plain event anomalous. The first finds new anomalies."""
PRIOR_ODDS = 0.03
"""That the analyst is careless."""
LEAST_TRUST = 0.02


def trust(labelled: LabelledExamples, parameters: Parameters) -> float:
    """Return the share of the "anomalous" verdicts that are probably right."""
    if not parameters.label_noise:
        return 1.0
    places = labelled.rows.used()
    evidence, anomalous = labelled.rows.evidence[places], labelled.anomalous[places]
    is_plain = predict(evidence, 1.0, parameters)[0] < np.log(BREAK_EVEN)
    # Misses from before any anomaly was known may all be of one kind, so they count as one.
    weight, first = labelled.weight[places], anomalous & is_plain & (evidence[:, SIMILARITY] == 0)
    weight[first] /= max(weight[first].sum(), 1)
    return share_right(is_plain, anomalous, weight)


def share_right(is_plain: Flags, anomalous: Flags, weight: Doubles) -> float:
    """The same, from whether each verdict was on a plain event, what it said, and its weight."""
    no, yes = np.bincount(anomalous, is_plain * weight, 2)
    if not yes:
        return 1.0
    support = yes * np.log(CARELESS / CAREFUL) + no * np.log((1 - CARELESS) / (1 - CAREFUL))
    rate = expit(support + np.log(PRIOR_ODDS)) * min(yes / (yes + no), 1.5 * CARELESS)
    wrong = weight[~anomalous].sum() * rate / (1 - rate)
    return max(float(1 - wrong / weight[anomalous].sum()), LEAST_TRUST)
