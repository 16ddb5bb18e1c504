"""Takes a batch of rows, of any machines, through their peer groups and their baselines.

Each baseline judges all its rows of the batch in one call, unless its part changes on the way.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from hyperwatch.config import Config
from hyperwatch.engine.monitoring.baseline import TEXT, Texts
from hyperwatch.engine.monitoring.duties import Duty, Task
from hyperwatch.engine.monitoring.kept import Kept
from hyperwatch.engine.monitoring.peer_groups import ALONE, Compared, compare_peers
from hyperwatch.engine.monitoring.roster import Roster
from hyperwatch.engine.monitoring.table import Table, places_of
from hyperwatch.engine.monitoring.verdicts import MachineVerdicts
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.times import QUARTER
from hyperwatch_models.signals.batch import Batch, Judged, Run, Scratch
from hyperwatch_models.signals.monitor import judge
from hyperwatch_models.signals.state import DAY, Records, Shape
from hyperwatch_models.signals.weights import Weights
from hyperwatch_models.stream.kernel import Doubles, Flags, Ints

_EPOCH_WEEKDAY = 3


@dataclass
class Outcome:
    """What the baselines have made of a batch."""

    scores: Doubles
    paces: Doubles
    """As in `Judged`."""
    baselines: list[str]
    """Names the one that judged each row, among those of its entity."""
    is_alone: Flags
    """Whether the row's machine was then the only one."""
    kept: Kept
    readings: Records
    """Their `row` counts in the batch, and their `tag` in the row's layout."""
    usual_texts: dict[tuple[int, str], str]
    other_modes: dict[int, str]
    """By row, its mode where the baseline of another has judged it."""


class _Run(NamedTuple):
    """Consecutive rows of one baseline, in which its tags, its peers and its part are the same."""

    task: Task
    compared: Compared
    judges: bool
    rows: list[int]


