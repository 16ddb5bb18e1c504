"""The F-measure learner against a tuned threshold."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, cross_val_predict

from benchmarks.methods.tables import listed, load, markdown, standing, with_mean
from hyperwatch_models import FMeasureHypergraph, HypergraphClassifier
from hyperwatch_models.validation import Codes, Floats

FOLDS = 3
MAX_ROWS = 2_500
OURS = "F-measure"

TEXT = """\
## The F-measure learner

F1 of the rare class on the KEEL tables, each cut to at most {cap:,} rows, under {folds}-fold
stratified cross-validation. "Tuned" is scikit-learn's `TunedThresholdClassifierCV`, on three inner
folds as the F-measure learner is. The hypergraph is the plain inductive one, and gradient boosting
has 50 trees of depth 4.

{binary}

The F-measure learner, by the mean paired difference in F1:

{verdicts}

Three small UCI tables have three classes each. Micro-F1 leaves out the commonest class. No
threshold is tuned here.

{multiple}

There it loses to the plain hypergraph on {plain}, and to gradient boosting on {booster}."""


def predictions(model: BaseEstimator, X: Floats, y: Codes) -> Codes:
    return cross_val_predict(model, X, y, cv=StratifiedKFold(FOLDS, shuffle=True, random_state=0))


def untuned() -> dict[str, BaseEstimator]:
    return {
        "Hypergraph": HypergraphClassifier(inductive=True, random_state=0),
        "Gradient boosting": HistGradientBoostingClassifier(max_iter=50, max_depth=4),
    }


def binary(path: Path) -> dict[str, float]:
    X, y = load(path)
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    X, y = X[rows], y[rows]
    models = {OURS: FMeasureHypergraph(random_state=0), "Hypergraph": untuned()["Hypergraph"]}
    for name, model in untuned().items():
        models[f"{name}, tuned"] = TunedThresholdClassifierCV(model, scoring="f1", cv=3)
    return {name: f1_score(y, predictions(model, X, y)) for name, model in models.items()}


def multiple(path: Path, average: str) -> dict[str, float]:
    X, y = load(path)
    classes, counts = np.unique(y, return_counts=True)
    normal = classes[counts.argmax()]
    counted = classes if average == "macro" else classes[classes != normal]
    models = {OURS: FMeasureHypergraph(average=average, normal_label=normal, random_state=0)}
    return {
        name: f1_score(y, predictions(model, X, y), labels=counted, average=average)
        for name, model in (models | untuned()).items()
    }


def section(data: Path) -> str:
    keel, uci = (sorted((data / "tables" / name).glob("*.parquet")) for name in ("keel", "uci"))
    two = pd.DataFrame({path.stem: binary(path) for path in keel}).T
    more = pd.DataFrame(
        {f"{p.stem} ({mean})": multiple(p, mean) for p in uci for mean in ("macro", "micro")}
    ).T.round(3)
    return TEXT.format(
        cap=MAX_ROWS,
        folds=FOLDS,
        binary=markdown(with_mean(two)),
        verdicts="\n".join(standing(two, OURS, rival) for rival in two.columns.drop(OURS)),
        multiple=markdown(more),
        plain=listed(more.index[more[OURS] < more["Hypergraph"]]),
        booster=listed(more.index[more[OURS] < more["Gradient boosting"]]),
    )
