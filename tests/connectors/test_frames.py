from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.frames import events_from_frame
from tests.connectors.reading import NEW_YEAR, rows


def events_of(frame):
    return events_from_frame(frame, np.arange(len(frame)))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([1.5, np.inf]), [1.5, None]),
        (pd.Series([0.1, np.nan], dtype="float32"), [0.1, None]),
        (pd.Series([1, None], dtype="Int64"), [1, None]),
        (pd.Series([1, None], dtype="int32[pyarrow]"), [1, None]),
        (pd.Series([True, False]), [1, 0]),
        (pd.Series([True, None], dtype="boolean"), [1, None]),
        (pd.Series(["tcp", None], dtype="category"), ["tcp", None]),
        (pd.Series([80, None], dtype="category"), [80, None]),
        (pd.Series(["80", None], dtype="string"), ["80", None]),
        (pd.Series([1.5, "I/O Timeout", pd.NA, pd.NaT]), [1.5, "I/O Timeout", None, None]),
        (pd.Series([Decimal("0.1"), np.int8(2), [1], 10**400]), [0.1, 2, "[1]", None]),
        (pd.to_timedelta(pd.Series(["90s", None])), [90, None]),
        (pd.to_datetime(pd.Series(["2026-01-01", None])), [None, None]),
    ],
)
@pytest.mark.parametrize("beside", [{}, {"z": 1.0}, {"z": "text"}])
def test_each_kind_of_column_reads_alike_whatever_is_beside_it(column, expected, beside):
    frame = pd.DataFrame({"a": column} | beside)
    assert [row.get("a") for row in rows(events_of(frame))] == expected
    assert rows(events_of(frame.loc[[0, 1] * 2100])) == rows(events_of(frame))[:2] * 2100


@pytest.mark.parametrize(
    "column",
    [
        pd.to_datetime(["2026-01-01", None]).as_unit("s"),
        pd.to_datetime(["2026-01-01 01:00", None]).tz_localize("Europe/Berlin"),
        pd.array([pd.Timestamp("2026-01-01"), None], dtype="timestamp[ms][pyarrow]"),
        np.array(["2026-01-01", "9999-01-01"], dtype="datetime64[s]"),
        pd.array([NEW_YEAR, None], dtype="Int64"),
        [1767225600.0, None],
        ["2026-01-01T00:00:00Z", None],
    ],
)
def test_timestamp_is_the_time_and_no_feature(column):
    events = events_of(pd.DataFrame({"timestamp": column, "a": [1, 2]}))
    assert events.times.tolist() == [NEW_YEAR, NO_TIME]
    assert rows(events) == [{"a": 1}, {"a": 2}]


def test_an_unreadable_timestamp_is_named():
    with pytest.raises(ValueError, match="'soon'"):
        events_of(pd.DataFrame({"timestamp": ["soon"]}))


def test_any_column_labels_become_distinct_names():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=[0, "0", "a", "a", "a.1"])
    assert events_of(frame).names == ("0", "0.1", "a", "a.2", "a.1")


def test_the_frame_is_neither_changed_nor_shared():
    values = np.array([[np.inf, 1.0]])
    events = events_of(pd.DataFrame(values, copy=False))
    assert values.tolist() == [[np.inf, 1.0]]
    assert not np.shares_memory(events.numbers, values)


def test_empty_frames():
    assert len(events_of(pd.DataFrame({"a": [], "timestamp": []}))) == 0
    assert events_of(pd.DataFrame(index=range(3))).numbers.shape == (3, 0)
