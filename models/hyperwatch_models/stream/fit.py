"""All that is fitted to the history, and stays fixed from one refit or verdict to the next."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream import calibration, probability, surge
from hyperwatch_models.stream.acceptance import Acceptances, ranges
from hyperwatch_models.stream.encoding import Encoder
from hyperwatch_models.stream.families import UNKNOWN_POSITION, Vertices
from hyperwatch_models.stream.forest import ISOLATION_TREES, Forest
from hyperwatch_models.stream.history import History
from hyperwatch_models.stream.kernel import Doubles, Floats, Ints, filled, kernel
from hyperwatch_models.stream.local import LocalVerdicts
from hyperwatch_models.stream.memory import CAPACITY, LOWEST_BAR, MARGIN, RATE
from hyperwatch_models.stream.normality import Normality
from hyperwatch_models.stream.pins import is_odd
from hyperwatch_models.stream.rows import BAR, PROPAGATED, SIMILARITY, STRANGENESS, UNUSED, Rows
from hyperwatch_models.stream.surge import Surge
from hyperwatch_models.stream.window import Window

SAMPLE = 1500
"""Events of the memory that the normal is fitted to. Scales and trees take 1,000."""
BAR_STEP = 0.1
"""How far the bar moves to its new estimate at a refit. Scores stay comparable over time."""
MOST_ACCEPTED = 32
FEW, EXPECTED = 30, 0.1
"""After that many examples, one within this of its probability waits for the next refit."""


@dataclass
class Fit:
    encoder: Encoder
    isolating: Forest
    normality: Normality
    surge: Surge
    window: Window
    acceptances: Acceptances
    local: LocalVerdicts
    weights: Doubles
    """Of the logistic model."""
    steady_bar: float
    built_at: int

    @classmethod
    def build(
        cls, history: History, size: int, last: "Fit | None", random: np.random.Generator
    ) -> Self:
        """Fit everything anew, with a window of `size`, and go on from the `last` fit's scores."""
        memory, recent, pins = history.memory, history.recent, history.pins
        sample = memory.sample(1000, random)
        history.bound_averages(sample)
        numbers, texts = (np.flatnonzero(history.active & (history.is_text == t)) for t in (0, 1))
        encoder = Encoder.fit(
            memory.rows[sample], numbers, texts, history.serial(numbers), history.texts
        )
        normal = filled(encoder.encode(memory.rows, sample)[: encoder.levels])

        latest, shared = recent.latest(size), pins.rows.used()
        shared = shared[pins.shared[shared] & ~pins.changed[shared]]
        tables = (recent.rows, latest), (pins.rows, shared)
        points = np.hstack([encoder.encode(rows, index) for rows, index in tables])
        some = filled(points[: encoder.levels, random.permutation(len(latest))[: len(sample)]])
        isolating = Forest.isolating(np.hstack([normal, some]), ISOLATION_TREES, random)
        normality = _normality(history, encoder, isolating, random)
        evidence = np.concatenate([rows.evidence[index] for rows, index in tables])
        points = vertex_points(points, normality.rate_unscored(points, evidence, isolating))
        if not last:
            memory.rows.evidence[: len(latest), STRANGENESS] = evidence[: len(latest), STRANGENESS]
        leaves, position = isolating.leaves(points), recent.rows.position[latest]
        vertices = Vertices(
            points,
            leaves,
            isolating.isolation(leaves),
            np.concatenate([rows.entity[index] for rows, index in tables]),
            np.concatenate([position, pins.origin[shared]]),
        )
        places = np.concatenate([position % size, size + shared])
        scores = last.window.graph.scores[:size] if last else np.zeros((size, 2))
        window = Window.build(
            size, places, vertices, pins.anomalous[shared], normal, scores, random
        )
        fit = cls(
            encoder,
            isolating,
            normality,
            Surge.of(
                leaves[:, len(latest) - surge.SPAN : len(latest)].copy(),
                recent.count,
                last.surge.usual if last else surge.STEADY,
            ),
            window,
            Acceptances.of(pins, pins.rows.used()),
            LocalVerdicts.of(pins, encoder),
            last.weights if last else probability.PRIOR.copy(),
            last.steady_bar if last else 0,
            recent.count,
        )
        fit._move_bar(history)
        fit._weigh_evidence(history)
        return fit

    def refresh(self, history: History, random: np.random.Generator) -> None:
        """Fit the normal anew, and keep the encoding and the hypergraph."""
        self.normality = _normality(history, self.encoder, self.isolating, random)
        self._move_bar(history)
        self._weigh_evidence(history)

    def _move_bar(self, history: History) -> None:
        new, old = history.memory.bar(), self.steady_bar
        self.steady_bar = float(old * (new / old) ** BAR_STEP) if old else new

    @property
    def bar(self) -> float:
        """The strangeness at which alerts begin."""
        return max(self.steady_bar, MARGIN * self.normality.rarest * (1 - self.normality.serial))

    def take_up_verdicts(self, history: History, random: np.random.Generator) -> None:
        """Learn from the pins that have changed."""
        pins, recent = history.pins, history.recent
        changed, retracted = np.flatnonzero(pins.changed), pins.retracted
        pins.changed[:] = pins.retracted = False
        new = changed[pins.rows.position[changed] != UNUSED]
        rows, size = pins.rows[new], self.window.graph.window
        points = self.encoder.encode(rows)
        strange = np.zeros(rows.values.shape, np.bool_)
        for i in np.flatnonzero(~pins.anomalous[new] & is_odd(rows)):
            strange[i, self._strange_fields(points[:, i : i + 1].copy(), rows[i : i + 1])] = True
        for verdict in set(pins.verdict[new[strange.any(axis=1)]].tolist()):
            own = np.flatnonzero(pins.verdict[new] == verdict)
            pins.accept(
                new[own], ranges(rows.values[own], strange[own], history.is_text, self.encoder)
            )
        if strange.any() or np.count_nonzero(pins.accepts) != len(self.acceptances.entity):
            self.acceptances = Acceptances.of(pins, pins.rows.used())
        if not pins.shared[new].all() or len(self.local.entity):
            self.local = LocalVerdicts.of(pins, self.encoder)

        pins.origin[new] = _origins(rows.evidence, recent.rows.evidence, recent.count, size)
        shared = np.flatnonzero(pins.shared[new])
        points = points.take(shared, axis=1)
        evidence = self.normality.rate_unscored(points, rows.evidence[shared], self.isolating)
        points = vertex_points(points, evidence)
        leaves = self.isolating.leaves(points)
        isolation, origin = self.isolating.isolation(leaves), pins.origin[new[shared]]
        vertices = Vertices(points, leaves, isolation, rows.entity[shared], origin)
        self.window.relabel(
            changed, new[shared], vertices, pins.anomalous[new[shared]], retracted, random
        )

        errors = probability.predict(rows.evidence, self.weights)[1] - pins.anomalous[new]
        if retracted or pins.count < FEW or not (np.abs(errors) < EXPECTED).all():
            self._weigh_evidence(history)

    def _weigh_evidence(self, history: History) -> None:
        if history.pins.changed.any():
            return  # taking them up will do it
        recent = history.recent.rows
        places = history.recent.latest(min(self.window.graph.window, 4000))[::-30]
        some = recent.evidence[places]
        if np.isnan(some[:, BAR]).any():
            self.normality.rate_unscored(self.encoder.encode(recent, places), some, self.isolating)
            some[np.isnan(some[:, BAR]), BAR] = self.bar
        # Verdicts since then have changed what such events meet.
        some[:, SIMILARITY], found = self.window.revisit(recent.position[places])
        some[:, PROPAGATED:] = found.reshape(len(some), -1)
        self.weights = calibration.fit(history.pins, some, self.weights)

    def _strange_fields(self, point: Floats, row: Rows) -> Ints:
        levels, normality = self.encoder.levels, self.normality
        level = normality.level.blame(point[:levels], 0, MOST_ACCEPTED)[0]
        change = normality.change.blame(point[levels:], 0, MOST_ACCEPTED)[0]
        fields = self.encoder.field[np.concatenate([level, levels + change])]
        return fields if len(fields) else normality.drift.blame(row)[0]


