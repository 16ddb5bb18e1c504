"""Cost-sensitive hypergraph learning, after the learner inside Zhao et al. 2018."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hyperwatch_models.costs import CostSensitiveClassifier, class_ratio
from hyperwatch_models.hypergraph.learner import Inductive, Settings
from hyperwatch_models.validation import Seed, check_positive


class CostSensitiveHypergraph(CostSensitiveClassifier):
    """Separate two classes when a miss costs more than a false alarm.

    This is the inductive `HypergraphClassifier` with each labelled row's squared error weighted by
    its cost. The cost enters once, not squared, so the score changes sign where the positive
    class's probability is ``1 / (1 + miss_cost)``, as Bayes' rule has it. Unlabelled rows
    (``y = -1``) shape the hypergraph. For the transductive form, give `HypergraphClassifier` a
    `class_weight`.

    Parameters
    ----------
    miss_cost : float or None
        The cost of missing a positive row, where a false alarm costs 1. None means the ratio of
        the classes, so that they weigh the same.
    pos_label : label or None
        The class that is costly to miss. None means the larger number, or the rarer text.
    n_neighbors, smoothing, weight_penalty, n_rounds, alpha, n_components, random_state
        As in the inductive `HypergraphClassifier`.

    Attributes
    ----------
    classes_, edge_weights_, objective_
        As in `HypergraphClassifier`.
    pos_label_ : label
    miss_cost_ : float

    Examples
    --------
    >>> X, y = [[0.0]] * 10, [1, 1] + [0] * 8
    >>> [int(CostSensitiveHypergraph(cost).fit(X, y).predict([[0.0]])[0]) for cost in (3, 5)]
    [0, 1]
    """

    def __init__(
        self,
        miss_cost: float | None = None,
        *,
        pos_label: object = None,
        n_neighbors: int = 10,
        smoothing: float = 1.0,
        weight_penalty: float = 1.0,
        n_rounds: int = 10,
        alpha: float = 1.0,
        n_components: int = 50,
        random_state: Seed = None,
    ) -> None:
        self.miss_cost = miss_cost
        self.pos_label = pos_label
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
        if self.miss_cost is not None:
            check_positive(self, "miss_cost")
        rows, codes = self._start_fit(X, y, min_per_class=1)
        self.miss_cost_ = float(self.miss_cost or class_ratio(codes, self._positive))
        table = Inductive(rows, self.n_components, self.random_state)
        solution = table.separate(codes, self._positive, self.miss_cost_, settings)
        self._score = table.scorer(solution.coefficients)
        self.edge_weights_ = solution.graph.edge_weights
        self.objective_ = np.array(solution.objective)
        return self
