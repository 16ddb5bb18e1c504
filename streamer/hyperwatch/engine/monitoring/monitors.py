"""The models of one source's machines, behind the face that episodes and verdicts use."""

import logging
import math
from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.config import Config
from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.monitoring.judging import Judging, Outcome
from hyperwatch.engine.monitoring.precedents import Excursion, Precedents
from hyperwatch.engine.monitoring.recent import Kept, Recent, RecentState
from hyperwatch.engine.monitoring.roster import WARM_UP_ROWS, Roster, RosterState
from hyperwatch.engine.scoring.labels import Labels
from hyperwatch.engine.types import Example, Excursions, Explanation, Label, Reason, Scored
from hyperwatch.errors import UnknownEventError
from hyperwatch_connectors.events import Events
from hyperwatch_models.signals.excursions import NOTABLE
from hyperwatch_models.signals.monitor import READING
from hyperwatch_models.signals.state import Shape
from hyperwatch_models.signals.weights import Weights
from hyperwatch_models.stream.kernel import Doubles

log = logging.getLogger(__name__)

RECENT_SHARE = 0.25
"""Of the budget of memory, at most."""
CONFIRMED = 2.0
"""What an "anomalous" verdict adds to the log odds of its like."""
LONGEST_WAIT = 60.0
"""Seconds for which a page waits for other machines that have the same fault."""
MAX_REASONS = 5
FINDINGS = [shape.name.lower() for shape in Shape]
RARE_TEXT = "rare_text"
_AT_ONCE = 2000


class _Round(msgspec.Struct):
    """The rows of one and the same time."""

    time: float = 0.0
    gap: float = 0.0
    rows: int = 0
    rows_before: int = 0


class MonitorsState(msgspec.Struct, tag="machines"):
    recent: RecentState
    labels: dict[str, Label]
    digests: dict[str, str]
    roster: RosterState | None
    """If there is none, the machines are learned anew from the recent rows."""
    round: _Round = msgspec.field(default_factory=_Round)


