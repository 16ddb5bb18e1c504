"""Generated domains: too many of a host's new domains are spelled at random, or do not exist.

Each share is compared with the host's past and its peers' by a G-test, over minutes and over hours.
"""

import math
from typing import Self

import msgspec
from msgspec.structs import astuple

from hyperwatch.engine.network.names.census import Census
from hyperwatch.engine.network.names.memory import HOUR, WEEK, fading, recall
from hyperwatch.engine.network.names.precedents import FAINT
from hyperwatch.engine.network.names.sighting import Lookup, Sighting
from hyperwatch.engine.network.names.spelling import randomness
from hyperwatch.engine.network.suspicions import Suspicion
from hyperwatch.engine.types import Reason
from hyperwatch.text import counted, plain

_TYPES = frozenset(("A", "AAAA", None))
"""A mail server asks for the MX and TXT records of whatever domains its spam names."""
_SPANS = HOUR / 6, 8 * HOUR
_SHIFT = 12 * HOUR
"""What a host does becomes its past after one or two of these."""
_RANDOM, _MISSING = 0.12, 0.04
"""The usual shares among new domains, until a site has shown its own."""
_PRIOR = 30.0
"""How many domains those shares count for at a site, and the site's for a host."""
_TRUST = 80.0
"""A usual share is never surer than if it came from so many domains, since browsing is bursty."""
_TELLING = 25.0
"""The log likelihood ratio at even odds."""
_SLOPE, _HIGHEST = 7.0, 5.0


class DomainTally(msgspec.Struct, array_like=True, gc=False):
    """Of domains that were new to a host."""

    asked: float = 0.0
    random: float = 0.0
    answered: float = 0.0
    missing: float = 0.0

    def add(self, other: Self, weight: float = 1.0, left: float = 1.0) -> None:
        self.asked = left * self.asked + weight * other.asked
        self.random = left * self.random + weight * other.random
        self.answered = left * self.answered + weight * other.answered
        self.missing = left * self.missing + weight * other.missing

    def fade(self, left: float) -> None:
        self.add(self, 0.0, left)

    def less(self, part: Self) -> "DomainTally":
        pairs = zip(astuple(self), astuple(part), strict=True)
        return DomainTally(*(max(whole - some, 0.0) for whole, some in pairs))

    def shares(self, random: float, missing: float) -> tuple[float, float]:
        """Return the shares that are random and missing, drawn towards those given."""
        return (
            (self.random + _PRIOR * random) / (self.asked + _PRIOR),
            (self.missing + _PRIOR * missing) / (self.answered + _PRIOR),
        )


class NewDomains(msgspec.Struct, array_like=True, gc=False):
    """One host's."""

    time: float
    shift_began: float
    recent: list[DomainTally]
    """One for each of `_SPANS`."""
    shift: DomainTally = msgspec.field(default_factory=DomainTally)
    last_shift: DomainTally = msgspec.field(default_factory=DomainTally)
    past: DomainTally = msgspec.field(default_factory=DomainTally)
    taught: DomainTally = msgspec.field(default_factory=DomainTally)
    """Its part of the site's tally."""

    def add(self, found: DomainTally, now: float) -> None:
        if now - self.shift_began >= _SHIFT:
            self.past.add(self.last_shift, left=1 - _SHIFT / WEEK)
            self.last_shift, self.shift, self.shift_began = self.shift, DomainTally(), now
        self.shift.add(found)
        self.taught.fade(fading(self.time, now, WEEK))
        for tally, span in zip(self.recent, _SPANS, strict=True):
            tally.add(found, left=fading(self.time, now, span))
        self.time = max(self.time, now)


class Generators(msgspec.Struct):
    hosts: dict[str, NewDomains] = {}
    site: DomainTally = msgspec.field(default_factory=DomainTally)
    time: float = 0.0

    def take(self, seen: Sighting, lookup: Lookup, census: Census, most: int) -> Suspicion | None:
        now, found = seen.now, _tally(seen, lookup)
        if found is None:
            return None
        found.fade(1 - census.popularity(seen.domain.users))
        host = recall(
            self.hosts,
            seen.client,
            most,
            lambda: NewDomains(now, now, [DomainTally() for _ in _SPANS]),
        )
        host.add(found, now)
        self.site.fade(fading(self.time, now, WEEK))
        self.time = max(self.time, now)
        random, missing = host.past.shares(*self.site.less(host.taught).shares(_RANDOM, _MISSING))
        missing = max(missing, _MISSING)  # Any host may open a page full of dead links.
        ratios = [
            _excess(one.random, one.asked, random) + _excess(one.missing, one.answered, missing)
            for one in host.recent
        ]
        ratio = max(ratios)
        # A host that stands out must not become what is usual for its peers.
        for tally in self.site, host.taught:
            tally.add(found, 0.25 / (1 + (3 * ratio / _TELLING) ** 2))
        if ratio < 1 or max(found.random, found.missing) <= (found.asked or found.answered) / 2:
            return None
        score = -math.log((_TELLING / ratio) ** _SLOPE + math.exp(-_HIGHEST))
        if score <= FAINT:
            return None
        return _suspicion(seen, host.recent[ratios.index(ratio)], random, missing, score)


def _tally(seen: Sighting, lookup: Lookup) -> DomainTally | None:
    """What a lookup adds. A domain counts once for a host, though its answer may come later."""
    name, domain, bit = seen.name, seen.domain, seen.host.bit
    is_answer = lookup.code in ("NOERROR", "NXDOMAIN") and not domain.answered & bit
    if not (seen.is_first or is_answer) or not name.is_public or lookup.type not in _TYPES:
        return None
    found = DomainTally()
    if seen.is_first and not name.is_hosted:
        found.asked, found.random = 1.0, randomness(name.domain.partition(".")[0])
    if is_answer:
        domain.answered |= bit
        found.answered, found.missing = 1.0, float(lookup.code == "NXDOMAIN" and name.is_bare)
    return found


def _excess(count: float, among: float, usual: float) -> float:
    """The log likelihood ratio that a share is above the usual one, and 0 if it is not."""
    if count <= usual * among:
        return 0.0
    pooled = (count + usual * _TRUST) / (among + _TRUST)
    return among * _divergence(count / among, pooled) + _TRUST * _divergence(usual, pooled)


def _divergence(share: float, expected: float) -> float:
    pairs = (share, expected), (1 - share, 1 - expected)
    return sum(p * math.log(p / q) for p, q in pairs if p > 0 and q > 0)


def _suspicion(
    seen: Sighting, tally: DomainTally, random: float, missing: float, score: float
) -> Suspicion:
    size, domain = max(tally.random, tally.missing), seen.name.domain
    why = (
        f"looked up {counted(round(max(tally.asked, tally.answered)), 'domain')} that it had not "
        f"used before, such as {plain(domain)}: {tally.random:,.0f} look random and "
        f"{tally.missing:,.0f} do not exist, where {random:.0%} and {missing:.0%} are usual"
    )
    reasons = [Reason("dns.question.registered_domain", domain, None, 1.0)]
    # A burst stays in the tallies for hours, and any stray domain would open it again.
    return Suspicion(seen.client, "generated_domains", "", score, size, why, reasons, _SPANS[1] / 2)
