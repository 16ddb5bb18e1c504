"""The one objective of the hypergraph learners, and its minimisation.

    smoothing · tr(FᵀLF)  +  Σ weight · ‖F - target‖²  +  penalties

The scores F are either free (`propagate`) or linear in some features (`Mapping`). The hyperedge or
vertex weights inside L are learned in turn with F. Every step is exact, so the objective never
rises.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from hyperwatch_models.hypergraph.core import Hypergraph
from hyperwatch_models.validation import Floats

RESIDUAL = 1e-10
MAX_STEPS = 5_000
# Weight learning stops once a round lowers the objective by less than this share.
SETTLED = 1e-4
# The roughest hyperedges are those that hold labels. Allowed to reach 0, they cut the labels off.
MIN_EDGE_WEIGHT = 0.5
MIN_VERTEX_WEIGHT = 1e-3
MAX_REWEIGHTINGS = 200


@dataclass(frozen=True)
class Solution:
    """Scores on the vertices of `graph`.

    `loss` is the objective without its first term and without the penalty on the graph's weights;
    `objective` is the whole of it after each round of weight learning.
    """

    graph: Hypergraph
    scores: Floats
    loss: float
    coefficients: Floats = field(default_factory=lambda: np.empty((0, 0)))
    objective: tuple[float, ...] = ()


def _misfit(scores: Floats, targets: Floats, weights: Floats) -> float:
    return float(weights @ np.square(scores - targets).sum(axis=1))


def propagate(graph: Hypergraph, targets: Floats, weights: Floats, smoothing: float) -> Solution:
    """Find free scores by conjugate gradients. Every vertex needs a weight above zero."""

    def multiply(column: Floats) -> Floats:
        return smoothing * graph.laplacian(column[:, None])[:, 0] + weights * column

    system = LinearOperator((len(weights), len(weights)), matvec=multiply, dtype=np.float64)
    jacobi = sparse.diags_array(1 / (smoothing * graph.laplacian_diagonal() + weights))
    scores = np.empty_like(targets)
    for column, target in enumerate(targets.T):
        scores[:, column], unfinished = cg(
            system, weights * target, rtol=RESIDUAL, maxiter=MAX_STEPS, M=jacobi
        )
        if unfinished:
            message = f"Propagation did not settle in {MAX_STEPS} steps. Lower `smoothing`."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Solution(graph, scores, _misfit(scores, targets, weights))


class Mapping:
    """Scores that are linear in `features`, whose last column is the constant."""

    def __init__(self, features: Floats, targets: Floats, weights: Floats) -> None:
        self.features, self.targets, self.weights = features, targets, weights
        weighted = features.T * weights
        self.gram, self.moments = weighted @ features, weighted @ targets

    def solve(
        self, graph: Hypergraph, smoothing: float, alpha: float, penalty: str = "l2"
    ) -> Solution:
        """Find the coefficients M under the penalty ``alpha·‖M‖²``, or ``alpha·‖M‖₂,₁`` for "l21".

        The second drops whole features, and is reached by reweighting the first. Neither
        penalises the constant.
        """
        system = self.gram + smoothing * (self.features.T @ graph.laplacian(self.features))

        def ridge(strengths: Floats) -> tuple[Floats, Floats]:
            penalised = system + np.diag(np.append(alpha * strengths, 0.0))
            solved = linalg.cho_solve(linalg.cho_factor(penalised), self.moments)
            return solved, np.linalg.norm(solved[:-1], axis=1)

        coefficients, norms = ridge(np.ones(len(system) - 1))
        if penalty == "l21":
            for _ in range(MAX_REWEIGHTINGS):
                before = norms
                coefficients, norms = ridge(0.5 / np.maximum(before, 1e-10))
                if np.allclose(norms, before, rtol=0, atol=1e-7):
                    break
        size = norms.sum() if penalty == "l21" else norms @ norms
        scores = self.features @ coefficients
        loss = _misfit(scores, self.targets, self.weights) + alpha * float(size)
        return Solution(graph, scores, loss, coefficients)


def fill(offsets: Floats, slopes: Floats, total: float) -> Floats:
    """Return ``max(0, (level - offsets) · slopes)`` at the level where it sums to `total`."""
    order = np.argsort(offsets)
    levels = (total + np.cumsum((offsets * slopes)[order])) / np.cumsum(slopes[order])
    filled: Floats = np.maximum(0.0, (levels.min() - offsets) * slopes)
    return filled


def _settled(objective: list[float]) -> bool:
    return len(objective) > 1 and objective[-2] - objective[-1] <= SETTLED * objective[-2]


def learn_edge_weights(
    graph: Hypergraph,
    solve: Callable[[Hypergraph], Solution],
    smoothing: float,
    weight_penalty: float,
    n_rounds: int,
) -> Solution:
    """Alternate between the scores and hyperedge weights that have a floor and average 1.

    The penalty is ``smoothing · μ‖w - 1‖²``, which differs from ``μ‖w‖²`` by a constant. μ is
    `weight_penalty` times the first solution's typical roughness, Σr²/Σr. Unlike the mean, that
    does not shrink as unlabelled rows are added.
    """
    solution = solve(graph)
    roughness = graph.edge_roughness(solution.scores)
    stiffness = weight_penalty * float(roughness @ roughness / (roughness.sum() or 1.0))
    objective = [solution.loss + smoothing * float(graph.edge_weights @ roughness)]
    while len(objective) <= n_rounds and stiffness > 0 and not _settled(objective):
        spare = (1 - MIN_EDGE_WEIGHT) * len(roughness)
        weights = MIN_EDGE_WEIGHT + fill(
            roughness / (2 * stiffness), np.ones(len(roughness)), spare
        )
        solution = solve(graph.with_edge_weights(weights))
        roughness = graph.edge_roughness(solution.scores)
        tension = weights @ roughness + stiffness * np.square(weights - 1).sum()
        objective.append(solution.loss + smoothing * float(tension))
    return replace(solution, objective=tuple(objective))


def learn_vertex_weights(
    graph: Hypergraph,
    targets: Floats,
    trust: Floats,
    smoothing: float,
    weight_penalty: float,
    n_rounds: int,
) -> Solution:
    """Alternate between the scores and vertex weights u, from those of `graph`, u⁰.

    A vertex is held to its target with weight ``trust · u²``. Left free, u would fall to 0, so its
    sum is fixed and ``weight_penalty · ‖u - u⁰‖²`` is added.
    """
    start = graph.vertex_weights
    objective: list[float] = []
    while True:
        weights = graph.vertex_weights
        solution = propagate(graph, targets, trust * weights**2, smoothing)
        roughness = smoothing * graph.vertex_roughness(solution.scores)
        tension = weights @ roughness + weight_penalty * np.square(weights - start).sum()
        objective.append(solution.loss + float(tension))
        if len(objective) > n_rounds or _settled(objective):
            return replace(solution, objective=tuple(objective))
        errors = trust * np.square(solution.scores - targets).sum(axis=1)
        slopes = 0.5 / (errors + weight_penalty)
        offsets = roughness - 2 * weight_penalty * start + MIN_VERTEX_WEIGHT / slopes
        spare = float(np.sum(start - MIN_VERTEX_WEIGHT))
        graph = graph.with_vertex_weights(MIN_VERTEX_WEIGHT + fill(offsets, slopes, spare))
