"""scikit-learn's isolation forest as a peer, on the fields that the model sees and no future."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame, isna
from pandas.util import hash_array
from sklearn.ensemble import IsolationForest

from hyperwatch.config import Config
from hyperwatch.engine.features import subject_of
from hyperwatch.engine.features.machines import Machines
from hyperwatch.engine.features.subject import Times
from hyperwatch.engine.scoring.fields import Admission, Field, Fields
from hyperwatch_connectors.events import Events
from hyperwatch_models.clock import Clock
from hyperwatch_models.stream.model import WARM_UP

MAX_FORESTS = 16
SAMPLE = 8192
GROWTH = 1.25
"""A forest is fitted again whenever its events have grown by this factor."""
OWN_EVENTS = 20
"""A machine with this many events in the sample is measured against its own baseline."""
_LARGEST = 1e30  # The trees hold 32-bit floats.

Table = NDArray[np.float64]


class Peer:
    """Scores a file's events, with a forest for each kind of event, as the pipeline has a model."""

    def __init__(self, config: Config) -> None:
        self._seed, self._subject = config.model.seed, subject_of(config)(config)
        self._clock = Clock()
        self._forests: dict[str, _Forest] = {}

    def score(self, events: Events) -> Table:
        """Return a score for each event, higher if more suspect, and NaN in warm-up."""
        if not len(events):
            return np.empty(0)
        described = self._subject.describe(events, Times(*self._clock.read(events.seconds)))
        rows, origins = self._subject.transform(described.rows), described.origins
        scores = np.full(len(events), np.nan)
        names = np.array([self._name(kind) for kind in rows.kinds or [""] * len(rows)], object)
        for name in dict.fromkeys(names):
            own = np.flatnonzero(names == name)
            scores[origins[own]] = self._forests[name].score(rows.take(own))
        return scores

    def _name(self, kind: str) -> str:
        if kind not in self._forests:
            kind = kind if len(self._forests) < MAX_FORESTS else ""
            self._forests.setdefault(kind, _Forest(self._seed, isinstance(self._subject, Machines)))
        return kind


class _Forest:
    """Fitted on a uniform sample of the events so far, at counts that do not depend on batching.

    A table's first column is the entity. It and the texts are held as hashes.
    """

    def __init__(self, seed: int, has_baselines: bool) -> None:
        self._seed, self._random = seed % 2**32, np.random.default_rng(seed)
        self._has_baselines = has_baselines
        self._fields = Fields()
        self._columns: dict[Field, int] = {}
        self._sample = np.empty((SAMPLE, 1))
        self._seen, self._refit_at = 0, WARM_UP
        self._fit: _Fit | None = None

    def score(self, events: Events) -> Table:
        scores, start = np.full(len(events), np.nan), 0
        while start < len(events):
            run = events[start : start + self._refit_at - self._seen]
            admitted = self._fields.admit(run, self._seen)
            table = self._table(run, admitted)
            if self._fit is not None:
                scores[start : start + len(table)] = self._fit.score(table)
            self._remember(table)
            if self._seen <= WARM_UP:  # So far the sample is the events themselves.
                self._fill_in(admitted)
            start += len(table)
            if self._seen == self._refit_at:
                self._fields.end_period(self._seen, np.ones(len(self._columns), np.bool_))
                self._refit_at = max(self._seen + WARM_UP, int(GROWTH * self._seen))
                if self._columns:
                    texts = [column for (_, is_text), column in self._columns.items() if is_text]
                    self._fit = _Fit(self._sample[: self._seen], texts, self._seed)
        return scores

    def _table(self, events: Events, admitted: list[Admission]) -> Table:
        self._columns = {field: 1 + column for field, column in self._fields.column.items()}
        table = np.full((len(events), len(self._columns) + 1), np.nan)
        table[:, 0] = _hashes(events.entities) if self._has_baselines and events.entities else 0
        for name, values in zip(events.names, events.numbers.T, strict=True):
            if column := self._columns.get((name, False)):
                table[:, column] = np.clip(values, -_LARGEST, _LARGEST)
        for name, texts in events.texts.items():
            if column := self._columns.get((name, True)):
                table[:, column] = _hashes(texts)
        for field, row, _ in admitted:
            table[:row, self._columns[field]] = np.nan
        return table

    def _fill_in(self, admitted: list[Admission]) -> None:
        for field, _, earlier in admitted:
            values: list[Any] = list(earlier.values())
            cells = _hashes(values) if field[1] else np.clip(values, -_LARGEST, _LARGEST)
            self._sample[list(earlier), self._columns[field]] = cells

    def _remember(self, table: Table) -> None:
        if more := table.shape[1] - self._sample.shape[1]:
            self._sample = np.pad(self._sample, [(0, 0), (0, more)], constant_values=np.nan)
        numbers = np.arange(self._seen, self._seen + len(table))
        drawn = (self._random.random(len(table)) * (numbers + 1)).astype(np.int64)
        places = np.where(numbers < SAMPLE, numbers, drawn)
        self._sample[places[places < SAMPLE]] = table[places < SAMPLE]
        self._seen += len(table)


class _Fit:
    """A forest over numbers in deviations from their entity's median, and texts as frequencies."""

    def __init__(self, sample: Table, texts: list[int], seed: int) -> None:
        frame = DataFrame(sample).set_index(0)
        own = frame.groupby(level=0).filter(lambda rows: len(rows) >= OWN_EVENTS).groupby(level=0)
        self._centres, self._centre = own.median(), frame.median()
        spreads = own.quantile(0.9) - own.quantile(0.1)
        spread = frame.quantile(0.9) - frame.quantile(0.1)
        self._spreads, self._spread = spreads.where(spreads > 0), spread.where(spread > 0, 1)
        self._counts = {column: frame[column].fillna(-1).value_counts() for column in texts}
        self._forest = IsolationForest(random_state=seed).fit(self._features(sample))

    def score(self, table: Table) -> Table:
        return -np.asarray(self._forest.score_samples(self._features(table)))

    def _features(self, table: Table) -> Table:
        entities, values = table[:, 0], table[:, 1 : len(self._centre) + 1]
        centres = self._centres.reindex(entities).to_numpy()
        spreads = self._spreads.reindex(entities).to_numpy()
        centres = np.where(np.isnan(centres), self._centre, centres)
        spreads = np.where(np.isnan(spreads), self._spread, spreads)
        with np.errstate(over="ignore"):  # By a tiny spread. The infinity is clipped.
            features: Table = np.clip((values - centres) / spreads, -_LARGEST, _LARGEST)
        for column, counts in self._counts.items():
            found = counts.reindex(np.nan_to_num(table[:, column], nan=-1), fill_value=0)
            features[:, column - 1] = np.log1p(found.to_numpy())
        return features


def _hashes(texts: Sequence[str | None]) -> Table:
    cells = np.array(texts, object)
    return np.where(isna(cells), np.nan, hash_array(cells) >> 11)
