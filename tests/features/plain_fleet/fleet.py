"""The reference for the kernels of `hyperwatch_models.sensors`, in plain Python."""

import logging
from collections import OrderedDict
from collections.abc import Container
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, cast

import msgspec
import numpy as np

from hyperwatch.config.entities import EntitySettings
from hyperwatch.engine.codes import MAX_FIELDS, MAX_TEXT
from hyperwatch.engine.features.machines.classes import CACHED_NAMES, MODE, RATE, Classes, Modes
from hyperwatch.engine.features.subject import Described, Times
from hyperwatch.engine.types import Fault, Finding, SensorRule
from hyperwatch.text import plain
from hyperwatch_connectors.events import ABSENT, ENDS_ROW, NO_TIME, QUALITY, Events
from hyperwatch_connectors.feeds import Feed
from hyperwatch_models.sensors.faults import CROWD, onset_of
from hyperwatch_models.shapes import require
from tests.features.plain_fleet.tags import FROZEN_READINGS, Rhythm, Tag

log = logging.getLogger(__name__)

TAGS_A_MACHINE = 16
"""On average. Machines are evicted when they have more than `capacity` times this in all."""
MAX_STRAYS = 2048
"""Of one machine."""
SETTLED_ROWS = 16
"""By then a machine that reports by exception has shown nearly all of its tags."""
SETPOINTS = 8
"""So many tags that have reported only once are held, or as many as have recurred. More are
taken for strays."""
GONE_ROWS = 10_000
"""A tag that has not reported for this many of its machine's rows is forgotten."""
SKEW = 60.0
"""Seconds by which the tags of one row may run ahead of it."""
ROUND_SECONDS = 10.0
"""How often silent machines are looked for."""

Values = dict[str, float | str]


class Machine(msgspec.Struct, array_like=True):
    kind: str
    name: str
    rhythm: Rhythm
    times: list[float]
    """Of its last three rows. Their median is its clock."""
    tags: dict[str, Tag] = {}
    fresh: dict[str, float] = {}
    """The time of each tag that has reported since the last row."""
    due: int = MAX_FIELDS + 1
    """How many tags make a row complete."""
    rows: int = 0
    wide: bool = False
    """Whether it sends several tags in an event, so that each event is a row."""
    class_name: str = ""
    mode: str = ""
    fault: str = ""
    """The rule of a finding on all of its tags at once."""
    reported: str = ""
    strays: dict[str, Tag] = {}
    """Tags that have reported only once and are in no row until they recur, oldest first."""

    @property
    def size(self) -> int:
        return len(self.tags) + len(self.strays)

    @property
    def clock(self) -> float:
        return sorted(self.times)[1]


class _Counts(msgspec.Struct):
    events: int = 0
    round_time: float = 0.0
    round_events: int = 0
    evictions: int = 0
    ignored: int = 0


class FleetState(msgspec.Struct):
    progress: _Counts = msgspec.field(default_factory=_Counts)
    classes: Classes = msgspec.field(default_factory=Classes)
    once: list[Machine] = []
    again: list[Machine] = []
    """Machines heard once and those heard again, each with the longest unheard first."""


class _Row(NamedTuple):
    origin: int
    values: Values
    class_name: str
    mode: str


