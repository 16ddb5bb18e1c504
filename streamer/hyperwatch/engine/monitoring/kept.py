"""Rows of machines as they are kept for verdicts and trends, in columns."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.types import Example, Signature
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.tables import coded
from hyperwatch_models import shapes
from hyperwatch_models.stream.kernel import Doubles, Floats, Ints

ROW_BYTES, CELL_BYTES, TEXT_BYTES = 300, 20, 200

_Value = TypeVar("_Value")


class Layout(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What the rows of one machine have in common."""

    kind: str
    entity: str
    names: tuple[str, ...]


@dataclass
class Kept:
    """Consecutive rows, each with a cell for each name of its layout."""

    keys: Annotated[Ints, "rows"]
    times_ns: Annotated[Ints, "rows"]
    layout_of: Annotated[Ints, "rows"]
    values: Annotated[Doubles, "cells"]
    deviations: Annotated[Floats, "cells"]
    bands: Annotated[Floats, "cells", 2]
    """As in `Judged`."""
    layouts: list[Layout]
    texts: dict[int, dict[str, str]]
    """By row. They include the mode."""
    signatures: dict[int, list[Signature]]

    def __len__(self) -> int:
        return len(self.keys)

    def check(self) -> None:
        is_known = (self.layout_of >= 0) & (self.layout_of < len(self.layouts))
        shapes.require(is_known, "a recent row has no layout")
        fits = self.starts[-1] == len(self.values)
        shapes.require(fits, "the recent rows do not fit their values")
        rows = [*self.texts, *self.signatures]
        shapes.require([0 <= row < len(self) for row in rows], "a recent row is missing")

    @cached_property
    def starts(self) -> Ints:
        """Each row's first cell, and then the number of cells."""
        widths = np.array([len(layout.names) for layout in self.layouts], np.int64)
        return _sums(widths[self.layout_of])

    @cached_property
    def spent(self) -> Ints:
        """The bytes that are charged before each row, and then for all."""
        sizes = ROW_BYTES + CELL_BYTES * np.diff(self.starts)
        texts = (own.values() for own in self.texts.values())
        sizes[list(self.texts)] += np.fromiter(
            (TEXT_BYTES * len(own) + sum(map(len, own)) for own in texts), np.int64
        )
        for row, signatures in self.signatures.items():
            sizes[row] += ROW_BYTES * len(signatures)
        return _sums(sizes)

    @cached_property
    def by_entity(self) -> dict[str, list[int]]:
        """The rows of each."""
        rows = defaultdict(list)
        for row, index in enumerate(self.layout_of.tolist()):
            rows[self.layouts[index].entity].append(row)
        return rows

    def layout(self, row: int) -> Layout:
        layout: Layout = self.layouts[self.layout_of.item(row)]
        return layout

    def row_of(self, key: int) -> int | None:
        rows = np.flatnonzero(self.keys == key)
        return int(rows[-1]) if len(rows) else None

    def example(self, row: int) -> Example:
        """Return a row as a verdict stores it."""
        numbers, deviations, layout = {}, {}, self.layout(row)
        own = slice(self.starts[row], self.starts[row + 1])
        cells = self.values[own].tolist(), self.deviations[own].tolist()
        for name, value, deviation in zip(layout.names, *cells, strict=True):
            if not math.isnan(value):
                deviations[name.removesuffix(TEXT)] = float(f"{deviation:.4g}")
                if not name.endswith(TEXT):
                    numbers[name] = value
        texts, signatures = dict(self.texts.get(row, {})), list(self.signatures.get(row, ()))
        return Example(layout.entity, numbers, texts, {}, {}, deviations, layout.kind, signatures)

    def events(self) -> Events:
        """Return the rows as `Fleet.describe` made them."""
        layouts = [self.layout(row) for row in range(len(self))]
        names = sorted({name for layout in set(layouts) for name in layout.names})
        columns = {name: column for column, name in enumerate(names)}
        numbers = np.full((len(self), len(names)), np.nan)
        rows = np.arange(len(self)).repeat(np.diff(self.starts))
        numbers[rows, [columns[name] for each in layouts for name in each.names]] = self.values
        by_row = [self.texts.get(row, {}) for row in range(len(self))]
        texts = {name: [own.get(name) for own in by_row] for name in {MODE}.union(*by_row)}
        entities, kinds = [each.entity for each in layouts], [each.kind for each in layouts]
        modes = {MODE: texts.pop(MODE)}
        return Events(
            self.keys, self.times_ns, tuple(names), numbers, texts, entities, None, kinds, modes
        )

    def part(self, start: int, stop: int) -> "Kept":
        """Return a copy of some rows."""
        rows = range(start, min(stop, len(self)))
        cells = slice(self.starts[rows.start], self.starts[rows.stop])
        used, layout_of = coded(self.layout_of[start:stop].tolist())
        return Kept(
            self.keys[start:stop].copy(),
            self.times_ns[start:stop].copy(),
            layout_of,
            self.values[cells].copy(),
            self.deviations[cells].copy(),
            self.bands[cells].copy(),
            [self.layouts[index] for index in used],
            _of_rows(self.texts, rows),
            _of_rows(self.signatures, rows),
        )

    @classmethod
    def blank(cls) -> "Kept":
        none, cells = np.empty(0, np.int64), np.empty((0, 2), np.float32)
        return cls(none, none, none, np.empty(0), cells[:, 0], cells, [], {}, {})


def joined(parts: Sequence[Kept]) -> Kept:
    """Return the rows of all, with each layout once."""
    layouts, codes = coded([layout for part in parts for layout in part.layouts])
    layout_of, rows = [], 0
    texts: dict[int, dict[str, str]] = {}
    signatures: dict[int, list[Signature]] = {}
    for part in parts:
        layout_of.append(codes[part.layout_of])
        texts |= {rows + row: own for row, own in part.texts.items()}
        signatures |= {rows + row: own for row, own in part.signatures.items()}
        codes, rows = codes[len(part.layouts) :], rows + len(part)
    return Kept(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.times_ns for part in parts]),
        np.concatenate(layout_of),
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.deviations for part in parts]),
        np.concatenate([part.bands for part in parts]),
        layouts,
        texts,
        signatures,
    )


def _sums(sizes: Ints) -> Ints:
    sums = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=sums[1:])
    return sums


def _of_rows(by_row: Mapping[int, _Value], rows: range) -> dict[int, _Value]:
    return {row - rows.start: by_row[row] for row in rows if row in by_row} if by_row else {}
