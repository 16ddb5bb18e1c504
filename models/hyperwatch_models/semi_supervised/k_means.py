"""k-means that starts from the labelled rows."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances

from hyperwatch_models.classifier import MarginClassifier
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    Floats,
    validate_fit,
    validate_rows,
)


class SeededKMeans(MarginClassifier):
    """Seeded k-means, after Basu, Banerjee and Mooney (2002).

    There is one cluster a class, on scaled columns. It starts at the mean of the class's labelled
    rows, and from there moves freely. k-means favours clusters of like size, so a rare class's
    cluster tends to drift into the common one.

    Parameters
    ----------
    max_iter : int
        The most rounds of k-means.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (classes, columns)
        In the scaled columns.
    """

    def __init__(self, *, max_iter: int = 300) -> None:
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of which some have `y = -1`, no label."""
        rows, self.classes_, codes = validate_fit(self, X, y)
        self.scale_ = Scaler(rows)
        points = self.scale_(rows)
        seeds = np.array([points[codes == code].mean(axis=0) for code in range(len(self.classes_))])
        means = KMeans(len(seeds), init=seeds, max_iter=self.max_iter).fit(points)
        self.cluster_centers_, self.n_iter_ = means.cluster_centers_, means.n_iter_
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return minus each centre's squared distance; for two classes, the second's lead."""
        rows = validate_rows(self, X)
        squares: Floats = euclidean_distances(
            self.scale_(rows), self.cluster_centers_, squared=True
        )
        return squares[:, 0] - squares[:, 1] if len(self.classes_) == 2 else -squares
