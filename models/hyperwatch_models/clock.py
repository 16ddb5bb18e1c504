"""A feed's own time, which no stray event can move."""

from dataclasses import dataclass, field

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, kernel

VOTES = 15
"""The clock is the median of this many of the latest times."""
WILD = 365 * 86_400.0
"""A time this many seconds from the clock is taken to be wrong."""
LATE = 600.0
LONGEST_STEP = 3600.0
"""A gap in the feed counts as no more than this much time watched."""


@dataclass
class Clock:
    """Reads seconds. Until an event has a time, each event takes one second."""

    latest: Doubles = field(default_factory=lambda: np.zeros(VOTES))
    ordered: Doubles = field(default_factory=lambda: np.zeros(VOTES))
    timed: int = 0
    now: float = 0.0
    watched: float = 0.0
    wild: int = 0
    late: int = 0

    def read(self, times: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """Take in times, NaN where there is none, and return three numbers for each event.

        They are its own time, or the clock's if that is missing or wild; the clock; and how long
        the feed has been watched.
        """
        out, self.timed, wild, late = _read(
            times, self.latest, self.ordered, self.timed, self.now, self.watched
        )
        self.wild, self.late = self.wild + wild, self.late + late
        if len(times):
            self.now, self.watched = out[1:, -1].tolist()
        return out[0], out[1], out[2]


@kernel
def _read(
    times: Doubles, latest: Doubles, ordered: Doubles, timed: int, now: float, watched: float
) -> tuple[Doubles, int, int, int]:
    """Mutates `latest`, a ring of times, and `ordered`, which holds the same times sorted."""
    out, wild, late = np.empty((3, len(times))), 0, 0
    for i in range(len(times)):
        time, before = times[i], now
        if not np.isnan(time):
            size, place = min(timed + 1, VOTES), timed
            if timed >= VOTES:
                place = 0
                while ordered[place] != latest[timed % VOTES]:
                    place += 1
            while place + 1 < size and ordered[place + 1] < time:
                ordered[place], place = ordered[place + 1], place + 1
            while place and ordered[place - 1] > time:
                ordered[place], place = ordered[place - 1], place - 1
            ordered[place] = latest[timed % VOTES] = time
            timed, now = timed + 1, ordered[(size - 1) // 2]
            before = before if timed > 1 else now
        elif not timed:
            now += 1
        watched += min(max(now - before, -LONGEST_STEP), LONGEST_STEP)
        wild += abs(time - now) > WILD
        late += LATE < now - time <= WILD
        out[0, i], out[1, i], out[2, i] = time if abs(time - now) <= WILD else now, now, watched
    return out, timed, wild, late
