"""Looks at topics and offsets, and creates topics."""

import logging
from collections.abc import Collection, Iterator, Mapping

from confluent_kafka import (
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from hyperwatch_connectors.kafka.cluster import TIMEOUT, Away, Cluster, KafkaProblem

log = logging.getLogger(__name__)

_PROBE_SECONDS = 3.0
_DESERTED = {ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD}
_REFUSALS = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST}


class Refused(KafkaProblem):
    """The cluster's policy forbids such a topic, whoever asks for it."""


class Admin:
    """Every method blocks for a bounded time, and raises `KafkaProblem` if it fails."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._failures: list[KafkaError] = []
        self._client = cluster.client(AdminClient, {}, {"error_cb": self._failures.append})

    def reach(self, topic: str) -> None:
        """Check that a broker answers, or say why none does."""
        try:
            self._client.list_topics(topic, timeout=_PROBE_SECONDS)
        except KafkaException as error:
            self._client.poll(0)
            causes = [f for f in self._failures if f.code() != KafkaError._ALL_BROKERS_DOWN]
            # A refused login says more than a refused connection. Else keep to the first cause.
            self._failures[:] = sorted(causes, key=lambda f: f.code() == KafkaError._TRANSPORT)[:1]
            why = self._cluster.describe((self._failures or error.args)[0])
            raise Away(f"cannot reach Kafka at {self._cluster.brokers}: {why}") from None
        self._client.poll(0)
        self._failures.clear()

    def partitions(self, topic: str) -> int:
        """Return a topic's count of partitions, or 0 if it does not exist."""
        with self._cluster.trying(f"describe the topic {topic}"):
            asked = self._client.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)
            try:
                return len(asked[topic].result().partitions)
            except KafkaException as error:
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
                return 0

    def identity(self, topic: str) -> str:
        """Return a topic's id, which changes when it is deleted and created again."""
        with self._cluster.trying(f"describe the topic {topic}"):
            asked = self._client.describe_topics(TopicCollection([topic]), request_timeout=TIMEOUT)
            return str(asked[topic].result().topic_id)

    def create(
        self, topic: str, partitions: int, needed: Mapping[str, str], tuning: Mapping[str, str]
    ) -> None:
        """Create a topic with the cluster's default replication, unless another worker just did.

        Managed services refuse many settings. Those of `tuning` are then left out, with a warning.
        """
        if not self._refusal(topic, partitions, {**needed, **tuning}):
            return
        taken = dict(needed)
        for name, value in tuning.items():
            if not self._refusal(topic, partitions, taken | {name: value}, validate_only=True):
                taken[name] = value
        if self._refusal(topic, partitions, taken):  # A service may refuse what it has validated.
            taken = dict(needed)
            if why := self._refusal(topic, partitions, taken):
                settings = f" with {_spelled(needed)}" if needed else ""
                raise Refused(f"the cluster refuses to create {topic}{settings}: {why}")
        if dropped := {name: value for name, value in tuning.items() if name not in taken}:
            log.warning("%s goes without %s, which the cluster refuses", topic, _spelled(dropped))

    def _refusal(
        self, topic: str, partitions: int, settings: dict[str, str], validate_only: bool = False
    ) -> str:
        """Ask for a topic, and return why the cluster's policy refuses it, if it does."""
        new = NewTopic(topic, num_partitions=partitions, config=settings)
        with self._cluster.trying(f"create the topic {topic}"):
            try:
                self._client.create_topics(
                    [new], request_timeout=TIMEOUT, validate_only=validate_only
                )[topic].result()
            except KafkaException as error:
                if error.args[0].code() in _REFUSALS:
                    return self._cluster.describe(error.args[0])
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
        return ""

    def grow(self, topic: str, partitions: int) -> None:
        """Add partitions up to this count, unless another worker just did."""
        more = NewPartitions(topic, partitions)
        with self._cluster.trying(f"add partitions to {topic}"):
            try:
                self._client.create_partitions([more], request_timeout=TIMEOUT)[topic].result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.INVALID_PARTITIONS:
                    raise

    def settings(self, topic: str) -> dict[str, str]:
        """Return a topic's settings. A managed service shows only some."""
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._cluster.trying(f"read the settings of {topic}"):
            asked = self._client.describe_configs([resource], request_timeout=TIMEOUT)
            entries = asked[resource].result().items()
        return {name: str(entry.value) for name, entry in entries if entry.value is not None}

    def span(self, topic: str, partition: int) -> range:
        """Return the offsets that a partition holds, those of open transactions included."""
        specs = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
        with self._cluster.trying(f"find the offsets of {topic}:{partition}"):
            first, end = self._offsets(topic, [partition], *specs)
        return range(first[partition], end[partition])

    def ends(self, topic: str, partitions: int) -> dict[int, int]:
        """Return each partition's end offset, which rises with every record."""
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        with self._cluster.trying(f"find where {topic} ends"):
            (ends,) = self._offsets(topic, range(partitions), latest)
        return ends

    def joined_groups(self, groups: Collection[str]) -> set[str]:
        """Return those that have a member now. A group that may not be described has none.

        It asks every broker, as an admin client's request to a group's coordinator can abort the
        process. See https://github.com/confluentinc/librdkafka/issues/4605.
        """
        with self._cluster.trying("list the groups"):
            listed = self._client.list_consumer_groups(request_timeout=TIMEOUT).result()
            states = {each.group_id: each.state for each in listed.valid if each.group_id in groups}
            joined = {group for group, state in states.items() if state not in _DESERTED}
            if listed.errors and not joined and len(states) < len(groups):
                raise KafkaException(listed.errors[0])
        return joined

    def _offsets(
        self, topic: str, partitions: Collection[int], *specs: OffsetSpec
    ) -> Iterator[dict[int, int]]:
        """Ask for the leaders first: librdkafka keeps those that it knows even when they refuse."""
        self._client.list_topics(topic, timeout=TIMEOUT)
        for spec in specs:
            answers = self._client.list_offsets(
                {TopicPartition(topic, partition): spec for partition in partitions},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=TIMEOUT,
            )
            yield {at.partition: int(answer.result().offset) for at, answer in answers.items()}


def _spelled(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
