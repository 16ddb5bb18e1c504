"""Costs of errors, and the choice of a classifier when only an interval of costs is known.

A false alarm costs 1 throughout, so a classifier's total cost is ``miss_cost · FN + FP``.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import ParameterGrid, StratifiedKFold

from hyperwatch_models.classifier import MarginClassifier
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    positive_code,
    validate_fit,
    validate_rows,
)

Candidate = dict[str, Any]
Flags = NDArray[np.bool_]


def folds(codes: Codes, cv: int, random_state: Seed) -> Iterator[tuple[Codes, Codes]]:
    """Yield `codes` with one stratified fold's labels hidden, and the rows of that fold.

    There are fewer than `cv` folds if a class has fewer labels than that.
    """
    labelled = np.flatnonzero(codes != UNLABELLED)
    count = min(cv, int(np.bincount(codes[labelled]).min()))
    splitter = StratifiedKFold(count, shuffle=True, random_state=random_state)
    for _, fold in splitter.split(labelled, codes[labelled]):
        visible = codes.copy()
        visible[labelled[fold]] = UNLABELLED
        yield visible, labelled[fold]


def interval_ends(cost_interval: ArrayLike | None, codes: Codes, positive: int) -> Floats:
    """Check a `cost_interval`. With none, take from half to twice the ratio of the classes."""
    if cost_interval is None:
        ratio = class_ratio(codes, positive)
        return np.array([ratio / 2, ratio * 2])
    ends = np.asarray(cost_interval)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not 0 < ends[0] <= ends[1] < np.inf:
        raise ValueError(
            f"cost_interval is {cost_interval!r}, but must be two finite costs above 0, "
            "the lower first, such as (5, 20)."
        )
    return ends.astype(np.float64)


def class_ratio(codes: Codes, positive: int) -> float:
    """The miss cost at which both classes weigh the same."""
    return float(np.sum(codes == 1 - positive) / np.sum(codes == positive))


def search_interval(
    grid: dict[str, list[Any]],
    flag: Callable[[Candidate, Codes, Codes], Flags],
    splits: list[tuple[Codes, Codes]],
    is_positive: Flags,
    ends: Floats,
) -> tuple[Candidate, dict[str, Any]]:
    """Return the candidate of least mean cost over the interval, and every candidate's figures.

    Total cost is linear in the miss cost, so its worst case is at the interval's top and its mean
    at the middle. Candidates train at the top, unless `grid` lists values of `miss_cost`; ties
    go to the lower worst case. ``flag(candidate, visible, held)`` trains on the labels `visible`
    and says which of the rows `held` are positive.
    """
    candidates = list(ParameterGrid({"miss_cost": [float(ends[1])], **grid}))
    if not all(0 < candidate["miss_cost"] < np.inf for candidate in candidates):
        raise ValueError("Each miss_cost in param_grid must be finite and above 0.")
    truth = np.concatenate([is_positive[held] for _, held in splits])
    flags = np.array([np.concatenate([flag(c, *split) for split in splits]) for c in candidates])
    misses, false_alarms = (truth & ~flags).sum(axis=1), (~truth & flags).sum(axis=1)
    mean, worst = ends.mean() * misses + false_alarms, ends[1] * misses + false_alarms
    results = {
        "params": candidates,
        "misses": misses,
        "false_alarms": false_alarms,
        "mean_cost": mean,
        "worst_cost": worst,
    }
    return candidates[np.lexsort((worst, mean))[0]], results


class CostSensitiveClassifier(MarginClassifier):
    """A classifier of two classes, one of which is costly to miss."""

    _multi_class = False
    pos_label: object
    _score: Callable[[Floats], Floats]

    def _start_fit(self, X: ArrayLike, y: ArrayLike, min_per_class: int) -> tuple[Floats, Codes]:
        rows, self.classes_, codes = validate_fit(
            self, X, y, binary=True, min_per_class=min_per_class
        )
        self._positive = positive_code(self.classes_, codes, self.pos_label)
        self.pos_label_ = self.classes_[self._positive]
        return rows, codes

    def decision_function(self, X: ArrayLike) -> Floats:
        """Score each row: above 0 where calling it ``classes_[1]`` is the cheaper choice."""
        rows = validate_rows(self, X)
        scores = self._score(rows).ravel()
        return scores if self._positive else -scores
