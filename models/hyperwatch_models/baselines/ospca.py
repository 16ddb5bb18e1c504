"""Oversampling PCA: an outlier is a row whose copies would turn the first principal axis."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from hyperwatch_models.validation import (
    Floats,
    check_dense_size,
    check_positive,
    check_range,
    validate_rows,
)

MAX_COLUMNS = 2_000


class OversamplingPCA(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """osPCA, after Yeh, Lee and Lee (2009). It takes no labels.

    A row's outlyingness is 1 - |cos| of the angle by which the first principal axis of the
    standardised table would turn if many copies of the row were added. It is blind to a row that
    lies on that axis, however far out, and needs a table that has a dominant axis. It takes at most
    2,000 columns.

    Parameters
    ----------
    ratio : float
        The number of copies, as a share of the training rows.
    contamination : float
        The share of the training rows that `predict` calls outliers.

    Attributes
    ----------
    explained_variance_, components_ : ndarray
        The principal variances and axes, largest first.
    offset_ : float
        The value of `score_samples` below which a row is an outlier.
    """

    def __init__(self, ratio: float = 0.1, *, contamination: float = 0.1) -> None:
        self.ratio = ratio
        self.contamination = contamination

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the principal axes. `y` is ignored."""
        check_positive(self, "ratio")
        check_range(self, "contamination", 0, 0.5)
        rows = validate_data(self, X, dtype=np.float64, ensure_min_samples=2, ensure_min_features=2)
        check_dense_size(self, rows.shape[1], MAX_COLUMNS, "columns")
        self.scaler_ = StandardScaler().set_output(transform="default").fit(rows)
        points = self.scaler_.transform(rows)
        variances, axes = np.linalg.eigh(points.T @ points / len(points))
        self.explained_variance_, self.components_ = variances[::-1], axes.T[::-1]
        self.offset_ = float(np.quantile(self._normality(rows), self.contamination))
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """Return |cos| - 1, from -1 to 0. As in scikit-learn, lower is more abnormal."""
        return self._normality(validate_rows(self, X))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return `score_samples` less `offset_`: negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        """Return -1 for an outlier and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _normality(self, rows: Floats) -> Floats:
        # With the copies, the covariance is proportional to the old one plus r/(1 + r)·xxᵀ.
        axes = self.components_.T * np.sqrt(self.ratio / (1 + self.ratio))
        turns = [
            turn(self.explained_variance_, self.scaler_.transform(rows[batch]) @ axes)
            for batch in gen_batches(len(rows), 4096)
        ]
        return -np.concatenate(turns)


def turn(variances: Floats, updates: Floats) -> Floats:
    """Return 1 - |cos| between the first axes of diag(variances) and of that plus zzᵀ, for each z.

    `variances` fall. The new axis is proportional to z/(rise + gaps), where the rise of the first
    variance solves Σ z²/(rise + gaps) = 1, and is found by bisecting its logarithm.
    """
    gaps = variances[0] - variances
    squares = np.clip(updates, -1e30, 1e30) ** 2
    squares[:, 0] = np.maximum(squares[:, 0], 1e-60)
    low, high = squares[:, :1], squares.sum(axis=1, keepdims=True)
    for _ in range(50):
        middle = np.sqrt(low * high)
        short = (squares / (middle + gaps)).sum(axis=1, keepdims=True) > 1
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    axis = squares / (high + gaps) ** 2
    axis /= axis.sum(axis=1, keepdims=True)
    # This form of 1 - cos keeps its digits for the small angles of ordinary rows.
    turned: Floats = axis[:, 1:].sum(axis=1) / (1 + np.sqrt(axis[:, 0]))
    return turned
