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


def twin_gaps(
    values: Doubles, is_text: Flags, scope: Ints, candidates: Ints, others: Ints
) -> Doubles:
    """Return each candidate's distance to the nearest of the others in its scope.

    It needs no fitted scale, since verdicts can come before any event. Each field adds from 0 to 1:
    a quarter at the median gap between candidates, and 1 for another text or a missing value.
    """
    own, others = values[candidates], others[np.argsort(scope[others])]
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(own[1:] - own[:-1])
        steps = np.sort(np.where(np.isfinite(steps) & ~is_text, steps, 0), axis=0)
        unit = (steps[(len(steps) - 1) // 2] + steps[len(steps) // 2]) / 2
    scopes, wanted = scope[others], scope[candidates]
    starts, stops = scopes.searchsorted(wanted), scopes.searchsorted(wanted, "right")
    gaps = np.zeros((len(candidates), len(others)))
    _sum_gaps(own, values[others].T.copy(), unit, starts, stops, gaps)
    gaps[(wanted[:, None] != scopes) | (candidates[:, None] == others)] = np.inf
    nearest: Doubles = gaps.min(axis=1)
    return nearest


@kernel
def _sum_gaps(
    own: Doubles, others: Doubles, unit: Doubles, starts: Ints, stops: Ints, gaps: Doubles
) -> None:
    """Add to `gaps` (own, others), from each start to its stop. `others` has a field a row."""
    for k in range(len(own)):
        totals = gaps[k, starts[k] : stops[k]]
        for j in range(len(unit)):
            a, column, half = own[k, j], others[j, starts[k] : stops[k]], unit[j]
            for i in range(len(totals)):  # With no branch, it is vectorised.
                gap = abs(a - column[i])
                share = gap / (gap + half)
                is_same = (a == column[i]) | (np.isnan(a) & np.isnan(column[i]))
                totals[i] += 0.0 if is_same else share * share if gap < np.inf else 1.0
