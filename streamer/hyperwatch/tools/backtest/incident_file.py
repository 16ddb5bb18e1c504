"""The `--incidents` table, in any format that a recording may have."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hyperwatch.errors import InputError
from hyperwatch.tools.backtest.incidents import DAY, Incident
from hyperwatch_connectors.errors import RecordError, quoted
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.feeds.lookup import Lookup
from hyperwatch_connectors.files.clock import doubt_of_unit
from hyperwatch_connectors.files.reading import spelled_batches
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader, day_and_month
from hyperwatch_connectors.values import read_categories, read_labels

_NEEDED = ("entity", "start", "end")
_REQUIRED = dict.fromkeys(("", "yes", "y", "1"), True) | dict.fromkeys(("no", "n", "0"), False)
_LATEST = 2**63 - 366 * DAY
"""Leaves room to add to a time."""


class _Row(NamedTuple):
    place: str
    start: Any
    end: Any
    entity: str
    peers: str
    what: str
    required: str
    file: str


def read_incidents(path: Path, settings: InputSettings) -> list[Incident]:
    """Read every row, or raise `InputError` or `ReadError`: one left out would bend the measures.

    `settings` give the time zone, the spelling of times, the encoding and the sheet.
    """
    rows = list(_rows(path, msgspec.structs.replace(settings, feed="")))
    if rows and (doubt := doubt_of_unit(rows[0].start, settings)):
        raise InputError(f"cannot read {path}: {rows[0].place}: {doubt}")
    times = [cell for row in rows for cell in (row.start, row.end)]
    order = settings.date_order or _date_order(times)
    clock = TimeReader(msgspec.structs.replace(settings, date_order=order))
    incidents = []
    for row in rows:
        try:
            incidents.append(_incident(row, clock))
        except (RecordError, InputError) as error:
            raise InputError(f"cannot read {path}: {row.place}: {error}") from None
    if all(map(_is_bare_date, times)):  # A log that is kept by days includes its last day.
        return [replace(incident, end=incident.end + DAY - 1) for incident in incidents]
    return incidents


def _rows(path: Path, settings: InputSettings) -> Iterator[_Row]:
    for batch in spelled_batches(path, settings):
        lookup = Lookup(batch.table)
        if batch.has_every_column or len(batch.table):
            _check_columns(path, lookup)
        if batch.rejects:
            raise InputError(f"cannot read {path}: {batch.rejects[0].detail}")
        entity, what, file = (read_labels(lookup.cells(n)) for n in ("entity", "what", "file"))
        # A label is cut short, and a scan's peers may be thousands.
        peers = [cell if isinstance(cell, str) else "" for cell in lookup.cells("peers")]
        texts = zip(
            entity, peers, what, read_categories(lookup.cells("required")), file, strict=True
        )
        for row, cells in enumerate(
            zip(lookup.cells("start"), lookup.cells("end"), texts, strict=True)
        ):
            yield _Row(batch.place(row), cells[0], cells[1], *(text or "" for text in cells[2]))


def _check_columns(path: Path, lookup: Lookup) -> None:
    if lacking := [name for name in _NEEDED if not lookup.find(name)]:
        raise InputError(
            f"cannot read {path}: incidents need the columns entity, start and end, and it has no "
            f"{quoted(lacking[0])}; its columns include "
            f"{', '.join(map(quoted, lookup.table.names[:8]))}"
        )


def _date_order(times: list[Any]) -> str | None:
    """The order that the dates show. With None, the reader refuses a date that is in doubt."""
    dates = list(filter(None, map(day_and_month, times)))
    if any(second > 12 for _, second in dates):
        return "month-first"
    is_plain = any(first > 12 for first, _ in dates) or all(a == b for a, b in dates)
    return "day-first" if is_plain else None


def _is_bare_date(cell: Any) -> bool:
    return len(re.findall(r"\d+|[A-Za-z]+", str(cell))) == 3


def _incident(row: _Row, clock: TimeReader) -> Incident:
    start, end = clock.read(row.start), clock.read(row.end)
    for name, time in ("start", start), ("end", end):
        if time == NO_TIME or time > _LATEST:
            raise InputError(f"the incident has no {name}, or one outside the years 1678 to 2260")
    if end < start:
        raise InputError(f"the end {quoted(row.end)} lies before the start {quoted(row.start)}")
    if (required := _REQUIRED.get(row.required.lower())) is None:
        raise InputError(f"required is {quoted(row.required)}: write yes or no")
    peers = tuple(re.findall(r"[^\s,;]+", row.peers))
    return Incident(row.entity, start, end, peers, row.what, required, row.file)
