"""Rare clients: a TLS fingerprint or HTTP agent that is new here keeps calling rare peers."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

import msgspec

from hyperwatch.engine.network.names.census import Census, Resident, settled
from hyperwatch.engine.network.names.memory import DAY, HOUR, fading, keep, recall
from hyperwatch.engine.network.names.precedents import FAINT
from hyperwatch.engine.network.suspicions import Suspicion
from hyperwatch.engine.types import Reason
from hyperwatch.text import counted, plain

AGENT, FINGERPRINT = "user_agent.original", "tls.client.ja3"

_LONGEST = 200
_VERSION = re.compile(r"\b[\da-f-]{16,}\b|\d+(?:[._]\d+)*")
_PAUSE = HOUR / 12
"""Calls closer together than this count as one."""
_BASE = -5.0
_WEIGHTS = {
    "calls": 1.0,
    "bare addresses": 1.5,
    "calls to bare addresses": 1.0,
    "unsettled host": -5.0,
    "known peers": -6.0,
    "popularity": -10.0,
    "days in use": -1.0,
}


class Call(NamedTuple):
    now: float
    client: str
    host: Resident
    field: str
    software: str
    peer: str
    is_bare: bool
    peer_rarity: float
    """From 0 to 1, for a peer that is new and that no other host uses."""


class Software(msgspec.Struct, array_like=True, gc=False):
    since: float
    users: int = 0


class Caller(msgspec.Struct, array_like=True, gc=False):
    """One host's calls with one piece of software. The counts fade over a day."""

    time: float
    counted_at: float
    records: float = 0.0
    rare: float = 0.0
    bare: float = 0.0
    calls: float = 0.0


class Clients(msgspec.Struct):
    software: dict[str, Software] = {}
    callers: dict[str, Caller] = {}

    def learn(self, call: Call, most: int) -> Software:
        known = recall(self.software, family(call.software), most, lambda: Software(call.now))
        known.users |= call.host.bit
        return known

    def take(self, call: Call, known: Software, census: Census, most: int) -> Suspicion | None:
        now, subject = call.now, family(call.software)
        key = f"{call.client} {subject}"
        caller = keep(self.callers, key, self.callers.get(key) or Caller(now, now - _PAUSE), most)
        left, caller.time = fading(caller.time, now, DAY), max(caller.time, now)
        caller.records = left * caller.records + 1
        caller.rare = left * caller.rare + call.peer_rarity
        caller.bare = left * caller.bare + call.is_bare
        caller.calls *= left
        if call.peer_rarity <= 0.5:
            return None
        if now - caller.counted_at >= _PAUSE:
            caller.calls, caller.counted_at = caller.calls + 1, now
        calls, bare = -math.log(1 / max(caller.calls, 1) + 0.04), caller.bare / caller.records
        evidence = {
            "calls": calls,
            "bare addresses": bare,
            "calls to bare addresses": calls * bare,
            "unsettled host": 1 - settled(known.since - call.host.since),
            "known peers": 1 - caller.rare / caller.records,
            "popularity": census.popularity(known.users),
            "days in use": max(now - known.since, 0) / DAY,
        }
        score = _BASE + sum(_WEIGHTS[name] * value for name, value in evidence.items())
        if score <= FAINT:
            return None
        what = "HTTP agent" if call.field == AGENT else "TLS fingerprint"
        why = (
            f"used the {what} {plain(call.software, 120)}, which is new here and on "
            f"{census.usage(known.users)}, for {counted(round(caller.rare), 'call')} to rare peers "
            f"such as {plain(call.peer)}"
        )
        reasons = [Reason(call.field, call.software, None, 1.0)]
        return Suspicion(
            call.client, "rare_client", subject, score, max(caller.calls, 1), why, reasons
        )


@lru_cache(maxsize=1 << 10)
def family(software: str) -> str:
    """An agent without its versions and ids, so that an update is nothing new."""
    is_fingerprint = re.fullmatch(r"[\da-f]{32}|[tqd]\w{9}_\w{12}_\w{12}", software)
    return software if is_fingerprint else _VERSION.sub("#", software)[:_LONGEST]