class Judging:
    def __init__(self, config: Config, roster: Roster, weights: Weights) -> None:
        self._roster, self._weights = roster, weights
        self._accept_after = config.entities.accept_after_seconds
        self._zone = UTC if config.input.timezone == "UTC" else ZoneInfo(config.input.timezone)
        self._offset = lru_cache(4096)(self._offset_at)

    def judge(self, events: Events, seconds: Doubles, verdicts: MachineVerdicts) -> Outcome:
        """Judge rows at these times, and learn from them."""
        table = Table(events)
        series = zip(table.kinds, table.entities, table.modes, table.tags, strict=True)
        local = self._local(seconds)
        duties = self._roster.assign(series, seconds.tolist(), local.tolist())
        duty_of = _duty_of(duties, len(events))
        compared, peer_rows = compare_peers(table, seconds, list(duties), duty_of)
        runs, layouts = _runs(duties, compared), [duty.layout for duty in duties]
        widths = np.array([len(layout.names) for layout in layouts], np.int64)[duty_of]
        judged, learned = Judged.blank(widths), Judged.blank(_learners_widths(runs, len(events)))
        is_foreign = np.array([len(duty.tasks) > 1 for duty in duties], np.bool_)[duty_of]
        other_modes = {row: table.modes[row] for row in np.flatnonzero(is_foreign).tolist()}
        batch = Batch(np.ascontiguousarray(seconds), local, table.values, peer_rows, is_foreign)
        scratch = Scratch.blank(max((len(run.task.names) for run in runs), default=0))
        usual_texts: dict[tuple[int, str], str] = {}
        for task, (columns, peers), judges, rows in runs:
            names, entity = task.names, table.entities[rows[0]]
            if task.kept is not None:
                task.baseline.reshape(names, task.kept)
            if table.texts:
                _rate_texts(table, task, rows, usual_texts if judges else {})
            places = places_of(names, table.columns), peers, places_of(names, columns)
            judge(
                task.baseline.memory,
                verdicts.settings[entity, names],
                Run(np.array(rows), *places, task.resumes),
                batch if judges else batch._replace(is_foreign=np.zeros_like(is_foreign)),
                judged if judges else learned,
                scratch,
                self._weights,
                self._accept_after,
            )
        _fill_unjudged(table, duties, judged)
        _name_overdue(duties, judged.readings)
        cells, texts = (judged.values, judged.deviations, judged.bands), table.texts_and_modes()
        kept = Kept(table.keys.copy(), table.stamps.copy(), duty_of, *cells, layouts, texts, {})
        baselines = np.array([duty.baseline for duty in duties], object)[duty_of].tolist()
        is_alone = np.array([duty.is_alone for duty in duties], np.bool_)[duty_of]
        by_row = judged.scores, judged.paces, baselines, is_alone
        return Outcome(*by_row, kept, judged.readings, usual_texts, other_modes)

    def _local(self, seconds: Doubles) -> Doubles:
        quarters, which = np.unique(seconds // QUARTER, return_inverse=True)
        local: Doubles = seconds + np.array(list(map(self._offset, quarters.tolist())))[which]
        return local

    def _offset_at(self, quarter: float) -> float:
        """Return what turns a time into one by the site's clocks, since some Monday began."""
        offset = datetime.fromtimestamp(quarter * QUARTER, self._zone).utcoffset()
        return (offset.total_seconds() if offset else 0.0) + _EPOCH_WEEKDAY * DAY


def _duty_of(duties: dict[Duty, list[int]], count: int) -> Ints:
    """Return for each row where its duty stands among them."""
    duty_of, rows = np.empty(count, np.int64), duties.values()
    listed = np.fromiter(chain.from_iterable(rows), np.int64, count)
    duty_of[listed] = np.arange(len(rows)).repeat(np.fromiter(map(len, rows), np.int64))
    return duty_of


def _runs(duties: dict[Duty, list[int]], by_group: dict[int, Compared]) -> list[_Run]:
    """Return the runs, with those of each baseline in order."""
    found: dict[int, list[_Run]] = defaultdict(list)
    for duty, rows in duties.items():
        compared = by_group.get(id(duty.group), ALONE)
        for task in duty.tasks:
            runs, judges = found[id(task.baseline)], task is duty.tasks[0]
            goes_on = runs and runs[-1].compared is compared and runs[-1].judges == judges
            if not goes_on or task.kept is not None or task.resumes:
                runs.append(_Run(task, compared, judges, []))
            runs[-1].rows.extend(rows)
    return list(chain.from_iterable(found.values()))


def _learners_widths(runs: list[_Run], count: int) -> Ints:
    """Return how many tags of each row go to a baseline that only learns from it."""
    widths = np.zeros(count, np.int64)
    for run in runs:
        if not run.judges:
            widths[run.rows] = len(run.task.names)
    return widths


def _rate_texts(
    table: Table, task: Task, rows: list[int], usual: dict[tuple[int, str], str]
) -> None:
    """Fill in how rare each text is to a baseline, and note which text was `usual`."""
    known = task.baseline.texts
    for name in [name for name in task.names if name.endswith(TEXT)]:
        tag = name.removesuffix(TEXT)
        for row in rows:
            if row in table.texts and (text := table.texts[row].get(tag)) is not None:
                texts = known.get(name) or known.setdefault(name, Texts())
                table.values[row, table.columns[name]] = texts.take(text)
                usual[row, tag] = texts.usual


def _fill_unjudged(table: Table, duties: dict[Duty, list[int]], judged: Judged) -> None:
    """A row with no baseline is kept too. Its texts have no rarity."""
    for duty, rows in duties.items():
        for row in () if duty.tasks else rows:
            start, names = judged.starts[row], duty.layout.names
            for cell, name in enumerate(names, start):
                is_text = name.endswith(TEXT)
                judged.values[cell] = np.nan if is_text else table.values[row, table.columns[name]]


def _name_overdue(duties: dict[Duty, list[int]], readings: Records) -> None:
    """A level that is off because a change of mode is overdue has not moved: it is off schedule."""
    if rows := [row for duty, own in duties.items() if duty.is_overdue for row in own]:
        is_level = np.isin(readings["shape"], (Shape.STEP, Shape.DRIFT))
        readings["shape"][is_level & np.isin(readings["row"], rows)] = Shape.SCHEDULE
