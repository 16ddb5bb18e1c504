"""Groups the excursions of machines' tags into episodes: one for each fault, or common cause."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hyperwatch.config.attention import EpisodeSettings
from hyperwatch.engine.episodes.anomalies import MAX_SAMPLES
from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.hits import GROWTH
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.records import Cause
from hyperwatch.engine.episodes.sightings import Sighting, Sightings
from hyperwatch.engine.episodes.state import Anomaly, MachineFault, Member, Watch
from hyperwatch_connectors.events import NO_TIME

QUIET_ROWS = 12
"""On a slow feed, the quiet time is this many of a machine's intervals."""
ONSET_ROWS, ONSET_SECONDS = 3, 60.0
"""Machines whose faults begin within either have a common cause."""
CROWD = 3
"""So many machines that go wrong at one moment have one, even if they share no tag."""
ESCALATION = 2.5
"""A fault that has grown this many times as large since its latest page is worth another."""
SPIKE_ROWS = 3
VANISHED_NS = 7 * 86_400 * 10**9
"""An episode whose tags have not been read for so long is given up."""
MAX_EPISODES, MAX_TAGS = 10_000, 1024
"""Further tags and machines of one cause begin another episode."""
_FAR_BEHIND = 3600.0


class _Moment(NamedTuple):
    """The row in hand."""

    batch: ScoredBatch
    row: int
    entity: str
    baseline: str
    time: float
    age: float
    interval: float
    quiet: float


