"""Shapes an alert for the page."""

from typing import NamedTuple

from hyperwatch.engine.episodes.records import Alert, AlertReason
from hyperwatch.engine.ids import parse_event_id
from hyperwatch.text import CLAUSES, VARIANCES, number

LEFT, RIGHT = 60, 290
"""The ends of a plot's axis, in the units of its SVG."""
_WHOSE = "(member)"
_LEAST_SPREAD = 0.1
"""An axis begins at zero, unless the values would then take up less than this much of it."""


class Plot(NamedTuple):
    """Where a reason's values lie along the axis."""

    usual: float
    observed: float
    samples: list[float]
    start: str
    """The value at which the axis begins."""


class ReasonRow(NamedTuple):
    field: str
    share: float
    observed: str
    usual: str
    plot: Plot | None
    note: str
    """What the two values are, unless that is plain."""


class SampleRow(NamedTuple):
    field: str
    is_reason: bool
    values: list[str]


def reason_rows(alert: Alert) -> list[ReasonRow]:
    """Return each reason in words and, if it is a number, as a plot with the sample events."""
    rows = []
    for reason in alert.hyperwatch.reasons:
        observed = _value(reason.observed, reason.observed_text, reason.usual)
        usual = _value(reason.usual, reason.usual_text, reason.observed)
        plot, note = (
            _plot(reason, alert),
            CLAUSES.get(reason.finding, "").format("", observed, usual),
        )
        rows.append(ReasonRow(reason.field, reason.share, observed, usual, plot, note.strip()))
    return rows


def sample_table(alert: Alert) -> tuple[list[str], list[SampleRow]]:
    """Return the sample events' ids in order, and a row for each field, the reasons first."""
    samples = [
        {name: number(value, 6) for name, value in example.numbers.items()} | example.texts
        for example in alert.hyperwatch.examples
    ]
    if flows := alert.hyperwatch.sample_flow_ids:
        samples = [{"flow.id": flow or ""} | s for flow, s in zip(flows, samples, strict=False)]
    if whose := [_WHOSE] * bool(alert.hyperwatch.members):
        samples = [
            {_WHOSE: example.entity} | sample
            for example, sample in zip(alert.hyperwatch.examples, samples, strict=True)
        ]
    fields = dict.fromkeys(name for sample in samples for name in sample)
    reasons = [reason.field for reason in alert.hyperwatch.reasons if reason.field in fields]
    by_id = dict(zip(alert.hyperwatch.sample_event_ids, samples, strict=False))
    ids = sorted(by_id, key=parse_event_id)
    return ids, [
        SampleRow(field, field in reasons, [by_id[name].get(field, "") for name in ids])
        for field in dict.fromkeys([*whose, *reasons, *fields])
    ]


def _value(value: float | None, text: str | None, other: float | None) -> str:
    if value is None:
        return "missing" if text is None else text
    # Enough digits to tell the two apart.
    apart = (d for d in range(4, 16) if other is None or number(value, d) != number(other, d))
    return number(value, next(apart, 4))


def _plot(reason: AlertReason, alert: Alert) -> Plot | None:
    if reason.observed is None or reason.usual is None:
        return None
    # Levels say nothing of a variance, and other members have other levels.
    is_comparable = reason.finding not in VARIANCES and not alert.hyperwatch.members
    examples = alert.hyperwatch.examples if is_comparable else []
    samples = [e.numbers[reason.field] for e in examples if reason.field in e.numbers]
    values = [reason.usual, reason.observed, *samples]
    unit = max(map(abs, values)) or 1.0  # In this unit no difference overflows.
    values = [value / unit for value in values]
    low, high = min(values), max(values)
    start = min(low, max(0.0, high - (high - low) / _LEAST_SPREAD))
    usual, observed, *others = (
        round(LEFT + (RIGHT - LEFT) * (value - start) / ((high - start) or 1), 1)
        for value in values
    )
    return Plot(usual, observed, others, f"{start * unit:.4g}")
