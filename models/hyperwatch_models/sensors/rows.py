"""Writes a machine's row: the values that stand at its latest reading."""

import math

from hyperwatch_models.sensors import chains, places, rhythm
from hyperwatch_models.sensors.faults import SILENT, SOUND, is_at_rest, look_for_frozen, report_tag
from hyperwatch_models.sensors.state import MAX_TAGS, NONE
from hyperwatch_models.sensors.tags import is_in_doubt, is_stuck, may_rest, rest
from hyperwatch_models.signals.state import Record, Records
from hyperwatch_models.stream.kernel import Doubles, Ints, helper

SETPOINTS = 8
"""So many tags that have reported only once are held, or as many as have recurred. More are
taken for strays."""
GONE_ROWS = 10_000
"""A tag that has not reported for this many of its machine's rows is forgotten."""
SKEW = 60.0
"""Seconds by which the tags of one row may run ahead of it."""


@helper
def clock_of(machine: Record) -> float:
    a, b, c = machine.times[0], machine.times[1], machine.times[2]
    return float(max(min(a, b), min(max(a, b), c)))


@helper
def advance(machine: Record, time: float) -> None:
    times = machine.times
    times[0], times[1], times[2] = times[1], times[2], time


@helper
def put(cell: Record, name: int, about: Record, value: float, text: int, is_rate: bool) -> None:
    """A fraction is a measurement, not a mode."""
    cell.name, cell.value, cell.text, cell.is_rate = name, value, text, is_rate
    cell.is_mode = about.is_mode and not is_rate and (text != NONE or value % 1 == 0)


@helper
def write_row(
    fleet: Record,
    notices: Records,
    tags: Records,
    buckets: Ints,
    names: Records,
    cells: Records,
    scratch: Doubles,
    machine: Record,
    place: int,
) -> None:
    """Append the row to `cells`, and set aside or forget the tags that do not belong in it."""
    if not machine.fresh:
        return
    time = _median_time(tags, machine, scratch)
    advance(machine, time)
    rhythm.beat(machine.rhythm, time, fleet.events)
    machine.fresh, machine.rows, machine.due = 0, machine.rows + 1, 0
    look_for_frozen(fleet, notices, tags, machine, place, time)
    clock, new, at = clock_of(machine), 0, machine.tags.first
    while at != NONE:
        tag, at = tags[at], tags[at].after
        if not tag.fault and rhythm.is_overdue(tag.rhythm, clock, machine.rows):
            if fleet.by_exception or may_rest(tag) or is_at_rest(fleet, tags, machine):
                rest(tag, machine.rows)
            else:
                report_tag(fleet, notices, machine, tag, SILENT, clock - tag.rhythm.time)
        new += _is_unproven(fleet, tag, names[tag.name])
    is_crowd, at = new > max(machine.tags.count - new, SETPOINTS), machine.tags.first
    while at != NONE:
        own, tag, at = at, tags[at], tags[at].after
        about, age = names[tag.name], clock - tag.rhythm.time
        is_due = age <= fleet.hold or age <= 3 * tag.rhythm.interval or _lasts(fleet, tag, about)
        is_gone = machine.rows - tag.rhythm.step > GONE_ROWS
        is_state = tag.value in (0.0, 1.0) and not is_gone  # An alarm bit is seldom sent.
        is_current = tag.rhythm.time - time <= SKEW + tag.rhythm.interval and (is_due or is_state)
        is_unproven, tag.is_fresh = _is_unproven(fleet, tag, about), False
        if is_unproven and (is_crowd or not is_current):
            places.move(tags, machine, own)
        elif is_current:
            machine.due += is_due and tag.fault != SILENT
            if _is_fit(machine, tag):
                is_rate = not math.isnan(tag.total)
                put(cells[fleet.cells], tag.name, about, tag.value, tag.text, is_rate)
                fleet.cells += 1
        elif is_gone and (
            not tag.fault or machine.tags.count >= MAX_TAGS  # It stays while there is room.
        ):
            report_tag(fleet, notices, machine, tag, SOUND, 0.0)
            chains.release(tags, buckets, fleet.spare, machine.tags, own)
    places.trim_strays(fleet, tags, buckets, machine)


@helper
def _lasts(fleet: Record, tag: Record, about: Record) -> bool:
    """Whether its value stands until the next. A counter's rate does not."""
    has_value = tag.text != NONE or not math.isnan(tag.value)
    return bool(about.is_mode or (fleet.by_exception and has_value and math.isnan(tag.total)))


@helper
def _is_unproven(fleet: Record, tag: Record, about: Record) -> bool:
    """Whether it has reported only once, and that before this row."""
    is_single = tag.is_new and not tag.is_fresh and tag.fault == SOUND
    return bool(is_single and not _lasts(fleet, tag, about))


@helper
def _is_fit(machine: Record, tag: Record) -> bool:
    """Whether it has a value that a model may learn from."""
    if tag.fault or (machine.fault and is_stuck(tag, 0.5)):
        return False
    return (tag.text != NONE or not math.isnan(tag.value)) and not is_in_doubt(tag)


@helper
def _median_time(tags: Records, machine: Record, ordered: Doubles) -> float:
    """Of the readings since the last row. They come nearly in order, so insertion sorts them."""
    count, at = 0, machine.tags.first
    while at != NONE:
        tag, at = tags[at], tags[at].after
        if tag.is_fresh:
            rank, count = count, count + 1
            while rank and ordered[rank - 1] > tag.rhythm.time:
                ordered[rank], rank = ordered[rank - 1], rank - 1
            ordered[rank] = tag.rhythm.time
    return float(ordered[count // 2])
