"""The supervised learners' common part: one table, solved for any targets and row costs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hyperwatch_models.hypergraph.core import Hypergraph, Neighbours, Vertices
from hyperwatch_models.hypergraph.solver import Mapping, Solution, learn_edge_weights, propagate
from hyperwatch_models.hypergraph.space import FeatureMap, Scaler
from hyperwatch_models.validation import (
    UNLABELLED,
    Codes,
    Floats,
    Seed,
    check_choice,
    check_counts,
    check_positive,
)

MAX_FEATURES = 5_000
# A share of the largest score. Below it, the solver's own error would decide the class.
FAINT = 1e-7
# A least-squares score f on targets of ±1 estimates the probability (1 + f) / 2. The logistic
# function of SHARPNESS · f follows that line, and unlike clipping it keeps the order of the rows.
SHARPNESS = 3.0


@dataclass(frozen=True)
class Settings:
    """The parameters that the learners share; `HypergraphClassifier` describes them."""

    n_neighbors: int
    smoothing: float
    weight_penalty: float
    n_rounds: int
    alpha: float
    penalty: str = "l2"
    soft: bool = True

    def __post_init__(self) -> None:
        check_counts(self, n_neighbors=1, n_rounds=0)
        check_positive(self, "weight_penalty", "alpha")
        check_positive(self, "smoothing", zero=True)
        check_choice(self, "penalty", "l2", "l21")

    @classmethod
    def of(cls, parameters: dict[str, Any]) -> "Settings":
        """Pick the settings out of an estimator's parameters."""
        return cls(**{k: v for k, v in parameters.items() if k in cls.__dataclass_fields__})


class Inductive:
    """Learns a mapping from features to scores. The hypergraph keeps it smooth.

    Building it reads no label, so one serves every fold and candidate of a search.
    """

    def __init__(self, rows: Floats, n_components: int, random_state: Seed) -> None:
        self.n_components = n_components
        check_counts(self, n_components=0)
        if rows.shape[1] + n_components > MAX_FEATURES:
            raise ValueError(
                f"The table is too large for a mapping, a dense method: columns and n_components "
                f"add up to {rows.shape[1] + n_components:,} and the limit is {MAX_FEATURES:,}."
            )
        self.vertices = Vertices(rows)
        self.expand = FeatureMap(self.vertices.points, n_components, random_state)
        self.features = self.expand(self.vertices.points)
        self._graphs: dict[tuple[int, bool], Hypergraph] = {}

    def solve(self, targets: Floats, costs: Floats, settings: Settings) -> Solution:
        """Fit `targets` (rows by columns). A row of cost 0 is unlabelled."""
        shape = settings.n_neighbors, settings.soft
        if shape not in self._graphs:
            self._graphs[shape] = self.vertices.hypergraph(*shape)
        mapping = Mapping(self.features, *self.vertices.pool(targets, costs))
        # The roughness sums over every vertex and the misfit over labelled rows only. Without
        # this, adding unlabelled rows would drown the labels.
        smoothing = settings.smoothing * float(costs.sum()) / len(self.features)
        return learn_edge_weights(
            self._graphs[shape],
            lambda graph: mapping.solve(graph, smoothing, settings.alpha, settings.penalty),
            smoothing,
            settings.weight_penalty,
            settings.n_rounds,
        )

    def separate(self, codes: Codes, positive: int, cost: float, settings: Settings) -> Solution:
        """Score class `positive` above 0 and the rest below, when missing it costs `cost`."""
        return self.solve(*signed_costs(codes, positive, cost), settings)

    def row_scores(self, solution: Solution, rows: Codes) -> Floats:
        """The first column of scores, for these rows of the table."""
        scores: Floats = solution.scores[self.vertices.of_row[rows], 0]
        return scores

    def scorer(self, coefficients: Floats) -> "MappedScores":
        return MappedScores(self.vertices.scale, self.expand, coefficients)


@dataclass(frozen=True)
class MappedScores:
    """Scores any rows by a learned mapping. It keeps neither the table nor the hypergraph."""

    scale: Scaler
    expand: FeatureMap
    coefficients: Floats

    def __call__(self, rows: Floats) -> Floats:
        scores: Floats = self.expand(self.scale(rows)) @ self.coefficients
        return scores


@dataclass(frozen=True)
class InterpolatedScores:
    """Scores any rows from the scores of their nearest vertices."""

    vertices: Vertices
    scores: Floats
    n_neighbors: int

    def __call__(self, rows: Floats) -> Floats:
        return self.vertices.interpolate(self.scores, rows, self.n_neighbors)


def transduce(
    vertices: Vertices, targets: Floats, weights: Floats, settings: Settings
) -> tuple[Solution, Floats]:
    """Propagate `targets`; return the solution and its scores with the gaps filled.

    A vertex that no label reaches takes the scores of the nearest vertex that one does.
    """
    pooled = vertices.pool(targets, weights)
    solution = learn_edge_weights(
        vertices.hypergraph(settings.n_neighbors, settings.soft),
        lambda graph: propagate(graph, *pooled, settings.smoothing),
        settings.smoothing,
        settings.weight_penalty,
        settings.n_rounds,
    )
    scores = solution.scores.copy()
    strength = np.abs(scores).sum(axis=1)
    faint = strength < FAINT * strength.max()
    if faint.any():
        _, nearest = Neighbours(vertices.points[~faint]).of(vertices.points[faint], 1)
        scores[faint] = scores[~faint][nearest[:, 0]]
    return solution, scores


def signed_costs(codes: Codes, positive: int, miss_cost: float) -> tuple[Floats, Floats]:
    """Targets of +1 for class `positive` and -1 for the rest, and each row's cost.

    The costs average 1 over the labelled rows, so that their ratio does not also change the weight
    of the other terms. Unlabelled rows have target and cost 0.
    """
    labelled, hits = codes != UNLABELLED, codes == positive
    costs = np.where(hits, miss_cost, 1.0) * labelled
    return (np.where(hits, 1.0, -1.0) * labelled)[:, None], costs / costs[labelled].mean()
