"""Incremental label propagation on a hypergraph with weighted vertices.

For each of two verdicts, anomalous and normal, the scores f minimise

    1/P sum_e sum_{v in e} u_v (f_v - m_e)^2  +  FIDELITY sum_v u_v^2 (f_v - y_v)^2

where m_e is the mean of f over hyperedge e, weighted by u. This is the vertex-weighted objective
of Wang et al. (2019) without degrees, which are equal here: every vertex joins one cell of each
of P partitions. Each hyperedge keeps its sums, so the exact minimum over one vertex costs
one pass over that vertex's hyperedges, whatever their size.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hyperwatch_models.stream.kernel import Cells, Doubles, Floats, Ints, bare_kernel, helper
from hyperwatch_models.stream.recording import Run, at_once

FIDELITY = 0.5
WORK_PER_EVENT, ROUND = 2, 32
"""Older vertices that are brought up to date for each event that enters, once a round of events."""
TOLERANCE = 0.0005
"""A smaller step is not worth writing to every hyperedge."""


@dataclass
class Hypergraph:
    """A ring of `window` unlabelled vertices, then places for labelled ones."""

    window: int
    cells: int
    """How many each partition has. Their hyperedges are numbered through, up to 65,536."""
    incidence: Cells
    """Shape (vertices, partitions): the hyperedge of each vertex in each partition."""
    vertex_weights: Doubles
    """u. A place with weight 0 is empty."""
    targets: Doubles
    """y, with shape (vertices, 2)."""
    scores: Doubles
    """f, with shape (vertices, 2)."""
    sums: Doubles
    """Shape (hyperedges, 3): of u f for each verdict, and of u."""
    cursor: int = 0

    @classmethod
    def empty(cls, window: int, labelled: int, partitions: int, cells: int) -> Self:
        vertices = window + labelled
        return cls(
            window,
            cells,
            np.zeros((vertices, partitions), np.uint16),
            np.zeros(vertices),
            np.zeros((vertices, 2)),
            np.zeros((vertices, 2)),
            np.zeros((partitions * cells, 3)),
        )

    def _arrays(self) -> tuple[Cells, Doubles, Doubles, Doubles, Doubles]:
        return self.incidence, self.vertex_weights, self.targets, self.scores, self.sums

    def advance(self, positions: Ints, cells: Cells, weights: Floats, run: Run = at_once) -> Floats:
        """Score each event, then let it replace the oldest.

        `cells` has shape (partitions, events). Returns shape (events, 2): the mean score that each
        event found in its hyperedges.
        """
        found = np.empty((len(weights), 2), np.float32)
        run(
            self._advance,
            positions,
            cells,
            weights,
            self.window,
            self.cells,
            *self._arrays(),
            found,
        )
        return found

    def _advance(self, *arguments: Any) -> None:
        self.cursor = _advance(self.cursor, *arguments)

    def preview(self, positions: Ints, cells: Cells, weights: Floats, run: Run) -> Floats:
        """Return what `advance` would for one event, and change nothing."""
        found = np.empty((1, 2), np.float32)
        graph = self.window, self.cells, self.incidence, self.vertex_weights, self.scores, self.sums
        run(_preview, positions, cells, weights, *graph, found)
        return found

    def connect(self, vertices: Ints, cells: Cells) -> None:
        """Put vertices into cells, of shape (partitions, vertices). They count once weighed."""
        self.incidence[vertices] = cells.T + self.cells * np.arange(len(cells))

    def count(self, vertices: Ints, sign: int) -> None:
        """Add these vertices to their hyperedges' sums, or with a `sign` of -1 take them out."""
        _count(vertices, sign, self.incidence, self.vertex_weights, self.scores, self.sums)

    def recount(self) -> None:
        """Take up direct changes to the weights or the scores, and shed rounding error."""
        self.sums[:] = 0
        self.count(np.arange(len(self.scores)), 1)

    def repartition(self, partitions: Ints, cells: Cells) -> None:
        """Move the first vertices, which are all that have a weight, to these cells."""
        graph = self.cells, self.incidence, self.vertex_weights, self.scores, self.sums
        _repartition(partitions, cells, *graph)

    def sweep(self, tolerance: float = TOLERANCE) -> float:
        """Update every vertex once, the labelled first. Return the largest change of a score."""
        vertices = np.arange(len(self.scores) - 1, -1, -1)
        return float(self._relax(vertices, tolerance).max())

    def residual(self, vertices: Ints) -> Doubles:
        """Return how far one more update would move each of these vertices, and move none."""
        return self._relax(vertices, np.inf)

    def _relax(self, vertices: Ints, tolerance: float) -> Doubles:
        steps = np.zeros(len(vertices))
        _relax_each(vertices, tolerance, *self._arrays(), steps)
        return steps


