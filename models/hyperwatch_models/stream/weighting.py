"""Vertex weights from isolation and from similarity to known anomalies, after ADOA.

ADOA is by Zhang, Li, Zhou, Li and Zhou (2018). An unlabelled event that is neither isolated nor
like a known anomaly is probably normal. It weighs much, and so holds back the "anomalous" verdicts
around it. A doubtful one weighs little, and lets them through.
"""

from dataclasses import dataclass

import numpy as np

from hyperwatch_models.stream.kernel import Flags, Floats, kernel
from hyperwatch_models.stream.neighbours import nearest
from hyperwatch_models.stream.parameters import Parameters

LEAST_WEIGHT = 0.05
APART = 4
"""In a time series, the power by which a confirmed anomaly loses weight as it gets ordinary."""


@dataclass
class Weighting:
    parameters: Parameters
    examples: Floats
    """Two groups of anchors: the centres of known anomalies, and the most suspect known normals.
    There are none until an anomaly is known."""
    least: float
    most: float
    """The range of isolation scores in the window."""
    autocorrelation: float

    def similarity(self, levels: Floats, reach: Floats) -> Floats:
        """Return from 0 to 1 how much nearer a known anomaly is than anything normal.

        `reach` is the distance to the memory. A known normal may be nearer, as after a fault.
        """
        if not len(self.examples):
            return np.zeros_like(reach)
        anomaly, normal = nearest(levels, self.examples)[1]
        return closeness(anomaly, np.minimum(reach, normal))

    def unlabelled(self, isolation: Floats, similarity: Floats) -> Floats:
        """Return the weights of events without a verdict."""
        isolation = np.clip((isolation - self.least) / max(self.most - self.least, 1e-6), 0, 1)
        if not self.parameters.isolation_weights:
            isolation[:] = 1 / 3  # about the mean
        normality = (1 - isolation) * (1 - similarity * self.parameters.similarity_weights)
        return np.maximum(normality * normality, np.float32(LEAST_WEIGHT))

    def labelled(self, anomalous: Flags, suspicion: Floats) -> Floats:
        """Return the weights of examples. `suspicion` is 1/2 at the least score threshold.

        In a time series a fault also has ordinary moments, and a verdict on one of those says
        when the fault was, not what it looks like.
        """
        power = APART * self.autocorrelation * self.parameters.isolation_weights
        apart = np.where(anomalous, np.minimum(2 * suspicion, 1) ** power, 1)
        return np.maximum(self.parameters.label_weight * apart, LEAST_WEIGHT).astype(np.float32)


@kernel
def closeness(distance: Floats, reach: Floats) -> Floats:
    """Return 1 for no distance, falling to 1/e at `reach`."""
    out = np.empty_like(distance)
    for i in range(len(out)):
        out[i] = np.exp(-min((distance[i] / (reach[i] + 0.005)) ** 2, 50))
    return out
