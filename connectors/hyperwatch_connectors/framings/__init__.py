"""Messages to flat records: one small module for each way of writing them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from math import inf
from typing import Any

from hyperwatch_connectors.errors import Reason, RecordError
from hyperwatch_connectors.events import MAX_EVENTS_A_MESSAGE
from hyperwatch_connectors.feeds import load_feed
from hyperwatch_connectors.feeds.feed import Feed, Selection, Test
from hyperwatch_connectors.feeds.lookup import plain_names
from hyperwatch_connectors.feeds.names import listed, matches
from hyperwatch_connectors.framings import connect, goflow, influx, influx_batch, opcua
from hyperwatch_connectors.framings.json import framing_of, not_an_object, read_json
from hyperwatch_connectors.framings.registry import Registry
from hyperwatch_connectors.framings.sparkplug.reader import SparkplugReader
from hyperwatch_connectors.framings.uniform import UniformReader
from hyperwatch_connectors.framings.zeek import ZeekRows
from hyperwatch_connectors.records import (
    MAX_NAME,
    MAX_RECORD_BYTES,
    NO_METADATA,
    Metadata,
    Record,
    check_names,
    flatten,
    too_large,
    too_many_events,
)
from hyperwatch_connectors.tables import Table, tables_of

Records = Sequence[Record | RecordError]

_MOST_INHERITED = 32
_JSON = re.compile(rb'\s*+(?:\xef\xbb\xbf)?(?:[{\[]|"(?:[^"\\]++|\\.)*+"\s*+\Z)')


@dataclass(frozen=True)
class Framed:
    tables: Iterable[Table]
    """At least one, which may be empty."""
    errors: list[tuple[int, RecordError]]
    """By position."""
    empty: int
    """How many messages held no record."""
    messages: int
    """How many were read, from the first on."""


class Framer:
    def __init__(self, feed: Feed, registry: Registry | None = None) -> None:
        self._feed = feed
        self._registry = registry
        self.sparkplug = SparkplugReader(feed) if feed.has_births else None
        types = list(feed.records.values())
        self._only = _allowed([feed, *types])
        self._lists = {*feed.lists, *(load_feed(feed.also).lists if feed.also else ())}
        self._unwraps = _matcher(listed(feed.unwrap))
        self._tags = [key for one in types for key in listed(one.unwrap)]
        self._is_tag = _matcher(self._tags)
        self._was_cut = False
        self._text_keys, self._entity_keys = listed(feed.unwrap_text), plain_names(feed.entity)
        self._uniform = UniformReader(
            lambda name: self._unwraps(name) or self._is_tag(name),
            self._text_keys.__contains__,
        )
        self._openers: list[Callable[[Record], list[Record]]] = [
            *[self._shipped] * bool(self._text_keys),
            *[self._unwrapped] * bool(feed.unwrap or self._tags),
            *[opcua.data_sets] * (feed.framing == "opcua"),
        ]
        self._read_text: Callable[[bytes], Records] | None = None
        if feed.framing == "zeek":
            self._read_text = ZeekRows(
                feed.columns, _allowed([feed]), [layout for t in types for layout in t.columns]
            ).read
        elif feed.framing == "influx":
            self._read_text = influx.read

    def frame(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        enough: float = inf,
        metadata: Sequence[Metadata] = (),
    ) -> Framed:
        """Read the messages. It may stop after one that brings the records to `enough`.

        Raises `RegistryAway` if a schema is needed and cannot be had.
        """
        if reader := self.sparkplug:
            beside = metadata or [NO_METADATA] * len(payloads)
            messages = list(zip(payloads, positions, beside, strict=True))
            return frame_each(lambda message: reader.read(*message), messages, positions, enough)
        if self._feed.framing == "influx" and (
            lines := influx_batch.read_all(payloads, positions, enough, self._fault_of)
        ):
            tables, errors, taken = lines
            return Framed(tables, errors, 0, taken)
        found = None
        if self._feed.framing == "goflow2":
            found = goflow.read_all(payloads, positions, self._fault_of)
        # The short cut is for messages of one record, and costs a large one two more parses.
        if not found and self._feed.framing != "opcua" and not self._was_cut:
            found = self._uniform.read(payloads, positions, self._fault_of)
        if found:
            table, errors = found
            return Framed([table], errors, 0, len(payloads))
        framed = frame_each(self._records, payloads, positions, enough)
        self._was_cut = framed.messages < len(payloads)
        return framed

    def _fault_of(self, payload: bytes | None) -> RecordError | None:
        try:
            records = self._records(payload)
        except RecordError as error:
            return error.with_traceback(None)
        return records[0] if len(records) == 1 and isinstance(records[0], RecordError) else None

    def _records(self, payload: bytes | None) -> Records:
        if not payload:
            what = "a tombstone, with no value" if payload is None else "empty"
            raise RecordError(Reason.EMPTY, f"the record is {what}")
        if len(payload) > MAX_RECORD_BYTES:
            raise too_large()
        if self._feed.framing == "goflow2" and goflow.is_flow(payload):  # Its length may read as {.
            return (goflow.read(payload),)
        if payload[0] != 123:  # {
            if payload[0] == 0 and self._registry:
                return self._unpack(self._registry.read(payload))
            if self._read_text and _is_lines(payload):
                return self._read_text(payload)
            return self._unpack(read_json(payload))
        parsed = read_json(payload)
        # Two byte searches spare a flat record a look at each of its values.
        if payload.find(b"{", 1) > 0 or b"[" in payload or self._feed.framing == "opcua":
            return self._unpack(parsed)
        if self._text_keys and not parsed.keys().isdisjoint(self._text_keys):
            return self._unpack(parsed)
        if len(payload) > MAX_NAME:
            check_names(parsed)
        return (parsed,)

    def _unpack(self, parsed: Any) -> Records:
        if connect.is_envelope(parsed):
            parsed = connect.payload_of(parsed)
        elif type(parsed) is str and (self._read_text or parsed.lstrip().startswith("{")):
            parsed = parsed.encode()  # Connect's text with no envelope.
        if type(parsed) is bytes:
            if self._read_text and _is_lines(parsed):
                return self._read_text(parsed)
            parsed = read_json(parsed)
        items = parsed if type(parsed) is list else [parsed]
        if type(parsed) is not dict and not all(type(item) is dict for item in items):
            raise not_an_object(parsed)
        for opened in self._openers:
            items = (
                opened(*items) if len(items) == 1 else [*chain.from_iterable(map(opened, items))]
            )
        if len(items) > MAX_EVENTS_A_MESSAGE:
            raise too_many_events()
        return list(map(self._flat, items))

    def _unwrapped(self, outer: Record) -> list[Record]:
        """The records inside an envelope, each with the few plain values that stand beside them."""
        for name in filter(self._unwraps, outer):
            if type(value := outer[name]) in (dict, list):
                items = value if type(value) is list else [value]
                if all(type(item) is dict for item in items):
                    return _inheriting(items, outer)
        if not self._tags:
            return [outer]
        # ECS has objects under names such as `dns` too, but beside others.
        objects = [name for name, value in outer.items() if type(value) is dict]
        is_tagged = len(objects) == 1 and self._is_tag(objects[0])
        if is_tagged and outer.keys().isdisjoint(self._entity_keys):
            return _inheriting([outer[objects[0]]], outer)
        return [outer]

    def _shipped(self, outer: Record) -> list[Record]:
        """The same for a line of text. One that holds no record, such as a note, is a value.

        So is a line that the shipper has already parsed, and may have enriched or cut short.
        """
        if not outer.keys().isdisjoint(self._entity_keys):
            return [outer]
        for name in self._text_keys:
            if type(text := outer.get(name)) is not str:
                continue
            found: Records = ()
            if text.lstrip().startswith("{"):
                found = [read_json(text.encode())]
            elif self._read_text:
                found = self._read_text(text.encode())
            if items := [item for item in found if isinstance(item, dict) and item]:
                return _inheriting(items, {n: v for n, v in outer.items() if n != name})
        return [outer]

    def _flat(self, item: Record) -> Record | RecordError:
        for name, values in self._only.items():
            if type(value := item.get(name)) is str and value.strip().lower() not in values:
                # It is only counted, so the limits need not hold for what is nested in it.
                item = {n: v for n, v in item.items() if type(v) not in (dict, list)}
        try:
            record = flatten(item, self._lists)
            check_names(record)
        except RecordError as error:
            return error
        return record


def _matcher(keys: Sequence[str]) -> Callable[[str], bool]:
    return lru_cache(maxsize=1024)(lambda name: any(matches(key, name) for key in keys))


def _allowed(selections: Sequence[Selection]) -> dict[str, set[str]]:
    """The fields that each of these limits to some plain values, and those values in lower case."""
    found = {
        name: [value for one in selections for value in one.only[name]]
        for name in selections[0].only
        if all(name in one.only for one in selections)
    }
    return {
        name: {str(value).lower() for value in values}
        for name, values in found.items()
        if not any(isinstance(value, Test) for value in values)
    }


def _is_lines(payload: bytes) -> bool:
    return not _JSON.match(payload) and framing_of(payload).is_text


def _inheriting(items: list[Record], outer: Record) -> list[Record]:
    beside = [(name, value) for name, value in outer.items() if type(value) not in (dict, list)]
    shared = dict(beside[:_MOST_INHERITED])
    return [shared | item for item in items] if shared else items


def frame_each(
    read: Callable[[Any], Records],
    items: Sequence[Any],
    positions: Sequence[int],
    enough: float = inf,
) -> Framed:
    """Gather the records that `read` finds in each item, until there are `enough`."""
    records: list[Record] = []
    errors: list[tuple[int, RecordError]] = []
    places, empty, taken = [], 0, 0
    for item, position in zip(items, positions, strict=True):
        if len(records) + len(errors) >= enough:
            break
        taken += 1
        try:
            found = read(item)
        except RecordError as error:
            found = (error.with_traceback(None),)
        if not found:
            empty += 1
        for record in found:
            if isinstance(record, dict):
                records.append(record)
                places.append(position)
            else:
                errors.append((position, record))
    return Framed(tables_of(records, places), errors, empty, taken)
