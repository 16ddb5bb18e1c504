"""One partition's pipeline and its place in the input. It has no sockets and no clock."""

import logging
import secrets
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from hyperwatch.engine.episodes.silence import Hearing
from hyperwatch.engine.episodes.unreadable import Intake
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest
from hyperwatch.errors import InputError
from hyperwatch.runtime.daemon import journal
from hyperwatch.runtime.daemon.births import dump_births
from hyperwatch.runtime.daemon.journal import Head, Journal, Mark, Note, Step
from hyperwatch.runtime.daemon.outbox import Outbox, Received, Tally
from hyperwatch.runtime.daemon.requests import Archive, Progress, Requests
from hyperwatch_connectors.events import Events, event_key
from hyperwatch_connectors.kafka.reading import Position, Run
from hyperwatch_connectors.kafka.writing import Record
from hyperwatch_connectors.messages import BATCH_RECORDS, Decoder

log = logging.getLogger(__name__)

MAX_STEPS = 500
"""More steps than this since the latest snapshot call for another, which keeps the head small."""
EVENT_BYTES = 4096
"""Towards a snapshot, input counts as at least one event for this many bytes."""
VERDICTS_AT_ONCE = 16


class Changes(NamedTuple):
    """One partition's share of a transaction."""

    records: Iterable[Record]
    """Those of a snapshot are made from the live model as they are taken."""
    position: Position
    tally: Tally


class _Sent(NamedTuple):
    """What undoes the changes that were handed over, until their fate is known."""

    position: Position
    records: list[Record]
    tally: Tally
    journal: Journal
    marks: list[Mark]
    steps: list[Step]
    unsaved_events: int
    is_seeded: bool


