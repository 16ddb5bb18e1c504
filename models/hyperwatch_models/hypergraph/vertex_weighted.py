"""Vertex-weighted hypergraph learning, after Su et al. 2017 and Wang et al. 2019."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.metrics import pairwise_distances_chunked

from hyperwatch_models.hypergraph.core import Vertices
from hyperwatch_models.hypergraph.evidence import KnownAnomalyClassifier
from hyperwatch_models.hypergraph.learner import SHARPNESS, InterpolatedScores
from hyperwatch_models.hypergraph.solver import MIN_VERTEX_WEIGHT, learn_vertex_weights
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    check_choice,
    check_counts,
    check_positive,
)


def class_spread(points: Floats, codes: Codes) -> Floats:
    """Weigh a row by its mean distance to its own class, so that redundant rows count less.

    Both classes get the same total, and the weights average 1. Unlabelled rows get 1.
    """
    weights = np.ones(len(points))
    for code in (0, 1):
        members = codes == code
        chunks = pairwise_distances_chunked(points[members], working_memory=64)
        spread = np.concatenate([chunk.mean(axis=1) for chunk in chunks]) + 1e-12
        weights[members] = spread / spread.sum() * np.sum(codes != UNLABELLED) / 2
    return weights


class VertexWeightedHypergraph(KnownAnomalyClassifier):
    """Spread known anomalies (``y = 1``) over a hypergraph whose vertices differ in weight.

    Unlabelled rows (``y = -1``) first get the guesses and confidences of `ADOA`; rows labelled 0
    are normal. With targets Y of +1 for anomalies, -1 for normals and 0 for the undecided, it then
    minimises ``smoothing · FᵀL(u)F + Σ trust · u² (F - Y)² + weight_penalty · ‖u - u⁰‖²`` over the
    scores F and the vertex weights u, whose sum is fixed. A new row takes the scores of its
    neighbours. Scaling, time, memory and the limit on rows are as in `HypergraphClassifier`.

    Parameters
    ----------
    weighting : {"evidence", "class_spread", "equal"}
        The starting weights u⁰: the confidence in a row's label (after Wang et al.); its mean
        distance to its own class, the classes balanced (after Su et al.); or 1.
    n_neighbors : int
        Each vertex's hyperedge holds it and this many others.
    smoothing : float
        The weight of agreement within hyperedges, against agreement with a guessed label.
    label_weight : float
        The trust in a given label, where a guess has 1.
    weight_penalty : float
        How firmly the vertex weights are held at their start.
    n_rounds : int
        The most rounds of weight learning; 0 keeps the starting weights.
    isolation_weight, normal_share, n_clusters, n_trees, random_state
        As in `ADOA`.

    Attributes
    ----------
    classes_, total_scores_, pseudo_labels_, n_clusters_, isolation_weight_
        As in `ADOA`.
    scores_ : ndarray of shape (n_rows,)
        F for each training row: above 0 for an anomaly.
    vertex_weights_ : ndarray of shape (n_rows,)
    objective_ : ndarray
        The objective at the start and after each round. It never rises.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:10] += 8
    >>> y = np.where(np.arange(300) < 5, 1, -1)
    >>> VertexWeightedHypergraph(random_state=0).fit(X, y).predict([[8, 8], [0, 0]])
    array([1, 0])
    """

    def __init__(
        self,
        *,
        weighting: str = "evidence",
        n_neighbors: int = 10,
        smoothing: float = 3.0,
        label_weight: float = 100.0,
        weight_penalty: float = 30.0,
        n_rounds: int = 10,
        isolation_weight: float | None = None,
        normal_share: float = 0.8,
        n_clusters: int | None = None,
        n_trees: int = 100,
        random_state: Seed = None,
    ) -> None:
        self.weighting = weighting
        self.n_neighbors = n_neighbors
        self.smoothing = smoothing
        self.label_weight = label_weight
        self.weight_penalty = weight_penalty
        self.n_rounds = n_rounds
        self.isolation_weight = isolation_weight
        self.normal_share = normal_share
        self.n_clusters = n_clusters
        self.n_trees = n_trees
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from `y`: 1 for a known anomaly, -1 for an unlabelled row, 0 for a normal one."""
        check_counts(self, n_neighbors=1, n_rounds=0)
        check_positive(self, "label_weight", "weight_penalty")
        check_positive(self, "smoothing", zero=True)
        check_choice(self, "weighting", "evidence", "class_spread", "equal")
        rows, codes = self._start_fit(X, y)
        vertices = Vertices(rows)
        points = vertices.points[vertices.of_row]
        evidence = self._weigh_evidence(points, codes)
        if self.weighting == "class_spread":
            start = class_spread(points, evidence.guesses)
        else:
            start = evidence.confidence if self.weighting == "evidence" else np.ones(len(rows))
        trust = np.where(codes == UNLABELLED, 1.0, self.label_weight)
        signs = np.select([evidence.guesses == 1, evidence.guesses == 0], [1.0, -1.0], 0.0)
        pooled, trust = vertices.pool(np.column_stack([signs, start]), trust)
        graph = vertices.hypergraph(self.n_neighbors)
        solution = learn_vertex_weights(
            graph.with_vertex_weights(np.maximum(pooled[:, 1], MIN_VERTEX_WEIGHT)),
            pooled[:, :1],
            trust,
            self.smoothing,
            self.weight_penalty,
            self.n_rounds,
        )
        self._score = InterpolatedScores(vertices, solution.scores, self.n_neighbors)
        self.scores_ = solution.scores[vertices.of_row, 0]
        self.vertex_weights_ = solution.graph.vertex_weights[vertices.of_row]
        self.objective_ = np.array(solution.objective)
        return self

    def _anomaly_probability(self, rows: Floats) -> Floats:
        anomaly: Floats = expit(SHARPNESS * self._score(rows)[:, 0])
        return anomaly
