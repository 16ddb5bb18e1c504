"""Vertex weights from isolation and from similarity to known anomalies, after ADOA.

ADOA is by Zhang, Li, Zhou, Li and Zhou (2018). An unlabelled event that is neither isolated nor
like a known anomaly is probably normal. It weighs much, and so holds back the "anomalous" verdicts
around it. A doubtful one weighs little, and lets them through.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.kernel import Flags, Floats, bare_kernel
from hyperwatch_models.stream.neighbours import GROUP, grouped, nearest
from hyperwatch_models.stream.parameters import Parameters
from hyperwatch_models.stream.recording import Run, at_once

NORMAL_POINTS = 3 * GROUP
"""The anchors, and the points whose distance to those is measured."""
LEAST_WEIGHT = 0.05
APART = 4
"""In a time series, the power by which a confirmed anomaly loses weight as it gets ordinary."""


@dataclass
class Weighting:
    parameters: Parameters
    anchors: Floats
    """One group of normal points."""
    usual_reach: float
    """The median distance from another normal point to the nearest of those."""
    examples: Floats
    """Two groups of anchors: the centres of known anomalies, and the most suspect known normals.
    There are none until an anomaly is known."""
    least: float
    most: float
    """The range of isolation scores in the window."""
    autocorrelation: float

    @classmethod
    def of(
        cls, normal: Floats, isolation: Floats, autocorrelation: float, parameters: Parameters
    ) -> Self:
        """Start from the levels of shuffled normal points, and the window's isolation scores."""
        anchors = grouped(normal[:, :GROUP])
        reach = float(np.median(nearest(normal[:, GROUP:].copy(), anchors)[1]))
        ends = float(isolation.min()), float(isolation.max())
        return cls(parameters, anchors, reach, anchors[:0], *ends, autocorrelation)

    def levels(self, points: Floats) -> Floats:
        """Return the columns in which distances are measured."""
        return points[: self.anchors.shape[1]]

    def similarity(self, points: Floats, run: Run = at_once) -> Floats:
        """Return from 0 to 1 how much nearer a known anomaly is than anything normal."""
        if not len(self.examples):
            return np.zeros(points.shape[1], np.float32)
        anomaly, normal = nearest(self.levels(points), self.examples, run)[1]
        (reach,) = nearest(self.levels(points), self.anchors, run)[1]
        # A known normal may be nearer than the memory, as after a fault.
        return closeness(anomaly, reach, normal, run)

    def unlabelled(self, isolation: Floats, similarity: Floats, run: Run = at_once) -> Floats:
        """Return the weights of events without a verdict."""
        weights, span = np.empty(len(isolation), np.float32), max(self.most - self.least, 1e-6)
        switches = self.parameters.isolation_weights, self.parameters.similarity_weights
        run(_weigh, isolation, similarity, self.least, span, *switches, weights)
        return weights

    def labelled(self, anomalous: Flags, suspicion: Floats) -> Floats:
        """Return the weights of examples. `suspicion` is 1/2 at the least score threshold.

        In a time series a fault also has ordinary moments, and a verdict on one of those says
        when the fault was, not what it looks like.
        """
        power = APART * self.autocorrelation * self.parameters.isolation_weights
        apart = np.where(anomalous, np.minimum(2 * suspicion, 1) ** power, 1)
        return np.maximum(self.parameters.label_weight * apart, LEAST_WEIGHT).astype(np.float32)


@bare_kernel
def _weigh(
    isolation: Floats,
    similarity: Floats,
    least: float,
    span: float,
    by_isolation: bool,
    by_similarity: bool,
    weights: Floats,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    for i in range(len(weights)):
        apart = min(max((isolation[i] - np.float32(least)) / np.float32(span), zero), one)
        apart = apart if by_isolation else np.float32(1 / 3)  # about the mean
        normality = (one - apart) * (one - similarity[i] if by_similarity else one)
        weights[i] = np.maximum(normality * normality, np.float32(LEAST_WEIGHT))


def closeness(distance: Floats, reach: Floats, other_reach: Floats, run: Run = at_once) -> Floats:
    """Return 1 for no distance, falling to 1/2 at the lesser reach."""
    out = np.empty_like(distance)
    run(_write_closeness, distance, reach, other_reach, out)
    return out


@bare_kernel
def _write_closeness(distance: Floats, reach: Floats, other_reach: Floats, out: Floats) -> None:
    for i in range(len(out)):
        ratio = distance[i] / (min(reach[i], other_reach[i]) + np.float32(0.005))
        out[i] = np.float32(1) / (np.float32(1) + ratio * ratio)
