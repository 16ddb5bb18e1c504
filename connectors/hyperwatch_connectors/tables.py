"""Records in columns, as every source hands them over before they are given roles."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, count, repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.floats import canonical
from hyperwatch_connectors.records import Record
from hyperwatch_connectors.values import Column, read_column

_SPARE_CELLS, _MOST_SPARSE_CELLS = 1 << 15, 1 << 20
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Table:
    """A column is worked out only if it is asked for."""

    positions: Sequence[int]
    """Of each row: its message's offset or its data row in a file. Rows may share one."""
    names: tuple[str, ...]
    cells: Callable[[str], Sequence[Any]]
    """A column as the source spells it. None, NaN and blanks are missing."""
    read: Callable[[str], Column]
    """A column as numbers and texts."""

    @classmethod
    def of(
        cls, positions: Sequence[int], names: Iterable[str], cells: Callable[[str], Sequence[Any]]
    ) -> "Table":
        cached = cache(cells)
        return cls(positions, tuple(names), cached, lambda name: read_column(cached(name)))

    def __len__(self) -> int:
        return len(self.positions)

    def with_columns(self, columns: Mapping[str, Sequence[Any]]) -> "Table":
        """With these added, or in place of those of their names."""
        if not columns:
            return self
        return Table(
            self.positions,
            tuple(dict.fromkeys((*self.names, *columns))),
            lambda name: columns[name] if name in columns else self.cells(name),
            lambda name: read_column(columns[name]) if name in columns else self.read(name),
        )

    def select(self, rows: list[int]) -> "Table":
        def pick(column: Sequence[Any]) -> list[Any]:
            return [column[row] for row in rows]

        chosen = np.array(rows, np.intp)

        def read(name: str) -> Column:
            numbers, texts = self.read(name)
            return None if numbers is None else numbers[chosen], texts and pick(texts)

        return Table(pick(self.positions), self.names, lambda name: pick(self.cells(name)), read)


def tables_of(records: Sequence[Record], positions: Sequence[int]) -> Iterator[Table]:
    """One table, or several in order where ever-new names would leave one mostly gaps."""

    def contents(span: slice) -> tuple[Collection[str], int]:
        return dict.fromkeys(chain.from_iterable(records[span])), sum(map(len, records[span]))

    for span, names in _spans(0, len(records), contents):
        yield Table.of(positions[span], names, partial(_column, records[span]))


def _column(records: Sequence[Record], name: str) -> list[Any]:
    return list(map(dict.get, records, repeat(name), repeat(math.nan)))


@dataclass(frozen=True)
class Cells:
    """The values that some records have, in order. Of two with one record and name, the last."""

    records: NDArray[np.intp]
    codes: NDArray[np.intp]
    """Where the name of each stands in `names`."""
    values: NDArray[Any]
    """Floats, or objects."""
    names: Sequence[str]
    others: NDArray[np.object_] | None = None
    other_of: NDArray[np.intp] | None = None
    """Where each value stands in `others`, or -1 if it is in `values`. Floats are much faster."""

    def tables(
        self, positions: Sequence[int], common: Mapping[str, Sequence[Any]]
    ) -> Iterator[Table]:
        """As `tables_of`. `common` has whole columns, which go before cells of their names."""

        def contents(span: slice) -> tuple[Collection[str], int]:
            codes = self.codes[self._within(span)]
            firsts = np.full(len(self.names), len(codes))
            np.minimum.at(firsts, codes, np.arange(len(codes)))
            own = map(self.names.__getitem__, codes[np.sort(firsts[firsts < len(codes)])].tolist())
            values = len(codes) + len(common) * (span.stop - span.start)
            return dict.fromkeys(chain(common, own) if values else ()), values

        codes = {name: code for code, name in enumerate(self.names)}
        for span, names in _spans(0, len(positions), contents):
            table = self._table(span, positions[span], {n: codes.get(n, -1) for n in names})
            yield table.with_columns({n: common[n][span] for n in common if n in names})

    def _within(self, span: slice) -> slice:
        return slice(*self.records.searchsorted([span.start, span.stop]))

    def _table(self, span: slice, positions: Sequence[int], codes: dict[str, int]) -> Table:
        within, places = self._within(span), np.empty(len(self.names) + 1, np.intp)
        places[list(codes.values())] = np.arange(len(codes))
        values = np.append(self.values[within], np.nan)
        sources = np.full(len(codes) * len(positions), -1)
        targets = places[self.codes[within]] * len(positions) + self.records[within] - span.start
        np.maximum.at(sources, targets, np.arange(len(targets)))
        grid = sources.reshape(len(codes), len(positions))

        other_of = None if self.other_of is None else np.append(self.other_of[within], -1)

        def column(name: str) -> NDArray[Any]:
            cells = grid[places[codes[name]]]
            found: NDArray[Any] = values[cells]
            if self.others is None or other_of is None or ((own := other_of[cells]) < 0).all():
                return found
            return np.where(own < 0, found, self.others[own])

        def read(name: str) -> Column:
            found = column(name)
            return read_column(found.tolist()) if found.dtype == object else (found, None)

        return Table(positions, tuple(codes), cache(lambda name: column(name).tolist()), read)


def _spans(
    start: int, stop: int, contents: Callable[[slice], tuple[Collection[str], int]]
) -> Iterator[tuple[slice, Collection[str]]]:
    """The records of each table, and its names. `contents` gives names and a count of values."""
    names, values = contents(slice(start, stop))
    cells, middle = (stop - start) * len(names), (start + stop) // 2
    halves = slice(start, middle), slice(middle, stop)
    # Where kinds of record take turns, each half has all the names, and a column costs time.
    if cells > 4 * values + _SPARE_CELLS and (
        cells > _MOST_SPARSE_CELLS or any(4 * len(contents(h)[0]) < 3 * len(names) for h in halves)
    ):
        yield from _spans(start, middle, contents)
        yield from _spans(middle, stop, contents)
    else:
        yield slice(start, stop), names


def coded(values: Iterable[_Value]) -> tuple[list[_Value], NDArray[np.intp]]:
    """The distinct values in order of appearance, and where each value stands among them."""
    codes: dict[_Value, int] = defaultdict(count().__next__)
    found = np.fromiter(map(codes.__getitem__, values), np.intp)
    return list(codes), found


class Fields:
    """The columns of a run of events, gathered one at a time."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.numbers: dict[str, NDArray[np.float64]] = {}
        self.texts: dict[str, list[str | None]] = {}
        self.ids: dict[str, list[str | None]] = {}

    def add(self, name: str, column: Column) -> None:
        numbers, texts = column
        if numbers is not None:
            self.numbers[name] = numbers
        if texts is not None:
            self.texts[name] = texts

    def matrix(self) -> NDArray[np.float64]:
        """Shape (events, numbers)."""
        stacked = np.array(list(self.numbers.values())).reshape(len(self.numbers), self._count)
        return canonical(stacked.T)
