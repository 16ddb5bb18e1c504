"""What each file format hands to `read_file`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hyperwatch_connectors.errors import Reject
from hyperwatch_connectors.framings import Framed
from hyperwatch_connectors.tables import Table

BATCH_ROWS = 2048
BATCH_VALUES = 1 << 17
BATCH_BYTES = 1 << 22


class UnreadableError(Exception):
    """The cause of a `ReadError`, before the file's name is put to it."""


@dataclass(frozen=True)
class Batch:
    """Consecutive data rows."""

    table: Table
    lines: Mapping[int, int] | None
    """The line on which each position begins, in a file that has lines."""
    rejects: list[Reject]
    progress: float
    empty: int = 0
    """How many rows held no record."""
    has_every_column: bool = True
    """False where later rows may bring other fields."""

    def place(self, row: int) -> str:
        return _place(self.table.positions[row], self.lines)


def framed_batches(
    framed: Framed, lines: Mapping[int, int] | None, progress: float
) -> Iterator[Batch]:
    """Batches of rows that each name their own fields."""
    rejects = [error.reject(position, _place(position, lines)) for position, error in framed.errors]
    empty = framed.empty
    for table in framed.tables:
        yield Batch(table, lines, rejects, progress, empty, has_every_column=False)
        rejects, empty = [], 0


def _place(position: int, lines: Mapping[int, int] | None) -> str:
    return f"line {lines[position]}" if lines else f"row {position + 1}"
