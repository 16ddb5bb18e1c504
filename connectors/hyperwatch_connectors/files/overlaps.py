"""Records that several files share, as overlapping exports and rotated logs do, are read once."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.files.batches import Chunk
from hyperwatch_connectors.files.digests import digests, mixed
from hyperwatch_connectors.files.order import FILE_ROW

DUPLICATE = "duplicate"
MEMORY = 1 << 16
"""A record is remembered for at least so many events, and at most twice as many."""
OPENING, LOOKAHEAD = 8, 4096
"""Plain events are shared if a file's first so many are all in another, within so many events."""


class _Place(NamedTuple):
    file: str
    row: int
    """How many events of that file came before it."""


class _Twin(NamedTuple):
    position: int
    file: str
    others: list[str]
    """The files that have already given this event."""


def without_shared(chunks: Iterable[Chunk], is_plain: bool) -> Iterator[Chunk]:
    """Drop each event of a merged stream whose time and fields another file has already given.

    A repeat within one file stays. A flow, or a machine's reading, cannot happen twice at one
    time. Plain events can, so their files must also be seen to overlap.
    """
    memory, delay = _Memory(), LOOKAHEAD if is_plain else 0
    held: deque[tuple[Chunk, int, list[_Twin]]] = deque()

    def release() -> Chunk:
        chunk, first, twins = held.popleft()
        if is_plain:
            twins = [twin for twin in twins if memory.have_overlapped(twin)]
        return _without(chunk, [twin.position - first for twin in twins])

    for chunk in chunks:
        if not len(chunk.events):
            yield chunk
            continue
        held.append((chunk, memory.seen, memory.take(chunk)))
        while held and held[0][1] + len(held[0][0].events) + delay <= memory.seen:
            yield release()
    while held:
        yield release()


class _Memory:
    def __init__(self) -> None:
        self.seen = 0
        self._rows: dict[str, int] = defaultdict(int)
        self._new: dict[int, tuple[str, int] | dict[str, list[_Place]]] = {}
        self._old = self._new.copy()
        """By an event's digest, its one place, or its places in each file."""
        self._openings: Counter[tuple[str, str]] = Counter()
        self._overlaps: dict[frozenset[str], int] = {}
        """Where each pair of files was found to overlap."""

    def take(self, chunk: Chunk) -> list[_Twin]:
        """Return the events that another file has given as often as their own."""
        events, twins = chunk.events, []
        codes = (digests(events) ^ mixed(events.times)).tolist()
        places = zip(codes, events.ids[FILE_ROW], (events.times != NO_TIME).tolist(), strict=True)
        for position, (code, place, is_timed) in enumerate(places, self.seen):
            if not position % MEMORY:
                self._old, self._new = self._new, {}
            file = (place or "").rpartition(":")[0]
            self._rows[file] = (row := self._rows[file]) + 1
            if not is_timed:
                continue
            if (known := self._new.get(code) or self._old.get(code)) is None:
                self._new[code] = file, row
                continue
            rows = {known[0]: [_Place(*known)]} if isinstance(known, tuple) else known
            self._new[code] = rows
            if others := _earlier(rows, own := _Place(file, row)):
                twins.append(_Twin(position, file, [other.file for other in others]))
                self._note(position, own, others)
        self.seen += len(events)
        return twins

    def have_overlapped(self, twin: _Twin) -> bool:
        found = (self._overlaps.get(frozenset((twin.file, other))) for other in twin.others)
        return any(at is not None and at <= twin.position + LOOKAHEAD for at in found)

    def _note(self, position: int, own: _Place, others: list[_Place]) -> None:
        pairs = [(own.file, other.file) for other in others if own.row < OPENING]
        for pair in pairs + [(other.file, own.file) for other in others if other.row < OPENING]:
            self._openings[pair] += 1
            if self._openings[pair] == OPENING:
                self._overlaps.setdefault(frozenset(pair), position)


def _earlier(rows: dict[str, list[_Place]], place: _Place) -> list[_Place]:
    """Add the nth of like events in one file, and return the nth in each other."""
    nth = len(own := rows.setdefault(place.file, []))
    others = [places[nth] for places in rows.values() if len(places) > nth]
    own.append(place)
    return others


def _without(chunk: Chunk, rows: list[int]) -> Chunk:
    if not rows:
        return chunk
    kept = np.delete(np.arange(len(chunk.events)), rows)
    truth = None if chunk.truth is None else chunk.truth[kept]
    skipped = chunk.skipped + Counter({DUPLICATE: len(rows)})
    return replace(chunk, events=chunk.events.take(kept), truth=truth, skipped=skipped)
