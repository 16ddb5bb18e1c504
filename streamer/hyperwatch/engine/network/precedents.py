"""What verdicts say of network excursions: "normal" quiets their like, "anomalous" raises it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hyperwatch.engine.network.suspicions import Suspicion
from hyperwatch.engine.types import Example, Label, Neighbour
from hyperwatch_models.stream.evidence import ANOMALY_SCORE, EVIDENCE
from hyperwatch_models.stream.labelled import ODD

LARGER = 2.0
""""Normal" covers an excursion so many times as large, and a verdict on an odd flow covers flows
within this factor of its sizes."""
SAME = 1.1
"""The same for a flow that did not stand out, as many harmless ones are much like it."""
SIZES, FOOT = ("source.bytes", "destination.bytes"), 100.0
EVERYWHERE, ANY_PORT = None, "any port"
FLOW = "flow"
"""Stands for the finding of a verdict on single flows, whose subject is their port."""


class _Judged(NamedTuple):
    verdict_id: str
    anomalous: bool
    example: Example


class Precedents:
    """An index of verdicts, to be made anew when they change."""

    def __init__(self, labels: Mapping[str, Label]) -> None:
        self._judged: dict[tuple[str | None, str, str], list[_Judged]] = defaultdict(list)
        for verdict_id, label in labels.items():
            for example in label.examples:
                scope = EVERYWHERE if label.is_shared else example.entity
                for finding, subject in _topics(example):
                    judged = _Judged(verdict_id, label.anomalous, example)
                    self._judged[scope, finding, subject].append(judged)

    def __bool__(self) -> bool:
        return bool(self._judged)

    def decide(self, suspicion: Suspicion, flow: Example) -> Neighbour | None:
        """Return the verdict that covers an excursion, which this flow is part of.

        "Normal" prevails, unless this very entity's like was judged anomalous.
        """
        port = ANY_PORT if suspicion.finding == "scan" else _port(flow)
        found = []
        for scope in suspicion.entity, EVERYWHERE:
            for each in self._judged.get((scope, suspicion.finding, suspicion.subject), ()):
                judged = each.example.deviations.get(suspicion.subject, suspicion.size)
                if each.anomalous or suspicion.size <= LARGER * judged:
                    found.append((each, _ratio(suspicion.size, judged)))
            for each in self._judged.get((scope, FLOW, port), ()):
                ratio = min(_ratio(_size(flow, n), _size(each.example, n)) for n in SIZES)
                if ratio * (LARGER if _was_odd(each.example) else SAME) >= 1:
                    found.append((each, ratio))
        if not found:
            return None

        def precedence(pair: tuple[_Judged, float]) -> tuple[bool, bool, float]:
            judged, similarity = pair
            is_own = judged.anomalous and judged.example.entity == suspicion.entity
            return is_own, not judged.anomalous, similarity

        best, similarity = max(found, key=precedence)
        return Neighbour(best.verdict_id, best.anomalous, similarity)


def _topics(example: Example) -> Iterator[tuple[str, str]]:
    yield from ((finding, subject) for subject, finding in example.findings.items())
    if not example.findings:
        yield FLOW, _port(example)
        if _was_odd(example):
            yield FLOW, ANY_PORT


def _was_odd(flow: Example) -> bool:
    return flow.evidence.get(EVIDENCE[ANOMALY_SCORE], -math.inf) > ODD


def _port(flow: Example) -> str:
    return flow.texts.get("destination.port", "")


def _size(flow: Example, name: str) -> float:
    return max(flow.numbers.get(name, 0.0), 0.0) + FOOT


def _ratio(one: float, other: float) -> float:
    return min(one, other) / max(one, other) if one != other else 1.0
