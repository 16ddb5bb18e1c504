"""What the kernels take, keep and give, as arrays of records."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from hyperwatch_models.shapes import require
from hyperwatch_models.signals.state import DAY, HOUR, Record, Records, records
from hyperwatch_models.stream.kernel import helper
from hyperwatch_models.table import USES, Arrays, Table, use

MINUTE = 60.0
SCALES = MINUTE, HOUR, DAY
"""In each of these times, one of a gauge's counts fades by a factor of e."""
EMPTY = 300
"""Bytes. A flow of no more, both ways together, carried nothing."""
BARE = 28
"""Bytes of a UDP or ICMP packet over IPv4 with no payload, which even a one-way record shows."""


class Direction(IntEnum):
    OUTBOUND = 0
    INBOUND = 1
    LATERAL = 2


class Role(IntEnum):
    """What a service is for."""

    OTHER = 0
    SHELL = 1
    """People log in to it, a few times a day."""
    ACCOUNT = 2
    """It takes passwords too, but programs connect to it all day."""
    UPKEEP = 3
    """Time, names, addresses and monitoring, which run on timers."""


class Signal(IntEnum):
    """What a flow may be part of. If several would page, the earliest here explains it."""

    UNREACHABLE = 0
    CROWD = 1
    SCAN = 2
    GUESSING = 3
    UNANSWERED = 4
    FLOOD = 5
    UPLOAD = 6
    DOWNLOAD = 7
    BEACON = 8
    FIRST_CONTACT = 9
    SURGE = 10
    ANOMALY = 11


FLOW = records(
    source="<i8",  # These four are hashes.
    target="<i8",
    port="<i8",
    connection="<i8",  # Of both ends and the protocol. Only one-way records and pieces need it.
    now="<f8",
    began="<f8",  # By its own time.
    duration="<f8",
    sent="<f8",  # Bytes, or NaN.
    received="<f8",
    oddness="<f8",  # The probability that the model of events gave it.
    direction="i1",
    role="i1",
    has_failed="?",
    has_protocol="?",  # Whether the sensor recognised what was spoken.
    is_midstream="?",
    may_continue="?",  # Whether it may be a later piece of a connection that was reported before.
    is_one_way="?",  # Whether the other direction is a record of its own.
    is_tcp="?",
    is_acknowledgement="?",  # Whether its packets are TCP's, and too small to carry data.
    judges_source="?",
    judges_target="?",
)
EVIDENCE = records(
    signal="i1",  # -1 if there is none.
    score="<f8",  # Log odds, before the site's other excursions are counted.
    size="<f8",
    hourly="<f8",  # The same on one scale for all, or the bytes of a beacon's call.
    usual="<f8",
    seconds="<f8",  # The time scale, or a beacon's period.
    callers="<f8",
    jitter="<f8",  # These are a beacon's.
    sent="<f8",
    received="<f8",
)
_FOUND = {"born": "<f8", "is_new": "?"}
GAUGE = records(
    **_FOUND,
    time="<f8",
    block_began="<f8",
    pause="<f4",  # A running mean of the times between counts.
    has_passed="?",  # Whether a block that passed its limit has been left unlearned.
    was_high="?",
    level=("<f4", len(SCALES)),
    peak=("<f4", len(SCALES)),  # Of this block of time,
    last_peak=("<f4", len(SCALES)),  # of the one before,
    usual=("<f4", len(SCALES)),  # and of all earlier ones.
)
CONTACT = records(  # A source, a target and a port.
    **_FOUND,
    time="<f8",
    began="<f8",  # The latest call.
    gap="<f4",
    log_period="<f4",
    calls="<f4",
    regularity="<f4",  # These four are running means over its calls.
    sameness="<f4",
    jitter="<f4",
    continuity="<f4",
    sent=("<f4", 3),  # Of the latest calls, newest first.
    received=("<f4", 3),
    replies=("<f4", 3),  # The same, where they are records of their own.
    has_odd_reply="?",  # Whether the latest was unlike those before it.
    is_regular="?",
    was_answered="?",
)
CONNECTION = records(  # One that comes in several records.
    **_FOUND,
    time="<f8",
    ended=("<f8", 2),  # The latest record of what was sent, and received, by its own time.
    balance=("<f8", 2),  # Bytes that are not counted yet. Below 0, what the other way offsets.
    was_called="?",  # Whether a record of its source has been counted.
)
SOURCE = records(**_FOUND, explained_until="<f8")
SERVICE = records(  # A target and a port. Or a port in one direction, whose callers are services.
    **_FOUND,
    callers="<f4",
    regular="<f4",  # How many of them keep a rhythm.
    stranded="<f4",  # How many that it once answered have failed since it last answered any.
    large=("<f4", 2),  # The bytes, sent and received, that few of a port's flows exceed.
)

Places = tuple[Arrays, Records]


class Tables(NamedTuple):
    sources: Places
    gauges: Places
    contacts: Places
    services: Places
    connections: Places


@dataclass
class Traffic:
    """Each array of records has a row for each place of its table, and a last one of zeros."""

    source_keys: Table
    sources: Annotated[Records, SOURCE, "sources"]
    gauge_keys: Table
    gauges: Annotated[Records, GAUGE, "gauges"]
    contact_keys: Table
    contacts: Annotated[Records, CONTACT, "contacts"]
    service_keys: Table
    services: Annotated[Records, SERVICE, "services"]
    connection_keys: Table
    connections: Annotated[Records, CONNECTION, "connections"]
    seen: int = 0

    @classmethod
    def empty(cls, hosts: int) -> Self:
        parts: list[Any] = []
        for each, kind in (1, SOURCE), (4, GAUGE), (8, CONTACT), (4, SERVICE), (2, CONNECTION):
            keys = Table.empty(each * hosts, 2)
            parts += keys, np.zeros(len(keys.codes) + 1, kind)
        return cls(*parts)

    @property
    def tables(self) -> Tables:
        return Tables(
            (self.source_keys.arrays, self.sources),
            (self.gauge_keys.arrays, self.gauges),
            (self.contact_keys.arrays, self.contacts),
            (self.service_keys.arrays, self.services),
            (self.connection_keys.arrays, self.connections),
        )

    def check(self) -> None:
        for (_, cells, _), rows in self.tables:
            require(cells.shape == (len(rows) - 1, 2), "a table does not fit its rows")


@helper
def join(code: int, other: int) -> int:
    """Return the hash of two."""
    return (code ^ code >> 29) * 0x5851F42D4C957F2D + other


@helper
def find(places: Places, code: int, position: int, now: float) -> Record:
    """Count a use of `code`, and return its record."""
    table, rows = places
    place = use(table, code >> 16, code, position)
    is_new = table[1][place, USES] == 1
    if is_new:
        rows[place] = rows[-1]
        rows[place].born = now
    rows[place].is_new = is_new
    return rows[place]
