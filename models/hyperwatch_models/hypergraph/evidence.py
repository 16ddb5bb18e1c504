"""Guess labels for unlabelled rows from how isolated they are and how like the known anomalies.

This is the first stage of ADOA (Zhang, Li, Zhou, Li and Zhou 2018), which vertex-weighted
hypergraph learning starts from too.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import calinski_harabasz_score, pairwise_distances_argmin_min
from sklearn.utils import Tags
from sklearn.utils.validation import check_scalar, column_or_1d, validate_data

from hyperwatch_models.classifier import Classifier
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    check_counts,
    encode_anomalies,
    validate_rows,
)

MAX_CLUSTERS = 7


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

    isolation_weight: float
    normal_share: float
    n_clusters: int | None
    n_trees: int
    random_state: Seed

    def _start_fit(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Codes]:
        for name in ("isolation_weight", "normal_share"):
            if np.isnan(check_scalar(getattr(self, name), name, Real, min_val=0, max_val=1)):
                raise ValueError(f"{name} is NaN, but must be from 0 to 1.")
        check_counts(self, n_trees=1)
        if self.n_clusters is not None:
            check_counts(self, n_clusters=1)
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_, codes = encode_anomalies(labels)
        return rows, codes

    def _weigh_evidence(self, points: Floats, codes: Codes) -> Evidence:
        forest = IsolationForest(n_estimators=self.n_trees, random_state=self.random_state)
        isolation = _to_unit(-forest.fit(points).score_samples(points))
        centres = cluster_centres(points[codes == 1], self.n_clusters, self.random_state)
        likeness, cluster = similarity(points, centres)
        total = self.isolation_weight * isolation + (1 - self.isolation_weight) * _to_unit(likeness)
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
