"""Exports that are newest first, or by tag or machine, put in order of time."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.events import NO_TIME, Events, event_key, split_key
from hyperwatch_connectors.files.batches import BATCH_ROWS, BATCH_VALUES, Chunk, UnreadableError

FILE_ROW = "file row"
"""Among the ids of a sorted file's events: where each stands in the file, as `17` or `17.2`."""

_ENOUGH = 50
_BLOCK = 9
"""Rows are judged by the median time of this many, so that a few wrong times do not count."""
_Value = TypeVar("_Value")


class _Event(msgspec.Struct, array_like=True, gc=False):
    key: int
    time: int
    stamp: int
    entity: str | None
    kind: str | None
    truth: float | None
    numbers: dict[str, float] = {}
    texts: dict[str, str] = {}
    ids: dict[str, str] = {}


def in_time_order(read: Callable[[], Iterator[Chunk]], of_machines: bool) -> Iterator[Chunk]:
    """Sort a file that is plainly in another order. Late rows are ordinary, and stay."""
    head, records, chunks = [], 0, read()
    for chunk in chunks:
        head.append(chunk)
        records += len(chunk.events) + len(chunk.rejects) + chunk.skipped.total()
        if records >= BATCH_ROWS:
            break
    times = np.concatenate([np.empty(0, np.int64), *map(_times, head)])
    chunks = chain(head, chunks)
    if len(times) < _ENOUGH:
        return chunks
    lag = len(times) // 4
    is_backward = bool((times[lag:] < times[:-lag]).mean() > 0.9)
    if is_backward or (of_machines and _starts_over(read())):
        return _sorted(chunks, is_backward)
    return chunks


def _times(chunk: Chunk) -> NDArray[np.int64]:
    times: NDArray[np.int64] = chunk.events.times[chunk.events.times != NO_TIME]
    return times


def _starts_over(chunks: Iterable[Chunk]) -> bool:
    """Whether many rows lie in the earlier half of the time that has been covered before them."""
    times = chain.from_iterable(_times(chunk).tolist() for chunk in chunks)
    first, latest, behind, count = None, NO_TIME, 0, 0
    while block := sorted(islice(times, _BLOCK)):
        time = block[len(block) // 2]
        first, latest = time if first is None else first, max(latest, time)
        behind += len(block) * (2 * time < first + latest)
        count += len(block)
        if behind >= max(_ENOUGH, count / 100):
            return True
    return False


def _sorted(chunks: Iterable[Chunk], is_backward: bool) -> Iterator[Chunk]:
    """SQLite sorts on disk, in a temporary file that has no name, so memory stays flat."""
    time, count, step = NO_TIME, 0, -1 if is_backward else 1
    try:
        with closing(sqlite3.connect("")) as store:
            store.execute("CREATE TABLE events (time, row, item, event)")
            for chunk in chunks:
                rows = []
                for event in _apart(chunk):
                    time = time if event.time == NO_TIME else event.time  # It keeps its place.
                    row, item = split_key(event.key)
                    rows.append((time, step * row, item, msgspec.msgpack.encode(event)))
                store.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
                count += len(rows)
                truth = None if chunk.truth is None else chunk.truth[:0]
                yield replace(
                    chunk, events=chunk.events[:0], truth=truth, progress=chunk.progress / 2
                )
            found = store.execute("SELECT event FROM events ORDER BY time, row, item")
            decode, done = msgspec.msgpack.Decoder(_Event).decode, 0
            for batch in _batches(_renumbered(decode(blob) for (blob,) in found)):
                done += len(batch)
                yield _together(batch, (1 + done / count) / 2)
    except sqlite3.Error as error:
        raise UnreadableError(f"it cannot be sorted by time in TMPDIR: {error}") from None


def _renumbered(events: Iterable[_Event]) -> Iterator[_Event]:
    """Keys must rise, so they count the rows in their new order."""
    position, before = -1, None
    for event in events:
        row, item = split_key(event.key)
        position, before = position + (row != before), row
        event.ids[FILE_ROW] = f"{row}.{item}" if item else str(row)
        event.key = event_key(position, item)
        yield event


def _batches(events: Iterable[_Event]) -> Iterator[list[_Event]]:
    batch: list[_Event] = []
    names: set[str] = set()
    for event in events:
        batch.append(event)
        names.update(event.numbers, event.texts, event.ids)
        if len(batch) == BATCH_ROWS or len(batch) * len(names) >= BATCH_VALUES:
            yield batch
            batch, names = [], set()
    if batch:
        yield batch


def _apart(chunk: Chunk) -> list[_Event]:
    events, nothing = chunk.events, [None] * len(chunk.events)
    assert events.stamps is not None
    each = list(
        map(
            _Event,
            events.keys.tolist(),
            events.times.tolist(),
            events.stamps.tolist(),
            events.entities or nothing,
            events.kinds or nothing,
            nothing if chunk.truth is None else chunk.truth.tolist(),
        )
    )
    rows, columns = np.nonzero(~np.isnan(events.numbers))
    numbers = events.numbers[rows, columns].tolist()
    for row, column, number in zip(rows.tolist(), columns.tolist(), numbers, strict=True):
        each[row].numbers[events.names[column]] = number
    for part in "texts", "ids":
        for name, texts in getattr(events, part).items():
            for event, text in zip(each, texts, strict=True):
                if text is not None:
                    getattr(event, part)[name] = text
    return each


def _together(batch: list[_Event], progress: float) -> Chunk:
    first, numbers = batch[0], _columns([event.numbers for event in batch])
    events = Events(
        np.array([event.key for event in batch], np.int64),
        np.array([event.time for event in batch], np.int64),
        tuple(numbers),
        np.array(list(numbers.values()), np.float64).reshape(len(numbers), len(batch)).T,
        _columns([event.texts for event in batch]),
        None if first.entity is None else [event.entity or "" for event in batch],
        np.array([event.stamp for event in batch], np.int64),
        None if first.kind is None else [event.kind or "" for event in batch],
        _columns([event.ids for event in batch]),
    )
    truth = None if first.truth is None else np.array([event.truth for event in batch])
    return Chunk(events, [], truth, progress, Counter())


def _columns(rows: Sequence[Mapping[str, _Value]]) -> dict[str, list[_Value | None]]:
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}
