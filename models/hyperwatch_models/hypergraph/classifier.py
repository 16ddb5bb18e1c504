"""Plain hypergraph learning (Zhou, Huang and Schölkopf 2006), with learned hyperedge weights."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.class_weight import compute_class_weight

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.hypergraph.core import Vertices
from hyperwatch_models.hypergraph.learner import (
    SHARPNESS,
    Inductive,
    InterpolatedScores,
    Settings,
    transduce,
)
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    validate_fit,
    validate_rows,
)


class HypergraphClassifier(Classifier):
    """Spread labels over hyperedges of nearest neighbours. ``y = -1`` marks an unlabelled row.

    Minimises ``smoothing · tr(FᵀL(w)F) + ‖F - Y‖²`` over the class scores F and the hyperedge
    weights w; `smoothing` is the paper's 1/λ. Columns are scaled inside, and equal rows share a
    vertex. Memory is linear in the rows. The search for neighbours is exact, so above seven
    columns its time is quadratic, and more than 500,000 distinct rows are refused.

    Parameters
    ----------
    inductive : bool
        If false, each vertex has its own scores, and a new row takes those of its neighbours. If
        true, the scores are a linear mapping of features, fitted to the labelled rows and kept
        smooth over all rows.
    n_neighbors : int
        Each vertex's hyperedge holds it and this many others.
    soft : bool
        Whether a member of a hyperedge counts less the farther it is from the centre.
    smoothing : float
        The weight of agreement within hyperedges, against agreement with the labels. Raise it
        to carry very few labels far. The inductive form multiplies it by the labelled rows per
        vertex, so that its effect does not depend on the share of labels.
    class_weight : "balanced", dict or None
        How much a label of each class counts. "balanced" makes the classes count equally.
    weight_penalty : float
        How firmly the hyperedge weights are held at 1, in units of their typical roughness.
    n_rounds : int
        The most rounds of weight learning; 0 leaves the weights at 1.
    alpha : float
        Inductive only: the penalty on the mapping.
    penalty : {"l2", "l21"}
        Inductive only: ridge, or the L2,1 norm, which drops whole features.
    n_components : int
        Inductive only: Gaussian-kernel features added to the columns; 0 for a linear model.
    random_state : int, RandomState or None
        Inductive only: picks the kernel features' centres.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    transduction_ : ndarray of shape (n_rows,)
        The class given to each training row, which `predict` gives it too.
    edge_weights_ : ndarray of shape (n_distinct_rows,)
        The weight of each vertex's hyperedge, in the order of ``np.unique(X, axis=0)``. They
        average 1 and are at least 0.5.
    objective_ : ndarray
        The objective at the start and after each round. It never rises.

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
    >>> HypergraphClassifier(n_neighbors=2).fit(X, [0, -1, -1, 1, -1, -1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        *,
        inductive: bool = False,
        n_neighbors: int = 10,
        soft: bool = True,
        smoothing: float = 1.0,
        class_weight: str | dict[Any, float] | None = None,
        weight_penalty: float = 1.0,
        n_rounds: int = 10,
        alpha: float = 1.0,
        penalty: str = "l2",
        n_components: int = 50,
        random_state: Seed = None,
    ) -> None:
        self.inductive = inductive
        self.n_neighbors = n_neighbors
        self.soft = soft
        self.smoothing = smoothing
        self.class_weight = class_weight
        self.weight_penalty = weight_penalty
        self.n_rounds = n_rounds
        self.alpha = alpha
        self.penalty = penalty
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from all rows of `X` and the labels that `y` gives."""
        settings = Settings.of(self.get_params())
        rows, self.classes_, codes = validate_fit(self, X, y)
        targets = (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        costs = self._row_costs(codes)
        self._score: Callable[[Floats], Floats]
        if self.inductive:
            table = Inductive(rows, self.n_components, self.random_state)
            solution = table.solve(targets, costs, settings)
            vertices, scores = table.vertices, solution.scores
            self._score = table.scorer(solution.coefficients)
        else:
            vertices = Vertices(rows)
            votes = targets * costs[:, None]
            solution, scores = transduce(vertices, votes, np.ones(len(rows)), settings)
            scores = np.maximum(scores, 0.0)
            scores /= scores.sum(axis=1, keepdims=True)
            self._score = InterpolatedScores(vertices, scores, self.n_neighbors)
        self.transduction_ = self.classes_[scores.argmax(axis=1)[vertices.of_row]]
        self.edge_weights_ = solution.graph.edge_weights
        self.objective_ = np.array(solution.objective)
        return self

    def _row_costs(self, codes: Codes) -> Floats:
        """Each row's class weight, scaled to average 1 over the labelled rows; else 0."""
        labelled = codes != UNLABELLED
        weights = compute_class_weight(
            self.class_weight, classes=self.classes_, y=self.classes_[codes[labelled]]
        )
        if not np.all(np.isfinite(weights) & (weights > 0)):
            raise ValueError(f"class_weight is {self.class_weight}, but each must be above 0.")
        costs: Floats = weights[codes] * labelled / weights[codes[labelled]].mean()
        return costs

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of a row's score. The shares are not calibrated."""
        rows = validate_rows(self, X)
        scores = self._score(rows)
        return softmax(SHARPNESS * scores, axis=1) if self.inductive else scores
