"""The sparse hypergraph and its solver, against dense algebra."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from hyperwatch_models.hypergraph import solver
from hyperwatch_models.hypergraph.core import Hypergraph, Vertices
from hyperwatch_models.hypergraph.solver import (
    MIN_EDGE_WEIGHT,
    MIN_VERTEX_WEIGHT,
    Mapping,
    fill,
    learn_edge_weights,
    learn_vertex_weights,
    propagate,
)

N = 30


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def graph(random):
    return Vertices(random.normal(size=(N, 3))).hypergraph(4)


@pytest.fixture
def weighted(graph, random):
    return Hypergraph(graph.incidence, random.uniform(0, 2, N), random.uniform(0.1, 2, N))


@pytest.fixture
def targets(random):
    return random.choice([-1.0, 0.0, 1.0], size=(N, 2))


def dense(graph):
    return graph.laplacian(np.eye(graph.incidence.shape[0]))


def from_edges(edges, size):
    incidence = np.array([[v in edge for edge in edges] for v in range(size)], dtype=float)
    return Hypergraph.unweighted(sparse.csr_array(incidence))


@pytest.mark.parametrize("columns", [2, 15])
@pytest.mark.parametrize("soft", [True, False])
def test_a_hyperedge_holds_its_vertex_and_the_nearest_others(random, soft, columns):
    vertices = Vertices(random.normal(size=(N, columns)))
    expected = np.eye(N)
    for edge, distances in enumerate(cdist(vertices.points, vertices.points)):
        near = np.argsort(distances)[1:5]
        heat = np.exp(-((distances[near] / distances[near].mean()) ** 2))
        expected[near, edge] = heat if soft else 1
    assert_allclose(vertices.hypergraph(4, soft).incidence.toarray(), expected)


def test_the_laplacian_is_the_published_one(graph):
    H = graph.incidence.toarray()
    scaled = H / np.sqrt(H.sum(axis=1))[:, None]
    L = dense(graph)
    assert_allclose(L, np.eye(N) - scaled / H.sum(axis=0) @ scaled.T, atol=1e-12)
    spectrum = np.linalg.eigvalsh(L)
    assert -1e-12 < spectrum[0] <= spectrum[-1] < 1 + 1e-12


def test_vertex_weights_give_the_published_laplacian(graph, random):
    H, u = graph.incidence.toarray(), random.uniform(0.1, 2, N)
    scaled, U = H / np.sqrt(H.sum(axis=1))[:, None], np.diag(u)
    expected = U - U @ (scaled / (u @ H) @ scaled.T) @ U
    assert_allclose(dense(graph.with_vertex_weights(u)), expected, atol=1e-12)


def test_any_weights_leave_it_symmetric_and_positive_with_the_same_null_vector(weighted):
    L = dense(weighted)
    assert_allclose(L, L.T, atol=1e-12)
    assert np.linalg.eigvalsh(L)[0] > -1e-12
    assert_allclose(L @ weighted.root_degrees, 0, atol=1e-12)
    assert_allclose(weighted.laplacian_diagonal(), np.diag(L))


def test_the_quadratic_form_is_a_sum_over_pairs_hyperedges_or_vertices(weighted, targets):
    H, w, u = weighted.incidence.toarray(), weighted.edge_weights, weighted.vertex_weights
    levels = targets / np.sqrt(H.sum(axis=1))[:, None]
    gaps, members = cdist(levels, levels, "sqeuclidean"), u[:, None] * H
    pairs = sum(w[e] * m @ gaps @ m / m.sum() for e, m in enumerate(members.T)) / 2
    assert np.trace(targets.T @ dense(weighted) @ targets) == pytest.approx(pairs)
    assert w @ weighted.edge_roughness(targets) == pytest.approx(pairs)
    assert u @ weighted.vertex_roughness(targets) == pytest.approx(pairs)


def test_hyperedges_of_two_give_half_the_graph_laplacian():
    edges = [(0, 1), (1, 2), (2, 0), (2, 3)]
    adjacency = np.zeros((4, 4))
    for a, b in edges:
        adjacency[a, b] = adjacency[b, a] = 1
    expected = sparse.csgraph.laplacian(adjacency, normed=True) / 2
    assert_allclose(dense(from_edges(edges, 4)), expected, atol=1e-12)


def test_a_path_of_three_has_its_known_spectrum_and_scores():
    path = from_edges([(0, 1), (1, 2)], 3)
    assert_allclose(np.linalg.eigvalsh(dense(path)), [0, 0.5, 1], atol=1e-12)
    scores = propagate(path, np.array([[1.0], [0], [0]]), np.ones(3), 1.0).scores
    assert_allclose(scores[:, 0], [0.708333, 0.176777, 0.041667], atol=1e-6)


@pytest.mark.parametrize("smoothing", [0, 1e-9, 1, 100])
def test_propagation_equals_the_direct_solve(weighted, targets, random, smoothing):
    weights = random.uniform(0.01, 5, N)
    system = smoothing * dense(weighted) + np.diag(weights)
    scores = propagate(weighted, targets, weights, smoothing).scores
    assert_allclose(scores, np.linalg.solve(system, weights[:, None] * targets), atol=1e-8)
    assert np.allclose(scores, targets, atol=1e-6) == (smoothing < 1)


def test_propagation_warns_when_it_runs_out_of_steps(graph, targets, monkeypatch):
    monkeypatch.setattr(solver, "MAX_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="Lower `smoothing`"):
        propagate(graph, targets, np.ones(N), 100)


def test_pooling_equal_rows_keeps_the_least_squares_solution(random):
    rows = random.integers(3, size=(N, 2)).astype(float)
    targets, weights = random.normal(size=(N, 1)), random.uniform(size=N)
    vertices = Vertices(rows)
    means, totals = vertices.pool(targets, weights)
    pooled = Ridge().fit(vertices.points, means, totals)
    assert len(totals) == 9
    assert_allclose(pooled.coef_, Ridge().fit(vertices.scale(rows), targets, weights).coef_)


def mapping(random, targets):
    features = np.column_stack([random.normal(size=(N, 4)), np.ones(N)])
    return Mapping(features, targets, random.integers(3, size=N).astype(float))


def test_a_mapping_without_smoothing_is_ridge_regression(graph, targets, random):
    problem = mapping(random, targets)
    ridge = Ridge(alpha=2).fit(problem.features[:, :-1], targets, problem.weights)
    expected = np.vstack([ridge.coef_.T, ridge.intercept_])
    assert_allclose(problem.solve(graph, 0, 2).coefficients, expected)


@pytest.mark.parametrize(("penalty", "power"), [("l2", 2), ("l21", 1)])
def test_no_step_away_from_a_mapping_lowers_its_objective(
    weighted, targets, random, penalty, power
):
    problem, L = mapping(random, targets), dense(weighted)

    def objective(M):
        F = problem.features @ M
        size = np.sum(np.linalg.norm(M[:-1], axis=1) ** power)
        return 3 * np.trace(F.T @ L @ F) + problem.weights @ ((F - targets) ** 2).sum(1) + 8 * size

    best = problem.solve(weighted, 3, 8, penalty).coefficients
    for step, sign in itertools.product(np.eye(10).reshape(10, 5, 2), (1e-3, -1e-3)):
        assert objective(best + sign * step) > objective(best)


def test_the_l21_penalty_drops_useless_features(graph, random):
    problem = mapping(random, np.zeros((N, 2)))
    problem = Mapping(problem.features, problem.features[:, [0, 0]], np.ones(N))
    norms = np.linalg.norm(problem.solve(graph, 0, 20, "l21").coefficients[:-1], axis=1)
    assert norms[0] > 0.5
    assert norms[1:].max() < 1e-5


def test_filling_is_the_constrained_minimum(random):
    offsets, slopes = random.normal(size=8), random.uniform(0.5, 2, 8)
    found = optimize.minimize(
        lambda x: offsets @ x + (x**2 / slopes).sum() / 2,
        np.full(8, 0.25),
        bounds=[(0, None)] * 8,
        constraints={"type": "eq", "fun": lambda x: x.sum() - 2},
        tol=1e-12,
    )
    filled = fill(offsets, slopes, 2)
    assert (filled == 0).any()
    assert_allclose(filled, found.x, atol=1e-5)


@pytest.mark.parametrize("inductive", [False, True])
def test_learning_hyperedge_weights_lowers_the_objective(graph, targets, random, inductive):
    problem = mapping(random, targets)

    def solve(g):
        return problem.solve(g, 2, 1) if inductive else propagate(g, targets, np.ones(N), 2)

    learned = learn_edge_weights(graph, solve, 2, 0.3, 10)
    assert len(learned.objective) > 2
    assert (np.diff(learned.objective) < 0).all()
    assert learned.graph.edge_weights.mean() == pytest.approx(1)
    assert learned.graph.edge_weights.min() == MIN_EDGE_WEIGHT

    first = learn_edge_weights(graph, solve, 2, 0.3, 1).graph.edge_weights
    smoothest_first = np.argsort(graph.edge_roughness(solve(graph).scores))
    assert (np.diff(first[smoothest_first]) <= 0).all()
    assert_allclose(learn_edge_weights(graph, solve, 2, 1e9, 10).graph.edge_weights, 1)


@pytest.mark.parametrize("penalty", [0.01, 1])
def test_learning_vertex_weights_lowers_the_objective(graph, targets, random, penalty):
    start, trust = random.uniform(0.1, 1, N), random.uniform(1, 3, N)
    learned = learn_vertex_weights(graph.with_vertex_weights(start), targets, trust, 2, penalty, 10)
    u, F = learned.graph.vertex_weights, learned.scores
    assert len(learned.objective) > 2
    assert (np.diff(learned.objective) < 0).all()
    assert u.sum() == pytest.approx(start.sum())
    assert u.min() >= MIN_VERTEX_WEIGHT
    assert learned.objective[-1] == pytest.approx(
        2 * np.trace(F.T @ dense(learned.graph) @ F)
        + (trust * u**2) @ ((F - targets) ** 2).sum(axis=1)
        + penalty * ((u - start) ** 2).sum()
    )


def test_a_step_of_the_vertex_weights_is_exact(graph, targets, random):
    start, trust = random.uniform(0.5, 1, N), random.uniform(1, 3, N)
    graph = graph.with_vertex_weights(start)
    F = learn_vertex_weights(graph, targets, trust, 2, 5, 0).scores
    u = learn_vertex_weights(graph, targets, trust, 2, 5, 1).graph.vertex_weights
    errors = trust * ((F - targets) ** 2).sum(axis=1)
    gradient = 2 * graph.vertex_roughness(F) + 2 * errors * u + 2 * 5 * (u - start)
    assert_allclose(gradient, gradient[0])


def test_unit_vertex_weights_give_plain_propagation(graph, targets):
    unit = learn_vertex_weights(graph, targets, np.ones(N), 2, 1, 0)
    assert_allclose(unit.scores, np.linalg.solve(2 * dense(graph) + np.eye(N), targets), atol=1e-8)
