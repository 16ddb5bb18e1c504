"""The model of one machine in one mode, in terms of named tags."""

import math

import msgspec

from hyperwatch_models import shapes
from hyperwatch_models.signals.state import Memory

TEXT = "\x1f"
"""Follows the name of a tag in that of the column which holds how rare its text is."""
SPARE_TAGS = 8
"""Beyond twice a baseline's widest row and this many, new tags take the place of absent ones."""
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
    """Of the tags in `memory`. While a batch is judged they run ahead of it: see `duties.Task`."""
    texts: dict[str, Texts] = {}
    """By the name of the column."""
    memory: Memory = msgspec.field(default_factory=Memory.blank)
    absent: dict[str, int] = {}
    """The tags that its latest row lacked, each with the count of rows when it went missing."""
    newcomers: int = 0
    """How many of the last names its latest row brought."""
    width: int = 0
    """The most tags in one row, not counting new ones."""
    reserved: int = 0
    """For so many tags the budget is charged at least."""
    rows: int = 0
    visits: int = 0
    """How often the machine has entered this mode."""
    is_known: bool = False
    """Whether it judges its mode. Until then it only learns."""

    def size(self, names: tuple[str, ...] | None = None) -> int:
        """Return the bytes that it is charged, or would be with other tags."""
        return Memory.nbytes(max(len(self.names if names is None else names), self.reserved))

    def validate(self) -> None:
        shapes.check(self.memory)
        is_named = len(set(self.names)) == len(self.names) == len(self.memory.tags)
        shapes.require(is_named, "a tag has no name")
        counts = [n for each in self.texts.values() for n in (each.total, *each.counts.values())]
        shapes.require(min(counts, default=0) >= 0, "a count of texts is negative")

    def names_for(self, tags: frozenset[str]) -> tuple[str, ...]:
        """Note which tags a row has. Return the names to have from it on: `names` itself, if those.

        A crowd of tags that came in one row and are not in the next were strays.
        """
        names, newcomers, self.newcomers = self.names, self.newcomers, 0
        if not self.absent and len(tags) == len(names) == self.width and tags.issuperset(names):
            return names
        if self.absent or not tags.issuperset(names):
            self.absent = {n: self.absent.get(n, self.rows) for n in names if n not in tags}
        known = len(names) - len(self.absent)
        self.width = max(self.width, known)
        gone = {name for name in names[len(names) - newcomers :] if name in self.absent}
        if len(gone) <= SPARE_TAGS:
            if known == len(tags):
                return names
            gone = set()
        longest_absent = sorted(self.absent, key=self.absent.__getitem__)
        room = 2 * max(self.width, len(tags)) + SPARE_TAGS - len(tags)
        gone.update([name for name in longest_absent if name not in gone][:-room])
        return (*(name for name in names if name not in gone), *sorted(tags.difference(names)))

    def rename(self, names: tuple[str, ...]) -> list[int]:
        """Take what `names_for` gave. Return the old places of the tags that stay."""
        wanted = set(names)
        kept = [place for place, name in enumerate(self.names) if name in wanted]
        self.names, self.newcomers = names, len(names) - len(kept)
        self.absent = {name: since for name, since in self.absent.items() if name in wanted}
        return kept

    def reshape(self, names: tuple[str, ...], kept: list[int]) -> None:
        """Bring what has been learned in line with one `rename`."""
        self.memory = self.memory.select(kept, len(names) - len(kept))
        self.texts = {name: self.texts[name] for name in names if name in self.texts}
