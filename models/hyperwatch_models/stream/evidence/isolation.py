"""How soon random trees set an event apart."""

from dataclasses import dataclass
from typing import Self

from hyperwatch_models.stream.evidence.kind import Batch, Kind, Measure, Training
from hyperwatch_models.stream.kernel import Floats


@dataclass
class Isolation(Kind):
    """The trees are the hypergraph's, so there is nothing to fit."""

    MEASURES = (Measure("isolation", 1, 0.01),)

    @classmethod
    def fit(cls, training: Training, last: Self | None) -> Self:
        return cls()

    def measure(self, batch: Batch) -> Floats:
        return batch.isolation[None]
