"""One-way flows, turned so that each belongs to the host that began the exchange."""

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.tables import Fields
from hyperwatch_connectors.values import read_column

_WELL_KNOWN, _EPHEMERAL = 1024, 32_768


def turn_replies(fields: Fields, entities: list[str]) -> None:
    """Swap the ends of each flow from a server's port to a client's. Changes both arguments."""
    nothing: list[str | None] = [None] * len(entities)
    hosts = fields.ids.get("source.ip", nothing), fields.ids.get("destination.ip", nothing)
    ports = fields.ids.get("source.port", nothing), fields.texts.get("destination.port", nothing)
    source, destination = map(_numbers, ports)
    is_reply = (source > 0) & (  # ICMP has 0 for its source port.
        ((source < _WELL_KNOWN) & (destination >= _WELL_KNOWN))
        | ((source < _EPHEMERAL) & (destination >= _EPHEMERAL))
    )
    if "failed" in fields.numbers:  # A scanner may send its SYNs from port 53.
        is_reply &= fields.numbers["failed"] != 1
    for row in np.flatnonzero(is_reply).tolist():
        for one, other in hosts, ports:
            one[row], other[row] = other[row], one[row]
        entities[row] = hosts[0][row] or entities[row]
    for unit in "bytes", "packets":
        if (sent := fields.numbers.get(f"source.{unit}")) is not None:
            fields.numbers[f"source.{unit}"] = np.where(is_reply, np.nan, sent)
            fields.numbers[f"destination.{unit}"] = np.where(is_reply, sent, np.nan)


def _numbers(ports: list[str | None]) -> NDArray[np.float64]:
    numbers, _ = read_column(ports)
    return np.full(len(ports), np.nan) if numbers is None else numbers
