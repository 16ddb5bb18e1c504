"""Records (one flat dict an event) and how a run of them becomes columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import NO_TIME, Events, event_keys
from hyperwatch_connectors.times import time_field
from hyperwatch_connectors.values import Column, canonical, pack_numbers, read_column

MAX_RECORD_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_FIELDS = 2048
MAX_NAME = 512
MAX_VECTOR = 16
SPARE_CELLS = 1 << 15

_NOT_NUMBERS = (str, list, dict, tuple)

Record = dict[str, Any]


def flatten(nested: Mapping[str, Any]) -> Record:
    """Join nested names by dots. A list gives its length and, if a short vector, its items."""
    record: Record = {}
    _flatten_into(record, nested, "", 1)
    return record


def _flatten_into(record: Record, nested: Mapping[str, Any], prefix: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    if nested and (len(prefix) > MAX_NAME or len(record) + len(nested) > MAX_FIELDS):
        check_names([*record, *(f"{prefix[: MAX_NAME + 1]}{name}" for name in nested)])
    for name, value in nested.items():
        kind = type(value)
        if kind is dict:
            _flatten_into(record, value, f"{prefix}{name}.", depth + 1)
        elif kind is list:
            record[f"{prefix}{name}.length"] = len(value)
            if len(value) <= MAX_VECTOR and not any(type(v) in _NOT_NUMBERS for v in value):
                record.update((f"{prefix}{name}.{i}", item) for i, item in enumerate(value))
        else:
            record[f"{prefix}{name}"] = value


def too_large() -> RecordError:
    return RecordError(Reason.TOO_LARGE, f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB")


def too_deep() -> RecordError:
    return RecordError(Reason.TOO_DEEP, f"the record is nested more than {MAX_DEPTH} levels deep")


def check_names(names: Sequence[str]) -> None:
    """Raise `RecordError` if one record may not have these fields."""
    if len(names) > MAX_FIELDS:
        raise RecordError(Reason.TOO_MANY_FIELDS, f"the record has more than {MAX_FIELDS} fields")
    if len(longest := max(names, key=len, default="")) > MAX_NAME:
        raise RecordError(
            Reason.TOO_LARGE, f"the name {quoted(longest)} is longer than {MAX_NAME} characters"
        )


@dataclass(frozen=True)
class Fields:
    """The features of a run of events."""

    names: tuple[str, ...]
    numbers: NDArray[np.float64]
    texts: dict[str, list[str | None]]

    @classmethod
    def from_columns(cls, count: int, columns: Iterable[tuple[str, Column]]) -> "Fields":
        numbers, texts = {}, {}
        for name, (number_column, text_column) in columns:
            if number_column is not None:
                numbers[name] = number_column
            if text_column is not None:
                texts[name] = text_column
        matrix = np.array(list(numbers.values())).reshape(len(numbers), count)
        return cls(tuple(numbers), canonical(matrix.T), texts)

    @classmethod
    def from_rows(cls, count: int, names: tuple[str, ...], values: list[Any]) -> "Fields":
        """From the scalars of `count` rows, laid end to end."""
        if (packed := pack_numbers(values)) is not None:
            return cls(names, canonical(packed.reshape(count, len(names))), {})
        columns = (read_column(values[column :: len(names)]) for column in range(len(names)))
        return cls.from_columns(count, zip(names, columns, strict=True))

    def select(self, rows: list[int]) -> "Fields":
        texts = {name: [column[row] for row in rows] for name, column in self.texts.items()}
        return Fields(self.names, self.numbers[rows], texts)

    def events(
        self, positions: Sequence[int], times: ArrayLike, fallback_times: ArrayLike
    ) -> Events:
        own = np.asarray(times, dtype=np.int64)
        stamps = np.where(own == NO_TIME, np.asarray(fallback_times, dtype=np.int64), own)
        keys = event_keys(positions)
        return Events(keys, own, self.names, self.numbers, self.texts, stamps=stamps)


class Run:
    """Records on their way to becoming one table."""

    def __init__(self, spare_cells: int = SPARE_CELLS) -> None:
        self._spare_cells = spare_cells
        self._records: list[Record] = []
        self._names: dict[str, None] = {}
        self._checked: tuple[str, ...] = ()
        self._time_name: str | None = None
        self._last: tuple[str, ...] | None = None
        self._layouts = 0
        self._values = 0

    def take_time(self, record: Record) -> Any:
        """Remove and return a record's time. Raises `RecordError` if it is past the limits."""
        names = tuple(record)
        if names != self._checked:
            check_names(names)
            self._checked, self._time_name = names, time_field(names)
        return None if self._time_name is None else record.pop(self._time_name)

    def add(self, record: Record) -> bool:
        """Add a record, unless that would leave the table mostly gaps. The first always fits."""
        names = tuple(record)
        if names != self._last:
            merged = self._names | dict.fromkeys(names)
            if self._is_sparse(len(merged), len(names)):
                return False
            self._last, self._names = names, merged
            self._layouts += 1
        elif self._layouts > 1 and self._is_sparse(len(self._names), len(names)):
            return False
        self._records.append(record)
        self._values += len(names)
        return True

    def _is_sparse(self, width: int, values: int) -> bool:
        return (len(self._records) + 1) * width > 4 * (self._values + values) + self._spare_cells

    def fields(self) -> Fields:
        records, names = self._records, tuple(self._names)
        if self._layouts == 1:
            values = list(chain.from_iterable(map(dict.values, records)))
            return Fields.from_rows(len(records), names, values)
        columns = (list(map(dict.get, records, repeat(name), repeat(math.nan))) for name in names)
        return Fields.from_columns(len(records), zip(names, map(read_column, columns), strict=True))


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Number the repeats of a column name as pandas does: `a`, `a.1`, `a.2`."""
    taken = set(names)
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        distinct = name
        if name in repeats:
            while distinct in taken:
                repeats[name] += 1
                distinct = f"{name}.{repeats[name]}"
            taken.add(distinct)
        repeats.setdefault(name, 0)
        result.append(distinct)
    return tuple(result)
