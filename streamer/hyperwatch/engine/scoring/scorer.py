"""The streaming model in terms of named fields, texts and verdict ids."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config.model import ModelSettings
from hyperwatch.engine.codes import MAX_FIELDS, MAX_TEXT, Vocabulary, code_of
from hyperwatch.engine.scoring.examples import example_of, fill, joined, only
from hyperwatch.engine.scoring.fields import Admission, Fields
from hyperwatch.engine.scoring.stored import ScorerState
from hyperwatch.engine.shifts import Extent
from hyperwatch.engine.types import Example, Explanation, Label, Neighbour, Reason, Scored
from hyperwatch.errors import UnknownEventError
from hyperwatch_connectors.events import Events
from hyperwatch_models.stream import explanation, labelled
from hyperwatch_models.stream.evidence import by_name
from hyperwatch_models.stream.fit import Fit
from hyperwatch_models.stream.history import History
from hyperwatch_models.stream.model import REFIT_EVERY, WARM_UP, Single, StreamModel
from hyperwatch_models.stream.parameters import DEFAULTS, Parameters
from hyperwatch_models.stream.propagation import Hypergraph
from hyperwatch_models.stream.rows import NEW, Rows

_FORGET_TEXTS_EVERY = 20_000
_RARE = 0.01
"""A field's extent leaves out this share at either end, and the texts that are rarer."""


