"""What Telegraf's inputs mean by certain tags and fields, which differs from metric to metric."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from hyperwatch_connectors.feeds.conditions import present
from hyperwatch_connectors.feeds.feed import Feed
from hyperwatch_connectors.feeds.lookup import Lookup, plain_names
from hyperwatch_connectors.feeds.names import fold
from hyperwatch_connectors.tables import Table
from hyperwatch_connectors.values import is_missing, read_labels, read_number, read_text

_MACHINE, _STATUS, _QUALITY = "telegraf.machine", "telegraf.status", "telegraf.quality"
_LEVELS, _RUNNING = "tags.topic.levels", "fields.running_count"

_DISKS = frozenset(("disk", "smart_device", "smart_attribute"))
_COUNT_PROCESSES = frozenset(("processes", "procstat_lookup"))
_NODE_ID = re.compile(r"nsu?=.*;[isgb]=", re.DOTALL)
_WORDS_FOR_READINGS = frozenset(
    ("data", "json", "measurements", "metrics", "readings", "sensor", "sensors", "telemetry")
)
_OPC, _OPC_DA = re.compile(r"(?i)(?<![a-z])opc"), re.compile(r"(?i)opc(?!.?ua)")
_MEASURES_QUALITY = re.compile(r"(?i)^(air|water)$|aqi|quality")
_STATUS_WORDS = re.compile(r"(?i)good|bad|uncertain|questionable|ok\b|.*\b0x[\da-f]{1,8}\b")
_GOOD_IN_DA = (192, 216)
_NOT_GOOD_IN_DA = (4, 8, 12, 16, 20, 24, 28, 64, 68, 80, 84, 88)

_Columns = dict[str, Sequence[Any]]


def interpreted(table: Table, feed: Feed, role: Callable[[str], str | None]) -> Table:
    """The table with the columns that the preset `telegraf` describes."""
    table = table.with_columns(_statuses(Lookup(table), feed))
    table = table.with_columns(_machines(Lookup(table), feed))
    table = table.with_columns(_process_counts(Lookup(table), feed))
    table = table.with_columns(_categories(Lookup(table), feed, role))
    return table.with_columns(_topics(Lookup(table), feed, role))


def _statuses(lookup: Lookup, feed: Feed) -> _Columns:
    """Move each status out of the readings, and each OPC UA node's id out of the tags.

    That input refuses two nodes with the same name and tags, so the id tells nothing apart.
    """
    qualities = lookup.find("fields.Quality")
    if not qualities and not lookup.find("tags.id"):
        return {}
    kinds, ids = read_labels(lookup.cells(feed.kind)), read_labels(lookup.cells("tags.id"))
    nodes = list(map(_is_node, kinds, ids))
    columns: _Columns = {
        name: _without(lookup.table.cells(name), nodes) for name in lookup.find("tags.id")
    }
    narrow = [not is_missing(cell) for cell in lookup.cells(feed.value)]
    moved: dict[str, list[Any]] = {name: [None] * len(ids) for name in (_STATUS, _QUALITY)}
    for name in qualities:
        cells = lookup.table.cells(name)
        places = list(map(_place_of_quality, cells, kinds, nodes, narrow))
        for row, place in enumerate(places):
            if place:
                moved[place][row] = cells[row]
        columns[name] = _without(cells, places)
    return columns | moved if qualities else columns


@lru_cache(maxsize=1 << 14)
def _is_node(kind: str | None, node: str | None) -> bool:
    return bool(node and (_NODE_ID.match(node) or kind in ("opcua", "opcua_listener")))


@lru_cache(maxsize=1024, typed=True)
def _place_of_quality(cell: Any, kind: str | None, is_node: bool, is_narrow: bool) -> str | None:
    """The column for a status of OPC UA or of OPC DA. None for a reading, as of the air."""
    kind = kind or ""
    if is_missing(cell):
        return None
    if is_node or _OPC.search(kind):
        return _QUALITY if _OPC_DA.search(kind) and not is_node else _STATUS
    if _MEASURES_QUALITY.search(kind):
        return None
    code = read_text(cell) if type(cell) is str else read_number(cell)
    if isinstance(code, str):
        return _STATUS if _STATUS_WORDS.match(code) else None
    if type(cell) is bool or code in _GOOD_IN_DA or (is_narrow and code in _NOT_GOOD_IN_DA):
        return _QUALITY
    return _STATUS if code >= 2**30 or (is_narrow and code == 0) else None


def _machines(lookup: Lookup, feed: Feed) -> _Columns:
    """A Modbus device is known by its `name`, and a disk only together with its host."""
    kinds = lookup.cells(feed.kind)
    if not lookup.find("tags.slave_id") and _DISKS.isdisjoint(kinds):
        return {}
    wanted = plain_names(feed.entity), "tags.name", "tags.slave_id", "tags.device", "tags.host"
    rows = zip(kinds, *(read_labels(lookup.cells(names)) for names in wanted), strict=True)
    machines, named = [], []
    for kind, machine, name, slave, device, host in rows:
        named.append(is_named := bool(name and slave and not machine))
        is_disk = kind in _DISKS and host and device and machine == device
        machines.append(name if is_named else f"{host}/{device}" if is_disk else None)
    columns: _Columns = {_MACHINE: machines}
    return columns | {n: _without(lookup.table.cells(n), named) for n in lookup.find("tags.name")}


def _process_counts(lookup: Lookup, feed: Feed) -> _Columns:
    """Elsewhere `running` is a machine's operating mode, so a count of processes is renamed."""
    names = lookup.find("fields.running")
    if not names or _COUNT_PROCESSES.isdisjoint(kinds := lookup.cells(feed.kind)):
        return {}
    cells, is_count = lookup.table.cells(names[0]), [kind in _COUNT_PROCESSES for kind in kinds]
    own = lookup.cells(_RUNNING)
    counts = [cell if is_it else old for cell, is_it, old in zip(cells, is_count, own, strict=True)]
    return {names[0]: _without(cells, is_count), _RUNNING: counts}


