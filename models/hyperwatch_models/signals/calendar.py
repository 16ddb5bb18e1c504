"""What a tag usually reads in each quarter of an hour of the day, and each hour of the week."""

import numpy as np

from hyperwatch_models.signals.state import DAY, DAY_SLOTS, WEEK, WEEK_SLOTS, Record
from hyperwatch_models.stream.kernel import Floats, helper


@helper
def compare(
    pace: Record,
    tag: Record,
    value: float,
    calendar: Floats,
    column: int,
    weekly: int,
    learns: bool,
) -> tuple[float, float]:
    """Add a reading to its slot. At the slot's end return its mean and the usual, else NaNs.

    A slot keeps two means: a running median, and the latest. The nearer counts as usual, so that
    one odd day is not held against the next. A fault is not learned, unless the slot is new.
    Without `learns`, the reading is only compared.
    """
    slots = WEEK_SLOTS if weekly else DAY_SLOTS
    length = (WEEK if weekly else DAY) / slots
    slot = int(np.floor(pace.local / length))
    place = weekly * DAY_SLOTS + slot % slots
    median, latest = calendar[column, place, 0], calendar[column, place, 1]
    if not weekly:
        tag.scheduled = median
    if slot != tag.slot[weekly]:
        tag.slot[weekly], tag.slot_sum[weekly], tag.slot_readings[weekly] = slot, 0.0, 0
    if tag.slot_readings[weekly] < 0:
        return np.nan, np.nan
    tag.slot_sum[weekly] += value
    tag.slot_readings[weekly] += 1
    if pace.local + 1.5 * pace.interval < (slot + 1) * length:
        return np.nan, np.nan
    readings, tag.slot_readings[weekly] = tag.slot_readings[weekly], -1
    if 2 * readings * pace.interval < length:
        return np.nan, np.nan
    mean = tag.slot_sum[weekly] / readings
    if np.isnan(median):
        if learns:
            calendar[column, place, 0], calendar[column, place, 1] = latest, mean
        return np.nan, np.nan
    has_alarmed = tag.alarmed > max(pace.age - length, 0.0)
    if learns and (not has_alarmed or (tag.is_rebaselined and not tag.has_left)):
        calendar[column, place, 0] = max(min(median, latest), min(max(median, latest), mean))
        calendar[column, place, 1] = mean
    if has_alarmed and pace.age - tag.active > 1.5 * pace.interval:
        return np.nan, np.nan  # That fault is over, and has had its page.
    return mean, median if abs(mean - median) < abs(mean - latest) else latest
