"""Records (one flat dict an event) and how a run of them becomes columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import NO_TIME, Events, event_keys
from hyperwatch_connectors.values import Column, read_column, tidy

MAX_RECORD_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_FIELDS = 2048
MAX_NAME = 512
MAX_VECTOR = 16

Record = dict[str, Any]


def flatten(nested: Mapping[str, Any]) -> Record:
    """Join nested names by dots. A list gives its length and, if a short vector, its items."""
    record: Record = {}
    _flatten_into(record, nested, "", 1)
    return record


def _flatten_into(record: Record, nested: Mapping[str, Any], prefix: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    if len(prefix) > MAX_NAME or len(record) + len(nested) > MAX_FIELDS:
        check_names([prefix, *record, *nested])
    for name, value in nested.items():
        kind = type(value)
        if kind is dict:
            _flatten_into(record, value, f"{prefix}{name}.", depth + 1)
        elif kind is list:
            record[f"{prefix}{name}.length"] = len(value)
            if len(value) <= MAX_VECTOR and not any(type(v) in (str, list, dict) for v in value):
                record.update((f"{prefix}{name}.{i}", item) for i, item in enumerate(value))
        else:
            record[prefix + name] = value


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


def columns_of(records: Sequence[Record]) -> dict[str, Column]:
    return {
        name: read_column(list(map(dict.get, records, repeat(name), repeat(math.nan))))
        for name in dict.fromkeys(chain.from_iterable(records))
    }


def assemble(
    positions: Sequence[int] | NDArray[np.int64],
    times: Sequence[int] | NDArray[np.int64],
    fallback_times: Sequence[int] | int,
    columns: Iterable[tuple[str, Column]],
) -> Events:
    """Events from the columns of their fields."""
    numbers, texts = {}, {}
    for name, (number_column, text_column) in columns:
        if number_column is not None:
            numbers[name] = number_column
        if text_column is not None:
            texts[name] = text_column
    matrix = np.array(list(numbers.values())).reshape(len(numbers), len(positions))
    own = np.asarray(times, dtype=np.int64)
    return Events(
        event_keys(positions),
        own,
        tuple(numbers),
        tidy(np.ascontiguousarray(matrix.T)),
        texts,
        stamps=np.where(own == NO_TIME, np.asarray(fallback_times, dtype=np.int64), own),
    )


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
