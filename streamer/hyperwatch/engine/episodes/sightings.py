"""The readings of a batch of machines' rows that matter at the configured costs and mutes."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.engine.episodes.anomalies import DEADBAND
from hyperwatch.engine.episodes.batch import ScoredBatch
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
        self._excursions, readings = excursions, excursions.readings
        self.settled: list[float] = excursions.settled.tolist()
        self.by_row: dict[int, list[Sighting]] = defaultdict(list)
        """The most suspect first."""
        self.decisions: dict[int, Decision] = {}
        rows = readings["row"]
        entities = [batch.entities[row] for row in rows.tolist()]
        passes = np.zeros((2, len(readings)), np.bool_)
        for which, bonus in enumerate((0, np.log(DEADBAND))):
            probability = expit(readings["score"] + bonus)
            passes[which, ledger.assets.worth_alerts(probability, thresholds[rows], entities)] = (
                True
            )
        chosen = np.flatnonzero(passes[1] | readings["stands"])
        columns = [readings[name][chosen].tolist() for name in ("score", "deviation")]
        flags = [
            *passes[:, chosen].tolist(),
            *(readings[n][chosen].tolist() for n in ("stands", "is_rebaselined")),
        ]
        muted = set()
        for index, row, score, deviation, *rest in zip(
            chosen.tolist(), rows[chosen].tolist(), *columns, *flags, strict=True
        ):
            field, finding = excursions.name(index)
            sighting = Sighting(field, score, deviation, finding, *rest)
            if not (ledger.mutes and ledger.mutes.find(batch.occasion(row, field))):
                self.by_row[row].append(sighting)
            elif sighting.is_hit and row not in muted:
                muted.add(row)
                ledger.is_muted(batch.occasion(row, field))
        self.muted = len(muted)
        """How many rows have been counted as muted."""

    def place(self, row: int) -> tuple[str, float, float, float]:
        """Return which baseline judged a row, its time, and that baseline's age and interval."""
        excursions = self._excursions
        age, interval = excursions.paces[row].tolist()
        return excursions.baselines[row], float(excursions.seconds[row]), age, interval
