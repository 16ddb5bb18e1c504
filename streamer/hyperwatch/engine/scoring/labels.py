"""The verdicts that are kept for models that are made later."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.engine.codes import MAX_FIELDS, code_of
from hyperwatch.engine.types import Example, Label
from hyperwatch_models.stream.evidence import ANOMALY_SCORE, EVIDENCE
from hyperwatch_models.stream.labelled import CAPACITY, ODD, RIVALS, twin_gaps

TOTAL = 16 * CAPACITY
"""Examples of all kinds together. Each kind keeps `CAPACITY`, as its model would."""
SLACK = 1.25
"""A limit is passed by this factor before examples are dropped, as many at once cost less."""
FLOOD = 4
"""Until the next event, a kind may pass its limit by this factor."""
_PLAIN, _ACCEPTED, _ANOMALOUS = range(3)
_NO_EXAMPLE = [Example("", {}, {}, {}, {})]
"""Takes up the room of a verdict that has none."""


class _Held(msgspec.Struct, gc=False):
    verdict_id: str
    place: int
    example: Example
    label: Label


class Labels(Mapping[str, Label]):
    """Verdicts by id, oldest first, whose examples are chosen as a model chooses its own.

    Examples are dropped from the most numerous kind of event, and there from the most numerous
    sort of verdict: the oldest plain normals, or anomalies and accepted oddities with close twins.
    """

    def __init__(self, held: Mapping[str, Label], digests: Mapping[str, str]) -> None:
        self.held = dict(held)
        self.digests = dict(digests)
        """Of the verdicts that have lost some of their examples, as they were given."""
        self._sizes = Counter(kind for label in held.values() for kind in _kinds(label))
        self._total = self._sizes.total()
        self._has_grown = True

    def __getitem__(self, verdict_id: str) -> Label:
        return self.held[verdict_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)

    def has(self, verdict_id: str, label: Label) -> bool:
        """Whether this very verdict was added under this id."""
        if verdict_id in self.digests:
            return self.digests[verdict_id] == _digest(label)
        return self.held.get(verdict_id) == label

    def add(self, verdict_id: str, label: Label) -> None:
        """Keep a verdict whose id is not held. Call `trim` before the next event."""
        self.held[verdict_id], self._has_grown = label, True
        self._count(kinds := _kinds(label), 1)
        if full := {kind: CAPACITY for kind in kinds if self._sizes[kind] > FLOOD * CAPACITY}:
            self._thin(full)
        if self._total > SLACK * TOTAL:
            kinds = list(dict.fromkeys(k for each in self.held.values() for k in _kinds(each)))
            shares = _fair_shares([self._sizes[kind] for kind in kinds], TOTAL)
            self._thin(dict(zip(kinds, shares, strict=True)))

    def trim(self) -> bool:
        """Bring each kind within its limit. Return whether any examples were dropped."""
        sizes, self._has_grown = self._sizes.items() if self._has_grown else (), False
        if full := {kind: CAPACITY for kind, size in sizes if size > SLACK * CAPACITY}:
            self._thin(full)
        return bool(full)

    def remove(self, verdict_id: str) -> bool:
        """Forget a verdict. Return whether it was held."""
        if (label := self.held.pop(verdict_id, None)) is not None:
            self.digests.pop(verdict_id, None)
            self._count(_kinds(label), -1)
        return label is not None

    def _count(self, kinds: list[str], step: int) -> None:
        self._total += step * len(kinds)
        for kind in kinds:
            self._sizes[kind] += step
            if not self._sizes[kind]:
                del self._sizes[kind]

    def _thin(self, room: Mapping[str, int]) -> None:
        """Cut each of these kinds down to so many examples."""
        crowded: dict[str, tuple[list[_Held], ...]] = {
            kind: ([], [], []) for kind, size in room.items() if self._sizes[kind] > size
        }
        for verdict_id, label in self.held.items():
            for place, example in enumerate(label.examples or _NO_EXAMPLE):
                if sorts := crowded.get(example.kind):
                    sorts[_sort(example, label)].append(_Held(verdict_id, place, example, label))
        dropped = defaultdict(set)
        for kind, sorts in crowded.items():
            random = np.random.default_rng(code_of(next(reversed(self.held))))
            for sort, share in enumerate(_fair_shares(list(map(len, sorts)), room[kind])):
                members, excess = sorts[sort], len(sorts[sort]) - share
                by_age = sort == _PLAIN or not excess or share < 2
                for each in members[:excess] if by_age else _redundant(members, share, random):
                    dropped[each.verdict_id].add(each.place)
        for verdict_id, places in dropped.items():
            self._drop(verdict_id, places)

    def _drop(self, verdict_id: str, places: set[int]) -> None:
        label = self.held[verdict_id]
        if len(places) >= len(label.examples):
            self.remove(verdict_id)
            return
        self.digests[verdict_id] = self.digests.get(verdict_id) or _digest(label)
        self._count([label.examples[place].kind for place in places], -1)
        kept = [example for place, example in enumerate(label.examples) if place not in places]
        self.held[verdict_id] = msgspec.structs.replace(label, examples=kept)


def _kinds(label: Label) -> list[str]:
    return [example.kind for example in label.examples or _NO_EXAMPLE]


def _digest(label: Label) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(label, order="sorted")).hexdigest()[:16]


def _sort(example: Example, label: Label) -> int:
    if label.anomalous:
        return _ANOMALOUS
    return _PLAIN if example.evidence.get(EVIDENCE[ANOMALY_SCORE], np.inf) <= ODD else _ACCEPTED


def _fair_shares(sizes: Sequence[int], room: int) -> list[int]:
    """Cut the largest sizes to one level, so that all fit. Of equals, the later keep more."""
    shares = list(sizes)
    for rank, group in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[group] = min(sizes[group], room // (len(sizes) - rank))
        room -= shares[group]
    return shares


def _redundant(members: list[_Held], keep: int, random: np.random.Generator) -> list[_Held]:
    """Return all but `keep` of the members, which come oldest first: those with the closest twins.

    Twins are sought in a sample that stays, so that no two leave on each other's account.
    """
    values, is_text = _table([each.example for each in members])
    scopes = {"": 0}
    scope = np.array([scopes.setdefault(_scope(each), len(scopes)) for each in members])
    left = np.arange(len(members))
    while len(left) > keep:
        rivals, candidates = np.split(random.permutation(left), [min(RIVALS, len(left) // 2)])
        gaps = twin_gaps(values, is_text, scope, candidates, rivals)
        count = min(len(left) - keep, len(candidates) // 4 + 1)
        left = np.setdiff1d(left, candidates[np.lexsort((candidates, gaps))[:count]])
    return [members[i] for i in np.setdiff1d(np.arange(len(members)), left).tolist()]


def _scope(held: _Held) -> str:
    """Return the entity for which a verdict holds, or "" if it holds for all."""
    return "" if held.label.is_shared else held.example.entity


def _table(examples: list[Example]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the examples' values, one example a row, and which columns hold codes of texts."""
    numbers = [example.deviations or example.numbers for example in examples]
    texts = [example.texts for example in examples]
    names = _names(numbers)
    cells = chain.from_iterable(map(each.get, names, repeat(np.nan)) for each in numbers)
    columns = [np.fromiter(cells, np.float64).reshape(len(examples), len(names))]
    for name in _names(texts):
        codes: dict[str | None, int] = {}
        columns.append(np.array([codes.setdefault(each.get(name), len(codes)) for each in texts]))
    values = np.column_stack(columns)
    return values, np.arange(values.shape[1]) >= len(names)


def _names(cells: Sequence[Mapping[str, object]]) -> list[str]:
    layouts = dict.fromkeys(map(tuple, cells))
    return sorted(islice(dict.fromkeys(chain.from_iterable(layouts)), MAX_FIELDS))
