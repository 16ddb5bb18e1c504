"""The window and the labelled examples as one hypergraph, whose hyperedges are leaves of trees.

Until an anomaly is known those are the isolation trees. From then on they are trees that split on
the verdicts.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hyperwatch_models.stream import labelled
from hyperwatch_models.stream.forest import ISOLATION_TREES, NODES, Forest
from hyperwatch_models.stream.kernel import Cells, Doubles, Flags, Floats, Ints
from hyperwatch_models.stream.neighbours import GROUP, cluster, grouped
from hyperwatch_models.stream.parameters import Parameters
from hyperwatch_models.stream.propagation import Hypergraph
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.weighting import Weighting

TREES = 24
LABELS_PER_TREE = 200
"""Of each verdict."""
BACKGROUND = 128
BACKGROUND_VOTE = 0.2
"""Unlabelled events stand in for normal ones, weakly, so that anomalies get tight cells."""
_IN_TURN = np.arange(TREES) % ISOLATION_TREES


class Vertices(NamedTuple):
    """Events as the hypergraph takes them."""

    points: Floats
    """With no NaN, and with one more column at the end, for the anomaly score."""
    leaves: Cells
    """In the isolation trees."""
    isolation: Floats


class Entrants(NamedTuple):
    """Events that are ready to enter the window."""

    positions: Ints
    points: Floats
    cells: Cells
    weights: Floats
    similarity: Floats
    """To known anomalies."""


@dataclass
class Window:
    graph: Hypergraph
    trees: Forest | None
    """Those that split on verdicts, once one of these has been "anomalous"."""
    weighting: Weighting
    points: Floats
    """Of every vertex."""
    ambient: float = 0
    """The median "anomalous" score. What reaches even a median event says nothing of any."""
    normals: int = 0
    """How many examples are normal."""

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
        count = len(places) - len(anomalous)
        graph = Hypergraph.empty(size, labelled.CAPACITY, TREES, NODES)
        points = np.zeros((len(vertices.points), size + labelled.CAPACITY), np.float32)
        points[:, places] = vertices.points
        weighting = Weighting.of(normal, vertices.isolation, autocorrelation, parameters)
        window = cls(graph, None, weighting, points)
        graph.connect(places, window._cells(vertices))
        window._mark(places[count:], anomalous, vertices.points[-1, count:])
        window._gather_examples(True, random)
        weights = weighting.unlabelled(vertices.isolation, weighting.similarity(vertices.points))
        graph.vertex_weights[places[:count]] = weights[:count]
        graph.scores[:size] = scores
        graph.recount()
        window._regrow(TREES, random)
        window._settle(2)
        return window

    def _cells(self, vertices: Vertices, run: Run = at_once) -> Cells:
        if self.trees is not None:
            return self.trees.leaves(vertices.points, run=run)
        cells = np.empty((TREES, len(vertices.isolation)), np.uint16)
        run(vertices.leaves.take, _IN_TURN, 0, cells)
        return cells

    def _settle(self, sweeps: int) -> None:
        """Propagate after the hypergraph has been changed."""
        graph = self.graph
        if not graph.targets[graph.window :].any():
            graph.scores[:], sweeps = 0, 0
            graph.recount()
        for _ in range(sweeps):
            graph.sweep()
        scores = graph.scores[: graph.window, 0][graph.vertex_weights[: graph.window] > 0]
        middle = np.sort(scores)[[(len(scores) - 1) // 2, len(scores) // 2]]
        self.ambient = float(middle.sum() / 2)  # `np.median` takes several times as long.

    def entrants(self, positions: Ints, vertices: Vertices, run: Run) -> Entrants:
        similarity = self.weighting.similarity(vertices.points, run)
        weights = self.weighting.unlabelled(vertices.isolation, similarity, run)
        return Entrants(positions, vertices.points, self._cells(vertices, run), weights, similarity)

    def advance(self, entrants: Entrants, run: Run) -> Floats:
        """Let events in, and return the scores that they found."""
        run(self._hold, entrants.positions, entrants.points)
        return self.graph.advance(entrants.positions, entrants.cells, entrants.weights, run)

    def preview(self, entrants: Entrants, run: Run) -> Floats:
        """Return what `advance` would for one event, and change nothing."""
        return self.graph.preview(entrants.positions, entrants.cells, entrants.weights, run)

    def _hold(self, positions: Ints, points: Floats) -> None:
        start, count = positions.item(0) % self.graph.window, len(positions)
        fit = min(count, self.graph.window - start)
        self.points[:, start : start + fit] = points[:, :fit]
        if fit < count:
            self.points[:, : count - fit] = points[:, fit:]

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
        graph.connect(filled, self._cells(vertices))
        self._mark(filled, anomalous, vertices.points[-1])
        sums = graph.sums[graph.incidence[filled]]
        graph.count(filled, 1)
        suspected = (sums[..., 0] / (sums[..., 2] + 1)).mean(axis=1)
        # The more the trees were wrong, the more of them are regrown.
        surprise = ((anomalous - suspected) ** 2).sum() + (retracted or had_anomalies)
        self._gather_examples(had_anomalies or bool(anomalous.any()), random)
        if trees := round(min(surprise, 1) * TREES):
            self._regrow(trees, random)
        self._settle(8 if retracted else 1)  # A retraction must fade at once.

    def _gather_examples(self, new_anomalies: bool, random: np.random.Generator) -> None:
        anomalies, normals = self._examples()
        self.normals = len(normals)
        levels, examples = self.weighting.levels(self.points), self.weighting.examples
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
        graph = self.graph
        anomalies, normals = self._examples()
        if not len(anomalies):
            return
        if self.trees is None:
            self.trees, trees = Forest.stumps(TREES), TREES
        unlabelled = np.flatnonzero(graph.vertex_weights[: graph.window] > 0)
        backgrounds = unlabelled[random.integers(len(unlabelled), size=(trees, BACKGROUND))]
        votes, weights = (
            np.empty(len(graph.targets), np.float32),
            graph.vertex_weights[: graph.window],
        )
        votes[anomalies], votes[normals] = 1, -1
        votes[: graph.window] = -BACKGROUND_VOTE * weights / weights[unlabelled].mean()
        regrown = random.permutation(TREES)[:trees]
        for tree, background in zip(regrown.tolist(), backgrounds, strict=True):
            chosen = (_at_most(LABELS_PER_TREE, places, random) for places in (anomalies, normals))
            sample = np.concatenate([*chosen, background])
            self.trees.separate(tree, self.points, sample, votes, random)
        used = int(np.flatnonzero(graph.vertex_weights > 0)[-1]) + 1
        graph.repartition(regrown, self.trees.leaves(self.points, regrown, used))


def _at_most(count: int, places: Ints, random: np.random.Generator) -> Ints:
    return places if len(places) <= count else random.permutation(places)[:count]
