"""Plant rows to one record for each machine, with each reading under its tag's name."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import QUALITY
from hyperwatch_connectors.feeds.feed import Feed
from hyperwatch_connectors.feeds.lookup import Lookup, patterns, plain_names
from hyperwatch_connectors.feeds.names import listed
from hyperwatch_connectors.records import MAX_NAME
from hyperwatch_connectors.tables import Cells, coded
from hyperwatch_connectors.values import read_labels, read_number, read_text

AVEVA_CODES: dict[float, str | None] = {0: None, 1: "bad", 16: "uncertain", 133: None}
"""AVEVA Historian's own `Quality`. 133 is the value that stood when the export begins."""
_DOUBTS = (None, "bad", "uncertain")
_BAD = _DOUBTS.index("bad")
_HEX_CODE = re.compile(r"0x([\da-f]{1,8})\b")


def _status_of(code: float) -> str | None:
    return "bad" if not 0 <= code < 2**31 else "uncertain" if code >= 2**30 else None


def _quality_of(code: float) -> str | None:
    """OPC DA has its quality in the low byte. 1 is true."""
    if code == 1 or not math.isfinite(code):
        return None
    return (
        ("bad", "uncertain", "bad", None)[int(code) >> 6 & 3] if code < 2**16 else _status_of(code)
    )


def _aveva_quality_of(code: float) -> str | None:
    return AVEVA_CODES.get(code, "bad")


def _judge(cell: Any, of_number: Callable[[float], str | None]) -> str | None:
    value = read_text(cell) if isinstance(cell, str) else read_number(cell)
    if isinstance(value, float):
        return None if math.isnan(value) else of_number(value)
    text = value.lower()
    if code := _HEX_CODE.search(text):  # Telegraf's wording varies by version, but not the code.
        return of_number(int(code[1], 16))
    if text.startswith(("good", "ok")):
        return None
    return "uncertain" if text.startswith(("uncertain", "questionable")) else "bad"


def doubt_of_status(status: Any) -> str | None:
    """Gives "bad" or "uncertain" for an OPC UA status as a code or in words; None if it is good."""
    return _judge(status, _status_of)


class ByMachine(NamedTuple):
    """Records of one machine each, in order of row and then of machine."""

    rows: NDArray[np.intp]
    machines: list[str]
    cells: Cells
    errors: dict[int, RecordError]
    """By row. These rows have no record."""


