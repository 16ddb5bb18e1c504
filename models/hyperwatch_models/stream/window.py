"""The window and the labelled examples as one hypergraph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream import labelled
from hyperwatch_models.stream.families import (
    FAMILIES,
    FIRST_LABEL_TREE,
    LABEL,
    NEIGHBOUR,
    Families,
    Vertices,
)
from hyperwatch_models.stream.forest import Forest
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints
from hyperwatch_models.stream.neighbours import GROUP, cluster, grouped
from hyperwatch_models.stream.parameters import Parameters
from hyperwatch_models.stream.propagation import Hypergraph
from hyperwatch_models.stream.weighting import Weighting

LABELS_PER_TREE = 200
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
    ambient: float = 0
    """The median "anomalous" score. What reaches even a median event says nothing of any."""
    normals: int = 0
    """How many examples are normal."""
    usual_reach: float = 0
    """The median distance from an event to the nearest normal anchor."""

    @classmethod
    def build(
        cls,
        size: int,
        places: Ints,
        vertices: Vertices,
        anomalous: Flags,
        normal: Floats,
        scores: Doubles,
        parameters: Parameters,
        autocorrelation: float,
        random: np.random.Generator,
    ) -> Self:
        """Connect `vertices` at `places`: the window's, then an example for each of `anomalous`.

        `normal` holds the levels of shuffled normal points. `scores` are the window's so far.
        """
        count, levels = len(places) - len(anomalous), vertices.points[: len(normal)]
        isolation = vertices.isolation
        chosen = count + random.permutation(len(anomalous))
        chosen = chosen[np.argsort(~anomalous[chosen - count], kind="stable")]
        others = np.r_[chosen[:GROUP], random.permutation(count)]
        others = levels[:, others[: (NEIGHBOUR.partitions - 1) * GROUP]]
        anchors = np.concatenate([grouped(normal[:, :GROUP]), grouped(others)])
        families = Families(len(normal), anchors, Forest.stumps(LABEL.partitions))
        cells, reach = families.cells(vertices)

        (partitions, widths), weights = np.array(FAMILIES).T, np.array(parameters.edge_weights)
        family = np.repeat(np.arange(len(FAMILIES)), partitions)
        edge_weights, widths = (weights / partitions)[family], widths[family]
        graph = Hypergraph.empty(size, labelled.CAPACITY, family, edge_weights, widths)
        graph.connect(places, cells)
        points = np.zeros((len(vertices.points), size + labelled.CAPACITY), np.float32)
        points[:, places] = vertices.points
        weighting = Weighting(
            parameters, anchors[:0], float(isolation.min()), float(isolation.max()), autocorrelation
        )
        window = cls(
            graph,
            families,
            weighting,
            points,
            usual_reach=float(np.median(reach[:count])),
        )
        window._mark(places[count:], anomalous, vertices.points[-1, count:])
        window._gather_examples(True, random)
        similarity = weighting.similarity(levels, reach)
        graph.vertex_weights[places[:count]] = weighting.unlabelled(isolation, similarity)[:count]
        graph.scores[:size] = scores
        graph.recount()
        window._regrow(LABEL.partitions, random)
        window._settle(2)
        return window

    def _settle(self, sweeps: int) -> None:
        """Propagate after the hypergraph has been changed."""
        graph = self.graph
        if not graph.targets[graph.window :].any():
            graph.scores[:], sweeps = 0, 0
            graph.recount()
        for _ in range(sweeps):
            graph.sweep()
        scores = graph.scores[: graph.window, 0][graph.vertex_weights[: graph.window] > 0]
        self.ambient = float(np.median(scores))

    def advance(self, position: int, vertices: Vertices) -> tuple[Floats, Floats]:
        """Let events in. Return their similarity to known anomalies, and the scores they found."""
        cells, reach = self.families.cells(vertices)
        similarity = self.weighting.similarity(vertices.points[: self.families.levels], reach)
        weights = self.weighting.unlabelled(vertices.isolation, similarity)
        start, count = position % self.graph.window, len(weights)
        fit = min(count, self.graph.window - start)
        self.points[:, start : start + fit] = vertices.points[:, :fit]
        self.points[:, : count - fit] = vertices.points[:, fit:]
        found = self.graph.advance(position, cells, weights)
        parameters = self.weighting.parameters
        scores = (found * np.array(parameters.edge_weights, np.float32)[:, None]).sum(axis=1)
        scores[:, 0] = np.maximum(scores[:, 0] - self.ambient, 0) * parameters.propagation
        # Exactly 0 would mean that no anomaly is known.
        return similarity if parameters.similarity else np.minimum(similarity, 1e-20), scores

    def relabel(
        self,
        changed: Ints,
        filled: Ints,
        vertices: Vertices,
        anomalous: Flags,
        retracted: bool,
        random: np.random.Generator,
    ) -> None:
        """Take up the examples' `changed` places, of which the `filled` now hold `vertices`."""
        graph = self.graph
        changed, filled = graph.window + changed, graph.window + filled
        withdrawn = bool(graph.vertex_weights[changed].any())
        had_anomalies = bool(graph.targets[changed, 0].any())
        if not withdrawn and not len(filled):
            return
        graph.count(changed, -1)
        graph.vertex_weights[changed] = graph.targets[changed] = 0
        self.points[:, filled] = vertices.points
        graph.connect(filled, self.families.cells(vertices)[0])
        self._mark(filled, anomalous, vertices.points[-1])
        sums = graph.sums[graph.incidence[filled, FIRST_LABEL_TREE:]]
        graph.count(filled, 1)
        suspected = (sums[..., 0] / (sums[..., 2] + 1)).mean(axis=1)
        # The more the label trees were wrong, the more of them are regrown.
        surprise = ((anomalous - suspected) ** 2).sum() + (retracted or had_anomalies)
        trees = round(min(surprise, 1) * LABEL.partitions)
        self._gather_examples(had_anomalies or bool(anomalous.any()), random)
        self._regrow(trees, random)
        self._settle(8 if retracted else 1)  # A retraction must fade at once.

    def _gather_examples(self, new_anomalies: bool, random: np.random.Generator) -> None:
        anomalies, normals = self._examples()
        self.normals = len(normals)
        levels, examples = self.points[: self.families.levels], self.weighting.examples
        if not len(anomalies):
            self.weighting.examples = examples[:0]
            return
        if new_anomalies:
            examples = cluster(levels.take(anomalies, axis=1), random)
        if len(normals) > GROUP:  # the most suspect, which are the ones that matter here
            suspicion = self.graph.scores[normals, 0]
            normals = normals[np.argsort(suspicion, kind="stable")[-GROUP:]]
        known = grouped(levels.take(normals, axis=1))
        self.weighting.examples = np.concatenate([examples[:1], known])

    def _examples(self) -> tuple[Ints, Ints]:
        """Return the places of the anomalies and of the normals."""
        size = self.graph.window
        anomalous, normal = self.graph.targets[size:].T > 0
        return size + anomalous.nonzero()[0], size + normal.nonzero()[0]

    def _mark(self, places: Ints, anomalous: Flags, suspicion: Floats) -> None:
        graph = self.graph
        graph.vertex_weights[places] = self.weighting.labelled(anomalous, suspicion)
        graph.targets[places] = graph.scores[places] = np.array([anomalous, ~anomalous]).T

    def _regrow(self, trees: int, random: np.random.Generator) -> None:
        graph, forest = self.graph, self.families.separating
        anomalies, normals = self._examples()
        if not trees or not (len(anomalies) or forest.depth.any()):
            return
        unlabelled = np.flatnonzero(graph.vertex_weights[: graph.window] > 0)
        backgrounds = unlabelled[random.integers(len(unlabelled), size=(trees, BACKGROUND))]
        votes = (graph.targets[:, 0] - graph.targets[:, 1]).astype(np.float32)
        weights = graph.vertex_weights[: graph.window]
        votes[: graph.window] = -BACKGROUND_VOTE * weights / weights[unlabelled].mean()
        regrown = random.permutation(LABEL.partitions)[:trees]
        for tree, background in zip(regrown.tolist(), backgrounds, strict=True):
            chosen = (_at_most(LABELS_PER_TREE, places, random) for places in (anomalies, normals))
            sample = np.concatenate([*chosen, background])
            forest.separate(tree, self.points, sample, votes, random)
        used = int(np.flatnonzero(graph.vertex_weights > 0)[-1]) + 1
        leaves = forest.leaves(self.points, regrown, used)
        graph.repartition(FIRST_LABEL_TREE + regrown, leaves)


def _at_most(count: int, places: Ints, random: np.random.Generator) -> Ints:
    return places if len(places) <= count else random.permutation(places)[:count]
