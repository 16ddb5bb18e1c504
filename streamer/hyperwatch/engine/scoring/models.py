"""One scorer for each kind of event, behind the face of a single one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.codes import MAX_TEXT
from hyperwatch.engine.features.subject import Subject
from hyperwatch.engine.scoring.budget import PERIOD, Budget, BudgetState
from hyperwatch.engine.scoring.labels import Labels
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch.engine.scoring.stored import ScorerState, Size
from hyperwatch.engine.shifts import Extent
from hyperwatch.engine.types import Example, Explanation, Label, Reason, Scored
from hyperwatch.errors import ConfigError, UnknownEventError
from hyperwatch_connectors.events import Events
from hyperwatch_models.stream.fit import Fit
from hyperwatch_models.stream.model import WARM_UP
from hyperwatch_models.stream.parameters import Parameters

MAX_KINDS, OTHER_KINDS = 16, "other kinds"
"""Further record types share one model."""
_NUMBERS = "score", "probability", "interest"

Fits = dict[str, Fit]


class ModelsState(msgspec.Struct, tag="events"):
    size: Size
    scorers: dict[str, ScorerState]
    labels: dict[str, Label]
    digests: dict[str, str]
    budget: BudgetState
    untaught: list[str] = []
    """The verdicts that have come since the latest event."""


@dataclass
class _Queue:
    """One kind's rows of the batch in hand."""

    kind: str
    rows: NDArray[np.int64]
    runs: Iterator[Scored]
    scored: Scored
    """The latest that its scorer has yielded."""
    start: int = 0
    """Where in `rows` that begins."""

    @property
    def ready(self) -> NDArray[np.int64]:
        return self.rows[self.start : self.start + len(self.scored.events)]