def vertex_points(points: Floats, evidence: Floats) -> Floats:
    """Add the strangeness as a last column, so that label trees can split on it too."""
    strangeness = evidence[:, STRANGENESS]
    return filled(np.concatenate([points, [strangeness / (strangeness + np.float32(LOWEST_BAR))]]))


def _normality(
    history: History, encoder: Encoder, isolating: Forest, random: np.random.Generator
) -> Normality:
    span = min(history.recent.count, 2 * CAPACITY / RATE)
    if history.own:  # each entity's centre was learned from its own events alone
        span = min(span, history.own.typical_count())
    sample = history.memory.sample(SAMPLE, random)
    return Normality.fit(history.memory.rows, sample, span, encoder, isolating, random)


@kernel
def _origins(examples: Floats, recent: Floats, count: int, window: int) -> Ints:
    """Find examples in the window by their evidence: stored verdicts know no positions.

    `recent` is the evidence in a ring that has had `count` events.
    """
    origins = np.full(len(examples), UNKNOWN_POSITION)
    for i in range(len(examples)):
        for position in range(count - 1, max(count - window, 0) - 1, -1):
            event = recent[position % len(recent)]
            if event[STRANGENESS] == examples[i, STRANGENESS] and (event == examples[i]).all():
                origins[i] = position
                break
    return origins
