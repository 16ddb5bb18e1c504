"""Which columns hold the time and the machine, where their names do not tell."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from hyperwatch_connectors.errors import ReadError, RecordError
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.feeds.recognition import guess, is_epoch
from hyperwatch_connectors.files.listing import Files
from hyperwatch_connectors.files.reading import spelled_batches
from hyperwatch_connectors.fitting import Sample
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.tables import Table
from hyperwatch_connectors.times import DateOrderError, TimeReader
from hyperwatch_connectors.values import read_labels

_ROWS = 50
_MOST_VALUES = 1 << 22
"""How far into a file its second machine is looked for."""


def propose(files: Files, sample: Sample) -> dict[str, str]:
    """The `[input]` settings that would give a sample the time and the machines that it lacks."""
    settings, runs = sample.settings, [events for _, events in sample.runs]
    has_time = any((events.times != NO_TIME).any() for events in runs)
    has_entity = any(any(events.entities or ()) for events in runs)
    if not sample.events or (has_time and has_entity):
        return {}
    for member in files.to_sample():
        with suppress(ReadError):  # It is one that a folder's reader leaves out.
            tables = (batch.table for batch in spelled_batches(member.path, settings))
            return _from(tables, settings, has_time, has_entity)
    return {}


def _from(
    tables: Iterator[Table], settings: InputSettings, has_time: bool, has_entity: bool
) -> dict[str, str]:
    if (table := next(tables, None)) is None:
        return {}
    clocks = [name for name in table.names if _holds_times(table, name, settings)]
    if len(clocks) != 1:
        return {}
    found = {} if has_time else {"time": clocks[0]}
    if has_entity or (settings.feed and settings.load_feed().subject != "machines"):
        return found
    names = [name for name in table.names if name != clocks[0] and _holds_names(table, name)]
    entity = _interleaving(table, clocks[0], names)
    with suppress(ReadError):  # The reader says what is wrong further on.
        entity = entity or _sorting(chain([table], tables), clocks[0], names, settings)
    if entity:
        found |= {"entity": entity} | ({} if settings.feed else {"feed": "historian"})
    return found


def _holds_times(table: Table, name: str, settings: InputSettings) -> bool:
    numbers = table.read(name)[0]
    if numbers is not None and not np.isnan(numbers).all():
        return guess(name) == "time" and bool(is_epoch(numbers).mean() > 0.9)
    times, errors = TimeReader(settings).read_all(table.cells(name)[:_ROWS])
    in_doubt = sum(isinstance(error, DateOrderError) for error in errors.values())
    return bool((times != NO_TIME).sum() + in_doubt > 0.9 * len(times))


def _holds_names(table: Table, name: str) -> bool:
    return bool(guess(name) == "id" or table.read(name)[1]) and all(read_labels(table.cells(name)))


def _interleaving(table: Table, clock: str, names: list[str]) -> str | None:
    """Where times repeat: the column with the fewest names that tells the rows of a time apart."""
    times = list(table.cells(clock))
    if len(set(times)) > 0.75 * len(table):
        return None
    counts = {}
    for name in names:
        labels = read_labels(table.cells(name))
        tells_apart = len(set(zip(times, labels, strict=True))) >= 0.99 * len(table)
        if tells_apart and len(set(labels)) <= 0.75 * len(table):
            counts[name] = len(set(labels))
    return min(counts, key=counts.__getitem__, default=None)


def _sorting(
    tables: Iterable[Table], clock: str, names: list[str], settings: InputSettings
) -> str | None:
    """In a file sorted by machine: a column that first changes where the times start over."""
    steady, values = sorted(names, key=lambda name: guess(name) != "id"), 0
    firsts: dict[str, str | None] = {}
    times: list[Any] = []
    for table in tables:
        if not steady or values > _MOST_VALUES or not {clock, *steady} <= set(table.names):
            break
        values += len(table) * len(table.names)
        done = len(times)
        times.extend(table.cells(clock))
        for name in list(steady):
            changes = (
                row
                for row, label in enumerate(read_labels(table.cells(name)), done)
                if label != firsts.setdefault(name, label)
            )
            if row := next(changes, None):
                steady.remove(name)
                if row >= _ROWS and _starts_over(times[0], times[row - 1], times[row], settings):
                    return name
    return None


def _starts_over(first: Any, before: Any, time: Any, settings: InputSettings) -> bool:
    """Whether a time is nearer to the first than to the one before, in each way to read them."""
    answers = []
    for order in [settings.date_order] if settings.date_order else ["day-first", "month-first"]:
        read = TimeReader(msgspec.structs.replace(settings, date_order=order)).read
        with suppress(RecordError):
            answers.append(abs(read(time) - read(first)) < abs(read(time) - read(before)))
    return bool(answers) and all(answers)