class Scorer:
    """Scores events and then learns from them. Results do not depend on batching.

    Parameters
    ----------
    state, fit
        What `state()` and `fit` were, to go on from there. Without `fit`, it is made anew.
    """

    def __init__(
        self,
        settings: ModelSettings,
        parameters: Parameters = DEFAULTS,
        state: ScorerState | None = None,
        fit: Fit | None = None,
    ) -> None:
        self.settings = settings
        if state is None:
            history = History.empty(max(settings.horizon, settings.window))
            state = ScorerState(Fields(), [], {}, {}, history)
        else:
            state.validate(settings)
        self._history, self._fields = state.history, state.fields
        self._verdicts, self._unplaced = state.verdicts, state.unplaced
        self._vocabulary = Vocabulary(state.texts)
        self._model = StreamModel(settings.seed, settings.window, state.history, fit, parameters)
        if gone := [column for column, last in enumerate(self._fields.last_seen) if last < 0]:
            self._drop_fields(gone)

    def state(self) -> ScorerState:
        """Return the facts. They are live, so write them before scoring more."""
        texts = sorted(self._vocabulary.texts.values())
        history = self._history.stored()
        return ScorerState(self._fields, texts, self._verdicts, self._unplaced, history)

    @property
    def fit(self) -> Fit | None:
        """To be read only. There is none until the first event after the warm-up."""
        return self._model.fit

    @property
    def seen(self) -> int:
        return self._model.seen

    @property
    def warm(self) -> bool:
        return self.seen >= WARM_UP

    @property
    def ignored(self) -> int:
        """How many values were of fields that found no room."""
        return self._fields.ignored

    @property
    def hypergraph(self) -> Hypergraph | None:
        return self.fit.window.graph if self.fit and self.fit.window else None

    def score(self, events: Events) -> Iterator[Scored]:
        """Yield the events with their scores, in runs that end where the model is refitted."""
        start = 0
        while start < len(events):
            self._settle()
            run = events[start : start + self._model.room]
            start += len(run)
            admitted = self._admit(run)
            self._write(rows := self._history.blank(len(run)), run, self._vocabulary.encode)
            for field, row, _ in admitted:  # As if the events before had come in a batch by itself.
                rows.values[:row, self._fields.column[field]] = np.nan
            step = self._model.step(rows)
            self._fill_in(admitted)
            yield Scored(run, *step)

    def _settle(self) -> None:
        """Do all that is due before the next event."""
        if self.seen and self.seen % REFIT_EVERY == 0:
            self._drop_gone_fields()
            if self.seen % _FORGET_TEXTS_EVERY == 0 and len(self._vocabulary.texts) > 1:
                self._forget_texts()
        self._model.current_fit()

    def _admit(self, events: Events) -> list[Admission]:
        fields, history = self._fields, self._history
        if admitted := fields.admit(events, self.seen):
            if fields.width > len(history.is_text):
                self._select(list(range(len(history.is_text))))
            history.is_text[: len(fields.known)] = [is_text for _, is_text in fields.known]
        return admitted

    def _select(self, columns: list[int]) -> None:
        spare = [NEW] * (self._fields.width - len(columns))
        self._history.select(np.array(columns + spare, np.int64))

    def _fill_in(self, admitted: list[Admission]) -> None:
        """Give new columns the values that their fields had before, in events and in verdicts."""
        if not admitted:
            return
        recent = self._history.recent
        for field, _, earlier in admitted:
            for position, value in earlier.items():
                code = self._vocabulary.encode([value])[0] if isinstance(value, str) else value
                if (age := self.seen - position) <= recent.held:
                    recent.rows.values[recent.latest(age)[0], self._fields.column[field]] = code
        for place, example in list(self._unplaced.items()):
            self._place(place, example)

    def _place(self, place: int, example: Example) -> None:
        row = self._history.labelled.rows[place : place + 1]
        self._set_unplaced(place, fill(row, example, self._fields.column, self._vocabulary))

    def _set_unplaced(self, place: int, example: Example | None) -> None:
        if example is None:
            self._unplaced.pop(place, None)
        else:
            self._unplaced[place] = example

    def _drop_gone_fields(self) -> None:
        fields, history = self._fields, self._history
        places, values = history.recent.latest(REFIT_EVERY), history.recent.rows.values
        had_values = ~np.isnan(values[places[-1], : len(fields.known)])
        lacking = np.flatnonzero(~had_values)
        had_values[lacking] = ~np.isnan(values[np.ix_(places, lacking)]).all(axis=0)
        if gone := fields.end_period(self.seen, had_values):
            self._drop_fields(gone)

    def _drop_fields(self, columns: list[int]) -> None:
        fields, history = self._fields, self._history
        names = {fields.known[column] for column in columns}
        for place in history.labelled.rows.used().tolist():
            whole = self._labelled_example(place)
            self._set_unplaced(place, only(whole, lambda f: f in names or f not in fields.column))
        kept = [column for column, field in enumerate(fields.known) if field not in names]
        fields.keep(kept)
        self._select(kept)
        history.is_stale = True

    def _write(
        self,
        rows: Rows,
        events: Events,
        encode: Callable[[Sequence[str | None]], NDArray[np.float64]],
    ) -> None:
        """Put events into rows that have no values."""
        column = self._fields.column
        values, (sources, columns, _) = rows.values, self._fields.layout(events.names)
        values[:, columns] = events.numbers[:, sources]
        values[np.isinf(values)] = np.nan
        for name, texts in events.texts.items():
            if (name, True) in column:
                values[:, column[name, True]] = encode(texts)
        if events.entities is not None:
            rows.entity[:] = encode(events.entities)
        rows.key[:] = events.keys
        rows.time[:] = events.stamps_or_times

    def _forget_texts(self) -> None:
        history = self._history
        codes = [rows.values[:, history.is_text].ravel() for rows in history.tables]
        codes += [rows.entity.astype(np.float64) for rows in history.tables]
        if self.fit:
            codes.append(self.fit.encoder.centre)
        self._vocabulary.keep(np.unique(np.concatenate(codes)))

    def _find(self, key: int) -> Rows:
        if (row := self._history.find(key)) is None:
            raise UnknownEventError(
                f"the event was never seen, or is older than the last {self.settings.horizon:,} "
                "events (model.horizon)"
            )
        return row

    def _value(self, column: int, value: float) -> float | str | None:
        if self._fields.known[column][1]:
            return self._vocabulary.texts.get(value)
        return float(value) if math.isfinite(value) else None

    def _reason(self, fit: Fit, row: Rows, column: int, usual: float, share: float) -> Reason:
        name, is_text = self._fields.known[column]
        observed = float(row.values[0, column])
        if not is_text:
            observed, usual = explanation.as_told(fit, row, column, usual)
        return Reason(name, self._value(column, observed), self._value(column, usual), float(share))

    def explain(self, key: int) -> Explanation:
        """Say why an event of the latest run scored as it did."""
        row, fit, examples = self._find(key), self.fit, self._history.labelled
        if fit is None:
            return Explanation([], None)
        reasons = [self._reason(fit, row, *blame) for blame in explanation.blame(fit, row)]
        if (found := explanation.nearest_example(fit, examples, row)) is None:
            return Explanation(reasons, None)
        place, similarity = found
        verdict, _ = self._verdicts[int(examples.verdict[place])]
        return Explanation(reasons, Neighbour(verdict, bool(examples.anomalous[place]), similarity))

    def evidence(self, count: int) -> NDArray[np.float32]:
        """Return what was recorded of the latest events, in the columns of `EVIDENCE`."""
        recent = self._history.recent
        return recent.rows.evidence[recent.latest(count)]

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]:
        """Return the field that drove each of these rows of the latest run, or ""."""
        recent, fit = self._history.recent, self.fit
        if fit is None:
            return [""] * len(rows)
        columns = explanation.drivers(fit, recent.rows[recent.latest(len(scored.events))[rows]])
        return [self._fields.known[column][0] if column >= 0 else "" for column in columns.tolist()]

    def extents(
        self, fields: Sequence[str], key: int, time_ns: int
    ) -> Iterator[tuple[str, Extent]]:
        """Yield what fields are in the remembered events from before that key and time."""
        rows = self._history.memory.rows
        places = rows.used()
        is_earlier = (rows.key < key) | (rows.time < time_ns)
        if is_earlier[places].sum() >= 1 / _RARE:
            places = places[is_earlier[places]]
        for field in fields:
            numbers, others, is_missing = None, [], np.ones(len(places), np.bool_)
            for is_text in False, True:
                if (column := self._fields.column.get((field, is_text))) is None:
                    continue
                values = rows.values[places, column]
                is_missing &= np.isnan(values)
                values = values[~np.isnan(values)]
                if is_text:
                    codes, counts = np.unique(values, return_counts=True)
                    common = codes[counts >= _RARE * len(places)].tolist()
                    others = [self._vocabulary.texts.get(code) for code in common]
                elif len(values):
                    low, high = np.quantile(values, (_RARE, 1 - _RARE), method="nearest").tolist()
                    numbers = low, high
            if not is_missing.all():
                yield field, Extent(numbers, others + [None] * bool(is_missing.mean() >= _RARE))

    def keys_between(self, entity: str, start_ns: int, end_ns: int) -> NDArray[np.int64]:
        """Return an entity's events in a range of time, both ends included, oldest first."""
        code = code_of(entity[:MAX_TEXT])
        found: dict[int, int] = {}
        for rows in self._history.suspects.filled, self._history.recent.filled:
            within = (rows.entity == code) & (rows.time >= start_ns) & (rows.time <= end_ns)
            found.update(
                zip(rows.position[within].tolist(), rows.key[within].tolist(), strict=True)
            )
        return np.array([found[position] for position in sorted(found)], np.int64)

    def example(self, key: int) -> Example:
        """Return an event as a verdict stores it."""
        row = self._find(key)
        example = example_of(row, self._fields, self._vocabulary)
        for (name, _), value in self._fields.candidates_at(int(row.position[0])):
            if isinstance(value, str):
                example.texts[name] = value
            else:
                example.numbers[name] = value
        return example

    def examples_of(self, verdict_id: str) -> list[Example]:
        """Return the examples that are held for a verdict."""
        places = self._history.labelled.of(code_of(verdict_id)).tolist()
        return list(map(self._labelled_example, places))

    def _labelled_example(self, place: int) -> Example:
        row = self._history.labelled.rows[place : place + 1]
        return joined(example_of(row, self._fields, self._vocabulary), self._unplaced.get(place))

    def teach(self, verdict_id: str, label: Label) -> bool:
        """Hold a verdict's examples in place of any that it had. Return whether anything changed.

        It never adds a column. Values of other fields wait, by name, until those have earned one.
        """
        examples, history = label.examples, self._history
        content = msgspec.json.encode([examples, label.anomalous, label.is_shared], order="sorted")
        digest = hashlib.blake2b(content, digest_size=8).hexdigest()
        if self._verdicts.get(code := code_of(verdict_id)) == (verdict_id, digest):
            return False
        self.retract(verdict_id)
        rows, rests = self._example_rows(examples)
        shared = label.is_shared | (rows.entity == 0)
        places = history.labelled.add(code, rows, label.anomalous, shared, history.is_text)
        for place, rest in zip(places, rests, strict=True):
            self._set_unplaced(place, rest)
        self._verdicts[code] = verdict_id, digest
        if len(self._verdicts) > 2 * labelled.CAPACITY:
            held = set(history.labelled.verdict[history.labelled.rows.used()].tolist())
            self._verdicts = {code: each for code, each in self._verdicts.items() if code in held}
        return True

    def _example_rows(self, examples: Sequence[Example]) -> tuple[Rows, list[Example | None]]:
        rows, rests = self._history.blank(len(examples)), []
        rows.entity[:] = self._vocabulary.encode([example.entity for example in examples])
        for i, example in enumerate(examples):
            rests.append(fill(rows[i : i + 1], example, self._fields.column, self._vocabulary))
            rows.evidence[i : i + 1] = by_name(example.evidence, 1)
        return rows, rests

    def retract(self, verdict_id: str) -> bool:
        """Give up a verdict's examples. Return whether the verdict was known."""
        if self._verdicts.pop(code := code_of(verdict_id), None) is None:
            return False
        self._model.unlabel(places := self._history.labelled.of(code))
        for place in places.tolist():
            self._set_unplaced(place, None)
        return True

    def nbytes(self, horizon: int) -> int:
        """Return about how much memory it would take, if it kept so many recent events."""
        candidates = len(self._fields.numbers) + len(self._fields.texts)
        names = 200 * len(self._vocabulary.texts) + 400 * candidates
        return self._model.nbytes(horizon) + names

    def confine(self, horizon: int, spare_bytes: int) -> None:
        """Keep this many recent events, and take on no more fields than fit in `spare_bytes`."""
        self._history.recent.set_limit(horizon)
        more = spare_bytes // max(self._history.bytes_a_field(horizon), 1)
        self._fields.room = min(len(self._history.is_text) + more, MAX_FIELDS)

    def stats(self) -> dict[str, float]:
        """Return the sizes of the model's parts."""
        history = self._history
        return {
            "fields": len(self._fields.known),
            "ignored_values": self.ignored,
            "memory_events": len(history.memory.rows.used()),
            "pinned_examples": len(history.labelled.rows.used()),
            "entities": history.entities.taken,
            "entity_evictions": int(history.entities.table.evictions[0]),
        }

    def settled(self) -> Self:
        """Return this scorer or, if a refit or a verdict is due, a copy that has dealt with it."""
        if self._model.is_settled:
            return self
        # Only the first fit writes to the recent events, which are most of the state.
        shared = vars(self._history.recent.rows).values() if self.fit else ()
        ahead = deepcopy(self, {id(column): column for column in shared})
        ahead._settle()
        return ahead

    def single(self) -> Single | None:
        """Once `settled`, return what `preview` and `learn` work with, or None in warm-up."""
        return self._model.single()

    def preview(self, single: Single, event: Events) -> float:
        """Score one event of the default entity as if it came next, and change nothing."""
        single.row.values.fill(np.nan)
        self._write(single.row, event, _codes)
        single.row.position[0] = self.seen
        single.score.play()
        return float(single.log_odds[0])

    def learn(self, single: Single, event: Events, key: int) -> bool:
        """Learn the event of the latest `preview`, under this key.

        If it has a new field, do nothing and return False: `score` must take it then.
        """
        if not self._fields.knows(event):
            return False
        for texts in event.texts.values():
            self._vocabulary.encode(texts)
        single.row.key[0] = key
        single.learn.play()
        return True


def _codes(texts: Sequence[str | None]) -> NDArray[np.float64]:
    """Encode texts, and remember none."""
    return Vocabulary().encode(texts)
