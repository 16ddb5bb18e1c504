"""DeepWalk and node2vec."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from hyperwatch_models.graphs.nodes import Advance, GraphEstimator, Sparse
from hyperwatch_models.graphs.skip_gram import SkipGram
from hyperwatch_models.graphs.walks import Walker
from hyperwatch_models.stream.kernel import Doubles
from hyperwatch_models.validation import Seed, check_counts, check_positive

_RATE_STEPS_A_PASS = 8


class DeepWalk(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):  # type: ignore[misc]
    """Node vectors from random walks, after Perozzi, Al-Rfou and Skiena (2014).

    Nodes that walks visit together get similar vectors. Training is by negative sampling, where the
    paper has a hierarchical softmax. Time grows with nodes x `n_walks` x `walk_length` x `window`,
    and memory with the edges and nodes x `n_components`.

    Parameters
    ----------
    n_components : int, default=128
        The length of a vector.
    n_walks : int, default=80
        Walks from each node.
    walk_length : int, default=40
        Nodes in a walk. A step follows an edge in proportion to its weight.
    window : int, default=10
        How many steps apart two nodes may be and still count as near.
    n_negatives : int, default=5
        Noise nodes set against each near one.
    learning_rate : float, default=0.025
        The first step size, which falls linearly to 0.
    affinity : {"auto", "precomputed", "nearest_neighbors"}, default="auto"
        With "precomputed", `X[i, j]` is the weight of the edge from i to j. With
        "nearest_neighbors", `X` is a table, whose standardised rows are joined to their nearest.
        "auto" takes a sparse or symmetric matrix for the first, and any other for the second.
        Cross-validation on a graph needs "precomputed", to cut the columns as it cuts the rows.
    n_neighbors : int, default=10
        Neighbours of each row of a table.
    random_state : int, RandomState or None, default=None
        Equal seeds give equal vectors on one machine.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The vector of each row of `X`. Nodes with the same edges have the same one, and a node
        with no edge has zeros.

    Examples
    --------
    >>> from scipy.sparse import block_diag
    >>> cliques = block_diag([1 - np.eye(5)] * 2)
    >>> vectors = DeepWalk(n_components=8, random_state=0).fit_transform(cliques)
    >>> bool(vectors[0] @ vectors[1] > vectors[0] @ vectors[9])
    True
    """

    def __init__(
        self,
        n_components: int = 128,
        *,
        n_walks: int = 80,
        walk_length: int = 40,
        window: int = 10,
        n_negatives: int = 5,
        learning_rate: float = 0.025,
        affinity: str = "auto",
        n_neighbors: int = 10,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_walks = n_walks
        self.walk_length = walk_length
        self.window = window
        self.n_negatives = n_negatives
        self.learning_rate = learning_rate
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, advance: Advance = lambda done: None) -> Self:
        """Learn a vector for each node of a graph, or each row of a table. `y` is ignored.

        `advance` is told, again and again, what share of the training is done.
        """
        check_counts(self, n_components=1, n_walks=1, walk_length=2, window=1, n_negatives=1)
        check_positive(self, "learning_rate")
        graph = self._graph_of(validate_data(self, X, accept_sparse="csr", dtype=np.float64))
        walker, random = self._walker(graph.adjacency), self._generator()
        count = graph.adjacency.shape[0]
        model = SkipGram(walker, self.n_components, self.window, self.n_negatives, random)
        for done in range(self.n_walks):
            parts = np.array_split(random.permutation(count), _RATE_STEPS_A_PASS)
            for part, starts in enumerate(parts):
                left = 1 - (done + part / _RATE_STEPS_A_PASS) / self.n_walks
                model.train(starts, self.learning_rate * left)
                advance((done + (part + 1) / _RATE_STEPS_A_PASS) / self.n_walks)
        if not np.isfinite(model.vectors).all():
            raise ValueError(f"Training diverged: lower learning_rate from {self.learning_rate}.")
        self._graph, self._vectors = graph, graph.pooled(model.vectors)
        self._n_features_out = self.n_components
        self.embedding_ = self._vectors[graph.node_of_row].astype(np.float64)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Doubles:
        """Fit, and return a copy of `embedding_`."""
        vectors: Doubles = self.fit(X).embedding_.copy()
        return vectors

    def transform(self, X: ArrayLike) -> Doubles:
        """Return a fitted row's own vector, and for a new row the mean of its neighbours'.

        After a fit on a graph, each row of `X` holds one node's edges to the fitted nodes.
        """
        rows = self._checked_rows(X)
        vectors: Doubles = self._graph.place(rows) @ self._vectors
        return vectors

    def _walker(self, adjacency: Sparse) -> Walker:
        return Walker(adjacency, self.walk_length)


class Node2Vec(DeepWalk):
    """Node vectors from biased random walks, after Grover and Leskovec (2016).

    As `DeepWalk`, whose other parameters and attributes it shares, but a step depends on the one
    before. The defaults are 10 walks of 80 nodes. A step from a hub costs a few binary searches.

    Parameters
    ----------
    p : float, default=1
        The weight of the edge back to the previous node is divided by this.
    q : float, default=1
        The weight of an edge to a node that is no neighbour of the previous one is divided by
        this. Below 1 walks roam, and above 1 they stay close.
    """

    def __init__(
        self,
        n_components: int = 128,
        *,
        p: float = 1.0,
        q: float = 1.0,
        n_walks: int = 10,
        walk_length: int = 80,
        window: int = 10,
        n_negatives: int = 5,
        learning_rate: float = 0.025,
        affinity: str = "auto",
        n_neighbors: int = 10,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            n_components,
            n_walks=n_walks,
            walk_length=walk_length,
            window=window,
            n_negatives=n_negatives,
            learning_rate=learning_rate,
            affinity=affinity,
            n_neighbors=n_neighbors,
            random_state=random_state,
        )
        self.p = p
        self.q = q

    def _walker(self, adjacency: Sparse) -> Walker:
        check_positive(self, "p", "q")
        return Walker(adjacency, self.walk_length, self.p, self.q)
