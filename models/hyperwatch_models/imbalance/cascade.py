"""BalanceCascade: balanced samples of ever harder rows of the common class."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils import check_random_state

from hyperwatch_models.classifier import Classifier, fresh_copy
from hyperwatch_models.validation import (
    UNLABELLED,
    Floats,
    Seed,
    check_counts,
    validate_fit,
    validate_rows,
)


class BalanceCascade(Classifier):
    """BalanceCascade for two classes, after Liu, Wu and Zhou (2009).

    Each stage learns from all rows of the rarer class and as many of the common one. The common
    rows that the stages so far find easiest then leave the pool, the same share each time, so that
    the last stage has just enough. Rows with `y = -1` are ignored.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, optional
        By default AdaBoost with 10 rounds.
    n_estimators : int
        How many stages. There are fewer if the estimator refuses a later one as unlearnable.
    random_state : int, RandomState or None

    Attributes
    ----------
    estimators_ : list of fitted stages
    pools_ : list of ndarray
        The rows of the common class from which each stage drew.
    """

    _multi_class = False

    def __init__(
        self, estimator: Any = None, *, n_estimators: int = 10, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the labelled rows."""
        check_counts(self, n_estimators=1)
        rows, self.classes_, codes = validate_fit(self, X, y, binary=True)
        random = check_random_state(self.random_state)
        base = AdaBoostClassifier(n_estimators=10) if self.estimator is None else self.estimator
        rare_code = int(np.bincount(codes[codes != UNLABELLED]).argmin())
        rare = np.flatnonzero(codes == rare_code)
        # Shuffled, so that equally hard rows leave at random and not by their place in the table.
        pool = random.permutation(np.flatnonzero(codes == 1 - rare_code))
        hardness = np.zeros(len(rows))
        self.estimators_: list[Any] = []
        self.pools_: list[NDArray[np.intp]] = []
        for size in np.rint(np.geomspace(len(pool), len(rare), self.n_estimators)).astype(int):
            pool = pool[np.argsort(-hardness[pool], kind="stable")[:size]]
            sample = np.concatenate([rare, random.choice(pool, len(rare), replace=False)])
            try:
                stage = fresh_copy(base, random).fit(rows[sample], codes[sample])
            except ValueError:
                if not self.estimators_:
                    raise
                break  # AdaBoost refuses once the rows that are left look just like the rare ones.
            hardness[pool] += stage.predict_proba(rows[pool])[:, rare_code]
            self.estimators_.append(stage)
            self.pools_.append(pool)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the stages' mean probabilities, which treat the classes as equally common."""
        rows = validate_rows(self, X)
        mean: Floats = np.mean([stage.predict_proba(rows) for stage in self.estimators_], axis=0)
        return mean
