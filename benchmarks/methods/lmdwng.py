"""LMD-WNG against random undersampling, on the KEEL tables."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.metrics import geometric_mean_score
from imblearn.under_sampling import RandomUnderSampler
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.methods.tables import load, markdown, standing, with_mean
from hyperwatch_models import LMDWNG

REPEATS = 3
OURS, RANDOM, WHOLE = "LMD-WNG", "Random", "All rows"
BOOSTING, SVM = "Gradient boosting", "SVM"

METHOD = f"""\
## LMD-WNG against random undersampling

Each KEEL table is halved {REPEATS} times, keeping the classes' shares, and each half is the
training set once. Both samplers cut its common class to the size of the rare one; LMD-WNG uses its
default rule, by pivoted QR. The classifiers are scikit-learn's gradient boosting and RBF SVM, with
their defaults. Figures are means over the test halves. The first table is for gradient boosting."""


def trials(path: Path) -> Iterator[tuple[str, str, str, float, float]]:
    X, y = load(path)
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=REPEATS, random_state=0)
    for seed, (train, test) in enumerate(folds.split(X, y)):
        samples = {
            OURS: LMDWNG().fit_resample(X[train], y[train]),
            RANDOM: RandomUnderSampler(random_state=seed).fit_resample(X[train], y[train]),
            WHOLE: (X[train], y[train]),
        }
        learners = {
            BOOSTING: GradientBoostingClassifier(random_state=seed),
            SVM: make_pipeline(StandardScaler(), SVC()),
        }
        for sampler, sample in samples.items():
            for name, learner in learners.items():
                margins = learner.fit(*sample).decision_function(X[test])
                g_mean = geometric_mean_score(y[test], (margins > 0).astype(np.int64))
                yield path.stem, name, sampler, roc_auc_score(y[test], margins), g_mean


def section(data: Path) -> str:
    paths = sorted((data / "tables" / "keel").glob("*.parquet"))
    rows = [row for path in paths for row in trials(path)]
    runs = pd.DataFrame(rows, columns=["data", "learner", "sampler", "AUC", "G-mean"])
    means = runs.pivot_table(index=["learner", "data"], columns="sampler", sort=False)

    def titled(table: pd.DataFrame) -> pd.DataFrame:
        return table.set_axis([", ".join(column) for column in table.columns], axis=1)

    verdicts = [
        f"With {name}, LMD-WNG's {measure}:\n\n"
        + "\n".join(standing(means.loc[learner][measure], OURS, rival) for rival in (RANDOM, WHOLE))
        for learner, name in {BOOSTING: "gradient boosting", SVM: "the SVM"}.items()
        for measure in ("AUC", "G-mean")
    ]
    return "\n\n".join(
        [
            METHOD,
            markdown(with_mean(titled(means.loc[BOOSTING]))),
            markdown(titled(means.groupby("learner").mean()), "Mean over the tables"),
            *verdicts,
        ]
    )
