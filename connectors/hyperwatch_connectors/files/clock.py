"""The times of a file's rows. Unlike a topic, a file can settle its own date order."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import RecordError, quoted
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.feeds.roles import Numbering, Roles
from hyperwatch_connectors.files.batches import Batch, UnreadableError
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import DateOrderError, TimeReader, day_and_month
from hyperwatch_connectors.values import read_number

_SPREADSHEET_DAYS = (36_526, 55_153)  # the years 2000 to 2050

UNDATED = 0
"""The stamp of events in a file that has no times: the start of 1970, as a record needs a date."""


class Stamps:
    """Dates an event that has no time as its neighbour, since the time of reading says nothing."""

    def __init__(self) -> None:
        self._last: int | None = None

    def put_on(self, events: Events) -> Events:
        is_timed = events.times != NO_TIME
        known = events.times[is_timed]
        before = self._last if self._last is not None else known[0] if len(known) else UNDATED
        if len(known):
            self._last = int(known[-1])
        return replace(events, stamps=np.append(before, known)[is_timed.cumsum()])


class FileClock:
    def __init__(
        self,
        settings: InputSettings,
        roles: Roles,
        batches: Callable[[], Iterator[Batch]],
        elsewhere: Callable[[], str | None],
        follows: int = NO_TIME,
    ) -> None:
        """`batches` reads the file afresh, to find a date that tells the day from the month.

        Where it has none, `elsewhere` may know the order. The file before ended at `follows`.
        """
        self._elsewhere = elsewhere
        self._settings = settings
        self._roles = roles
        self._batches = batches
        self._follows = follows
        self._first = self._last = NO_TIME

    def unfolded(self, events: Events, shifts: NDArray[np.int64]) -> Events:
        """Of a local time that comes again after its shift, take that nearest the row before."""
        rows = np.flatnonzero(events.times != NO_TIME)
        if not len(rows):
            return events
        times, shifts = events.times.copy(), shifts[rows]
        if self._first == NO_TIME:
            self._first = self._last = self._start(int(times[rows[0]]), int(shifts[0]))
        for at in np.flatnonzero(shifts).tolist():
            before = times[rows[at - 1]] if at else self._last
            is_backward = before < self._first  # It decides where both are as near.
            if before - is_backward >= times[rows[at]] + shifts[at] // 2:
                times[rows[at]] += shifts[at]
        self._last = int(times[rows[-1]])
        return replace(events, times=times)

    def _start(self, first: int, shift: int) -> int:
        """Date the first row by counting back from the first whose time comes only once."""
        if not shift:
            return first
        before, passed = first, 0
        for batch in self._batches():
            sorting = self._roles.sort(batch.table, Numbering())
            for events, rows in sorting.runs:
                for time, repeats in zip(events.times.tolist(), sorting.repeats[rows], strict=True):
                    if time == NO_TIME:
                        continue
                    passed += (time - before + shift // 2) % shift - shift // 2
                    if not repeats:
                        return first + shift if time - passed == first + shift else first
                    before = time
        return first + shift * (self._follows >= first + shift // 2)

    def check_unit(self, batch: Batch) -> None:
        """Raises `UnreadableError` if the file's first time may be a spreadsheet's."""
        if len(batch.table) and not batch.table.positions[0]:
            first = next(self._roles.spelled_times(batch.table))[0]
            if doubt := doubt_of_unit(first, self._settings):
                raise UnreadableError(f"{batch.place(0)}: {doubt}")

    def settles(self, errors: Mapping[int, RecordError]) -> bool:
        """If these rows failed for want of a date order, find it, so that they can be read."""
        if is_needed := any(isinstance(error, DateOrderError) for error in errors.values()):
            self._settle_date_order()
        return is_needed

    def _settle_date_order(self) -> None:
        order, doubt = find_date_order(self._batches(), self._roles)
        if doubt and not (order := self._elsewhere()):
            raise UnreadableError(doubt)
        # With neither an order nor a doubt, every date is one such as 01/01, which reads alike.
        settled = msgspec.structs.replace(self._settings, date_order=order or "day-first")
        self._roles.clock = TimeReader(settled)


def doubt_of_unit(time: object, settings: InputSettings) -> str | None:
    """What to tell the user, if a time is a number that may be a spreadsheet's date."""
    number = read_number(time.replace(",", ".") if isinstance(time, str) else time)
    low, high = _SPREADSHEET_DAYS
    if settings.time_unit or settings.time_format or not low <= number < high:
        return None
    return (
        f"the timestamp {quoted(time)} can be a spreadsheet's date or seconds: "
        'set time_unit = "spreadsheet-days" or "s" under [input]'
    )


def find_date_order(batches: Iterable[Batch], roles: Roles) -> tuple[str | None, str | None]:
    """The order that the dates show, or else the first of them that is in doubt."""
    doubt = None
    for batch in batches:
        columns = roles.spelled_times(batch.table)
        spelled = [(row, value) for column in columns for row, value in enumerate(column)]
        dates = [(cell, day_and_month(cell[1])) for cell in spelled]
        days_first = sum(1 for _, date in dates if date and date[1] <= 12 < date[0] <= 31)
        months_first = sum(1 for _, date in dates if date and date[0] <= 12 < date[1] <= 31)
        if bool(days_first) != bool(months_first):
            return "day-first" if days_first else "month-first", None
        for (row, value), date in dates:
            if doubt is None and date and date[0] != date[1]:
                doubt = f"{batch.place(row)}: {DateOrderError(value)}"
        if days_first:
            break
    return None, doubt
