"""Finds the metrics of a batch of plain payloads, without making an object for each.

A payload is plain if each metric has an alias or a name, a live number, and no properties. All
others, damaged ones too, are left to the Protobuf library.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.compiled import kernel
from hyperwatch_connectors.records import MAX_NAME, MAX_RECORD_BYTES

METRIC = np.dtype(
    [
        ("message", np.int64),
        ("key", np.int64),  # A hash of its alias or name, its datatype and its value's field.
        ("alias", np.int64),
        ("name_start", np.int64),
        ("name_stop", np.int64),
        ("datatype", np.int64),
        ("field", np.int64),
        ("bits", np.int64),
    ]
)
# The tags of sparkplug_b.proto: a field's number times 8, plus its wire type.
_TIME, _METRICS, _SEQ = 8, 18, 24
_NAME, _ALIAS, _OWN_TIME, _DATATYPE = 10, 16, 24, 32
_FLAGS = 40, 48, 56
INT, LONG, FLOAT, DOUBLE, BOOLEAN = 80, 88, 101, 105, 112
_SMALLEST_METRIC = 6
_PRIME = 0x5851F42D4C957F2D

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]


class Scan(NamedTuple):
    content: bytes
    """The payloads, joined."""
    counts: list[int]
    """Each one's metrics, or 0 unless it is plain."""
    times_ms: list[int]
    latest_ms: list[int]
    """Its own time, and its metrics' latest. 0 stands for none."""
    metrics: NDArray[Any]


def scan(payloads: Sequence[bytes | None]) -> Scan:
    kept = [each if each and len(each) <= MAX_RECORD_BYTES else b"" for each in payloads]
    content, ends = b"".join(kept), np.fromiter(map(len, kept), np.int64).cumsum()
    found = np.zeros((3, len(kept)), np.int64)
    metrics = np.empty(len(content) // _SMALLEST_METRIC + 1, METRIC)
    count = _scan(np.frombuffer(content, np.uint8), ends, found, metrics)
    counts, times, latest = found.tolist()
    return Scan(content, counts, times, latest, metrics[:count])


@kernel
def _scan(content: Bytes, ends: Ints, found: Ints, metrics: NDArray[Any]) -> int:
    """Fills `found` with the lists of a `Scan`, and returns how many `metrics` it has filled."""
    count = 0
    for message in range(len(ends)):
        at, end, first = ends[message - 1] if message else 0, ends[message], count
        while at < end:
            tag = content[at]
            value, at = _varint(content, at + 1, end)
            if tag == _TIME and value >= 0:
                found[1, message] = value
            elif tag == _METRICS and 0 <= value <= end - at:
                metric = metrics[count]
                time, at = _metric(content, at, at + value, metric), at + value
                # Several readings of one metric are several records.
                is_again = count > first and metric.key in (
                    metrics[first].key,
                    metrics[count - 1].key,
                )
                if time < 0 or is_again:
                    at = end + 1
                else:
                    metric.message, count = message, count + 1
                    found[2, message] = max(found[2, message], time)
            elif tag != _SEQ:
                at = end + 1
        count = count if at == end else first
        found[0, message] = count - first
    return count


@kernel
def _metric(content: Bytes, at: int, end: int, metric: Any) -> int:
    """Fills `metric`. Returns its time, or a negative number if it is not plain."""
    metric.alias, metric.name_start, metric.name_stop = -1, 0, 0
    metric.datatype = metric.field = time = 0
    while at < end:
        tag = content[at]
        if tag in (FLOAT, DOUBLE):
            value, start, at = 0, at + 1, at + (5 if tag == FLOAT else 9)
            for place in range(start, min(at, end)):
                value |= np.int64(content[place]) << 8 * (place - start)  # type: ignore[assignment]
        else:
            value, at = _varint(content, at + 1, end)
        # A float must hold it exactly.
        is_whole = (tag == INT and 0 <= value < 1 << 32) or (
            tag == LONG and abs(value >> 1) < 1 << 52
        )
        if is_whole or tag in (FLOAT, DOUBLE, BOOLEAN):
            metric.field, metric.bits = tag, value
        elif tag == _NAME and 0 < value <= min(MAX_NAME, end - at):
            metric.name_start, metric.name_stop = at, at + value
            at += value
        elif tag == _ALIAS and value >= 0:
            metric.alias = value
        elif tag == _DATATYPE and 0 <= value < 128:
            metric.datatype = value
        elif tag == _OWN_TIME:
            time = value
        elif value or tag not in _FLAGS:
            return -1
    if at > end or not metric.field or (metric.alias < 0 and not metric.name_stop):
        return -1
    key = (metric.alias * _PRIME ^ (metric.datatype << 8 | metric.field)) * _PRIME
    for place in range(metric.name_start, metric.name_stop):
        key = (key ^ key >> 29 ^ content[place]) * _PRIME
    metric.key = key ^ key >> 29
    return time


@kernel
def _varint(content: Bytes, at: int, end: int) -> tuple[int, int]:
    """Returns the value and what follows it, which is past `end` if it is cut short or too long."""
    value = 0
    for place in range(at, min(at + 10, end)):
        value |= np.int64(content[place] & 127) << 7 * (place - at)  # type: ignore[assignment]
        if content[place] < (128 if place < at + 9 else 2):
            return value, place + 1
    return 0, end + 1
