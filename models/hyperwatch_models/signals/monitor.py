"""Judges one machine's rows, and learns from each after it has been judged.

1. Each tag gives a dozen signals: its level and changes, and its distance from what the other tags,
   its peers and the calendar suggest.
2. Each signal is measured against its own usual range.
3. A tag's evidence is the weighted sum over its signals. A fault shows in many of them, while one
   or another explains what is ordinary.
4. The evidence gives the log odds of an incident.
"""

from typing import Any

import numpy as np

from hyperwatch_models.signals import bands, evidence, excursions, ranges, relations
from hyperwatch_models.signals.batch import Batch, Judged, Run, Scratch
from hyperwatch_models.signals.pace import advance, ends_block, has_just_resumed
from hyperwatch_models.signals.row import COMPARED, Row
from hyperwatch_models.signals.state import (
    BY_DAY,
    BY_WEEK,
    COUNT,
    DRIFT,
    LEVEL,
    PEERS_AVERAGE,
    RELATION,
    STEP,
    VARIANCE,
    Memory,
    Record,
    Records,
    Shape,
)
from hyperwatch_models.signals.weights import Weights
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, bare_kernel, helper

_SHOWN_BY = STEP, LEVEL, VARIANCE, VARIANCE, RELATION, PEERS_AVERAGE, BY_DAY
"""The signal for each `Shape`."""
LARGEST = 1e30
"""Readings are cut off here, so that their peaks fit 32 bits and their squares 64."""
VOUCHES = 10
"""A range that was learned in some time holds against a fault for this many times as long."""
LEAST_TRUST = 0.02
"""The weight that the relations give a row that breaks them."""

_VARIANCES = Shape.ADDED_VARIANCE.value, Shape.LOST_VARIANCE.value


def judge(
    memory: Memory,
    settings: Records,
    run: Run,
    batch: Batch,
    out: Judged,
    scratch: Scratch,
    weights: Weights,
    accept_after: float,
) -> None:
    """Judge a run's rows into `out`, and learn from them.

    `settings` has a `row.SETTING` for each tag. A fault is rebaselined once it has lasted
    `accept_after` seconds.
    """
    arguments: tuple[Any, ...] = *vars(memory).values(), settings, *run, *batch, *out, *scratch
    _judge(weights.packed, accept_after, *arguments)


@bare_kernel
def _judge(
    weights: Records,
    accept_after: float,
    pace_of: Records,
    tags: Records,
    signals: Records,
    sides: Records,
    calendar: Floats,
    covariance: Doubles,
    precision: Doubles,
    settings: Records,
    rows: Ints,
    columns: Ints,
    compared: Doubles,
    peer_columns: Ints,
    resumes: bool,
    times: Doubles,
    local_times: Doubles,
    table: Doubles,
    peer_rows: Ints,
    is_foreign: Flags,
    scores: Doubles,
    paces: Doubles,
    starts: Ints,
    cells: Doubles,
    deviations: Floats,
    expected: Floats,
    found: Ints,
    readings: Records,
    now: Records,
    values: Doubles,
    peers: Doubles,
    related: Doubles,
    derived: Doubles,
    work: Doubles,
) -> None:
    """Takes the parts of `judge`'s arguments one by one, which numba does far faster."""
    pace, width = pace_of[0], len(tags)
    for i in rows:
        for j in range(width):
            value = cells[starts[i] + j] = table[i, columns[j]] if columns[j] >= 0 else np.nan
            values[j] = np.copysign(LARGEST, value) if abs(value) > LARGEST else value
            for k in range(2):
                column = peer_columns[j]
                peers[j, k] = compared[peer_rows[i], column, k] if column >= 0 else np.nan
        row = Row(
            pace,
            tags,
            signals,
            sides,
            calendar,
            covariance,
            precision,
            settings,
            now,
            values,
            related,
            derived,
            work,
        )
        is_in_order = advance(pace, times[i], local_times[i])
        pace.has_gap |= resumes and i == rows[0]
        paces[i, 0], paces[i, 1] = pace.age, pace.interval
        _begin(row)
        if is_in_order:
            evidence.derive(row, peers, is_foreign[i])
        moving = _moving(row)
        evidence.measure(row, peers)
        evidence.excuse(row)
        evidence.blame(row)
        for j in range(width):
            if now[j].is_judged:
                reading, cell = readings[found[0]], starts[i] + j
                reading.row, reading.tag = i, j
                is_reported = _weigh(row, j, reading, weights[0], moving, accept_after)
                found[0] += is_reported
                expected[cell, 0], expected[cell, 1] = bands.expected(row, j, is_reported)
                deviations[cell] = min(max(reading.deviation, -LARGEST), LARGEST)
                if not scores[i] >= reading.score:
                    scores[i] = reading.score
        if is_in_order:
            _learn(row)


