"""The kernels behind DeepWalk, node2vec and SPARC, against plain references."""

import copy

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from hyperwatch_models.graphs.skip_gram import SkipGram, descend, noise_table
from hyperwatch_models.graphs.towers import Towers
from hyperwatch_models.graphs.walks import END, Walker


def random_graph(nodes=7, directed=False):
    random = np.random.default_rng(3)
    weights = random.integers(1, 6, (nodes, nodes)) * (random.random((nodes, nodes)) < 0.35)
    weights += np.roll(np.eye(nodes, dtype=int), 1, axis=1)
    return (weights if directed else weights + weights.T).astype(float)


def walks_on(weights, each, length, random=None, **bias):
    starts = np.repeat(np.arange(weights.shape[0]), each)
    walker = Walker(sparse.csr_array(weights), length, **bias)
    return walker.walk(starts, random or np.random.default_rng(0))


@pytest.mark.parametrize("bias", [{}, {"p": 3, "q": 0.4}])
def test_every_step_is_an_edge_and_a_dead_end_stops_the_walk(bias):
    weights = random_graph(directed=True)
    weights[4] = 0
    walks = walks_on(weights, 50, 12, **bias)
    here, there = walks[:, :-1], walks[:, 1:]
    assert (weights[here[there != END], there[there != END]] > 0).all()
    assert ((there == END) == np.isin(here, [4, END])).all()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (1, 2), (1e9, 1e-9), (1e-9, 1), (1e9, 1e9)]
)
def test_steps_are_as_frequent_as_the_papers_weights_say(directed, p, q):
    weights = random_graph(directed=directed)
    counts = np.zeros((7, 7, 7))
    np.add.at(counts, tuple(walks_on(weights, 30_000, 3, p=p, q=q).T), 1)
    first = weights / weights.sum(axis=1, keepdims=True)
    for t, v in zip(*np.nonzero(weights), strict=True):
        second = weights[v] / np.where(np.arange(7) == t, p, np.where(weights[t] > 0, 1, q))
        expected = 30_000 * first[t, v] * second / second.sum()
        assert (abs(counts[t, v] - expected) <= 4.5 * np.sqrt(expected) + 0.01).all()


def test_long_walks_visit_nodes_in_proportion_to_degree():
    edges = (random_graph(12) > 0).astype(float)
    visits = np.bincount(walks_on(edges, 1, 30_000).ravel())
    np.testing.assert_allclose(visits / visits.sum(), edges.sum(axis=1) / edges.sum(), rtol=0.04)


def test_a_hub_costs_no_more_draws_than_any_node():
    def draws_a_step(leaves):
        star = sparse.lil_array((leaves + 1, leaves + 1))
        star[0, 1:] = 1
        random, fresh = np.random.default_rng(0), np.random.default_rng(0)
        walker = Walker(sparse.csr_array(star + star.T), 21, p=100, q=4)
        walker.walk(np.arange(100), random)
        (used,) = np.flatnonzero(fresh.random(100_000) == random.random())
        return used / 2000

    assert draws_a_step(20_000) < 1.2 * draws_a_step(100) < 7


def test_blocks_hold_the_same_walks_as_one_call():
    walker, starts = Walker(sparse.csr_array(random_graph()), 100_000), np.arange(7)
    blocks = list(walker.blocks(starts, np.random.default_rng(0)))
    assert len(blocks) > 1
    assert np.array_equal(np.vstack(blocks), walker.walk(starts, np.random.default_rng(0)))


def test_noise_follows_visits_to_the_power_of_three_quarters():
    visits = np.array([1.0, 16, 81, 1, 256])
    table = noise_table(visits)
    expected = len(table) * np.array([1, 8, 27, 1, 64]) / 101
    np.testing.assert_allclose(np.bincount(table), expected, atol=1)


