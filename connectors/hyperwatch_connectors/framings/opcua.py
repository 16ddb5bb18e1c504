"""OPC UA PubSub in JSON, as one record for each data set message."""

import re
from typing import Any

from hyperwatch_connectors.errors import Reason, RecordError
from hyperwatch_connectors.events import QUALITY
from hyperwatch_connectors.feeds.readings import doubt_of_status
from hyperwatch_connectors.records import MAX_DEPTH, Record, too_deep

_WRAPPER_KEYS = frozenset(
    (
        *("Value", "Body", "Type", "UaType", "TypeId", "UaTypeId", "Encoding", "Dimensions"),
        *("Status", "StatusCode", "SourceTimestamp", "ServerTimestamp"),
        *("SourcePicoseconds", "ServerPicoseconds", "SourcePicoSeconds", "ServerPicoSeconds"),
    )
)
_PLAIN_KEYS = frozenset(("Value", "SourceTimestamp", "ServerTimestamp"))
_STATUS_KEYS = frozenset(("Code", "Symbol"))
_STATUS_TYPES = (19, "StatusCode")
_NUMBER_TYPES = range(1, 12)
"""From Boolean to Double."""
_NODE_ID = re.compile(r"(?:nsu?=([^;]*);|([^#]*)#)?([isgb]=.*)", re.DOTALL)


def data_sets(message: Record) -> list[Record]:
    """Those of a network message, or the one that a message without headers is."""
    kind, inner = message.get("MessageType"), message.get("Messages", message)
    if inner is not message and kind not in (None, "ua-data"):
        return [{"MessageType": kind}]
    if type(inner) is dict:
        return [_data_set(inner, message.get("PublisherId"))]
    inner = inner if type(inner) is list else [inner]
    if not all(type(one) is dict for one in inner):
        raise RecordError(Reason.MALFORMED, "`Messages` holds something other than data sets")
    return [_data_set(one, message.get("PublisherId")) for one in inner]


def _data_set(message: Record, publisher: Any) -> Record:
    if "NodeId" in message and "Value" in message:
        message = _of_sample(message)
    writer = message.get("DataSetWriterName") or message.get("DataSetWriterId")
    kind = message.get("MessageType")
    is_bare = writer is None and kind is None and "Payload" not in message
    headers, payload = ({}, message) if is_bare else (message, message.get("Payload"))
    if type(payload) is not dict:
        return {"MessageType": kind or "ua-keepalive"}
    record = {
        "MessageType": "ua-keyframe" if kind in (None, "ua-data") else kind,
        "PublisherId": headers.get("PublisherId", publisher),
        "DataSetWriter": writer,
        "Timestamp": _time(headers.get("Timestamp")),
        "SourceTimestamp": None,
    }
    shared, times = _doubt(headers), set()
    for name, value in payload.items():
        doubt = shared
        if type(value) is dict:
            if value.keys() <= _WRAPPER_KEYS:
                times.add(_time(value.get("SourceTimestamp") or value.get("ServerTimestamp")))
            if value.keys() <= _PLAIN_KEYS and type(inner := value.get("Value")) is not dict:
                value = inner
            else:
                value, own = _reading(value, 1)
                doubt = own or shared
        if doubt:
            record[f"Payload.{name}{QUALITY}"] = doubt
        else:
            record["Payload." + name] = value
    if times:  # These are all in UTC, so the latest is the last in text order.
        latest = max(filter(None, times), key=lambda time: time.rstrip("Z"), default=None)
        record["SourceTimestamp"] = latest
    return record


def _of_sample(sample: Record) -> Record:
    """The data set for one node's value, as Azure's OPC Publisher sends it by default.

    Display names need not differ, so the node's id names the tag, within its server's namespace.
    """
    node, value = _NODE_ID.fullmatch(str(sample["NodeId"])), sample["Value"]
    if node is None or "Payload" in sample:
        return sample
    inner, _ = _reading(value, 1)
    if type(inner) is dict and "EventId" in inner:
        return {"MessageType": "ua-event"}
    name, shown = node[3], sample.get("DisplayName")
    if name.startswith("s="):
        name = name[2:]
    elif type(shown) is str and shown:
        name = f"{name}.{shown}"
    server = sample.get("EndpointUrl") or sample.get("ApplicationUri")
    has_time = _is_wrapper(value) and _time(value.get("SourceTimestamp"))
    return {
        "PublisherId": server.rstrip("/") if type(server) is str else None,
        "DataSetWriterName": node[1] or node[2],
        "Timestamp": None if has_time else sample.get("Timestamp"),
        "Status": sample.get("Status"),
        "Payload": {name: value},
    }


def _is_wrapper(value: Any) -> bool:
    """Whether this is a DataValue, a Variant or an ExtensionObject."""
    return type(value) is dict and value.keys() <= _WRAPPER_KEYS


def _reading(value: Any, depth: int) -> tuple[Any, str | None]:
    """The value inside any wrappers, and "bad" or "uncertain" if it is in doubt."""
    if type(value) is not dict:
        return value, None
    if depth > MAX_DEPTH:
        raise too_deep()
    if not value.keys() <= _WRAPPER_KEYS:
        # With no room for a status beside it, a publisher sends a bad one in the value's place.
        if value.keys() <= _STATUS_KEYS and _is_status(value):
            return None, _doubt_of(value)
        return value.get("Text") if "Locale" in value else value, None
    if doubt := _doubt(value):
        return None, doubt
    kind = value.get("UaType", value.get("Type"))
    # The compact encoding leaves out 0 and false. These types cannot be null.
    inner = value.get("Value", value.get("Body", 0 if kind and kind in _NUMBER_TYPES else None))
    return (None, _doubt_of(inner)) if kind in _STATUS_TYPES else _reading(inner, depth + 1)


def _is_status(value: Record) -> bool:
    """A structure of the plant's own may have a `Code` or a `Symbol` too."""
    if "Symbol" in value:
        return str(value["Symbol"]).startswith(("Good", "Uncertain", "Bad"))
    return type(value["Code"]) is int and value["Code"] >= 2**30


def _doubt(holder: Record) -> str | None:
    return _doubt_of(holder.get("Status", holder.get("StatusCode")))


def _doubt_of(status: Any) -> str | None:
    if type(status) is dict:
        status = status.get("Code", status.get("Symbol"))
    return None if status is None else doubt_of_status(status)


def _time(value: Any) -> str | None:
    """The year 0001 stands for no time."""
    return value if type(value) is str and not value.startswith("0001") else None
