"""Joins each machine's tags into rows, and finds its frozen, silent and bad sensors.

`hyperwatch_models.sensors` does that by numbers. Here they get their names.
"""

import logging
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import cast

import numpy as np

from hyperwatch.config.entities import EntitySettings
from hyperwatch.engine.codes import MAX_TEXT
from hyperwatch.engine.features.machines import saving, tables
from hyperwatch.engine.features.machines.classes import CACHED_NAMES, Modes
from hyperwatch.engine.features.machines.register import About, Register, linked
from hyperwatch.engine.features.machines.saving import RULES
from hyperwatch.engine.features.machines.stored import FleetState
from hyperwatch.engine.features.subject import Described, Times
from hyperwatch.engine.types import Fault, Finding, SensorRule
from hyperwatch.text import plain
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.feeds import Feed
from hyperwatch_models.sensors.intake import SETTLED_ROWS, take
from hyperwatch_models.sensors.state import CELL, MAX_TAGS, NONE, NOTICE, News
from hyperwatch_models.signals.state import Record, Records

log = logging.getLogger(__name__)


@dataclass
class _Batch:
    events: Events
    times: Times
    findings: list[Finding] = field(default_factory=list)
    evicted: set[int] = field(default_factory=set)


class Fleet:
    """The machines of one source."""

    def __init__(self, settings: EntitySettings, feed: Feed, state: FleetState) -> None:
        modes, self.classes = Modes(settings.mode_tags), state.classes

        def about(name: str) -> About:
            given = feed.role(name)
            return bool(given), given == "counter", modes.is_tag(name), len(name) > MAX_TEXT

        self._register = Register(settings, lru_cache(CACHED_NAMES)(about))
        self._register.fleet["by_exception"] = feed.by_exception
        self._words = self._register.words
        saving.restore(self._register, state)

    def describe(self, events: Events, times: Times) -> Described:
        """Return the rows that these events complete, and what they show of the sensors."""
        register, batch = self._register, _Batch(events, times)
        readings = tables.readings_of(events, times, register)
        count, width = readings.numbers.shape
        cells, labels = np.empty(count * max(MAX_TAGS, width), CELL), np.empty((count, 2), np.int64)
        scratch = np.empty(MAX_TAGS), np.empty(width, np.int64)
        register.fleet["cells"], event, row = 0, 0, NONE
        notices = np.empty(0, NOTICE)
        while event < count:
            register.make_room(width)
            if len(notices) < (most := register.most_notices(width)):
                notices = np.empty(most, NOTICE)
            held = register.tags, register.buckets, register.machines, register.names
            given = *held, cells, *scratch, labels, readings, event, row != NONE
            event, row = take(register.fleets, notices, *given)
            self._heed(notices[: register.fleet["notices"]], batch, event - (row == NONE))
            if row != NONE:
                machine = register.machines[readings.machines[event]]
                self._name(machine, cells[row : register.fleet["cells"]])
        rows, origins = tables.rows_of(
            events, cells[: register.fleet["cells"]], labels, self._words
        )
        for place in batch.evicted:
            register.release(place)
        register.forget_words()
        return Described(rows, origins, batch.findings)

    def faults(self) -> set[Fault]:
        """Return the findings that stand."""
        register = self._register
        tags, machines = register.tags, register.machines
        tags = tags[(tags["fault"] > 0) & (tags["machine"] != NONE)]
        places = np.flatnonzero(machines["fault"])
        whole = zip(places.tolist(), machines[places][["reported", "fault"]].tolist(), strict=True)
        found = [*tags[["machine", "name", "fault"]].tolist(), *((at, *rest) for at, rest in whole)]
        return {
            (register.keys[at][1], self._words[name], RULES[fault]) for at, name, fault in found
        }

    def stats(self) -> dict[str, float]:
        fleet = self._register.fleet
        return {
            "entities": len(self._register.keys),
            "entity_evictions": int(fleet["evictions"]),
            "ignored_values": int(fleet["ignored"]),
            "faulty_sensors": len(self.faults()),
        }

    def state(self) -> FleetState:
        return saving.save(self._register, self.classes)

    def _heed(self, notices: Records, batch: _Batch, event: int) -> None:
        """Act on what the kernels have noticed at an event."""
        words, self._register.fleet["notices"] = self._words, 0
        for news, place, name, group, fault, since, interval, value, text in notices.tolist():
            entity, tag = self._register.keys[place][1], words[name]
            if news == News.EVICTED:
                self.classes.leave(words[group])
                batch.evicted.add(place)
            elif news in (News.COUNTS, News.MEASURES):
                self.classes.note(words[group], tag, news == News.COUNTS)
            elif news == News.IGNORED:
                log.warning(
                    "the tag %r of %r is not watched: the limit is %d tags, of %d characters",
                    *(plain(tag, 80), plain(entity, 80), MAX_TAGS, MAX_TEXT),
                )
            else:
                events, rule = batch.events, cast(SensorRule, RULES[fault])
                stamp = int(events.stamps_or_times[event])
                found = entity, tag, rule, news == News.STARTED, int(events.keys[event]), stamp
                if news == News.ENDED:
                    batch.findings.append(Finding(*found))
                    continue
                is_dated = events.times[event] != NO_TIME and since > 0
                began = max(stamp - int(since * 1e9), NO_TIME + 1) if is_dated else None
                shown = words[text] if text != NONE else None if math.isnan(value) else value
                onset = float(batch.times.own[event]) - since, interval
                batch.findings.append(Finding(*found, began, shown, (), *onset))

    def _name(self, machine: Record, row: Records) -> None:
        """Give a machine the mode that a row shows, and its class if that is due."""
        words, is_mode = self._words, row["is_mode"]
        modes = row[is_mode][["name", "text", "value"]].tolist()
        if mode := Modes.name({words[n]: v if t == NONE else words[t] for n, t, v in modes}):
            machine["mode"] = words.number(mode)
        has_class = machine["class_name"] != NONE
        if not is_mode.all() and (not has_class or machine["rows"] == SETTLED_ROWS):
            self._find_class(machine, set(row["name"][~is_mode & ~row["is_rate"]].tolist()))

    def _find_class(self, machine: Record, in_row: set[int]) -> None:
        words, tags, about = self._words, self._register.tags, self._register.names
        own = np.fromiter(linked(tags["after"], machine["tags"]["first"]), np.int64)
        names = tags["name"][own]
        each = zip(names.tolist(), about["is_mode"][names].tolist(), strict=True)
        sensors = {words[name] for name, is_mode in each if name in in_row or not is_mode}
        if machine["class_name"] != NONE:
            settled = self.classes.settle(words[machine["class_name"]], sensors)
            machine["class_name"] = words.number(settled)
            return
        kind, is_settled = words[machine["kind"]], machine["rows"] >= SETTLED_ROWS
        if chosen := self.classes.choose(kind, sensors, is_settled):
            machine["class_name"] = words.number(chosen)
            counters, trends = set(self.classes.known[chosen].counters), tags["trend"]
            own = own[[words[name] in counters for name in names.tolist()]]
            has_fallen = (trends["falls"][own] != 0) | (trends["needed"][own] != 0)
            trends["is_counter"][own[tags["has_trend"][own] & ~has_fallen]] = True