class MachineFaults:
    """Only a verdict or the recovery of all its tags ends an episode, however long that takes.

    A page waits until the other machines have reported, so that it can name all that are at fault.
    """

    def __init__(self, ledger: Ledger, settings: EpisodeSettings, adopts: bool) -> None:
        self._ledger, self._settings = ledger, settings
        for old in ledger.of_kind(Anomaly) if adopts else ():
            ledger.open[old.number] = MachineFault.of(old)
        self._members: dict[str, list[tuple[MachineFault, Member]]] = defaultdict(list)
        episodes = ledger.of_kind(MachineFault)
        for episode in episodes:
            for member in episode.machines:
                self._members[member.entity].append((episode, member))
        self._waiting = {each.number: each for each in episodes if each.due is not None}
        self._young = {each.number: each for each in episodes if each.onset is not None}

    def advance(self, batch: ScoredBatch, sightings: Sightings, rows: range) -> None:
        """Take in some rows, and note in `sightings` what became of each."""
        found, entities, members = sightings.by_row, batch.entities, self._members
        for row in rows if found or members else ():
            if row in found or entities[row] in members:
                self._ledger.times = batch.recent_times(row + 1)
                if decision := self._take(self._moment(batch, sightings, row), found.get(row, [])):
                    sightings.decisions[row] = decision
            if self._waiting:
                settled = sightings.settled[row]
                due = [
                    e
                    for e in self._waiting.values()
                    if not 0 < (e.due or 0) - settled < _FAR_BEHIND
                ]
                if due:
                    self._ledger.times = batch.recent_times(row + 1)
                    self._announce(due, int(batch.budget_elapsed[row + 1]))

    def stop_waiting(self) -> None:
        """Page now, as no further rows are coming."""
        self._announce(list(self._waiting.values()), self._ledger.progress.stamps.elapsed)

    def sweep(self, now_ns: int) -> None:
        """Close the episodes of machines that have stopped reporting, if they had recovered."""
        for episode in self._ledger.of_kind(MachineFault):
            silent_ns = now_ns - episode.heard_ns
            if silent_ns > VANISHED_NS:
                self._close(episode, "idle")
            elif silent_ns > 2e9 * episode.quiet and episode.is_calm:
                self._close(episode, "quiet")

    def close_idle(self) -> None:
        """The feed has stopped. A fault that was there in the last rows is not known to be over."""
        for episode in self._ledger.of_kind(MachineFault):
            if episode.is_calm and episode.quiet <= self._settings.quiet_seconds:
                self._close(episode, "idle")

    def close_all(self, cause: Cause) -> None:
        self.stop_waiting()
        for episode in self._ledger.of_kind(MachineFault):
            self._close(episode, cause)

    def _moment(self, batch: ScoredBatch, sightings: Sightings, row: int) -> _Moment:
        baseline, time, age, interval = sightings.place(row)
        is_timed = batch.events.times[row] != NO_TIME
        least = self._settings.quiet_seconds if is_timed else self._settings.quiet_events
        quiet = max(least, QUIET_ROWS * interval)
        return _Moment(batch, row, batch.entities[row], baseline, time, age, interval, quiet)

    def _take(self, now: _Moment, sightings: list[Sighting]) -> Decision | None:
        own = [
            (episode, member)
            for episode, member in self._members.get(now.entity, ())
            if member.baseline in (None, now.baseline)
        ]
        seen: dict[int, tuple[MachineFault, list[Sighting]]] = {}
        decision = None
        for sighting in sightings:
            for episode in self._episodes_of(now, sighting, own):
                seen.setdefault(episode.number, (episode, []))[1].append(sighting)
            decision = decision or (Decision.NO_ROOM if sighting.is_hit else None)
        for episode, some in seen.values():
            if outcome := self._add(now, episode, some):
                decision = outcome if decision is not Decision.ALERTED else decision
        for episode, member in own:
            if episode.number in self._ledger.open:
                self._look_for_recovery(now, episode, member)
        return decision

    def _episodes_of(
        self, now: _Moment, sighting: Sighting, own: list[tuple[MachineFault, Member]]
    ) -> list[MachineFault]:
        """Note a tag in the episodes that it keeps open. It may begin or join one, in `own`."""
        holders = [
            (episode, watch)
            for episode, member in own
            if (watch := member.tags.get(sighting.field)) and not _has_lapsed(episode, sighting)
        ]
        kept = holders[:1] if sighting.stands else []
        if holders and sighting.is_near:
            loud = holders[-1][1].loud
            # The model has taken the old fault as its baseline, so this is a further one.
            is_further = sighting.is_rebaselined and loud is not None and now.age - loud > now.quiet
            if is_further:
                holders = []
            else:
                holders[-1][1].loud = now.age
                kept = [*kept[: len(holders) - 1], holders[-1]]
        for _, watch in kept:
            watch.active, watch.is_calm = now.age, False
        episodes = [episode for episode, _ in kept]
        if sighting.is_hit and not holders and (joined := self._join(now, sighting.field, own)):
            return [joined]
        return episodes

    def _join(
        self, now: _Moment, field: str, own: list[tuple[MachineFault, Member]]
    ) -> MachineFault | None:
        """Put a tag that has just gone wrong in an episode, and return that if there is room."""
        episode = self._sharing_a_cause(now, field) or self._begin(now)
        if episode is None:
            return None
        member = next((member for each, member in own if each is episode), None)
        if member is None:
            member = Member(now.entity, now.baseline)
            self._add_member(episode, member)
            own.append((episode, member))
        member.tags[field] = Watch(now.age, now.age)
        episode.tags += 1
        if episode.records and len(episode.members) > episode.announced_members:
            self._wait(episode, now.time)
        return episode

    def _sharing_a_cause(self, now: _Moment, field: str) -> MachineFault | None:
        for episode, _ in reversed(self._members.get(now.entity, ())):
            if _has_room(episode) and abs(now.time - episode.paged) <= now.quiet:
                return episode
        window = max(ONSET_SECONDS, ONSET_ROWS * now.interval)
        for episode in list(self._young.values()):
            assert episode.onset is not None
            if abs(now.time - episode.paged) > max(episode.onset, window):
                episode.onset = None
                self._ledger.touch(self._young.pop(episode.number))
            elif _has_room(episode) and any(
                field in each.tags for each in episode.machines[:CROWD]
            ):
                return episode
        return None

    def _begin(self, now: _Moment) -> MachineFault | None:
        if len(self._ledger.open) >= MAX_EPISODES:
            return None
        key, stamp = int(now.batch.keys[now.row]), int(now.batch.stamps[now.row])
        episode = MachineFault(
            entity=now.entity,
            first_key=key,
            last_key=key,
            start_ns=stamp,
            end_ns=stamp,
            samples=[now.batch.sample(now.row)],
            top=None,
            paged=now.time,
            heard_ns=stamp,
            onset=max(ONSET_SECONDS, ONSET_ROWS * now.interval),
        )
        self._young[self._ledger.begin(episode).number] = episode
        return episode

    def _add_member(self, episode: MachineFault, member: Member) -> None:
        episode.machines.append(member)
        self._members[member.entity].append((episode, member))
        named = episode.members or [episode.entity]
        if member.entity not in named:
            episode.members = [*named, member.entity]

    def _add(self, now: _Moment, episode: MachineFault, some: list[Sighting]) -> Decision | None:
        """Count a row in, keep what is notable of it, and page if it is worth that."""
        batch, ledger = now.batch, self._ledger
        episode.last_key, episode.end_ns = int(batch.keys[now.row]), int(batch.stamps[now.row])
        ledger.touch(episode)
        hit = next((sighting for sighting in some if sighting.is_hit), None)
        if hit is None and not any(each.stands and not each.is_rebaselined for each in some):
            return None
        episode.events += 1
        is_news = hit is not None and self._rise(now, episode, hit)
        is_new_member = all(each.example.entity != now.entity for each in episode.samples)
        if is_new_member and len(episode.samples) < MAX_SAMPLES:
            episode.samples.append(batch.sample(now.row))
        elif not episode.members and episode.events.bit_count() == 1 < episode.events:
            episode.samples.append(batch.sample(now.row))
            del episode.samples[1 : 1 - MAX_SAMPLES]
        if not episode.records:
            self._wait(episode, now.time)
        elif is_news:
            ledger.move(episode, "escalated")
        elif episode.events in GROWTH:
            ledger.move(episode, "grew")
        if episode.is_closed:
            return Decision.EXCUSED
        return (
            Decision.OVER_BUDGET if episode.was_held and not episode.records else Decision.ALERTED
        )

    def _rise(self, now: _Moment, episode: MachineFault, hit: Sighting) -> bool:
        """Take a hit as the one to describe the episode by, if it is. Return whether it is news."""
        size, is_recent = abs(hit.deviation), abs(now.time - episode.paged) <= now.quiet
        is_news = not is_recent and size > ESCALATION * episode.announced_size > 0
        if is_news:
            episode.paged = now.time
        if is_news or (is_recent and not episode.is_closed) or not episode.announced_size:
            episode.announced_size = max(episode.announced_size, size)
        top = episode.top
        is_clearer = "variance" in hit.finding and episode.finding in ("step", "drift")
        if top is None or is_news or is_clearer or hit.score > top.score:
            new = now.batch.top(now.row, hit.field, hit.score)
            episode.top, episode.finding = new if top is None else new.at_least(top), hit.finding
        return is_news

    def _wait(self, episode: MachineFault, time: float) -> None:
        if episode.due is None:
            episode.due, self._waiting[episode.number] = time, episode

    def _announce(self, due: list[MachineFault], at_us: int) -> None:
        fresh = [each for each in self._waiting.values() if not (each.records or each.was_held)]
        if len(fresh) >= CROWD and any(each is fresh[0] for each in due):
            for episode in fresh[1:]:
                self._merge(fresh[0], episode)
        for episode in due:
            if self._waiting.pop(episode.number, None) is None:
                continue
            episode.due, count = None, max(len(episode.members), 1)
            self._ledger.touch(episode)
            if episode.records:
                later = episode.members[episode.announced_members :]
                costliest = max(map(self._miss, later), default=0)
                is_news = count >= 2 * episode.announced_members or costliest > self._miss(
                    episode.entity
                )
                self._ledger.move(episode, "spread" if is_news else "grew")
            else:
                episode.entity = max([episode.entity, *episode.members], key=self._miss)
                if not self._ledger.admits(episode, at_us):
                    continue
                self._ledger.move(episode, "flagged")
            episode.announced_members = count

    def _miss(self, entity: str) -> float:
        return self._ledger.assets.of(entity).costs.mean_miss

    def _merge(self, into: MachineFault, other: MachineFault) -> None:
        if into.tags + other.tags > MAX_TAGS:
            return
        self._close(other, "superseded")
        for member in other.machines:
            self._add_member(into, member)
        into.tags, into.events = into.tags + other.tags, into.events + other.events
        into.announced_size = max(into.announced_size, other.announced_size)
        into.samples = (into.samples + other.samples)[:MAX_SAMPLES]
        into.last_key, into.end_ns = max(
            (into.last_key, into.end_ns), (other.last_key, other.end_ns)
        )
        if into.top and other.top and other.top.score > into.top.score:
            into.top, into.finding = other.top, other.finding

    def _look_for_recovery(self, now: _Moment, episode: MachineFault, member: Member) -> None:
        for field, watch in list(member.tags.items()):
            if now.batch.value(now.row, field) is None:
                continue
            episode.heard_ns = max(episode.heard_ns, int(now.batch.clock[now.row + 1]) * 1000)
            episode.quiet = now.quiet
            watch.active = now.age if watch.active is None else watch.active
            watch.is_calm = watch.active != now.age
            if abs(now.age - watch.active) > now.quiet:
                del member.tags[field]
            self._ledger.touch(episode)
        if not member.tags:
            self._drop_members(episode, [member])
            episode.machines = [each for each in episode.machines if each is not member]
            if not episode.machines:
                self._close(episode, "quiet")

    def _drop_members(self, episode: MachineFault, members: Iterable[Member]) -> None:
        for member in members:
            rest = [pair for pair in self._members.pop(member.entity) if pair[1] is not member]
            if rest:
                self._members[member.entity] = rest

    def _close(self, episode: MachineFault, cause: Cause) -> None:
        if episode.due is not None and cause != "superseded":
            self._announce([episode], self._ledger.progress.stamps.elapsed)
        if episode.finding == "step" and episode.events <= SPIKE_ROWS and cause == "quiet":
            episode.finding = "spike"
        self._drop_members(episode, episode.machines)
        self._waiting.pop(episode.number, None)
        self._young.pop(episode.number, None)
        self._ledger.move(episode, cause)


def _has_room(episode: MachineFault) -> bool:
    return episode.tags < MAX_TAGS and not episode.is_closed


def _has_lapsed(episode: MachineFault, sighting: Sighting) -> bool:
    """Whether a dismissed episode no longer takes in what its tags go on to do."""
    is_worse = abs(sighting.deviation) > ESCALATION * episode.announced_size
    return episode.is_closed and (is_worse or not episode.is_dismissed)
