"""One tag of one machine: its last value, and what shows that its sensor has frozen."""

import math

from hyperwatch_models.sensors import counters, digits, rhythm
from hyperwatch_models.sensors.state import NONE, Fault
from hyperwatch_models.signals.state import HOUR, Record
from hyperwatch_models.stream.kernel import helper

FROZEN_READINGS = 20
"""A lively tag is frozen after this many equal readings, or four times its longest run so far."""
LIVELY_TURNS = 30
"""Changes of direction that tell a measurement from a setpoint or a ramp."""
RATE_DIGITS = 8
"""The rest are errors of rounding."""


@helper
def begin(tag: Record, time: float, step: int) -> None:
    rhythm.begin(tag.rhythm, time, step)
    tag.value = tag.total = tag.former = math.nan
    tag.text, tag.fault = NONE, Fault.SOUND.value
    tag.total_at = tag.changed_at = 0.0
    tag.repeats = tag.most_repeats = tag.turns = 0
    tag.has_trend = tag.rising = tag.is_fresh = tag.is_stray = False
    trend = tag.trend
    trend.last = trend.dip = math.nan
    trend.is_counter, trend.peak, trend.falls, trend.needed = False, 0.0, 0, 0
    counters.restart(trend.run)


@helper
def counts_up(tag: Record, value: float) -> bool:
    """Take in a reading of a tag with no role, and return whether it behaves as a counter."""
    if not tag.has_trend:  # One that was saved without a trend may be known to fall.
        tag.has_trend, tag.trend.falls = True, counters.MAX_FALLS * is_lively(tag)
    counters.follow(tag.trend, value)
    return bool(tag.trend.is_counter)


@helper
def is_in_doubt(tag: Record) -> bool:
    """Whether its readings are held back, as a few from a ramp would spoil a baseline."""
    # One that seldom reports rests in most rows, as a setpoint does.
    return counters.is_in_doubt(tag.trend) and tag.rhythm.steps < counters.SPARSEST


@helper
def measure(tag: Record, value: float, time: float) -> None:
    before = tag.value if math.isnan(tag.total) else math.nan
    tag.value, tag.text, tag.total = value, NONE, math.nan
    if value == before:
        tag.repeats += 1
        if tag.repeats == FROZEN_READINGS // 2 and digits.has_lost_digits(tag.former, value):
            tag.turns = 0  # It has yet to show that it is lively at this resolution.
        return
    if before != 0 and (not is_stuck(tag, 1.0) or digits.is_one_digit_on(before, value)):
        tag.most_repeats = max(tag.most_repeats, tag.repeats)
    tag.most_repeats = max(tag.most_repeats, min(tag.repeats, 1))  # `may_rest` needs to know.
    tag.repeats, tag.changed_at, tag.former = 0, time, before
    if not math.isnan(before) and (value > before) != tag.rising:
        tag.rising, tag.turns = not tag.rising, tag.turns + 1


@helper
def is_lively(tag: Record) -> bool:
    return bool(tag.turns >= LIVELY_TURNS)


@helper
def may_rest(tag: Record) -> bool:
    """Whether it may be a report by exception, which is regular until its machine stops."""
    return bool(tag.value == 0 and tag.repeats == 0 and tag.most_repeats == 0)


@helper
def rest(tag: Record, step: int) -> None:
    """Take a tag's silence to mean that it is unchanged. It then has to be overdue anew."""
    tag.rhythm.step = step
    if tag.value > 0 and not math.isnan(tag.total):
        tag.value = 0.0


@helper
def is_stuck(tag: Record, share: float) -> bool:
    """Whether a lively tag is this share of the way to frozen. Zero means stopped."""
    limit = max(FROZEN_READINGS, 4 * tag.most_repeats)
    return bool(tag.repeats >= share * limit and is_lively(tag) and tag.value != 0)


@helper
def count(tag: Record, total: float, time: float, by_exception: bool) -> None:
    """Turn a counter's reading into a rate per hour. Across a reset the old rate stands.

    On a feed `by_exception`, a reading that comes early is passed over: within half the usual
    interval, or within two if it repeats the total. A birth sends such totals, read long before.
    """
    if math.isnan(tag.total):
        tag.value, tag.text, tag.repeats = math.nan, NONE, 0
    else:
        is_early = time - tag.total_at < (2 if total == tag.total else 0.5) * tag.rhythm.interval
        if time == tag.total_at or not math.isnan(tag.trend.dip) or (is_early and by_exception):
            return
        rise, hours = total - tag.total, (time - tag.total_at) / HOUR
        if rise < 0:
            rise = _wrapped(tag, total, hours)
        rate = rise / hours
        if hours > 0 and math.isfinite(rate):
            tag.value = digits.rounded(rate, digits.first_place(rate) + RATE_DIGITS - 1)
            tag.text = NONE
    tag.total, tag.total_at = total, time


@helper
def _wrapped(tag: Record, total: float, hours: float) -> float:
    """Return the rise if a fall is a register running over, else NaN."""
    size = counters.register_of(tag.total)
    rise: float = total + size - tag.total
    usual = 0.0 if math.isnan(tag.value) else tag.value * hours
    return rise if 0 <= rise <= max(4 * usual, min(size / 1000, 1000.0)) else math.nan
