"""The weights of the logistic model, from verdicts on events that were no random sample."""

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Floats, Ints
from hyperwatch_models.stream.mistakes import trust
from hyperwatch_models.stream.pins import Pins
from hyperwatch_models.stream.probability import DOUBT, PRIOR, features_of, newton, odds_of, predict
from hyperwatch_models.stream.rows import (
    BAR,
    EVIDENCE,
    PERSISTENCE,
    SERIAL,
    SIMILARITY,
    STRANGENESS,
)

# Unlabelled events stand in for normal verdicts, so that confirming alerts raises no flood.
PLAIN_CHANCE = 0.4
"""Their chance of an anomaly, as a share of what it is without any verdict."""
UNCHECKED = 5000
"""The weight of all that lie under the bar and resemble no known anomaly. It halves with each
real "normal" verdict under the bar, since those measure the same thing."""
PLAIN, PLAIN_PER_ANOMALY = 10, 3
"""The weight that the less suspect half always has."""

ALIKE, REACHED = 0.8, 0.15
"""The similarity, or the anomalous score in its label cells, from which an event is no stand-in."""
LABELLED = EVIDENCE.index("label_anomalous")
SERIAL_NORMAL, SERIAL_ANOMALOUS = 0.4, 0.5
"""In a time series neighbouring verdicts repeat each other. These are the most that a "normal" one
weighs there, and the weight of an "anomalous" one that follows another."""


def fit(pins: Pins, recent: Floats, last: Doubles) -> Doubles:
    """Return the most probable weights, given what was recorded before each verdict was known.

    `recent` is the evidence of some unlabelled events, and `last` the weights so far. Each call is
    one round of expectation-maximisation over which verdicts are wrong.
    """
    used = pins.rows.used()
    if not len(used):
        return PRIOR.copy()
    places = used[~np.isnan(pins.rows.evidence[used, STRANGENESS])]
    places = places[np.argsort(pins.rows.position[places])]
    labelled, anomalous = pins.rows.evidence[places], pins.anomalous[places]
    features = features_of(np.concatenate([labelled, recent]))
    odds, typical = odds_of(features, last)[0], _typical(labelled)
    weight = _verdict_weights(pins, places)
    prior_odds = odds_of(features[: len(places)], PRIOR)[0]
    right = trust(
        odds[: len(places)] + np.log(typical), prior_odds, anomalous, weight, labelled[:, SERIAL]
    )

    checked = weight[~anomalous & (labelled[:, STRANGENESS] < labelled[:, BAR])].sum()
    likeness = np.maximum(recent[:, SIMILARITY] / ALIKE, recent[:, LABELLED] / REACHED)
    unlike = np.maximum(1 - likeness, 0)
    stand_in = UNCHECKED * 0.5**checked * (recent[:, STRANGENESS] < recent[:, BAR]) * unlike
    plain = np.argsort(odds[len(places) :], kind="stable")[: len(recent) // 2]
    stand_in[plain] += 2 * (PLAIN + PLAIN_PER_ANOMALY * (weight * right)[anomalous].sum())
    truly = np.where(anomalous, right, 1 - right)
    share = truly + (1 - truly) * typical
    weight[1:] *= 1 - (1 - SERIAL_ANOMALOUS) * labelled[1:, SERIAL] * (
        anomalous[1:] & anomalous[:-1]
    )
    weight *= share  # what may be an anomaly counts in full
    plain_chance = PLAIN_CHANCE * predict(_unlabelled(recent), PRIOR)[1]
    return newton(
        features,
        np.concatenate([truly / share, plain_chance]),
        np.concatenate([weight, stand_in * pins.anomalous[used].any() / len(recent)]),
        PRIOR,
        DOUBT,
        last,
    )


def _typical(evidence: Floats) -> Floats:
    """Return how far a "normal" verdict on each event would speak for others like it.

    In a time series the event that gets reviewed tends to be the peak of its stretch. A peak among
    calm neighbours is normal far more often than an equal score in the midst of a fault.
    """
    calm = np.minimum(evidence[:, PERSISTENCE] / (evidence[:, STRANGENESS] + np.float32(1e-6)), 1)
    return np.maximum(1 - evidence[:, SERIAL] * (1 - SERIAL_NORMAL * calm * calm), 0.05)


def _unlabelled(evidence: Floats) -> Floats:
    """Return the evidence as it would be without any verdict."""
    evidence = evidence.copy()
    evidence[:, SIMILARITY:] = 0
    return evidence


def _verdict_weights(pins: Pins, places: Ints) -> Doubles:
    """Count as one verdict all that concern one entity alone, and all that accept the same fields.

    They say one thing many times, and must not mute everything else. For the same reason, what is
    normal for single entities can only offset confirmed anomalies.
    Misses from before any anomaly was known count as one too: they cannot show what verdicts tell.
    """
    topic = np.where(pins.shared[places], -pins.accepts[places], pins.rows.entity[places])
    weight, shared = pins.weight[places], topic.nonzero()[0]
    group = np.searchsorted(np.sort(topic[shared]), topic[shared])
    weight[shared] /= np.maximum(np.bincount(group, weight[shared]), 1)[group]
    anomalous = pins.anomalous[places]
    evidence = pins.rows.evidence[places]
    unseen = (
        anomalous & (evidence[:, SIMILARITY] == 0) & (evidence[:, STRANGENESS] < evidence[:, BAR])
    )
    weight[unseen] /= max(weight[unseen].sum(), 1)
    excuses = ~pins.shared[places] & ~anomalous
    weight[excuses] *= min(weight[anomalous].sum() / max(weight[excuses].sum(), 1), 1)
    return weight
