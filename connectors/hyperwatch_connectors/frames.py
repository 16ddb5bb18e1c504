"""pandas frames to events."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hyperwatch_connectors.errors import RecordError
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.records import distinct_names
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader, time_field
from hyperwatch_connectors.values import MAX_TEXT, Column, read_column, tidy


def events_from_frame(frame: pd.DataFrame, keys: NDArray[np.int64]) -> Events:
    """One event for each row, sharing no memory with the frame.

    A column named `timestamp` is the time, in UTC unless it names a zone; other columns of dates
    are left out. Strings stay text. Raises ValueError for a timestamp that cannot be read.
    """
    keys = np.array(keys, dtype=np.int64)
    names, time_name = _names(tuple(map(str, frame.columns.tolist())))
    times = np.full(len(frame), NO_TIME)
    # Looking at each column costs more than a small frame's scoring, so try all at once.
    if time_name is None and len(frame) and frame.iloc[:1].to_numpy().dtype.kind in "fiub":
        whole = frame.to_numpy()
        if whole.dtype.kind in "fiub":
            return Events(keys, times, names, tidy(np.array(whole, dtype=np.float64, order="C")))

    numbers, texts = {}, {}
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if name == time_name:
            times = _times(series)
            continue
        number_column, text_column = _column(series)
        if number_column is not None:
            numbers[name] = number_column
        if text_column is not None:
            texts[name] = text_column
    matrix = np.array(list(numbers.values())).reshape(len(numbers), len(frame))
    return Events(keys, times, tuple(numbers), tidy(np.ascontiguousarray(matrix.T)), texts)


@lru_cache(maxsize=16)
def _names(labels: tuple[str, ...]) -> tuple[tuple[str, ...], str | None]:
    names = distinct_names(labels)
    return names, time_field(names)


def _column(series: "pd.Series[Any]") -> Column:
    kind = series.dtype.kind
    if kind in "fiub":
        return series.to_numpy(dtype=np.float64, na_value=np.nan), None
    if kind == "M":
        return None, None
    if kind == "m":
        return series.dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan), None
    return read_column(list(_scalars(series.tolist())), lambda text: text[:MAX_TEXT])


def _scalars(values: Iterable[Any]) -> Iterable[Any]:
    for value in values:
        if isinstance(value, str | float | int):
            yield value
        elif isinstance(value, timedelta):
            yield value.total_seconds()
        elif isinstance(value, date | np.datetime64) or value is None or value is pd.NA:
            yield None
        elif hasattr(value, "__float__") and np.ndim(value) == 0:
            yield float(value.real)
        else:
            yield str(value)


def _times(series: "pd.Series[Any]") -> NDArray[np.int64]:
    reader = TimeReader(InputSettings())
    if series.dtype.kind == "M":
        try:
            return np.array(series.dt.as_unit("ns").to_numpy("datetime64[ns]"), dtype=np.int64)
        except ValueError:
            pass
    try:
        return np.array(
            [
                reader.read(None if missing else v.isoformat() if isinstance(v, date) else v)
                for v, missing in zip(series.tolist(), series.isna().tolist(), strict=True)
            ],
            dtype=np.int64,
        )
    except RecordError as error:
        raise ValueError(str(error)) from None
