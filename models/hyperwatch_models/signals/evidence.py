"""From a row's readings to each tag's evidence: its signals, their excess, and the blame."""

import numpy as np

from hyperwatch_models.signals import averages, calendar, excursions, ranges, relations
from hyperwatch_models.signals.excursions import RETURNED
from hyperwatch_models.signals.pace import quiet, window
from hyperwatch_models.signals.row import Row
from hyperwatch_models.signals.state import (
    BY_DAY,
    CHANGE,
    COUNT,
    DRIFT,
    HOUR,
    LEVEL,
    PEERS,
    PEERS_AVERAGE,
    RELATION,
    RELATION_STEP,
    SHIFT,
    STEP,
    VARIANCE,
    Record,
    Shape,
)
from hyperwatch_models.stream.kernel import Doubles, helper

LEAST_UNIT, RECURRENCE = 0.2, 0.05
"""An excess counts in units of the first, plus the signal's wander, plus the second for each
earlier peak that came halfway as far."""
LEAST_VARIANCE = 0.3
"""A smaller share of its jitter is no change in a tag's variance."""
LIVELY = 10.0
"""A tag whose jitter is so many times its resolution does not repeat itself by chance."""
INPUT_JUMP = 5.0
"""An input has moved if it changes by so many times its jitter, or leaves its range."""
FAR_INPUT = np.log(3)
"""An input with this excess is too far out for the relations to say what follows from it."""


@helper
def derive(row: Row, peers: Doubles, is_foreign: bool) -> None:
    """Take in readings that have come in order, and work out their signals."""
    pace = row.pace
    for j in range(len(row.tags)):
        tag, now, value = row.tags[j], row.now[j], row.values[j]
        row.related[j] = value
        if np.isnan(value):
            continue
        if pace.has_gap and tag.is_out:
            tag.jitter = tag.home_jitter
        elif tag.repeats and not pace.has_gap and pace.age - tag.heard > quiet(pace):
            tag.jitter = row.signals[j, VARIANCE].centre  # It froze, and was left out till now.
        now.compared, now.by_peers = tag.last, tag.last - peers[j, 0]
        excursions.stay_home(tag)
        if abs(value - tag.home) < RETURNED * tag.farthest:
            _come_back(row, j)
            now.expected, now.by_peers = tag.home, np.nan  # The peers speak of the row before.
        centre = row.signals[j, LEVEL].centre if tag.readings else value
        averages.follow(pace, tag, value, row.derived, j)
        averages.set_floor(tag, centre, row.settings[j].deadband)
        if _would_mislead(row, j):
            row.related[j] = np.nan
        for weekly in range(2):
            mean, usual = calendar.compare(
                pace, tag, value, row.calendar, j, weekly, not is_foreign
            )
            now.slot_mean[weekly], now.slot_usual[weekly] = mean, usual
            row.derived[j, BY_DAY + weekly] = mean - usual
    relations.find_residuals(row.tags, row.precision, row.related, row.work[0])
    for j in range(len(row.tags)):
        tag = row.tags[j]
        if np.isnan(row.values[j]):
            continue
        rate, is_settled = averages.short_rate(pace, tag), tag.run > averages.SHORT_ROWS
        if np.isnan(row.related[j]):
            tag.residual_average = 0.0
        if not np.isnan(tag.residual):
            if row.values[j] == (tag.lowest if tag.residual > 0 else tag.highest):
                tag.residual = 0.0  # The others ask for less flow than none, or more than "on".
            before = _released(row, j, RELATION, tag.residual_average, tag.residual)
            tag.residual_average = before + rate * (tag.residual - before)
            row.now[j].by_relation = row.values[j] - tag.residual
            if is_settled:
                row.derived[j, RELATION] = tag.residual_average
                row.derived[j, RELATION_STEP] = tag.residual - before
        off = peers[j, 0]
        if not np.isnan(row.now[j].by_peers) and np.isnan(peers[j, 1]):
            before = _released(row, j, PEERS_AVERAGE, tag.peers_average, off)
            tag.peers_average = before + rate * (off - before)
            if is_settled:
                row.derived[j, PEERS], row.derived[j, PEERS_AVERAGE] = off, tag.peers_average


@helper
def _would_mislead(row: Row, j: int) -> bool:
    """Whether a tag is plainly at fault, or lively and stuck. Zero means stopped, and is true."""
    tag, stands = row.tags[j], False
    for k in (LEVEL, DRIFT):
        stands |= row.sides[j, k, 0].stands or row.sides[j, k, 1].stands
    is_stuck = tag.repeats > 1 and tag.last != 0 and tag.jitter > LIVELY * tag.least_change
    return bool(is_stuck or (tag.is_alarming and stands))


