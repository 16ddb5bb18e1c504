"""Which baseline judges each row, who its peers are, and which machines there is room for."""

import logging
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import msgspec

from hyperwatch.engine.codes import MAX_FIELDS
from hyperwatch.engine.monitoring.baseline import SPARE_TAGS, Baseline
from hyperwatch.text import plain
from hyperwatch_models import shapes
from hyperwatch_models.signals.pace import BLOCK_ROWS
from hyperwatch_models.signals.peers import LEAST_PEERS, Peers
from hyperwatch_models.signals.ranges import WARM_UP_BLOCKS
from hyperwatch_models.signals.state import HOUR, Memory

log = logging.getLogger(__name__)

WARM_UP_ROWS = WARM_UP_BLOCKS * BLOCK_ROWS
MAX_MODES = 64
KNOWN_VISITS = 3
"""A mode that a machine has entered so often is one of its normal ones."""
GONE_INTERVALS = 10
"""A machine that has missed so many rows, and an hour, gives up its room to one that needs it."""
_CANDIDATES = 8


class PeerGroup(msgspec.Struct):
    """The machines of one class."""

    room: int
    """For so many tags."""
    names: list[str] = []
    places: int = 0
    free: list[int] = []
    peers: Peers = msgspec.field(default_factory=Peers.blank)


class Watched(msgspec.Struct):
    """A machine, or one type of its records."""

    kind: str
    entity: str
    first_heard: float
    heard: float
    rows: int = 0
    baselines: dict[str, Baseline] = {}
    """By mode, the longest unused first."""
    home: str | None = None
    """The latest mode whose baseline is known and warm. It judges the modes that are not."""
    group: str | None = None
    place: int = 0
    is_new_to_group: bool = True


class RosterState(msgspec.Struct):
    watched: list[Watched] = []
    """The longest unheard first."""
    strangers: list[tuple[str, str]] = []
    """Those heard only once, which have no baseline yet."""
    groups: dict[str, PeerGroup] = {}
    unwatched: int = 0
    evictions: int = 0


