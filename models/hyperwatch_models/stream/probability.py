"""A small logistic model from evidence to probability, with a prior that needs no labels."""

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Floats, kernel, reordering_kernel
from hyperwatch_models.stream.memory import LOWEST_BAR
from hyperwatch_models.stream.rows import (
    BAR,
    FAMILIES,
    OWN_VERDICTS,
    PERSISTENCE,
    PROPAGATED,
    SERIAL,
    SIMILARITY,
    STRANGENESS,
    SURGE,
    SURPRISES,
)

CEILING = np.log(0.8)
LIFT, HALF_LIFT = 0.95, 4.5
"""Outside time series, a surge lifts an event up to the first share of its way to a ceiling under
the bar, and half as far at the second, in nats. Harmless traffic surges too, and must not alert."""
SERIAL_SIMILARITY, SERIAL_PROPAGATED = 0.15, 0.3
"""How much resemblance counts in a time series, where it is mostly that of the operating point."""

# Each feature's prior weight and its standard deviation, in the order of `features_of`.
_PRIORS: Doubles = np.array(
    [
        (np.log(1 / 10), 1),  # at the bar, the default costs break even
        (1.9, 0.3),  # strangeness over the bar
        (1.2, 0.2),  # the same where it is positive
        (0, 0.7),  # the bar
        (0.2, 0.7),  # persistence
        (2, 1),  # similarity to known anomalies
        (3, 0.7),  # near identity with one
        (3, 0.5),  # verdicts that hold for the event's own entity alone
        *[(0, 0.35)] * len(SURPRISES),  # each beside the strangeness
        *[(0, 1), (0, 0.5), (1, 1.3)] * 2,  # each family's two scores, and their ratio
        *[(0, 1), (0, 0.5), (0, 1)],
        *[(3.5, 1.5), (0, 0.5), (1.3, 1.5)],
    ]
)
PRIOR, DOUBT = _PRIORS[:, 0].copy(), _PRIORS[:, 1].copy()
_SURPRISES, _FAMILIES, _FEATURES = len(SURPRISES), len(FAMILIES), len(PRIOR)


def predict(evidence: Floats, weights: Doubles) -> tuple[Doubles, Doubles]:
    """Return the log odds and the probability of each row of evidence."""
    return odds_of(features_of(evidence), weights)


def interest(evidence: Floats, chance: Doubles) -> Doubles:
    """Return how much a verdict on each event would teach.

    That is most where the model is unsure, no verdict has reached, and many events are alike.
    """
    reached = evidence[:, PROPAGATED] + evidence[:, PROPAGATED + 1]
    weight: Doubles = np.sqrt(chance * (1 - chance)) * (1 + evidence[:, SURGE]) / (1 + 10 * reached)
    return weight


@kernel
def features_of(evidence: Floats) -> Doubles:
    features = np.empty((len(evidence), _FEATURES))
    for i in range(len(evidence)):
        row, out = evidence[i], features[i]
        strangeness = row[STRANGENESS] + np.float32(1)
        out[0] = 1
        out[1] = np.log(strangeness / (row[BAR] + np.float32(1)))
        out[2] = max(out[1], 0)
        if out[1] < 0:
            if row[BAR] > LOWEST_BAR:  # an ordinary event is no likelier to be normal for that
                out[1] *= np.log((LOWEST_BAR + 1) / 2) / np.log((row[BAR] + 1) / 2)
            surge = (row[SURGE] / HALF_LIFT) ** 6
            out[1] += max(CEILING - out[1], 0) * LIFT * (1 - row[SERIAL]) * surge / (1 + surge)
        out[3] = np.log(row[BAR] / np.float32(LOWEST_BAR))
        out[4] = np.log((row[PERSISTENCE] + np.float32(1)) / np.float32(2))
        alike = 1 - row[SERIAL] * (1 - SERIAL_SIMILARITY)
        out[5], out[6] = alike * row[SIMILARITY], alike * row[SIMILARITY] ** 4
        out[7], alike = row[OWN_VERDICTS], 1 - row[SERIAL] * (1 - SERIAL_PROPAGATED)
        for k in range(_SURPRISES):
            share = (row[k] + 1) / (row[k] + 1 + strangeness)
            out[8 + k] = 4 * (share - 0.4) if row[k] else 0
        for k in range(_FAMILIES):
            yes, no = row[PROPAGATED + 2 * k], row[PROPAGATED + 2 * k + 1]
            out[8 + _SURPRISES + 3 * k] = alike * yes
            out[9 + _SURPRISES + 3 * k] = np.sqrt(no)
            out[10 + _SURPRISES + 3 * k] = alike * yes / (yes + no + 0.05)
    return features


@kernel
def odds_of(features: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    odds, probability = np.zeros(len(features)), np.empty(len(features))
    for i in range(len(features)):
        for k in range(len(weights)):
            odds[i] += weights[k] * features[i, k]
        probability[i] = 1 / (1 + np.exp(-odds[i]))
    return odds, probability


@reordering_kernel
def newton(
    features: Doubles,
    target: Doubles,
    weight: Doubles,
    prior: Doubles,
    doubt: Doubles,
    start: Doubles,
) -> Doubles:
    """Newton's method from `start`, damped where a verdict is far from its prediction."""
    size, weights = len(prior), start.copy()
    system = np.empty((size, size + 1))
    for _ in range(20):
        system[:] = 0
        for j in range(size):
            system[j, j] = 1 / doubt[j] ** 2
            system[j, size] = (prior[j] - weights[j]) / doubt[j] ** 2
        probability = odds_of(features, weights)[1]
        for i in range(len(features)):
            p, x = probability[i], features[i]
            error = target[i] - p
            for j in range(size):
                curvature = weight[i] * max(p * (1 - p), abs(error) / 4) * x[j]
                for k in range(size):
                    system[j, k] += curvature * x[k]
                system[j, size] += weight[i] * error * x[j]
        for j in range(size):  # Gauss-Jordan, which needs no pivoting on a positive definite matrix
            for i in range(size):
                factor = 0.0 if i == j else system[i, j] / system[j, j]
                for k in range(j, size + 1):
                    system[i, k] -= factor * system[j, k]
        largest = 0.0
        for j in range(size):
            step = system[j, size] / system[j, j]
            weights[j] += step
            largest = max(largest, abs(step))
        if largest < 0.01:
            break
    return weights
