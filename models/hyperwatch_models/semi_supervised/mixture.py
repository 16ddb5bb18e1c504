"""A Gaussian mixture in which labelled rows stay with their class."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Floats,
    check_counts,
    check_dense_size,
    check_positive,
    check_range,
    validate_fit,
    validate_rows,
)

MAX_COLUMNS = 2_000


class ClampedGaussianMixture(Classifier):
    """One Gaussian a class, on scaled columns, fitted by EM to labelled and unlabelled rows.

    A labelled row belongs wholly to its class throughout. It holds a covariance matrix for each
    class, and takes at most 2,000 columns.

    Parameters
    ----------
    unlabelled_weight : float, optional
        What an unlabelled row counts for, from 0 to 1, which is plain EM. By default they weigh
        no more in all than the labelled rows: unless the classes are Gaussian, more weight pulls
        the components away from them.
    reg_covar : float
        Added to every variance of the scaled columns. Without it, a component gains most by
        closing in on one value of a column that has few, whatever the labels say.
    max_iter : int
        The most rounds of EM.
    tol : float
        It stops when a round raises the objective by less than this for each row.

    Attributes
    ----------
    weights_, means_, covariances_ : ndarray
        Of each class, in the scaled columns.
    responsibilities_ : ndarray of shape (rows, classes)
    objective_ : list of float
        After each round, the log likelihood of the rows blurred by `reg_covar`. It never falls.
    """

    def __init__(
        self,
        *,
        unlabelled_weight: float | None = None,
        reg_covar: float = 0.1,
        max_iter: int = 300,
        tol: float = 1e-4,
    ) -> None:
        self.unlabelled_weight = unlabelled_weight
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of which some have `y = -1`, no label."""
        check_positive(self, "reg_covar")
        check_counts(self, max_iter=1)
        if self.unlabelled_weight is not None:
            check_range(self, "unlabelled_weight", 0, 1)
        check_positive(self, "tol", zero=True)
        rows, self.classes_, codes = validate_fit(self, X, y)
        check_dense_size(self, rows.shape[1], MAX_COLUMNS, "columns")
        self.scale_ = Scaler(rows)
        points, known = self.scale_(rows), codes != UNLABELLED
        weight = self.unlabelled_weight
        if weight is None:
            weight = known.sum() / max(known.sum(), (~known).sum())
        weights = np.where(known, 1.0, weight)
        shares = (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        self.responsibilities_ = shares
        self.objective_: list[float] = []

        for round_ in range(1, self.max_iter + 1):
            self.n_iter_ = round_
            self._maximise(points, shares * weights[:, None])
            joint = self._log_joint(points)
            shares[~known] = softmax(joint, axis=1)[~known]
            each = np.where(known, joint[np.arange(len(rows)), codes], logsumexp(joint, axis=1))
            self.objective_.append(float(weights @ each))
            if self.n_iter_ > 1 and np.diff(self.objective_[-2:])[0] <= self.tol * weights.sum():
                return self
        message = f"EM did not settle in max_iter={self.max_iter} rounds."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the posterior probabilities, of shape (rows, classes)."""
        rows = validate_rows(self, X)
        posterior: Floats = softmax(self._log_joint(self.scale_(rows)), axis=1)
        return posterior

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds of `classes_[1]`, or with more classes the log probability of each.

        These still rank the rows whose probabilities round to 0 or 1.
        """
        rows = validate_rows(self, X)
        joint = self._log_joint(self.scale_(rows))
        if len(self.classes_) == 2:
            return joint[:, 1] - joint[:, 0]
        logs: Floats = joint - logsumexp(joint, axis=1, keepdims=True)
        return logs

    def _maximise(self, points: Floats, masses: Floats) -> None:
        totals = masses.sum(axis=0)
        self.weights_ = totals / totals.sum()
        self.means_ = masses.T @ points / totals[:, None]
        scatters = [
            ((points - mean).T * mass) @ (points - mean)
            for mean, mass in zip(self.means_, masses.T, strict=True)
        ]
        blur = self.reg_covar * np.eye(points.shape[1])
        self.covariances_ = np.array(scatters) / totals[:, None, None] + blur

    def _log_joint(self, points: Floats) -> Floats:
        """Each class's log weight, plus its mean log density around a point, less a constant."""
        columns = []
        for mean, covariance in zip(self.means_, self.covariances_, strict=True):
            variances, axes = np.linalg.eigh(covariance)
            squares = np.square((points - mean) @ axes) + self.reg_covar
            columns.append(-(squares @ (1 / variances) + np.log(variances).sum()) / 2)
        joint: Floats = np.column_stack(columns) + np.log(self.weights_)
        return joint
