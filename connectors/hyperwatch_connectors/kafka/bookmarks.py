"""A consumer group whose offsets are committed outside any transaction."""

from collections.abc import Mapping

from confluent_kafka import TopicPartition

from hyperwatch_connectors.kafka.group import Group
from hyperwatch_connectors.kafka.reading import Position


class Bookmarks(Group):
    """For a reader that may repeat itself after a crash."""

    def save(self, topic: str, positions: Mapping[int, Position]) -> None:
        """Commit without waiting, so that an outage of Kafka holds nothing up. `close` waits."""
        offsets = [TopicPartition(topic, n, at.offset, at.note) for n, at in positions.items()]
        if offsets:
            with self._cluster.trying("commit the group's offsets"):
                self._consumer.commit(offsets=offsets, asynchronous=True)
