"""A partition's state as named blobs in the compacted state topic.

    head                  where the partition stands; written by every transaction
    snapshot/0, /1        the two latest models, which take turns
    snapshot/0/births     with Sparkplug, the births up to that snapshot
    part/NAME             what the pipeline keeps beside its model, such as an open episode
    request/NAME          a verdict request that cannot be answered yet
    copied/PARTITION      how far a partition of the input has been repartitioned

A record's key is `GROUP/TOPIC/NAME#CHUNK`. Keys are reused or deleted, so compaction bounds the
topic. Reuse is safe since all chunks of a blob are written in one transaction.
"""

import io
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import zip_longest
from typing import Any, Literal

import msgspec

from hyperwatch.runtime.daemon.topics import Names
from hyperwatch_connectors.kafka.writing import Record

CHUNK_BYTES = 512 * 1024


class Formats(msgspec.Struct):
    """The fields that the head of every release has."""

    format: int
    snapshot_format: int


class Mark(msgspec.Struct, frozen=True):
    """A point from which the model can be replayed."""

    offset: int
    verdicts: int
    """The model had learned the stored verdicts before this offset."""
    slot: Literal[0, 1] | None = None
    """Which snapshot holds the model. None stands for a new model."""


class Step(msgspec.Struct, frozen=True, array_like=True):
    """Before the event at `offset`, the model learned the stored verdicts up to `verdicts`."""

    offset: int
    verdicts: int


class Origin(msgspec.Struct, frozen=True):
    """The user's topic, as it was when a partition of its copy began."""

    topic_id: str
    """Verdicts bear this id and not the copy's, so that they hold for every group."""
    rewinds: int = 0
    """As in the head of the partition that was scored directly until then."""


class Head(Formats):
    """Where a partition stood at its latest commit."""

    topic_id: str
    offset: int
    """Everything that the earlier events gave rise to has been written."""
    marks: list[Mark]
    """The newest first."""
    steps: list[Step]
    """Since the oldest mark."""
    labels: dict[int, int]
    """The next offset of each partition of the label topic."""
    partitions: int
    """How many the input had when this one was first read."""
    alert_partition: int
    """Where its alerts go. This stays as it is when the alert topic grows."""
    rewinds: int = 0
    """How often it has gone back to read offsets a second time."""
    messages: int = 0
    events: int = 0
    unscored: int = 0
    """How many it has read so far, how many events those gave, and how many of them no score."""
    origin: Origin | None = None
    """Set in a partition of a copy."""


class Copied(msgspec.Struct, frozen=True):
    """Where the copy of a partition stands. The head of one that was scored reads as this too."""

    topic_id: str
    offset: int


def copied_name(partition: int) -> str:
    return f"copied/{partition}"


def read_copied(blob: bytes | None) -> Copied | None:
    try:
        return msgspec.json.decode(blob or b"", type=Copied)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


class Note(msgspec.Struct, frozen=True):
    """What a partition's owner tells the others, beside its committed offset."""

    partitions: int
    """As in `Head`."""
    answered: dict[int, int]
    """For each partition of the label topic, the offset of the first request still unanswered."""
    messages: int | None = None
    events: int = 0
    unscored: int = 0
    """As in `Head`. Release 0.1.0 did not count them."""
    next_ms: int | None = None
    """Of a partition that is copied: the time of the events that come next."""
    is_offline: bool | None = False
    """Whether all its Sparkplug nodes have died, and that has paged. None if it has no nodes."""
    nonce: str = ""
    """Differs for each commit, so a worker can tell whether the latest is its own."""


def read_note(text: str) -> Note | None:
    """Return the note, unless another tool wrote the offset."""
    try:
        return msgspec.json.decode(text, type=Note)
    except msgspec.DecodeError:
        return None


