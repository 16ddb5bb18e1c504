"""Remembers the site's excursions, so that what many have done lately counts for little.

That is what keeps the Internet's daily probing, or a fleet's timers, from paging, and the rate of
pages from growing with the size of a site.
"""

import math

import msgspec

from hyperwatch.engine.network.suspicions import NOTABLE
from hyperwatch_models.network.priors import PAGING
from hyperwatch_models.signals.state import DAY

CAPACITY = 4096
LISTED = 32
"""An excursion keeps so many of its addresses, and of its ports."""
FEW = 6
"""Addresses and ports together."""
STEP, RANKS = 0.5, 24
"""Log odds are counted in so many steps of this size. The step below is as good as the same."""
KEPT_A_DAY = 6 / 7
"""So the counts are of about a week."""


class Excursion(msgspec.Struct, array_like=True):
    """One behaviour, until it has paused for a day. Times are seconds watched."""

    began: float
    time: float
    longest_pause: float = 0.0
    rank: int = -1
    """The highest step that its log odds have reached."""
    day: int = 0
    """When it was last counted."""
    addresses: tuple[str, ...] = ()
    ports: tuple[str, ...] = ()

    @property
    def patience(self) -> float:
        """How long it may pause before it is taken to be over."""
        return min(max(3 * self.longest_pause, (self.time - self.began) / 2), DAY)

    def note(self, source: str | None, target: str | None, port: str | None) -> None:
        self.addresses = _with(_with(self.addresses, source), target)
        self.ports = _with(self.ports, port)


class Excursions(msgspec.Struct):
    recent: dict[str, Excursion] = {}
    """The longest unheard first."""
    reached: dict[str, list[float]] = {}
    """For each sort of excursion, how many have reached each step."""
    day: int = 0

    def follow(self, key: str, now: float, quiet: float) -> Excursion:
        """Return the excursion that goes on or begins now.

        After a pause that closes an episode, which takes at least `quiet`, it lists its ends anew.
        But if it has not paged and has only a `FEW`, they stay: they may be part of a later page.
        """
        excursion = self.recent.pop(key, None)
        if excursion is None or now - excursion.time > DAY:
            excursion = Excursion(now, now)
        pause = now - excursion.time
        if pause >= quiet and pause >= excursion.patience:
            listed = len(excursion.addresses) + len(excursion.ports)
            if excursion.rank > _rank(PAGING) or listed > FEW:
                excursion.addresses = excursion.ports = ()
        excursion.longest_pause = max(excursion.longest_pause, pause)
        excursion.time, self.recent[key] = now, excursion
        if len(self.recent) > CAPACITY:
            del self.recent[next(iter(self.recent))]
        return excursion

    def count(self, excursion: Excursion, sort: str, score: float) -> float:
        """Count an excursion in, and return how many others of its sort have been as suspect."""
        if (days := int(excursion.time // DAY) - self.day) > 0:
            self.day += days
            for counts in self.reached.values():
                counts[:] = (count * KEPT_A_DAY**days for count in counts)
        counts = self.reached.setdefault(sort, [0.0] * RANKS)
        if excursion.day < self.day:  # What goes on does not fade from the counts.
            for step in range(excursion.rank + 1):
                counts[step] += 1 - KEPT_A_DAY ** (self.day - excursion.day)
            excursion.day = self.day
        rank = _rank(score)
        while excursion.rank < rank:
            excursion.rank += 1
            counts[excursion.rank] += 1
        return max(counts[max(rank - 1, 0)] - 1, 0.0)


def _rank(score: float) -> int:
    return min(max(math.floor((score - NOTABLE) / STEP), 0), RANKS - 1)


def _with(known: tuple[str, ...], new: str | None) -> tuple[str, ...]:
    return (*known, new) if new and len(known) < LISTED and new not in known else known
