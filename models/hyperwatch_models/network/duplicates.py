"""Finds the flows that another router has already exported."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from hyperwatch_models.shapes import require
from hyperwatch_models.signals.state import Records, records
from hyperwatch_models.stream.kernel import Flags, bare_kernel

WAYS = 8
"""A flow can be in so many places, of which it takes the one that was filled longest ago."""
SKEW = 2.0
"""Seconds by which the routers' times of one flow may differ, if they agree on its size."""

EXPORT = records(
    flow="<i8",  # A hash of its addresses, ports, protocol and direction.
    began="<f8",
    duration="<f4",
    size="<f4",  # Bytes.
    exporter="<i8",  # A hash, or 0 if the record does not say.
)


@dataclass
class Exports:
    """The latest flows that were kept. Those of one set are newest first."""

    latest: Annotated[Records, EXPORT, "exports"]
    duplicates: int = 0

    @classmethod
    def empty(cls, sets: int) -> Self:
        return cls(np.zeros(sets * WAYS, EXPORT))

    def check(self) -> None:
        require(len(self.latest) > 0 and not len(self.latest) % WAYS, "a set of flows is cut short")

    def take(self, flows: Records) -> Flags:
        """Take in `EXPORT` records, and return which are duplicates."""
        is_duplicate = np.zeros(len(flows), np.bool_)
        _take(self.latest, flows, is_duplicate)
        self.duplicates += int(is_duplicate.sum())
        return is_duplicate


@bare_kernel
def _take(latest: Records, flows: Records, is_duplicate: Flags) -> None:
    """Routers cut a long flow at different times, so a record goes by where its middle falls."""
    for i in range(len(flows)):
        new = flows[i]
        if not new.exporter:
            continue
        first, middle = (new.flow >> 8) % (len(latest) // WAYS) * WAYS, new.began + new.duration / 2
        for place in range(first, first + WAYS):
            old = latest[place]
            if old.flow == new.flow and old.exporter != new.exporter and new.size <= 2 * old.size:
                skew = SKEW if old.size == new.size else 0.0
                is_duplicate[i] |= -skew <= middle - old.began <= old.duration + skew
        if not is_duplicate[i]:
            for place in range(first + WAYS - 1, first, -1):
                latest[place] = latest[place - 1]
            latest[first] = new
