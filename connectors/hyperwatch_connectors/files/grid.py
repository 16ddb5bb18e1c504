"""The rows of a CSV file or a sheet, below their header, in batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from hyperwatch_connectors.errors import Reason, RecordError, Reject
from hyperwatch_connectors.files.batches import BATCH_BYTES, BATCH_ROWS, BATCH_VALUES, Batch
from hyperwatch_connectors.files.csv_layout import DATED, Row, begins_footer, continues_footer
from hyperwatch_connectors.files.csv_numbers import NumberReader
from hyperwatch_connectors.records import check_names, distinct_names
from hyperwatch_connectors.tables import Table
from hyperwatch_connectors.times import time_field

MAX_FOOTER_ROWS = 20


class Head(NamedTuple):
    """What stands above the data."""

    line: int
    header: list[str]
    units_line: int | None
    has_row_names: bool = False
    """Whether rows begin with a cell that has none above it."""


def grid_batches(
    rows: Iterable[Row], head: Head, numbers: NumberReader, progress: Callable[[], float]
) -> Iterator[Batch]:
    table = _Table(head, numbers)
    size, position = 0, None
    for position, row in enumerate(_data(rows, head, table)):
        if row is None:
            table.empty += 1
            size += 1
        else:
            table.add(position, row[0], row[2])
            size += row[1]
        if table.is_full() or size >= BATCH_BYTES:
            yield table.take(progress())
            size = 0
    if size or position is None:  # A header alone still names the columns.
        yield table.take(1.0)


def _data(rows: Iterable[Row], head: Head, table: "_Table") -> Iterator[Row | None]:
    """The rows, with None for each of a footer, which the end or the next header must follow."""
    footer: list[Row] = []
    for row in rows:
        line, length, cells = row
        if line <= head.line:
            continue
        if table.is_header(cells):
            yield from [None] * len(footer)
            footer = []
            continue
        if line == head.units_line:
            cause = "the row holds units or notes, not values"
            row = line, length, RecordError(Reason.MALFORMED, cause)
        if footer:
            if len(footer) < MAX_FOOTER_ROWS and continues_footer(footer[0], row, table.width):
                footer.append(row)
                continue
            yield from footer
            footer = []
        if begins_footer(row, table.width):
            footer.append(row)
        else:
            yield row
    yield from [None] * len(footer)


class _Table:
    """The rows under one header, gathered a batch at a time."""

    def __init__(self, head: Head, numbers: NumberReader) -> None:
        header = head.header
        while not header[-1]:
            header = header[:-1]
        check_names(header)
        self._header = header
        header = [""] * head.has_row_names + header
        self.width, self.empty = len(header), 0
        self._names = distinct_names([name or f"column {i + 1}" for i, name in enumerate(header)])
        self._has_index = header[0] in ("", "Unnamed: 0")
        self._numbers = numbers
        self._most_rows = min(BATCH_ROWS, BATCH_VALUES // len(header))
        self._cells: list[str] = []
        self._positions: list[int] = []
        self._lines: list[int] = []
        self._rejects: list[Reject] = []

    def is_header(self, cells: list[str] | RecordError) -> bool:
        """Files that were joined end to end repeat their header."""
        return (
            isinstance(cells, list)
            and cells[0].strip() == self._header[0]
            and [cell.strip() for cell in cells[: len(self._header)]] == self._header
            and not self._header[-1].isdecimal()
        )

    def add(self, position: int, line: int, cells: list[str] | RecordError) -> None:
        width = self.width
        if isinstance(cells, list) and len(cells) != width:
            if len(cells) > width and not any(map(str.strip, cells[width:])):
                del cells[width:]
            else:
                cause = f"the header has {width} columns but this row has {len(cells)}"
                cells = RecordError(Reason.MALFORMED, cause)
        if isinstance(cells, RecordError):
            self._rejects.append(cells.reject(position, f"line {line}"))
        else:
            self._cells += cells
            self._positions.append(position)
            self._lines.append(line)

    def is_full(self) -> bool:
        return len(self._positions) + len(self._rejects) >= self._most_rows

    def take(self, progress: float) -> Batch:
        width = len(self._names)
        columns = {name: self._cells[i::width] for i, name in enumerate(self._names)}
        if self._has_index:
            index = columns.pop(self._names[0])
            if index and DATED.match(index[0]) and not time_field(list(columns)):
                columns["timestamp"] = index
        # A time in seconds may keep its decimal point in a file with decimal commas.
        values = [cells for name, cells in columns.items() if not time_field([name])]
        self._numbers.settle(values, self._lines)
        table = Table(
            self._positions,
            tuple(columns),
            columns.__getitem__,
            lambda name: self._numbers.column(columns[name]),
        )
        lines = dict(zip(self._positions, self._lines, strict=True))
        batch = Batch(table, lines, self._rejects, progress, self.empty)
        self._cells, self._positions, self._lines, self._rejects = [], [], [], []
        self.empty = 0
        return batch
