"""All that is fitted to the history, and stays fixed from one refit or verdict to the next."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Self

import numpy as np

from hyperwatch_models.stream import mistakes, probability
from hyperwatch_models.stream.acceptance import EXCUSED, Acceptances, ranges
from hyperwatch_models.stream.encoding import Encoder, quantiles
from hyperwatch_models.stream.evidence import ANOMALY_SCORE
from hyperwatch_models.stream.evidence.burst import SPAN
from hyperwatch_models.stream.forest import ISOLATION_TREES, Forest
from hyperwatch_models.stream.history import History
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, filled
from hyperwatch_models.stream.labelled import is_odd
from hyperwatch_models.stream.local import LocalVerdicts
from hyperwatch_models.stream.memory import MARGIN, MIN_THRESHOLD, sustained
from hyperwatch_models.stream.normality import Normality, batch_of
from hyperwatch_models.stream.parameters import Parameters
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.rows import UNUSED, Rows
from hyperwatch_models.stream.view import BLAME
from hyperwatch_models.stream.weighting import NORMAL_POINTS
from hyperwatch_models.stream.window import Vertices, Window

SAMPLE = 1000
"""Events of the memory that scales and trees are fitted to."""
THRESHOLD_STEP = 0.1
"""How far the threshold moves to its new estimate at a refit. Scores stay comparable over time."""
MOST_ACCEPTED = 32
OUTDATED = 0.5
"""The share of the memory that may be newer than the fit."""
NEWS = 30
"""Towards that, an event that the fit did not expect counts as this many plain ones."""


@dataclass
class Fit:
    parameters: Parameters
    encoder: Encoder
    isolating: Forest
    normality: Normality
    normal: Floats
    """The levels of some shuffled normal points, beside which similarity is measured."""
    window: Window | None
    """The hypergraph only carries verdicts, so there is none before the first."""
    acceptances: Acceptances
    local: LocalVerdicts
    built_at: int
    refreshed_at: int
    extents: Doubles
    """For each field, in its own units: its least and greatest value, and its ordinary size."""
    trust: float
    """The share of the "anomalous" verdicts that are probably right."""
    refreshes: int = 0

    @classmethod
    def build(
        cls,
        history: History,
        size: int,
        last: "Fit | None",
        parameters: Parameters,
        random: np.random.Generator,
    ) -> Self:
        """Fit everything anew, with a window of `size`, and go on from the `last` fit's scores."""
        memory, recent, labelled = history.memory, history.recent, history.labelled
        sample = memory.sample(SAMPLE, random)
        history.bound_averages(sample)
        numbers, texts = (np.flatnonzero(history.active & (history.is_text == t)) for t in (0, 1))
        encoder = Encoder.fit(
            memory.rows[sample], numbers, texts, history.autocorrelated(numbers), history.texts
        )
        normal = filled(encoder.encode(memory.rows, sample)[: encoder.levels])

        latest = recent.latest(size)
        some = encoder.encode(recent.rows, random.permutation(latest)[: len(sample)])
        some = filled(some[: encoder.levels])
        isolating = Forest.isolating(np.hstack([normal, some]), ISOLATION_TREES, random)
        normality = Normality.fit(
            history,
            encoder,
            isolating,
            isolating.leaves(filled(encoder.encode(recent.rows, latest[-SPAN:]))),
            last.normality if last else None,
            parameters.without_evidence,
            random,
        )
        if not history.fitted_at:
            points, evidence = encoder.encode(recent.rows, latest), recent.rows.evidence[latest]
            normality.rate_unscored(encoder, isolating, points, evidence)
            memory.rows.evidence[: len(latest), ANOMALY_SCORE] = evidence[:, ANOMALY_SCORE]
        acceptances = Acceptances.of(labelled, labelled.rows.used())
        local = LocalVerdicts.of(labelled, encoder)
        known = memory.rows.values[sample].T
        extents = np.vstack([quantiles(known, (0, 1)), quantiles(np.abs(known), (0.9,))])
        fit = cls(
            parameters,
            encoder,
            isolating,
            normality,
            normal[:, :NORMAL_POINTS].copy(),
            None,
            acceptances,
            local,
            recent.count,
            recent.count,
            extents,
            mistakes.trust(labelled, parameters),
        )
        if len(labelled.rows.used()):
            fit._connect(history, size, last.window if last else None, random)
        fit.calibrate(history)
        return fit

    def _connect(
        self, history: History, size: int, last: Window | None, random: np.random.Generator
    ) -> Window:
        """Make the hypergraph of the latest events, and of the examples taken up so far."""
        recent, labelled = history.recent, history.labelled
        latest, shared = recent.latest(size), labelled.rows.used()
        shared = shared[labelled.shared[shared] & ~labelled.changed[shared]]
        tables = (recent.rows, latest), (labelled.rows, shared)
        points = np.hstack([self.encoder.encode(rows, index) for rows, index in tables])
        evidence = np.concatenate([rows.evidence[index] for rows, index in tables])
        self.window = Window.build(
            size,
            np.concatenate([recent.rows.position[latest] % size, size + shared]),
            self._vertices(points, evidence),
            labelled.anomalous[shared],
            self.normal,
            last.graph.scores[:size] if last else np.zeros((size, 2)),
            self.parameters,
            self.normality.autocorrelation,
            random,
        )
        return self.window

    def _vertices(self, points: Floats, evidence: Floats) -> Vertices:
        self.normality.rate_unscored(self.encoder, self.isolating, points, evidence)
        points = vertex_points(points, evidence)
        leaves = self.isolating.leaves(points)
        return Vertices(points, leaves, self.isolating.isolation(leaves))

    def is_outdated(self, history: History) -> bool:
        """Tell whether the memory has taken in enough since the last `refresh` for another."""
        rows = history.memory.rows
        new = rows.evidence[rows.position >= self.refreshed_at]
        unexpected = np.count_nonzero((new[:, ANOMALY_SCORE] >= EXCUSED) | sustained(new))
        return bool(len(new) + NEWS * unexpected >= OUTDATED * len(rows))

    def refresh(self, history: History, random: np.random.Generator) -> None:
        """Fit the kinds of evidence anew, and keep the encoding and the hypergraph."""
        without, self.refreshed_at = self.parameters.without_evidence, history.recent.count
        self.refreshes += 1
        self.normality = Normality.fit(
            history, self.encoder, self.isolating, None, self.normality, without, random
        )

    def calibrate(self, history: History) -> None:
        """Move the score threshold towards what the memory now suggests."""
        new, old = history.memory.threshold(), history.threshold
        history.threshold = float(old * (new / old) ** THRESHOLD_STEP) if old else new

    def threshold(self, history: History) -> float:
        """Return the anomaly score at which alerts begin."""
        rarest = MARGIN * self.normality.rarest * (1 - self.normality.autocorrelation)
        return max(history.threshold, rarest)

    def take_up_verdicts(self, history: History, size: int, random: np.random.Generator) -> None:
        """Learn from the labelled examples that have changed, with a window of `size`."""
        window = self.window or self._connect(history, size, None, random)
        labelled = history.labelled
        changed, retracted = np.flatnonzero(labelled.changed), labelled.retracted
        labelled.changed[:] = labelled.retracted = False
        new = changed[labelled.rows.position[changed] != UNUSED]
        rows = labelled.rows[new]
        points = self.encoder.encode(rows)
        odd = np.zeros(rows.values.shape, np.bool_)
        if len(dismissed := np.flatnonzero(~labelled.anomalous[new] & is_odd(rows))):
            for i in dismissed[self._alarmed(rows.evidence[dismissed])]:
                odd[i, self._odd_fields(points[:, i : i + 1].copy(), rows[i : i + 1])] = True
        for verdict in set(labelled.verdict[new[odd.any(axis=1)]].tolist()):
            own = np.flatnonzero(labelled.verdict[new] == verdict)
            labelled.accept(
                new[own], ranges(rows.values[own], odd[own], history.is_text, self.encoder)
            )
        if odd.any() or np.count_nonzero(labelled.accepts) != len(self.acceptances.entity):
            self.acceptances = Acceptances.of(labelled, labelled.rows.used())
        if not labelled.shared[new].all() or len(self.local.entity):
            self.local = LocalVerdicts.of(labelled, self.encoder)

        shared = np.flatnonzero(labelled.shared[new])
        vertices = self._vertices(points.take(shared, axis=1), rows.evidence[shared])
        window.relabel(
            changed, new[shared], vertices, labelled.anomalous[new[shared]], retracted, random
        )
        self.trust = mistakes.trust(labelled, self.parameters)

    def _alarmed(self, evidence: Floats) -> Flags:
        """Tell which events stood out enough for an alert. Those of a warm-up may have."""
        log_odds, _ = probability.predict(evidence, 0.0, self.parameters)
        is_quiet: Flags = log_odds < np.log(probability.BREAK_EVEN)
        return ~is_quiet

    def _odd_fields(self, point: Floats, row: Rows) -> list[int]:
        """Return the fields that are plainly off: those that are so at once, if there are any."""
        batch = batch_of(self.encoder, self.isolating, point, row)
        found: dict[bool, list[int]] = {False: [], True: []}
        for kind in self.normality.kinds:
            plain = takewhile(lambda one: one.amount >= BLAME**2, kind.blame(batch, MOST_ACCEPTED))
            found[kind.IS_GRADUAL] += [one.field for one in plain]
        return found[False] or found[True]


def vertex_points(points: Floats, evidence: Floats, run: Run = at_once) -> Floats:
    """Add the anomaly score as a last column, so that label trees can split on it too."""
    out, score = filled(points, run, spare=1), evidence[:, ANOMALY_SCORE]
    run(np.add, score, np.array([MIN_THRESHOLD], np.float32), out[-1])
    run(np.divide, score, out[-1], out[-1])
    return out
