"""From values in their own units to points, in which units and heavy tails do not matter."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints, bare_kernel, helper
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.rows import Rows
from hyperwatch_models.stream.texts import NO_TEXT, TextCounts

NUMBER, MISSING, CATEGORY, RARITY, CHANGE = range(5)
"""The kinds of column. Those of changes come last."""
MIN_VALUES = 16
"""A field with fewer numbers than this in the sample has no scale yet, and is left out."""
MAX_CATEGORIES = 6
MAX_MARKS = 512
"""Columns for the categories of all fields together."""
MIN_SHARE = 0.02
"""Of the sample, that a category or the missing state needs for a column of its own."""
MISSING_MARK = 0.15
"""Small, so that a gap is a state that verdicts can tell apart, but no alarm by itself."""
WIDTH = 6
"""Robust deviations in one encoded unit. Up to there the encoding is nearly linear."""
COARSEST = 4
"""A unit that is more times too large brings its column near the least spread of the evidence."""
TEXT_SIZE = 0.35
"""The size of a category's mark: about two deviations of a number."""
MARK_SPREAD = 0.4 * TEXT_SIZE
"""Noise that a column of marks or rarities is taken to have, however constant it is."""
RARITY_SIZE = MARK_SPREAD / 25
"""Times squared nats: once in 1,000 events is two such deviations out, once in 200,000 six."""
FARTHEST = 1e15
HUGE = 1e150
"""Statistics take larger numbers as this, so that their squares stay finite."""
_TILE = 64
"""So many rows stay in the cache while their columns are encoded."""


