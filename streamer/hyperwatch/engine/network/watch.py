"""Judges network records: by the model of events, by their gauges, and by their names."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.config import Config
from hyperwatch.engine.codes import MAX_TEXT
from hyperwatch.engine.features.subject import Times
from hyperwatch.engine.network import clauses
from hyperwatch.engine.network.addresses import Share, Zones, network_of
from hyperwatch.engine.network.clauses import Ends, Evidence
from hyperwatch.engine.network.culprits import Culprits
from hyperwatch.engine.network.excursions import Excursion, Excursions
from hyperwatch.engine.network.flow_verdicts import LARGER, FlowVerdicts
from hyperwatch.engine.network.flows import Batch
from hyperwatch.engine.network.names import Names, NamesState
from hyperwatch.engine.network.suspicions import NOTABLE, Suspicion
from hyperwatch.engine.precedents.graph import GraphState
from hyperwatch.engine.precedents.weighing import Precedents
from hyperwatch.engine.scoring.models import Models
from hyperwatch.engine.types import MANY_PORTS, Lead, Scored, Signature
from hyperwatch_connectors.events import Events
from hyperwatch_models import shapes
from hyperwatch_models.excursions import Influence
from hyperwatch_models.network.duplicates import Exports
from hyperwatch_models.network.state import Direction, Signal, Traffic
from hyperwatch_models.network.watch import watch
from hyperwatch_models.signals.state import HOUR, Records

QUIET = 2 * NOTABLE
"""The log odds of a record in which nothing was found, and of what was judged normal."""
SHARED = "beacon", "dns_tunnel"
"""Home hosts that do one of these with one peer are one excursion, as are a flood's sources."""


class _Found(NamedTuple):
    suspicion: Suspicion
    ends: Ends
    key: str
    excursion: Excursion


@dataclass
class NetworkState:
    memory: Traffic
    names: NamesState = field(default_factory=NamesState)
    excursions: Excursions = field(default_factory=Excursions)
    graph: GraphState = field(default_factory=GraphState)
    began: float | None = None
    """For how long the feed had been watched at the first record."""
    now: float = 0.0
    """Seconds since then. They never go back."""
    exports: Exports | None = None
    """None until a flow names the router that exported it."""
    culprits: Culprits = field(default_factory=Culprits)


