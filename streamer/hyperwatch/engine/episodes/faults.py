"""Groups the excursions of machines' tags into episodes: one for each fault, or common cause."""

from typing import NamedTuple

from msgspec.structs import replace

from hyperwatch.config.attention import EpisodeSettings
from hyperwatch.engine.episodes.announcing import Announcer
from hyperwatch.engine.episodes.anomalies import MAX_SAMPLES
from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.hits import GROWTH
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.members import Members
from hyperwatch.engine.episodes.records import Cause
from hyperwatch.engine.episodes.sightings import Sighting, Sightings
from hyperwatch.engine.episodes.state.episode import Sample
from hyperwatch.engine.episodes.state.scored import Anomaly, MachineFault, Member, Watch
from hyperwatch.engine.types import Excursions
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_models.sensors.faults import CROWD, onset_of

QUIET_ROWS = 12
"""On a slow feed, the quiet time is this many of a machine's intervals."""
SLOW_QUIET = dict.fromkeys(("drift", "relation", "lost_variance"), 6) | {"schedule": 7}
"""What shows only in an average comes and goes near its range, and needs so many quiet times.
A schedule is checked only as a slot ends, which may be an hour on."""
ESCALATION = 2.5
"""A fault that has grown this many times as large since its latest page is worth another."""
SPIKE_ROWS = 3
VANISHED_NS = 7 * 86_400 * 10**9
"""An episode whose tags have not been read for so long is given up."""
MAX_EPISODES, MAX_TAGS = 10_000, 1024
"""Further tags and machines of one cause begin another episode."""
COMPARED = 64
"""A new fault may share its cause with one of this many episodes, the newest."""


