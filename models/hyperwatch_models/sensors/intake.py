"""Takes in events, one by one, until one of them calls for names: of a class, a mode or a fault."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.sensors import chains, places, rhythm
from hyperwatch_models.sensors.faults import (
    BAD_QUALITY,
    FROZEN,
    SILENT,
    SOUND,
    make_round,
    report_machine,
    report_tag,
    tell,
)
from hyperwatch_models.sensors.rows import advance, clock_of, put, write_row
from hyperwatch_models.sensors.state import CLEARED, MAX_TAGS, NONE, News
from hyperwatch_models.sensors.tags import count, counts_up, measure
from hyperwatch_models.signals.state import Record, Records
from hyperwatch_models.stream.kernel import Doubles, Flags, Ints, bare_kernel, helper

SETTLED_ROWS = 16
"""By then a machine that reports by exception has shown nearly all of its tags."""


class Readings(NamedTuple):
    """A batch of events, with its tags in the order of their names."""

    machines: Ints
    times: Doubles
    clocks: Doubles
    """The source's, at each event."""
    ends_row: Flags
    """Whether the event is known to be the last of its machine's scan."""
    names: Ints
    numbers: Doubles
    """Shape (events, tags)."""
    texts: NDArray[np.int32]
    """Likewise. A text counts where there is no number, and `bad(text)` is a quality."""


