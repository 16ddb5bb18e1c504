"""The readings of a batch of machines' rows that matter at the configured costs and mutes."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.engine.episodes.anomalies import DEADBAND
from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.costs import Assets
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.types import Excursions


class Sighting(NamedTuple):
    """One tag in one row."""

    field: str
    score: float
    deviation: float
    finding: str
    is_hit: bool
    """Whether it is worth a page."""
    is_near: bool
    """Whether it is that, or nearly."""
    stands: bool
    is_rebaselined: bool


class Sightings:
    def __init__(
        self,
        batch: ScoredBatch,
        excursions: Excursions,
        thresholds: NDArray[np.float64],
        ledger: Ledger,
    ) -> None:
        self.excursions = excursions
        self.by_row: dict[int, list[Sighting]] = defaultdict(list)
        """The most suspect first."""
        self.decisions: dict[int, Decision] = {}
        muted = set()
        for row, sighting in self._weigh(batch, thresholds, ledger.assets):
            if not (ledger.mutes and ledger.mutes.find(batch.occasion(row, sighting.field))):
                self.by_row[row].append(sighting)
            elif sighting.is_hit and row not in muted:
                muted.add(row)
                ledger.is_muted(batch.occasion(row, sighting.field))
        self.muted = len(muted)
        """How many rows have been counted as muted."""

    def _weigh(
        self, batch: ScoredBatch, thresholds: NDArray[np.float64], assets: Assets
    ) -> Iterator[tuple[int, Sighting]]:
        """Yield each reading that is worth a page or nearly, or whose fault stands."""
        if not len(readings := self.excursions.readings):
            return
        rows, scores = readings["row"], readings["score"]
        entities = list(map(batch.entities.__getitem__, rows.tolist()))
        hits, near = (
            set(assets.worth_alerts(expit(scores + bonus), thresholds[rows], entities).tolist())
            for bonus in (0, math.log(DEADBAND))
        )
        names = "row", "score", "deviation", "stands", "is_rebaselined"
        chosen = sorted(near.union(np.flatnonzero(readings["stands"]).tolist()))
        each = zip(chosen, *(readings[name][chosen].tolist() for name in names), strict=True)
        for index, row, score, deviation, stands, is_rebaselined in each:
            field, finding = self.excursions.name(index)
            flags = index in hits, index in near, stands, is_rebaselined
            yield row, Sighting(field, score, deviation, finding, *flags)
