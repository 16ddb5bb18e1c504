"""What the classifiers that take `y = -1` have in common."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score, get_scorer
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from hyperwatch_models.validation import Classes, labelled_rows


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass gives `fit`, and `predict_proba` or a `predict` of its own."""

    classes_: Classes
    _multi_class = True

    def predict(self, X: ArrayLike) -> Classes:
        """Return the most probable class of each row."""
        best: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the rows that have a label."""
        labels = column_or_1d(y)
        known = labelled_rows(labels)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(labels[known], self.predict(X)[known], sample_weight=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._multi_class
        return tags


class MarginClassifier(Classifier):
    """A subclass gives `fit` and `decision_function`."""

    def predict(self, X: ArrayLike) -> Classes:
        """Return the class of highest score. Of two classes, that is the second above 0."""
        scores = self.decision_function(X)
        best: NDArray[np.intp] = (
            (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        )
        return self.classes_[best]


def labelled_scorer(scoring: Any) -> Callable[[Any, ArrayLike, ArrayLike], float]:
    """Make a `scoring` for a search that skips unlabelled rows, where -1 would count as a class.

    Parameters
    ----------
    scoring : str or scorer
        As in scikit-learn, such as "roc_auc" or "f1".
    """
    return partial(_score_labelled, get_scorer(scoring))


def _score_labelled(scorer: Any, estimator: Any, X: ArrayLike, y: ArrayLike) -> float:
    labels = column_or_1d(y)
    known = labelled_rows(labels)
    rows: Any = X if hasattr(X, "shape") else np.asarray(X)  # A frame keeps its column names.
    return float(scorer(estimator, rows[known], labels[known]))


def fresh_copy(estimator: Any, random: np.random.RandomState) -> Any:
    """Clone a member of an ensemble, and draw every seed in it from `random`."""
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} gives no probabilities. Choose an estimator with "
            "predict_proba, or wrap it in CalibratedClassifierCV."
        )
    seeds = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    return clone(estimator).set_params(**{name: random.randint(2**31 - 1) for name in seeds})