@helper
def _released(row: Row, j: int, k: int, average: float, residual: float) -> float:
    """Return the average of residuals, or 0 if it is far out and this one shows that to be over."""
    stands = row.sides[j, k, 0].stands or row.sides[j, k, 1].stands
    return 0.0 if stands and abs(residual) < RETURNED * abs(average) else average


@helper
def _come_back(row: Row, j: int) -> None:
    """End a far excursion. Its way back is remembered as if it had been seen, for it may recur."""
    tag = row.tags[j]
    out = int(tag.last < tag.home)
    for k in range(LEVEL):
        there = row.sides[j, k, out]
        peak = min(max(there.block_peak, there.peaks[0]), tag.farthest)
        ranges.raise_peak(row.pace, row.sides[j, k, 1 - out], peak)
    averages.come_back(tag, row.values[j])
    if tag.shape == Shape.STEP.value:  # The rest of the slots says nothing new.
        for weekly in range(2):
            tag.slot_readings[weekly] = -1
            for side in range(2):
                row.sides[j, BY_DAY + weekly, side].stands = False


@helper
def measure(row: Row, peers: Doubles) -> None:
    """Measure each signal against its range. A tag that has none yet is judged by its peers'."""
    pace = row.pace
    for j in range(len(row.tags)):
        now, level = row.now[j], row.signals[j, LEVEL]
        now.is_judged = not np.isnan(row.values[j]) and ranges.is_warm(level)
        now.experience, now.closeness = excursions.experience_of(level.crossings), 1.0
        for k in range(COUNT):
            now.excess[k] = now.evidence[k] = 0.0
            signal, value = row.signals[j, k], row.derived[j, k]
            upper, lower = row.sides[j, k, 0], row.sides[j, k, 1]
            if np.isnan(value) or not ranges.is_warm(signal):
                # The calendar speaks only at the end of a slot.
                lasts = HOUR + pace.interval if k >= BY_DAY else 0.0
                upper.stands &= pace.age - upper.beyond_at <= lasts
                lower.stands &= pace.age - lower.beyond_at <= lasts
                continue
            floor = max(row.tags[j].floor, LEAST_VARIANCE * signal.centre * (k == VARIANCE))
            if k == RELATION:  # The ridge alone leaves a residual.
                floor = max(floor, 3 * relations.RIDGE * row.tags[j].fitted_deviation)
            below = int(value <= signal.centre)  # A branch on this would be guessed wrong often.
            side, other, sign = row.sides[j, k, below], row.sides[j, k, 1 - below], 1 - 2 * below
            other.stands = False
            if k == DRIFT:  # It is over when the tag is back, long before the average is.
                value = sign * min(sign * value, sign * row.tags[j].short)
            if k == VARIANCE and value < -lower.bound:
                ratio = _lost_variance(row, j, floor)
            else:
                ratio = ranges.ratio(
                    pace, signal, side, other, sign * value, sign * signal.centre, floor
                )
            if k < LEVEL and _is_on_its_way_back(row.tags[j], k, sign):
                continue
            if ratio > 1 or k == LEVEL:
                scale = ranges.scale(side, other, sign * signal.centre, floor)
                if ratio > 1:
                    now.excess[k] = np.log(ratio)
                    halfway = max(side.bound, sign * value - (ratio - 1) * scale / 2)
                    precedents = ranges.peaks_above(side, halfway)
                    now.evidence[k] = _evidence(now.excess[k], signal.wander / scale, precedents)
                else:
                    now.closeness = min(abs(value - signal.centre) / scale, 1.0)
        for k in (RELATION, PEERS):  # What these explain need not have been seen often.
            if now.excess[k]:
                crossings = row.signals[j, k].crossings
                now.experience = max(now.experience, excursions.experience_of(crossings))
        if not now.is_judged and not np.isnan(peers[j, 1]):
            now.is_judged, now.experience, now.closeness = True, 0.0, min(peers[j, 1], 1.0)
            now.compared, now.by_peers = row.values[j], row.values[j] - peers[j, 0]
            for k in (PEERS, PEERS_AVERAGE):
                now.excess[k] = np.log(max(peers[j, 1], 1.0))
                now.evidence[k] = _evidence(now.excess[k], 0.0, 0)


