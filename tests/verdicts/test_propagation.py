"""The incremental scores of the hypergraph of excursions, against its direct solve."""

import numpy as np
import pytest

from hyperwatch.engine.precedents.graph import CAPACITY, Graph, GraphState, Vertex
from hyperwatch.engine.types import Signature
from hyperwatch_models.excursions import Influence, enter, propagate


def direct(incidence, weights, targets):
    """Return the hyperedges' means at the objective's minimum, from its normal equations."""
    members = np.zeros((len(weights), incidence.max() + 1))
    np.put_along_axis(members, incidence, 1, axis=1)
    means = (members * weights[:, None]).T / (weights @ members)[:, None]
    form = np.zeros((len(weights), len(weights)))
    for edge, own in enumerate(members.T):
        spread = np.eye(len(weights)) - means[edge]
        form += spread.T @ (spread * (own * weights)[:, None]) / incidence.shape[1]
    return means @ np.linalg.solve(form + np.diag(weights), weights[:, None] * targets)


def random_graph(seed, vertices=120, cells=(1, 4, 9, 40)):
    random = np.random.default_rng(seed)
    names = np.column_stack(
        [100 * k + random.integers(n, size=vertices) for k, n in enumerate(cells)]
    )
    incidence = np.unique(names, return_inverse=True)[1].reshape(names.shape)
    targets = np.eye(3)[random.choice(3, vertices, p=[0.1, 0.1, 0.8])][:, :2]
    return incidence, random.lognormal(-1, 2, vertices), targets


@pytest.mark.parametrize("seed", range(3))
def test_sweeps_reach_the_direct_solve_from_nothing_and_from_other_verdicts(seed):
    incidence, weights, targets = random_graph(seed)
    sums = np.zeros((incidence.max() + 1, 3))
    for verdicts in targets, targets[::-1], 0 * targets:
        sums = propagate(incidence, weights, verdicts, sums)
        expected = direct(incidence, weights, verdicts)
        np.testing.assert_allclose(sums[:, :2] / sums[:, 2:], expected, atol=2e-4)


def test_a_new_vertex_lies_halfway_to_its_hyperedges_means():
    before = np.array([[1.0, 0.5, 4.0], [0.0, 0.0, 0.0], [3.0, 0.0, 5.0]])
    after = enter(before, 0.7)
    scores = (after - before)[0, :2] / 0.7
    np.testing.assert_allclose(scores, (after[:, :2] / after[:, 2:]).mean(axis=0) / 2)


def signatures(random, count):
    for step in range(count):
        entity, tag = f"M{random.integers(5)}", f"tag{random.integers(6)}"
        size, score = random.lognormal(2, 1), random.normal(-4, 1.5)
        yield Signature(entity, tag, "up", "step", size, size, score, 400.0 * step)


@pytest.mark.parametrize("seed", range(3))
def test_live_scores_stay_near_the_direct_solve_between_refreshes(seed):
    random, graph, labelled = np.random.default_rng(seed), Graph(GraphState(), Influence()), []
    for step, signature in enumerate(signatures(random, 250)):
        graph.remember(signature, 0, False)
        if step < 150 and step % 15 == 0:
            labelled.append(Vertex(graph.hyperedges(signature), 4.0, bool(step % 2)))
            graph.state.is_stale = True
        if graph.state.is_stale:
            graph.refresh(labelled, lambda _: False)
    others = graph.state.excursions.values()
    vertices = labelled + [Vertex(graph.hyperedges(each), graph.weight(each)) for each in others]
    names, incidence = np.unique([each.hyperedges for each in vertices], return_inverse=True)
    targets = np.array([(each.anomalous is True, each.anomalous is False) for each in vertices])
    weights = np.array([each.weight for each in vertices])
    expected = direct(incidence.reshape(len(vertices), -1), weights, targets)
    live = np.array([graph.state.sums[name] for name in names])
    errors = np.abs(live[:, :2] / live[:, 2:] - expected)
    assert errors.max() < 0.05
    assert errors.mean() < 0.005
    assert expected.max() > 0.5


def test_ever_new_excursions_leave_it_bounded():
    graph, sizes = Graph(GraphState(), Influence()), []
    for step in range(3 * CAPACITY):
        signature = Signature(f"M{step}", "x", "up", "step", 1.0, 1.0, -3.0, 1e4 * step)
        graph.remember(signature, 0, False)
        if graph.state.is_stale:
            graph.refresh([Vertex(graph.hyperedges(signature), 4.0, True)], lambda _: False)
            sizes.append(tuple(map(len, (graph.state.sums, graph.state.latest))))
    assert sizes[-1] == sizes[-8]
    assert len(graph.state.excursions) == CAPACITY
