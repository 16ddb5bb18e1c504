"""Copies a topic with each message keyed by its entity, so that one host meets one model."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

from hyperwatch.config import Config
from hyperwatch.errors import ConfigError
from hyperwatch.runtime.daemon.journal import read_note
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch.runtime.merge import Cursor, Merge, Message, orders
from hyperwatch.runtime.offsets import Offsets
from hyperwatch.runtime.sparkplug import by_node, in_sent_order
from hyperwatch_connectors.errors import RegistryAway, Reject
from hyperwatch_connectors.events import NO_TIME, Events, key_positions
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.group import Group
from hyperwatch_connectors.kafka.reading import READ_BYTES, Position, Reader, Run, Scanner
from hyperwatch_connectors.kafka.retention import copy_settings, kept_ms
from hyperwatch_connectors.kafka.writing import Record, Transactions
from hyperwatch_connectors.messages import Decoder

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
_BATCH, _BATCH_SECONDS = 10_000, 0.05
_BUSY_SECONDS = 0.2
"""The least time between two commits, while there is more to read."""
_LONGEST_TURN_SECONDS = 0.25
"""A longer one was a stall of this process, and says nothing of a partition's silence."""
_COUNT_SECONDS = 5.0
_LARGEST_MESSAGE = 1 << 26


@dataclass(slots=True)
class Content:
    """What the feed finds in one message."""

    rows: list[tuple[Events, int]] = field(default_factory=list)
    reject: Reject | None = None
    others: int = 0

    @property
    def time_ms(self) -> int | None:
        if not self.rows:
            return None
        events, row = self.rows[0]
        time_ns = events.times.item(row)
        return 2**63 if time_ns == NO_TIME else time_ns // 10**6


