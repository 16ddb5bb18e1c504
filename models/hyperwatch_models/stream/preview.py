"""The score that an event would get, with the model left as it is.

Scoring and learning are one pass in `StreamModel.step`, so a preview is a real step of a stand-in.
That shares all that a step only reads, has copies of what it reads and writes, and scraps for what
it only writes.
"""

from copy import copy
from typing import TypeVar

import numpy as np

from hyperwatch_models.stream.entities import WAYS, Entities
from hyperwatch_models.stream.memory import Memory
from hyperwatch_models.stream.model import REFIT_EVERY, WARM_UP, StreamModel
from hyperwatch_models.stream.rows import Ring, Rows

Part = TypeVar("Part")


def is_settled(model: StreamModel) -> bool:
    """Tell whether the next step begins with no refit and no new verdict."""
    return model.seen < WARM_UP or not (
        model.stale or model.history.pins.changed.any() or model.seen % REFIT_EVERY == 0
    )


def preview(model: StreamModel, row: Rows) -> float:
    """Return the score of one event. The model must be refitted as due, with one shared normal."""
    if model.fit is None:
        return np.nan
    assert model.history.own is None
    model = copy(model)
    history = model.history = copy(model.history)
    scrap = history.blank(1)
    history.recent, history.suspects = Ring(scrap, history.recent.count), Ring(scrap)
    history.memory = Memory(scrap)
    history.entities = _ways_of(history.entities, int(row.entity[0]))

    assert model.fit is not None
    fit = model.fit = copy(model.fit)
    fit.surge = _with_own(fit.surge, "latest", "counts")
    window = fit.window = copy(fit.window)
    window.points = np.empty_like(window.points)
    window.graph = _with_own(window.graph, "incidence", "vertex_weights", "scores", "sums")
    return float(model.step(row).score[0])


def _with_own(part: Part, *arrays: str) -> Part:
    part = copy(part)
    for name in arrays:
        setattr(part, name, getattr(part, name).copy())
    return part


def _ways_of(entities: Entities, code: int) -> Entities:
    """Return a table of just the places in which this entity may sit."""
    first, entities = code % (len(entities.code) // WAYS) * WAYS, copy(entities)
    for name in "code", "count", "last_seen", "average", "strangeness":
        setattr(entities, name, getattr(entities, name)[first : first + WAYS].copy())
    return entities
