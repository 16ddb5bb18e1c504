"""Takes from a table the values that a feed's names point to."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.feeds.names import Index, Joined, Names, listed
from hyperwatch_connectors.tables import Table
from hyperwatch_connectors.values import is_missing, read_labels

_index = lru_cache(maxsize=16)(Index)


class Lookup:
    def __init__(self, table: Table, *, zero_is_unset: bool = False) -> None:
        """With `zero_is_unset` a later field comes before a 0, which is Protobuf's for no time."""
        self.table = table
        self._zero_is_unset = zero_is_unset
        self.find = _index(table.names).find

    def find_all(self, *wanted: Joined) -> set[str]:
        """Every name that any of these could use."""
        return {name for one in wanted for names in _choices(one) for name in self.find(names)}

    def cells(self, wanted: Names) -> Sequence[Any]:
        """For each row, the first of these fields that it has."""
        return self._first([self.table.cells(name) for name in self.find(wanted)])

    def numbers(self, wanted: Names) -> NDArray[np.float64]:
        """The same as numbers. Words are missing."""
        result = np.full(len(self.table), np.nan)
        for name in self.find(wanted):
            if (numbers := self.table.read(name)[0]) is not None:
                result = np.where(np.isnan(result), numbers, result)
        return result

    def joined(self, wanted: Joined, mark: str, but: Collection[str] = ()) -> Sequence[Any]:
        """Like `cells`, but a choice of several fields is joined by `mark`, leaving out `but`."""
        choices = []
        for names in _choices(wanted):
            if isinstance(names, str) and "*" not in names:
                choices += [self.table.cells(name) for name in self.find(names)]
                continue
            parts = [self.table.cells(name) for name in self.find(names) if name not in but]
            if len(parts) > 1:
                parts = [_joined(parts, mark)]
            choices += parts
        return self._first(choices)

    def _first(self, columns: list[Sequence[Any]]) -> Sequence[Any]:
        first: Sequence[Any] = columns[0] if columns else [None] * len(self.table)
        for other in columns[1:]:
            kinds = set(map(type, first))
            if (kinds == {int} and all(first)) or (kinds == {str} and all(map(str.strip, first))):
                break
            first = [
                b if is_missing(a) or (self._zero_is_unset and a == 0 and not is_missing(b)) else a
                for a, b in zip(first, other, strict=True)
            ]
        return first


def _joined(columns: list[Sequence[Any]], mark: str) -> list[Any]:
    """A row with only one of the values keeps it as it is, as it would in a table by itself."""
    labels = list(map(read_labels, columns))
    if all(map(all, labels)):
        return list(map(mark.join, zip(*labels, strict=True)))
    joined = []
    for cells, texts in zip(zip(*columns, strict=True), zip(*labels, strict=True), strict=True):
        present = [cell for cell in cells if not is_missing(cell)]
        joined.append(present[0] if len(present) == 1 else mark.join(filter(None, texts)))
    return joined


def patterns(wanted: Joined) -> tuple[str, ...]:
    """The choices that stand for many fields."""
    return tuple(name for names in _choices(wanted) for name in listed(names) if "*" in name)


def plain_names(wanted: Joined) -> tuple[str, ...]:
    """The choices that are one field each."""
    return tuple(name for name in _choices(wanted) if isinstance(name, str) and "*" not in name)


def _choices(wanted: Joined) -> tuple[Names, ...]:
    return (wanted,) if isinstance(wanted, str) else wanted
