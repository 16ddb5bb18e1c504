"""Messages to records, in order: one for each machine and moment. Births are remembered."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import QUALITY
from hyperwatch_connectors.feeds.feed import Feed
from hyperwatch_connectors.framings.sparkplug.births import Birth, Node, Nodes
from hyperwatch_connectors.framings.sparkplug.metrics import Reading, Readings, declare, withdrawn
from hyperwatch_connectors.framings.sparkplug.wire import Topic, parse, topic_of
from hyperwatch_connectors.records import MAX_FIELDS, MAX_NAME, Metadata, Record, too_many_fields

TYPE, MACHINE, TIME = "sparkplug.type", "sparkplug.machine", "sparkplug.time"
CONNECTION, OFFLINE = "connection", "offline"
"""That tag has this quality from a death until the node or device is heard again."""
MOST_TAGS = 512
"""No machine is watched with more. A larger birth is split into a machine for each folder."""

Found = list[Record | RecordError]

_FOLDER = re.compile(r"(.+)/([^/]+)", re.DOTALL)
_NO_BIRTH = Birth(0, 0)
_NO_TOPIC = "neither the key nor a header holds an MQTT topic such as spBv1.0/GROUP/NDATA/NODE"
_LATEST_MS = 2**33 * 1000


class SparkplugReader:
    def __init__(self, feed: Feed) -> None:
        self.nodes = Nodes()
        self._role = feed.role
        self._pattern = re.compile(feed.machine_in_tag) if feed.machine_in_tag else None
        self._is_wanted = lru_cache(maxsize=1 << 16)(self._wants)
        self._split = lru_cache(maxsize=1 << 16)(self._folder_and_tag)

    def read(self, payload: bytes | None, offset: int, metadata: Metadata) -> Found:
        if (topic := topic_of(metadata)) is None:
            raise RecordError(Reason.MISSING_FIELD, _NO_TOPIC)
        if topic.kind in ("NCMD", "DCMD", "STATE"):
            return [{TYPE: topic.kind}]
        node, sent_ms = self.nodes.heard(topic.node), max(metadata[0], 0)
        is_birth = topic.kind.endswith("BIRTH")
        if is_birth and topic.device in node.births:  # Even a damaged one ends the old aliases.
            node.former[topic.device] = node.births.pop(topic.device)
        try:
            message = parse(payload)
        except RecordError:
            self.nodes.resized(node)
            raise
        if topic.kind == "NDEATH":
            return self._node_death(topic, node, message, sent_ms)
        time, metrics = message.timestamp, message.metrics
        if time and not (metrics and metrics[0].is_historical):  # Backfill may bear an old time.
            node.time_ms, node.sent_ms = time, sent_ms
        if topic.kind == "DDEATH":
            return self._death(topic, node, time)
        found = self._birth(topic, node, message, offset) if is_birth else []
        birth = node.births.get(topic.device, _NO_BIRTH)
        readings = Readings(birth, metrics)
        live = readings.live
        if is_birth and time:  # Its metrics may bear the time of their last change.
            live = [(time, name, value) for _, name, value in live]
        found += self._records(topic.kind, topic, birth, live, time)
        if node.offline and (is_birth or live):
            self._revive(topic, node, found, time)
        if readings.historical:
            found += self._records("backfill", topic, birth, readings.historical, time)
        if readings.undeclared:
            found.append(_undeclared(topic, birth, readings.undeclared))
        if readings.overlong:
            found.append(_overlong(topic, readings.overlong))
        return found

    def is_offline(self) -> bool | None:
        """Whether all that could send readings has died. None if no node has been heard."""
        if not any(True for _ in self.nodes):
            return None
        return all(map(self._is_dead, self.nodes))

    def skim(
        self, payloads: Sequence[bytes | None], offsets: Sequence[int], metadata: Sequence[Metadata]
    ) -> None:
        """Take in only the births and deaths among these messages."""
        for payload, offset, beside in zip(payloads, offsets, metadata, strict=True):
            if (topic := topic_of(beside)) and topic.kind.endswith(("BIRTH", "DEATH")):
                with suppress(RecordError):
                    self.read(payload, offset, beside)

    def _is_dead(self, node: Node) -> bool:
        if "" in node.offline or not node.offline:
            return bool(node.offline)
        own = node.births.get("", _NO_BIRTH).datatypes
        return node.births.keys() <= {"", *node.offline} and not any(map(self._is_wanted, own))

    def _birth(self, topic: Topic, node: Node, message: Any, offset: int) -> Found:
        """Return the records that withdraw what only the birth before it had."""
        birth, former = Birth(offset, message.timestamp), node.former.pop(topic.device, _NO_BIRTH)
        birth.stamp_ms = min(filter(None, (each.timestamp for each in message.metrics)), default=0)
        declare(birth, message.metrics)
        if not topic.device:
            birth.bd_seq = _bd_seq(birth, message)
            # Its devices are born anew too. A bridge may have let one of those overtake it.
            ended = {d: b for d, b in node.births.items() if b.time_ms < birth.time_ms}
            node.births = {d: b for d, b in node.births.items() if d not in ended}
            node.former |= ended
        node.births[topic.device] = birth
        self.nodes.resized(node)
        kept = birth.datatypes if self._is_split(birth) == self._is_split(former) else ()
        return self._records(topic.kind, topic, former, withdrawn(former, kept), birth.time_ms)

    def _is_split(self, birth: Birth) -> bool:
        return bool(self._pattern) or len(birth.datatypes) > MOST_TAGS

    def _node_death(self, topic: Topic, node: Node, message: Any, sent_ms: int) -> Found:
        """The MQTT broker sends this for the node, as it was written when the node connected."""
        birth = node.births.get("", _NO_BIRTH)
        bd_seq = _bd_seq(birth, message)
        if None not in (bd_seq, birth.bd_seq) and bd_seq != birth.bd_seq:
            return [{TYPE: "outdated NDEATH"}]
        silence = max(sent_ms - node.sent_ms, 0) if node.sent_ms else 0
        return self._death(topic, node, node.time_ms and node.time_ms + silence)

    def _death(self, topic: Topic, node: Node, time: int) -> Found:
        """A node's is one event, and not one for each of its devices, so that it pages once."""
        if topic.device not in node.offline:
            node.offline.append(topic.device)
            self.nodes.resized(node)
        gone = {CONNECTION + QUALITY: OFFLINE}
        return [gone | {TYPE: topic.kind, MACHINE: topic.machine, TIME: _time(time)}]

    def _revive(self, topic: Topic, node: Node, found: Found, time: int) -> None:
        """Whoever sends is online, and so is its node."""
        for device in dict.fromkeys(("", topic.device)):
            if device in node.offline:
                node.offline.remove(device)
                self.nodes.resized(node)
                machine = topic._replace(device=device).machine
                own = [r for r in found if isinstance(r, dict) and r[MACHINE] == machine]
                if own:
                    own[0][CONNECTION] = 1
                else:
                    found.append(
                        {CONNECTION: 1, TYPE: topic.kind, MACHINE: machine, TIME: _time(time)}
                    )

    def _records(
        self, kind: str, topic: Topic, birth: Birth, readings: list[Reading], time: int
    ) -> Found:
        found: Found = []
        for machine, own in self._by_machine(topic.machine, birth, readings).items():
            for latest, record in _moments(own):
                own_time = _time((time or latest) if latest in (0, birth.stamp_ms) else latest)
                record[TYPE], record[MACHINE], record[TIME] = kind, machine, own_time
                found.append(record if len(record) <= MAX_FIELDS else too_many_fields())
        return found

    def _by_machine(
        self, whole: str, birth: Birth, readings: list[Reading]
    ) -> dict[str, list[Reading]]:
        is_wanted = self._is_wanted
        readings = [reading for reading in readings if is_wanted(reading[1])]
        if not self._is_split(birth):
            return {whole: readings} if readings else {}
        folders = defaultdict(list)
        for time, name, value in readings:
            folder, tag = self._split(name)
            folders[folder].append((time, tag, value))
        return {f"{whole}/{folder}" if folder else whole: own for folder, own in folders.items()}

    def _wants(self, name: str) -> bool:
        tag = name.removesuffix(QUALITY)
        return len(tag) <= MAX_NAME and self._role(tag) != "ignored"

    def _folder_and_tag(self, name: str) -> tuple[str, str]:
        tag = name.removesuffix(QUALITY)
        match = (self._pattern or _FOLDER).fullmatch(tag)
        return (match[1] or "", (match[2] or tag) + name[len(tag) :]) if match else ("", name)


