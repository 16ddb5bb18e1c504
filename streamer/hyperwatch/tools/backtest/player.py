"""Drives a pipeline with the chunks of a file, and keeps count."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hyperwatch.config import Config
from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.pipeline import Pipeline, Processed
from hyperwatch.tools.backtest.analyst import Analyst, Habits
from hyperwatch.tools.backtest.incidents import Incident
from hyperwatch.tools.backtest.measures import Measures, measure
from hyperwatch.tools.backtest.on_call import OnCall
from hyperwatch.tools.backtest.trial import Trial
from hyperwatch.tools.backtest.verdict_file import Given, Timetable
from hyperwatch_connectors.errors import Reject
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.files import Chunk
from hyperwatch_connectors.files.order import FILE_ROW
from hyperwatch_connectors.fitting import add_types
from hyperwatch_models.stream.parameters import DEFAULTS, Parameters

SHOWN_REJECTS = 5


class Player:
    """One backtest. Memory is flat, but for 17 bytes an event with a truth, and 8 with incidents.

    With `answer_after_ns`, each page gets its verdict from the incidents that much later.
    """

    def __init__(
        self,
        config: Config,
        source: str,
        habits: Habits | None = None,
        verdicts: Iterable[Given] = (),
        incidents: Sequence[Incident] | None = None,
        answer_after_ns: int | None = None,
        parameters: Parameters = DEFAULTS,
    ) -> None:
        self.pipeline = Pipeline(config, source, parameters)
        self._timetable = Timetable(self.pipeline, verdicts)
        self.analyst = None if habits is None else Analyst(self.pipeline, habits)
        self.trial = None if incidents is None else Trial(config, incidents)
        self.on_call = None
        if answer_after_ns is not None:
            self.on_call = OnCall(self.pipeline, incidents or (), answer_after_ns)
        self.events = 0
        self.warm_up = 0
        """The events before the first that has a score."""
        self.scored = 0
        self.flagged = 0
        self.records: Counter[str] = Counter()
        self.rejects: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.mute_hits = Counter({mute.name: 0 for mute in config.attention.mutes})
        self.held_back = 0
        self.was_sorted = False
        self.is_timed = False
        self.files = 0
        """How many gave events, if several were asked for."""
        self.notes: list[str] = []
        self.first_rejects: list[Reject] = []
        self._truth: list[NDArray[np.float64]] = [np.empty(0)]
        self._score: list[NDArray[np.float64]] = [np.empty(0)]
        self._flags: list[NDArray[np.bool_]] = [np.empty(0, np.bool_)]

    @property
    def verdicts(self) -> int:
        """How many the analysts and the verdict file give."""
        return self._timetable.count + sum(one.given for one in (self.analyst, self.on_call) if one)

    def play(self, chunk: Chunk) -> Iterator[tuple[Events, Processed]]:
        """Process a chunk, in steps that end wherever a verdict is due."""
        self.rejects.update(reject.reason for reject in chunk.rejects)
        self.was_sorted |= FILE_ROW in chunk.events.ids
        self.is_timed |= bool((chunk.events.times != NO_TIME).any())
        self.notes += chunk.notes
        self.files += chunk.files
        add_types(self.skipped, chunk.skipped)
        self.first_rejects += chunk.rejects[: SHOWN_REJECTS - len(self.first_rejects)]
        if self.trial:
            self.trial.see(chunk.events)
        rows, times = slice(0, 0), chunk.events.stamps_or_times
        while rows.stop < len(chunk.events):
            step = self.analyst.next_step() if self.analyst else len(chunk.events)
            if self.on_call:
                step = min(step, self.on_call.advance(times[rows.stop :]))
            step = min(step, self._timetable.advance(chunk.events[rows.stop : rows.stop + step]))
            rows = slice(rows.stop, rows.stop + step)
            events = chunk.events[rows]
            out = self.pipeline.process(events)
            self.events += len(events)
            has_score = ~np.isnan(out.score)
            if not self.scored:
                self.warm_up += int(has_score.argmax()) if has_score.any() else len(events)
            self.scored += int(has_score.sum())
            self.flagged += int(out.flagged.sum())
            self._count(out.alerts)
            if self.on_call:
                self.on_call.hear(times[rows], out.alerts)
            counts = self.pipeline.episodes.take_counts()
            self.mute_hits.update(counts.mute_hits)
            self.held_back += counts.held_back
            if chunk.truth is not None:
                self._truth.append(chunk.truth[rows])
                self._score.append(out.score)
                self._flags.append(out.flagged)
                if self.analyst:
                    self.analyst.review(events.keys, out.score, chunk.truth[rows])
            yield events, out

    def finish(self) -> list[Alert]:
        """Close the episodes that are still open."""
        self._timetable.finish()
        alerts = self.pipeline.finish()
        self._count(alerts)
        return alerts

    def _count(self, alerts: list[Alert]) -> None:
        self.records.update(alert.event.action for alert in alerts)
        if self.trial:
            self.trial.hear(alerts)

    def outcome(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
        """Return the truth, the score and the flag of each event so far, if there is a truth."""
        return np.concatenate(self._truth), np.concatenate(self._score), np.concatenate(self._flags)

    def measures(self) -> Measures:
        """Measure everything played so far against its truth."""
        return measure(*self.outcome(), self.pipeline.config.costs)
