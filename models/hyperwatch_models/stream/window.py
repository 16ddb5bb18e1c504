"""The window and the pinned labels as one hypergraph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream import pins
from hyperwatch_models.stream.families import (
    FAMILIES,
    FIRST_LABEL_TREE,
    LABEL,
    NEIGHBOUR,
    Families,
    Vertices,
)
from hyperwatch_models.stream.forest import Forest
from hyperwatch_models.stream.kernel import Flags, Floats, Ints
from hyperwatch_models.stream.neighbours import GROUP, cluster, grouped
from hyperwatch_models.stream.propagation import Hypergraph
from hyperwatch_models.stream.weighting import Weighting

PIN_WEIGHT = 16.0
TREES_PER_VERDICT = 4
"""Label trees that are regrown, the oldest first."""
NEWS = 0.2
"""The anomalous score in its label cells from which a "normal" verdict regrows trees."""
PINS_PER_TREE = 200
"""Of each verdict."""
BACKGROUND = 128
BACKGROUND_VOTE = 0.2
"""Unlabelled events stand in for normal ones, weakly, so that anomalies get tight cells."""


@dataclass
class Window:
    graph: Hypergraph
    families: Families
    weighting: Weighting
    points: Floats
    """Of every vertex, for the label trees."""
    usual_reach: float = 0
    """The median distance from an event to the nearest normal anchor."""
    next_tree: int = 0

    @classmethod
    def build(
        cls,
        size: int,
        places: Ints,
        vertices: Vertices,
        anomalous: Flags,
        normal: Floats,
        random: np.random.Generator,
    ) -> Self:
        """Connect `vertices` at `places`: the window's, then one pin for each of `anomalous`.

        `normal` holds the levels of shuffled normal points. `settle` must follow.
        """
        count, levels = len(places) - len(anomalous), vertices.points[: len(normal)]
        labelled = count + random.permutation(len(anomalous))
        labelled = labelled[np.argsort(~anomalous[labelled - count], kind="stable")]
        others = np.r_[labelled[:GROUP], random.permutation(count)]
        others = levels[:, others[: (NEIGHBOUR.partitions - 1) * GROUP]]
        anchors = np.concatenate([grouped(normal[:, :GROUP]), grouped(others)])
        families = Families(len(normal), anchors, Forest.stumps(LABEL.partitions))
        cells, reach = families.cells(vertices)

        anomalies, isolation = count + np.flatnonzero(anomalous), vertices.isolation
        clusters = cluster(levels[:, anomalies], random)
        weighting = Weighting(clusters, float(isolation.min()), float(isolation.max()))
        similarity = np.zeros_like(reach)
        if len(anomalies):
            similarity = weighting.similarity(levels, reach)
            weighting.suspect = float(weighting.total(isolation, similarity)[anomalies].mean())

        partitions, widths, weights = np.array(FAMILIES).T
        family = np.repeat(np.arange(len(FAMILIES)), partitions.astype(np.int64))
        edge_weights, widths = (weights / partitions)[family], widths[family].astype(np.int64)
        graph = Hypergraph.empty(size, pins.CAPACITY, family, edge_weights, widths)
        graph.connect(places, np.arange(len(cells)), cells)
        graph.vertex_weights[places] = weighting.weights(isolation, similarity)
        points = np.zeros((len(vertices.points), size + pins.CAPACITY), np.float32)
        points[:, places] = vertices.points
        window = cls(graph, families, weighting, points, float(np.median(reach[:count])))
        window._mark(places[count:], anomalous)
        window._regrow(LABEL.partitions, random)
        return window

    def settle(self, sweeps: int) -> None:
        """Propagate after the hypergraph has been changed."""
        graph = self.graph
        if not graph.targets.any():
            graph.scores[:], sweeps = 0, 0
        graph.recount()
        for _ in range(sweeps):
            graph.sweep()

    def advance(self, vertices: Vertices) -> tuple[Floats, Floats]:
        """Let events in. Return their similarity to known anomalies, and the scores they found."""
        cells, reach = self.families.cells(vertices)
        similarity = self.weighting.similarity(vertices.points[: self.families.levels], reach)
        weights = self.weighting.weights(vertices.isolation, similarity)
        self.points[:, vertices.position % self.graph.window] = vertices.points
        return similarity, self.graph.advance(int(vertices.position[0]), cells, weights)

    def relabel(
        self,
        changed: Ints,
        filled: Ints,
        vertices: Vertices,
        anomalous: Flags,
        random: np.random.Generator,
    ) -> None:
        """Take up the pins' `changed` places, of which the `filled` now hold `vertices`."""
        graph = self.graph
        changed, filled = graph.window + changed, graph.window + filled
        withdrawn = bool(graph.vertex_weights[changed].any())
        if not withdrawn and not len(filled):
            return
        graph.vertex_weights[changed] = graph.targets[changed] = 0
        self.points[:, filled] = vertices.points
        graph.connect(filled, np.arange(len(graph.family)), self.families.cells(vertices)[0])
        self._mark(filled, anomalous)
        # A "normal" verdict among normal events is no news to the label trees.
        sums = graph.sums[graph.incidence[filled, FIRST_LABEL_TREE:]]
        news = anomalous | ((sums[..., 0] / (sums[..., 2] + 1)).mean(axis=1) > NEWS)
        trees = TREES_PER_VERDICT * int(news.sum() + len(changed) - len(filled))
        if withdrawn or anomalous.any():
            anomalies = self.points[: self.families.levels, np.flatnonzero(graph.targets[:, 0])]
            self.weighting.clusters = cluster(anomalies, random)
        self._regrow(min(trees, LABEL.partitions), random)
        # A retraction must fade at once.
        self.settle(8 if len(changed) > len(filled) else int(trees > 0))

    def _mark(self, places: Ints, anomalous: Flags) -> None:
        graph = self.graph
        graph.vertex_weights[places] = PIN_WEIGHT
        graph.targets[places] = graph.scores[places] = np.array([anomalous, ~anomalous]).T

    def _regrow(self, trees: int, random: np.random.Generator) -> None:
        graph, forest = self.graph, self.families.separating
        anomalies, normals = (np.flatnonzero(verdict) for verdict in graph.targets.T)
        if not trees or not (len(anomalies) or forest.depth.any()):
            return
        unlabelled = np.flatnonzero(graph.vertex_weights[: graph.window])
        backgrounds = unlabelled[random.integers(len(unlabelled), size=(trees, BACKGROUND))]
        votes = (graph.targets[:, 0] - graph.targets[:, 1]).astype(np.float32)
        votes[: graph.window] = -BACKGROUND_VOTE
        regrown = (self.next_tree + np.arange(trees)) % LABEL.partitions
        self.next_tree = (self.next_tree + trees) % LABEL.partitions
        for tree, background in zip(regrown.tolist(), backgrounds, strict=True):
            labelled = (_at_most(PINS_PER_TREE, places, random) for places in (anomalies, normals))
            sample = np.concatenate([*labelled, background])
            forest.separate(tree, self.points, sample, votes, random)
        used = int(np.flatnonzero(graph.vertex_weights)[-1]) + 1
        leaves = forest.leaves(self.points, regrown, used)
        graph.connect(np.arange(used), FIRST_LABEL_TREE + regrown, leaves)


def _at_most(count: int, places: Ints, random: np.random.Generator) -> Ints:
    return places if len(places) <= count else random.permutation(places)[:count]