def bad(texts: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return qualities as `Readings.texts` has them. `NONE` stays."""
    return -2 - texts


@bare_kernel
def take(
    fleets: Records,
    notices: Records,
    tags: Records,
    buckets: Ints,
    machines: Records,
    names: Records,
    cells: Records,
    scratch: Doubles,
    columns: Ints,
    labels: Ints,
    readings: Readings,
    event: int,
    resumes: bool,
) -> tuple[int, int]:
    """Go on at an event. Return how many have then been taken, and `NONE` or a row's first cell.

    It stops after an event that leaves notices, and before one for which the tags lack room. It
    also stops at a row whose class or mode has to be named: that event is then the one to resume.
    `labels` gets the class and the mode of each event's row. `scratch` has room for a machine's
    tags, and `columns` for the batch's.
    """
    fleet = fleets[0]
    while event < len(readings.machines) and fleet.notices == 0:
        place, time = readings.machines[event], readings.times[event]
        machine, first = machines[place], fleet.cells
        if not resumes:
            if fleet.spare.count < len(columns):
                break
            fleet.events += 1
            places.hear(fleet, machines, place, time)
            present = 0
            for column in range(len(columns)):
                columns[present] = column
                has_number = math.isfinite(readings.numbers[event, column])
                present += has_number or readings.texts[event, column] != NONE
            if present:
                own = readings, event, columns[:present]
                _take(fleet, notices, tags, buckets, names, cells, scratch, machine, *own)
            if _needs_names(machine, cells, first, fleet.cells, event):
                return event, first
        labels[event, 0], labels[event, 1] = machine.class_name, machine.mode
        places.evict(fleet, notices, tags, buckets, machines)
        make_round(fleet, notices, tags, machines, readings.clocks[event])
        event, resumes = event + 1, False
    return event, NONE


@helper
def _take(
    fleet: Record,
    notices: Records,
    tags: Records,
    buckets: Ints,
    names: Records,
    cells: Records,
    scratch: Doubles,
    machine: Record,
    readings: Readings,
    event: int,
    columns: Ints,
) -> None:
    """Take in one event's readings, and write the row that they complete, if any."""
    place, time, first = readings.machines[event], readings.times[event], fleet.cells
    if machine.fault == SILENT or rhythm.is_late(machine.rhythm, time):
        machine.rhythm.step = fleet.events  # Its first row may be yet to come.
    if machine.fault == SILENT:
        report_machine(fleet, notices, tags, machine, place, SOUND, 0.0)
    machine.is_wide |= len(columns) > 1
    at = chains.find(tags, buckets, place, readings.names[columns[0]])
    is_known = at != NONE and not tags[at].is_stray
    if is_known and time < min(tags[at].rhythm.time, clock_of(machine)):
        # A clock that was put back is followed, after a second reading bears it out.
        advance(machine, time)
        _write_late(fleet, tags, buckets, names, cells, readings, event, columns)
        return
    # A tag that reports again begins the next row, so the last is as complete as it will get.
    if is_known and tags[at].is_fresh and not machine.is_wide:
        write_row(fleet, notices, tags, buckets, names, cells, scratch, machine, place)
    for column in columns:
        name = readings.names[column]
        at = chains.find(tags, buckets, place, name)
        if at != NONE and not tags[at].is_stray:
            tags[at].is_new = False
        else:
            at = _admit(fleet, notices, tags, buckets, machine, place, name, names[name], at, time)
        if at != NONE:
            value, text = readings.numbers[event, column], readings.texts[event, column]
            _read(fleet, notices, machine, tags[at], names[name], time, value, text)
    if machine.is_wide or machine.fresh >= machine.due or readings.ends_row[event]:
        fleet.cells = first
        write_row(fleet, notices, tags, buckets, names, cells, scratch, machine, place)


@helper
def _write_late(
    fleet: Record,
    tags: Records,
    buckets: Ints,
    names: Records,
    cells: Records,
    readings: Readings,
    event: int,
    columns: Ints,
) -> None:
    """Make a row of readings that are older than those held. A counter's tells nothing alone."""
    for column in columns:
        name = readings.names[column]
        value, text = readings.numbers[event, column], readings.texts[event, column]
        at = chains.find(tags, buckets, readings.machines[event], name)
        has_total = at != NONE and not tags[at].is_stray and not math.isnan(tags[at].total)
        is_number = math.isfinite(value)
        if text >= NONE and not (is_number and (has_total or names[name].is_counter)):
            put(cells[fleet.cells], name, names[name], value, NONE if is_number else text, False)
            fleet.cells += 1


@helper
def _admit(
    fleet: Record,
    notices: Records,
    tags: Records,
    buckets: Ints,
    machine: Record,
    place: int,
    name: int,
    about: Record,
    at: int,
    time: float,
) -> int:
    """Return the place of a new tag or of the stray `at`, or `NONE` if the row has no room."""
    is_full = machine.tags.count >= MAX_TAGS
    if about.is_too_long or (at != NONE and is_full):
        if not fleet.ignored:
            tell(fleet, notices, News.IGNORED, place, name)
        fleet.ignored += 1
        return NONE
    if at == NONE:
        at = places.add_stray(fleet, tags, buckets, machine, place, name, time)
    else:
        tags[at].is_new = False
    if is_full:
        places.trim_strays(fleet, tags, buckets, machine)
        return NONE
    places.move(tags, machine, at)
    return at


@helper
def _read(
    fleet: Record,
    notices: Records,
    machine: Record,
    tag: Record,
    about: Record,
    time: float,
    value: float,
    text: int,
) -> None:
    rhythm.beat(tag.rhythm, time, machine.rows)
    machine.fresh += not tag.is_fresh
    tag.is_fresh = True
    if text < NONE:
        tag.value, tag.text = math.nan, -2 - text  # For the notice alone.
        report_tag(fleet, notices, machine, tag, SOUND if text == CLEARED else BAD_QUALITY, 0.0)
        tag.text = NONE
        return
    is_counter, was_counter = about.is_counter, tag.trend.is_counter
    if not math.isfinite(value):
        tag.value, tag.text = math.nan, text
    else:
        if not (about.has_role or about.is_mode):
            is_counter = counts_up(tag, value)
            if is_counter != was_counter and machine.class_name != NONE:
                news = News.COUNTS if is_counter else News.MEASURES
                tell(fleet, notices, news, tag.machine, tag.name).class_name = machine.class_name
        if is_counter:
            count(tag, value, time, fleet.by_exception)
        else:
            measure(tag, value, time)
    if tag.fault and not (tag.fault == FROZEN and tag.repeats > 0):
        report_tag(fleet, notices, machine, tag, SOUND, 0.0)


@helper
def _needs_names(machine: Record, cells: Records, first: int, stop: int, event: int) -> bool:
    """Mark a row's cells with their event. Return whether its class or its mode may be new."""
    digest, is_any = np.uint64(0), False
    for at in range(first, stop):
        cell = cells[at]
        cell.event = event
        is_any |= not cell.is_mode
        if cell.is_mode:
            bits = np.float64(cell.value if cell.text == NONE else cell.text + 0.5).view(np.uint64)
            for part in np.uint64(cell.name + 1), bits:
                digest = (digest ^ part) * np.uint64(0x9E3779B97F4A7C15)
                digest ^= digest >> np.uint64(29)
    if digest and digest != machine.mode_digest:
        machine.mode_digest = digest
        return True
    return is_any and (machine.class_name == NONE or machine.rows == SETTLED_ROWS)
