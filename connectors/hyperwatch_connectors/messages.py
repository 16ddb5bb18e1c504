"""Kafka messages to events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import Reject
from hyperwatch_connectors.events import NO_TIME, Events, key_positions
from hyperwatch_connectors.feeds.roles import NO_DATA, Numbering, Roles
from hyperwatch_connectors.framings import Framed, Framer
from hyperwatch_connectors.framings.registry import Registry
from hyperwatch_connectors.records import Metadata
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader

BATCH_RECORDS = 1024


@dataclass(frozen=True)
class Decoded:
    """Consecutive events, and the records beside them that gave none."""

    events: Events
    rejects: list[Reject] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many records were of each other type."""

    @property
    def records(self) -> int:
        return len(self.events) + len(self.rejects) + self.skipped.total()


class Batch(NamedTuple):
    """Whole messages: at most `BATCH_RECORDS` records, and the rest of the last message."""

    messages: int
    runs: Iterator[Decoded]


class Decoder:
    """Reads each message by itself, so its events are the same in any batch.

    Only Sparkplug's also depend on the births before them, which `sparkplug` remembers.
    """

    def __init__(self, settings: InputSettings | None = None) -> None:
        settings = settings or InputSettings()
        feed = settings.load_feed()
        self._framer = Framer(feed, Registry(settings) if settings.registry else None)
        self.sparkplug = self._framer.sparkplug
        if self.sparkplug:  # It finds the machines in tags itself, as deaths need them too.
            feed = msgspec.structs.replace(feed, machine_in_tag="")
        self._roles = Roles(feed, TimeReader(settings))

    def decode_runs(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        fallback_times: Sequence[int] | None = None,
        metadata: Sequence[Metadata] = (),
    ) -> Iterator[Decoded]:
        """Read a batch in order, in memory proportional to its size.

        An ordinary batch gives one run. It is cut into several where records keep bringing new
        field names, since one table of them all would be mostly gaps. The last run has the
        batch's rejects, at most one for each message, and its counts.

        Parameters
        ----------
        positions
            The offset of each message, rising.
        fallback_times
            Nanoseconds since the epoch, for the `stamps` of events with no time of their own, and
            to tell apart the two hours of one name as the clocks go back.
        metadata
            Of each message. Only Sparkplug needs it.

        Raises
        ------
        RegistryAway
            Before the first run. Nothing was read, so the same batch can be tried again.
        """
        framed = self._framer.frame(payloads, positions, metadata=metadata)
        yield from self._runs(framed, positions, fallback_times)

    def decode_batches(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        fallback_times: Sequence[int] | None = None,
        metadata: Sequence[Metadata] = (),
    ) -> Iterator[Batch]:
        """As `decode_runs`, a batch at a time, as one message may hold thousands of records."""
        start = 0
        while start < len(payloads):
            rows = slice(start, start + BATCH_RECORDS)
            framed = self._framer.frame(
                payloads[rows], positions[rows], BATCH_RECORDS, metadata[rows]
            )
            times = None if fallback_times is None else fallback_times[rows]
            yield Batch(framed.messages, self._runs(framed, positions[rows], times))
            start += framed.messages

    def _runs(
        self, framed: Framed, positions: Sequence[int], fallback_times: Sequence[int] | None
    ) -> Iterator[Decoded]:
        rejects = [error.reject(position) for position, error in framed.errors]
        skipped, numbering = +Counter({NO_DATA: framed.empty}), Numbering()
        held = None
        for table in framed.tables:
            sorting = self._roles.sort(table, numbering)
            for events, rows in sorting.runs:
                if held is not None:
                    yield Decoded(held)
                held = _stamped(events, positions, fallback_times, sorting.repeats[rows])
            rejects += [error.reject(table.positions[r]) for r, error in sorting.errors.items()]
            skipped += sorting.skipped
        assert held is not None
        yield Decoded(held, _one_for_each_message(rejects), skipped)


def _stamped(
    events: Events, positions: Sequence[int], sent: Sequence[int] | None, shifts: NDArray[np.int64]
) -> Events:
    """Let the time of each message date its events that have none, or a local one that repeats."""
    times, is_timed = events.times, events.times != NO_TIME
    if sent is None or (is_timed.all() and not shifts.any()):
        return replace(events, stamps=times)
    own = np.asarray(sent, np.int64)[np.searchsorted(positions, key_positions(events.keys))]
    # One that was sent much later, as in a backfill, does not show which is meant.
    times = times + shifts * (abs(own - times - shifts) < shifts // 2)
    return replace(events, times=times, stamps=np.where(is_timed, times, own))


def _one_for_each_message(rejects: list[Reject]) -> list[Reject]:
    """A reject carries a copy of its message, which must not be repeated for each bad record."""
    merged = []
    rejects.sort(key=attrgetter("position", "detail"))
    for _, group in groupby(rejects, attrgetter("position")):
        first, *more = group
        also = f" (and {len(more):,} more records of this message)" if more else ""
        merged.append(replace(first, detail=first.detail + also))
    return merged
