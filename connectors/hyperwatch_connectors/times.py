"""An event's time, from any spelling, as nanoseconds since the epoch."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.iso_times import read_iso
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.values import MISSING_WORDS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_LONGEST = 64
QUARTER = 900
"""Clocks change on a quarter of an hour."""

_BEYOND_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")
_CLOCK = re.compile(
    r"[T\s,:_]+(?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[AP]M)?"
    r"\s*(?P<utc>Z|UTC|GMT)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?(?: UTC)?$"
)
_HOUR_ALONE = re.compile(r"(.+\d)[T\s,_]+(\d\d?) ?H?\s*([AP]M)?\s*(Z|UTC|GMT)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/](\d\d?)[-/](?:\d\d|\d{4})\b")
_WEEKDAY = re.compile(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*")
_THREE_NUMBERS = re.compile(r"\d{1,4} \d\d? \d{1,4}")
_MONTH = r"(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]{0,6}"
_THREE_WITH_A_MONTH = re.compile(rf"(\d{{1,4}} {_MONTH}|{_MONTH} \d\d?) \d{{1,4}}")
_NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_NUMBERED_MONTH = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}


class DateOrderError(RecordError):
    """A date such as 01/02/2024 came, and nothing says which part is the day."""

    def __init__(self, text: str) -> None:
        super().__init__(
            Reason.BAD_TIME,
            f"dates such as {quoted(text)} can be day-first or month-first: "
            'set date_order = "day-first" or "month-first" under [input]',
        )


def time_field(names: Iterable[str]) -> str | None:
    """Which of these fields is the time: `timestamp`, else the first in another letter case."""
    found = [name for name in names if name.lower() == "timestamp"]
    return "timestamp" if "timestamp" in found else next(iter(found), None)


def day_and_month(value: Any) -> tuple[int, int] | None:
    """The first two numbers of a date that needs a date order, as they stand."""
    match = _YEAR_LAST.match(value.strip()) if isinstance(value, str) else None
    return (int(match[1]), int(match[2])) if match else None


class TimeReader:
    def __init__(self, settings: InputSettings) -> None:
        self._zone = UTC if settings.timezone == "UTC" else ZoneInfo(settings.timezone)
        self._unit = settings.time_unit
        self._order = settings.date_order
        self._format = settings.time_format
        self._fold = 0

    def read_all(self, values: Sequence[Any]) -> tuple[NDArray[np.int64], dict[int, RecordError]]:
        """`read` of each value, and the rows of those that are not times."""
        if isinstance(values, np.ndarray) and values.dtype == "datetime64[ns]":
            return values.astype(np.int64), {}
        kinds = set(map(type, values)) if not (self._unit or self._format) else set()
        if kinds == {int}:
            low, high = min(values), max(values)
            for unit in _UNITS.values():  # From 1973 to 2242, each size of number has one unit.
                if low * unit >= 10**17 and high * unit < 2**33 * 10**9:
                    return np.array(values, np.int64) * unit, {}
        if kinds == {float}:
            seconds = np.array(values)
            if ((seconds >= 0) & (seconds < 2**33)).all():
                whole = np.floor(seconds)
                fractions = np.rint((seconds - whole) * 10**9 / 1000).astype(np.int64)
                return whole.astype(np.int64) * 10**9 + fractions * 1000, {}
        times, errors = np.full(len(values), NO_TIME), dict[int, RecordError]()
        if str in kinds:
            texts = values if len(kinds) == 1 else [v if type(v) is str else "" for v in values]
            times = read_iso(texts, is_utc=self._zone is UTC)
        if kinds == {type(None)}:
            return times, errors
        for row in np.flatnonzero(times == NO_TIME).tolist():
            try:
                times[row] = self.read(values[row])
            except RecordError as error:
                errors[row] = error.with_traceback(None)
        return times, errors

    def read(self, value: Any) -> int:
        """Nanoseconds; `NO_TIME` if the value is missing or outside the years 1678 to 2261.

        Raises `RecordError` if it is not a time.
        """
        try:
            if self._format and (type(value) in (int, float) or isinstance(value, str)):
                nanoseconds = self._from_format(value)
            elif type(value) in (int, float):
                nanoseconds = self._from_number(value)
            elif isinstance(value, str) and len(value := value.strip()) <= _LONGEST:
                nanoseconds = self._from_text(value)
            elif isinstance(value, date):
                nanoseconds = self._from_iso(value.isoformat())
            elif isinstance(value, np.datetime64):
                return int(value.astype("datetime64[ns]").astype(np.int64))
            elif value is None:
                return NO_TIME
            else:
                raise ValueError
        except (ValueError, OverflowError):
            cause = (
                f"does not fit the time_format {quoted(self._format)}"
                if self._format
                else "is not a time: write it as 2026-01-31T08:00:00Z or as seconds since 1970, "
                "or set time_format under [input]"
            )
            raise RecordError(Reason.BAD_TIME, f"the timestamp {quoted(value)} {cause}") from None
        return nanoseconds if abs(nanoseconds) < 2**63 else NO_TIME

    def later(self) -> "TimeReader":
        """A reader that takes the later of a local time that comes twice as the clocks go back."""
        reader = copy(self)
        reader._fold = 1
        return reader

    def repeats_after(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Of each time, the nanoseconds until the local clocks show it again, or 0."""
        if self._zone is UTC:
            return np.zeros_like(times)
        times = np.where(times == NO_TIME, 0, times)
        starts, places = np.unique(times // 10**9 // QUARTER * QUARTER, return_inverse=True)
        moments = (datetime.fromtimestamp(start, self._zone) for start in starts.tolist())
        again = np.array([moment.replace(fold=1).timestamp() for moment in moments], np.int64)
        return (again - starts)[places] * 10**9

    def _from_format(self, value: str | float) -> int:
        """No other spelling is guessed at, but ISO 8601 with its dashes can mean only one thing."""
        text = value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
        if value != value or text.lower() in MISSING_WORDS:
            return NO_TIME
        try:
            text = datetime.strptime(text, self._format).isoformat()
        except ValueError:
            if text[4:5] != "-" or self._format.startswith("%Y-%d"):
                raise
        return self._from_iso(text)

    def _from_number(self, value: float) -> int:
        size = abs(value)
        if not size < 2**63:
            return NO_TIME
        if self._unit == "spreadsheet-days":
            moment = _SPREADSHEET_EPOCH + timedelta(milliseconds=round(value * 86_400_000))
            return self._from_iso(moment.isoformat())
        if self._unit:
            unit = _UNITS[self._unit]
        elif 1.9e13 < value < 2.2e13:  # 20260131080000; as milliseconds it is past the year 2500
            digits = str(int(value))
            return self._from_iso(f"{digits[:8]}T{digits[8:]}")
        else:
            unit = 10**9 if size < 1e11 else 10**6 if size < 1e14 else 10**3 if size < 1e17 else 1
        whole = math.floor(value)
        # A float holds today's time to a quarter of a microsecond; finer digits are noise.
        return whole * unit + round((value - whole) * unit / 1000) * 1000

    def _from_text(self, text: str) -> int:
        if text.isdecimal():
            return self._from_number(int(text))
        if text[4:5] == "-" or text[8:9] == "T":
            try:
                return self._from_iso(text)
            except ValueError:
                pass
        if text.lower() in MISSING_WORDS:
            return NO_TIME
        try:
            # Nobody groups the thousands of a time, so a lone comma is a decimal mark.
            number = float(text.replace(",", "."))
        except ValueError:
            return self._from_iso(self._respell(text.upper()))
        return self._from_number(number)

    def _from_iso(self, text: str) -> int:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            moment = datetime.combine(moment, moment.time(), self._zone)  # faster than replace
            moment = moment.replace(fold=1) if self._fold else moment
        nanoseconds = (moment - _EPOCH) // _MICROSECOND * 1000
        if len(text) > 26 and (digits := _BEYOND_MICROSECONDS.search(text)):
            nanoseconds += int(digits[1].ljust(3, "0"))
        return nanoseconds

    def _respell(self, text: str) -> str:
        """The ISO form of a time as spreadsheets, historians and logs write it."""
        if self._order is None and _YEAR_LAST.match(text):
            raise DateOrderError(text)
        clock = _CLOCK.search(text)
        if clock is None and (hourly := _HOUR_ALONE.fullmatch(text)):
            with suppress(ValueError):  # In 31 JAN 26 the last number is the year.
                return self._respell("{} {}:00{}{}".format(*hourly.groups("")))
        day = _read_date(text[: clock.start()] if clock else text, self._order)
        if clock is None:
            return day
        hour = int(clock["hour"])
        if clock["half"] and hour <= 12:
            hour = hour % 12 + (12 if clock["half"] == "PM" else 0)
        zone = clock["offset"] or ("Z" if clock["utc"] else "")
        return f"{day}T{hour:02}:{clock['rest']}{zone}"


@lru_cache(maxsize=1024)
def _read_date(text: str, order: str | None) -> str:
    # With dots, the day comes first everywhere.
    numbered = _NUMBERED_MONTH[order if order and "." not in text else "day-first"]
    words = re.sub(r"[-/.,\s]+", " ", _WEEKDAY.sub("", text)).strip()
    # strptime is slow to fail, so it is given only the spellings that the shape allows.
    spellings = _NAMED_MONTH if _THREE_WITH_A_MONTH.fullmatch(words) else ()
    for spelling in ("%Y %m %d", *numbered) if _THREE_NUMBERS.fullmatch(words) else spellings:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date().isoformat()
    raise ValueError(text)
