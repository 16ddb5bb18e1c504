"""Labelled events, which are pinned and so outlive the window."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Flags, Ints
from hyperwatch_models.stream.rows import UNUSED, Rows, widened

CAPACITY = 2000


@dataclass
class Pins:
    """One entry a place. Here a row's position is the order in which it was pinned."""

    rows: Rows
    verdict: Ints
    """The code of the verdict that the row is an example of."""
    anomalous: Flags
    shared: Flags
    """Whether the verdict holds for every entity, or for the example's own alone."""
    weight: Doubles
    """The examples of one verdict share a weight of 1."""
    origin: Ints
    """The position of the event in this stream, if it was still in the window."""
    accepted: Doubles
    """Shape (places, 2, fields): the range that a "normal" verdict accepts, or NaN."""
    accepts: Ints
    """A number that stands for the set of accepted fields, and is 0 if there are none."""
    changed: Flags
    """Places that were filled or freed, which the model has yet to take up."""
    count: int = 0

    @classmethod
    def empty(cls) -> Self:
        anomalous, shared, changed = np.zeros((3, CAPACITY), np.bool_)
        return cls(
            Rows.blank(CAPACITY, 0, False),
            np.zeros(CAPACITY, np.int64),
            anomalous,
            shared,
            np.zeros(CAPACITY),
            np.zeros(CAPACITY, np.int64),
            np.zeros((CAPACITY, 2, 0)),
            np.zeros(CAPACITY, np.int64),
            changed,
        )

    def widen(self, fields: int, own_normal: bool) -> None:
        self.rows.widen(fields, own_normal)
        self.accepted = widened(self.accepted, fields, np.nan)

    def of(self, verdict: int) -> Ints:
        return np.flatnonzero((self.verdict == verdict) & (self.rows.position != UNUSED))

    def add(self, verdict: int, rows: Rows, anomalous: bool, shared: Flags) -> None:
        for i in range(len(rows)):
            place = self._vacancy()
            self.rows[place : place + 1] = rows[i : i + 1]
            self.rows.position[place], self.count = self.count, self.count + 1
            self.verdict[place], self.anomalous[place] = verdict, anomalous
            self.shared[place], self.weight[place] = shared[i], 1 / len(rows)
            self.accepts[place], self.changed[place] = 0, True

    def accept(self, places: Ints, ranges: Doubles) -> None:
        self.accepted[places] = ranges
        self.accepts[places] = ~np.isnan(ranges[:, 0]) @ (1 + np.arange(ranges.shape[2])) ** 3

    def remove(self, places: Ints) -> None:
        self.rows.position[places] = UNUSED
        self.accepts[places], self.changed[places] = 0, True

    def _vacancy(self) -> int:
        """Return a free place, or else the oldest of the most numerous sort of example.

        The sorts are anomalies, accepted oddities and plain normals, so none crowds out another.
        """
        if self.rows.position[place := int(self.rows.position.argmin())] == UNUSED:
            return place
        sort = np.where(self.anomalous, 2, self.accepts != 0)
        crowded = np.flatnonzero(sort == np.bincount(sort).argmax())
        return int(crowded[self.rows.position[crowded].argmin()])
