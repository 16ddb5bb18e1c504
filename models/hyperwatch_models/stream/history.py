"""The facts: all that the model keeps of events and verdicts. Every fit is made from them."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from hyperwatch_models.shapes import require
from hyperwatch_models.stream import memory
from hyperwatch_models.stream.encoding import HUGE, quantiles
from hyperwatch_models.stream.entities import Entities
from hyperwatch_models.stream.evidence import EVIDENCE, SIMILARITY, by_name
from hyperwatch_models.stream.kernel import Flags, Ints
from hyperwatch_models.stream.labelled import LabelledExamples
from hyperwatch_models.stream.memory import NormalMemory, sustained
from hyperwatch_models.stream.rows import UNUSED, Ring, Rows, selected
from hyperwatch_models.stream.texts import TextCounts

SUSPECTS = 2000
ENTITIES = 4096
FIELD_WARM_UP = 500
"""Events from a field's first value until it may be used."""
AUTOCORRELATED = 0.5
"""The correlation with its last value from which a field follows its own past."""
_BLOCK = 100
NEVER = np.iinfo(np.int64).max


@dataclass
class History:
    is_text: Annotated[Flags, "fields"]
    first_seen: Annotated[Ints, "fields"]
    active: Annotated[Flags, "fields"]
    recent: Ring
    """The horizon, whose latest events are the window."""
    suspects: Ring
    """The latest events with a notable probability, for verdicts that come late."""
    memory: NormalMemory
    labelled: LabelledExamples
    entities: Entities
    texts: TextCounts
    evidence_names: tuple[str, ...] = EVIDENCE
    threshold: float = 0.0
    """The anomaly score at which alerts begin, as it has moved from refit to refit."""
    fitted_at: int = 0
    """How many events the latest fit knew. 0 in warm-up."""
    in_alarm: int = 0
    """For how many events most of the stream has been under sustained, unconfirmed suspicion."""
    is_stale: bool = False
    """Whether events or fields have gone that the fit still knows."""

    @classmethod
    def empty(cls, horizon: int) -> Self:
        def no_rows() -> Rows:
            return Rows.blank(0, 0, len(EVIDENCE))

        return cls(
            np.zeros(0, np.bool_),
            np.zeros(0, np.int64),
            np.zeros(0, np.bool_),
            Ring(no_rows(), horizon),
            Ring(no_rows(), SUSPECTS),
            NormalMemory(no_rows()),
            LabelledExamples.empty(no_rows()),
            Entities.empty(1, 0),
            TextCounts.empty(),
        )

    @property
    def tables(self) -> tuple[Rows, ...]:
        return self.recent.filled, self.suspects.filled, self.memory.rows, self.labelled.rows

    def blank(self, count: int) -> Rows:
        """Return rows of the right width."""
        return Rows.blank(count, len(self.is_text), len(EVIDENCE))

    def select(self, columns: Ints) -> None:
        """Keep these fields, some of which may be `NEW`."""
        self.recent, self.suspects = self.recent.trimmed(), self.suspects.trimmed()
        for part in self.recent.rows, self.suspects.rows, self.memory.rows, self.labelled:
            part.select(columns)
        self.entities.select(columns)
        self.texts.select(columns)
        self.is_text = selected(self.is_text, columns, False)
        self.active = selected(self.active, columns, False)
        self.first_seen = selected(self.first_seen, columns, NEVER)

    def bytes_a_field(self, horizon: int) -> int:
        """Return what each field takes, were `horizon` the limit of the recent events."""
        others = 16 * len(self.labelled.rows) + 8 * len(self.entities.average)
        return 12 * self._events(horizon) + others

    def nbytes(self, horizon: int) -> int:
        """Return about how much memory it takes, were `horizon` the limit of the recent events."""
        fixed = (4 * len(EVIDENCE) + 32) * self._events(horizon) + self.entities.table.cells.nbytes
        return fixed + len(self.is_text) * self.bytes_a_field(horizon) + 24 * len(self.texts.code)

    def _events(self, horizon: int) -> int:
        seen = self.recent.count  # The memory grows in steps, and the next one is counted early.
        remembered = min(2 * seen, seen + memory.FEWEST, memory.CAPACITY)
        others = self.suspects.held + remembered + len(self.labelled.rows)
        return min(seen, horizon) + others

    def stored(self) -> Self:
        """Return a view of all that is to be saved."""
        return replace(self, recent=self.recent.trimmed(), suspects=self.suspects.trimmed())

    def check(self) -> None:
        for rows in self.tables:
            require(rows.evidence.shape[1] == len(self.evidence_names), "evidence lacks its names")
        require(self.suspects.limit == SUSPECTS, "the suspects have the wrong limit")
        require(0 <= self.fitted_at <= self.recent.count, "the fit is ahead of the events")
        positions = self.recent.rows.position[self.recent.latest(self.recent.held)]
        expected = np.arange(self.recent.count - self.recent.held, self.recent.count)
        require(positions == expected, "the recent events are out of order")
        if self.fitted_at:
            fewest = min(self.recent.held, len(self.memory.rows.used()))
            require(fewest >= memory.FEWEST and self.threshold > 0, "too few events are held")
        else:
            require(self.recent.held == self.recent.count, "events of the warm-up are missing")

    def align(self) -> None:
        """Put evidence that another release stored in the order of this one."""
        if self.evidence_names != EVIDENCE:
            for rows in self.recent.rows, self.suspects.rows, self.memory.rows, self.labelled.rows:
                columns = dict(zip(self.evidence_names, rows.evidence.T, strict=True))
                rows.evidence = by_name(columns, len(rows))
        self.evidence_names = EVIDENCE

    @property
    def span(self) -> float:
        """About how many events the memory stands for, which leaves out those of long faults."""
        rows = self.memory.rows
        blocks = np.sort(rows.position[rows.used()] // _BLOCK)  # Far quicker than `np.unique`.
        covered = _BLOCK * int(np.count_nonzero(np.diff(blocks, prepend=-1)))
        return min(covered, 2 * memory.CAPACITY / memory.RATE)

    def find(self, key: int) -> Rows | None:
        """Return the newest event with this key."""
        return self.recent.find(key) or self.suspects.find(key)

    def count_alarms(self, fresh: int) -> None:
        """Bring `in_alarm` up to date with the `fresh` latest events."""
        evidence = self.recent.rows.evidence[self.recent.latest(fresh)]
        is_unexplained = sustained(evidence) & (evidence[:, SIMILARITY] < memory.ALIKE)
        self.in_alarm = self.in_alarm + fresh if is_unexplained.mean() > 0.5 else 0

    def count_texts(self, fresh: int) -> None:
        """Count the texts of the `fresh` latest events."""
        if not self.is_text.any():
            return
        places, texts = self.recent.latest(fresh), np.flatnonzero(self.is_text)
        is_sustained = sustained(self.recent.rows.evidence[places])
        self.texts.add(texts, self.recent.rows.values[np.ix_(places[~is_sustained], texts)])

    def end_warm_up(self) -> None:
        """Follow the events so far, knowing all of them, and make them the memory."""
        rows = self.recent.filled
        self.entities = Entities.empty(ENTITIES, len(self.is_text))
        places, new = self.entities.place(rows)
        self.count_texts(len(rows))
        self.memory = NormalMemory(rows)
        self.bound_averages(np.arange(len(rows)))
        self.entities.follow(rows, places, new)
        self.memory = NormalMemory(rows[np.arange(len(rows))])

    def bound_averages(self, sample: Ints) -> None:
        """Keep values out of the slow averages if they lie a whole range beyond the usual one."""
        values = np.clip(self.memory.rows.values[sample].T, -HUGE, HUGE)
        low, high = quantiles(values, (0.005, 0.995))
        self.entities.bounds = np.array([2 * low - high, 2 * high - low])

    def activate_fields(self, fresh: int, random: np.random.Generator) -> bool:
        """Bring in the fields that have warmed up, given `fresh` events since the last call.

        Older events of the memory borrow such a field from recent ones, or its mere presence
        would look odd, and verdicts that have it are taken up again. Returns whether there
        was any.
        """
        recent, remembered, seen = self.recent.rows, self.memory.rows, self.recent.count
        unseen, latest = np.flatnonzero(self.first_seen == NEVER), self.recent.latest(fresh)
        present = ~np.isnan(recent.values[latest[:, None], unseen])
        arrived = present.any(axis=0)
        self.first_seen[unseen[arrived]] = seen - len(latest) + present.argmax(axis=0)[arrived]
        ready = np.flatnonzero(~self.active & (self.first_seen <= seen - FIELD_WARM_UP))
        if not len(ready):
            return False
        self.active[ready] = True
        for since in np.unique(self.first_seen[ready]):
            older = np.flatnonzero((remembered.position != UNUSED) & (remembered.position < since))
            donors = random.choice(self.recent.latest(seen - since), len(older))
            fields = ready[self.first_seen[ready] == since]
            into, out_of = np.ix_(older, fields), np.ix_(donors, fields)
            remembered.values[into] = recent.values[out_of]
            remembered.changes[into] = recent.changes[out_of]
        examples = self.labelled.rows
        has_any = ~np.isnan(examples.values[:, ready]).all(axis=1)
        self.labelled.changed |= has_any & (examples.position != UNUSED)
        return True

    def autocorrelated(self, numbers: Ints) -> Ints:
        """Return those of these fields that follow their own past, entity by entity."""
        rows, places = self.recent.rows, self.recent.latest(1000)
        places = places[np.argsort(rows.entity[places], kind="stable")]
        values = np.clip(rows.values[places].T[numbers], -HUGE, HUGE)
        low, median, high = quantiles(values, (0.02, 0.5, 0.98))[..., None]
        x = np.clip(values, low, high) - median
        x[np.isnan(x)] = 0
        # Entities that merely differ from each other are no time series.
        _, starts, sizes = np.unique(rows.entity[places], return_index=True, return_counts=True)
        if len(numbers):
            x -= np.repeat(np.add.reduceat(x, starts, axis=1) / sizes, sizes, axis=1)
        follows: Flags = (x[:, 1:] * x[:, :-1]).sum(axis=1) > AUTOCORRELATED * (x * x).sum(axis=1)
        return numbers[follows]
