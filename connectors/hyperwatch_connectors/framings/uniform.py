"""The fast way to read a batch of JSON messages that draw on one set of fields.

msgspec fills a struct several times faster than it builds a dict, so a struct type is made from the
fields seen so far. This is only a short cut: a batch that does not fit is read message by message,
with the same result.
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
_MOST_WIDENINGS = 4
_MISFITS = (msgspec.DecodeError, RecordError, ValueError, RecursionError)


class UniformReader:
    def __init__(self, is_envelope: Callable[[str], bool]) -> None:
        """Messages that hold an object under a name for which `is_envelope` holds do not fit."""
        self._is_envelope = is_envelope
        self._shape: _Shape = ()

    def read(self, payloads: Sequence[bytes | None], positions: Sequence[int]) -> Table | None:
        """A row for each message, or None if they do not share a layout."""
        if len(payloads) < _FEWEST_MESSAGES or not all(payloads):
            return None
        messages = cast(Sequence[bytes], payloads)
        sizes = list(map(len, messages))
        if max(sizes) > MAX_RECORD_BYTES:
            return None
        try:
            for _ in range(_MOST_WIDENINGS):
                layout = _layout(self._shape)
                rows: list[Any] = []
                if len(layout.leaves) * len(sizes) > sum(sizes) // 2:
                    break  # It would be mostly gaps.
                misfit = layout.fill(rows, messages)
                if misfit is None:
                    return layout.table(rows, positions)
                self._widen(msgspec.json.decode(without_nan(misfit)))
            else:
                return None  # The next batch may fit the shape as it is now.
        except _MISFITS:
            pass
        self._shape = ()
        return None

    def _widen(self, message: Any) -> None:
        if type(message) is not dict:
            raise ValueError("the message is not one record")
        flatten(message)  # It checks the depth.
        self._shape = _merged(self._shape, message)
        nested = [name for name, inner in self._shape if inner is not None]
        if any(map(self._is_envelope, nested)) or "payload" in dict(self._shape):
            raise ValueError("the record may be inside")


def _merged(shape: _Shape, record: dict[str, Any]) -> _Shape:
    names = dict(shape)
    for name, value in record.items():
        is_object = type(value) is dict
        if type(value) is list or (name in names and is_object == (names[name] is None)):
            raise ValueError("a struct's member holds either a value or an object")
        names[name] = _merged(names.get(name) or (), value) if is_object else None
    return tuple(names.items())


class _Layout:
    def __init__(self, shape: _Shape) -> None:
        self.leaves: dict[str, str] = {}
        """Each flat name, with its path among the struct's members."""
        self._decode = msgspec.json.Decoder(self._struct(shape, "", "")).decode
        check_names(self.leaves)

    def _struct(self, shape: _Shape, prefix: str, path: str) -> type[msgspec.Struct]:
        members: list[Any] = []
        for number, (name, inner) in enumerate(shape):
            member = f"m{number}"
            if inner is not None:
                kind = self._struct(inner, f"{prefix}{name}.", f"{path}{member}.")
                members.append((member, kind, msgspec.field(default_factory=kind)))
            elif prefix + name in self.leaves:
                raise ValueError("two values have one name")
            else:
                self.leaves[prefix + name] = path + member
                members.append((member, int | float | bool | str | None, math.nan))
        rename = {f"m{number}": name for number, (name, _) in enumerate(shape)}
        return msgspec.defstruct(
            "Message", members, rename=rename, kw_only=True, forbid_unknown_fields=True, gc=False
        )

    def fill(self, rows: list[Any], messages: Sequence[bytes]) -> bytes | None:
        """Append a struct for each message. Return the first that does not fit, if any."""
        rest = iter(messages)
        while True:
            try:
                rows.extend(map(self._decode, rest))
                return None
            except msgspec.DecodeError:
                message = messages[len(rows)]
            try:
                rows.append(self._decode(without_nan(message)))
            except msgspec.DecodeError:
                return message

    def table(self, rows: list[Any], positions: Sequence[int]) -> Table:
        leaves = self.leaves
        return Table.of(positions, leaves, lambda name: list(map(attrgetter(leaves[name]), rows)))


_layout = lru_cache(maxsize=32)(_Layout)
