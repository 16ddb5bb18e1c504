"""Follows the rhythm and sizes of a source's calls to one service, and weighs them as a beacon."""

import numpy as np

from hyperwatch_models.network.gauges import SETTLING
from hyperwatch_models.network.state import EMPTY, Direction, Role
from hyperwatch_models.signals.state import HOUR, Record
from hyperwatch_models.stream.kernel import helper

SHORTEST_GAP, LONGEST_CALL, CALL_SHARE = 1.0, 10.0, 0.15
"""Flows that begin within this share of a period, and these bounds in seconds, are one call."""
PRIOR_CALLS, REMEMBERED_CALLS = 4, 50
"""The running means start as if after so many irregular calls, and are of about so many."""
FEWEST_CALLS, MOST_CALLS = 10, 400
RANDOM, STEADY = 0.7, 0.3
"""How far the log of a gap strays, on average, for calls at random and for 50% of jitter."""
CLOCKWORK = 0.01
SIZE_SHARE, PACKET = 0.05, 60
"""Sizes that differ by less than this share and one bare packet are the same."""
SMALL = 1000
"""Bytes. A time server's port excuses no more than this."""

DIRECTIONS = -9.0, -10.5, -16.0
"""The log odds before any evidence. Probes outside and monitors inside keep rhythms too."""
NEW_PEER = 1.5, 0.0, 5.0
"""Both are by direction."""
TIMING, SIZES, CALLS, LENGTH = 3.5, 4.0, 1.3, 0.7
RARE_PORT = 1.0
TIMER, KEEP_ALIVE, UPKEEP = -1.5, -8.0, -8.0
CALLERS, OTHER_CALLERS = -0.4, -1.6


@helper
def is_same_size(contact: Record, flow: Record) -> bool:
    """Whether a flow is as large, both ways, as one of the latest calls."""
    sent, received = known(flow.sent), known(flow.received)
    for k in range(len(contact.sent)):
        if _is_close(sent, contact.sent[k]) and _is_close(received, contact.received[k]):
            return True
    return False


@helper
def note_reply(contact: Record, size: float) -> None:
    """Take in a reply that is a record of its own. Its size counts at the next call."""
    replies, is_same = contact.replies, not contact.replies[0]
    for k in range(len(replies) - 1, -1, -1):
        is_same |= _is_close(size, replies[k])
        replies[k] = replies[k - 1] if k else size
    contact.has_odd_reply = not is_same


@helper
def follow(contact: Record, flow: Record) -> bool:
    """Take in a flow, and return whether it is a new call."""
    gap, period = flow.began - contact.began, np.exp(contact.log_period)
    window = min(max(CALL_SHARE * max(period, contact.gap), SHORTEST_GAP), LONGEST_CALL)
    if contact.calls and gap < window:
        if gap < -max(2 * period, HOUR):  # One of the two times is wrong.
            contact.began = flow.began
        return False
    if contact.calls:
        error = np.log(gap) - contact.log_period
        contact.log_period += error / min(contact.calls, 16)
        stray = min(abs(error), 2 * RANDOM) if contact.calls > 1 else RANDOM
        rate = 1 / min(contact.calls + PRIOR_CALLS, REMEMBERED_CALLS)
        contact.regularity += rate * (RANDOM - stray - contact.regularity)
        is_same = is_same_size(contact, flow) and not contact.has_odd_reply
        contact.sameness += rate * (is_same - contact.sameness)
        contact.has_odd_reply = False
        goes_on = flow.is_midstream or flow.duration > 0.8 * gap
        contact.continuity += (goes_on - contact.continuity) / min(contact.calls, REMEMBERED_CALLS)
        change = abs(np.log(gap / contact.gap)) if contact.gap else CLOCKWORK
        # A running median, so that missed calls do not pass for jitter.
        step = 1 + 4 * rate if change > contact.jitter else 1 / (1 + 4 * rate)
        contact.jitter = max(contact.jitter * step if contact.jitter else change, CLOCKWORK / 2)
        contact.gap = gap
    contact.began, contact.calls = flow.began, contact.calls + 1
    for k in range(len(contact.sent) - 1, 0, -1):
        contact.sent[k], contact.received[k] = contact.sent[k - 1], contact.received[k - 1]
    contact.sent[0], contact.received[0] = known(flow.sent), known(flow.received)
    return True


@helper
def log_odds(contact: Record, service: Record, port: Record, flow: Record) -> float:
    """Weigh a contact after a call. Mutates which of the service's callers count as regular."""
    if contact.calls < FEWEST_CALLS:
        return -np.inf
    timing = min(max(contact.regularity / (RANDOM - STEADY), 0.0), 1.0)
    if not contact.is_regular and timing + contact.sameness > 1:
        contact.is_regular = True
        service.regular += 1
    length = min(max(flow.now - contact.born, 1.0), 2 * HOUR)
    odds: float = (
        DIRECTIONS[flow.direction]
        + TIMING * timing
        + SIZES * contact.sameness**2
        + CALLS * np.log(min(contact.calls, MOST_CALLS) / FEWEST_CALLS)
        + LENGTH * np.log(length / HOUR)
        + TIMER * (contact.jitter < CLOCKWORK)
        + KEEP_ALIVE * contact.continuity
        + UPKEEP * (flow.role == Role.UPKEEP.value and contact.sent[0] < SMALL)
    )
    if flow.direction == Direction.INBOUND.value:
        return -np.inf if flow.has_failed or flow.sent + flow.received <= EMPTY else odds
    is_new = service.born > SETTLING + 2 * np.exp(contact.log_period)
    # Hosts that have all begun to beacon to a new peer do not vouch for it.
    alike = service.regular + (not contact.is_regular) if is_new else 1.0
    return float(
        odds
        + NEW_PEER[flow.direction] * is_new
        + RARE_PORT / max(port.callers, 1.0)
        + CALLERS * np.log(max(service.callers, 1.0))
        + OTHER_CALLERS * np.log1p(max(service.callers - alike, 0.0))
    )


@helper
def known(size: float) -> float:
    return size if size > 0 else 0.0


@helper
def _is_close(size: float, other: float) -> bool:
    return abs(size - other) <= SIZE_SHARE * max(size, other) + PACKET
