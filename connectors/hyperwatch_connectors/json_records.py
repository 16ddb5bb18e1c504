"""One JSON text to one flat record, or the reason why not."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from hyperwatch_connectors.errors import Reason, RecordError
from hyperwatch_connectors.records import MAX_RECORD_BYTES, Record, flatten, too_deep, too_large

_decode = msgspec.json.Decoder().decode

_FRAMINGS = {
    "UTF-16 text": rb"\xff\xfe|\xfe\xff|\{\x00|\x00\{",
    "Confluent schema-registry framing (Avro, Protobuf or JSON Schema)": rb"\x00.{4}",
    "an Avro container": rb"Obj\x01",
    "single-object Avro": rb"\xc3\x01",
    "gzip data": rb"\x1f\x8b",
    "Zstandard data": rb"\x28\xb5\x2f\xfd",
    "syslog": rb"<\d{1,3}>",
    "XML": rb"\s*<[?\w]",
    "CEF or LEEF": rb"CEF:|LEEF:",
    "broken JSON": rb"(\xef\xbb\xbf)?\s*[{\[]",
    "binary data, such as Protobuf, Avro or MessagePack": rb".*[\x00-\x08\x0e-\x1f]|[\x80-\x8f]",
    "Influx line protocol": rb"[\w.-]+(,(\\.|[^\\ ])+)? [^ =]+=[-\d\"tfTF]",
    "tab-separated text, such as a Zeek log": rb"[^\t]*\t[^\t]*\t",
    "CSV": rb"[^,;]*[,;][^,;]*[,;]",
}
_KINDS = {list: "list", str: "string", type(None): "null", bool: "boolean"}


def read_json(payload: bytes | None) -> Record:
    """Raises `RecordError` for anything but one JSON object within the limits."""
    if not payload:
        what = "a tombstone, with no value" if payload is None else "empty"
        raise RecordError(Reason.EMPTY, f"the record is {what}")
    if len(payload) > MAX_RECORD_BYTES:
        raise too_large()
    try:
        parsed = _decode(payload)
    except (msgspec.DecodeError, ValueError, RecursionError):
        parsed = _read_leniently(payload)
    if type(parsed) is not dict:
        kind = _KINDS.get(type(parsed), "number")
        raise RecordError(Reason.NOT_AN_OBJECT, f"the record is a JSON {kind}, not an object")
    # Two byte searches spare a flat record a look at each of its values.
    return flatten(parsed) if payload.find(b"{", 1) > 0 or b"[" in payload else parsed


def without_nan(payload: bytes) -> bytes:
    """Write null for each bare NaN, where it is plain that none stands inside a string."""
    parts = payload.split(b"NaN")
    if b"\\" in payload or any(part.count(b'"') % 2 for part in parts[:-1]):
        return payload
    return b"null".join(parts)


def _read_leniently(payload: bytes) -> Any:
    """Take what real producers write and msgspec refuses: NaN, 1e999, a BOM, stray bytes."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return _decode(without_nan(payload))
    text = payload.decode("utf-8-sig", errors="replace")
    try:
        if "\\u" in text:
            # Half a surrogate pair could never be written out again, in an alert or a snapshot.
            whole = json.dumps(json.loads(text, parse_int=_integer), ensure_ascii=False)
            text = whole.encode(errors="replace").decode()
        return json.loads(text, parse_int=_integer)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        raise _explain(payload, error) from None


def _integer(digits: str) -> float:
    return int(digits) if len(digits) <= 20 else float(digits)


def _explain(payload: bytes, error: json.JSONDecodeError) -> RecordError:
    head = payload[:256]
    found = (name for name, start in _FRAMINGS.items() if re.match(start, head, re.DOTALL))
    framing = next(found, "broken JSON")
    if framing != "broken JSON":
        return RecordError(Reason.UNSUPPORTED_FORMAT, f"the record looks like {framing}, not JSON")
    cause = error.msg.removesuffix(" at").lower()
    return RecordError(
        Reason.MALFORMED, f"the record is not valid JSON: {cause} at character {error.pos + 1}"
    )
