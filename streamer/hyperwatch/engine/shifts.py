"""How a field has changed, in its own units, so that it takes no model to see it."""

from collections.abc import Sequence
from typing import Self

import msgspec

Value = float | str | None
"""None is missing."""


class Extent(msgspec.Struct, frozen=True, omit_defaults=True):
    """A range of numbers, and some other values."""

    numbers: tuple[float, float] | None = None
    others: list[str | None] = []

    @property
    def half_width(self) -> float:
        return self.numbers[1] / 2 - self.numbers[0] / 2 if self.numbers else 0.0

    def holds(self, value: Value, margin: float = 0.0) -> bool:
        if not isinstance(value, float):
            return value in self.others
        if self.numbers is None:
            return False
        return self.numbers[0] - margin <= value <= self.numbers[1] + margin


class Shift(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field that has left the values which it had before."""

    field: str
    before: Extent
    after: Extent
    tells: bool
    """Whether it was to blame, and did not merely move along."""
    below: float | None = None
    above: float | None = None
    """A number beyond these is not back yet."""

    @classmethod
    def of(cls, field: str, before: Extent, values: Sequence[Value], tells: bool) -> Self | None:
        """Return the shift in some examples, if most of them can be told from what was before."""
        odd = [value for value in values if not before.holds(value)]
        numbers = [value for value in odd if isinstance(value, float)]
        others = list({value for value in odd if not isinstance(value, float)})
        if 2 * len(odd) < len(values) or len(others) > 1:
            return None
        after = Extent((min(numbers), max(numbers)) if numbers else None, others)
        if before.numbers is None:  # Any number is new.
            return cls(field, before, after, tells, *[0.0 if numbers else None] * 2)
        low, high = before.numbers
        below = max((low - _leeway(before, low, x) for x in numbers if x < low), default=None)
        above = min((high + _leeway(before, high, x) for x in numbers if x > high), default=None)
        return cls(field, before, after, tells, below, above)

    def is_shown_by(self, value: Value) -> bool:
        if not isinstance(value, float):
            return value in self.after.others
        is_below = self.below is not None and value <= self.below
        return is_below or (self.above is not None and value >= self.above)

    def is_same(self, value: Value) -> bool:
        """Tell whether a value is about that of the change, or on the way back from it."""
        if not (self.before.numbers and self.after.numbers and isinstance(value, float)):
            return self.after.holds(value)
        ends = *self.before.numbers, *self.after.numbers
        whole = Extent((min(ends), max(ends)))
        low, high = self.before.numbers
        is_its_side = self.below is not None if value < low else self.above is not None
        margin = max(2 * self.before.half_width, whole.half_width / 2)
        return low <= value <= high or (is_its_side and whole.holds(value, margin))

    def is_back(self, value: Value) -> bool:
        return self.before.holds(value, self.before.half_width)


def _leeway(before: Extent, edge: float, changed: float) -> float:
    """Return how far out a field is still back: its noise or a tenth of the way, up to half."""
    half_way = abs(changed / 2 - edge / 2)
    return min(half_way, max(before.half_width, half_way / 5))
