"""How much more of the traffic an event's cells hold than they used to.

A dense attack can be ordinary in every event, and stand out only by its numbers.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hyperwatch_models.stream.evidence.kind import Batch, Kind, Measure, Training
from hyperwatch_models.stream.forest import NODES
from hyperwatch_models.stream.kernel import Cells, Floats, Ints, bare_kernel

SPAN = 500
"""Recent events that are counted."""
STEADY = 0.6
"""The usual excess of a stream whose mix never changes."""
PACE = 0.004
MOST = 6.0
"""In nats."""


@dataclass
class Burst(Kind):
    MEASURES = (Measure("surge", 0, None),)

    expected: Floats
    """Shape (trees, NODES): how many of the latest events each leaf should hold."""
    latest: Cells
    """Shape (trees, SPAN): a ring of the leaves of recent events."""
    counts: Ints
    """Shape (trees, NODES)."""
    usual: float
    """The excess that three in four recent events stay under. Bursty streams earn a high one."""

    @classmethod
    def fit(cls, training: Training, last: Self | None) -> Self:
        leaves = training.leaves
        expected = (occupancy(leaves) * (SPAN / leaves.shape[1])).astype(np.float32)
        if training.latest_leaves is None:
            assert last is not None
            return replace(last, expected=expected)
        latest = np.roll(training.latest_leaves[:, -SPAN:], training.position, axis=1)
        return cls(expected, latest, occupancy(latest), last.usual if last else STEADY)

    def measure(self, batch: Batch) -> Floats:
        nats = np.zeros((1, batch.leaves.shape[1]), np.float32)
        if batch.positions is not None:
            batch.run(self._advance, batch.positions, batch.leaves, not batch.is_preview, nats[0])
        return nats

    def count_in(self, batch: Batch) -> None:
        self.measure(batch)

    def _advance(self, positions: Ints, leaves: Cells, counts_in: bool, nats: Floats) -> None:
        nats.fill(0)
        state = self.expected, self.latest, self.counts, self.usual
        self.usual = _advance(positions, leaves, counts_in, *state, nats)


def occupancy(leaves: Cells) -> Ints:
    """Return how many events each leaf holds."""
    return np.array([np.bincount(tree, minlength=NODES) for tree in leaves])


@bare_kernel
def _advance(
    positions: Ints,
    leaves: Cells,
    counts_in: bool,
    expected: Floats,
    latest: Cells,
    counts: Ints,
    usual: float,
    nats: Floats,
) -> float:
    """Sum each event's excess in `nats`, then scale it there. Return the new `usual`."""
    trees, count = leaves.shape
    for tree in range(trees):
        slot = positions[0] % SPAN
        for i in range(count):
            leaf = leaves[tree, i]
            found, due = np.float32(counts[tree, leaf]), expected[tree, leaf]
            excess = max(found - due, np.float32(0))
            nats[i] += excess * excess / (found + due + np.float32(4))
            if counts_in:
                counts[tree, latest[tree, slot]] -= 1
                counts[tree, leaf] += 1
                latest[tree, slot] = leaf
            slot = slot + 1 if slot + 1 < SPAN else 0
    for i in range(count):
        excess = nats[i] / np.float32(trees)
        nats[i] = min(np.log(4) * excess / usual, MOST)
        if counts_in:
            usual = max(usual * (1 + PACE * (0.75 if excess > usual else -0.25)), STEADY)
    return usual