@helper
def _lost_variance(row: Row, j: int, floor: float) -> float:
    """Return the ratio of a jitter below its range. That ends at 0, so compare the variances."""
    signal, upper, lower = (
        row.signals[j, VARIANCE],
        row.sides[j, VARIANCE, 0],
        row.sides[j, VARIANCE, 1],
    )
    jitter = row.tags[j].jitter + row.tags[j].floor / 4
    scale = ranges.scale(lower, upper, -signal.centre, floor)
    further = lower.bound + ((lower.bound / jitter) ** 2 - 1) * scale
    if ranges.ratio(row.pace, signal, lower, upper, further, -signal.centre, floor) <= 1:
        return 1.0
    return float((max(lower.bound, lower.allowance) / jitter) ** 2)


@helper
def _is_on_its_way_back(tag: Record, k: int, sign: int) -> bool:
    """Whether a move takes a tag that has left its range towards its home.

    Or, for a tag that was never at fault itself, whether it mends a relation that another broke.
    """
    if k == RELATION_STEP:
        return bool(not tag.is_out and abs(tag.residual) < abs(tag.residual_average))
    return bool(
        tag.has_left and not excursions.is_of_variance(tag) and sign * (tag.home - tag.last) > 0
    )


@helper
def _evidence(excess: float, wander: float, precedents: int) -> float:
    """Return next to nothing for what noise can give, and from there on ever less for ever more.

    A signal that wanders over its range, by this share a block, is expected to leave it too.
    """
    return float(
        np.log1p((excess / (LEAST_UNIT + min(wander, 1.0) + RECURRENCE * precedents)) ** 3)
    )


@helper
def excuse(row: Row) -> None:
    """For a while after an input has moved, take whatever follows as a new baseline.

    The relations still judge, unless the input has gone where they have never seen it.
    """
    pace = row.pace
    for j in range(len(row.tags)):
        if not row.settings[j].is_input:
            continue
        tag, excess = row.tags[j], row.now[j].excess
        has_jumped = abs(row.derived[j, CHANGE]) > max(INPUT_JUMP * tag.jitter, tag.floor / 2)
        if has_jumped or max(excess[LEVEL], excess[STEP], excess[SHIFT]) > excursions.PLAIN:
            rows = window(pace, averages.LONG_ROWS, averages.LONG_SECONDS)
            pace.excused_until = pace.age + 2 * rows * pace.interval
            if excess[LEVEL] > FAR_INPUT or tag.changes <= averages.KNOWN_CHANGES:
                pace.unrelated_until = pace.excused_until
    if pace.age >= pace.excused_until:
        return
    is_unrelated = pace.age < pace.unrelated_until
    if is_unrelated:
        pace.refit_at = min(pace.refit_at, pace.rows + averages.SHORT_ROWS)
    for j in range(len(row.tags)):
        now = row.now[j]
        for k in range(COUNT):
            is_excused = is_unrelated or k not in (RELATION, RELATION_STEP)
            if now.excess[k] and is_excused and not row.tags[j].is_alarming:
                now.excess[k] = now.evidence[k] = 0.0
                value = row.derived[j, k]
                sign = 1 if value > row.signals[j, k].centre else -1
                row.sides[j, k, int(sign < 0)].allowance = sign * value


@helper
def blame(row: Row) -> None:
    """Move the evidence of each broken relation to the tag that broke it."""
    tags, moves, is_broken = row.tags, row.work[0], False
    for j in range(len(tags)):
        tag, now = tags[j], row.now[j]
        is_broken |= now.excess[RELATION] + now.excess[RELATION_STEP] > 0
        usual = tag.home if np.isnan(tag.scheduled) else (tag.home + tag.scheduled) / 2
        moves[j] = row.values[j] - (row.signals[j, LEVEL].centre if now.excess[DRIFT] else usual)
    if not is_broken:
        return
    culprits = row.work[1]
    for j in range(len(tags)):
        now = row.now[j]
        is_broken = now.excess[RELATION] + now.excess[RELATION_STEP] > 0
        culprits[j] = relations.culprit(row, moves, j) if is_broken else j
    for j in range(len(tags)):
        culprit, now = int(culprits[j]), row.now[j]
        if culprit == j or (culprit >= 0 and culprits[culprit] != culprit):
            continue
        other = row.now[culprit]
        for k in (RELATION_STEP, RELATION):
            if culprit >= 0 and now.excess[k] > other.excess[k]:
                other.excess[k], other.evidence[k] = now.excess[k], now.evidence[k]
                other.by_relation = row.values[culprit] - moves[culprit]
            now.excess[k] = now.evidence[k] = 0.0
