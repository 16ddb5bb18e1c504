"""Every transition of an episode, and the record that it writes. `Ledger.move` alone makes them.

    PENDING --flagged--> OPEN --grew, escalated, surged, spread--> OPEN
    PENDING --uncertain--> ENDED     a review
    OPEN    --any ending--> ENDED    with a `close` record
    PENDING --any ending--> ENDED    with none, as it was never emitted
    OPEN    --any ending--> CLOSED   with a `close` record, if it is to linger
    CLOSED  --any update--> CLOSED   with none
    CLOSED  --any ending--> ENDED    with none

An episode is pending while it is muted, or the budget holds it back. The modules of each kind of
episode decide only when a cause has arisen.
"""

from enum import Enum, auto
from typing import NamedTuple

from hyperwatch.engine.episodes.records import Action, Cause


class Status(Enum):
    PENDING = auto()
    OPEN = auto()
    CLOSED = auto()
    ENDED = auto()


class Transition(NamedTuple):
    record: Action | None
    to: Status


_UPDATES: tuple[Cause, ...] = ("grew", "escalated", "surged", "spread")
_ENDINGS: tuple[Cause, ...] = (
    *("quiet", "superseded", "accepted", "recovered"),
    *("idle", "end", "reset"),
)

TRANSITIONS: dict[tuple[Status, Cause], Transition] = {
    (Status.PENDING, "flagged"): Transition("open", Status.OPEN),
    (Status.PENDING, "uncertain"): Transition("review", Status.ENDED),
    **{(Status.OPEN, cause): Transition("update", Status.OPEN) for cause in _UPDATES},
    **{(Status.OPEN, cause): Transition("close", Status.ENDED) for cause in _ENDINGS},
    **{(Status.PENDING, cause): Transition(None, Status.ENDED) for cause in _ENDINGS},
    **{(Status.CLOSED, cause): Transition(None, Status.CLOSED) for cause in _UPDATES},
    **{(Status.CLOSED, cause): Transition(None, Status.ENDED) for cause in _ENDINGS},
}
