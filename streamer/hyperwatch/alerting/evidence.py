"""What episodes ask of the scorer about the events that it has just scored."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hyperwatch.alerting.state import Episode, Sample, Top, trimmed
from hyperwatch.scoring.types import Example, Explanation, Scored

TELLING_SHARE = 0.15
"""A field with less of the blame than this is not counted as part of a fault."""


class Explainer(Protocol):
    """The part of the scorer that is used here."""

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]: ...

    def explain(self, key: int) -> Explanation: ...

    def example(self, key: int) -> Example: ...


class Evidence:
    """One scored run of events, by row. It is valid until the scorer goes on."""

    def __init__(self, scorer: Explainer, scored: Scored, loss: NDArray[np.float64]) -> None:
        self._scorer, self._scored, self._loss = scorer, scored, loss
        self._keys = scored.events.keys
        self.rising: dict[int, int] = {}
        """By an episode's `first_index`, the row of a new top event that is yet to be explained."""

    def sample(self, row: int) -> Sample:
        key = int(self._keys[row])
        return Sample(key, trimmed(self._scorer.example(key)))

    def top(self, row: int) -> Top:
        sample = self.sample(row)
        return Top(
            sample,
            float(self._scored.score[row]),
            float(self._scored.probability[row]),
            float(self._loss[row]),
            self._scorer.explain(sample.key),
        )

    def fields(self, row: int) -> list[str]:
        """Return the fields that have a telling share of the blame."""
        reasons = self._scorer.explain(int(self._keys[row])).reasons
        return [reason.field for reason in reasons if reason.share >= TELLING_SHARE]

    def settle(self, episode: Episode) -> None:
        """Explain an episode's top event. That is dear, and in a drift every event is a new top."""
        if (row := self.rising.pop(episode.first_index, None)) is not None:
            episode.top = self.top(row)
