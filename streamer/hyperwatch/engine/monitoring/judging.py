"""Takes a batch of rows, of any machines, through their peer groups and their baselines."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from hyperwatch.config import Config
from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.monitoring.baseline import SPARE_TAGS, TEXT, Baseline, Texts
from hyperwatch.engine.monitoring.recent import Kept, Layout
from hyperwatch.engine.monitoring.roster import Duty, PeerGroup, Roster
from hyperwatch.engine.monitoring.tag_settings import TagRules
from hyperwatch_connectors.events import Events
from hyperwatch_models.signals.monitor import LARGEST, Rows, judge
from hyperwatch_models.signals.state import DAY, Records
from hyperwatch_models.signals.weights import Weights
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints

_EPOCH_WEEKDAY = 3
_QUARTER = 900
"""Clocks change only on a quarter of an hour."""


@dataclass
class Outcome:
    """What the baselines have made of a batch."""

    scores: Doubles
    paces: Doubles
    """As in `monitor.Judged`."""
    baselines: list[str]
    """Names the one that judged each row, among those of its entity."""
    is_alone: list[bool]
    """Whether the row's machine was then the only one."""
    kept: list[Kept]
    readings: list[Records] = field(default_factory=list)
    """Their `row` counts in the batch, and their `tag` in the row's layout."""
    usual_texts: dict[tuple[int, str], str] = field(default_factory=dict)


@dataclass
class _Share:
    """One baseline's rows of the batch."""

    baseline: Baseline
    rows: list[int] = field(default_factory=list)
    judges: list[bool] = field(default_factory=list)


class _Batch:
    """Rows, and what their peers say of them, without the columns that each class lacks."""

    def __init__(self, events: Events, seconds: Doubles, local: Doubles) -> None:
        self.events, self.seconds, self.local = events, seconds, local
        self.entities = events.entities or [""] * len(events)
        self.kinds = events.kinds or [""] * len(events)
        self.texts: list[dict[str, str] | None] = [None] * len(events)
        self.widths = np.count_nonzero(~np.isnan(events.numbers), axis=1).tolist()
        for name, texts in [*sorted(events.texts.items()), (MODE, events.ids[MODE])]:
            for row in [
                row for row, text in enumerate(texts) if text or (text == "" and name != MODE)
            ]:
                self.texts[row] = own = self.texts[row] or {}
                own[name] = texts[row] or ""
                self.widths[row] += name != MODE
        self.peers: dict[int, tuple[dict[str, int], Doubles]] = {}

    def table(self, rows: Ints) -> tuple[list[str], Doubles]:
        values = self.events.numbers[rows]
        used = np.flatnonzero(~np.isnan(values).all(axis=0))
        return [self.events.names[j] for j in used.tolist()], values[:, used]


