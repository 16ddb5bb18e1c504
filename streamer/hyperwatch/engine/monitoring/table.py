"""A batch of machines' rows, from which each baseline takes the columns of its own tags."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, repeat

import numpy as np

from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch_connectors.events import Events
from hyperwatch_models.stream.kernel import Doubles, Ints


class Table:
    def __init__(self, events: Events) -> None:
        count, self.keys = len(events), events.keys
        self.stamps = events.stamps_or_times
        self.entities = events.entities or [""] * count
        self.kinds = events.kinds or [""] * count
        self.modes = [mode or "" for mode in events.ids[MODE]]
        self.texts: dict[int, dict[str, str]] = defaultdict(dict)
        """By row, where it has any."""
        names = [*events.names, *(name + TEXT for name in sorted(events.texts))]
        self.values = np.full((count, len(names)), np.nan)
        """A text's column is there to be filled with its rarity."""
        self.values[:, : len(events.names)] = events.numbers
        for column, (name, texts) in enumerate(sorted(events.texts.items()), len(events.names)):
            rows = [row for row, text in enumerate(texts) if text is not None]
            self.values[rows, column] = 0.0
            for row in rows:
                self.texts[row][name] = texts[row] or ""
        self.tags = _present(names, self.values)
        """Of each row. Those that hold texts are named as their columns are."""
        self.columns = {name: column for column, name in enumerate(names)}

    def numbers(self, rows: Ints, names: Sequence[str]) -> Doubles:
        """Return the shape (rows, names), with NaN where a row has no number of that name."""
        columns = places_of(names, self.columns)
        if not self.columns:
            return np.full((len(rows), len(names)), np.nan)
        return np.where(columns < 0, np.nan, self.values.take(rows, 0).take(columns, 1))

    def texts_and_modes(self) -> dict[int, dict[str, str]]:
        """Return them by row, where it has any."""
        shared = {mode: {MODE: mode} for mode in set(self.modes) if mode}
        found = {row: shared[mode] for row, mode in enumerate(self.modes if shared else ()) if mode}
        return found | {row: texts | found.get(row, {}) for row, texts in self.texts.items()}


def places_of(names: Sequence[str], places: Mapping[str, int]) -> Ints:
    """Return the place of each name, or -1."""
    return np.fromiter(map(places.get, names, repeat(-1)), np.int64, len(names))


def _present(names: Sequence[str], values: Doubles) -> list[frozenset[str]]:
    """Return the names of each row's values. Few rows differ in that."""
    if not names:
        return [frozenset()] * len(values)
    patterns: list[bytes] = (~np.isnan(values)).view(f"V{len(names)}").ravel().tolist()
    found = {pattern: frozenset(compress(names, pattern)) for pattern in set(patterns)}
    return list(map(found.__getitem__, patterns))
