"""COREG: co-training for regression, with two nearest-neighbour regressors."""

import warnings
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_array, check_consistent_length, check_random_state, check_scalar
from sklearn.utils.validation import column_or_1d, validate_data

from hyperwatch_models.validation import Floats, Seed, check_counts, validate_rows


class COREG(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """COREG, after Zhou and Li (2005). An unlabelled row has the target NaN, since -1 is a number.

    Two regressors measure distance differently, on standardised columns. In each round, each finds
    the row of a random pool whose estimated target most lowers its error on that row's neighbours,
    and hands it to the other.

    Parameters
    ----------
    n_neighbors : int
        How many targets an estimate averages. As many rows must have a label.
    orders : two floats
        The Minkowski order of each regressor's distance.
    max_iter : int
        The most rounds.
    pool_size : int
        How many unlabelled rows are on offer in a round.
    unlabelled : float
        The target that marks a row without one. Set it to -1 if no real target can be -1.
    random_state : int, RandomState or None

    Attributes
    ----------
    estimators_ : list of two fitted regressors
    targets_ : ndarray of shape (2, rows)
        The targets, given or taught, that each regressor holds. NaN for the other rows.
    """

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        orders: tuple[float, float] = (2, 5),
        max_iter: int = 100,
        pool_size: int = 100,
        unlabelled: float = np.nan,
        random_state: Seed = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.orders = orders
        self.max_iter = max_iter
        self.pool_size = pool_size
        self.unlabelled = unlabelled
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of which some have no target."""
        check_counts(self, n_neighbors=1, max_iter=1, pool_size=1)
        check_scalar(self.unlabelled, "unlabelled", Real)
        if np.shape(self.orders) != (2,) or min(self.orders) < 1:
            raise ValueError(f"orders must be two numbers of at least 1, not {self.orders!r}.")
        rows, targets = validate_data(self, X, dtype=np.float64), self._targets(y)
        check_consistent_length(rows, targets)
        free = np.isnan(targets)
        if (count := int((~free).sum())) < self.n_neighbors:
            raise ValueError(
                f"Too few labels: {count} sample(s) have a target, "
                f"and n_neighbors is {self.n_neighbors}."
            )
        if not free.any() and (targets < 0).sum() == (targets == -1).sum() > 1:
            warnings.warn(
                "-1 is the only negative target, and is taken as a real one. If it marks "
                "unlabelled rows, write NaN instead, or pass unlabelled=-1.",
                stacklevel=2,
            )
        random = check_random_state(self.random_state)
        self.scaler_ = StandardScaler().set_output(transform="default").fit(rows)
        points = self.scaler_.transform(rows)
        self.targets_ = np.array([targets, targets])
        self.estimators_ = [KNeighborsRegressor(self.n_neighbors, p=p) for p in self.orders]

        self._refit(points)
        for round_ in range(1, self.max_iter + 1):
            self.n_iter_ = round_
            pool = random.permutation(np.flatnonzero(free))[: self.pool_size]
            taught = self.targets_.copy()
            for member, (model, held) in enumerate(
                zip(self.estimators_, self.targets_, strict=True)
            ):
                if not len(pool := pool[free[pool]]):
                    break
                has = ~np.isnan(held)
                estimates, gain = gains(model, points[has], held[has], points[pool])
                if gain[best := gain.argmax()] > 0:
                    taught[1 - member, pool[best]] = estimates[best]
                    free[pool[best]] = False
            if np.array_equal(taught, self.targets_, equal_nan=True):
                break
            self.targets_ = taught
            self._refit(points)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return the mean of the two regressors' estimates."""
        rows = validate_rows(self, X)
        points = self.scaler_.transform(rows)
        mean: Floats = np.mean([model.predict(points) for model in self.estimators_], axis=0)
        return mean

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² on the rows that have a target."""
        targets = self._targets(y)
        known = ~np.isnan(targets)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(r2_score(targets[known], self.predict(X)[known], sample_weight=weights))

    def _targets(self, y: ArrayLike) -> Floats:
        column = column_or_1d(y, warn=True)
        targets = check_array(
            column, ensure_2d=False, dtype=np.float64, ensure_all_finite="allow-nan", input_name="y"
        )
        return np.where(targets == self.unlabelled, np.nan, targets)

    def _refit(self, points: Floats) -> None:
        for model, held in zip(self.estimators_, self.targets_, strict=True):
            model.fit(points[~np.isnan(held)], held[~np.isnan(held)])


def gains(
    model: KNeighborsRegressor, points: Floats, targets: Floats, pool: Floats
) -> tuple[Floats, Floats]:
    """Return each pool row's estimate, and the fall in its neighbours' squared error if it joined.

    `model` is fitted to `points` and `targets`. No refit is needed: the new row can only replace
    the farthest neighbour of a row, and does so if it is nearer.
    """
    distances, near = model.kneighbors(pool)
    estimates = targets[near].mean(axis=1)
    reach, theirs = model.kneighbors(points[near.ravel()])
    errors = targets[near] - targets[theirs].mean(axis=1).reshape(near.shape)
    shifts = (estimates[:, None] - targets[theirs[:, -1]].reshape(near.shape)) / near.shape[1]
    shifts[distances >= reach[:, -1].reshape(near.shape)] = 0
    return estimates, (errors**2 - (errors - shifts) ** 2).sum(axis=1)
