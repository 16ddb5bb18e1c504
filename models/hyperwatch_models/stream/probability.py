"""From evidence to probability.

An event may be an anomaly because it is a suspect, a milder outlier, like a known anomaly, or part
of a burst. Any one of these is enough, so their odds add up. All but the first grow with the
similarity to known anomalies.
"""

from functools import lru_cache

import numpy as np

from hyperwatch_models.stream.evidence import (
    ANOMALY_SCORE,
    AUTOCORRELATION,
    BURST,
    CHECKED,
    DISTANCE,
    ISOLATION,
    OWN_VERDICTS,
    PERSISTENCE,
    PROPAGATED,
    SIMILARITY,
    THRESHOLD,
)
from hyperwatch_models.stream.evidence.burst import MOST
from hyperwatch_models.stream.kernel import Doubles, Floats, bare_kernel
from hyperwatch_models.stream.memory import MIN_THRESHOLD
from hyperwatch_models.stream.parameters import Parameters
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.weights import Weights

BREAK_EVEN = 1 / 10
"""The odds at which the default costs are equal, and so those of a suspect at the threshold."""
BELOW, ABOVE = 8, 3
"""The powers of its anomaly score by which a suspect's odds change, on each side of that."""
TWIN = 32
"""The power of the similarity that gives the odds of a near copy of a confirmed anomaly."""
BURST_ODDS, BURST_POWER = BREAK_EVEN / 2, 4
"""The most that a burst adds, since harmless ones must not alert, and how steeply it gets there."""
OWN_WEIGHT = 3
"""In log odds, of a verdict on the same entity and the same values."""
TERMS = len(Weights._fields)
FIRST_KNOWN, ALIKE = map(Weights._fields.index, ("known", "similarity"))


def predict(
    evidence: Floats, trust: float, parameters: Parameters, run: Run = at_once
) -> tuple[Doubles, Doubles]:
    """Return the log odds and the probability of each event.

    `trust` is the share of "anomalous" verdicts that are right. With 0, resemblance to them counts
    for nothing.
    """
    weights = _table(parameters.independent, parameters.time_series, trust)
    log_odds, chance = np.empty(len(evidence)), np.empty(len(evidence))
    run(_predict, evidence, terms_of(evidence, run), weights, trust, log_odds, chance)
    return log_odds, chance


@lru_cache(maxsize=64)
def _table(independent: Weights, time_series: Weights, trust: float) -> Doubles:
    weights = np.array([independent, time_series], np.float64)
    weights[:, ALIKE] *= trust
    return weights


def interest(evidence: Floats, chance: Doubles) -> Doubles:
    """Return how much a verdict on each event would teach.

    That is most where the model is unsure, no verdict has reached, and many events are alike.
    """
    reached = evidence[:, PROPAGATED] + evidence[:, PROPAGATED + 1]
    weight: Doubles = np.sqrt(chance * (1 - chance)) * (1 + evidence[:, BURST]) / (1 + 10 * reached)
    return weight


def terms_of(evidence: Floats, run: Run = at_once) -> Floats:
    """Return what each of `Weights` multiplies, with shape (events, terms)."""
    terms = np.empty((len(evidence), TERMS), np.float32)
    run(_write_terms, evidence, terms)
    return terms


@bare_kernel
def _write_terms(evidence: Floats, terms: Floats) -> None:
    one = np.float32(1)
    for i in range(len(evidence)):
        row, out = evidence[i], terms[i]
        # Where rare normal modes have raised the threshold, a nat counts for less.
        unit = np.float32(MIN_THRESHOLD) / row[THRESHOLD]
        unit += row[AUTOCORRELATION] * (one - unit)
        out[0] = out[FIRST_KNOWN] = one
        out[1] = np.log(one + unit * row[DISTANCE])
        out[2] = np.log(one + unit * row[ISOLATION])
        out[3] = np.log(one + unit * row[ANOMALY_SCORE])
        out[4] = np.log(one + unit * min(row[PERSISTENCE], row[ANOMALY_SCORE]))
        out[6] = np.log(row[PROPAGATED]) if row[PROPAGATED] > 0 else 0
        out[7], out[8] = one / (one + row[CHECKED]), row[SIMILARITY]


@bare_kernel
def _predict(
    evidence: Floats,
    terms: Floats,
    weights: Doubles,
    trust: float,
    log_odds: Doubles,
    chance: Doubles,
) -> None:
    for i in range(len(evidence)):
        row, series = evidence[i], float(evidence[i, AUTOCORRELATION])
        over = (row[ANOMALY_SCORE] + 1.0) / (row[THRESHOLD] + 1.0)
        suspect = BREAK_EVEN * (over**BELOW if over < 1 else over**ABOVE)
        of_outlier = of_known = of_alike = 0.0
        for k in range(TERMS):
            term = ((1 - series) * weights[0, k] + series * weights[1, k]) * terms[i, k]
            if k == ALIKE:
                of_alike += term
            elif k >= FIRST_KNOWN:
                of_known += term
            else:
                of_outlier += term
        alike = np.exp(of_alike)
        outlier = alike * np.exp(of_outlier)
        # Without a past to draw on, these two rest on the same evidence, so the larger counts.
        odds = suspect + outlier - (1 - series) * min(suspect, outlier)
        if row[PROPAGATED] > 0:
            odds += trust * alike * np.exp(of_known)
        burst = alike * BURST_ODDS * min(row[BURST] / MOST, 1) ** BURST_POWER
        odds += (1 - series) * (trust * row[SIMILARITY] ** TWIN + burst)
        if row[OWN_VERDICTS]:
            odds *= np.exp(OWN_WEIGHT * row[OWN_VERDICTS])
        log_odds[i], chance[i] = np.log(odds), odds / (1 + odds)