class Models:
    """Scores each event with the model of its kind, and takes each verdict to the models it fits.

    A model learns the verdicts when its warm-up ends, as it then knows its fields. Later ones it
    learns before the next event, so that of a flood it need learn only those that are kept.
    """

    def __init__(
        self,
        settings: ModelSettings,
        source: str,
        subject: Subject,
        parameters: Parameters,
        state: ModelsState | None,
        fits: Mapping[str, Fit],
    ) -> None:
        state = state or ModelsState(Size.of(settings), {}, {}, {}, BudgetState())
        if state.size != Size.of(settings):
            raise ConfigError(f"the saved model has {state.size}, not {Size.of(settings)}")
        self._settings, self._subject, self._parameters = settings, subject, parameters
        self.scorers = {
            kind: Scorer(settings, parameters, each, fits.get(kind))
            for kind, each in state.scorers.items()
        }
        self.labels = Labels(state.labels, state.digests)
        self._untaught = dict.fromkeys(state.untaught)
        self._budget = Budget(settings, source, state.budget)
        self._queues: list[_Queue] = []
        self._first_row = 0

    def state(self) -> ModelsState:
        scorers = {kind: scorer.state() for kind, scorer in self.scorers.items()}
        size, labels, budget = Size.of(self._settings), self.labels, self._budget.state
        return ModelsState(size, scorers, labels.held, labels.digests, budget, list(self._untaught))

    @property
    def fits(self) -> Fits:
        return {kind: scorer.fit for kind, scorer in self.scorers.items() if scorer.fit}

    @property
    def seen(self) -> int:
        return sum(scorer.seen for scorer in self.scorers.values())

    @property
    def horizon(self) -> int:
        """How many recent events each model keeps."""
        return min(self._settings.horizon, self._budget.horizon)

    def warming_up(self) -> dict[str, tuple[int, int]]:
        """Return for each kind that has no scores yet its events, and how many it needs."""
        return {kind: (each.seen, WARM_UP) for kind, each in self.scorers.items() if not each.warm}

    def score(self, events: Events) -> Iterator[Scored]:
        """Yield the events in order, in runs within which no model is refitted."""
        self.settle()
        start, budget = 0, self._budget
        while start < len(events):
            if budget.state.rows and budget.room == PERIOD:
                self._queues = []
                budget.enforce(self.scorers)
            some = events[start : start + budget.room]
            yield from self._score(some)
            start += len(some)

    def _score(self, events: Events) -> Iterator[Scored]:
        self._queues = queues = list(self._queue(self._subject.transform(events)))
        self._budget.state.rows += len(events)
        start = 0
        while start < len(events):
            for queue in queues:
                if queue.ready[-1] < start and queue.ready[-1] < queue.rows[-1]:
                    queue.start += len(queue.ready)
                    queue.scored = self._next(queue.kind, queue.runs)
            ends = [int(q.rows[q.start + len(q.ready)]) for q in queues if q.ready[-1] < q.rows[-1]]
            stop, self._first_row = min(ends, default=len(events)), start
            yield self._merged(events, start, stop)
            start = stop

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]:
        """Return the field that drove each of these rows of the latest run."""
        drivers, wanted = np.empty(len(rows), object), rows + self._first_row
        for queue in self._queues:
            places = np.minimum(np.searchsorted(queue.ready, wanted), len(queue.ready) - 1)
            if (own := queue.ready[places] == wanted).any():
                drivers[own] = self.scorers[queue.kind].drivers(queue.scored, places[own])
        return list(drivers)

    def explain(self, key: int) -> Explanation:
        """Say why an event of the latest run scored as it did."""
        found = self.scorers[self._kinds_with(key)[0]].explain(key)
        return Explanation(list(map(self._subject.restore_reason, found.reasons)), found.nearest)

    def example(self, key: int) -> Example:
        """Return an event as a verdict stores it, or raise `UnknownEventError`."""
        for kind in self._kinds_with(key):
            try:
                example = self.scorers[kind].example(key)
            except UnknownEventError:
                continue
            return msgspec.structs.replace(self._subject.restore_example(example), kind=kind)
        raise UnknownEventError(f"no model holds an event with the key {key}")

    def extents(
        self, kind: str, fields: Sequence[str], key: int, time_ns: int
    ) -> Iterator[tuple[str, Extent]]:
        """Yield what fields were in events of a kind, before that key and time."""
        if (scorer := self.scorers.get(kind)) is None:
            return
        for field, extent in scorer.extents(fields, key, time_ns):
            numbers = None
            if extent.numbers:
                ends = self._subject.restore_reason(Reason(field, *extent.numbers, 0))
                numbers = cast(tuple[float, float], (ends.observed, ends.usual))
            yield field, Extent(numbers, extent.others)

    def keys_between(self, entity: str, start_ns: int, end_ns: int) -> NDArray[np.int64]:
        """Return an entity's events of any kind in a range of time, oldest first."""
        found = [each.keys_between(entity, start_ns, end_ns) for each in self.scorers.values()]
        return np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def teach(self, verdict_id: str, label: Label) -> bool:
        """Teach a verdict in place of any of that id. Return whether anything changed."""
        if self.labels.has(verdict_id, label):
            return False
        self.retract(verdict_id)
        self.labels.add(verdict_id, label)
        self._untaught[verdict_id] = None
        if len(self._untaught) > 2 * len(self.labels):
            self._untaught = {each: None for each in self._untaught if each in self.labels}
        return True

    def settle(self) -> bool:
        """Teach the verdicts that have come. Return whether examples were dropped for them."""
        has_dropped = self.labels.trim()
        for verdict_id in filter(self.labels.held.__contains__, self._untaught):
            for kind in self.fits:
                self._teach(kind, verdict_id, self.labels[verdict_id])
        self._untaught.clear()
        return has_dropped

    def retract(self, verdict_id: str) -> bool:
        """Undo a verdict. Return whether it was known."""
        self._untaught.pop(verdict_id, None)
        held = [scorer.retract(verdict_id) for scorer in self.scorers.values()]
        return self.labels.remove(verdict_id) or any(held)

    def stats(self) -> dict[str, float]:
        """Return the sizes of the models' parts, summed."""
        total: Counter[str] = Counter()
        for scorer in self.scorers.values():
            total.update(scorer.stats())
        return {
            **total,
            "models": len(self.scorers),
            "models_warming_up": sum(not scorer.warm for scorer in self.scorers.values()),
            "model_memory_bytes": self._budget.used(self.scorers, self._budget.horizon),
            "unwatched_events": self._budget.state.unwatched,
            "horizon_cut_events": self._settings.horizon - self.horizon,
        }

    def _queue(self, events: Events) -> Iterator[_Queue]:
        for model, rows in self._rows_by_model(events).items():
            if not self._budget.admits(model, len(rows)):
                continue
            if model not in self.scorers:
                self.scorers[model] = Scorer(self._settings, self._parameters)
            own = events if len(rows) == len(events) else events.take(rows).without_gaps()
            runs = self.scorers[model].score(own)
            yield _Queue(model, rows, runs, self._next(model, runs))

    def _rows_by_model(self, events: Events) -> dict[str, NDArray[np.int64]]:
        names, refused, models = set(self.scorers), self._budget.state.refused, {}
        for kind in dict.fromkeys(events.kinds or [""]):
            model = kind[: 2 * MAX_TEXT]
            is_new = model not in names and model not in refused
            is_pooled = is_new and len(names) >= MAX_KINDS
            models[kind] = OTHER_KINDS if is_pooled else model
            if models[kind] not in refused:
                names.add(models[kind])
        if len(models) == 1:
            return {model: np.arange(len(events)) for model in models.values()}
        rows = defaultdict(list)
        for row, kind in enumerate(events.kinds or ()):
            rows[models[kind]].append(row)
        return {model: np.array(own) for model, own in rows.items()}

    def _next(self, kind: str, runs: Iterator[Scored]) -> Scored:
        if self.scorers[kind].warm and not self.scorers[kind].fit:
            for verdict_id, label in self.labels.items():
                self._teach(kind, verdict_id, label)
        return next(runs)

    def _merged(self, events: Events, start: int, stop: int) -> Scored:
        numbers = np.full((len(_NUMBERS), stop - start), np.nan)
        for queue in self._queues:
            low, high = np.searchsorted(queue.ready, (start, stop))
            for out, name in zip(numbers, _NUMBERS, strict=True):
                out[queue.ready[low:high] - start] = getattr(queue.scored, name)[low:high]
        return Scored(events[start:stop], *numbers)

    def _kinds_with(self, key: int) -> list[str]:
        """Return the kind whose latest run holds this key, or else all."""
        running = [queue.kind for queue in self._queues if key in queue.scored.events.keys]
        return running or list(self.scorers)

    def _teach(self, kind: str, verdict_id: str, label: Label) -> None:
        subject = self._subject
        examples = [subject.transform_example(e) for e in label.examples if e.kind == kind]
        if examples:
            self.scorers[kind].teach(verdict_id, msgspec.structs.replace(label, examples=examples))
