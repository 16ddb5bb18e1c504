"""The client's side of a verdict: one request, written to the label topic."""

import msgspec

from hyperwatch.config.daemon import KafkaSettings
from hyperwatch.engine.verdicts import VerdictRequest
from hyperwatch.errors import HyperwatchError, InputError
from hyperwatch.runtime.daemon.topics import Names, Topics, original_of
from hyperwatch_connectors.errors import PropertyError
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.writing import Record, send


def send_request(settings: KafkaSettings, request: VerdictRequest) -> Names:
    """Return once Kafka has the request. No daemon needs to be running."""
    place = request.place
    if place is not None:
        topic, _, partition = place.source.rpartition(":")
        if not (topic and partition.isdecimal()):
            raise InputError(
                f"{place.event_id} is not from Kafka, whose ids read TOPIC:PARTITION:…"
            )
        settings = msgspec.structs.replace(settings, topic=settings.topic or original_of(topic))
        if Names.of(settings).partition_in(place.source) is None:
            raise InputError(f"{place.event_id} is an event of {topic}, not of {settings.topic}")
    names = Names.of(settings)
    try:
        cluster = Cluster(settings.brokers, settings.properties)
        admin = Admin(cluster)
        admin.reach(names.labels)
        if not admin.partitions(names.labels):
            topics = Topics(admin, names)
            topics.ensure("labels", topics.event_partitions())
        # Requests on one target share a key, and so keep their order.
        send(cluster, Record(names.labels, request.stored_id(""), msgspec.json.encode(request)))
    except (KafkaProblem, PropertyError) as problem:
        raise HyperwatchError(str(problem)) from None
    return names
