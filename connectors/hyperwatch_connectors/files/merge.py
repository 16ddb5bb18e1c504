"""Streams of events merged by time. Each keeps its own order, so a late row stays late."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hyperwatch_connectors.events import NO_TIME, joined
from hyperwatch_connectors.files.batches import BATCH_ROWS, BATCH_VALUES, Chunk
from hyperwatch_connectors.files.spool import spooled

MAX_OPEN = 16
"""Where more streams overlap, those that have not begun are sorted on disk."""
_REACH = 4
_NEVER = np.iinfo(np.int64).max

Times = NDArray[np.int64]
Timed = tuple[Chunk, Times]


class Stream(NamedTuple):
    start: int
    """The time at which it is opened."""
    read: Callable[[], Iterator[Chunk]]


def steadied(chunks: Iterable[Chunk]) -> Iterator[Timed]:
    """Give each event the median stamp of the nine around it, which in order is its own.

    So a few wrong times hold no stream back. Chunks without events may overtake the others.
    """
    before = np.full(_REACH, NO_TIME)
    held: Chunk | None = None
    for chunk in chain(chunks, [None]):
        if chunk is not None and not len(chunk.events):
            yield chunk, chunk.events.times
            continue
        if held is not None:
            stamps = np.concatenate([before, _stamps(held), _after(chunk)])
            yield held, np.sort(sliding_window_view(stamps, 2 * _REACH + 1))[:, _REACH]
            before = stamps[-2 * _REACH : -_REACH]
        held = chunk


def _stamps(chunk: Chunk) -> Times:
    assert chunk.events.stamps is not None
    return chunk.events.stamps


def _after(chunk: Chunk | None) -> Times:
    end = np.full(_REACH, _NEVER)
    return end if chunk is None else np.append(_stamps(chunk)[:_REACH], end)[:_REACH]


def merged(streams: Iterable[Stream]) -> Iterator[Chunk]:
    """Of events at one time, those of the stream that starts first come first. Keys are kept."""
    waiting = deque(enumerate(sorted(streams, key=lambda stream: stream.start)))
    cursors: list[_Cursor] = []
    while waiting or cursors:
        # Nothing that is still unread can come before this.
        ends = [(int(cursor.times[-1]), cursor.rank) for cursor in cursors]
        limit = min(ends + [(stream.start, rank) for rank, stream in islice(waiting, 1)])
        yield from _interleaved([cursor.take(*limit) for cursor in cursors])
        for cursor in cursors:
            yield from cursor.fill()
        cursors = [cursor for cursor in cursors if len(cursor.times)]
        if waiting and limit[1] == waiting[0][0]:
            if len(cursors) < MAX_OPEN:
                timed = _rising(waiting.popleft()[1])
            else:
                timed = _from_disk(list(waiting))
                waiting.clear()
            yield from (cursor := _Cursor(limit[1], timed)).fill()
            if len(cursor.times):
                cursors.append(cursor)


def _rising(stream: Stream) -> Iterator[Timed]:
    latest = stream.start
    for chunk, times in steadied(stream.read()):
        rising = np.maximum.accumulate(np.append(latest, times))
        latest = int(rising[-1])
        yield chunk, rising[1:]


def _from_disk(streams: Iterable[tuple[int, Stream]]) -> Iterator[Timed]:
    with spooled() as spool:
        for rank, stream in streams:
            for chunk, times in _rising(stream):
                spool.add(chunk, times.tolist(), repeat(rank))
                yield chunk.without_events(), times[:0]
        yield from spool.chunks()


class _Cursor:
    """The events of one stream that have been read and not yet merged."""

    def __init__(self, rank: int, timed: Iterator[Timed]) -> None:
        self.rank, self._timed = rank, timed
        self.times: Times = np.empty(0, np.int64)

    def fill(self) -> Iterator[Chunk]:
        """Read on to the next events or the end, handing on the rejects and counts."""
        while not len(self.times) and (found := next(self._timed, None)):
            self._chunk, self.times = found
            yield self._chunk.without_events()

    def take(self, time: int, rank: int) -> Timed:
        side: Literal["left", "right"] = "right" if self.rank <= rank else "left"
        count = int(self.times.searchsorted(time, side))
        taken = _rows(self._chunk, slice(count)), self.times[:count]
        self._chunk, self.times = _rows(self._chunk, slice(count, None)), self.times[count:]
        return taken


def _rows(chunk: Chunk, rows: slice) -> Chunk:
    truth = None if chunk.truth is None else chunk.truth[rows]
    return Chunk(chunk.events[rows], [], truth, chunk.progress, Counter())


def _interleaved(parts: list[Timed]) -> Iterator[Chunk]:
    """In pieces that stay small, though each part may bring fields of its own."""
    chunks = [chunk for chunk, times in parts if len(times)]
    if len(chunks) < 2:
        yield from chunks
        return
    order = np.concatenate([times for _, times in parts]).argsort(kind="stable")
    origins = np.repeat(range(len(chunks)), [len(chunk.events) for chunk in chunks])[order]
    names = {name for c in chunks for name in chain(c.events.names, c.events.texts, c.events.ids)}
    size = min(BATCH_ROWS, 1 + BATCH_VALUES // max(len(names), 1))
    done = np.zeros(len(chunks), np.intp)
    for start in range(0, len(origins), size):
        piece = origins[start : start + size]
        spans = map(slice, done, done := done + np.bincount(piece, minlength=len(chunks)))
        some = [part for part in map(_rows, chunks, spans) if len(part.events)]
        rows = piece.argsort(kind="stable").argsort()
        truths = [part.truth for part in some if part.truth is not None]
        yield replace(
            some[0],
            events=joined([part.events for part in some]).take(rows),
            truth=np.concatenate(truths)[rows] if truths else None,
        )
