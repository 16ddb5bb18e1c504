"""Turns the findings of rules into episodes: one for each machine and rule."""

from collections.abc import Container

from hyperwatch.engine.episodes.inputs import Occasion
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.records import Cause
from hyperwatch.engine.episodes.state import SensorFault
from hyperwatch.engine.types import Fault, Finding, SensorRule

MAX_FAULTS = 10_000
MAX_SENSORS = 1024
"""Of one episode."""
_LONGEST_VALUE = 80


class SensorFaults:
    """A fault that is muted or held back is kept, and emitted if it outlasts what stopped it."""

    def __init__(self, ledger: Ledger, quiet_us: int) -> None:
        self._ledger, self._quiet_us = ledger, quiet_us
        self._open = {(each.entity, each.rule): each for each in ledger.of_kind(SensorFault)}

    def start(self, rule: SensorRule, finding: Finding, now_us: int, at_us: int) -> None:
        """Take in a sensor that has begun to fail. `at_us` is by the clock of the budget."""
        ledger, episode = self._ledger, self._open.get((finding.entity, rule))
        if episode and finding.field in episode.failing:
            return
        if len(episode.failing) >= MAX_SENSORS if episode else len(self._open) >= MAX_FAULTS:
            ledger.counts.decisions[Decision.NO_ROOM] += 1
            return
        episode = episode or self._begin(rule, finding)
        value = finding.value
        episode.failing[finding.field] = value[:_LONGEST_VALUE] if isinstance(value, str) else value
        self._note(episode, finding, at_us)
        if not ledger.is_muted(Occasion(rule, now_us, finding.entity, finding.field)):
            self._emit(episode, [finding.field], at_us)
            decision = Decision.ALERTED if episode.records else Decision.OVER_BUDGET
            ledger.counts.decisions[decision] += 1

    def end(self, rule: SensorRule, finding: Finding, at_us: int) -> None:
        """Take in a sensor that works again."""
        episode = self._open.get((finding.entity, rule))
        if episode and finding.field in episode.failing:
            del episode.failing[finding.field]
            self._note(episode, finding, at_us)
            if not (episode.failing or episode.records):
                self._close(episode, "recovered")

    def sweep(self, now_us: int, at_us: int) -> None:
        """Emit what may now be emitted, and close the episodes whose sensors have stayed well."""
        find = self._ledger.mutes.find
        for episode in list(self._open.values()):
            unemitted = [
                field
                for field in episode.failing
                if field not in episode.emitted
                and not find(Occasion(episode.rule, now_us, episode.entity, field))
            ]
            if unemitted or len(episode.emitted) > episode.announced:
                self._emit(episode, unemitted, at_us)
            is_well = episode.records and episode.emitted.keys().isdisjoint(episode.failing)
            # The wait keeps a sensor that comes and goes to one episode.
            if is_well and at_us - episode.changed_at >= self._quiet_us:
                self._close(episode, "recovered")
                self._keep_muted(episode)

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
            is_failing = not episode.emitted.keys().isdisjoint(episode.failing)
            self._close(episode, cause if is_failing else "recovered")

    def _begin(self, rule: SensorRule, finding: Finding) -> SensorFault:
        episode = self._open[finding.entity, rule] = SensorFault(
            entity=finding.entity,
            rule=rule,
            first_key=finding.key,
            last_key=finding.key,
            start_ns=finding.time_ns if finding.since_ns is None else finding.since_ns,
            end_ns=finding.time_ns,
        )
        return self._ledger.begin(episode)

    def _keep_muted(self, closed: SensorFault) -> None:
        if closed.failing:
            key = max(closed.last_key, self._ledger.progress.begun_key)  # Keeps its id unique.
            again = Finding(closed.entity, "", closed.rule, True, key, closed.end_ns)
            self._begin(closed.rule, again).failing = closed.failing

    def _note(self, episode: SensorFault, finding: Finding, at_us: int) -> None:
        episode.last_key, episode.end_ns, episode.changed_at = finding.key, finding.time_ns, at_us
        self._ledger.touch(episode)

    def _emit(self, episode: SensorFault, fields: list[str], at_us: int) -> None:
        if not (episode.records or self._ledger.admits(episode, at_us)):
            return
        for field in fields[: MAX_SENSORS - len(episode.emitted)]:
            episode.emitted[field] = episode.failing[field]
            self._ledger.touch(episode)
        # When a controller fails, all its sensors follow at once, and share one update.
        is_due = at_us - episode.announced_at >= self._quiet_us / 10
        if len(episode.emitted) > episode.announced and (is_due or not episode.records):
            self._ledger.move(episode, "spread" if episode.records else "flagged")
            episode.announced, episode.announced_at = len(episode.emitted), at_us

    def _close(self, episode: SensorFault, cause: Cause) -> None:
        del self._open[episode.entity, episode.rule]
        self._ledger.move(episode, cause)
