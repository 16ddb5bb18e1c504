"""The vertex-weighted hypergraph against its rivals on the ODDS tables."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.methods.known_anomalies import adoa, aucs, boosting, isolation_forest, probabilities
from benchmarks.methods.tables import markdown, standing, with_mean
from hyperwatch_models import HypergraphClassifier, VertexWeightedHypergraph
from hyperwatch_models.validation import Codes, Floats

REPEATS = 3
MAX_ROWS = 4_000
OURS = "Vertex-weighted"

TEXT = """\
## The vertex-weighted hypergraph

Test AUC on the {count} ODDS tables, each cut to at most {cap:,} rows, over {repeats} stratified
70/30 splits. A tenth of the training anomalies, and at least three, are known; all other rows are
unlabelled. "Equal weights" is the same learner, with the same guessed labels and every vertex
weight fixed at 1, so it shows what the weights add. The plain hypergraph (`HypergraphClassifier`)
and gradient boosting take the unlabelled rows as normal, with the classes balanced.

{table}

The vertex-weighted hypergraph, by the mean paired difference in AUC:

{verdicts}"""


def weighted(X: Floats, y: Codes, test: Floats, seed: int, **options: object) -> Floats:
    model = VertexWeightedHypergraph(random_state=seed).set_params(**options)
    return probabilities(model, X, y, test)


def plain(X: Floats, y: Codes, test: Floats, seed: int) -> Floats:
    return probabilities(HypergraphClassifier(class_weight="balanced"), X, np.maximum(y, 0), test)


METHODS = {
    OURS: weighted,
    "Equal weights": partial(weighted, weighting="equal", n_rounds=0),
    "Plain hypergraph": plain,
    "ADOA": adoa,
    "Isolation forest": isolation_forest,
    "Gradient boosting": boosting,
}


def section(data: Path) -> str:
    means = {
        path.stem: aucs(path, lambda n: max(3, n // 10), METHODS, range(REPEATS), MAX_ROWS).mean()
        for path in sorted((data / "tables" / "odds").glob("*.parquet"))
    }
    table = pd.DataFrame(means).T
    return TEXT.format(
        count=len(table),
        cap=MAX_ROWS,
        repeats=REPEATS,
        table=markdown(with_mean(table)),
        verdicts="\n".join(standing(table, OURS, rival) for rival in METHODS if rival != OURS),
    )