@helper
def _begin(row: Row) -> None:
    """Forget the row before."""
    for j in range(len(row.tags)):
        now = row.now[j]
        now.expected = row.tags[j].short
        now.compared = now.by_peers = now.by_relation = now.slot_usual[0] = now.slot_usual[1] = (
            np.nan
        )
        for k in range(COUNT):
            row.derived[j, k] = row.values[j] if k == LEVEL else np.nan


@helper
def _moving(row: Row) -> int:
    """Count the tags that have a reading, less those that have never changed."""
    count = 0
    for j in range(len(row.tags)):
        count += row.tags[j].changes > 0 and not np.isnan(row.values[j])
    return max(count, 1)


@helper
def _weigh(
    row: Row, j: int, reading: Record, weights: Record, moving: int, accept_after: float
) -> bool:
    """Score a tag and follow its excursion. Return whether its reading is worth reporting."""
    pace, tag, now, setting = row.pace, row.tags[j], row.now[j], row.settings[j]
    unit = ranges.scale(row.sides[j, STEP, 0], row.sides[j, STEP, 1], 0.0, tag.floor) / 3
    total = 0.0
    for k in range(COUNT):
        total += weights.signals[k] * now.evidence[k]
    if setting.is_input:
        total = 0.0
    score = excursions.log_odds(weights, pace, tag, total, now.experience, moving)
    alarms = total > 0 and score > excursions.ALARMING
    can_vouch = not tag.is_alarming or pace.age < max(VOUCHES * tag.began, 3 * accept_after)
    stands = (alarms or tag.is_alarming) and can_vouch and _hold(row, j, alarms)
    if total:
        excursions.name(tag, score, now.excess, row.signals[j, VARIANCE].centre)
    reading.recurrence = np.log1p(tag.pages)
    was_rebaselined, reading.first = tag.is_rebaselined, not tag.is_notable
    excursions.follow(pace, tag, score if total else -np.inf, stands, accept_after)
    tag.is_notable = now.evidence.sum() > excursions.SOME_EVIDENCE
    if tag.is_rebaselined and not was_rebaselined:
        pace.rebaselinings += 1
        _rebaseline(row, j)
    far = abs(row.values[j] - tag.home)
    if tag.is_out and far > min(6 * unit, 12 * max(tag.home_jitter, tag.floor)):
        tag.farthest = max(tag.farthest, far)
    reading.deviation = (row.values[j] - now.expected) / unit if tag.readings > 1 else 0.0
    is_confirmed = _is_confirmed(row, j, reading)
    if total or stands or is_confirmed:
        if alarms or stands or not is_confirmed:
            reading.observed, reading.usual = _observed_and_usual(row, j)
            reading.shape = tag.shape
        change = reading.observed - reading.usual
        reading.score, reading.deviation, reading.size = score, change / unit, abs(change)
        reading.is_confirmed = is_confirmed
        reading.ordinary = _ordinary(row, j, reading.shape, change)
        is_further = abs(reading.observed - tag.long) > unit
        if tag.is_rebaselined and reading.shape == Shape.STEP.value and is_further:
            reading.usual = tag.long
        reading.stands, reading.is_rebaselined = stands, tag.is_rebaselined
        reading.experience, reading.tags = now.experience, np.log(moving)
        reading.resumed = has_just_resumed(pace)
        for k in range(COUNT):
            reading.evidence[k] = now.evidence[k]
        if setting.direction * change >= 0 or reading.shape in _VARIANCES:
            return True
    # So that ordinary rows have an order too.
    reading.score = excursions.log_odds(weights, pace, tag, 0.0, now.experience, moving)
    reading.score += now.closeness - 1
    return False


@helper
def _ordinary(row: Row, j: int, shape: int, change: float) -> float:
    """Return how far the signal that shows an excursion of this shape usually goes that way."""
    k, below = _SHOWN_BY[shape], int(change < 0)
    if k == BY_DAY and row.now[j].excess[BY_WEEK] > row.now[j].excess[BY_DAY]:
        k = BY_WEEK
    reach = row.sides[j, k, below].bound - (1 - 2 * below) * row.signals[j, k].centre
    return float(max(reach, 0.0)) if ranges.is_warm(row.signals[j, k]) else 0.0


@helper
def _is_confirmed(row: Row, j: int, reading: Record) -> bool:
    """Tell whether a tag does what was judged anomalous, and if so describe its reading as that."""
    tag, setting, value, expected = row.tags[j], row.settings[j], row.values[j], row.now[j].expected
    if value - expected >= setting.rise or expected - value >= setting.fall:
        reading.shape, reading.observed, reading.usual = Shape.STEP.value, value, expected
    elif tag.short >= setting.high or tag.short <= setting.low:
        centre = row.signals[j, LEVEL].centre
        reading.shape, reading.observed, reading.usual = Shape.DRIFT.value, tag.short, centre
    elif tag.jitter <= setting.calm:
        usual = row.signals[j, VARIANCE].centre
        reading.shape, reading.observed, reading.usual = (
            Shape.LOST_VARIANCE.value,
            tag.jitter,
            usual,
        )
    elif not _has_confirmed_gap(row, j, reading):
        return False
    return not setting.is_input


