"""OPC UA PubSub in JSON, as one record for each data set message."""

from typing import Any

from hyperwatch_connectors.errors import Reason, RecordError
from hyperwatch_connectors.feeds.readings import doubt_of_status
from hyperwatch_connectors.records import MAX_DEPTH, Record, too_deep

_WRAPPER_KEYS = frozenset(
    (
        *("Value", "Body", "Type", "UaType", "TypeId", "UaTypeId", "Encoding", "Dimensions"),
        *("Status", "StatusCode", "SourceTimestamp", "ServerTimestamp"),
        *("SourcePicoseconds", "ServerPicoseconds", "SourcePicoSeconds", "ServerPicoSeconds"),
    )
)


def data_sets(message: Record) -> list[Record]:
    """Those of a network message, or the one that a message without headers is."""
    kind, inner = message.get("MessageType"), message.get("Messages", message)
    if inner is not message and kind not in (None, "ua-data"):
        return [{"MessageType": kind}]
    inner = inner if type(inner) is list else [inner]
    if not all(type(one) is dict for one in inner):
        raise RecordError(Reason.MALFORMED, "`Messages` holds something other than data sets")
    return [_data_set(one, message.get("PublisherId")) for one in inner]


def _data_set(message: Record, publisher: Any) -> Record:
    writer = message.get("DataSetWriterName") or message.get("DataSetWriterId")
    kind = message.get("MessageType")
    is_bare = writer is None and kind is None and "Payload" not in message
    headers, payload = ({}, message) if is_bare else (message, message.get("Payload"))
    if type(payload) is not dict:
        return {"MessageType": kind or "ua-keepalive"}
    shared = _doubt(headers)
    readings: Record = {}
    times = []
    for name, value in payload.items():
        doubt = shared
        if _is_wrapper(value):
            doubt = _doubt(value) or doubt
            times.append(_time(value.get("SourceTimestamp") or value.get("ServerTimestamp")))
        if doubt:
            readings[f"{name}.quality"] = doubt
        else:
            readings[name] = _unwrapped(value, 1)
    return {
        "MessageType": "ua-keyframe" if kind in (None, "ua-data") else kind,
        "PublisherId": headers.get("PublisherId", publisher),
        "DataSetWriter": writer,
        "Timestamp": _time(headers.get("Timestamp")),
        # These are all in UTC, so the latest is the last in text order.
        "SourceTimestamp": max(filter(None, times), key=lambda t: t.rstrip("Z"), default=None),
        "Payload": readings,
    }


def _is_wrapper(value: Any) -> bool:
    """Whether this is a DataValue, a Variant or an ExtensionObject."""
    return type(value) is dict and value.keys() <= _WRAPPER_KEYS


def _unwrapped(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise too_deep()
    if _is_wrapper(value):
        return _unwrapped(value.get("Value", value.get("Body")), depth + 1)
    return value.get("Text") if type(value) is dict and "Locale" in value else value


def _doubt(holder: Record) -> str | None:
    status = holder.get("Status", holder.get("StatusCode"))
    if type(status) is dict:
        status = status.get("Code", status.get("Symbol"))
    return doubt_of_status(status)


def _time(value: Any) -> str | None:
    """The year 0001 stands for no time."""
    return value if type(value) is str and not value.startswith("0001") else None
