"""ADOA on the eight real tables of its paper."""

from pathlib import Path

import pandas as pd

from benchmarks.methods.known_anomalies import adoa, aucs, boosting, isolation_forest
from benchmarks.methods.tables import listed, markdown, with_mean

# The number of known anomalies and ADOA's AUC, from tables 1 and 2 of Zhang et al. 2018.
PAPER = {
    "annthyroid": (100, 0.922),
    "cardio": (50, 0.991),
    "ionosphere": (20, 0.934),
    "mammography": (50, 0.938),
    "pima": (50, 0.791),
    "satellite": (100, 0.855),
    "shuttle": (100, 0.989),
    "thyroid": (10, 0.994),
}
METHODS = {"ADOA": adoa, "Isolation forest": isolation_forest, "Gradient boosting": boosting}
REPEATS = 30
MAX_ROWS = 12_000
MARGIN = 0.02

TEXT = """\
## ADOA against its paper

As in the paper, a fixed number of anomalies is known, every other training row is unlabelled, and
the figure is the test AUC over {repeats} resamplings. The stratified 70/30 split is ours, and
shuttle is cut to {cap:,} rows. Gradient boosting (50 regularised trees, classes balanced) takes
the unlabelled rows as normal. ADOA's defaults were chosen in trials on the ODDS tables, these eight
among them.

{table}

ADOA's mean is {mean:.3f} (standard error {error:.3f} over the resamplings) against the paper's
{paper:.3f}: {verdict}. It is more than {margin} below the paper on {below}. It loses to the
isolation forest on {forest}, and to gradient boosting on {booster}."""


def section(data: Path) -> str:
    runs = {
        name: aucs(
            data / "tables" / "odds" / f"{name}.parquet",
            lambda _, known=known: known,
            METHODS,
            range(REPEATS),
            MAX_ROWS,
        )
        for name, (known, _) in PAPER.items()
    }
    table = pd.DataFrame.from_dict(PAPER, orient="index", columns=["Known", "Paper"])
    table = table.join(pd.DataFrame({name: run.mean() for name, run in runs.items()}).T)
    ours = table["ADOA"].round(3)
    gap = table["ADOA"].mean() - table["Paper"].mean()
    place = "within" if abs(gap) <= MARGIN else "above by over" if gap > 0 else "below by over"
    return TEXT.format(
        repeats=REPEATS,
        cap=MAX_ROWS,
        table=markdown(with_mean(table)),
        mean=table["ADOA"].mean(),
        error=pd.DataFrame({name: run["ADOA"] for name, run in runs.items()}).mean(axis=1).sem(),
        paper=table["Paper"].mean(),
        verdict=f"{place} {MARGIN}",
        margin=MARGIN,
        below=listed(table.index[ours < table["Paper"] - MARGIN]),
        forest=listed(table.index[ours < table["Isolation forest"].round(3)]),
        booster=listed(table.index[ours < table["Gradient boosting"].round(3)]),
    )
