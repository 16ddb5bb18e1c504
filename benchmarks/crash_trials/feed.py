"""What a trial sends: events, a few of them unreadable, and verdict requests."""

import json
import random
import threading
from bisect import bisect_right
from contextlib import closing
from itertools import accumulate, pairwise, takewhile

import msgspec
import numpy as np
from confluent_kafka import TopicPartition

from hyperwatch.engine.network.addresses import partition_of
from hyperwatch.tools.simulation import network
from tests.daemon.harness import EPOCH, batched, make_events

PARTITIONS = 4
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
    """Sends until `done` is set."""

    def __init__(self, broker, topic, seed):
        super().__init__(daemon=True)
        self._broker, self._topic, self._chance = broker, topic, random.Random(seed)
        self._with_verdicts, self.of_flows, of_machines = seed % 2, seed % 5 == 2, seed % 5 == 4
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
        """Name a flow in the partition of its source, and none that may belong to a scan."""
        for message in (each for each in messages if not each.error()):
            for item, flow in enumerate(records_of(message.value())):
                is_home = partition_of(flow["id.orig_h"], PARTITIONS) == message.partition()
                if is_home and flow["conn_state"] == "SF":
                    self._ask(message.partition(), message.offset(), item)
                    break

    def _ask(self, partition, offset, item):
        request = {
            "event": f"{self.scored}:{partition}:{offset}.{item}",
            "verdict": self._chance.choice(["normal", "normal", "anomalous"]),
            "by": f"request {len(self.requests)}",
        }
        self._broker.produce(f"{self._topic}.labels", [json.dumps(request).encode()])
        self.requests.append(request)
