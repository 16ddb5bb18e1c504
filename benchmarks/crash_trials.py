"""Seeded trials of exactly-once delivery: `python -m benchmarks.crash_trials [--seeds 28]`.

While events arrive in four partitions, each trial kills workers with SIGKILL, adds one, stops one,
pauses one past its session and restarts the broker, in an order and at moments that the seed picks.
Odd seeds also send verdicts, two seeds in four send messages of many events, and every fifth sends
the rows of machines. A `read_committed` reader must then see, in every field, the alerts of one
undisturbed pipeline that learns each verdict once, where the journal says that it took effect.

The seeds from 20 on send flows, spread at random. The daemon's copy must then hold each message
once in each partition that needs it, and the undisturbed pipelines read that copy.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import threading
import time
from bisect import bisect_right
from collections import Counter
from contextlib import ExitStack, closing
from itertools import accumulate, pairwise, takewhile, zip_longest

import msgspec
import numpy as np
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from hyperwatch.config import Config
from hyperwatch.engine.network.addresses import Share, partition_of
from hyperwatch.engine.verdicts import decode_stored
from simulation import network
from tests.daemon.harness import EPOCH, Broker, Daemon, batched, make_events, undisturbed, wait_for

PARTITIONS = 4
FIRST_OF_FLOWS = 20
SLICE = 25
"""Events sent to each partition, twenty times a second."""
MOST_EVENTS = 30_000
SIZES = [25] * 40 + [2, 100, 100, 1200]
"""Of batched messages, in events."""
MACHINES = 20
"""In each partition."""
SESSION_SECONDS = 3
CONFIG = f"""
[daemon]
snapshot_events = 2000
[costs]
miss = 30
[episodes]
quiet_seconds = 10
[kafka.properties]
session.timeout.ms = {SESSION_SECONDS * 1000}
heartbeat.interval.ms = 500
transaction.timeout.ms = 6000
"""
BROKER = """
group.min.session.timeout.ms=1000
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
log.cleaner.backoff.ms=500
"""


def machine_events(count, faults, seed):
    """Return rows of machines that report each second. A fault strikes one, or three at once."""
    chance, names = np.random.default_rng(seed), [f"f{tag}" for tag in range(8)]
    values = chance.normal(50, 1, (count, len(names))).round(3)
    for number, first in enumerate(faults):
        tag, size = chance.integers(len(names)), chance.choice([-1, 1]) * (40 + number)
        for row in range(first, first + chance.choice([1, 1, 3])):
            values[row : row + 10 * MACHINES : MACHINES, tag] += size
    return [
        msgspec.json.encode(
            {"timestamp": EPOCH + row // MACHINES, "asset": f"M-{seed}-{row % MACHINES}"}
            | dict(zip(names, line, strict=True))
        )
        for row, line in enumerate(values.tolist())
    ]


def flow_events(seed):
    """Return an office's flows, with scans and uploads among them, dealt out to the partitions."""
    seconds, chance = 5 * 3600, random.Random(seed)
    parts = [network.office(seconds, seed)]
    for number, start in enumerate(range(600, seconds, 120)):
        host, start = network.client(number % 120), network.START + start
        parts += (
            [network.upload(host, start)] if number % 2 else [network.port_scan(host, start, 300)]
        )
    lines = [line.encode() for line in network.json_lines(network.merged(*parts))]
    deals = (lines[at : at + PARTITIONS] for at in range(0, PARTITIONS * MOST_EVENTS, PARTITIONS))
    return list(zip(*(chance.sample(deal, PARTITIONS) for deal in deals), strict=True))


def records_of(message):
    return json.loads(message if message.startswith(b"[") else b"[%s]" % message)


