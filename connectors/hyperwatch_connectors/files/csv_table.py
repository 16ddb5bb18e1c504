"""CSV files, as people save them."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from hyperwatch_connectors.errors import Reason, RecordError, Reject
from hyperwatch_connectors.files.batches import (
    BATCH_BYTES,
    BATCH_ROWS,
    BATCH_VALUES,
    Batch,
)
from hyperwatch_connectors.files.csv_layout import (
    Line,
    find_header,
    find_separator,
    find_units,
    rows_of,
)
from hyperwatch_connectors.files.csv_numbers import NumberReader
from hyperwatch_connectors.files.source import lines_of, opened
from hyperwatch_connectors.records import MAX_RECORD_BYTES, check_names, distinct_names
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.tables import Table
from hyperwatch_connectors.times import time_field

_SAMPLE_LINES = 200
_DATED = re.compile(r"\s*\d{1,4}([-/.])\w{1,3}\1\d\d")


def csv_batches(path: Path, settings: InputSettings) -> Iterator[Batch]:
    with (
        opened(path) as (stream, progress),
        io.TextIOWrapper(stream, settings.encoding, errors="surrogateescape") as text,
    ):
        lines = lines_of(text)
        sample = _sample(lines)
        separator = find_separator(sample)
        top = list(rows_of(iter(sample), separator))
        header_line, header = find_header(top)
        units_line = find_units([row for row in top if row[0] > header_line])
        table = _Table(header, NumberReader(settings.decimal, separator))
        position = size = 0
        for line, length, cells in rows_of(chain(sample, lines), separator):
            if line <= header_line or table.is_header(cells):
                continue
            if line == units_line:
                cells = RecordError(Reason.MALFORMED, "the row holds units or notes, not values")
            table.add(position, line, cells)
            position += 1
            size += length
            if table.is_full() or size >= BATCH_BYTES:
                yield table.take(progress())
                size = 0
        if size:
            yield table.take(1.0)


def _sample(lines: Iterator[Line]) -> list[Line]:
    sample: list[Line] = []
    size = 0
    for line in lines:
        if sample or line[1].strip():
            sample.append(line)
            size += len(line[1])
        if len(sample) == _SAMPLE_LINES or size > 2 * MAX_RECORD_BYTES:
            break
    return sample


class _Table:
    """The rows under one header, gathered a batch at a time."""

    def __init__(self, header: list[str], numbers: NumberReader) -> None:
        while not header[-1]:
            header = header[:-1]
        check_names(header)
        self._header = header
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
        width = len(self._header)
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
            if index and _DATED.match(index[0]) and not time_field(list(columns)):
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
        batch = Batch(table, lines, self._rejects, progress)
        self._cells, self._positions, self._lines, self._rejects = [], [], [], []
        return batch
