"""Hashes by which the events of different files are compared. They hold within one process."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.events import ENDS_ROW, Events
from hyperwatch_connectors.files.order import FILE_ROW

Codes = NDArray[np.uint64]


def mixed(values: NDArray[Any]) -> Codes:
    """SplitMix64's last step, on any array of 64-bit values."""
    codes = values.view(np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        codes = (codes ^ codes >> np.uint64(shift)) * np.uint64(factor)
    return codes ^ codes >> np.uint64(31)


def digests(events: Events) -> Codes:
    """Of all that each event holds but its time. The order of fields and empty ones add nothing."""
    names = np.array(list(map(hash, events.names)), np.int64)
    cells = mixed((events.numbers + 0.0).view(np.int64) ^ names)  # -0 becomes 0.
    total: Codes = cells.sum(axis=1, where=~np.isnan(events.numbers))
    columns = {**events.texts, **events.ids, "": events.entities or (), " ": events.kinds or ()}
    for name, column in columns.items():
        if name not in (FILE_ROW, ENDS_ROW) and any(column):
            codes = np.fromiter(map(hash, column), np.int64, len(events))
            total += mixed(codes ^ hash((name,))) * ((codes != hash(None)) & (codes != hash("")))
    return total