@bare_kernel
def _repartition(
    partitions: Ints,
    cells: Cells,
    width: int,
    incidence: Cells,
    weights: Doubles,
    scores: Doubles,
    sums: Doubles,
) -> None:
    for p in partitions:
        for edge in range(p * width, (p + 1) * width):
            sums[edge, 0] = sums[edge, 1] = sums[edge, 2] = 0
    for v in range(cells.shape[1]):
        u = weights[v]
        yes, no = u * scores[v, 0], u * scores[v, 1]
        for k in range(len(partitions)):
            p = np.uint64(partitions[k])
            edge = incidence[v, p] = partitions[k] * width + cells[k, v]
            sums[edge, 0] += yes
            sums[edge, 1] += no
            sums[edge, 2] += u


@bare_kernel
def _count(
    vertices: Ints, sign: int, incidence: Cells, weights: Doubles, scores: Doubles, sums: Doubles
) -> None:
    for v in vertices:
        u = sign * weights[v]
        if u != 0:
            _add(incidence, v, u * scores[v, 0], u * scores[v, 1], u, sums)


@helper
def _add(incidence: Cells, v: int, yes: float, no: float, weight: float, sums: Doubles) -> None:
    for p in range(incidence.shape[1]):
        edge = incidence[v, p]
        sums[edge, 0] += yes
        sums[edge, 1] += no
        sums[edge, 2] += weight


@bare_kernel
def _relax_each(
    vertices: Ints,
    tolerance: float,
    incidence: Cells,
    weights: Doubles,
    targets: Doubles,
    scores: Doubles,
    sums: Doubles,
    steps: Doubles,
) -> None:
    for i in range(len(vertices)):
        steps[i] = _relax(vertices[i], tolerance, incidence, weights, targets, scores, sums)


@helper
def _relax(
    vertex: int,
    tolerance: float,
    incidence: Cells,
    weights: Doubles,
    targets: Doubles,
    scores: Doubles,
    sums: Doubles,
) -> float:
    """Move a vertex to its minimum with all others fixed, and return how far off it was."""
    v, partitions = np.uint64(vertex), incidence.shape[1]
    u = weights[v]
    if u == 0:
        return 0.0
    yes = no = own = 0.0
    for p in range(partitions):
        edge = incidence[v, p]
        share = 1 / (partitions * sums[edge, 2])
        yes += share * sums[edge, 0]
        no += share * sums[edge, 1]
        own += share
    pull = FIDELITY * u
    curvature = 1 + pull - u * own
    step_yes = (yes + pull * targets[v, 0] - (1 + pull) * scores[v, 0]) / curvature
    step_no = (no + pull * targets[v, 1] - (1 + pull) * scores[v, 1]) / curvature
    step: float = max(abs(step_yes), abs(step_no))
    if step > tolerance:
        scores[v, 0] += step_yes
        scores[v, 1] += step_no
        for p in range(partitions):
            sums[incidence[v, p], 0] += u * step_yes
            sums[incidence[v, p], 1] += u * step_no
    return step


@bare_kernel
def _advance(
    cursor: int,
    positions: Ints,
    cells: Cells,
    new_weights: Floats,
    window: int,
    width: int,
    incidence: Cells,
    weights: Doubles,
    targets: Doubles,
    scores: Doubles,
    sums: Doubles,
    found: Floats,
) -> int:
    partitions = len(cells)
    v = positions[0] % window - 1
    for i in range(len(new_weights)):
        v = v + 1 if v + 1 < window else 0
        u = weights[v]
        _add(incidence, v, -u * scores[v, 0], -u * scores[v, 1], -u, sums)
        u = weights[v] = np.float64(new_weights[i])
        yes = no = own = 0.0
        for p in range(partitions):
            edge = incidence[v, p] = p * width + cells[p, i]
            share = 1 / (partitions * (sums[edge, 2] + u))
            yes += share * sums[edge, 0]
            no += share * sums[edge, 1]
            own += share
        found[i, 0], found[i, 1] = max(yes, 0), max(no, 0)
        curvature = 1 + FIDELITY * u - u * own
        scores[v, 0], scores[v, 1] = yes / curvature, no / curvature
        _add(incidence, v, u * scores[v, 0], u * scores[v, 1], u, sums)
        if positions[i] % ROUND == 0:
            for _ in range(ROUND * WORK_PER_EVENT):
                due = cursor if cursor < len(weights) else 0
                _relax(due, TOLERANCE, incidence, weights, targets, scores, sums)
                cursor = due + 1
    return cursor


@bare_kernel
def _preview(
    positions: Ints,
    cells: Cells,
    new_weights: Floats,
    window: int,
    width: int,
    incidence: Cells,
    weights: Doubles,
    scores: Doubles,
    sums: Doubles,
    found: Floats,
) -> None:
    """The sums of `_advance`, in its order, as if the oldest vertex had left."""
    oldest = positions[0] % window
    yes = no = 0.0
    for p in range(len(cells)):
        edge = p * width + cells[p, 0]
        gone = weights[oldest] if incidence[oldest, p] == edge else 0.0
        share = 1 / (len(cells) * (sums[edge, 2] - gone + new_weights[0]))
        yes += share * (sums[edge, 0] - gone * scores[oldest, 0])
        no += share * (sums[edge, 1] - gone * scores[oldest, 1])
    found[0, 0], found[0, 1] = max(yes, 0), max(no, 0)
