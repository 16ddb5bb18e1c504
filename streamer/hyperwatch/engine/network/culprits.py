"""Keeps the bulk of a scan or a flood from the model of events, which would take it for normal.

It decides between periods of so many flows, so batching changes nothing.
"""

from collections import Counter

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.engine.scoring.budget import PERIOD
from hyperwatch_models.network.priors import PAGING
from hyperwatch_models.network.state import Signal
from hyperwatch_models.signals.state import Records

MANY = PERIOD // 10


class Culprits(msgspec.Struct):
    """A culprit is one host's failed flows or its answered ones, either from it or to it."""

    known: list[int] = []
    """Those with `MANY` flows over a limit in the last period."""
    suspected: list[int] = []
    """One for each such flow in this period."""
    left: int = PERIOD
    """The flows until it ends."""

    def are_innocent(self, flows: Records) -> NDArray[np.bool_]:
        by_source, by_target = _codes(flows)
        return ~(np.isin(by_source, self.known) | np.isin(by_target, self.known))

    def note(self, flows: Records, evidence: Records) -> None:
        """Take the flows that are over a limit on their number."""
        signals = evidence["signal"]
        is_over = (signals >= 0) & (signals <= Signal.FLOOD) & (evidence["score"] > PAGING)
        if (is_over := is_over & flows["judges_source"]).any():
            by_source, by_target = _codes(flows[is_over])
            is_on_target = np.isin(signals[is_over], (Signal.UNREACHABLE, Signal.CROWD))
            self.suspected += np.where(is_on_target, by_target, by_source).tolist()

    def advance(self, flows: int, scored: int) -> None:
        """Count flows in. `scored` is how many the models have had in all."""
        self.left -= flows
        if not self.left:
            self.known = [code for code, n in Counter(self.suspected).items() if n >= MANY]
            self.suspected = []
            # It is cheapest to end where the models end a run anyway.
            self.left = PERIOD if self.known else PERIOD - scored % PERIOD


def _codes(flows: Records) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each flow's two culprits: a host's hash, a bit for "target" and one for "failed"."""
    failed = flows["has_failed"]
    return 4 * flows["source"] + failed, 4 * flows["target"] + 2 + failed
