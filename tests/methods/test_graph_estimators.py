"""DeepWalk, Node2Vec and SPARC as their users meet them."""

import doctest
import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from hyperwatch_models import SPARC, DeepWalk, Node2Vec
from hyperwatch_models.graphs import embeddings, sparc
from tests.methods.checks import sklearn_checks

SMALL = {"n_components": 8, "n_walks": 10, "walk_length": 10, "window": 3, "random_state": 0}
EMBEDDINGS = [DeepWalk(**SMALL), Node2Vec(p=2, q=0.5, **SMALL)]
QUICK = SPARC(8, n_rounds=3, walk_length=5, window=2, random_state=0)

test_embeddings_pass_the_checks = sklearn_checks(
    *EMBEDDINGS, DeepWalk(affinity="precomputed", **SMALL)
)
test_sparc_passes_the_checks = sklearn_checks(
    QUICK,
    expected={
        "check_classifiers_classes": "The check uses -1 and texts as classes; here -1 marks an "
        "unlabelled row, and a text does not say which class is the anomaly."
    },
)


def communities(sizes, inside=8, outside=1.0, seed=0):
    """A graph in which each node has about so many edges in its community, and beyond it."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    chance = np.where(
        group == group[:, None], inside / np.array(sizes)[group], outside / len(group)
    )
    upper = np.triu(np.random.default_rng(seed).random(chance.shape) < chance, 1)
    return sparse.csr_array((upper | upper.T).astype(float)), group


def few_labels(is_rare, count=3):
    labels = np.full(len(is_rare), -1)
    labels[np.flatnonzero(is_rare)[:count]] = 1
    return labels


def table(seed=0):
    """Sorted by class, with a constant column, and noise in far larger units than the signal."""
    random, is_rare = np.random.default_rng(seed), np.arange(300) < 20
    rows = random.normal(size=(300, 4)) + 4 * np.outer(is_rare, [1, 1, 0, 0])
    return rows * [1e-3, 1e-3, 1e6, 0], is_rare


@pytest.mark.parametrize("module", [embeddings, sparc])
def test_the_examples_run(module):
    failed, tried = doctest.testmod(module)
    assert tried
    assert not failed


@pytest.mark.parametrize("model", [DeepWalk(random_state=0), Node2Vec(q=2, random_state=0)])
def test_two_cliques_joined_by_one_edge_separate(model):
    edges = sparse.block_diag([1 - np.eye(10)] * 2).tolil()
    edges[0, 10] = edges[10, 0] = 1
    vectors = normalize(model.fit_transform(edges))
    cosines = vectors @ vectors.T
    assert min(cosines[:10, :10].min(), cosines[10:, 10:].min()) > cosines[:10, 10:].max()


def test_node2vec_without_bias_is_deepwalk():
    graph, _ = communities([20, 20])
    plain = DeepWalk(**SMALL).fit_transform(graph)
    assert np.array_equal(Node2Vec(**SMALL).fit_transform(graph), plain)
    assert not np.allclose(Node2Vec(q=2, **SMALL).fit_transform(graph), plain)


@pytest.mark.parametrize("model", [*EMBEDDINGS, QUICK])
def test_a_seed_settles_the_result_in_any_form_of_the_matrix(model):
    graph, group = communities([10, 30])
    halves = sparse.coo_matrix(graph / 2)
    doubled = np.tile(halves.data, 2), (np.tile(halves.row, 2), np.tile(halves.col, 2))
    forms = graph, graph.toarray(), graph.astype(bool).tocsc(), sparse.coo_matrix(doubled)
    first, *others = (clone(model).fit(X, few_labels(group == 0)).embedding_ for X in forms)
    assert all(np.array_equal(first, other) for other in others)
    reseeded = clone(model).set_params(random_state=1).fit(graph, few_labels(group == 0))
    assert not np.allclose(reseeded.embedding_, first)


def test_known_rows_keep_their_vectors_and_new_ones_take_their_neighbours():
    edges = np.zeros((6, 6))
    edges[[0, 0, 0, 3], [1, 2, 3, 4]] = 1  # 1 and 2 are twins, and 5 is alone.
    model = DeepWalk(**SMALL).fit(edges + edges.T)
    vectors = model.embedding_
    assert np.array_equal(vectors[1], vectors[2])
    assert vectors[:5].all()
    assert not vectors[5].any()
    np.testing.assert_allclose(model.transform((edges + edges.T)[[4, 1, 5]]), vectors[[4, 1, 5]])
    new = model.transform([[3, 0, 0, 0, 1, 0]])
    np.testing.assert_allclose(new, [0.75 * vectors[0] + 0.25 * vectors[4]])


@pytest.mark.parametrize("model", [*EMBEDDINGS, QUICK])
@pytest.mark.parametrize("distinct", [1, 3])
def test_a_table_of_few_distinct_rows_is_enough(model, distinct):
    rows = np.tile(np.arange(distinct * 2.0).reshape(-1, 2), (20, 1))
    vectors = clone(model).fit(rows, [1] + [-1] * (len(rows) - 1)).embedding_
    assert np.isfinite(vectors).all()
    assert len(np.unique(vectors, axis=0)) == distinct


@pytest.mark.parametrize("on_graph", [True, False])
@pytest.mark.parametrize("name", ["deepwalk", "node2vec", "sparc"])
def test_a_grid_search_over_a_pipeline_finds_the_class(name, on_graph):
    graph, group = communities([30, 90])
    X, y = (graph, group == 0) if on_graph else table()
    model = clone({"deepwalk": EMBEDDINGS[0], "node2vec": EMBEDDINGS[1], "sparc": QUICK}[name])
    model.set_params(affinity="precomputed" if on_graph else "auto")
    steps = [model] if name == "sparc" else [model, LogisticRegression()]
    grid = {f"{name}__window": [2, 3]}
    search = GridSearchCV(make_pipeline(*steps), grid, scoring="roc_auc", cv=2, error_score="raise")
    assert search.fit(X, y.astype(int)).best_score_ > 0.9


@pytest.mark.parametrize("normals", [0, 10])
def test_sparc_recovers_a_planted_community(normals):
    graph, group = communities([20, 130, 150])
    labels = few_labels(group == 0)
    labels[20::28][:normals] = 0
    model = SPARC(32, random_state=0).fit(graph, labels)
    found, open_ = model.predict_proba(graph)[:, 1], labels == -1
    assert model.classes_.tolist() == [0, 1]
    assert average_precision_score(group[open_] == 0, found[open_]) > 0.95
    assert (model.predict(graph) == (group == 0)).mean() > 0.95
    assert model.score(graph, labels) > 0.9  # On the labelled nodes alone.
    assert model.pseudo_labelled_.sum() > 8
    assert (group[model.pseudo_labelled_] == 0).mean() > 0.9


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_sparc_finds_by_attributes_a_class_that_the_edges_hide(form):
    graph, _ = communities([300])
    random, is_rare = np.random.default_rng(0), np.arange(300) < 20
    words = random.random((300, 40)) < np.where(np.outer(is_rare, np.arange(40) < 8), 0.9, 0.1)
    labels, attributes = few_labels(is_rare, 5), form(words * 1000.0)
    model = SPARC(16, random_state=0).fit(graph, labels, attributes)
    found = model.decision_function(graph)
    blind = SPARC(16, random_state=0).fit(graph, labels).decision_function(graph)
    assert (
        roc_auc_score(is_rare[5:], found[5:]) > 0.95 > 0.75 > roc_auc_score(is_rare[5:], blind[5:])
    )
    np.testing.assert_allclose(model.decision_function(graph[:9], attributes[:9]), found[:9])


def test_sparc_scores_new_rows_of_a_raw_table_from_anomalies_alone():
    (rows, is_rare), (new, _) = table(), table(1)
    model = SPARC(16, random_state=0).fit(rows, few_labels(is_rare))
    assert roc_auc_score(is_rare, model.predict_proba(new)[:, 1]) > 0.98
    assert (model.predict(new) == is_rare).mean() > 0.95


def test_a_selector_update_is_the_best_of_all_given_the_other():
    random = np.random.default_rng(0)
    choices = np.array(list(itertools.product([False, True], repeat=8)))
    for pace in random.random(20):
        losses, other = random.random(8), random.random(8) < 0.5
        objective = choices @ losses - pace * choices.sum(axis=1) - 0.3 * (choices & other).sum(1)
        assert np.array_equal(sparc.select(losses, pace, 0.3, other), choices[objective.argmin()])


def test_the_selected_set_grows_with_the_pace():
    losses, other = np.random.default_rng(0).random(50) + 0.1, np.arange(50) % 2 == 0
    sets = np.array([sparc.select(losses, pace, 0.1, other) for pace in np.linspace(0, 1.2, 13)])
    assert (sets[1:] >= sets[:-1]).all()
    assert (sets[0].sum(), sets[-1].sum()) == (0, 50)


def test_no_pace_makes_sparc_take_the_normal_nodes_for_rare():
    graph, group = communities([20, 130, 150])
    model = SPARC(32, pace_growth=10, coupling=0.4, random_state=0)
    assert 10 < model.fit(graph, few_labels(group == 0)).pseudo_labelled_.sum() < 60


RING = sparse.csr_array(np.roll(np.eye(4), 1, axis=1))
LABELS = [1, -1, -1, -1]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (DeepWalk(), [RING[:3]], "cross-validate on a graph, set affinity='precomputed'"),
        (DeepWalk(affinity="precomputed"), [np.ones((3, 4))], "must be square"),
        (DeepWalk(affinity="rbf"), [RING], "affinity is 'rbf'"),
        (DeepWalk(), [-RING], "Negative values"),
        (DeepWalk(), [RING * np.nan], "NaN"),
        (DeepWalk(walk_length=1), [RING], "walk_length == 1, must be >= 2"),
        (DeepWalk(learning_rate=0.99, n_negatives=50), [RING], "diverged: lower learning_rate"),
        (Node2Vec(p=0), [RING], "p == 0, must be > 0"),
        (Node2Vec(q=np.nan), [RING], "q is nan"),
        (SPARC(coupling=0.7), [RING, LABELS], "coupling is 0.7"),
        (SPARC(), [RING, [-1] * 4], "No row is labelled"),
        (SPARC(), [RING, [0, 0, -1, -1]], "no known anomaly"),
        (SPARC(), [RING, [1] * 4], "every row is a known anomaly"),
        (SPARC(), [RING, ["bad", "ok", "ok", "ok"]], "Text labels"),
        (SPARC(), [RING, LABELS, np.ones((3, 2))], "attributes has 3 rows, but X has 4"),
        (SPARC(), [RING, LABELS, np.full((4, 2), np.nan)], "attributes contains NaN"),
        (SPARC(), [np.eye(4, 2), LABELS, np.ones((4, 2))], "X was read as a table"),
    ],
)
def test_bad_input_gets_a_plain_error(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_sparc_refuses_attributes_that_it_was_not_fitted_with():
    with pytest.raises(ValueError, match="attributes has 2 columns, but SPARC was fitted with 0"):
        clone(QUICK).fit(RING, LABELS).predict(RING, np.ones((4, 2)))
