"""The plain hypergraph classifier, and the learners that start from known anomalies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from hyperwatch_models import ADOA, HypergraphClassifier, VertexWeightedHypergraph
from hyperwatch_models.hypergraph.evidence import cluster_centres, guess_labels, similarity
from hyperwatch_models.hypergraph.space import Scaler
from hyperwatch_models.hypergraph.vertex_weighted import class_spread

anomaly_learners = pytest.mark.parametrize("Learner", [ADOA, VertexWeightedHypergraph])


def first_of_each(y, count):
    labels = np.full(len(y), -1)
    for label in np.unique(y):
        labels[np.flatnonzero(y == label)[:count]] = label
    return labels


def plant(seed, size=1500, anomalies=45, known=15):
    """The synthetic data of the ADOA paper: one broad normal cloud and three small clusters."""
    random = np.random.default_rng(seed)
    X = random.normal(5, np.sqrt(5), size=(size, 2))
    centres = np.array([[1, 1], [1, 10], [9, 0]])[np.arange(anomalies) % 3]
    X[:anomalies] = random.normal(centres, np.sqrt([0.6, 0.5]))
    return X, np.where(np.arange(size) < known, 1, -1), np.arange(size) < anomalies


def test_one_label_a_class_travels_along_curved_clusters():
    X, y = make_moons(400, noise=0.04, random_state=0)
    model = HypergraphClassifier(smoothing=100).fit(X, first_of_each(y, 1))
    assert_array_equal(model.transduction_, y)
    assert model.score(*make_moons(100, noise=0.04, random_state=1)) == 1


@pytest.mark.parametrize("inductive", [False, True])
def test_predicting_the_training_rows_gives_the_transduction(inductive):
    X, y = make_blobs(120, n_features=12, cluster_std=9, random_state=0)
    model = HypergraphClassifier(inductive=inductive).fit(X, first_of_each(y, 5))
    assert_array_equal(model.predict(X), model.transduction_)
    assert (np.diff(model.objective_) < 0).all()
    assert model.edge_weights_.std() > 0


def test_a_cluster_that_no_label_reaches_takes_the_nearest_class():
    X, y = make_blobs(90, centers=[[0, 0], [20, 20], [28, 28]], cluster_std=0.3, random_state=0)
    model = HypergraphClassifier().fit(X, np.where(y < 2, first_of_each(y, 2), -1))
    assert_array_equal(model.transduction_, np.minimum(y, 1))


def test_kernel_features_let_the_mapping_bend():
    X, y = make_circles(200, noise=0.05, factor=0.3, random_state=0)
    model = HypergraphClassifier(inductive=True, random_state=0)
    assert model.fit(X, first_of_each(y, 20)).score(X, y) > 0.97
    assert model.set_params(n_components=0).fit(X, first_of_each(y, 20)).score(X, y) < 0.75


@pytest.mark.parametrize("inductive", [False, True])
def test_balancing_the_classes_finds_more_of_the_rare_one(inductive):
    X, y = make_blobs([380, 20], centers=[[0, 0], [1.5, 0]], random_state=0)
    rare = np.random.default_rng(0).normal([1.5, 0], size=(200, 2))
    plain, balanced = (
        HypergraphClassifier(inductive=inductive, class_weight=weight)
        .fit(X, y)
        .predict(rare)
        .mean()
        for weight in (None, "balanced")
    )
    assert balanced > plain + 0.3


def test_equal_rows_vote_whatever_their_order():
    X, y = np.repeat([[0.0], [1.0]], 50, axis=0), np.repeat([0, 1, 1, 0], [20, 30, 20, 30])
    for order in (slice(None), slice(None, None, -1)):
        model = HypergraphClassifier().fit(X[order], y[order])
        assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.6, 0.4], atol=0.01)


@anomaly_learners
def test_known_anomalies_alone_beat_the_isolation_forest(Learner):
    (X, y, _), (test, _, truth) = plant(0), plant(1)
    model = Learner(n_trees=30, random_state=0).fit(X, y)
    forest = IsolationForest(n_estimators=30, random_state=0).fit(X)
    assert_array_equal(model.classes_, [0, 1])
    assert model.n_clusters_ >= 3
    auc = roc_auc_score(truth, model.predict_proba(test)[:, 1])
    assert auc > max(0.98, roc_auc_score(truth, -forest.score_samples(test)))
    assert model.predict(test)[truth].mean() > 0.7
    assert model.predict(test)[~truth].mean() < 0.1


@anomaly_learners
def test_labelled_normals_overrule_a_guess(Learner):
    X, y, _ = plant(0, size=400)
    X[-12:] = np.random.default_rng(0).normal([-1.5, -1.5], 0.2, size=(12, 2))
    model = Learner(n_trees=30, random_state=0)
    assert model.fit(X, y).predict([[-1.5, -1.5]]) == 1
    y[-12:] = 0
    assert model.fit(X, y).predict([[-1.5, -1.5]]) == 0


@anomaly_learners
def test_one_known_anomaly_is_enough_to_find_its_own_kind(Learner):
    X, y, truth = plant(0, size=400, anomalies=12, known=1)
    model = Learner(n_trees=30, random_state=0).fit(X, y)
    assert model.n_clusters_ == 1
    rows = np.r_[3:12:3, 12:400]
    assert roc_auc_score(truth[rows], model.predict_proba(X[rows])[:, 1]) > 0.9


@anomaly_learners
def test_a_search_with_no_normals_ranks_known_anomalies_against_the_rest(Learner):
    X, y, _ = plant(0, size=200, anomalies=15, known=12)
    model = Learner(n_trees=5, n_clusters=3, random_state=0)
    search = GridSearchCV(model, {"normal_share": [0.5, 0.8]}, scoring="roc_auc", cv=2).fit(X, y)
    assert search.best_score_ > 0.9
    with pytest.raises(ValueError, match="roc_auc"):
        search.best_estimator_.score(X, y)


@anomaly_learners
@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, -1], "no known anomaly"), ([1, 1], "every row"), (["bad", "good"], "Text labels")],
)
def test_labels_that_name_no_anomaly_are_refused(Learner, labels, message):
    with pytest.raises(ValueError, match=message):
        Learner().fit(np.eye(10), labels * 5)


def test_similarity_is_one_at_a_centre_and_does_not_fade_with_more_columns():
    for columns in (2, 200):
        centres = np.array([[0.0], [9.0]]).repeat(columns, axis=1)
        scores, nearest = similarity(np.vstack([centres, centres + 1]), centres)
        assert_allclose(scores, np.exp([0, 0, -1, -1]))
        assert_array_equal(nearest, [0, 1, 0, 1])


def test_anomalies_get_as_many_clusters_as_they_form():
    X, _ = make_blobs(30, centers=[[0, 0], [30, 0], [0, 30]], random_state=0)
    assert len(cluster_centres(X, None, 0)) == 3
    assert len(cluster_centres(X[:3], None, 0)) == 1
    assert len(cluster_centres(np.ones((9, 2)), 5, 0)) == 1


def test_guesses_and_their_weights_follow_the_paper():
    total = np.array([0.6, 0.8, 0.9, 1.0, 0.75, 0.5, 0.3, 0.2])
    guesses, confidence = guess_labels(total, np.array([1, 1, 0, -1, -1, -1, -1, -1]), 0.5)
    assert_array_equal(guesses, [1, 1, 0, 1, 1, -1, 0, 0])
    assert_allclose(confidence, [1, 1, 1, 1, 0.75, 0.5 / 0.8, 0.7 / 0.8, 1])


def test_ordinary_looking_anomalies_make_at_most_half_the_pool_suspect():
    guesses, _ = guess_labels(np.linspace(0, 1, 101), np.array([1] + [-1] * 100), 0.8)
    assert np.sum(guesses[1:] == 1) == 50
    assert np.sum(guesses == 0) == 40


def test_isolation_alone_ranks_as_the_forest_does():
    X, y, _ = plant(0, size=200)
    model = ADOA(isolation_weight=1, n_trees=20, random_state=0).fit(X, y)
    points = Scaler(X)(X)
    forest = IsolationForest(n_estimators=20, random_state=0).fit(points)
    assert np.corrcoef(model.total_scores_, -forest.score_samples(points))[0, 1] == pytest.approx(1)
    assert 0 <= model.sample_weight_.min() < model.sample_weight_.max() <= 1
    assert_array_equal(model.sample_weight_ == 0, model.pseudo_labels_ == -1)


def test_scattered_anomalies_shift_the_weight_from_similarity_to_isolation():
    X = np.random.default_rng(0).normal(size=(300, 20))
    y = np.where(np.arange(300) < 12, 1, -1)
    scattered, clustered = X.copy(), X.copy()
    scattered[:12] *= 1.8
    clustered[:12] = X[:12] / 3 + 0.7
    model = ADOA(n_trees=30, random_state=0)
    assert model.fit(scattered, y).isolation_weight_ > 0.5
    assert model.fit(clustered, y).isolation_weight_ == 0.5


def test_the_last_stage_can_be_replaced_and_has_a_class_for_each_cluster():
    X, y, _ = plant(0, size=200)
    model = ADOA(DecisionTreeClassifier(), n_clusters=3, n_trees=5, random_state=0).fit(X, y)
    assert_array_equal(model.estimator_.classes_, [0, 1, 2, 3])
    assert model.predict(X[y == 1]).all()
    with pytest.raises(ValueError, match="needs predict_proba"):
        ADOA(SVC()).fit(X, y)


def test_class_spread_balances_the_classes_and_discounts_redundant_rows():
    points = np.array([[0.0], [0], [0], [4], [7], [9], [5]])
    weights = class_spread(points, np.array([0, 0, 0, 0, 1, 1, -1]))
    assert_allclose(weights, [0.5, 0.5, 0.5, 1.5, 1.5, 1.5, 1])


@pytest.mark.parametrize("weighting", ["evidence", "class_spread", "equal"])
def test_vertex_weights_are_learned_and_known_anomalies_keep_theirs(weighting):
    X, y, _ = plant(0, size=300)
    X[0] = 5  # In the middle of the normal rows.
    model = VertexWeightedHypergraph(weighting=weighting, n_clusters=4, n_trees=10, random_state=0)
    start = model.set_params(n_rounds=0).fit(X, y).vertex_weights_
    learned = model.set_params(n_rounds=10).fit(X, y).vertex_weights_
    assert (start.std() == 0) == (weighting == "equal")
    assert not np.allclose(learned, start)
    assert learned.sum() == pytest.approx(start.sum())
    assert (np.diff(model.objective_) < 0).all()
    assert model.predict(X[y == 1]).all()
    assert_array_equal(model.predict(X), model.scores_ > 0)
