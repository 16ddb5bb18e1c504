"""How much more of the traffic an event's cells hold than they used to.

A dense attack can be ordinary in every event, and stand out only by its numbers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.forest import NODES
from hyperwatch_models.stream.kernel import Cells, Floats, Ints, kernel

SPAN = 500
"""Recent events that are counted."""
MOST = 12.0
"""In nats: enough to rank an event high, and too little for an alert without verdicts."""


@dataclass
class Surge:
    latest: Cells
    """Shape (trees, SPAN): a ring of the leaves of recent events."""
    counts: Ints
    """Shape (trees, NODES)."""

    @classmethod
    def of(cls, leaves: Cells, position: int) -> Self:
        """Start from the leaves of the `SPAN` events before `position`."""
        return cls(np.roll(leaves, position, axis=1), occupancy(leaves))

    def advance(self, position: int, leaves: Cells, expected: Floats) -> Floats:
        """Return each event's surprise, given the `expected` counts, and count it in."""
        return _advance(position, leaves, expected, self.latest, self.counts)


@kernel
def occupancy(leaves: Cells) -> Ints:
    """Return how many events each leaf holds."""
    counts = np.zeros((len(leaves), NODES), np.int64)
    for tree in range(len(leaves)):
        for leaf in leaves[tree]:
            counts[tree, leaf] += 1
    return counts


@kernel
def _advance(position: int, leaves: Cells, expected: Floats, latest: Cells, counts: Ints) -> Floats:
    trees, count = leaves.shape
    total = np.zeros(count, np.float32)
    for tree in range(trees):
        slot = position % SPAN
        for i in range(count):
            leaf = leaves[tree, i]
            found, usual = np.float32(counts[tree, leaf]), expected[tree, leaf]
            excess = max(found - usual, np.float32(0))
            total[i] += excess * excess / (found + usual + np.float32(4))
            counts[tree, latest[tree, slot]] -= 1
            counts[tree, leaf] += 1
            latest[tree, slot] = leaf
            slot = slot + 1 if slot + 1 < SPAN else 0
    for i in range(count):
        total[i] = MOST * total[i] / (total[i] + MOST * trees)
    return total
