"""The partitions of one process: loads them, teaches them verdicts and commits their work.

Whoever owns the partitions and reads the events drives it: a `Worker`, or the Faust agent.
"""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass

from hyperwatch.config import Config
from hyperwatch.engine.episodes.unreadable import Intake
from hyperwatch.runtime.daemon.archive import KafkaArchive, NotYet
from hyperwatch.runtime.daemon.metrics import Metrics
from hyperwatch.runtime.daemon.partition import Partition
from hyperwatch.runtime.daemon.status import Status
from hyperwatch.runtime.daemon.tail import Tail
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch.runtime.daemon.trends import Trends
from hyperwatch.runtime.daemon.watch import Watch
from hyperwatch_connectors.errors import RegistryAway
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.group import Group
from hyperwatch_connectors.kafka.reading import OffsetGone, Position, Run
from hyperwatch_connectors.kafka.writing import Transactions

log = logging.getLogger(__name__)

PROMPT_SECONDS = 0.2
"""The least time between two commits, when records wait to be written."""
QUIET_SECONDS = 1.0
"""The same, when only offsets have moved."""
HANDOVER_SECONDS = 8.0
HANDOVER_EVENTS = 20_000
"""A partition that is given up gets a snapshot if that spares its next owner this many."""
RECURS_SECONDS = 15.0
LEARN_SECONDS = 0.05
"""How long one turn goes on learning verdicts."""
_INTAKE_SECONDS = 3.0
_SPREAD_SECONDS = 2.0, 600.0
"""The first pause between two samples, and the longest."""
_RETRY_SECONDS = 1.0
_RESAVE_SECONDS = 60.0


@dataclass
class _Claim:
    """A partition that is ours, on its way from assigned to live."""

    since: float
    kept: Partition | None = None
    """As it was at a failed commit or a lost session. The group's offset says if it can go on."""
    check: Future[dict[int, Position]] | None = None
    load: Future[Partition] | None = None
    retry_at: float = 0.0
    partition: Partition | None = None
    has_verdicts: bool = False
    """Whether it has seen every verdict and request that was sent before it was loaded."""
    is_announced: bool = False
    intake: Future[Intake | None] | None = None
    intake_at: float = 0.0
    spread: Future[int] | None = None
    spread_at: float = 0.0


