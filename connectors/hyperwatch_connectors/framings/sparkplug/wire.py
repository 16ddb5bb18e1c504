"""A Sparkplug message as an MQTT bridge puts it in Kafka: its topic, and its payload."""

import re
import zlib
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from hyperwatch_connectors.errors import Reason, RecordError
from hyperwatch_connectors.framings import connect
from hyperwatch_connectors.framings.descriptors import message_class
from hyperwatch_connectors.framings.json import read_json
from hyperwatch_connectors.records import MAX_RECORD_BYTES, Metadata, too_large

_LEVEL = rb'[^/"\0]{1,256}'
_TOPIC = re.compile(
    rb"spBv1\.0/(?:(%b)/([ND](?:BIRTH|DATA|DEATH|CMD))/(%b)(?:/(%b))?|(?:%b/)?STATE/%b)"
    % ((_LEVEL,) * 5)
)
SEQUENCE = 256
_LONGEST_KEY = 1024
_COMPRESSED = "SPBV1.0_COMPRESSED"
_JSON = re.compile(rb'\{|"[^\0-\x1f]')
"""A payload that begins with its `uuid` has a quote first too, but then the length of that."""
_MOST_UNPACKED = 8 * MAX_RECORD_BYTES
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


class Topic(NamedTuple):
    text: str
    kind: str
    """The message's type, such as DDATA."""
    node: str
    """GROUP/NODE."""
    device: str
    """Empty in a message of the node itself."""

    @property
    def machine(self) -> str:
        return f"{self.node}/{self.device}" if self.device else self.node


def topic_of(metadata: Metadata) -> Topic | None:
    """Find the MQTT topic in the key or else in any header, as bridges agree on no name for it."""
    _, key, headers = metadata
    if key and (topic := _topic_in(key[:_LONGEST_KEY])):
        return topic
    for _, value in headers or ():
        if (
            type(value) is bytes
            and b"spBv1" in value
            and (topic := _topic_in(value[:_LONGEST_KEY]))
        ):
            return topic
    return None


@lru_cache(maxsize=1 << 15)
def _topic_in(text: bytes) -> Topic | None:
    """It may stand inside JSON, or behind a prefix."""
    if not (found := _TOPIC.search(text.replace(b"\\/", b"/"))):
        return None
    whole, group, kind, node, device = (
        part.decode(errors="replace") for part in (found[0], *found.groups(b""))
    )
    if kind and kind.startswith("D") != bool(device):
        return None
    return Topic(whole, kind or "STATE", f"{group}/{node}", device)


def parse(payload: bytes | None) -> Any:
    """Return Tahu's `Payload`, or raise `RecordError`."""
    if payload and len(payload) > MAX_RECORD_BYTES:
        raise too_large()
    read = message_class("sparkplug_b", "org.eclipse.tahu.protobuf.Payload").FromString
    try:
        if payload and _JSON.match(payload):
            payload = _from_connect(read_json(payload))
        message = read(payload or b"")
        return read(_unpacked(message.body)) if message.uuid == _COMPRESSED else message
    except (DecodeError, ValueError, zlib.error):
        raise RecordError(Reason.MALFORMED, "the record is no whole Sparkplug B payload") from None


class Sending(NamedTuple):
    """What a message says of when it was sent."""

    node: str
    kind: str
    bridge_ms: int
    own_ms: int = 0
    """By the node's clock, or 0. An NDEATH has none, as it was written when the node connected."""
    seq: int = 0
    is_backfill: bool = False
    is_backdated: bool = False
    """Whether it is backfill to which the bridge has given the time of its readings."""

    @property
    def order(self) -> tuple[int, float]:
        """Places it among those of other partitions: by the bridge's time, then the node's."""
        own = self.own_ms + self.seq / SEQUENCE if self.own_ms else self.bridge_ms
        return self.bridge_ms, own


def sending_of(payload: bytes | None, metadata: Metadata) -> Sending:
    bridge_ms, topic = max(metadata[0], 0), topic_of(metadata)
    known = (topic.node, topic.kind, bridge_ms) if topic else ("", "", bridge_ms)
    if topic and topic.kind != "NDEATH":
        with suppress(RecordError):
            message = parse(payload)
            metrics, own_ms = message.metrics, message.timestamp
            is_backfill = bool(metrics) and all(metric.is_historical for metric in metrics)
            is_backdated = is_backfill and bridge_ms in [m.timestamp or own_ms for m in metrics]
            return Sending(*known, own_ms, message.seq % SEQUENCE, is_backfill, is_backdated)
    return Sending(*known)


def _from_connect(parsed: Any) -> bytes:
    """Kafka Connect's JSON converter writes bytes in base64, with or without its envelope."""
    if type(parsed) is str:
        return b64decode(parsed, validate=True)
    if connect.is_envelope(parsed) and type(inner := connect.payload_of(parsed)) is bytes:
        return inner
    cause = "the record is JSON, and not Sparkplug B's Protobuf: have the bridge copy the payload"
    raise RecordError(Reason.UNSUPPORTED_FORMAT, cause)


def _unpacked(body: bytes) -> bytes:
    stream = zlib.decompressobj(_ZLIB_OR_GZIP)
    content = stream.decompress(body, _MOST_UNPACKED)
    if len(content) == _MOST_UNPACKED:
        raise RecordError(
            Reason.TOO_LARGE, f"the record unpacks to over {_MOST_UNPACKED >> 20} MiB"
        )
    if not stream.eof:
        raise ValueError
    return content
