"""Cuts many lines of Influx line protocol into their parts, and checks only the separators."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from hyperwatch_connectors.compiled import kernel

SERIES, KEYS, TIME, FLOAT, INTEGER, OTHER = range(6)
"""The parts of a line. The last three are values, as their last character suggests."""

_NEWLINE, _SPACE, _COMMA, _EQUALS, _QUOTE, _BACKSLASH, _ZERO, _NINE, _I, _U = b'\n ,="\\09iu'

Bytes = NDArray[np.uint8]
Places = NDArray[np.intp]


class Tokens(NamedTuple):
    parts: list[bytes]
    """For each part all its tokens, each with a line end. `KEYS` has a line's as one: `a=b=`."""
    fields: Places
    """How many each line has. One that could not be cut has none, and empty tokens."""
    kinds: Bytes
    """Which part holds the value of each field."""


def cut(text: bytes) -> Tokens:
    """Each line of `text` has its end."""
    fields, kinds = np.empty(text.count(b"\n"), np.intp), np.empty(len(text), np.uint8)
    parts, ends = np.empty((OTHER + 1, len(text)), np.uint8), np.zeros((2, OTHER + 1), np.intp)
    count = _cut(np.frombuffer(text, np.uint8), parts, ends[0], ends[1], fields, kinds)
    joined = [part[:end].tobytes() for part, end in zip(parts, ends[0], strict=True)]
    return Tokens(joined, fields, kinds[:count])


@kernel
def _cut(
    text: Bytes, parts: Bytes, ends: Places, before: Places, fields: Places, kinds: Bytes
) -> int:
    """Fill the `parts` up to their `ends`, and return how many `kinds` there are."""
    at = count = 0
    for line in range(len(fields)):
        for part in range(len(ends)):
            before[part] = ends[part]
        at, fields[line] = _cut_line(text, at, parts, ends, kinds[count:])
        count += fields[line]
        for part in range(len(ends)):
            if not fields[line]:
                ends[part] = before[part]
            if part <= TIME:
                parts[part, ends[part]] = _NEWLINE
                ends[part] += 1
        while text[at] != _NEWLINE:
            at += 1
        at += 1
    return count


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _cut_line(text: Bytes, at: int, parts: Bytes, ends: Places, kinds: Bytes) -> tuple[int, int]:
    """Return how far it has read, and the number of fields, which is 0 for a misfit."""
    at = _copy(text, at, _find(text, at, _SPACE), parts, ends, SERIES)
    separator, fields = _SPACE, 0
    while text[at] == separator:
        equals = _find(text, at + 1, _EQUALS)
        if text[equals] != _EQUALS:
            return equals, 0
        start = _copy(text, at + 1, equals + 1, parts, ends, KEYS)
        at = _end_of_value(text, start)
        last = text[at - 1]
        kind = FLOAT if _ZERO <= last <= _NINE else INTEGER if last in (_I, _U) else OTHER
        _copy(text, start, at + 1, parts, ends, kind)
        parts[kind, ends[kind] - 1], kinds[fields] = _NEWLINE, kind
        separator, fields = _COMMA, fields + 1
    if text[at] == _SPACE and text[at + 1] > _SPACE:
        at = _copy(text, at + 1, _find(text, at + 1, _SPACE), parts, ends, TIME)
    return at, fields if text[at] == _NEWLINE else 0


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _find(text: Bytes, at: int, wanted: int) -> int:
    """Return the place of the next such byte with no backslash before it, or of a control byte."""
    while text[at] >= _SPACE and (text[at] != wanted or text[at - 1] == _BACKSLASH):
        at += 1
    return at


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _end_of_value(text: Bytes, at: int) -> int:
    if text[at] == _QUOTE:
        at += 1
        while text[at] >= _SPACE and text[at] != _QUOTE:
            at += 2 if text[at] == _BACKSLASH and text[at + 1] >= _SPACE else 1
    while text[at] > _SPACE and text[at] != _COMMA:
        at += 1
    return at


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _copy(text: Bytes, start: int, stop: int, parts: Bytes, ends: Places, part: int) -> int:
    """Add these bytes to a part, and return `stop`."""
    shift = ends[part] - start
    for at in range(start, stop):
        parts[part, at + shift] = text[at]
    ends[part] = stop + shift
    return stop
