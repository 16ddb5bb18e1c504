"""All that is kept of one machine, as arrays of records that the kernels share."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.shapes import require
from hyperwatch_models.stream.kernel import Doubles, Floats

Records = NDArray[Any]
Record = Any
"""One element of `Records`. In a kernel it is a reference, with its fields as attributes."""

HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0

SIGNALS = (
    *("change", "step", "shift", "relation_step"),
    *("level", "drift", "variance", "relation", "peers", "peers_average", "day", "week"),
)
"""What is derived from each tag. The first four show that something has just happened, and the
rest that it lasts."""
CHANGE, STEP, SHIFT, RELATION_STEP = range(4)
LEVEL, DRIFT, VARIANCE, RELATION, PEERS, PEERS_AVERAGE, BY_DAY, BY_WEEK = range(4, len(SIGNALS))
COUNT = len(SIGNALS)

PEAKS = 10
"""The highest peaks that each side of a signal remembers."""
DAY_SLOTS, WEEK_SLOTS = 96, 168


class Shape(IntEnum):
    """What an excursion looks like."""

    STEP = 0
    DRIFT = 1
    ADDED_VARIANCE = 2
    LOST_VARIANCE = 3
    RELATION = 4
    PEERS = 5
    SCHEDULE = 6


def records(**fields: Any) -> np.dtype[Any]:
    """Return a record type whose fields are given as `name=type` or `name=(type, length)`."""
    return np.dtype(list(fields.items()))


PACE = records(
    time="<f8",  # Of the latest row that came in order, in seconds since the epoch.
    time_before="<f8",
    local="<f8",  # The same by the site's clocks, in seconds since a Monday began.
    resumed="<f8",  # When it came back from its latest long absence.
    interval="<f8",
    age="<f8",  # How long it has been watched, less its gaps. All other times count so.
    block_began="<f8",
    rows="<i8",
    block_rows="<i8",
    late_rows="<i8",  # In a row.
    refit_at="<i8",
    rebaselinings="<i8",  # Of any of its tags, so far.
    excused_until="<f8",  # An input has moved: see `evidence.excuse`.
    unrelated_until="<f8",
    has_gap="|b1",  # Before the latest row.
)

TAG = records(
    readings="<i8",
    run="<i8",  # Readings since the latest gap.
    heard="<f8",
    last="<f8",
    lowest="<f8",
    highest="<f8",
    short="<f8",  # Moving averages.
    long="<f8",
    jitter="<f8",  # The moving average of the size of its changes.
    grid="<f8",  # The power of ten of which every reading is a multiple.
    least_change="<f8",
    changes="<i8",
    turns="<i8",  # Changes against the direction of the one before.
    has_risen="|b1",  # At its latest change.
    repeats="<i8",  # Of the latest reading.
    floor="<f8",  # The least change that counts.
    mean="<f8",  # For the relations: as it is now, and at the latest fit.
    fitted_mean="<f8",
    fitted_deviation="<f8",  # 0 if the fit left the tag out.
    standard="<f8",  # The reading, or else its estimate, in those terms.
    residual="<f8",
    residual_average="<f8",
    peers_average="<f8",
    slot=("<i8", 2),  # Of the day and of the week, with the sum and count of its readings.
    slot_sum=("<f8", 2),
    slot_readings=("<i8", 2),
    scheduled="<f8",  # What this time of day usually brings, or NaN.
    pages="<f8",  # A fading count of its earlier excursions that were worth a page.
    paged="<f8",  # When the present one last was, or 0.
    # The present excursion.
    is_notable="|b1",  # Whether its latest reading had evidence to speak of.
    is_out="|b1",
    is_alarming="|b1",  # Whether it has been worth a page at the default costs.
    is_rebaselined="|b1",
    has_left="|b1",  # Whether its level has been far out of range.
    shape="<i8",
    began="<f8",
    active="<f8",
    alarmed="<f8",
    top_score="<f8",
    suddenness="<f8",
    farthest="<f8",  # From `home`.
    home="<f8",  # `short`, `long` and `jitter` as they were before it.
    home_long="<f8",
    home_jitter="<f8",
    jumps="<i8",  # Changes of far more than the usual jitter.
)

SIGNAL = records(
    centre="<f8",
    began="<f8",
    held="<f8",  # For how long faults have been kept out of its range.
    block_sum="<f8",
    block_mean="<f8",  # Of the latest block.
    wander="<f8",  # The usual distance between the means of neighbouring blocks.
    values="<i8",
    block_values="<i8",
    blocks="<i8",
    crossings="<i8",  # Blocks in which it passed its centre.
    is_above="|b1",
    has_crossed="|b1",
)

SIDE = records(
    # The lower side holds negated values, so that on both sides more is further out.
    bound="<f4",
    allowance="<f4",  # A further bound, for as long as the signal stays beyond the first.
    block_peak="<f4",
    block_phase="<f4",  # The time of week at which that peak began to build.
    run_phase="<f4",
    forgot_at="<f4",
    run_began="<f8",
    beyond_at="<f8",
    held_at="<f8",
    stands="|b1",
    is_fault="|b1",  # Whether the block's peak was worth a page.
    peaks=("<f4", PEAKS),  # Highest first.
    phases=("<u2", PEAKS),  # In minutes.
    ages=("<f4", PEAKS),
    were_faults=("|u1", PEAKS),
)


@dataclass
class Memory:
    """One machine in one mode."""

    pace: Annotated[Records, PACE, 1]
    tags: Annotated[Records, TAG, "tags"]
    signals: Annotated[Records, SIGNAL, "tags", COUNT]
    sides: Annotated[Records, SIDE, "tags", COUNT, 2]
    calendar: Annotated[Floats, "tags", DAY_SLOTS + WEEK_SLOTS, 2]
    """For each slot, the usual mean and the latest."""
    covariance: Annotated[Doubles, "tags", "tags"]
    """Its lower half."""
    precision: Annotated[Doubles, "tags", "tags"]
    """The inverse of the correlations, at the latest fit."""

    @classmethod
    def blank(cls, tags: int = 0) -> Self:
        pace, sides = np.zeros(1, PACE), np.zeros((tags, COUNT, 2), SIDE)
        pace["resumed"] = -np.inf
        for name in "allowance", "block_peak", "beyond_at", "held_at", "peaks":
            sides[name] = -np.inf
        calendar = np.full((tags, DAY_SLOTS + WEEK_SLOTS, 2), np.nan, np.float32)
        signals, square = np.zeros((tags, COUNT), SIGNAL), np.zeros((tags, tags))
        return cls(pace, np.zeros(tags, TAG), signals, sides, calendar, square, square.copy())

    @staticmethod
    def nbytes(tags: int) -> int:
        signal = SIGNAL.itemsize + 2 * SIDE.itemsize
        return tags * (TAG.itemsize + COUNT * signal + 8 * (DAY_SLOTS + WEEK_SLOTS) + 16 * tags)

    def select(self, kept: list[int], new: int) -> Self:
        """Return it with only these tags, and then some new ones."""
        chosen, old = self.blank(len(kept) + new), slice(len(kept))
        for name in "tags", "signals", "sides", "calendar":
            getattr(chosen, name)[old] = getattr(self, name)[kept]
        for name in "covariance", "precision":
            getattr(chosen, name)[old, old] = getattr(self, name)[np.ix_(kept, kept)]
        chosen.pace[:] = self.pace
        return chosen

    def check(self) -> None:
        shapes = self.tags["shape"]
        require((shapes >= 0) & (shapes < len(Shape)), "an excursion has no known shape")