def _categories(lookup: Lookup, feed: Feed, role: Callable[[str], str | None]) -> _Columns:
    """A tag such as `mode` names no series. It is a reading, unless a field has that name too.

    Beside a bare `value` it is left out, or each such reading would pass for a whole row.
    """
    columns: _Columns = {}
    table = lookup.table
    for tag in (name for name in lookup.find("tags.*") if role(name) == "category"):
        field = "fields." + tag.partition(".")[2]
        is_left_out = present(lookup.cells(field)) | present(lookup.cells(feed.value))
        own = table.cells(field) if field in table.names else [None] * len(table)
        rows = zip(own, table.cells(tag), is_left_out.tolist(), strict=True)
        columns[field] = [cell if is_out else said for cell, said, is_out in rows]
    return columns


def _topics(lookup: Lookup, feed: Feed, role: Callable[[str], str | None]) -> _Columns:
    """What an MQTT topic says about the series that the metric does not say otherwise."""
    named = plain_names(feed.entity)
    if not lookup.find("tags.topic") or not lookup.find(named):
        return {}
    table, names, tags = lookup.table, set(lookup.table.names), lookup.find("tags.*")
    labels = {name: read_labels(table.cells(name)) for name in tags}
    series = [labels[n] for n in tags if not role(n) and n not in lookup.find(named)]
    rows = zip(
        read_labels(lookup.cells("tags.topic")),
        read_labels(lookup.cells(named)),
        lookup.cells(feed.value),
        zip(*labels.values(), strict=True),
        strict=True,
    )
    found: list[str | None] = []
    for row, (topic, machine, value, said) in enumerate(rows):
        if not topic or not machine:
            found.append(None)
        elif not is_missing(value) and not any(column[row] for column in series):
            found.append(topic)  # Nothing else names the reading.
        else:
            levels = _new_levels(topic, machine, said)
            last = f"fields.{levels[-1]}" if levels else ""
            if last in names and not is_missing(table.cells(last)[row]):
                levels = levels[:-1]
            found.append("/".join(levels))
    return {_LEVELS: found}


@lru_cache(maxsize=1 << 14)
def _new_levels(topic: str, machine: str, tags: tuple[str | None, ...]) -> tuple[str, ...]:
    """The levels before the machine's say where it is."""
    levels = [level for level in topic.split("/") if level]
    folded = list(map(fold, levels))
    start = folded.index(fold(machine)) + 1 if fold(machine) in folded else 0
    said = _WORDS_FOR_READINGS.union(map(fold, filter(None, set(tags) - {topic})))
    return tuple(level for level in levels[start:] if fold(level) not in said)


def _without(cells: Sequence[Any], gone: Sequence[Any]) -> list[Any]:
    return [None if is_gone else cell for cell, is_gone in zip(cells, gone, strict=True)]
