"""The interface of a kind of evidence: learn, score and explain."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np

from hyperwatch_models.stream.encoding import Encoder
from hyperwatch_models.stream.kernel import Cells, Doubles, Floats, Ints
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.rows import Rows


class Measure(NamedTuple):
    """One number that a kind of evidence gives for each event."""

    name: str
    """Under which verdicts and snapshots store it, so it never changes."""
    weight: float
    """In the anomaly score. With none, it counts only in the probability."""
    finest_tail: float | None = 0.15
    """The least distance that counts as one nat. None if the measure is in nats already."""


class Batch(NamedTuple):
    """Events to be measured."""

    encoder: Encoder
    points: Floats
    """Shape (columns, events). NaN where a number is missing, or a verdict has accepted it."""
    leaves: Cells
    isolation: Floats
    rows: Rows | None = None
    """None if the events are to be judged without what came before them."""
    positions: Ints | None = None
    """Given only for the next events of the stream, which a kind may then count in."""
    is_preview: bool = False
    """If so, there is one event, and it is not to be counted in."""
    run: Run = at_once
    """Takes each step of `measure` and `count_in` that reads the events."""


class Training(NamedTuple):
    """A shuffled sample of normal events, whose slow fields have had their variance inflated."""

    encoder: Encoder
    points: Floats
    noise: Doubles
    """What each column is taken to have on top of its own spread."""
    inflation: Floats
    """How far each level column was spread out."""
    rows: Rows
    """Some of the events."""
    leaves: Cells
    """Of up to 1,000 of the events."""
    latest_leaves: Cells | None
    """Of the stream's latest events, if the trees are new."""
    position: int
    """How many events the stream has had."""


class Blame(NamedTuple):
    field: int
    usual: float
    """A number or the code of a text, given the fields that are not to blame. NaN if unknown."""
    amount: float
    """In squared deviations."""


class Kind(ABC):
    """Subclass it as a dataclass of what is fitted, and add the class to `evidence.KINDS`."""

    MEASURES: ClassVar[tuple[Measure, ...]]
    IS_GRADUAL: ClassVar[bool] = False
    """If so, a "normal" verdict accepts the fields that it blames only when no other kind does."""

    @classmethod
    @abstractmethod
    def fit(cls, training: Training, last: Self | None) -> Self:
        """Learn what is normal. `last` is the fit that this one replaces."""

    @abstractmethod
    def measure(self, batch: Batch) -> Floats:
        """Return shape (measures, events), higher if more suspect. Batching must change nothing.

        The array is filled by steps that are given to `batch.run`, which may do them later.
        """

    def blame(self, batch: Batch, most: int) -> list[Blame]:
        """Return the fields that drive the score of the batch's one event, the worst first."""
        return []

    def suspects(self, batch: Batch) -> tuple[Ints, Floats]:
        """Return each event's most suspect field and how much so, or -1. Quicker than `blame`."""
        count = len(batch.isolation)
        return np.full(count, -1), np.full(count, -1, np.float32)

    @property
    def applies(self) -> bool:
        """Whether the stream has what this kind looks at."""
        return True

    def count_in(self, batch: Batch) -> None:  # noqa: B027
        """Change as `measure` does for the next events, where these have had a preview."""
