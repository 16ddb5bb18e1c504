"""Prometheus metrics of one worker. This is an observer: nothing reads from it."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from hyperwatch.alerting.ledger import Decision
from hyperwatch.alerting.records import Action
from hyperwatch.daemon.outbox import OWN_REASONS, Tally
from hyperwatch.daemon.partition import Partition
from hyperwatch.verdicts import Verdict
from hyperwatch_connectors.errors import Reason

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Collector):
    """Work is counted when it commits, so that neither an abort nor a replay counts it twice."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._live: dict[int, Partition] = {}
        self._events = self._counter("events", "Events read.")
        self._others = self._counter("other_records", "Records of types that the feed leaves out.")
        self._replayed = self._counter("replayed_events", "Events read again to restore a model.")
        self._alerts = self._counter("alerts", "Alert records.", action=get_args(Action))
        self._decisions = self._counter(
            "decisions", "What became of events and findings.", reason=tuple(Decision)
        )
        self._held_back = self._counter("held_back", "Episodes that the budget held back.")
        self._mute_hits = self._counter("mute_hits", "What each mute has silenced.", mute=())
        self._rejects = self._counter(
            "rejects", "Records set aside.", reason=(*map(str, Reason), *OWN_REASONS)
        )
        self._stored = self._counter("verdicts", "Verdicts stored.", verdict=get_args(Verdict))
        self._learned = self._counter("verdicts_learned", "Changes that verdicts made to models.")
        self._snapshots = self._counter("snapshots", "Snapshots written.")
        self._snapshot_bytes = self._counter("snapshot_bytes", "Their size before compression.")
        self._aborts = self._counter("aborts", "Transactions that failed.")
        self._commits = self._histogram("commit_seconds", "Time to commit a transaction.")
        self._restores = self._histogram("restore_seconds", "Time from assigned to live.")
        ProcessCollector(namespace="hyperwatch", registry=self.registry)
        self.registry.register(self)

    def committed(self, tallies: Mapping[int, Tally], seconds: float) -> None:
        self._commits.observe(seconds)
        for tally in tallies.values():
            self._events.inc(tally.events)
            self._others.inc(tally.others)
            self._replayed.inc(tally.replayed)
            self._learned.inc(tally.learned)
            self._held_back.inc(tally.counts.held_back)
            self._snapshots.inc(tally.snapshot_bytes > 0)
            self._snapshot_bytes.inc(tally.snapshot_bytes)
            for counter, counts in (
                (self._alerts, tally.alerts),
                (self._decisions, tally.counts.decisions),
                (self._mute_hits, tally.counts.mute_hits),
                (self._rejects, tally.rejects),
                (self._stored, tally.stored),
            ):
                for label, count in counts.items():
                    counter.labels(label).inc(count)

    def aborted(self) -> None:
        self._aborts.inc()

    def restored(self, partition: Partition, seconds: float) -> None:
        self._restores.observe(seconds)
        self._live[partition.number] = partition
        for mute in partition.pipeline.config.attention.mutes:
            self._mute_hits.labels(mute.name)

    def released(self, number: int) -> None:
        self._live.pop(number, None)

    def collect(self) -> Iterator[Metric]:
        live = self._live.copy()
        yield GaugeMetricFamily("hyperwatch_partitions", "Partitions that are live.", len(live))
        yield GaugeMetricFamily(
            "hyperwatch_verdicts_waiting",
            "Verdict requests that wait for their events.",
            sum(len(partition.requests) for partition in live.values()),
        )
        lag = GaugeMetricFamily("hyperwatch_lag", "Offsets not yet read.", labels=["partition"])
        for number, partition in live.items():
            lag.add_metric([str(number)], partition.lag)
        yield lag
        episodes = [partition.pipeline.episodes for partition in live.values()]
        yield GaugeMetricFamily(
            "hyperwatch_open_episodes", "Episodes that are open.", sum(map(len, episodes))
        )
        yield GaugeMetricFamily(
            "hyperwatch_budget_used_ratio",
            "The part of its alert budget that the busiest partition has in use.",
            max((each.budget_used for each in episodes), default=0),
        )

    def exposition(self) -> str:
        """Return every metric, in Prometheus's text format."""
        return generate_latest(self.registry).decode()

    def _counter(self, name: str, text: str, **label: tuple[str, ...]) -> Counter:
        counter = Counter(f"hyperwatch_{name}_total", text, list(label), registry=self.registry)
        for values in label.values():
            for value in values:
                counter.labels(value)  # A known series starts at 0.
        return counter

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(f"hyperwatch_{name}", text, registry=self.registry, buckets=_SECONDS)
