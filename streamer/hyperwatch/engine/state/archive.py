"""A snapshot as bytes: a header, a manifest in JSON, and then each array as it lies in memory.

Arrays are written from where they are and read into where they stay, so nothing is copied.
"""

import hashlib
import logging
import os
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.engine.state import FORMAT, migrations
from hyperwatch.engine.state.document import Arrays, Document, decode, encode
from hyperwatch.engine.state.migrations import format_1
from hyperwatch.errors import HyperwatchError, SnapshotError

log = logging.getLogger(__name__)

Facts = TypeVar("Facts")
Cache = TypeVar("Cache")
Pieces = list[bytes | memoryview]

_MAGIC = b"HYPERWATCH"
_HEADER = struct.Struct(f">{len(_MAGIC)}sH32s")
"""The magic, the format, and the SHA-256 of the manifest."""
_LENGTH = struct.Struct(">I")
_CUT = "it is cut short or its checksum is wrong"


_Number = Literal["|b1", "|u1", "<u2", "<u4", "<i8", "<f4", "<f8"]
_Fields = tuple[tuple[str, _Number, tuple[int, ...]], ...]
"""The name, type and shape of each field of a record."""


class _Array(msgspec.Struct, array_like=True):
    dtype: _Number | int
    """A number is an index into the manifest's `records`."""
    shape: list[int]
    crc32: int


class Manifest(msgspec.Struct):
    kind: str
    facts: msgspec.Raw
    facts_arrays: list[_Array]
    fingerprint: str
    cache: msgspec.Raw
    cache_arrays: list[_Array]
    records: list[_Fields] = []


class Snapshot(NamedTuple, Generic[Facts, Cache]):
    facts: Facts
    cache: Cache | None
    """What can be worked out from the facts. Only code of the same fingerprint may use it."""


class OtherKind(SnapshotError):
    """The snapshot is sound, but of something else."""


def dump(snapshot: Snapshot[Any, Any], fingerprint: str) -> Pieces:
    """Return the bytes in pieces. They are views of live arrays, so write them before going on."""
    arrays: tuple[Arrays, Arrays] = [], []
    facts, cache = (msgspec.Raw(encode(*pair)) for pair in zip(snapshot, arrays, strict=True))
    records: dict[np.dtype[Any], int] = {}
    of_facts, of_cache = ([_describe(array, records) for array in some] for some in arrays)
    fields = list(map(_fields_of, records))
    kind = type(snapshot.facts).__name__
    manifest = msgspec.json.encode(
        Manifest(kind, facts, of_facts, fingerprint, cache, of_cache, fields)
    )
    header = _HEADER.pack(_MAGIC, FORMAT, hashlib.sha256(manifest).digest())
    return [header, _LENGTH.pack(len(manifest)), manifest, *map(_bytes_of, arrays[0] + arrays[1])]


def load(
    stream: BufferedIOBase, name: str, facts: type[Facts], cache: type[Cache], fingerprint: str
) -> Snapshot[Facts, Cache]:
    """Read a snapshot of any released format, or refuse it by `name`."""
    header = stream.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise SnapshotError(f"{name} is damaged, or is not a hyperwatch snapshot")
    _, version, digest = _HEADER.unpack(header)
    if version > FORMAT:
        raise SnapshotError(
            f"{name} has the newer format {version}, and this release reads up to "
            f"{FORMAT}: upgrade hyperwatch"
        )
    with refusing(name):
        if version <= 1:
            body, manifest = _verified(stream.read(), digest), None
            document = format_1.read(body)
        else:
            (length,) = _LENGTH.unpack(stream.read(_LENGTH.size))
            manifest = msgspec.json.decode(_verified(stream.read(length), digest), type=Manifest)
            document = Document(
                manifest.kind,
                manifest.facts,
                _read(stream, manifest.facts_arrays, manifest.records),
            )
        if version < FORMAT:
            document = migrations.migrate(document, version)
        if document.kind != facts.__name__:
            raise OtherKind(f"{name} holds a {document.kind}, not a {facts.__name__}")
        found = decode(document.facts, document.arrays, facts)
        if manifest is None or (version, manifest.fingerprint) != (FORMAT, fingerprint):
            return Snapshot(found, None)
        arrays = _read(stream, manifest.cache_arrays, manifest.records)
    try:
        return Snapshot(found, decode(manifest.cache, arrays, cache))
    except msgspec.DecodeError as error:
        log.warning("%s: the model is fitted anew, as its cache cannot be read: %s", name, error)
        return Snapshot(found, None)


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turn all that stored state can cause, while it is read or checked, into `SnapshotError`."""
    try:
        yield
    except (HyperwatchError, OSError):
        raise
    except KeyError as missing:
        raise SnapshotError(f"{name} is damaged: it lacks {missing}") from None
    except Exception as error:
        raise SnapshotError(f"{name} is damaged: {error}") from error


def write(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """Write aside, sync and rename, so that `path` holds the old state or the new, never a part."""
    if path.exists() and not path.is_file():  # A rename would replace the device or pipe.
        with path.open("wb") as file:
            return file.writelines(pieces)
    handle, aside = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(handle)
        Path(aside).replace(path)
    finally:
        Path(aside).unlink(missing_ok=True)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _describe(array: NDArray[Any], records: dict[np.dtype[Any], int]) -> _Array:
    dtype = records.setdefault(array.dtype, len(records)) if array.dtype.names else array.dtype.str
    return _Array(dtype, list(array.shape), zlib.crc32(_bytes_of(array)))  # type: ignore[arg-type]


def _fields_of(record: np.dtype[Any]) -> Any:
    return [(name, record[name].base.str, record[name].shape) for name in record.names or ()]


def _verified(data: bytes, digest: bytes) -> bytes:
    if hashlib.sha256(data).digest() != digest:
        raise ValueError(_CUT)
    return data


def _read(stream: BufferedIOBase, described: list[_Array], records: list[_Fields]) -> Arrays:
    arrays, types = [], [np.dtype(list(fields)) for fields in records]
    for each in described:
        arrays.append(
            np.empty(each.shape, types[each.dtype] if isinstance(each.dtype, int) else each.dtype)
        )
        view = _bytes_of(arrays[-1])
        if stream.readinto(view) != len(view) or zlib.crc32(view) != each.crc32:
            raise ValueError(_CUT)
    return arrays
