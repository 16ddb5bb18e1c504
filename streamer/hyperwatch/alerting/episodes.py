"""Groups flagged events into episodes, and decides when each is worth a record."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from hyperwatch.alerting.records import Alert, Cause
from hyperwatch.alerting.settings import EpisodeSettings
from hyperwatch.alerting.state import Episode, Progress, Sample, Top, from_parts, to_parts, trimmed
from hyperwatch.alerting.wording import write_record
from hyperwatch.errors import UnknownEventError
from hyperwatch.ids import Place
from hyperwatch.scoring.types import Example, Explanation, Scored
from hyperwatch_connectors.events import NO_TIME, Events

BLOCK = 16
"""Quiet episodes are looked for once in this many events, whose median time is the feed's clock."""
ONSET = 32
"""While an episode has fewer events, one that follows within a block joins, whatever drove it."""
MAX_PER_ENTITY = 4
MAX_ENTITIES = 256
"""While this many have open episodes, further entities share those of the default entity."""
MAX_SAMPLES = 4
ESCALATION = 3.0
"""An update is written when the expected loss has grown by this factor..."""
GROWTH = frozenset(10**power for power in range(2, 19))
"""...and when the count of events reaches one of these."""


class Explainer(Protocol):
    """What episodes ask of the scorer."""

    def drivers(self, scored: Scored, rows: NDArray[np.int64]) -> list[str]: ...

    def explain(self, key: int) -> Explanation: ...

    def example(self, key: int) -> Example: ...


class _Run:
    """One scored run of events, with what an episode may ask about a row."""

    def __init__(
        self, scorer: Explainer, scored: Scored, expected_loss: NDArray[np.float64]
    ) -> None:
        self.scorer = scorer
        self.scored = scored
        self.expected_loss = expected_loss
        self.rising: dict[int, tuple[Episode, int]] = {}
        """By `id(episode)`, the row of a new top event. Explaining is dear, so it is put off."""

    def settle(self, episode: Episode) -> None:
        if rising := self.rising.pop(id(episode), None):
            episode.top = self.top(rising[1])

    def sample(self, row: int) -> Sample:
        key = int(self.scored.events.keys[row])
        return Sample(key, trimmed(self.scorer.example(key)))

    def top(self, row: int) -> Top:
        sample = self.sample(row)
        return Top(
            sample,
            float(self.scored.score[row]),
            float(self.scored.probability[row]),
            float(self.expected_loss[row]),
            self.scorer.explain(sample.key),
        )


