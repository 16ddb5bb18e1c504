"""The window and the pinned labels as a hypergraph: its three families, and its vertex weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.forest import NODES, Forest
from hyperwatch_models.stream.kernel import Cells, Flags, Floats, Ints, kernel
from hyperwatch_models.stream.neighbours import GROUP, cluster, grouped, nearest
from hyperwatch_models.stream.propagation import Hypergraph

ISOLATION_TREES, NEIGHBOUR_GROUPS, LABEL_TREES = PARTITIONS = (24, 3, 24)
FAMILY_WEIGHTS = (0.3, 0.2, 0.5)
FIRST_LABEL_TREE = ISOLATION_TREES + NEIGHBOUR_GROUPS

REWEIGH = 0
PIN_WEIGHT = 16.0
LEAST_WEIGHT = 0.1
ISOLATION_SHARE = 0.7
"""Of isolation in the total score, where similarity to known anomalies has the rest."""

TREES_PER_VERDICT = 8
PINS_PER_TREE = 200
"""Of each verdict."""
BACKGROUND = 128
BACKGROUND_VOTE = 0.2
"""Unlabelled events stand in for normal ones, weakly, so that anomalies get tight cells."""


@dataclass
class Window:
    graph: Hypergraph
    points: Floats
    """Shape (columns, vertices), with no NaN. The first `levels` columns are levels."""
    levels: int
    isolation: Floats
    """The isolation score of each vertex."""
    anchors: Floats
    """Of the neighbour hyperedges. The first group holds normal points only."""
    reach: Floats
    """The distance from each vertex to the nearest in that group."""
    separating: Forest
    clusters: Floats
    """The centres of known anomalies."""
    scale: Floats
    """The least and greatest isolation in the window, and the total score of a clear suspect."""
    next_tree: int = 0

    @classmethod
    def build(
        cls,
        size: int,
        points: Floats,
        levels: int,
        present: Flags,
        anomalous: Flags,
        normal: Floats,
        isolating: Forest,
        random: np.random.Generator,
    ) -> Self:
        """Place the `present` vertices: `size` of the window, then those of the pins.

        `anomalous` has an entry for each pin, and `normal` holds the levels of normal points.
        """
        family = np.repeat(np.arange(len(PARTITIONS)), PARTITIONS)
        edge_weights = np.divide(FAMILY_WEIGHTS, PARTITIONS)[family]
        graph = Hypergraph.empty(size, len(anomalous), family, edge_weights, NODES)
        unlabelled = random.permutation(np.flatnonzero(present[:size]))
        pinned = size + random.permutation(np.flatnonzero(present[size:]))
        pinned = pinned[np.argsort(~anomalous[pinned - size], kind="stable")]
        others = np.concatenate([pinned[:GROUP], unlabelled])[: (NEIGHBOUR_GROUPS - 1) * GROUP]
        isolation, reach = np.zeros((2, len(present)), np.float32)
        window = cls(
            graph,
            points,
            levels,
            isolation,
            np.concatenate([grouped(normal[:, :GROUP]), grouped(points[:levels, others])]),
            reach,
            Forest.stumps(LABEL_TREES),
            np.empty(0, np.float32),
            np.zeros(3, np.float32),
        )
        vertices = np.flatnonzero(present)
        window._place(vertices, points.take(vertices, axis=1), isolating)
        graph.vertex_weights[unlabelled] = 1
        window.scale[:2] = isolation[unlabelled].min(), isolation[unlabelled].max()
        window._mark(pinned, anomalous[pinned - size])
        window._learn(LABEL_TREES, True, random)
        return window

    def _cells(self, points: Floats, isolation_cells: Cells) -> tuple[Cells, Floats]:
        neighbours, distances = nearest(points[: self.levels], self.anchors)
        cells = np.concatenate([isolation_cells, neighbours, self.separating.leaves(points)])
        return cells, distances[0]

    def _place(self, vertices: Ints, points: Floats, isolating: Forest) -> None:
        leaves = isolating.leaves(points)
        cells, self.reach[vertices] = self._cells(points, leaves)
        self.graph.incidence[vertices] = cells.T
        self.isolation[vertices] = isolating.isolation(leaves)

    def _mark(self, vertices: Ints, anomalous: Flags) -> None:
        self.graph.vertex_weights[vertices] = PIN_WEIGHT
        self.graph.targets[vertices] = self.graph.scores[vertices] = np.c_[anomalous, ~anomalous]

    def relabel(
        self,
        freed: Ints,
        filled: Ints,
        points: Floats,
        anomalous: Flags,
        isolating: Forest,
        random: np.random.Generator,
    ) -> None:
        """Take up changes to the pins, given by their places."""
        graph = self.graph
        lost = graph.vertex_weights[graph.window + freed].any()
        graph.vertex_weights[graph.window + freed] = graph.targets[graph.window + freed] = 0
        if not lost and not len(filled):
            return
        vertices = graph.window + filled
        self.points[:, vertices] = points
        self._place(vertices, points, isolating)
        self._mark(vertices, anomalous)
        trees = min(TREES_PER_VERDICT * max(len(filled), 1), LABEL_TREES)
        self._learn(trees, bool(lost or anomalous.any()), random)
        for _ in range(8 * lost):  # what a withdrawn label had spread must fade at once
            graph.sweep()

    def _learn(self, trees: int, anomalies_changed: bool, random: np.random.Generator) -> None:
        """Regrow the oldest label trees, weigh the vertices anew if need be, and propagate."""
        graph = self.graph
        anomalies, normals = (np.flatnonzero(verdict) for verdict in graph.targets.T)
        unlabelled = np.flatnonzero(graph.vertex_weights[: graph.window])
        if anomalies_changed:
            self.clusters = cluster(self.points[: self.levels, anomalies], random)
            if REWEIGH or trees == LABEL_TREES:
                self._weigh(unlabelled, anomalies)
        if not len(anomalies):
            self.separating = Forest.stumps(LABEL_TREES)
            graph.incidence[:, FIRST_LABEL_TREE:] = 0
            trees = 0
        votes = (graph.targets[:, 0] - graph.targets[:, 1]).astype(np.float32)
        votes[: graph.window] = -BACKGROUND_VOTE
        for _ in range(trees):
            tree, self.next_tree = self.next_tree, (self.next_tree + 1) % LABEL_TREES
            sample = [random.permutation(pins)[:PINS_PER_TREE] for pins in (anomalies, normals)]
            sample.append(unlabelled[random.integers(len(unlabelled), size=BACKGROUND)])
            self.separating.separate(tree, self.points, np.concatenate(sample), votes, random)
            leaves = self.separating.leaves(self.points, slice(tree, tree + 1))
            graph.incidence[:, FIRST_LABEL_TREE + tree] = leaves[0]
        graph.recount()
        if len(anomalies) + len(normals):
            graph.sweep()
        else:
            graph.scores[:] = graph.sums[..., :2] = 0

    def _similarity(self, points: Floats, reach: Floats) -> Floats:
        """Return from 0 to 1 how near a known anomaly is, beside the nearest normal point."""
        return _closeness(nearest(points[: self.levels], self.clusters)[1][0], reach)

    def _total(self, isolation: Floats, similarity: Floats) -> Floats:
        low, high, _ = self.scale
        isolation = np.clip((isolation - low) / max(high - low, np.float32(1e-6)), 0, 1)
        return ISOLATION_SHARE * isolation + (1 - ISOLATION_SHARE) * similarity

    def _weights(self, total: Floats) -> Floats:
        """Clear suspects and clear normals weigh much, and the doubtful between them little."""
        suspect = self.scale[2]
        weights = np.where(total > suspect, total, 1 - total / suspect)
        return np.maximum(weights, np.float32(LEAST_WEIGHT))

    def _weigh(self, unlabelled: Ints, anomalies: Ints) -> None:
        similarity = self._similarity(self.points, self.reach) if len(anomalies) else 0 * self.reach
        total = self._total(self.isolation, similarity)
        typical = total[anomalies].mean() if len(anomalies) else ISOLATION_SHARE
        self.scale[2] = max(typical, 1e-3)
        self.graph.vertex_weights[unlabelled] = self._weights(total[unlabelled])

    def advance(
        self, position: int, points: Floats, isolation_cells: Cells, isolation: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Let events in. Return their reach, their similarity, and the scores that they found."""
        cells, reach = self._cells(points, isolation_cells)
        similarity = self._similarity(points, reach)
        found = self.graph.advance(
            position, cells, self._weights(self._total(isolation, similarity))
        )
        vertices = np.arange(position, position + len(reach)) % self.graph.window
        self.points[:, vertices] = points
        self.isolation[vertices], self.reach[vertices] = isolation, reach
        return reach, similarity, found


@kernel
def _closeness(distance: Floats, reach: Floats) -> Floats:
    out = np.empty_like(distance)
    for i in range(len(out)):
        out[i] = np.exp(-((distance[i] / (reach[i] + 0.01)) ** 2))
    return out