class Feed(threading.Thread):
    """Sends events, a few of them unreadable, and verdict requests on some."""

    def __init__(self, broker, topic, seed):
        super().__init__(daemon=True)
        self._broker, self._topic, self._chance = broker, topic, random.Random(seed)
        self.of_flows = seed >= FIRST_OF_FLOWS
        self._with_verdicts, of_machines = seed % 2, seed % 5 == 4 and not self.of_flows
        self.scored = f"{topic}.repartition" if self.of_flows else topic
        feed = "zeek" if self.of_flows else "historian" * of_machines
        self.config = f'{CONFIG}[input]\nfeed = "{feed}"'
        flows = flow_events(seed) if self.of_flows else None
        make = machine_events if of_machines else make_events
        self.messages, self.requests, self.sent = [], [], 0
        sizes = self._chance.choices(SIZES if seed % 4 >= 2 else [1], k=MOST_EVENTS)
        self._starts = [*takewhile(MOST_EVENTS.__gt__, accumulate(sizes, initial=0)), MOST_EVENTS]
        self._due = 0
        self.done, self.is_complete = threading.Event(), False
        for partition in range(PARTITIONS):
            faults = range(1200 + 20 * partition, MOST_EVENTS, 170)
            events = (
                flows[partition]
                if flows
                else make(MOST_EVENTS, faults, seed * PARTITIONS + partition)
            )
            messages = [
                events[start] if stop == start + 1 else batched(events[start:stop], MOST_EVENTS)[0]
                for start, stop in pairwise(self._starts)
            ]
            messages[7::97] = [b"unreadable"] * len(messages[7::97])
            self.messages.append(messages)

    @property
    def events_sent(self):
        return self._starts[self.sent] * PARTITIONS

    def run(self):
        self._broker.produce(f"{self._topic}.labels", [])  # Look it up while the broker is there.
        self._send(1100)
        with closing(self._broker.consumer(**{"enable.partition.eof": False})) as copy:
            copy.assign(
                [TopicPartition(self.scored, p, 0) for p in range(PARTITIONS * self.of_flows)]
            )
            while self._due < MOST_EVENTS and not self.done.wait(0.05):
                self._send(SLICE)
                if not (self._with_verdicts and self._chance.random() < 0.05):
                    continue
                if self.of_flows:
                    self._request_on_copy(copy.consume(100_000, 0)[-1:])
                else:
                    self._request(max(self._due + self._chance.randrange(-500, 200), 0))
        self._send(200)  # Some requests name events that had not been sent.
        self.is_complete = True

    def _send(self, count):
        """Send each message that begins among the next events."""
        self._due = min(self._due + count, MOST_EVENTS)
        stop = bisect_right(self._starts, self._due - 1)
        for partition, messages in enumerate(self.messages):
            self._broker.produce(self._topic, messages[self.sent : stop], partition)
        self.sent = stop

    def _request(self, event):
        offset = bisect_right(self._starts, event) - 1
        if offset % 97 != 7 and event < MOST_EVENTS:
            self._ask(self._chance.randrange(PARTITIONS), offset, event - self._starts[offset])

    def _request_on_copy(self, messages):
        """Name a flow as an alert would: in the partition of its source."""
        for message in (each for each in messages if not each.error()):
            homes = [partition_of(r["id.orig_h"], PARTITIONS) for r in records_of(message.value())]
            if message.partition() in homes:
                self._ask(message.partition(), message.offset(), homes.index(message.partition()))

    def _ask(self, partition, offset, item):
        request = {
            "event": f"{self.scored}:{partition}:{offset}.{item}",
            "verdict": self._chance.choice(["normal", "normal", "anomalous"]),
            "by": f"request {len(self.requests)}",
        }
        self._broker.produce(f"{self._topic}.labels", [json.dumps(request).encode()])
        self.requests.append(request)


