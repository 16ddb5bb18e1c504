"""Fits the weights of the model of machines, and measures each site with weights fitted without it.

    python -m benchmarks.fit_weights FOLDER... [--only plant] [--aside latency] [--quick]

Folders hold sites, as for `benchmarks.sites`. Each site counts equally, and so do the generated
situations, twice: they keep up the weights of faults that recordings seldom have.

An incident is paged if its most suspect reading is, and so is a stretch of healthy readings. The
fit is a logistic regression on those top readings, in which an incident weighs ten false pages.
What the model holds back from its ranges depends on the weights, so the fit starts from the present
ones. Paste its result into `hyperwatch_models/signals/weights.py`.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import sites
from hyperwatch.config import Config, load_config
from hyperwatch.engine.episodes.faults import QUIET_ROWS
from hyperwatch.engine.features.machines import Machines
from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.features.subject import Described, Times
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.tools.backtest.incident_measures import Outcome
from hyperwatch.tools.backtest.incidents import SECOND, Incident
from hyperwatch.tools.backtest.trial import Trial
from hyperwatch_connectors.events import Events, event_keys
from hyperwatch_connectors.files import read_file
from hyperwatch_models.clock import Clock
from hyperwatch_models.signals.excursions import ALARMING, RECURRENCE
from hyperwatch_models.signals.state import COUNT
from hyperwatch_models.signals.weights import FITTED, Weights
from hyperwatch_models.stream.parameters import Parameters
from simulation.situations import FAULTY, HEALTHY, MONDAY, Situation

TERMS = [field.name for field in fields(Weights)][2:-1]
SEEDS = (11, 12, 13)
"""Of the generated situations. The tests use others."""
FEWEST_INCIDENTS, AS_IF_HEALTHY = 20, 8
"""A site counts as having at least so many incidents, and a healthy one as having so many."""
GENERATED = 2.0
"""How much the generated situations count beside a site. Their false pages count double again."""
PULL_OF_SIGNALS, PULL_OF_TERMS = 8e-3, 5e-4
"""Towards equal weights of the signals, and towards none of the other terms."""
MARGIN = 0.8
"""In log odds, by which a generated fault is to pass the threshold."""
LONGEST_STRETCH = 12
"""In quiet times. A longer false alarm counts as several, for it keeps its machine in alarm."""
BOUND = 0.25
"""The loss is (1 - p^q) / q with this q, so that an incident which shows in no tag pulls little."""

Doubles = NDArray[np.float64]


@dataclass
class Recording:
    """A recording's rows, as the model gets them."""

    config: Config
    incidents: list[Incident]
    events: list[Events]
    rows: list[tuple[Described, Doubles]]
    settled_ns: int | None = None
    """For a generated one: from when on, and up to its fault, pages are false."""

    @classmethod
    def read(cls, source: sites.Recording) -> "Recording":
        config, clock = source.config(), Clock()
        subject, recording = Machines(config), cls(config, source.incidents, [], [])
        for chunk in read_file(source.path, settings=config.input):
            times = Times(*clock.read(chunk.events.seconds))
            described = subject.describe(chunk.events, times)
            recording.events.append(chunk.events)
            recording.rows.append((described, times.own[described.origins]))
        return recording

    @classmethod
    def of(cls, situation: Situation) -> "Recording":
        table, fault = situation.table(), situation.fault
        seconds, entities = table.pop("timestamp").to_numpy(), table.pop("machine").tolist()
        count, times = len(table), (seconds * SECOND).astype(np.int64)
        classed = {"entities": entities, "kinds": ["/"] * count, "ids": {MODE: [""] * count}}
        events = Events(event_keys(range(count)), times, tuple(table), table.to_numpy(), **classed)
        spans = [(fault.start, fault.start + fault.within)] if fault else []
        incidents = [Incident("M-0", *(int(MONDAY + t) * SECOND for t in span)) for span in spans]
        rows = [(Described(events, np.arange(count)), seconds)]
        config = load_config(None, {"input.feed": "historian"})
        return cls(config, incidents, [events], rows, int(MONDAY + situation.settled) * SECOND)

    def play(self, weights: Weights) -> tuple[Trial, pd.DataFrame]:
        """Return how it was paged, and each reading's terms."""
        pipeline = Pipeline(self.config, "fit", Parameters(machines=weights))
        trial, tables = Trial(self.config, self.incidents), []
        for events, (described, seconds) in zip(self.events, self.rows, strict=True):
            scored = pipeline.models.score(described.rows, seconds)
            trial.see(events)
            trial.hear(pipeline.episodes.observe(pipeline.models, scored, described.findings)[1])
            readings, entities = scored.excursions.readings, described.rows.entities or [""]
            table = pd.DataFrame(readings["evidence"]).assign(**{t: readings[t] for t in TERMS})
            rows = readings["row"]
            tables.append(
                table.assign(
                    score=readings["score"],
                    offset=-RECURRENCE * readings["recurrence"],
                    time=described.rows.times[rows],
                    entity=np.array(entities, object)[rows % len(entities)],
                    interval=scored.excursions.paces[rows, 1],
                )
            )
        trial.hear(pipeline.finish())
        return trial, pd.concat(tables)

    def stretches(self, trial: Trial, readings: pd.DataFrame) -> Iterator[tuple[bool, Doubles]]:
        """Yield the readings of each incident, and of each stretch that could give a false page."""
        paces = trial.timelines.paces()
        for entity, own in readings.groupby("entity"):
            pace, time = paces[str(entity).casefold()], own.time.to_numpy()
            terms = own[[*range(COUNT), *TERMS, "offset"]].to_numpy(np.float64, copy=True)
            is_healthy = time >= (self.settled_ns or pace.judged_from)
            for incident in (each for each in self.incidents if each.entity == entity):
                end = incident.end + (0 if self.settled_ns else pace.grace)
                within = (incident.start <= time) & (time <= end)
                is_healthy &= time < incident.start if self.settled_ns else ~within
                if within.any() and incident.required and incident.end >= pace.judged_from:
                    terms[within, -1] -= MARGIN if self.settled_ns else 0
                    yield True, terms[within]
            quiet = max(600, QUIET_ROWS * own.interval.median()) * SECOND
            is_loud = own.score.to_numpy() > ALARMING - 1
            for rows in np.flatnonzero(is_healthy & is_loud), np.flatnonzero(is_healthy & ~is_loud):
                ends = np.diff(time[rows] // (LONGEST_STRETCH * quiet)) > 0
                if is_loud[rows].any():
                    ends |= np.diff(time[rows]) > quiet
                parts = np.split(rows, np.flatnonzero(ends) + 1)
                yield from ((False, terms[part]) for part in parts if len(part))


@dataclass
class Evidence:
    """A site's stretches, end to end."""

    terms: Doubles
    """A row for each reading: its signals' evidence, the `TERMS`, and what is not fitted."""
    starts: NDArray[np.int64]
    is_incident: NDArray[np.bool_]
    weights: Doubles

    def tops(self, vector: Doubles) -> Doubles:
        """Return the terms of each stretch's most suspect reading."""
        scores = log_odds(self.terms, vector)
        best = np.maximum.reduceat(scores, self.starts)
        is_top = np.flatnonzero(scores == np.repeat(best, np.diff([*self.starts, len(scores)])))
        return self.terms[is_top[is_top.searchsorted(self.starts)]]


def study(site: Sequence[Recording], weights: Weights) -> tuple[Outcome, Evidence]:
    outcome, stretches = Outcome(), []
    for recording in site:
        trial, readings = recording.play(weights)
        outcome += trial.outcome()
        stretches += recording.stretches(trial, readings)
    is_incident = np.array([is_true for is_true, _ in stretches])
    count = max(outcome.incidents, FEWEST_INCIDENTS) if outcome.incidents else AS_IF_HEALTHY
    false, share = (0.2, GENERATED) if site[0].settled_ns else (0.1, 1.0)
    starts = np.cumsum([0, *(len(terms) for _, terms in stretches)])[:-1]
    terms = np.vstack([terms for _, terms in stretches])
    return outcome, Evidence(
        terms, starts, is_incident, share * np.where(is_incident, 1, false) / count
    )


def log_odds(terms: Doubles, vector: Doubles) -> Doubles:
    """As `excursions.log_odds`. The vector holds the logs of the signals' weights, and the rest."""
    evidence = np.log1p(terms[:, :COUNT] @ np.exp(vector[:COUNT]))
    return (
        vector[COUNT] * evidence
        + terms[:, COUNT:-1] @ vector[COUNT + 1 : -1]
        + vector[-1]
        + terms[:, -1]
    )


def fit(evidence: Sequence[Evidence], start: Weights) -> Weights:
    vector = np.array([*np.log(start.signals), *astuple(start)[1:]])
    signs = 2.0 * np.concatenate([each.is_incident for each in evidence]) - 1
    weights = np.concatenate([each.weights for each in evidence]) / len(evidence)
    pull = np.array([PULL_OF_SIGNALS] * COUNT + [PULL_OF_TERMS] * (len(TERMS) + 1) + [0])

    def loss(vector: Doubles, tops: Doubles) -> float:
        right = expit(signs * (log_odds(tops, vector) - ALARMING))
        return float(weights @ (1 - right**BOUND) / BOUND + pull @ vector**2)

    for _ in range(4):  # Which reading is a stretch's top depends on the weights.
        tops = np.vstack([each.tops(vector) for each in evidence])
        vector = minimize(loss, vector, (tops,), "L-BFGS-B").x
    return Weights(
        tuple(np.exp(vector[:COUNT]).round(2).tolist()), *vector[COUNT:].round(2).tolist()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the sites' names")
    parser.add_argument("--aside", nargs="+", default=[], help="the same, for sites never fitted")
    parser.add_argument("--quick", action="store_true", help="leave no site out in turn")
    args = parser.parse_args()
    found = [site for folder in args.folders for site in sites.find_sites(folder, args.only)]
    recorded = {site.name: list(map(Recording.read, sites.recordings(site))) for site in found}
    makers = (FAULTY | HEALTHY).values()
    generated = [Recording.of(make(np.random.default_rng(s))) for make in makers for s in SEEDS]
    studies = {name: study(site, FITTED) for name, site in recorded.items()}
    used = {n: each[1] for n, each in studies.items() if not any(a in n for a in args.aside)}
    used["generated"] = study(generated, FITTED)[1]
    print("With the present weights:")
    show({name: outcome for name, (outcome, _) in studies.items()})
    print(fit(list(used.values()), FITTED), flush=True)
    if not args.quick:
        # Each fit starts from equal weights, which know nothing of the site that it leaves out.
        neutral = Weights((1.0,) * COUNT, 3.0, *[0.0] * len(TERMS), -8.0)
        without = {n: fit([e for m, e in used.items() if m != n], neutral) for n in recorded}
        print("With weights that were fitted without the site:")
        show({name: study(site, without[name])[0] for name, site in recorded.items()})


def show(outcomes: dict[str, Outcome]) -> None:
    table = pd.DataFrame({name: sites.figures(each) for name, each in outcomes.items()}).T
    print(table.round(3).to_string(na_rep="-"), flush=True)


if __name__ == "__main__":
    main()
