"""What the admin client finds on a real broker."""

from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster


def test_offsets_are_found_at_once_after_their_partition_has_elected_a_leader(broker, topic):
    broker.create(topic)
    broker.produce(topic, [b"before"])
    admins = [Admin(Cluster(broker.address, {"metadata.max.age.ms": 900_000})) for _ in range(2)]
    assert (admins[0].span(topic, 0), admins[1].ends(topic, 1)) == (range(1), {0: 1})
    broker.stop()
    broker.start()
    broker.produce(topic, [b"after"])
    assert (admins[0].span(topic, 0), admins[1].ends(topic, 1)) == (range(2), {0: 2})