class Rekeyer:
    """Copies and offsets commit in one transaction, so each message is copied exactly once."""

    def __init__(
        self,
        config: Config,
        target: str,
        group: str,
        partitions: int | None = None,
        member: str = "0",
    ) -> None:
        kafka = config.kafka
        self._source, self._target, self._name = Names.of(kafka).topic, target, group
        self._from_latest, self._partitions = kafka.start == "latest", partitions
        self._decoder = Decoder(config.input)
        cluster = Cluster(
            kafka.brokers, {"message.max.bytes": _LARGEST_MESSAGE, **kafka.properties}
        )
        self._admin, self._group = Admin(cluster), Group(cluster, group, member)
        self._reader, self._scanner = Reader(cluster, group), Scanner(cluster, group)
        self._transactions = Transactions(cluster, group)
        self._offsets = Offsets(cluster, self._admin, group)
        self._merge = Merge(self._offsets, self._source)
        self._cursors: dict[int, Cursor] = {}
        self._claimed: set[int] = set()
        self._width = self._count = self._newest_ms = 0
        self._counted_at = self._committed_at = self._turned_at = 0.0
        self._kept_ms = math.inf
        self._said = ""
        self._has_seen_mixed = False

    @classmethod
    def alone(cls, config: Config, target: str, partitions: int | None) -> Self:
        """Return one that is no part of a daemon."""
        feed = config.input.load_feed()
        if not (feed.entity or feed.machine_in_tag):
            raise ConfigError("give --feed: a preset, or a feed file that names the entity")
        if target == config.kafka.topic:
            raise ConfigError("--to must name another topic than --topic")
        # Never kafka.group: `run` may share the config, and must not share the group.
        return cls(config, target, f"hyperwatch.{target}.rekey", partitions)

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. Whatever is away is waited for."""
        while not stop.is_set():
            try:
                if problem := self._group.poll():
                    raise problem
                self._turn(_BATCH, _BATCH_SECONDS)
            except (KafkaProblem, RegistryAway) as problem:
                if str(problem) != self._said:
                    log.warning("%s; trying again", problem)
                self._start_again(problem)
                stop.wait(RETRY_SECONDS)
        self.close()

    def close(self) -> None:
        # Leaving the group uses the reader.
        for client in self._group, self._reader, self._scanner, self._offsets:
            client.close()

    def _start_again(self, problem: Exception) -> None:
        self._said, owned = str(problem), list(self._claimed)
        self._release(owned)
        self._claim(owned)

    def _turn(self, batch: int, seconds: float) -> bool:
        """Read a batch, and copy what is due. Return whether there is more to read."""
        if not self._width:
            self._width = self._prepare_target()
            self._group.join(self._source, self._claim, self._release, self._release)
            self._said = ""
        if not self._transactions.is_open:
            self._transactions.open()  # After this, the committed offsets are the truth.
        if time.monotonic() - self._counted_at > _COUNT_SECONDS:
            self._count, self._counted_at = self._admin.partitions(self._source), time.monotonic()
        if self._decoder.sparkplug:  # One member copies all, or data could overtake its birth.
            ours = set(range(self._count)) if 0 in self._claimed else set()
            self._release(self._claimed - ours)
            self._claimed = ours
        if unknown := self._claimed - self._cursors.keys():
            self._cursors[min(unknown)] = self._resume(min(unknown))
            return True
        self._follow()
        runs, problem = self._reader.read(batch, seconds)
        if problem:
            raise problem
        for run in runs:
            self._take(run, self._cursors[run.partition])
        values, now = [value for run in runs for value in run.values], time.monotonic()
        is_busy = 2 * len(values) > batch or sum(map(len, filter(None, values))) >= READ_BYTES
        idle = 0 if is_busy else min(now - self._turned_at, _LONGEST_TURN_SECONDS)
        self._turned_at = now
        for number, cursor in self._cursors.items():
            if cursor.fetched < cursor.end and (self._source, number) in self._reader.following:
                cursor.silent_seconds += idle
            cursor.end = max(cursor.end, self._reader.end(self._source, number))
        if not is_busy or now - self._committed_at >= _BUSY_SECONDS:
            self._commit()
        return is_busy

    def _prepare_target(self) -> int:
        admin = self._admin
        admin.reach(self._source)
        if not (count := admin.partitions(self._source)):
            raise KafkaProblem(f"the topic {self._source} does not exist")
        if not admin.partitions(self._target):
            wanted = self._partitions or count
            settings = copy_settings(admin.settings(self._source), count / wanted)
            admin.create(self._target, wanted, {}, settings)
        if not (width := admin.partitions(self._target)):
            raise KafkaProblem(f"the topic {self._target} is not there yet")
        if self._partitions not in (None, width):
            raise ConfigError(f"{self._target} has {width} partitions, not {self._partitions}")
        self._kept_ms = self._shorter_retention()
        return width

    def _shorter_retention(self) -> float:
        """Return how long the copy keeps a message, if the source may keep it longer."""
        source, copy = map(self._retention, (self._source, self._target))
        return copy if copy < source else math.inf

    def _retention(self, topic: str) -> float:
        try:
            return kept_ms(self._admin.settings(topic))
        except KafkaProblem as problem:
            self._admin.reach(self._source)  # If Kafka went away, that is the cause.
            if not self._width:
                advice = f"make sure that {self._target} keeps messages as long as {self._source}"
                log.warning("%s; %s", problem, advice)
            return math.inf

    def _check_age(self, newest_ms: int) -> None:
        """Wait rather than copy what Kafka would delete at once, as it goes by messages' times."""
        self._newest_ms = max(self._newest_ms, newest_ms)
        if self._newest_ms > 0 and time.time() * 1000 - self._newest_ms > self._kept_ms:
            self._kept_ms = self._shorter_retention()  # It may have been raised.
            raise KafkaProblem(
                f"{self._target} would delete the next messages of {self._source} at once, as they "
                f"are older than its retention.ms; raise that to the source's"
            )

    def _claim(self, numbers: Iterable[int]) -> None:
        self._claimed.update(numbers)
        self._counted_at = -math.inf

    def _release(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._claimed.discard(number)
            self._cursors.pop(number, None)
            self._reader.drop(self._source, number)

    def _follow(self) -> None:
        for number, cursor in self._cursors.items():
            if cursor.fullness >= 1:
                self._reader.drop(self._source, number)
            elif cursor.fullness < 0.5 and (self._source, number) not in self._reader.following:
                self._reader.follow(self._source, number, cursor.fetched)

    def _resume(self, number: int) -> Cursor:
        positions = self._scanner.committed(self._source, max(self._count, number + 1))
        span = self._admin.span(self._source, number)
        notes = {n: note for n, at in positions.items() if (note := read_note(at.note))}
        offset = self._last_offset(number, span, positions.get(number))
        if offset is None:
            was_added = any(note.partitions <= number for note in notes.values())
            offset = span.stop if self._from_latest and not was_added else span.start
        elif not span.start <= offset <= span.stop:
            log.error("%s:%d no longer has offset %d", self._source, number, offset)
            offset = span.start
        if not self._said:
            log.info(
                "%s:%d: copying to %s from offset %d", self._source, number, self._target, offset
            )
        cursor = Cursor(offset, span.stop, self._count)
        if note := notes.get(number):
            cursor.partitions = note.partitions
            # Where nothing was counted, the topic is taken to have given events before.
            cursor.messages = note.messages or 0
            cursor.events = 1 if note.messages is None else note.events
        return cursor

    def _last_offset(self, number: int, span: range, committed: Position | None) -> int | None:
        """Return where the copy of a partition stands, unless it has yet to begin."""
        return None if committed is None else committed.offset

    def _take(self, run: Run, cursor: Cursor) -> None:
        if self._decoder.sparkplug:
            messages = by_node(run, cursor, self._target, self._width, time.time_ns() // 10**6)
        else:
            messages = self._by_entity(run, cursor)
        for message in messages:
            cursor.add(message)
        cursor.fetched = max(cursor.fetched, run.end or 0)
        cursor.silent_seconds = 0

    def _by_entity(self, run: Run, cursor: Cursor) -> Iterator[Message]:
        contents = self._contents(run)
        places = orders([content.time_ms for content in contents], run.times_ms)
        for row, (content, order) in enumerate(zip(contents, places, strict=True)):
            yield Message(
                cursor.place(order),
                run.partition,
                run.offsets[row],
                run.times_ms[row],
                len(run.values[row] or b""),
                self._records(run, row, content),
                len(content.rows),
                content.others,
                content.reject.reason.value if content.reject else "",
            )

    def _contents(self, run: Run) -> list[Content]:
        contents = {offset: Content() for offset in run.offsets}
        start = 0
        for batch in self._decoder.decode_batches(run.values, run.offsets, run.times_ns().tolist()):
            others = 0
            for decoded in batch.runs:
                others += decoded.skipped.total()
                for row, offset in enumerate(key_positions(decoded.events.keys).tolist()):
                    contents[offset].rows.append((decoded.events, row))
                for reject in decoded.rejects:
                    contents[reject.position].reject = reject
            # The feed counts other records by the batch. Each message of nothing else had one.
            for offset in run.offsets[start : (start := start + batch.messages)]:
                content = contents[offset]
                content.others = bool(others and not (content.rows or content.reject))
                others -= content.others
            content.others += others
        return list(contents.values())

    def _records(self, run: Run, row: int, content: Content) -> list[Record]:
        """Return what to write for one message of a run."""
        entities = [events.entities[at] for events, at in content.rows if events.entities]
        if not self._has_seen_mixed and len(set(entities)) > 1:
            self._has_seen_mixed = True
            log.warning(
                "%s:%d:%d holds several entities; such messages are keyed by their first",
                run.topic,
                run.partition,
                run.offsets[row],
            )
        # What has no entity is still copied, for the daemon to count or reject.
        key, partition = (entities[0], -1) if entities else ("", run.partition % self._width)
        return [
            Record(self._target, key, run.values[row], partition, (), max(run.times_ms[row], 0))
        ]

    def _commit(self) -> None:
        due = self._merge.take(self._cursors, self._count)
        if self._decoder.sparkplug:
            due = in_sent_order(due)
        if due:
            self._check_age(max(message.sent_ms for message in due))
        positions = {number: cursor.position for number, cursor in self._cursors.items()}
        if moved := {n: at for n, at in positions.items() if at != self._cursors[n].committed}:
            self._write(due, moved)
            for number, position in moved.items():
                self._cursors[number].committed = position
            self._said, self._committed_at = "", time.monotonic()

    def _write(
        self, due: Sequence[Message], moved: Mapping[int, Position], more: Iterable[Record] = ()
    ) -> None:
        records = chain(*(message.records for message in due), more)
        self._transactions.commit(records, self._source, moved, self._group)
