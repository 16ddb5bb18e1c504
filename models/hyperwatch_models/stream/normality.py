"""Evidence without labels: how surprising an event is beside the normal memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream import surge
from hyperwatch_models.stream.drift import Drift
from hyperwatch_models.stream.encoding import CHANGE, MARK_SPREAD, NUMBER, Encoder, quantiles
from hyperwatch_models.stream.forest import Forest
from hyperwatch_models.stream.kernel import Floats, Ints, filled, kernel
from hyperwatch_models.stream.memory import LOWEST_BAR
from hyperwatch_models.stream.rows import (
    DRIFT,
    ISOLATION,
    PERSISTENCE,
    SERIAL,
    SIMILARITY,
    STRANGENESS,
    SURGE,
    Rows,
)
from hyperwatch_models.stream.view import View
from hyperwatch_models.stream.wander import spread_out

LEVEL_ANCHORS = 256
CHANGE_ANCHORS = 128
CALIBRATION = 480
"""Normal points, none of them an anchor, whose distances show what the tails look like."""
WIDE = 15
"""With fewer points a column than this, a fit flatters its own, so those must be left out of it."""
WEIGHTS = np.array([1, 1, 1, 1, 0.25, 1, 0.5, 0.25, 2.5, 1])
"""Of each surprise in the strangeness, in the order of `rows.SURPRISES`. A surge has none."""
FINEST_TAIL = np.array([*[0.03, 0.15, 0.15, 0.15] * 2, 0.01, 0.15])
"""The least distance that counts as one nat, for data with many ties."""


@dataclass
class Normality:
    level: View
    change: View
    drift: Drift
    expected: Floats
    """Shape (trees, nodes): how many of the latest events each isolation leaf should hold."""
    serial: float
    """From 0 to 1, how far the events form a time series."""
    tails: Floats
    """Shape (distances, 3): the median, the 90th percentile, and the length of one nat beyond."""
    rarest: float = 0
    """How strange this fit finds the rarest events that passed as normal before. Its anchors may
    have missed a small mode, which is no reason for alerts. It says nothing in a time series, whose
    points have been spread out."""

    @classmethod
    def fit(
        cls,
        memory: Rows,
        sample: Ints,
        span: float,
        encoder: Encoder,
        isolating: Forest,
        random: np.random.Generator,
    ) -> Self:
        """Learn from a shuffled `sample` of a memory that reaches back `span` events."""
        points, levels = encoder.encode(memory, sample), encoder.levels
        wander = spread_out(points, encoder, span, random)
        noise = np.where((encoder.kind == NUMBER) | (encoder.kind == CHANGE), 0, MARK_SPREAD)
        leaves = isolating.leaves(filled(points[:levels, -1000:].copy()))
        isolation = isolating.isolation(leaves)
        serial = min(1, 3 * (len(points) - levels) / max(levels, 1))
        held_out = memory[sample[-CALIBRATION:]]
        shaping = points[:, :-CALIBRATION] if WIDE * levels > len(sample) else points
        normality = cls(
            View.fit(np.ascontiguousarray(shaping[:levels]), noise[:levels], LEVEL_ANCHORS),
            View.fit(np.ascontiguousarray(shaping[levels:]), noise[levels:], CHANGE_ANCHORS),
            Drift.fit(held_out, encoder, wander),
            (surge.occupancy(leaves) * (surge.SPAN / leaves.shape[1])).astype(np.float32),
            serial,
            np.empty(0, np.float32),
        )
        distances = normality._distances(
            points[:, -CALIBRATION:].copy(),
            isolation[-CALIBRATION:],
            normality.drift.measure(held_out)[0],
        )
        median, high, highest = quantiles(distances, (0.5, 0.9, 0.98))
        nat = np.maximum(np.maximum(highest - high, (high - median) / 2) / np.log(5), FINEST_TAIL)
        tails = median, np.maximum(high, median + nat), nat
        normality.tails = np.array(tails, np.float32).T.copy()
        strangeness = normality._surprises(distances, np.zeros_like(distances[0]))[STRANGENESS]
        recorded = held_out.evidence[:, STRANGENESS]
        # What a verdict excused was recorded as plain, and must not raise the bar.
        passed = np.sort(np.minimum(strangeness, 2 * recorded)[recorded < LOWEST_BAR])
        normality.rarest = float(passed[-2:][0]) if len(passed) else 0
        return normality

    def _distances(self, points: Floats, isolation: Floats, drift: Floats) -> Floats:
        levels = len(self.level.mean)
        distances = np.zeros((SURGE, len(isolation)), np.float32)
        distances[:4] = self.level.measure(self.level.standardise(points[:levels]))
        if self.serial:
            distances[4:8] = self.change.measure(self.change.standardise(points[levels:]))
        distances[ISOLATION], distances[DRIFT] = isolation, drift
        return distances

    def surprise(self, points: Floats, isolation: Floats, drift: Floats, surged: Floats) -> Floats:
        """Return shape (surprises + 1, events): each surprise in nats, then the strangeness.

        A surprise is minus the log of the chance that a normal event lies further out, with an
        exponential tail past the 90th percentile. Strangeness is their root mean square, so one
        strong sign is enough and many weak ones add up.
        """
        return self._surprises(self._distances(points, isolation, drift), surged)

    def surprise_alone(self, points: Floats, isolating: Forest) -> Floats:
        """Return the surprises of points, leaving aside what came before them."""
        isolation = isolating.isolation(isolating.leaves(filled(points)))
        return self.surprise(points, isolation, 0 * isolation, 0 * isolation)

    def rate_unscored(self, points: Floats, evidence: Floats, isolating: Forest) -> Floats:
        """Fill in and return the evidence of events from a warm-up, all but the bar."""
        if len(unscored := np.isnan(evidence[:, STRANGENESS]).nonzero()[0]):
            surprises = self.surprise_alone(points.take(unscored, axis=1), isolating)
            evidence[unscored, : STRANGENESS + 1] = surprises.T
            evidence[unscored, PERSISTENCE] = 1
            evidence[unscored, SERIAL], evidence[unscored, SIMILARITY:] = self.serial, 0
        return evidence

    def _surprises(self, distances: Floats, surged: Floats) -> Floats:
        weights = WEIGHTS.copy()
        weights[4:8] *= self.serial > 0
        # Isolation has a ceiling, so its full weight would dilute a spike where nothing else adds.
        total = weights.sum() - (1 - self.serial)
        return _surprise(distances, surged, self.tails, weights / total)


@kernel
def _surprise(distances: Floats, surged: Floats, tails: Floats, weights: Floats) -> Floats:
    measures, count = distances.shape
    out = np.zeros((measures + 2, count), np.float32)
    for m in range(measures):
        median, high, nat = tails[m, 0], tails[m, 1], tails[m, 2]
        for i in range(count if weights[m] else 0):
            x = distances[m, i]
            if x > high:
                out[m, i] = np.log(10) + (x - high) / nat
            elif x > median:
                out[m, i] = np.log(2) + np.log(5) * (x - median) / (high - median)
            else:
                out[m, i] = np.log(2) / (1 + 2 * (median - x) / (high - median))
        for i in range(count):
            out[measures + 1, i] += weights[m] * out[m, i] ** 2
    for i in range(count):
        out[measures, i], out[measures + 1, i] = surged[i], np.sqrt(out[measures + 1, i])
    return out
