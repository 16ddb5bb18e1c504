"""Joins the kinds of evidence into one anomaly score, beside the normal memory."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from hyperwatch_models.stream.acceptance import Acceptances
from hyperwatch_models.stream.encoding import CHANGE, MARK_SPREAD, NUMBER, Encoder, quantiles
from hyperwatch_models.stream.evidence import (
    ANOMALY_SCORE,
    AUTOCORRELATION,
    KINDS,
    MEASURES,
    PERSISTENCE,
    SIMILARITY,
    Fitted,
)
from hyperwatch_models.stream.evidence.kind import Batch, Training
from hyperwatch_models.stream.forest import Forest
from hyperwatch_models.stream.history import History
from hyperwatch_models.stream.inflation import inflate
from hyperwatch_models.stream.kernel import Cells, Doubles, Flags, Floats, bare_kernel, filled
from hyperwatch_models.stream.memory import MIN_THRESHOLD
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.rows import Rows

SAMPLE = 1500
"""Events of the memory that the kinds of evidence are fitted to."""
CALIBRATION = 480
"""Those of them, none an anchor, whose distances show what the tails look like."""
WIDE = 15
"""With fewer points a column than this, a fit flatters its own, so those must be left out of it."""
_LOG_2, _LOG_5, _LOG_10 = np.log([2, 5, 10]).tolist()
_FINEST_TAILS = np.array([measure.finest_tail or 1 for measure in MEASURES])
_HAS_TAIL = np.array([measure.finest_tail is not None for measure in MEASURES])
_SPANS = tuple(pairwise(accumulate((len(kind.MEASURES) for kind in KINDS), initial=0)))
"""Where the measures of each kind begin and end."""


@dataclass
class Normality:
    kinds: Fitted
    in_use: Flags
    weights: Doubles
    """These two have an entry for each measure."""
    autocorrelation: float
    """From 0 to 1, how far the events form a time series."""
    tails: Floats
    """Shape (measures, 3): the median, the 90th percentile, and the length of one nat beyond."""
    rarest: float = 0
    """The anomaly score, by this fit, of the rarest events that passed as normal before. Its
    anchors may have missed a small mode, which is no reason for alerts. It says nothing in a time
    series, whose points have been spread out."""

    @classmethod
    def fit(
        cls,
        history: History,
        encoder: Encoder,
        isolating: Forest,
        latest_leaves: Cells | None,
        last: Self | None,
        without: tuple[str, ...],
        random: np.random.Generator,
    ) -> Self:
        """Learn from a sample of the memory. Kinds named in `without` count for nothing."""
        memory, sample = history.memory.rows, history.memory.sample(SAMPLE, random)
        points, levels = encoder.encode(memory, sample), encoder.levels
        inflation = inflate(points, encoder, history.span, random)
        leaves = isolating.leaves(filled(points[:levels, -1000:].copy()))
        held_out = memory[sample[-CALIBRATION:]]
        training = Training(
            encoder,
            points[:, :-CALIBRATION] if WIDE * levels > len(sample) else points,
            np.where((encoder.kind == NUMBER) | (encoder.kind == CHANGE), 0, MARK_SPREAD),
            inflation,
            held_out,
            leaves,
            latest_leaves,
            history.recent.count,
        )
        before = last.kinds if last else [None] * len(KINDS)
        kinds = tuple(kind.fit(training, old) for kind, old in zip(KINDS, before, strict=True))
        in_use = np.array(
            [k.applies and type(k).__name__ not in without for k in kinds for _ in k.MEASURES]
        )
        autocorrelation = min(1, 3 * (len(points) - levels) / max(levels, 1))
        weights = np.array([measure.weight for measure in MEASURES]) * in_use
        # Isolation has a ceiling, so its full weight would dilute a spike where nothing else adds.
        weights /= weights.sum()
        normality = cls(kinds, in_use, weights, autocorrelation, np.empty(0, np.float32))
        points, leaves = points[:, -CALIBRATION:].copy(), leaves[:, -CALIBRATION:].copy()
        # What a verdict accepts is excused anyway. As a tail it would hide all that lies beyond it.
        accepted = Acceptances.of(history.labelled, history.labelled.rows.used())
        matched, examples = accepted.match(held_out, np.arange(len(held_out)))
        if len(matched):
            points[:, matched] = accepted.excuse(points[:, matched], examples, encoder)
        normality._calibrate(Batch(encoder, points, leaves, isolating.isolation(leaves), held_out))
        return normality

    def _calibrate(self, held_out: Batch) -> None:
        distances = self._distances(held_out)
        median, high, highest = quantiles(distances, (0.5, 0.9, 0.98))
        nat = np.maximum(np.maximum(highest - high, (high - median) / 2) / np.log(5), _FINEST_TAILS)
        self.tails = np.array((median, np.maximum(high, median + nat), nat), np.float32).T.copy()
        assert held_out.rows is not None
        scores, recorded = self._rate(distances)[-1], held_out.rows.evidence[:, ANOMALY_SCORE]
        # What a verdict excused was recorded as plain, and must not raise the threshold.
        passed = np.sort(np.minimum(scores, 2 * recorded)[recorded < MIN_THRESHOLD])
        self.rarest = float(passed[-2:][0]) if len(passed) else 0

    def rate(self, batch: Batch) -> Floats:
        """Return shape (measures + 1, events): each measure's -log p, then the anomaly score.

        Here p is the chance that a normal event lies further out, with an exponential tail past
        the 90th percentile. The anomaly score is their root mean square, so one strong sign is
        enough and many weak ones add up.
        """
        return self._rate(self._distances(batch), batch.run)

    def count_in(self, batch: Batch) -> None:
        """Change as `rate` does for the next events, where these have had a preview."""
        for kind, (start, _) in zip(self.kinds, _SPANS, strict=True):
            if self.in_use[start]:
                kind.count_in(batch)

    def _distances(self, batch: Batch) -> Floats:
        distances = np.zeros((len(MEASURES), len(batch.isolation)), np.float32)
        for kind, (start, stop) in zip(self.kinds, _SPANS, strict=True):
            if self.in_use[start]:
                batch.run(distances.__setitem__, slice(start, stop), kind.measure(batch))
        return distances

    def _rate(self, distances: Floats, run: Run = at_once) -> Floats:
        rated = np.empty((len(distances) + 1, distances.shape[1]), np.float32)
        run(rated[-1].fill, 0)
        run(_neg_log_p, distances, self.tails, self.weights, self.in_use & _HAS_TAIL, rated)
        return rated

    def rate_unscored(
        self, encoder: Encoder, isolating: Forest, points: Floats, evidence: Floats
    ) -> Floats:
        """Fill in and return the evidence of events from a warm-up, all but the threshold."""
        if len(unscored := np.isnan(evidence[:, ANOMALY_SCORE]).nonzero()[0]):
            rated = self.rate(batch_of(encoder, isolating, points.take(unscored, axis=1)))
            evidence[unscored, : ANOMALY_SCORE + 1] = rated.T
            evidence[unscored, PERSISTENCE] = 1
            evidence[unscored, AUTOCORRELATION] = self.autocorrelation
            evidence[unscored, SIMILARITY:] = 0
        return evidence


def batch_of(
    encoder: Encoder,
    isolating: Forest,
    points: Floats,
    rows: Rows | None = None,
    run: Run = at_once,
) -> Batch:
    leaves = isolating.leaves(filled(points, run), run=run)
    return Batch(encoder, points, leaves, isolating.isolation(leaves, run), rows, run=run)


@bare_kernel
def _neg_log_p(
    distances: Floats, tails: Floats, weights: Doubles, has_tail: Flags, out: Floats
) -> None:
    """A measure without a tail is taken as it is."""
    measures, count = distances.shape
    for m in range(measures):
        median, high, nat, is_tailed = tails[m, 0], tails[m, 1], tails[m, 2], has_tail[m]
        for i in range(count):  # With no branch, it is vectorised.
            x = distances[m, i]
            beyond = _LOG_10 + (x - high) / nat
            above = _LOG_2 + _LOG_5 * (x - median) / (high - median)
            below = _LOG_2 / (1 + 2 * (median - x) / (high - median))
            rated = beyond if x > high else above if x > median else below
            out[m, i] = rated if is_tailed else x
        for i in range(count):
            out[measures, i] += weights[m] * (out[m, i] * out[m, i])
    for i in range(count):
        out[measures, i] = np.sqrt(out[measures, i])
