"""A gauge counts something over a minute, an hour and a day, and knows how high that usually gets.

What is usual lags by a block of time or two, so that an attack is not measured against itself.
"""

import numpy as np

from hyperwatch_models.network.state import MINUTE, SCALES
from hyperwatch_models.signals.state import DAY, WEEK, Record
from hyperwatch_models.stream.kernel import Doubles, helper

SHORTEST_BLOCK = 5 * MINUTE
"""A block is a quarter of the time watched, from this up to a day."""
SETTLING = 15 * MINUTE
"""What began this early in the feed was most likely there before it, so its first blocks are
learned whatever their height."""
MEMORY = 2 * WEEK
GROWTH = 4.0
"""What is usual grows at most so many times in a block. The first block that passed the limit is
not learned at all, so one attack does not excuse the next."""
OVER = 10
"""What passed its limit is over after so many of its usual pauses, and as many minutes. The count
then begins again, so that the next ordinary flow is not blamed for it."""
TRIFLE = 0.01
"""Those minutes are enough if the hour's count was over its floor, and what comes next is less than
this share of it. The usual pauses are then those of other traffic."""
MARGIN = 2.0
"""So many times the usual peak is as far as ordinary traffic goes."""


@helper
def count(gauge: Record, now: float, amount: float, floors: Doubles) -> None:
    """Add to a gauge. `floors` holds for each scale what anybody may do."""
    block = min(max(now / 4, SHORTEST_BLOCK), DAY)
    waited = now - max(gauge.block_began, gauge.born)
    pause = max(now - gauge.time, 0.0) * (not gauge.is_new)
    if gauge.was_high and pause > OVER * MINUTE:
        is_trifle = gauge.level[1] > max(floors[1], amount / TRIFLE)
        if is_trifle or pause > OVER * gauge.pause:
            gauge.was_high = False
            for k in range(len(SCALES)):
                gauge.level[k] = 0.0
    gauge.pause += (pause - gauge.pause) / OVER
    has_passed = gauge.has_passed
    for k in range(len(SCALES)):
        if waited >= block:
            was_idle = pause >= block
            peak = max(gauge.last_peak[k], gauge.peak[k] * was_idle)
            usual = gauge.usual[k] * np.exp(-waited / MEMORY)
            is_first_load = gauge.born <= SETTLING and gauge.block_began <= 2 * SETTLING
            if not is_first_load or now > DAY:
                if peak > max(floors[k], MARGIN * usual):
                    has_passed, peak = True, peak * gauge.has_passed
                peak = min(peak, GROWTH * max(usual, floors[k]))
            gauge.usual[k] = max(usual, peak)
            gauge.last_peak[k], gauge.peak[k] = gauge.peak[k] * (not was_idle), 0.0
        kept = np.exp(-pause / SCALES[k])
        gauge.level[k] = kept * gauge.level[k] + amount
        gauge.peak[k] = max(gauge.peak[k], gauge.level[k])
    gauge.time, gauge.has_passed = now, has_passed
    if waited >= block:
        gauge.block_began = now


@helper
def excess(gauge: Record, floors: Doubles, least: float) -> tuple[float, int]:
    """Return how many times its limit a gauge stands at, at most, and on which scale.

    The limit is the highest of the floor, `least`, and a margin above the usual peak.
    """
    most, scale = 0.0, 0
    for k in range(len(SCALES)):
        ratio = gauge.level[k] / max(floors[k], least, MARGIN * gauge.usual[k])
        if ratio > most:
            most, scale = ratio, k
    return most, scale
