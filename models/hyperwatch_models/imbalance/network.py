"""A small neural network that is trained on the focal loss or on the AUC."""

from collections.abc import Callable
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.costs import class_ratio
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.imbalance.losses import auc_loss, focal_loss
from hyperwatch_models.validation import (
    UNLABELLED,
    Floats,
    Seed,
    check_choice,
    check_counts,
    check_positive,
    check_range,
    positive_code,
    validate_fit,
    validate_rows,
)

Loss = Callable[[Floats], tuple[float, Floats]]


class RareClassNetwork(Classifier):
    """A network for two classes, with the focal loss of Lin et al. (2017) or a pairwise AUC loss.

    It has one hidden layer of rectified units beside a linear term, reads scaled columns, and is
    trained by L-BFGS. Neither loss yields probabilities, so a logistic curve is then fitted to the
    training scores, with positives weighted by `miss_cost`. Rows with `y = -1` are ignored.

    Parameters
    ----------
    loss : {"focal", "auc"}
    n_hidden : int
        How many hidden units. With 0 the model is linear.
    alpha, gamma : float
        The focal loss's weight of the positive class, and how steeply it discounts easy rows.
    l2 : float
        The penalty on squared weights, against the loss times the number of positive rows.
    miss_cost : float, optional
        What a missed positive costs, in false alarms. By default the ratio of the classes. With 1,
        `predict_proba` estimates plain probabilities.
    pos_label : label, optional
        The rare class. By default the larger of two numbers, or the rarer of two texts.
    max_iter : int
        The most steps. Training often ends here, which is no fault.
    random_state : int, RandomState or None
    """

    _multi_class = False

    def __init__(
        self,
        loss: Literal["focal", "auc"] = "focal",
        *,
        n_hidden: int = 32,
        alpha: float = 0.25,
        gamma: float = 2.0,
        l2: float = 1.0,
        miss_cost: float | None = None,
        pos_label: object = None,
        max_iter: int = 200,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.gamma = gamma
        self.l2 = l2
        self.miss_cost = miss_cost
        self.pos_label = pos_label
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the labelled rows."""
        self._check_parameters()
        rows, self.classes_, codes = validate_fit(self, X, y, binary=True)
        rows, codes = rows[codes != UNLABELLED], codes[codes != UNLABELLED]
        rare = positive_code(self.classes_, codes, self.pos_label)
        positive = codes == rare
        self.scale_ = Scaler(rows)
        points = self._points(rows)
        loss: Loss = partial(auc_loss, positive=positive)
        if self.loss == "focal":
            loss = partial(focal_loss, positive=positive, alpha=self.alpha, gamma=self.gamma)

        width = points.shape[1]
        size = width + (width + 1) * self.n_hidden
        start = check_random_state(self.random_state).normal(0, 0.5 / np.sqrt(width), size)
        found = minimize(
            objective,
            start,
            args=(points, loss, self.l2 / positive.sum()),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": self.max_iter},
        )
        self.weights_, self.n_iter_ = found.x, found.nit

        scores = forward(self.weights_, points)[0]
        centre, spread = scores.mean(), scores.std() or 1.0
        cost = self.miss_cost or class_ratio(codes, rare)
        prices = np.where(positive, cost, 1.0)
        curve = LogisticRegression().fit(
            (scores[:, None] - centre) / spread, codes, sample_weight=prices / prices.mean()
        )
        self.slope_ = float(curve.coef_[0, 0] / spread)
        self.intercept_ = float(curve.intercept_[0] - self.slope_ * centre)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the cost-weighted log odds of `classes_[1]`."""
        points = self._points(validate_rows(self, X))
        return self.slope_ * forward(self.weights_, points)[0] + self.intercept_

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return cost-weighted probabilities, of shape (rows, 2): the larger is cheaper to say."""
        probabilities: Floats = expit(np.outer(self.decision_function(X), [-1, 1]))
        return probabilities

    def _points(self, rows: Floats) -> Floats:
        return np.column_stack([np.ones(len(rows)), self.scale_(rows)])

    def _check_parameters(self) -> None:
        check_choice(self, "loss", "focal", "auc")
        check_counts(self, n_hidden=0, max_iter=1)
        check_range(self, "alpha", 0, 1, ends=False)
        check_positive(self, "gamma", "l2", zero=True)
        if self.miss_cost is not None:
            check_positive(self, "miss_cost")


def _layers(weights: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    """Return views of the linear term, the hidden layer and the output layer."""
    hidden = weights[width:].reshape(width + 1, -1)
    return weights[:width], hidden[:-1], hidden[-1]


def forward(weights: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Return the scores and the hidden units' outputs. The first column of `points` is all 1."""
    linear, inner, outer = _layers(weights, points.shape[1])
    hidden = np.maximum(points @ inner, 0)
    return points @ linear + hidden @ outer, hidden


def objective(weights: Floats, points: Floats, loss: Loss, l2: float) -> tuple[float, Floats]:
    """Return the loss plus ``l2·‖weights‖²/2``, the intercept apart, and the gradient."""
    scores, hidden = forward(weights, points)
    value, slopes = loss(scores)
    outer = _layers(weights, points.shape[1])[2]
    inner = ((points.T * slopes) @ (hidden > 0)) * outer
    gradient = np.concatenate([slopes @ points, inner.ravel(), slopes @ hidden])
    gradient[1:] += l2 * weights[1:]
    return value + l2 * float(weights[1:] @ weights[1:]) / 2, gradient
