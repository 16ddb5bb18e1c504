"""The hosts of a site, and how many of them use a domain, a client or a signature."""

import math

import msgspec

from hyperwatch.engine.network.names.memory import DAY, HOUR, keep

BITS = 63
"""A set of hosts is a number with one bit for each. Beyond so many hosts, they share bits."""
_SETTLING = 6 * HOUR


class Resident(msgspec.Struct, array_like=True, gc=False):
    bit: int
    since: float
    relays_until: float = -1.0
    """While it answers other hosts' lookups, its own are taken for theirs."""


class Census(msgspec.Struct):
    hosts: dict[str, Resident] = {}
    arrivals: int = 0

    def host(self, address: str, now: float, most: int) -> Resident:
        if (host := self.hosts.get(address)) is None:
            host = Resident(1 << self.arrivals % BITS, now)
            self.arrivals += 1
        return keep(self.hosts, address, host, most)

    def note_resolver(self, address: str, now: float, most: int) -> None:
        self.host(address, now, most).relays_until = now + DAY

    def count(self, users: int) -> float:
        """Estimate how many hosts a set holds."""
        bits, hosts = users.bit_count(), len(self.hosts)
        if hosts <= BITS or bits <= 1:
            return bits
        return hosts * (1 - math.pow(1 - min(bits, BITS - 0.5) / BITS, BITS / hosts))

    def popularity(self, users: int) -> float:
        """From 0, for what one host uses, to 1 for what is common here.

        A few infected hosts must not vouch for each other, so a larger site needs more users.
        """
        others = max(self.count(users) - 1, 0)
        return others**2 / (others**2 + max(len(self.hosts), 1) / 2)

    def usage(self, users: int) -> str:
        count, hosts = round(self.count(users)), len(self.hosts)
        about = "about " * (hosts > BITS and count > 1)
        return f"{about}{min(count, hosts):,} of {hosts:,} hosts"


def settled(watched: float) -> float:
    """From 0 to 1: how much it means that something was not seen in so many seconds."""
    return max(watched, 0) / (max(watched, 0) + _SETTLING)
