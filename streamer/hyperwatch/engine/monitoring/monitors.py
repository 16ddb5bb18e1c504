"""The models of one source's machines, with the interface that episodes and verdicts use."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.config import Config
from hyperwatch.engine.monitoring.judging import Judging
from hyperwatch.engine.monitoring.kept import Kept
from hyperwatch.engine.monitoring.past import MachinesPast
from hyperwatch.engine.monitoring.readings import Readings
from hyperwatch.engine.monitoring.recent import Recent
from hyperwatch.engine.monitoring.roster import WARM_UP_ROWS, Roster
from hyperwatch.engine.monitoring.rounds import Round
from hyperwatch.engine.monitoring.stored import RosterState
from hyperwatch.engine.monitoring.tag_settings import SettingsCache, TagRules
from hyperwatch.engine.monitoring.verdicts import MachineVerdicts
from hyperwatch.engine.precedents.graph import GraphState
from hyperwatch.engine.precedents.weighing import Precedents
from hyperwatch.engine.scoring.labels import Labels
from hyperwatch.engine.types import Example, Excursions, Explanation, Label, Scored
from hyperwatch.errors import UnknownEventError
from hyperwatch_connectors.events import Events
from hyperwatch_models import shapes
from hyperwatch_models.clock import Clock
from hyperwatch_models.signals.state import Memory
from hyperwatch_models.stream.kernel import Doubles
from hyperwatch_models.stream.parameters import Parameters

RECENT_SHARE = 0.25
"""Of the budget of memory, at most."""
LARGER = 1.4
""""Normal" also covers an excursion that is this many times as large."""
_AT_ONCE = 2000


class MonitorsState(msgspec.Struct, tag="machines"):
    recent: Kept
    labels: dict[str, Label]
    digests: dict[str, str]
    roster: RosterState | None
    """If there is none, the machines are learned anew from the recent rows."""
    round: Round = msgspec.field(default_factory=Round)
    graph: GraphState = msgspec.field(default_factory=GraphState)

    def for_any_source(self) -> "MonitorsState":
        """Make keys negative, so that offset 17 of a topic is never taken for a file's row 17."""
        recent = replace(self.recent, keys=np.minimum(self.recent.keys, ~self.recent.keys))
        roster = self.roster.for_any_source() if self.roster else None
        return MonitorsState(recent, self.labels, self.digests, roster, graph=self.graph)


