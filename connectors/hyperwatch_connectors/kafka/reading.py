"""Reads committed records from given offsets. Nothing here joins a group or commits."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition
from numpy.typing import NDArray

from hyperwatch_connectors.kafka.cluster import TIMEOUT, Cluster, KafkaProblem
from hyperwatch_connectors.records import Metadata

_DEFAULTS = {
    "queued.max.messages.kbytes": 16_384,  # A backlog waits in Kafka, not in memory.
    "queued.min.messages": 20_000,
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 100,
}
_STALL_SECONDS = 30.0
READ_BYTES = 1 << 22
"""One read stops within `_AT_ONCE` messages of this size."""
_AT_ONCE = 16


class Position(NamedTuple):
    """A group's committed offset, and the text that is stored beside it."""

    offset: int
    note: str


@dataclass
class Run:
    """Consecutive records of one partition."""

    topic: str
    partition: int
    offsets: list[int] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    times_ms: list[int] = field(default_factory=list)
    metadata: list[Metadata] = field(default_factory=list)
    end: int | None = None
    """Set if nothing follows for now: the next offset, past any transaction markers."""

    def add(self, message: Message) -> None:
        self.offsets.append(message.offset() or 0)
        self.values.append(message.value())
        self.times_ms.append(sent_ms := message.timestamp()[1])
        self.metadata.append((sent_ms, message.key(), message.headers()))  # type: ignore[arg-type]
        self.end = None

    def times_ns(self, rows: slice = slice(None)) -> NDArray[np.int64]:
        """Return the records' times, within what nanoseconds since 1970 can hold."""
        return np.clip(np.array(self.times_ms[rows], np.int64), 0, 2**63 // 10**6 - 1) * 10**6

    def is_before(self, offset: int) -> bool:
        """Tell whether a reader that has come to this offset is done with the run."""
        return not self.offsets or self.offsets[-1] < offset


class OffsetGone(KafkaProblem):
    """The offset that was to be read next is no longer in the topic."""


def _consumer(cluster: Cluster, group: str, wait_ms: int) -> Consumer:
    fixed = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
    }
    return cluster.client(Consumer, {**_DEFAULTS, "fetch.wait.max.ms": wait_ms}, fixed)


def _problem(cluster: Cluster, message: Message, error: KafkaError) -> KafkaProblem:
    kind = OffsetGone if error.code() == KafkaError._AUTO_OFFSET_RESET else KafkaProblem
    what = f"{message.topic()}:{message.partition()}" if message.topic() else "from Kafka"
    return kind(f"cannot read {what}: {cluster.describe(error)}")


class Reader:
    """Follows a changing set of partitions."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster = cluster
        self._consumer = _consumer(cluster, group, wait_ms=250)
        self.following: set[tuple[str, int]] = set()

    def follow(self, topic: str, partition: int, offset: int) -> None:
        """Read a partition from this offset on."""
        self.drop(topic, partition)
        self._consumer.incremental_assign([TopicPartition(topic, partition, offset)])
        self.following.add((topic, partition))

    def drop(self, topic: str, partition: int) -> None:
        """Stop reading a partition, and forget what was fetched ahead."""
        if (topic, partition) in self.following:
            self._consumer.incremental_unassign([TopicPartition(topic, partition)])
            self.following.remove((topic, partition))

    def read(self, limit: int, seconds: float) -> tuple[list[Run], KafkaProblem | None]:
        """Return up to `limit` records or `READ_BYTES`, and any problem that came with them."""
        runs: dict[tuple[str, int], Run] = {}
        problem = None
        for message in self._consume(limit, seconds):
            error = message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                is_the_groups = error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED
                if not (is_the_groups or isinstance(problem, OffsetGone)):
                    problem = _problem(self._cluster, message, error)
                continue
            place = message.topic() or "", message.partition() or 0
            run = runs.get(place) or runs.setdefault(place, Run(*place))
            if error is None:
                run.add(message)
            else:
                run.end = message.offset()
        return [run for place, run in runs.items() if place in self.following], problem

    def _consume(self, limit: int, seconds: float) -> Iterator[Message]:
        deadline, size = time.monotonic() + seconds, 0
        while limit > 0 and size < READ_BYTES:
            asked = min(limit, _AT_ONCE)
            messages = self._consumer.consume(asked, max(deadline - time.monotonic(), 0))
            yield from messages
            if len(messages) < asked:
                return
            limit -= asked
            size += sum(map(len, messages))

    def end(self, topic: str, partition: int) -> int:
        """Return a partition's end as of the latest fetch, or a negative number before one."""
        return self._consumer.get_watermark_offsets(TopicPartition(topic, partition), cached=True)[
            1
        ]

    def close(self) -> None:
        self._consumer.close()


class Scanner:
    """Reads one batch at a time, and blocks while it does."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster = cluster
        self._consumer = _consumer(cluster, group, wait_ms=10)
        self._interrupted = threading.Event()

    def scan(self, topic: str, partition: int, span: range) -> Generator[Message, None, None]:
        """Yield the records at these offsets. An open transaction among them is waited for."""
        if not span:
            return
        self._consumer.assign([TopicPartition(topic, partition, span.start)])
        try:
            heard = time.monotonic()
            while time.monotonic() - heard < _STALL_SECONDS and not self._interrupted.is_set():
                if (message := self._consumer.poll(0.2)) is None:
                    continue
                heard, error = time.monotonic(), message.error()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise _problem(self._cluster, message, error)
                offset = message.offset() or 0
                if offset >= span.stop:
                    return
                if error is None:
                    yield message
                    if offset + 1 == span.stop:
                        return
            raise KafkaProblem(
                f"cannot read {topic}:{partition} to its end: a broker is away, "
                "or a transaction is still open"
            )
        finally:
            self._consumer.unassign()

    def read(self, topic: str, partition: int, span: range) -> Run:
        """Return the records at these offsets, or the first `READ_BYTES` of them."""
        run, size = Run(topic, partition), 0
        with closing(self.scan(topic, partition, span)) as messages:
            for message in messages:
                run.add(message)
                if (size := size + len(message)) >= READ_BYTES:
                    return run
        run.end = span.stop
        return run

    def committed(self, topic: str, partitions: int) -> dict[int, Position]:
        """Return the group's offsets, once every transaction that holds one has ended."""
        asked = [TopicPartition(topic, partition) for partition in range(partitions)]
        with self._cluster.trying("read the group's offsets"):
            found = self._consumer.committed(asked, TIMEOUT)
        for one in found:
            if one.error is not None:
                why = self._cluster.describe(one.error)
                raise KafkaProblem(f"cannot read the group's offsets: {why}")
        return {p.partition: Position(p.offset, p.metadata or "") for p in found if p.offset >= 0}

    def interrupt(self) -> None:
        """From any thread, make scans fail from now on."""
        self._interrupted.set()

    def close(self) -> None:
        self._consumer.close()
