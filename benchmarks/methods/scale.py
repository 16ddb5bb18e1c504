"""The time and memory of the vertex-weighted hypergraph on a large table. Needs Linux."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.methods.known_anomalies import Method, adoa, boosting
from benchmarks.methods.tables import markdown
from benchmarks.methods.vertex_weighted import OURS, weighted

ROWS, COLUMNS, KNOWN, TEST_ROWS = 100_000, 20, 50, 5_000
LIMIT_MB = 2_000
METHODS = {OURS: weighted, "ADOA": adoa, "Gradient boosting": boosting}

TEXT = """\
## Scale

{rows:,} synthetic rows of {columns} Gaussian features. One in a hundred is an anomaly, from one of
three shifted clusters, and {known} of those are known. Each method fits them and scores
{test:,} new rows in a process of its own, on one core. Memory is that process's peak resident size,
libraries included.

{table}

The vertex-weighted hypergraph {verdict} its limit of {limit:,} MB. Its exact search for
neighbours is quadratic in the rows. Class weights take most of gradient boosting's time."""


def run(method: Method) -> dict[str, object]:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS + TEST_ROWS, COLUMNS))
    truth = np.arange(len(X)) % 100 == 0
    X[truth] += random.normal(size=(3, COLUMNS))[random.integers(3, size=truth.sum())]
    labels = np.full(ROWS, -1)
    labels[np.flatnonzero(truth)[:KNOWN]] = 1
    start = time.process_time()
    with threadpool_limits(1):
        scores = method(X[:ROWS], labels, X[ROWS:], 0)
    seconds = time.process_time() - start
    # Not getrusage: its peak starts from the parent's.
    [peak_kb] = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return {
        "CPU seconds": seconds,
        "Peak MB": round(int(peak_kb) * 1024 / 1e6),
        "AUC": f"{roc_auc_score(truth[ROWS:], scores):.3f}",
    }


def section(data: Path) -> str:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(list(pool.map(run, METHODS.values())), index=list(METHODS))
    return TEXT.format(
        rows=ROWS,
        columns=COLUMNS,
        known=KNOWN,
        test=TEST_ROWS,
        table=markdown(table, corner="Method", digits=1),
        verdict="stays under" if table.loc[OURS, "Peak MB"] < LIMIT_MB else "exceeds",
        limit=LIMIT_MB,
    )
