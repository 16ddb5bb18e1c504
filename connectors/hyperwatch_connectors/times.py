"""An event's time, from any spelling, as nanoseconds since the epoch."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.values import read_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_BEYOND_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")


def time_field(names: Iterable[str]) -> str | None:
    """Which of these fields is the time: `timestamp`, else the first in another letter case."""
    found = [name for name in names if name.lower() == "timestamp"]
    return "timestamp" if "timestamp" in found else next(iter(found), None)


class TimeReader:
    def __init__(self, settings: InputSettings) -> None:
        self._zone = ZoneInfo(settings.timezone)

    def read(self, value: Any) -> int:
        """Nanoseconds, or `NO_TIME` for a missing value. Raises `RecordError` if unreadable."""
        if value is None:
            return NO_TIME
        if type(value) is str:
            return self._from_text(value.strip())
        if type(value) in (int, float):
            return _from_epoch(value)
        raise RecordError(Reason.BAD_TIME, f"the timestamp {quoted(value)} is not a time")

    def _from_text(self, text: str) -> int:
        if isinstance(number := read_text(text), float):
            return _from_epoch(int(text) if text.isdecimal() and len(text) < 20 else number)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise RecordError(
                Reason.BAD_TIME, f"the timestamp {quoted(text)} is not a time"
            ) from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone)
        nanoseconds = (moment - _EPOCH) // _MICROSECOND * 1000
        if digits := _BEYOND_MICROSECONDS.search(text):
            nanoseconds += int(digits[1].ljust(3, "0"))
        return nanoseconds if abs(nanoseconds) < 2**63 else NO_TIME


def _from_epoch(value: float) -> int:
    size = abs(value)
    if not size < 2**63:
        return NO_TIME
    unit = 10**9 if size < 1e11 else 10**6 if size < 1e14 else 10**3 if size < 1e17 else 1
    whole = math.floor(value)
    nanoseconds = whole * unit + round((value - whole) * unit / 1000) * 1000
    return nanoseconds if abs(nanoseconds) < 2**63 else NO_TIME