def plain_skip_gram(vectors, contexts, walks, chosen, noise, window, negatives, rate, random):
    losses = np.zeros(len(vectors))
    for walk in ([node for node in walk if node != END] for walk in walks):
        for at, node in enumerate(walk):
            reach = 1 + int(random.random() * window)
            near = walk[max(at - reach, 0) : at] + walk[at + 1 : at + reach + 1]
            far = noise[
                (random.random(max(len(near), negatives) if near else 0) * len(noise)).astype(int)
            ]
            terms = [(c, 1, 1) for c in near] + [
                (n, 0, negatives * len(near) / len(far)) for n in far
            ]
            before = vectors[node].copy()
            for other, target, weight in terms:
                p = expit(before @ contexts[other])
                losses[node] -= weight * np.log(p if target else 1 - p)
                slope = chosen[node] * rate * weight * (target - p)
                vectors[node] += slope * contexts[other]
                contexts[other] += slope * before
    return losses


def test_skip_gram_equals_a_plain_loop():
    random = np.random.default_rng(0)
    vectors, contexts = random.normal(0, 0.4, (2, 6, 9)).astype(np.float32)
    walks = np.array([[0, 1, 2, 1, 3, 4, 0], [5, END, END, END, END, END, END], [3, 2] + [END] * 5])
    rest = walks, np.arange(6) != 2, np.array([0, 1, 1, 3, 4, 5]), 3, 2, 0.1
    plain = vectors.astype(float), contexts.astype(float)
    expected = plain_skip_gram(*plain, *rest, np.random.default_rng(1))
    losses, unchosen = np.zeros(6), vectors[2].copy()
    descend(vectors, contexts, *rest, np.random.default_rng(1), losses, np.zeros(6))
    np.testing.assert_allclose([vectors, contexts], plain, atol=1e-5)
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    assert np.array_equal(vectors[2], unchosen)


def slopes(loss, array, step):
    """Central differences of `loss()` in each entry of an array that it reads."""
    found = np.zeros(array.shape)
    for at in np.ndindex(array.shape):
        kept = array[at]
        array[at] = kept + step
        above = loss()
        array[at] = kept - step
        found[at] = (above - loss()) / (2 * step)
        array[at] = kept
    return found


def test_a_skip_gram_step_follows_the_gradient():
    start = np.random.default_rng(0).normal(0, 0.5, (2, 3, 4))
    f, g = start

    def loss():  # Node 0 sees node 1, and three times the noise node 2.
        return -np.log(expit(f[0] @ g[1])) - 3 * np.log(expit(-f[0] @ g[2]))

    moved, rate = start.astype(np.float32), 1e-3
    rest = np.array([[0, 1]]), np.arange(3) == 0, np.array([2]), 1, 3, rate
    descend(*moved, *rest, np.random.default_rng(0), np.zeros(3), np.zeros(3))
    np.testing.assert_allclose((start - moved) / rate, slopes(loss, start, 1e-5), atol=3e-3)


def test_training_lowers_the_loss_from_that_of_a_guess():
    cliques = sparse.csr_array(sparse.block_diag([1 - np.eye(5)] * 8))
    model = SkipGram(Walker(cliques, 10), 8, 3, 5, np.random.default_rng(0))
    model.train(np.arange(40), 0.0)
    np.testing.assert_allclose(model.take_losses(), np.log(2))
    model.train(np.tile(np.arange(40), 20), 0.025)
    assert model.take_losses().max() < 0.45


@pytest.mark.parametrize("target", [0.0, 1.0])
def test_a_classifier_step_follows_the_gradient(target):
    random = np.random.default_rng(0)
    attributes = sparse.csr_array([[0, 1.0, 0], [0.5, 0, -1.0]])
    vectors, towers = random.normal(size=(2, 4)).astype(np.float32), Towers(3, 4, random)
    for weights in vars(towers).values():
        weights += random.normal(0, 0.4, weights.shape)
    moved, moved_vectors, rate = copy.deepcopy(towers), vectors.copy(), 0.1
    moved.train(attributes, moved_vectors, np.array([1]), np.array([target]), rate)
    exact = vectors.astype(float)

    def loss():
        return np.logaddexp(0, (1 - 2 * target) * towers.log_odds(attributes, exact)[1])

    pairs = [*zip(vars(towers).values(), vars(moved).values(), strict=True), (exact, moved_vectors)]
    for before, after in pairs:
        assert (before != after).any()
        np.testing.assert_allclose((before - after) / rate, slopes(loss, before, 1e-6), atol=1e-5)
