"""SPARC: self-paced learning of a rare class and of node vectors that set it apart."""

import math
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.graphs.nodes import (
    Advance,
    GivenGraph,
    GraphEstimator,
    NeighbourGraph,
    Sparse,
)
from hyperwatch_models.graphs.skip_gram import SkipGram
from hyperwatch_models.graphs.towers import Towers
from hyperwatch_models.graphs.walks import Walker
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.stream.kernel import Doubles, Flags, Ints
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Seed,
    check_counts,
    check_range,
    encode_anomalies,
    validate_pair,
)

_WARM_UP_WALKS = 20
_WALKS_A_ROUND = 2
_VECTOR_RATE = 0.025
_CLASSIFIER_RATE = 0.01
_SAMPLES_A_ROUND = 1000
_DECAY = 0.5
"""The share of its input weights that the classifier forgets in the first round."""
_FIRST_PACE = -math.log(0.95)
_LAST_PACE = -math.log(0.6)
"""Below log 2, so that no node that is predicted to be normal is taken for a rare one."""


def select(losses: Doubles, pace: float, coupling: float, other: Flags) -> Flags:
    """The selectors s that minimise sum s (loss - pace - coupling other), given the other kind."""
    return losses < pace + coupling * other


class SPARC(Classifier, GraphEstimator):
    """Finds a rare class from a few examples, after Zhou, He, Yang and Fan (2018).

    A small network gives each node a probability p from its attributes and its vector, while the
    vectors learn from random walks. Both begin with what is easy. An unlabelled node is taken for
    rare (v = 1) when A = -log p < l1 + `coupling` z, and a node's vector learns from its walks
    (z = 1) when their loss B < l2 + `coupling` v. The paces l1 and l2 begin at -log 0.95 and the
    median of B, and grow each round; but no node with p under 0.6 is ever taken for rare.

    Our departures: all unlabelled nodes also serve as weak examples of the normal class, so that
    none need be labelled normal and the guessed class cannot swallow the graph; and every round
    is run, since the step sizes fall to 0 over them. Time and memory are linear in nodes and edges,
    besides the search for a table's neighbours.

    Parameters
    ----------
    n_components : int, default=128
        The length of a node's vector.
    n_rounds : int, default=20
        Rounds of selecting and learning.
    walk_length : int, default=10
    window : int, default=5
    n_negatives : int, default=5
        As for `DeepWalk`.
    rare_walks : float, default=0.5
        The share of walks that begin at a known or guessed rare node.
    coupling : float, default=0.1
        How much being selected in one way eases being selected in the other, from 0 to 0.4.
    pace_growth : float, default=1.1
        The factor by which both paces grow each round.
    affinity : {"auto", "precomputed", "nearest_neighbors"}, default="auto"
    n_neighbors : int, default=10
    random_state : int, RandomState or None, default=None
        As for `DeepWalk`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The normal class, then the anomaly.
    embedding_ : ndarray of shape (n_samples, n_components)
        The vector of each row of `X`.
    pseudo_labelled_ : ndarray of bool, of shape (n_samples,)
        The unlabelled rows that the last round took for rare.

    Examples
    --------
    >>> graph = sparse.block_diag([1 - np.eye(4), 1 - np.eye(30)])
    >>> model = SPARC(random_state=0).fit(graph, [1] + [-1] * 33)
    >>> np.flatnonzero(model.predict(graph)).tolist()
    [0, 1, 2, 3]
    """

    _multi_class = False

    def __init__(
        self,
        n_components: int = 128,
        *,
        n_rounds: int = 20,
        walk_length: int = 10,
        window: int = 5,
        n_negatives: int = 5,
        rare_walks: float = 0.5,
        coupling: float = 0.1,
        pace_growth: float = 1.1,
        affinity: str = "auto",
        n_neighbors: int = 10,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_rounds = n_rounds
        self.walk_length = walk_length
        self.window = window
        self.n_negatives = n_negatives
        self.rare_walks = rare_walks
        self.coupling = coupling
        self.pace_growth = pace_growth
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        attributes: ArrayLike | None = None,
        advance: Advance = lambda done: None,
    ) -> Self:
        """Learn from a graph or a table.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_samples) or (n_samples, n_features)
            An adjacency matrix, or a table, whose rows are also the attributes.
        y : array of shape (n_samples,)
            1 for a known anomaly, -1 for an unlabelled row, and 0 for a normal one, if any.
        attributes : array or sparse matrix of shape (n_samples, n_attributes), optional
            For the nodes of a graph. Dense columns are standardised. Sparse rows, such as counts
            of words, are scaled to length 1.
        advance : callable, optional
            Is told, again and again, what share of the training is done.
        """
        self._check_settings()
        rows, labels = validate_pair(self, X, y, accept_sparse="csr")
        classes, codes = encode_anomalies(labels)
        self._graph = graph = self._graph_of(rows)
        self._scaler = None
        if attributes is not None and not sparse.issparse(attributes):
            self._scaler = Scaler(
                check_array(attributes, dtype=np.float64, input_name="attributes")
            )
        if isinstance(graph, NeighbourGraph) and attributes is None:
            self._attributes = _bounded(graph.points)
        elif attributes is None:
            self._attributes = sparse.csr_array((len(codes), 0))
        else:
            self._attributes = self._scaled(attributes, len(codes), None)
        self._learn(graph, _node_codes(codes, graph.node_of_row), self._generator(), advance)
        self.classes_ = classes
        self.embedding_ = self._vectors[graph.node_of_row].astype(np.float64)
        return self

    def decision_function(self, X: ArrayLike, attributes: ArrayLike | None = None) -> Doubles:
        """Return the log-odds of an anomaly, for fitted rows and new ones.

        After a fit on a graph, each row of `X` holds one node's edges to the fitted nodes. A new
        node takes the mean of its neighbours' vectors, and of their attributes if none are given.
        """
        rows = self._checked_rows(X)
        weights = self._graph.place(rows)
        if attributes is not None:
            own = self._scaled(attributes, rows.shape[0], self._attributes.shape[1])
        elif isinstance(self._graph, NeighbourGraph):
            own = _bounded(self._graph.scaled(rows))
        else:
            own = weights @ self._attributes
        return self._towers.log_odds(own, weights @ self._vectors)

    def predict_proba(self, X: ArrayLike, attributes: ArrayLike | None = None) -> Doubles:
        """Return the probabilities of normal and anomalous, were both equally common."""
        log_odds = self.decision_function(X, attributes)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: ArrayLike, attributes: ArrayLike | None = None) -> NDArray[Any]:
        """Return the likelier class, were both equally common."""
        is_rare = self.decision_function(X, attributes) > 0
        labels: NDArray[Any] = self.classes_[is_rare.astype(np.intp)]
        return labels

    def _check_settings(self) -> None:
        check_counts(self, n_components=1, n_rounds=1, walk_length=2, window=1, n_negatives=1)
        check_range(self, "rare_walks", 0, 1)
        check_range(self, "coupling", 0, 0.4)
        check_range(self, "pace_growth", 1, 10)

    def _scaled(self, attributes: ArrayLike, count: int, width: int | None) -> Sparse:
        if isinstance(self._graph, NeighbourGraph):
            raise ValueError(
                "attributes go with an adjacency matrix, but X was read as a table. "
                "Add them to its columns, or set affinity='precomputed'."
            )
        table = check_array(attributes, "csr", dtype=np.float64, input_name="attributes")
        if table.shape[0] != count:
            raise ValueError(f"attributes has {table.shape[0]} rows, but X has {count}.")
        if width not in (None, table.shape[1]):
            raise ValueError(
                f"attributes has {table.shape[1]} columns, but SPARC was fitted with {width}."
            )
        if self._scaler is None:
            return sparse.csr_array(normalize(table))
        return _bounded(self._scaler(table.toarray() if sparse.issparse(table) else table))

    def _learn(
        self, graph: GivenGraph | NeighbourGraph, codes: Codes, random: Generator, advance: Advance
    ) -> None:
        count, attributes = len(codes), self._attributes
        walker = Walker(graph.adjacency, self.walk_length)
        model = SkipGram(walker, self.n_components, self.window, self.n_negatives, random)
        towers = Towers(attributes.shape[1], self.n_components, random)
        is_known, is_open = codes == 1, codes == UNLABELLED
        guessed, learned = np.zeros(count, np.bool_), np.ones(count, np.bool_)

        walks = _WARM_UP_WALKS + _WALKS_A_ROUND * self.n_rounds
        for done in range(_WARM_UP_WALKS):
            model.take_losses()
            model.train(random.permutation(count), _VECTOR_RATE)
            advance((done + 1) / walks)
        examples = _examples(codes, guessed, random)
        towers.train(attributes, model.vectors, *examples, _CLASSIFIER_RATE)
        context_losses = model.take_losses()
        label_pace, context_pace = _FIRST_PACE, float(np.median(context_losses))

        for done in range(self.n_rounds):
            label_losses = np.logaddexp(0, -towers.log_odds(attributes, model.vectors))
            guessed = is_open & select(label_losses, label_pace, self.coupling, learned)
            learned = is_known | select(context_losses, context_pace, self.coupling, guessed)
            left = 1 - done / self.n_rounds
            starts = self._starts(is_known | guessed, random)
            model.train(starts, _VECTOR_RATE * left, learned)
            context_losses = model.take_losses()
            towers.shrink(1 - _DECAY * left)
            examples = _examples(codes, guessed, random)
            towers.train(attributes, model.vectors, *examples, _CLASSIFIER_RATE * left)
            label_pace = min(label_pace * self.pace_growth, _LAST_PACE - self.coupling)
            context_pace *= self.pace_growth
            advance((_WARM_UP_WALKS + _WALKS_A_ROUND * (done + 1)) / walks)

        self._towers, self._vectors = towers, graph.pooled(model.vectors)
        self.pseudo_labelled_ = guessed[graph.node_of_row]

    def _starts(self, is_rare: Flags, random: Generator) -> Ints:
        """Where a round's walks begin: at any node, or with chance `rare_walks` at a rare one."""
        starts = random.permutation(_WALKS_A_ROUND * len(is_rare)) % len(is_rare)
        moved = random.random(len(starts)) < self.rare_walks
        starts[moved] = random.choice(np.flatnonzero(is_rare), np.count_nonzero(moved))
        return starts


