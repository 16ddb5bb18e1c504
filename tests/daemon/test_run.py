"""`hyperwatch run` and `hyperwatch label` on a real broker."""

import base64
import json
import os
import re
import signal
import subprocess
import time
from contextlib import closing

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.daemon.harness import HYPERWATCH, free_port, make_events, wait_for

ONE_FAULT = make_events(2500, faults=[1500])


def opened(alerts):
    return [a["hyperwatch"]["position"] for a in alerts if a["event"]["action"] == "open"]


def end(broker, topic):
    consumer = broker.consumer()
    try:
        return consumer.get_watermark_offsets(TopicPartition(topic, 0), 10)[1]
    finally:
        consumer.close()


def test_run_alerts_as_replay_does_and_a_verdict_changes_later_scores(
    broker, topic, start, label, tmp_path
):
    # Faults 0 and 4 are on the same field.
    events = make_events(8000, faults=[1500, 2500, 3500, 4500, 6500, 7500])
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(events))
    replay = subprocess.run([*HYPERWATCH, "replay", tmp_path / "events.jsonl"], capture_output=True)
    replayed = opened(map(json.loads, replay.stdout.splitlines()))
    assert {1500, 6500, 7500} <= set(replayed)

    broker.create(topic)
    broker.produce(topic, events[:6000])
    daemon = start()
    daemon.wait_metric("events_total", 6000)
    assert opened(broker.read_json(f"{topic}.alerts")) == [p for p in replayed if p < 6000]
    assert daemon.get("/healthz")[0] == daemon.get("/readyz")[0] == 200

    label("normal", "--alert", f"{topic}:0:1500/open", "--by", "ana")
    daemon.wait_metric("verdicts_learned_total", 1)
    broker.produce(topic, events[6000:])
    daemon.wait_metric("events_total", 8000)
    later = opened(broker.read_json(f"{topic}.alerts"))
    assert 6500 not in later
    assert 7500 in later
    assert broker.read_json(f"{topic}.verdicts")[0]["request"]["by"] == "ana"
    daemon.stop()
    assert broker.committed(topic) == [8000]


def test_bad_records_are_set_aside_and_an_idle_daemon_writes_nothing(broker, topic, start):
    bad = [b"\xff\xfe\x00not text", b"[" * 3_000_000, None, b'{"cut": ']
    broker.create(topic, max_message_bytes=10**7)
    broker.produce(topic, ONE_FAULT[:5] + bad + [b"flood"] * 20_000 + ONE_FAULT[5:10])
    aborting = Producer(broker.client | {"transactional.id": topic})
    aborting.init_transactions(30)
    aborting.begin_transaction()
    aborting.produce(topic, b"never committed")
    aborting.flush()
    aborting.abort_transaction(30)
    daemon = start()
    daemon.wait_metric("events_total", 10)
    broker.produce(f"{topic}.labels", [b'{"verdict": "maybe"}'])
    daemon.wait_metric("rejects_total", 20_005)

    rejects = broker.read_json(f"{topic}.rejects")
    assert [reject["offset"] for reject in rejects] == [*range(5, 20_009), 0]
    assert base64.b64decode(rejects[0]["base64"]) == bad[0]
    assert (rejects[1]["reason"], rejects[1]["truncated"]) == ("too_large", True)
    assert (rejects[-1]["reason"], rejects[-1]["topic"]) == ("bad_verdict", f"{topic}.labels")
    daemon.wait(lambda: broker.committed(topic) == [end(broker, topic)])
    commits = daemon.metric("commit_seconds_count")
    time.sleep(2.5)
    assert daemon.metric("commit_seconds_count") == commits


def test_an_unreachable_broker_is_one_message_and_no_crash(start):
    daemon = start(address=f"127.0.0.1:{free_port()}")
    daemon.wait_log("cannot reach Kafka at 127.0.0.1")
    time.sleep(5)
    assert daemon.get("/healthz")[0] == 200
    assert "cannot reach Kafka" in daemon.get("/readyz")[1]
    daemon.stop()
    assert daemon.log.count("WARNING") == 1


def test_it_waits_for_its_topic_and_for_compaction(broker, topic, start):
    broker.create(f"{topic}.state")
    daemon = start()
    daemon.wait_log(f"the topic {topic} does not exist")
    broker.create(topic)
    broker.produce(topic, ONE_FAULT)
    daemon.wait_log(f"--topic {topic}.state --add-config cleanup.policy=compact")
    assert (daemon.get("/readyz")[0], end(broker, f"{topic}.state")) == (503, 0)

    entry = ConfigEntry("cleanup.policy", "compact", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", f"{topic}.state", incremental_configs=[entry])
    broker.admin.incremental_alter_configs([resource])[resource].result()
    daemon.wait_metric("events_total", 2500)
    assert daemon.log.count("WARNING") == 2


def test_requests_sent_while_no_worker_runs_are_answered(broker, topic, start, label):
    broker.create(topic, 2)
    broker.produce(topic, make_events(9000, faults=[1500]), partition=1)
    label("anomalous", "--event", f"{topic}:1:1505")  # Long gone when the backlog has been read.
    label("normal", "--start", "2026-01-01T01:00:00Z", "--end", "2026-01-01T01:01:00Z")
    label("normal", "--start", "2020-01-01T01:00:00Z", "--end", "2020-01-01T01:01:00Z")
    daemon = start(config="[model]\nhorizon = 2048")
    daemon.wait_metric("rejects_total", 1)
    daemon.wait_metric("verdicts_learned_total", 4)  # Two verdicts, by both partitions.
    daemon.wait_metric("verdicts_waiting", 0)
    (reject,) = broker.read_json(f"{topic}.rejects")
    assert reject["offset"] == 2
    assert "nor in any other partition" in reject["message"]


def test_an_old_alert_resolves_from_the_alert_topic_and_outlives_the_group(
    broker, topic, start, label
):
    broker.create(topic, 2)
    broker.create(f"{topic}.alerts", 1)  # Shared by both partitions.
    daemon = start(config="[model]\nhorizon = 1024")
    for first in 0, 3000, 6000:
        for partition in 0, 1:
            events = make_events(3000, [first + 1500], seed=partition, start=first)
            broker.produce(topic, events, partition)
        daemon.wait_metric("events_total", 2 * (first + 3000))
        broker.produce(f"{topic}.alerts", [b"{}"] * 1000)  # Enough to call for a search.
    alerts = {a["event"]["id"]: a for a in broker.read_json(f"{topic}.alerts") if a}
    old = alerts[f"{topic}:1:4500/close"]
    for verdict in "anomalous", "retract", "normal":
        label(verdict, "--alert", old["event"]["id"])
    label("normal", "--alert", f"{topic}:1:3/open")
    daemon.wait_metric("rejects_total", 1, reason="unknown_event")
    daemon.wait_metric("verdicts_total", 3)
    stored = broker.read_json(f"{topic}.verdicts")
    assert [s["request"]["verdict"] for s in stored] == ["anomalous", "retract", "normal"]
    assert stored[-1]["examples"] == old["hyperwatch"]["examples"]
    daemon.stop()

    # A new group cannot find that alert. It must not answer the retraction a second time.
    daemon = start("--group", "renamed", "--from", "latest").wait_ready()
    daemon.wait_metric("verdicts_learned_total", 6)
    daemon.stop()
    assert broker.read_json(f"{topic}.verdicts") == stored


def test_an_alert_from_before_the_group_was_moved_back_is_found(broker, topic, start, label):
    broker.create(topic)
    broker.produce(topic, make_events(4000, [1500, 3000]))
    daemon = start()
    daemon.wait_metric("events_total", 4000)
    daemon.stop()
    with closing(broker.consumer(f"hyperwatch.{topic}")) as operator:
        operator.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False)
    broker.produce(f"{topic}.alerts", [b"{}"] * 1000)  # The bisection starts between the two runs.

    muted = '[[attention.mutes]]\nname = "f1"\nfield = "f1"\nuntil = 2100-01-01T00:00:00Z'
    daemon = start(config=muted)
    daemon.wait_metric("events_total", 4000)
    assert opened(filter(None, broker.read_json(f"{topic}.alerts"))) == [1500, 3000, 1500]
    label("normal", "--alert", f"{topic}:0:3000/open")
    daemon.wait(lambda: daemon.metric("verdicts_total") + daemon.metric("rejects_total"))
    assert daemon.metric("verdicts_total") == 1


