"""A feed's own time, which no stray event can move."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.stream.kernel import Doubles, bare_kernel

VOTES = 15
"""The clock is the median of this many of the latest times, so it lags by half as many."""
WILD = 365 * 86_400.0
"""A time this many seconds from the clock is taken to be wrong."""
LATE = 600.0
LONGEST_STEP = 3600.0
"""A gap in the feed counts as no more than this much time watched."""


@dataclass
class Clock:
    """Reads seconds. Until an event has a time, each event takes one second."""

    recent: list[float] = field(default_factory=list)
    """The latest times."""
    now: float = 0.0
    watched: float = 0.0
    wild: int = 0
    late: int = 0

    def read(self, times: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """Take in times, NaN where there is none, and return three numbers for each event.

        They are its own time, or the clock's if that is missing or wild; the clock; and how long
        the feed has been watched.
        """
        known = np.concatenate([self.recent, times[~np.isnan(times)]])
        medians = running_medians(known, len(self.recent))
        out = np.empty((3, len(times)))
        wild, late = _read(times, medians, bool(self.recent), self.now, self.watched, out)
        self.recent = known[-VOTES:].tolist()
        self.wild, self.late = self.wild + wild, self.late + late
        if len(times):
            self.now, self.watched = out[1:, -1].tolist()
        return out[0], out[1], out[2]


def running_medians(times: NDArray[Any], first: int) -> NDArray[Any]:
    """Return the lower median of the last `VOTES` times, at each from `first` on."""
    medians = np.empty_like(times[first:])
    _write_medians(times, first, np.empty(VOTES, times.dtype), medians)
    return medians


@bare_kernel
def _write_medians(
    times: NDArray[Any], first: int, window: NDArray[Any], medians: NDArray[Any]
) -> None:
    """`window` is kept sorted, by steps with no branch on the times, which come in any order."""
    start = max(first + 1 - VOTES, 0)
    for row in range(start, len(times)):
        last, time = min(row - start, VOTES - 1), times[row]
        if row - start >= VOTES:
            oldest = times[row - VOTES]
            for k in range(last):
                window[k] = window[k + (window[k] >= oldest)]
        window[last] = time
        for k in range(last, 0, -1):
            window[k] = max(window[k - 1], min(window[k], time))
        window[0] = min(window[0], time)
        if row >= first:
            medians[row - first] = window[last // 2]


@bare_kernel
def _read(
    times: Doubles, medians: Doubles, is_timed: bool, now: float, watched: float, out: Doubles
) -> tuple[int, int]:
    """`medians` has an entry for each time that is not NaN."""
    wild = late = taken = 0
    for i in range(len(times)):
        time, before = times[i], now
        if not np.isnan(time):
            now, taken = medians[taken], taken + 1
            before, is_timed = before if is_timed else now, True
        elif not is_timed:
            now += 1
        watched += min(max(now - before, -LONGEST_STEP), LONGEST_STEP)
        wild += abs(time - now) > WILD
        late += LATE < now - time <= WILD
        out[0, i], out[1, i], out[2, i] = time if abs(time - now) <= WILD else now, now, watched
    return wild, late
