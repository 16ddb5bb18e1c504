"""The usual range of one signal, which ends at a peak that it reaches about once a week.

The bound is not the highest peak but one of the next, so that a fault is not learned from having
happened, while whatever happens every few days is. `sides` are a signal's upper and lower `SIDE`.
"""

import numpy as np

from hyperwatch_models.signals.pace import quiet, time_of_week
from hyperwatch_models.signals.state import DAY, HOUR, PEAKS, WEEK, Record
from hyperwatch_models.stream.kernel import helper

WARM_UP_BLOCKS = 12
RETURN_PERIOD = 8 * DAY
"""For each such time watched, one more peak is set aside as exceptional."""
MOSTLY = 2 / 3
"""Faults that have taken up this share of the time were none, and are learned when they end."""
MORE_FAULTS = 2
"""What has paged must recur so many more times before it is ordinary."""
MEMORY_SECONDS, MEMORY_ROWS = 60 * DAY, 3000
"""A peak is forgotten when both have passed."""
OWN_SIDE = 0.7
"""The share that a side has in its own scale. The rest is the other's, in case its own is tiny."""
STANDING, WANDERING = 2.0, 8.0
"""A fault stands while a signal is so many times as far out as its bound, and up to twice that if
it wanders."""
LONGEST_DRIFT, DRIFT_SHARE = DAY, 0.25
"""A range follows a signal that stays beyond it only after this time, or share of the age."""
FIRST_PERIOD = 1.25
"""Leaves time for the block of a peak from the first day or week to end."""
ON_TIME = HOUR
"""Peaks that begin within this of the same time of day or week are on a schedule."""


@helper
def is_warm(signal: Record) -> bool:
    return bool(signal.blocks >= WARM_UP_BLOCKS)


@helper
def scale(side: Record, other: Record, centre: float, floor: float) -> float:
    """Return the distance from the centre to the bound. `centre` is as this side holds values."""
    own = max(side.bound, side.allowance) - centre
    opposite = max(other.bound, other.allowance) + centre
    return float(max(OWN_SIDE * max(own, 0.0) + (1 - OWN_SIDE) * max(opposite, 0.0), floor))


@helper
def ratio(
    pace: Record,
    signal: Record,
    side: Record,
    other: Record,
    value: float,
    centre: float,
    floor: float,
) -> float:
    """Return how many times as far out as is usual a value lies, and note if it is beyond that."""
    bound = max(side.bound, centre + floor)
    is_same_run = pace.age - side.beyond_at <= max(quiet(pace), 1.5 * ON_TIME * side.stands)
    side.stands = False
    if not is_same_run:
        side.allowance = -np.inf
    if value <= bound:
        return 1.0
    if not is_same_run:
        side.run_began = pace.age
        side.run_phase, side.allowance = time_of_week(pace), _scheduled(pace, side)
    side.beyond_at = pace.age
    half_width = max((side.bound + other.bound) / 2, floor)
    standing = min(STANDING + WANDERING * signal.wander / half_width, 2 * STANDING)
    side.stands = value - bound > (standing - 1) * half_width
    return float(1 + (value - max(bound, side.allowance)) / scale(side, other, centre, floor))


@helper
def peaks_above(side: Record, height: float) -> int:
    count = 0
    while count < PEAKS and side.peaks[count] > height:
        count += 1
    return count


@helper
def _scheduled(pace: Record, side: Record) -> float:
    """Return the height that two earlier peaks reached at this time of the day or of the week.

    One is enough if it is from the first day or week, when any schedule is new.
    """
    height = -np.inf
    for period in (DAY, WEEK):
        found = 0
        for rank in range(PEAKS):
            off = pace.local - 60.0 * side.phases[rank]
            off -= period * np.rint(off / period)
            is_recent = 2 * ON_TIME < pace.age - side.ages[rank] < 5 * period
            if is_recent and abs(off) <= max(ON_TIME, pace.interval):
                found += 2 if side.ages[rank] < FIRST_PERIOD * period else 1
            if found >= 2:
                height = max(height, side.peaks[rank])
                break
    return height


@helper
def learn(pace: Record, signal: Record, upper: Record, lower: Record, value: float) -> None:
    """Take a value into the present block."""
    if not signal.values:
        signal.began = pace.age
    raise_peak(pace, upper, value)
    raise_peak(pace, lower, -value)
    if is_held(pace, upper) or is_held(pace, lower):
        signal.held += pace.interval
        return
    if is_warm(signal):
        value = max(
            min(value, max(upper.bound, upper.allowance)), -max(lower.bound, lower.allowance)
        )
    signal.values += 1
    signal.has_crossed |= (value > signal.centre) != signal.is_above
    signal.is_above = value > signal.centre
    rate = max(1 / signal.values, pace.interval / _memory(pace))
    signal.centre += rate * (value - signal.centre)
    signal.block_sum += value
    signal.block_values += 1


