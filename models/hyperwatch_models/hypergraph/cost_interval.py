"""Hypergraph learning with a cost interval, after Zhao et al. 2018."""

from typing import Any, Self

from numpy.typing import ArrayLike

from hyperwatch_models.costs import (
    Candidate,
    CostSensitiveClassifier,
    Flags,
    folds,
    interval_ends,
    search_interval,
)
from hyperwatch_models.hypergraph.cost_sensitive import CostSensitiveHypergraph
from hyperwatch_models.hypergraph.learner import Inductive, Settings
from hyperwatch_models.hypergraph.solver import Solution
from hyperwatch_models.validation import Codes, Seed, check_counts

GRID: dict[str, list[Any]] = {
    "smoothing": [0.1, 1.0, 10.0],
    "alpha": [0.3, 3.0],
    "n_neighbors": [5, 10],
}
TUNABLE = ["alpha", "miss_cost", "n_neighbors", "n_rounds", "smoothing", "weight_penalty"]


class CostIntervalHypergraph(CostSensitiveClassifier):
    """Separate two classes when the cost of a miss is known only to lie in an interval.

    First, against the worst case, `CostSensitiveHypergraph` is trained at the top of the interval
    under each candidate's parameters. Second, the candidate with the least mean cost over the
    interval, on held-out labels, is refitted on all of them. Each class needs two labels.

    Parameters
    ----------
    cost_interval : (float, float) or None
        The least and the greatest cost of a miss, where a false alarm costs 1. None means from
        half to twice the ratio of the classes.
    pos_label : label or None
        The class that is costly to miss. None means the larger number, or the rarer text.
    param_grid : dict or None
        Lists of values for `smoothing`, `alpha`, `n_neighbors`, `weight_penalty` and `n_rounds`.
        A list for `miss_cost` also varies the cost that is trained at. None means 12 candidates
        over the first three.
    cv : int
        Folds of held-out labels. Held-out rows stay in the hypergraph, unlabelled.
    n_components, random_state
        As in the inductive `HypergraphClassifier`; `random_state` also draws the folds.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    pos_label_ : label
    cost_interval_ : ndarray of shape (2,)
    best_params_ : dict
        Arguments with which `CostSensitiveHypergraph` gives the same model.
    cv_results_ : dict
        For each candidate: `params`, and its held-out `misses`, `false_alarms`, `mean_cost` and
        `worst_cost`.
    """

    def __init__(
        self,
        cost_interval: tuple[float, float] | None = None,
        *,
        pos_label: object = None,
        param_grid: dict[str, list[Any]] | None = None,
        cv: int = 3,
        n_components: int = 50,
        random_state: Seed = None,
    ) -> None:
        self.cost_interval = cost_interval
        self.pos_label = pos_label
        self.param_grid = param_grid
        self.cv = cv
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from all rows of `X` and the labels that `y` gives."""
        check_counts(self, cv=2)
        grid = GRID if self.param_grid is None else self.param_grid
        if unknown := sorted(set(grid) - set(TUNABLE)):
            raise ValueError(f"param_grid has {unknown}, but can hold only {TUNABLE}.")
        rows, codes = self._start_fit(X, y, min_per_class=2)
        self.cost_interval_ = interval_ends(self.cost_interval, codes, self._positive)
        table = Inductive(rows, self.n_components, self.random_state)
        defaults = CostSensitiveHypergraph().get_params()

        def train(candidate: Candidate, visible: Codes) -> Solution:
            settings = Settings.of(defaults | candidate)
            return table.separate(visible, self._positive, candidate["miss_cost"], settings)

        def flag(candidate: Candidate, visible: Codes, held: Codes) -> Flags:
            return table.row_scores(train(candidate, visible), held) > 0

        splits = list(folds(codes, self.cv, self.random_state))
        self.best_params_, self.cv_results_ = search_interval(
            grid, flag, splits, codes == self._positive, self.cost_interval_
        )
        self._score = table.scorer(train(self.best_params_, codes).coefficients)
        return self
