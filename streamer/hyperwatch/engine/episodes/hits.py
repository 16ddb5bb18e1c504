"""A flagged event, and the measures by which such events belong together."""

import math

import msgspec

NEAR = 16
"""Flagged events that are at most this many of their entity's events apart form a streak."""
FADING = math.log(2)
"""A fault's anomaly score outlasts it by a few events, and any field may seem to drive those.
They are told from a new fault by odds that have fallen by this much."""
PROBE = 128
"""Once in this many of its events, an episode is searched for a weaker fault behind it."""
GROWTH = frozenset(10**power for power in range(2, 19))
"""Counts of events that are worth an update."""
LONGEST_WAIT = 13
"""In quiet times: how long an episode waits for its entity's next events."""


class Hit(msgspec.Struct, gc=False):
    """An event that is worth an alert, or nearly so."""

    row: int
    index: int
    """How many events of the source came before it."""
    key: int
    time_ns: int
    at_us: int
    """By the clock that closes episodes..."""
    budget_at_us: int
    """...and by the one that refills the budget."""
    score: float
    driver: str
    entity: str
    is_near: bool
