"""How far an event is from normal ones: in its values, and in how those have just changed."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from hyperwatch_models.stream.encoding import CATEGORY, NUMBER, RARITY, Encoder
from hyperwatch_models.stream.evidence.kind import Batch, Blame, Kind, Measure, Training
from hyperwatch_models.stream.kernel import Floats, Ints
from hyperwatch_models.stream.view import View


def _measures(prefix: str, weight: float) -> tuple[Measure, ...]:
    """In the order of `View.measure`."""
    return tuple(Measure(f"{prefix}_{name}", weight) for name in ("joint", "misfit", "tail"))


@dataclass
class _OfColumns(Kind):
    ANCHORS: ClassVar[int]
    view: View

    @staticmethod
    def columns(encoder: Encoder) -> slice:
        raise NotImplementedError

    @classmethod
    def fit(cls, training: Training, last: Self | None) -> Self:
        columns = cls.columns(training.encoder)
        points = np.ascontiguousarray(training.points[columns])
        return cls(View.fit(points, training.noise[columns], cls.ANCHORS))

    def measure(self, batch: Batch) -> Floats:
        standard = self.view.standardise(batch.points[self.columns(batch.encoder)], batch.run)
        return self.view.measure(standard, batch.run)[-len(self.MEASURES) :]

    def suspects(self, batch: Batch) -> tuple[Ints, Floats]:
        if not len(self.view.mean):
            return super().suspects(batch)
        columns = self.columns(batch.encoder)
        suspicion = self.view.suspicion(self.view.standardise(batch.points[columns]))
        return batch.encoder.field[columns][suspicion.argmax(axis=0)], suspicion.max(axis=0)


@dataclass
class Level(_OfColumns):
    MEASURES = (Measure("level_near", 1, 0.03), *_measures("level", 1))
    ANCHORS = 256

    @staticmethod
    def columns(encoder: Encoder) -> slice:
        return slice(encoder.levels)

    def blame(self, batch: Batch, most: int) -> list[Blame]:
        encoder = batch.encoder
        columns, amounts, usual = self.view.blame(batch.points[: encoder.levels], 1, most)
        pairs = zip(encoder.field[columns].tolist(), amounts.tolist(), strict=True)
        return [Blame(field, self._usual(encoder, field, usual), amount) for field, amount in pairs]

    def _usual(self, encoder: Encoder, field: int, usual: Floats) -> float:
        numbers, categories, rarities = (
            np.flatnonzero((encoder.field == field) & (encoder.kind == kind))
            for kind in (NUMBER, CATEGORY, RARITY)
        )
        if len(numbers):
            lower, upper = self.view.tails[:2, numbers[0]]
            # A field that nearly always has one value is usually that, whatever the others suggest.
            return encoder.decode(numbers[0], usual[numbers[0]] if lower < upper else 0)
        if len(categories) and usual[categories].max() > 0.5:
            return float(encoder.centre[categories[usual[categories].argmax()]])
        return float(encoder.centre[rarities[0]]) if len(rarities) else np.nan


@dataclass
class Change(_OfColumns):
    """Of the fields that follow their own past."""

    MEASURES = _measures("change", 0.5)
    ANCHORS = 0

    @staticmethod
    def columns(encoder: Encoder) -> slice:
        return slice(encoder.levels, None)

    @property
    def applies(self) -> bool:
        return len(self.view.mean) > 0

    def blame(self, batch: Batch, most: int) -> list[Blame]:
        assert batch.rows is not None
        encoder, row, blamed = batch.encoder, batch.rows, []
        columns, amounts, usual = self.view.blame(batch.points[encoder.levels :], 0, most)
        for column, amount in zip(columns.tolist(), amounts.tolist(), strict=True):
            field = int(encoder.field[encoder.levels + column])
            average = float(row.values[0, field]) - float(row.changes[0, field])
            change = encoder.decode(encoder.levels + column, usual[column])
            blamed.append(Blame(field, average + change, amount))
        return blamed