def _bounded(standardised: Doubles) -> Sparse:
    """Rows of about unit length, in which no outlier can make a gradient step overshoot."""
    return sparse.csr_array(np.arcsinh(standardised) / math.sqrt(standardised.shape[1]))


def _node_codes(codes: Codes, node_of_row: Ints) -> Codes:
    """Equal rows are one node, which takes their commoner label; on a tie, the anomaly."""
    rare, normal = (np.bincount(node_of_row, codes == code) for code in (1, 0))
    merged = np.where(rare + normal == 0, UNLABELLED, rare >= normal)
    if not (merged == 1).any():
        merged[rare > 0] = 1
    return merged


def _examples(codes: Codes, guessed: Flags, random: Generator) -> tuple[Ints, Doubles]:
    """Draw a round's nodes and targets, with as many rare as normal: the cost-sensitive loss."""
    is_open = codes == UNLABELLED
    count = max(_SAMPLES_A_ROUND, 2 * int(np.count_nonzero(~is_open))) // 2
    rare = _draw(codes == 1, guessed, count, random)
    normal = _draw(codes == 0, is_open, count, random)
    nodes = np.column_stack([rare, normal]).ravel()
    return nodes, np.resize([1.0, 0.0], len(nodes))


def _draw(sure: Flags, assumed: Flags, count: int, random: Generator) -> Ints:
    """The assumed nodes together weigh no more than the sure ones, however many they are."""
    weights = sure / max(sure.sum(), 1) + assumed / max(assumed.sum(), sure.sum(), 1)
    if not weights.any():  # Every row is a copy of a known anomaly.
        weights = np.ones(len(sure))
    return random.choice(len(weights), count, p=weights / weights.sum())
