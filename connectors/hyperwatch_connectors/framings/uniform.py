"""The fast way to read a batch of JSON messages that all have the same fields.

msgspec fills a struct several times faster than it builds a dict, so a struct type is made from the
first message. This is only a short cut: a batch that does not fit is read message by message, with
the same result.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, cast

import msgspec

from hyperwatch_connectors.errors import RecordError
from hyperwatch_connectors.framings.json import without_nan
from hyperwatch_connectors.records import MAX_RECORD_BYTES, check_names, flatten
from hyperwatch_connectors.tables import Table

_Shape = tuple[tuple[str, "_Shape | None"], ...]
"""The names in an object, each with the shape of the object under it, if any."""

_FEWEST_MESSAGES = 8  # below this, making a struct type could cost more than it saves


def read_uniform(payloads: Sequence[bytes | None], positions: Sequence[int]) -> Table | None:
    """A row for each message, or None if they do not share a layout."""
    if len(payloads) < _FEWEST_MESSAGES or not all(payloads):
        return None
    messages = cast(Sequence[bytes], payloads)
    sizes = list(map(len, messages))
    if max(sizes) > MAX_RECORD_BYTES or sizes[0] * len(sizes) > 4 * sum(sizes):
        return None
    try:
        first = msgspec.json.decode(without_nan(messages[0]))
        if type(first) is not dict or {"schema", "payload"} <= first.keys():
            return None
        check_names(list(flatten(first)))
        return _layout(_shape(first)).read(messages, positions)
    except (msgspec.DecodeError, RecordError, ValueError, RecursionError):
        return None


def _shape(record: dict[str, Any]) -> _Shape:
    if list in map(type, record.values()):
        raise ValueError("the fields of a list depend on its length")
    return tuple((name, _shape(v) if type(v) is dict else None) for name, v in record.items())


class _Layout:
    def __init__(self, shape: _Shape) -> None:
        self._leaves: dict[str, str] = {}
        self._decode = msgspec.json.Decoder(self._struct(shape, "", "")).decode
        if len(self._leaves) < 2:
            raise ValueError("there is too little to gain")
        self._values: Callable[[Any], tuple[Any, ...]] = msgspec.structs.astuple
        if any(inner is not None for _, inner in shape):
            self._values = attrgetter(*self._leaves.values())
        self._columns = {name: column for column, name in enumerate(self._leaves)}

    def _struct(self, shape: _Shape, prefix: str, path: str) -> type[msgspec.Struct]:
        members: list[Any] = []
        for number, (name, inner) in enumerate(shape):
            member = f"m{number}"
            if inner is not None:
                members.append(
                    (member, self._struct(inner, f"{prefix}{name}.", f"{path}{member}."))
                )
            elif prefix + name in self._leaves:
                raise ValueError("two values have one name")
            else:
                self._leaves[prefix + name] = path + member
                members.append((member, int | float | bool | str | None, math.nan))
        rename = {f"m{number}": name for number, (name, _) in enumerate(shape)}
        return msgspec.defstruct(
            "Message", members, rename=rename, kw_only=True, forbid_unknown_fields=True, gc=False
        )

    def read(self, messages: Sequence[bytes], positions: Sequence[int]) -> Table:
        values: list[Any] = []
        for message in messages:
            try:
                values += self._values(self._decode(message))
            except msgspec.DecodeError:
                values += self._values(self._decode(without_nan(message)))
        columns = self._columns
        return Table.of(positions, columns, lambda name: values[columns[name] :: len(columns)])


_layout = lru_cache(maxsize=32)(_Layout)
