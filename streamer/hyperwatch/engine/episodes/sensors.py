"""Turns the findings of rules into episodes: one for each machine and rule, or outage."""

from collections.abc import Container, Sequence
from itertools import islice
from typing import NamedTuple

from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.faults import COMPARED
from hyperwatch.engine.episodes.inputs import Occasion
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.outages import Outages, crowds
from hyperwatch.engine.episodes.records import Cause
from hyperwatch.engine.episodes.state.episode import Episode
from hyperwatch.engine.episodes.state.sensors import Outage, SensorFault
from hyperwatch.engine.types import Fault, Finding, SensorRule
from hyperwatch_connectors.framings.sparkplug.reader import CONNECTION, OFFLINE
from hyperwatch_models.sensors.faults import onset_of

MAX_FAULTS = 10_000
MAX_SENSORS = 1024
"""Of one episode."""
_LONGEST_VALUE = 80


class _Due(NamedTuple):
    """Sensors that no mute covers, and that the records are yet to speak of."""

    episode: SensorFault
    fields: list[str]
    began: float | None = None


class SensorFaults:
    """What a mute, a verdict or the budget stops is kept, and emitted if it outlasts that."""

    def __init__(self, ledger: Ledger, quiet_us: int) -> None:
        self._ledger, self._quiet_us = ledger, quiet_us
        self._open = {(each.entity, each.rule): each for each in ledger.of_kind(SensorFault)}
        self._outages = Outages(ledger, quiet_us)

    def take(self, findings: Sequence[Finding], batch: ScoredBatch, position: int) -> None:
        """Take in what was found at one event, once so many rows have been read."""
        clock_us, at_us = int(batch.clock[position]), int(batch.budget_elapsed[position])
        ledger, due = self._ledger, []
        for finding in findings:
            if (rule := finding.rule) == "rebaselined":
                continue
            if not finding.starts:
                self._end(rule, finding, at_us)
            elif episode := self._start(rule, finding, at_us):
                now_us = max(finding.time_ns // 1000, clock_us)
                is_normal = batch.is_normal(episode.signature(finding.field, 1000 * now_us))
                if finding.field == CONNECTION:
                    episode.is_death_normal = is_normal
                if is_normal or self._follows_death(episode, at_us):
                    ledger.counts.decisions[Decision.EXCUSED] += 1
                elif not ledger.is_muted(Occasion(rule, now_us, finding.entity, finding.field)):
                    due.append(_Due(episode, [finding.field], finding.began))
        due = [each for each in due if each.fields[0] in each.episode.failing]
        self._emit_all(due, at_us)
        for each in due:
            decision = Decision.ALERTED if each.episode.is_emitted else Decision.OVER_BUDGET
            ledger.counts.decisions[decision] += 1

    def sweep(self, batch: ScoredBatch, position: int) -> None:
        """Emit what may now be emitted, and close the episodes whose sensors have stayed well."""
        now_us, at_us = int(batch.clock[position]), int(batch.budget_elapsed[position])
        find, due = self._ledger.mutes.find, []
        for episode in self._open.values():
            unemitted = [
                field
                for field in episode.failing
                if field not in episode.emitted
                and not find(Occasion(episode.rule, now_us, episode.entity, field))
                and not batch.is_normal(
                    episode.signature(field, 0 if field in episode.accepted else 1000 * now_us)
                )
            ]
            if unemitted and self._follows_death(episode, at_us):
                unemitted = []
            if unemitted or len(episode.emitted) > episode.announced:
                due.append(_Due(episode, unemitted))
        if due:
            self._emit_all(due, at_us)
        for episode in list(self._open.values()):
            is_well = episode.is_emitted and not episode.is_failing
            # The wait keeps a sensor that comes and goes to one episode.
            if is_well and at_us - episode.changed_at >= self._quiet_us:
                self._close(episode, "recovered")
                self._keep_unemitted(episode)
        self._outages.sweep(at_us)

    def dismiss(self, closed: Sequence[Episode]) -> None:
        """End the episodes that verdicts have just closed. A further sensor then opens another."""
        for episode in closed:
            faults = self._outages.faults_of(episode) if isinstance(episode, Outage) else [episode]
            for fault in faults:
                if isinstance(fault, SensorFault) and fault.number in self._ledger.open:
                    fault.accepted = [field for field in fault.failing if field in fault.emitted]
                    self._close(fault, "accepted")
                    self._keep_unemitted(fault)

    def stop_waiting(self) -> None:
        """Name the machines that have joined outages, as no rows are coming to bring a sweep."""
        self._outages.sweep(self._ledger.progress.stamps.elapsed, waits=False)

    def keep_only(self, standing: Container[Fault]) -> None:
        """Give up the faults whose end no rule will report, or they would hide the next ones."""
        for (entity, rule), episode in list(self._open.items()):
            for field in [f for f in episode.failing if (entity, f, rule) not in standing]:
                self._ledger.touch(episode)
                if len(episode.failing) == 1:
                    self._close(episode, "reset")
                del episode.failing[field]

    def close_all(self, cause: Cause) -> None:
        for episode in list(self._open.values()):
            self._close(episode, cause if episode.is_failing else "recovered")

    def has_death(self) -> bool:
        """Tell whether a machine has said that it is offline, and someone knows of such deaths."""
        return any(map(_is_known_death, self._open.values()))

    def _follows_death(self, episode: SensorFault, at_us: int) -> bool:
        """A machine is bound to be silent while it is offline, or the node that it is under."""
        if episode.rule != "silent":
            return False
        name = episode.entity
        while name and not _is_known_death(self._open.get((name, "bad_quality"))):
            name = name.rpartition("/")[0]
        return bool(name) or at_us < episode.waits_until

    def _await_return(self, name: str, at_us: int) -> None:
        """A node is back before its devices are."""
        for (entity, rule), episode in self._open.items():
            if rule == "silent" and f"{entity}/".startswith(f"{name}/"):
                episode.waits_until = at_us + int(episode.onset * 1e6)
                self._ledger.touch(episode)

    def _start(self, rule: SensorRule, finding: Finding, at_us: int) -> SensorFault | None:
        """Note a sensor that has begun to fail. Return its episode, if it is new and has room."""
        episode = self._open.get((finding.entity, rule))
        if episode and finding.field in episode.failing:
            return None
        if len(episode.failing) >= MAX_SENSORS if episode else len(self._open) >= MAX_FAULTS:
            self._ledger.counts.decisions[Decision.NO_ROOM] += 1
            return None
        episode = episode or self._begin(rule, finding)
        value = finding.value
        episode.failing[finding.field] = value[:_LONGEST_VALUE] if isinstance(value, str) else value
        self._note(episode, finding, at_us)
        return episode

    def _end(self, rule: SensorRule, finding: Finding, at_us: int) -> None:
        episode = self._open.get((finding.entity, rule))
        if episode and finding.field in episode.failing:
            if finding.field == CONNECTION and _is_known_death(episode):
                self._await_return(finding.entity, at_us)
            del episode.failing[finding.field]
            episode.accepted = [field for field in episode.accepted if field != finding.field]
            self._note(episode, finding, at_us)
            if not (episode.failing or episode.is_emitted):
                self._close(episode, "recovered")

    def _begin(self, rule: SensorRule, finding: Finding) -> SensorFault:
        episode = self._open[finding.entity, rule] = SensorFault(
            entity=finding.entity,
            rule=rule,
            first_key=finding.key,
            last_key=finding.key,
            start_ns=finding.time_ns if finding.since_ns is None else finding.since_ns,
            end_ns=finding.time_ns,
            began=finding.began,
            onset=onset_of(finding.interval),
        )
        return self._ledger.begin(episode)

    def _keep_unemitted(self, closed: SensorFault) -> None:
        if closed.failing:
            key = max(closed.last_key, self._ledger.progress.begun_key)  # Keeps its id unique.
            again = Finding(closed.entity, "", closed.rule, True, key, closed.end_ns)
            kept = self._begin(closed.rule, again)
            kept.failing, kept.began, kept.onset = closed.failing, closed.began, closed.onset
            kept.accepted = closed.accepted

    def _note(self, episode: SensorFault, finding: Finding, at_us: int) -> None:
        episode.last_key, episode.end_ns, episode.changed_at = finding.key, finding.time_ns, at_us
        self._ledger.touch(episode)

    def _emit_all(self, due: list[_Due], at_us: int) -> None:
        for episode, fields, began in due:
            if episode.outage is not None and _has_new(episode, fields):
                self._outages.note_sensor(episode.outage, began)
        held = self._gather([each.episode for each in due], at_us)
        for episode, fields, _ in due:
            if episode.number not in held:
                self._emit(episode, fields, at_us)
        outages = {each.episode.outage for each in due}
        self._outages.announce(sorted(each for each in outages if each is not None), at_us)

    def _gather(self, episodes: list[SensorFault], at_us: int) -> set[int]:
        """Put new faults in outages. Return the numbers of those whose outage is held back."""
        new = {each.number: each for each in episodes if not each.is_emitted}
        alone = [each for each in new.values() if not self._outages.join(each)]
        latest = islice(reversed(self._open.values()), COMPARED + len(new) if alone else 0)
        paged = [each for each in latest if each.is_open and each.is_failing]
        held: set[int] = set()
        for crowd in crowds(alone + paged):
            numbers = {each.number for each in crowd}
            if not (new.keys().isdisjoint(numbers) or self._outages.begin(crowd, at_us)):
                held |= numbers
        return held

    def _emit(self, episode: SensorFault, fields: list[str], at_us: int) -> None:
        if not (episode.is_emitted or self._ledger.admits(episode, at_us)):
            return
        for field in fields[: MAX_SENSORS - len(episode.emitted)]:
            episode.emitted[field] = episode.failing[field]
            self._ledger.touch(episode)
        if episode.outage is not None:
            episode.announced = len(episode.emitted)
            self._ledger.touch(episode)
        # When a controller fails, all its sensors follow at once, and share one update.
        is_due = at_us - episode.announced_at >= self._quiet_us / 10
        if len(episode.emitted) > episode.announced and (is_due or not episode.records):
            self._ledger.move(episode, "spread" if episode.records else "flagged")
            episode.announced, episode.announced_at = len(episode.emitted), at_us

    def _close(self, episode: SensorFault, cause: Cause) -> None:
        del self._open[episode.entity, episode.rule]
        self._ledger.move(episode, cause)
        if episode.outage is not None:
            self._outages.leave(episode.outage, episode, cause)


def _is_known_death(episode: SensorFault | None) -> bool:
    if episode is None or episode.failing.get(CONNECTION) != OFFLINE:
        return False
    is_told = CONNECTION in episode.emitted or CONNECTION in episode.accepted
    return is_told or episode.is_death_normal


def _has_new(episode: SensorFault, fields: list[str]) -> bool:
    return len(episode.emitted) < MAX_SENSORS and not episode.emitted.keys() >= set(fields)