def test_a_topic_that_is_created_again_keeps_its_old_verdicts_apart(broker, topic, start, label):
    for faults in [1500], [2500, 1500]:  # The second time, another field is at fault at 1500.
        if broker.partitions(topic):
            broker.admin.delete_topics([topic])[topic].result()
            wait_for(lambda: not broker.partitions(topic))
        broker.create(topic)
        broker.produce(topic, make_events(3000, faults))
        daemon = start("--f-beta", "1", "--miss-cost", "5..50")
        daemon.wait_metric("events_total", 3000)
        assert 1 / 11 < daemon.metric("bar_probability") < 1 / 2
        label("normal", "--alert", f"{topic}:0:1500/open")
        daemon.wait_metric("verdicts_total", 1)
        daemon.stop()
    alerts = broker.read_json(f"{topic}.alerts")
    closed = [a["hyperwatch"] for a in alerts if a["event"]["id"] == f"{topic}:0:1500/close"]
    stored = broker.read(f"{topic}.verdicts")
    assert len({message.key() for message in stored}) == 2
    assert [json.loads(m.value())["examples"] for m in stored] == [c["examples"] for c in closed]


def test_workers_share_the_partitions_and_read_an_added_one_from_its_start(broker, topic, start):
    broker.create(topic, 2)
    broker.produce(topic, [b"before the group began"])
    config = "[kafka.properties]\ntopic.metadata.refresh.interval.ms = 2000"
    daemon = start("--workers", "2", "--from", "latest", config=config)
    daemon.wait(lambda: daemon.samples("partitions") == [1, 1])
    daemon.wait(lambda: broker.committed(topic) == [1, 0])
    broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    wait_for(lambda: broker.partitions(topic) == 3)
    for partition in 2, 1, 0:
        broker.produce(topic, ONE_FAULT, partition)
    daemon.wait_metric("events_total", 7500)
    assert f"{topic}:2:1500/open" in [a["event"]["id"] for a in broker.read_json(f"{topic}.alerts")]
    assert sorted(daemon.samples("events_total")) == [2500, 5000]
    assert daemon.metric("rejects_total") == 0
    daemon.wait_log("has grown to 3 partitions")
    daemon.stop()


def test_state_survives_compaction_which_bounds_it(broker, topic, start):
    broker.create(topic)
    daemon = start(config="[daemon]\nsnapshot_events = 1000").wait_ready()
    events = make_events(25_500, faults=[24_990])
    written = []
    for first in range(0, 25_000, 1000):
        broker.produce(topic, events[first : first + 1000])
        daemon.wait_metric("snapshots_total", first // 1000 + 1)
        written.append(daemon.metric("snapshot_bytes_total"))
    bound = 1.02 * (written[-1] - written[-3])  # The last two snapshots, and the journal.
    daemon.kill()

    def kept():
        return sum(len(message.value() or b"") for message in broker.read(f"{topic}.state"))

    # Snapshots of so few fields are small, so have Kafka close the segment that holds them.
    entry = ConfigEntry("segment.ms", "100", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", f"{topic}.state", incremental_configs=[entry])
    broker.admin.incremental_alter_configs([resource])[resource].result()
    stray = Producer(broker.client)
    wait_for(lambda: stray.produce(f"{topic}.state", b"", b"x") or stray.flush() or kept() < bound)

    broker.produce(topic, events[25_000:])
    daemon = start()
    daemon.wait_metric("events_total", 500)
    assert daemon.metric("replayed_events_total") == 0
    assert opened(broker.read_json(f"{topic}.alerts")).count(24_990) == 1
    assert "ERROR" not in daemon.log


def test_a_killed_worker_is_replaced_and_none_outlives_its_supervisor(broker, topic, start):
    broker.create(topic)
    daemon = start("--workers", "2").wait_ready()  # A worker with no partition is ready too.
    os.kill(int(re.search(r"worker 0 is process (\d+)", daemon.log)[1]), signal.SIGKILL)
    daemon.wait_log("worker 0 ended with status -9, and is started again")
    daemon.wait_ready().process.kill()
    wait_for(lambda: daemon.log.count("stopped") == 2)
