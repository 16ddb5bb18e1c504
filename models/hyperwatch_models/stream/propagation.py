"""Incremental label propagation on a hypergraph with weighted vertices.

For each of two verdicts, anomalous and normal, the scores f minimise

    sum_e w_e sum_{v in e} u_v (f_v - m_e)^2  +  FIDELITY sum_v u_v^2 (f_v - y_v)^2

where m_e is the mean of f over hyperedge e, weighted by u. This is the vertex-weighted objective
of Wang et al. (2019) without degrees, which are equal here: every vertex joins one cell of each
partition. Each hyperedge keeps its sums, so the exact minimum over one vertex costs one pass over
that vertex's hyperedges, whatever their size.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.kernel import Cells, Doubles, Floats, Ints, kernel

FIDELITY = 0.5
WORK_PER_EVENT = 2
"""Older vertices that are brought up to date each time that an event enters."""


@dataclass
class Hypergraph:
    """A ring of `window` unlabelled vertices, then places for labelled ones."""

    window: int
    family: Ints
    """Shape (partitions,): the family of each partition's hyperedges."""
    first_edge: Cells
    """The number of the hyperedge that is each partition's cell 0."""
    edge_weights: Doubles
    """w, for each partition's hyperedges."""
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
    def empty(
        cls, window: int, pins: int, family: Ints, edge_weights: Doubles, cells: Ints
    ) -> Self:
        """`cells` says how many each partition has; in all there may be 65,536."""
        vertices = window + pins
        return cls(
            window,
            family,
            (np.cumsum(cells) - cells).astype(np.uint16),
            edge_weights,
            np.zeros((vertices, len(family)), np.uint16),
            np.zeros(vertices),
            np.zeros((vertices, 2)),
            np.zeros((vertices, 2)),
            np.zeros((cells.sum(), 3)),
        )

    def _arrays(self) -> tuple[Doubles, Cells, Doubles, Doubles, Doubles, Doubles]:
        return (
            self.edge_weights,
            self.incidence,
            self.vertex_weights,
            self.targets,
            self.scores,
            self.sums,
        )

    def advance(self, position: int, cells: Cells, weights: Floats) -> Floats:
        """Score each event, then let it replace the oldest.

        `cells` has shape (partitions, events). Returns shape (events, families, 2): the mean over
        each family's hyperedges of what the event found there.
        """
        layout = self.window, self.family, self.first_edge
        graph = *layout, *self._arrays()
        found, self.cursor = _advance(position, self.cursor, cells, weights, *graph)
        return found

    def connect(self, vertices: Ints, partitions: Ints, cells: Cells) -> None:
        """Put vertices into cells, of shape (partitions, vertices). `recount` must follow."""
        _connect(vertices, partitions, cells, self.first_edge, self.incidence)

    def recount(self) -> None:
        """Take up direct changes to the incidence or the weights, and shed rounding error."""
        _recount(self.incidence, self.vertex_weights, self.scores, self.sums)

    def sweep(self) -> float:
        """Update every vertex once, the labelled first. Return the largest change of a score."""
        return _sweep(*self._arrays())


@kernel
def _connect(
    vertices: Ints, partitions: Ints, cells: Cells, first: Cells, incidence: Cells
) -> None:
    for i in range(len(vertices)):
        for k in range(len(partitions)):
            p = np.uint64(partitions[k])
            incidence[np.uint64(vertices[i]), p] = first[p] + cells[k, i]


@kernel
def _recount(incidence: Cells, weights: Doubles, scores: Doubles, sums: Doubles) -> None:
    sums[:] = 0
    for v in range(len(weights)):
        u = weights[v]
        if u > 0:
            _add(incidence, v, u * scores[v, 0], u * scores[v, 1], u, sums)


@kernel
def _add(incidence: Cells, v: int, yes: float, no: float, weight: float, sums: Doubles) -> None:
    for p in range(incidence.shape[1]):
        edge = incidence[v, p]
        sums[edge, 0] += yes
        sums[edge, 1] += no
        sums[edge, 2] += weight


@kernel
def _update(
    v: int,
    edge_weights: Doubles,
    incidence: Cells,
    weights: Doubles,
    targets: Doubles,
    scores: Doubles,
    sums: Doubles,
) -> float:
    """Move vertex `v` to its minimum with all others fixed, and return how far it went."""
    u = weights[v]
    if u == 0:
        return 0.0
    yes = no = own = degree = 0.0
    for p in range(len(edge_weights)):
        edge = incidence[v, p]
        share = edge_weights[p] / sums[edge, 2]
        yes += share * sums[edge, 0]
        no += share * sums[edge, 1]
        own += share
        degree += edge_weights[p]
    pull = FIDELITY * u
    curvature = degree + pull - u * own
    step_yes = (yes + pull * targets[v, 0] - (degree + pull) * scores[v, 0]) / curvature
    step_no = (no + pull * targets[v, 1] - (degree + pull) * scores[v, 1]) / curvature
    scores[v, 0] += step_yes
    scores[v, 1] += step_no
    _add(incidence, v, u * step_yes, u * step_no, 0.0, sums)
    return float(max(abs(step_yes), abs(step_no)))


@kernel
def _sweep(
    edge_weights: Doubles,
    incidence: Cells,
    weights: Doubles,
    targets: Doubles,
    scores: Doubles,
    sums: Doubles,
) -> float:
    largest = 0.0
    for v in range(len(weights) - 1, -1, -1):
        largest = max(largest, _update(v, edge_weights, incidence, weights, targets, scores, sums))
    return largest


@kernel
def _advance(
    position: int,
    cursor: int,
    cells: Cells,
    new_weights: Floats,
    window: int,
    family: Ints,
    first_edge: Cells,
    edge_weights: Doubles,
    incidence: Cells,
    weights: Doubles,
    targets: Doubles,
    scores: Doubles,
    sums: Doubles,
) -> tuple[Floats, int]:
    families = family[-1] + 1
    ends = np.zeros(families + 1, np.int64)
    for p in range(len(family)):
        ends[family[p] + 1] = p + 1
    found = np.zeros((len(new_weights), families, 2), np.float32)
    for i in range(len(new_weights)):
        v = (position + i) % window
        u = weights[v]
        _add(incidence, v, -u * scores[v, 0], -u * scores[v, 1], -u, sums)
        u = weights[v] = float(new_weights[i])
        all_yes = all_no = curvature = 0.0
        for k in range(families):
            yes = no = 0.0
            for p in range(ends[k], ends[k + 1]):
                edge = incidence[v, p] = first_edge[p] + cells[p, i]
                share = 1 / (sums[edge, 2] + u)
                yes += share * sums[edge, 0]
                no += share * sums[edge, 1]
                curvature += edge_weights[p] * (1 - u * share)
            found[i, k, 0] = max(yes, 0) / (ends[k + 1] - ends[k])
            found[i, k, 1] = max(no, 0) / (ends[k + 1] - ends[k])
            all_yes += edge_weights[ends[k]] * yes
            all_no += edge_weights[ends[k]] * no
        scores[v, 0] = all_yes / (curvature + FIDELITY * u)
        scores[v, 1] = all_no / (curvature + FIDELITY * u)
        _add(incidence, v, u * scores[v, 0], u * scores[v, 1], u, sums)
        for _ in range(WORK_PER_EVENT):
            cursor = (cursor + 1) % len(weights)
            _update(cursor, edge_weights, incidence, weights, targets, scores, sums)
    return found, cursor
