"""The decisions that go by the wall clock: whether a partition, or a whole topic, is silent."""

from itertools import pairwise
from typing import NamedTuple

from hyperwatch.engine.episodes.inputs import Occasion
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.state.feed import Silence
from hyperwatch.engine.episodes.state.source import Pause

_HABIT = 3
"""A pause of some length is a habit once it has come this often..."""
_MEMORY_NS = 30 * 86_400 * 10**9
"""...within this time."""
_KEPT_PAUSES = 32


class Hearing(NamedTuple):
    """An answer of the broker on where a topic ends."""

    offsets: int
    """The sum of the partitions' end offsets."""
    time_ns: int
    since_ns: int
    """From when on the broker has answered without a break."""


class Patience:
    """Tells a silence from the pauses that a feed always makes, such as an hourly export's."""

    def __init__(self, least_ns: int, pauses: list[Pause]) -> None:
        self._least_ns, self._pauses = least_ns, pauses
        self._count: int | None = None
        self.active_ns = 0
        """When the count last moved, or was first read."""

    def is_out(self, count: int, now_ns: int, since_ns: int = 0, usual_ns: int = 0) -> bool:
        """Take a count of what has come. Nothing is known of the time before `since_ns`."""
        silent_ns = now_ns - max(self.active_ns, since_ns)
        if count != self._count:
            if self._count is not None and silent_ns > self._least_ns / 2:
                self._keep(Pause(silent_ns, now_ns))
            self._count, self.active_ns = count, now_ns
            return False
        return silent_ns >= max(self._least_ns, 2 * usual_ns, 2 * self._habit_ns())

    def _keep(self, pause: Pause) -> None:
        recent = [each for each in self._pauses if pause.end_ns - each.end_ns < _MEMORY_NS]
        self._pauses[:] = [*sorted(recent, key=_length)[1 - _KEPT_PAUSES :], pause]

    def _habit_ns(self) -> int:
        recent = [each for each in self._pauses if self.active_ns - each.end_ns < _MEMORY_NS]
        # A feed that has since run for a good part of a pause had an outage, not a habit.
        brief = [each for each in recent if self.active_ns - each.end_ns < each.length_ns / 4]
        repeated = sorted(recent, key=_length)[-_HABIT : 1 - _HABIT]
        return max(map(_length, brief + repeated), default=0)


class FeedWatch:
    """Raises one alert for a silent topic. The budget never holds it back."""

    def __init__(self, ledger: Ledger, least_seconds: float) -> None:
        self._ledger = ledger
        self._patience = Patience(int(least_seconds * 1e9), ledger.notes.pauses)
        self._open = next(iter(ledger.of_kind(Silence)), None)
        self.is_offline = False
        """Set while the senders are known to be dead, so that their silence is no news."""

    @property
    def is_silent(self) -> bool:
        return self._open is not None or self.is_offline

    def hear(self, hearing: Hearing) -> None:
        ledger, (offsets, now_ns, since_ns) = self._ledger, hearing
        is_silent = self._patience.is_out(offsets, now_ns, since_ns, self._usual_gap_ns())
        is_silent &= not self.is_offline
        if self._open and self._open.offsets != offsets:
            self._open.end_ns = now_ns
            ledger.move(self._open, "recovered")
            self._open = None
        if is_silent and not self._open:
            key = ledger.progress.last_key
            silence = Silence(
                entity="",
                first_key=key,
                last_key=key,
                start_ns=self._patience.active_ns,
                end_ns=now_ns,
                offsets=offsets,
            )
            self._open = ledger.begin(silence)
            ledger.is_muted(Occasion("feed_silent", now_ns // 1000))
        is_pending = is_silent and self._open and not self._open.records
        if (
            self._open
            and is_pending
            and not ledger.mutes.find(Occasion("feed_silent", now_ns // 1000))
        ):
            self._open.end_ns = now_ns
            ledger.move(self._open, "flagged")
            ledger.counts.decisions[Decision.ALERTED] += 1

    def _usual_gap_ns(self) -> int:
        """What the latest events' own times say, so that a sparse feed is known from the start."""
        gaps = sorted(b - a for a, b in pairwise(sorted(self._ledger.progress.stamps.recent)))
        return gaps[-_HABIT] if len(gaps) >= _HABIT else 0


def _length(pause: Pause) -> int:
    return pause.length_ns
