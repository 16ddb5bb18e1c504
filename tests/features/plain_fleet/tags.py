"""One tag of one machine: its last value, and what shows that its sensor has failed."""

import math
from decimal import Decimal

import msgspec

from tests.features.plain_fleet.counters import MAX_FALLS, SPARSEST, WRAPS, Trend

FROZEN_READINGS = 20
"""A lively tag is frozen after this many equal readings, or four times its longest run so far."""
LIVELY_TURNS = 30
"""Changes of direction that tell a measurement from a setpoint or a ramp."""
SILENT_INTERVALS = 10
SILENT_SECONDS = 60.0
KNOWN_INTERVALS = 20
IRREGULAR = 0.3
"""Intervals that stray further from their mean, as a share of it, are reports by exception."""


class Rhythm(msgspec.Struct, array_like=True):
    """When something reports, in seconds and in steps of whatever reports beside it."""

    time: float
    step: int
    count: int = 0
    interval: float = 0.0
    scatter: float = 0.0
    steps: float = 0.0

    def beat(self, time: float, step: int) -> None:
        gap, steps = time - self.time, step - self.step
        self.time, self.step = time, step
        if gap <= 0:
            return
        self.count += 1
        if self.count > 3:  # An outage is no sign of a slower rhythm.
            gap, steps = min(gap, 4 * self.interval), min(steps, int(4 * self.steps) + 1)
        weight = max(1 / self.count, 1 / 32)
        if self.count > 1:
            self.scatter += weight * (abs(gap - self.interval) - self.scatter)
        self.interval += weight * (gap - self.interval)
        self.steps += weight * (steps - self.steps)

    def is_overdue(self, time: float, step: int) -> bool:
        """Whether a steady rhythm has stopped. In an outage of everything, no steps pass."""
        return self.is_late(time) and step - self.step > SILENT_INTERVALS * max(self.steps, 1)

    def is_late(self, time: float) -> bool:
        """Whether a steady rhythm is overdue by the time alone."""
        return (
            time - self.time > max(SILENT_SECONDS, SILENT_INTERVALS * self.interval)
            and self.count >= KNOWN_INTERVALS
            and self.scatter <= IRREGULAR * self.interval
        )


class Tag(msgspec.Struct, array_like=True):
    rhythm: Rhythm
    value: float | str | None = None
    """The last reading, or a counter's rate. None after one of bad quality."""
    fault: str = ""
    """The rule of the finding that stands."""
    reported: str = ""
    """The name under which it was reported."""
    total: float | None = None
    """A counter's last reading."""
    total_at: float = 0.0
    changed_at: float = 0.0
    repeats: int = 0
    most_repeats: int = 0
    rising: bool = False
    turns: int = 0
    trend: Trend | None = None
    """None for a tag whose role is given."""
    is_new: bool = False
    """Whether it has reported only once."""
    former: float | None = None
    """The reading before its latest change."""

    def counts_up(self, value: float) -> bool:
        """Take in a reading of a tag with no role, and return whether it behaves as a counter."""
        if self.trend is None:  # One that was saved without a trend may be known to fall.
            self.trend = Trend(falls=MAX_FALLS * self.is_lively)
        self.trend.follow(value)
        return self.trend.is_counter

    @property
    def is_in_doubt(self) -> bool:
        """Whether its readings are held back, as a few from a ramp would spoil a baseline."""
        # One that seldom reports rests in most rows, as a setpoint does.
        return self.trend is not None and self.trend.is_in_doubt and self.rhythm.steps < SPARSEST

    def measure(self, value: float, time: float) -> None:
        before = self.value if self.total is None else None
        self.value, self.total = value, None
        if value == before:
            self.repeats += 1
            if self.repeats == FROZEN_READINGS // 2 and _has_lost_digits(self.former, value):
                self.turns = 0  # It has yet to show that it is lively at this resolution.
            return
        if before != 0 and (not self.is_stuck(1) or _is_one_digit_on(before, value)):
            self.most_repeats = max(self.most_repeats, self.repeats)
        self.most_repeats = max(self.most_repeats, min(self.repeats, 1))
        self.repeats, self.changed_at = 0, time
        self.former = before if isinstance(before, float) else None
        if isinstance(before, float) and (value > before) != self.rising:
            self.rising, self.turns = not self.rising, self.turns + 1

    @property
    def is_lively(self) -> bool:
        return self.turns >= LIVELY_TURNS

    @property
    def may_rest(self) -> bool:
        """Whether it may be a report by exception, which is regular until its machine stops."""
        return self.value == 0 and not self.repeats and not self.most_repeats

    def is_stuck(self, share: float) -> bool:
        """Whether a lively tag is this share of the way to frozen. Zero means stopped."""
        limit = max(FROZEN_READINGS, 4 * self.most_repeats)
        return self.repeats >= share * limit and self.is_lively and self.value != 0

    def count(self, total: float, time: float, by_exception: bool) -> None:
        """Turn a counter's reading into a rate per hour. Across a reset the old rate stands."""
        if self.total is None:
            self.value, self.repeats = None, 0
        else:
            if time == self.total_at or (self.trend and self.trend.dip is not None):
                return
            rise, hours = total - self.total, (time - self.total_at) / 3600
            if by_exception and time - self.total_at < (0.5 if rise else 2) * self.rhythm.interval:
                return
            if rise < 0:
                rise = self._wrapped(self.total, total, hours)
            if hours > 0 and math.isfinite(rise / hours):
                self.value = float(f"{rise / hours:.8g}")  # Less the errors of rounding.
        self.total, self.total_at = total, time

    def _wrapped(self, before: float, total: float, hours: float) -> float:
        """Return the rise if a fall is a register running over, else NaN."""
        size = next((size for size in WRAPS if before < size), math.inf)
        rise = total + size - before
        usual = self.value * hours if isinstance(self.value, float) else 0.0
        return rise if 0 <= rise <= max(4 * usual, min(size / 1000, 1000)) else math.nan


def _is_one_digit_on(before: float | str | None, value: float) -> bool:
    """Whether a value moved by one in its last digit: then rounding held it still, not a fault."""
    if not isinstance(before, float):
        return False
    unit = Decimal(10) ** -max(_decimals(before), _decimals(value), 0)
    return abs(Decimal(repr(value)) - Decimal(repr(before))) == unit


def _has_lost_digits(before: float | None, value: float) -> bool:
    """Whether a value is the one before, rounded by two digits or more.

    It must have three left, as a round number such as 100 may be the end of a sensor's scale.
    """
    if before is None or (kept := _decimals(value)) > _decimals(before) - 2:
        return False
    return round(before, kept) == value and abs(value) >= 10.0 ** (2 - kept)


def _decimals(value: float) -> int:
    """Return the place of the last digit that is not 0: 2 for 4.17, and -1 for 50."""
    exponent = Decimal(repr(value)).normalize().as_tuple().exponent
    return -exponent if isinstance(exponent, int) else 0
