"""The total cost of the cost-sensitive learners on software defect tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

from benchmarks.methods.known_anomalies import restrained_booster
from benchmarks.methods.tables import listed, load, markdown, standing
from hyperwatch_models import (
    CISVM,
    CostIntervalHypergraph,
    CostSensitiveHypergraph,
    CostSensitiveLaplacianSelector,
    HypergraphClassifier,
    NearestTrainingRows,
)
from hyperwatch_models.validation import Codes, Floats

MISS_COST = 10
INTERVAL = (5, 15)
FOLDS = 3
MAX_ROWS = 2_000
AIM = 0.8
PLAIN, SENSITIVE, RANGED = "Plain hypergraph", "Cost-sensitive", "Cost interval"
COLUMNS, ROWS = "Cost-sensitive, half the features", "Cost-sensitive, nearest rows"

TEXT = """\
## Costs

Software modules with and without defects, each table cut to at most {cap:,} rows, under
{folds}-fold stratified cross-validation. A miss costs {cost} false alarms; the interval learners
are told only {low} to {high}, whose middle is the true cost. A figure is a method's total cost over
that of the plain inductive hypergraph, which ignores costs, averaged over the tables. Gradient
boosting (50 regularised trees) weights the classes by cost. The tuned threshold is scikit-learn's
`TunedThresholdClassifierCV`, set for the least cost on three inner folds. Row selection sees the
test rows, but not their labels. The defaults of the plain and the cost learners were chosen in
trials on these tables.

{table}

The aim is a ratio under {aim} on both collections. The cost-sensitive learner {sensitive} it, and
the interval learner {ranged} it. The first costs more than the plain one on {dearer}. By the mean
paired difference in the ratio, where lower is better, it:

{verdicts}

The interval learner costs more than the plain one on {ranged_dearer}. It:

{ranged_verdicts}

Row selection is meant for labels from elsewhere. Trained on the other CK projects and tested on
each table in turn, it keeps {kept:.0%} of the rows, and with it the learner:

{across}"""


def cost(truth: Codes, predicted: Codes) -> int:
    return int(MISS_COST * np.sum(predicted < truth) + np.sum(predicted > truth))


def methods() -> dict[str, BaseEstimator]:
    sensitive = CostSensitiveHypergraph(MISS_COST, random_state=0)
    selector = CostSensitiveLaplacianSelector(miss_cost=MISS_COST)
    plain = HypergraphClassifier(inductive=True, random_state=0)
    cheapest = make_scorer(cost, greater_is_better=False)
    return {
        PLAIN: plain,
        "Plain, tuned threshold": TunedThresholdClassifierCV(plain, scoring=cheapest, cv=3),
        SENSITIVE: sensitive,
        COLUMNS: make_pipeline(selector, sensitive),
        ROWS: NearestTrainingRows(sensitive),
        RANGED: CostIntervalHypergraph(INTERVAL, random_state=0),
        "CISVM": CISVM(INTERVAL, random_state=0),
        "Gradient boosting": restrained_booster({0: 1, 1: MISS_COST}, seed=0),
        "Flag everything": DummyClassifier(strategy="constant", constant=1),
    }


def total_cost(model: BaseEstimator, X: Floats, y: Codes, test: Floats, truth: Codes) -> int:
    if isinstance(model, NearestTrainingRows):
        X, y = np.vstack([X, test]), np.append(y, np.full(len(test), -1))
    return cost(truth, model.fit(X, y).predict(test))


def within(path: Path) -> pd.Series:
    X, y = load(path)
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    X, y = X[rows], y[rows]
    splits = list(StratifiedKFold(FOLDS).split(X, y))
    costs = pd.Series(
        {
            name: sum(total_cost(model, X[a], y[a], X[b], y[b]) for a, b in splits)
            for name, model in methods().items()
        }
    )
    return costs / costs[PLAIN]


def across(paths: list[Path]) -> pd.DataFrame:
    """Train on the tables of every other project. Versions of a project share its first word."""
    tables = {path.stem: load(path) for path in paths}
    results = {}
    for name, (test, truth) in tables.items():
        others = [t for other, t in tables.items() if other.split("-")[0] != name.split("-")[0]]
        X, y = (np.concatenate(parts) for parts in zip(*others, strict=True))
        models = methods()
        costs = {m: total_cost(models[m], X, y, test, truth) for m in (PLAIN, SENSITIVE, ROWS)}
        results[name] = {
            "selected": costs[ROWS] / costs[PLAIN],
            "Training on every row": costs[SENSITIVE] / costs[PLAIN],
            "kept": models[ROWS].support_.sum() / len(y),
        }
    return pd.DataFrame(results).T


def section(data: Path) -> str:
    paths = {c: sorted((data / "tables" / c.lower()).glob("*.parquet")) for c in ("NASA", "CK")}
    ratios = {c: pd.DataFrame({p.stem: within(p) for p in found}).T for c, found in paths.items()}
    table = pd.DataFrame({f"{c} ({len(r)} tables)": r.mean() for c, r in ratios.items()})
    every = pd.concat(ratios.values())
    meets = table.max(axis=1) < AIM
    elsewhere = across(paths["CK"])
    rivals = every.columns.drop([PLAIN, SENSITIVE])
    return TEXT.format(
        cap=MAX_ROWS,
        folds=FOLDS,
        cost=MISS_COST,
        low=INTERVAL[0],
        high=INTERVAL[1],
        table=markdown(table, corner="Method"),
        aim=AIM,
        sensitive="meets" if meets[SENSITIVE] else "misses",
        ranged="meets" if meets[RANGED] else "misses",
        dearer=listed(every.index[every[SENSITIVE] > 1]),
        verdicts="\n".join(standing(every, SENSITIVE, r, lower_wins=True) for r in rivals),
        ranged_dearer=listed(every.index[every[RANGED] > 1]),
        ranged_verdicts="\n".join(
            standing(every, RANGED, r, lower_wins=True) for r in ("CISVM", "Gradient boosting")
        ),
        kept=elsewhere["kept"].mean(),
        across=standing(elsewhere, "selected", "Training on every row", lower_wins=True),
    )