class Monitors:
    """Scores each row by its machine's baseline, and by the verdicts on its like."""

    def __init__(
        self, config: Config, source: str, weights: Weights, state: MonitorsState | None
    ) -> None:
        self._whole, budget = config.model.horizon, config.model.memory_bytes
        self._source, self._has_warned = source, False
        self._recent = Recent(self._whole, int(RECENT_SHARE * budget))
        state = state or MonitorsState(self._recent.state(), {}, {}, RosterState())
        self.labels, self._round = Labels(state.labels, state.digests), state.round
        self._index: Precedents | None = None
        self.roster = Roster(
            state.roster or RosterState(),
            config.entities.capacity,
            int((1 - RECENT_SHARE) * budget),
            source,
            lambda entity, mode: self._precedents.on_mode(entity, mode),
        )
        self._judging, self._quiet_score = Judging(config, self.roster, weights), weights.intercept
        self._outcome = Outcome(np.empty(0), np.empty((0, 2)), [], [], [])
        self._rows: dict[int, int] = {}
        self._readings = np.empty(0, READING)
        if state.roster:
            self._recent.extend(state.recent.rows())
        else:
            for events in _as_events(state.recent.rows()):
                self.score(events, events.seconds)

    def state(self) -> MonitorsState:
        labels, roster = self.labels, self.roster.state()
        return MonitorsState(self._recent.state(), labels.held, labels.digests, roster, self._round)

    @property
    def horizon(self) -> int:
        return self._recent.horizon

    @property
    def _precedents(self) -> Precedents:
        self._index = self._index or Precedents(self.labels)
        return self._index

    def warming_up(self) -> dict[str, tuple[int, int]]:
        """Return for each record type that has no scores yet its most rows, and those needed."""
        most: Counter[str] = Counter()
        for machine in self.roster.watched.values():
            most[machine.kind] = max(most[machine.kind], machine.rows)
        return {kind: (rows, WARM_UP_ROWS) for kind, rows in most.items() if rows < WARM_UP_ROWS}

    def score(self, events: Events, seconds: Doubles) -> Scored:
        """Score rows at these times, and learn from them."""
        self._outcome = out = self._judging.judge(events, seconds)
        self._rows = {key: row for row, key in enumerate(events.keys.tolist())}
        self._readings = np.concatenate([np.empty(0, READING), *out.readings])
        self._note_findings()
        self._heed_verdicts()
        readings = self._readings
        self._readings = readings = readings[np.lexsort((-readings["score"], readings["row"]))]
        self._keep(out.kept)
        interest = np.full(len(events), np.nan)
        interest[readings["row"]] = out.scores[readings["row"]]
        settled = self._settled(seconds)
        excursions = Excursions(readings, self._name, out.baselines, seconds, out.paces, settled)
        return Scored(events, out.scores, expit(out.scores), interest, excursions)

    def _keep(self, rows: list[Kept]) -> None:
        self._recent.extend(rows)
        if self.horizon < self._whole and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: verdicts can name only about the last %s rows; raise model.memory_mb, or "
                "lower model.horizon",
                *(self._source, f"{self.horizon:,}"),
            )

    def _note_findings(self) -> None:
        readings, kept = self._readings, self._outcome.kept
        for i in np.flatnonzero((readings["score"] > NOTABLE) | readings["stands"]).tolist():
            row, (field, finding) = readings["row"][i], self._name(i)
            if kept[row].findings is None:
                kept[row] = kept[row]._replace(findings={})
            kept[row].findings[field] = finding

    def _heed_verdicts(self) -> None:
        readings, scores = self._readings, self._outcome.scores
        if not self.labels:
            return
        changed = []
        for i in np.flatnonzero(
            (readings["score"] > NOTABLE - CONFIRMED) | readings["stands"]
        ).tolist():
            if self._name(i)[0] not in self._precedents.fields:
                continue
            if (is_anomalous := self._precedents.decide(self._excursion(i))) is None:
                continue
            changed.append(readings["row"][i])
            if is_anomalous:
                readings["score"][i] += CONFIRMED
            else:
                readings["score"][i] = min(readings["score"][i], self._quiet_score)
                readings["stands"][i] = False
        scores[changed] = -np.inf
        again = np.isin(readings["row"], changed)
        np.maximum.at(scores, readings["row"][again], readings["score"][again])

    def _settled(self, seconds: Doubles) -> Doubles:
        """Return for each row the time up to which all machines have had their say."""
        settled, own = [], self._round
        out = self._outcome
        for time, interval, is_alone in zip(
            seconds.tolist(), out.paces[:, 1].tolist(), out.is_alone, strict=True
        ):
            if time != own.time:
                own.time, own.gap, own.rows_before, own.rows = time, time - own.time, own.rows, 0
            own.rows += 1
            is_complete = is_alone or (own.rows >= own.rows_before and own.gap >= 0.9 * interval)
            settled.append(
                time if is_complete else time - min(interval or LONGEST_WAIT, LONGEST_WAIT)
            )
        return np.array(settled)

    def _name(self, index: int) -> tuple[str, str]:
        """Return the tag and the finding of one of the latest readings."""
        reading = self._readings[index]
        name = self._outcome.kept[reading["row"]].layout.names[reading["tag"]]
        return (name[:-1], RARE_TEXT) if name.endswith(TEXT) else (name, FINDINGS[reading["shape"]])

    def _excursion(self, index: int) -> Excursion:
        reading, (field, finding) = self._readings[index], self._name(index)
        row, deviation = int(reading["row"]), float(reading["deviation"])
        kept = self._outcome.kept[row]
        if finding == RARE_TEXT and kept.texts:
            values = kept.texts[field], self._outcome.usual_texts[row, field]
            return Excursion(kept.layout.entity, field, finding, deviation, *values)
        observed = float(reading["observed"])
        usual = _rounded(float(reading["usual"]), observed)
        return Excursion(kept.layout.entity, field, finding, deviation, observed, usual)

    def _of_row(self, row: int) -> range:
        """Return which of the latest readings are of a row, the most suspect first."""
        return range(*self._readings["row"].searchsorted((row, row + 1)))

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]:
        """Return the tag that drove each of these rows of the latest batch, or ""."""
        return [self._name(own[0])[0] if own else "" for own in map(self._of_row, rows.tolist())]

    def explain(self, key: int) -> Explanation:
        """Say why a row of the latest batch scored as it did."""
        if not (own := self._of_row(self._rows[key])[:MAX_REASONS]):
            return Explanation([], None)
        scores = self._readings["score"][own]
        own = own[: int(np.count_nonzero(scores > min(NOTABLE, scores[0] - 1)))]
        odds = np.exp((scores[: len(own)] - scores[0]) / 2)
        excursions = list(map(self._excursion, own))
        reasons = [
            Reason(each.field, each.observed, each.usual, share, each.finding)
            for each, share in zip(excursions, (odds / odds.sum()).tolist(), strict=True)
        ]
        nearest = filter(None, map(self._precedents.nearest, excursions))
        return Explanation(reasons, next(nearest, None))

    def example(self, key: int) -> Example:
        """Return a row as a verdict stores it, or raise `UnknownEventError`."""
        row = self._rows.get(key)
        if (kept := self._recent.find(key) if row is None else self._outcome.kept[row]) is None:
            raise UnknownEventError(f"no model holds an event with the key {key}")
        numbers, deviations = {}, {}
        cells = (
            np.frombuffer(kept.values).tolist(),
            np.frombuffer(kept.deviations, np.float32).tolist(),
        )
        for name, value, deviation in zip(kept.layout.names, *cells, strict=True):
            if not math.isnan(value):
                deviations[name.removesuffix(TEXT)] = float(f"{deviation:.4g}")
                if not name.endswith(TEXT):
                    numbers[name] = value
        texts, layout = dict(kept.texts or {}), kept.layout
        return Example(
            layout.entity,
            numbers,
            texts,
            {},
            {},
            deviations,
            layout.kind,
            dict(kept.findings or {}),
        )

    def keys_between(self, entity: str, start_ns: int, end_ns: int) -> NDArray[np.int64]:
        """Return an entity's rows of any kind and mode in a range of time, oldest first."""
        return self._recent.keys_between(entity, start_ns, end_ns)

    def teach(self, verdict_id: str, label: Label) -> bool:
        """Teach a verdict in place of any of that id. Return whether anything changed."""
        if self.labels.has(verdict_id, label):
            return False
        self.retract(verdict_id)
        self.labels.add(verdict_id, label)
        return True

    def retract(self, verdict_id: str) -> bool:
        """Undo a verdict. Return whether it was known."""
        self._index = None
        return self.labels.remove(verdict_id)

    def stats(self) -> dict[str, float]:
        return self.roster.stats() | {
            "model_memory_bytes": self.roster.used + self._recent.used,
            "horizon_cut_events": self._whole - self.horizon,
            "pinned_examples": sum(len(label.examples) for label in self.labels.values()),
        }


def _rounded(usual: float, observed: float) -> float:
    """Drop the digits that are nothing beside the difference from the observed value."""
    gap = abs(observed - usual)
    return round(float(usual), 4 - math.ceil(math.log10(gap))) + 0.0 if gap else observed


def _as_events(rows: list[Kept]) -> Iterator[Events]:
    for start in range(0, len(rows), _AT_ONCE):
        some = rows[start : start + _AT_ONCE]
        names = dict.fromkeys(
            name for layout in {row.layout for row in some} for name in layout.names
        )
        columns = {name: column for column, name in enumerate(sorted(names))}
        numbers = np.full((len(some), len(columns)), np.nan)
        for values, row in zip(numbers, some, strict=True):
            values[[columns[name] for name in row.layout.names]] = np.frombuffer(row.values)
        fields = {MODE}.union(*(row.texts or () for row in some))
        texts = {name: [(row.texts or {}).get(name) for row in some] for name in fields}
        keys, times = np.array([(row.key, row.time_ns) for row in some], np.int64).T
        entities, kinds = [row.layout.entity for row in some], [row.layout.kind for row in some]
        modes = {MODE: texts.pop(MODE)}
        yield Events(keys, times, tuple(columns), numbers, texts, entities, None, kinds, modes)
