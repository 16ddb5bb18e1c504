"""The cost-interval support vector machine, after Liu and Zhou 2010."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.svm import SVC

from hyperwatch_models.costs import (
    Candidate,
    CostSensitiveClassifier,
    Flags,
    folds,
    interval_ends,
    search_interval,
)
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    check_counts,
    check_dense_size,
)

MAX_LABELLED_ROWS = 20_000


class CISVM(CostSensitiveClassifier):
    """The search of `CostIntervalHypergraph` around an SVM with a Gaussian kernel.

    The SVM is trained at the top of the cost interval and chosen by its mean cost over it. Columns
    are scaled inside. Unlabelled rows (``y = -1``) only inform the scaling. Time is at least
    quadratic, and more than 20,000 labelled rows are refused.

    Parameters
    ----------
    cost_interval, pos_label, cv, random_state
        As in `CostIntervalHypergraph`.
    param_grid : dict or None
        Lists of values for the parameters of `sklearn.svm.SVC`, and for `miss_cost`. None means
        three values of `C` and two of `gamma`.

    Attributes
    ----------
    classes_, pos_label_, cost_interval_, best_params_, cv_results_
        As in `CostIntervalHypergraph`.
    estimator_ : SVC
        The refitted winner, on scaled columns. Its class True is the positive one.
    """

    def __init__(
        self,
        cost_interval: tuple[float, float] | None = None,
        *,
        pos_label: object = None,
        param_grid: dict[str, list[Any]] | None = None,
        cv: int = 3,
        random_state: Seed = None,
    ) -> None:
        self.cost_interval = cost_interval
        self.pos_label = pos_label
        self.param_grid = param_grid
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the rows that `y` labels."""
        check_counts(self, cv=2)
        rows, codes = self._start_fit(X, y, min_per_class=2)
        check_dense_size(self, int(np.sum(codes != UNLABELLED)), MAX_LABELLED_ROWS, "labelled rows")
        self.cost_interval_ = interval_ends(self.cost_interval, codes, self._positive)
        self._scale = Scaler(rows)
        points, is_positive = self._scale(rows), codes == self._positive
        grid = self.param_grid
        if grid is None:
            grid = {"C": [0.1, 1.0, 10.0], "gamma": [g / rows.shape[1] for g in (0.2, 1.0)]}

        def train(candidate: Candidate, visible: Codes) -> SVC:
            options = dict(candidate)
            machine = SVC(class_weight={True: options.pop("miss_cost"), False: 1.0})
            labelled = visible != UNLABELLED
            return machine.set_params(**options).fit(points[labelled], is_positive[labelled])

        def flag(candidate: Candidate, visible: Codes, held: Codes) -> Flags:
            flags: Flags = train(candidate, visible).predict(points[held])
            return flags

        splits = list(folds(codes, self.cv, self.random_state))
        self.best_params_, self.cv_results_ = search_interval(
            grid, flag, splits, is_positive, self.cost_interval_
        )
        self.estimator_ = train(self.best_params_, codes)
        return self

    def _score(self, rows: Floats) -> Floats:
        scores: Floats = self.estimator_.decision_function(self._scale(rows))
        return scores
