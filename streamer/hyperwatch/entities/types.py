"""What passes between the parts of this package."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch.alerting.inputs import Finding
from hyperwatch_connectors.events import Events


class Times(NamedTuple):
    """Seconds, for each event."""

    own: NDArray[np.float64]
    """Its own time, or the clock's if that is missing or wild."""
    clock: NDArray[np.float64]
    watched: NDArray[np.float64]
    """How long the feed has been watched, less its long gaps."""


class Described(NamedTuple):
    """The rows to score for a batch of events: at most one for each event, under its key."""

    rows: Events
    origins: NDArray[np.int64]
    """Which event of the batch each row stands for."""
    findings: Sequence[Finding] = ()
    unready: NDArray[np.bool_] | None = None
    """Rows to learn from but not to judge, as their mode has no normal yet."""
