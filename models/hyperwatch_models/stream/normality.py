"""Evidence without labels: how surprising a point is beside the normal memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.encoding import quantiles
from hyperwatch_models.stream.kernel import Floats, kernel
from hyperwatch_models.stream.view import View

LEVEL_ANCHORS = 512
CHANGE_ANCHORS = 256
CALIBRATION = 480
"""Normal points, none of them an anchor, whose distances show what the tails look like."""
WEIGHTS = np.array([1.5, 1, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.5], np.float32)
"""Of each surprise in the strangeness, in the order of `rows.SURPRISES`."""
FINEST_TAIL = np.array([0.01, 0.15, *[0.03, 0.15, 0.15, 0.06] * 2])
"""The least distance that counts as one nat, for data with many ties."""


@dataclass
class Normality:
    level: View
    change: View
    tails: Floats
    """Shape (measures, 3): the median, the 90th percentile, and the length of one nat beyond."""

    @classmethod
    def fit(cls, points: Floats, levels: int, least: Floats, isolation: Floats) -> Self:
        """Learn from shuffled normal points. `isolation` scores the last `CALIBRATION` of them."""
        normality = cls(
            View.fit(points[:levels], least[:levels], LEVEL_ANCHORS),
            View.fit(points[levels:], least[levels:], CHANGE_ANCHORS),
            np.empty(0, np.float32),
        )
        distances = normality._distances(points[:, -CALIBRATION:].copy(), isolation)
        median, high, highest = quantiles(distances, (0.5, 0.9, 0.98))
        nat = np.maximum(highest - high, (high - median) / 2) / np.log(5)
        nat = np.maximum(nat, FINEST_TAIL)
        high = np.maximum(high, median + nat)
        normality.tails = np.array([median, high, nat], np.float32).T.copy()
        return normality

    def _distances(self, points: Floats, isolation: Floats) -> Floats:
        levels = len(self.level.mean)
        distances = np.zeros((len(WEIGHTS), points.shape[1]), np.float32)
        distances[:2] = isolation
        distances[2:6] = self.level.measure(self.level.standardise(points[:levels]))
        if len(points) > levels:
            distances[6:] = self.change.measure(self.change.standardise(points[levels:]))
        return distances

    def surprise(self, points: Floats, isolation: Floats) -> Floats:
        """Return shape (measures + 1, events): each surprise in nats, then the strangeness.

        A surprise is minus the log of the chance that a normal event lies further out, with an
        exponential tail past the 90th percentile. Strangeness is their root mean square, so one
        strong sign is enough and many weak ones add up.
        """
        weights = WEIGHTS if len(self.change.mean) else WEIGHTS[:6]
        return _surprise(self._distances(points, isolation), self.tails, weights / weights.sum())


@kernel
def _surprise(distances: Floats, tails: Floats, weights: Floats) -> Floats:
    measures, count = distances.shape
    out = np.zeros((measures + 1, count), np.float32)
    for m in range(len(weights)):
        median, high, nat = tails[m, 0], tails[m, 1], tails[m, 2]
        for i in range(count):
            x = distances[m, i]
            if x > high:
                out[m, i] = np.log(10) + (x - high) / nat
            elif x > median:
                out[m, i] = np.log(2) + np.log(5) * (x - median) / (high - median)
            else:
                out[m, i] = np.log(2) / (1 + 2 * (median - x) / (high - median))
            out[measures, i] += weights[m] * out[m, i] ** 2
    for i in range(count):
        out[measures, i] = np.sqrt(out[measures, i])
    return out
