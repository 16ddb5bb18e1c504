"""Finds frozen tags and silent machines, and writes a notice of each fault's start and end."""

import math

import numpy as np

from hyperwatch_models.sensors import rhythm
from hyperwatch_models.sensors.state import NONE, Fault, News
from hyperwatch_models.sensors.tags import FROZEN_READINGS, is_lively, is_stuck, may_rest
from hyperwatch_models.signals.state import Record, Records
from hyperwatch_models.stream.kernel import helper

# Numba would compile a kernel again for each plain integer that it is called with.
SOUND, SILENT, FROZEN, BAD_QUALITY = np.array(list(Fault), np.int64)
ROUND_SECONDS = 10.0
"""How often silent machines are looked for."""
ONSET_ROWS, ONSET_SECONDS = 3, 60.0
"""One moment lasts for so many readings, or seconds if that is more."""
BUSY_ROWS = 3
"""A tag that reports in one of every so many rows shows whether its machine runs."""
CROWD = 3
"""So many machines that go wrong at one moment have a common cause, even if they share no tag."""


@helper
def onset_of(interval: float) -> float:
    """Return the seconds that one moment lasts, at this pace of readings."""
    return max(ONSET_SECONDS, ONSET_ROWS * interval)


@helper
def tell(fleet: Record, notices: Records, news: News, machine: int, name: int) -> Record:
    """Return a new notice."""
    notice = notices[fleet.notices]
    fleet.notices += 1
    notice.news, notice.machine, notice.name = news.value, machine, name
    notice.since, notice.interval, notice.value, notice.text = 0.0, 0.0, math.nan, NONE
    return notice


@helper
def report_tag(
    fleet: Record, notices: Records, machine: Record, tag: Record, fault: int, since: float
) -> None:
    """End the fault that stands on a tag, and start one that began `since` ago."""
    if fault == tag.fault:
        return
    if tag.fault:
        tell(fleet, notices, News.ENDED, tag.machine, tag.name).fault = tag.fault
    if fault:
        notice = tell(fleet, notices, News.STARTED, tag.machine, tag.name)
        notice.fault, notice.since = fault, since
        notice.interval = tag.rhythm.interval or machine.rhythm.interval
        if fault != SILENT:
            notice.value, notice.text = tag.value, tag.text
    tag.fault = fault


@helper
def report_machine(
    fleet: Record,
    notices: Records,
    tags: Records,
    machine: Record,
    place: int,
    fault: int,
    since: float,
) -> None:
    """Likewise for all of its tags at once."""
    if fault == machine.fault:
        return
    if machine.fault:
        tell(fleet, notices, News.ENDED, place, machine.reported).fault = machine.fault
    name = tags[machine.tags.first].name if machine.tags.count == 1 else machine.kind
    if fault:
        notice = tell(fleet, notices, News.STARTED, place, name)
        notice.fault, notice.since, notice.interval = fault, since, machine.rhythm.interval
    machine.fault, machine.reported = fault, name


@helper
def look_for_frozen(
    fleet: Record, notices: Records, tags: Records, machine: Record, place: int, time: float
) -> None:
    """Report each frozen tag, or the machine if all its lively tags have stuck together."""
    latest, sticking, is_together, at = -math.inf, 0, True, machine.tags.first
    while at != NONE:
        tag, at = tags[at], tags[at].after
        sticking += is_stuck(tag, 0.5)
        is_together &= tag.repeats >= FROZEN_READINGS // 2 or not is_lively(tag)
        if is_stuck(tag, 1.0):
            latest = max(latest, tag.changed_at)
            is_together &= tag.fault == SOUND
    is_any = latest > -math.inf
    fault = FROZEN if is_any and is_together and sticking > 1 else SOUND
    report_machine(fleet, notices, tags, machine, place, fault, time - latest)
    at = machine.tags.first if is_any and not fault else NONE
    while at != NONE:
        tag, at = tags[at], tags[at].after
        fault = FROZEN if tag.fault == SOUND and is_stuck(tag, 1.0) else tag.fault
        report_tag(fleet, notices, machine, tag, fault, time - tag.changed_at)


@helper
def make_round(
    fleet: Record, notices: Records, tags: Records, machines: Records, clock: float
) -> None:
    """Look for machines that have stopped while others go on, at a bounded cost an event."""
    if abs(clock - fleet.round_time) < ROUND_SECONDS:
        return
    if 4 * (fleet.events - fleet.round_events) < fleet.again.count:
        return
    fleet.round_time, fleet.round_events = clock, fleet.events
    first = fleet.again.first
    while first != NONE and not _has_stopped(fleet, tags, machines[first], clock):
        first = machines[first].after
    if first == NONE:
        return
    # One shows that the feed goes on. A crowd that stopped with it need not wait its turn.
    began, crowd, at = machines[first].rhythm, 0, fleet.again.first
    while at != NONE:
        crowd, at = (
            crowd + _stopped_with(fleet, tags, machines[at], clock, began),
            machines[at].after,
        )
    for of_crowd in range(1 + (crowd >= CROWD)):
        at = fleet.again.first
        while at != NONE:
            machine = machines[at]
            is_silent = _has_stopped(fleet, tags, machine, clock)
            is_silent |= of_crowd > 0 and _stopped_with(fleet, tags, machine, clock, began)
            fault = SILENT if is_silent else machine.fault
            report_machine(fleet, notices, tags, machine, at, fault, clock - machine.rhythm.time)
            at = machine.after


@helper
def is_at_rest(fleet: Record, tags: Records, machine: Record) -> bool:
    """Whether a machine may have nothing to report: a busy tag rests at 0, or none has a value."""
    is_empty, at = True, machine.tags.first
    while at != NONE:
        tag, at = tags[at], tags[at].after
        is_busy = is_lively(tag) and tag.rhythm.steps <= BUSY_ROWS
        is_busy &= not (tag.is_fresh and machine.fresh)  # No model has seen that reading yet.
        if is_busy and tag.value == 0 and (fleet.by_exception or may_rest(tag)):
            return True
        is_empty &= tag.fault == SOUND and tag.text == NONE and math.isnan(tag.value)
    return is_empty and bool(fleet.by_exception)


@helper
def _has_stopped(fleet: Record, tags: Records, machine: Record, clock: float) -> bool:
    is_overdue = machine.fault != SILENT and rhythm.is_overdue(machine.rhythm, clock, fleet.events)
    return is_overdue and not is_at_rest(fleet, tags, machine)


@helper
def _stopped_with(
    fleet: Record, tags: Records, machine: Record, clock: float, other: Record
) -> bool:
    is_late = machine.fault != SILENT and rhythm.is_late(machine.rhythm, clock)
    is_near = is_late and abs(machine.rhythm.time - other.time) <= onset_of(other.interval)
    return is_near and not is_at_rest(fleet, tags, machine)
