"""Events in columns: what every reader returns and the pipeline takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_TIME = np.iinfo(np.int64).min
RECORD = "record"
"""The id that tells a feed's further types of record, such as "dns". Its own records have none."""
CONTINUES = "flow.continues"
"""An id that a flow has if it does not show its connection's start, so that it may be a piece."""
ENDS_ROW = "ends row"
"""The id that marks a machine's last reading, in a message that holds several of them."""
QUALITY = ".quality"
"""Follows a tag's name in that of the text which says why its reading is not to be trusted."""
ABSENT = "absent"
"""As such a text: the tag no longer has a value, and that is no fault."""

_INDEX_BITS = 16
MAX_EVENTS_A_MESSAGE = 1 << _INDEX_BITS


def event_key(position: int, index: int = 0) -> int:
    """The key of event `index` of the message at a Kafka offset, or of a file's 0-based data row.

    Keys rise in the order of reading.
    """
    if not (0 <= position < 1 << (63 - _INDEX_BITS) and 0 <= index < 1 << _INDEX_BITS):
        raise ValueError(f"no event can have position {position} and index {index}")
    return position << _INDEX_BITS | index


def event_keys(positions: Sequence[int] | NDArray[np.int64]) -> NDArray[np.int64]:
    """`event_key` of many positions that hold one event each."""
    return np.asarray(positions, dtype=np.int64) << _INDEX_BITS


def key_positions(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """The position of each of many keys."""
    return keys >> _INDEX_BITS


def split_key(key: int) -> tuple[int, int]:
    """The position and index from which `event_key` made this key."""
    return divmod(int(key), 1 << _INDEX_BITS)


@dataclass(frozen=True)
class Events:
    """A run of events, in the order in which they were read.

    A value is a number or a text by itself, whatever its neighbours are, so one name may stand in
    both `names` and `texts`. That keeps results independent of where batches begin and end.
    """

    keys: NDArray[np.int64]
    """What identifies each event within its source."""
    times: NDArray[np.int64]
    """Nanoseconds since the epoch, or `NO_TIME`."""
    names: tuple[str, ...]
    """The fields in the columns of `numbers`."""
    numbers: NDArray[np.float64]
    """Shape (events, fields). NaN where an event has no number."""
    texts: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """None where an event has no text."""
    entities: Sequence[str] | None = None
    """The host or machine of each event. Without it, all belong to one default entity."""
    stamps: NDArray[np.int64] | None = None
    """The time to put on alerts: the event's own, else the broker's or the time of reading."""
    kinds: Sequence[str] | None = None
    """The measurement or record type of each event."""
    ids: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """Texts that are never features, such as a peer's address or a flow's id."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def seconds(self) -> NDArray[np.float64]:
        """`times` in seconds, and NaN for an event that has none."""
        return np.where(self.times == NO_TIME, np.nan, self.times / 1e9)

    @property
    def stamps_or_times(self) -> NDArray[np.int64]:
        return self.times if self.stamps is None else self.stamps

    def __getitem__(self, rows: slice) -> "Events":
        return self._select(rows, lambda column: column[rows])

    def take(self, rows: Sequence[int] | NDArray[np.integer[Any]]) -> "Events":
        """The events at these row numbers."""
        chosen = np.asarray(rows, dtype=np.intp)
        listed = chosen.tolist()
        return self._select(chosen, lambda column: [column[row] for row in listed])

    def without_gaps(self) -> "Events":
        """The same events, less the fields in which none has a value."""
        kept = np.flatnonzero(~np.isnan(self.numbers).all(axis=0))
        texts = {n: column for n, column in self.texts.items() if set(column) != {None}}
        names = tuple(self.names[j] for j in kept.tolist())
        return replace(self, names=names, numbers=self.numbers[:, kept], texts=texts)

    def _select(
        self, rows: slice | NDArray[np.intp], pick: Callable[[Sequence[Any]], Sequence[Any]]
    ) -> "Events":
        return Events(
            self.keys[rows],
            self.times[rows],
            self.names,
            self.numbers[rows],
            {name: pick(column) for name, column in self.texts.items()},
            None if self.entities is None else pick(self.entities),
            None if self.stamps is None else self.stamps[rows],
            None if self.kinds is None else pick(self.kinds),
            {name: pick(column) for name, column in self.ids.items()},
        )


def joined(runs: Sequence[Events]) -> Events:
    """One run after another, with the fields of all."""
    places = {name: n for n, name in enumerate(dict.fromkeys(n for r in runs for n in r.names))}
    numbers, row = np.full((sum(map(len, runs)), len(places)), np.nan), 0
    for run in runs:
        numbers[row : (row := row + len(run)), [places[name] for name in run.names]] = run.numbers

    def labels(columns: list[Sequence[str] | None]) -> list[str] | None:
        filled = (column or [""] * len(run) for column, run in zip(columns, runs, strict=True))
        return list(chain.from_iterable(filled)) if any(columns) else None

    def texts(tables: list[Mapping[str, Sequence[str | None]]]) -> dict[str, list[str | None]]:
        columns: dict[str, list[str | None]] = {name: [] for table in tables for name in table}
        for table, run in zip(tables, runs, strict=True):
            for name, column in columns.items():
                column += table.get(name) or [None] * len(run)
        return columns

    return Events(
        np.concatenate([run.keys for run in runs]),
        np.concatenate([run.times for run in runs]),
        tuple(places),
        numbers,
        texts([run.texts for run in runs]),
        labels([run.entities for run in runs]),
        np.concatenate([run.stamps_or_times for run in runs]),
        labels([run.kinds for run in runs]),
        texts([run.ids for run in runs]),
    )
