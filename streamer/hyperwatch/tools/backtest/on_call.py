"""A simulated analyst on call, who answers each page from the log of incidents, some time later."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import VerdictRequest, resolve_alert
from hyperwatch.tools.backtest.incidents import Incident, IncidentIndex
from hyperwatch.tools.backtest.pages import names_in, page_of, span_of
from hyperwatch.tools.backtest.timelines import Times
from hyperwatch_connectors.events import NO_TIME

_LONGEST_ROUND = 1000
"""Events. A round ends even if the feed's time was set back."""


@dataclass
class _Case:
    latest: Alert
    names: frozenset[str] = frozenset()
    unanswered: int = 0


class OnCall:
    """Answers between rounds of events, whose ends depend on the events alone and not on chunks.

    A round ends when an answer is due, or a page of that same round could be. A time has come when
    two events in a row have reached it, so that one wrong time brings no answer early.
    """

    def __init__(self, pipeline: Pipeline, incidents: Sequence[Incident], delay_ns: int) -> None:
        self._pipeline, self._index, self._delay = pipeline, IncidentIndex(incidents), delay_ns
        self._due: list[tuple[int, str]] = []
        """A heap of times and episodes."""
        self._cases: dict[str, _Case] = {}
        self._last_time = self._round_end = int(NO_TIME)
        self._round_left = 0
        self.given = 0

    def advance(self, times: Times) -> int:
        """Give the answers that are due before these events. Return how many may be scored now."""
        times = times[:_LONGEST_ROUND]
        clock = np.minimum(times, np.append(self._last_time, times[:-1]))
        if (now := int(clock[0])) >= self._round_end or not self._round_left:
            while self._due and self._due[0][0] <= now:
                self._answer(heapq.heappop(self._due)[1])
            first_page = min(int(times[0]), now + self._delay)  # A wrong time holds little back.
            self._round_end = min([first_page + self._delay, *(due for due, _ in self._due[:1])])
            self._round_left = _LONGEST_ROUND
        is_over = clock[1 : self._round_left] >= self._round_end
        return 1 + (int(is_over.argmax()) if is_over.any() else len(is_over))

    def hear(self, times: Times, alerts: Iterable[Alert]) -> None:
        """Take in the events that were scored, and their records."""
        self._last_time = int(times[-1])
        self._round_left -= len(times)
        for alert in alerts:
            episode = alert.hyperwatch.episode
            if page := page_of(alert):
                heapq.heappush(self._due, (page.time + self._delay, episode))
                self._cases.setdefault(episode, _Case(alert)).unanswered += 1
            if case := self._cases.get(episode):
                case.latest, case.names = alert, case.names | names_in(alert)

    def _answer(self, episode: str) -> None:
        case = self._cases[episode]
        is_real = next(self._index.overlapping(case.names, *span_of(case.latest)), None) is not None
        request = VerdictRequest(
            alert=episode, verdict="anomalous" if is_real else "normal", by="simulated analyst"
        )
        self._pipeline.apply(resolve_alert(request, case.latest))
        self.given += 1
        case.unanswered -= 1
        if not case.unanswered:
            del self._cases[episode]
