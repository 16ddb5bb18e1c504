"""What `monitor.judge` is given and what it fills in, for the rows of many machines at once."""

from typing import NamedTuple, Self

import numpy as np

from hyperwatch_models.signals.row import NOW
from hyperwatch_models.signals.state import COUNT, Records, records
from hyperwatch_models.stream.kernel import Doubles, Flags, Floats, Ints

READING = records(
    row="<i8",
    tag="<i8",
    score="<f8",  # The log odds of an incident.
    observed="<f8",
    usual="<f8",
    deviation="<f8",  # Their difference, in thirds of the tag's usual reach from its short average.
    size="<f8",  # That difference in the tag's own units, without its sign.
    ordinary="<f8",  # The largest size that is within the tag's usual range.
    shape="<i8",
    stands="|b1",  # Whether a fault that was worth a page has not recovered.
    is_rebaselined="|b1",
    is_confirmed="|b1",  # Whether it goes as far as a fault that was judged anomalous.
    # What the weights are fitted on.
    evidence=("<f4", COUNT),
    experience="<f4",
    first="<f4",
    recurrence="<f4",
    tags="<f4",
    resumed="<f4",
)
"""A reading that lies beyond a usual range."""


class Batch(NamedTuple):
    times: Doubles
    local_times: Doubles
    """By the site's clocks, in seconds since some Monday began."""
    values: Doubles
    """Shape (rows, columns), with NaN where there is no reading."""
    peer_rows: Ints
    """Where each row stands among those of its peers."""
    is_foreign: Flags
    """Whether a row is of another mode than the baseline's, and so no part of its schedule."""


class Run(NamedTuple):
    """Consecutive rows of one machine, within a batch."""

    rows: Ints
    columns: Ints
    """Of each of its tags, or -1 if the batch has none."""
    peers: Doubles
    """As `Peers.compare` returns them."""
    peer_columns: Ints
    """The same as `columns`, in `peers`."""
    resumes: bool = False
    """Whether the machine was in another mode just before the first."""


class Judged(NamedTuple):
    """A row has one cell for each tag of its machine."""

    scores: Doubles
    """For each row the greatest log odds of its tags, or NaN in warm-up."""
    paces: Doubles
    """For each row, the machine's age and the usual interval between its rows, in seconds."""
    starts: Ints
    """Each row's first cell."""
    values: Doubles
    deviations: Floats
    """As in `READING`, for every cell."""
    bands: Floats
    """Shape (cells, 2), as `bands.expected` gives them."""
    found: Ints
    """How many of `room` are filled."""
    room: Records

    @classmethod
    def blank(cls, widths: Ints) -> Self:
        """Return one for rows of so many cells."""
        cells = int(widths.sum())
        return cls(
            np.full(len(widths), np.nan),
            np.zeros((len(widths), 2)),
            widths.cumsum() - widths,
            np.empty(cells),
            np.zeros(cells, np.float32),
            np.full((cells, 2), np.nan, np.float32),
            np.zeros(1, np.int64),
            np.empty(cells, READING),
        )

    @property
    def readings(self) -> Records:
        return self.room[: self.found[0]]


class Scratch(NamedTuple):
    """Room for the parts of a `Row` that are not kept."""

    now: Records
    values: Doubles
    peers: Doubles
    related: Doubles
    derived: Doubles
    work: Doubles

    @classmethod
    def blank(cls, width: int) -> Self:
        """Return one for rows of up to so many tags."""
        shapes = (width,), (width, 2), (width,), (width, COUNT), (2, width)
        return cls(np.zeros(width, NOW), *(np.empty(shape) for shape in shapes))
