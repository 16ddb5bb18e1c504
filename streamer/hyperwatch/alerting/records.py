"""The alert record: Elastic Common Schema (ECS), with what is ours under `hyperwatch`."""

from typing import Literal

import msgspec

from hyperwatch.errors import InputError
from hyperwatch.scoring.types import Example, Neighbour

Action = Literal["open", "update", "close"]
Cause = Literal["flagged", "grew", "escalated", "surged", "quiet", "superseded", "idle", "end"]


class AlertReason(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field that drove the alert. Texts have their own keys, as an index has one type a key."""

    field: str
    share: float
    observed: float | None = None
    usual: float | None = None
    observed_text: str | None = None
    usual_text: str | None = None


class EcsEvent(msgspec.Struct, frozen=True, kw_only=True):
    """ECS `event`."""

    id: str
    kind: str = "alert"
    action: Action
    sequence: int
    """Counts an episode's records from 0."""
    start: str
    end: str
    """The time of the latest flagged event so far."""
    risk_score_norm: float
    reason: str
    dataset: str = "hyperwatch.alerts"


class Details(msgspec.Struct, frozen=True, kw_only=True):
    """What ECS has no place for. Score, reasons and `nearest` are of the top event so far."""

    episode: str
    cause: Cause
    """Why this record was written."""
    entity: str
    source: str
    position: int
    """The offset or row of the event behind this record."""
    event_id: str
    events: int
    """Flagged events so far."""
    score: float
    probability: float
    expected_loss: float
    reasons: list[AlertReason]
    nearest: Neighbour | None
    sample_event_ids: list[str]
    examples: list[Example]
    """The sample events, in the form in which a verdict stores them."""


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """One record of an episode. Key it by `hyperwatch.episode`."""

    timestamp: str = msgspec.field(name="@timestamp")
    message: str
    event: EcsEvent
    ecs: dict[str, str] = msgspec.field(default_factory=lambda: {"version": "8.11.0"})
    observer: dict[str, str] = msgspec.field(default_factory=lambda: {"product": "hyperwatch"})
    rule: dict[str, str] = msgspec.field(default_factory=lambda: {"name": "hyperwatch anomaly"})
    hyperwatch: Details


def encode_alert(alert: Alert) -> bytes:
    """Return one line of JSON."""
    return msgspec.json.encode(alert)


def decode_alert(data: bytes) -> Alert:
    """Undo `encode_alert`."""
    try:
        return msgspec.json.decode(data, type=Alert)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"not a hyperwatch alert: {error}") from None
