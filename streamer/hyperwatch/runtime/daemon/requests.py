"""Answers the verdict requests of one partition: each is stored or rejected, never dropped."""

import logging
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import msgspec

from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.ids import Place
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest, decode_request, resolve_alert
from hyperwatch.errors import InputError, UnknownEventError
from hyperwatch.runtime.daemon.outbox import Outbox, Received
from hyperwatch_connectors.events import split_key
from hyperwatch_connectors.kafka.cluster import KafkaProblem

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
EVENT_GRACE = 60.0
"""Seconds for which a request waits for an event that is not in the topic."""
RANGE_GRACE = 2.0
"""Seconds for which a time range waits for events that were sent just before the request."""
_RETRY_SECONDS = 2.0


class Archive(Protocol):
    """Searches of Kafka that take too long for the main loop."""

    def find_alert(
        self, partition: int, first: Place, topic_id: str, rewinds: int
    ) -> Future[Alert | None]:
        """In a partition of the alert topic, find the latest record of an episode."""

    def stored_elsewhere(self, request: Received) -> Future[bool | None]:
        """Tell whether another partition stored a verdict for a request. None: too soon to tell."""

    def is_source(self, source: str) -> bool:
        """Tell whether a name is that of one of the partitions that are scored."""


class Progress(NamedTuple):
    """How far a partition has read."""

    next_key: int
    """The events with lesser keys have been scored."""
    at_end: bool
    clock_ns: int
    """The time of its latest events."""


@dataclass
class _Waiting:
    record: Received
    request: VerdictRequest
    place: Place | None
    target: str
    since: float | None = None
    miss: str = ""
    """Why the pipeline could not resolve it, once it has tried."""
    search: Future[Any] | None = None
    retry_at: float = 0.0


