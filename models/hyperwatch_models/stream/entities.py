"""A bounded table of what each entity did lately."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, kernel
from hyperwatch_models.stream.rows import Rows, widened

WAYS = 8
"""An entity may sit in this many places. When all are taken, the least established one leaves."""
SLOW = 1 / 32
FAST = 0.3
"""The weights of one event in an entity's slow averages, and in its recent strangeness."""


@dataclass
class Entities:
    code: Ints
    count: Ints
    """Events seen of the entity. A place with none is free."""
    last_seen: Ints
    average: Doubles
    """Shape (places, fields): the slow average of each field."""
    strangeness: Doubles
    """Shape (places, 2): a fast and a slow average of the strangeness of its events."""
    bounds: Doubles
    """Shape (2, fields). After a leap out of them the average only creeps, so a spike causes
    no echo and a lasting step stops being a change."""
    evictions: int = 0

    @classmethod
    def empty(cls, places: int) -> Self:
        code, count, last_seen = np.zeros((3, places // WAYS * WAYS), np.int64)
        return cls(
            code,
            count,
            last_seen,
            np.full((len(code), 0), np.nan),
            np.zeros((len(code), 2)),
            np.full((2, 0), np.nan),
        )

    def widen(self, fields: int) -> None:
        self.average = widened(self.average, fields, np.nan)
        self.bounds = widened(self.bounds, fields, np.nan)

    def place(self, rows: Rows) -> tuple[Ints, Flags]:
        """Return the place of each event's entity, and whether it was new there."""
        places, new, evicted = _place(
            rows.entity, rows.position, self.code, self.count, self.last_seen
        )
        self.evictions += evicted
        return places, new

    def find(self, entity: Ints) -> Ints:
        """Return the place of each entity, or -1."""
        ways = (entity % (len(self.code) // WAYS) * WAYS)[:, None] + np.arange(WAYS)
        held = (self.code[ways] == entity[:, None]) & (self.count[ways] > 0)
        return np.where(held.any(axis=1), ways[:, 0] + held.argmax(axis=1), -1)

    def follow(self, rows: Rows, places: Ints, new: Flags) -> None:
        """Fill in `rows.changes`, and move the slow averages."""
        _follow(rows.values, places, new, self.bounds, self.average, rows.changes)

    def recall(self, places: Ints, new: Flags, strangeness: Floats, cap: float) -> Floats:
        """Return the two averages of strangeness before each event, and take that event in."""
        return _recall(places, new, strangeness, cap, self.strangeness)


@kernel
def _place(
    entity: Ints, position: Ints, code: Ints, count: Ints, last_seen: Ints
) -> tuple[Ints, Flags, int]:
    """Find or make a place for each event's entity. Mutates the last three."""
    places, new, evicted = np.empty(len(entity), np.int64), np.zeros(len(entity), np.bool_), 0
    for i in range(len(entity)):
        first = entity[i] % (len(code) // WAYS) * WAYS
        place, lowest = first, np.inf
        for way in range(first, first + WAYS):
            if count[way] and code[way] == entity[i]:
                place = way
                break
            # Events per time of silence: a flood of one-off entities displaces only its own kind.
            standing = (count[way] - 0.999) / (position[i] - last_seen[way] + 1.0)
            if standing < lowest:
                place, lowest = way, standing
        else:
            evicted += count[place] > 0
            code[place], count[place], new[i] = entity[i], 0, True
        count[place] += 1
        last_seen[place] = position[i]
        places[i] = place
    return places, new, evicted


@kernel
def _follow(
    values: Doubles, places: Ints, new: Flags, bounds: Doubles, average: Doubles, changes: Floats
) -> None:
    """Write each value's distance from its slow average to `changes`, and move `average`."""
    for i in range(len(places)):
        own = average[places[i]]
        for j in range(len(own)):
            value = values[i, j]
            before = value if new[i] or np.isnan(own[j]) else own[j]
            changes[i, j] = value - before
            low, high = bounds[0, j], bounds[1, j]
            middle, usual = (low + high) / 2, (high - low) / 6
            leap = abs(value - before) > usual
            if np.isnan(value):
                own[j] = np.nan if new[i] else own[j]
            elif leap and (value < low or value > high):
                own[j] = before + (usual if value > before else -usual) * SLOW
            elif leap and abs(value - middle) <= usual < abs(before - middle):
                own[j], changes[i, j] = value, 0  # a return to the usual range is no anomaly
            elif leap and (before < low or before > high):
                own[j] = value
            else:
                own[j] = before * (1 - SLOW) + value * SLOW


@kernel
def _recall(places: Ints, new: Flags, strangeness: Floats, cap: float, state: Doubles) -> Floats:
    before = np.empty((2, len(places)), np.float32)
    for i in range(len(places)):
        own, value = state[places[i]], min(strangeness[i], cap)
        if new[i]:
            own[0] = own[1] = 1.0
        before[0, i], before[1, i] = own[0], own[1]
        own[0] += FAST * (value - own[0])
        own[1] += SLOW * (value - own[1])
    return before
