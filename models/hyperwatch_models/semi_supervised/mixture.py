"""A Gaussian mixture in which labelled rows stay with their class."""

import warnings
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Floats,
    check_counts,
    check_dense_size,
    check_positive,
    validate_fit,
    validate_rows,
)

MAX_COLUMNS = 2_000


class ClampedGaussianMixture(Classifier):
    """One Gaussian a class, on scaled columns, fitted by EM to labelled and unlabelled rows.

    A labelled row belongs wholly to its class throughout. Where the classes are far from Gaussian,
    unlabelled rows pull the components away from them: lower `unlabelled_weight` then. It holds a
    covariance matrix for each class, and takes at most 2,000 columns.

    Parameters
    ----------
    unlabelled_weight : float
        What an unlabelled row counts for, from 0 to 1.
    prior_rows : float
        Each covariance is drawn to the identity as by this many rows, so it is never singular.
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
        The log likelihood with the covariances' prior, after each round. It never falls.
    """

    def __init__(
        self,
        *,
        unlabelled_weight: float = 1.0,
        prior_rows: float = 1.0,
        max_iter: int = 300,
        tol: float = 1e-4,
    ) -> None:
        self.unlabelled_weight = unlabelled_weight
        self.prior_rows = prior_rows
        self.max_iter = max_iter
        self.tol = tol

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of which some have `y = -1`, no label."""
        check_scalar(self.unlabelled_weight, "unlabelled_weight", Real, min_val=0, max_val=1)
        check_positive(self, "prior_rows")
        check_counts(self, max_iter=1)
        check_positive(self, "tol", zero=True)
        rows, self.classes_, codes = validate_fit(self, X, y)
        check_dense_size(self, rows.shape[1], MAX_COLUMNS, "columns")
        self.scale_ = Scaler(rows)
        points, known = self.scale_(rows), codes != UNLABELLED
        weights = np.where(known, 1.0, self.unlabelled_weight)
        shares = (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        self.responsibilities_ = shares
        self.objective_: list[float] = []

        for round_ in range(1, self.max_iter + 1):
            self.n_iter_ = round_
            self._maximise(points, shares * weights[:, None])
            joint = self._log_joint(points)
            shares[~known] = softmax(joint, axis=1)[~known]
            each = np.where(known, joint[np.arange(len(rows)), codes], logsumexp(joint, axis=1))
            self.objective_.append(float(weights @ each) + self._log_prior())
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
        prior = self.prior_rows * np.eye(points.shape[1])
        scatters = [
            ((points - mean).T * mass) @ (points - mean) + prior
            for mean, mass in zip(self.means_, masses.T, strict=True)
        ]
        self.covariances_ = np.array(scatters) / (totals + self.prior_rows)[:, None, None]

    def _log_joint(self, points: Floats) -> Floats:
        """Log of each class's weight times its density, up to one constant."""
        columns = []
        for mean, covariance in zip(self.means_, self.covariances_, strict=True):
            root = linalg.cholesky(covariance, lower=True)
            white = linalg.solve_triangular(root, (points - mean).T, lower=True)
            columns.append(-np.square(white).sum(axis=0) / 2 - np.log(np.diag(root)).sum())
        joint: Floats = np.column_stack(columns) + np.log(self.weights_)
        return joint

    def _log_prior(self) -> float:
        variances = np.linalg.eigvalsh(self.covariances_)
        return float(-self.prior_rows / 2 * np.sum(np.log(variances) + 1 / variances))
