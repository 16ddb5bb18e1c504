"""Makes a change that has lasted the baseline, by a "normal" verdict of the model's own.

Its episode stays open, and goes by the `Shift`s that are found here. A change that has none, such
as a broken relation between fields, stays flagged, as nothing else could tell when it is over.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config.model import Costs
from hyperwatch.engine.scoring.examples import trimmed
from hyperwatch.engine.scoring.models import Models
from hyperwatch.engine.shifts import Shift
from hyperwatch.engine.types import TELLING_SHARE, Example, Finding, Label, Reason, Scored

REVIEW_EVERY = 100
"""Changes are accepted only after a multiple of this many rows, so never by batch."""
FEWEST_EVENTS = 100
CREDIT, MOST_CREDIT = 3, 300
"""A suspect event earns its run this much, and any other costs 1. With none left, it is over."""
EXAMPLES = 8
MAX_SHIFTS = 32
MAX_RUNS = 1024
MAX_ACCEPTED = 1024


class _Change(msgspec.Struct):
    """What was odd about an entity, and when that was accepted."""

    entity: str
    reasons: list[Reason]
    key: int = 0
    time_ns: int = 0

    def is_shown_by(self, examples: Sequence[Example]) -> bool:
        return any(
            example.entity == self.entity and _shows(example, reason)
            for example in examples
            for reason in self.reasons
        )


class _SuspectRun(msgspec.Struct):
    """A time in which a quarter or more of an entity's events have been suspect."""

    began: float
    since_ns: int
    credit: int = 0
    events: int = 0
    checks: int = 0
    reasons: list[Reason] = []
    examples: list[Example] = []
    first_key: int = 0


class RebaseliningState(msgspec.Struct):
    rows: int = 0
    runs: dict[str, _SuspectRun] = {}
    """By entity, the longest unheard first."""
    due: list[str] = []
    accepted: dict[str, _Change] = {}
    """By the id of the verdict that accepted it."""
    count: int = 0


class Rebaselining:
    """Follows runs of suspect events. Suspect means flagged at the default costs."""

    def __init__(
        self, models: Models, after_seconds: float, source: str, state: RebaseliningState
    ) -> None:
        self._models, self._after, self._source = models, after_seconds, source
        self.state = state

    def room(self, watched: NDArray[np.float64]) -> int:
        """Return how many of the coming rows can be scored before a change may be accepted."""
        state = self.state
        earliest = min([watched.min(), *(run.began for run in state.runs.values())])
        possible = np.flatnonzero(watched - earliest >= self._after)
        if not state.due and not len(possible):
            return len(watched)
        first = 0 if state.due else int(possible[0])
        return first + REVIEW_EVERY - (state.rows + first) % REVIEW_EVERY

    def follow(self, scored: Scored, watched: NDArray[np.float64]) -> None:
        """Take in the run that the models have just yielded."""
        events, runs = scored.events, self.state.runs
        self.state.rows += len(events)
        suspect = scored.probability > Costs().threshold
        if not runs and not suspect.any():
            return
        stamps = events.stamps_or_times
        entities = events.entities or [""] * len(events)
        for row, (entity, is_suspect) in enumerate(zip(entities, suspect.tolist(), strict=True)):
            if is_suspect:
                self._suspect(entity, int(events.keys[row]), int(stamps[row]), float(watched[row]))
            elif entity in runs:
                runs[entity].credit -= 1
                if not runs[entity].credit:
                    del runs[entity]

    def review(self, key: int, time_ns: int) -> list[Finding]:
        """Accept the changes that are due, after the row of this key and time."""
        state, findings = self.state, []
        if state.rows % REVIEW_EVERY:
            return []
        for entity in state.due:
            run = state.runs.get(entity)
            if run is None or run.checks <= EXAMPLES:
                continue
            del state.runs[entity]
            change = _Change(entity, run.reasons, key, time_ns)
            labels = self._models.labels.values()
            if any(each.anomalous and change.is_shown_by(each.examples) for each in labels):
                continue
            shifts = self._shifts(run)
            if not any(shift.tells for shift in shifts):
                continue
            state.count += 1
            verdict_id = f"{self._source}/accepted/{state.count}"
            self._models.teach(verdict_id, Label(run.examples, False, everywhere=False))
            state.accepted[verdict_id] = change
            if len(state.accepted) > MAX_ACCEPTED:
                del state.accepted[next(iter(state.accepted))]
            findings.append(Finding(entity, "", "rebaselined", True, key, time_ns, shifts=shifts))
        state.due = []
        return findings

    def revoke(self, examples: Sequence[Example], key: int | None, time_ns: int | None) -> None:
        """Undo acceptances of what a verdict on this key, or from this time on, calls a fault."""
        for verdict_id, change in list(self.state.accepted.items()):
            before = (key is not None and key <= change.key) or (
                time_ns is not None and time_ns <= change.time_ns
            )
            if before and change.is_shown_by(examples):
                self._models.retract(verdict_id)
                del self.state.accepted[verdict_id]

    def stats(self) -> dict[str, float]:
        return {"accepted_changes": self.state.count}

    def _shifts(self, run: _SuspectRun) -> tuple[Shift, ...]:
        """Return how the run's fields differ from before it, those that are to blame first."""
        latest, blamed = run.examples[-1], [reason.field for reason in run.reasons]
        fields = list(dict.fromkeys([*blamed, *latest.numbers, *latest.texts]))
        shifts = []
        for field, before in self._models.extents(latest.kind, fields, run.first_key, run.since_ns):
            values = [each.texts.get(field, each.numbers.get(field)) for each in run.examples]
            if shift := Shift.of(field, before, values, field in blamed):
                shifts.append(shift)
        return tuple(shifts[:MAX_SHIFTS])

    def _suspect(self, entity: str, key: int, stamp: int, watched: float) -> None:
        runs = self.state.runs
        run = runs.pop(entity) if entity in runs else _SuspectRun(watched, stamp, first_key=key)
        runs[entity] = run
        if len(runs) > MAX_RUNS:
            del runs[next(iter(runs))]
        run.credit, run.events = min(run.credit + CREDIT, MOST_CREDIT), run.events + 1
        # Checks are spread over the time to acceptance, and the one after the last makes it due.
        next_check = self._after * min(run.checks + 1, EXAMPLES) / EXAMPLES
        is_time = watched - run.began >= next_check
        if is_time and run.events >= FEWEST_EVENTS and run.checks <= EXAMPLES:
            self._check(entity, run, key)
            if not run.examples:
                runs[entity] = _SuspectRun(watched, stamp, run.credit, first_key=key)

    def _check(self, entity: str, run: _SuspectRun, key: int) -> None:
        """Keep an example of the change, unless a later fault is in it too."""
        reasons = [r for r in self._models.explain(key).reasons if r.share >= TELLING_SHARE]
        run.reasons = run.reasons or reasons
        fields, first = ({reason.field for reason in each} for each in (reasons, run.reasons))
        if fields and fields <= first:
            run.examples = [*run.examples, trimmed(self._models.example(key))][-EXAMPLES:]
        run.checks += 1
        if run.checks > EXAMPLES:
            self.state.due.append(entity)


def _shows(example: Example, reason: Reason) -> bool:
    """Whether an example is nearer to what was observed than to what is usual."""
    observed, usual = reason.observed, reason.usual
    if isinstance(observed, float) and isinstance(usual, float):
        value = example.numbers.get(reason.field, usual)
        return (value - (observed + usual) / 2) * (observed - usual) > 0
    return example.texts.get(reason.field, example.numbers.get(reason.field)) == observed
