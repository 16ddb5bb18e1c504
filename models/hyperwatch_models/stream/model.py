"""The streaming model: score each event, then learn from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hyperwatch_models.stream import labelled, probability
from hyperwatch_models.stream.acceptance import EVERY_ENTITY, EXCUSED, Acceptances
from hyperwatch_models.stream.encoding import NUMBER
from hyperwatch_models.stream.entities import Entities
from hyperwatch_models.stream.evidence import (
    ANOMALY_SCORE,
    AUTOCORRELATION,
    CHECKED,
    OWN_VERDICTS,
    PERSISTENCE,
    PROPAGATED,
    SIMILARITY,
    THRESHOLD,
)
from hyperwatch_models.stream.evidence.kind import Batch
from hyperwatch_models.stream.fit import SAMPLE, Fit, vertex_points
from hyperwatch_models.stream.history import History
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, bare_kernel
from hyperwatch_models.stream.labelled import ODD
from hyperwatch_models.stream.normality import batch_of
from hyperwatch_models.stream.parameters import DEFAULTS, Parameters
from hyperwatch_models.stream.recording import Recording, Run, at_once
from hyperwatch_models.stream.rows import Rows
from hyperwatch_models.stream.window import Entrants, Vertices

WARM_UP = 1000
REFIT_EVERY = 1000
MATURE = 20_000
"""From this many events on, the memory changes so slowly that a fit is kept until outdated."""
MOST_REFRESHES = 7
"""After so many refits of the kinds of evidence alone, the next is of everything."""
LONGEST_ENCODING = 4
"""In windows. Then only an encoding of numbers alone, whose units still fit, is kept."""
NOTABLE = 0.05
"""The probability from which an event is kept beyond the horizon."""
CAP = 3
"""In thresholds: the most that one event counts for in its entity's recent anomaly score."""


class Step(NamedTuple):
    """One number an event, which is NaN in warm-up."""

    score: Doubles
    probability: Doubles
    interest: Doubles


class Judgement(NamedTuple):
    """All that scoring has found out about events, for learning to go on from."""

    rows: Rows
    batch: Batch
    own_score: Floats
    """The anomaly score, before earlier events have a share in it."""
    entrants: Entrants | None
    accepted_locally: Flags
    score: Doubles
    probability: Doubles


class Single(NamedTuple):
    """The two halves of a step, for one event of the default entity after another.

    They hold until the next refit is due, or anything else changes the model.
    """

    row: Rows
    """Takes the event's values and position before `score`, and its key and time before `learn`."""
    log_odds: Doubles
    probability: Doubles
    score: Recording
    """Fills in those two, and changes nothing of the model."""
    learn: Recording


