"""The numbers that turn an event's evidence into odds. `benchmarks.detection.fit` fits them."""

from typing import NamedTuple


class Weights(NamedTuple):
    """Each of two causes has log odds of its intercept plus each of its weights times a term."""

    outlier: float
    """The intercept of an anomaly that no verdict has described."""
    distance: float
    """log(1 + -log p) of the distance to normal events."""
    isolation: float
    """The same of the isolation score."""
    anomaly_score: float
    """log(1 + the anomaly score)."""
    persistence: float
    """The same of its entity's slow average."""

    known: float
    """The intercept of an anomaly like a confirmed one."""
    anomalous: float
    """The log of the propagated "anomalous" score."""
    similarity: float
    """The similarity to known anomalies."""
    known_distance: float
    """As `distance`."""
    unchecked: float
    """1 / (1 + the number of "normal" examples). Only these show where an anomaly's kind ends."""


INDEPENDENT = Weights(
    outlier=-6.34,
    distance=0.46,
    isolation=1.28,
    anomaly_score=0.0,
    persistence=0.0,
    known=1.08,
    anomalous=1.91,
    similarity=1.13,
    known_distance=0.1,
    unchecked=-3.34,
)
TIME_SERIES = Weights(
    outlier=-9.66,
    distance=0.77,
    isolation=0.0,
    anomaly_score=1.93,
    persistence=0.93,
    known=0.62,
    anomalous=1.46,
    similarity=0.78,
    known_distance=0.55,
    unchecked=-3.37,
)
