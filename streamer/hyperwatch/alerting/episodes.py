"""Groups flagged events into episodes, and decides when each is worth a record."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.alerting.evidence import Evidence, Explainer
from hyperwatch.alerting.idle import IdleWatch
from hyperwatch.alerting.records import Alert, Cause
from hyperwatch.alerting.settings import EpisodeSettings
from hyperwatch.alerting.state import Episode, from_parts, to_parts
from hyperwatch.alerting.wording import write_record
from hyperwatch.errors import UnknownEventError
from hyperwatch.ids import Place
from hyperwatch.scoring.types import Example, Scored
from hyperwatch_connectors.events import NO_TIME

BLOCK = 16
"""Flagged events this close form a streak. Quiet episodes are looked for once in a block."""
SUSTAINED = 32
"""A streak this long is no run of chance..."""
STILL_SUSTAINED = 8
"""...and from then on, only a streak this long keeps its episode open."""
ONSET = 300
"""A sustained streak that comes later in an episode than this many events is news."""
PROBE = 128
"""Once in this many of its events, an episode is searched for a weaker fault behind it."""
GROWTH = frozenset(10**power for power in range(2, 19))
"""Counts of events that are worth an update."""
ESCALATION = math.log(10)
"""So is a tenfold rise in the odds, until they have been announced at ten to one."""
MAX_SAMPLES = 4
MAX_PER_ENTITY = 4
MAX_ENTITIES = 256
"""While this many have open episodes, further entities share those of the default entity."""


class _Hit(msgspec.Struct, gc=False):
    """A flagged event."""

    row: int
    seen: int
    """How many events of the source came before it."""
    key: int
    time: int
    score: float
    driver: str
    entity: str


class Episodes:
    """The open episodes of one source. Records depend on the events' order, never on batching."""

    def __init__(self, settings: EpisodeSettings, source: str, parts: Mapping[str, bytes]) -> None:
        self._settings = settings
        self._source = source
        self._progress, episodes = from_parts(parts)
        self._open = {episode.first_index: episode for episode in episodes}
        self._by_entity: dict[str, list[Episode]] = {}
        for episode in episodes:
            self._by_entity.setdefault(episode.entity, []).append(episode)
        self._idle = IdleWatch(int(settings.quiet_seconds * 1e9))
        self._written: list[Alert] = []

    def __len__(self) -> int:
        return len(self._open)

    def export(self) -> dict[str, bytes]:
        """Return the `parts` from which another instance goes on."""
        return to_parts(self._progress, list(self._open.values()))

    def examples(self, first: Place) -> list[Example]:
        """Return the examples of the open episode that began with this event."""
        for episode in self._open.values():
            if episode.samples[0].key == first.key:
                return list(episode.examples().values())
        raise UnknownEventError(f"{first.episode_id} is not an open episode")

    def observe(
        self,
        scorer: Explainer,
        scored: Scored,
        expected_loss: NDArray[np.float64],
        flagged: NDArray[np.bool_],
    ) -> list[Alert]:
        """Take in the run of events that `scorer` has just yielded."""
        evidence, progress = Evidence(scorer, scored, expected_loss), self._progress
        seen = progress.seen + len(scored.events)
        progress.times += scored.events.times.tolist()
        for hit in _hits(scorer, scored, np.flatnonzero(flagged), progress.seen):
            if hit.seen - seen + len(progress.times) >= BLOCK:
                self._sweep(evidence, seen, hit.seen)
            self._take(evidence, hit)
        self._sweep(evidence, seen, seen)
        progress.seen = seen
        for first_index in list(evidence.rising):
            evidence.settle(self._open[first_index])
        return self._flush()

    def tick(self, now_ns: int) -> list[Alert]:
        """Close every episode once the feed has been idle for too long."""
        return self.close_all("idle") if self._idle.is_idle(now_ns, self._progress.seen) else []

    def close_all(self, cause: Cause) -> list[Alert]:
        """Close every episode."""
        for episode in list(self._open.values()):
            self._close(episode, cause)
        return self._flush()

    def _take(self, evidence: Evidence, hit: _Hit) -> None:
        episode = self._episode_for(evidence, hit)
        if _is_surge(episode, hit) and hit.driver != episode.fields[0]:
            # Stray events have kept this episode open, and must not hide a real fault.
            evidence.settle(episode)
            self._close(episode, "superseded")
            episode = self._begin(evidence, hit, episode.entity, hit.driver)
        self._add(evidence, hit, episode)
        if episode.events % PROBE == 0:
            episode.hides = self._hidden_by(evidence, hit, episode)
        if episode.hides in self._open:
            self._add(evidence, hit, self._open[episode.hides])

    def _episode_for(self, evidence: Evidence, hit: _Hit) -> Episode:
        """Return the episode that a flagged event belongs to, which may be a new one."""
        has_room = hit.entity in self._by_entity or len(self._by_entity) < MAX_ENTITIES
        entity = hit.entity if has_room else ""
        episodes = self._by_entity.get(entity, [])
        for episode in episodes:
            if hit.driver in episode.fields:
                return episode
        if episodes:
            host = max(episodes, key=lambda episode: (not episode.sustained, episode.last_index))
            at_onset = not host.sustained and hit.seen - host.last_index <= BLOCK
            if at_onset or len(episodes) >= MAX_PER_ENTITY:
                host.fields.append(hit.driver)
                return host
        return self._begin(evidence, hit, entity, hit.driver)

    def _hidden_by(self, evidence: Evidence, hit: _Hit, episode: Episode) -> int | None:
        """Return the episode of a weaker fault in this event, opening one if need be."""
        episodes = self._by_entity[episode.entity]
        for field in evidence.fields(hit.row):
            owner = next((each for each in episodes if field in each.fields), None)
            if owner is None and len(episodes) < MAX_PER_ENTITY:
                owner = self._begin(evidence, hit, episode.entity, field)
            if owner is not None and owner is not episode:
                return owner.first_index
        return None

    def _begin(self, evidence: Evidence, hit: _Hit, entity: str, field: str) -> Episode:
        top = evidence.top(hit.row)
        episode = self._open[hit.seen] = Episode(
            entity=entity,
            fields=[field],
            samples=[top.sample],
            top=top,
            top_score=top.score,
            first_index=hit.seen,
            start_ns=hit.time,
        )
        self._by_entity.setdefault(entity, []).append(episode)
        return episode

    def _add(self, evidence: Evidence, hit: _Hit, episode: Episode) -> None:
        """Count an event in, keep what is notable of it, and write a record if it is worth one."""
        surged = _is_surge(episode, hit)
        episode.streak = episode.streak + 1 if hit.seen - episode.last_index <= BLOCK else 1
        episode.sustained |= episode.streak >= SUSTAINED
        if not episode.sustained or episode.streak >= STILL_SUSTAINED:
            episode.active_index = hit.seen
        episode.last_key, episode.last_index, episode.end_ns = hit.key, hit.seen, hit.time
        count = episode.events = episode.events + 1
        if count & (count - 1) == 0 or surged:  # At each doubling.
            self._sample(evidence, hit, episode)
        cause: Cause | None = "flagged" if count == 1 else "grew" if count in GROWTH else None
        if surged or hit.score > episode.top_score:
            episode.top_score, evidence.rising[episode.first_index] = hit.score, hit.row
            if surged:
                cause = "surged"
            elif episode.announced_score < min(ESCALATION, hit.score - ESCALATION):
                cause = "escalated"
        if cause:
            evidence.settle(episode)
            self._write(episode, cause)

    def _sample(self, evidence: Evidence, hit: _Hit, episode: Episode) -> None:
        if episode.events > 1:
            episode.samples.append(evidence.sample(hit.row))
            del episode.samples[1 : 1 - MAX_SAMPLES]
        if episode.streak >= STILL_SUSTAINED and episode.events <= SUSTAINED:
            # Fields that go wrong together from the start are one fault.
            owned = {field for each in self._by_entity[episode.entity] for field in each.fields}
            episode.fields += [field for field in evidence.fields(hit.row) if field not in owned]

    def _sweep(self, evidence: Evidence, seen: int, until: int) -> None:
        """Close quiet episodes at the end of each block up to `until`; times run up to `seen`."""
        times = self._progress.times
        start = seen - len(times)
        blocks = (until - start) // BLOCK
        for offset in range(0, blocks * BLOCK, BLOCK):
            if not self._open:
                break
            # A median, so that an event from 1970 or 2099 moves no clock.
            clock = sorted(times[offset : offset + BLOCK])[BLOCK // 2]
            for episode in list(self._open.values()):
                quiet_events = start + offset + BLOCK - 1 - episode.active_index
                if quiet_events < BLOCK:
                    episode.active_clock = clock
                elif self._is_over(quiet_events, episode.active_clock, clock):
                    evidence.settle(episode)
                    self._close(episode, "quiet")
        del times[: blocks * BLOCK]

    def _is_over(self, quiet_events: int, then: int, now: int) -> bool:
        if NO_TIME in (then, now):
            return quiet_events >= self._settings.quiet_events
        return abs(now - then) >= self._settings.quiet_seconds * 1e9

    def _close(self, episode: Episode, cause: Cause) -> None:
        del self._open[episode.first_index]
        self._by_entity[episode.entity].remove(episode)
        if not self._by_entity[episode.entity]:
            del self._by_entity[episode.entity]
        self._write(episode, cause)

    def _write(self, episode: Episode, cause: Cause) -> None:
        self._written.append(write_record(episode, self._source, cause))
        episode.records += 1
        episode.announced_score = episode.top.score

    def _flush(self) -> list[Alert]:
        alerts, self._written = self._written, []
        return alerts


def _is_surge(episode: Episode, hit: _Hit) -> bool:
    """Whether this event makes the first sustained streak of an episode that began long before."""
    return (
        episode.streak == SUSTAINED - 1
        and not episode.sustained
        and hit.seen - episode.last_index <= BLOCK
        and hit.seen - episode.first_index > ONSET
    )


def _hits(scorer: Explainer, scored: Scored, rows: NDArray[np.int64], seen: int) -> list[_Hit]:
    if not len(rows):
        return []
    events, listed = scored.events, rows.tolist()
    columns = (
        listed,
        (rows + seen).tolist(),
        events.keys[rows].tolist(),
        (events.times if events.stamps is None else events.stamps)[rows].tolist(),
        scored.score[rows].tolist(),
        scorer.drivers(scored, rows),
        [""] * len(rows) if events.entities is None else [events.entities[row] for row in listed],
    )
    return list(map(_Hit, *columns))