def _moments(readings: list[Reading]) -> list[tuple[int, Record]]:
    """All in one record, with the latest time. But a tag's further readings begin further ones."""
    record, latest = {}, 0
    for time, name, value in readings:
        record[name] = value
        if time > latest:
            latest = time
    if len(record) == len(readings) and QUALITY not in "".join(record):
        return [(latest, record)]
    moments, record, tags = [], {}, set[str]()
    for time, name, value in sorted(readings, key=itemgetter(0)):
        if (tag := name.removesuffix(QUALITY)) in tags:
            moments.append((latest, record))
            record, tags = {}, set()
        tags.add(tag)
        record[name], latest = value, time
    return [*moments, (latest, record)]


def _time(milliseconds: int) -> int | None:
    return milliseconds if 0 < milliseconds < _LATEST_MS else None


def _bd_seq(birth: Birth, message: Any) -> int | None:
    for metric in message.metrics:
        if (metric.name or birth.names.get(metric.alias)) == "bdSeq":
            return int(metric.long_value or metric.int_value)
    return None


def _undeclared(topic: Topic, birth: Birth, count: int) -> RecordError:
    why = "no birth of it has been read" if birth is _NO_BIRTH else "its latest birth lacks them"
    cause = (
        f"{count} of the metrics of {quoted(topic.machine)} have no known name or datatype, "
        f"as {why}: have your Sparkplug host ask the node for a rebirth"
    )
    return RecordError(Reason.NO_BIRTH, cause)


def _overlong(topic: Topic, count: int) -> RecordError:
    cause = (
        f"{count} of the metrics of {quoted(topic.machine)} have names of over {MAX_NAME} "
        "characters: shorten them on the node"
    )
    return RecordError(Reason.TOO_LARGE, cause)
