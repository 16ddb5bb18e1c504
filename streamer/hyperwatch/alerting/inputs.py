"""What the pipeline hands to `Episodes`: scored events, and the findings of plain rules."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.alerting.settings import Rule
from hyperwatch.scoring.types import Example, Explanation, Scored

SensorRule = Literal["frozen", "silent", "bad_quality"]
Fault = tuple[str, str, str]
"""The entity, field and rule of a finding that has started and not ended."""


class Explainer(Protocol):
    """The part of the scorer that episodes use."""

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]: ...

    def explain(self, key: int) -> Explanation: ...

    def example(self, key: int) -> Example: ...


class Occasion(NamedTuple):
    """Something that could be told, in the terms by which a mute judges it."""

    rule: Rule
    now_us: int
    entity: str = ""
    field: str = ""
    value_of: Callable[[str], str | None] = lambda _: None
    """Gives a field of the event behind it."""


class Finding(msgspec.Struct, frozen=True):
    """What a rule has found. It takes effect after the scored events up to `key`."""

    entity: str
    field: str
    """The sensor. For `accepted`, the field that changed, or "" for the whole entity."""
    rule: SensorRule | Literal["accepted"]
    starts: bool
    """Whether the condition starts or ends. For `accepted` it means nothing."""
    key: int
    """Of the event at which it was found."""
    time_ns: int
    """When it was found."""
    since_ns: int | None = None
    """When the condition began, if that was earlier."""
    value: float | str | None = None
    """The frozen value, or the quality code."""