@helper
def _has_confirmed_gap(row: Row, j: int, reading: Record) -> bool:
    """The same, against the other tags, the peers or the calendar. One noisy reading is too few."""
    tag, now, gaps = row.tags[j], row.now[j], row.settings[j].gaps
    weekly = int(np.isnan(now.slot_usual[0]))
    observed = row.values[j], now.compared, now.slot_mean[weekly]
    usual = now.by_relation, now.by_peers, now.slot_usual[weekly]
    lately = tag.residual_average, tag.peers_average, observed[2] - usual[2]
    for k in range(len(COMPARED)):
        gap = observed[k] - usual[k]
        least = gaps[k, int(gap < 0)]
        if abs(gap) >= least and np.sign(gap) * lately[k] >= least:
            reading.shape, reading.observed, reading.usual = COMPARED[k], observed[k], usual[k]
            return True
    return False


@helper
def _hold(row: Row, j: int, alarms: bool) -> bool:
    """Keep a fault out of the ranges that it is far beyond. Return whether it lasts.

    A tag whose level has left its range has recovered when that is back, whatever else lingers.
    """
    tag, stands = row.tags[j], False
    tag.has_left |= alarms and (row.sides[j, LEVEL, 0].stands or row.sides[j, LEVEL, 1].stands)
    is_of_variance = excursions.is_of_variance(tag)
    for k in range(COUNT):
        if k == VARIANCE:
            lasts = is_of_variance or tag.is_rebaselined
        else:
            lasts = k in (LEVEL, DRIFT) or (k > LEVEL and not tag.has_left)
        for which in range(2):
            side = row.sides[j, k, which]
            if side.stands and (alarms or (lasts and ranges.is_held(row.pace, side))):
                side.is_fault = True
                side.held_at = row.pace.age if k >= LEVEL else -np.inf
                stands |= lasts
    return stands


@helper
def _rebaseline(row: Row, j: int) -> None:
    """Allow what a lasting fault has reached, so that only a further one gives evidence."""
    for k in range(COUNT):
        for which in range(2):
            side = row.sides[j, k, which]
            if ranges.is_held(row.pace, side):
                side.allowance = max(side.allowance, side.block_peak)


@helper
def _observed_and_usual(row: Row, j: int) -> tuple[float, float]:
    """Return the two numbers that best show a tag's excursion."""
    tag, now = row.tags[j], row.now[j]
    observed, usual = row.values[j], np.nan
    if excursions.is_of_variance(tag):
        return tag.jitter, row.signals[j, VARIANCE].centre
    if (
        tag.shape == Shape.STEP.value
        and abs(observed - tag.home) < abs(observed - now.expected) / 2
    ):
        usual = now.expected
    elif tag.shape == Shape.DRIFT.value:
        observed, usual = tag.short, row.signals[j, LEVEL].centre
    elif tag.shape == Shape.RELATION.value:
        usual = now.by_relation
    elif tag.shape == Shape.PEERS.value and not np.isnan(now.by_peers):
        if not ranges.is_warm(row.signals[j, LEVEL]):
            return now.compared, now.by_peers
        observed, usual = now.compared, now.by_peers
    elif tag.shape == Shape.SCHEDULE.value:
        weekly = int(now.excess[BY_WEEK] > now.excess[BY_DAY])
        if not np.isnan(now.slot_usual[weekly]):
            observed, usual = now.slot_mean[weekly], now.slot_usual[weekly]
    return observed, min(max(tag.home if np.isnan(usual) else usual, tag.lowest), tag.highest)


@helper
def _learn(row: Row) -> None:
    pace, doubt, trust = row.pace, 0.0, 1.0
    is_block_over = ends_block(pace)
    for j in range(len(row.tags)):
        tag = row.tags[j]
        for k in range(COUNT):
            signal, upper, lower = row.signals[j, k], row.sides[j, k, 0], row.sides[j, k, 1]
            if not np.isnan(row.derived[j, k]):
                ranges.learn(pace, signal, upper, lower, row.derived[j, k])
            if is_block_over:
                ranges.end_block(pace, signal, upper, lower)
        if is_block_over and tag.is_rebaselined:
            _rebaseline(row, j)
        if np.isnan(row.values[j]):
            continue
        tag.lowest, tag.highest = min(tag.lowest, row.values[j]), max(tag.highest, row.values[j])
        if not (row.settings[j].is_input or np.isnan(row.related[j])):
            excess = row.now[j].excess
            doubt = max(doubt, 2 * excess[LEVEL] - 2, 4 * excess[RELATION])
        is_broken = row.sides[j, RELATION, 0].stands or row.sides[j, RELATION, 1].stands
        if is_broken and tag.is_alarming and not tag.is_rebaselined:
            trust = LEAST_TRUST
    trust = min(trust, np.exp(-doubt))
    relations.learn(pace, row.tags, row.covariance, row.related, trust, row.work)
    relations.refit(row)
