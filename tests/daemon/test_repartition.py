"""Flows that are spread at random over a topic's partitions, on a real broker."""

import json
import random
import time
from collections import Counter

from confluent_kafka import Producer
from confluent_kafka.admin import NewPartitions

from hyperwatch.engine.network.addresses import partition_of
from tests.connectors.test_network_feeds import CONN
from tests.daemon.harness import EPOCH, batched, wait_for

CONFIG = """
[input]
feed = "zeek"
[kafka.properties]
session.timeout.ms = 2000
heartbeat.interval.ms = 300
transaction.timeout.ms = 4000
topic.metadata.refresh.interval.ms = 1000
"""
OTHER = b'{"_path": "weird", "ts": 1}'


def flows(numbers, apart=0.05):
    def flow(n):
        ends = {"id.orig_h": f"10.0.0.{n % 50}", "id.resp_h": f"10.0.1.{n % 7}"}
        return CONN | ends | {"uid": n, "ts": EPOCH + apart * n}

    return [json.dumps(flow(n)).encode() for n in numbers]


def scatter(broker, topic, values):
    """Send all with one time, as a backlog that is loaded in a burst nearly has."""
    producer, chance = (
        Producer(broker.client | {"enable.idempotence": True}),
        random.Random(len(values)),
    )
    partitions, now_ms = broker.partitions(topic), time.time_ns() // 10**6
    for value in values:
        producer.produce(topic, value, partition=chance.randrange(partitions), timestamp=now_ms)
    assert not producer.flush(60)


def wanted(values, width):
    """Return each message with every partition that needs it."""
    pairs = Counter()
    for value in values:
        records = json.loads(value if value.startswith(b"[") else b"[%s]" % value)
        addresses = {record[end] for record in records for end in ("id.orig_h", "id.resp_h")}
        pairs.update(
            (value, partition) for partition in {partition_of(a, width) for a in addresses}
        )
    return pairs


def copied(broker, topic):
    return Counter((m.value(), m.partition()) for m in broker.read(f"{topic}.repartition"))


def test_each_flow_reaches_its_partitions_once_and_in_order_across_a_kill(
    broker, topic, start, label
):
    broker.create(topic, 4)
    first, second = start(config=CONFIG), start(config=CONFIG)
    for worker in first, second:
        worker.wait(lambda w=worker: w.metric("partitions") == 2 and len(w.samples("lag")) == 4)
    sent = flows(range(20_000))
    scatter(broker, topic, [*sent, b"unreadable", OTHER])
    first.wait(lambda: first.metric("events_total"))
    first.kill()
    later = [*flows(range(20_000, 21_000)), *batched(flows(range(21_000, 21_100)), 50)]
    scatter(broker, topic, [*later, OTHER, b"unreadable too"])
    second.wait(lambda: broker.is_scored(topic), pause=0.3)

    assert copied(broker, topic) == wanted(sent + later, 4)
    copy, latest = broker.read(f"{topic}.repartition"), [0] * 4
    for message in copy:
        if message.value().startswith(b"{"):
            moment, partition = json.loads(message.value())["ts"], message.partition()
            assert moment > latest[partition] - 120
            latest[partition] = max(latest[partition], moment)
    rejects = broker.read_json(f"{topic}.rejects")
    assert sorted((reject["topic"], reject["preview"]) for reject in rejects) == [
        (topic, "unreadable"),
        (topic, "unreadable too"),
    ]

    home = partition_of(json.loads(later[0])["id.orig_h"], 4)
    (offset,) = (m.offset() for m in copy if (m.value(), m.partition()) == (later[0], home))
    event = f"{topic}.repartition:{home}:{offset}"
    label("normal", "--event", event, "--scope", "entity")
    second.wait_metric("verdicts_learned_total", 4)
    second.stop()


def test_a_topic_that_grows_is_repartitioned_and_outlasts_its_offsets(broker, topic, start):
    def grow(partitions):
        broker.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for(lambda: broker.partitions(topic) == partitions)

    broker.create(topic)
    scatter(broker, topic, flows(range(100)))
    daemon = start("--from", "latest", config=CONFIG).wait_ready()
    scatter(broker, topic, flows(range(100, 200)))
    daemon.wait_metric("events_total", 100)
    assert not broker.partitions(f"{topic}.repartition")

    grow(2)
    daemon.wait_log("taking over the model")
    grow(3)
    scatter(broker, topic, [*flows(range(200, 500)), OTHER, b"unreadable"])
    daemon.wait_metric("events_total", 400)
    daemon.wait(lambda: broker.is_scored(topic) and not daemon.metric("lag"), pause=0.3)
    assert len(daemon.samples("lag", partition="input-2")) == 1
    assert (daemon.metric("other_records_total"), daemon.metric("rejects_total")) == (1, 1)
    daemon.stop()

    broker.admin.delete_consumer_groups([f"hyperwatch.{topic}"])[f"hyperwatch.{topic}"].result()
    scatter(broker, topic, flows(range(500, 600)))
    start("--from", "latest", config=CONFIG).wait_metric("events_total", 100)
    assert copied(broker, topic) == wanted(flows(range(200, 600)), 2)
