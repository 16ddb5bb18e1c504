"""A machine's own time, from which every window and block takes its length."""

import numpy as np

from hyperwatch_models.signals.state import DAY, HOUR, WEEK, Record
from hyperwatch_models.stream.kernel import helper

QUIET_SECONDS, QUIET_ROWS = 600.0, 6
"""An excursion is over after both have passed without it. So long a silence is a gap."""
ABSENCE = WEEK
"""After so long a gap, the season or the machine may have changed."""
SET_BACK_ROWS = 64
"""So many late rows in a row mean that the machine's clock was put back."""
BLOCKS, BLOCK_ROWS, LONGEST_BLOCK = 40, 3, 6 * HOUR
"""A block, which gives each signal one peak, lasts a fortieth of the machine's age, within limits.
So a young machine has a range soon, and an old one's does not depend on the rate of readings."""


@helper
def advance(pace: Record, time: float, local: float) -> bool:
    """Move on to a row's time. Return False, and stay, if the row is late."""
    if pace.rows and pace.time_before <= time < pace.time and pace.has_gap:
        pace.time = pace.time_before  # The latest time was a stray one.
    gap = time - pace.time if pace.rows else 0.0
    if gap < 0 and pace.late_rows < SET_BACK_ROWS:
        pace.late_rows += 1
        return False
    if gap > 0:
        usual = min(gap, 4 * pace.interval) if pace.interval else gap
        pace.interval += (usual - pace.interval) / (min(pace.rows, 64) if pace.interval else 1)
        pace.age += usual
    pace.has_gap = not 0 <= gap <= 2 * quiet(pace)
    if gap > max(ABSENCE, 2 * quiet(pace)):
        pace.resumed = time
    pace.time_before, pace.time, pace.local, pace.late_rows = pace.time, time, local, 0
    pace.rows += 1
    pace.block_rows += 1
    return True


@helper
def quiet(pace: Record) -> float:
    return float(max(QUIET_SECONDS, QUIET_ROWS * pace.interval))


@helper
def time_of_week(pace: Record) -> float:
    return float(pace.local - WEEK * np.floor(pace.local / WEEK))  # `%` takes ten times as long.


@helper
def has_just_resumed(pace: Record) -> bool:
    return bool(0 <= pace.time - pace.resumed < DAY)


@helper
def window(pace: Record, rows: float, seconds: float) -> float:
    """Return how many rows make up a window of at least so many rows and seconds."""
    return max(rows, seconds / pace.interval) if pace.interval else rows


@helper
def ends_block(pace: Record) -> bool:
    """Tell whether the latest row ends a block, and if so begin the next."""
    length = min(pace.age / BLOCKS, LONGEST_BLOCK)
    if pace.block_rows < BLOCK_ROWS or pace.age - pace.block_began < length:
        return False
    pace.block_began, pace.block_rows = pace.age, 0
    return True
