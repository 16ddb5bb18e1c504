"""When the faults of several machines count as having begun together."""

ONSET_ROWS, ONSET_SECONDS = 3, 60.0
CROWD = 3
"""So many machines that go wrong at one moment have a common cause, even if they share no tag."""


def onset_of(interval: float) -> float:
    """Return the seconds that one moment lasts, at this pace of readings."""
    return max(ONSET_SECONDS, ONSET_ROWS * interval)
