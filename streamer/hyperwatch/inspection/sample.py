"""A sample of a file or a topic, as one feed reads it."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from hyperwatch.backtest.player import add_types
from hyperwatch.daemon.settings import KafkaSettings
from hyperwatch.daemon.topics import Names
from hyperwatch_connectors.errors import ReadError, Reject
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.files import Chunk, read_file
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.reading import Reader, Run
from hyperwatch_connectors.messages import Decoded, Decoder
from hyperwatch_connectors.settings import InputSettings

RECORDS = 10_000
_MOST_BYTES = 1 << 26
_SECONDS = 10.0
_TELLING_PRESETS = ("zeek", "suricata", "netflow", "telegraf", "tags", "opcua")
"""Any table would pass for a historian's."""


@dataclass
class Sample:
    settings: InputSettings
    runs: list[tuple[int, Events]] = field(default_factory=list)
    """Each with its partition."""
    rejects: list[Reject] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    is_whole: bool = False

    @property
    def events(self) -> int:
        return sum(len(events) for _, events in self.runs)

    def add(self, read: Chunk | Decoded, partition: int = 0) -> None:
        self.runs.append((partition, read.events))
        self.rejects += read.rejects
        add_types(self.skipped, read.skipped)


Sampler = Callable[[InputSettings], Sample]


def file_sampler(path: Path) -> Sampler:
    """Samples the start of a file."""

    def sample(settings: InputSettings) -> Sample:
        found, chunks = Sample(settings), read_file(path, settings=settings, sort=False)
        for chunk in chunks:
            found.add(chunk)
            if found.events + len(found.rejects) + found.skipped.total() >= RECORDS:
                return found
        found.is_whole = True
        return found

    return sample


def topic_sampler(kafka: KafkaSettings) -> Sampler:
    """Samples the newest messages of each partition. Joins no group and commits nothing."""
    runs = _newest(kafka)

    def sample(settings: InputSettings) -> Sample:
        found, decoder = Sample(settings), Decoder(settings)
        for run in runs:
            for decoded in decoder.decode_runs(run.values, run.offsets):
                found.add(decoded, run.partition)
        return found

    return sample


def _newest(kafka: KafkaSettings) -> list[Run]:
    names, cluster = Names.of(kafka), Cluster(kafka.brokers, kafka.properties)
    admin, topic = Admin(cluster), names.events
    admin.reach(topic)
    if not (partitions := admin.partitions(topic)):
        raise KafkaProblem(f"the topic {topic} does not exist")
    spans = {number: admin.span(topic, number) for number in range(partitions)}
    found: list[Run] = []
    size, deadline = 0, time.monotonic() + _SECONDS
    with closing(Reader(cluster, f"{names.group}.inspect")) as reader:
        for number, span in spans.items():
            if span:
                reader.follow(topic, number, span[-max(RECORDS // partitions, 100) :].start)
        while reader.following and size < _MOST_BYTES and time.monotonic() < deadline:
            runs, problem = reader.read(256, 0.1)
            if problem:
                raise problem
            for run in runs:
                if run.end is not None or run.offsets[-1] + 1 >= spans[run.partition].stop:
                    reader.drop(topic, run.partition)
                size += sum(len(value or b"") for value in run.values)
            found += runs
    return found


def by_fitting_preset(sampler: Sampler, settings: InputSettings) -> Sample | None:
    """The sample as read by the preset that it plainly fits, if there is one."""
    for name in _TELLING_PRESETS:
        with suppress(ReadError):
            sample = sampler(msgspec.structs.replace(settings, feed=name))
            is_telling = any(
                any(events.entities or ()) and (events.times != NO_TIME).any()
                for _, events in sample.runs
            )
            if (is_telling or name == "tags") and sample.events > len(sample.rejects):
                return sample
            if name == "opcua" and any(kind.startswith("ua-") for kind in sample.skipped):
                return sample
    return None