class Owner:
    """Call `turn` and `commit` often, and `read` events into the partitions in `readable`."""

    def __init__(
        self,
        config: Config,
        names: Names,
        cluster: Cluster,
        group: Group,
        status: Status,
        metrics: Metrics,
    ) -> None:
        self.names, feed = names, config.input.load_feed()
        self._needs_keys = bool(feed.entity or feed.machine_in_tag) and not names.is_repartitioned
        self._group, self._status, self._metrics = group, status, metrics
        self._transactions = Transactions(cluster, names.group)
        self._trends = Trends(cluster, names.trends)
        self.watch = Watch(cluster, names, status)
        self._archive = KafkaArchive(config, cluster, names, self.watch)
        self._claims: dict[int, _Claim] = {}
        self._lost: dict[int, Partition | None] = {}
        self._tail = Tail(cluster, names, self._archive)
        self._committed_at = self._tried_at = self._ticked_at = self._save_at = 0.0

    @property
    def readable(self) -> dict[int, Partition]:
        """The partitions that can take events. After a failure they may be new objects."""
        return {n: c.partition for n, c in self._claims.items() if c.partition and c.has_verdicts}

    @property
    def is_learning(self) -> bool:
        """Whether the next turn has verdicts to go on with."""
        return self._tail.is_busy or any(partition.is_learning for partition in self._loaded)

    def claim(self, numbers: Iterable[int]) -> None:
        """Begin to restore partitions."""
        numbers, lost, self._lost = list(numbers), self._lost, {}
        self._metrics.rebalanced(numbers, "assigned")
        self._restore(numbers)
        for number in numbers:
            self._claims[number].kept = lost.get(number)

    def hand_over(self, numbers: Iterable[int]) -> None:
        """Commit, save the models that there is time for, and give the partitions up."""
        numbers, deadline = list(numbers), time.monotonic() + HANDOVER_SECONDS
        self._commit(None)
        for number in numbers:
            partition = self.readable.get(number)
            unsaved = partition.unsaved_events if partition and partition.is_live else 0
            if unsaved >= HANDOVER_EVENTS and time.monotonic() < deadline:
                self._commit(partition)
        self._forget(numbers)
        self._metrics.rebalanced(numbers, "revoked")

    def lose(self, numbers: list[int]) -> None:
        """Give partitions up without a commit. They are kept until the next assignment."""
        for number in self._claims.keys() & numbers:
            self._lost[number] = self._claims[number].partition or self._claims[number].kept
        self._forget(numbers)
        self._metrics.rebalanced(numbers, "lost")

    def _restore(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._claims[number] = _Claim(time.monotonic())
            self._status.busy(f"restore {number}", f"restoring {self.names.source(number)}")

    def _forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            claim = self._claims.pop(number, None)
            if claim and claim.load:
                claim.load.cancel()
            self._status.clear(f"restore {number}")
            self._status.clear(f"unreadable {number}")
            self._metrics.released(number)
        if not self._claims:
            self._tail.stop()

    def turn(self) -> None:
        """Do what is due apart from reading events and committing."""
        now = time.monotonic()
        self._status.beat()
        if self.watch.is_well and self._can_commit():
            self._resume(now)
            for number, claim in self._claims.items():
                if not (claim.partition or claim.kept):
                    self._load(number, claim, now)
        self._read_verdicts(time.monotonic() + LEARN_SECONDS)
        is_tick = self.watch.is_well and now - self._ticked_at >= 1
        if is_tick:
            self._ticked_at = now
        self.watch.listens = 0 in self._claims
        for number, partition in self.readable.items():
            partition.pipeline.episodes.share(self.watch.partitions["events"])
            self._announce(self._claims[number], partition, now)
            partition.answer(self._archive, now)
            if is_tick:
                partition.tick(time.time_ns(), self.watch.hearing)
            if is_tick and number == 0 and partition.is_live:
                self._check_intake(self._claims[number], partition, now)
                if self._needs_keys and self.watch.partitions["events"] > 1:
                    self._check_spread(self._claims[number], now)
        self._metrics.survey(now)

    def read(self, partition: Partition, run: Run, end: int) -> bool:
        """Pass on the next batch of a run. If False, none was read: offer it again later."""
        try:
            partition.read(run, end, self._archive, time.monotonic())
        except RegistryAway as problem:
            self._status.problem(f"registry {partition.number}", str(problem), RECURS_SECONDS)
            time.sleep(PROMPT_SECONDS)
            return False
        self._status.clear(f"registry {partition.number}")
        return True

    def commit(self, at_once: bool = False) -> bool:
        """Commit if that is due. Return False if it failed: no partition is readable then."""
        now = time.monotonic()
        if now - self._committed_at < PROMPT_SECONDS and not at_once:
            return True
        # One snapshot at most, so that a transaction stays short.
        due = [p for p in self.readable.values() if p.wants_snapshot(now) and now >= self._save_at]
        is_urgent = due or any(p.outbox.records or p.is_aborted for p in self._loaded)
        if at_once or is_urgent or now - self._committed_at >= QUIET_SECONDS:
            return self._commit(max(due, key=lambda p: p.unsaved_events, default=None))
        return True

    def report(self, problem: KafkaProblem | None) -> None:
        """Deal with a problem in reading. If a topic has lost our place, recovery finds another."""
        if isinstance(problem, OffsetGone):
            log.warning("%s", problem)
            if self._commit(None):
                self._restore_all()
        elif problem is not None and self.watch.is_well:
            self._status.problem(str(problem), str(problem), RECURS_SECONDS)

    def close(self) -> None:
        """Hand every partition over, and end the threads."""
        self.hand_over(self._claims)
        self.watch.close()
        self._archive.close()
        self._tail.close()

    @property
    def _loaded(self) -> list[Partition]:
        return [claim.partition for claim in self._claims.values() if claim.partition]

    def _commit(self, saved: Partition | None) -> bool:
        changes = {p: c for p in self._loaded if (c := p.changes(p is saved))}
        if not changes:
            return True
        self._tried_at = time.monotonic()
        records = (record for change in changes.values() for record in change.records)
        try:
            self._transactions.commit(
                self._trends.sift(records, self.watch.partitions["trends"] > 0),
                self.names.events,
                {partition.number: change.position for partition, change in changes.items()},
                self._group,
            )
        except KafkaProblem as problem:
            text = str(problem)
            if saved is not None:  # If the snapshot is the cause, alerts must still get through.
                self._save_at = time.monotonic() + _RESAVE_SECONDS
                text += " (if snapshots keep failing, raise transaction.timeout.ms)"
            self._status.problem("commit", text, RECURS_SECONDS)
            self._metrics.aborted()
            self._trends.failed()
            self._suspend(_RETRY_SECONDS if any(p.is_aborted for p in changes) else 0)
            return False
        self._committed_at = time.monotonic()
        self._status.clear("commit")
        tallies = {partition.number: partition.confirm() for partition in changes}
        self._metrics.committed(tallies, self._committed_at - self._tried_at)
        self._metrics.lost_trends.inc(self._trends.committed())
        return True

    def _suspend(self, delay: float) -> None:
        """Set the partitions aside as they are, until the fate of their transaction is known."""
        for claim in self._claims.values():
            if claim.partition:
                claim.kept, claim.partition, claim.has_verdicts = claim.partition, None, False
                claim.retry_at = time.monotonic() + delay
        self._tail.stop()

    def _resume(self, now: float) -> None:
        """Take up the partitions that were kept. Load those that another owner has moved on."""
        asked, landed, any_resumed = None, {}, False
        for number, claim in list(self._claims.items()):
            if claim.kept is None or now < claim.retry_at:
                continue
            if claim.check is None:
                claim.check = asked = asked or self._archive.committed()
            if not claim.check.done():
                continue
            check, claim.check, kept = claim.check, None, claim.kept
            try:
                position = check.result().get(number)
            except KafkaProblem as problem:
                self._status.problem("commit", str(problem), RECURS_SECONDS)
                claim.retry_at = now + _RETRY_SECONDS
                continue
            if kept.has_sent(position):  # Only the answer was lost.
                landed[number] = kept.confirm()
            if kept.resume(position):
                log.info("%s: going on at offset %d", kept.pipeline.source, kept.offset)
                claim.kept, claim.partition, any_resumed = None, kept, True
            else:
                self._forget([number])
                self._restore([number])
        if landed:
            self._metrics.committed(landed, now - self._tried_at)
        if any_resumed:
            self._rewind()

    def _restore_all(self) -> None:
        numbers = list(self._claims)
        self._forget(numbers)
        self._restore(numbers)

    def _can_commit(self) -> bool:
        if not self._transactions.is_open:
            try:
                self._transactions.open()
            except KafkaProblem as problem:
                self._status.problem("transactions", str(problem))
                time.sleep(_RETRY_SECONDS)
                return False
            self._status.clear("transactions")
        return True

    def _load(self, number: int, claim: _Claim, now: float) -> None:
        if claim.load is None:
            if now >= claim.retry_at:
                claim.load = self._archive.load(number)
        elif claim.load.done():
            load, claim.load = claim.load, None
            try:
                partition = load.result()
                self._transactions.refresh(self.names.state)
            except NotYet:
                claim.retry_at = now + _RETRY_SECONDS
            except KafkaProblem as problem:
                self._status.problem(f"restore {number}", f"{self.names.source(number)}: {problem}")
                claim.retry_at = now + _RETRY_SECONDS
            else:
                claim.partition = partition
                self._rewind()

    def _announce(self, claim: _Claim, partition: Partition, now: float) -> None:
        if partition.is_live and not claim.is_announced:
            claim.is_announced = True
            seconds, source = now - claim.since, partition.pipeline.source
            log.info("%s: live at offset %d after %.1f s", source, partition.offset, seconds)
            self._status.clear(f"restore {partition.number}")
            self._metrics.restored(partition, seconds)

    def _check_intake(self, claim: _Claim, partition: Partition, now: float) -> None:
        """See whether the topic's messages give events. If Kafka does not say, ask again."""
        unreadable, hearing = partition.pipeline.episodes.unreadable, self.watch.hearing
        if claim.intake is not None and claim.intake.done():
            asked, claim.intake = claim.intake, None
            with suppress(KafkaProblem):
                if (intake := asked.result()) and hearing:
                    partition.count(intake, time.time_ns(), hearing.since_ns)
        if claim.intake is None and now >= claim.intake_at:
            claim.intake = self._archive.intake(unreadable.wants_diagnosis)
            claim.intake_at = now + _INTAKE_SECONDS
        if unreadable.open and unreadable.open.records:
            names = self.names
            text = f"the messages of {names.topic} give no event; {names.alerts} says what to do"
            self._status.problem("unreadable 0", text)
        else:
            self._status.clear("unreadable 0")

    def _check_spread(self, claim: _Claim, now: float) -> None:
        if claim.spread is not None and claim.spread.done():
            asked, claim.spread = claim.spread, None
            with suppress(KafkaProblem):
                if (count := asked.result()) and not self._metrics.spread:
                    log.error(
                        "%s is not keyed by entity: %d are in several partitions, so their alerts "
                        "are wrong. Key it, or run `hyperwatch rekey` and watch the copy",
                        self.names.topic,
                        count,
                    )
                self._metrics.spread = count
        if claim.spread is None and now >= claim.spread_at:
            first, longest = _SPREAD_SECONDS
            claim.spread = self._archive.spread()
            claim.spread_at = now + min(max(now - claim.since, first), longest)

    def _rewind(self) -> None:
        self._tail.rewind(self._loaded, self.watch.partitions["labels"])

    def _read_verdicts(self, deadline: float) -> None:
        loaded = self._loaded
        if any(partition.is_aborted for partition in loaded):
            return  # Nothing is added to a transaction that has failed.
        if loaded and self._tail.label_partitions < self.watch.partitions["labels"]:
            self._rewind()  # The label topic has grown.
        problem = self._tail.read(loaded, deadline)
        for partition in loaded:
            while partition.is_learning and time.monotonic() < deadline:
                partition.learn_due()
        if self._tail.has_caught_up:
            for claim in self._claims.values():
                claim.has_verdicts = claim.partition is not None
        self.report(problem)
