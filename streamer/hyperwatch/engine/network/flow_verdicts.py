"""Verdicts on single flows. Each covers the excursions that have flows of its port and size."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hyperwatch.engine.network.suspicions import Suspicion
from hyperwatch.engine.types import Example, Label, Neighbour
from hyperwatch_models.stream.evidence import ANOMALY_SCORE, EVIDENCE
from hyperwatch_models.stream.labelled import ODD

LARGER = 2.0
"""Volumes of traffic vary, so a verdict covers sizes within this factor of its own."""
SAME = 1.1
"""The same for a flow that did not stand out, as many harmless ones are much like it."""
SIZES, FOOT = ("source.bytes", "destination.bytes"), 100.0
EVERYWHERE, ANY_PORT = None, "any port"


class _Flow(NamedTuple):
    verdict_id: str
    label: Label
    example: Example

    def says_normal(self, suspicion: Suspicion) -> bool:
        """One flow, or flows that were plain, say nothing of what very many like them add up to."""
        if len(self.label.examples) > 1 and _was_odd(self.example):
            return True
        if suspicion.finding in ("upload", "download"):
            total = sum(_size(each, name) for each in self.label.examples for name in SIZES)
            return suspicion.size <= LARGER * total
        return suspicion.finding in ("", "first_contact")


class FlowVerdicts:
    """An index, to be made anew when the verdicts change."""

    def __init__(self, labels: Mapping[str, Label]) -> None:
        self._flows: dict[tuple[str | None, str], list[_Flow]] = defaultdict(list)
        for verdict_id, label in labels.items():
            for flow in (each for each in label.examples if not each.signatures):
                scope = EVERYWHERE if label.is_shared else flow.entity
                for port in [_port(flow)] + [ANY_PORT] * _was_odd(flow):
                    self._flows[scope, port].append(_Flow(verdict_id, label, flow))

    def __len__(self) -> int:
        return len(self._flows)

    def covering(self, suspicion: Suspicion, flow: Example) -> Iterator[Neighbour]:
        port = ANY_PORT if suspicion.finding == "scan" else _port(flow)
        for scope in suspicion.entity, EVERYWHERE:
            for each in self._flows.get((scope, port), ()):
                verdict_id, label, judged = each
                ratio = min(_ratio(_size(flow, name), _size(judged, name)) for name in SIZES)
                is_like = ratio * (LARGER if _was_odd(judged) else SAME) >= 1
                if is_like and (label.anomalous or each.says_normal(suspicion)):
                    yield Neighbour(verdict_id, label.anomalous, ratio, judged.entity)


def _was_odd(flow: Example) -> bool:
    return flow.evidence.get(EVIDENCE[ANOMALY_SCORE], -math.inf) > ODD


def _port(flow: Example) -> str:
    return flow.texts.get("destination.port", "")


def _size(flow: Example, name: str) -> float:
    return max(flow.numbers.get(name, 0.0), 0.0) + FOOT


def _ratio(one: float, other: float) -> float:
    return min(one, other) / max(one, other)
