"""Which host began a flow, and whether it was answered, for records that do not say."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.events import CONTINUES
from hyperwatch_connectors.feeds.conditions import meets
from hyperwatch_connectors.feeds.feed import Feed
from hyperwatch_connectors.feeds.lookup import Lookup
from hyperwatch_connectors.tables import Fields, coded
from hyperwatch_connectors.values import read_column, read_number, read_text

HEADERS = 100
"""Bytes of a TCP packet with no data, at most: with IPv6, options and an Ethernet frame."""
_WELL_KNOWN, _EPHEMERAL = 1024, 32_768
_NFS, _RESERVED = 2049, 512
"""NFS's clients call from the reserved ports, 512 to 1023."""
_ICMP_ANSWERS = {"icmp": (0, 3, 11), "ipv6-icmp": (1, 3, 129)}
"""The types for an echo's reply, an unreachable target and a packet that has run out of hops."""
_SYN, _RST, _ACK = 0x02, 0x04, 0x10
_BITS = {letter: 1 << bit for bit, letter in enumerate("FSRPAU")}
_LETTERS = re.compile(r"[.NCEUAPRSF]+")
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,4}")


def settle_flows(feed: Feed, lookup: Lookup, fields: Fields, entities: list[str]) -> None:
    """Read what TCP flags tell, and turn replies round. Changes the last two arguments."""
    count = len(entities)
    failed = fields.numbers.get("failed", np.full(count, np.nan))
    is_attempt, is_backward = failed == 1, np.zeros(count, np.bool_)
    if feed.tcp_flags:
        cells, by_cell = coded(lookup.cells(feed.tcp_flags))
        flags = np.array(list(map(_flags, cells)), np.int8)[by_cell]
        by_flags = np.where(flags < 0, np.nan, flags & (_SYN | _ACK) == _SYN)
        is_sampled = meets(lookup, feed.sampled)
        # A record of both directions may name either end first, and does not say whose SYN it was.
        sent, received = (
            fields.numbers.get(f"{end}.packets", np.zeros(count)) > 0
            for end in ("source", "destination")
        )
        is_attempt |= (by_flags == 1) & ~(sent & received)
        is_backward = (by_flags == 1) & received & ~sent
        # A refusal, or the answer to a SYN and no more, is the server's whatever its port.
        size, packets = (fields.numbers.get(f"source.{n}", np.nan) for n in ("bytes", "packets"))
        is_refusal = (flags == _RST | _ACK) & ~np.greater(size / HEADERS, packets)
        if is_refusal.any():  # Clients close their connections so too.
            source, destination = map(_numbers, _ports(fields, count))
            is_refusal &= ~((source >= _WELL_KNOWN) & (destination < _WELL_KNOWN))
        is_backward |= (is_refusal | ((flags == _SYN | _ACK) & (packets == 1))) & ~received
        # In a sample, the packets that followed a SYN were most likely passed over.
        by_flags[(by_flags == 1) & is_sampled] = np.nan
        fields.numbers["failed"] = np.where(np.isnan(failed), by_flags, failed)
        _mark_pieces(fields, np.where(flags > 0, flags & _SYN == 0, is_sampled))
    if feed.one_way:
        # A scanner may send its SYNs from port 53.
        is_backward |= _is_from_a_server(fields, count) & ~is_attempt
        is_backward |= _is_icmp_answer(feed, lookup, fields, count)
        if isinstance(feed.one_way, dict):
            is_backward &= meets(lookup, feed.one_way)
        _turn(fields, entities, is_backward)


def _mark_pieces(fields: Fields, may_continue: NDArray[np.bool_]) -> None:
    """Mark these flows too, beside any that the feed has marked. ICMP has no connections."""
    nothing = [None] * len(may_continue)
    transports = fields.texts.get("network.transport", nothing)
    rows = zip(may_continue.tolist(), fields.ids.get(CONTINUES, nothing), transports, strict=True)
    fields.ids[CONTINUES] = [
        "maybe" if (may or is_marked) and transport not in _ICMP_ANSWERS else None
        for may, is_marked, transport in rows
    ]


def _flags(cell: Any) -> int:
    """TCP's six first flags, from a number or letters such as `...A..S.`. -1 if there are none."""
    flags = read_text(cell) if type(cell) is str else read_number(cell)
    if isinstance(flags, str):
        if _LETTERS.fullmatch(flags):
            return sum(bit for letter, bit in _BITS.items() if letter in flags)
        flags = int(flags, 16) if _HEXADECIMAL.fullmatch(flags) else math.nan
    return int(flags) & 0x3F if math.isfinite(flags) else -1


def _ports(fields: Fields, count: int) -> tuple[list[str | None], list[str | None]]:
    nothing: list[str | None] = [None] * count
    return fields.ids.get("source.port", nothing), fields.texts.get("destination.port", nothing)


def _is_from_a_server(fields: Fields, count: int) -> NDArray[np.bool_]:
    """Whether each flow runs from a server's port to a client's."""
    source, destination = map(_numbers, _ports(fields, count))
    is_to_nfs, is_from_nfs = (
        (server == _NFS) & (client >= _RESERVED) & (client < _WELL_KNOWN)
        for client, server in ((source, destination), (destination, source))
    )
    found: NDArray[np.bool_] = (source > 0) & (  # ICMP has 0 for its source port.
        ((source < _WELL_KNOWN) & (destination >= _WELL_KNOWN) & ~is_to_nfs)
        | ((source < _EPHEMERAL) & (destination >= _EPHEMERAL))
        | is_from_nfs
    )
    return found


def _is_icmp_answer(feed: Feed, lookup: Lookup, fields: Fields, count: int) -> NDArray[np.bool_]:
    found = np.zeros(count, np.bool_)
    transports = fields.texts.get("network.transport", ())
    for transport in _ICMP_ANSWERS.keys() & transports:
        rows = [row for row, each in enumerate(transports) if each == transport]
        types = np.full(len(rows), np.nan)
        for name in lookup.find(feed.icmp_type):  # An exporter fills one, and leaves 0 in the rest.
            cells = lookup.table.cells(name)
            numbers = _numbers([cells[row] for row in rows])
            types = np.fmax(types, np.floor(np.where(numbers > 255, numbers / 256, numbers)))
        found[rows] = np.isin(types, _ICMP_ANSWERS[transport])
    # A record of both directions begins with the request, whichever type it names.
    found[fields.numbers.get("destination.packets", np.zeros(count)) > 0] = False
    return found


def _turn(fields: Fields, entities: list[str], is_reply: NDArray[np.bool_]) -> None:
    """Swap the ends of these flows."""
    nothing: list[str | None] = [None] * len(entities)
    hosts = fields.ids.get("source.ip", nothing), fields.ids.get("destination.ip", nothing)
    ports = _ports(fields, len(entities))
    for row in np.flatnonzero(is_reply).tolist():
        for one, other in hosts, ports:
            one[row], other[row] = other[row], one[row]
        entities[row] = hosts[0][row] or entities[row]
    for unit in "bytes", "packets":
        if (sent := fields.numbers.get(f"source.{unit}")) is not None:
            received = fields.numbers.get(f"destination.{unit}", np.nan)
            fields.numbers[f"source.{unit}"] = np.where(is_reply, received, sent)
            fields.numbers[f"destination.{unit}"] = np.where(is_reply, sent, received)


def _numbers(cells: list[Any]) -> NDArray[np.float64]:
    numbers, _ = read_column(cells)
    return np.full(len(cells), np.nan) if numbers is None else numbers
