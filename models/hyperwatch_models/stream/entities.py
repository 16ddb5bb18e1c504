"""A bounded table of what each entity did lately."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from hyperwatch_models.shapes import require
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, bare_kernel
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.rows import Rows, lengthened, selected
from hyperwatch_models.table import USES, Arrays, Table, use

SLOW = 1 / 32
FAST = 0.3
"""The weights of one event in an entity's slow averages, and in its recent anomaly score."""
_PLACE = 2
"""The table's column that holds an entity's place in the arrays."""


@dataclass
class Entities:
    """The table has a fixed size. The arrays grow with the entities that it has held at once."""

    table: Table
    average: Annotated[Doubles, "entities", "fields"]
    """The slow average of each field."""
    anomaly_score: Annotated[Doubles, "entities", 2]
    """A fast and a slow average over its events."""
    bounds: Annotated[Doubles, 2, "fields"]
    """After a leap out of them the average only creeps, so a spike causes no echo and a lasting
    step stops being a change."""
    taken: int = 0
    """How many places are."""

    @classmethod
    def empty(cls, most: int, fields: int) -> Self:
        return cls(
            Table.empty(most, _PLACE + 1),
            np.zeros((0, fields)),
            np.zeros((0, 2)),
            np.full((2, fields), np.nan),
        )

    def select(self, columns: Ints) -> None:
        self.average = selected(self.average, columns, np.nan)
        self.bounds = selected(self.bounds, columns, np.nan)

    def check(self) -> None:
        cells = self.table.cells
        require(cells.shape[1] == _PLACE + 1, "the table of entities has the wrong width")
        places = np.sort(cells[cells[:, USES] != 0, _PLACE])
        is_sound = len(places) == self.taken <= len(self.average)
        require(is_sound and (places == np.arange(self.taken)).all(), "an entity has no place")

    def place(self, rows: Rows, run: Run = at_once) -> tuple[Ints, Flags]:
        """Return the place of each event's entity, and whether it was new there."""
        places, new = np.empty(len(rows), np.int64), np.empty(len(rows), np.bool_)
        run(self._place, rows, places, new)
        return places, new

    def _place(self, rows: Rows, places: Ints, new: Flags) -> None:
        self.taken = _place(rows.entity, rows.position, self.table.arrays, self.taken, places, new)
        if self.taken > len(self.average):
            size = 1 << (self.taken - 1).bit_length()
            self.average = lengthened(self.average, size, np.nan)
            self.anomaly_score = lengthened(self.anomaly_score, size, 0)

    def alone(self, code: int, run: Run) -> tuple[Self, Ints, Flags]:
        """Return a copy of a known entity's averages, and what `place` would for its event."""
        cells = self.table.cells
        (place,) = cells[(self.table.codes == code) & (cells[:, USES] > 0), _PLACE].astype(int)
        average, anomaly_score = np.empty((1, self.average.shape[1])), np.empty((1, 2))
        run(average.__setitem__, 0, self.average[place])
        run(anomaly_score.__setitem__, 0, self.anomaly_score[place])
        alone = type(self)(self.table, average, anomaly_score, self.bounds)
        return alone, np.zeros(1, np.int64), np.zeros(1, np.bool_)

    def follow(self, rows: Rows, places: Ints, new: Flags, run: Run = at_once) -> None:
        """Fill in `rows.changes`, and move the slow averages."""
        run(_follow, rows.values, places, new, self.bounds, self.average, rows.changes)

    def recall(
        self, places: Ints, new: Flags, anomaly_score: Floats, cap: float, run: Run
    ) -> Floats:
        """Return the two averages of the anomaly score before each event, and take that in."""
        before = np.empty((2, len(places)), np.float32)
        run(_recall, places, new, anomaly_score, cap, self.anomaly_score, before)
        return before


@bare_kernel
def _place(
    entity: Ints, position: Ints, table: Arrays, taken: int, places: Ints, new: Flags
) -> int:
    """Find or make a place for each event's entity. An evicted one leaves its own to the next."""
    _, cells, evictions = table
    for i in range(len(entity)):
        evicted = evictions[0]
        slot = use(table, entity[i], entity[i], position[i])
        new[i] = cells[slot, USES] == 1
        if new[i] and evictions[0] == evicted:
            cells[slot, _PLACE] = taken
            taken += 1
        places[i] = cells[slot, _PLACE]
    return taken


@bare_kernel
def _follow(
    values: Doubles, places: Ints, new: Flags, bounds: Doubles, average: Doubles, changes: Floats
) -> None:
    """Write each value's distance from its slow average to `changes`, and move `average`."""
    for i in range(len(places)):
        own, is_new = average[places[i]], new[i]
        for j in range(len(own)):  # With no branch, it is vectorised.
            value, low, high = values[i, j], bounds[0, j], bounds[1, j]
            held = np.nan if is_new else own[j]
            before = value if np.isnan(held) else held
            middle, usual, change = (low + high) / 2, (high - low) / 6, value - before
            leap = abs(change) > usual
            leaves = leap & ((value < low) | (value > high))
            # A return to the usual range is no anomaly.
            returns = leap & (abs(value - middle) <= usual) & (usual < abs(before - middle))
            jumps = returns | leap & ((before < low) | (before > high))
            crept = before + (usual if value > before else -usual) * SLOW
            moved = value if jumps else before * (1 - SLOW) + value * SLOW
            own[j] = held if np.isnan(value) else crept if leaves else moved
            changes[i, j] = 0.0 if returns & (not leaves) else change


@bare_kernel
def _recall(
    places: Ints, new: Flags, anomaly_score: Floats, cap: float, state: Doubles, before: Floats
) -> None:
    for i in range(len(places)):
        own, value = state[places[i]], min(anomaly_score[i], cap)
        if new[i]:
            own[0] = own[1] = 1.0
        before[0, i], before[1, i] = own[0], own[1]
        own[0] += FAST * (value - own[0])
        own[1] += SLOW * (value - own[1])
