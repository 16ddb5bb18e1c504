"""What the broker lets a worker commit."""

import threading

import pytest
from confluent_kafka import Producer

from hyperwatch_connectors.kafka import writing
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.group import Group
from hyperwatch_connectors.kafka.reading import Position
from hyperwatch_connectors.kafka.writing import Record, Transactions


def test_a_commit_that_hangs_is_given_up_and_aborted(broker, topic, monkeypatch):
    released = threading.Event()

    class Hanging(Producer):
        def send_offsets_to_transaction(self, *_):
            self.flush()
            released.wait(60)

    def commit(value, offset):
        transactions.open()
        transactions.commit([Record(topic, "key", value)], topic, {0: Position(offset, "")}, group)

    broker.create(topic)
    cluster = Cluster(broker.address, {"transaction.timeout.ms": 4000})
    group = Group(cluster, topic)
    with monkeypatch.context() as patch:
        patch.setattr(writing, "Producer", Hanging)
        transactions = Transactions(cluster, topic)
    with pytest.raises(KafkaProblem, match="coordinator does not answer"):
        commit(b"abandoned", 1)
    commit(b"kept", 2)
    released.set()
    assert broker.committed(topic, group=topic) == [2]
    assert [message.value() for message in broker.read(topic)] == [b"kept"]
