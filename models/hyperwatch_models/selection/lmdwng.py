"""Undersampling by the spectrum of a neighbourhood graph's Laplacian (LMD-WNG)."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from hyperwatch_models.validation import (
    Floats,
    check_choice,
    check_counts,
    check_dense_size,
    encode_labels,
    labelled_rows,
)

try:
    from imblearn.under_sampling.base import BaseUnderSampler
    from imblearn.utils import check_sampling_strategy
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "LMDWNG needs imbalanced-learn: pip install '.[methods]'", name=error.name
    ) from error

MAX_ROWS = 6_000
# Keeps a far outlier's degree above zero.
LEAST_WEIGHT = 1e-12


class LMDWNG(BaseUnderSampler):  # type: ignore[misc]
    """An imbalanced-learn undersampler, after Dai, Liu and Wang (2024).

    It decomposes the Laplacian of a weighted graph of nearest neighbours, on standardised columns,
    and keeps the rows of the common class that the decomposition picks. Rows with `y = -1` shape
    the graph and are all kept. The cost is cubic, and it takes at most 6,000 rows.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable
        As in imbalanced-learn. By default every class is cut to the size of the rarest.
    n_neighbors : int
        Each row is joined to this many, or to all if there are fewer.
    rule : {"pivot", "position"}
        To keep m rows, "pivot" takes those that best span the m smoothest eigenvectors, by pivoted
        QR. It does not depend on the order of the rows. "position" is the published rule, which
        pairs row i with entry i of the Schur form and drops rows whose entry is not negative.
        Eigenvalues belong to no row, so its choice changes with their order, much as a random one
        would, and it may keep more than m.

    Attributes
    ----------
    sample_indices_ : ndarray
        The rows that were kept, in their order.
    """

    # The base class would count -1 as a class, so the strategy is worked out here.
    _sampling_type = "bypass"

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_neighbors: int = 5,
        rule: Literal["pivot", "position"] = "pivot",
    ) -> None:
        super().__init__(sampling_strategy=sampling_strategy)
        self.n_neighbors = n_neighbors
        self.rule = rule

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Choose the rows, as `fit_resample` does, without returning them."""
        self.fit_resample(X, y)
        return self

    def _fit_resample(self, X: Any, y: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
        check_counts(self, n_neighbors=1)
        check_choice(self, "rule", "pivot", "position")
        classes, codes = encode_labels(y)
        check_dense_size(self, len(y), MAX_ROWS)
        self.sampling_strategy_ = check_sampling_strategy(
            self.sampling_strategy, y[labelled_rows(y)], "under-sampling"
        )
        quotas = {classes.tolist().index(c): n for c, n in self.sampling_strategy_.items()}
        rows = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
        if self.rule == "pivot":  # One order for any shuffle of the table settles every tie.
            order, drop = np.lexsort([codes, *rows.T]), _dropped_by_pivots
        else:
            order, drop = np.argsort(~np.isin(codes, list(quotas)), stable=True), _dropped_by_place
        points = StandardScaler().set_output(transform="default").fit_transform(rows[order])
        members = [(np.flatnonzero(codes[order] == code), n) for code, n in quotas.items()]
        dropped = drop(neighbour_graph(points, self.n_neighbors), members)
        self.sample_indices_ = np.sort(np.delete(order, dropped))
        return X[self.sample_indices_], y[self.sample_indices_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags


class Edges(NamedTuple):
    """Each row's nearest rows and their distances, both of shape (rows, neighbours)."""

    lengths: Floats
    ends: NDArray[np.intp]

    def matrix(self, weights: Floats) -> Floats:
        """Return a dense symmetric matrix with these weights on the edges."""
        dense = np.zeros((len(weights), len(weights)))
        starts = np.arange(len(weights))[:, None]
        dense[starts, self.ends] = dense[self.ends, starts] = weights
        return dense


Members = list[tuple[NDArray[np.intp], int]]
"""For each class that is cut: its rows, and how many of them to keep."""


def neighbour_graph(points: Floats, n_neighbors: int) -> Edges:
    search = NearestNeighbors(n_neighbors=min(n_neighbors, len(points) - 1))
    return Edges(*search.fit(points).kneighbors())


def smooth_modes(edges: Edges, count: int) -> tuple[Floats, Floats]:
    """Return the lowest eigenvalues and vectors of the heat kernel's normalised Laplacian."""
    width = edges.lengths.mean() or 1.0
    matrix = edges.matrix(np.maximum(np.exp(-((edges.lengths / width) ** 2)), LEAST_WEIGHT))
    roots = np.sqrt(matrix.sum(axis=1))
    matrix /= roots
    matrix /= -roots[:, None]
    np.fill_diagonal(matrix, 1)
    values, vectors = linalg.eigh(matrix.T, subset_by_index=(0, count - 1), overwrite_a=True)
    return values, vectors


def _dropped_by_pivots(edges: Edges, members: Members) -> list[int]:
    vectors = smooth_modes(edges, max([1, *(count for _, count in members)]))[1]
    dropped = []
    for rows, count in members:
        pivots = linalg.qr(vectors[rows, : max(count, 1)].T, mode="r", pivoting=True)[1]
        dropped += rows[pivots[count:]].tolist()
    return dropped


def _dropped_by_place(edges: Edges, members: Members) -> list[int]:
    degrees = edges.matrix(np.ones_like(edges.lengths)).sum(axis=1)
    entries = np.diag(linalg.schur(np.diag(degrees) - edges.matrix(edges.lengths))[0])
    dropped = []
    for rows, count in members:
        rising = rows[np.argsort(entries[rows], stable=True)]
        dropped += rising[entries[rising] >= 0][: len(rows) - count].tolist()
    return dropped
