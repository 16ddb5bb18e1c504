"""The cost-sensitive Laplacian score (Liu, Miao and Zhang 2014) as a feature selector."""

from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hyperwatch_models.hypergraph.core import MAX_VERTICES, Neighbours
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Classes,
    Codes,
    Floats,
    check_counts,
    check_dense_size,
    check_positive,
    positive_code,
    validate_fit,
)


def laplacian_scores(
    points: Floats, codes: Codes, costs: Floats, n_neighbors: int, variance_weight: float
) -> Floats:
    """Score each column of labelled `points`; see `CostSensitiveLaplacianSelector`."""
    distances, found = Neighbours(points).of_each_other(n_neighbors)
    heat = np.exp(-np.square(distances / (distances.mean() or 1.0)))
    size, width = found.shape
    directed = sparse.csr_array(
        (heat.ravel(), found.ravel(), np.arange(size + 1) * width), shape=(size, size)
    )
    similar = directed.maximum(directed.T).tocoo()
    across = codes[similar.row] != codes[similar.col]
    first, second = similar.row[across], similar.col[across]
    pull = costs[first] * similar.data[across]
    separation = np.array([pull @ np.square(column[first] - column[second]) for column in points.T])
    variance = (costs * similar.sum(axis=1)) @ np.square(points - points.mean(axis=0))
    scores: Floats = -separation - variance_weight * variance
    return scores


class CostSensitiveLaplacianSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the columns that differ most between neighbouring rows of different classes.

    With S the heat-kernel graph of nearest neighbours, D its degrees and c a row's cost, a scaled
    column f scores ``-Σ c_i S_ij (f_i - f_j)² - variance_weight · Σ c_i D_i (f_i - mean)²``, the
    first sum over pairs of different classes. Lowest is best; a constant column scores 0, the
    worst. Unlabelled rows (``y = -1``) only inform the scaling. `transform` returns the kept
    columns unscaled.

    Parameters
    ----------
    n_features : int or float
        How many columns to keep; a float is a share of them, rounded up.
    miss_cost : float or None
        The cost of a row of the positive class, where the others cost 1. With more than two
        classes, every class but the commonest is positive. None makes the classes weigh the same.
    pos_label : label or None
        Of two classes, the positive one. None means the larger number, or the rarer text.
    n_neighbors : int
    variance_weight : float

    Attributes
    ----------
    scores_ : ndarray of shape (n_columns,)
    """

    def __init__(
        self,
        n_features: int | float = 0.5,
        *,
        miss_cost: float | None = None,
        pos_label: object = None,
        n_neighbors: int = 10,
        variance_weight: float = 1e-5,
    ) -> None:
        self.n_features = n_features
        self.miss_cost = miss_cost
        self.pos_label = pos_label
        self.n_neighbors = n_neighbors
        self.variance_weight = variance_weight

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Score the columns of `X` on the rows that `y` labels."""
        check_counts(self, n_neighbors=1)
        check_positive(self, "variance_weight", zero=True)
        rows, classes, codes = validate_fit(self, X, y)
        count = self._count(rows.shape[1])
        labelled = np.flatnonzero(codes != UNLABELLED)
        check_dense_size(self, len(labelled), MAX_VERTICES, "labelled rows")
        # Sorted, so that ties between neighbours do not depend on the order of the table.
        labelled = labelled[np.lexsort((codes[labelled], *rows[labelled].T))]
        points, codes = Scaler(rows)(rows[labelled]), codes[labelled]
        costs = self._class_costs(classes, codes)[codes]
        self.scores_ = laplacian_scores(
            points, codes, costs, self.n_neighbors, self.variance_weight
        )
        self._support = np.zeros(rows.shape[1], dtype=bool)
        self._support[np.argsort(self.scores_, kind="stable")[:count]] = True
        return self

    def _count(self, columns: int) -> int:
        wanted = self.n_features
        if isinstance(wanted, Integral) and 1 <= wanted <= columns:
            return int(wanted)
        if isinstance(wanted, Real) and 0 < wanted <= 1:
            return max(1, int(np.ceil(round(wanted * columns, 9))))
        raise ValueError(
            f"n_features is {wanted!r}, but must be a count from 1 to {columns}, "
            "or a share above 0 and up to 1.0."
        )

    def _class_costs(self, classes: Classes, codes: Codes) -> Floats:
        counts = np.bincount(codes)
        if len(classes) == 2:
            normal = 1 - positive_code(classes, codes, self.pos_label)
        elif self.pos_label is None:
            normal = int(counts.argmax())
        else:
            raise ValueError(f"pos_label is for two classes, but y has {len(classes)}.")
        if self.miss_cost is None:
            return np.asarray(counts[normal] / counts)
        check_positive(self, "miss_cost")
        return np.where(np.arange(len(classes)) == normal, 1.0, self.miss_cost)

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self._support

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
