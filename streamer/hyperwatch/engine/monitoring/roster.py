"""Which baseline judges each row, who its peers are, and which machines there is room for."""

import logging
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import NamedTuple

import msgspec

from hyperwatch.engine.monitoring.baseline import SPARE_TAGS, Baseline
from hyperwatch.engine.monitoring.duties import Duty, Task
from hyperwatch.engine.monitoring.kept import Layout
from hyperwatch.engine.monitoring.stored import PeerGroup, RosterState, Watched
from hyperwatch.engine.monitoring.timetable import CHANGE_BYTES, OVERDUE
from hyperwatch.text import plain
from hyperwatch_models.sensors.intake import SETTLED_ROWS
from hyperwatch_models.sensors.state import MAX_TAGS
from hyperwatch_models.signals.pace import BLOCK_ROWS
from hyperwatch_models.signals.peers import LEAST_PEERS
from hyperwatch_models.signals.ranges import WARM_UP_BLOCKS
from hyperwatch_models.signals.state import WEEK, Memory

log = logging.getLogger(__name__)

WARM_UP_ROWS = WARM_UP_BLOCKS * BLOCK_ROWS
MAX_MODES = 64
KNOWN_VISITS = 3
"""A mode that a machine has entered so often is one of its normal ones."""
UNCLAIMED_SECONDS = WEEK
"""A saved model's machines that a source has not heard by then belong to another."""
_CANDIDATES = 8


Series = tuple[str, str, str, frozenset[str]]
"""A row's class of machines, its entity, its mode and its tags."""


class _Routine(NamedTuple):
    """Kept while `_assign` would give a row of the same series the same duty, and only count it."""

    key: tuple[str, str]
    machine: Watched
    baseline: Baseline
    duty: Duty
    calm_from: float
    calm_until: float
    """These two are from `Timetable.calm_around`."""