class Readings:
    def __init__(self, feed: Feed, role: Callable[[str], str | None]) -> None:
        self._feed = feed
        self._role = role
        self._prefix = len(feed.readings.removesuffix("*"))
        self._bad = {read_text(str(value).lower()) for value in feed.bad_values}
        self._bad_numbers = [value for value in self._bad if isinstance(value, float)]
        self._named = lru_cache(maxsize=1 << 14)(self._name)

    @staticmethod
    def are_in(feed: Feed) -> bool:
        return bool(
            feed.readings
            or feed.value
            or feed.machine_in_tag
            or feed.quality
            or feed.status
            or feed.bad_values
        )

    def names(self, lookup: Lookup, taken: Collection[str]) -> list[str]:
        """The columns that hold readings."""
        feed = self._feed
        found = lookup.find(feed.readings or feed.value or "*")
        return [name for name in found if name not in taken]

    def of(self, lookup: Lookup, names: list[str], entities: Sequence[str | None]) -> ByMachine:
        """A record for each machine in each row."""
        feed = self._feed
        tags, doubts = self._tags(lookup), self._doubts(lookup)
        columns, numbers, texts = self._columns(lookup, names)
        is_there = _is_there(numbers, texts)
        errors: dict[int, RecordError] = {}
        if feed.value and not feed.readings:
            # A narrow row names its tag, so it tells of bad quality even with no value.
            is_there[:, 0] |= doubts > 0
            if not all(tags):
                errors = dict.fromkeys((r for r, tag in enumerate(tags) if not tag), _no_tag(feed))
        cells = np.flatnonzero(is_there)
        rows = np.repeat(np.arange(len(tags)), is_there.sum(axis=1))
        series, named = self._series(tags, entities, columns, rows, cells - rows * len(columns))
        in_tags, spelled, too_long = zip(*named, strict=True) if named else ((), (), ())
        if any(too_long):
            for cell in np.flatnonzero(np.array(too_long)[series]).tolist():
                errors[int(rows[cell])] = _too_long(spelled[series[cell]])
        if errors:
            kept = ~np.isin(rows, list(errors))
            cells, rows, series = cells[kept], rows[kept], series[kept]

        machines = sorted(set(in_tags))
        ranks = {machine: rank for rank, machine in enumerate(machines)}
        owners = rows * len(machines) + np.fromiter(map(ranks.get, in_tags), np.intp)[series]
        if (owners[1:] < owners[:-1]).any():
            order = owners.argsort(kind="stable")
            cells, rows, series, owners = cells[order], rows[order], series[order], owners[order]
        is_first = np.diff(owners, prepend=-1) != 0
        sources = rows[is_first]
        pairs = zip(sources.tolist(), (owners[is_first] % len(machines)).tolist(), strict=True)

        values, doubts = numbers.take(cells), doubts[rows]
        for number in self._bad_numbers:
            doubts[values == number] = _BAD
        if texts is not None:
            words = texts.take(cells)
            is_word = words.astype(bool)
            bad = {word for word in set(words[is_word]) if word.lower() in self._bad}
            doubts[np.fromiter(map(bad.__contains__, words), np.bool_, len(words))] = _BAD
            values = np.where(is_word, words, values)
        distinct, codes = coded(spelled)
        found = Cells(is_first.cumsum() - 1, codes[series], values, distinct)
        return ByMachine(
            sources,
            [entities[row] or machines[rank] for row, rank in pairs],
            _with_qualities(found, doubts) if doubts.any() else found,
            errors,
        )

    def _series(
        self,
        tags: Sequence[str | None],
        entities: Sequence[str | None],
        columns: list[tuple[str, bool]],
        rows: NDArray[np.intp],
        places: NDArray[np.intp],
    ) -> tuple[NDArray[np.intp], list[tuple[str, str, bool]]]:
        """The series of the cell at each row and column, and what `_name` says of each series."""
        distinct, codes = coded(tags)
        has_machine = np.fromiter(map(bool, entities), np.bool_, len(entities))
        keys = (2 * codes + has_machine)[rows] * len(columns) + places
        is_used = np.zeros((len(distinct), 2, len(columns)), np.bool_)
        is_used.put(keys, True)
        used = zip(*(axis.tolist() for axis in is_used.nonzero()), strict=True)
        named = [self._named(distinct[tag], has, *columns[place]) for tag, has, place in used]
        return is_used.cumsum()[keys] - 1, named

    def _name(
        self, tag: str | None, has_machine: bool, own: str, is_value: bool
    ) -> tuple[str, str, bool]:
        """The machine in a reading's name if its row has none, the rest, and if it is too long."""
        name = own
        if tag:
            # `TAG.quality` is taken, for the quality of the reading `TAG`.
            name = tag if is_value else f"{tag}{' ' if own == 'quality' else '.'}{own}"
            if len(name) > MAX_NAME:
                return "", name, True
        pattern = "" if has_machine else self._feed.machine_in_tag
        match = pattern and re.fullmatch(pattern, name)
        return (match[1] or "", match[2] or name, False) if match else ("", name, False)

    def _columns(
        self, lookup: Lookup, names: list[str]
    ) -> tuple[list[tuple[str, bool]], NDArray[np.float64], NDArray[np.object_] | None]:
        """Each column's name as a tag and whether it is the feed's `value`; numbers; any texts.

        The arrays have the shape (rows, columns).
        """
        feed, shape = self._feed, (len(lookup.table), len(names))
        numbers, texts = np.full(shape, np.nan), None
        for place, (own_numbers, own_texts) in enumerate(map(lookup.table.read, names)):
            if own_numbers is not None:
                numbers[:, place] = own_numbers
            if own_texts:
                texts = np.full(shape, None) if texts is None else texts
                texts[:, place] = own_texts
        if texts is not None:
            numbers[texts.astype(bool)] = np.nan
        if feed.readings or not feed.value:
            values = lookup.find(feed.value)
            return [(name[self._prefix :], name in values) for name in names], numbers, texts
        if not names:
            return [("", True)], np.full((shape[0], 1), np.nan), None
        first = np.arange(shape[0])[:, None], _is_there(numbers, texts).argmax(axis=1)[:, None]
        return [("", True)], numbers[first], None if texts is None else texts[first]

    def _tags(self, lookup: Lookup) -> Sequence[str | None]:
        feed = self._feed
        named = plain_names(feed.entity)
        but = {name for name in lookup.find(patterns(feed.tag)) if self._role(name)}
        tags = read_labels(lookup.joined(feed.tag, ".", but | lookup.find_all(*named)))
        if patterns(feed.entity) and patterns(feed.tag):
            # Where no field names the machine, these same fields have become its name.
            has_name = read_labels(lookup.cells(named))
            return [name and tag for name, tag in zip(has_name, tags, strict=True)]
        return tags

    def _doubts(self, lookup: Lookup) -> NDArray[np.intp]:
        """Where each row's doubt stands in `_DOUBTS`."""
        doubts = np.zeros(len(lookup.table), np.intp)
        feed = self._feed
        quality_of = _aveva_quality_of if feed.quality_codes == "aveva" else _quality_of
        for names, of_number in (feed.quality, quality_of), (feed.status, _status_of):
            if lookup.find(names):
                distinct, codes = coded(lookup.cells(names))
                judged = np.array([_DOUBTS.index(_judge(c, of_number)) for c in distinct], np.intp)
                doubts = np.where(doubts, doubts, judged[codes])
        return doubts


def _is_there(numbers: NDArray[np.float64], texts: NDArray[np.object_] | None) -> NDArray[np.bool_]:
    return ~np.isnan(numbers) if texts is None else ~np.isnan(numbers) | texts.astype(bool)


def _with_qualities(cells: Cells, doubts: NDArray[np.intp]) -> Cells:
    """Leave each reading that is in doubt without a value, and put its quality after it."""
    names, renamed = coded([*cells.names, *(name + QUALITY for name in cells.names)])
    counts = 1 + (doubts > 0)
    codes, values = cells.codes.repeat(counts), cells.values.astype(object).repeat(counts)
    added = (counts.cumsum() - 1)[doubts > 0]
    codes[added] = renamed[len(cells.names) + codes[added]]
    values[added - 1], values[added] = math.nan, np.array(_DOUBTS)[doubts[doubts > 0]]
    return Cells(cells.records.repeat(counts), codes, values, names)


def _no_tag(feed: Feed) -> RecordError:
    names = ", ".join(listed(feed.tag))
    return RecordError(Reason.MISSING_FIELD, f"the record names no tag ({names})")


def _too_long(name: str) -> RecordError:
    return RecordError(Reason.TOO_LARGE, f"the tag {quoted(name)} is over {MAX_NAME} characters")
