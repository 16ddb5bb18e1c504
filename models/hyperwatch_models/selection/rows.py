"""Test-driven selection of training rows: a nearest-neighbour filter, class by class."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.hypergraph.core import MAX_VERTICES, Neighbours
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Classes,
    Codes,
    Floats,
    check_counts,
    check_dense_size,
    validate_fit,
    validate_rows,
)


def nearest_rows(points: Floats, codes: Codes, n_neighbors: int) -> NDArray[np.bool_]:
    """Mark the `n_neighbors` labelled rows nearest to each unlabelled one.

    A class left with fewer than that also keeps as many of its rows as lie nearest to any
    unlabelled one. Equal rows count as one neighbour, and are kept or dropped together.
    """
    labelled = codes != UNLABELLED
    if labelled.all():
        return np.ones(len(codes), dtype=bool)
    targets = points[~labelled]
    distinct, of_row = np.unique(points[labelled], axis=0, return_inverse=True)
    keep = np.zeros(len(codes), dtype=bool)
    keep[labelled] = np.isin(of_row.ravel(), Neighbours(distinct).of(targets, n_neighbors)[1])
    for code in range(codes.max() + 1):
        members = codes == code
        if keep[members].sum() < n_neighbors:
            distances = Neighbours(targets).of(points[members], 1)[0][:, 0]
            keep[members] |= distances <= np.sort(distances)[:n_neighbors].max()
    return keep


class NearestTrainingRows(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """Train a classifier on only those labelled rows that lie near the rows to be judged.

    Pass the rows to be judged to `fit` too, with ``y = -1``: the method is transductive. With no
    unlabelled row, every row is kept. It is meant for labels that come from a wider population,
    such as other projects or plants.

    The classes are searched together, and one that would all but vanish keeps its nearest rows.
    Searching each on its own would raise the rare class's share, and so the cost of missing it.

    Parameters
    ----------
    estimator : classifier
        Fitted on the kept rows, unscaled, and without the unlabelled ones.
    n_neighbors : int
        How many labelled rows to keep for each unlabelled one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray of bool, of shape (n_rows,)
        The rows that were kept.
    estimator_ : classifier
    """

    def __init__(self, estimator: Any, *, n_neighbors: int = 10) -> None:
        self.estimator = estimator
        self.n_neighbors = n_neighbors

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Select among the rows that `y` labels, and fit the classifier on them."""
        check_counts(self, n_neighbors=1)
        rows, self.classes_, codes = validate_fit(self, X, y)
        check_dense_size(self, len(rows), MAX_VERTICES)
        keep = self.support_ = nearest_rows(Scaler(rows)(rows), codes, self.n_neighbors)
        self.estimator_ = clone(self.estimator).fit(rows[keep], self.classes_[codes[keep]])
        return self

    def _ask(self, method: str, X: ArrayLike) -> NDArray[Any]:
        rows = validate_rows(self, X)
        return np.asarray(getattr(self.estimator_, method)(rows))

    def predict(self, X: ArrayLike) -> Classes:
        """Return the classifier's classes."""
        return self._ask("predict", X)

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the classifier's probabilities."""
        return self._ask("predict_proba", X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the classifier's scores."""
        return self._ask("decision_function", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = get_tags(self.estimator).classifier_tags.multi_class
        return tags
