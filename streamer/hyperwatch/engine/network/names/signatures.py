"""An intrusion detector's alerts, weighed by severity, direction and how usual they are here."""

import math
import re
from typing import NamedTuple

import msgspec

from hyperwatch.engine.network.names.census import BITS, Census, settled
from hyperwatch.engine.network.names.memory import DAY, WEEK, code_of, fading, recall
from hyperwatch.engine.network.suspicions import Suspicion
from hyperwatch.engine.types import Reason
from hyperwatch.text import counted, plain

_SEVERITIES = {"1": 3.0, "2": -2.5, None: -2.5, "3": -5.0}
"""The log odds of a new signature that a home host trips. Suricata's 1 is the worst."""
_LEAST = -7.0
_INFORMATIONAL = re.compile(
    r"^(\w+ (INFO|POLICY|GAMES|CHAT|P2P|FILE_SHARING)|SURICATA) |Privacy Violation|Not Suspicious"
)
"""Rules on policy have severity 1 in the stock classification, though they tell of no attack."""
_WEIGHTS = {
    "inbound": -6.0,
    "unsettled site": -1.5,
    "earlier days": -2.0,
    "other hosts": -1.2,
    "popularity": -5.0,
}


class Trip(NamedTuple):
    """One alert."""

    now: float
    client: str
    server: str
    bit: int
    """The client's, or 0 if it called in from outside."""
    rule: str
    category: str | None
    severity: str | None


class KnownSignature(msgspec.Struct, array_like=True, gc=False):
    day_began: float
    days: float = 0.0
    """On how many earlier days it was tripped. They fade over four weeks."""
    today: int = 0
    clients: int = 0


class Signatures(msgspec.Struct):
    known: dict[str, KnownSignature] = {}

    def take(self, trip: Trip, census: Census, most: int) -> Suspicion:
        now, is_inbound = trip.now, not trip.bit
        key = f"{'in' if is_inbound else 'out'} {trip.rule}"
        known = recall(self.known, key, most, lambda: KnownSignature(now))
        if now - known.day_began >= DAY:
            known.days = (known.days + 1) * fading(known.day_began, now, 4 * WEEK)
            known.day_began, known.today = now, 0
        known.today += 1
        known.clients |= trip.bit or 1 << code_of(trip.client) % BITS
        clients = known.clients.bit_count()
        evidence = {
            "inbound": float(is_inbound),
            "unsettled site": 1 - settled(now),
            "earlier days": math.log1p(known.days),
            "other hosts": math.log(clients),
            "popularity": 0.0 if is_inbound else census.popularity(known.clients),
        }
        base = _SEVERITIES.get(trip.severity, _LEAST)
        if _INFORMATIONAL.search(f"{trip.rule} {trip.category}"):
            base = min(base, _SEVERITIES["3"])
        score = base + sum(_WEIGHTS[name] * value for name, value in evidence.items())
        about = filter(None, [trip.severity and f"severity {trip.severity}", trip.category])
        who = counted(clients, "outside source") if is_inbound else census.usage(known.clients)
        days = round(known.days)
        why = (
            f"{plain(trip.rule)} ({plain(', '.join(about)) or 'no severity'}) fired on a "
            f"connection from {plain(trip.client)} to {plain(trip.server)}; it has fired for "
            f"{who}, and on {counted(days, 'earlier day') if days else 'no earlier day'}"
        )
        entity = trip.server if is_inbound and clients > 1 else trip.client
        reasons = [Reason("rule.name", trip.rule, None, 1.0)]
        return Suspicion(entity, "signature", trip.rule, score, 1.0, why, reasons)
