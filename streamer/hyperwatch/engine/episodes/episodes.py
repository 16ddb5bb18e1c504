"""From scored events and findings to alert records: costs, mutes, grouping, then the budget."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby, repeat
from operator import attrgetter, itemgetter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hyperwatch.config import Config
from hyperwatch.engine.episodes.anomalies import DEADBAND, Anomalies
from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.faults import MachineFaults
from hyperwatch.engine.episodes.hits import Hit
from hyperwatch.engine.episodes.hosts import HostEpisodes
from hyperwatch.engine.episodes.inputs import Explainer
from hyperwatch.engine.episodes.ledger import Counts, Decision, Ledger
from hyperwatch.engine.episodes.records import Alert, Cause
from hyperwatch.engine.episodes.reviews import Reviews
from hyperwatch.engine.episodes.sensors import SensorFaults
from hyperwatch.engine.episodes.sightings import Sightings
from hyperwatch.engine.episodes.silence import FeedWatch, Hearing, Patience
from hyperwatch.engine.episodes.state.episode import Episode
from hyperwatch.engine.episodes.unreadable import Intake, UnreadableWatch
from hyperwatch.engine.episodes.wording import place_of, rule_of
from hyperwatch.engine.ids import Place
from hyperwatch.engine.scoring.decision import next_thresholds, present_threshold
from hyperwatch.engine.types import Fault, Finding, Lead, Scored
from hyperwatch.errors import UnknownEventError

SWEEPS = 20
"""How often in one quiet time the open episodes are looked over."""
LULL_NS = 60 * 10**9
"""After so long without a row, a page no longer waits for other machines. It waits as long by the
feed's time, so a live feed is grouped as its replay is."""

Step = Hit | tuple[Lead, bool] | list[Finding] | Literal["sweep", "review"]