@helper
def raise_peak(pace: Record, side: Record, value: float) -> None:
    if value > side.block_peak:
        side.block_peak = value
        side.block_phase = side.run_phase if side.beyond_at == pace.age else time_of_week(pace)


@helper
def _memory(pace: Record) -> float:
    return float(max(MEMORY_SECONDS, MEMORY_ROWS * pace.interval))


@helper
def end_block(pace: Record, signal: Record, upper: Record, lower: Record) -> None:
    """Remember the block's peaks. While a side is held the block goes on, so a fault gives one."""
    if not signal.block_values or is_held(pace, upper) or is_held(pace, lower):
        return
    if _may_be_drifting(pace, upper, lower) or _may_be_drifting(pace, lower, upper):
        return
    mean = signal.block_sum / signal.block_values
    if signal.blocks:
        signal.wander += (abs(mean - signal.block_mean) - signal.wander) / min(signal.blocks, 60)
    signal.block_mean, signal.block_sum, signal.block_values = mean, 0.0, 0
    signal.crossings += signal.has_crossed
    signal.has_crossed = False
    watched = min(pace.age - signal.began, _memory(pace))
    period = max(RETURN_PERIOD, _memory(pace) / (PEAKS - 2))
    rank = int(min(signal.blocks / 10, 2) + watched / period)
    signal.blocks += 1
    is_usual = signal.held > MOSTLY * (pace.age - signal.began)
    signal.held *= not is_usual
    for side in (upper, lower):
        peak = side.block_peak
        for _ in range(PEAKS // 2 if is_usual and side.is_fault else 1):
            side.block_peak, side.is_fault = peak, side.is_fault and not is_usual
            _remember(pace, side)
        _set_bound(side, min(max(rank - 1, 0), PEAKS - 3))


@helper
def _may_be_drifting(pace: Record, side: Record, other: Record) -> bool:
    """Whether a signal has stayed beyond its bound, but not yet for long enough to be followed.

    One that came straight from a stay beyond its other bound swings, and is not waited for.
    """
    has_stayed = other.beyond_at - other.run_began > quiet(pace)
    if has_stayed and 0 <= side.run_began - other.beyond_at <= quiet(pace):
        return False
    length = pace.age - side.run_began
    is_beyond = pace.age - side.beyond_at <= quiet(pace)
    return bool(is_beyond and quiet(pace) < length < min(LONGEST_DRIFT, pace.age * DRIFT_SHARE))


@helper
def is_held(pace: Record, side: Record) -> bool:
    return bool(pace.age - side.held_at <= quiet(pace))


@helper
def _remember(pace: Record, side: Record) -> None:
    """Add the block's peak, and forget one that is too old.

    They go one at a time, as the next to take a place must be the highest of many blocks.
    """
    oldest = side.ages.argmin()
    is_due = pace.age - side.forgot_at > _memory(pace) / PEAKS and side.peaks[-1] > -np.inf
    if is_due and pace.age - side.ages[oldest] > _memory(pace):
        for later in range(oldest + 1, PEAKS):
            _move_peak(side, later, later - 1)
        side.peaks[-1], side.forgot_at = -np.inf, pace.age
    place = PEAKS - 1
    if side.block_peak >= side.peaks[place]:
        while place and side.block_peak >= side.peaks[place - 1]:
            _move_peak(side, place - 1, place)
            place -= 1
        side.peaks[place], side.phases[place] = side.block_peak, int(side.block_phase / 60)
        side.ages[place], side.were_faults[place] = pace.age, side.is_fault
    side.block_peak, side.is_fault = -np.inf, False


@helper
def _move_peak(side: Record, old: int, new: int) -> None:
    side.peaks[new], side.phases[new] = side.peaks[old], side.phases[old]
    side.ages[new], side.were_faults[new] = side.ages[old], side.were_faults[old]


@helper
def _set_bound(side: Record, exceptional: int) -> None:
    """Set aside so many of the highest peaks, and a few more if they were worth a page."""
    rank = faults = 0
    while rank < PEAKS - 1 and side.peaks[rank + 1] > -np.inf:
        faults = min(faults + int(side.were_faults[rank] > 0), MORE_FAULTS)
        if rank >= exceptional + faults:
            break
        rank += 1
    side.bound = side.peaks[rank]