class Roster:
    """`verdict_on` says whether an entity's mode was judged anomalous, or None if it was not."""

    def __init__(
        self,
        state: RosterState,
        capacity: int,
        budget: int,
        source: str,
        verdict_on: Callable[[str, str], bool | None],
    ) -> None:
        self._capacity, self._budget = capacity, budget
        self._source, self._verdict_on, self._has_warned = source, verdict_on, False
        self.restore(state)

    def restore(self, state: RosterState) -> None:
        taken: dict[str, list[int]] = {name: [] for name in state.groups}
        for machine in chain(state.watched, state.unclaimed):
            machine.validate()
            taken[machine.group].append(machine.place)
        for name, group in state.groups.items():
            group.validate(taken[name])
        self._state = state
        self._routines: dict[Series, _Routine] = {}
        self._series: dict[tuple[str, str], Series] = {}
        """Of each machine that has a routine."""
        self.watched = OrderedDict((machine.key, machine) for machine in state.watched)
        self._unclaimed = OrderedDict((machine.key, machine) for machine in state.unclaimed)
        self._strangers = OrderedDict.fromkeys(state.strangers)
        self.used = sum(machine.size for machine in chain(state.watched, state.unclaimed))

    def state(self) -> RosterState:
        return msgspec.structs.replace(
            self._state,
            watched=list(self.watched.values()),
            unclaimed=list(self._unclaimed.values()),
            strangers=list(self._strangers),
        )

    def stats(self) -> dict[str, float]:
        baselines = [b for each in self.watched.values() for b in each.baselines.values()]
        return {
            "models": len(baselines),
            "models_warming_up": sum(baseline.rows < WARM_UP_ROWS for baseline in baselines),
            "unwatched_events": self._state.unwatched,
            "ignored_values": self._state.ignored,
            "accepted_changes": sum(int(b.memory.pace["rebaselinings"][0]) for b in baselines),
            "model_evictions": self._state.evictions,
        }

    def assign(
        self, rows: Iterable[Series], times: list[float], local_times: list[float]
    ) -> dict[Duty, list[int]]:
        """Take in rows at these times. Return their duties in order, each with its rows."""
        duties: dict[Duty, list[int]] = defaultdict(list)
        if not times:
            return duties
        if self._state.began is None:
            self._state.began = times[0]
        routines, note_heard = self._routines, self.watched.move_to_end
        # Only `_hear` lets a saved model's machines go.
        may_lapse = self._unclaimed and max(times) - self._state.began > UNCLAIMED_SECONDS
        for row, (series, time, local) in enumerate(zip(rows, times, local_times, strict=True)):
            routine = routines.get(series)
            if routine is None or may_lapse or not routine.calm_from <= local < routine.calm_until:
                duties[self._assign(series, time, local)].append(row)
                continue
            key, machine, baseline, duty, _, _ = routine
            note_heard(key)
            machine.heard = time
            machine.rows += 1
            baseline.rows += 1
            duties[duty].append(row)
        return duties

    def _assign(self, series: Series, time: float, local: float) -> Duty:
        group, entity, mode, tags = series
        key = group.rpartition("/")[0], entity
        if before := self._series.pop(key, None):
            del self._routines[before]
        if (machine := self._hear(key, time)) is None:
            return self._unwatched(series)
        resumes = mode in machine.baselines and mode != next(reversed(machine.baselines))
        if own := machine.baselines.get(mode) or self._create(machine, len(tags)):
            modes = self._enter(machine, mode, own)
        elif machine.home is not None:
            modes = [machine.home]
        else:
            self._state.unwatched += 1
            return self._unwatched(series)
        if not machine.rows:
            del self._strangers[key]
            self.watched[key] = machine
        machine.rows += 1
        due = self._overdue(machine, mode, local)
        if is_overdue := due is not None and modes == [mode]:
            modes = [due, mode]
        if group != machine.group:
            self._join(machine, group, len(tags))
        ignored = self._state.ignored
        tasks = [self._task(machine, machine.baselines[each], tags) for each in modes]
        tasks[-1].resumes = resumes
        layout, name = Layout(group, entity, tasks[0].names), f"{key[0]}/{modes[0]}"
        duty = Duty(layout, len(self.watched) < 2, tasks, name, place=machine.place)
        duty.is_overdue, peers = is_overdue, self._state.groups[group]
        if peers.places - len(peers.free) >= LEAST_PEERS:
            duty.group, duty.is_new_to_group = peers, machine.is_new_to_group
            machine.is_new_to_group = False
        has_changed = resumes or duty.is_new_to_group or tasks[0].kept is not None
        has_all_tags = ignored == self._state.ignored
        # A home is warm, and so past `SETTLED_ROWS`. Once it is known, no verdict bears on it.
        if own and own.is_known and machine.home == mode and has_all_tags and not has_changed:
            calm = machine.timetable.calm_around(local)
            self._series[key] = series
            self._routines[series] = _Routine(key, machine, own, duty, *calm)
        return duty

    def _overdue(self, machine: Watched, mode: str, local: float) -> str | None:
        """Return the mode that a machine should have gone into by now, if that one can judge."""
        timetable, size = machine.timetable, machine.timetable.size
        is_strict = bool(self._verdict_on(machine.entity, OVERDUE + mode))
        due = timetable.take(mode, local, self.used + CHANGE_BYTES <= self._budget, is_strict)
        self.used += timetable.size - size
        baseline = None if due is None else machine.baselines.get(due)
        return due if baseline and baseline.is_known and baseline.rows > WARM_UP_ROWS else None

    def _unwatched(self, series: Series) -> Duty:
        group, entity, _, tags = series
        return Duty(Layout(group, entity, tuple(sorted(tags))), len(self.watched) < 2)

    def _end_routines(self) -> None:
        """A machine has come or gone, which may give others peers or leave them alone."""
        self._routines.clear()
        self._series.clear()

    def _hear(self, key: tuple[str, str], time: float) -> Watched | None:
        """Return a row's machine, unless this is the first that is known of it."""
        assert self._state.began is not None
        if machine := self.watched.get(key):
            self.watched.move_to_end(key)
            # One stray time decides nothing.
            have_lapsed = min(time, machine.heard) - self._state.began > UNCLAIMED_SECONDS
            while have_lapsed and self._unclaimed:
                self._forget(self._unclaimed.popitem()[1])
        elif machine := self._unclaimed.pop(key, None):
            self.watched[key] = machine
            self._end_routines()
        elif key in self._strangers:
            machine = Watched(*key, time, time)
        else:
            self._strangers[key] = None
            if len(self._strangers) > self._capacity:
                self._strangers.popitem(last=False)
            return None
        machine.heard = time
        return machine

    def _create(self, machine: Watched, width: int) -> Baseline | None:
        """Return a new baseline, if there is room. A machine's first rows lack some of its tags."""
        reserved = width if machine.rows else 2 * width
        if not self._make_room(machine, Memory.nbytes(reserved)):
            return None
        self.used += Memory.nbytes(reserved)
        return Baseline(reserved=reserved)

    def _enter(self, machine: Watched, mode: str, own: Baseline) -> list[str]:
        """Count a row in its mode. Return the mode that judges it, and then any that only learns.

        A new mode may be a fault, so the last known one judges it, until it has recurred.
        """
        own.rows += 1
        if own.rows == SETTLED_ROWS:
            self.used -= own.size()
            own.reserved = 0
            self.used += own.size()
        if mode != next(reversed(machine.baselines), None):
            self._visit(machine, mode, own)
        is_warm, is_known = own.rows > WARM_UP_ROWS, own.is_known
        if not is_known:
            is_fault = self._verdict_on(machine.entity, mode)
            own.is_known = not is_fault and is_warm and own.visits >= KNOWN_VISITS
            is_known = own.is_known or is_fault is False
        if is_known and is_warm:
            machine.home = mode
        if is_known or machine.home is None or machine.home == mode:
            return [mode]
        return [machine.home, mode]

    def _visit(self, machine: Watched, mode: str, own: Baseline) -> None:
        baselines = machine.baselines
        baselines.pop(mode, None)
        baselines[mode] = own
        own.visits += 1
        own.is_known |= machine.home is None
        if len(baselines) > MAX_MODES:
            oldest = next(each for each in baselines if each != machine.home)
            self.used -= baselines.pop(oldest).size()

    def _task(self, machine: Watched, baseline: Baseline, tags: frozenset[str]) -> Task:
        """Give a baseline the new tags of a row. If they do not fit, it goes on with the rest."""
        old = baseline.names
        if (names := baseline.names_for(tags)) is old:
            return Task(baseline, old, None)
        more = baseline.size(names) - baseline.size()
        if more > 0 and not self._make_room(machine, more):
            self._state.ignored += len(tags.difference(old))
            return Task(baseline, old, None)
        self.used += more
        return Task(baseline, names, baseline.rename(names))

    def _join(self, machine: Watched, name: str, width: int) -> None:
        self._end_routines()
        if machine.group:
            self._leave(machine)
        if (group := self._state.groups.get(name)) is None:
            group = self._state.groups[name] = PeerGroup(min(2 * width + SPARE_TAGS, MAX_TAGS))
        if not group.free:
            group.free.append(group.places)
            group.places += 1
        machine.group, machine.place, machine.is_new_to_group = name, group.free.pop(), True

    def _leave(self, machine: Watched) -> None:
        group = self._state.groups[machine.group]
        group.free.append(machine.place)
        if len(group.free) == group.places:
            del self._state.groups[machine.group]

    def _forget(self, machine: Watched) -> None:
        self._end_routines()
        self._leave(machine)
        self.used -= machine.size

    def _make_room(self, machine: Watched, more: int) -> bool:
        """Tell whether a machine can have so many more bytes, at the cost of any that are gone."""
        most = self._capacity - (not machine.rows)
        while self.used + more > self._budget or len(self.watched) + len(self._unclaimed) > most:
            oldest = islice(self.watched.values(), _CANDIDATES)
            if self._unclaimed:
                self._forget(self._unclaimed.popitem(last=False)[1])
            elif gone := next((each for each in oldest if each.is_gone(machine.heard)), None):
                self._forget(self.watched.pop(gone.key))
                self._state.evictions += 1
            else:
                self._warn(machine)
                return False
        return True

    def _warn(self, machine: Watched) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: machines or tags go unwatched, beginning with %r; raise model.memory_mb or "
                "entities.capacity, or add partitions",
                *(self._source, plain(machine.entity, 80)),
            )