class Episodes:
    """The open episodes of one source. Records depend on the events' order, never on batching.

    Parameters
    ----------
    config
        Its `costs`, `episodes` and `attention` sections are used, and may differ from before.
    parts
        What `export` gave, or nothing for a fresh start.
    has_flows, of_machines
        As the subject says.
    """

    def __init__(
        self,
        config: Config,
        source: str,
        parts: Mapping[str, bytes],
        has_flows: bool = False,
        of_machines: bool = False,
    ) -> None:
        quiet_us = max(int(config.episodes.quiet_seconds * 1e6), 1)
        self._sweep_us = max(quiet_us // SWEEPS, 1)
        self._untimed_step_us = max(quiet_us // config.episodes.quiet_events, 1)
        self._costs, self._of_hosts = config.costs, has_flows
        self._ledger = ledger = Ledger(config, source, parts)
        self.trends = ledger.trends
        self._faults = MachineFaults(ledger, config.episodes, of_machines)
        self._hosts = HostEpisodes(ledger, quiet_us, has_flows)
        self._anomalies = Anomalies(ledger, quiet_us)
        self._sensors = SensorFaults(ledger, quiet_us)
        self._reviews = Reviews(ledger, config.attention.reviews_per_hour)
        self._feed = FeedWatch(ledger, config.attention.silence_seconds)
        self.unreadable = UnreadableWatch(ledger, config.attention.silence_seconds)
        self._idle = Patience(quiet_us * 1000, [])
        self._lull = (-1, 0)
        """How many rows had been seen, and since when by the wall clock."""

    def __len__(self) -> int:
        """Return how many episodes have an `open` record and no `close`."""
        return sum(episode.is_open for episode in list(self._ledger.open.values()))

    def findings(self) -> list[str]:
        """Return the finding of each of those, or its rule if that has no name."""
        episodes = list(self._ledger.open.values())
        return [each.finding or rule_of(each) for each in episodes if each.is_open]

    @property
    def budget_used(self) -> float:
        """The part of this source's budget that is in use: over 1 if it is overdrawn."""
        return self._ledger.budget.used(self._ledger.progress.stamps.elapsed)

    @property
    def threshold(self) -> float:
        """The probability that the next event must pass, unless its asset class has own costs."""
        return present_threshold(self._costs, self._ledger.progress.outlook)

    @property
    def seen(self) -> int:
        """How many rows it has been given, over all models that the source has had."""
        return self._ledger.progress.seen

    @property
    def now_ns(self) -> int:
        """The feed's time, by its events' own or else the broker's."""
        return 1000 * self._ledger.progress.stamps.now

    def share(self, partitions: int) -> None:
        """Say among how many sources the budget and the reviews are shared out."""
        self._ledger.budget.partitions = partitions

    def take_counts(self) -> Counts:
        """Return what has been decided since the last call."""
        counts, self._ledger.counts = self._ledger.counts, Counts()
        return counts

    def export(self) -> dict[str, bytes]:
        """Return the `parts` from which another instance goes on."""
        return self._ledger.export()

    def find(self, first: Place) -> Episode:
        """Return the open episode that has this id."""
        for episode in self._ledger.open.values():
            is_it = episode.first_key == first.key and place_of(episode, first.source) == first
            if is_it and not episode.is_closed:
                return episode
        raise UnknownEventError(f"{first.episode_id} is not an open episode")

    def judge(self, episode_id: str, is_normal: bool) -> None:
        """Note a verdict. "Normal" closes its episode before the next event, or at a tick."""
        self._ledger.judge(episode_id, is_normal)

    def observe(
        self, scorer: Explainer, scored: Scored, findings: Sequence[Finding] = ()
    ) -> tuple[NDArray[np.bool_], list[Alert]]:
        """Take in what `scorer` has just yielded, and the findings among those keys, in order.

        Return which events are in an episode that is emitted, and the new records.
        """
        ledger = self._ledger
        self._heed_verdicts()
        batch = ScoredBatch(scorer, scored, ledger.progress, self._untimed_step_us, self._of_hosts)
        ledger.mutes.inspect(batch, ledger.progress.stamps.now)
        thresholds = next_thresholds(scored.probability, self._costs, ledger.progress.outlook)[:-1]
        worth = ledger.assets.worth_alerts(scored.probability, thresholds, batch.entities)
        interest = scored.interest.copy()
        interest[worth] = np.nan
        flags = np.zeros(len(batch), np.bool_)
        counted, considered, decisions = 0, 0, ledger.counts.decisions
        excursions = scored.excursions
        sightings = Sightings(batch, excursions, thresholds, ledger) if excursions else None
        if sightings or scored.leads is not None:  # They do not page event by event.
            worth = worth[:0]
        steps = self._steps(batch, thresholds, worth, findings)
        decided: dict[int, Decision] = sightings.decisions if sightings else {}
        for position, step in sorted(steps, key=itemgetter(0)):
            self._pass(batch, sightings, range(counted, position))
            ledger.reach(batch, counted := position)
            if isinstance(step, Hit) and step.is_near:
                self._anomalies.hysteresis(batch, step)
            elif isinstance(step, Hit):
                decided[step.row] = self._anomalies.take(batch, step)
            elif isinstance(step, tuple):
                decision, row = self._hosts.take(batch, *step), step[0].row
                if decision and decided.get(row) is not Decision.ALERTED:
                    decided[row] = decision
            elif isinstance(step, list):
                self._find(batch, position, step)
            elif step == "sweep":
                self._sweep(batch, position)
            else:
                self._reviews.consider(batch, interest, slice(considered, position - 1))
                self._reviews.write()
                considered = position - 1
        self._pass(batch, sightings, range(counted, len(batch)))
        self._anomalies.settle()
        self._reviews.consider(batch, interest, slice(considered, None))
        cold = int(np.isnan(scored.probability).sum())
        decisions[Decision.WARMING_UP] += cold
        for row, decision in decided.items():
            flags[row] = decision is Decision.ALERTED
            decisions[decision] += decision is not Decision.MUTED  # The ledger counts those.
        judged = max(len(decided) + (sightings.muted if sightings else 0), len(worth))
        decisions[Decision.BELOW_COST] += max(len(batch) - cold - judged, 0)
        return flags, ledger.flush()

    def tick(self, now_ns: int) -> list[Alert]:
        """Close what was judged normal, and the anomalies once this source has been idle."""
        self._heed_verdicts()
        if (seen := self._ledger.progress.seen) != self._lull[0]:
            self._lull = seen, now_ns
        elif now_ns - self._lull[1] >= LULL_NS:
            self._faults.stop_waiting()
            self._sensors.stop_waiting()
        if self._idle.is_out(seen, now_ns):
            self._ledger.times = [now_ns]
            self._faults.close_idle()
            self._hosts.close_idle()
            self._anomalies.close_all("idle")
        self.trends.preview(self._ledger.spot, now_ns, self.now_ns, self._ledger.open)
        return self._ledger.flush()

    def hear(self, hearing: Hearing) -> list[Alert]:
        """Open or close the alert on a silent topic. Call it for one of its partitions only."""
        self._ledger.times = [hearing.time_ns]
        self._feed.hear(hearing)
        return self._ledger.flush()

    def count(self, intake: Intake, now_ns: int, since_ns: int) -> list[Alert]:
        """Open or close the alert on a topic that gives no event, for the partition that hears."""
        self._ledger.times = [now_ns]
        self._feed.is_offline = intake.is_offline
        self.unreadable.take(intake, now_ns, since_ns, self._feed.is_silent)
        return self._ledger.flush()

    def has_death(self) -> bool:
        """Tell whether a machine is offline by its own word, and that has paged."""
        return self._sensors.has_death()

    def keep_only(self, standing: Container[Fault]) -> list[Alert]:
        """Close the sensor episodes of faults that are not among these."""
        self._sensors.keep_only(standing)
        return self._ledger.flush()

    def close_all(self, cause: Cause) -> list[Alert]:
        """Close every episode of the events, which may then be read again, with the same ids."""
        self._heed_verdicts()
        self._faults.close_all(cause)
        self._hosts.close_all(cause)
        self._anomalies.close_all(cause)
        self._sensors.close_all(cause)
        self.trends.finish(self._ledger.spot)
        self._ledger.progress.begun_key = -1
        return self._ledger.flush()

    def retire(self) -> list[Alert]:
        """Close every episode, those of the feed too, as this source is never read again."""
        alerts = self.close_all("end")
        for episode in list(self._ledger.open.values()):
            self._ledger.move(episode, "end")
        return alerts + self._ledger.flush()

    def _pass(self, batch: ScoredBatch, sightings: Sightings | None, rows: range) -> None:
        if sightings:
            self._faults.advance(batch, sightings, rows)
        else:
            self._anomalies.count(batch, rows)

    def _heed_verdicts(self) -> None:
        if self._ledger.has_verdicts:
            closed = self._ledger.close_dismissed()
            self._anomalies.dismiss(closed)
            self._sensors.dismiss(closed)

    def _steps(
        self,
        batch: ScoredBatch,
        thresholds: NDArray[np.float64],
        worth: NDArray[np.int64],
        findings: Sequence[Finding],
    ) -> Iterator[tuple[int, Step]]:
        """Yield each step with how many rows have been read by then. Ties keep this order."""
        for row in self._reviews.due(batch):
            yield row + 1, "review"
        ticks = batch.elapsed // self._sweep_us
        for row in np.flatnonzero(ticks[1:] != ticks[:-1]).tolist():
            yield row + 1, "sweep"
        hits = self._hits(batch, worth, is_near=False)
        if self._ledger.mutes:
            is_muted = self._ledger.is_muted
            hits = [hit for hit in hits if not is_muted(batch.occasion(hit.row, hit.driver))]
        near = self._near(batch, thresholds, worth, hits)
        for hit in hits + self._hits(batch, near, is_near=True):
            yield hit.row + 1, hit
        for lead, is_hit in self._hosts.weigh(batch, batch.scored.leads or (), thresholds):
            yield lead.row + 1, (lead, is_hit)
        for key, together in groupby(findings, attrgetter("key")):
            yield int(batch.keys.searchsorted(key, "right")), list(together)

    def _near(
        self,
        batch: ScoredBatch,
        thresholds: NDArray[np.float64],
        worth: NDArray[np.int64],
        hits: list[Hit],
    ) -> NDArray[np.int64]:
        """Return the rows in the deadband, of the entities that may have an episode by then."""
        watched = self._ledger.progress.own
        if not (watched or hits):
            return worth[:0]
        probability, entities = batch.scored.probability, batch.entities
        raised = DEADBAND * probability / (1 + (DEADBAND - 1) * probability)
        raised[worth] = 0
        rows = self._ledger.assets.worth_alerts(raised, thresholds, entities)
        fresh = {hit.entity for hit in hits}
        return rows[[entities[row] in watched or entities[row] in fresh for row in rows.tolist()]]

    def _hits(self, batch: ScoredBatch, rows: NDArray[np.int64], is_near: bool) -> list[Hit]:
        if not len(rows):
            return []
        listed = rows.tolist()
        hits = map(
            Hit,
            listed,
            (rows + batch.first_index).tolist(),
            batch.keys[rows].tolist(),
            batch.stamps[rows].tolist(),
            batch.elapsed[rows + 1].tolist(),
            batch.budget_elapsed[rows + 1].tolist(),
            batch.scored.score[rows].tolist(),
            batch.drivers(rows),
            [batch.entities[row] for row in listed],
            repeat(is_near),
        )
        return list(hits)

    def _sweep(self, batch: ScoredBatch, position: int) -> None:
        index, at_us = batch.first_index + position - 1, int(batch.elapsed[position])
        self._anomalies.sweep(index, at_us)
        self._hosts.sweep(index, at_us)
        self._faults.sweep(int(batch.clock[position]), int(batch.budget_elapsed[position]))
        self._sensors.sweep(batch, position)
        if self.trends.followed:
            self.trends.sweep(self._ledger.spot)

    def _find(self, batch: ScoredBatch, position: int, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.rule == "rebaselined":
                self._anomalies.rebaseline(finding.entity, finding.shifts)
        self._sensors.take(findings, batch, position)
