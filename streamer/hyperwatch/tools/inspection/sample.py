"""A sample of a file or a topic, as one feed reads it."""

import time
from collections import Counter
from collections.abc import Generator
from contextlib import closing

from hyperwatch.config.daemon import KafkaSettings
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch_connectors.files import Files, read_files
from hyperwatch_connectors.fitting import Sample, Sampler
from hyperwatch_connectors.framings.sparkplug.wire import sending_of, topic_of
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.reading import Reader, Run
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.records import Metadata
from hyperwatch_connectors.settings import InputSettings

RECORDS = 10_000
_MOST_BYTES = 1 << 26
_SECONDS = 10.0


def file_sampler(files: Files, size: int = RECORDS) -> Sampler:
    """Samples the start of a file, or of a few among several."""

    def sample(settings: InputSettings) -> Sample:
        found, records = Sample(settings), 0
        for chunk in read_files(files, settings=settings, sample=size):
            found.add(chunk)
            found.notes += chunk.notes
            records += chunk.weight
        found.is_whole = files.is_one and records < size
        return found

    return sample


def topic_sampler(kafka: KafkaSettings) -> Sampler:
    """Samples the newest messages of each partition. Joins no group and commits nothing."""
    runs = _newest(kafka)
    if any(topic_of(metadata) for run in runs for metadata in run.metadata):
        runs = [_with_births(kafka, runs)]

    def sample(settings: InputSettings) -> Sample:
        found, decoder = Sample(settings), Decoder(settings)
        records = Counter[int]()
        for run in runs:
            for batch in decoder.decode_batches(run.values, run.offsets, None, run.metadata):
                if records[run.partition] >= RECORDS:
                    break
                for decoded in batch.runs:
                    found.add(decoded, run.partition)
                    records[run.partition] += decoded.records
        return found

    return sample


def _newest(kafka: KafkaSettings) -> list[Run]:
    found, size = [], 0
    with closing(_runs(kafka, RECORDS)) as runs:
        for run in runs:
            found.append(run)
            if (size := size + sum(len(value or b"") for value in run.values)) >= _MOST_BYTES:
                break
    return found


def _with_births(kafka: KafkaSettings, newest: list[Run]) -> Run:
    """Merge Sparkplug messages with the latest births before them that there is time to find."""
    starts = {run.partition: run.offsets[0] for run in reversed(newest) if run.offsets}
    births: dict[str, tuple[bytes | None, Metadata]] = {}
    size = 0
    with closing(_runs(kafka, None)) as runs:
        for run in runs:
            for offset, value, metadata in zip(run.offsets, run.values, run.metadata, strict=True):
                topic = offset < starts.get(run.partition, 0) and topic_of(metadata)
                if topic and topic.kind.endswith("BIRTH"):
                    size += len(value or b"") * (topic.text not in births)
                    births[topic.text] = value, metadata
            if size >= _MOST_BYTES:
                break
    sampled = (each for run in newest for each in zip(run.values, run.metadata, strict=True))
    merged = sorted([*births.values(), *sampled], key=lambda each: sending_of(*each).order)
    values, beside = [value for value, _ in merged], [metadata for _, metadata in merged]
    return Run(kafka.topic, 0, list(range(len(merged))), values, metadata=beside)


def _runs(kafka: KafkaSettings, newest: int | None) -> Generator[Run, None, None]:
    """Read about so many of the newest messages, or else from the start, for a limited time."""
    names, cluster = Names.of(kafka), Cluster(kafka.brokers, kafka.properties)
    admin, topic = Admin(cluster), names.events
    admin.reach(topic)
    if not (partitions := admin.partitions(topic)):
        raise KafkaProblem(f"the topic {topic} does not exist")
    spans = {number: admin.span(topic, number) for number in range(partitions)}
    first = 0 if newest is None else -max(newest // partitions, 100)
    deadline = time.monotonic() + _SECONDS
    with closing(Reader(cluster, f"{names.group}.inspect")) as reader:
        for number, span in spans.items():
            if span:
                reader.follow(topic, number, span[first:].start)
        while reader.following and time.monotonic() < deadline:
            runs, problem = reader.read(256, 0.1)
            if problem:
                raise problem
            for run in runs:
                if run.end is not None or run.offsets[-1] + 1 >= spans[run.partition].stop:
                    reader.drop(topic, run.partition)
            yield from runs
