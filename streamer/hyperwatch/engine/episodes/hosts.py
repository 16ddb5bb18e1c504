"""Groups the leads on a network into episodes: one for each finding, subject and host."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from hyperwatch.engine.episodes.anomalies import MAX_SAMPLES
from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.hits import GROWTH
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.records import Cause
from hyperwatch.engine.episodes.state.scored import Anomaly, HostEpisode, port_of
from hyperwatch.engine.types import Lead
from hyperwatch_models.clock import VOTES
from hyperwatch_models.sensors.faults import CROWD

ESCALATION = 10.0
"""What has grown this many times as large since its latest page is worth another."""
STEP, REFRESH = 0.1, 10
MAX_EPISODES, MAX_MEMBERS = 10_000, 1024


class HostEpisodes:
    """A host has an episode for each thing that it does, so that none hides another."""

    def __init__(self, ledger: Ledger, quiet_us: int, adopts: bool) -> None:
        self._ledger, self._quiet_us = ledger, quiet_us
        for old in ledger.of_kind(Anomaly) if adopts else ():
            ledger.open[old.number] = HostEpisode.of(old)
            ledger.progress.own.pop(old.entity, None)
        self._by_key: dict[str, list[HostEpisode]] = defaultdict(list)
        for episode in ledger.of_kind(HostEpisode):
            self._by_key[episode.key].append(episode)

    def weigh(
        self, batch: ScoredBatch, leads: Sequence[Lead], thresholds: NDArray[np.float64]
    ) -> Iterator[tuple[Lead, bool]]:
        """Yield each lead with whether it is worth a page at the configured costs."""
        rows, scores = [lead.row for lead in leads], [lead.score for lead in leads]
        entities = [lead.entity for lead in leads]
        worth = self._ledger.assets.worth_alerts(expit(scores), thresholds[rows], entities)
        hits = set(worth.tolist())
        return ((lead, index in hits) for index, lead in enumerate(leads))

    def take(self, batch: ScoredBatch, lead: Lead, is_hit: bool) -> Decision | None:
        """Count a lead into its episode. One that is no hit only keeps that open."""
        episode = self._episode_of(lead)
        if not (episode or is_hit):
            return None
        if self._ledger.mutes and self._is_muted(batch, lead, is_hit):
            return Decision.MUTED if is_hit else None
        is_new = episode is not None and not _has_member(episode, lead.entity)
        if is_new and not is_hit:
            return None
        if (episode := episode or self._begin(batch, lead)) is None:
            return Decision.NO_ROOM
        _add(batch, lead, episode)
        self._ledger.touch(episode)
        if episode.is_closed:
            return Decision.EXCUSED
        if is_new:
            _join(batch, lead, episode)
        if is_hit and episode.key != lead.key:
            self._name(batch, lead, episode)
        if cause := self._news(batch, lead, episode, is_hit, is_new):
            self._announce(batch, lead, episode, cause)
        return Decision.ALERTED if episode.records else Decision.OVER_BUDGET

    def sweep(self, index: int, at_us: int) -> None:
        """Close the episodes that have been quiet for long enough, before the event `index`."""
        for episode in self._all():
            if index - episode.active_index <= VOTES:
                # The clock lags, and after a pause of the feed it has only now caught up.
                episode.active_at = at_us
                self._ledger.touch(episode)
            elif at_us - episode.active_at >= max(self._quiet_us, episode.patience_us):
                self._close(episode, "quiet")

    def close_idle(self) -> None:
        """The feed has stopped. What is slower than the quiet time is not known to be over."""
        for episode in self._all():
            if episode.patience_us <= self._quiet_us:
                self._close(episode, "idle")

    def close_all(self, cause: Cause) -> None:
        for episode in self._all():
            self._close(episode, cause)

    def _all(self) -> list[HostEpisode]:
        return self._ledger.of_kind(HostEpisode)

    def _episode_of(self, lead: Lead) -> HostEpisode | None:
        for episode in self._by_key.get(lead.key, ()):
            if episode.is_closed:
                is_same = episode.is_dismissed and lead.size <= ESCALATION * episode.announced_size
                if is_same and _has_member(episode, lead.entity):
                    return episode
            elif _has_member(episode, lead.entity) or (
                len(episode.members) < MAX_MEMBERS and self._ledger.covers(episode, lead.entity)
            ):
                return episode
        # One from `HostEpisode.of` has no finding until its host's next hit.
        unnamed = self._by_key.get(lead.entity, ())
        return next((episode for episode in unnamed if not episode.is_closed), None)

    def _is_muted(self, batch: ScoredBatch, lead: Lead, is_counted: bool) -> bool:
        field = lead.finding or batch.driver(lead.row)
        occasion = batch.occasion(lead.row, field)._replace(entity=lead.entity)
        ledger = self._ledger
        return ledger.is_muted(occasion) if is_counted else bool(ledger.mutes.find(occasion))

    def _begin(self, batch: ScoredBatch, lead: Lead) -> HostEpisode | None:
        if len(self._ledger.open) >= MAX_EPISODES:
            return None
        key, stamp = int(batch.keys[lead.row]), int(batch.stamps[lead.row])
        top = batch.top_of(lead)
        episode = HostEpisode(
            entity=lead.entity,
            first_key=key,
            last_key=key,
            start_ns=stamp,
            end_ns=stamp,
            key=lead.key,
            samples=[top.sample],
            top=top,
        )
        self._by_key[lead.key].append(episode)
        return self._ledger.begin(episode)

    def _name(self, batch: ScoredBatch, lead: Lead, episode: HostEpisode) -> None:
        """Give an episode its first finding, and page: that may not be what it was opened for."""
        self._release(episode)
        episode.key = lead.key
        self._by_key[lead.key].append(episode)
        if episode.records:
            self._announce(batch, lead, episode, "escalated")

    def _news(
        self, batch: ScoredBatch, lead: Lead, episode: HostEpisode, is_hit: bool, is_new: bool
    ) -> Cause | None:
        if not episode.records:
            is_admitted = self._ledger.admits(episode, int(batch.budget_elapsed[lead.row + 1]))
            return "flagged" if is_admitted else None
        if episode.active_at - episode.announced_at < self._quiet_us or not episode.announced_size:
            episode.announced_size = max(episode.announced_size, lead.size)  # It is still young.
        elif is_hit and len(episode.members) >= 2 * episode.announced_members:
            return "spread"
        elif is_hit and lead.size > ESCALATION * episode.announced_size:
            return "escalated"
        has_doubled = is_new and len(episode.members).bit_count() == 1
        return "grew" if has_doubled or episode.events in GROWTH else None

    def _announce(self, batch: ScoredBatch, lead: Lead, episode: HostEpisode, cause: Cause) -> None:
        if cause != "grew":
            _describe(batch, lead, episode)
            episode.announced_at, episode.announced_size = episode.active_at, lead.size
            episode.announced_members = max(len(episode.members), 1)
        self._ledger.move(episode, cause)

    def _close(self, episode: HostEpisode, cause: Cause) -> None:
        self._ledger.move(episode, cause)
        self._release(episode)

    def _release(self, episode: HostEpisode) -> None:
        if rest := [each for each in self._by_key.pop(episode.key) if each is not episode]:
            self._by_key[episode.key] = rest


def _has_member(episode: HostEpisode, entity: str) -> bool:
    return entity == episode.entity or entity in episode.members


def _add(batch: ScoredBatch, lead: Lead, episode: HostEpisode) -> None:
    row = lead.row
    episode.events += 1
    episode.last_key, episode.end_ns = int(batch.keys[row]), int(batch.stamps[row])
    episode.active_index, episode.active_at = batch.first_index + row, int(batch.elapsed[row + 1])
    episode.patience_us = int(1e6 * lead.patience)
    episode.addresses, episode.ports = lead.addresses, lead.ports
    target, port = batch.text(row, "destination.ip"), batch.text(row, "destination.port")
    episode.activity.add(episode.end_ns // 10**9, target, port_of(port or ""), batch.sizes(row))
    if episode.events.bit_count() == 1 < episode.events:  # Each doubling.
        episode.samples.append(batch.top_of(lead).sample)
        del episode.samples[1 : 1 - MAX_SAMPLES]
    # Its description follows it in steps, and never down to a harmless end.
    rise = lead.score - episode.top.score
    is_due = rise > -STEP and episode.events % REFRESH == 0
    if is_due or rise > STEP or lead.size > (1 + STEP) * episode.largest:
        _describe(batch, lead, episode)


def _describe(batch: ScoredBatch, lead: Lead, episode: HostEpisode) -> None:
    episode.top = batch.top_of(lead).at_least(episode.top)
    episode.finding, episode.why = lead.finding, str(lead.why)
    episode.direction, episode.domain = lead.signature.direction, lead.domain
    episode.largest = max(episode.largest, lead.size)


def _join(batch: ScoredBatch, lead: Lead, episode: HostEpisode) -> None:
    episode.members = [*(episode.members or [episode.entity]), lead.entity]
    if len(episode.samples) < MAX_SAMPLES:
        episode.samples.append(batch.top_of(lead).sample)
    if lead.finding == "flood" and len(episode.members) >= CROWD:
        episode.entity = lead.signature.subject
