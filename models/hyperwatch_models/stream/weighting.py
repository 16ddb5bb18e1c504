"""Vertex weights from isolation and from similarity to known anomalies, after ADOA.

ADOA is by Zhang, Li, Zhou, Li and Zhou (2018). Its total score mixes the two. Clear suspects
and clear normals weigh much, and the doubtful events between them little.
"""

from dataclasses import dataclass

import numpy as np

from hyperwatch_models.stream.kernel import Floats, kernel
from hyperwatch_models.stream.neighbours import nearest

ISOLATION_SHARE = 0.7
LEAST_WEIGHT = 0.1


@dataclass
class Weighting:
    clusters: Floats
    """The centres of known anomalies, as anchors."""
    least: float
    most: float
    """The range of isolation scores in the window."""
    suspect: float = ISOLATION_SHARE
    """The mean total score of known anomalies."""

    def similarity(self, levels: Floats, reach: Floats) -> Floats:
        """Return from 0 to 1 how near a known anomaly is, given a normal point within `reach`."""
        return closeness(nearest(levels, self.clusters)[1][0], reach)

    def total(self, isolation: Floats, similarity: Floats) -> Floats:
        isolation = np.clip((isolation - self.least) / max(self.most - self.least, 1e-6), 0, 1)
        return ISOLATION_SHARE * isolation + (1 - ISOLATION_SHARE) * similarity

    def weights(self, isolation: Floats, similarity: Floats) -> Floats:
        total = self.total(isolation, similarity)
        weights = np.where(total > self.suspect, total, 1 - total / max(self.suspect, 1e-3))
        return np.maximum(weights, np.float32(LEAST_WEIGHT))


@kernel
def closeness(distance: Floats, reach: Floats) -> Floats:
    """Return 1 for no distance, falling to 1/e at `reach`."""
    out = np.empty_like(distance)
    for i in range(len(out)):
        out[i] = np.exp(-min((distance[i] / (reach[i] + 0.005)) ** 2, 50))
    return out
