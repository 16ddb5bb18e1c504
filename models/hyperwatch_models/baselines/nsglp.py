"""Label propagation on a non-negative sparse graph (NSGLP)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import cg
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.hypergraph.core import MAX_VERTICES
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Floats,
    Seed,
    check_counts,
    check_dense_size,
    check_range,
    validate_fit,
    validate_rows,
)

# Of the mean squared distance. It shares weight evenly among duplicate neighbours.
RIDGE = 1e-3


class NSGLP(Classifier):
    """NSGLP, after Zhang, Jing and Wang (2017).

    Labels are dropped at random until the classes have equally many. Each row, on scaled columns,
    is written as a weighted mean of its neighbours; weights may not be negative, so most are zero.
    Labels spread along those weights, and a new row takes the same mean of its neighbours' scores.
    The search for neighbours is exact, and it takes at most 500,000 rows.

    Parameters
    ----------
    n_neighbors : int
        How many rows may take part in a row's mean, or all if there are fewer.
    alpha : float
        Between 0 and 1: how much of a score comes from the neighbours, and not from the label.
    random_state : int, RandomState or None

    Attributes
    ----------
    graph_ : sparse array of shape (rows, rows)
        Each row's weights, which sum to 1.
    seeds_ : ndarray
        The rows whose labels were kept.
    label_distributions_ : ndarray of shape (rows, classes)
        Even for a row that no label reaches.
    """

    def __init__(
        self, n_neighbors: int = 15, *, alpha: float = 0.9, random_state: Seed = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of which some have `y = -1`, no label."""
        check_counts(self, n_neighbors=1)
        check_range(self, "alpha", 0, 1, ends=False)
        rows, self.classes_, codes = validate_fit(self, X, y)
        check_dense_size(self, len(rows), MAX_VERTICES)
        random = check_random_state(self.random_state)
        counts = np.bincount(codes[codes != UNLABELLED])
        members = (np.flatnonzero(codes == code) for code in range(len(counts)))
        self.seeds_ = np.concatenate([random.permutation(own)[: counts.min()] for own in members])
        targets = np.zeros((len(counts), len(rows)))
        targets[codes[self.seeds_], self.seeds_] = 1

        self.scale_ = Scaler(rows)
        self.points_ = self.scale_(rows)
        self.search_ = NearestNeighbors(n_neighbors=min(self.n_neighbors, len(rows) - 1))
        near = self.search_.fit(self.points_).kneighbors(return_distance=False)
        self.graph_ = sparse_weights(self.points_, self.points_, near)
        both_ways = self.graph_ + self.graph_.T
        norm = sparse.diags_array(both_ways.sum(axis=1) ** -0.5)
        system = sparse.eye_array(len(rows)) - self.alpha * (norm @ both_ways @ norm)
        scores = np.column_stack([cg(system, target, rtol=1e-12)[0] for target in targets])
        scores = np.maximum(scores, 0) + 1e-12
        self.label_distributions_ = scores / scores.sum(axis=1, keepdims=True)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the score, which treats the classes as equally common."""
        rows = validate_rows(self, X)
        points = self.scale_(rows)
        near = self.search_.kneighbors(points, return_distance=False)
        shares: Floats = sparse_weights(points, self.points_, near) @ self.label_distributions_
        return shares


def sparse_weights(points: Floats, others: Floats, near: NDArray[np.intp]) -> sparse.csr_array:
    """Return weights on `others`, at least 0 and summing to 1, that best rebuild each point.

    Point i may use the rows `near[i]`. The error is homogeneous in the weights, so asking for their
    sum as one more equation changes only their scale.
    """
    count = near.shape[1]
    fixed = np.vstack([np.sqrt(RIDGE) * np.eye(count), np.ones(count)])
    wanted = np.zeros(points.shape[1] + count + 1)
    wanted[-1] = 1
    weights = np.empty(near.shape)
    for row, point in enumerate(points):
        offsets = others[near[row]] - point
        offsets /= np.linalg.norm(offsets) / np.sqrt(count) or 1.0
        weights[row] = nnls(np.vstack([offsets.T, fixed]), wanted, maxiter=100 * count)[0]
    weights /= weights.sum(axis=1, keepdims=True)
    starts, places = np.nonzero(weights)
    entries = weights[starts, places], (starts, near[starts, places])
    return sparse.csr_array(entries, shape=(len(points), len(others)))