class Episodes:
    """The open episodes of one source. Records depend on the events' order, never on batching."""

    def __init__(self, settings: EpisodeSettings, source: str, parts: Mapping[str, bytes]) -> None:
        self._settings = settings
        self._source = source
        progress, self._all = from_parts(parts)
        self._seen, self._times = progress.seen, progress.times
        self._open: dict[str, list[Episode]] = {}
        for episode in self._all:
            self._open.setdefault(episode.entity, []).append(episode)
        self._idle = _IdleWatch(int(settings.quiet_seconds * 1e9))

    def __len__(self) -> int:
        return len(self._all)

    def export(self) -> dict[str, bytes]:
        """Return the `parts` from which another instance goes on."""
        return to_parts(Progress(self._seen, self._times), self._all)

    def examples(self, first: Place) -> list[Example]:
        """Return the examples of the open episode that began with this event."""
        for episode in list(self._all):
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
        events, run = scored.events, _Run(scorer, scored, expected_loss)
        # Both count from the start of the block that the last run left unfinished.
        origin = self._seen - len(self._times)
        times = self._times + events.times.tolist()
        rows = np.flatnonzero(flagged)
        hits = zip(
            rows.tolist(),
            scorer.drivers(scored, rows) if len(rows) else [],
            events.keys[rows].tolist(),
            scored.score[rows].tolist(),
            event_times(events)[rows].tolist(),
            strict=True,
        )
        alerts: list[Alert] = []
        swept = origin

        def sweep_to(index: int) -> None:
            nonlocal swept
            while self._open and swept + BLOCK <= index:
                clock = sorted(times[swept - origin : swept - origin + BLOCK])[BLOCK // 2]
                swept += BLOCK
                alerts.extend(self._sweep(run, swept, None if clock == NO_TIME else clock))
            swept = index - index % BLOCK

        for row, driver, key, score, time in hits:
            index = self._seen + row
            if index >= swept + BLOCK:
                sweep_to(index)
            entity = "" if events.entities is None else events.entities[row]
            episode = self._episode_for(run, row, index, entity, driver)
            episode.events += 1
            episode.last_key, episode.last_index, episode.end_ns = key, index, time
            if cause := self._add(run, row, score, episode):
                run.settle(episode)
                alerts.append(self._record(episode, cause))
        self._seen += len(events)
        sweep_to(self._seen)
        self._times = times[swept - origin :]
        for episode, _ in list(run.rising.values()):
            run.settle(episode)
        return alerts

    def tick(self, now_ns: int) -> list[Alert]:
        """Close every episode once the feed has been idle for too long."""
        return self.close_all("idle") if self._idle.is_idle(now_ns, self._seen) else []

    def close_all(self, cause: Cause) -> list[Alert]:
        """Close every episode."""
        return [self._close(episode, cause) for episode in list(self._all)]

    def _episode_for(self, run: _Run, row: int, index: int, entity: str, driver: str) -> Episode:
        """Return the episode that a flagged event belongs to, which may be a new one."""
        if entity not in self._open and len(self._open) >= MAX_ENTITIES:
            entity = ""
        episodes = self._open.setdefault(entity, [])
        for episode in episodes:
            if driver in episode.fields:
                return episode
        if episodes:
            latest = max(episodes, key=lambda episode: episode.last_index)
            in_onset = latest.events < ONSET and index - latest.last_index <= BLOCK
            if in_onset or len(episodes) >= MAX_PER_ENTITY:
                latest.fields.append(driver)
                return latest
        top = run.top(row)
        episodes.append(
            Episode(
                entity=entity,
                fields=[driver],
                samples=[top.sample],
                top=top,
                top_score=top.score,
                first_index=index,
                start_ns=int(event_times(run.scored.events[row : row + 1])[0]),
            )
        )
        self._all.append(episodes[-1])
        return episodes[-1]

    def _add(self, run: _Run, row: int, score: float, episode: Episode) -> Cause | None:
        """Keep what is notable of an episode's latest event. Return why it is worth a record."""
        count = episode.events
        if count == 1:
            return "flagged"
        if count & (count - 1) == 0:  # A power of two.
            episode.samples.append(run.sample(row))
            del episode.samples[1 : 1 - MAX_SAMPLES]
        if score > episode.top_score:
            episode.top_score = score
            run.rising[id(episode)] = episode, row
            if run.expected_loss[row] >= ESCALATION * episode.announced_loss:
                return "escalated"
        return "grew" if count in GROWTH else None

    def _sweep(self, run: _Run, index: int, clock: int | None) -> list[Alert]:
        """Close the episodes that have been quiet for long enough, at the end of a block."""
        alerts = []
        for episode in list(self._all):
            quiet_events = index - 1 - episode.last_index
            if quiet_events < BLOCK:
                episode.last_clock = clock
                continue
            if clock is None or episode.last_clock is None:
                over = quiet_events >= self._settings.quiet_events
            else:
                over = abs(clock - episode.last_clock) >= self._settings.quiet_seconds * 1e9
            if over:
                run.settle(episode)
                alerts.append(self._close(episode, "quiet"))
        return alerts

    def _close(self, episode: Episode, cause: Cause) -> Alert:
        self._all.remove(episode)
        self._open[episode.entity].remove(episode)
        if not self._open[episode.entity]:
            del self._open[episode.entity]
        return self._record(episode, cause)

    def _record(self, episode: Episode, cause: Cause) -> Alert:
        alert = write_record(episode, self._source, cause)
        episode.records += 1
        episode.announced_loss = episode.top.expected_loss
        return alert


def event_times(events: Events) -> NDArray[np.int64]:
    """Return each event's own time or, failing that, when it was received."""
    return events.times if events.stamps is None else events.stamps


class _IdleWatch:
    """Tells an idle feed from one that always pauses, such as an hourly export."""

    def __init__(self, quiet_ns: int) -> None:
        self._quiet_ns = quiet_ns
        self._seen: int | None = None
        self._active_ns = 0
        self._pause_ns = 0
        self._resumed_ns = 0

    def is_idle(self, now_ns: int, seen: int) -> bool:
        if seen != self._seen:
            if self._seen is not None and now_ns - self._active_ns > self._quiet_ns / 2:
                self._pause_ns, self._resumed_ns = now_ns - self._active_ns, now_ns
            self._seen, self._active_ns = seen, now_ns
        # A feed that has since run for longer than it paused had an outage, not a habit.
        habit = self._pause_ns if self._active_ns - self._resumed_ns < self._pause_ns else 0
        return now_ns - self._active_ns >= max(self._quiet_ns, 2 * habit)
