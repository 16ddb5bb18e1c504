"""Anomaly detection with partially observed anomalies (Zhang, Li, Zhou, Li and Zhou 2018)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import has_fit_parameter

from hyperwatch_models.hypergraph.evidence import KnownAnomalyClassifier
from hyperwatch_models.hypergraph.space import FeatureMap, Scaler
from hyperwatch_models.validation import UNLABELLED, Floats, Seed, check_counts


class ADOA(KnownAnomalyClassifier):
    """Learn from a few known anomalies (``y = 1``) and unlabelled rows (``y = -1``).

    Each row gets a total score that mixes its isolation with its similarity to a cluster of known
    anomalies. Unlabelled rows that reach the known anomalies' mean score join their nearest
    cluster, and low scorers are taken as normal. A classifier of "normal" and the clusters is then
    trained, with each row weighted by the confidence in its label. Rows labelled 0 are normal at
    full weight. Columns are scaled inside; time and memory are linear in the rows.

    The paper's last stage is an SVM. Here it is logistic regression on kernel features, which gives
    probabilities and scales.

    Parameters
    ----------
    estimator : classifier or None
        Another last stage. It needs `predict_proba`, and `sample_weight` in `fit`.
    isolation_weight : float or None
        The paper's θ: 1 scores by isolation alone, 0 by similarity alone. None picks from 0.5 to
        0.8, by how well the known anomalies then rank.
    normal_share : float
        Of the unlabelled rows that are not suspects, the share taken as normal. It sets the
        paper's β.
    n_clusters : int or None
        Clusters of known anomalies. None picks up to 7 by the Calinski-Harabasz index.
    n_trees : int
        Trees of the isolation forest.
    n_components : int
        Gaussian-kernel features added to the columns for the last stage; 0 for none.
    random_state : int, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        Normal, then anomaly.
    total_scores_ : ndarray of shape (n_rows,)
        From 0 to 1; higher is more suspect.
    pseudo_labels_ : ndarray of shape (n_rows,)
        1 for a known or potential anomaly, 0 for a normal row, -1 for a row left out.
    sample_weight_ : ndarray of shape (n_rows,)
        From 0 to 1; 0 for a row left out.
    n_clusters_ : int
    isolation_weight_ : float
    estimator_ : classifier
        The last stage. Its class 0 is "normal".

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:10] += 8
    >>> y = np.where(np.arange(300) < 5, 1, -1)
    >>> ADOA(random_state=0).fit(X, y).predict([[8, 8], [0, 0]])
    array([1, 0])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        isolation_weight: float | None = None,
        normal_share: float = 0.8,
        n_clusters: int | None = None,
        n_trees: int = 100,
        n_components: int = 100,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.isolation_weight = isolation_weight
        self.normal_share = normal_share
        self.n_clusters = n_clusters
        self.n_trees = n_trees
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from `y`: 1 for a known anomaly, -1 for an unlabelled row, 0 for a normal one."""
        check_counts(self, n_components=0)
        last = LogisticRegression(C=10, max_iter=1000) if self.estimator is None else self.estimator
        if not (hasattr(last, "predict_proba") and has_fit_parameter(last, "sample_weight")):
            raise ValueError(f"estimator {last!r} needs predict_proba, and sample_weight in fit.")
        rows, codes = self._start_fit(X, y)
        self._scale = Scaler(rows)
        points = self._scale(rows)
        evidence = self._weigh_evidence(points, codes)
        used = evidence.guesses != UNLABELLED
        self.sample_weight_ = evidence.confidence * used
        self._expand = FeatureMap(points, self.n_components, self.random_state)
        groups = np.where(evidence.guesses == 1, evidence.cluster + 1, 0)
        self.estimator_ = clone(last).fit(
            self._expand(points[used]), groups[used], sample_weight=self.sample_weight_[used]
        )
        return self

    def _anomaly_probability(self, rows: Floats) -> Floats:
        shares = self.estimator_.predict_proba(self._expand(self._scale(rows)))
        anomaly: Floats = np.minimum(shares[:, 1:].sum(axis=1), 1.0)
        return anomaly
