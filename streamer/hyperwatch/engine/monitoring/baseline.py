"""The model of one machine in one mode, in terms of named tags."""

import math
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from hyperwatch_models import shapes
from hyperwatch_models.signals.state import Memory
from hyperwatch_models.stream.kernel import Doubles, Ints

TEXT = "\x1f"
"""Follows the name of a tag in that of the column which holds how rare its text is."""
SPARE_TAGS = 8
"""Beyond twice the tags of a row and this many, new tags take the place of those that are gone."""
MOST_TEXTS = 32
RAREST = 2**-12
"""A text that is rarer counts as this rare, so that ever-new texts do not drift."""


class Texts(msgspec.Struct, array_like=True):
    """The values of a tag that holds texts."""

    counts: dict[str, int] = {}
    """The longest unheard first."""
    total: int = 0
    rarity: int = 0
    usual: str = ""
    """The commonest, when the present one began."""

    def take(self, text: str) -> int:
        """Return how rare a text was when it began, in bits."""
        if text != next(reversed(self.counts), None):
            count = self.counts.pop(text, 0)
            self.rarity = round(-math.log2(max((count + 1) / (self.total + 1), RAREST)))
            self.counts[text] = count
            self.usual = max(self.counts, key=self.counts.__getitem__)
            if len(self.counts) > MOST_TEXTS:
                del self.counts[next(iter(self.counts))]
        self.counts[text] += 1
        self.total += 1
        return self.rarity


class Baseline(msgspec.Struct):
    names: tuple[str, ...] = ()
    """Of the tags in `memory`."""
    texts: dict[str, Texts] = {}
    memory: Memory = msgspec.field(default_factory=Memory.blank)
    width: int = 0
    """The most tags in one row, for which the budget has been charged."""
    rows: int = 0
    visits: int = 0
    """How often the machine has entered this mode."""
    is_known: bool = False
    """Whether it judges its mode. Until then it only learns."""

    def validate(self) -> None:
        shapes.check(self.memory)
        shapes.require(len(set(self.names)) == len(self.memory.tags), "a tag has no name")

    def runs(self, names: Sequence[str], values: Doubles) -> Iterator[tuple[slice, Ints, Ints]]:
        """Cut rows where they bring new tags, and make room for those as each run comes.

        Yield each run with the columns of `values` that it uses, and their places in `memory`.
        """
        is_present, start = ~np.isnan(values), 0
        while start < len(values):
            places = {name: place for place, name in enumerate(self.names)}
            is_new = np.array([name not in places for name in names])
            bringing = np.flatnonzero(is_present[start:, is_new].any(axis=1))
            if len(bringing) and bringing[0] == 0:
                self._admit({names[j] for j in np.flatnonzero(is_present[start]).tolist()})
                continue
            stop = start + int(bringing[0]) if len(bringing) else len(values)
            columns = np.flatnonzero(~is_new)
            own = np.array([places[names[j]] for j in columns.tolist()], np.int64)
            yield slice(start, stop), columns, own
            start = stop

    def _admit(self, present: set[str]) -> None:
        new, heard = sorted(present.difference(self.names)), self.memory.tags["heard"]
        absent = [place for place, name in enumerate(self.names) if name not in present]
        gone = set(sorted(absent, key=heard.__getitem__)[: -(len(present) + SPARE_TAGS)])
        kept = [place for place in range(len(self.names)) if place not in gone]
        self.memory = self.memory.select(kept, len(new))
        self.names = (*(self.names[place] for place in kept), *new)
