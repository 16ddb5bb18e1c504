"""Measurements of a partition's models and scores. None changes what it looks at."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.utils import floatToGoString
from river.drift import ADWIN

from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.scoring.models import Models
from hyperwatch_models.stream.propagation import Hypergraph

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 600
REMINDER_SECONDS = 86_400
DRIFT_BLOCK = 250
RESIDUAL_SAMPLE = 256


def survey(pipeline: Pipeline) -> dict[str, float]:
    """Return `Pipeline.stats` and more. Call it in the thread that drives the pipeline."""
    scorers = pipeline.models.scorers if isinstance(pipeline.models, Models) else {}
    graphs = [graph for each in scorers.values() if (graph := each.hypergraph)]
    # Every partition knows every verdict, so each counts only those on its own episodes.
    judged = Counter(
        label.anomalous
        for name, label in pipeline.models.labels.items()
        if name.startswith(f"{pipeline.source}:") and name.endswith("/episode")
    )
    return pipeline.stats() | {
        "hypergraph_vertices": sum(int(np.count_nonzero(g.vertex_weights)) for g in graphs),
        "hypergraph_edges": sum(int(np.count_nonzero(g.sums[:, 2] > 1e-9)) for g in graphs),
        "propagation_residual": max(map(residual, graphs), default=0),
        "episodes_judged_anomalous": judged[True],
        "episodes_judged_normal": judged[False],
    }


def residual(graph: Hypergraph) -> float:
    """Return how far one more update would move a vertex's scores, averaged over a sample."""
    used = np.flatnonzero(graph.vertex_weights)
    return float(graph.residual(used[:: len(used) // RESIDUAL_SAMPLE + 1]).mean())


class SlowWarmUps:
    """Names the models that stay in warm-up: a sparse kind of event can go unscored for weeks."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}

    def tell(self, pipeline: Pipeline, now: float) -> None:
        for kind, (seen, needed) in pipeline.models.warming_up().items():
            if now >= self._due.setdefault(kind, now + PATIENCE_SECONDS):
                self._due[kind] = now + REMINDER_SECONDS
                log.warning(
                    "%s: the model%s scores nothing yet: it has %d of the %d events that it needs",
                    pipeline.source,
                    f" of {kind!r}" if kind else "",
                    seen,
                    needed,
                )


class ScoreDrift:
    """River's ADWIN over the median score of each block of events, which a few outliers leave."""

    def __init__(self) -> None:
        self._detector = ADWIN(clock=4)
        self._rest: NDArray[np.float64] = np.empty(0)

    def changes(self, scores: NDArray[np.float64]) -> int:
        """Take in the next scores, and return how often their level has changed."""
        scores = np.concatenate([self._rest, scores])
        whole = len(scores) - len(scores) % DRIFT_BLOCK
        self._rest, found = scores[whole:].copy(), 0
        for median in np.median(scores[:whole].reshape(-1, DRIFT_BLOCK), axis=1).tolist():
            self._detector.update(median)
            found += self._detector.drift_detected
        return found


class BulkHistogram:
    """A histogram that takes arrays: prometheus_client's costs a microsecond for each value."""

    def __init__(self, name: str, text: str, bounds: Sequence[float]) -> None:
        self._name, self._text, self._bounds = f"hyperwatch_{name}", text, np.array(bounds)
        self._totals = np.zeros(len(bounds) + 1, np.int64), 0.0

    def observe(self, values: NDArray[np.float64]) -> None:
        counts, total = self._totals
        new = np.bincount(np.searchsorted(self._bounds, values), minlength=len(counts))
        self._totals = counts + new, total + float(values.sum())  # At once, for the scraper.

    def family(self) -> HistogramMetricFamily:
        counts, total = self._totals
        bounds = map(floatToGoString, [*self._bounds, np.inf])
        buckets = list(zip(bounds, counts.cumsum().tolist(), strict=True))
        return HistogramMetricFamily(self._name, self._text, buckets, total)
