"""The signatures that have a verdict, looked up by what they are about."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from hyperwatch.engine.types import Example, Label, Signature

ODD = 4.0
"""A verdict on a row that had no excursion is on the tags that lay so many deviations off."""
NOISE_REACH = 4.0
"""Where variance is added, single readings go this many times as far as the jitter has."""
EVERY_SUBJECT = "*"


class Judged(NamedTuple):
    verdict_id: str
    label: Label
    signature: Signature
    entities: Container[str]
    """Those that the verdict was given on."""

    def ratio(self, other: Signature) -> float:
        """Return how many times as large another excursion is.

        One entity's sizes compare as they are, however its spread has changed since.
        """
        own = self.signature
        by_deviation = _divided(other.deviation, own.deviation)
        if other.entity != own.entity:
            return by_deviation
        if own.finding:
            return _divided(other.size, own.size)
        return min(by_deviation, self.reach(other) or math.inf)

    def reach(self, other: Signature) -> float | None:
        """Return which share of the way from the usual to the judged value another has come."""
        own = self.signature
        if other.entity != own.entity or own.value is None or other.value is None:
            return None
        beyond = (own.value - other.value) * (1 if own.direction == "up" else -1)
        return _divided(other.size, other.size + beyond)


class Index:
    """It is made anew when the verdicts change."""

    def __init__(self, labels: Mapping[str, Label]) -> None:
        self.by_verdict: dict[str, list[Judged]] = defaultdict(list)
        self._by_topic: dict[tuple[str, str], list[Judged]] = defaultdict(list)
        for verdict_id, label in labels.items():
            members, largest = frozenset(label.members), {}
            signatures = (each for example in label.examples for each in _signatures(example))
            for each in sorted(signatures, key=lambda each: each.size):
                largest[each.entity, each.subject, each.direction, each.finding] = each
            for each in largest.values():
                judged = Judged(verdict_id, label, each, members or (each.entity,))
                self.by_verdict[verdict_id].append(judged)
                for like in _likes(each):
                    self._by_topic[like.subject, like.direction].append(
                        judged._replace(signature=like)
                    )

    def on(self, subject: str, direction: str) -> list[Judged]:
        return self._by_topic.get((subject, direction), [])

    def like(self, signature: Signature, first_finding: str = "") -> list[Judged]:
        """Return those on the same subject and direction, with either finding or with none."""
        found = self.on(signature.subject, signature.direction)
        findings = signature.finding, first_finding, ""
        found = found + self.on(EVERY_SUBJECT, signature.direction)
        return [each for each in found if each.signature.finding in findings]


def _signatures(example: Example) -> Iterator[Signature]:
    yield from example.signatures
    for tag, deviation in () if example.signatures else example.deviations.items():
        if abs(deviation) >= ODD and tag in example.numbers:
            direction, value = "up" if deviation > 0 else "down", example.numbers[tag]
            yield Signature(example.entity, tag, direction, "", 0.0, abs(deviation), value=value)


def _likes(each: Signature) -> Iterator[Signature]:
    """Added variance opens as a step, in either direction."""
    yield each
    for direction in ("up", "down") if each.finding == "added_variance" else ():
        sizes = NOISE_REACH * each.size, NOISE_REACH * (each.deviation + 1)
        yield Signature(each.entity, each.subject, direction, "step", *sizes)


def _divided(size: float, other: float) -> float:
    return size / other if other > 0 else math.inf if size else 1.0
