"""Writes an episode as an alert record, with a message for people."""

import math
from datetime import UTC, datetime, timedelta

from hyperwatch.alerting.records import Action, Alert, AlertReason, Cause, Details, EcsEvent
from hyperwatch.alerting.state import Episode
from hyperwatch.ids import Place
from hyperwatch.scoring.types import Reason

_ACTIONS: dict[Cause, tuple[Action, str]] = {
    "flagged": ("open", "Anomaly{on}"),
    "grew": ("update", "Anomaly{on} continues, {events} so far"),
    "escalated": ("update", "Anomaly{on} has worsened, {events} so far"),
    "surged": ("update", "Anomaly{on} has become persistent, {events} so far"),
    "superseded": ("close", "Anomaly{on} closed after {events}, as a persistent one took over"),
    "quiet": ("close", "Anomaly{on} is over after {events}"),
    "idle": ("close", "Anomaly{on} closed after {events}, as the feed fell silent"),
    "end": ("close", "Anomaly{on} closed after {events}, as the input ended"),
}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_REASONS_IN_MESSAGE = 3
_LONGEST_TEXT = 80


def write_record(episode: Episode, source: str, cause: Cause) -> Alert:
    """Return the episode's next record. The event behind it is the latest flagged one."""
    action, headline = _ACTIONS[cause]
    first, last = Place.of(source, episode.samples[0].key), Place.of(source, episode.last_key)
    top = episode.top
    samples = episode.examples()
    reasons = sorted(top.explanation.reasons, key=lambda reason: reason.field not in episode.fields)
    why = "; ".join(map(_describe, reasons[:_REASONS_IN_MESSAGE])) or "no one field stands out"
    headline = headline.format(
        on=f" on {_printable(episode.entity)}" if episode.entity else "",
        events=f"{episode.events:,} event{'s' * (episode.events != 1)}",
    )
    name = f"update-{episode.records}" if action == "update" else action
    return Alert(
        timestamp=_iso(episode.end_ns),
        message=f"{headline}: {why} (probability {100 * top.probability:.3g}%)",
        event=EcsEvent(
            id=f"{first.event_id}/{name}",
            action=action,
            sequence=episode.records,
            start=_iso(min(episode.start_ns, episode.end_ns)),
            end=_iso(max(episode.start_ns, episode.end_ns)),
            risk_score_norm=round(100 * top.probability, 1),
            reason=why,
        ),
        hyperwatch=Details(
            episode=first.episode_id,
            cause=cause,
            entity=episode.entity,
            source=source,
            position=last.position,
            event_id=last.event_id,
            events=episode.events,
            score=top.score,
            probability=top.probability,
            expected_loss=top.expected_loss,
            reasons=[_typed(reason) for reason in reasons],
            nearest=top.explanation.nearest,
            sample_event_ids=[Place.of(source, key).event_id for key in samples],
            examples=list(samples.values()),
        ),
    )


def _typed(reason: Reason) -> AlertReason:
    observed, usual = reason.observed, reason.usual
    return AlertReason(
        reason.field,
        round(reason.share, 3),
        observed=None if isinstance(observed, str) else observed,
        usual=None if isinstance(usual, str) else usual,
        observed_text=observed if isinstance(observed, str) else None,
        usual_text=usual if isinstance(usual, str) else None,
    )


def _describe(reason: Reason) -> str:
    observed, usual = reason.observed, reason.usual
    digits = 4
    if isinstance(observed, float) and isinstance(usual, float) and observed != usual:
        # Show two digits of the difference, so that 1013.29 is not "1013, usually 1013".
        closeness = max(abs(observed), abs(usual)) / abs(observed - usual)
        digits = min(15, max(digits, 2 + math.ceil(math.log10(max(closeness, 1)))))
    return (
        f"{_printable(reason.field)} is {_value(observed, digits)}, usually {_value(usual, digits)}"
    )


def _value(value: float | str | None, digits: int) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return f'"{_printable(value)}"'
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def _printable(text: str) -> str:
    """Keep the message to one line of plain text, whatever an event holds."""
    short = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    return short if short.isprintable() else repr(short)[1:-1]


def _iso(nanoseconds: int) -> str:
    time = _EPOCH + timedelta(microseconds=nanoseconds // 1000)
    spec = "microseconds" if time.microsecond % 1000 else "milliseconds"
    return time.isoformat(timespec=spec).replace("+00:00", "Z")