class Duty(NamedTuple):
    """What is to be done with a row."""

    mode: str
    """The mode whose baseline judges it."""
    judge: Baseline
    learner: Baseline | None
    """The baseline of its own mode, if that is another."""
    group: PeerGroup | None
    place: int
    is_new_to_group: bool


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
        self._state, self._capacity, self._budget = state, capacity, budget
        self._source, self._verdict_on, self._has_warned = source, verdict_on, False
        self.watched = OrderedDict(((each.kind, each.entity), each) for each in state.watched)
        self._strangers = OrderedDict.fromkeys(state.strangers)
        self.used = sum(map(_size, state.watched))
        for group in state.groups.values():
            shapes.check(group.peers)
            shapes.require(group.peers.cells.shape[1] == len(group.names), "a tag has no name")
        for each in state.watched:
            for baseline in each.baselines.values():
                baseline.validate()
            places = 1 if each.group is None else state.groups[each.group].places
            is_whole = 0 <= each.place < places and each.home in (None, *each.baselines)
            shapes.require(is_whole, f"{each.entity!r} is incomplete")

    def state(self) -> RosterState:
        watched, strangers = list(self.watched.values()), list(self._strangers)
        return msgspec.structs.replace(self._state, watched=watched, strangers=strangers)

    def stats(self) -> dict[str, float]:
        baselines = [b for each in self.watched.values() for b in each.baselines.values()]
        return {
            "models": len(baselines),
            "models_warming_up": sum(baseline.rows < WARM_UP_ROWS for baseline in baselines),
            "unwatched_events": self._state.unwatched,
            "accepted_changes": sum(int(b.memory.pace["rebaselinings"][0]) for b in baselines),
            "model_evictions": self._state.evictions,
        }

    def assign(self, group: str, entity: str, mode: str, width: int, time: float) -> Duty | None:
        """Take in a row of `width` tags from a machine of some class. None means no model."""
        key = group.rpartition("/")[0], entity
        if (machine := self.watched.get(key)) is not None:
            self.watched.move_to_end(key)
        elif key in self._strangers:
            machine = Watched(*key, time, time)
        else:
            self._strangers[key] = None
            if len(self._strangers) > self._capacity:
                self._strangers.popitem(last=False)
            return None
        machine.heard = time
        own = machine.baselines.get(mode)
        if own is None or width > own.width:
            if not self._make_room(machine, own.width if own else 0, width, time):
                return None
            own = own or Baseline()
            own.width = width
        if not machine.rows:
            del self._strangers[key]
            self.watched[key] = machine
        machine.rows += 1
        own.rows += 1
        if mode != next(reversed(machine.baselines), None):
            self._enter(machine, mode, own)
        if group != machine.group:
            self._join(machine, group, width)
        return self._duty(machine, mode, own)

    def _enter(self, machine: Watched, mode: str, own: Baseline) -> None:
        baselines = machine.baselines
        baselines.pop(mode, None)
        baselines[mode] = own
        own.visits += 1
        own.is_known |= machine.home is None
        if len(baselines) > MAX_MODES:
            oldest = next(each for each in baselines if each != machine.home)
            self.used -= Memory.nbytes(baselines.pop(oldest).width)

    def _duty(self, machine: Watched, mode: str, own: Baseline) -> Duty:
        """A new mode may be a fault, so the last known one judges it, until it has recurred."""
        assert machine.group is not None
        group, is_new = self._state.groups[machine.group], machine.is_new_to_group
        has_peers = group.places - len(group.free) >= LEAST_PEERS
        machine.is_new_to_group &= not has_peers
        membership = group if has_peers else None, machine.place, is_new
        is_warm, is_known = own.rows > WARM_UP_ROWS, own.is_known
        if not is_known:
            is_fault = self._verdict_on(machine.entity, mode)
            own.is_known = is_fault is None and is_warm and own.visits >= KNOWN_VISITS
            is_known = own.is_known or is_fault is False
        if is_known and is_warm:
            machine.home = mode
        if is_known or machine.home in (None, mode):
            return Duty(mode, own, None, *membership)
        assert machine.home is not None
        return Duty(machine.home, machine.baselines[machine.home], own, *membership)

    def _join(self, machine: Watched, name: str, width: int) -> None:
        self._leave(machine)
        room = min(2 * width + SPARE_TAGS, MAX_FIELDS)
        group = self._state.groups.setdefault(name, PeerGroup(room))
        if not group.free:
            group.free.append(group.places)
            group.places += 1
        machine.group, machine.place, machine.is_new_to_group = name, group.free.pop(), True

    def _leave(self, machine: Watched) -> None:
        if machine.group is not None:
            group = self._state.groups[machine.group]
            group.free.append(machine.place)
            if len(group.free) == group.places:
                del self._state.groups[machine.group]

    def _make_room(self, machine: Watched, had: int, width: int, time: float) -> bool:
        more = Memory.nbytes(width) - Memory.nbytes(had)
        most = self._capacity - (not machine.rows)
        while self.used + more > self._budget or len(self.watched) > most:
            oldest = islice(self.watched.values(), _CANDIDATES)
            if (gone := next((each for each in oldest if _is_gone(each, time)), None)) is None:
                self._refuse(machine)
                return False
            del self.watched[gone.kind, gone.entity]
            self._leave(gone)
            self.used -= _size(gone)
            self._state.evictions += 1
        self.used += more
        return True

    def _refuse(self, machine: Watched) -> None:
        self._state.unwatched += 1
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: machines go unwatched, the first being %r; raise model.memory_mb or "
                "entities.capacity, or add partitions",
                *(self._source, plain(machine.entity, 80)),
            )


def _size(machine: Watched) -> int:
    return sum(Memory.nbytes(baseline.width) for baseline in machine.baselines.values())


def _is_gone(machine: Watched, time: float) -> bool:
    interval = abs(machine.heard - machine.first_heard) / machine.rows
    return abs(time - machine.heard) > max(GONE_INTERVALS * interval, HOUR)
