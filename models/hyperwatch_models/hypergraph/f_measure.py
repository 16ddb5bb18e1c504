"""Hypergraph learning with costs chosen for the F-measure.

After Wang, Liang, Zhao and Gao 2021, and Parambath, Usunier and Grandvalet 2014.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hyperwatch_models.classifier import MarginClassifier
from hyperwatch_models.costs import folds
from hyperwatch_models.hypergraph.learner import Inductive, Settings
from hyperwatch_models.hypergraph.solver import Solution
from hyperwatch_models.validation import (
    Codes,
    Floats,
    Seed,
    check_choice,
    check_counts,
    check_positive,
    positive_code,
    validate_fit,
    validate_rows,
)


def level_costs(level: float, beta: float) -> tuple[float, float]:
    """The costs of a miss and of a false alarm whose total says whether F reaches `level`.

    With P positives, F ≥ t exactly when ``(1 + β² - t)·FN + t·FP ≤ (1 + β²)·P·(1 - t)``.
    """
    return 1 + beta**2 - level, level


def f_measure(predicted: Codes, truth: Codes, normal: int, beta: float) -> float:
    """The F-measure, micro-averaged over the classes other than `normal`."""
    hits = np.sum((predicted == truth) & (truth != normal))
    weighed = beta**2 * np.sum(truth != normal) + np.sum(predicted != normal)
    return float((1 + beta**2) * hits / weighed)


def best_level(measures: Floats) -> int:
    """The position of the highest measure; of several, the middle one, farthest from a change."""
    tied = np.flatnonzero(measures == measures.max())
    return int(tied[len(tied) // 2])


class FMeasureHypergraph(MarginClassifier):
    """Choose the costs of `CostSensitiveHypergraph` that give the best F-measure.

    A level t of the F-measure defines a miss cost of ``1 + β² - t`` and a false-alarm cost of t.
    Each level is tried on held-out labels, and the best is refitted on all of them. With more than
    two classes, each is set against the rest. ``y = -1`` marks an unlabelled row, and each class
    needs two labels.

    Parameters
    ----------
    beta : float
        How many times more recall matters than precision.
    average : {"macro", "micro"}
        For more than two classes. "macro" tunes a level for each class, and predicts the highest
        score. "micro" tunes one level for the pooled F-measure of the classes other than the normal
        one, which it predicts when no score is above 0.
    normal_label : label or None
        The class that the binary and the micro F-measure leave out. None means, of two classes, the
        smaller number or the commoner text; of more, the commonest.
    n_levels : int
        How many levels to try, evenly spaced between 0 and 1.
    cv : int
        Folds of held-out labels. Held-out rows stay in the hypergraph, unlabelled.
    n_neighbors, smoothing, weight_penalty, n_rounds, alpha, n_components, random_state
        As in the inductive `HypergraphClassifier`; `random_state` also draws the folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    levels_, miss_costs_ : ndarray of shape (n_classes,)
        Each class's chosen level, and its cost of a miss when a false alarm costs 1. NaN for the
        normal class, unless macro-averaged.
    cv_results_ : dict
        Each `level`, and its held-out `f_measure`: one column, or one a class if macro-averaged.
    """

    def __init__(
        self,
        beta: float = 1.0,
        *,
        average: str = "macro",
        normal_label: object = None,
        n_levels: int = 19,
        cv: int = 3,
        n_neighbors: int = 10,
        smoothing: float = 1.0,
        weight_penalty: float = 1.0,
        n_rounds: int = 10,
        alpha: float = 1.0,
        n_components: int = 50,
        random_state: Seed = None,
    ) -> None:
        self.beta = beta
        self.average = average
        self.normal_label = normal_label
        self.n_levels = n_levels
        self.cv = cv
        self.n_neighbors = n_neighbors
        self.smoothing = smoothing
        self.weight_penalty = weight_penalty
        self.n_rounds = n_rounds
        self.alpha = alpha
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from all rows of `X` and the labels that `y` gives."""
        settings = Settings.of(self.get_params())
        check_positive(self, "beta")
        check_counts(self, n_levels=1, cv=2)
        check_choice(self, "average", "macro", "micro")
        rows, self.classes_, codes = validate_fit(self, X, y, min_per_class=2)
        normal = self._normal_code(codes)
        self._scored = np.array([code for code in range(len(self.classes_)) if code != normal])
        table = Inductive(rows, self.n_components, self.random_state)
        levels = np.arange(1, self.n_levels + 1) / (self.n_levels + 1)
        costs = np.array([np.divide(*level_costs(level, self.beta)) for level in levels])

        def train(visible: Codes, code: int, cost: float) -> Solution:
            return table.separate(visible, code, cost, settings)

        splits = list(folds(codes, self.cv, self.random_state))
        truth = np.concatenate([codes[held] for _, held in splits])
        measures = []
        for cost in costs:
            scores = [
                np.concatenate([table.row_scores(train(v, code, cost), held) for v, held in splits])
                for code in self._scored
            ]
            measures.append(self._measure(np.column_stack(scores), truth, normal))
        self.cv_results_ = {"level": levels, "f_measure": np.array(measures)}
        best = [best_level(column) for column in self.cv_results_["f_measure"].T]
        self.levels_, self.miss_costs_ = np.full((2, len(self.classes_)), np.nan)
        self.levels_[self._scored], self.miss_costs_[self._scored] = levels[best], costs[best]
        columns = [train(codes, code, self.miss_costs_[code]).coefficients for code in self._scored]
        self._score = table.scorer(np.hstack(columns))
        return self

    def _normal_code(self, codes: Codes) -> int | None:
        """The class that gets no score of its own. Under macro averaging there is none."""
        names = self.classes_.tolist()
        if self.normal_label is not None and self.normal_label not in names:
            raise ValueError(f"normal_label is {self.normal_label!r}, but the classes are {names}.")
        if len(names) > 2 and self.average == "macro":
            return None
        if self.normal_label is not None:
            return int(names.index(self.normal_label))
        if len(names) == 2:
            return 1 - positive_code(self.classes_, codes)
        return int(np.bincount(codes[codes >= 0]).argmax())

    def _all_classes(self, scores: Floats) -> Floats:
        """Add a column of zeros for the normal class, so that it wins when no score is above 0."""
        full = np.zeros((len(scores), len(self.classes_)))
        full[:, self._scored] = scores
        return full

    def _measure(self, scores: Floats, truth: Codes, normal: int | None) -> list[float]:
        if normal is not None:
            return [f_measure(self._all_classes(scores).argmax(axis=1), truth, normal, self.beta)]
        return [
            f_measure(
                np.where(column > 0, code, -1), np.where(truth == code, code, -1), -1, self.beta
            )
            for code, column in enumerate(scores.T)
        ]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return a score for each class; for two classes, the second's lead over the first."""
        rows = validate_rows(self, X)
        scores = self._all_classes(self._score(rows))
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores
