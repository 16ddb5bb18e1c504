"""Decides, by the wall clock, whether a topic has messages in which the feed finds no event."""

from typing import NamedTuple

from hyperwatch.engine.episodes.inputs import Occasion
from hyperwatch.engine.episodes.ledger import Decision, Ledger
from hyperwatch.engine.episodes.silence import Patience
from hyperwatch.engine.episodes.state.feed import Diagnosis, Unreadable

FIRST_EVENT_SECONDS = 15.0
"""How long a topic that has never given an event may take, from its first message on."""


class Intake(NamedTuple):
    """What all partitions of a topic have read so far."""

    messages: int
    events: int
    diagnosis: Diagnosis | None = None
    """Of the latest messages, if that was asked for."""
    is_offline: bool = False
    """Whether every Sparkplug node has died, which has had its own page."""


class UnreadableWatch:
    """Raises one alert for a whole topic, as one partition may well hold only other records."""

    def __init__(self, ledger: Ledger, least_seconds: float) -> None:
        self._ledger = ledger
        self._patience = Patience(int(least_seconds * 1e9), ledger.notes.eventless)
        self._first_ns = int(min(least_seconds, FIRST_EVENT_SECONDS) * 1e9)
        self._last = Intake(0, 0)
        self._since: tuple[int, int] | None = None
        """When messages without events began to come, and how many there had been before."""
        self.open = next(iter(ledger.of_kind(Unreadable)), None)
        self.wants_diagnosis = False

    def take(self, intake: Intake, now_ns: int, since_ns: int, is_silent: bool) -> None:
        """Take in the latest counts. Nothing is known of the time before `since_ns`."""
        ledger, last, self._last = self._ledger, self._last, intake
        if self.open and self.open.events != intake.events:
            self.open.end_ns = now_ns
            ledger.move(self.open, "recovered")
            self.open = None
        is_overdue = self._is_overdue(intake, last, now_ns, since_ns, is_silent)
        self.wants_diagnosis = is_overdue and not self.open
        occasion = Occasion("feed_unreadable", now_ns // 1000)
        if self.wants_diagnosis and intake.diagnosis and self._since:
            key, (start_ns, before) = ledger.progress.last_key, self._since
            episode = Unreadable(
                entity="",
                first_key=key,
                last_key=key,
                start_ns=start_ns,
                end_ns=now_ns,
                events=intake.events,
                messages=intake.messages - before,
                diagnosis=intake.diagnosis,
            )
            self.open, self.wants_diagnosis = ledger.begin(episode), False
            ledger.is_muted(occasion)
        if self.open and not self.open.records and not ledger.mutes.find(occasion):
            self.open.end_ns = now_ns
            ledger.move(self.open, "flagged")
            ledger.counts.decisions[Decision.ALERTED] += 1

    def _is_overdue(
        self, intake: Intake, last: Intake, now_ns: int, since_ns: int, is_silent: bool
    ) -> bool:
        has_come = intake.messages > last.messages
        start_ns = max(self._since[0], since_ns) if self._since else now_ns
        is_out = self._patience.is_out(intake.events, now_ns, start_ns)
        had_events = intake.events > 0
        if intake.events != last.events or (is_silent and had_events):
            self._since = None
            return False
        if has_come and not self._since:
            self._since = now_ns, last.messages
        if had_events:  # A feed that has merely stopped is silent, not unreadable.
            return is_out and (has_come or self.wants_diagnosis)
        return now_ns - start_ns >= self._first_ns