class Fleet(ExitStack):
    """The workers, and what can happen to them."""

    def __init__(self, broker, topic, folder, chance, config):
        super().__init__()
        self._config = config
        self._broker, self._topic, self._folder, self._chance = broker, topic, folder, chance
        self.running, self.everyone, self.in_transaction = [], [], 0

    def join(self):
        worker = Daemon(self._broker.address, self._topic, self._folder, config=self._config)
        self.running.append(self.enter_context(worker))
        self.everyone.append(worker)

    def kill(self):
        worker = self._freeze()
        self.running.remove(worker)
        worker.kill()
        self.join()

    def leave(self):
        self.join()
        worker = self._busy()
        self.running.remove(worker)
        worker.stop()

    def pause(self):
        worker = self._freeze()
        time.sleep(SESSION_SECONDS + self._chance.uniform(1, 4))
        worker.process.send_signal(signal.SIGCONT)

    def restart_broker(self):
        self._broker.stop(self._chance.choice([signal.SIGKILL, signal.SIGTERM]))
        self._broker.start()

    def _freeze(self):
        """Stop a worker's clock. Transactions are brief, so two times in three, aim for one."""
        worker = self._busy()
        for _ in range(self._chance.choice([0, 40, 40])):
            worker.process.send_signal(signal.SIGSTOP)
            if self._is_in_transaction():
                self.in_transaction += 1
                break
            worker.process.send_signal(signal.SIGCONT)
            time.sleep(self._chance.uniform(0, 0.03))
        worker.process.send_signal(signal.SIGSTOP)
        return worker

    def _is_in_transaction(self):
        """Tell whether a transaction on the state topic stays open."""

        def ends(level):
            state = f"{self._topic}.state"
            asked = {TopicPartition(state, p): OffsetSpec.latest() for p in range(PARTITIONS)}
            found = self._broker.admin.list_offsets(asked, isolation_level=level)
            return {place.partition: answer.result().offset for place, answer in found.items()}

        written = ends(IsolationLevel.READ_UNCOMMITTED)
        for pause in 0, 0.2:
            time.sleep(pause)
            stable = ends(IsolationLevel.READ_COMMITTED)
            if all(stable[p] >= written[p] for p in written):
                return False
        return True

    def _busy(self):
        """Return a worker that has live partitions, at a random moment of its work."""
        workers = self.running
        busy = wait_for(lambda: [w for w in workers if w.metric("partitions")], 240, pause=0.3)
        time.sleep(self._chance.uniform(0, 1))
        return self._chance.choice(busy)


def trial(broker, seed, folder):
    """Run one trial. Return its counts, or raise `AssertionError`."""
    topic, chance = f"trial-{seed}", random.Random(seed)
    broker.create(topic, PARTITIONS)
    broker.create(f"{topic}.labels")
    # With verdicts the check needs every head. Without, compaction runs as fast as it can.
    history = {"min_compaction_lag_ms": 10**7} if seed % 2 else {"segment_ms": 2000}
    broker.create(f"{topic}.state", PARTITIONS, cleanup_policy="compact", **history)
    feed = Feed(broker, topic, seed)
    with Fleet(broker, topic, folder, chance, feed.config) as fleet:
        fleet.join()
        fleet.join()
        fleet.running[0].wait_ready()
        feed.start()
        mishaps = [fleet.kill, fleet.kill, fleet.leave, fleet.pause, fleet.restart_broker]
        for mishap in chance.sample(mishaps, len(mishaps)):
            time.sleep(chance.uniform(0, 1.5))
            mishap()
        feed.done.set()
        feed.join()
        assert feed.is_complete, "the feed failed"

        def is_finished():
            assert all(w.process.poll() is None for w in fleet.running), logs()
            is_read = broker.committed(topic) == [feed.sent] * PARTITIONS
            is_read = is_read and (not feed.of_flows or broker.is_scored(topic))
            return is_read and len(broker.read(f"{topic}.verdicts")) >= len(feed.requests)

        def logs():
            return "\n".join(worker.log for worker in fleet.everyone)

        wait_for(is_finished, 180, logs, pause=0.5)
        wait_for(lambda: _all_learned(broker, topic), 60, logs, pause=0.5)
        for worker in fleet.running:
            worker.stop()
    assert "ERROR" not in logs(), logs()
    counts = _check(broker, topic, feed)
    counts["struck with a transaction open"] = fleet.in_transaction
    counts["failed commits"] = logs().count("cannot commit")
    counts["restores"] = logs().count("live at offset")
    return counts


def _steps(broker, topic):
    """Return, for each partition, the steps of every head that it has committed."""
    steps = [[] for _ in range(PARTITIONS)]
    for message in broker.read(f"{topic}.state"):
        if message.key().endswith(b"/head#0"):
            steps[message.partition()].append(json.loads(message.value())["steps"])
    return steps


