"""Which fields have a column in a model. A field earns one by recurring, and loses it when gone.

Every decision depends on the order of events alone, never on how they were batched.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.engine.codes import MAX_FIELDS, MAX_TEXT
from hyperwatch_connectors.events import Events

RECURRENCES = 4
"""Values within one period of 1,000 events that earn a column."""
GONE, GONE_IF_CROWDED = 30_000, 2000
"""Events without a value after which it is lost, and the same while another field waits for one."""
MAX_CANDIDATES = 4096
SPARSE_TEXTS = 32
"""So many texts may take longer than a period, as a rare one tells much. More are strays."""

Field = tuple[str, bool]
"""A name, and whether this is its text. A name that holds both is two fields."""
Values = dict[int, float | str]
"""By the position of their events."""


class Admission(NamedTuple):
    """A field that has earned a column."""

    field: Field
    row: int
    """At which of the events in hand."""
    earlier: Values


class Layout(NamedTuple):
    """Where the numbers of events with certain names go."""

    sources: NDArray[np.int64] | slice
    columns: NDArray[np.int64] | slice
    strangers: list[int]
    """Which of the names have no column."""


class Fields(msgspec.Struct, dict=True):
    known: list[Field] = []
    """By column."""
    last_seen: list[int] = []
    """For each of those, the end of the latest period in which it had a value. A migration
    writes -1 for a field that will never come again."""
    numbers: dict[str, Values] = {}
    texts: dict[str, Values] = {}
    """These two are the candidates: fields with a few recent values, and no column."""
    room: int = MAX_FIELDS
    is_crowded: bool = False
    """Whether a field was refused a column in this period."""
    ignored: int = 0
    """Values of such fields."""

    @cached_property
    def column(self) -> dict[Field, int]:
        return {field: column for column, field in enumerate(self.known)}

    def layout(self, names: tuple[str, ...]) -> Layout:
        """Return where numbers of these names go. The latest answer is kept."""
        latest: tuple[tuple[str, ...], Layout] | None = vars(self).get("latest")
        if latest is None or latest[0] != names:
            columns = np.array([self.column.get((name, False), -1) for name in names], np.int64)
            strangers = np.flatnonzero(columns < 0).tolist()
            sources = np.flatnonzero(columns >= 0) if strangers else slice(None)
            is_in_order = (columns == np.arange(len(names))).all()
            targets = slice(len(names)) if is_in_order else columns[sources]
            latest = vars(self)["latest"] = names, Layout(sources, targets, strangers)
        return latest[1]

    @property
    def width(self) -> int:
        """How many columns to provide: up to an eighth more, so that tables are seldom copied."""
        count = len(self.known)
        return count + -count % (1 << max(count.bit_length() - 4, 0))

    def admit(self, events: Events, position: int) -> list[Admission]:
        """Count the values of fields without a column, in events that begin at `position`."""
        totals, firsts = {}, []
        for field, total, cells in self._strangers(events):
            totals[field] = total
            firsts += [(row, field, value) for row, value in cells]
        admitted = []
        for row, field, value in sorted(firsts):
            candidates = self.texts if field[1] else self.numbers
            values = candidates.get(field[0], {})
            if field in self.column:
                continue
            if len(values) < RECURRENCES - 1:
                if values or len(self.numbers) + len(self.texts) < MAX_CANDIDATES:
                    candidates[field[0]] = values | {position + row: value}
                    totals[field] -= 1
            elif len(self.known) < self.room:
                self.column[field], totals[field] = len(self.known), 0
                self.known.append(field)
                vars(self).pop("latest", None)
                self.last_seen.append(position + row)
                admitted.append(Admission(field, row, values))
                candidates[field[0]] = {}  # A place set free would depend on the batch.
            else:
                self.is_crowded = True
        self.ignored += sum(totals.values())
        return admitted

    def knows(self, events: Events) -> bool:
        """Tell whether all of these events' values have a column, so `admit` has nothing to do."""
        if not (events.texts or self.layout(events.names).strangers):
            return True
        return not any(total for _, total, _ in self._strangers(events))

    def candidates_at(self, position: int) -> Iterator[tuple[Field, float | str]]:
        """Yield the values that one event had in the candidates."""
        for is_text, candidates in (False, self.numbers), (True, self.texts):
            for name, values in candidates.items():
                if position in values:
                    yield (name, is_text), values[position]

    def end_period(self, seen: int, had_values: NDArray[np.bool_]) -> list[int]:
        """Forget all candidates but a few texts. Return the columns whose fields are gone."""
        patience = GONE_IF_CROWDED if self.is_crowded else GONE
        texts = {name: at for name, at in self.texts.items() if at and seen - max(at) < GONE}
        self.texts = texts if len(texts) <= SPARSE_TEXTS else {}
        self.numbers, self.is_crowded = {}, False
        self.last_seen = np.where(had_values, seen, self.last_seen).astype(np.int64).tolist()
        return [column for column, last in enumerate(self.last_seen) if seen - last >= patience]

    def keep(self, columns: list[int]) -> None:
        self.known = [self.known[column] for column in columns]
        self.last_seen = [self.last_seen[column] for column in columns]
        vars(self).clear()

    def _strangers(
        self, events: Events
    ) -> Iterator[tuple[Field, int, list[tuple[int, float | str]]]]:
        """Yield each field without a column, how many values it has, and the first by row."""
        column = self.column
        for j in self.layout(events.names).strangers:
            rows = np.flatnonzero(np.isfinite(events.numbers[:, j]))
            first = rows[:RECURRENCES]
            cells = zip(first.tolist(), events.numbers[first, j].tolist(), strict=True)
            yield (events.names[j], False), len(rows), list(cells)
        for name, texts in events.texts.items():
            if (name, True) not in column:
                found = [(row, text) for row, text in enumerate(texts) if text is not None]
                some = islice(found, RECURRENCES)
                yield (name, True), len(found), [(row, _storable(text)) for row, text in some]


def _storable(text: str) -> str:
    return text[:MAX_TEXT].encode(errors="replace").decode()
