"""Labelled examples, which outlive the window."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from hyperwatch_models.shapes import require
from hyperwatch_models.stream.evidence import ANOMALY_SCORE
from hyperwatch_models.stream.kernel import Doubles, Flags, Ints, kernel
from hyperwatch_models.stream.memory import MIN_THRESHOLD
from hyperwatch_models.stream.rows import UNUSED, Rows, lengthened, selected

CAPACITY = 2000
CANDIDATES, RIVALS = 16, 256
"""When an example must leave, so many are weighed by their nearest twin among so many."""
ODD = MIN_THRESHOLD / 2
"""The anomaly score from which a "normal" verdict accepts something."""


def is_odd(rows: Rows) -> Flags:
    """Events of the warm-up have no anomaly score, and may be."""
    return ~(rows.evidence[:, ANOMALY_SCORE] <= ODD)


@dataclass
class LabelledExamples:
    """One entry a place. Here a row's position is the order in which it was labelled."""

    rows: Rows
    verdict: Annotated[Ints, "rows"]
    """The code of the verdict that the row is an example of."""
    anomalous: Annotated[Flags, "rows"]
    shared: Annotated[Flags, "rows"]
    """Whether the verdict holds for every entity, or for the example's own alone."""
    weight: Annotated[Doubles, "rows"]
    """The examples of one verdict share a weight of 1."""
    accepted: Annotated[Doubles, "rows", 2, "fields"]
    """The range that a "normal" verdict accepts, or NaN."""
    accepts: Annotated[Ints, "rows"]
    """A number that stands for the set of accepted fields, and is 0 if there are none."""
    changed: Annotated[Flags, "rows"]
    """Places that were filled or freed, which the model has yet to take up."""
    count: int = 0
    retracted: bool = False
    """Whether one of those changes was a verdict withdrawn."""

    @classmethod
    def empty(cls, no_rows: Rows) -> Self:
        flags, ints, accepted = np.zeros(0, np.bool_), np.zeros(0, np.int64), np.zeros((0, 2, 0))
        return cls(no_rows, ints, flags, flags, np.zeros(0), accepted, ints, flags)

    def select(self, columns: Ints) -> None:
        self.rows.select(columns)
        self.accepted = selected(self.accepted, columns, np.nan)
        accepting = np.flatnonzero(self.accepts)
        self.accept(accepting, self.accepted[accepting])

    def check(self) -> None:
        require(len(self.rows) <= CAPACITY, "there are too many labelled examples")

    def of(self, verdict: int) -> Ints:
        return np.flatnonzero((self.verdict == verdict) & (self.rows.position != UNUSED))

    def add(
        self, verdict: int, rows: Rows, anomalous: bool, shared: Flags, is_text: Flags
    ) -> list[int]:
        """Return the place that each row has got."""
        places = []
        for i in range(len(rows)):
            places.append(place := self._vacancy(is_text))
            self.rows[place : place + 1] = rows[i : i + 1]
            self.rows.position[place], self.count = self.count, self.count + 1
            self.verdict[place], self.anomalous[place] = verdict, anomalous
            self.shared[place], self.weight[place] = shared[i], 1 / len(rows)
            self.accepts[place], self.changed[place] = 0, True
        return places

    def accept(self, places: Ints, ranges: Doubles) -> None:
        self.accepted[places] = ranges
        self.accepts[places] = ~np.isnan(ranges[:, 0]) @ (1 + np.arange(ranges.shape[2])) ** 3

    def _lengthen(self, count: int) -> None:
        self.rows.lengthen(count)
        for name, column in vars(self).items():
            if isinstance(column, np.ndarray):
                setattr(self, name, lengthened(column, count, np.nan if column.ndim > 1 else 0))

    def remove(self, places: Ints) -> None:
        self.rows.position[places] = UNUSED
        self.accepts[places], self.changed[places], self.retracted = 0, True, True

    def _vacancy(self, is_text: Flags) -> int:
        """Return a free place, or else that of an example of the most numerous sort.

        The sorts are anomalies, accepted oddities and plain normals, so none crowds out another.
        Of plain normals the oldest leaves. Of the others one with a close twin does, so that the
        last example of a kind stays however old it is.
        """
        if len(self.rows) < CAPACITY and (self.rows.position != UNUSED).all():
            self._lengthen(min(2 * len(self.rows) + 8, CAPACITY))
        if self.rows.position[place := int(self.rows.position.argmin())] == UNUSED:
            return place
        sort = np.where(self.anomalous, 2, (self.accepts != 0) | (self.changed & is_odd(self.rows)))
        crowded = np.flatnonzero(sort == np.bincount(sort).argmax())
        if not sort[crowded[0]]:
            return int(crowded[self.rows.position[crowded].argmin()])
        rivals = np.random.default_rng(self.count).choice(crowded, RIVALS, replace=False)
        candidates = rivals[:CANDIDATES]
        scope = np.where(self.shared, 0, self.rows.entity)
        gaps = twin_gaps(self.rows.values, is_text, scope, candidates, rivals)
        return int(candidates[np.lexsort((self.rows.position[candidates], gaps))[0]])


@kernel
def twin_gaps(
    values: Doubles, is_text: Flags, scope: Ints, candidates: Ints, others: Ints
) -> Doubles:
    """Return each candidate's distance to the nearest of the others in its scope.

    It needs no fitted scale, since verdicts can come before any event. Each field adds from 0 to 1:
    a quarter at the median gap between candidates, and 1 for another text or a missing value.
    """
    unit = np.zeros(len(is_text))
    for field in np.flatnonzero(~is_text):
        column = values[:, field][candidates]
        steps = np.abs(column[1:] - column[:-1])
        unit[field] = np.median(np.where(np.isfinite(steps), steps, 0))
    gaps = np.full(len(candidates), np.inf)
    for k, candidate in enumerate(candidates):
        for other in others:
            if other == candidate or scope[other] != scope[candidate]:
                continue
            total = 0.0
            for j in range(len(unit)):
                a, b = values[candidate, j], values[other, j]
                if a != b and not (np.isnan(a) and np.isnan(b)):
                    total += (
                        (abs(a - b) / (abs(a - b) + unit[j])) ** 2 if abs(a - b) < np.inf else 1
                    )
                    if total >= gaps[k]:
                        break
            gaps[k] = min(gaps[k], total)
    return gaps
