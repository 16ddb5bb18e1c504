"""What is stored of one model."""

from typing import Self

import msgspec

from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.scoring.fields import Fields
from hyperwatch.engine.types import Example
from hyperwatch_models import shapes
from hyperwatch_models.shapes import require
from hyperwatch_models.stream.history import History


class Size(msgspec.Struct, frozen=True):
    """The settings that a stored model fits."""

    seed: int
    window: int
    horizon: int

    @classmethod
    def of(cls, settings: ModelSettings) -> Self:
        return cls(settings.seed, settings.window, settings.horizon)

    def __str__(self) -> str:
        return f"seed = {self.seed}, window = {self.window} and horizon = {self.horizon}"


class ScorerState(msgspec.Struct):
    fields: Fields
    texts: list[str]
    """Those behind the codes in the history."""
    verdicts: dict[int, tuple[str, str]]
    """By its code, each verdict's id and the digest of its content."""
    unplaced: dict[int, Example]
    """By the place of a labelled example, its values in fields that have no column."""
    history: History

    def validate(self, settings: ModelSettings) -> None:
        """Raise `ValueError` unless the parts fit each other, and put what is named in order."""
        history, known = self.history, self.fields.known
        shapes.check(history)
        history.align()
        is_text = history.is_text[: len(known)].tolist()
        require(is_text == [field[1] for field in known], "the fields do not fit their columns")
        require(len(set(known)) == len(known) == len(self.fields.last_seen), "a field is repeated")
        require(not history.active[len(known) :].any(), "a column has no field")
        limits = settings.window, max(settings.horizon, settings.window)
        require(limits[0] <= history.recent.limit <= limits[1], "its horizon is another")
        used = history.labelled.rows.used().tolist()
        require(self.unplaced.keys() <= set(used), "a labelled example is missing")
        codes = set(history.labelled.verdict[used].tolist())
        require(codes <= self.verdicts.keys(), "a labelled example has no verdict")
