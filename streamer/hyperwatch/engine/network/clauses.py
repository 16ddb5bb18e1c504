"""Puts the evidence on a flow into words and reasons."""

from typing import NamedTuple

from hyperwatch.engine.network.excursions import LISTED, Excursion
from hyperwatch.engine.types import Reason
from hyperwatch.text import counted, number, size, span
from hyperwatch_models.network.state import SCALES, Direction, Signal

DIRECTIONS = dict(zip(Direction, ("outbound", "inbound", "internal"), strict=True))
"""As ECS calls them."""
_WITHIN = dict(zip(SCALES, ("a minute", "an hour", "a day"), strict=True))
_NAMED = 4


class Evidence(NamedTuple):
    """An `EVIDENCE` record."""

    signal: int
    score: float
    size: float
    hourly: float
    usual: float
    seconds: float
    callers: float
    jitter: float
    sent: float
    received: float


class Ends(NamedTuple):
    """Where a record is from and to."""

    source: str
    target: str
    port: str
    direction: Direction
    domain: str | None

    @property
    def peer(self) -> str:
        return f"{self.target} ({self.domain})" if self.domain else self.target or "no address"

    @property
    def service(self) -> str:
        return f"{self.peer} on port {self.port}" if self.port else self.peer


class _Kind(NamedTuple):
    finding: str
    subject: str
    unit: str
    clause: str
    is_on_target: bool = False


_KINDS: dict[int, _Kind] = {
    Signal.UNREACHABLE: _Kind(
        "unreachable",
        "{port}",
        "clients without an answer",
        "{count} clients that it used to answer get none from {service}",
        is_on_target=True,
    ),
    Signal.CROWD: _Kind(
        "flood",
        "{target}",
        "sources",
        "about {count} sources called {service} in {within}{usually}",
        is_on_target=True,
    ),
    Signal.SCAN: _Kind(
        "scan",
        "{direction}",
        "probes",
        "about {count} probes in {within} got nothing{usually}; {reach}",
    ),
    Signal.GUESSING: _Kind(
        "password_guessing",
        "{port}",
        "short sessions",
        "about {count} short sessions of one size in {within}{usually}; {reach}",
    ),
    Signal.UNANSWERED: _Kind(
        "flood",
        "{target}",
        "unanswered flows",
        "about {count} unanswered flows to {service} in {within}{usually}",
    ),
    Signal.FLOOD: _Kind(
        "flood", "{target}", "flows", "about {count} flows to {service} in {within}{usually}"
    ),
    Signal.UPLOAD: _Kind(
        "upload",
        "{target}",
        "bytes sent",
        "sent a net {count} to {service} in {within}{usually}; {users}",
    ),
    Signal.DOWNLOAD: _Kind(
        "download",
        "{target}",
        "bytes received",
        "fetched a net {count} from {service} in {within}{usually}; {users}",
    ),
    Signal.BEACON: _Kind("beacon", "{target}:{port}", "calls", "{rhythm}; {users}"),
    Signal.FIRST_CONTACT: _Kind(
        "first_contact",
        "",
        "new services",
        "has begun to use inside services that few others use; {reach}",
    ),
    Signal.SURGE: _Kind(
        "surge", "{direction}", "flows", "about {count} flows in {within}{usually}; {reach}"
    ),
    Signal.ANOMALY: _Kind(
        "", "{port}", "odd flows", "about {count} odd flows in {within}{usually}; {reach}"
    ),
}


def identify(evidence: Evidence, ends: Ends) -> tuple[str, str, str]:
    """Return the entity, the finding and the subject."""
    kind, direction = _KINDS[evidence.signal], DIRECTIONS[ends.direction]
    subject = kind.subject.format(target=ends.target, port=ends.port, direction=direction)
    return ends.target if kind.is_on_target else ends.source, kind.finding, subject


class Clause(NamedTuple):
    """It is put into words only when an episode takes it, as most never are."""

    evidence: Evidence
    ends: Ends
    addresses: tuple[str, ...]
    ports: tuple[str, ...]
    """Both are its excursion's."""

    def __str__(self) -> str:
        evidence, ends = self.evidence, self.ends
        kind = _KINDS[evidence.signal]
        spell = size if kind.unit.startswith("bytes") else _whole
        return kind.clause.format(
            count=spell(evidence.size),
            within=_WITHIN.get(evidence.seconds, ""),
            usually=f", usually up to {spell(evidence.usual)}" if evidence.usual >= 1 else "",
            service=ends.service,
            reach=_reach(ends, self.addresses, list(self.ports)),
            users=_users(evidence.callers),
            rhythm=_rhythm(evidence, ends) if evidence.signal == Signal.BEACON else "",
        )


def describe(evidence: Evidence, ends: Ends, excursion: Excursion) -> tuple[Clause, list[Reason]]:
    """Return a `Suspicion`'s clause and reasons."""
    kind, within = _KINDS[evidence.signal], _WITHIN.get(evidence.seconds, "")
    why = Clause(evidence, ends, excursion.addresses, excursion.ports)
    figures = {kind.unit: float(round(evidence.size))}
    if evidence.signal == Signal.BEACON:
        figures |= {"seconds between calls": evidence.seconds, "jitter": evidence.jitter}
        figures |= {"bytes sent": evidence.sent}
        figures |= {"bytes received": evidence.received} if evidence.received else {}
        figures |= {"callers of the peer": evidence.callers}
        return why, [Reason(name, x, None, 1 / len(figures)) for name, x in figures.items()]
    name = kind.unit if evidence.signal == Signal.UNREACHABLE else f"{kind.unit} in {within}"
    return why, [Reason(name, figures[kind.unit], float(round(evidence.usual)), 1.0)]


def _rhythm(evidence: Evidence, ends: Ends) -> str:
    # In NetFlow a reply is a record of its own, so 0 may mean unknown.
    back = f" and {size(evidence.received)} back" if evidence.received else ""
    return (
        f"{_whole(evidence.size)} calls to {ends.service}, every {span(evidence.seconds)} with "
        f"{evidence.jitter:.0%} of jitter, {size(evidence.sent)} out{back}"
    )


def _users(callers: float) -> str:
    return "no other host calls it" if callers <= 1 else f"{_whole(callers)} hosts call it"


def _reach(ends: Ends, addresses: tuple[str, ...], ports: list[str]) -> str:
    is_cut = len(addresses) == LISTED
    targets = [each for each in addresses if each != ends.source]
    whom = ends.peer if targets in ([], [ends.target]) else _some(targets, "host", is_cut)
    if len(ports) <= 1:
        return f"to {whom} on port {ports[0]}" if ports else f"to {whom}"
    return f"to {whom} on ports {_some(ports, 'port', len(ports) == LISTED)}"


def _some(names: list[str], noun: str, is_cut: bool) -> str:
    listed, rest = ", ".join(names[:_NAMED]), len(names) - _NAMED
    if rest <= 0:
        return listed
    return f"{listed} and {'at least ' * is_cut}{counted(rest, f'other {noun}')}"


def _whole(count: float) -> str:
    return number(round(count))
