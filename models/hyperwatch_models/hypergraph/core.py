"""The sparse hypergraph that every learner works on. Nothing here forms an n-by-n array."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import Codes, Floats

# The search for neighbours is exact, so with many columns its time grows with the square of this.
MAX_VERTICES = 500_000


@dataclass(frozen=True)
class Hypergraph:
    """Incidence H (vertices by hyperedges), hyperedge weights w and vertex weights u.

    The Laplacian is ``D^-½ (diag(u·Hw) - U H W Δ^-1 Hᵀ U) D^-½`` with ``Δ = diag(Hᵀu)``. With unit
    weights that is Zhou, Huang and Schölkopf's. The degrees ``D = diag(H1)`` do not follow the
    weights, which keeps it positive semi-definite and makes each step of weight learning exact.
    """

    incidence: sparse.csr_array
    edge_weights: Floats
    vertex_weights: Floats

    @classmethod
    def unweighted(cls, incidence: sparse.csr_array) -> Self:
        return cls(incidence, np.ones(incidence.shape[1]), np.ones(incidence.shape[0]))

    def with_edge_weights(self, weights: Floats) -> Self:
        return replace(self, edge_weights=weights)

    def with_vertex_weights(self, weights: Floats) -> Self:
        return replace(self, vertex_weights=weights)

    @cached_property
    def root_degrees(self) -> Floats:
        roots: Floats = np.sqrt(self.incidence.sum(axis=1))[:, None]
        return roots

    @cached_property
    def _members(self) -> sparse.csc_array:
        return self.incidence.T

    @cached_property
    def _edge_degrees(self) -> Floats:
        degrees: Floats = (self._members @ self.vertex_weights)[:, None]
        return degrees

    @cached_property
    def _weighted_degrees(self) -> Floats:
        degrees: Floats = (self.incidence @ self.edge_weights)[:, None]
        return degrees

    def _edge_means(self, levels: Floats) -> Floats:
        means: Floats = self._members @ (self.vertex_weights[:, None] * levels) / self._edge_degrees
        return means

    def laplacian(self, scores: Floats) -> Floats:
        """Multiply `scores` (vertices by columns) by the Laplacian."""
        levels = scores / self.root_degrees
        pull = self.incidence @ (self.edge_weights[:, None] * self._edge_means(levels))
        scale = self.vertex_weights[:, None] / self.root_degrees
        product: Floats = scale * (self._weighted_degrees * levels - pull)
        return product

    def laplacian_diagonal(self) -> Floats:
        own = self.incidence.power(2) @ (self.edge_weights / self._edge_degrees[:, 0])
        spread = self._weighted_degrees[:, 0] - self.vertex_weights * own
        diagonal: Floats = self.vertex_weights * spread / self.root_degrees[:, 0] ** 2
        return diagonal

    def edge_roughness(self, scores: Floats) -> Floats:
        """How far each hyperedge's members disagree. Weighted by w, it sums to tr(FᵀLF)."""
        roughness: Floats = self.vertex_weights @ self._deviations(scores)
        return roughness

    def vertex_roughness(self, scores: Floats) -> Floats:
        """How far each vertex is from its hyperedges' means. Weighted by u, it sums to the same."""
        roughness: Floats = self._deviations(scores) @ self.edge_weights
        return roughness

    def _deviations(self, scores: Floats) -> sparse.csr_array:
        """The incidence, each entry times its vertex's squared distance from the edge's mean."""
        levels = scores / self.root_degrees
        edges, starts = self.incidence.indices, self.incidence.indptr
        gaps = np.repeat(levels, np.diff(starts), axis=0) - self._edge_means(levels)[edges]
        entries = self.incidence.data * np.square(gaps).sum(axis=1)
        return sparse.csr_array((entries, edges, starts), shape=self.incidence.shape)


class Neighbours:
    """Exact nearest neighbours among fixed points."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        # Trees beat the blocked matrix product only in few dimensions.
        algorithm = "kd_tree" if points.shape[1] <= 7 else "brute"
        self._index = NearestNeighbors(algorithm=algorithm).fit(points)

    def of(self, queries: Floats, count: int) -> tuple[Floats, Codes]:
        """Distances to, and positions of, the `count` nearest points, or all if there are fewer."""
        found = self._index.kneighbors(queries, min(count, len(self.points)), return_distance=False)
        return self._distances(queries, found), found

    def of_each_other(self, count: int) -> tuple[Floats, Codes]:
        """The same for the points themselves. None is its own neighbour."""
        if len(self.points) == 1:
            return np.empty((1, 0)), np.empty((1, 0), dtype=np.intp)
        found = self._index.kneighbors(None, min(count, len(self.points) - 1), False)
        return self._distances(self.points, found), found

    def _distances(self, queries: Floats, found: Codes) -> Floats:
        # The search's own distances carry rounding errors: equal rows are not exactly 0 apart.
        return np.column_stack([np.linalg.norm(queries - self.points[i], axis=1) for i in found.T])


class Vertices:
    """The distinct rows of a table, scaled.

    Equal rows share a vertex, so they get equal scores and cannot crowd out each other's
    neighbours. The vertices are sorted, so the order of the rows does not matter.
    """

    def __init__(self, rows: Floats) -> None:
        distinct, of_row, self.counts = np.unique(
            rows, axis=0, return_inverse=True, return_counts=True
        )
        if len(distinct) > MAX_VERTICES:
            raise ValueError(
                f"The table is too large for a hypergraph: it has {len(distinct):,} distinct rows "
                f"and the limit is {MAX_VERTICES:,}. Fit on a sample, then predict the rest."
            )
        self.of_row: Codes = of_row.ravel()
        self.scale = Scaler(distinct)
        self.points = self.scale(distinct)
        self.neighbours = Neighbours(self.points)

    def hypergraph(self, n_neighbors: int, soft: bool = True) -> Hypergraph:
        """Give each vertex a hyperedge that holds it and its nearest neighbours.

        A soft member counts ``exp(-d²/s²)``, where s is the hyperedge's mean distance from its
        centre. That scale is local, so an outlier stays tied to its neighbours.
        """
        distances, found = self.neighbours.of_each_other(n_neighbors)
        size, width = len(found), found.shape[1] + 1
        entries = np.ones((size, width))
        if soft and width > 1:
            scale = np.maximum(distances.mean(axis=1, keepdims=True), np.finfo(float).tiny)
            entries[:, 1:] = np.exp(-np.square(distances / scale))
        members = np.column_stack([np.arange(size), found])
        columns = (entries.ravel(), members.ravel(), np.arange(size + 1) * width)
        return Hypergraph.unweighted(sparse.csc_array(columns, shape=(size, size)).tocsr())

    def pool(self, targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Turn the rows' targets and weights into the vertices', with the same least squares."""
        total = np.bincount(self.of_row, weights).astype(np.float64)
        sums = np.column_stack([np.bincount(self.of_row, weights * t) for t in targets.T])
        return sums / np.where(total > 0, total, 1.0)[:, None], total

    def interpolate(self, values: Floats, rows: Floats, n_neighbors: int) -> Floats:
        """Average the `values` of each row's nearest vertices, weighted by inverse distance.

        A row that is a vertex gets that vertex's value.
        """
        distances, found = self.neighbours.of(self.scale(rows), n_neighbors)
        closeness = 1 / np.maximum(distances, 1e-100)
        closeness /= closeness.sum(axis=1, keepdims=True)
        average: Floats = np.einsum("rn,rnc->rc", closeness, values[found])
        return average
