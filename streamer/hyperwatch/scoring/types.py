"""What the scorer takes and gives."""

from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.events import Events

TELLING_SHARE = 0.15
"""A field with less of the blame than this is not counted as part of a fault."""
_DEAREST = 1e12
Cost = Annotated[float, msgspec.Meta(gt=0, le=_DEAREST)]
MissCost = float | tuple[float, float]
"""One cost, or the least and the greatest that it may be. `Costs` checks the range, since
msgspec 0.23 misreads bounds in a union with a tuple of fixed length."""


class Costs(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[costs]` section. Costs shape decisions only, so changing them keeps the model."""

    miss: MissCost = 10.0
    false_alarm: Cost = 1.0
    f_beta: Annotated[float, msgspec.Meta(gt=0, le=2)] | None = None
    """If set, flags maximise this F-measure, and the costs only weigh what was flagged."""

    def __post_init__(self) -> None:
        low, high = self.miss_ends
        if not (0 < low <= _DEAREST and 0 < high <= _DEAREST):
            raise ValueError(f"the cost of a miss must be over 0 and at most {_DEAREST:g}")
        if low > high:
            raise ValueError(
                f"the cost of a miss runs from {low:g} down to {high:g}: give the lower end first"
            )

    @property
    def miss_ends(self) -> tuple[float, float]:
        return self.miss if isinstance(self.miss, tuple) else (self.miss, self.miss)

    @property
    def mean_miss(self) -> float:
        """What decisions go by. Over an interval it gives the least mean cost and worst regret."""
        return sum(self.miss_ends) / 2

    @property
    def bar(self) -> float:
        """The probability over which silence is expected to cost more than an alert."""
        return self.false_alarm / (self.mean_miss + self.false_alarm)


class ModelSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[model]` section. A snapshot fits only the settings that it was made with."""

    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**62)] = 0
    window: Annotated[int, msgspec.Meta(ge=1000, le=1_000_000)] = 4000
    """Recent events in the hypergraph."""
    horizon: Annotated[int, msgspec.Meta(ge=1000, le=10_000_000)] = 30_000
    """Recent events for which a verdict can still be given by event id."""


class Example(msgspec.Struct, frozen=True):
    """One event as a verdict stores it: enough to teach any model, at any later time."""

    entity: str
    numbers: dict[str, float]
    """In the fields' own units."""
    texts: dict[str, str]
    changes: dict[str, float]
    """Each number less its entity's slow average, in the units of `deviations` if it has any."""
    evidence: dict[str, float]
    """What the probability was computed from when the event was scored. Empty in warm-up."""
    deviations: dict[str, float] = {}
    """Where entities have their own normal: each number in deviations from it."""
    kind: str = ""
    """Which of a pipeline's models the event belongs to."""


class Reason(msgspec.Struct, frozen=True):
    """A field that drove a score. `observed` is None where the field was missing."""

    field: str
    observed: float | str | None
    usual: float | str | None
    share: float
    """The part, from 0 to 1, of the event's strangeness that this field accounts for."""


class Neighbour(msgspec.Struct, frozen=True):
    """The labelled example that is nearest to an event."""

    verdict: str
    anomalous: bool
    similarity: float
    """From 0 to 1, which is identical."""


class Explanation(msgspec.Struct, frozen=True):
    """Why an event scored as it did."""

    reasons: list[Reason]
    nearest: Neighbour | None


@dataclass(frozen=True)
class Scored:
    """A run of events that one fitted state scored. The numbers are NaN in warm-up."""

    events: Events
    score: NDArray[np.float64]
    """The log odds of an anomaly."""
    probability: NDArray[np.float64]
    interest: NDArray[np.float64]
    """How much a verdict on the event would teach."""
