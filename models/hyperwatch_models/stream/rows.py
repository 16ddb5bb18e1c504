"""Events in their own units, as the window, the memory and the pinned labels hold them."""

from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Floats, Ints

SURPRISES = (
    *(f"{view}_{m}" for view in ("level", "change") for m in ("near", "joint", "misfit", "tail")),
    "isolation",
    "drift",
    "surge",
)
ISOLATION, DRIFT, SURGE = range(8, 11)
FAMILIES = ("isolation", "neighbour", "company", "label")
EVIDENCE = (
    *SURPRISES,
    "strangeness",
    "persistence",
    "bar",
    "serial",
    "similarity",
    "own_verdicts",
    *(f"{family}_{verdict}" for family in FAMILIES for verdict in ("anomalous", "normal")),
)
"""What is recorded when an event is scored. Stored verdicts hold it under these names."""
STRANGENESS, PERSISTENCE, BAR, SERIAL, SIMILARITY, OWN_VERDICTS, PROPAGATED = range(
    len(SURPRISES), len(SURPRISES) + 7
)
UNUSED = -1
Table = TypeVar("Table", bound=np.ndarray[Any, Any])


@dataclass
class Rows:
    """A table of events. A row whose position is `UNUSED` is free."""

    values: Doubles
    """Shape (events, fields). A text is held as its code, and NaN is missing."""
    raw: Doubles
    """The values as they came, where `values` are relative to each entity's own normal.
    Otherwise it has no columns."""
    changes: Floats
    """Each value less its entity's slow average."""
    evidence: Floats
    """Shape (events, len(EVIDENCE)). NaN for events of the warm-up."""
    entity: Ints
    """A code, which is 0 for the default entity."""
    key: Ints
    time: Ints
    position: Ints
    """How many events the model had seen before this one."""

    @classmethod
    def blank(cls, count: int, fields: int, own_normal: bool) -> Self:
        return cls(
            np.full((count, fields), np.nan),
            np.full((count, fields * own_normal), np.nan),
            np.full((count, fields), np.nan, np.float32),
            np.full((count, len(EVIDENCE)), np.nan, np.float32),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.full(count, UNUSED),
        )

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, index: Ints | slice) -> Self:
        if isinstance(index, slice):
            return type(self)(*[column[index] for column in vars(self).values()])
        return type(self)(*[column.take(index, axis=0) for column in vars(self).values()])

    def __setitem__(self, index: Ints | slice, rows: "Rows") -> None:
        for name, column in vars(self).items():
            column[index] = getattr(rows, name)

    def used(self) -> Ints:
        return np.flatnonzero(self.position != UNUSED)

    @property
    def observed(self) -> Doubles:
        """The values in their own units."""
        return self.raw if self.raw.shape[1] else self.values

    def widen(self, fields: int, own_normal: bool) -> None:
        self.values = widened(self.values, fields, np.nan)
        self.raw = widened(self.raw, fields * own_normal, np.nan)
        self.changes = widened(self.changes, fields, np.nan)


def widened(table: Table, fields: int, fill: float) -> Table:
    """Return `table` with its last axis filled out to `fields`."""
    wider = np.full((*table.shape[:-1], fields), fill, table.dtype)
    wider[..., : table.shape[-1]] = table
    return cast(Table, wider)


@dataclass
class Ring:
    """The latest rows that were appended."""

    rows: Rows
    count: int = 0

    def append(self, rows: Rows) -> None:
        """Add at most a ring's length of rows, over the oldest."""
        start = self.count % len(self.rows)
        fit = min(len(rows), len(self.rows) - start)
        self.rows[start : start + fit] = rows if fit == len(rows) else rows[:fit]
        if fit < len(rows):
            self.rows[: len(rows) - fit] = rows[fit:]
        self.count += len(rows)

    def latest(self, count: int) -> Ints:
        """Return the places of up to `count` rows, oldest first."""
        count = min(count, self.count, len(self.rows))
        end = self.count % len(self.rows)
        places = np.arange(end - count, end)
        places[: max(count - end, 0)] += len(self.rows)
        return places

    def find(self, key: int) -> Rows | None:
        """Return the newest row with this key."""
        places = np.flatnonzero(self.rows.key[: self.count] == key)
        if not len(places):
            return None
        return self.rows[places[[self.rows.position[places].argmax()]]]
