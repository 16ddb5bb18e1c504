"""Weighs an excursion by the verdicts on its like, and by those that the hypergraph brings it."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from hyperwatch.engine.precedents.graph import Graph, GraphState, Vertex
from hyperwatch.engine.precedents.index import Index, Judged
from hyperwatch.engine.types import Explanation, Label, Neighbour, Reason, Signature
from hyperwatch_models.excursions import Influence

REMEMBERED = -5.5
"""An excursion with lower log odds is no vertex."""
SMALLER, SAME = 0.5, 0.7
"""An excursion is like a confirmed one from this share of its size, and the same from that."""
OURS = "outbound", "internal"
"""What home hosts do is like a confirmed attack from its small beginning, and however many do it.
From strangers that would be only noise."""
FAR_SMALLER, LONGER = 0.1, 4.0
"""A tag's change is another thing than one that was dismissed, such as a logger's glitch, if it is
under this share of its size, or lasts this many times as long."""
REPEATED = 3
"""A pattern that was dismissed so often, on as many entities, is normal on any."""
NEGLIGIBLE, NAMED = 0.05, 5
"""A smaller change of the log odds is not made. For a larger, so many verdicts are named."""


class Weighed(NamedTuple):
    shift: float = 0.0
    """What the verdicts add to the log odds. It is -inf for what was judged normal."""
    direct: Sequence[Neighbour] = ()
    """The verdicts on its very like."""


class Precedents:
    """Depends on the order of excursions and verdicts alone. Verdicts change nothing that is
    remembered, so a retraction undoes all.

    Parameters
    ----------
    larger
        "Normal" also covers an excursion that is this many times as large.
    """

    def __init__(
        self, labels: Mapping[str, Label], state: GraphState, influence: Influence, larger: float
    ) -> None:
        self._labels, self._influence, self._larger = labels, influence, larger
        self._graph = Graph(state, influence)
        self._index: Index | None = None
        self._former: Index | None = None
        self._sharing: dict[str, dict[str, Judged]] | None = None

    @property
    def state(self) -> GraphState:
        return self._graph.state

    @property
    def index(self) -> Index:
        if self._index is None:
            self._index = self._former = Index(self._labels, self._former)
        return self._index

    def heed_verdicts(self) -> None:
        """Call it when the labels have changed."""
        self._index = self._sharing = None
        self.state.is_stale = True

    def weigh(
        self,
        signature: Signature,
        patience: float,
        others: Sequence[Neighbour] = (),
        common: float = 0.0,
    ) -> Weighed:
        """Weigh a moment of an excursion, and remember it.

        `others` are verdicts that cover it for other reasons. `common` is what its log odds lose
        because many others do the same.
        """
        graph, influence, first_finding = self._graph, self._influence, ""
        seconds = 0.0
        if graph.state.is_stale:
            graph.refresh(self._labelled(), self._is_confirmed)
        if signature.score > REMEMBERED:
            is_confirmed = bool(self._labels) and self._is_confirmed(signature)
            latest = graph.remember(signature, patience, is_confirmed)
            first_finding = latest.first_finding
            seconds = latest.loud_until - (latest.loud_from or latest.loud_until)
        if not self._labels:
            return Weighed()
        confirmed, dismissed = self._covering(signature, first_finding)
        if seconds > patience:  # A blip that was dismissed says nothing of a fault that stays.
            dismissed = [each for each in dismissed if _lasted(each) * LONGER >= seconds]
        if self._is_normal(signature, confirmed, dismissed, others):
            return Weighed(-math.inf)
        shift = common if confirmed and signature.direction in OURS else 0.0
        if not dismissed:  # It is as suspect as when it was confirmed, however often it has come.
            same = [each for each in confirmed if _is_same(each, signature)]
            then = max((min(each.signature.score, 0.0) for each in same), default=-math.inf)
            shift = max(then - signature.score + common, shift)
        direct = [_neighbour(each, _closeness(each.ratio(signature))) for each in confirmed]
        direct += [each for each in others if each.anomalous]
        shift += influence.confirmed * bool(direct)
        if any(map(self._by_hyperedge.__contains__, graph.hyperedges(signature))):
            anomalous, normal = graph.around(signature)
            shift += influence.anomalous * anomalous + influence.normal * normal
        return Weighed(shift if abs(shift) > NEGLIGIBLE else 0.0, direct)

    def is_normal(self, signature: Signature) -> bool:
        """Tell whether its like was judged normal, and remember nothing."""
        return self._is_normal(signature, *self._covering(signature, ""), ())

    def explain(self, reasons: list[Reason], signature: Signature, weighed: Weighed) -> Explanation:
        """Name the verdicts that moved an excursion: those on its like, and then those of the
        prevailing sort that share most hyperedges with it."""
        if not 0 < abs(weighed.shift) < math.inf:
            return Explanation(reasons, None)
        edges, shared, judged = (
            self._graph.hyperedges(signature),
            Counter[str](),
            dict[str, Judged](),
        )
        for edge in edges:
            shared.update((some := self._by_hyperedge.get(edge, {})).keys())
            judged = some | judged
        near = [_neighbour(judged[name], count / len(edges)) for name, count in shared.items()]
        near.sort(key=lambda each: (each.anomalous != (weighed.shift > 0), -each.similarity))
        direct = sorted(weighed.direct, key=lambda each: -each.similarity)
        named: dict[str, Neighbour] = {}
        for each in direct + near:
            named.setdefault(each.verdict, each)
        alike = (e for e in near if judged[e.verdict].signature.subject == signature.subject)
        nearest = next(chain(direct, alike), None)
        return Explanation(reasons, nearest, list(named.values())[:NAMED], weighed.shift)

    def _covering(
        self, signature: Signature, first_finding: str
    ) -> tuple[list[Judged], list[Judged]]:
        confirmed, dismissed = [], []
        for each in self.index.like(signature, first_finding):
            label, ratio = each.label, each.ratio(signature)
            if label.everywhere is False and signature.entity not in each.entities:
                continue
            if label.anomalous and _is_like(ratio, signature):
                confirmed.append(each)
            # That a new mode differs from the old says nothing of a change within either.
            is_same_mode = each.signature.mode in ("", signature.mode)
            if not label.anomalous and is_same_mode and _least(each) <= ratio <= self._larger:
                dismissed.append(each)
        return confirmed, dismissed

    def _is_normal(
        self,
        signature: Signature,
        confirmed: list[Judged],
        dismissed: list[Judged],
        others: Sequence[Neighbour],
    ) -> bool:
        """The entity's own verdicts decide by majority, so one that is wrong can be outvoted."""
        entity = signature.entity
        normal = {e.verdict_id for e in dismissed if e.label.is_shared or entity in e.entities}
        anomalous = {each.verdict_id for each in confirmed if entity in each.entities}
        for each in others:
            if not each.anomalous or each.entity == entity:
                (anomalous if each.anomalous else normal).add(each.verdict)
        if normal or confirmed:
            return len(normal) > len(anomalous)
        alike = [each for each in dismissed if each.signature.network == signature.network]
        verdicts, entities = {e.verdict_id for e in alike}, {e.signature.entity for e in alike}
        return min(len(verdicts), len(entities)) >= REPEATED

    def _is_confirmed(self, signature: Signature) -> bool:
        like = self.index.like(signature)
        return any(
            each.label.anomalous and _is_like(each.ratio(signature), signature) for each in like
        )

    def _labelled(self) -> list[Vertex]:
        """A verdict's weight is shared among its excursions, and most goes to the plainest."""
        graph, vertices = self._graph, []
        for some in map(_spreading, self.index.by_verdict.values()):
            weights = [graph.weight(each.signature) for each in some]
            for each, weight in zip(some, weights, strict=True):
                share = self._influence.label_weight * weight / math.hypot(*weights)
                vertices.append(
                    Vertex(graph.hyperedges(each.signature), share, each.label.anomalous)
                )
        return vertices

    @property
    def _by_hyperedge(self) -> dict[str, dict[str, Judged]]:
        if self._sharing is None:
            self._sharing = defaultdict(dict)
            for some in map(_spreading, self.index.by_verdict.values()):
                for each in some:
                    for edge in self._graph.hyperedges(each.signature):
                        self._sharing[edge][each.verdict_id] = each
        return self._sharing


def _spreading(some: list[Judged]) -> list[Judged]:
    """Leave out what is for one entity alone, and what was no excursion, as a failed sensor."""
    return [e for e in some if e.label.everywhere is not False and e.signature.time is not None]


def _least(judged: Judged) -> float:
    return FAR_SMALLER * judged.least if judged.signature.direction in ("up", "down") else 0.0


def _lasted(judged: Judged) -> float:
    return math.inf if judged.signature.seconds is None else judged.signature.seconds


def _is_like(ratio: float, signature: Signature) -> bool:
    return ratio >= SMALLER or signature.direction in OURS


def _is_same(judged: Judged, signature: Signature) -> bool:
    own, reach = judged.signature, judged.reach(signature)
    is_as_large = judged.ratio(signature) >= SAME and (reach is None or reach >= SAME)
    was_ordinary = signature.entity == own.entity and signature.size < own.ordinary
    return is_as_large and not was_ordinary and signature.entity in judged.entities


def _closeness(ratio: float) -> float:
    return ratio if ratio <= 1 else 1 / ratio


def _neighbour(judged: Judged, similarity: float) -> Neighbour:
    return Neighbour(judged.verdict_id, judged.label.anomalous, similarity, judged.signature.entity)
