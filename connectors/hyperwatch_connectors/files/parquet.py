"""Parquet files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.files.batches import (
    BATCH_ROWS,
    BATCH_VALUES,
    Batch,
    record_batches,
    truth_field,
)
from hyperwatch_connectors.records import Fields, check_names, distinct_names, flatten
from hyperwatch_connectors.times import time_field
from hyperwatch_connectors.values import Column, read_column

_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")


def parquet_batches(path: Path, truth: str | None, timezone: str) -> Iterator[Batch]:
    with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
        names = distinct_names([name.strip() for name in file.schema_arrow.names])
        check_names(names)
        size = min(BATCH_ROWS, BATCH_VALUES // max(len(names), 1))
        done = 0

        def progress() -> float:
            return float(min(done / max(file.metadata.num_rows, 1), 1.0))

        def tables() -> Iterator[tuple[range, dict[str, Any]]]:
            nonlocal done
            for batch in file.iter_batches(size, use_threads=False):
                done += len(batch)
                columns = zip(names, map(_plain, batch.columns), strict=True)
                kept = {name: c for name, c in columns if not _PANDAS_INDEX.fullmatch(name)}
                yield range(done - len(batch), done), kept

        if any(pa.types.is_nested(kind) for kind in file.schema_arrow.types):
            items = (item for rows, columns in tables() for item in _items(rows, columns))
            yield from record_batches(items, flatten, truth, progress, "row")
            return
        time_name, truth_name = time_field(names), truth_field(names, truth)
        for rows, columns in tables():
            labels = columns.pop(truth_name).to_pylist() if truth_name in columns else None
            times: Sequence[Any] | NDArray[np.int64] = np.full(len(rows), NO_TIME)
            if time_name in columns:
                times = _times(columns.pop(time_name), timezone)
            fields = Fields.from_columns(len(rows), ((n, _column(c)) for n, c in columns.items()))
            yield Batch(rows, None, fields, times, labels, [], progress())


def _items(rows: range, columns: dict[str, Any]) -> Iterator[tuple[int, int, Any]]:
    """Nested rows as dicts, so that they are flattened just as JSON is."""
    values = [column.to_pylist(maps_as_pydicts="lossy") for column in columns.values()]
    for row, *cells in zip(rows, *values, strict=True):
        yield row + 1, 16 * len(cells), dict(zip(columns, cells, strict=True))


def _plain(column: Any) -> Any:
    """Undo the ways of storing text: as codes, or as bytes that are not marked as text."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(
        column.type
    ):
        return pa.array([(v or b"").decode(errors="backslashreplace") for v in column.to_pylist()])
    return column


def _column(column: Any) -> Column:
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), None
    if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        return None, None
    return read_column(column.to_pylist())


def _times(column: Any, timezone: str) -> Sequence[Any] | NDArray[np.int64]:
    if pa.types.is_timestamp(column.type) and (column.type.tz or timezone == "UTC"):
        with suppress(pa.ArrowInvalid):  # some time is outside the range of nanoseconds
            exact = column.cast(pa.timestamp("ns", column.type.tz)).cast(pa.int64())
            return np.array(exact.fill_null(NO_TIME), dtype=np.int64)
    return list(column.to_pylist())
