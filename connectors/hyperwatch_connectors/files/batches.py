"""What each file format hands to `read_file`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import RecordError, Reject
from hyperwatch_connectors.records import Fields, Record, Run

BATCH_ROWS = 2048
BATCH_VALUES = 1 << 17
BATCH_BYTES = 1 << 22


class UnreadableError(Exception):
    """The cause of a `ReadError`, before the file's name is put to it."""


@dataclass(frozen=True)
class Batch:
    """Consecutive data rows, with their times and truth as the file spells them."""

    positions: Sequence[int]
    lines: Sequence[int] | None
    """The line on which each row begins, in a file that has lines."""
    fields: Fields
    times: Sequence[Any] | NDArray[np.int64]
    """An array holds nanoseconds that need no reading."""
    truth: Sequence[Any] | None
    """None if none of the rows has the column."""
    rejects: list[Reject]
    progress: float
    has_every_column: bool = True
    """False where later rows may bring other fields."""

    def place(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {self.positions[row] + 1}"

    def select(self, rows: list[int]) -> "Batch":
        return replace(
            self,
            positions=[self.positions[row] for row in rows],
            lines=self.lines and [self.lines[row] for row in rows],
            fields=self.fields.select(rows),
            times=[self.times[row] for row in rows],
            truth=self.truth and [self.truth[row] for row in rows],
        )


def truth_field(names: Iterable[str], wanted: str | None) -> str | None:
    """The name asked for, else the first that differs from it only in padding or letter case."""
    if wanted is None:
        return None
    folded = wanted.strip().lower()
    found = [name for name in names if name.strip().lower() == folded]
    return wanted if wanted in found else next(iter(found), None)


def record_batches(
    items: Iterable[tuple[int, int, Any]],
    read: Callable[[Any], Record],
    truth: str | None,
    progress: Callable[[], float],
    unit: str,
) -> Iterator[Batch]:
    """Batch rows that each name their own fields.

    An item is the number of its line or row (`unit` says which), its size in bytes, and what
    `read` makes a record of.
    """
    builder = _Builder(unit)
    for position, (number, size, item) in enumerate(items):
        try:
            record = read(item)
            time = builder.run.take_time(record)
        except RecordError as error:
            builder.rejects.append(error.reject(position, f"{unit} {number}"))
        else:
            name = truth if truth in record else truth_field(record, truth)
            label = _ABSENT if name is None else record.pop(name)
            if not builder.run.add(record):
                yield builder.batch(progress())
                builder = _Builder(unit)
                builder.run.add(record)
            builder.rows.append((position, number, time, label))
        builder.size += size
        if len(builder.rows) + len(builder.rejects) >= BATCH_ROWS or builder.size >= BATCH_BYTES:
            yield builder.batch(progress())
            builder = _Builder(unit)
    if builder.rows or builder.rejects:
        yield builder.batch(1.0)


_ABSENT = object()


class _Builder:
    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.run = Run()
        self.rows: list[tuple[int, int, Any, Any]] = []
        self.rejects: list[Reject] = []
        self.size = 0

    def batch(self, progress: float) -> Batch:
        positions, numbers, times, labels = list(zip(*self.rows, strict=True)) or [()] * 4
        truth = None
        if any(label is not _ABSENT for label in labels):
            truth = [None if label is _ABSENT else label for label in labels]
        lines = numbers if self.unit == "line" else None
        fields = self.run.fields()
        return Batch(
            positions, lines, fields, times, truth, self.rejects, progress, has_every_column=False
        )