class Journal:
    """Turns blobs into records and back, and knows which keys are in use."""

    def __init__(self, names: Names, partition: int) -> None:
        self._topic, self._partition = names.state, partition
        self._prefix = f"{names.group}/{names.events}/"
        self._chunks: dict[str, int] = {}
        self._written: dict[str, bytes] = {}
        self._snapshots: dict[str, deque[bytes]] = {}

    def load(self, records: Iterable[tuple[bytes | None, bytes | None]]) -> dict[str, bytes]:
        """Return the latest blobs, snapshots aside, from the keys and values of a partition."""
        chunks: dict[str, dict[int, bytes]] = defaultdict(dict)
        for key, value in records:
            path, _, index = (key or b"").decode(errors="replace").rpartition("#")
            if not (path.startswith(self._prefix) and index.isdecimal()):
                continue
            name = path.removeprefix(self._prefix)
            if value is not None:
                chunks[name][int(index)] = value
            else:
                chunks[name].pop(int(index), None)
                if not chunks[name]:
                    del chunks[name]
        self._chunks = {name: max(found) + 1 for name, found in chunks.items()}
        ordered = {name: deque(c[i] for i in sorted(c)) for name, c in chunks.items()}
        self._snapshots = {n: c for n, c in ordered.items() if n.startswith("snapshot/")}
        self._written = {n: b"".join(c) for n, c in ordered.items() if n not in self._snapshots}
        return dict(self._written)

    def take_snapshots(self) -> list[io.BufferedReader]:
        """Hand over the two slots, as streams that free each chunk once it is read."""
        slots = (self._snapshots.pop(f"snapshot/{slot}", deque()) for slot in (0, 1))
        return [io.BufferedReader(_Chunks(chunks)) for chunks in slots]

    def take_births(self) -> list[bytes]:
        names = [f"snapshot/{slot}/births" for slot in (0, 1)]
        return [b"".join(self._snapshots.pop(name)) for name in names if name in self._snapshots]

    def update(self, blobs: Mapping[str, bytes]) -> list[Record]:
        """Return the records that make these the only blobs, snapshots aside."""
        changes = {n: blob for n, blob in blobs.items() if self._written.get(n) != blob}
        gone = self._written.keys() - blobs.keys()
        self._written = dict(blobs)
        records = [r for name in gone for r in self.write(name, None)]
        return records + [r for name, blob in changes.items() for r in self.write(name, [blob])]

    def copy(self) -> "Journal":
        """Return a journal to go back to, if the next records are not committed."""
        other = copy(self)
        other._chunks = dict(self._chunks)
        return other

    def retire(self, head: bytes) -> list[Record]:
        """Return the records that delete a partition's state, and leave this head."""
        names = [name for name in self._chunks if not name.startswith(("head", "copied/"))]
        return [*(r for name in names for r in self.write(name, None)), *self.write("head", [head])]

    def write(self, name: str, pieces: Iterable[bytes | memoryview] | None) -> Iterator[Record]:
        """Yield the records that replace or delete one blob, making each only when it is due."""
        chunks = () if pieces is None else _chunked(pieces)
        before = range(self._chunks.pop(name, 0))
        for index, (chunk, _) in enumerate(zip_longest(chunks, before)):
            if chunk is not None:
                self._chunks[name] = index + 1
            yield Record(self._topic, f"{self._prefix}{name}#{index}", chunk, self._partition)


def _chunked(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    chunk = bytearray()
    for each in pieces:
        piece = memoryview(each)
        while len(chunk) + len(piece) > CHUNK_BYTES:
            room = CHUNK_BYTES - len(chunk)
            yield bytes(chunk + piece[:room])
            chunk, piece = bytearray(), piece[room:]
        chunk += piece
    yield bytes(chunk)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: deque[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while self._chunks and not self._rest:
            self._rest = memoryview(self._chunks.popleft())
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def nest(folder: str, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    """Put blobs in a folder."""
    return {f"{folder}/{name}": blob for name, blob in blobs.items()}


def inside(folder: str, blobs: Mapping[str, bytes]) -> dict[str, bytes]:
    """Undo `nest`."""
    start = f"{folder}/"
    return {name.removeprefix(start): b for name, b in blobs.items() if name.startswith(start)}
