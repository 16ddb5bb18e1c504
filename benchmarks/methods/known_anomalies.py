"""What the sections on known anomalies share: the split, and the scores of each method."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.methods.tables import load
from hyperwatch_models import ADOA
from hyperwatch_models.validation import Codes, Floats

# Takes training rows, their labels (1 or -1), test rows and a seed; scores the test rows.
Method = Callable[[Floats, Codes, Floats, int], Floats]


def probabilities(estimator: BaseEstimator, X: Floats, y: Codes, test: Floats) -> Floats:
    return estimator.fit(X, y).predict_proba(test)[:, 1]


def adoa(X: Floats, y: Codes, test: Floats, seed: int) -> Floats:
    return probabilities(ADOA(random_state=seed), X, y, test)


def isolation_forest(X: Floats, y: Codes, test: Floats, seed: int) -> Floats:
    return -IsolationForest(random_state=seed).fit(X).score_samples(test)


def restrained_booster(class_weight: object, seed: int) -> HistGradientBoostingClassifier:
    """Gradient boosting for few positive rows, which it would learn by heart under its defaults."""
    return HistGradientBoostingClassifier(
        max_iter=50,
        max_depth=3,
        max_features=0.2,
        l2_regularization=100.0,
        class_weight=class_weight,
        early_stopping=False,
        random_state=seed,
    )


def boosting(X: Floats, y: Codes, test: Floats, seed: int) -> Floats:
    return probabilities(restrained_booster("balanced", seed), X, y == 1, test)


def aucs(
    path: Path, known: Callable[[int], int], methods: dict[str, Method], seeds: range, cap: int
) -> pd.DataFrame:
    """Return each method's test AUC for each seed, with at most `cap` rows drawn from the table.

    `known` gives the number of known anomalies from the number in the training part.
    """
    X, y = load(path)
    results = []
    for seed in seeds:
        size = min(len(y), cap)
        train, test, truth, test_truth = train_test_split(
            X, y, train_size=size * 7 // 10, test_size=size * 3 // 10, stratify=y, random_state=seed
        )
        labels = np.full(len(truth), -1)
        labels[np.flatnonzero(truth)[: known(int(truth.sum()))]] = 1  # The split shuffled them.
        scores = {name: method(train, labels, test, seed) for name, method in methods.items()}
        results.append({name: roc_auc_score(test_truth, s) for name, s in scores.items()})
    return pd.DataFrame(results)
