"""A table of a fixed size for ever-new keys, such as hosts: a set-associative cache."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from hyperwatch_models.shapes import require
from hyperwatch_models.stream.kernel import Doubles, Ints, bare_kernel

WAYS = 8
"""A key may sit in this many places. When all are taken, the least established one leaves."""
ESTABLISHED = 64
"""Uses are counted up to this."""
USES, USED_AT = range(2)
"""The first two columns. The owner has the others."""

Arrays = tuple[Ints, Doubles, Ints]


@dataclass
class Table:
    codes: Annotated[Ints, "places"]
    cells: Annotated[Doubles, "places", "columns"]
    """A place with no uses is free."""
    evictions: Annotated[Ints, 1]
    """One count, in an array so that kernels can add to it."""

    @classmethod
    def empty(cls, places: int, columns: int) -> Self:
        places = -(-places // WAYS) * WAYS
        return cls(np.zeros(places, np.int64), np.zeros((places, columns)), np.zeros(1, np.int64))

    def __len__(self) -> int:
        return int(np.count_nonzero(self.cells[:, USES]))

    @property
    def arrays(self) -> Arrays:
        return self.codes, self.cells, self.evictions

    def check(self) -> None:
        require(len(self.codes) > 0 and len(self.codes) % WAYS == 0, "a table has a broken set")


@bare_kernel
def use(table: Arrays, bucket: int, code: int, position: int) -> int:
    """Count a use of `code` and return its place, which has one use if the code is new there.

    `bucket` is a hash of the code, and `position` counts events. Mutates the table, but leaves the
    owner's columns as they were.
    """
    codes, cells, evictions = table
    first = bucket % (len(codes) // WAYS) * WAYS
    for place in range(first, first + WAYS):
        if codes[place] == code:
            break
    else:
        lowest = np.inf
        for way in range(first, first + WAYS):
            # Uses per time of silence: a flood of one-off keys displaces only its own kind.
            standing = (cells[way, USES] - 0.99) / (position - cells[way, USED_AT] + 1)
            if standing < lowest:
                place, lowest = way, standing
        evictions[0] += cells[place, USES] > 0
        codes[place], cells[place, USES] = code, 0
    cells[place, USES] = min(cells[place, USES] + 1, ESTABLISHED)
    cells[place, USED_AT] = position
    return place