class Monitors:
    """Scores each row by its machine's baseline, and by the verdicts on its like."""

    def __init__(
        self, config: Config, source: str, parameters: Parameters, state: MonitorsState | None
    ) -> None:
        self._whole, budget = config.model.horizon, config.model.memory_bytes
        self._recent = Recent(self._whole, int(RECENT_SHARE * budget), source)
        self.past = MachinesPast(self._recent)
        state = state or MonitorsState(Kept.blank(), {}, {}, RosterState())
        self.labels, self._round = Labels(state.labels, state.digests), state.round
        self._precedents = Precedents(self.labels, state.graph, parameters.influence, LARGER)
        most_tags = budget // Memory.nbytes(1)  # More than the baselines have room for.
        self._settings = SettingsCache(TagRules(config.entities.tags).of, most_tags)
        self._index: MachineVerdicts | None = None
        self.roster = Roster(
            state.roster or RosterState(),
            config.entities.capacity,
            int((1 - RECENT_SHARE) * budget),
            source,
            lambda entity, mode: self._verdicts.on_mode(entity, mode),
        )
        self._judging = Judging(config, self.roster, parameters.machines)
        self._quiet_score = parameters.machines.intercept
        self._readings: Readings
        """Of the latest batch."""
        shapes.check(state.recent)
        if state.roster:
            for part in _parts(state.recent, 0, len(state.recent)):
                self._recent.extend(part)
        else:
            self._learn_anew(state.recent)

    def state(self) -> MonitorsState:
        labels, recent, roster = self.labels, self._recent.state(), self.roster.state()
        graph = self._precedents.state
        return MonitorsState(recent, labels.held, labels.digests, roster, self._round, graph)

    @property
    def horizon(self) -> int:
        return self._recent.horizon

    @property
    def _verdicts(self) -> MachineVerdicts:
        self._index = self._index or MachineVerdicts(self.labels, self._settings)
        return self._index

    def warming_up(self) -> dict[str, tuple[int, int]]:
        """Return for each record type that has no scores yet its most rows, and those needed."""
        most: Counter[str] = Counter()
        for machine in self.roster.watched.values():
            most[machine.kind] = max(most[machine.kind], machine.rows)
        return {kind: (rows, WARM_UP_ROWS) for kind, rows in most.items() if rows < WARM_UP_ROWS}

    def score(self, events: Events, seconds: Doubles) -> Scored:
        """Score rows at these times, and learn from them."""
        if self.labels.trim():
            self._heed_verdicts()
        out = self._judging.judge(events, seconds, self._verdicts)
        self._readings = readings = Readings(out, seconds, self._precedents, self._quiet_score)
        self._recent.extend(out.kept)
        interest = np.full(len(events), np.nan)
        if len(records := readings.records):
            interest[records["row"]] = out.scores[records["row"]]
        settled = self._round.settle(seconds, out.paces[:, 1], out.is_alone)
        by_row = out.baselines, seconds.tolist(), out.paces, settled.tolist()
        is_normal = self._precedents.is_normal
        excursions = Excursions(records, readings.name, self.explain, *by_row, is_normal)
        return Scored(events, out.scores, expit(out.scores), interest, excursions)

    def _learn_anew(self, rows: Kept) -> None:
        """Learn from rows, of which those of a saved model come first."""
        saved = int((rows.keys < 0).sum())
        self._learn(_parts(rows, 0, saved))
        self.roster.restore(self.roster.state().for_any_source())
        self._learn(_parts(rows, saved, len(rows)))

    def _learn(self, parts: Iterable[Kept]) -> None:
        clock = Clock()
        for events in map(Kept.events, parts):
            self.score(events, clock.read(events.seconds)[0])

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]:
        """Return the tag that drove each of these rows of the latest batch, or ""."""
        return list(map(self._readings.driver, rows.tolist()))

    def explain(
        self, key: int, lead: str | None = None, without: Container[str] = ()
    ) -> Explanation:
        """Say why a row of the latest batch scored as it did."""
        return self._readings.explain(key, lead, without)

    def example(self, key: int) -> Example:
        """Return a row as a verdict stores it, or raise `UnknownEventError`."""
        if (example := self._recent.example(key)) is None:
            raise UnknownEventError(f"no model holds an event with the key {key}")
        return example

    def keys_between(self, entity: str, start_ns: int, end_ns: int) -> NDArray[np.int64]:
        """Return an entity's rows of any kind and mode in a range of time, oldest first."""
        return self._recent.keys_between(entity, start_ns, end_ns)

    def teach(self, verdict_id: str, label: Label) -> bool:
        """Teach a verdict in place of any of that id. Return whether anything changed."""
        if self.labels.has(verdict_id, label):
            return False
        self.labels.remove(verdict_id)
        self.labels.add(verdict_id, label)
        self._heed_verdicts()
        return True

    def retract(self, verdict_id: str) -> bool:
        """Undo a verdict. Return whether it was known."""
        if was_known := self.labels.remove(verdict_id):
            self._heed_verdicts()
        return was_known

    def _heed_verdicts(self) -> None:
        self._index = None
        self._precedents.heed_verdicts()

    def stats(self) -> dict[str, float]:
        return self.roster.stats() | {
            "model_memory_bytes": self.roster.used + self._recent.used,
            "horizon_cut_events": self._whole - self.horizon,
            "pinned_examples": sum(len(label.examples) for label in self.labels.values()),
        }


def _parts(rows: Kept, start: int, stop: int) -> Iterator[Kept]:
    return (rows.part(at, min(at + _AT_ONCE, stop)) for at in range(start, stop, _AT_ONCE))
