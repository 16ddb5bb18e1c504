"""Events in columns: what every reader returns and the pipeline takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

NO_TIME = np.iinfo(np.int64).min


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

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice) -> "Events":
        return Events(
            self.keys[rows],
            self.times[rows],
            self.names,
            self.numbers[rows],
            {name: column[rows] for name, column in self.texts.items()},
            None if self.entities is None else self.entities[rows],
        )
