"""The kinds of evidence that need no labels, and the columns in which all evidence is recorded."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from hyperwatch_models.stream.evidence.burst import Burst
from hyperwatch_models.stream.evidence.drift import Drift
from hyperwatch_models.stream.evidence.isolation import Isolation
from hyperwatch_models.stream.evidence.kind import Kind
from hyperwatch_models.stream.evidence.views import Change, Level
from hyperwatch_models.stream.kernel import Floats

KINDS: tuple[type[Kind], ...] = (Level, Change, Isolation, Drift, Burst)

if TYPE_CHECKING:
    Fitted = tuple[Kind, ...]
else:
    Fitted = tuple[KINDS]  # One of each, in a form that a snapshot can be read by.

MEASURES = tuple(measure for kind in KINDS for measure in kind.MEASURES)
# These names are stored, and docs/stored-state.md says what the older ones mean.
EVIDENCE = (
    *(measure.name for measure in MEASURES),
    "strangeness",
    "persistence",
    "bar",
    "serial",
    "similarity",
    "own_verdicts",
    "checked",
    "label_anomalous",
    "label_normal",
)
"""What is recorded when an event is scored, by the names that verdicts and snapshots store."""
ANOMALY_SCORE, PERSISTENCE, THRESHOLD, AUTOCORRELATION = range(len(MEASURES), len(MEASURES) + 4)
SIMILARITY, OWN_VERDICTS, CHECKED, PROPAGATED = range(len(MEASURES) + 4, len(MEASURES) + 8)
DISTANCE, ISOLATION, DRIFT, BURST = (
    EVIDENCE.index(kind.MEASURES[0].name) for kind in (Level, Isolation, Drift, Burst)
)


def by_name(recorded: Mapping[str, Floats | float], count: int) -> Floats:
    """Return evidence in this release's columns. A kind that was not recorded shows nothing.

    Events without a threshold were never scored, so for them all that is lacking stays unknown.
    """
    threshold = recorded.get(EVIDENCE[THRESHOLD], np.nan)
    lacking = 0 * threshold + 0 * recorded.get(EVIDENCE[ANOMALY_SCORE], np.nan)
    evidence = np.empty((count, len(EVIDENCE)), np.float32)
    for column, name in enumerate(EVIDENCE):
        evidence[:, column] = recorded.get(name, lacking)
    return evidence
