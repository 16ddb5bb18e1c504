"""The kernels' arrays of machines and tags, with the names that go with them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hyperwatch.config.entities import EntitySettings
from hyperwatch.engine.codes import MAX_TEXT
from hyperwatch.engine.features.machines.words import Words
from hyperwatch_models.sensors import chains
from hyperwatch_models.sensors.state import FLEET, MACHINE, MAX_STRAYS, MAX_TAGS, NAME, NONE, TAG
from hyperwatch_models.signals.state import Record, Records
from hyperwatch_models.stream.kernel import Ints

TAGS_A_MACHINE = 16
"""On average. Machines are evicted when they have more than `capacity` times this in all."""
_SPARE_WORDS = 4096

About = tuple[bool, bool, bool, bool]
"""As `NAME`."""


class Register:
    def __init__(self, settings: EntitySettings, about: Callable[[str], About]) -> None:
        self.fleets = np.zeros(1, FLEET)
        self.fleet: Record = self.fleets[0]
        self.fleet["capacity"], self.fleet["hold"] = settings.capacity, settings.hold_seconds
        least = 2 * (MAX_TAGS + MAX_STRAYS)
        self.fleet["most_tags"] = max(settings.capacity * TAGS_A_MACHINE, least)
        self.fleet["once"] = self.fleet["again"] = NONE, NONE, 0
        self.machines, self.tags = np.zeros(0, MACHINE), np.zeros(0, TAG)
        self.buckets = np.zeros(0, np.int64)
        self.words, self.names, self._about = Words(), np.zeros(0, NAME), about
        self._most_words = _SPARE_WORDS
        self.keys: dict[int, tuple[str, str]] = {}
        """The record type and the name of the machine in each place."""
        self._places: dict[tuple[str, str], int] = {}
        self._free: list[int] = []

    def place(self, kind: str, name: str) -> int:
        """Return a machine's place, which it holds until `release`."""
        key = kind[:MAX_TEXT], name[:MAX_TEXT]
        if (place := self._places.get(key)) is None:
            if not self._free:
                known = len(self.machines)
                self.machines = _enlarged(self.machines, known + 1)
                self._free += reversed(range(known, len(self.machines)))
            place = self._places[key] = self._free.pop()
            self.keys[place] = key
            self.machines["kind"][place] = self.words.number(key[0])
        return place

    def release(self, place: int) -> None:
        """Free the place of a machine that was evicted, unless it has come back."""
        if not self.machines["heard"][place]:
            del self._places[self.keys.pop(place)]
            self._free.append(place)

    def name_tags(self, names: Sequence[str]) -> Ints:
        numbers = np.array([self.words.number(name) for name in names], np.int64)
        self.names = _enlarged(self.names, int(numbers.max(initial=0)) + 1)
        self.names[numbers] = [self._about(name) for name in names]
        return numbers

    def make_room(self, tags: int) -> None:
        """See to it that so many places for tags are free."""
        known, spare = len(self.tags), self.fleet["spare"]["count"]
        if spare < tags or not known:
            self.tags = _enlarged(self.tags, known + max(tags - spare, 1))
            self.tags["machine"][known:] = NONE
            self.index()

    def index(self) -> None:
        self.buckets = np.full(1 << len(self.tags).bit_length(), NONE)
        chains.index(self.tags, self.buckets, self.fleet["spare"])

    def most_notices(self, width: int) -> int:
        """Return how many one event of so many tags can give rise to."""
        return 8 * (len(self.tags) + len(self.machines) + width + 1)

    def forget_words(self) -> None:
        """Now and then, drop the names and texts that nothing holds."""
        if len(self.words) <= self._most_words:
            return
        tags = self.tags[["name", "text"]][self.tags["machine"] != NONE]
        machines = self.machines[self.machines["heard"] > 0]
        held = [machines[name] for name in ("kind", "class_name", "mode", "reported")]
        self.words.keep(np.concatenate([tags["name"], tags["text"], *held]))
        self.machines["mode_digest"] = 0
        self._most_words = 2 * len(self.words) + len(tags) // 4 + _SPARE_WORDS


def linked(after: Ints | Sequence[int], first: int) -> Iterator[int]:
    """Yield the places in a chain."""
    while first != NONE:
        yield first
        first = after[first]


def _enlarged(items: Records, least: int) -> Records:
    if least <= len(items):
        return items
    larger = np.zeros(max(least, len(items) * 3 // 2, 16), items.dtype)
    larger[: len(items)] = items
    return larger
