"""A feed of machines on a real broker."""

import json
import subprocess

from tests.daemon.harness import EPOCH, HYPERWATCH
from tests.pipeline import works

DAEMON = """
[daemon]
snapshot_events = 2000
[kafka.properties]
session.timeout.ms = 3000
heartbeat.interval.ms = 500
"""


def test_the_daemon_pages_as_a_replay_does_across_a_crash_and_a_restart(
    broker, topic, start, tmp_path
):
    lines = [line.encode() for line in works.lines()]
    events, config = tmp_path / "works.jsonl", tmp_path / "works.toml"
    events.write_bytes(b"\n".join(lines))
    config.write_text(works.SETTINGS)
    command = [*HYPERWATCH, "replay", events, "--config", config]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=600).stdout
    replayed = map(json.loads, printed.replace(b"works.jsonl", f"{topic}:0".encode()).splitlines())
    expected = [record for record in replayed if record["hyperwatch"]["cause"] != "end"]

    # It is killed while a page waits for other machines, and stopped while a fault stands.
    waiting, standing = works.offset(works.COMMON_CAUSE) + 3, works.offset(works.STANDING[160])
    broker.create(topic)
    for first, last in (0, waiting), (waiting, standing), (standing, len(lines)):
        broker.produce(topic, lines[first:last])
        daemon = start(config=works.SETTINGS + DAEMON)
        daemon.wait(lambda last=last: broker.committed(topic) == [last], pause=0.3)
        daemon.kill() if last == waiting else daemon.stop()

    assert broker.read_json(f"{topic}.alerts") == expected
    assert sum("members" in record["hyperwatch"] for record in expected) >= 4


def test_machines_that_are_spread_over_partitions_are_reported(broker, topic, start):
    broker.create(topic, 2)
    for partition, assets in enumerate([["a", "b"], ["b", "c"]]):
        rows = [{"timestamp": EPOCH, "asset": asset, "flow": 1} for asset in assets]
        broker.produce(topic, [json.dumps(row).encode() for row in rows], partition)
    daemon = start("--feed", "historian")
    daemon.wait_log(f"{topic} is not keyed by entity")
    daemon.wait_metric("spread_entities", 1)
