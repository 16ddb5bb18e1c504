"""The latest rows, on which a verdict can still be given by id or by time, and trends drawn."""

import logging
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator

import numpy as np

from hyperwatch.engine.monitoring.kept import Kept, joined
from hyperwatch.engine.past import REACH
from hyperwatch.engine.types import Example
from hyperwatch_models.stream.kernel import Ints

log = logging.getLogger(__name__)

FULL = 0.9
"""From this share of the budget on, it shortens the horizon. A slow feed may never get there."""
_BLOCK_BYTES = 1 << 20
"""Small batches are joined up to this size."""


class Recent:
    """Holds `horizon` rows, or as many as fit in `budget` bytes.

    They lie in blocks. The oldest may begin with rows that are gone, and so count for nothing.
    """

    def __init__(self, horizon: int, budget: int, source: str) -> None:
        self._source, self._has_warned = source, False
        self._horizon, self._budget = horizon, budget
        self._blocks: deque[Kept] = deque()
        self._rows = self._bytes = 0
        """Of all blocks, with the rows that are gone."""
        self._gone = 0
        """How many of the oldest rows are gone."""
        self.latest = Kept.blank()
        """The latest batch. The rows that it has pushed out stay in their blocks until the next."""
        self.used = 0
        self.horizon = horizon
        """How many rows it can hold now."""

    def extend(self, batch: Kept) -> None:
        """Add the newest rows, and let go of those that they push out."""
        self._drop_gone_blocks()
        self.latest = batch
        if len(batch):
            self._append(batch)
        self._gone = self._gone_before(len(batch))
        self._note_room()

    def rows_of(self, entity: str, after: int, last: int) -> list[tuple[Kept, int]]:
        """Return an entity's rows after one key, as they were held when `last` was the newest."""
        gone = self._gone_before(int(self.latest.keys.searchsorted(last, "right")))
        found: list[tuple[Kept, int]] = []
        start = self._rows
        for block in reversed(self._blocks):
            start -= len(block)
            rows = block.by_entity.get(entity, [])
            for row in reversed(rows[bisect_left(rows, gone - start) :]):
                if (key := block.keys.item(row)) <= after or len(found) == REACH:
                    return found[::-1]
                if key <= last:
                    found.append((block, row))
            if block.keys.item(0) <= after:
                break
        return found[::-1]

    def example(self, key: int) -> Example | None:
        """Return a row that is held, or one of the latest batch."""
        if (row := self.latest.row_of(key)) is not None:
            return self.latest.example(row)
        for block, first in reversed(list(self._firsts(self._gone))):
            if (row := block.row_of(key)) is not None and row >= first:
                return block.example(row)
        return None

    def keys_between(self, entity: str, start_ns: int, end_ns: int) -> Ints:
        """If there were excursions, return only the rows in which each was first and largest."""
        own, sizes = [], defaultdict(list)
        for block, first in self._firsts(self._gone):
            for row in block.by_entity.get(entity, ()):
                if row >= first and start_ns <= block.times_ns.item(row) <= end_ns:
                    own.append(key := block.keys.item(row))
                    for each in block.signatures.get(row, ()):
                        sizes[each.subject, each.direction, each.finding].append((each.size, key))
        keys = {key for some in sizes.values() for _, key in (some[0], max(some))}
        return np.array(sorted(keys or own), np.int64)

    def state(self) -> Kept:
        """Return the rows that are held, in a form that does not depend on the batches."""
        return joined([Kept.blank(), *self._blocks]).part(self._gone, self._rows)

    def _drop_gone_blocks(self) -> None:
        while self._blocks and len(self._blocks[0]) <= self._gone:
            old = self._blocks.popleft()
            self._rows, self._gone = self._rows - len(old), self._gone - len(old)
            self._bytes -= _size(old)

    def _append(self, block: Kept) -> None:
        """A block takes in the one before unless that is much larger, so rows are seldom copied."""
        blocks = self._blocks
        self._rows, self._bytes = self._rows + len(block), self._bytes + _size(block)
        while blocks and _size(blocks[-1]) <= min(2 * _size(block), _BLOCK_BYTES - _size(block)):
            block = joined([blocks.pop(), block])
        blocks.append(block)

    def _note_room(self) -> None:
        """Bring `used` and `horizon` up to date."""
        self.used, self.horizon = self._bytes, self._horizon
        for block, first in self._firsts(self._gone):
            self.used -= int(block.spent[first])
            if first < len(block):
                break
        if self.used > FULL * self._budget:
            held = self._rows - self._gone
            self.horizon = min(self._horizon, self._budget * held // self.used)
        if self.horizon < self._horizon and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: verdicts can name only about the last %s rows; raise model.memory_mb, or "
                "lower model.horizon",
                *(self._source, f"{self.horizon:,}"),
            )

    def _gone_before(self, row: int) -> int:
        """Return how many rows of the blocks were gone before one of the latest batch came."""
        later = self.latest.spent[row:]
        excess, passed = self._bytes - int(later[-1] - later[0]) - self._budget, 0
        for block in self._blocks:
            if excess <= _size(block):
                passed += int(block.spent.searchsorted(excess))
                break
            excess, passed = excess - _size(block), passed + len(block)
        return max(passed, self._rows - (len(later) - 1) - self._horizon)

    def _firsts(self, gone: int) -> Iterator[tuple[Kept, int]]:
        """Yield each block, with how many of its rows are among the oldest so many."""
        for block in self._blocks:
            yield block, (first := min(gone, len(block)))
            gone -= first


def _size(block: Kept) -> int:
    size: int = block.spent.item(-1)
    return size
