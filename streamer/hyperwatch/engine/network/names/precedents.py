"""A suspicion beside the others: what else its host is suspected of, and who has done as much."""

import math

import msgspec

from hyperwatch.engine.network.names.memory import DAY, HOUR, WEEK, fading, keep, recall
from hyperwatch.engine.network.suspicions import Suspicion

FAINT = -6.0
"""Lower log odds add to no other evidence."""
_LEVELS = 8
"""Whole log odds above `FAINT`. All that are higher count as the last."""
_SIGNS, _DAYS = 8, 7
_SIGN_SPAN = 3 * HOUR
_CORROBORATION, _OWN_PAST, _OTHERS = 2.0, 1.2, 1.0
_UNLIKE = 3.0
"""A sign of another finding counts for so many signatures, since those often fire together."""


class NamePrecedent(msgspec.Struct, array_like=True, gc=False):
    """Of one entity, finding and subject."""

    day_began: float
    peaks: list[float]
    """The highest log odds on each of the last days on which it was suspect."""
    levels: int = 0
    """How many it has reached."""


class Reached(msgspec.Struct, array_like=True, gc=False):
    """How many excursions of one finding have reached each level. They fade over a week."""

    time: float
    counts: list[float]


class NamePrecedents(msgspec.Struct):
    signs: dict[str, dict[str, tuple[float, float]]] = {}
    """By host: the log odds and time of each thing of which it is suspected."""
    excursions: dict[str, NamePrecedent] = {}
    reached: dict[str, Reached] = {}

    def weigh(self, found: Suspicion, client: str, now: float, most: int) -> float:
        """Remember a suspicion above `FAINT`, and return its log odds in this light."""
        score = found.score + _CORROBORATION * math.log1p(self._others(found, client, now, most))
        key = f"{found.entity} {found.finding} {found.subject}"
        own = recall(self.excursions, key, most, lambda: NamePrecedent(now, [score]))
        if now - own.day_began >= DAY:
            own.day_began, own.peaks = now, [*own.peaks[-_DAYS:], score]
        own.peaks[-1] = max(own.peaks[-1], score)
        days = sum(_logistic(2 * (peak - score + 1)) for peak in own.peaks[:-1])
        rate = self._daily_rate(found.finding, own, score, now)
        return score - _OWN_PAST * math.log1p(days) - _OTHERS * math.log1p(rate)

    def _others(self, found: Suspicion, client: str, now: float, most: int) -> float:
        """Each signature is a sign of its own. Of the other findings, each is one."""
        signs = recall(self.signs, client, most, dict)
        sign = f"signature {found.subject}" if found.finding == "signature" else found.finding
        peak, time = signs.get(sign, (FAINT, now))
        keep(signs, sign, (max(peak - max(now - time, 0) / _SIGN_SPAN, found.score), now), _SIGNS)
        return sum(
            _support(peak)
            * fading(time, now, _SIGN_SPAN)
            * (1 if other.startswith(found.finding) else _UNLIKE)
            for other, (peak, time) in signs.items()
            if other != sign
        )

    def _daily_rate(self, finding: str, own: NamePrecedent, score: float, now: float) -> float:
        """How often other excursions of this finding go as far."""
        reached = self.reached.setdefault(finding, Reached(now, [0.0] * _LEVELS))
        if now - reached.time >= HOUR:
            left, reached.time = fading(reached.time, now, WEEK), now
            reached.counts = [left * count for count in reached.counts]
        level = min(int(score - FAINT), _LEVELS - 1)
        for passed in range(own.levels, level + 1):
            reached.counts[passed] += 1
        own.levels = max(own.levels, level + 1)
        days = max(WEEK * (1 - fading(0, now, WEEK)) / DAY, 1.0)
        return max(reached.counts[level] - 1, 0) / days


def _support(score: float) -> float:
    """A sign that is plain by itself gives little, or all of its host's noise would page too."""
    return _logistic(score + 3) * _logistic(-score)


def _logistic(odds: float) -> float:
    return 1 / (1 + math.exp(-odds))
