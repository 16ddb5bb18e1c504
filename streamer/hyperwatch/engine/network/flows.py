"""Network records as the kernels take them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from hyperwatch.engine.network.addresses import Share, Zone, Zones
from hyperwatch.engine.network.services import role_of
from hyperwatch.engine.types import Example
from hyperwatch_connectors.events import CONTINUES, NO_TIME, RECORD, Events
from hyperwatch_connectors.feeds.flows import HEADERS
from hyperwatch_connectors.tables import coded
from hyperwatch_models.network.duplicates import EXPORT
from hyperwatch_models.network.state import FLOW, Direction
from hyperwatch_models.signals.state import Records
from hyperwatch_models.stream.kernel import Doubles, Flags

INBOUND, EXPORTER = "inbound", "observer.ip"
_DIRECTIONS = sorted(Direction)
LARGEST = 1e18
"""Sizes are cut off here, so that their sums fit 32 bits."""
MIDSTREAM = "OTH"
"""Zeek's state for a connection whose start it did not see, as between two keep-alives."""


class Batch:
    """Has a `FLOW` for each record. One that is no flow, or goes to a group, judges no end.

    Traffic between two outside addresses counts as outbound, as the home networks may be public and
    not have been named.
    """

    def __init__(
        self, events: Events, ended: Doubles, now: Doubles, zones: Zones, share: Share
    ) -> None:
        self.events, self.ended = events, ended
        nothing: Sequence[str | None] = [None] * len(events)
        self.sources: Sequence[str | None] = events.entities or nothing
        self.targets = events.ids.get("destination.ip", nothing)
        transports, self.ports, protocols, states = (
            events.texts.get(name, nothing)
            for name in ("network.transport", "destination.port", "network.protocol", "state")
        )
        self.is_other = np.array(events.ids.get(RECORD, nothing), np.bool_)
        (sources, by_source), (targets, by_target) = coded(self.sources), coded(self.targets)
        owns_source, owns_target = (
            _owned(sources, share)[by_source],
            _owned(targets, share)[by_target],
        )
        self.own_flows = np.flatnonzero(owns_source & ~self.is_other)
        origin = _small(map(zones.of, sources))[by_source]
        zone = _small(map(zones.of, targets))[by_target]
        inward = np.where(origin == Zone.OUTSIDE, Direction.INBOUND, Direction.LATERAL)
        is_judged = (
            (zone != Zone.GROUP) | ~np.array(targets, np.bool_)[by_target]
        ) & ~self.is_other
        is_broadcast = np.array([(each or "").endswith(".255") for each in targets])[by_target]
        is_judged &= ~(
            (zone == Zone.HOME) & is_broadcast & ~(self._numbers("destination.bytes") > 0)
        )
        duration, sent = np.nan_to_num(self._numbers("duration")), self._numbers("source.bytes")
        received = self._numbers("destination.bytes")
        columns = {
            "source": _hashes(sources)[by_source],
            "target": _hashes(targets)[by_target],
            "port": _few_hashes(self.ports),
            "now": now,
            "began": ended - duration,
            "duration": duration,
            "sent": np.where(np.isnan(sent), self._numbers("network.bytes"), sent),
            "received": received,
            "direction": np.where(zone == Zone.HOME, inward, Direction.OUTBOUND),
            "role": _small(map(role_of, transports, self.ports, protocols)),
            "has_failed": self._numbers("failed") > 0,
            "has_protocol": np.array(protocols, np.bool_),
            "is_midstream": np.array(states, object) == MIDSTREAM,
            "is_one_way": np.isnan(sent) != np.isnan(received),
            "judges_source": is_judged & owns_source,
            "judges_target": is_judged & owns_target,
        }
        self.flows = np.zeros(len(events), FLOW)
        for name, column in columns.items():
            self.flows[name] = column
        self._directions = self.flows["direction"].tobytes()
        if self.flows["is_one_way"].any() or CONTINUES in events.ids or EXPORTER in events.ids:
            self._tell_connections(transports)

    def _tell_connections(self, transports: Sequence[str | None]) -> None:
        """Fill in what it takes to put the records of one connection together."""
        flows, ids = self.flows, self.events.ids
        nothing: Sequence[str | None] = [None] * len(flows)
        names, by_name = coded(transports)
        rest = _few_hashes(ids.get("source.port", nothing)), _hashes(names)[by_name]
        codes = flows["source"]
        for part in flows["target"], flows["port"], *rest:
            codes = (codes ^ codes >> 29) * 0x5851F42D4C957F2D + part
        flows["connection"] = codes
        flows["may_continue"] = np.array(ids.get(CONTINUES, nothing), np.bool_)
        flows["is_tcp"] = np.array([name == "tcp" for name in names], np.bool_)[by_name]
        packets = np.fmax(self._numbers("source.packets"), self._numbers("destination.packets"))
        is_small = np.fmax(flows["sent"], flows["received"]) <= HEADERS * packets
        flows["is_acknowledgement"] = flows["is_tcp"] & is_small & ~flows["has_failed"]

    def drop_duplicates(self, find: Callable[[Records], Flags]) -> None:
        """Have the flows that `find` picks from their `EXPORT` records judge and teach nothing."""
        events, flows = self.events, self.flows
        if not any(exporters := events.ids.get(EXPORTER, ())):
            return
        codes = flows["connection"] ^ -np.isnan(flows["sent"]).astype(np.int64)  # A reply is apart.
        is_exported = np.array(exporters, np.bool_) & ~self.is_other & (events.times != NO_TIME)
        exports = np.empty(len(events), EXPORT)
        exports["flow"], exports["began"] = codes, flows["began"]
        exports["duration"] = flows["duration"]
        exports["size"] = np.nan_to_num(flows["sent"]) + np.nan_to_num(flows["received"])
        exports["exporter"] = (_few_hashes(exporters) | 1) * is_exported
        is_duplicate = find(exports)
        flows["judges_source"] &= ~is_duplicate
        flows["judges_target"] &= ~is_duplicate
        self.own_flows = self.own_flows[~is_duplicate[self.own_flows]]

    def flows_to_score(self) -> Events:
        """Return `own_flows`. Inbound ones have their own model, or probes would be the normal."""
        events, rows = self.events, self.own_flows
        if (is_inbound := self.flows["direction"] == Direction.INBOUND).any():
            kinds = zip(events.kinds or [""] * len(events), is_inbound.tolist(), strict=True)
            events = replace(events, kinds=[INBOUND if each else kind for kind, each in kinds])
        return events if len(rows) == len(events) else events.take(rows).without_gaps()

    def direction(self, row: int) -> Direction:
        return _DIRECTIONS[self._directions[row]]

    def example(self, row: int) -> Example:
        """Return what verdicts on single flows are compared with."""
        sent, received = np.nan_to_num(self.flows[["sent", "received"]][row].item()).tolist()
        numbers = {"source.bytes": sent, "destination.bytes": received}
        return Example("", numbers, {"destination.port": self.ports[row] or ""}, {}, {})

    def _numbers(self, name: str) -> NDArray[np.float64]:
        if name not in self.events.names:
            return np.full(len(self.events), np.nan)
        return np.clip(self.events.numbers[:, self.events.names.index(name)], 0, LARGEST)


def _hashes(texts: Sequence[str | None]) -> NDArray[np.int64]:
    return hash_array(np.array(texts, object), categorize=False).view(np.int64)


def _few_hashes(texts: Sequence[str | None]) -> NDArray[np.int64]:
    """The same, for a column that may have few distinct texts."""
    distinct, codes = coded(texts)
    return _hashes(distinct)[codes]


def _small(values: Iterable[int]) -> NDArray[np.int8]:
    return np.frombuffer(bytes(values), np.int8)


def _owned(addresses: Sequence[str | None], share: Share) -> NDArray[np.bool_]:
    if share.partitions == 1:
        return np.ones(len(addresses), np.bool_)
    return np.fromiter(map(share.owns, addresses), np.bool_)
