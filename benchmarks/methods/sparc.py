"""SPARC against DeepWalk and node2vec, for the rarest class of two citation graphs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

from benchmarks.methods.tables import markdown, standing, with_mean
from hyperwatch_models import SPARC, DeepWalk, Node2Vec

REPEATS = 5
LABELS = {"5 rare": (5, 0), "10 rare, 100 others": (10, 100)}
WITH_WORDS, EDGES_ONLY = "SPARC", "SPARC, edges only"


def trials(folder: Path) -> Iterator[dict[str, object]]:
    edges = pd.read_parquet(folder / "edges.parquet")
    classes = pd.read_parquet(folder / "classes.parquet").sort_values("node")["label"]
    is_rare, count = (classes == classes.value_counts().idxmin()).to_numpy(), len(classes)
    graph = sparse.csr_array((np.ones(len(edges)), (edges["src"], edges["dst"])), (count, count))
    graph, words = graph + graph.T, sparse.load_npz(folder / "features.npz")
    vectors = {
        "DeepWalk": normalize(DeepWalk(random_state=0).fit_transform(graph)),
        "node2vec": normalize(Node2Vec(q=0.5, random_state=0).fit_transform(graph)),
    }
    both = sparse.hstack([words, sparse.csr_matrix(vectors["node2vec"])], format="csr")
    for setting, (rare, others) in LABELS.items():
        for seed in range(REPEATS):
            random, labels = np.random.default_rng(seed), np.full(count, -1)
            labels[random.choice(np.flatnonzero(is_rare), rare, replace=False)] = 1
            labels[random.choice(np.flatnonzero(~is_rare), others, replace=False)] = 0
            found = {
                name: SPARC(random_state=seed).fit(graph, labels, given).decision_function(graph)
                for name, given in [(WITH_WORDS, words), (EDGES_ONLY, None)]
            }
            rivals = {name: (LogisticRegression(), table) for name, table in vectors.items()}
            boosting = GradientBoostingClassifier(max_features="sqrt", random_state=seed)
            rivals["gradient boosting"] = boosting, both
            rows = np.flatnonzero(labels >= 0) if others else np.arange(count)
            targets = labels[rows] == 1
            for name, (model, table) in rivals.items():
                model.fit(table[rows], targets, compute_sample_weight("balanced", targets))
                found[name] = model.decision_function(table)
            judged = labels == -1
            row = {"row": f"{folder.name.title()}, {setting}", "chance": is_rare[judged].mean()}
            yield row | {
                name: average_precision_score(is_rare[judged], scores[judged])
                for name, scores in found.items()
            }


def section(data: Path) -> str:
    results = pd.DataFrame(
        t for name in ("cora", "citeseer") for t in trials(data / "graphs" / name)
    )
    chance = results.pop("chance").groupby(results["row"]).mean()
    by_row = results.groupby("row", sort=False)
    table = by_row.mean()

    def losses(ours: str, rivals: list[str]) -> str:
        best = table[rivals].idxmax(axis=1)
        gaps = table[rivals].max(axis=1) - table[ours]
        lost = [f"{row} (to {best[row]}, by {gap:.3f})" for row, gap in gaps.items() if gap > 0]
        return "; ".join(lost) or "no row"

    embeddings = ["DeepWalk", "node2vec"]
    rivals = [*embeddings, "gradient boosting"]
    verdicts = "\n".join(standing(results, WITH_WORDS, rival, rows="draws") for rival in rivals)
    return f"""\
## SPARC on citation graphs

The task is to find the smallest class of each graph. The figure is the average precision over the
unlabelled nodes, as a mean of {REPEATS} draws of the labels (standard errors up to
{by_row.sem().max().max():.2f}). SPARC gets the edges and each paper's words, or the edges only.
DeepWalk and node2vec (q = 0.5) get the edges, and a logistic regression on their vectors of length
1. Gradient boosting gets the words and node2vec's vectors. Those three weigh the classes alike,
and where only rare nodes are labelled they take all others for normal. All else is at its default.
SPARC's defaults were chosen on other classes of these graphs, and on the logs of the next section.

{markdown(with_mean(table.assign(chance=chance)), "Graph, labels")}

SPARC, by the mean paired difference over all draws:

{verdicts}

It loses on {losses(WITH_WORDS, rivals)}. With the edges only, as the embeddings
have, it loses on {losses(EDGES_ONLY, embeddings)}.
"""
