"""The score that an event would get, with the model left as it is.

Scoring and learning are one pass in `StreamModel.step`, so a preview is a real step of a stand-in.
That shares all that a step only reads, has copies of what it reads and writes, and scraps for what
it only writes.
"""

from copy import copy

import numpy as np

from hyperwatch_models.stream.memory import NormalMemory
from hyperwatch_models.stream.model import REFIT_EVERY, WARM_UP, StreamModel
from hyperwatch_models.stream.rows import Ring, Rows


class _Forgetful(NormalMemory):
    def admit(self, *_: object) -> None:
        pass


def is_settled(model: StreamModel) -> bool:
    """Tell whether the next step begins with no refit and no new verdict."""
    history = model.history
    return model.seen < WARM_UP or not (
        history.is_stale or history.labelled.changed.any() or model.seen % REFIT_EVERY == 0
    )


def preview(model: StreamModel, row: Rows) -> float:
    """Return the score of one event. The model must be refitted as due."""
    if model.fit is None:
        return np.nan
    model = copy(model)
    history = model.history = copy(model.history)
    scrap = history.blank(1)
    history.recent, history.suspects = Ring(scrap, 1, count=history.recent.count), Ring(scrap, 1)
    history.memory = _Forgetful(scrap)
    history.entities = history.entities.alone(int(row.entity[0]))

    assert model.fit is not None
    fit = model.fit = copy(model.fit)
    fit.normality = copy(fit.normality)
    fit.normality.kinds = tuple(kind.detached() for kind in fit.normality.kinds)
    window = fit.window = copy(fit.window)
    window.points = np.empty_like(window.points)
    graph = window.graph = copy(window.graph)
    for name in "incidence", "vertex_weights", "scores", "sums":
        setattr(graph, name, getattr(graph, name).copy())
    return float(model.step(row).score[0])
