"""How the names in a feed find the fields of a record."""

import re
from collections.abc import Iterable
from functools import lru_cache

Names = str | tuple[str, ...]
"""A field, or several of which each record takes the first that it has."""

Joined = str | tuple[Names, ...]
"""Like `Names`, but an inner list or a name with `*` joins the values of several fields."""


def listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


@lru_cache(maxsize=8192)
def fold(name: str) -> str:
    """`src_addr`, `SrcAddr` and `Src Addr` are one name."""
    return "".join(filter(str.isalnum, name.casefold())) or name


def matches(pattern: str, name: str) -> bool:
    """Whether a name fits, where `*` stands for any text."""
    if "*" not in pattern:
        return fold(pattern) == fold(name)
    first, *middle, last = pattern.casefold().split("*")
    name, at = name.casefold(), len(first)
    for part in middle:
        if (at := name.find(part, at)) < 0:
            return False
        at += len(part)
    return name.startswith(first) and name[at:].endswith(last)


@lru_cache(maxsize=8192)
def words(name: str) -> str:
    """`flowStartMs` and `flow.start_ms` as `flow start ms`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]", name)).lower()


class Index:
    """The names of one table, for look-up."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)
        self._folded: dict[str, list[str]] = {}
        self._found: dict[Names, list[str]] = {}
        for name in self._names:
            self._folded.setdefault(fold(name), []).append(name)

    def find(self, wanted: Names) -> list[str]:
        """The names that fit, best first, in an order that no other name can change."""
        if wanted not in self._found:
            self._found[wanted] = [name for one in listed(wanted) for name in self._find(one)]
        return self._found[wanted]

    def _find(self, pattern: str) -> list[str]:
        if "*" in pattern:
            return [name for name in self._names if matches(pattern, name)]
        return sorted(self._folded.get(fold(pattern), ()), key=pattern.__ne__)
