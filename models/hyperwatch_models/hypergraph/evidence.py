"""Guess labels for unlabelled rows from how isolated they are and how like the known anomalies.

This is the first stage of ADOA (Zhang, Li, Zhou, Li and Zhou 2018), which vertex-weighted
hypergraph learning starts from too.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import calinski_harabasz_score, pairwise_distances_argmin_min, roc_auc_score
from sklearn.utils.validation import column_or_1d

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    check_counts,
    check_range,
    encode_anomalies,
    validate_pair,
    validate_rows,
)

MAX_CLUSTERS = 7
ISOLATION_WEIGHTS = (0.5, 0.65, 0.8)


@dataclass(frozen=True)
class Evidence:
    """Each row's label or guess (-1 if undecided), its confidence, and its nearest cluster."""

    guesses: Codes
    confidence: Floats
    cluster: Codes


def cluster_centres(anomalies: Floats, n_clusters: int | None, random_state: Seed) -> Floats:
    """Run k-means. With no `n_clusters`, take the Calinski-Harabasz best, or 1 below four rows."""
    distinct = len(np.unique(anomalies, axis=0))
    if n_clusters is None:
        counts = list(range(2, min(MAX_CLUSTERS, distinct // 2) + 1)) or [1]
    else:
        counts = [min(n_clusters, distinct)]
    fits = [KMeans(k, n_init=3, random_state=random_state).fit(anomalies) for k in counts]
    if len(fits) > 1:
        fits.sort(key=lambda fit: -calinski_harabasz_score(anomalies, fit.labels_))
    centres: Floats = fits[0].cluster_centers_
    return centres


def similarity(points: Floats, centres: Floats) -> tuple[Floats, Codes]:
    """Return ``exp(-d²/p)`` for the nearest centre, and that centre's position.

    The paper does not divide by the number of columns p; without it wide tables score 0 throughout.
    """
    nearest, distances = pairwise_distances_argmin_min(points, centres)
    return np.exp(-np.square(distances) / points.shape[1]), nearest


def _to_unit(values: Floats) -> Floats:
    scaled: Floats = (values - values.min()) / (np.ptp(values) or 1.0)
    return scaled


def choose_isolation_weight(
    isolation: Floats, points: Floats, centres: Floats, known: NDArray[np.bool_]
) -> float:
    """Return the weight whose total score best ranks the known anomalies above the other rows.

    Scattered anomalies have their centres among the normal rows, and similarity then misleads.
    To see that, each is measured against its cluster's centre as it would be without it.
    """
    likeness, cluster = similarity(points, centres)
    own, others = cluster[known], np.bincount(cluster[known])[cluster[known]] - 1
    distances = cdist(points[known], centres)
    at_own = np.arange(len(own)), own
    distances[at_own] = np.where(others, distances[at_own] * (1 + 1 / others.clip(1)), np.inf)
    held_out = likeness.copy()
    held_out[known] = np.exp(-np.square(distances.min(axis=1)) / points.shape[1])
    held_out /= np.ptp(likeness) or 1.0
    return max(
        ISOLATION_WEIGHTS, key=lambda w: roc_auc_score(known, w * isolation + (1 - w) * held_out)
    )


def guess_labels(total: Floats, codes: Codes, normal_share: float) -> tuple[Codes, Floats]:
    """Return the labels with guesses added, and the confidence in each row, from 0 to 1."""
    unlabelled = codes == UNLABELLED
    guesses, confidence = codes.copy(), np.ones(len(codes))
    if unlabelled.any():
        pool = total[unlabelled]
        # Known anomalies that look ordinary must not turn most of the pool into suspects.
        high = max(total[codes == 1].mean(), np.median(pool))
        low = np.quantile(pool[pool <= high], normal_share)
        guesses[unlabelled] = np.select([pool <= low, pool >= high], [0, 1], UNLABELLED)
        suspicion, calm = pool / (total.max() or 1.0), 1 - _to_unit(total)[unlabelled]
        confidence[unlabelled] = np.where(guesses[unlabelled] == 1, suspicion, calm)
    return guesses, confidence


class KnownAnomalyClassifier(Classifier):
    """A classifier that can learn from known anomalies and unlabelled rows alone."""

    _multi_class = False
    isolation_weight: float | None
    normal_share: float
    n_clusters: int | None
    n_trees: int
    random_state: Seed

    def _start_fit(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Codes]:
        check_range(self, "normal_share", 0, 1)
        if self.isolation_weight is not None:
            check_range(self, "isolation_weight", 0, 1)
        check_counts(self, n_trees=1)
        if self.n_clusters is not None:
            check_counts(self, n_clusters=1)
        rows, labels = validate_pair(self, X, y)
        self.classes_, codes = encode_anomalies(labels)
        return rows, codes

    def _weigh_evidence(self, points: Floats, codes: Codes) -> Evidence:
        forest = IsolationForest(n_estimators=self.n_trees, random_state=self.random_state)
        isolation = _to_unit(-forest.fit(points).score_samples(points))
        centres = cluster_centres(points[codes == 1], self.n_clusters, self.random_state)
        likeness, cluster = similarity(points, centres)
        weight = self.isolation_weight
        if weight is None:
            weight = choose_isolation_weight(isolation, points, centres, codes == 1)
        self.isolation_weight_ = weight
        total = weight * isolation + (1 - weight) * _to_unit(likeness)
        guesses, confidence = guess_labels(total, codes, self.normal_share)
        self.total_scores_, self.pseudo_labels_, self.n_clusters_ = total, guesses, len(centres)
        return Evidence(guesses, confidence, cluster)

    def _anomaly_probability(self, rows: Floats) -> Floats:
        raise NotImplementedError

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return two columns, the second for "anomaly". They rank rows, but are not calibrated."""
        anomaly = self._anomaly_probability(validate_rows(self, X))
        return np.column_stack([1 - anomaly, anomaly])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labelled rows. Beside unlabelled ones, some must be normal."""
        labels = column_or_1d(y)
        if UNLABELLED in labels and self.classes_[0] not in labels:
            raise ValueError(
                "With no labelled normal row, accuracy is highest for flagging everything. "
                'Use scoring="roc_auc", which ranks known anomalies against unlabelled rows.'
            )
        return super().score(X, labels, sample_weight)
