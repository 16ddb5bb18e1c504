"""Copies Sparkplug messages so that a node's births, data and deaths meet in one partition.

A bridge that keys by the MQTT topic sends each of those to another.
"""

from collections.abc import Container, Iterator, Sequence
from zlib import crc32

from hyperwatch.runtime.merge import Cursor, Message
from hyperwatch_connectors.framings.sparkplug.wire import SEQUENCE, Sending, sending_of, topic_of
from hyperwatch_connectors.kafka.reading import Run
from hyperwatch_connectors.kafka.writing import Record
from hyperwatch_connectors.records import MAX_RECORD_BYTES

SKEW_MS = 5000
"""By so much, the times that a bridge or the brokers give to one node's messages may be off."""


def by_node(run: Run, cursor: Cursor, target: str, width: int, now_ms: int) -> Iterator[Message]:
    """Yield the copies, in the order in which the bridge wrote them. Add each to the cursor."""
    for offset, value, metadata in zip(run.offsets, run.values, run.metadata, strict=True):
        sending = sending_of(value, metadata)
        sent_ms, own = sending.order
        key, partition = "", run.partition % width
        if topic := topic_of(metadata):
            key, partition = topic.text, crc32(topic.node.encode()) % width
        # One that is too large is rejected from the copy, where it must fit.
        record = Record(
            target, key, value and value[: MAX_RECORD_BYTES + 1], partition, (), sent_ms
        )
        place = cursor.place((min(sent_ms, now_ms), own))
        size = len(value or b"")
        yield Message(place, run.partition, offset, sent_ms, size, [record], 0, 0, "", sending)


def in_sent_order(due: Sequence[Message]) -> list[Message]:
    """Where the bridge's times have put data on the wrong side of a birth, go by the node's.

    An alias means what the latest birth said when the node sent it, however old the reading is.
    """
    places: dict[str, list[tuple[int, Sending]]] = {
        message.sending.node: [] for message in due if message.sending and message.is_birth
    }
    for place, message in enumerate(due):
        if message.sending and message.sending.node in places:
            places[message.sending.node].append((place, message.sending))
    ordered = list(due)
    for own in places.values():
        sent: list[tuple[int, Sending]] = []
        numbers = {(sending.bridge_ms, sending.seq) for _, sending in own}
        for each in own:
            at = len(sent)
            while at and _has_overtaken(sent[at - 1][1], each[1], numbers):
                at -= 1
            sent.insert(at, each)
        for (place, _), (origin, _) in zip(own, sent, strict=True):
            ordered[place] = due[origin]
    return ordered


def _has_overtaken(first: Sending, second: Sending, numbers: Container[tuple[int, int]]) -> bool:
    """A node's clock can jump, so it is believed only where the two are close by both clocks.

    Nor is it believed against the sequence numbers. `numbers` has those of each of the bridge's
    milliseconds, within which messages are in no order.
    """
    if first.is_backdated:
        return second.kind.endswith(("BIRTH", "DEATH"))
    if second.is_backfill or not second.own_ms:
        return False
    is_close = abs(first.bridge_ms - second.bridge_ms) <= SKEW_MS
    skipped = range(second.seq - (second.seq - first.seq - 1) % SEQUENCE, second.seq)
    is_next = all((second.bridge_ms, seq % SEQUENCE) in numbers for seq in skipped)
    return is_close and not is_next and 0 < first.own_ms - second.own_ms <= SKEW_MS
