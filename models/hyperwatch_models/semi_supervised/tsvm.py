"""The transductive support vector machine."""

import warnings
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from hyperwatch_models.classifier import MarginClassifier
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Floats,
    check_choice,
    check_counts,
    check_dense_size,
    check_positive,
    check_range,
    validate_fit,
    validate_rows,
)

MAX_ROWS = 8_000
FIRST_WEIGHT = 1e-4
# The solver meets its margins to 1e-3, so a smaller gain from a swap may be no gain at all.
LEAST_GAIN = 4e-3


class Step(NamedTuple):
    """One fit: the weight of an unlabelled row, the objective, and how many are called positive."""

    weight: float
    objective: float
    positives: int


class TSVM(MarginClassifier):
    """A transductive SVM for two classes, after Joachims (1999).

    It minimises ½‖w‖² + C Σξ over the boundary and the missing labels, which steers the boundary
    into a gap between the rows. A plain SVM gives the first guesses. Pairs of opposite guesses are
    swapped while that lowers the objective, many pairs at once, and the weight of the guesses
    doubles from 0.0001 up to `C`. The search is local, so poor first guesses can hold it. It keeps
    the kernel matrix, and takes at most 8,000 rows.

    Parameters
    ----------
    C : float
        The price of a row inside the margin.
    kernel : {"rbf", "linear"}
        On scaled columns.
    gamma : float, optional
        The kernel's scale. By default one over the number of columns.
    positive_share : float, optional
        The share of the unlabelled rows that is given to `classes_[1]`. By default that among the
        labelled rows, so set it if those were not drawn at random.
    max_iter : int
        The most refits at one weight.

    Attributes
    ----------
    transduction_ : ndarray of shape (rows,)
        The class, given or guessed, of each training row.
    steps_ : list of (weight, objective, positives)
        One for each fit with guesses.
    """

    _multi_class = False

    def __init__(
        self,
        C: float = 15.0,
        *,
        kernel: Literal["rbf", "linear"] = "rbf",
        gamma: float | None = None,
        positive_share: float | None = None,
        max_iter: int = 100,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.positive_share = positive_share
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows of which some have `y = -1`, no label."""
        self._check_parameters()
        rows, self.classes_, codes = validate_fit(self, X, y, binary=True)
        check_dense_size(self, len(rows), MAX_ROWS)
        self.scale_ = Scaler(rows)
        points = self.scale_(rows)
        gram = self._kernel(points, points)
        known = codes != UNLABELLED
        signs = np.where(codes == 1, 1.0, -1.0)
        self.steps_: list[Step] = []

        self.dual_coef_ = np.zeros(len(rows))
        self.dual_coef_[known], self.intercept_ = _solve(
            gram[np.ix_(known, known)], signs[known], np.full(known.sum(), self.C)
        )
        if len(unknown := np.flatnonzero(~known)):
            share = codes[known].mean() if self.positive_share is None else self.positive_share
            order = np.argsort(-(gram @ self.dual_coef_)[unknown], kind="stable")
            signs[unknown[order[: round(share * len(unknown))]]] = 1
            weight = FIRST_WEIGHT
            while weight < self.C:
                self._settle(gram, signs, unknown, weight)
                weight *= 2
            self._settle(gram, signs, unknown, self.C)

        support = self.dual_coef_ != 0
        self.support_vectors_, self.dual_coef_ = points[support], self.dual_coef_[support]
        self.transduction_ = self.classes_[(signs > 0).astype(np.intp)]
        self.n_iter_ = 1 + len(self.steps_)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each row's margin, which is positive on the side of `classes_[1]`."""
        rows = validate_rows(self, X)
        margins = [
            self._kernel(self.scale_(rows[batch]), self.support_vectors_) @ self.dual_coef_
            for batch in gen_batches(len(rows), 1024)
        ]
        return np.concatenate(margins) + self.intercept_

    def _settle(
        self, gram: Floats, signs: Floats, unknown: NDArray[np.intp], weight: float
    ) -> None:
        """Refit and swap guesses, in place in `signs`, until no swap helps."""
        prices = np.full(len(signs), float(self.C))
        prices[unknown] = weight
        for _ in range(self.max_iter):
            self.dual_coef_, self.intercept_ = _solve(gram, signs, prices)
            pull = gram @ self.dual_coef_
            slacks = np.maximum(0, 1 - signs * (pull + self.intercept_))
            objective = float(self.dual_coef_ @ pull / 2 + prices @ slacks)
            self.steps_.append(Step(weight, objective, int((signs[unknown] > 0).sum())))
            if not len(swapped := unknown[swaps(signs[unknown], slacks[unknown])]):
                return
            signs[swapped] *= -1
        message = f"Labels were still being swapped after max_iter={self.max_iter} refits."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _kernel(self, points: Floats, others: Floats) -> Floats:
        gamma = self.gamma or 1 / self.n_features_in_
        if self.kernel == "linear":
            return gamma * points @ others.T
        return rbf_kernel(points, others, gamma=gamma)  # type: ignore[no-any-return]

    def _check_parameters(self) -> None:
        check_positive(self, "C")
        check_counts(self, max_iter=1)
        check_choice(self, "kernel", "rbf", "linear")
        if self.gamma is not None:
            check_positive(self, "gamma")
        if self.positive_share is not None:
            check_range(self, "positive_share", 0, 1)


def _solve(gram: Floats, signs: Floats, prices: Floats) -> tuple[Floats, float]:
    """Fit an SVM; return a signed coefficient for every row, and the intercept."""
    svm = SVC(C=1, kernel="precomputed").fit(gram, signs, sample_weight=prices)
    coefficients = np.zeros(len(signs))
    coefficients[svm.support_] = svm.dual_coef_[0]
    return coefficients, float(svm.intercept_[0])


def swaps(signs: Floats, slacks: Floats) -> NDArray[np.intp]:
    """Return the rows of opposite pairs, worst first, whose slacks are above 0 and sum above 2."""
    worst = np.argsort(-slacks, kind="stable")[: np.count_nonzero(slacks)]
    positive, negative = worst[signs[worst] > 0], worst[signs[worst] < 0]
    count = min(len(positive), len(negative))
    pairs = np.array([positive[:count], negative[:count]])
    return pairs[:, slacks[pairs].sum(axis=0) > 2 + LEAST_GAIN].ravel()
