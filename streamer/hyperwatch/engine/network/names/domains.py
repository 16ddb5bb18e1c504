"""A name taken apart: who registered it, and what stands before that."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import msgspec
from publicsuffixlist import PublicSuffixList

from hyperwatch.engine.network.names.spelling import randomness

LONGEST = 255
ROOT = "."
"""The domain of names that end in data, as a tunnel sends them straight to its own server."""

_NEVER_FORWARDED = ("arpa", "local")
_RESERVED = ("example", "test")
_PIECES = re.compile(r"[^._-]{4,}")
_DATA = re.compile(r"(?=.*\d)[^-]{12,}")


class KnownDomain(msgspec.Struct, array_like=True, gc=False):
    since: float
    users: int = 0
    """The hosts that have asked for it, or connected to it."""
    answered: int = 0
    """The hosts whose first answer has been counted."""


class Name(NamedTuple):
    text: str
    domain: str
    """The registered one, such as example.co.uk."""
    pieces: tuple[tuple[str, float], ...]
    """The parts before the domain that look like data, each with its size in characters."""
    is_public: bool
    """Whether anybody could register the domain, which is not so under a suffix such as `lan`."""
    is_hosted: bool
    """Whether a provider gave the domain out, as under cloudfront.net, often with a random name."""
    is_bare: bool
    """Whether it is the domain itself, or its `www`."""


@lru_cache(maxsize=1 << 14)
def name_of(text: str) -> Name | None:
    """Return None for a single label, a public suffix, an address or a reverse or mDNS name."""
    labels = list(filter(None, text[-LONGEST:].lower().split(".")))
    if len(labels) < 2 or labels[-1] in _NEVER_FORWARDED or ":" in labels[-1]:
        return None
    if len(labels) == 4 and all(map(str.isdigit, labels)):
        return None
    name = ".".join(labels)
    is_public = _is_top_level(labels[-1])
    if not is_public and _DATA.fullmatch(labels[-1]):
        domain, before = ROOT, name
    elif found := _suffixes(False).privatesuffix(name):
        domain, before = found, name[: -len(found)]
    else:
        return None
    if "._domainkey." in before:  # Mail servers fetch keys, whose names are often random.
        before = before.partition("._domainkey")[2]
    sizes = ((piece, len(piece) * _randomness(piece)) for piece in _PIECES.findall(before))
    pieces = tuple((piece, size) for piece, size in sizes if size >= 2)
    is_hosted = domain.count(".") > 1 and _suffixes(True).privatesuffix(domain) != domain
    return Name(name, domain, pieces, is_public, is_hosted, before in ("", "www."))


_randomness = lru_cache(maxsize=1 << 12)(randomness)


@lru_cache(maxsize=1 << 10)
def _is_top_level(label: str) -> bool:
    return label in _RESERVED or bool(
        _suffixes(True).publicsuffix(f"a.{label}", accept_unknown=False)
    )


@cache
def _suffixes(only_icann: bool) -> PublicSuffixList:
    return PublicSuffixList(only_icann=only_icann)
