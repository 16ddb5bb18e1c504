"""The measures against incidents as lines of plain text."""

import math

from hyperwatch.text import counted, listed, number, plain
from hyperwatch.tools.backtest.incident_measures import Outcome
from hyperwatch.tools.backtest.incidents import Incident
from hyperwatch.tools.backtest.pages import utc
from hyperwatch.tools.backtest.timelines import Timelines

SHOWN_MISSES, SHOWN_LEFT_OUT = 10, 3
_UNDEFINED = "undefined"


def incident_rows(outcome: Outcome, timelines: Timelines) -> dict[str, str]:
    """Name and round each measure."""
    share, cost = outcome.alarm_share, outcome.relative_cost
    rates = {"per machine-week": outcome.false_pages_an_entity_week}
    if timelines.of_flows:  # Strangers are hosts too, and thousands of them thin out that rate.
        rates = {
            "per week": outcome.false_pages_a_week,
            "per host-week": outcome.false_pages_an_entity_week,
        }
    return {
        "incidents": f"{outcome.incidents:,}",
        "paged": f"{outcome.paged:,}",
        "missed": f"{len(outcome.missed):,}",
        "false pages": f"{outcome.false_pages:,}",
        **{
            name: _UNDEFINED if math.isnan(rate) else number(rate, 3)
            for name, rate in rates.items()
        },
        "time in alarm": _UNDEFINED if math.isnan(share) else f"{share:.2%} of healthy time",
        "median delay": duration(outcome.median_delay),
        "cost of paging": _UNDEFINED if math.isnan(cost) else f"{cost:.3f} of never paging",
    }


def incident_remarks(outcome: Outcome, timelines: Timelines) -> list[str]:
    """Name the incidents that were missed, and those that could not be judged."""
    said = [f"Missed: {_described(incident)}" for incident in outcome.missed[:SHOWN_MISSES]]
    if more := outcome.missed[SHOWN_MISSES:]:
        said.append(f"Missed: {len(more):,} more")
    return said + not_judged(outcome, timelines)


def not_judged(outcome: Outcome, timelines: Timelines) -> list[str]:
    """Name the incidents that could not be judged, and say why."""
    if (span := timelines.span()) is None:
        return []
    names = sorted(filter(None, timelines))
    has = f"it has {listed(list(map(plain, names)), SHOWN_LEFT_OUT)}"
    if not names:
        has = "it names no entity, so leave that column empty"
    causes = {
        f"whose entity or peers the feed never had ({has})": outcome.unknown,
        f"outside the replayed time ({utc(span[0])} to {utc(span[1])} UTC)": outcome.outside,
        "within the warm-up": outcome.in_warm_up,
    }
    said = []
    for cause, incidents in causes.items():
        if incidents:
            some = listed(list(map(_described, incidents)), SHOWN_LEFT_OUT)
            said.append(f"Not judged: {counted(len(incidents), 'incident')} {cause}: {some}")
    return said


def _described(incident: Incident) -> str:
    peers = incident.peers and f"with {plain(' '.join(incident.peers), 60)}"
    what = incident.what and f"({plain(incident.what, 80)})"
    parts = plain(incident.entity, 80), peers, f"from {utc(incident.start)} UTC", what
    return " ".join(part for part in parts if part)


def duration(seconds: float) -> str:
    if math.isnan(seconds):
        return _UNDEFINED
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{number(seconds / length, 3)} {unit}"
    return f"{number(seconds, 3)} s"
