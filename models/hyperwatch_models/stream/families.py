"""The families of hyperedges. A family is some partitions, and gives an event one cell in each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hyperwatch_models.stream.forest import NODES, Forest
from hyperwatch_models.stream.kernel import Cells, Floats
from hyperwatch_models.stream.neighbours import GROUP, nearest


class Family(NamedTuple):
    partitions: int
    cells: int


ISOLATION = Family(8, NODES)
"""The leaves of the first isolation trees."""
NEIGHBOUR = Family(2, GROUP)
"""Events that share their nearest anchor."""
LABEL = Family(12, NODES)
"""The leaves of trees that split on the verdicts."""
FAMILIES = ISOLATION, NEIGHBOUR, LABEL
FIRST_LABEL_TREE = sum(family.partitions for family in FAMILIES[:-1])


class Vertices(NamedTuple):
    """Events as the hypergraph takes them."""

    points: Floats
    """With no NaN, and with one more column at the end, for the anomaly score."""
    leaves: Cells
    isolation: Floats


@dataclass
class Families:
    levels: int
    anchors: Floats
    """The first group holds normal points only."""
    separating: Forest

    def cells(self, vertices: Vertices) -> tuple[Cells, Floats]:
        """Return the cells, of shape (partitions, events), and the distance to a normal point."""
        neighbours, distances = nearest(vertices.points[: self.levels], self.anchors)
        leaves = vertices.leaves[: ISOLATION.partitions]
        cells = leaves, neighbours, self.separating.leaves(vertices.points)
        return np.concatenate(cells), distances[0]
