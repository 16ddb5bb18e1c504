"""A short cut for a column of times such as 2026-01-31T08:00:00.123Z, with the same results."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.events import NO_TIME

_LAYOUT = re.compile(
    r"(?P<year>\d{4})([-/])(?P<month>\d\d)\2(?P<day>\d\d)[T ]"
    r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:\.(?P<fraction>\d{1,9}))?"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d))?",
    re.ASCII,
)
_RANGES = {
    "year": (1700, 2250),
    "month": (1, 12),
    "day": (1, 31),
    "hour": (0, 23),
    "minute": (0, 59),
    "second": (0, 59),
    "fraction": (0, 10**9),
    "hours": (0, 23),
    "minutes": (0, 59),
}
_LEAST, _MOST = np.array(list(_RANGES.values())).T[:, :, None]
_FEWEST = 32


def read_iso(texts: Sequence[str], is_utc: bool) -> NDArray[np.int64]:
    """Return nanoseconds, and `NO_TIME` for each text that is left to be read by itself.

    `is_utc` says whether a time with no zone is in UTC.
    """
    times = np.full(len(texts), NO_TIME)
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    sizes, counts = np.unique(lengths, return_counts=True)
    for size in sizes[counts >= _FEWEST].tolist():
        rows = np.flatnonzero(lengths == size)
        some = texts if len(rows) == len(texts) else [texts[row] for row in rows.tolist()]
        if (layout := _LAYOUT.fullmatch(some[0])) and (is_utc or layout["zone"]):
            joined = "".join(some).encode("ascii", "replace")
            times[rows] = _like(layout, np.frombuffer(joined, np.uint8).reshape(-1, size))
    return times


def _like(layout: re.Match[str], letters: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Read the rows that have digits where the first has, and otherwise its characters."""
    letters = np.ascontiguousarray(letters.T)
    digits = letters - np.uint8(ord("0"))
    is_digit = digits[:, :1] < 10
    fits = np.where(is_digit, digits < 10, letters == letters[:, :1]).all(axis=0)
    parts = np.zeros((len(_RANGES), letters.shape[1]), np.int64)
    for part, name in zip(parts, _RANGES, strict=True):
        for place in range(*layout.span(name)):
            part *= 10
            part += digits[place]
    fits &= ((parts >= _LEAST) & (parts <= _MOST)).all(axis=0)
    year, month, day, hour, minute, second, fraction, hours, minutes = parts
    months = (year - 1970) * 12 + month - 1
    first, following = np.array([months, months + 1], "M8[M]").astype("M8[D]").astype(np.int64)
    fits &= day <= following - first
    offset = (60 * hours + minutes) * (-1 if layout["sign"] == "-" else 1)
    seconds = (((first + day - 1) * 24 + hour) * 60 + minute - offset) * 60 + second
    scale = 10 ** (9 - len(layout["fraction"] or ""))
    return np.where(fits, seconds * 10**9 + fraction * scale, NO_TIME)
