"""Incremental propagation beside a direct solve of its objective."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import spsolve

from hyperwatch import Detector
from hyperwatch_models.stream.propagation import FIDELITY, Hypergraph


def solve(graph):
    """Set the gradient to zero. Each hyperedge's mean is an unknown too, which keeps it sparse."""
    vertices = np.flatnonzero(graph.vertex_weights)
    u, partitions = graph.vertex_weights[vertices], graph.incidence.shape[1]
    edges, column = np.unique(graph.incidence[vertices].ravel(), return_inverse=True)
    row = np.repeat(np.arange(len(vertices)), partitions)
    ties = np.repeat(u / partitions, partitions)
    tie = sparse.csr_array((ties, (row, column)), shape=(len(vertices), len(edges)))
    own = sparse.diags_array(1 / (tie.sum(axis=1) + FIDELITY * u**2))
    pull = FIDELITY * u[:, None] ** 2 * graph.targets[vertices]
    system = sparse.diags_array(tie.sum(axis=0)) - tie.T @ own @ tie
    means = spsolve(system.tocsc(), tie.T @ own @ pull)
    return vertices, own @ (tie @ means + pull)


def objective(graph, scores):
    u = graph.vertex_weights
    total = FIDELITY * (u[:, None] ** 2 * (scores - graph.targets) ** 2).sum()
    weight = 1 / graph.incidence.shape[1]
    for edges in graph.incidence.T:
        for edge in np.unique(edges[u > 0]):
            members = (edges == edge) & (u > 0)
            mean = np.average(scores[members], axis=0, weights=u[members])
            total += weight * (u[members, None] * (scores[members] - mean) ** 2).sum()
    return total


def drained(graph):
    graph = copy.deepcopy(graph)
    for _ in range(5000):
        if graph.sweep(0) < 1e-8:
            return graph
    raise AssertionError("propagation does not converge")


def random_graph(seed):
    """Insert, evict, label, unlabel and repartition at random, with ties and lone vertices."""
    random = np.random.default_rng(seed)
    cells = np.array([1, 5, 5, 200])
    graph = Hypergraph.empty(60, 10, len(cells), max(cells))
    position = 0

    def some_cells(count):
        return random.integers(cells[:, None], size=(len(cells), count)).astype(np.uint16)

    for _ in range(60):
        count, example = int(random.integers(1, 30)), 60 + random.integers(10, size=1)
        graph.advance(
            position + np.arange(count),
            some_cells(count),
            random.uniform(0.1, 1, count).astype("f4"),
        )
        position += count
        match random.integers(5):
            case 0 | 1:
                graph.count(example, -1)
                graph.connect(example, some_cells(1))
                graph.vertex_weights[example] = 16
                graph.targets[example] = np.eye(2)[random.integers(2)]
                graph.count(example, 1)
            case 2:
                graph.count(example, -1)
                graph.vertex_weights[example] = graph.targets[example] = 0
            case 3:
                partitions = np.array([1, 3])
                graph.repartition(partitions, some_cells(70)[partitions])
    graph.advance(
        position + np.arange(100), some_cells(100), random.uniform(0.1, 1, 100).astype("f4")
    )
    return graph


@pytest.mark.parametrize("seed", range(8))
def test_drained_scores_match_the_direct_solve(seed):
    graph = drained(random_graph(seed))
    vertices, exact = solve(graph)
    assert exact.max() > 0.5
    np.testing.assert_allclose(graph.scores[vertices], exact, atol=1e-5, rtol=0)


def test_the_direct_solve_minimises_the_stated_objective():
    graph = random_graph(0)
    vertices, exact = solve(graph)
    best = np.zeros_like(graph.scores)
    best[vertices] = exact
    nudges = np.random.default_rng(0).normal(0, 1e-4, (10, *best.shape))
    assert all(objective(graph, best + nudge) > objective(graph, best) for nudge in nudges)


def test_running_sums_equal_a_recount():
    graph = random_graph(1)
    running = graph.sums.copy()
    graph.recount()
    np.testing.assert_allclose(running, graph.sums, atol=1e-9)


def test_the_residual_is_the_step_to_a_vertex_own_minimum_and_moves_nothing():
    graph = random_graph(2)
    before = graph.scores.copy()
    (step,) = graph.residual(np.array([7]))
    assert (graph.scores == before).all()

    def cost(own):
        return objective(graph, np.vstack([before[:7], own, before[8:]]))

    assert step == pytest.approx(np.abs(minimize(cost, before[7]).x - before[7]).max(), abs=1e-4)


def test_an_event_finds_the_mean_scores_of_the_hyperedges_that_it_joins():
    graph = random_graph(3)
    cells = (graph.incidence[5] % graph.cells)[:, None]
    members = (graph.incidence == graph.incidence[5]).T
    members[:, 1] = False  # The event takes this place.
    sums = members @ (graph.vertex_weights[:, None] * graph.scores)
    means = sums / (members @ graph.vertex_weights + 0.5)[:, None]
    expected = means.mean(axis=0)
    np.testing.assert_allclose(
        graph.advance(np.array([1]), cells, np.float32([0.5]))[0], expected, atol=1e-6
    )


def test_labels_travel_through_unlabelled_vertices():
    graph = Hypergraph.empty(4, 1, 2, 3)
    graph.connect(np.array([4]), np.zeros((2, 1), np.uint16))
    graph.vertex_weights[4], graph.targets[4] = 16, (1, 0)
    graph.recount()
    chain_and_stranger = np.array([[0, 1, 2], [1, 1, 2]], np.uint16)
    graph.advance(np.arange(3), chain_and_stranger, np.ones(3, np.float32))
    near, far, stranger = drained(graph).scores[:3, 0]
    assert near > far > 0.05
    assert stranger == 0


@pytest.fixture(scope="module", params=range(2))
def lived(request):
    """A whole detector's hypergraph at several moments between verdicts, refits and evictions."""
    random = np.random.default_rng(request.param)
    truth = random.random(9000) < 0.05
    values = random.normal(size=(9000, 4)) + 3 * truth[:, None] * random.choice([-1, 1], (9000, 1))
    events, detector = pd.DataFrame(values), Detector(seed=request.param, window=1000)
    graphs, labelled, start = [], [], 0
    while start < len(events):
        chunk = events[start : (start := start + int(random.integers(1, 300)))]
        score = detector.process(chunk).score
        if start > 1500 * (len(graphs) + 2):
            graphs.append(copy.deepcopy(detector._scorer._model.fit.window.graph))
        labelled.append(score.fillna(0).idxmax())
        detector.label(labelled[-1:], truth[labelled[-1:]])
        if random.random() < 0.1:
            detector.retract([random.choice(labelled)])
    return [(graph, *solve(graph)) for graph in graphs]


def test_a_detector_drains_to_the_direct_solve(lived):
    for graph, vertices, exact in lived:
        assert exact[vertices < graph.window].max(axis=0).min() > 0.05
        np.testing.assert_allclose(drained(graph).scores[vertices], exact, atol=1e-5, rtol=0)


def test_live_scores_stay_within_the_stated_bound(lived):
    for graph, vertices, exact in lived:
        error = np.abs(graph.scores[vertices] - exact)
        assert error.max() < 0.05
        assert error.mean() < 0.005
