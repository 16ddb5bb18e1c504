"""Prometheus metrics of one worker. This is an observer: nothing reads from it."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from hyperwatch.config import Config
from hyperwatch.engine.episodes.ledger import Decision
from hyperwatch.engine.episodes.records import Action
from hyperwatch.engine.verdicts import Verdict
from hyperwatch.runtime.daemon.exporter import Exporter
from hyperwatch.runtime.daemon.outbox import OWN_REASONS, Tally
from hyperwatch.runtime.daemon.partition import Partition
from hyperwatch.runtime.daemon.status import Status
from hyperwatch.runtime.daemon.survey import BulkHistogram, ScoreDrift, SlowWarmUps, survey
from hyperwatch.text import FINDINGS, RULES
from hyperwatch_connectors.errors import Reason

Change = Literal["assigned", "revoked", "lost"]

SURVEY_SECONDS = 5.0
_LATENCIES = (0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)
_PROBABILITIES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.9, 1)
_SIZES = {
    "models": "Models: one for each kind of event in each partition, or each mode of each machine.",
    "models_warming_up": "Models that give no scores yet.",
    "model_memory_bytes": "About what the models hold, which model.memory_mb bounds.",
    "horizon_cut_events": "By how much that bound has shortened the partitions' horizons.",
    "entities": "Hosts or machines that are followed.",
    "faulty_sensors": "Sensors that are frozen, silent or of bad quality.",
    "pinned_examples": "Labelled events that the models hold.",
    "hypergraph_vertices": "Events in the hypergraphs, of which machines have none.",
    "hypergraph_edges": "Hyperedges that hold an event.",
    "episodes_judged_anomalous": "Episodes whose standing verdict is anomalous.",
    "episodes_judged_normal": "Episodes whose standing verdict is normal.",
}
_GROWTHS = {
    "late_events": "Events whose time was behind the feed's clock.",
    "wild_times": "Events whose time was not believed.",
    "duplicate_flows": "Flows that another router had exported, once for each partition with them.",
    "entity_evictions": "Entities that were forgotten for want of room.",
    "peer_evictions": "Pairs of a host and a service that were forgotten for want of room.",
    "ignored_values": "Values of fields for which there was no room.",
    "unwatched_events": "Rows of kinds or machines for whose models there was no room.",
    "model_evictions": "Silent machines whose models gave up their room to others.",
    "accepted_changes": "Lasting changes that became the baseline of an entity or a tag.",
}


@dataclass
class _Live:
    partition: Partition
    stats: dict[str, float]
    surveyed_at: float
    drift: ScoreDrift = field(default_factory=ScoreDrift)
    warm_ups: SlowWarmUps = field(default_factory=SlowWarmUps)


class Metrics(Exporter):
    """Work is counted when it commits, so that neither an abort nor a replay counts it twice."""

    def __init__(self, config: Config, status: Status) -> None:
        super().__init__(config.kafka.topic)
        self._live: dict[int, _Live] = {}
        self._saved_at: dict[int, float] = {}
        """It outlasts a restore, or snapshots that abort their transactions would look fresh."""
        self.input_lags: Mapping[int, int] = {}
        """Of the partitions that this worker repartitions."""
        self.spread = 0
        self._events = self.counter("events", "Events read.")
        self._others = self.counter("other_records", "Records of types that the feed leaves out.")
        self._replayed = self.counter("replayed_events", "Events read again to restore a model.")
        self._alerts = self.counter("alerts", "Alert records.", action=get_args(Action))
        self._repeats = self.counter("repeat_pages", "Updates that page for an open episode.")
        self.lost_trends = self.counter("lost_trend_pieces", "Pieces that could not be written.")
        self._loss = self.counter("expected_loss", "Expected loss of episodes as they opened.")
        self._decisions = self.counter(
            "decisions", "What became of events and findings.", reason=tuple(Decision)
        )
        self._held_back = self.counter("held_back", "Episodes that the budget held back.")
        mutes = [mute.name for mute in config.attention.mutes]
        self._mute_hits = self.counter("mute_hits", "What each mute has silenced.", mute=mutes)
        self._rejects = self.counter(
            "rejects", "Records set aside.", reason=(*map(str, Reason), *OWN_REASONS)
        )
        self._stored = self.counter("verdicts", "Verdicts stored.", verdict=get_args(Verdict))
        self._learned = self.counter("verdicts_learned", "Changes that verdicts made to models.")
        self._drifts = self.counter("drifts", "Changes in the level of a partition's scores.")
        self._growths = {name: self.counter(name, text) for name, text in _GROWTHS.items()}
        self._snapshots = self.counter("snapshots", "Snapshots written.")
        self._snapshot_bytes = self.counter("snapshot_bytes", "Their size before compression.")
        self._aborts = self.counter("aborts", "Transactions that failed.")
        self._rebalances = self.counter(
            "rebalances", "Changes in this worker's partitions.", change=get_args(Change)
        )
        self._commits = self.histogram("commit_seconds", "Time to commit a transaction.")
        self._restores = self.histogram("restore_seconds", "Time from assigned to live.")
        self._latencies = BulkHistogram(
            "latency_seconds", "Time from a message's Kafka timestamp to its commit.", _LATENCIES
        )
        self._probabilities = BulkHistogram(
            "probability", "Each scored event's probability of being anomalous.", _PROBABILITIES
        )
        self.gauge("ready", "Whether /readyz passes.").set_function(lambda: not status.unready())
        self.gauge("snapshot_interval_seconds", "The setting daemon.snapshot_seconds.").set(
            config.daemon.snapshot_seconds
        )

    def committed(self, tallies: Mapping[int, Tally], seconds: float) -> None:
        self._commits.observe(seconds)
        for number, tally in tallies.items():
            self._events.inc(tally.events)
            self._others.inc(tally.others)
            self._replayed.inc(tally.replayed)
            self._learned.inc(tally.learned)
            self._repeats.inc(tally.repeat_pages)
            self._loss.inc(tally.expected_loss)
            self._held_back.inc(tally.counts.held_back)
            if tally.snapshot_bytes:
                self._snapshots.inc()
                self._snapshot_bytes.inc(tally.snapshot_bytes)
                self._saved_at[number] = time.time()
            for counter, counts in (
                (self._alerts, tally.alerts),
                (self._decisions, tally.counts.decisions),
                (self._mute_hits, tally.counts.mute_hits),
                (self._rejects, tally.rejects),
                (self._stored, tally.stored),
            ):
                for label, count in counts.items():
                    counter.labels(label).inc(count)
            if tally.sent_ms:
                sent_ms = np.concatenate(tally.sent_ms)
                self._latencies.observe(np.maximum(time.time() - sent_ms[sent_ms > 0] / 1000, 0))
            if tally.scores:
                self._observe_events(tally, self._live.get(number))

    def copied(self, others: int, rejects: Mapping[str, int]) -> None:
        """Count what the first hop has set aside."""
        self._others.inc(others)
        for reason, count in rejects.items():
            self._rejects.labels(reason).inc(count)

    def aborted(self) -> None:
        self._aborts.inc()

    def rebalanced(self, numbers: Collection[int], change: Change) -> None:
        self._rebalances.labels(change).inc(bool(numbers))
        for number in numbers:
            if change == "assigned":
                self._saved_at[number] = time.time()
            else:
                self._saved_at.pop(number, None)

    def restored(self, partition: Partition, seconds: float) -> None:
        self._restores.observe(seconds)
        stats = survey(partition.pipeline)
        self._live[partition.number] = _Live(partition, stats, time.monotonic())

    def released(self, number: int) -> None:
        self._live.pop(number, None)
        if number == 0:
            self.spread = 0

    def survey(self, now: float) -> None:
        """Measure the models that are due. A scraper's thread could catch one in mid-change."""
        for live in self._live.values():
            if now - live.surveyed_at >= SURVEY_SECONDS:
                stats = survey(live.partition.pipeline)
                for name, counter in self._growths.items():
                    counter.inc(max(stats.get(name, 0) - live.stats.get(name, 0), 0))
                live.stats, live.surveyed_at = stats, now
                live.warm_ups.tell(live.partition.pipeline, now)

    def computed(self) -> Iterator[Metric]:
        live = list(self._live.copy().values())
        partitions = [each.partition for each in live]
        episodes = [partition.pipeline.episodes for partition in partitions]
        yield self._latencies.family()
        yield self._probabilities.family()
        yield _gauge("partitions", "Partitions that are live.", len(live))
        yield _gauge("open_episodes", "Episodes that are open.", sum(map(len, episodes)))
        found = Counter(finding for each in episodes for finding in each.findings())
        findings = GaugeMetricFamily(
            "hyperwatch_open_findings", "Open episodes, by what they look like.", labels=["finding"]
        )
        for finding in RULES | FINDINGS:
            findings.add_metric([finding], found[finding])
        yield findings
        yield _gauge(
            "followed_trends",
            "Episodes whose trends are being written, as they are open or have just closed.",
            sum(len(each.trends.followed) for each in episodes),
        )
        yield _gauge(
            "verdicts_waiting",
            "Verdict requests that wait for their events.",
            sum(len(partition.requests) for partition in partitions),
        )
        yield _gauge(
            "budget_used_ratio",
            "The part of its alert budget that the busiest partition has in use.",
            max((each.budget_used for each in episodes), default=0),
        )
        for name, text in _SIZES.items():
            yield _gauge(name, text, sum(each.stats.get(name, 0) for each in live))
        yield _gauge(
            "propagation_residual",
            "How far one more update would move a propagated score, in the least settled model.",
            max((each.stats["propagation_residual"] for each in live), default=0),
        )
        yield _gauge("spread_entities", "Sampled entities in several partitions.", self.spread)
        lags = {str(partition.number): partition.lag for partition in partitions}
        lags |= {f"input-{number}": lag for number, lag in self.input_lags.items()}
        yield _by_partition("lag", "Offsets not yet read.", lags)
        yield _by_partition(
            "bar_probability",
            "The probability that an event must pass to be flagged.",
            {partition.number: partition.pipeline.episodes.threshold for partition in partitions},
        )
        yield _by_partition(
            "unsaved_offsets",
            "Offsets read since the latest snapshot.",
            {partition.number: partition.unsaved_offsets for partition in partitions},
        )
        yield _by_partition(
            "snapshot_timestamp_seconds",
            "When this worker last saved the model, or else was given the partition.",
            self._saved_at.copy(),
        )

    def _observe_events(self, tally: Tally, live: _Live | None) -> None:
        scores, probabilities = np.concatenate(tally.scores), np.concatenate(tally.probabilities)
        is_scored = ~np.isnan(scores)
        self._probabilities.observe(probabilities[is_scored])
        if live:
            self._drifts.inc(live.drift.changes(scores[is_scored]))


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"hyperwatch_{name}", text, value)


def _by_partition(
    name: str, text: str, values: Mapping[int, float] | Mapping[str, float]
) -> Metric:
    family = GaugeMetricFamily(f"hyperwatch_{name}", text, labels=["partition"])
    for number, value in values.items():
        family.add_metric([str(number)], value)
    return family
