"""All that a source learns from its events: the clock, the subject's features and the models."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config import Config
from hyperwatch.engine.events_past import EventsPast
from hyperwatch.engine.features import SubjectState, subject_of
from hyperwatch.engine.features.machines import Machines
from hyperwatch.engine.features.subject import Times
from hyperwatch.engine.monitoring.monitors import Monitors, MonitorsState
from hyperwatch.engine.network.addresses import WHOLE, Share
from hyperwatch.engine.network.watch import Network, NetworkState
from hyperwatch.engine.past import Past
from hyperwatch.engine.scoring.models import Fits, Models, ModelsState
from hyperwatch.engine.scoring.rebaselining import Rebaselining, RebaseliningState
from hyperwatch.engine.types import Finding, Label, Scored
from hyperwatch.engine.verdicts import StoredVerdict
from hyperwatch.errors import ConfigError
from hyperwatch_connectors.events import Events
from hyperwatch_models.clock import Clock
from hyperwatch_models.shapes import require
from hyperwatch_models.stream.parameters import Parameters

_AT_ONCE = 2048
"""Events whose rows are made together: as many as a file gives at a time, and no more, because
unlike machines make a table of them mostly gaps."""


class TrackerState(msgspec.Struct):
    capacity: int
    """The setting `entities.capacity`."""
    clock: Clock
    subject: SubjectState
    models: ModelsState | MonitorsState
    rebaselining: RebaseliningState | None = None
    network: NetworkState | None = None


class Outcome(NamedTuple):
    """What came of some consecutive events. The models have scored nothing since."""

    scored: Scored
    origins: NDArray[np.int64]
    """Which event of the batch each scored row stands for."""
    findings: Sequence[Finding]


class Tracker:
    """Depends on the order of events and verdicts alone: never on batching, costs or alerts.

    With a `state` it goes on from there, or raises `ConfigError` if the settings no longer fit.
    """

    def __init__(
        self,
        config: Config,
        source: str,
        parameters: Parameters,
        state: TrackerState | None = None,
        fits: Fits | None = None,
        share: Share = WHOLE,
    ) -> None:
        subject, settings = subject_of(config), config.entities
        self._source, self._capacity = source, settings.capacity
        if state and (type(state.subject), state.capacity) != (subject.State, self._capacity):
            raise ConfigError(
                f"the saved model is of {state.subject.__struct_config__.tag} with "
                f"entities.capacity = {state.capacity}, not of {subject.name()} with "
                f"{self._capacity}"
            )
        self._clock = state.clock if state else Clock()
        self.subject = subject(config, state and state.subject)
        models = state.models if state else None
        self.models: Models | Monitors
        self._rebaselining: Rebaselining | None = None
        self._network: Network | None = None
        self.past: Past | None = None
        if subject is Machines:
            require(not isinstance(models, ModelsState), "its models are not of machines")
            self.models = Monitors(config, source, parameters, cast(MonitorsState, models))
            self.past = self.models.past
        else:
            require(not isinstance(models, MonitorsState), "its models are of machines")
            self.models = Models(
                config.model,
                source,
                self.subject,
                parameters,
                cast(ModelsState, models),
                fits or {},
            )
            if subject.has_flows:
                network = state.network if state else None
                self._network = Network(config, self.models, parameters.influence, share, network)
            else:
                rebaselining = (state and state.rebaselining) or RebaseliningState()
                after = settings.accept_after_seconds
                self._rebaselining = Rebaselining(self.models, after, source, rebaselining)
                self.past = EventsPast(self.models)

    @property
    def fits(self) -> Fits:
        return self.models.fits if isinstance(self.models, Models) else {}

    def state(self, for_any_source: bool = False) -> TrackerState:
        """Return the facts. They are live, so write them before scoring more."""
        subject, models = self.subject.state(for_any_source), self.models.state()
        rebaselining = self._rebaselining.state if self._rebaselining else None
        network = self._network.state() if self._network else None
        return TrackerState(self._capacity, self._clock, subject, models, rebaselining, network)

    def score(self, events: Events) -> Iterator[Outcome]:
        """Score events and learn from them."""
        for first in range(0, len(events), _AT_ONCE):
            yield from self._score(events[first : first + _AT_ONCE], first)

    def _score(self, events: Events, first: int) -> Iterator[Outcome]:
        times, rebaselining = Times(*self._clock.read(events.seconds)), self._rebaselining
        if self._network:
            assert isinstance(self.models, Models)
            if self.models.settle():
                self._network.heed_verdicts()
            for scored, origins in self._network.score(events, times):
                yield Outcome(scored, first + origins, ())
            return
        rows, origins, findings = self.subject.describe(events, times)
        if isinstance(self.models, Monitors):
            yield Outcome(self.models.score(rows, times.own[origins]), first + origins, findings)
            return
        assert rebaselining
        watched, start, done = times.watched[origins], 0, 0
        while start < len(rows):
            some = rows[start : start + rebaselining.room(watched[start:])]
            for scored in self.models.score(some):
                run = slice(start, start := start + len(scored.events))
                rebaselining.follow(scored, watched[run])
                until = bisect_right(findings, rows.keys[start - 1], key=lambda found: found.key)
                yield Outcome(scored, first + origins[run], findings[done:until])
                done = until
            stamps = rows.stamps_or_times
            if accepted := rebaselining.review(int(rows.keys[start - 1]), int(stamps[start - 1])):
                yield _only(accepted, rows)
        if findings[done:]:
            yield _only(findings[done:], rows)

    def apply(self, stored: StoredVerdict) -> bool:
        """Teach or retract a verdict from any source. Return whether that changed anything."""
        request, examples = stored.request, stored.examples
        anomalous = request.verdict == "anomalous"
        everywhere = None if request.scope is None else request.scope == "everywhere"
        if request.verdict == "retract":
            has_changed = self.models.retract(stored.id)
        else:
            label = Label(examples, anomalous, everywhere, stored.members)
            has_changed = self.models.teach(stored.id, label)
        if has_changed and self._network:
            self._network.heed_verdicts()
        if not (has_changed and self._rebaselining):
            return has_changed
        if anomalous and (place := request.place) is None:
            self._rebaselining.revoke(examples, None, request.span_ns[0])
        elif anomalous and place and place.source == self._source:
            self._rebaselining.revoke(examples, place.key, None)
        return True

    def stats(self) -> dict[str, float]:
        stats, own = self.models.stats(), self.subject.stats()
        stats |= self._rebaselining.stats() if self._rebaselining else {}
        stats |= self._network.stats() if self._network else {}
        ignored = stats.get("ignored_values", 0) + own.get("ignored_values", 0)
        times = {"late_events": self._clock.late, "wild_times": self._clock.wild}
        return stats | own | times | {"ignored_values": ignored}


def _only(findings: Sequence[Finding], rows: Events) -> Outcome:
    return Outcome(Scored(rows[:0], *np.empty((3, 0))), np.empty(0, np.int64), findings)
