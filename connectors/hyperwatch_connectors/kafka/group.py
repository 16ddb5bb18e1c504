"""Membership of a consumer group."""

from collections.abc import Callable
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from hyperwatch_connectors.errors import PropertyError
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem

Change = Callable[[list[int]], None]


class Group:
    """Learns which partitions are ours. It fetches nothing: a `Reader` does.

    So ownership changes only inside `poll`, never in the middle of a batch, and a partition can
    wait for its state without being paused, sought and resumed.
    """

    def __init__(self, cluster: Cluster, name: str, worker: int | str = 0) -> None:
        self._cluster = cluster
        self._member: str | None = None
        fixed = {
            "group.id": name,
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
        }
        if instance := cluster.property("group.instance.id"):
            fixed["group.instance.id"] = f"{instance}-{worker}"
        defaults = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000}
        self._consumer = cluster.client(Consumer, defaults, fixed)
        self.joined = False

    def join(self, topic: str, assigned: Change, revoked: Change, lost: Change) -> None:
        """Ask for a share of a topic. `revoked` may still commit; `lost` may not."""

        def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            idle = [TopicPartition(topic, p.partition, OFFSET_END) for p in partitions]
            consumer.incremental_assign(idle)
            consumer.pause(idle)
            self._member, self.joined = consumer.memberid(), True
            assigned([p.partition for p in partitions])

        def on_lost(_: Consumer, partitions: list[TopicPartition]) -> None:
            self.joined = False
            lost([p.partition for p in partitions])

        self._consumer.subscribe(
            [topic],
            on_assign=on_assign,
            on_revoke=lambda _, partitions: revoked([p.partition for p in partitions]),
            on_lost=on_lost,
        )

    def poll(self) -> KafkaProblem | None:
        """Run the callbacks that are due, and return any problem with the membership."""
        message = self._consumer.poll(0)
        if message is None or (error := message.error()) is None:
            return None
        text = f"cannot stay in the consumer group: {self._cluster.describe(error)}"
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise PropertyError(text)  # Another process has our group.instance.id.
        return KafkaProblem(text)

    def proof(self) -> Any:
        """Return what lets the broker refuse a transaction if the partitions have moved on."""
        metadata = self._consumer.consumer_group_metadata()
        # The broker does not fence a client that has neither a member id nor a generation, and an
        # expired member can be left in just that state.
        if self._member is not None and self._consumer.memberid() != self._member:
            raise KafkaProblem("cannot commit: this worker's session in the group has expired")
        return metadata

    def close(self) -> None:
        """Leave the group, which calls `revoked`."""
        self._consumer.close()
