"""A small logistic model from evidence to probability, with a prior that needs no labels."""

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Floats, Ints, kernel, reordering_kernel
from hyperwatch_models.stream.memory import LOWEST_BAR
from hyperwatch_models.stream.pins import Pins
from hyperwatch_models.stream.rows import (
    BAR,
    FAMILIES,
    OWN_VERDICTS,
    PERSISTENCE,
    PROPAGATED,
    SIMILARITY,
    STRANGENESS,
    SURGE,
    SURPRISES,
)

# Unlabelled events stand in for normal verdicts, so that confirming alerts raises no flood.
PLAIN_CHANCE = 0.4
"""Their chance of an anomaly, as a share of what it is without any verdict."""
UNCHECKED = 5000
"""The weight of all that lie under the bar and resemble no known anomaly. It halves with each
real "normal" verdict under the bar, since those measure the same thing."""
PLAIN, PLAIN_PER_ANOMALY = 10, 3
"""The weight that the less suspect half always has."""

# Each feature's prior weight and its standard deviation, in the order of `_features`.
_PRIORS: Doubles = np.array(
    [
        (np.log(1 / 10), 1),  # at the bar, the default costs break even
        (1.9, 0.6),  # strangeness over the bar
        (1.2, 0.4),  # the same where it is positive
        (0, 0.7),  # the bar
        (0.2, 0.7),  # persistence
        (2, 1),  # similarity to known anomalies
        (3, 0.7),  # near identity with one
        (3, 0.5),  # verdicts that hold for the event's own entity alone
        *[(0, 0.35)] * len(SURPRISES),  # each beside the strangeness
        *[(0, 1), (0, 0.5), (1, 1.3)] * 2,  # each family's two scores, and their ratio
        *[(0, 1), (0, 0.5), (0, 1)],
        *[(0, 1), (0, 0.5), (2, 1.5)],
    ]
)
PRIOR, DOUBT = _PRIORS[:, 0].copy(), _PRIORS[:, 1].copy()
_SURPRISES, _FAMILIES, _FEATURES = len(SURPRISES), len(FAMILIES), len(PRIOR)


def predict(evidence: Floats, weights: Doubles) -> tuple[Doubles, Doubles]:
    """Return the log odds and the probability of each row of evidence."""
    return _predict(_features(evidence), weights)


def interest(evidence: Floats, chance: Doubles) -> Doubles:
    """Return how much a verdict on each event would teach.

    That is most where the model is unsure, no verdict has reached, and many events are alike.
    """
    reached = evidence[:, PROPAGATED] + evidence[:, PROPAGATED + 1]
    weight: Doubles = np.sqrt(chance * (1 - chance)) * (1 + evidence[:, SURGE]) / (1 + 10 * reached)
    return weight


def fit(pins: Pins, recent: Floats, last: Doubles) -> Doubles:
    """Return the most probable weights, given what was recorded before each verdict was known.

    `recent` is the evidence of some unlabelled events, and `last` the weights so far.
    """
    places = pins.rows.used()
    places = places[~np.isnan(pins.rows.evidence[places, STRANGENESS])]
    if not len(places):
        return PRIOR.copy()
    labelled, anomalous = pins.rows.evidence[places], pins.anomalous[places]
    weight = _verdict_weights(pins, places)
    checked = weight[~anomalous & (labelled[:, STRANGENESS] < labelled[:, BAR])].sum()
    unlike = np.maximum(1 - recent[:, SIMILARITY] / 0.8, 0)
    stand_in = UNCHECKED * 0.5**checked * (recent[:, STRANGENESS] < recent[:, BAR]) * unlike
    plain = np.argsort(predict(recent, last)[0], kind="stable")[: len(recent) // 2]
    stand_in[plain] += 2 * (PLAIN + PLAIN_PER_ANOMALY * weight[anomalous].sum())
    return _fit(
        _features(np.concatenate([labelled, recent])),
        np.concatenate([anomalous, PLAIN_CHANCE * predict(_unlabelled(recent), PRIOR)[1]]),
        np.concatenate([weight, stand_in * anomalous.any() / max(len(recent), 1)]),
        PRIOR,
        DOUBT,
        last,
    )


def _unlabelled(evidence: Floats) -> Floats:
    """Return the evidence as it would be without any verdict."""
    evidence = evidence.copy()
    evidence[:, SIMILARITY:] = 0
    return evidence


def _verdict_weights(pins: Pins, places: Ints) -> Doubles:
    """Count as one verdict all that concern one entity alone, and all that accept the same fields.

    They say one thing many times, and must not mute everything else. For the same reason, what is
    normal for single entities can only offset confirmed anomalies.
    """
    topic = np.where(pins.shared[places], -pins.accepts[places], pins.rows.entity[places])
    group, weight = np.unique(topic, return_inverse=True)[1], pins.weight[places]
    weight /= np.where(topic != 0, np.maximum(np.bincount(group, weight), 1)[group], 1)
    anomalous = pins.anomalous[places]
    excuses = ~pins.shared[places] & ~anomalous
    weight[excuses] *= min(weight[anomalous].sum() / max(weight[excuses].sum(), 1), 1)
    return weight


@kernel
def _features(evidence: Floats) -> Doubles:
    features = np.empty((len(evidence), _FEATURES))
    for i in range(len(evidence)):
        row, out = evidence[i], features[i]
        strangeness = row[STRANGENESS] + np.float32(1)
        out[0] = 1
        out[1] = np.log(strangeness / (row[BAR] + np.float32(1)))
        out[2] = max(out[1], 0)
        out[3] = np.log(row[BAR] / np.float32(LOWEST_BAR))
        out[4] = np.log((row[PERSISTENCE] + np.float32(1)) / np.float32(2))
        out[5], out[6], out[7] = row[SIMILARITY], row[SIMILARITY] ** 4, row[OWN_VERDICTS]
        for k in range(_SURPRISES):
            share = (row[k] + 1) / (row[k] + 1 + strangeness)
            out[8 + k] = 4 * (share - 0.4) if row[k] else 0
        for k in range(_FAMILIES):
            yes, no = row[PROPAGATED + 2 * k], row[PROPAGATED + 2 * k + 1]
            out[8 + _SURPRISES + 3 * k] = np.sqrt(yes)
            out[9 + _SURPRISES + 3 * k] = np.sqrt(no)
            out[10 + _SURPRISES + 3 * k] = yes / (yes + no + 0.05)
    return features


@kernel
def _predict(features: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    odds, probability = np.zeros(len(features)), np.empty(len(features))
    for i in range(len(features)):
        for k in range(len(weights)):
            odds[i] += weights[k] * features[i, k]
        probability[i] = 1 / (1 + np.exp(-odds[i]))
    return odds, probability


@reordering_kernel
def _fit(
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
        probability = _predict(features, weights)[1]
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
