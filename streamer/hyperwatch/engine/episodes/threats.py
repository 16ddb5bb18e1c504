"""The MITRE ATT&CK technique that a network finding suggests, as ECS `threat` fields."""

from typing import NamedTuple

import msgspec

_SITE = "https://attack.mitre.org"


class _Entry(NamedTuple):
    id: str
    name: str


_RECONNAISSANCE, _DISCOVERY = _Entry("TA0043", "Reconnaissance"), _Entry("TA0007", "Discovery")
_CREDENTIALS, _MOVEMENT = (
    _Entry("TA0006", "Credential Access"),
    _Entry("TA0008", "Lateral Movement"),
)
_COLLECTION, _EXFILTRATION = _Entry("TA0009", "Collection"), _Entry("TA0010", "Exfiltration")
_CONTROL, _IMPACT = _Entry("TA0011", "Command and Control"), _Entry("TA0040", "Impact")
_LEAK = _EXFILTRATION, _Entry("T1048", "Exfiltration Over Alternative Protocol")
_CHANNEL = _CONTROL, _Entry("T1071", "Application Layer Protocol")

_TECHNIQUES = {  # By finding, and by direction where that matters.
    "scan": (_DISCOVERY, _Entry("T1046", "Network Service Discovery")),
    "inbound scan": (_RECONNAISSANCE, _Entry("T1595", "Active Scanning")),
    "password_guessing": (_CREDENTIALS, _Entry("T1110", "Brute Force")),
    "flood": (_IMPACT, _Entry("T1498", "Network Denial of Service")),
    "beacon": _CHANNEL,
    "upload": _LEAK,
    "internal upload": (_COLLECTION, _Entry("T1074", "Data Staged")),
    "inbound upload": (_CONTROL, _Entry("T1105", "Ingress Tool Transfer")),
    "download": (_COLLECTION, _Entry("T1039", "Data from Network Shared Drive")),
    "inbound download": _LEAK,
    "first_contact": (_MOVEMENT, _Entry("T1021", "Remote Services")),
    "dns_tunnel": (_CONTROL, _Entry("T1572", "Protocol Tunneling")),
    "generated_domains": (_CONTROL, _Entry("T1568", "Dynamic Resolution")),
    "rare_client": _CHANNEL,
}


class Named(msgspec.Struct, frozen=True):
    """ECS `threat.tactic` or `threat.technique`, whose fields are lists."""

    id: list[str]
    name: list[str]
    reference: list[str]


class Threat(msgspec.Struct, frozen=True):
    tactic: Named
    technique: Named
    framework: str = "MITRE ATT&CK"


def threat_of(finding: str | None, direction: str | None) -> Threat | None:
    found = _TECHNIQUES.get(f"{direction} {finding}") or _TECHNIQUES.get(finding or "")
    return Threat(_named(found[0], "tactics"), _named(found[1], "techniques")) if found else None


def _named(entry: _Entry, folder: str) -> Named:
    return Named([entry.id], [entry.name], [f"{_SITE}/{folder}/{entry.id}/"])
