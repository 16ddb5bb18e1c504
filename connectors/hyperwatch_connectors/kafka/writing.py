"""Writes records: many with offsets in one transaction, or a few by themselves."""

import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from hyperwatch_connectors.kafka.cluster import TIMEOUT, Cluster, KafkaProblem, Unconfirmed
from hyperwatch_connectors.kafka.group import Group
from hyperwatch_connectors.kafka.reading import Position

MAX_RECORD_BYTES = 950_000
"""What fits, with its key and headers, under a broker's default limit."""

_TIMEOUT_MS = 10_000
_PARTITIONER = {"partitioner": "murmur2_random"}  # As Java clients hash keys.
_IN_DOUBT = {
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TIMED_OUT,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
}


class Record(NamedTuple):
    """A record to write. A value of None deletes its key from a compacted topic."""

    topic: str
    key: str
    value: bytes | None
    partition: int = -1
    """By default the key decides."""
    headers: tuple[tuple[str, str], ...] = ()
    time_ms: int = 0
    """By default, now."""


class Transactions:
    """A transactional producer that replaces itself after any failure."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster = cluster
        self._id = f"{group}.{uuid.uuid4().hex}"
        self._producer = self._new_producer()
        self._failed: Producer | None = None
        """Kept until its successor has fenced it. librdkafka can abort the process if a producer is
        destroyed while it adds partitions to a transaction."""
        self._seconds = int(cluster.property("transaction.timeout.ms") or _TIMEOUT_MS) / 1000
        self.is_open = False

    def open(self) -> None:
        """Get ready to commit. Any transaction that a failure left in doubt has then ended."""
        with self._cluster.trying(f"start transactions as {self._id}"):
            try:
                self._producer.init_transactions(TIMEOUT)
            except KafkaException as error:
                if not error.args[0].retriable():
                    self._producer = self._new_producer()
                raise
        self._failed, self.is_open = None, True

    def refresh(self, topic: str) -> None:
        """Learn of partitions that were just added."""
        with self._cluster.trying(f"describe the topic {topic}"):
            self._producer.list_topics(topic, TIMEOUT)

    def commit(
        self, records: Iterable[Record], topic: str, positions: Mapping[int, Position], group: Group
    ) -> None:
        """Make the records and the offsets visible together, or neither. This is the commit order.

        After a `KafkaProblem` the outcome is unknown: call `open`, and read the state back.
        """
        offsets = [TopicPartition(topic, n, at.offset, at.note) for n, at in positions.items()]
        producer, deadline = self._producer, time.monotonic() + self._seconds

        def left() -> float:
            return max(deadline - time.monotonic(), 0.1)

        try:
            with self._cluster.trying("commit"):
                # 1. Begin. The work is already done, so a transaction is open for milliseconds.
                #    A crash before this loses only memory: the next owner reads the events again.
                producer.begin_transaction()
                # 2. Write alerts, rejects, stored verdicts and state. After a crash here the broker
                #    aborts them at the transaction's timeout, and no reader has seen them.
                for record in records:
                    _produce(producer, record, deadline)
                # 3. Add the offsets. The broker refuses them if the group has moved on without us,
                #    which fences a stale owner. From here on a new owner waits for the outcome.
                _send_offsets(producer, offsets, group.proof(), left())
                # 4. Commit, once every record is acknowledged. After a crash here all of it stands
                #    or none, and the next owner's journal says which. Nothing is repeated.
                producer.commit_transaction(left())
        except KafkaProblem:
            producer.purge(blocking=False)
            self._failed, self._producer, self.is_open = producer, self._new_producer(), False
            raise

    def _new_producer(self) -> Producer:
        defaults = {
            **_PARTITIONER,
            "compression.type": "lz4",
            "queue.buffering.max.kbytes": 65_536,
            "retry.backoff.ms": 10,
            "transaction.timeout.ms": _TIMEOUT_MS,
        }
        return self._cluster.client(Producer, defaults, {"transactional.id": self._id})


def _send_offsets(
    producer: Producer, offsets: list[TopicPartition], proof: object, seconds: float
) -> None:
    """Keep to the timeout, which librdkafka does not: after a broker restart it can wait for ever.

    A call that hangs is left behind with its producer, which never commits and is then fenced.
    See https://github.com/confluentinc/librdkafka/issues/5456.
    """
    outcome: Future[None] = Future()

    def call() -> None:
        try:
            producer.send_offsets_to_transaction(offsets, proof, seconds)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=call, name="offsets", daemon=True).start()
    try:
        outcome.result(seconds + 1)
    except TimeoutError:
        raise KafkaProblem("cannot commit: the group's coordinator does not answer") from None


def _produce(producer: Producer, record: Record, deadline: float) -> None:
    while True:
        try:
            topic, key, value, partition, headers, time_ms = record
            return producer.produce(
                topic, value, key, partition, timestamp=time_ms, headers=[*headers]
            )
        except BufferError:
            if time.monotonic() > deadline:
                raise KafkaProblem("cannot commit: Kafka takes records too slowly") from None
            producer.poll(0.05)


def send(cluster: Cluster, *records: Record) -> None:
    """Write records of one topic, and return once Kafka has acknowledged them."""
    defaults = {**_PARTITIONER, "message.timeout.ms": int(TIMEOUT * 1000)}
    producer = cluster.client(Producer, defaults, {"acks": "all"})
    errors: list[KafkaError | None] = []
    what = f"write to {records[0].topic}"
    with cluster.trying(what):
        for topic, key, value, *_ in records:
            producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        for error in errors:
            if error is not None and error.code() in _IN_DOUBT:
                raise Unconfirmed(f"cannot {what}: {cluster.describe(error)}")
            if error is not None:
                raise KafkaException(error)
