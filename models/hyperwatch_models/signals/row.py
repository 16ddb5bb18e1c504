"""What the steps of `monitor.py` share while one row is in hand."""

from typing import NamedTuple

from hyperwatch_models.signals.state import COUNT, Record, Records, Shape, records
from hyperwatch_models.stream.kernel import Doubles, Floats

COMPARED = Shape.RELATION.value, Shape.PEERS.value, Shape.SCHEDULE.value

SETTING = records(
    deadband="<f8",
    direction="<i8",  # 1, -1, or 0 for either.
    is_input="|b1",
    is_text="|b1",  # Its readings say how rare a text is.
    # A reading that passes one of these is reported, even if that has become usual.
    rise="<f8",
    fall="<f8",
    high="<f8",
    low="<f8",
    calm="<f8",
    gaps=("<f8", (len(COMPARED), 2)),  # Above and below what each comparison suggests.
)
"""What users have said of a tag. A number that they have not given is NaN."""

NOW = records(
    excess=("<f8", COUNT),  # The log of how many times as far out as is usual each signal lies.
    evidence=("<f8", COUNT),
    expected="<f8",  # The short average before this reading.
    compared="<f8",  # The reading that was compared with the peers, and what they suggested.
    by_peers="<f8",
    slot_mean=("<f8", 2),  # Of the day's and the week's slot, if it has just ended.
    slot_usual=("<f8", 2),
    by_relation="<f8",
    closeness="<f8",  # How far its level is on the way from the centre to the bound.
    experience="<f8",
    is_judged="|b1",
)
"""One tag in the row."""


class Row(NamedTuple):
    """A machine's `Memory`, its settings, and room to work in."""

    pace: Record
    tags: Records
    signals: Records
    sides: Records
    calendar: Floats
    covariance: Doubles
    precision: Doubles
    settings: Records
    now: Records
    values: Doubles
    """NaN where a tag has no reading."""
    related: Doubles
    """The same, less the tags that are plainly at fault, which would mislead the relations."""
    derived: Doubles
    """Shape (tags, signals), and NaN where a signal has no value."""
    work: Doubles
    """Shape (2, tags)."""
