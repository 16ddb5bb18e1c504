"""Saved state: named plain arrays in a NumPy archive, with a format version and a checksum."""

import hashlib
import io
import os
import struct
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.errors import SnapshotError

Arrays = dict[str, NDArray[Any]]
T = TypeVar("T")

FORMAT_VERSION = 1
_MAGIC = b"HYPERWATCH"
_HEADER = struct.Struct(f">{len(_MAGIC)}sH32s")  # magic, format version, SHA-256 of the archive


def dumps(arrays: Arrays) -> bytes:
    """Return the header and the archive."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **arrays)
    body = archive.getbuffer()
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(body).digest()) + body


def loads(data: bytes, name: str) -> Arrays:
    """Return the arrays in `data`, or refuse it by `name`."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise SnapshotError(f"{name} is damaged, or is not a hyperwatch snapshot")
    _, version, digest = _HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise SnapshotError(
            f"{name} has the newer format {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade hyperwatch"
        )
    body = data[_HEADER.size :]
    if version < 1 or hashlib.sha256(body).digest() != digest:
        raise SnapshotError(f"{name} is damaged: it is cut short or its checksum is wrong")
    with np.load(io.BytesIO(body), allow_pickle=False) as archive:
        return dict(archive)


def write(path: Path, arrays: Arrays) -> None:
    """Write aside, sync and rename, so that `path` holds the old state or the new, never a part."""
    handle, aside = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(dumps(arrays))
            file.flush()
            os.fsync(handle)
        Path(aside).replace(path)
    finally:
        Path(aside).unlink(missing_ok=True)


def read(path: Path) -> Arrays:
    """Return the arrays in a file that `write` made."""
    return loads(path.read_bytes(), str(path))


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """Put one part's arrays under its name."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def part(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """Undo `nest`."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def pack(value: object) -> NDArray[np.uint8]:
    """Hold names, settings and other small data as an array of JSON bytes."""
    return np.frombuffer(msgspec.json.encode(value), np.uint8)


def unpack(array: NDArray[np.uint8], kind: type[T]) -> T:
    """Undo `pack`."""
    return msgspec.json.decode(array.tobytes(), type=kind)