class Judging:
    def __init__(self, config: Config, roster: Roster, weights: Weights) -> None:
        self._roster, self._weights = roster, weights
        self._rules = TagRules(config.entities.tags)
        self._accept_after = config.entities.accept_after_seconds
        self._zone = UTC if config.input.timezone == "UTC" else ZoneInfo(config.input.timezone)
        self._offset = lru_cache(4096)(self._offset_at)

    def judge(self, events: Events, seconds: Doubles) -> Outcome:
        """Judge rows at these times, and learn from them."""
        batch, count = _Batch(events, seconds, self._local(seconds)), len(events)
        kept: list[Kept] = [None] * count  # type: ignore[list-item]
        out = Outcome(np.full(count, np.nan), np.zeros((count, 2)), [""] * count, [], kept)
        shares: dict[int, _Share] = {}
        members: dict[int, list[tuple[int, Duty]]] = defaultdict(list)
        each = batch.kinds, batch.entities, events.ids[MODE], batch.widths, seconds.tolist()
        for row, (kind, entity, mode, width, time) in enumerate(zip(*each, strict=True)):
            duty = self._roster.assign(kind, entity, mode or "", width, time)
            out.is_alone.append(len(self._roster.watched) < 2)
            if duty is None:
                names, values = batch.table(np.array([row]))
                order = np.argsort(names)
                _keep(out, batch, [row], tuple(sorted(names)), values[:, order], 0 * values)
                continue
            out.baselines[row] = f"{kind.rpartition('/')[0]}/{duty.mode}"
            for baseline in filter(None, (duty.judge, duty.learner)):
                share = shares.get(id(baseline)) or shares.setdefault(
                    id(baseline), _Share(baseline)
                )
                share.rows.append(row)
                share.judges.append(baseline is duty.judge)
            if duty.group:
                members[id(duty.group)].append((row, duty))
        for duties in members.values():
            _compare_peers(batch, duties)
        for share in shares.values():
            self._judge(batch, share, out)
        return out

    def _judge(self, batch: _Batch, share: _Share, out: Outcome) -> None:
        baseline, rows, judges = share.baseline, np.array(share.rows), np.array(share.judges)
        names, values = batch.table(rows)
        names, values = _with_texts(batch, share, names, values, out)
        entity = batch.entities[share.rows[0]]
        for run, columns, places in baseline.runs(names, values):
            own, table = rows[run], np.full((run.stop - run.start, len(baseline.names)), np.nan)
            table[:, places] = values[run, columns]
            peers = _peers_of(batch, own, baseline.names)
            given = Rows(batch.seconds[own], batch.local[own], table.clip(-LARGEST, LARGEST), peers)
            settings = self._rules.of(entity, baseline.names)
            judged = judge(baseline.memory, given, settings, self._weights, self._accept_after)
            counts: Flags = judges[run]
            out.scores[own[counts]], out.paces[own[counts]] = (
                judged.scores[counts],
                judged.paces[counts],
            )
            _keep(
                out,
                batch,
                own[counts].tolist(),
                baseline.names,
                table[counts],
                judged.deviations[counts],
            )
            if len(judged.readings):
                readings = judged.readings[counts[judged.readings["row"]]]
                readings["row"] = own[readings["row"]]
                out.readings.append(readings)

    def _local(self, seconds: Doubles) -> Doubles:
        quarters, which = np.unique(seconds // _QUARTER, return_inverse=True)
        offsets = np.array([self._offset(quarter) for quarter in quarters.tolist()])
        local: Doubles = seconds + offsets[which] + _EPOCH_WEEKDAY * DAY
        return local

    def _offset_at(self, quarter: float) -> float:
        offset = datetime.fromtimestamp(quarter * _QUARTER, self._zone).utcoffset()
        return offset.total_seconds() if offset else 0.0


def _compare_peers(batch: _Batch, duties: list[tuple[int, Duty]]) -> None:
    group: PeerGroup | None = duties[0][1].group
    assert group
    rows = np.array([row for row, _ in duties])
    names, values = batch.table(rows)
    first_rows = (~np.isnan(values)).argmax(axis=0).tolist()
    known = set(group.names)
    new = sorted(
        (row, name) for row, name in zip(first_rows, names, strict=True) if name not in known
    )
    group.names += [name for _, name in new][: group.room - len(group.names)]
    places = np.array([duty.place for _, duty in duties])
    members = max(len(group.peers.members), int(places.max()) + 1)
    group.peers = group.peers.enlarged(members, len(group.names))
    columns = {name: column for column, name in enumerate(group.names)}
    table = np.full((len(rows), len(columns) + 1), np.nan)
    table[:, [columns.get(name, -1) for name in names]] = values.clip(-LARGEST, LARGEST)
    is_new = np.array([duty.is_new_to_group for _, duty in duties])
    found = group.peers.compare(places, is_new, batch.seconds[rows], table)
    batch.peers.update(zip(rows.tolist(), ((columns, each) for each in found), strict=True))


def _peers_of(batch: _Batch, rows: Ints, names: tuple[str, ...]) -> Doubles:
    """Return what the peers say of some rows, in the order of these tags."""
    peers, columns, chosen = np.full((len(rows), len(names), 2), np.nan), None, np.empty(0, int)
    for i, row in enumerate(rows.tolist() if batch.peers else ()):
        if found := batch.peers.get(row):
            if found[0] is not columns:
                columns = found[0]
                chosen = np.array([columns.get(name, -1) for name in names], int)
            found[1].take(chosen, axis=0, out=peers[i])
    return peers


def _with_texts(
    batch: _Batch, share: _Share, names: list[str], values: Doubles, out: Outcome
) -> tuple[list[str], Doubles]:
    """Add a column for each tag that holds texts, with how rare each is."""
    rarities: dict[str, list[float]] = {}
    known = share.baseline.texts
    for i, row in enumerate(share.rows):
        for name, text in (batch.texts[row] or {}).items():
            if name == MODE:
                continue
            texts = known[name] = known.pop(name) if name in known else Texts()
            if len(known) > 2 * batch.widths[row] + SPARE_TAGS:
                del known[next(iter(known))]
            column = rarities.get(name) or rarities.setdefault(name, [np.nan] * len(values))
            column[i] = texts.take(text)
            if share.judges[i]:
                out.usual_texts[row, name] = texts.usual
    if not rarities:
        return names, values
    return names + [name + TEXT for name in rarities], np.column_stack([values, *rarities.values()])


def _keep(
    out: Outcome,
    batch: _Batch,
    rows: list[int],
    names: tuple[str, ...],
    values: Doubles,
    deviations: Doubles | Floats,
) -> None:
    layout, events = None, batch.events
    stamps = events.times if events.stamps is None else events.stamps
    each = (
        rows,
        events.keys[rows].tolist(),
        stamps[rows].tolist(),
        values,
        deviations.astype(np.float32),
    )
    for row, key, stamp, own_values, own_deviations in zip(*each, strict=True):
        if layout is None or layout.kind != batch.kinds[row]:
            layout = Layout(batch.kinds[row], batch.entities[row], names)
        out.kept[row] = Kept(
            key, stamp, layout, own_values.tobytes(), own_deviations.tobytes(), batch.texts[row]
        )
