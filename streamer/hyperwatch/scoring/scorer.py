"""The streaming model in terms of named fields, texts and verdict ids."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch import snapshot
from hyperwatch.errors import SnapshotError, UnknownEventError
from hyperwatch.scoring.fields import MAX_TEXT, Field, Fields, Vocabulary, code_of, new_fields
from hyperwatch.scoring.types import Example, Explanation, ModelSettings, Neighbour, Reason, Scored
from hyperwatch_connectors.events import Events
from hyperwatch_models.stream import explanation, preview, state
from hyperwatch_models.stream.model import WARM_UP, StreamModel
from hyperwatch_models.stream.propagation import Hypergraph
from hyperwatch_models.stream.rows import EVIDENCE, Rows

_FORGET_TEXTS_EVERY = 20_000


class _Names(msgspec.Struct):
    """All that a snapshot holds beside the model's arrays."""

    settings: ModelSettings
    fields: list[Field]
    texts: list[str]
    verdicts: dict[int, tuple[str, str]]
    ignored: int


class Scorer:
    """Scores events and then learns from them. Results do not depend on batching.

    With `own_normal`, each entity is judged against its own centre and spread.
    """

    def __init__(self, settings: ModelSettings, own_normal: bool = False) -> None:
        self.settings = settings
        self._model = StreamModel.empty(
            settings.seed, settings.window, settings.horizon, own_normal
        )
        self._history = self._model.history
        self._fields = Fields()
        self._vocabulary = Vocabulary()
        self._verdicts: dict[int, tuple[str, str]] = {}
        """By its code, each verdict's id and the digest of its content."""
        self._ignored = 0

    @property
    def seen(self) -> int:
        return self._model.seen

    @property
    def warm(self) -> bool:
        return self.seen >= WARM_UP

    @property
    def hypergraph(self) -> Hypergraph | None:
        """The live hypergraph, to be read only. There is none in warm-up."""
        return self._model.fit.window.graph if self._model.fit else None

    def score(self, events: Events) -> Iterator[Scored]:
        """Yield the events with their scores, in runs that end where the model is refitted."""
        start = 0
        while start < len(events):
            if self.seen % _FORGET_TEXTS_EVERY == 0:
                self._forget_texts()
            room = self._model.room
            run = events[start : start + room]
            start += len(run)
            yield Scored(run, *self._model.step(self._rows(run)))

    def _column(self, field: Field) -> int | None:
        column, history = self._fields.add(field), self._history
        if column is not None:
            if column >= len(history.is_text):
                history.widen(column + max(4, column // 8))
            history.is_text[column] = field[1]
        return column

    def _rows(self, events: Events) -> Rows:
        for field in new_fields(events, self._fields.column):
            self._column(field)
        rows = self._history.blank(len(events))
        values = rows.observed
        columns = np.array(
            [self._fields.column.get((n, False), -1) for n in events.names], np.int64
        )
        if (kept := columns >= 0).all():
            values[:, columns] = events.numbers
        else:
            values[:, columns[kept]] = events.numbers[:, kept]
            self._ignored += int(np.isfinite(events.numbers[:, ~kept]).sum())
        values[np.isinf(values)] = np.nan
        for name, texts in events.texts.items():
            if (column := self._fields.column.get((name, True))) is not None:
                values[:, column] = self._vocabulary.encode(texts)
            else:
                self._ignored += sum(text is not None for text in texts)
        if events.entities is not None:
            rows.entity[:] = self._vocabulary.encode(events.entities)
        rows.key[:] = events.keys
        rows.time[:] = events.times if events.stamps is None else events.stamps
        return rows

    def _forget_texts(self) -> None:
        history, fit = self._history, self._model.fit
        tables = history.recent.rows, history.suspects.rows, history.memory.rows, history.pins.rows
        codes = [rows.observed[:, history.is_text].ravel() for rows in tables]
        codes += [rows.entity.astype(np.float64) for rows in tables]
        if fit:
            codes.append(fit.encoder.centre)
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

    def explain(self, key: int) -> Explanation:
        """Say why an event of the latest run scored as it did."""
        row, fit, pins = self._find(key), self._model.fit, self._history.pins
        if fit is None:
            return Explanation([], None)
        reasons = [
            Reason(
                self._fields.known[column][0],
                self._value(column, row.observed[0, column]),
                self._value(column, self._history.in_own_units(row, column, usual)),
                float(share),
            )
            for column, usual, share in explanation.blame(fit, row)
        ]
        if (found := explanation.nearest_pin(fit, pins, row)) is None:
            return Explanation(reasons, None)
        place, similarity = found
        verdict, _ = self._verdicts[int(pins.verdict[place])]
        return Explanation(reasons, Neighbour(verdict, bool(pins.anomalous[place]), similarity))

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]:
        """Return the field that drove each of these rows of the latest run, or ""."""
        recent, fit = self._history.recent, self._model.fit
        if fit is None:
            return [""] * len(rows)
        columns = explanation.drivers(fit, recent.rows[recent.latest(len(scored.events))[rows]])
        return [self._fields.known[column][0] if column >= 0 else "" for column in columns.tolist()]

    def keys_between(self, entity: str, start_ns: int, end_ns: int) -> NDArray[np.int64]:
        """Return an entity's events in a range of time, both ends included, oldest first."""
        code = code_of(entity[:MAX_TEXT])
        found: dict[int, int] = {}
        for ring in self._history.suspects, self._history.recent:
            rows = ring.rows[: ring.count]
            within = (rows.entity == code) & (rows.time >= start_ns) & (rows.time <= end_ns)
            found.update(
                zip(rows.position[within].tolist(), rows.key[within].tolist(), strict=True)
            )
        return np.array([found[position] for position in sorted(found)], np.int64)

    def example(self, key: int) -> Example:
        """Return an event as a verdict stores it."""
        return self._example(self._find(key))

    def examples_of(self, verdict_id: str) -> list[Example]:
        """Return the examples that are pinned for a verdict."""
        pins = self._history.pins
        return [self._example(pins.rows[i : i + 1]) for i in pins.of(code_of(verdict_id))]

    def _example(self, row: Rows) -> Example:
        texts = self._vocabulary.texts
        example = Example(texts[float(row.entity[0])], {}, {}, {}, {})
        cells = zip(
            self._fields.known, row.observed[0].tolist(), row.changes[0].tolist(), strict=False
        )
        for (name, is_text), value, change in cells:
            if math.isnan(value):
                continue
            if is_text:
                example.texts[name] = texts[value]
                continue
            example.numbers[name] = value
            if math.isfinite(change):
                example.changes[name] = change
        if self._history.own:
            deviations = zip(self._fields.known, row.values[0].tolist(), strict=False)
            example.deviations.update(
                (name, x) for (name, is_text), x in deviations if not is_text and math.isfinite(x)
            )
        recorded = zip(EVIDENCE, row.evidence[0].tolist(), strict=True)
        example.evidence.update((name, x) for name, x in recorded if math.isfinite(x))
        return example

    def teach(
        self,
        verdict_id: str,
        examples: Sequence[Example],
        anomalous: bool,
        everywhere: bool | None = None,
    ) -> bool:
        """Pin a verdict's examples in place of any that it had. Return whether anything changed.

        By default "anomalous" holds for every entity, and "normal" for the example's own.
        """
        everywhere = anomalous if everywhere is None else everywhere
        content = msgspec.json.encode([examples, anomalous, everywhere], order="sorted")
        digest = hashlib.blake2b(content, digest_size=8).hexdigest()
        if self._verdicts.get(code := code_of(verdict_id)) == (verdict_id, digest):
            return False
        self.retract(verdict_id)
        rows, pins = self._example_rows(examples), self._history.pins
        pins.add(code, rows, anomalous, everywhere | (rows.entity == 0), self._history.is_text)
        self._verdicts[code] = verdict_id, digest
        if len(self._verdicts) > 2 * len(pins.rows):
            held = set(pins.verdict[pins.rows.used()].tolist())
            self._verdicts = {code: each for code, each in self._verdicts.items() if code in held}
        return True

    def _example_rows(self, examples: Sequence[Example]) -> Rows:
        for example in examples:
            fields = [(n, False) for n in example.numbers] + [(n, True) for n in example.texts]
            for field in sorted(set(fields).difference(self._fields.column)):
                self._column(field)
        rows, column = self._history.blank(len(examples)), self._fields.column
        rows.entity[:] = self._vocabulary.encode([example.entity for example in examples])
        for i, example in enumerate(examples):
            codes = self._vocabulary.encode(list(example.texts.values()))
            texts = dict(zip(example.texts, codes, strict=True))
            for table, is_text, cells in (
                (rows.values, False, example.deviations),
                (rows.observed, False, example.numbers),
                (rows.values, True, texts),
                (rows.observed, True, texts),
                (rows.changes, False, example.changes),
            ):
                for name, value in cells.items():
                    if (name, is_text) in column:
                        table[i, column[name, is_text]] = value
            if all(name in example.evidence for name in EVIDENCE):
                rows.evidence[i] = [example.evidence[name] for name in EVIDENCE]
        return rows

    def retract(self, verdict_id: str) -> bool:
        """Unpin a verdict's examples. Return whether the verdict was known."""
        if self._verdicts.pop(code := code_of(verdict_id), None) is None:
            return False
        self._model.unpin(self._history.pins.of(code))
        return True

    def stats(self) -> dict[str, float]:
        """Return the sizes of the model's parts."""
        history = self._history
        return {
            "fields": len(self._fields.known),
            "ignored_values": self._ignored,
            "memory_events": len(history.memory.rows.used()),
            "pinned_examples": len(history.pins.rows.used()),
            "entities": int(np.count_nonzero(history.entities.count)),
            "entity_evictions": history.entities.evictions,
        }

    def to_arrays(self) -> snapshot.Arrays:
        """Return the whole state. The arrays are live, so write them before scoring more."""
        texts = sorted(self._vocabulary.texts.values())
        names = _Names(self.settings, self._fields.known, texts, self._verdicts, self._ignored)
        return {"names": snapshot.pack(names), **state.flatten(self._model)}

    @classmethod
    def from_arrays(cls, arrays: snapshot.Arrays) -> Self:
        """Undo `to_arrays`."""
        names = snapshot.unpack(arrays["names"], _Names)
        scorer = cls(names.settings)
        try:
            scorer._model = state.unflatten(StreamModel, arrays)
        except KeyError as missing:
            raise SnapshotError(
                f"the snapshot is of no released format: it lacks {missing}"
            ) from None
        scorer._history = scorer._model.history
        scorer._fields, scorer._vocabulary = Fields(names.fields), Vocabulary(names.texts)
        scorer._verdicts, scorer._ignored = names.verdicts, names.ignored
        return scorer

    def settled(self) -> Self:
        """Return this scorer or, if a refit or a verdict is due, a copy that has dealt with it."""
        if preview.is_settled(self._model):
            return self
        ahead = deepcopy(self)
        ahead._model.current_fit()
        return ahead

    def preview(self, event: Events) -> float:
        """Return the score that one event would get next, changing nothing. See `settled`."""
        known, reader = self._fields.column, copy(self)
        reader._vocabulary = Vocabulary()
        # A new field counts for nothing until it has warmed up.
        kept = [j for j, name in enumerate(event.names) if (name, False) in known]
        event = replace(
            event,
            names=tuple(event.names[j] for j in kept),
            numbers=event.numbers[:, kept],
            texts={name: texts for name, texts in event.texts.items() if (name, True) in known},
        )
        return preview.preview(self._model, reader._rows(event))
