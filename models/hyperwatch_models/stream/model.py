"""The streaming model: score each event, then learn from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream import memory, probability
from hyperwatch_models.stream.acceptance import Acceptances, strange_fields
from hyperwatch_models.stream.encoding import CHANGE, Encoder, quantiles
from hyperwatch_models.stream.drift import Drift
from hyperwatch_models.stream.entities import FAST, Entities
from hyperwatch_models.stream.forest import Forest
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints
from hyperwatch_models.stream.memory import Memory
from hyperwatch_models.stream.normality import CALIBRATION, Normality
from hyperwatch_models.stream.pins import Pins
from hyperwatch_models.stream.rows import (
    BAR,
    OWN_VERDICTS,
    PERSISTENCE,
    PROPAGATED,
    SIMILARITY,
    STRANGENESS,
    UNUSED,
    Ring,
    Rows,
    widened,
)
from hyperwatch_models.stream.window import ISOLATION_TREES, Window

WARM_UP = 1000
REFIT_EVERY = 1000
SAMPLE = 2000
FIELD_WARM_UP = 500
SUSPECTS = 2000
ENTITIES = 4096
SERIAL = 0.5
CARRY = 0.45
NEVER = np.iinfo(np.int64).max
SPAN = 1.0
ADM = 0
DQ = 16
SMOOTH = 0.1


@dataclass
class Fit:
    encoder: Encoder
    isolating: Forest
    drift: Drift
    normality: Normality
    acceptances: Acceptances
    window: Window
    weights: Doubles
    bar: float
    built_at: int


@dataclass
class StreamModel:
    seed: int
    window_size: int
    is_text: Flags
    first_seen: Ints
    active: Flags
    recent: Ring
    suspects: Ring
    memory: Memory
    pins: Pins
    entities: Entities
    fit: Fit | None = None
    fitted_at: int = 0

    @classmethod
    def empty(cls, seed: int, window: int, horizon: int) -> Self:
        return cls(
            seed,
            window,
            np.zeros(0, np.bool_),
            np.zeros(0, np.int64),
            np.zeros(0, np.bool_),
            Ring(Rows.blank(max(horizon, window), 0)),
            Ring(Rows.blank(SUSPECTS, 0)),
            Memory(Rows.blank(memory.CAPACITY, 0)),
            Pins.empty(0),
            Entities.empty(ENTITIES, 0),
        )

    @property
    def seen(self) -> int:
        return self.recent.count

    @property
    def room(self) -> int:
        """How many events `step` takes before the next refit."""
        return REFIT_EVERY - self.seen % REFIT_EVERY

    def widen(self, fields: int) -> None:
        for part in (
            self.recent.rows,
            self.suspects.rows,
            self.memory.rows,
            self.pins,
            self.entities,
        ):
            part.widen(fields)
        self.is_text = widened(self.is_text, fields, False)
        self.active = widened(self.active, fields, False)
        self.first_seen = widened(self.first_seen, fields, NEVER)

    def find(self, key: int) -> Rows | None:
        return self.recent.find(key) or self.suspects.find(key)

    def _random(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.seen, purpose])

    def step(self, rows: Rows) -> tuple[Doubles, Doubles]:
        if self.seen >= WARM_UP and self.seen - self.fitted_at >= REFIT_EVERY:
            self._refit()
        rows.position = np.arange(self.seen, self.seen + len(rows))
        if (fit := self.fit) is None:
            self.memory.rows[rows.position] = rows
            self.recent.append(rows)
            return np.full(len(rows), np.nan), np.full(len(rows), np.nan)
        if self.pins.changed.any():
            self._take_up_verdicts(fit)
        places, new = self.entities.track(rows)
        points = fit.encoder.encode(rows)
        filled = self._vertex_points(points, rows.evidence[:, STRANGENESS])
        leaves = fit.isolating.leaves(filled)
        isolation = fit.isolating.isolation(leaves)
        surprises = fit.normality.surprise(points, np.array([isolation, fit.drift.measure(rows)[0]]))
        if len(fit.acceptances.entity):
            strange = np.flatnonzero(surprises[STRANGENESS] > memory.LOWEST_BAR / 2)
            matched, excused = fit.acceptances.excuse(points, rows.entity, strange)
            if len(matched):
                rest = fit.isolating.isolation(fit.isolating.leaves(np.nan_to_num(excused)))
                surprises[:, matched] = np.minimum(
                    surprises[:, matched], fit.normality.surprise(excused, np.array([rest, 0 * rest]))
                )
        now = surprises[STRANGENESS]
        lately, long_run = self.entities.recall(places, new, now, 3 * fit.bar)
        levels = fit.encoder.levels
        carry = CARRY * min(1, 3 * (len(points) - levels) / max(levels, 1))
        evidence = rows.evidence
        evidence[:, :STRANGENESS] = surprises[:STRANGENESS].T
        evidence[:, STRANGENESS] = strangeness = (1 - carry) * now + carry * lately
        evidence[:, PERSISTENCE], evidence[:, BAR] = long_run, fit.bar
        filled[-1] = strangeness / (strangeness + memory.LOWEST_BAR)
        reach, evidence[:, SIMILARITY], found = fit.window.advance(
            self.seen, filled, leaves, isolation
        )
        evidence[:, OWN_VERDICTS] = 0
        evidence[:, PROPAGATED:] = found.reshape(len(rows), -1)
        score, chance = probability.predict(evidence, fit.weights)
        bar = fit.bar ** (1 - ADM) * memory.LOWEST_BAR**ADM
        over = np.maximum(strangeness / bar, 3 * chance)
        self.memory.admit(rows, over, np.maximum(long_run / bar, surprises[1] / DQ), self.seed)
        self.suspects.append(rows[np.flatnonzero(chance > 0.05)])
        self.recent.append(rows)
        return score, chance

    @staticmethod
    def _vertex_points(points: Floats, strangeness: Floats) -> Floats:
        filled = np.empty((len(points) + 1, points.shape[1]), np.float32)
        filled[:-1], filled[-1] = points, strangeness / (strangeness + memory.LOWEST_BAR)
        filled[np.isnan(filled)] = 0
        return filled

    def _refit(self) -> None:
        random, self.fitted_at, fit = self._random(0), self.seen, self.fit
        ready = np.flatnonzero(~self.active & (self.first_seen <= self.seen - FIELD_WARM_UP))
        if (
            fit is None
            or len(ready)
            or self.seen - fit.built_at >= min(fit.built_at, self.window_size)
        ):
            self._rebuild(ready, random)
        else:
            fit.drift, fit.normality = self._fit_normality(fit.encoder, fit.isolating, random)
            fit.bar = self._bar()

    def _bar(self) -> float:
        return self.memory.bar() ** SMOOTH * self.fit.bar ** (1 - SMOOTH) if self.fit else self.memory.bar()

    def _fit_normality(
        self, encoder: Encoder, isolating: Forest, random: np.random.Generator
    ) -> Normality:
        sample = self.memory.sample(SAMPLE, random)
        points = encoder.encode(self.memory.rows, sample)
        wander = encoder.wander(min(self.seen, 20_000))
        loose = np.flatnonzero(wander > 0.03)
        points[loose] += wander[loose, None] * random.standard_normal((len(loose), points.shape[1]), np.float32)
        held_out = np.nan_to_num(points[:, -CALIBRATION:])
        rows = self.memory.rows[sample[-CALIBRATION:]]
        drift = Drift.fit(rows, encoder, wander)
        outer = np.array([isolating.isolation(isolating.leaves(held_out)), drift.measure(rows)[0]])
        return drift, Normality.fit(points, encoder.levels, encoder.least_spread(), outer)

    def _rebuild(self, ready: Ints, random: np.random.Generator) -> None:
        first = self.fit is None
        remembered = self.memory.rows
        sample = self.memory.sample(1000, random)
        self.active[ready] = True
        if not first:
            self._backfill(ready, random)
        low, high = quantiles(np.clip(remembered.values[sample].T, -1e300, 1e300), (0.005, 0.995))
        self.entities.set_bounds(np.array([low - SPAN * (high - low), high + SPAN * (high - low)]))
        if first:
            self.entities.track(remembered[:WARM_UP])
            self.recent.rows.changes[:WARM_UP] = remembered.changes[:WARM_UP]
            self._backfill(ready, random)
        numbers = np.flatnonzero(self.active & ~self.is_text)
        latest = self.recent.latest(self.window_size)
        serial = numbers[self._autocorrelation(latest[-1000:], numbers) > SERIAL]
        encoder = Encoder.fit(
            remembered[sample], numbers, np.flatnonzero(self.active & self.is_text), serial
        )
        levels, size, pins = encoder.levels, self.window_size, self.pins
        normal = np.nan_to_num(encoder.encode(remembered, sample)[:levels])
        latest = np.roll(latest, self.seen % size) if self.seen > size else latest
        points = np.zeros((len(encoder.field) + 1, size + len(pins.rows)), np.float32)
        points[:, : len(latest)] = self._vertex_points(
            encoder.encode(self.recent.rows, latest), self.recent.rows.evidence[latest, STRANGENESS]
        )
        some = points[:levels, random.permutation(len(latest))[:1000]]
        isolating = Forest.isolating(np.hstack([normal, some]), ISOLATION_TREES, random)
        drift, normality = self._fit_normality(encoder, isolating, random)
        if first:
            warm = encoder.encode(remembered[:WARM_UP])
            isolation = isolating.isolation(isolating.leaves(np.nan_to_num(warm)))
            remembered.evidence[:WARM_UP, STRANGENESS] = normality.surprise(warm, np.array([isolation, 0 * isolation]))[-1]
        used = pins.rows.used()
        shared = used[pins.shared[used] & ~pins.changed[used]]
        points[:, size + shared] = self._vertex_points(
            encoder.encode(pins.rows, shared), pins.rows.evidence[shared, STRANGENESS]
        )
        present = np.zeros(points.shape[1], np.bool_)
        present[: len(latest)] = present[size + shared] = True
        window = Window.build(
            size, points, levels, present, pins.anomalous, normal, isolating, random
        )
        if self.fit and len(shared):
            window.graph.scores[:size] = self.fit.window.graph.scores[:size]
            window.graph.recount()
            window.graph.sweep()
        weights = self.fit.weights if self.fit else probability.PRIOR
        acceptances = Acceptances.of(pins, used, encoder)
        self.fit = Fit(
            encoder,
            isolating,
            drift,
            normality,
            acceptances,
            window,
            weights,
            self._bar(),
            self.seen,
        )

    def _backfill(self, fields: Ints, random: np.random.Generator) -> None:
        remembered, recent = self.memory.rows, self.recent.rows
        for since in np.unique(self.first_seen[fields]):
            older = np.flatnonzero((remembered.position != UNUSED) & (remembered.position < since))
            donors = random.choice(self.recent.latest(self.seen - since), len(older))
            together = fields[self.first_seen[fields] == since]
            remembered.values[np.ix_(older, together)] = recent.values[np.ix_(donors, together)]
            remembered.changes[np.ix_(older, together)] = recent.changes[np.ix_(donors, together)]

    def _autocorrelation(self, places: Ints, fields: Ints) -> Doubles:
        rows = self.recent.rows
        places = places[np.argsort(rows.entity[places], kind="stable")]
        values = np.clip(rows.values[places][:, fields].T, -1e150, 1e150)
        low, median, high = quantiles(values, (0.02, 0.5, 0.98))[..., None]
        x = np.nan_to_num(np.clip(values, low, high) - median)
        x -= x.mean(axis=1, keepdims=True)
        return (x[:, 1:] * x[:, :-1]).sum(axis=1) / ((x * x).sum(axis=1) + 1e-300)

    def _take_up_verdicts(self, fit: Fit) -> None:
        pins, encoder = self.pins, fit.encoder
        changed, used = np.flatnonzero(pins.changed), pins.rows.used()
        pins.changed[:] = False
        filled = changed[pins.rows.position[changed] != UNUSED]
        points = encoder.encode(pins.rows, filled)
        for i in np.flatnonzero(~pins.anomalous[filled]):
            if not pins.rows.evidence[filled[i], STRANGENESS] <= memory.LOWEST_BAR / 2:
                pins.accepted[filled[i], strange_fields(points[:, [i]], encoder, fit.normality)] = (
                    True
                )
        fit.acceptances = Acceptances.of(pins, used, encoder)
        shared = filled[pins.shared[filled]]
        vertices = self._vertex_points(
            points[:, pins.shared[filled]], pins.rows.evidence[shared, STRANGENESS]
        )
        fit.window.relabel(
            changed, shared, vertices, pins.anomalous[shared], fit.isolating, self._random(1)
        )
        scored = used[~np.isnan(pins.rows.evidence[used, STRANGENESS])]
        fit.weights = probability.fit(
            pins.rows.evidence[scored], pins.anomalous[scored], pins.weight[scored], self.recent.rows.evidence[self.recent.latest(min(self.seen - WARM_UP, 4000))[::-40]], fit.weights
        )
