"""A real broker, real daemons and generated events, for the tests and the benchmarks."""

import atexit
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from bisect import bisect_left
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
HYPERWATCH = [sys.executable, "-c", "from hyperwatch.cli import main; main()"]
EPOCH = 1_767_225_600  # 2026-01-01
QUIET = {"log_level": 0, "reconnect.backoff.max.ms": 500}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    """Return a port that only a server with SO_REUSEADDR can take, until this process ends."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    atexit.register(holder.close)
    return holder.getsockname()[1]


def wait_for(condition, seconds=90, explain=str, pause=0.05):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{explain()}"
        time.sleep(pause)
    return value


def make_events(count, faults=(), seed=0, fields=4, start=0):
    """Return JSON events, one a second. Each fault is 20 events in which one field is far off."""
    values = np.random.default_rng([seed, start]).normal(50, 1, (count, fields)).round(3)
    for number, first in enumerate(faults):
        values[first - start : first - start + 20, number % fields] += 40
    names = [f"f{field}" for field in range(fields)]
    return [
        msgspec.json.encode({"timestamp": EPOCH + row, **dict(zip(names, line, strict=True))})
        for row, line in enumerate(values.tolist(), start)
    ]


def batched(events, size):
    """Return messages that each hold a JSON array of events."""
    return [b"[%s]" % b",".join(events[at : at + size]) for at in range(0, len(events), size)]


class Broker:
    """`deploy/kafka/broker`, with the lines of `extra` added to its settings."""

    def __init__(self, folder, extra=""):
        self.folder, self.port = Path(folder), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.client = {"bootstrap.servers": self.address, **QUIET}
        (self.folder / "extra.properties").write_text(extra)
        self.admin, self._producer, self._known = None, None, set()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self.folder / "broker.log"
        with log.open("a") as output:
            command = [ROOT / "deploy/kafka/broker", str(self.port), self.folder]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        self.admin = self.admin or AdminClient(self.client)

        def answers():
            assert self.process.poll() is None, log.read_text()
            try:
                return self.admin.list_topics(timeout=1).brokers
            except KafkaException:
                return False

        try:
            wait_for(answers, 300, log.read_text)
        except BaseException:
            self.stop()
            raise

    def stop(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        self.process.wait()

    def create(self, topic, partitions=1, **settings):
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        wait_for(lambda: self.partitions(topic) == partitions)

    def partitions(self, topic):
        found = self.admin.list_topics(timeout=10).topics.get(topic)
        return len(found.partitions) if found else 0

    def produce(self, topic, values, partition=0):
        """A value may be a dict of the producer's arguments, such as `key` and `value`."""
        if self._producer is None:
            settings = {"enable.idempotence": True, "message.max.bytes": 10**7}
            self._producer = Producer(self.client | settings | {"compression.type": "lz4"})
        if (topic, partition) not in self._known:  # It may have just been added.
            self._producer.list_topics(topic, 30)
            self._known.add((topic, partition))
        failures = []
        for value in values:
            if len(self._producer) > 50_000:
                self._producer.flush(60)
            given = {"partition": partition} | (value if type(value) is dict else {"value": value})
            self._producer.produce(
                topic, **given, on_delivery=lambda e, _: e and failures.append(e)
            )
        assert not self._producer.flush(60)
        assert not failures

    def consumer(self, group="test-reader", **settings):
        """Return a `read_committed` consumer."""
        fixed = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer(self.client | fixed | {"enable.partition.eof": True} | settings)

    def read(self, topic):
        """Return every committed message that the topic holds."""
        left, messages = set(range(self.partitions(topic))), []
        consumer, deadline = self.consumer(), time.monotonic() + 60
        consumer.assign([TopicPartition(topic, partition, -2) for partition in left])
        while left:
            assert time.monotonic() < deadline, f"cannot read {topic}"
            for message in consumer.consume(1000, 0.02):
                if message.error() is None:
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    left.discard(message.partition())
        consumer.close()
        return messages

    def read_json(self, topic):
        return [json.loads(message.value()) for message in self.read(topic)]

    def committed(self, topic, group=None):
        """Return the daemon's offsets, by partition."""
        consumer = self.consumer(group or f"hyperwatch.{topic}")
        asked = [TopicPartition(topic, p) for p in range(self.partitions(topic))]

        def answer():
            try:
                return (consumer.committed(asked, 30),)
            except KafkaException as error:  # A broker that has just started has no coordinator.
                if error.args[0].code() != KafkaError.NOT_COORDINATOR:
                    raise
                return None

        try:
            return [found.offset for found in wait_for(answer)[0]]
        finally:
            consumer.close()

    def is_scored(self, topic):
        """Tell whether the daemon has committed all of a topic, and then all of its copy."""
        for name in topic, f"{topic}.repartition":
            asked = {
                TopicPartition(name, p): OffsetSpec.latest() for p in range(self.partitions(name))
            }
            if not asked:
                return False
            ends = self.admin.list_offsets(asked, isolation_level=IsolationLevel.READ_UNCOMMITTED)
            offsets = self.committed(name, f"hyperwatch.{topic}")
            if any(offsets[at.partition] < end.result().offset for at, end in ends.items()):
                return False
        return True


