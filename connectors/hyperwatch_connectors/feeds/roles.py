"""Tables to events, as a feed directs. Messages and files of every format pass through here."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import Reason, RecordError
from hyperwatch_connectors.events import (
    ENDS_ROW,
    MAX_EVENTS_A_MESSAGE,
    NO_TIME,
    QUALITY,
    RECORD,
    Events,
    event_keys,
    joined,
    key_positions,
)
from hyperwatch_connectors.feeds import Feed, load_feed, telegraf
from hyperwatch_connectors.feeds.conditions import present, selected
from hyperwatch_connectors.feeds.derived import derive
from hyperwatch_connectors.feeds.flows import settle_flows
from hyperwatch_connectors.feeds.lookup import Lookup, patterns
from hyperwatch_connectors.feeds.names import fold
from hyperwatch_connectors.feeds.readings import Readings
from hyperwatch_connectors.feeds.recognition import TIME_NAMES, is_epoch, recognise
from hyperwatch_connectors.records import too_many_events
from hyperwatch_connectors.tables import Fields, Table
from hyperwatch_connectors.times import DateOrderError, TimeReader
from hyperwatch_connectors.values import read_categories, read_column, read_labels

NO_DATA = "no data"
"""What is counted for a record that holds nothing to score, such as a header."""
UNNAMED = "other"
"""What is counted for a record that is not ours, and does not say what it is."""

_LONGEST_TYPE = 40

Run = tuple[Events, NDArray[np.intp]]
"""Events without stamps, and the row from which each came."""


@dataclass
class Sorting:
    """Where the rows of one table went. It is complete once `runs` is exhausted."""

    repeats: NDArray[np.int64]
    """By row: the nanoseconds until its time comes again, if that is a local one and the clocks
    go back. Else 0."""
    runs: Iterator[Run] = field(default_factory=lambda: iter(()))
    errors: dict[int, RecordError] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    """Records of other types, by type."""


@dataclass(frozen=True)
class _Rows:
    """What is known of each event before its fields are read."""

    rows: NDArray[np.intp]
    times: NDArray[np.int64]
    entities: Sequence[str | None]
    kinds: Sequence[str | None]

    def take(self, chosen: list[int]) -> "_Rows":
        entities, kinds = ([column[i] for i in chosen] for column in (self.entities, self.kinds))
        return _Rows(self.rows[chosen], self.times[chosen], entities, kinds)


class Numbering:
    """Gives keys to consecutive events, since one message's may be spread over several tables."""

    def __init__(self) -> None:
        self._position, self._count = -1, 0

    def indexes(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        rows = np.arange(len(positions))
        is_first = np.diff(positions, prepend=self._position) != 0
        indexes = rows - np.maximum.accumulate(np.where(is_first, rows, -self._count))
        if len(positions):
            self._position, self._count = int(positions[-1]), int(indexes[-1]) + 1
        return indexes


class Roles:
    """What a row becomes depends on its message alone."""

    def __init__(self, feed: Feed, clock: TimeReader, record: str | None = None) -> None:
        self.clock = clock
        self._record = record
        self._feed = feed
        self._role = lru_cache(maxsize=1 << 14)(feed.role)
        self._readings = Readings(feed, self._role) if Readings.are_in(feed) else None
        self._made = feed.derived()
        self._types = [Roles(feed.of_type(name), clock, name) for name in feed.records]
        self._also: list[Roles] = []
        if feed.also:
            also = Roles(load_feed(feed.also), clock)
            self._also = [also, *(one for one in also._types if one._record in feed.records)]

    def spelled_times(self, table: Table) -> Iterator[Sequence[Any]]:
        """The columns from which times are read, in order of preference."""
        lookup = Lookup(table, zero_is_unset=self._feed.subject == "hosts")
        yield lookup.joined(self._feed.time or "timestamp", " ")
        if self._feed.others == "recognised":
            for names in TIME_NAMES:
                if (found := lookup.find(names)) and not any(map(self._role, found)):
                    yield lookup.joined((names,), " ")

    def sort(self, table: Table, numbering: Numbering) -> Sorting:
        """Make each row into events, an error or a count."""
        lookup, sorting = Lookup(table), Sorting(np.zeros(len(table), np.int64))
        shares, is_read = self._shares(lookup)
        if not is_read.all():
            types = read_labels(lookup.cells(self._feed.type))
            others = np.flatnonzero(~is_read).tolist()
            sorting.skipped.update((types[row] or UNNAMED)[:_LONGEST_TYPE] for row in others)
        if len(shares) == 1:
            roles, rows = shares[0]
            runs = roles._runs(table, rows, sorting)
        else:
            table = replace(table, read=cache(table.read))
            parts = [run for roles, rows in shares for run in roles._runs(table, rows, sorting)]
            runs = iter([_in_order(parts)])
        sorting.runs = (_numbered(run, numbering, sorting) for run in runs)
        return sorting

    def _shares(
        self, lookup: Lookup
    ) -> tuple[list[tuple["Roles", NDArray[np.intp]]], NDArray[np.bool_]]:
        """Which rows are read by these roles or by those of another type, and which by any."""
        is_read = np.zeros(len(lookup.table), np.bool_)
        chosen: dict[Roles, NDArray[np.bool_]] = {}
        for roles in *self._also[:1], self, *self._types, *self._also[1:]:
            if is_read.all():
                break
            is_theirs = selected(lookup, roles._feed) & ~is_read
            if roles in self._also and is_theirs.any():
                is_theirs &= ~present(lookup.joined(self._feed.entity, "/"))
            if is_theirs.any():
                roles.clock, chosen[roles] = self.clock, is_theirs
                is_read |= is_theirs
        shares = (chosen or {self: is_read}).items()
        return [(roles, np.flatnonzero(is_theirs)) for roles, is_theirs in shares], is_read

    def _runs(self, table: Table, rows: NDArray[np.intp], sorting: Sorting) -> Iterator[Run]:
        """Errors of time and entity go into `sorting` at once, and the rest while iterating."""
        feed = self._feed
        if len(rows) < len(table):
            table = table.select(rows.tolist())
        if feed.producer == "telegraf":
            table = telegraf.interpreted(table, feed, self._role)
        lookup = Lookup(table)
        times, errors = self._times(table, self.clock)
        if (is_twice := self.clock.repeats_after(times) > 0).any():
            sorting.repeats[rows] = (self._times(table, self.clock.later())[0] - times) * is_twice
        ignored = [n for n in lookup.find(patterns(feed.entity)) if self._role(n) == "ignored"]
        entities = read_labels(lookup.joined(feed.entity, "/", ignored))
        if feed.subject == "hosts" and None in entities:
            error = RecordError(Reason.MISSING_FIELD, f"the record names no host ({feed.entity})")
            errors |= {row: error for row, entity in enumerate(entities) if entity is None}
        known = _Rows(rows, times, entities, read_labels(lookup.cells(feed.kind)))
        if errors:
            sorting.errors |= {int(rows[row]): error for row, error in errors.items()}
            kept = [row for row in range(len(table)) if row not in errors]
            lookup, known = Lookup(table.select(kept)), known.take(kept)
        taken = lookup.find_all(
            feed.time or "timestamp", feed.entity, feed.kind, feed.type, feed.tag, feed.quality
        ) | lookup.find_all(feed.status, tuple(feed.only))
        parts = iter([(lookup, known, taken)])
        if self._readings:
            parts = self._by_machine(self._readings, lookup, known, taken, sorting)
        return (self._events(*part) for part in parts)

    def _times(
        self, table: Table, clock: TimeReader
    ) -> tuple[NDArray[np.int64], dict[int, RecordError]]:
        columns = self.spelled_times(table)
        times, errors = clock.read_all(next(columns))
        for cells in columns:
            if not (lacking := times == NO_TIME).any():
                break
            # Under a name such as `time`, what is no time of ours is an ordinary value.
            guessed, failures = clock.read_all(cells)
            if (numbers := read_column(cells)[0]) is not None:
                lacking &= np.isnan(numbers) | is_epoch(numbers)
            times = np.where(lacking, guessed, times)
            for row, failure in failures.items():
                if lacking[row] and isinstance(failure, DateOrderError):
                    errors.setdefault(row, failure)
        return times, errors

    def _by_machine(
        self, readings: Readings, lookup: Lookup, known: _Rows, taken: set[str], sorting: Sorting
    ) -> Iterator[tuple[Lookup, _Rows, set[str]]]:
        table, names = lookup.table, readings.names(lookup, taken)
        beside = set(table.names).difference(names)
        found = readings.of(lookup, names, known.entities)
        sorting.errors |= {int(known.rows[row]): found.errors[row] for row in sorted(found.errors)}
        if empty := len(table) - len(found.errors) - np.count_nonzero(np.bincount(found.rows)):
            sorting.skipped[NO_DATA] += int(empty)
        listed = found.rows.tolist()

        def pick(column: Sequence[Any]) -> list[Any]:
            return [column[row] for row in listed]

        ids = {n: pick(read_labels(table.cells(n))) for n in beside if self._role(n) == "id"}
        rows, times, kinds = known.rows[found.rows], known.times[found.rows], pick(known.kinds)
        start, positions = 0, pick(table.positions)
        if self._feed.value and not self._feed.readings and len(set(positions)) < len(positions):
            ids[ENDS_ROW] = _last_of_several(positions, found.machines)
        for part in found.cells.tables(positions, ids):
            span = slice(start, start := start + len(part))
            some = _Rows(rows[span], times[span], found.machines[span], kinds[span])
            yield Lookup(part), some, set()

    def _events(self, lookup: Lookup, known: _Rows, taken: set[str]) -> Run:
        feed, fields, times = self._feed, self._fields(lookup, taken), known.times
        entities = [entity or "" for entity in known.entities]
        if feed.one_way or feed.tcp_flags:
            settle_flows(feed, lookup, fields, entities)
        if (seconds := fields.numbers.get(feed.time_plus)) is not None:
            times = _plus(times, seconds)
        if self._record:
            fields.ids[RECORD] = [self._record] * len(entities)
        events = Events(
            event_keys(lookup.table.positions),
            times,
            tuple(fields.numbers),
            fields.matrix(),
            fields.texts,
            entities if feed.entity or feed.machine_in_tag else None,
            kinds=[kind or "" for kind in known.kinds] if feed.kind else None,
            ids=fields.ids,
        )
        return events, known.rows

    def _fields(self, lookup: Lookup, taken: Collection[str]) -> Fields:
        table = lookup.table
        fields = Fields(len(table))
        used = set(taken)
        for name, ways in self._made.items():
            used.update(lookup.find(name), *(lookup.find(way.source) for way in ways))
            derive(fields, lookup, name, ways, self.clock)
        for name in table.names:
            role = "id" if name == ENDS_ROW else self._role(name)
            if name in used and (role != "id" or any(fold(name) == fold(n) for n in self._made)):
                continue
            if role is None and self._feed.others == "recognised":
                recognise(fields, name, table.cells, table.read)
            elif role == "id":
                fields.ids[name] = read_labels(table.cells(name))
            elif role == "category":
                fields.texts[name] = read_categories(table.cells(name))
            elif role in ("number", "counter"):
                fields.add(name, (table.read(name)[0], None))
        if self._readings:
            _keep_bad_readings(fields, len(table))
        return fields


def _last_of_several(positions: list[int], machines: list[str]) -> list[str | None]:
    pairs = list(zip(positions, machines, strict=True))
    marks: list[str | None] = [None] * len(pairs)
    counts = Counter(pairs)
    for pair, row in dict(zip(pairs, range(len(pairs)), strict=True)).items():
        marks[row] = "yes" if counts[pair] > 1 else None
    return marks


def _in_order(parts: Sequence[Run]) -> Run:
    rows = np.concatenate([rows for _, rows in parts])
    order = rows.argsort(kind="stable")
    return replace(joined([events for events, _ in parts]), stamps=None).take(order), rows[order]


def _numbered(run: Run, numbering: Numbering, sorting: Sorting) -> Run:
    """Tell apart the keys of the events of one message."""
    events, rows = run
    indexes = numbering.indexes(key_positions(events.keys))
    events = replace(events, keys=events.keys + indexes)
    if (fits := indexes < MAX_EVENTS_A_MESSAGE).all():
        return events, rows
    sorting.errors |= dict.fromkeys(rows[~fits].tolist(), too_many_events())
    return events.take(np.flatnonzero(fits)), rows[fits]


def _plus(times: NDArray[np.int64], seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    with np.errstate(over="ignore", invalid="ignore"):
        fits = (times != NO_TIME) & (seconds > 0) & (seconds < 1e9) & (times < 2**62)
        return times + np.rint(np.where(fits, seconds, 0) * 1e6).astype(np.int64) * 1000


def _keep_bad_readings(fields: Fields, count: int) -> None:
    """A tag has a column of numbers even if all its readings in this run were bad."""
    for name in fields.texts:
        if name.endswith(QUALITY):
            fields.numbers.setdefault(name.removesuffix(QUALITY), np.full(count, np.nan))
