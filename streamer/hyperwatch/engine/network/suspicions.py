"""What each kind of network evidence reports."""

from typing import NamedTuple

from hyperwatch.engine.types import Reason


class Suspicion(NamedTuple):
    """An excursion, as it stands at one record. Its entity, finding and subject identify it."""

    entity: str
    """The host that did it or, where many did, the target."""
    finding: str
    subject: str
    """What it is about, such as a peer, a domain or a signature, or "" for the host as a whole."""
    score: float
    """The log odds that it is an incident, before verdicts."""
    size: float
    """Positive, in the finding's own unit. "Normal" covers a return that is a little larger."""
    why: object
    """Its `str` is a clause with what an analyst needs in order to act."""
    reasons: list[Reason]
    pause: float = 0.0
    """Seconds that may pass between its records, whatever has been seen of it so far."""


NOTABLE = -4.5
"""Lower log odds are not reported. At the default costs a page needs -2.3."""