class Fleet:
    """The machines of one source."""

    def __init__(self, settings: EntitySettings, feed: Feed, state: FleetState) -> None:
        self._settings, self._by_exception = settings, feed.by_exception
        self._role = lru_cache(CACHED_NAMES)(feed.role)
        self._modes = Modes(settings.mode_tags)
        self._progress, self.classes = state.progress, state.classes
        self._tables = tuple(
            OrderedDict(((machine.kind, machine.name), machine) for machine in table)
            for table in (state.once, state.again)
        )
        for machine in self._all():
            has_class = not machine.class_name or machine.class_name in self.classes.known
            require(has_class and len(machine.times) == 3, f"{machine.name!r} is incomplete")
        self._tag_count = sum(machine.size for machine in self._all())
        self._findings: list[Finding] = []
        self._event = (0, 0, False)
        """The key and stamp of the event in hand, and whether it has a time of its own."""
        self._time = 0.0
        """Its time by the models' clock."""

    def describe(self, events: Events, times: Times) -> Described:
        """Return the rows that these events complete, and what they show of the sensors."""
        count, rows = len(events), []
        stamps = events.stamps_or_times
        each = zip(
            zip(
                events.keys.tolist(),
                stamps.tolist(),
                (events.times != NO_TIME).tolist(),
                strict=True,
            ),
            events.kinds or [""] * count,
            events.entities or [""] * count,
            times.own.tolist(),
            times.clock.tolist(),
            _readings(events),
            strict=True,
        )
        for origin, (self._event, kind, name, time, clock, values) in enumerate(each):
            self._progress.events += 1
            self._time = time
            machine = self._machine(kind[:MAX_TEXT], name[:MAX_TEXT], time)
            ends = ENDS_ROW in events.ids and bool(events.ids[ENDS_ROW][origin])
            row = self._take(machine, time, values, ends) or {}
            machine.mode = self._take_mode(row) or machine.mode
            if row and (not machine.class_name or machine.rows == SETTLED_ROWS):
                self._find_class(machine, row)
            if row and machine.class_name:
                rows.append(_Row(origin, row, machine.class_name, machine.mode))
            self._evict()
            self._make_round(clock)
        findings, self._findings = self._findings, []
        origins = np.array([row.origin for row in rows], np.int64)
        return Described(_as_events(events, rows), origins, findings)

    def faults(self) -> set[Fault]:
        """Return the findings that stand."""
        found = set()
        for machine in self._all():
            sensors: list[Tag | Machine] = [machine, *machine.tags.values()]
            found |= {(machine.name, each.reported, each.fault) for each in sensors if each.fault}
        return found

    def stats(self) -> dict[str, float]:
        return {
            "entities": sum(map(len, self._tables)),
            "entity_evictions": self._progress.evictions,
            "ignored_values": self._progress.ignored,
            "faulty_sensors": len(self.faults()),
        }

    def state(self) -> FleetState:
        once, again = (list(table.values()) for table in self._tables)
        return FleetState(self._progress, self.classes, once, again)

    def _take_mode(self, row: Values) -> str:
        names = [name for name in row if self._modes.is_tag(name)]
        whole = [name for name in names if isinstance(row[name], str) or row[name] % 1 == 0]
        return Modes.name({name: row.pop(name) for name in whole})

    def _all(self) -> list[Machine]:
        return [machine for table in self._tables for machine in table.values()]

    def _machine(self, kind: str, name: str, time: float) -> Machine:
        (once, again), key = self._tables, (kind, name)
        if key in again:
            again.move_to_end(key)
            return again[key]
        if key in once:
            machine = again[key] = once.pop(key)
        else:
            machine = once[key] = Machine(
                kind, name, Rhythm(time, self._progress.events), [time] * 3
            )
        return machine

    def _evict(self) -> None:
        """Make room, at the cost of one-off machines while they fill an eighth of the table."""
        (once, again), capacity = self._tables, self._settings.capacity
        most_tags = max(capacity * TAGS_A_MACHINE, 2 * (MAX_FIELDS + MAX_STRAYS))
        while len(once) + len(again) > capacity or self._tag_count > most_tags:
            _, machine = (once if 7 * len(once) > len(again) else again).popitem(last=False)
            self._tag_count -= machine.size
            self.classes.leave(machine.class_name)
            self._progress.evictions += 1
            self._report(machine, "", machine, "")
            for name, tag in machine.tags.items():
                self._report(machine, name, tag, "")

    def _take(self, machine: Machine, time: float, values: Values, ends: bool) -> Values | None:
        """Take in one event's readings, and return the row that they complete, if any."""
        qualities = {
            name.removesuffix(QUALITY): str(values.pop(name))
            for name in [n for n, v in values.items() if n.endswith(QUALITY) and type(v) is str]
        }
        names = sorted({*values, *qualities})
        if not names:
            return None
        if machine.fault == "silent" or machine.rhythm.is_late(time):
            machine.rhythm.step = self._progress.events  # Its first row may be yet to come.
        if machine.fault == "silent":
            self._report(machine, "", machine, "")
        machine.wide |= len(names) > 1
        if self._is_late(machine, names[0], time):
            return {
                name: value
                for name, value in values.items()
                if type(value) is str or not self._is_counter(machine, name)
            }
        # A tag that reports again begins the next row, so the last is as complete as it will get.
        begins_row = not machine.wide and names[0] in machine.fresh
        row = self._row(machine) if begins_row else None
        for name in names:
            self._read(machine, name, time, values.get(name), qualities.get(name))
        is_complete = machine.wide or ends or len(machine.fresh) >= machine.due
        return self._row(machine) if is_complete else row

    def _find_class(self, machine: Machine, row: Values) -> None:
        tags = {name for name in machine.tags if name in row or not self._modes.is_tag(name)}
        if machine.class_name:
            machine.class_name = self.classes.settle(machine.class_name, tags)
            return
        machine.class_name = self.classes.choose(machine.kind, tags, machine.rows >= SETTLED_ROWS)
        for name in self.classes.known[machine.class_name].counters if machine.class_name else ():
            if (tag := machine.tags.get(name)) and tag.trend and not tag.trend.has_fallen:
                tag.trend.is_counter = True

    def _is_late(self, machine: Machine, name: str, time: float) -> bool:
        """Whether a reading is older than the one held, and so is to be scored by itself."""
        tag = machine.tags.get(name)
        if tag is None or time >= min(tag.rhythm.time, machine.clock):
            return False
        # A clock that was put back is followed, after a second reading bears it out.
        machine.times = [*machine.times[1:], time]
        return True

    def _read(
        self,
        machine: Machine,
        name: str,
        time: float,
        value: float | str | None,
        quality: str | None,
    ) -> None:
        if (tag := machine.tags.get(name)) is not None:
            tag.is_new = False
        elif (tag := self._add(machine, name, time)) is None:
            return
        tag.rhythm.beat(time, machine.rows)
        machine.fresh[name] = time
        if value is None or quality is not None:
            tag.value = None
            self._report(
                machine, name, tag, "" if quality == ABSENT else "bad_quality", value=quality
            )
            return
        if isinstance(value, str):
            tag.value = value[:MAX_TEXT]
        elif self._counts_up(machine, name, tag, value):
            tag.count(value, time, self._by_exception)
        else:
            tag.measure(value, time)
        if tag.fault and not (tag.fault == "frozen" and tag.repeats):
            self._report(machine, name, tag, "")

    def _add(self, machine: Machine, name: str, time: float) -> Tag | None:
        """Give a tag its place, if there is room. A stray that finds none is no loss."""
        has_recurred = name in machine.strays
        if len(name) > MAX_TEXT or (has_recurred and len(machine.tags) >= MAX_FIELDS):
            if not self._progress.ignored:
                log.warning(
                    "the tag %r of %r is not watched: the limit is %d tags, of %d characters",
                    *(plain(name, 80), plain(machine.name, 80), MAX_FIELDS, MAX_TEXT),
                )
            self._progress.ignored += 1
            return None
        self._tag_count += not has_recurred
        tag = machine.strays.pop(name, None) or Tag(Rhythm(time, machine.rows))
        tag.is_new = not has_recurred
        if len(machine.tags) >= MAX_FIELDS:
            self._set_aside(machine, name, tag)
            return None
        machine.tags[name] = tag
        return tag

    def _set_aside(self, machine: Machine, name: str, tag: Tag) -> None:
        machine.strays[name] = tag
        if len(machine.strays) > MAX_STRAYS:
            del machine.strays[next(iter(machine.strays))]
            self._tag_count -= 1

    def _is_counter(self, machine: Machine, name: str) -> bool:
        tag = machine.tags.get(name)
        return self._role(name) == "counter" or (tag is not None and tag.total is not None)

    def _counts_up(self, machine: Machine, name: str, tag: Tag, value: float) -> bool:
        """Whether a reading is a counter's: by the tag's role or, with none, by its behaviour."""
        if (role := self._role(name)) or self._modes.is_tag(name):
            return role == "counter"
        was_counter = tag.trend is not None and tag.trend.is_counter
        if (is_counter := tag.counts_up(value)) != was_counter and machine.class_name:
            self.classes.note(machine.class_name, name, is_counter)
        return is_counter

    def _row(self, machine: Machine) -> Values:
        """Return the values that stand at the machine's latest reading."""
        if not machine.fresh:
            return {}
        time = sorted(machine.fresh.values())[len(machine.fresh) // 2]
        machine.times = [*machine.times[1:], time]
        machine.rhythm.beat(time, self._progress.events)
        fresh, machine.fresh, machine.rows, machine.due = machine.fresh, {}, machine.rows + 1, 0
        clock, hold, row = machine.clock, self._settings.hold_seconds, Values()
        self._look_for_frozen(machine, time)
        new, gone = [], []
        for name, tag in machine.tags.items():
            rhythm, age = tag.rhythm, clock - tag.rhythm.time
            if not tag.fault and rhythm.is_overdue(clock, machine.rows):
                if self._by_exception or tag.may_rest or self._is_at_rest(machine, ()):
                    rhythm.step = machine.rows
                    if tag.total is not None and type(tag.value) is float:
                        tag.value = min(tag.value, 0.0)
                else:
                    self._report(machine, name, tag, "silent", since=age)
            value = tag.value
            lasts = self._by_exception and value is not None and tag.total is None
            lasts |= self._modes.is_tag(name)
            is_due = age <= hold or age <= 3 * rhythm.interval or lasts
            is_state = value in (0, 1) and machine.rows - rhythm.step <= GONE_ROWS
            is_current = rhythm.time - time <= SKEW + rhythm.interval and (is_due or is_state)
            machine.due += is_current and is_due and tag.fault != "silent"
            is_sound = not tag.fault and not (machine.fault and tag.is_stuck(0.5))
            if is_current and is_sound and value is not None and not tag.is_in_doubt:
                row[name if tag.total is None else name + RATE] = value
            if tag.is_new and name not in fresh and not (tag.fault or lasts):
                new.append((name, is_current, is_due))
            elif not is_current and machine.rows - rhythm.step > GONE_ROWS:
                gone.append(name)
        is_crowd = len(new) > max(len(machine.tags) - len(new), SETPOINTS)
        for name, is_current, is_due in new:
            if is_crowd or not is_current:
                self._set_aside(machine, name, machine.tags.pop(name))
                machine.due -= is_current and is_due
                row.pop(name, None)
        for name in gone:
            self._forget(machine, name)
        return row

    def _is_at_rest(self, machine: Machine, waiting: Container[str]) -> bool:
        tags = machine.tags
        busy = [
            t for n, t in tags.items() if t.is_lively and t.rhythm.steps <= 3 and n not in waiting
        ]
        if not self._by_exception:
            return any(tag.may_rest for tag in busy)
        is_empty = all(tag.value is None and not tag.fault for tag in tags.values())
        return is_empty or any(tag.value == 0 for tag in busy)

    def _forget(self, machine: Machine, name: str) -> None:
        """Give up a tag that is gone. One with a finding stays while there is room."""
        if not machine.tags[name].fault or len(machine.tags) >= MAX_FIELDS:
            self._report(machine, name, machine.tags[name], "")
            del machine.tags[name]
            self._tag_count -= 1

    def _look_for_frozen(self, machine: Machine, time: float) -> None:
        """Report each frozen tag, or the machine if all its lively tags have stuck together."""
        stuck = {n: tag for n, tag in machine.tags.items() if tag.repeats and tag.is_stuck(1)}
        together = (
            len(stuck)
            and all(
                tag.repeats >= FROZEN_READINGS // 2
                for tag in machine.tags.values()
                if tag.is_lively
            )
            and sum(tag.is_stuck(0.5) for tag in machine.tags.values()) > 1
        )
        if together and not any(tag.fault for tag in stuck.values()):
            since = time - max(tag.changed_at for tag in stuck.values())
            self._report(machine, "", machine, "frozen", since)
            return
        self._report(machine, "", machine, "")
        for name, tag in stuck.items():
            if not tag.fault:
                self._report(machine, name, tag, "frozen", time - tag.changed_at, tag.value)

    def _make_round(self, clock: float) -> None:
        """Look for machines that have stopped while others go on, at a bounded cost an event."""
        progress, machines = self._progress, self._tables[1]
        if abs(clock - progress.round_time) < ROUND_SECONDS:
            return
        if 4 * (progress.events - progress.round_events) < len(machines):
            return
        progress.round_time, progress.round_events = clock, progress.events
        late = [m for m in machines.values() if m.fault != "silent" and m.rhythm.is_late(clock)]
        late = [m for m in late if not self._is_at_rest(m, m.fresh)]
        silent = [m for m in late if m.rhythm.is_overdue(clock, progress.events)]
        if silent:
            # One shows that the feed goes on. A crowd that stopped with it need not wait its turn.
            first = silent[0].rhythm
            crowd = [m for m in late if abs(m.rhythm.time - first.time) <= onset_of(first.interval)]
            silent += crowd if len(crowd) >= CROWD else []
        for machine in silent:
            self._report(machine, "", machine, "silent", clock - machine.rhythm.time)

    def _report(
        self,
        machine: Machine,
        name: str,
        sensor: Tag | Machine,
        fault: str,
        since: float = 0.0,
        value: float | str | None = None,
    ) -> None:
        """End the finding that stands on a sensor and start `fault`, which began `since` ago."""
        if fault == sensor.fault:
            return
        key, stamp, is_timed = self._event
        began = max(stamp - int(since * 1e9), NO_TIME + 1) if is_timed and since > 0 else None
        name = name or (next(iter(machine.tags)) if len(machine.tags) == 1 else machine.kind)
        if sensor.fault:
            rule = cast(SensorRule, sensor.fault)
            self._findings.append(Finding(machine.name, sensor.reported, rule, False, key, stamp))
        if fault:
            rule = cast(SensorRule, fault)
            onset = self._time - since, sensor.rhythm.interval or machine.rhythm.interval
            found = Finding(machine.name, name, rule, True, key, stamp, began, value, (), *onset)
            self._findings.append(found)
        sensor.fault, sensor.reported = fault, name


def _readings(events: Events) -> list[Values]:
    """Return the values that each event has."""
    each: list[Values] = [{} for _ in range(len(events))]
    for name, texts in events.texts.items():
        for values, text in zip(each, texts, strict=True):
            if text is not None:
                values[name] = text
    rows, columns = np.nonzero(np.isfinite(events.numbers))
    cells = zip(
        rows.tolist(), columns.tolist(), events.numbers[rows, columns].tolist(), strict=True
    )
    for row, column, number in cells:
        each[row][events.names[column]] = number
    return each


def _as_events(events: Events, rows: list[_Row]) -> Events:
    numbers: dict[str, list[float]] = {}
    texts: dict[str, list[str | None]] = {}
    for i, row in enumerate(rows):
        for name, value in row.values.items():
            if isinstance(value, str):
                (texts.get(name) or texts.setdefault(name, [None] * len(rows)))[i] = value
            else:
                (numbers.get(name) or numbers.setdefault(name, [np.nan] * len(rows)))[i] = value
    table = np.array(list(numbers.values())).reshape(len(numbers), len(rows)).T
    bare = replace(events, names=(), numbers=events.numbers[:, :0], texts={})
    chosen = bare.take([row.origin for row in rows])
    return replace(
        chosen,
        names=tuple(numbers),
        numbers=table,
        texts=texts,
        kinds=[row.class_name for row in rows],
        ids={**chosen.ids, MODE: [row.mode for row in rows]},
    )