class Partition:
    """Replays from `head.marks[0]` to `head.offset` with its output muted, and then goes on live.

    `pipeline` holds the model as of that mark, and everything else as of the head.
    """

    def __init__(
        self,
        number: int,
        pipeline: Pipeline,
        head: Head,
        waiting: Mapping[str, bytes],
        state: Journal,
        outbox: Outbox,
    ) -> None:
        self.number = number
        self.pipeline = pipeline
        self.outbox = outbox
        pipeline.send_trends(outbox.trend)
        self.requests = Requests(number, pipeline, outbox, head.labels, waiting)
        self.offset = head.marks[0].offset
        """The next event to read."""
        self.verdicts = head.marks[0].verdicts
        """The next stored verdict to read."""
        self.at_end = False
        self.unsaved_events = 0
        """How much the next owner would have to replay. Other records count too."""
        self.needs_snapshot = False
        """Set if the marks no longer lead to this model, or there is none to fall back on."""
        self.is_seeded = False
        """Set while the model comes from a file or a former partition. Nothing is committed
        before its first snapshot, so no alert rests on a model that the next owner may lack."""
        self.committed: Position | None = None
        """The group's offset, as this partition found it or last committed it."""
        self.is_aborted = False
        """Set while it holds the changes of a failed commit. It should take in nothing more."""
        self.head = head
        self._sent: _Sent | None = None
        self._end = head.offset
        self._journal = state
        self._decoder = Decoder(pipeline.config.input)
        self.sparkplug = self._decoder.sparkplug
        self._due: deque[tuple[int, StoredVerdict, bool]] = deque()
        self._saved_at: float | None = None
        self._touched = True

    @property
    def is_live(self) -> bool:
        return self.offset >= self.head.offset and not self._due

    @property
    def is_learning(self) -> bool:
        """Whether verdicts must be learned before the next event. `learn_due` goes on with them."""
        return bool(self._due) and self._due[0][0] <= self.offset

    @property
    def unsaved_offsets(self) -> int:
        return self.offset - self.head.marks[0].offset

    @property
    def lag(self) -> int:
        return max(self._end - self.offset, 0)

    def read(self, run: Run, end: int, archive: Archive, now: float) -> None:
        """Take in the next batch of a run, from an input that now ends at `end`.

        Repeats are passed over, so offer the run again until it is before `offset`.
        """
        self._end, self.at_end = end, False  # These hold even if a schema cannot be had.
        self.learn_due()
        start = bisect_left(run.offsets, self.offset)
        if start < len(run.offsets):
            self._move_to(run.offsets[start])
            if self.is_learning:
                return
            stop = len(run.offsets)
            if not self.is_live:
                until = self._due[0][0] if self._due else self.head.offset
                stop = bisect_left(run.offsets, until)
            taken = self._score(run, slice(start, stop), archive, now)
            self._move_to(run.offsets[start + taken - 1] + 1)
        if not run.is_before(self.offset):
            return
        if run.end is not None and run.end > self.offset:
            self._move_to(run.end)
        self.at_end = run.end is not None or 0 <= end <= self.offset

    def learn(self, offset: int, stored: StoredVerdict | None) -> None:
        """Take in the next stored verdict: where the journal says it took effect, or else now."""
        if offset < self.verdicts:
            return
        self.verdicts = offset + 1
        steps = self.head.steps
        step = next((step for step in steps if offset < step.verdicts), None)
        is_new = step is None
        if step is None:
            step = Step(self.head.offset, offset + 1)
            if steps and steps[-1].offset == step.offset:
                steps.pop()
            steps.append(step)
            self._touched = True
        if stored is not None:
            self._due.append((step.offset, stored.seen_from(self.outbox.origin.topic_id), is_new))
            self.learn_due(1)

    def learn_due(self, most: int = VERDICTS_AT_ONCE) -> None:
        """Learn some of the verdicts whose place has been reached."""
        for _ in range(most):
            if not self.is_learning:
                return
            _, stored, is_new = self._due.popleft()
            try:
                self.outbox.tally.learned += self.pipeline.apply(stored) and is_new
            except InputError as error:
                log.error(
                    "%s: cannot learn the verdict %r: %s", self.pipeline.source, stored.id, error
                )
            self._touched |= is_new

    def admit(
        self, record: Received, request: VerdictRequest | InputError, archive: Archive
    ) -> None:
        """Take in the next record of the label topic, unless it was read before."""
        if record.offset >= self.requests.cursors.get(record.partition, 0):
            self.requests.admit(record, request, archive)
            self._touched = True

    def answer(self, archive: Archive, now: float) -> None:
        """Answer the verdict requests whose events have been read."""
        self._answer(event_key(self.offset), archive, now)

    def tick(self, now_ns: int, hearing: Hearing | None = None) -> None:
        """Let the pipeline act on the time. Its effects are journalled, so it is never replayed."""
        if self.is_live and self.at_end:
            for alert in self.pipeline.tick(now_ns):
                self.outbox.alert(alert, self.offset)
        if self.is_live and self.number == 0 and hearing is not None:
            for alert in self.pipeline.episodes.hear(hearing):
                self.outbox.alert(alert, self.offset)

    def count(self, intake: Intake, now_ns: int, since_ns: int) -> None:
        """Let the first partition's pipeline judge what the whole topic has given."""
        for alert in self.pipeline.episodes.count(intake, now_ns, since_ns):
            self.outbox.alert(alert, self.offset)

    def wants_snapshot(self, now: float) -> bool:
        """Tell whether the next transaction should save the model."""
        settings, mark = self.pipeline.config.daemon, self.head.marks[0]
        if self._saved_at is None:
            self._saved_at = now
        return self.is_live and (
            self.needs_snapshot
            or self.unsaved_events >= settings.snapshot_events
            or sum(step.verdicts > mark.verdicts for step in self.head.steps) > MAX_STEPS
            or (self.unsaved_offsets > 0 and now - self._saved_at >= settings.snapshot_seconds)
        )

    def changes(self, with_snapshot: bool = False) -> Changes | None:
        """Hand over all that is new. Next call `confirm`, or after a failure `resume`."""
        if not (self._touched or self.outbox.records or with_snapshot):
            return None
        if self.is_seeded and not with_snapshot:
            return None
        head, (records, tally) = self.head, self.outbox.empty()
        before = self._journal.copy(), head.marks, head.steps, self.unsaved_events, self.is_seeded
        self._touched = self.is_seeded = False
        tally.add_counts(self.pipeline.episodes.take_counts())
        snapshot = self._snapshot(tally) if with_snapshot else ()
        head.labels = self.requests.cursors
        state = self._journal.update(
            journal.nest("part", self.pipeline.export_parts())
            | journal.nest("request", self.requests.export())
            | {"head": msgspec.json.encode(head)}
        )
        counts = head.messages, head.events, head.unscored
        is_offline = self.sparkplug.is_offline() if self.sparkplug else False
        is_offline = is_offline and self.pipeline.episodes.has_death()
        answered, nonce = self.requests.answered(), secrets.token_hex(8)
        note = Note(head.partitions, answered, *counts, is_offline=is_offline, nonce=nonce)
        position = Position(head.offset, msgspec.json.encode(note).decode())
        self._sent = _Sent(position, records, tally, *before)
        return Changes(chain(snapshot, records, state), position, tally)

    def confirm(self) -> Tally:
        """Note that the changes were committed, and return their tally."""
        assert self._sent
        sent, self._sent = self._sent, None
        self.committed, self.is_aborted = sent.position, False
        return sent.tally

    def has_sent(self, position: Position | None) -> bool:
        """Tell whether the changes that are in doubt had this offset and note."""
        return self._sent is not None and self._sent.position == position

    def resume(self, position: Position | None) -> bool:
        """Go on after a break, if the group's offset shows that nobody else has committed since.

        Changes that are still in doubt were then aborted, and go into the next transaction.
        """
        sent, self._sent = self._sent, None
        if position != self.committed or (sent or self).is_seeded:
            return False
        if sent:
            self.outbox.records, self.outbox.tally = sent.records, sent.tally
            self.needs_snapshot |= sent.tally.snapshot_bytes > 0
            self.head.marks, self.head.steps = sent.marks, sent.steps
            self._journal, self.unsaved_events = sent.journal, sent.unsaved_events
            sent.tally.snapshot_bytes, self._touched, self.is_aborted = 0, True, True
        # As for a new owner, the break does not count as a silence of the feed.
        self.outbox.tally.add_counts(self.pipeline.episodes.take_counts())
        self.pipeline.restore_parts(self.pipeline.export_parts())
        self.at_end = False
        return True

    def retire(self) -> list[Record]:
        """Return the records that end the journal. Its head stays, so an older release stops."""
        head = msgspec.structs.replace(self.head, marks=[], steps=[])
        return self._journal.retire(msgspec.json.encode(head))

    def _snapshot(self, tally: Tally) -> Iterator[Record]:
        assert self.is_live
        head, newest = self.head, self.head.marks[0]
        slot: Literal[0, 1] = 1 if newest.slot == 0 else 0
        head.marks = [Mark(self.offset, self.verdicts, slot), newest]
        head.steps = [step for step in head.steps if step.verdicts > newest.verdicts]
        self.needs_snapshot, self._saved_at, self.unsaved_events = False, None, 0
        pieces = self.pipeline.dump()
        tally.snapshot_bytes = sum(map(len, pieces))
        births = dump_births(self.sparkplug, head.topic_id, self.offset)
        write = self._journal.write
        return chain(write(f"snapshot/{slot}", pieces), write(f"snapshot/{slot}/births", births))

    def _score(self, run: Run, rows: slice, archive: Archive, now: float) -> int:
        """Score the first batch of these messages, and return how many it has."""
        offsets, values, tally = run.offsets[rows], run.values[rows], self.outbox.tally
        sent = run.times_ns(rows)
        taken, runs = next(
            self._decoder.decode_batches(values, offsets, sent.tolist(), run.metadata[rows])
        )
        records = 0
        for decoded in runs:
            records += decoded.records
            for events in self._slices(decoded.events):
                self._process(events, offsets[taken - 1] + 1)
                self._answer(int(events.keys[-1]) + 1, archive, now)
            # In a copy of flows, the first hop has dealt with them.
            if self.is_live and (self.head.origin is None or self.sparkplug):
                tally.others += decoded.skipped.total()
                for reject in decoded.rejects:
                    value = values[bisect_left(offsets, reject.position)]
                    record = Received(run.topic, self.number, reject.position, value)
                    self.outbox.reject(record, reject.reason.value, reject.detail)
        size = sum(map(len, filter(None, values[:taken])))
        self.unsaved_events += max(records, size // EVENT_BYTES)
        if self.is_live:
            tally.sent_ms.append(sent[:taken] // 10**6)
            self.head.messages += taken
        return taken

    def _slices(self, events: Events) -> Iterator[Events]:
        """Cut events up, so that a waiting verdict is answered before its own leave the horizon."""
        size = min(BATCH_RECORDS, self.pipeline.models.horizon // 2)
        for start in range(0, len(events), size):
            yield events if len(events) <= size else events[start : start + size]

    def _process(self, events: Events, read: int) -> None:
        tally = self.outbox.tally
        if not self.is_live:
            self.pipeline.catch_up(events)
            tally.replayed += len(events)
            return
        processed = self.pipeline.process(events)
        owns = self.pipeline.share.owns  # Of an event's copies, the one with its source counts.
        counts = Counter(events.entities or ())
        tally.events += len(events) - sum(n for entity, n in counts.items() if not owns(entity))
        self.head.events += len(events)
        self.head.unscored += int(np.isnan(processed.score).sum())
        tally.scores.append(processed.score)
        tally.probabilities.append(processed.probability)
        for alert in processed.alerts:
            self.outbox.alert(alert, read)

    def _answer(self, next_key: int, archive: Archive, now: float) -> None:
        if self.is_live and (before := len(self.requests)):
            progress = Progress(next_key, self.at_end, self.pipeline.episodes.now_ns)
            self.requests.answer(progress, archive, now)
            self._touched |= len(self.requests) != before

    def _move_to(self, offset: int) -> None:
        self.offset = offset
        self.learn_due()
        if offset >= self.head.offset:
            self.head.offset = offset
            self._touched = True