@dataclass
class Encoder:
    """One entry a column, and one table of the rarity of texts."""

    field: Ints
    kind: Ints
    centre: Doubles
    """The median of a number, the code of a category, or the commonest code for a rarity."""
    scale: Doubles
    """The unit of a number, or the rarity of a text that was never seen."""
    codes: Doubles
    """The sorted codes of the texts that were counted, field after field."""
    rarity: Floats
    starts: Ints
    """Where each field's part of `codes` begins."""

    @classmethod
    def fit(
        cls, sample: Rows, numbers: Ints, texts: Ints, autocorrelated: Ints, counted: TextCounts
    ) -> Self:
        """Make columns for these fields of each sort. `autocorrelated` are among the numbers."""
        fewest = MIN_SHARE * len(sample)
        levels = np.ascontiguousarray(sample.values[:, numbers].T)
        columns = _number_columns(NUMBER, numbers, levels)
        gaps = np.isnan(levels).sum(axis=1)
        columns += [(field, MISSING, 0, 1) for field in numbers[gaps >= fewest]]
        tables = [(np.empty(0), np.empty(0))] * sample.values.shape[1]
        for field in texts:
            seen = np.nan_to_num(sample.values[:, field], nan=NO_TEXT)
            codes, counts = np.unique(seen, return_counts=True)
            top = np.argsort(-counts, kind="stable")[
                : max(min(MAX_CATEGORIES, MAX_MARKS // len(texts)), 1)
            ]
            columns += [(field, CATEGORY, codes[i], 1) for i in top if counts[i] >= fewest]
            known, rarity, unseen = counted.rarity(field)
            tables[field] = known, RARITY_SIZE * rarity**2
            columns.append((field, RARITY, codes[top[0]], RARITY_SIZE * unseen**2))
        columns += _number_columns(
            CHANGE, autocorrelated, sample.changes[:, autocorrelated].T.astype(np.float64)
        )
        field, kind, centre, scale = np.array(columns, np.float64).reshape(-1, 4).T.copy()
        return cls(
            field.astype(np.int64),
            kind.astype(np.int64),
            centre,
            scale,
            np.concatenate([np.empty(0), *(codes for codes, _ in tables)]),
            np.concatenate([np.empty(0), *(rarity for _, rarity in tables)]).astype(np.float32),
            np.cumsum([0, *(len(codes) for codes, _ in tables)]),
        )

    @property
    def levels(self) -> int:
        """How many columns come before those of changes."""
        return bisect_left(self.kind, CHANGE)

    def encode(self, rows: Rows, index: Ints | None = None, run: Run = at_once) -> Floats:
        """Return points of shape (columns, events), which are NaN where a number is missing."""
        index = np.arange(len(rows)) if index is None else index
        points = np.empty((len(self.field), len(index)), np.float32)
        columns, levels = (self.field, self.kind, self.centre, self.scale), self.levels
        run(_encode_numbers, rows.values, rows.changes, index, points, *columns)
        if levels and self.kind[levels - 1] != NUMBER:
            run(_encode_marks, rows.values, index, points, *vars(self).values())
        return points

    def is_too_coarse(self, sample: Rows) -> bool:
        """Tell whether a number would now get a much finer unit, as a constant that now varies."""
        columns = np.flatnonzero(self.kind == NUMBER)
        table = np.ascontiguousarray(sample.values[:, self.field[columns]].T)
        units = _number_columns(NUMBER, columns, table)
        return any(COARSEST * unit < self.scale[int(column)] for column, _, _, unit in units)

    def decode(self, column: int, encoded: float) -> float:
        """Return the number, or the change, that would be encoded as this."""
        with np.errstate(over="ignore"):
            return float(self.centre[column] + self.scale[column] * np.sinh(encoded))


def quantiles(table: Doubles | Floats, shares: tuple[float, ...]) -> Doubles:
    """Return shape (shares, rows): each row's quantiles among its values that are not NaN."""
    if not table.size:
        return np.full((len(shares), len(table)), np.nan)
    ordered, last = table.copy(), np.full(len(table), table.shape[1] - 1)
    ordered.sort()  # In rows that are contiguous, which `np.sort` would not make them.
    if len(gappy := np.isnan(ordered[:, -1]).nonzero()[0]):  # NaN is sorted last.
        last[gappy] -= np.isnan(ordered[gappy, 1:]).sum(axis=1)
    places = np.rint(np.outer(shares, last)).astype(np.int64)
    return np.asarray(ordered[np.arange(len(table)), places], np.float64)


def _number_columns(kind: int, fields: Ints, table: Doubles) -> list[tuple[float, ...]]:
    """Centre each row of `table` on its median, in units of `WIDTH` robust deviations."""
    table = np.clip(table, -HUGE, HUGE)
    least, low, lower, median, upper, high, most = quantiles(
        table, (0.004, 0.02, 0.16, 0.5, 0.84, 0.98, 0.996)
    )
    scale = np.maximum(upper - lower, (high - low) / 2)
    rounding = 1e-13 * np.abs(median)
    # A field that mostly has one value, such as a status bit, gets the size of a category's mark.
    scale = np.where(upper - lower > rounding, scale, most - least)
    # A constant has no spread to go by: its own size, or one unit, stands in.
    scale = np.where(scale > rounding, scale, np.where(median != 0, np.abs(median), 1) / 3)
    scale = np.maximum(scale * WIDTH / 2, 1 / HUGE)
    enough: Flags = (~np.isnan(table)).sum(axis=1) >= MIN_VALUES
    return [(fields[i], kind, median[i], scale[i]) for i in np.flatnonzero(enough)]


@bare_kernel
def _encode_numbers(
    values: Doubles,
    changes: Floats,
    index: Ints,
    points: Floats,
    field: Ints,
    kind: Ints,
    centre: Doubles,
    scale: Doubles,
) -> None:
    for first in range(0, len(index), _TILE):
        start, stop = np.uint64(first), np.uint64(min(first + _TILE, len(index)))
        for c in range(len(field)):
            j, middle, unit = np.uint64(field[c]), centre[c], 1 / scale[c]
            if kind[c] == NUMBER:
                for i in range(start, stop):
                    points[c, i] = (values[np.uint64(index[i]), j] - middle) * unit
            elif kind[c] == CHANGE:
                for i in range(start, stop):
                    points[c, i] = (changes[np.uint64(index[i]), j] - middle) * unit
    for c in range(len(field)):
        if kind[c] == NUMBER or kind[c] == CHANGE:
            _asinh(points[c])


@bare_kernel
def _encode_marks(
    values: Doubles,
    index: Ints,
    points: Floats,
    field: Ints,
    kind: Ints,
    centre: Doubles,
    scale: Doubles,
    codes: Doubles,
    rarity: Floats,
    starts: Ints,
) -> None:
    for first in range(0, len(index), _TILE):
        for c in range(len(field)):
            if kind[c] == NUMBER or kind[c] == CHANGE:
                continue
            j, sort = field[c], kind[c]
            for i in range(first, min(first + _TILE, len(index))):
                value = values[index[i], j]
                code = NO_TEXT if np.isnan(value) else value
                if sort == MISSING:
                    points[c, i] = MISSING_MARK * np.isnan(value)
                elif sort == CATEGORY:
                    points[c, i] = TEXT_SIZE * (code == centre[c])
                else:
                    found = _look_up(code, codes, starts[j], starts[j + 1])
                    points[c, i] = scale[c] if found < 0 else rarity[found]


@helper
def _look_up(code: float, codes: Doubles, low: int, high: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if codes[middle] == code:
            return middle
        low, high = (middle + 1, high) if codes[middle] < code else (low, middle)
    return -1


@helper
def _asinh(x: Floats) -> None:
    """Replace `x` by its asinh, to 1e-5. The library's cannot use vector instructions."""
    one, farthest = np.float32(1), np.float32(FARTHEST)
    for i in range(len(x)):
        size = abs(x[i]) if abs(x[i]) < farthest else farthest
        bits = np.float32(size + np.sqrt(size * size + one)).view(np.int32)
        mantissa = np.int32(bits & 0x7FFFFF | 0x3F800000).view(np.float32)
        t = (mantissa - one) / (mantissa + one)  # log(mantissa) is 2 atanh(t)
        u = t * t
        series = np.float32(2 / 5) + u * (np.float32(2 / 7) + u * np.float32(2 / 9))
        log = t * (np.float32(2) + u * (np.float32(2 / 3) + u * series))
        log += np.float32(np.int32((bits >> 23) - 127)) * np.float32(np.log(2))
        x[i] = log if x[i] >= 0 else -log if x[i] < 0 else x[i]