def _places(heads, offset):
    """Return every place at which a partition's journal has said that a verdict took effect."""
    places, before = set(), []
    for steps in heads:
        # A head forgets old steps, and its first one may then seem to cover their verdicts.
        forgotten = max((end for _, end in before if steps and end < steps[0][1]), default=0)
        if offset >= forgotten or not places:
            places.update([at for at, end in steps if offset < end][:1])
        before += [step for step in steps if step not in before]
    return places


def _all_learned(broker, topic):
    stored = broker.read(f"{topic}.verdicts")
    return not stored or all(_places(heads, stored[-1].offset()) for heads in _steps(broker, topic))


def _checked_copy(broker, feed):
    wanted = Counter()
    for messages in feed.messages:
        for message in filter(b"unreadable".__ne__, messages[: feed.sent]):
            ends = {r[end] for r in records_of(message) for end in ("id.orig_h", "id.resp_h")}
            wanted.update((message, p) for p in {partition_of(end, PARTITIONS) for end in ends})
    copy = broker.read(feed.scored)
    assert Counter((m.value(), m.partition()) for m in copy) == wanted, "the copy differs"
    return copy


def _check(broker, topic, feed):
    config = msgspec.toml.decode(feed.config, type=Config)
    alerts, stored = broker.read_json(f"{topic}.alerts"), broker.read(f"{topic}.verdicts")
    answered = Counter(json.loads(message.value())["request"]["by"] for message in stored)
    assert answered == Counter(request["by"] for request in feed.requests), "verdicts differ"
    assert len({alert["event"]["id"] for alert in alerts}) == len(alerts), "an alert is repeated"
    idle, copy = 0, _checked_copy(broker, feed) if feed.of_flows else None
    for partition, heads in enumerate(_steps(broker, topic)):
        verdicts = []
        for message in stored:
            places = _places(heads, message.offset())
            assert len(places) == 1, f"a verdict took effect at {places}"
            verdicts.append((places.pop(), decode_stored(message.value())))
        source = f"{feed.scored}:{partition}"
        sent, offsets, share = feed.messages[partition][: feed.sent], None, None
        if copy:
            own, share = (
                [m for m in copy if m.partition() == partition],
                Share(partition, PARTITIONS),
            )
            sent, offsets = [m.value() for m in own], [m.offset() for m in own]
        expected = undisturbed(config, source, sent, verdicts, PARTITIONS, share, offsets)
        assert expected, "the trial raised no alerts"
        seen = [alert for alert in alerts if alert["hyperwatch"]["source"] == source]
        # If the last recovery is slow, the wall clock closes the episodes that the feed left open.
        while seen and seen[-1]["hyperwatch"]["cause"] == "idle":
            seen.pop()
            idle += 1
        wrong = next((pair for pair in zip_longest(seen, expected) if pair[0] != pair[1]), None)
        assert not wrong, "{}: saw {}, but expected {}".format(source, *wrong)
    rejects = sorted((r["partition"], r["offset"]) for r in broker.read_json(f"{topic}.rejects"))
    unreadable = [(p, offset) for p in range(PARTITIONS) for offset in range(7, feed.sent, 97)]
    assert rejects == unreadable, "rejects differ"
    counts = Counter(messages=feed.sent * PARTITIONS, events=feed.events_sent, alerts=len(alerts))
    counts.update(rejects=len(rejects), verdicts=len(stored))
    counts["idle closes"] = idle
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=28)
    parser.add_argument("--first", type=int, default=0)
    arguments, total = parser.parse_args(), Counter()
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder, Broker(folder, BROKER) as broker:
            try:
                counts = trial(broker, seed, folder)
            except AssertionError as error:
                counts = Counter(failed=1)
                print(error, file=sys.stderr)
        total.update(counts)
        print(f"seed {seed}: {dict(counts)} in {time.monotonic() - began:.0f} s", flush=True)
    print(f"in all: {dict(total)}; {total['failed']} of {arguments.seeds} trials failed")
    sys.exit(total["failed"] > 0)


if __name__ == "__main__":
    main()
