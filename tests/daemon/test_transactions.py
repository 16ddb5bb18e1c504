"""What the broker lets a worker commit."""

import threading
from contextlib import suppress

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


def test_a_failed_producer_is_destroyed_only_once_it_is_fenced(broker, topic, monkeypatch):
    steps = []

    class Watched(Producer):
        def init_transactions(self, seconds):
            super().init_transactions(seconds)
            steps.append("opened")

        def __del__(self):
            steps.append("destroyed")

    def records():
        yield Record(topic, "key", b"abandoned")
        raise KafkaProblem("the session has expired")

    broker.create(topic)
    monkeypatch.setattr(writing, "Producer", Watched)
    transactions = Transactions(Cluster(broker.address, {}), topic)
    transactions.open()
    with suppress(KafkaProblem):
        transactions.commit(records(), topic, {}, None)
    transactions.open()
    assert steps == ["opened", "opened", "destroyed"]
    assert broker.read(topic) == []