class Network:
    """Depends on the order of records and verdicts alone."""

    def __init__(
        self,
        config: Config,
        models: Models,
        influence: Influence,
        share: Share,
        state: NetworkState | None,
    ) -> None:
        capacity = config.entities.capacity
        self._state = state = state or NetworkState(Traffic.empty(capacity))
        shapes.check(state.memory)
        if state.exports:
            shapes.check(state.exports)
        self._capacity, self._quiet = capacity, config.episodes.quiet_seconds
        self._models, self._share, self._zones = models, share, Zones(config.network)
        self._names = Names(state.names, self._zones, share, capacity)
        influence = replace(influence, anomalous=influence.anomalous * influence.on_networks)
        self._precedents = Precedents(models.labels, state.graph, influence, LARGER)
        self._flow_verdicts: FlowVerdicts | None = None

    def state(self) -> NetworkState:
        self._state.names = self._names.state()
        return self._state

    def stats(self) -> dict[str, float]:
        memory = self._state.memory
        return {
            "entities": len(memory.source_keys),
            "entity_evictions": int(memory.source_keys.evictions[0]),
            "peer_evictions": int(memory.contact_keys.evictions[0]),
            "duplicate_flows": self._state.exports.duplicates if self._state.exports else 0,
        }

    def heed_verdicts(self) -> None:
        """Call it when the models' verdicts have changed."""
        self._precedents.heed_verdicts()
        self._flow_verdicts = None

    def score(self, events: Events, times: Times) -> Iterator[tuple[Scored, NDArray[np.int64]]]:
        """Yield all records in runs, with their rows. The models have scored nothing since."""
        batch = Batch(events, times.own, self._time(times.watched), self._zones, self._share)
        batch.drop_duplicates(self._find_duplicates)
        numbers, start = np.full((3, len(events)), np.nan), 0
        numbers[0] = QUIET
        for stop in self._score_flows(batch, numbers):
            yield self._judge(batch, numbers, start, stop), np.arange(start, stop)
            start = stop
        if start < len(events):
            yield self._judge(batch, numbers, start, len(events)), np.arange(start, len(events))

    def _score_flows(self, batch: Batch, numbers: NDArray[np.float64]) -> Iterator[int]:
        """Fill in the models' numbers. Yield where each run ends, to be judged before the next."""
        culprits, own, flows = self._state.culprits, batch.own_flows, batch.flows_to_score()
        first = 0
        while first < len(own):
            last = min(first + culprits.left, len(own))
            rows, some, done = own[first:last], flows[first:last], 0
            if culprits.known:
                kept = np.flatnonzero(culprits.are_innocent(batch.flows[rows]))
                rows, some = rows[kept], some.take(kept).without_gaps()
            for scored in self._models.score(some):
                run = rows[done : (done := done + len(scored.events))]
                numbers[:, run] = scored.score, scored.probability, scored.interest
                if done < len(rows):
                    yield int(run[-1]) + 1
            yield len(batch.events) if last == len(own) else int(own[last - 1]) + 1
            culprits.advance(last - first, self._models.seen)
            first = last

    def _find_duplicates(self, flows: Records) -> NDArray[np.bool_]:
        self._state.exports = self._state.exports or Exports.empty(self._capacity)
        return self._state.exports.take(flows)

    def _time(self, watched: NDArray[np.float64]) -> NDArray[np.float64]:
        state = self._state
        state.began = float(watched[0]) if state.began is None else state.began
        now = np.maximum.accumulate(np.maximum(watched - state.began, state.now))
        state.now = float(now[-1])
        return now

    def _judge(self, batch: Batch, numbers: NDArray[np.float64], start: int, stop: int) -> Scored:
        score, oddness, interest = numbers[:, start:stop]
        flows, is_other = batch.flows[start:stop], batch.is_other[start:stop]
        flows["oddness"] = oddness
        evidence = watch(self._state.memory, flows)
        self._state.culprits.note(flows, evidence)
        leads: list[Lead] = []
        places = np.flatnonzero(is_other | (evidence["signal"] >= 0))
        columns = places, flows["now"][places], is_other[places], evidence[places]
        for place, now, has_names, record in zip(*(c.tolist() for c in columns), strict=True):
            row = start + place
            found = (
                self._on_names(batch, row, now)
                if has_names
                else [self._on_flow(batch, row, now, Evidence(*record))]
            )
            leads += [self._weigh(batch, row, place, each) for each in found]
        led = np.array([lead.row for lead in leads], np.intp)
        np.fmax.at(score, led, [lead.score for lead in leads])
        interest[led] = np.nan
        return Scored(batch.events[start:stop], score, expit(score), interest, leads=leads)

    def _on_flow(self, batch: Batch, row: int, now: float, evidence: Evidence) -> _Found:
        ends = self._ends(batch, row)
        identity = clauses.identify(evidence, ends)
        key, excursion = self._follow(*identity, ends, now)
        words = clauses.describe(evidence, ends, excursion)
        period = evidence.seconds if evidence.signal == Signal.BEACON else 0.0
        suspicion = Suspicion(*identity, evidence.score, evidence.hourly, *words, period)
        return _Found(suspicion, ends, key, excursion)

    def _on_names(self, batch: Batch, row: int, now: float) -> Iterator[_Found]:
        for each in self._names.take(batch.events, row, now):
            ends = self._ends(batch, row)
            yield _Found(
                each, ends, *self._follow(each.entity, each.finding, each.subject, ends, now)
            )

    def _ends(self, batch: Batch, row: int) -> Ends:
        source, target = (
            (batch.sources[row] or "")[:MAX_TEXT],
            (batch.targets[row] or "")[:MAX_TEXT],
        )
        port, direction = (batch.ports[row] or "")[:MAX_TEXT], batch.direction(row)
        return Ends(source, target, port, direction, self._names.domain_of(target))

    def _follow(
        self, entity: str, finding: str, subject: str, ends: Ends, now: float
    ) -> tuple[str, Excursion]:
        is_inbound = ends.direction == Direction.INBOUND
        is_shared = finding == "flood" or (finding in SHARED and not is_inbound)
        whose = subject, "" if is_shared else entity
        if finding == "unreachable":  # The servers of one subnet often fail together.
            whose = "", network_of(entity, is_home=True)
        key = "\x1f".join((finding, *whose))
        excursion = self._state.excursions.follow(key, now, self._quiet)
        excursion.note(ends.source, ends.target, ends.port)
        return key, excursion

    def _weigh(self, batch: Batch, row: int, place: int, found: _Found) -> Lead:
        """Weigh a suspicion by how common its like is here, and by the verdicts."""
        suspicion, ends, key, excursion = found
        entity, finding, subject, score, size, why, reasons, pause = suspicion
        excursion.longest_pause = max(excursion.longest_pause, pause)
        direction = clauses.DIRECTIONS[ends.direction]
        common = math.log1p(
            self._state.excursions.count(excursion, f"{direction} {finding}", score)
        )
        far_end = ends.source if ends.direction == Direction.INBOUND else ends.target
        network = network_of(far_end, is_home=ends.direction == Direction.LATERAL)
        time, sort = float(batch.ended[row]), finding or "anomaly"
        signature = Signature(
            entity, subject, direction, sort, size, size, score, time, None, far_end, network
        )
        signature = structs.replace(signature, ports=excursion.ports[:MANY_PORTS])
        if self._flow_verdicts is None:
            self._flow_verdicts = FlowVerdicts(self._models.labels)
        flows = self._flow_verdicts
        others = list(flows.covering(suspicion, batch.example(row))) if flows else ()
        weighed = self._precedents.weigh(signature, max(excursion.patience, HOUR), others, common)
        return Lead(
            place,
            key,
            signature,
            max(score - common + weighed.shift, QUIET),
            why,
            partial(self._precedents.explain, reasons, signature, weighed),
            ends.domain,
            excursion.addresses,
            excursion.ports,
            excursion.patience,
        )
