"""Nets the two directions of a connection, where each is a record of its own, as in NetFlow."""

import numpy as np

from hyperwatch_models.signals.state import HOUR, Record
from hyperwatch_models.stream.kernel import helper

OFFSET = 1.5
"""A byte offsets so many that go the other way, as the halves are cut and sampled unevenly."""
CALL_RATE = 1.25e6
"""Bytes a second. A video call sends no more."""


@helper
def net(connection: Record, flow: Record) -> tuple[float, float]:
    """Take in a one-way record, and return the bytes sent and received that are now known as net.

    Over TCP, bare acknowledgements are nothing, and data counts at once. Otherwise what may be half
    of a call waits for the connection's next record, unless the other half has come first.
    """
    way, size = (1, flow.received) if np.isnan(flow.sent) else (0, flow.sent)
    balance, ended = connection.balance, connection.ended
    kept = np.exp((connection.time - flow.now) / HOUR)  # A tunnel is one connection for weeks.
    for k in range(2):
        balance[k] = max(balance[k], kept * balance[k])
    balance[way] += size * (not flow.is_acknowledgement)
    balance[1 - way] -= OFFSET * size
    connection.time, ended[way] = flow.now, flow.began + flow.duration
    held = 0.0
    if not (flow.is_tcp or ended[1 - way] > flow.began + flow.duration / 2):
        held = min(size, CALL_RATE * flow.duration)
    sent = max(balance[0] - held * (way == 0), 0.0)
    received = max(balance[1] - held * (way == 1), 0.0)
    balance[0] -= sent
    balance[1] -= received
    return sent, received
