"""What a miss and a false alarm cost for each entity, and the budget of alerts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch.alerting.patterns import Patterns
from hyperwatch.alerting.settings import Asset
from hyperwatch.alerting.state import Progress
from hyperwatch.scoring.decision import decide
from hyperwatch.scoring.types import Costs

HOUR_US = 3600 * 10**6
_CACHED_ENTITIES = 1 << 15


class Stakes(NamedTuple):
    """An entity's asset class, if it has one, and its costs."""

    asset: str | None
    costs: Costs


class Assets:
    """Finds the stakes of entities."""

    def __init__(self, assets: Sequence[Asset], usual: Costs) -> None:
        self._patterns = [Patterns(asset.entity) for asset in assets]
        self._stakes = [
            Stakes(a.name, Costs(a.miss or usual.miss, a.false_alarm or usual.false_alarm))
            for a in assets
        ] + [Stakes(None, usual)]
        self._class_of = lru_cache(_CACHED_ENTITIES)(self._first_match)
        self._keenest = max((s.costs for s in self._stakes), key=lambda c: c.miss / c.false_alarm)

    def of(self, entity: str) -> Stakes:
        return self._stakes[self._class_of(entity)]

    def worth_alerts(
        self, probability: NDArray[np.float64], entities: Sequence[str]
    ) -> NDArray[np.int64]:
        """Return the rows in which staying silent costs more than alerting."""
        rows = np.flatnonzero(decide(probability, self._keenest)[1])
        if not self._patterns:
            return rows
        classes = np.array([self._class_of(entities[row]) for row in rows.tolist()], np.int64)
        worth = np.empty(len(rows), np.bool_)
        for index in np.unique(classes).tolist():
            own = classes == index
            worth[own] = decide(probability[rows[own]], self._stakes[index].costs)[1]
        return rows[worth]

    def _first_match(self, entity: str) -> int:
        return next((i for i, each in enumerate(self._patterns) if each.match(entity)), -1)


class Budget:
    """A bucket that holds an hour's alerts and refills in an hour.

    While half is left, it holds nothing back. From there the bar on expected loss rises by equal
    factors: from the least that the usual costs flag, to the usual cost of a miss when it is
    empty, and on in the same way while it is overdrawn.
    """

    def __init__(self, per_hour: float | None, usual: Costs, progress: Progress) -> None:
        self._per_hour, self._miss, self._progress = per_hour, usual.miss, progress
        self._span = max(1 + usual.miss / usual.false_alarm, 10)
        self.partitions = 1

    def used(self, at_us: int) -> float:
        """Return the share that is in use, which is over 1 if it is overdrawn."""
        if self._per_hour is None:
            return 0.0
        share, progress = self._per_hour / self.partitions, self._progress
        return max(progress.spent / share - (at_us - progress.spent_at) / HOUR_US, 0.0)

    def admits(self, expected_loss: float, at_us: int) -> bool:
        """Tell whether an episode may open now, and if so charge for it."""
        if self._per_hour is None:
            return True
        used = self.used(at_us)
        if used > 0.5 and expected_loss * self._span ** (2 - 2 * used) <= self._miss:
            return False
        self._progress.spent = used * self._per_hour / self.partitions + 1
        self._progress.spent_at = at_us
        return True
