"""What a partition will write in its next transaction, and counts of what that stands for."""

import base64
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config.output import Format
from hyperwatch.engine.episodes.ledger import Counts
from hyperwatch.engine.episodes.ocsf import ENCODERS
from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.episodes.trends import TrendPiece
from hyperwatch.engine.verdicts import StoredVerdict
from hyperwatch.runtime.daemon.journal import Origin
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch_connectors.kafka.writing import MAX_RECORD_BYTES, Record

KEPT_BYTES = 8192
"""A reject holds at most this much of its record."""
OWN_REASONS = ("bad_verdict", "unknown_event", "too_many_verdicts", "output_too_large")
READ_HEADER = "hyperwatch.read"
"""On an alert: `GROUP/TOPIC:PARTITION/TOPIC_ID@REWINDS:OFFSET`, how far its writer had read.

The pair rises from alert to alert, even where the group was moved back.
"""
REQUEST_HEADER = "hyperwatch.request"
"""On a stored verdict: `TOPIC:PARTITION@PARTITION:OFFSET`, who answered, and which request."""


class Received(NamedTuple):
    """A record as it was read."""

    topic: str
    partition: int
    offset: int
    value: bytes | None


@dataclass
class Tally:
    """What one transaction holds. It counts only once that has committed."""

    events: int = 0
    others: int = 0
    replayed: int = 0
    alerts: Counter[str] = field(default_factory=Counter)
    repeat_pages: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    stored: Counter[str] = field(default_factory=Counter)
    counts: Counts = field(default_factory=Counts)
    learned: int = 0
    snapshot_bytes: int = 0
    expected_loss: float = 0.0
    scores: list[NDArray[np.float64]] = field(default_factory=list)
    probabilities: list[NDArray[np.float64]] = field(default_factory=list)
    sent_ms: list[NDArray[np.int64]] = field(default_factory=list)
    """The messages' Kafka timestamps."""

    def add_counts(self, more: Counts) -> None:
        self.counts.decisions.update(more.decisions)
        self.counts.mute_hits.update(more.mute_hits)
        self.counts.held_back += more.held_back


class Outbox:
    """Encodes one partition's output, and holds it until the commit."""

    def __init__(
        self,
        names: Names,
        partition: int,
        alert_partition: int,
        topic_id: str,
        rewinds: int = 0,
        origin: Origin | None = None,
        format: Format = "ecs",
    ) -> None:
        self.format = format
        self.names, self.topic_id, self.rewinds = names, topic_id, rewinds
        self.origin = origin or Origin(topic_id, rewinds)
        self._source = names.source(partition)
        self._partition = partition
        self.alert_partition = alert_partition
        self.records: list[Record] = []
        self.tally = Tally()

    def alert(self, alert: Alert, read: int) -> None:
        """Add an alert that was raised with the input read up to the offset `read`."""
        value = ENCODERS[self.format](alert)
        if len(value) > MAX_RECORD_BYTES:
            cause = Received(self.names.events, self._partition, alert.hyperwatch.position, value)
            self.reject(cause, "output_too_large", f"{alert.event.id} is too large to write")
            return
        writer = f"{self.names.group}/{self._source}/{self.topic_id}"
        header = READ_HEADER, f"{writer}@{self.rewinds}:{read}"
        key = alert.hyperwatch.episode
        self.tally.alerts[alert.event.action] += 1
        if alert.event.action == "open":
            self.tally.expected_loss += alert.hyperwatch.expected_loss
        else:
            self.tally.repeat_pages += alert.is_page
        self.records.append(Record(self.names.alerts, key, value, self.alert_partition, (header,)))

    def trend(self, trend: TrendPiece) -> None:
        if len(value := msgspec.json.encode(trend)) <= MAX_RECORD_BYTES:
            self.records.append(Record(self.names.trends, trend.episode, value))

    def verdict(self, stored: StoredVerdict, request: Received) -> None:
        """Add the answer to a request."""
        if stored.request.place is not None:  # A range of time means the same in any topic.
            topic_id = stored.request.topic_id or self.origin.topic_id
            stored = msgspec.structs.replace(stored, topic_id=topic_id)
        else:  # It replaces one that was stored before the topic was repartitioned.
            source = self.names.direct.source(self._partition)
            stored = msgspec.structs.replace(stored, id=stored.request.stored_id(source))
        value = msgspec.json.encode(stored)
        if len(value) > MAX_RECORD_BYTES:
            self.reject(request, "output_too_large", "its events are too large to store")
            return
        header = REQUEST_HEADER, f"{self._source}@{request.partition}:{request.offset}"
        self.tally.stored[stored.request.verdict] += 1
        self.records.append(Record(self.names.verdicts, stored.key, value, 0, (header,)))

    def reject(self, record: Received, reason: str, detail: str) -> None:
        """Set a record aside, whatever its bytes and its size."""
        self.tally.rejects[reason] += 1
        self.records.append(reject_record(self.names.rejects, record, reason, detail))

    def empty(self) -> tuple[list[Record], Tally]:
        """Hand over everything."""
        taken = self.records, self.tally
        self.records, self.tally = [], Tally()
        return taken


def reject_record(topic: str, record: Received, reason: str, detail: str) -> Record:
    """Return what stands for a record in the reject topic."""
    value = record.value or b""
    key = f"{record.topic}:{record.partition}:{record.offset}"
    reject = {
        "@timestamp": datetime.now(UTC),
        "reason": reason,
        "message": detail[:1000].encode(errors="replace").decode(),
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "bytes": len(value),
        "preview": value[:256].decode(errors="replace"),
        "base64": base64.b64encode(value[:KEPT_BYTES]).decode(),
        "truncated": len(value) > KEPT_BYTES,
    }
    return Record(topic, key, msgspec.json.encode(reject))
