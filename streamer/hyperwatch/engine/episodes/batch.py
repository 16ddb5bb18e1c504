"""One scored run of events, with the feed's clocks and what episodes ask of the scorer."""

import math
from collections.abc import Container
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.config.patterns import address_of
from hyperwatch.engine.codes import MAX_TEXT
from hyperwatch.engine.episodes.inputs import Explainer, Occasion
from hyperwatch.engine.episodes.records import Flow
from hyperwatch.engine.episodes.state.episode import Sample, Top
from hyperwatch.engine.episodes.state.scored import port_of
from hyperwatch.engine.episodes.state.source import Progress
from hyperwatch.engine.scoring.examples import trimmed
from hyperwatch.engine.shifts import Value
from hyperwatch.engine.types import TELLING_SHARE, Example, Lead, Scored, Signature
from hyperwatch_models.clock import VOTES

_LONGEST_ID = 256
_LARGEST_FLOW = 1e13


class ScoredBatch:
    """Events by row. It is valid until the scorer goes on."""

    def __init__(
        self, scorer: Explainer, scored: Scored, progress: Progress, step_us: int, has_flows: bool
    ) -> None:
        """Move `progress` past the events. One with no time counts as `step_us`."""
        self._scorer, self._has_flows = scorer, has_flows
        self.scored = scored
        self.events = events = scored.events
        self.keys = events.keys
        self.stamps = events.stamps_or_times
        self.entities = [""] * len(events) if events.entities is None else events.entities
        self.first_index, self._key_before = progress.seen, progress.last_key
        self._times = np.concatenate([np.array(progress.stamps.recent, np.int64), self.stamps])
        # These three have a reading before the first row, and one after each.
        _, self.elapsed = progress.times.advance(events.times, step_us)
        self.clock, self.budget_elapsed = progress.stamps.advance(self.stamps)
        progress.seen += len(events)
        if len(events):
            progress.last_key = int(events.keys[-1])

    def __len__(self) -> int:
        return len(self.keys)

    def recent_times(self, position: int) -> NDArray[np.int64]:
        """Return the feed's latest times, once so many rows have been read."""
        stop = len(self._times) - len(self) + position
        return self._times[max(stop - VOTES, 0) : stop]

    def last_key(self, position: int) -> int:
        """Return the latest key, once so many rows have been read."""
        return int(self.keys[position - 1]) if position else self._key_before

    def occasion(self, row: int, field: str) -> Occasion:
        """Return an event as mutes judge it: at its own time, unless the feed's is later."""
        now_us = max(int(self.stamps[row]) // 1000, int(self.clock[row + 1]))
        return Occasion("anomaly", now_us, self.entities[row], field, partial(self.text, row))

    def is_normal(self, signature: Signature) -> bool:
        """Tell whether the like of a sensor's failure was judged normal."""
        return bool(self.scored.excursions and self.scored.excursions.is_normal(signature))

    def drivers(self, rows: NDArray[np.int64]) -> list[str]:
        """Return the field that drove each of these rows."""
        return self._scorer.drivers(self.scored, rows) if len(rows) else []

    def driver(self, row: int) -> str:
        """Return the field that drove one row, or ""."""
        reasons = self._scorer.explain(int(self.keys[row])).reasons
        return reasons[0].field if reasons else ""

    def text(self, row: int, field: str) -> str | None:
        """Return a field of an event as a user would write it, unless it is missing."""
        events = self.events
        for columns in events.ids, events.texts:
            if field in columns and (text := columns[field][row]) is not None:
                return text
        if field in events.names:
            number = events.numbers[row, events.names.index(field)]
            return None if math.isnan(number) else f"{number:.15g}"
        return None

    def value(self, row: int, field: str) -> Value:
        """Return a field of an event as the model reads it."""
        events = self.events
        if field in events.texts and (text := events.texts[field][row]) is not None:
            return text[:MAX_TEXT]
        if field in events.names:
            number = float(events.numbers[row, events.names.index(field)])
            return number if math.isfinite(number) else None
        return None

    def sizes(self, row: int) -> tuple[int, int]:
        """Return the bytes that a flow sent and received, or 0 where that is not known."""
        events, sizes = self.events, [0, 0]
        for side, name in enumerate(("source.bytes", "destination.bytes")):
            size = events.numbers.item(row, events.names.index(name)) if name in events.names else 0
            sizes[side] = int(size) if 0 < size < _LARGEST_FLOW else 0
        return sizes[0], sizes[1]

    def sample(self, row: int, without: Container[str] = ()) -> Sample:
        """Return an event, such that a verdict on it says nothing of the tags in `without`."""
        example = self._scorer.example(key := int(self.keys[row]))
        own = [each for each in example.signatures if each.subject not in without]
        example = trimmed(replace(example, signatures=own))
        flow = self._flow(row) if self._has_flows else None
        return Sample(key, example, flow, int(self.stamps[row]))

    def top(self, row: int) -> Top:
        """Explain an event, which is dear."""
        sample, scored = self.sample(row), self.scored
        explanation = self._scorer.explain(sample.key)
        return Top(sample, float(scored.score[row]), float(scored.probability[row]), explanation)

    def top_for(self, row: int, field: str, score: float, without: Container[str]) -> Top:
        """Explain above all one field of an event, which has this score, and leave some out."""
        sample = self.sample(row, without)
        assert self.scored.excursions
        explanation = self.scored.excursions.explain(sample.key, field, without)
        return Top(sample, score, float(expit(score)), explanation)

    def top_of(self, lead: Lead) -> Top:
        """Explain a lead. What has a name teaches no model of events, as its flows may be plain."""
        key, explanation = int(self.keys[lead.row]), lead.explain()
        if lead.finding:
            example = self._example(lead)
        else:
            example, found = self._scorer.example(key), self._scorer.explain(key)
            nearest = explanation.nearest or found.nearest
            explanation = replace(explanation, reasons=found.reasons, nearest=nearest)
        example = replace(example, signatures=[lead.signature])
        sample = Sample(key, trimmed(example), self._flow(lead.row), int(self.stamps[lead.row]))
        return Top(sample, lead.score, float(expit(lead.score)), explanation)

    def telling_fields(self, row: int) -> list[str]:
        """Return the fields that have a telling share of the blame."""
        reasons = self._scorer.explain(int(self.keys[row])).reasons
        return [reason.field for reason in reasons if reason.share >= TELLING_SHARE]

    def _example(self, lead: Lead) -> Example:
        events, row = self.events, lead.row
        cells = zip(events.names, events.numbers[row].tolist(), strict=True)
        numbers = {name: number for name, number in cells if math.isfinite(number)}
        columns = {**events.texts, **events.ids}.items()
        texts = {name: text[:MAX_TEXT] for name, column in columns if (text := column[row])}
        return Example(lead.entity, numbers, texts, {}, {}, kind=lead.signature.finding)

    def _flow(self, row: int) -> Flow:
        source = address_of(self.text(row, "source.ip"))
        destination = address_of(self.text(row, "destination.ip"))
        port, flow_id = self.text(row, "destination.port") or "", self.text(row, "flow.id")
        return Flow(
            flow_id and flow_id[:_LONGEST_ID],
            None if source is None else str(source),
            None if destination is None else str(destination),
            port_of(port),
        )