class _Moment(NamedTuple):
    """The row in hand."""

    batch: ScoredBatch
    row: int
    entity: str
    baseline: str
    time: float
    age: float
    onset: float
    quiet: float

    @property
    def clock_us(self) -> int:
        """Its own time, unless the feed's is later."""
        return max(int(self.batch.stamps[self.row]) // 1000, int(self.batch.clock[self.row + 1]))

    @property
    def budget_us(self) -> int:
        return int(self.batch.budget_elapsed[self.row + 1])


class MachineFaults:
    """Only a verdict or the recovery of all its tags ends an episode, however long that takes.

    A page waits until the other machines have reported, so that it can name all that are at fault.
    """

    def __init__(self, ledger: Ledger, settings: EpisodeSettings, adopts: bool) -> None:
        self._ledger, self._settings = ledger, settings
        for old in ledger.of_kind(Anomaly) if adopts else ():
            ledger.open[old.number] = MachineFault.of(old)
            ledger.progress.own.pop(old.entity, None)
        self._members = Members(ledger.of_kind(MachineFault))
        self._announcer = Announcer(ledger)

    def advance(self, batch: ScoredBatch, sightings: Sightings, rows: range) -> None:
        """Take in some rows, and note in `sightings` what became of each."""
        found, excursions, members = sightings.by_row, sightings.excursions, self._members
        for row in rows if found or members.episodes else ():
            if row in found or members.has(batch.entities[row]):
                self._ledger.reach(batch, row + 1)
                if decision := self._take(self._moment(batch, excursions, row), found.get(row, [])):
                    sightings.decisions[row] = decision
            if due := self._announcer.due(excursions.settled[row]):
                self._ledger.reach(batch, row + 1)
                self._announce(due, int(batch.budget_elapsed[row + 1]))

    def stop_waiting(self) -> None:
        """Page now, as no further rows are coming."""
        self._announce(self._announcer.waiting(), self._ledger.progress.stamps.elapsed)

    def sweep(self, now_us: int, budget_us: int) -> None:
        """Close the episodes of machines that have stopped reporting, if they had recovered.

        The others are given up much later, and not as the feed returns from a pause of its own.
        """
        for episode in list(self._members.episodes.values()):
            silent_us, patience_us = now_us - episode.heard_us, 2e6 * episode.quiet
            if silent_us > patience_us and episode.is_calm:
                self._close(episode, "quiet", budget_us)
            elif episode.missed_us is not None:
                if now_us - episode.missed_us > max(
                    patience_us, 1e6 * self._settings.quiet_seconds
                ):
                    self._close(episode, "idle", budget_us)
            elif 1000 * silent_us > VANISHED_NS:
                episode.missed_us = now_us
                self._ledger.touch(episode)

    def close_idle(self) -> None:
        """The feed has stopped. A fault that was there in the last rows is not known to be over."""
        for episode in list(self._members.episodes.values()):
            if episode.is_calm and episode.quiet <= self._settings.quiet_seconds:
                self._close(episode, "idle", self._ledger.progress.stamps.elapsed)

    def close_all(self, cause: Cause) -> None:
        self.stop_waiting()
        for episode in list(self._members.episodes.values()):
            self._close(episode, cause, self._ledger.progress.stamps.elapsed)

    def _moment(self, batch: ScoredBatch, excursions: Excursions, row: int) -> _Moment:
        age, interval = excursions.paces[row].tolist()
        is_timed = batch.events.times[row] != NO_TIME
        least = self._settings.quiet_seconds if is_timed else self._settings.quiet_events
        onset, quiet = onset_of(interval), max(least, QUIET_ROWS * interval)
        baseline, time = excursions.baselines[row], excursions.seconds[row]
        return _Moment(batch, row, batch.entities[row], baseline, time, age, onset, quiet)

    def _take(self, now: _Moment, sightings: list[Sighting]) -> Decision | None:
        seen: dict[int, tuple[MachineFault, list[Sighting]]] = {}
        for sighting in sightings:
            episodes = self._episodes_of(now, sighting)
            for episode in episodes:
                own = sighting if episode is episodes[-1] else sighting._replace(is_hit=False)
                seen.setdefault(episode.number, (episode, []))[1].append(own)
        decisions = [self._add(now, episode, some) for episode, some in seen.values()]
        for episode, member in self._members.of(now.entity, now.baseline):
            self._look_for_recovery(now, episode, member)
        if Decision.ALERTED in decisions:
            return Decision.ALERTED
        has_hit = any(sighting.is_hit for sighting in sightings)
        return next(filter(None, decisions), Decision.NO_ROOM if has_hit else None)

    def _episodes_of(self, now: _Moment, sighting: Sighting) -> list[MachineFault]:
        """Note a tag in the episodes that it keeps open, and return those or one that it joins.

        A fault that stands belongs to the tag's first episode, and its evidence to the latest.
        """
        holders = [
            (episode, watch)
            for episode, member in self._members.of(now.entity, now.baseline)
            if (watch := member.tags.get(sighting.field)) and not _has_lapsed(episode, sighting)
        ]
        kept, is_new = holders[:1] if sighting.stands else [], not holders
        if holders and sighting.is_near:
            loud = holders[-1][1].loud
            # The model has taken the old fault as its baseline, so this is a further one.
            is_new = sighting.is_rebaselined and loud is not None and now.age - loud > now.quiet
            if not is_new:
                holders[-1][1].loud = now.age
                kept = [*kept[: len(holders) - 1], holders[-1]]
        for _, watch in kept:
            watch.active, watch.is_calm = now.age, False
        if sighting.is_hit and is_new and (joined := self._join(now, sighting)):
            return [joined]
        return [episode for episode, _ in kept]

    def _join(self, now: _Moment, sighting: Sighting) -> MachineFault | None:
        """Put a tag that has just gone wrong in an episode, and return that if there is room."""
        episode = (
            self._own_cause(now, sighting)
            or self._common_cause(now, sighting.field)
            or self._begin(now, sighting.field)
        )
        if episode is None:
            return None
        own = self._members.of(now.entity, now.baseline)
        member = next((member for each, member in own if each is episode), None)
        member = member or self._members.add(episode, Member(now.entity, now.baseline))
        member.tags[sighting.field] = Watch(now.age, now.age)
        episode.tags, episode.joined = episode.tags + 1, now.time
        if not episode.records or len(episode.members) > episode.announced_members:
            self._announcer.wait(episode, now.time)
        return episode

    def _own_cause(self, now: _Moment, sighting: Sighting) -> MachineFault | None:
        """Return the machine's episode that still gains tags, or still breaks its relations."""
        for episode, member in reversed(self._members.of(now.entity)):
            follows = sighting.finding == episode.finding == "relation" and _is_loud(now, member)
            if _has_room(episode) and (follows or abs(now.time - episode.joined) <= now.quiet):
                return episode
        return None

    def _common_cause(self, now: _Moment, field: str) -> MachineFault | None:
        """Return an episode that has just begun with this tag on other machines."""
        for episode in self._members.newest(COMPARED):
            if (
                episode.began is not None
                and abs(now.time - episode.began) <= max(episode.onset, now.onset)
                and any(field in each.tags for each in episode.machines[:CROWD])
                and _has_room(episode)
                and self._ledger.covers(episode, now.entity)
            ):
                return episode
        return None

    def _begin(self, now: _Moment, field: str) -> MachineFault | None:
        if len(self._members.episodes) >= MAX_EPISODES:
            return None
        key, stamp = int(now.batch.keys[now.row]), int(now.batch.stamps[now.row])
        episode = MachineFault(
            entity=now.entity,
            first_key=key,
            last_key=key,
            start_ns=stamp,
            end_ns=stamp,
            samples=[now.batch.sample(now.row, self._others_tags(now, None) - {field})],
            top=None,
            began=now.time,
            onset=now.onset,
            paged=now.time,
        )
        self._members.episodes[self._ledger.begin(episode).number] = episode
        return episode

    def _add(self, now: _Moment, episode: MachineFault, some: list[Sighting]) -> Decision | None:
        """Count a row in, keep what is notable of it, and page if it is worth that."""
        batch, ledger = now.batch, self._ledger
        episode.last_key, episode.end_ns = int(batch.keys[now.row]), int(batch.stamps[now.row])
        ledger.touch(episode)
        hit = next((sighting for sighting in some if sighting.is_hit), None)
        if hit is None and not any(each.stands and not each.is_rebaselined for each in some):
            return None
        episode.events += 1
        others = self._others_tags(now, episode) - {hit.field} if hit else set()
        is_news = hit is not None and _rise(now, episode, hit, others)
        if hit:
            _sample(now, episode, others)
        if not episode.records:
            self._announcer.wait(episode, now.time)
            return Decision.OVER_BUDGET if episode.was_held else Decision.ALERTED
        if is_news or episode.events in GROWTH:
            ledger.move(episode, "escalated" if is_news else "grew")
        return Decision.EXCUSED if episode.is_closed else Decision.ALERTED

    def _others_tags(self, now: _Moment, episode: MachineFault | None) -> set[str]:
        """Return the machine's tags that other episodes speak of."""
        own = self._members.of(now.entity, now.baseline)
        return {tag for each, member in own if each is not episode for tag in member.tags}

    def _announce(self, due: list[MachineFault], budget_us: int) -> None:
        for episode in due:
            if episode.due is not None:  # Or else it has just been merged.
                self._gather(episode, budget_us)
                self._announcer.announce(episode, budget_us)

    def _gather(self, episode: MachineFault, budget_us: int) -> None:
        """If a crowd of episodes waits for a first record, merge the others into this one."""
        if not episode.is_fresh:
            return
        others = [e for e in self._announcer.waiting() if e.is_fresh and e is not episode]
        for other in others if len(others) + 1 >= CROWD else ():
            if episode.tags + other.tags <= MAX_TAGS:
                self._announcer.cancel(other)
                self._close(other, "superseded", budget_us)
                for member in other.machines:
                    self._members.add(episode, member)
                _take_over(episode, other)

    def _look_for_recovery(self, now: _Moment, episode: MachineFault, member: Member) -> None:
        cause: Cause = "quiet"
        quiet = now.quiet * SLOW_QUIET.get(episode.finding or "", 1)
        for field, watch in list(member.tags.items()):
            if now.batch.value(now.row, field) is None:
                continue
            episode.heard_us, episode.missed_us, episode.quiet = now.clock_us, None, quiet
            watch.active = now.age if watch.active is None else watch.active
            watch.is_calm = watch.active != now.age
            if now.age < watch.active:  # Its baseline is another than the one that found the fault.
                cause = "reset"
            if not 0 <= now.age - watch.active <= quiet:
                del member.tags[field]
            self._ledger.touch(episode)
        if not member.tags:
            self._members.remove(episode, member)
            if not episode.machines:
                self._close(episode, cause, now.budget_us)

    def _close(self, episode: MachineFault, cause: Cause, budget_us: int) -> None:
        if episode.due is not None:
            self._announcer.announce(episode, budget_us)
        if episode.finding == "step" and episode.events <= SPIKE_ROWS and cause == "quiet":
            episode.finding = "spike"
        if cause == "quiet":
            _note_length(episode)
        self._members.end(episode)
        self._ledger.move(episode, cause)


def _rise(now: _Moment, episode: MachineFault, hit: Sighting, others: set[str]) -> bool:
    """Take a hit as the one to describe the episode by, if it is. Return whether it is news."""
    size, is_recent = abs(hit.deviation), abs(now.time - episode.paged) <= now.quiet
    is_news = not is_recent and size > ESCALATION * episode.announced_size > 0
    if is_news:
        episode.paged = now.time
    if is_news or (is_recent and not episode.is_closed) or not episode.announced_size:
        episode.announced_size = max(episode.announced_size, size)
    top, episode.largest = episode.top, max(episode.largest, size)
    is_clearer = "variance" in hit.finding and episode.finding in ("step", "drift")
    if top is None or is_news or is_clearer or hit.score > top.score:
        new = now.batch.top_for(now.row, hit.field, hit.score, others)
        episode.top, episode.finding = new if top is None else new.at_least(top), hit.finding
    return is_news


def _sample(now: _Moment, episode: MachineFault, others: set[str]) -> None:
    """Keep a row of each of the first machines or, of a lone one, a row at each doubling."""
    is_new_member = all(each.example.entity != now.entity for each in episode.samples)
    if is_new_member and len(episode.samples) < MAX_SAMPLES:
        episode.samples.append(now.batch.sample(now.row, others))
    elif not episode.members and episode.events.bit_count() == 1 < episode.events:
        episode.samples.append(now.batch.sample(now.row, others))
        del episode.samples[1 : 1 - MAX_SAMPLES]


def _note_length(episode: MachineFault) -> None:
    """Let a verdict know how long a fault lasted, now that it is over."""

    def timed(sample: Sample) -> Sample:
        signatures = [replace(each, seconds=seconds) for each in sample.example.signatures]
        return replace(sample, example=replace(sample.example, signatures=signatures))

    if episode.end_ns > episode.start_ns or episode.events == 1:  # Or else it has no times.
        seconds = max(episode.end_ns - episode.start_ns, 0) / 1e9
        episode.samples = list(map(timed, episode.samples))
        episode.top = episode.top and replace(episode.top, sample=timed(episode.top.sample))


def _take_over(episode: MachineFault, other: MachineFault) -> None:
    episode.tags, episode.events = episode.tags + other.tags, episode.events + other.events
    episode.announced_size = max(episode.announced_size, other.announced_size)
    episode.largest = max(episode.largest, other.largest)
    episode.samples = (episode.samples + other.samples)[:MAX_SAMPLES]
    if other.last_key > episode.last_key:
        episode.last_key, episode.end_ns = other.last_key, other.end_ns
    if episode.top and other.top and other.top.score > episode.top.score:
        episode.top, episode.finding = other.top, other.finding


def _is_loud(now: _Moment, member: Member) -> bool:
    ages = (watch.loud for watch in member.tags.values() if watch.loud is not None)
    return member.baseline == now.baseline and any(now.age - age <= now.quiet for age in ages)


def _has_room(episode: MachineFault) -> bool:
    return episode.tags < MAX_TAGS and not episode.is_closed


def _has_lapsed(episode: MachineFault, sighting: Sighting) -> bool:
    """Whether a dismissed episode no longer takes in what its tags go on to do."""
    is_worse = abs(sighting.deviation) > ESCALATION * episode.announced_size
    return episode.is_closed and (is_worse or not episode.is_dismissed)
