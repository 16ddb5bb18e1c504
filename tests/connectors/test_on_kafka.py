"""inspect, rekey and Avro on a real broker."""

import json
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import contextmanager

from confluent_kafka import Producer, murmur2

from hyperwatch.config import load_config
from tests.connectors.registry import avro
from tests.connectors.test_network_feeds import CONN
from tests.daemon.harness import HYPERWATCH, Daemon, wait_for

BEGAN_MS = time.time_ns() // 10**6 - 100_000


def send_flows(broker, topic, numbers):
    """As Zeek's plugin does: with no key, so that each host is in every partition."""
    producer, sent = Producer(broker.client), []
    for n in numbers:
        sent.append(json.dumps(CONN | {"uid": n, "id.orig_h": f"10.0.0.{n % 50}"}).encode())
        producer.produce(topic, sent[-1], partition=n % 3, timestamp=BEGAN_MS + n)
    assert not producer.flush(60)
    return sent


@contextmanager
def rekey(broker, topic):
    flags = f"rekey --brokers {broker.address} --topic {topic} --feed zeek --partitions 4"
    with subprocess.Popen([*HYPERWATCH, *flags.split()]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_inspect_finds_an_unkeyed_topic_and_leaves_no_trace(broker, save):
    broker.create("inspected", 3)
    send_flows(broker, "inspected", range(300))
    command = [*HYPERWATCH, "inspect", "--brokers", broker.address, "--topic", "inspected"]
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=90).stdout
    assert "# events         300\n" in output
    assert "50 of 50 entities are spread" in output
    config = load_config(save(output, "config.toml"))
    assert (config.input.feed, config.kafka.topic) == ("zeek", "inspected")
    groups = broker.admin.list_consumer_groups().result().valid
    assert not [group for group in groups if "inspected" in group.group_id]


def test_rekey_copies_each_message_once_and_unchanged_across_a_kill(broker):
    broker.create("unkeyed", 3)
    odd = [b"\xff not a record", None, b'{"dns": {"ts": 1}}']

    sent = send_flows(broker, "unkeyed", range(60_000))

    def copied():
        return broker.read("unkeyed.keyed")

    with rekey(broker, "unkeyed"):
        wait_for(lambda: max(broker.committed("unkeyed", "hyperwatch.unkeyed.keyed.rekey")) > 0)
    sent += send_flows(broker, "unkeyed", range(60_000, 63_000))
    broker.produce("unkeyed", odd)
    with rekey(broker, "unkeyed") as process:
        wait_for(lambda: len(copied()) >= len(sent) + len(odd))
        process.terminate()
        assert process.wait(30) == 0

    messages = copied()
    assert Counter(message.value() for message in messages) == Counter(sent + odd)
    flows = defaultdict(list)
    for message in messages:
        if message.value() not in odd:
            flow = json.loads(message.value())
            assert message.key().decode() == flow["id.orig_h"]
            assert message.partition() == murmur2(message.key(), 4)
            assert message.timestamp()[1] == BEGAN_MS + flow["uid"]
            flows[message.key()].append(flow["uid"])
    assert all(host == sorted(host) for host in flows.values())


def test_the_daemon_waits_out_a_registry_outage_and_loses_nothing(broker, registry, tmp_path):
    broker.create("avro")
    broker.produce("avro", [avro(float(n)) for n in range(2000)] + [b"[]"])
    registry.failure = 503
    config = f'[input]\nregistry = "{registry.url}"'
    with Daemon(broker.address, "avro", tmp_path, config=config) as daemon:
        daemon.wait_log("cannot get a schema")
        assert daemon.get("/readyz")[0] == 503
        registry.failure = None
        daemon.wait_metric("other_records_total", 1)
        assert daemon.metric("events_total") == 2000
        daemon.wait_ready()
    assert broker.read("avro.rejects") == []
