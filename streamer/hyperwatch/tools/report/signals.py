"""Events as plain numbers of each entity in time, for the baseline and the incidents' charts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch.config import Config
from hyperwatch.engine.features import subject_of
from hyperwatch.engine.features.machines.namesakes import Namesakes
from hyperwatch.engine.features.subject import Times
from hyperwatch_connectors.events import Events
from hyperwatch_models.clock import Clock

LARGEST = 1e100
"""Values are cut off here, so that their squares can be added up."""
NAMED_PEERS = 32
"""As many as a record's `related.ip` holds."""
_COUNTED_PEERS, _HOSTS_A_MINUTE = 1024, 50_000

Table = NDArray[np.float64]


class Rows(NamedTuple):
    entities: Sequence[str]
    times: NDArray[np.int64]
    names: tuple[str, ...]
    values: Table
    """Shape (rows, names), and NaN where there is none."""
    peers: Sequence[Sequence[str]] | None = None
    """Of each host's row."""


class Flows(NamedTuple):
    """In columns. A record of another type, such as a DNS query, is a flow of no size."""

    sources: Sequence[str]
    targets: Sequence[str]
    times: NDArray[np.int64]
    failed: Table
    sent: Table
    received: Table


def rows_of(events: Events) -> Rows:
    values = np.where(np.isfinite(events.numbers), events.numbers, np.nan).clip(-LARGEST, LARGEST)
    return Rows(events.entities or [""] * len(events), events.stamps_or_times, events.names, values)


def flows_of(events: Events) -> Flows:
    rows = rows_of(events)
    columns = dict(zip(rows.names, np.nan_to_num(rows.values.T).clip(0), strict=True))
    nothing = np.zeros(len(events))
    return Flows(
        rows.entities,
        [name or "" for name in events.ids.get("destination.ip", [""] * len(events))],
        rows.times,
        columns.get("failed", nothing),
        columns.get("source.bytes", columns.get("network.bytes", nothing)),
        columns.get("destination.bytes", nothing),
    )


def places_by_name(names: Sequence[str]) -> dict[str, list[int]]:
    """Return where each name stands, by its `casefold`."""
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name.casefold()].append(place)
    return places


class Readings:
    """The rows that the model sees, in which tags are joined and counters have become rates."""

    def __init__(self, config: Config) -> None:
        self._subject, self._clock = subject_of(config)(config), Clock()
        self._namesakes = Namesakes(config, {})

    def as_read(self, events: Events) -> Rows:
        return rows_of(self._namesakes.apart(events))

    def add(self, events: Events) -> Rows:
        times = Times(*self._clock.read(events.seconds))
        return rows_of(self._subject.describe(events, times).rows)


@dataclass
class _Minute:
    time: int
    flows: int = 0
    failed: float = 0
    sent: float = 0
    peers: Counter[str] = field(default_factory=Counter)


class HostMinutes:
    """A row for each minute in which a host began a flow."""

    NAMES = "flows", "failed flows", "bytes sent", "peers"

    def __init__(self) -> None:
        self._clock, self._minute = Clock(), 0.0
        self._hosts: dict[str, _Minute] = {}

    def add(self, events: Events) -> Rows:
        """Return the minutes that these events end."""
        flows, ended = flows_of(events), list[tuple[str, _Minute]]()
        numbers = self._clock.read(events.seconds)[1] // 60, flows.times, flows.failed, flows.sent
        for source, target, minute, time, failed, sent in zip(
            flows.sources, flows.targets, *(column.tolist() for column in numbers), strict=True
        ):
            # Records come a little out of order, so a step back by one minute begins no other.
            if not 0 <= self._minute - minute <= 1 or len(self._hosts) == _HOSTS_A_MINUTE:
                ended += self._hosts.items()
                self._hosts, self._minute = {}, minute
            host = self._hosts.get(source) or self._hosts.setdefault(source, _Minute(time))
            host.time, host.flows = max(host.time, time), host.flows + 1
            host.failed, host.sent = host.failed + failed, host.sent + sent
            if len(host.peers) < _COUNTED_PEERS:
                host.peers[target] += 1
        return self._rows(ended)

    def finish(self) -> Rows:
        """Return the last minute."""
        return self._rows(list(self._hosts.items()))

    def _rows(self, minutes: list[tuple[str, _Minute]]) -> Rows:
        values = [(one.flows, one.failed, one.sent, len(one.peers)) for _, one in minutes]
        return Rows(
            [host for host, _ in minutes],
            np.array([one.time for _, one in minutes], np.int64),
            self.NAMES,
            np.array(values, np.float64).reshape(-1, len(self.NAMES)),
            [[peer for peer, _ in one.peers.most_common(NAMED_PEERS)] for _, one in minutes],
        )
