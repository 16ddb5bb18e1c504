"""DNS tunnels: a host sends much new data in the names under a domain that few others use."""

import math

import msgspec

from hyperwatch.engine.network.names.census import Census, settled
from hyperwatch.engine.network.names.domains import ROOT
from hyperwatch.engine.network.names.memory import (
    DAY,
    HOUR,
    Codes,
    fading,
    is_new,
    keep,
    no_codes,
    with_room,
)
from hyperwatch.engine.network.names.precedents import FAINT
from hyperwatch.engine.network.names.sighting import Lookup, Sighting
from hyperwatch.engine.network.suspicions import Suspicion
from hyperwatch.engine.types import Reason
from hyperwatch.text import counted, plain

_CARRIERS = frozenset(("TXT", "NULL", "MX", "CNAME", "SRV", "KEY", "PRIVATE", "query-65399"))
"""The types whose answers have room for data."""
_BROWSERS = frozenset(("HTTPS", "query-65", "65"))
"""Only a client that means to connect asks for this type."""
_FULL_NAME = 60.0
"""One name counts for at most so many characters, so that it takes many."""
_TELLING_DATA = 4000.0
"""Characters in a day, at about even odds."""
_COLD, _COLD_SPAN = 3.0, 4 * HOUR
"""At first every domain seems rare, as the host's peers have yet to show that they use it.

So it takes up to that many times more data.
"""
_WEIGHTS = {
    "data": 3.0,
    "length": 0.3,
    "carriers": 1.0,
    "new domain": 1.0,
    "popularity": -10.0,
    "ordinary names": -4.0,
    "visits": -7.0,
    "reputation codes": -7.0,
}


class Channel(msgspec.Struct, array_like=True, gc=False):
    """One host's use of one domain, since its first name with data. The counts fade over a day."""

    time: float
    data: float = 0.0
    """Characters, in pieces that the host had not sent before."""
    names: float = 0.0
    carriers: float = 0.0
    visits: float = 0.0
    """Signs that the host connects to those names, as it does to a CDN's."""
    lookups: float = 0.0
    ordinary: float = 0.0
    resolved: float = 0.0
    listed: float = 0.0
    """Answers such as 127.0.0.2, by which reputation services reply."""

    def fade(self, now: float) -> None:
        if now - self.time >= 60:
            left, self.time = fading(self.time, now, DAY), now
            for name in self.__struct_fields__[1:]:
                setattr(self, name, getattr(self, name) * left)


class Tunnels(msgspec.Struct):
    channels: dict[str, Channel] = {}
    sent: Codes = msgspec.field(default_factory=no_codes)

    def visit(self, seen: Sighting) -> None:
        if seen.name.pieces and (channel := self.channels.get(_key(seen))):
            channel.visits += 1

    def take(self, seen: Sighting, lookup: Lookup, census: Census, most: int) -> Suspicion | None:
        key, pieces = _key(seen), seen.name.pieces
        channel = self.channels.get(key)
        if not pieces:
            if channel:
                channel.lookups += 1
                channel.ordinary += 1
            return None
        channel = keep(self.channels, key, channel or Channel(seen.now), most)
        channel.fade(seen.now)
        channel.lookups += 1
        channel.visits += lookup.type in _BROWSERS
        for address in lookup.addresses[:1]:
            channel.resolved += 1
            channel.listed += address.startswith("127.") and address != "127.0.0.1"
        self.sent = with_room(self.sent)
        data = sum(size for piece, size in pieces if is_new(self.sent, f"{key} {piece}"))
        if not data:
            return None
        channel.data += min(data, _FULL_NAME)
        channel.names += 1
        channel.carriers += lookup.type in _CARRIERS
        if channel.data < _TELLING_DATA / 20:  # Nothing could lift it above `FAINT`.
            return None
        score = _score(channel, seen, census)
        return _suspicion(channel, seen, census, score) if score > FAINT else None


def _key(seen: Sighting) -> str:
    return f"{seen.client} {seen.name.domain}"


def _score(channel: Channel, seen: Sighting, census: Census) -> float:
    since, users = seen.domain.since, seen.domain.users
    peers = 1 - 2 / max(len(census.hosts), 2)  # All but this host and its resolver.
    telling = _TELLING_DATA * (1 + _COLD * peers * fading(0, seen.now, _COLD_SPAN))
    evidence = {
        "data": -math.log(telling / channel.data + 0.3),
        "length": math.log(2 * channel.data / channel.names / _FULL_NAME),
        "carriers": channel.carriers / channel.names,
        "new domain": settled(since) * fading(since, seen.now, 2 * DAY),
        "popularity": 0.0 if seen.name.domain == ROOT else census.popularity(users),
        "ordinary names": channel.ordinary / channel.lookups,
        "visits": min(channel.visits / channel.names, 1.0),
        "reputation codes": channel.listed / (channel.resolved + 1),
    }
    return sum(_WEIGHTS[name] * value for name, value in evidence.items())


def _suspicion(channel: Channel, seen: Sighting, census: Census, score: float) -> Suspicion:
    name, names = seen.name, round(channel.names)
    under = "with no domain" if name.domain == ROOT else f"under {plain(name.domain)}"
    why = (
        f"looked up {counted(names, 'new name')} that look like data {under}, "
        f"such as {plain(name.text, 80)}; {census.usage(seen.domain.users)} use that domain"
    )
    reasons = [Reason("dns.question.name", name.text, None, 1.0)]
    return Suspicion(seen.client, "dns_tunnel", name.domain, score, channel.names, why, reasons)
