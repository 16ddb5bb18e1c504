"""The streaming model: score each event, then learn from it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hyperwatch_models.stream import probability
from hyperwatch_models.stream.acceptance import EVERY_ENTITY, Acceptances
from hyperwatch_models.stream.families import Vertices
from hyperwatch_models.stream.fit import Fit, vertex_points
from hyperwatch_models.stream.history import History
from hyperwatch_models.stream.kernel import Cells, Doubles, Flags, Floats, Ints, filled
from hyperwatch_models.stream.pins import ODD
from hyperwatch_models.stream.rows import (
    BAR,
    OWN_VERDICTS,
    PERSISTENCE,
    PROPAGATED,
    SERIAL,
    SIMILARITY,
    STRANGENESS,
    Rows,
)

WARM_UP = 1000
REFIT_EVERY = 1000
MATURE = 20_000
"""From this many events on, the memory changes so slowly that refits are fewer."""
CARRY = 0.45
"""In a time series, the share of an event's strangeness that comes from the events before it."""
LINGER = 4
"""That part is at most this many times the event's own, so it ends when the fault does."""
NOTABLE = 0.05
"""The probability from which an event is kept beyond the horizon."""


class Step(NamedTuple):
    """One number an event, which is NaN in warm-up."""

    score: Doubles
    probability: Doubles
    interest: Doubles


@dataclass
class StreamModel:
    """Refits happen at fixed counts of events, so batching changes nothing."""

    seed: int
    window_size: int
    history: History
    fit: Fit | None = None
    fitted_at: int = 0
    stale: bool = False
    """Whether the memory has lost events that the fit still knows."""

    @classmethod
    def empty(cls, seed: int, window: int, horizon: int, own_normal: bool) -> Self:
        return cls(seed, window, History.empty(max(horizon, window), own_normal))

    @property
    def seen(self) -> int:
        return self.history.recent.count

    @property
    def room(self) -> int:
        """How many events the next `step` may take."""
        return REFIT_EVERY - self.seen % REFIT_EVERY

    def step(self, rows: Rows) -> Step:
        """Score rows that have their observed values, entities, keys and times, and keep them."""
        history, fit = self.history, self.current_fit()
        rows.position = np.arange(self.seen, self.seen + len(rows))
        if fit is None:
            history.recent.append(rows)
            return Step(*np.full((3, len(rows)), np.nan))

        places, new, probation = history.derive(rows)
        points = fit.encoder.encode(rows)
        leaves = fit.isolating.leaves(filled(points))
        isolation = fit.isolating.isolation(leaves)
        surprises, accepted_locally = self._surprises(fit, rows, points, leaves, isolation)

        evidence, now = rows.evidence, surprises[STRANGENESS]
        lately, evidence[:, PERSISTENCE] = history.entities.recall(places, new, now, 3 * fit.bar)
        carry = CARRY * fit.normality.serial
        evidence[:, :STRANGENESS], evidence[:, BAR] = surprises[:STRANGENESS].T, fit.bar
        evidence[:, SERIAL] = fit.normality.serial
        evidence[:, STRANGENESS] = (1 - carry) * now + carry * np.minimum(lately, LINGER * now)

        points = vertex_points(points, evidence)
        vertices = Vertices(points, leaves, isolation, rows.entity, rows.position)
        evidence[:, SIMILARITY], found = fit.window.advance(vertices)
        evidence[:, PROPAGATED:] = found.reshape(len(rows), -1)
        evidence[:, OWN_VERDICTS] = 0
        if len(fit.local.entity):
            reach = 2 * fit.window.usual_reach
            evidence[:, OWN_VERDICTS] = fit.local.lean(points, rows.entity, reach)
        score, chance = probability.predict(evidence, fit.weights)

        over = np.maximum(evidence[:, STRANGENESS] / fit.bar, 3 * chance)
        history.memory.admit(rows, over, probation | accepted_locally, self.seed)
        if len(notable := np.flatnonzero(chance > NOTABLE)):
            history.suspects.append(rows[notable])
        history.recent.append(rows)
        return Step(score, chance, probability.interest(evidence, chance))

    def _surprises(
        self, fit: Fit, rows: Rows, points: Floats, leaves: Cells, isolation: Floats
    ) -> tuple[Floats, Flags]:
        """Return the surprises, less what verdicts accept, and which a local one accepted."""
        normality, local = fit.normality, np.zeros(len(rows), np.bool_)
        surged = fit.surge.advance(self.seen, leaves, normality.expected)
        surprises = normality.surprise(points, isolation, normality.drift.measure(rows)[0], surged)
        if len(fit.acceptances.entity):
            odd = np.flatnonzero(surprises[STRANGENESS] > ODD)
            matched, examples = fit.acceptances.match(rows, odd)
            if len(matched):
                rest = fit.acceptances.excuse(points[:, matched], examples, fit.encoder)
                left = normality.surprise_alone(rest, fit.isolating)
                surprises[:, matched] = np.minimum(surprises[:, matched], left)
                local[matched] = fit.acceptances.entity[examples] != EVERY_ENTITY
        return surprises, local

    def unpin(self, places: Ints) -> None:
        """Withdraw examples, and forget the events that were learned because they accepted them."""
        pins, memory = self.history.pins, self.history.memory
        if pins.accepts[places].any():
            memory.forget(Acceptances.of(pins, places).match(memory.rows, memory.rows.used())[0])
            self.stale = True
        pins.remove(places)

    def current_fit(self) -> Fit | None:
        """Do the refit that is due, and take up new verdicts."""
        history, seen, fit = self.history, self.seen, self.fit
        if seen < WARM_UP:
            return None
        fresh = seen - self.fitted_at
        slower = 2 if seen > MATURE else 1
        if fit is None or self.stale or (fresh >= slower * REFIT_EVERY and seen % REFIT_EVERY == 0):
            random = np.random.default_rng([self.seed, seen, 0])
            if fit is None:
                history.end_warm_up()
            elif fresh:
                history.absorb(fresh)
            grew = history.activate_fields(max(fresh, 1), random)
            if (
                fit is None
                or grew
                or self.stale
                or seen - fit.built_at >= min(fit.built_at, slower**2 * self.window_size)
            ):
                fit = self.fit = Fit.build(history, self.window_size, fit, random)
            else:
                fit.refresh(history, random)
            self.fitted_at, self.stale = seen, False
        if history.pins.changed.any():
            fit.take_up_verdicts(history, np.random.default_rng([self.seed, seen, 1]))
        return fit
