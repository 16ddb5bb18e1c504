"""The graph behind an estimator's input, and the place of any later row in that graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from hyperwatch_models.hypergraph.core import MAX_VERTICES
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.stream.kernel import Doubles, Ints
from hyperwatch_models.validation import Seed, check_choice, check_counts, check_dense_size

Advance = Callable[[float], None]
"""Is told what share of a fit is done."""
Sparse = Any
"""A `scipy.sparse.csr_array`."""


class GivenGraph:
    """A graph that came as an adjacency matrix. A later row holds a node's edges to these nodes."""

    def __init__(self, matrix: Any) -> None:
        self.adjacency = _canonical(matrix)
        self.node_of_row = np.arange(matrix.shape[0])

    def place(self, matrix: Any) -> Sparse:
        """Return weights over the nodes for each row: the node that it is, else its neighbours."""
        edges, count = _canonical(matrix), self.adjacency.shape[0]
        if edges.shape == self.adjacency.shape and not (edges != self.adjacency).nnz:
            return sparse.eye_array(count, format="csr")
        groups = _equal_rows(sparse.vstack([self.adjacency, edges], format="csr"))
        members = _one_hot(groups[:count], groups.max() + 1).T.tocsr()
        same = members[groups[count:]]
        is_new = (np.diff(same.indptr) == 0).astype(np.float64)
        return normalize(same + sparse.diags_array(is_new) @ edges, "l1")

    def pooled(self, vectors: Any) -> Any:
        """Give nodes with the same edges their mean vector, since only chance tells them apart."""
        groups = _equal_rows(sparse.hstack([self.adjacency, self.adjacency.T], format="csr"))
        members = normalize(_one_hot(groups, groups.max() + 1).T, "l1").astype(vectors.dtype)
        return (members @ vectors)[groups]


class NeighbourGraph:
    """The distinct rows of a table, standardised, each joined to its nearest neighbours."""

    def __init__(self, table: Any, neighbours: int) -> None:
        distinct, inverse = np.unique(_dense(table), axis=0, return_inverse=True)
        self.node_of_row = inverse.ravel()
        self._scaler = Scaler(distinct)
        self.points = self.scaled(distinct)
        count = len(distinct)
        self._index = NearestNeighbors(n_neighbors=max(min(neighbours, count - 1), 1))
        self._index.fit(self.points)
        nearest = self._index.kneighbors_graph() if count > 1 else sparse.csr_array((1, 1))
        self.adjacency = _canonical(nearest + nearest.T)

    def scaled(self, table: Any) -> Doubles:
        return self._scaler(_dense(table))

    def place(self, table: Any) -> Sparse:
        """Return weights over the nodes for each row: the node that it is, else its neighbours."""
        points = self.scaled(table)
        nearest = self._index.kneighbors(points, return_distance=False)
        same = np.column_stack([(self.points[nodes] == points).all(axis=1) for nodes in nearest.T])
        weights = (same | ~same.any(axis=1, keepdims=True)).astype(np.float64)
        offsets = np.arange(len(points) + 1) * nearest.shape[1]
        shape = len(points), len(self.points)
        return normalize(sparse.csr_array((weights.ravel(), nearest.ravel(), offsets), shape), "l1")

    def pooled(self, vectors: Any) -> Any:
        """Equal rows are one node already."""
        return vectors


class GraphEstimator(BaseEstimator):  # type: ignore[misc]
    """What the estimators on walks share: reading `X` as a graph, and its seed."""

    affinity: str
    n_neighbors: int
    random_state: Seed

    def _graph_of(self, X: Any) -> GivenGraph | NeighbourGraph:
        """`X` has been through `validate_data`."""
        check_counts(self, n_neighbors=1)
        check_choice(self, "affinity", "auto", "nearest_neighbors", "precomputed")
        is_square = X.shape[0] == X.shape[1]
        if self.affinity == "auto" and sparse.issparse(X) and not is_square:
            raise ValueError(
                f"A sparse X is taken for an adjacency matrix, but its shape is {X.shape}. To "
                "cross-validate on a graph, set affinity='precomputed'; for a sparse table, set "
                "affinity='nearest_neighbors'."
            )
        looks_like_graph = is_square and (sparse.issparse(X) or np.array_equal(X, X.T))
        if self.affinity != "precomputed" and not (self.affinity == "auto" and looks_like_graph):
            check_dense_size(self, X.shape[0], MAX_VERTICES)
            return NeighbourGraph(X, self.n_neighbors)
        check_non_negative(X, f"{type(self).__name__} as an adjacency matrix")
        if not is_square:
            raise ValueError(f"An adjacency matrix must be square, but X has shape {X.shape}.")
        return GivenGraph(X)

    def _checked_rows(self, X: ArrayLike) -> Any:
        check_is_fitted(self)
        rows = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        if isinstance(self._graph, GivenGraph):
            check_non_negative(rows, f"{type(self).__name__} as edges")
        return rows

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        tags.input_tags.sparse = self.affinity != "auto"
        return tags


def _dense(table: Any) -> Any:
    return table.toarray() if sparse.issparse(table) else table


def _canonical(matrix: Any) -> Sparse:
    edges = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    edges.sum_duplicates()
    edges.eliminate_zeros()
    return edges


def _one_hot(codes: Ints, width: int) -> Sparse:
    count = len(codes)
    return sparse.csr_array((np.ones(count), codes, np.arange(count + 1)), (count, width))


def _equal_rows(matrix: Sparse) -> Ints:
    """Number the rows so that equal ones share a number. Two random projections tell them apart."""
    matrix.sort_indices()
    prints = matrix @ np.random.default_rng(0).random((matrix.shape[1], 2))
    return np.unique(prints[:, 0] + 1j * prints[:, 1], return_inverse=True)[1]
