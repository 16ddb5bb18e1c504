"""One record, as each kind of evidence takes it."""

from typing import NamedTuple

from hyperwatch.engine.network.names.census import Resident
from hyperwatch.engine.network.names.domains import KnownDomain, Name


class Sighting(NamedTuple):
    """A host has used a name."""

    now: float
    client: str
    host: Resident
    name: Name
    domain: KnownDomain
    is_first: bool
    """Whether this host had not used the domain before."""


class Lookup(NamedTuple):
    type: str | None
    code: str | None
    """None until it is answered."""
    addresses: list[str]
