"""Reads the recording once more, to run the baseline and to trace the incidents' signals.

Only after the replay is it known which incidents were missed, and which tags the pages named.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hyperwatch.config import Config
from hyperwatch.tools.backtest.incident_measures import Outcome
from hyperwatch.tools.backtest.incidents import Incident
from hyperwatch.tools.backtest.pages import Page
from hyperwatch.tools.backtest.timelines import Span
from hyperwatch.tools.backtest.trial import Trial
from hyperwatch.tools.report.limits import USUAL_WIDTH, Limits
from hyperwatch.tools.report.signals import HostMinutes, Readings, flows_of, places_by_name
from hyperwatch.tools.report.trends import HostTrend, MachineTrend
from hyperwatch_connectors.events import Events

CHARTED = 60
"""Incidents, of which up to half are kept for found ones."""
TAGS = 8192
"""That all of their charts may choose from."""


class Case(NamedTuple):
    """A judged incident, and the first page of each detector that found it."""

    incident: Incident
    page: Page | None
    baseline_page: Page | None
    trend: MachineTrend | HostTrend | None


@dataclass(frozen=True)
class Assessment:
    ours: Outcome
    baselines: dict[int, Outcome]
    """By the width of the limits."""
    width: int
    """The cheapest in hindsight among those that found anything, or else the usual one."""
    cases: list[Case]
    """In order of time."""
    judged_from: dict[str, int]
    """By entity, in `casefold`."""
    replayed: Span

    @property
    def baseline(self) -> Outcome:
        return self.baselines[self.width]


def assess(trial: Trial, config: Config, recording: Iterable[Events]) -> Assessment:
    """`recording` gives the events of the finished `trial` again."""
    ours, paces, limits = trial.outcome(), trial.timelines.paces(), Limits()
    replayed, pages = trial.timelines.span() or (0, 0), dict(ours.found)
    found = list(pages)[: max(CHARTED // 2, CHARTED - len(ours.missed))]
    charted = {one: pages[one] for one in found}
    charted |= {one: Page(one.start, frozenset()) for one in ours.missed[: CHARTED - len(found)]}
    trends: dict[Incident, MachineTrend | HostTrend]
    if trial.timelines.of_flows:
        hosts = {one: HostTrend(one, replayed, page.time) for one, page in charted.items()}
        _follow_hosts(recording, limits, hosts)
        trends = {**hosts}
    else:
        steps, most = {name: pace.step for name, pace in paces.items()}, TAGS // (len(charted) or 1)
        machines = {
            one: MachineTrend(
                one, replayed, steps.get(one.entity.casefold(), 0), page.time, page.fields, most
            )
            for one, page in charted.items()
        }
        _follow_machines(recording, Readings(config), limits, machines)
        trends = {**machines}

    baselines = {width: trial.outcome_of(episodes) for width, episodes in limits.episodes.items()}
    useful = [width for width, outcome in baselines.items() if outcome.found]
    usual = max(USUAL_WIDTH, min(baselines))
    width = min(useful, key=lambda width: baselines[width].cost, default=usual)
    theirs = dict(baselines[width].found)
    judged = sorted([*(one for one, _ in ours.found), *ours.missed], key=lambda one: one.start)
    # A row that the table repeats gets one chart.
    cases = [Case(one, pages.get(one), theirs.get(one), trends.pop(one, None)) for one in judged]
    judged_from = {name: pace.judged_from for name, pace in paces.items()}
    return Assessment(ours, baselines, width, cases, judged_from, replayed)


def _follow_machines(
    recording: Iterable[Events],
    readings: Readings,
    limits: Limits,
    trends: dict[Incident, MachineTrend],
) -> None:
    for events in recording:
        limits.add(modelled := readings.add(events))
        # The model's rows have the counters' rates, but leave out what a failed sensor reads.
        for rows in modelled, readings.as_read(events):
            places = places_by_name(rows.entities)
            for incident, trend in trends.items():
                trend.add(rows, places.get(incident.entity.casefold(), []))


def _follow_hosts(
    recording: Iterable[Events], limits: Limits, trends: dict[Incident, HostTrend]
) -> None:
    minutes = HostMinutes()
    for events in recording:
        limits.add(minutes.add(events))
        flows = flows_of(events)
        for ends, others in (flows.sources, flows.targets), (flows.targets, flows.sources):
            places = places_by_name(ends)
            for incident, trend in trends.items():
                trend.add(flows, places.get(incident.entity.casefold(), []), others)
    limits.add(minutes.finish())
