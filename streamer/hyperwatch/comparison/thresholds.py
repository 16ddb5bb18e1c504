"""A threshold for any method, chosen on the labelled training rows."""

from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedKFold

from hyperwatch.comparison.task import Answer, Run, Task
from hyperwatch.scoring.types import Costs
from hyperwatch_models.validation import UNLABELLED, Codes, Floats

FOLDS = 3


def with_tuned_threshold(run: Run, task: Task) -> Answer:
    """Run a method, and flag above the threshold that did best on held-out training rows."""
    if task.fewest < FOLDS:
        raise ValueError(f"tuning takes {FOLDS} labels of each class: raise --label-share")
    known = np.flatnonzero(task.labels != UNLABELLED)
    labels, scores = task.labels[known], np.empty(len(known))
    for _, held in StratifiedKFold(FOLDS, shuffle=True, random_state=task.seed).split(known, labels):
        rest = np.delete(np.arange(len(task.rows)), known[held])
        fold = replace(task, rows=task.rows[rest], labels=task.labels[rest])
        scores[held] = run(replace(fold, test=task.rows[known[held]])).scores
    final = run(task).scores
    return Answer(final, final > best_threshold(scores, labels, task.costs))


def best_threshold(scores: Floats, labels: Codes, costs: Costs) -> float:
    """Return the cut, midway between two scores, of least cost, or best F-measure if that is set."""
    levels, level = np.unique(scores, return_inverse=True)
    cuts = np.concatenate([[-np.inf], (levels[:-1] + levels[1:]) / 2, [np.inf]])
    passed, misses = (np.append(0, np.bincount(level, labels == c).cumsum()) for c in (0, 1))
    false_alarms, hits = passed[-1] - passed, misses[-1] - misses
    loss = costs.mean_miss * misses + costs.false_alarm * false_alarms
    if costs.f_beta:
        loss = -hits / (costs.f_beta**2 * misses[-1] + hits + false_alarms)
    return float(cuts[loss.argmin()])
