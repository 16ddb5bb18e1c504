"""The signals that come from a tag's own recent past, and the least change that counts in it."""

import numpy as np

from hyperwatch_models.signals.excursions import JUMPS
from hyperwatch_models.signals.pace import window
from hyperwatch_models.signals.state import (
    CHANGE,
    DRIFT,
    LEVEL,
    SHIFT,
    STEP,
    VARIANCE,
    Record,
)
from hyperwatch_models.stream.kernel import Doubles, helper

SHORT_ROWS, SHORT_SECONDS = 6, 30.0
LONG_ROWS, LONG_SECONDS = 48, 600.0
TRIVIAL = 0.001
"""A change of less than this share of a tag's size is none, unless the tag shows its noise."""
TRIVIAL_AT_FIRST, KNOWN_CHANGES = 0.02, 3
"""The same, until the tag has changed often enough to show its resolution."""
NOISY = 0.25
"""A tag shows its noise if it turns round at this share of its readings. One that is interpolated
or mostly at rest does not, and its range says nothing of how small a change is real."""
PRECISION = 1e-6
"""Peaks are kept in 32 bits, which blur a smaller share of a tag's size."""
JUMP = 3.0
"""A change of so many times a tag's jitter."""
_FINEST = 1e-30
_THIRD_DIGITS = 10.0 ** np.arange(-32, 30)
"""For each power of ten that a reading can have, from that of `_FINEST` up."""


@helper
def short_rate(pace: Record, tag: Record) -> float:
    return float(1 / min(window(pace, SHORT_ROWS, SHORT_SECONDS), tag.run))


@helper
def follow(pace: Record, tag: Record, value: float, signals: Doubles, column: int) -> None:
    """Take in a reading, and write its signals into one row of `signals`."""
    if not tag.readings:
        tag.last = tag.lowest = tag.highest = tag.mean = value
        tag.grid, tag.least_change, tag.scheduled = 1.0, np.inf, np.nan
    if pace.has_gap or pace.age - tag.heard > 2 * LONG_SECONDS + LONG_ROWS * pace.interval:
        tag.run = 0
    _note_resolution(tag, value)
    tag.readings += 1
    tag.run += 1
    tag.heard = pace.age
    change, step = value - tag.last, value - tag.short
    long_rows = window(pace, LONG_ROWS, LONG_SECONDS)
    tag.last = value
    tag.short += short_rate(pace, tag) * step
    tag.long += (value - tag.long) / min(long_rows, tag.run)
    signals[column, LEVEL] = value
    if tag.run > 1:
        signals[column, CHANGE], signals[column, STEP] = change, step
        tag.jumps += abs(change) > JUMP * tag.home_jitter
        # One spike is not added variance.
        size = min(abs(change), 4 * max(tag.jitter, tag.floor)) if tag.changes > 8 else abs(change)
        tag.jitter += (size - tag.jitter) / min(long_rows / 2, tag.readings - 1)
        if tag.readings > long_rows / 2:
            signals[column, VARIANCE] = tag.jitter
    if tag.run > long_rows / 2:
        signals[column, SHIFT], signals[column, DRIFT] = tag.short - tag.long, tag.long


@helper
def _note_resolution(tag: Record, value: float) -> None:
    while tag.grid and not _is_multiple(value, tag.grid):
        tag.grid = tag.grid / 10 if tag.grid > 1e-6 else 0.0
    change = abs(value - tag.last)
    tag.repeats = 0 if change else tag.repeats + 1
    if change > 1e-9 * abs(value):
        tag.changes += 1
        tag.turns += (value > tag.last) != tag.has_risen
        tag.has_risen = value > tag.last
        # A switch between off and on says nothing of the resolution.
        if change < 0.05 * abs(value):
            tag.least_change = min(tag.least_change, change)


@helper
def set_floor(tag: Record, centre: float, deadband: float) -> None:
    """Settle the least change that counts. A deadband, unless it is NaN, says what is trivial."""
    is_known = tag.changes >= KNOWN_CHANGES
    resolution = tag.least_change if is_known and tag.least_change < np.inf else tag.grid
    is_bit = tag.grid == 1 and tag.lowest == 0 and max(tag.highest, tag.last) <= 1
    if is_bit:  # Its one step is no rounding.
        resolution /= 10
    trivial = deadband
    if np.isnan(deadband):
        size, is_noisy = abs(centre), tag.turns > NOISY * tag.readings
        trivial = (PRECISION if is_noisy else TRIVIAL if is_known else TRIVIAL_AT_FIRST) * size
        # A reading of only three digits may have been rounded, whatever the ones before it had.
        power = int(np.log10(max(size, _FINEST)) + 30)
        third_digit = _THIRD_DIGITS[min(max(power, 0), len(_THIRD_DIGITS) - 1)]
        if _is_multiple(tag.last, third_digit):
            rounding = 2 * abs(tag.last - centre) if is_noisy else third_digit
            trivial = max(trivial, min(rounding, third_digit))
    tag.floor = max(resolution, trivial, _FINEST)


@helper
def _is_multiple(value: float, unit: float) -> bool:
    times = value / unit
    return bool(abs(times - np.rint(times)) <= 1e-3 * min(abs(times), 1.0))


@helper
def come_back(tag: Record, value: float) -> None:
    """Make the averages forget an excursion that a reading ends.

    The way back is then no second step, and the fault does not linger in them.
    """
    tag.last, tag.short, tag.long, tag.farthest = value, tag.home, tag.home_long, 0.0
    tag.peers_average = 0.0
    if tag.jumps < JUMPS:
        tag.jitter = tag.home_jitter
