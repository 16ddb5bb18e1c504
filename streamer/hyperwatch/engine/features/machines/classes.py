"""Which machines are alike, and in which mode each is."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice

import msgspec

from hyperwatch.engine.codes import code_of
from hyperwatch_models.sensors.state import MAX_TAGS

COMPARED = 256
"""A new machine is compared with this many classes, the oldest, and with that of its very tags."""
ALIKE = 0.75
"""Two sets of tags are one class if they share this much of the smaller."""
SPARE_TAGS = 4
CACHED_NAMES = 1 << 16
MAX_MODE = 64
MODE = "operating mode"
"""The id under which a row carries the values of its mode tags."""
RATE = " an hour"
"""What follows a counter's name in that of its rate."""


class _Class(msgspec.Struct, dict=True):
    kind: str
    tags: list[str]
    """Of its first machine, or of one that had those and more."""
    machines: int = 0
    counters: list[str] = []
    """The tags that have behaved as counters, which a new machine's are then taken to be."""
    others: list[str] = []
    """The tags that later machines have brought."""

    @cached_property
    def sensors(self) -> set[str]:
        return _sensors(self.tags)

    def likeness(self, kind: str, sensors: set[str]) -> float:
        shared = len(self.sensors & sensors) / max(min(len(self.sensors), len(sensors)), 1)
        return shared if kind == self.kind else shared / 2

    def brought_by(self, sensors: set[str]) -> set[str]:
        return (sensors - self.sensors).difference(self.others)

    def has_room(self, sensors: set[str]) -> bool:
        """Tell whether the class would still be at most about twice as wide as it began."""
        return len(self.others) + len(self.brought_by(sensors)) <= len(self.tags) + SPARE_TAGS


def _sensors(tags: Iterable[str]) -> set[str]:
    return {tag.removesuffix(RATE) for tag in tags}


class Classes(msgspec.Struct):
    """Machines of one record type with about the same tags, by the name of their class."""

    known: dict[str, _Class] = {}

    def choose(self, kind: str, tags: set[str], is_settled: bool) -> str:
        """Return a machine's class, or "" while it has some tags of one but does not fit it.

        Until a machine is settled, its rows may lack many of its tags, and so may its class's.
        """
        sensors = _sensors(tags)
        if not (name := self._likest(kind, sensors)):
            compared = islice(self.known.values(), COMPARED)
            if not is_settled and any(c.kind == kind and c.sensors & sensors for c in compared):
                return ""
            name = f"{kind}/{code_of(repr(sorted(tags))):x}"
            self.known.setdefault(name, _Class(kind, sorted(tags)))
        return self._join(name, sensors)

    def settle(self, name: str, tags: set[str]) -> str:
        """Return the class of a machine that has now shown its tags: its own, or a larger one."""
        own, sensors = self.known[name], _sensors(tags)
        if own.sensors < sensors:
            own.tags, own.sensors = sorted(tags), sensors
            own.others = [tag for tag in own.others if tag not in sensors]
        likest = self._likest(own.kind, sensors)
        if not likest or self.known[likest].machines <= own.machines:
            return name
        self.leave(name)
        return self._join(likest, sensors)

    def _likest(self, kind: str, sensors: set[str]) -> str:
        ranks = {
            name: (likeness, each.machines)
            for name, each in islice(self.known.items(), COMPARED)
            if (likeness := each.likeness(kind, sensors)) >= ALIKE and each.has_room(sensors)
        }
        return max(ranks, key=ranks.__getitem__, default="")

    def _join(self, name: str, sensors: set[str]) -> str:
        chosen = self.known[name]
        chosen.machines += 1
        chosen.others += sorted(chosen.brought_by(sensors))
        return name

    def leave(self, name: str) -> None:
        """Note that one of a class's machines was forgotten. Few empty classes are kept."""
        if name:
            self.known[name].machines -= 1
            if self.known[name].machines <= 0 and len(self.known) > COMPARED:
                del self.known[name]

    def note(self, name: str, tag: str, is_counter: bool) -> None:
        """Record that a tag of one of a class's machines has become a counter, or a level."""
        counters = self.known[name].counters
        if is_counter and tag not in counters and len(counters) < MAX_TAGS:
            counters.append(tag)
        elif not is_counter and tag in counters:
            counters.remove(tag)


class Modes:
    """A machine's operating mode is in the tags that match some patterns."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [pattern.lower() for pattern in patterns]

    def is_tag(self, name: str) -> bool:
        return any(fnmatchcase(name.lower(), pattern) for pattern in self._patterns)

    @staticmethod
    def name(tags: Mapping[str, float | str]) -> str:
        """Return the name of the mode that these tags show. A long one ends in a digest."""
        values = [tags[name] for name in sorted(tags)]
        whole = "/".join(v if isinstance(v, str) else f"{v:.17g}" for v in values)
        end = f"~{code_of(whole):x}" if len(whole) > MAX_MODE else ""
        return whole[: MAX_MODE - len(end)] + end