@dataclass
class StreamModel:
    """Refits happen at fixed counts of events, so batching changes nothing.

    The history holds the facts. The fit is a cache: where it is lacking, it is made from them.
    """

    seed: int
    window_size: int
    history: History
    fit: Fit | None = None
    parameters: Parameters = DEFAULTS

    def __post_init__(self) -> None:
        if self.history.fitted_at and self.fit is None:
            random = np.random.default_rng([self.seed, self.seen, 2])
            self.fit = Fit.build(self.history, self.window_size, None, self.parameters, random)

    @property
    def seen(self) -> int:
        return self.history.recent.count

    @property
    def is_settled(self) -> bool:
        """Whether the next step begins with no refit and no new verdict."""
        history, seen = self.history, self.seen
        return seen < WARM_UP or not (
            history.is_stale
            or np.count_nonzero(history.labelled.changed)
            or seen % REFIT_EVERY == 0
        )

    @property
    def room(self) -> int:
        """How many events the next `step` may take."""
        return REFIT_EVERY - self.seen % REFIT_EVERY

    def nbytes(self, horizon: int) -> int:
        """Return about how much memory it needs, were `horizon` the limit of the recent events.

        In warm-up that includes a share of the first fit, as many models may make it at once.
        """
        columns = len(self.fit.encoder.field if self.fit else self.history.is_text)
        vertices = self.window_size + labelled.CAPACITY
        fitted = 4 * columns * (vertices + columns + SAMPLE) + 100 * vertices + 2**20
        return self.history.nbytes(horizon) + fitted * min(self.seen, WARM_UP) // WARM_UP

    def step(self, rows: Rows) -> Step:
        """Score rows that have their values, entities, keys and times, and keep them."""
        history, fit = self.history, self.current_fit()
        rows.position = np.arange(self.seen, self.seen + len(rows))
        if fit is None:
            history.recent.append(rows)
            return Step(*np.full((3, len(rows)), np.nan))

        judged = self._judge(fit, rows, history.entities, *history.entities.place(rows))
        self._keep(judged)
        interest = probability.interest(rows.evidence, judged.probability)
        return Step(judged.score, judged.probability, interest)

    def single(self) -> Single | None:
        """Record `step` for single events, unless in warm-up. The model must be settled."""
        history, fit, entities = self.history, self.fit, self.history.entities
        if fit is None:
            return None
        row, score, learn = history.blank(1), Recording(), Recording()
        judged = self._judge(fit, row, *entities.alone(0, score.add), score.add, is_preview=True)
        places, new = entities.place(row, run := learn.add)
        entities.follow(row, places, new, run)
        entities.recall(places, new, judged.own_score, CAP * fit.threshold(history), run)
        fit.normality.count_in(judged.batch._replace(is_preview=False, run=run))
        if fit.window and judged.entrants:
            fit.window.advance(judged.entrants, run)
        run(self._keep, judged)
        return Single(row, judged.score, judged.probability, score, learn)

    def _judge(
        self,
        fit: Fit,
        rows: Rows,
        entities: Entities,
        places: Ints,
        new: Flags,
        run: Run = at_once,
        is_preview: bool = False,
    ) -> Judgement:
        """Fill in the changes and the evidence, and move all that follows the stream.

        A preview moves only `entities`.
        """
        window, parameters, evidence = fit.window, self.parameters, rows.evidence
        entities.follow(rows, places, new, run)
        points = fit.encoder.encode(rows, run=run)
        batch = batch_of(fit.encoder, fit.isolating, points, rows, run)
        batch = batch._replace(positions=rows.position, is_preview=is_preview)
        rated, accepted_locally = fit.normality.rate(batch), np.zeros(len(rows), np.bool_)
        if len(fit.acceptances.entity):
            run(_excuse, fit, points, rows, rated, accepted_locally)

        now, threshold = rated[ANOMALY_SCORE], fit.threshold(self.history)
        before = entities.recall(places, new, now, CAP * threshold, run)
        series = float(fit.normality.autocorrelation)
        carry, linger = parameters.carry * series, float(parameters.linger)
        run(_record_own, rated, before, threshold, series, carry, linger, evidence)

        entrants = None
        if window:
            points = vertex_points(points, evidence, run)
            vertices = Vertices(points, batch.leaves, batch.isolation)
            entrants = window.entrants(rows.position, vertices, run)
            found = (window.preview if is_preview else window.advance)(entrants, run)
            of_window = window.ambient, parameters.propagation, window.normals
            run(_record_verdicts, entrants.similarity, found, *of_window, evidence)
            if len(fit.local.entity):
                reach = 2 * window.weighting.usual_reach
                run(fit.local.lean, points, rows.entity, reach, evidence[:, OWN_VERDICTS])
        score, chance = probability.predict(evidence, fit.trust, parameters, run)
        return Judgement(rows, batch, now, entrants, accepted_locally, score, chance)

    def _keep(self, judged: Judgement) -> None:
        history, rows, chance = self.history, judged.rows, judged.probability
        history.memory.admit(rows, chance, judged.accepted_locally, self.seed, history.in_alarm)
        if len(notable := (chance > NOTABLE).nonzero()[0]):
            history.suspects.append(rows[notable])
        history.recent.append(rows)

    def _is_worn(self, fit: Fit) -> bool:
        """Tell whether the encoding and the trees are to be made anew too."""
        age, history = self.seen - fit.built_at, self.history
        if self.seen <= MATURE:
            return age >= min(fit.built_at, self.window_size)
        # The memory hardly shows that a rare text has become usual, or that a constant now varies.
        longest = LONGEST_ENCODING * self.window_size
        if age // longest > (history.fitted_at - fit.built_at) // longest:
            if np.count_nonzero(history.active) > np.count_nonzero(fit.encoder.kind == NUMBER):
                return True
            sample = history.memory.sample(SAMPLE, np.random.default_rng([self.seed, self.seen, 2]))
            if fit.encoder.is_too_coarse(history.memory.rows[sample]):
                return True
        return fit.refreshes >= MOST_REFRESHES and fit.is_outdated(history)

    def unlabel(self, places: Ints) -> None:
        """Withdraw examples, and forget the events that were learned because they accepted them."""
        examples, memory = self.history.labelled, self.history.memory
        if examples.accepts[places].any():
            accepted = Acceptances.of(examples, places).match(memory.rows, memory.rows.used())[0]
            memory.forget(accepted)
            self.history.is_stale = True
        examples.remove(places)

    def current_fit(self) -> Fit | None:
        """Do the refit that is due, and take up new verdicts."""
        history, seen, fit, parameters = self.history, self.seen, self.fit, self.parameters
        if seen < WARM_UP:
            return None
        fresh = seen - history.fitted_at
        is_due = fresh >= (2 if seen > MATURE else 1) * REFIT_EVERY and seen % REFIT_EVERY == 0
        if fit is None or history.is_stale or is_due:
            random = np.random.default_rng([self.seed, seen, 0])
            if fit is None:
                history.end_warm_up()
            elif fresh:
                history.count_texts(fresh)
                history.count_alarms(fresh)
            grew = history.activate_fields(max(fresh, 1), random)
            if fit is None or grew or history.is_stale or self._is_worn(fit):
                fit = self.fit = Fit.build(history, self.window_size, fit, parameters, random)
            else:
                if seen <= MATURE or fit.is_outdated(history):
                    fit.refresh(history, random)
                fit.calibrate(history)
            history.fitted_at, history.is_stale = seen, False
        if history.labelled.changed.any():
            random = np.random.default_rng([self.seed, seen, 1])
            fit.take_up_verdicts(history, self.window_size, random)
        return fit


