"""Refuses plant exports that are not in order of time, which would be scored as nonsense."""

import numpy as np

from hyperwatch_connectors.events import NO_TIME, Events, key_positions
from hyperwatch_connectors.files.batches import UnreadableError

_ENOUGH = 50
_FIX = "sort the rows by time, oldest first"


class OrderCheck:
    """Late rows are ordinary. Only an order that is plainly another is refused."""

    def __init__(self, is_narrow: bool) -> None:
        self._is_narrow = is_narrow
        self._forward = self._back = 0
        self._series: tuple[str, str] | None = None
        self._first = self._last = self._count = 0

    def check(self, events: Events) -> None:
        """Raises `UnreadableError`."""
        timed = np.flatnonzero(events.times != NO_TIME)
        steps = np.diff(events.times[timed])
        self._forward += int((steps > 0).sum())
        self._back += int((steps < 0).sum())
        if self._back > _ENOUGH + 9 * self._forward:
            raise UnreadableError(f"its newest rows come first: {_FIX}")
        if self._is_narrow and events.names:
            self._check_not_by_tag(events)

    def _check_not_by_tag(self, events: Events) -> None:
        """After a long stretch of one tag, another of its machine must not begin over again."""
        rows, columns = np.nonzero(~np.isnan(events.numbers) & (events.times != NO_TIME)[:, None])
        times = events.times[rows].tolist()
        for row, column, time in zip(rows.tolist(), columns.tolist(), times, strict=True):
            series = events.entities[row] if events.entities else "", events.names[column]
            if series != self._series:
                is_long = self._count >= _ENOUGH and self._series and self._series[0] == series[0]
                if is_long and 2 * time < self._first + self._last and self._first < self._last:
                    place = key_positions(events.keys)[row] + 1
                    raise UnreadableError(f"it is sorted by tag, as data row {place} shows: {_FIX}")
                self._series, self._first, self._count = series, time, 0
            self._last, self._count = time, self._count + 1