class Daemon:
    """One `hyperwatch run`, on a port of its own."""

    def __init__(self, address, topic, folder, *flags, config="", env=None):
        stem = Path(folder) / f"daemon-{time.monotonic_ns()}"
        stem.with_suffix(".toml").write_text(config)
        self._log = stem.with_suffix(".log")
        command = [*HYPERWATCH, "run", "--brokers", address, "--topic", topic, *flags]
        command += ["--listen", "127.0.0.1:0", "--config", stem.with_suffix(".toml")]
        with self._log.open("w") as output:
            self.process = subprocess.Popen(
                command, stderr=output, env=os.environ | (env or {}), start_new_session=True
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def log(self):
        return self._log.read_text()

    def wait(self, condition, seconds=180, pause=0.05):
        """Wait long enough for the first compile of the kernels, but not for a dead daemon."""

        def check():
            is_alive = self.process.poll() is None
            value = condition()
            assert value or is_alive, self.log
            return value

        return wait_for(check, seconds, lambda: self.log, pause)

    def wait_log(self, text):
        self.wait(lambda: text in self.log)

    def wait_ready(self):
        self.wait(lambda: self.get("/readyz")[0] == 200)
        return self

    def wait_metric(self, name, value, **labels):
        self.wait(lambda: self.metric(name, **labels) >= value)
        assert self.metric(name, **labels) == value

    def get(self, path):
        url = self.wait(lambda: re.search(r"http://\S+", self.log))[0]
        try:
            with _DIRECT.open(url + path, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def samples(self, name, **labels):
        return [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"hyperwatch_{name}" and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        return sum(self.samples(name, **labels))

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def faust_worker(broker, topic, folder):
    """Run `faust_app.py`, and yield its process."""
    env = os.environ | {"FAUST_BROKER": broker.address, "HYPERWATCH_KAFKA_TOPIC": topic}
    command = [sys.executable, Path(__file__).with_name("faust_app.py"), "worker"]
    with (Path(folder) / "faust.log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def undisturbed(config, source, events, verdicts=(), partitions=1, share=None, offsets=None):
    """Return the alerts of one pipeline that learns each (offset, verdict) before that offset."""
    # Imported here, so that tests which need only the broker start quickly.
    from hyperwatch.engine.episodes.records import encode_alert
    from hyperwatch.engine.network.addresses import WHOLE
    from hyperwatch.engine.pipeline import Pipeline
    from hyperwatch_connectors.messages import Decoder

    pipeline, decoder = Pipeline(config, source, share=share or WHOLE), Decoder(config.input)
    offsets, alerts, first = offsets or range(len(events)), [], 0
    pipeline.episodes.share(partitions)
    for offset, stored in [*verdicts, (math.inf, None)]:
        stop = bisect_left(offsets, offset)
        for decoded in decoder.decode_runs(events[first:stop], offsets[first:stop]):
            alerts += pipeline.process(decoded.events).alerts
        if stored is not None:
            pipeline.apply(stored)
        first = stop
    return [json.loads(encode_alert(alert)) for alert in alerts]
