"""How a stream is played to a detector, and what is measured.

Events come 100 at a time and are scored before anything is known of them. One event of each 100 is
reviewed, and its verdict arrives 200 events later. The first 1,000 events are not judged.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from hyperwatch.config.model import Costs, ModelSettings
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch.engine.types import Label
from hyperwatch_connectors.frames import events_from_frame
from hyperwatch_models.stream.evidence import EVIDENCE
from hyperwatch_models.stream.parameters import DEFAULTS, Parameters

STEP, LATE_STEPS, WARM_UP = 100, 2, 1000
COSTS = Costs()


@dataclass
class Stream:
    name: str
    events: pd.DataFrame
    truth: np.ndarray


def streams(folder: Path, truth: str) -> Iterator[Stream]:
    """Yield each Parquet or CSV table that has the `truth` column, in which 0 is normal."""
    readers = {".parquet": pd.read_parquet, ".csv": pd.read_csv}
    for path in sorted(folder.iterdir()):
        if path.suffix in readers and truth in (table := readers[path.suffix](path)):
            labels = table.pop(truth)
            if not labels.isin([0, 1]).all() or labels[WARM_UP:].nunique() < 2:
                raise SystemExit(f"{path}: {truth} must be 0 or 1, with both after {WARM_UP} rows")
            events = table.drop(columns="timestamp", errors="ignore")
            yield Stream(path.stem, events, labels.to_numpy(bool))


class Scores(NamedTuple):
    score: np.ndarray
    flagged: np.ndarray
    probability: np.ndarray | float = np.nan
    interest: np.ndarray | float = np.nan
    evidence: np.ndarray | float = np.nan


class Contender(Protocol):
    def __init__(self, events: pd.DataFrame, seed: int) -> None: ...

    def score(self, rows: slice) -> Scores: ...

    def teach(self, row: int, anomalous: bool) -> None: ...


Make = Callable[[pd.DataFrame, int], Contender]


class Hyperwatch:
    """`Detector` on default settings, and which events are worth a look."""

    def __init__(self, events: pd.DataFrame, seed: int, parameters: Parameters = DEFAULTS) -> None:
        self._events = events_from_frame(events, np.arange(len(events)))
        self._scorer = Scorer(ModelSettings(seed=seed), parameters=parameters)

    def score(self, rows: slice) -> Scores:
        (scored,) = self._scorer.score(self._events[rows])
        flagged = scored.probability > COSTS.threshold
        evidence = self._scorer.evidence(len(flagged))
        return Scores(scored.score, flagged, scored.probability, scored.interest, evidence)

    def teach(self, row: int, anomalous: bool) -> None:
        self._scorer.teach(str(row), Label([self._scorer.example(row)], anomalous))


class Analyst(NamedTuple):
    choice: str
    """none, random or top: the highest score. Or, among events that raised no alert, next: the
    highest score, or look: the one most worth a look."""
    error_rate: float = 0


ANALYSTS = tuple(Analyst(choice) for choice in ("none", "random", "top"))


@dataclass
class Run:
    """The judged events."""

    truth: np.ndarray
    score: np.ndarray
    flagged: np.ndarray
    probability: np.ndarray
    evidence: np.ndarray
    first_find: int
    """How many reviews, from the first anomaly on, it took to come upon one."""

    def measures(self) -> dict[str, float]:
        truth, flagged = self.truth, self.flagged
        cost = COSTS.mean_miss * (truth & ~flagged).sum() + (flagged & ~truth).sum()
        brier = np.mean((self.probability - truth) ** 2)
        return {
            "AP": average_precision_score(truth, self.score),
            "cost": cost / min(COSTS.mean_miss * truth.sum(), (~truth).sum()),
            "skill": 1 - brier / truth.var(),
            "expected": self.probability.sum() / truth.sum(),
            "first find": self.first_find,
        }


def play(kind: Make, stream: Stream, analyst: Analyst, seed: int) -> Run:
    contender, truth = kind(stream.events, seed), stream.truth
    random, mistakes = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    score, flagged, probability = np.zeros((3, len(truth)))
    evidence = np.zeros((len(truth), len(EVIDENCE)), np.float32)
    waiting: deque[int] = deque()
    reviewed = []
    for start in range(0, len(truth), STEP):
        rows = slice(start, min(start + STEP, len(truth)))
        scores = contender.score(rows)
        score[rows], flagged[rows], probability[rows] = scores[:3]
        evidence[rows] = scores.evidence
        if analyst.choice == "none":
            continue
        appeal = {
            "random": np.zeros(rows.stop - start),
            "top": scores.score,
            "next": np.where(scores.flagged, np.nan, scores.score),
            "look": scores.interest * ~scores.flagged,
        }[analyst.choice]
        order = random.permutation(len(appeal))  # Ties go to any one.
        reviewed.append(start + int(order[np.nan_to_num(appeal[order], nan=-np.inf).argmax()]))
        waiting.append(reviewed[-1])
        if len(waiting) > LATE_STEPS:
            row = waiting.popleft()
            contender.teach(row, bool(truth[row]) != (mistakes.random() < analyst.error_rate))
    found = truth[reviewed[(WARM_UP + truth[WARM_UP:].argmax()) // STEP :]]
    first_find = 1 + int(np.append(found, True).argmax())
    columns = truth, score, flagged > 0, probability, evidence
    return Run(*(column[WARM_UP:] for column in columns), first_find)


def measure(folder: list[Stream], seeds: int, kind: Make, analyst: Analyst):
    """Return each stream's measures, as means over the seeds."""
    runs = [(stream, seed) for stream in folder for seed in range(seeds)]
    rows = [play(kind, stream, analyst, seed).measures() for stream, seed in runs]
    return pd.DataFrame(rows, [stream.name for stream, _ in runs]).groupby(level=0).mean()


def by_analyst(results: Callable[[Analyst], pd.DataFrame], *analysts: Analyst) -> pd.DataFrame:
    tables = {analyst.choice: results(analyst) for analyst in analysts}
    return pd.DataFrame({f"{m}, {c}": t[m] for m in ("AP", "cost") for c, t in tables.items()})
