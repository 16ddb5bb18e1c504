"""Records, which are flat dicts, and the limits on them."""

from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import MAX_EVENTS_A_MESSAGE

MAX_RECORD_BYTES = 1 << 20
MAX_DEPTH = 16
MAX_FIELDS = 2048
MAX_NAME = 512
MAX_VECTOR = 16

_NESTING = frozenset((dict, list))
_NOT_NUMBERS = (str, list, dict, tuple)

Record = dict[str, Any]
Metadata = tuple[int, bytes | None, Sequence[tuple[str, Any]] | None]
"""What Kafka holds beside a message's value: its time in milliseconds, its key and its headers."""
NO_METADATA: Metadata = 0, None, None


def flatten(nested: Mapping[str, Any], lists: Container[str] = ()) -> Record:
    """Join nested names by dots. A list gives its length and, if a short vector, its items.

    One among `lists` also gives its texts, joined by commas.
    """
    if _NESTING.isdisjoint(map(type, nested.values())):
        return dict(nested)
    record: Record = {}
    _flatten_into(record, nested, "", 1, lists)
    return record


def _flatten_into(
    record: Record, nested: Mapping[str, Any], prefix: str, depth: int, lists: Container[str]
) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    if nested and (len(prefix) > MAX_NAME or len(record) + len(nested) > MAX_FIELDS):
        check_names([*record, *(f"{prefix[: MAX_NAME + 1]}{name}" for name in nested)])
    for name, value in nested.items():
        kind = type(value)
        if kind is dict:
            _flatten_into(record, value, f"{prefix}{name}.", depth + 1, lists)
        elif kind is list:
            record[f"{prefix}{name}.length"] = len(value)
            if len(value) <= MAX_VECTOR and not any(type(v) in _NOT_NUMBERS for v in value):
                record.update((f"{prefix}{name}.{i}", item) for i, item in enumerate(value))
            if f"{prefix}{name}" in lists:
                record.update(_texts(f"{prefix}{name}", value))
        else:
            record[f"{prefix}{name}"] = value


def _texts(name: str, items: list[Any]) -> Record:
    found: dict[str, list[str]] = {}
    for item in items:
        for key, text in item.items() if type(item) is dict else [("", item)]:
            if type(text) is str:
                found.setdefault(f"{name}.{key}" if key else name, []).append(text)
    return {key: ",".join(texts) for key, texts in found.items()}


def too_large() -> RecordError:
    return RecordError(Reason.TOO_LARGE, f"the record is larger than {MAX_RECORD_BYTES >> 20} MiB")


def too_deep() -> RecordError:
    return RecordError(Reason.TOO_DEEP, f"the record is nested more than {MAX_DEPTH} levels deep")


def too_many_fields() -> RecordError:
    return RecordError(Reason.TOO_MANY_FIELDS, f"the record has more than {MAX_FIELDS} fields")


def too_many_events() -> RecordError:
    cause = f"the message holds more than {MAX_EVENTS_A_MESSAGE:,} events"
    return RecordError(Reason.TOO_MANY_EVENTS, cause)


def check_names(names: Collection[str]) -> None:
    """Raise `RecordError` if one record may not have these fields."""
    if len(names) > MAX_FIELDS:
        raise too_many_fields()
    if len("".join(names)) <= MAX_NAME:  # That is quicker than finding the longest.
        return
    if len(longest := max(names, key=len, default="")) > MAX_NAME:
        raise RecordError(
            Reason.TOO_LARGE, f"the name {quoted(longest)} is longer than {MAX_NAME} characters"
        )


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Number the repeats of a column name as pandas does: `a`, `a.1`, `a.2`."""
    taken = set(names)
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        distinct = name
        if name in repeats:
            while distinct in taken:
                repeats[name] += 1
                distinct = f"{name}.{repeats[name]}"
            taken.add(distinct)
        repeats.setdefault(name, 0)
        result.append(distinct)
    return tuple(result)