class Requests:
    """Every partition reads every request, and answers its own. The first answers the strays."""

    def __init__(
        self,
        partition: int,
        pipeline: Pipeline,
        outbox: Outbox,
        cursors: Mapping[int, int],
        saved: Mapping[str, bytes],
    ) -> None:
        self._partition = partition
        self._pipeline = pipeline
        self._outbox = outbox
        self.cursors = dict(cursors)
        self._waiting: list[_Waiting] = []
        for name, blob in sorted(saved.items()):
            try:
                record = msgspec.msgpack.decode(blob, type=Received)
                self._wait(record, decode_request(record.value or b""))
            except (msgspec.DecodeError, InputError):
                log.error(
                    "%s: the waiting request %s is damaged: send it again", self._source, name
                )

    def __len__(self) -> int:
        return len(self._waiting)

    def admit(
        self, record: Received, request: VerdictRequest | InputError, archive: Archive
    ) -> None:
        """Take in the next record of the label topic, decoded or not."""
        self.cursors[record.partition] = record.offset + 1
        if isinstance(request, InputError):
            if self._partition == 0:
                self._outbox.reject(record, "bad_verdict", str(request))
        elif (place := request.place) and (source := self._heir(request, place)) != self._source:
            if self._partition == 0 and not archive.is_source(source):
                detail = f"{place.source} is not a partition of the topic that is watched"
                self._outbox.reject(record, "unknown_event", detail)
        elif len(self._waiting) >= MAX_WAITING:
            detail = (
                f"{MAX_WAITING:,} requests already wait for {self._source}: send it again later"
            )
            self._outbox.reject(record, "too_many_verdicts", detail)
        else:
            self._wait(record, request)

    def answer(self, progress: Progress, archive: Archive, now: float) -> None:
        """Answer what can be answered. Requests on one target keep their order."""
        held: set[str] = set()
        left = []
        for waiting in self._waiting:
            if waiting.since is None:
                waiting.since = now
            try:
                done = waiting.target not in held and self._answer(waiting, progress, archive, now)
            except (UnknownEventError, InputError) as error:
                self._outbox.reject(waiting.record, "unknown_event", str(error))
            else:
                if not done:
                    held.add(waiting.target)
                    left.append(waiting)
        self._waiting = left

    def answered(self) -> dict[int, int]:
        """Return, for each partition of the label topic, the first offset not yet answered."""
        return self.cursors | {w.record.partition: w.record.offset for w in reversed(self._waiting)}

    def export(self) -> dict[str, bytes]:
        """Return the waiting requests, under names that sort by offset."""
        return {
            f"{w.record.partition}-{w.record.offset:020}": msgspec.msgpack.encode(w.record)
            for w in self._waiting
        }

    @property
    def _source(self) -> str:
        return self._pipeline.source

    def _heir(self, request: VerdictRequest, place: Place) -> str:
        """Return who answers. A copy does for its original, and retracts for other groups too."""
        names = self._outbox.names
        number = names.partition_in(place.source)
        if number is None or not (request.verdict == "retract" or self._is_former(place)):
            return place.source
        return names.source(number)

    def _is_former(self, place: Place) -> bool:
        """Tell whether an event was scored before the topic was repartitioned."""
        names = self._outbox.names
        return names.is_repartitioned and place.source.rpartition(":")[0] == names.topic

    def _wait(self, record: Received, request: VerdictRequest) -> None:
        target = request.stored_id(self._source)
        self._waiting.append(_Waiting(record, request, request.place, target))

    def _answer(self, waiting: _Waiting, progress: Progress, archive: Archive, now: float) -> bool:
        if not waiting.miss:
            if not self._is_read(waiting, progress, now):
                return False
            try:
                return self._store(waiting, self._pipeline.resolve(waiting.request))
            except UnknownEventError as error:
                waiting.miss = str(error)
        if waiting.place and waiting.request.event is not None:
            advice = "; name the event as an alert does, or give its entity and time"
            raise UnknownEventError(waiting.miss + advice * self._is_former(waiting.place))
        if waiting.place is None and self._partition != 0:
            return True  # The entity may live in another partition. The first one finds out.
        return self._search(waiting, archive, now)

    def _is_read(self, waiting: _Waiting, progress: Progress, now: float) -> bool:
        """Tell whether the request's events have been read, or raise if they do not exist."""
        waited = now - (waiting.since or 0.0)
        if waiting.request.verdict == "retract":
            return True
        if waiting.place is None:
            passed = progress.clock_ns > waiting.request.span_ns[1]
            return passed or (progress.at_end and waited >= RANGE_GRACE)
        if waiting.place.key < progress.next_key or self._is_former(waiting.place):
            return True
        if progress.at_end and waited >= EVENT_GRACE:
            raise UnknownEventError(
                f"there is no event {waiting.place.event_id}: "
                f"{self._source} ends before offset {split_key(progress.next_key)[0]}"
            )
        return False

    def _search(self, waiting: _Waiting, archive: Archive, now: float) -> bool:
        if waiting.search is None:
            if now < waiting.retry_at:
                return False
            if waiting.place is None:
                waiting.search = archive.stored_elsewhere(waiting.record)
            elif self._outbox.tally.alerts:
                return False  # The episode's records may be among those not yet committed.
            else:
                outbox = self._outbox
                writer = outbox.origin if self._is_former(waiting.place) else outbox
                waiting.search = archive.find_alert(
                    outbox.alert_partition, waiting.place, writer.topic_id, writer.rewinds
                )
        if not waiting.search.done():
            return False
        search, waiting.search, waiting.retry_at = waiting.search, None, now + _RETRY_SECONDS
        if isinstance(search.exception(), KafkaProblem):
            return False
        found: Any = search.result()
        if waiting.place is None:
            if found is False:
                raise UnknownEventError(f"{waiting.miss}, nor in any other partition")
            return bool(found)
        if found is None:
            raise UnknownEventError(f"the alert topic holds no record of {waiting.target}")
        return self._store(waiting, resolve_alert(waiting.request, found))

    def _store(self, waiting: _Waiting, stored: StoredVerdict) -> bool:
        self._outbox.verdict(stored, waiting.record)
        return True
