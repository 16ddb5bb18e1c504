"""When a machine changes its mode, and whether a change that it makes every week is overdue.

Each mode's baseline sees only its own rows, so none of them can tell that a machine failed to
start. Times are by the site's clocks.
"""

import math
from bisect import bisect_right
from heapq import nlargest
from operator import attrgetter

import msgspec

from hyperwatch_models import shapes
from hyperwatch_models.signals.ranges import ON_TIME
from hyperwatch_models.signals.state import DAY, DAY_SLOTS, WEEK

KEPT_SECONDS, MOST_CHANGES, CHANGE_BYTES = 5 * WEEK, 512, 200
LEAST_DELAY = DAY / DAY_SLOTS
"""As for a tag's own schedule."""
REGULAR = 4
"""Two changes a week apart can be chance. So many at one time of day seldom are."""
RECURRING = 3
"""A delay is ordinary if it is one of so many that were at least half as long."""
OVERDUE = "\x1f"
"""Goes before a mode's name, where a verdict is on the machine's staying in it."""

_TIME = attrgetter("time")


class ModeChange(msgspec.Struct, array_like=True, gc=False):
    time: float
    mode: str
    delay: float = 0.0
    """How long the machine went without making it again, a week later."""


class Timetable(msgspec.Struct):
    changes: list[ModeChange] = []
    """Oldest first. The first may only be the mode in which the machine was first heard."""
    behind_since: float | None = None
    """The first time of a run of rows that are all over a week older than the latest change."""

    @property
    def size(self) -> int:
        return CHANGE_BYTES * len(self.changes)

    def validate(self) -> None:
        times = [change.time for change in self.changes]
        shapes.require(times == sorted(times), "the changes of a mode are out of order")

    def take(self, mode: str, time: float, may_grow: bool, is_strict: bool) -> str | None:
        """Take in a row. Return the mode that its machine should have gone into by now, if any.

        If `is_strict`, as after a confirmed failure, long delays do not become ordinary.
        """
        changes = self.changes
        if not changes or time >= changes[-1].time - WEEK:
            self.behind_since = None
        elif self.behind_since is None or time < self.behind_since:
            self.behind_since = time
        elif time - self.behind_since > DAY:  # So it is the changes whose times are wrong.
            changes.clear()
            self.behind_since = None
        if changes and time < changes[-1].time:
            return None
        if mode != (changes[-1].mode if changes else ""):
            changes.append(ModeChange(time, mode))
            is_full = len(changes) > MOST_CHANGES or not may_grow
            del changes[: max(self._count(time - KEPT_SECONDS), is_full)]
        if (missed := self._missed(time)) is None:
            return None
        delay = time - WEEK - missed.time
        missed.delay = max(missed.delay, delay)
        if delay < LEAST_DELAY or not self._is_regular(missed, time) or self._came_early(time):
            return None
        usual = nlargest(RECURRING, (change.delay for change in changes))[-1]
        return missed.mode if delay > 2 * usual or (is_strict and delay > ON_TIME) else None

    def calm_around(self, time: float) -> tuple[float, float]:
        """Return from when until when further rows of the same mode need not be taken in."""
        if not self.changes:
            return -math.inf, math.inf
        if time < self.changes[-1].time or self._missed(time):
            return time, time
        passed, start = self._count(time - WEEK), self.changes[-1].time
        if passed:
            start = max(start, self.changes[passed - 1].time + WEEK)
        return start, self.changes[passed].time + WEEK if passed < len(self.changes) else math.inf

    def _missed(self, time: float) -> ModeChange | None:
        """Return the change that held a week ago, if the machine has made none since it was due."""
        if (due := self._latest(time - WEEK)) is None:
            return None
        last = self.changes[-1]
        return due if due.mode != last.mode and due.time + WEEK > last.time else None

    def _is_regular(self, change: ModeChange, time: float) -> bool:
        """Whether it had been made by now two weeks ago too, and is common at its time of day."""
        before = self._latest(time - 2 * WEEK - LEAST_DELAY)
        if not before or before.mode != change.mode:
            return False
        if abs(change.time - before.time - WEEK) > ON_TIME:
            return False
        gaps = (each.time - change.time for each in self.changes[1:] if each.mode == change.mode)
        return sum(abs(math.remainder(gap, DAY)) <= ON_TIME for gap in gaps) >= REGULAR

    def _came_early(self, time: float) -> bool:
        """Whether the change that is due has been made since the one before it was due."""
        count = self._count(time - WEEK)
        before, due = self.changes[count - 2 : count]
        return any(
            each.mode == due.mode for each in self.changes[self._count(before.time + WEEK) :]
        )

    def _latest(self, time: float) -> ModeChange | None:
        return self.changes[count - 1] if (count := self._count(time)) else None

    def _count(self, time: float) -> int:
        return bisect_right(self.changes, time, key=_TIME)
