"""Merges the partitions of a topic by their events' times, also across processes.

A backlog comes in long runs of one partition, and workers read theirs at different speeds. Either
would shuffle each host's past.
"""

import heapq
import math
import time
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

import msgspec

from hyperwatch.runtime.daemon.journal import Note, read_note
from hyperwatch.runtime.offsets import Offsets
from hyperwatch_connectors.framings.sparkplug.wire import Sending
from hyperwatch_connectors.kafka.cluster import KafkaProblem
from hyperwatch_connectors.kafka.reading import Position
from hyperwatch_connectors.kafka.writing import Record

LINGER_SECONDS = 0.2
"""A message waits this long for earlier ones that are still on their way to other partitions."""
LEAD_MS = 30_000
"""By how much of the events' time one worker may run ahead of another."""
_PATIENCE_SECONDS = 5.0
"""A partition that is behind, yet gives nothing for this long, no longer holds up the others."""
_TAKEOVER_SECONDS = 30.0
"""The same for a partition of another worker, which may have to be replaced first."""
_MOST_WAITING, _MOST_WAITING_BYTES = 50_000, 1 << 24
_AT_ONCE = 20_000

Order = tuple[float, float]
"""The time of a message's events and then the broker's, in milliseconds."""
_FIRST: Order = 0, 0


class Message(NamedTuple):
    """One message of the source, and what is to be written for it."""

    order: Order
    partition: int
    offset: int
    sent_ms: int
    size: int
    records: Sequence[Record]
    events: int
    others: int
    reject: str
    """The reason, if it has a record that cannot be read."""
    sending: Sending | None = None
    """Of a Sparkplug message."""

    @property
    def is_birth(self) -> bool:
        return self.sending is not None and self.sending.kind.endswith("BIRTH")


@dataclass
class Cursor:
    """One partition of the source."""

    fetched: int
    end: int
    """Where the partition was last known to end."""
    partitions: int
    """How many the topic had when this one was first read."""
    committed: Position | None = None
    messages: int = 0
    events: int = 0
    """How many messages have been copied, and how many events those held."""
    silent_seconds: float = 0.0
    """How long it has been behind and given nothing, while the reader had nothing else to do."""
    order: Order = _FIRST
    """Of the latest message."""
    size: int = 0
    waiting: deque[Message] = field(default_factory=deque)

    @property
    def next_offset(self) -> int:
        return self.waiting[0].offset if self.waiting else self.fetched

    @property
    def position(self) -> Position:
        next_ms = int((self.waiting[0].order if self.waiting else self.order)[0])
        note = Note(self.partitions, {}, self.messages, self.events, next_ms=next_ms)
        return Position(self.next_offset, msgspec.json.encode(note).decode())

    @property
    def lag(self) -> int:
        return max(self.end, self.fetched) - self.next_offset

    @property
    def fullness(self) -> float:
        return max(len(self.waiting) / _MOST_WAITING, self.size / _MOST_WAITING_BYTES)

    def place(self, order: Order | None) -> Order:
        """Return the next message's place, which is never before that of one that waits."""
        if order is not None:
            self.order = max(order, self.order) if self.waiting else order
        return self.order

    def add(self, message: Message) -> None:
        self.waiting.append(message)
        self.size += message.size
        self.fetched = message.offset + 1

    def pop(self) -> None:
        message = self.waiting.popleft()
        self.size -= message.size
        self.messages += 1
        self.events += message.events


def orders(times_ms: Sequence[int | None], sent_ms: Sequence[int]) -> list[Order | None]:
    """Place consecutive messages, given the time of each one's first event if it has any.

    A time in the future would hold up its partition. So an event counts as no later than the next
    one, than its own message, or than now.
    """
    now_ms, following = time.time_ns() // 10**6, math.inf
    found: list[Order | None] = []
    for own, sent in zip(reversed(times_ms), reversed(sent_ms), strict=True):
        if own is None:
            found.append(None)
        else:
            latest = sent if 0 < sent < now_ms else now_ms
            found.append((max(min(own, following, latest), 0), latest))
            following = own
    return found[::-1]


class Merge:
    """Works in rounds. Each gives out what was waiting when it began, and whatever is earlier.

    A round waits only for what the topic held at its start. So a partition whose clock is slow
    delays the rest by a moment, and not by its error.
    """

    def __init__(self, offsets: Offsets, topic: str) -> None:
        self._offsets, self._topic = offsets, topic
        self._last: Order | None = None
        self._began = self._ask_at = 0.0
        self._may_restart = False
        self._own_ends: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._stuck: dict[int, tuple[Position | None, float]] = {}

    def take(self, cursors: Mapping[int, Cursor], partitions: int) -> list[Message]:
        """Remove and return the messages that are due, from some of the topic's partitions."""
        now, queues = time.monotonic(), [one.waiting for one in cursors.values() if one.waiting]
        if not queues:
            self._last = None
            return []
        first = min(queue[0].order for queue in queues)
        is_over = self._last is None or first > self._last
        if self._last is None or is_over or self._leaves_out_birth(queues, self._last):
            self._may_restart = is_over
            self._last, self._began = max(queue[-1].order for queue in queues), now
            self._own_ends, self._ends = {}, {}
        if now - self._began < LINGER_SECONDS:
            return []
        limit = self._last
        for number, cursor in cursors.items():
            end = self._own_ends.setdefault(number, cursor.end)
            if cursor.fetched < end and cursor.silent_seconds < _PATIENCE_SECONDS:
                limit = min(limit, cursor.order)
        if first <= limit and len(cursors) < partitions and now >= self._ask_at:
            try:
                limit = min(limit, (self._reach(cursors, partitions, first[0], now), math.inf))
            except KafkaProblem:  # One partition may lack a leader while the rest work.
                self._ask_at = time.monotonic() + _TAKEOVER_SECONDS
        ordered = takewhile(lambda message: message.order <= limit, heapq.merge(*queues))
        due = list(islice(ordered, _AT_ONCE))
        for message in due:
            cursors[message.partition].pop()
        return due

    def _leaves_out_birth(self, queues: Iterable[deque[Message]], last: Order) -> bool:
        """A birth came too late for this round, which may hold its data. Restart it, but once."""
        if self._may_restart:
            for queue in (queue for queue in queues if queue[-1].sending):
                later = takewhile(lambda message: message.order > last, reversed(queue))
                if any(message.is_birth for message in later):
                    return True
        return False

    def _reach(self, own: Collection[int], partitions: int, first_ms: float, now: float) -> float:
        """Return the time up to which the other workers let this one go."""
        self._ends = self._ends or self._offsets.ends(self._topic, partitions)
        positions, reach = self._offsets.committed(self._topic, partitions), math.inf
        for number, end in self._ends.items():
            position = positions.get(number)
            if number in own or (position.offset if position else 0) >= end:
                continue
            note = position and read_note(position.note)
            allowed = note.next_ms + LEAD_MS if note and note.next_ms is not None else -math.inf
            if allowed < first_ms:
                if number not in self._stuck or self._stuck[number][0] != position:
                    self._stuck[number] = position, now
                if now - self._stuck[number][1] > _TAKEOVER_SECONDS:
                    continue
            reach = min(reach, allowed)
        return reach
