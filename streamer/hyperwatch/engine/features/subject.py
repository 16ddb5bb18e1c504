"""The interface of a subject: what events are about, and which features they therefore get."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config import Config
from hyperwatch.engine.types import Example, Fault, Finding, Reason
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


class EventsState(msgspec.Struct, tag="events"):
    """Plain events need none."""


class Subject:
    """Plain events, which are scored as they are. A subclass overrides what differs.

    Add it to `features.SUBJECTS`. A feed then chooses it with `subject = "NAME"`, where the name is
    the tag of its `State`. Nothing may depend on how events are batched.
    """

    State: ClassVar[type[msgspec.Struct]] = EventsState
    """All that is stored of it."""
    has_flows: ClassVar[bool] = False
    """Whether events are between addresses. `engine.network` then judges them."""

    def __init__(self, config: Config, state: Any = None) -> None:
        """Go on from a `State`, if one is given. Raise `ValueError` if that is damaged."""

    @classmethod
    def name(cls) -> str:
        return str(cls.State.__struct_config__.tag)

    def state(self, for_any_source: bool = False) -> msgspec.Struct:
        """Return its `State`, if asked without what holds for this source alone."""
        return EventsState()

    def describe(self, events: Events, times: Times) -> Described:
        """Take in the next events, and return the rows to score, in the units that users know."""
        return Described(events, np.arange(len(events)))

    def faults(self) -> set[Fault]:
        """Return the findings that have started and not ended."""
        return set()

    def stats(self) -> dict[str, float]:
        return {}

    # A model may see rows transformed. Verdicts and reasons are in the units of `describe`.

    def transform(self, rows: Events) -> Events:
        return rows

    def transform_example(self, example: Example) -> Example:
        return example

    def restore_example(self, example: Example) -> Example:
        """Undo `transform_example`."""
        return example

    def restore_reason(self, reason: Reason) -> Reason:
        return reason
