"""Evidence from DNS, TLS and HTTP records, and from an intrusion detector's alerts."""

import msgspec

from hyperwatch.engine.network.addresses import Share, Zone, Zones
from hyperwatch.engine.network.names.census import Census, Resident
from hyperwatch.engine.network.names.clients import AGENT, FINGERPRINT, Call, Clients
from hyperwatch.engine.network.names.domains import LONGEST, KnownDomain, Name, name_of
from hyperwatch.engine.network.names.generated import Generators
from hyperwatch.engine.network.names.memory import DAY, check_codes, fading, keep
from hyperwatch.engine.network.names.precedents import FAINT, NamePrecedents
from hyperwatch.engine.network.names.sighting import Lookup, Sighting
from hyperwatch.engine.network.names.signatures import Signatures, Trip
from hyperwatch.engine.network.names.tunnels import Tunnels
from hyperwatch.engine.network.suspicions import NOTABLE, Suspicion
from hyperwatch_connectors.events import RECORD, Events

__all__ = ["Names", "NamesState"]

_LOCAL_PORTS = frozenset(("137", "5353", "5355"))
"""NetBIOS, mDNS and LLMNR, which Zeek logs as DNS."""
_NO_PEER = ("127.", "0.0.0.0", "::")
_FEWEST = 1024


class NamesState(msgspec.Struct):
    census: Census = msgspec.field(default_factory=Census)
    domains: dict[str, KnownDomain] = {}
    """By registered domain, or by address for a peer that was called by no name."""
    names: dict[str, str] = {}
    """By address."""
    tunnels: Tunnels = msgspec.field(default_factory=Tunnels)
    generators: Generators = msgspec.field(default_factory=Generators)
    clients: Clients = msgspec.field(default_factory=Clients)
    signatures: Signatures = msgspec.field(default_factory=Signatures)
    precedents: NamePrecedents = msgspec.field(default_factory=NamePrecedents)


class Names:
    """Learns from every record, and judges those whose destination is in its share.

    It changes `state` in place. No table has more than `capacity` entries, or twice that for
    domains and addresses.
    """

    def __init__(self, state: NamesState, zones: Zones, share: Share, capacity: int) -> None:
        check_codes(state.tunnels.sent)
        self._state, self._zones, self._share = state, zones, share
        self._most = max(capacity, _FEWEST)

    def state(self) -> NamesState:
        return self._state

    def domain_of(self, address: str) -> str | None:
        """Return the name by which hosts last reached an address."""
        return self._state.names.get(address)

    def take(self, events: Events, row: int, now: float) -> list[Suspicion]:
        """Take in the next record that is not a flow. `now` is in seconds watched."""
        client = events.entities[row] if events.entities else ""
        server, record = _id(events, "destination.ip", row) or "", _id(events, RECORD, row)
        found: list[Suspicion | None] = []
        if record == "dns":
            found = self._lookup(events, row, now, client, server)
        elif record == "alert":
            found = self._alert(events, row, now, client, server)
        elif record in ("tls", "http"):
            found = self._call(events, row, now, client, server)
        weighed = []
        for one in found:
            if one and one.score > FAINT:
                score = self._state.precedents.weigh(one, client, now, self._most)
                if score > NOTABLE:
                    weighed.append(one._replace(score=score))
        return weighed

    def _lookup(
        self, events: Events, row: int, now: float, client: str, server: str
    ) -> list[Suspicion | None]:
        state, most = self._state, self._most
        text = _id(events, "dns.question.name", row)
        ports = events.texts.get("destination.port")
        if not text or (ports and ports[row] in _LOCAL_PORTS):
            return []
        lookup = Lookup(
            _id(events, "dns.question.type", row),
            _id(events, "dns.response_code", row),
            (_id(events, "dns.resolved_ip", row) or "").split(),
        )
        for address in lookup.addresses:
            if not address.startswith(_NO_PEER):
                keep(state.names, address, text[:LONGEST].lower().rstrip("."), 2 * most)
        if self._is_inbound(client, server):
            return []
        host = state.census.host(client, now, most)
        if lookup.code == "NOERROR" and client != server and self._zones.of(server) is Zone.HOME:
            state.census.note_resolver(server, now, most)
        if (name := name_of(text)) is None:
            return []
        is_relay = now < host.relays_until
        seen = self._sighting(now, client, host, name, is_user=not is_relay)
        if not self._share.owns(server) or (is_relay and seen.domain.users & ~host.bit):
            return []
        tunnel = state.tunnels.take(seen, lookup, state.census, most)
        return [
            tunnel,
            None if is_relay else state.generators.take(seen, lookup, state.census, most),
        ]

    def _call(
        self, events: Events, row: int, now: float, client: str, server: str
    ) -> list[Suspicion | None]:
        state, most = self._state, self._most
        if self._is_inbound(client, server):  # Anybody may send any Host header.
            return []
        text = _without_port(_id(events, "destination.domain", row) or "")
        host, name = state.census.host(client, now, most), name_of(text)
        is_outward = self._zones.of(server) is Zone.OUTSIDE
        if name:
            seen = self._sighting(now, client, host, name)
            state.tunnels.visit(seen)
            peer = seen.domain
            if is_outward:  # A proxy at home is called by every name.
                keep(state.names, server, name.text, 2 * most)
        field = AGENT if _id(events, RECORD, row) == "http" else FINGERPRINT
        if not (software := _id(events, field, row)):
            return []
        if not name:
            if not is_outward:
                return []
            peer = self._domain(server, now)
            peer.users |= host.bit
        # A peer is known if it is popular, or if it was in use long before.
        rarity = (1 - state.census.popularity(peer.users)) * fading(peer.since, now, 7 * DAY)
        is_bare = not name and server not in state.names
        call = Call(
            now, client, host, field, software, name.text if name else server, is_bare, rarity
        )
        known = state.clients.learn(call, most)
        if not self._share.owns(server) or not (is_outward or (name and name.is_public)):
            return []
        return [state.clients.take(call, known, state.census, most)]

    def _alert(
        self, events: Events, row: int, now: float, client: str, server: str
    ) -> list[Suspicion | None]:
        rule = _id(events, "rule.name", row) or _id(events, "rule.id", row)
        if not rule or not self._share.owns(server):
            return []
        census, most = self._state.census, self._most
        bit = 0 if self._zones.of(client) is Zone.OUTSIDE else census.host(client, now, most).bit
        category, severity = _id(events, "rule.category", row), _id(events, "event.severity", row)
        trip = Trip(now, client, server, bit, rule[:LONGEST], category, severity)
        return [self._state.signatures.take(trip, census, most)]

    def _is_inbound(self, client: str, server: str) -> bool:
        return self._zones.of(client) is Zone.OUTSIDE and self._zones.of(server) is Zone.HOME

    def _domain(self, key: str, now: float) -> KnownDomain:
        domains = self._state.domains
        return keep(domains, key, domains.get(key) or KnownDomain(now), 2 * self._most)

    def _sighting(
        self, now: float, client: str, host: Resident, name: Name, is_user: bool = True
    ) -> Sighting:
        domain = self._domain(name.domain, now)
        is_first = not domain.users & host.bit
        if is_user:
            domain.users |= host.bit
        return Sighting(now, client, host, name, domain, is_first)


def _id(events: Events, name: str, row: int) -> str | None:
    column = events.ids.get(name)
    return column[row] if column else None


def _without_port(host: str) -> str:
    name, _, port = host.rpartition(":")
    return name if name and port.isdigit() else host