def _excuse(fit: Fit, points: Floats, rows: Rows, rated: Floats, local: Flags) -> None:
    """Take from `rated` what verdicts accept, and mark the events that a `local` one accepted."""
    local.fill(False)
    if not len(odd := (rated[ANOMALY_SCORE] > ODD).nonzero()[0]):
        return
    matched, examples = fit.acceptances.match(rows, odd)
    if len(matched):
        rest = fit.acceptances.excuse(points[:, matched], examples, fit.encoder)
        left = fit.normality.rate(batch_of(fit.encoder, fit.isolating, rest))
        rated[:, matched] = np.minimum(rated[:, matched], np.maximum(left, EXCUSED))
        local[matched] = fit.acceptances.entity[examples] != EVERY_ENTITY


@bare_kernel
def _record_own(
    rated: Floats,
    before: Floats,
    threshold: float,
    series: float,
    carry: float,
    linger: float,
    evidence: Floats,
) -> None:
    """Write the evidence that needs no verdicts. `before` is from `Entities.recall`."""
    for i in range(len(evidence)):
        row, now = evidence[i], rated[ANOMALY_SCORE, i]
        for measure in range(ANOMALY_SCORE):
            row[measure] = rated[measure, i]
        lingering = min(before[0, i], np.float32(linger) * now)
        row[ANOMALY_SCORE] = np.float32(1 - carry) * now + np.float32(carry) * lingering
        row[PERSISTENCE], row[THRESHOLD], row[AUTOCORRELATION] = before[1, i], threshold, series
        for of_verdicts in range(SIMILARITY, len(row)):
            row[of_verdicts] = 0


@bare_kernel
def _record_verdicts(
    similarity: Floats,
    found: Floats,
    ambient: float,
    propagates: bool,
    normals: int,
    evidence: Floats,
) -> None:
    """Write the evidence of shared verdicts. `found` is from `Window.advance`."""
    for i in range(len(evidence)):
        row, above = evidence[i], np.maximum(found[i, 0] - np.float32(ambient), np.float32(0))
        row[SIMILARITY], row[CHECKED] = similarity[i], normals
        row[PROPAGATED], row[PROPAGATED + 1] = above * propagates, found[i, 1]
