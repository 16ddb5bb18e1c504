"""The times of a file's rows. Unlike a topic, a file can settle its own date order."""

from collections.abc import Callable, Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import RecordError, quoted
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.files.batches import Batch, UnreadableError
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import DateOrderError, TimeReader, day_and_month
from hyperwatch_connectors.values import read_number

_SPREADSHEET_DAYS = (36_526, 55_153)  # the years 2000 to 2050


class FileTimes:
    def __init__(self, settings: InputSettings, batches: Callable[[], Iterator[Batch]]) -> None:
        """`batches` reads the file afresh, to find a date that tells the day from the month."""
        self._settings = settings
        self._batches = batches
        self._reader = TimeReader(settings)

    def read(self, batch: Batch) -> tuple[NDArray[np.int64], dict[int, RecordError]]:
        """The time of each row, and the rows whose time cannot be read."""
        if isinstance(batch.times, np.ndarray):
            return batch.times, {}
        if batch.times and batch.positions[0] == 0:
            self._refuse_spreadsheet_days(batch)
        times, errors = [], {}
        for row, value in enumerate(batch.times):
            try:
                times.append(self._reader.read(value))
            except DateOrderError:
                self._settle_date_order()
                return self.read(batch)
            except RecordError as error:
                times.append(NO_TIME)
                errors[row] = error
        return np.array(times, dtype=np.int64), errors

    def _refuse_spreadsheet_days(self, batch: Batch) -> None:
        low, high = _SPREADSHEET_DAYS
        if self._settings.time_unit is None and low <= read_number(batch.times[0]) < high:
            raise UnreadableError(
                f"{batch.place(0)}: the timestamp {quoted(batch.times[0])} can be a spreadsheet's "
                'date or seconds: set time_unit = "spreadsheet-days" or "s" under [input]'
            )

    def _settle_date_order(self) -> None:
        doubt = None
        for batch in self._batches():
            dates = [(row, day_and_month(value)) for row, value in enumerate(batch.times)]
            days_first = sum(1 for _, date in dates if date and date[1] <= 12 < date[0] <= 31)
            months_first = sum(1 for _, date in dates if date and date[0] <= 12 < date[1] <= 31)
            if bool(days_first) != bool(months_first):
                self._use_order("day-first" if days_first else "month-first")
                return
            for row, date in dates:
                if doubt is None and date and date[0] != date[1]:
                    doubt = f"{batch.place(row)}: {DateOrderError(batch.times[row])}"
            if days_first:
                break
        if doubt:
            raise UnreadableError(doubt)
        self._use_order("day-first")  # every date is one such as 01/01, which reads alike

    def _use_order(self, order: str) -> None:
        self._reader = TimeReader(msgspec.structs.replace(self._settings, date_order=order))
