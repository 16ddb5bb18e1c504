"""Keeps Alertmanager's alerts in step with the open episodes. Every time here is the wall clock's.

An alert there is a lease, and its labels are its identity. So each record that should page is an
alert of its own, which is renewed until its episode closes or its next such record comes.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from heapq import nsmallest
from urllib.parse import urlencode

import msgspec

from hyperwatch.config.delivery import DeliverySettings
from hyperwatch.engine.episodes.records import Alert
from hyperwatch.runtime.delivery.cursor import AlertRecord, PartitionCursor
from hyperwatch.runtime.delivery.metrics import Series
from hyperwatch_connectors.sinks import Receiver, SinkProblem

log = logging.getLogger(__name__)

RESEND_SECONDS = 60
LEASE_SECONDS = 240
"""A resolution is repeated for as long, since a member that missed it may still hold a lease."""
BATCH = 200
_MAX_TEXT = 1000


@dataclass(eq=False)
class _Page:
    cursor: PartitionCursor
    offset: int
    written: float
    labels: dict[str, str]
    annotations: dict[str, str]
    due: float = 0.0
    delivered_at: float | None = None
    is_over: bool = False
    resolved_at: float | None = None


class Alertmanager:
    """Posts to every member of a cluster. One acknowledgement is a delivery."""

    def __init__(
        self, members: Sequence[Receiver], settings: DeliverySettings, topic: str, series: Series
    ) -> None:
        self._members, self._settings, self._topic, self._series = members, settings, topic, series
        self._threads = ThreadPoolExecutor(len(members), "alertmanager")
        self._pages: set[_Page] = set()
        self._open: dict[str, _Page] = {}
        self._away: set[Receiver] = set()
        self._check_at = 0.0

    def take(self, cursor: PartitionCursor, record: AlertRecord, now: float) -> None:
        alert, is_replay = record.alert, record.offset < cursor.delivered_before
        episode, is_close = alert.hyperwatch.episode, alert.event.action == "close"
        page = self._open.get(episode)
        if page and not is_close and alert.hyperwatch.cause != "grew":
            self._end(page, is_replay)
            page = None
        if page is None:
            page = _Page(cursor, record.offset, min(record.written, now), self._labels(alert), {})
            self._open[episode] = page
            self._pages.add(page)
            cursor.needed.add(page.offset)
            if is_replay:
                page.delivered_at = page.written
            else:
                cursor.unacknowledged.add(page.offset)
        page.annotations, page.due = _annotations(alert), 0.0
        if is_close:
            self._end(page, is_replay)

    def send(self, now: float) -> bool:
        due = [page for page in self._pages if page.due <= now and page.cursor.is_restored]
        if not due and now < self._check_at:
            return False
        # An empty list is posted too, so that a wrong address shows before the first alert.
        batch = nsmallest(BATCH, due, key=lambda page: (page.due, page.offset))
        self._check_at = now
        self._post(msgspec.json.encode([self._postable(page, now) for page in batch]))
        self._check_at = now + RESEND_SECONDS
        for page in batch:
            self._acknowledge(page, now)
        return True

    def drop(self, cursor: PartitionCursor) -> None:
        self._pages = {page for page in self._pages if page.cursor is not cursor}
        self._open = {name: page for name, page in self._open.items() if page.cursor is not cursor}

    def _end(self, page: _Page, is_replay: bool) -> None:
        del self._open[page.labels["episode"]]
        page.is_over, page.due = True, 0.0
        if is_replay:  # It has fired, and its last lease runs out by itself.
            self._pages.remove(page)
            page.cursor.needed.remove(page.offset)

    def _held_until(self, page: _Page, now: float) -> float:
        since = now if page.delivered_at is None else page.delivered_at
        return since + self._settings.hold_seconds

    def _postable(self, page: _Page, now: float) -> dict[str, object]:
        end = max(now + LEASE_SECONDS, held := self._held_until(page, now))
        if page.is_over and now >= held:
            end = page.resolved_at or now
        console, query = self._settings.console_url, urlencode({"id": page.labels["episode"]})
        return {
            "labels": page.labels,
            "annotations": page.annotations,
            "startsAt": datetime.fromtimestamp(min(page.written, end), UTC),
            "endsAt": datetime.fromtimestamp(end, UTC),
        } | ({"generatorURL": f"{console.rstrip('/')}/?{query}"} if console else {})

    def _acknowledge(self, page: _Page, now: float) -> None:
        if page.offset in page.cursor.unacknowledged:
            page.cursor.unacknowledged.remove(page.offset)
            self._series.records.inc()
        if page.delivered_at is None:
            page.delivered_at = now
        page.due = now + RESEND_SECONDS
        if not page.is_over:
            return
        if now < (held := self._held_until(page, now)):
            page.due = min(page.due, held)
            return
        page.cursor.needed.discard(page.offset)
        page.resolved_at = page.resolved_at or now
        if now >= page.resolved_at + LEASE_SECONDS:
            self._pages.remove(page)

    def _post(self, body: bytes) -> None:
        posts = {member: self._threads.submit(member.post, body) for member in self._members}
        problems = {}
        for member, post in posts.items():
            try:
                post.result()
            except SinkProblem as problem:
                problems[member] = str(problem)
        if len(problems) == len(self._members):
            raise SinkProblem("; ".join(problems.values()))
        for member in problems.keys() - self._away:
            log.warning("%s; the other members take the alerts", problems[member])
        self._series.failures.inc(len(problems))
        self._away = set(problems)

    def _labels(self, alert: Alert) -> dict[str, str]:
        details = alert.hyperwatch
        labels = {
            "alertname": "Hyperwatch" + details.rule.title().replace("_", ""),
            "severity": "warning",
            "topic": self._topic,
            "entity": details.entity[:_MAX_TEXT],
            "asset": details.asset or "",
            "record": alert.event.id,
            **self._settings.labels,
        }
        return {name: text for name, text in labels.items() if text} | {"episode": details.episode}


def _annotations(alert: Alert) -> dict[str, str]:
    details = alert.hyperwatch
    optional = {
        "raised_at": details.raised_at,
        "finding": details.finding,
        "members": ", ".join(details.members or ())[:_MAX_TEXT],
    }
    return {name: text for name, text in optional.items() if text} | {
        "summary": alert.message[:_MAX_TEXT],
        "description": alert.event.reason[:_MAX_TEXT],
        "cause": details.cause,
        "probability": f"{details.probability:.3g}",
        "expected_loss": f"{details.expected_loss:.3g}",
        "events": str(details.events),
        "first_event": alert.event.start,
        "latest_event": alert.event.end,
    }
