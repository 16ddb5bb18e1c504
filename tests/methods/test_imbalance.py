"""BalanceCascade, the focal and AUC losses, and LMD-WNG."""

import importlib
import sys
from functools import partial

import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from scipy import linalg
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from hyperwatch_models import LMDWNG, BalanceCascade, RareClassNetwork
from hyperwatch_models.imbalance.losses import auc_loss, focal_loss
from hyperwatch_models.imbalance.network import objective
from hyperwatch_models.selection.lmdwng import neighbour_graph, smooth_modes
from tests.methods.blobs import blobs, gradient_by_differences, hide
from tests.methods.checks import sklearn_checks

SCORES = np.random.default_rng(0).normal(0, 2, 20)
POSITIVE = np.arange(20) % 4 == 0
LOSSES = [
    partial(focal_loss, positive=POSITIVE, alpha=0.25, gamma=2),
    partial(auc_loss, positive=POSITIVE),
]


class Witness(LogisticRegression):
    def fit(self, X, y):
        self.seen_, self.told_ = X, y
        return super().fit(X, y)


def test_each_stage_of_the_cascade_is_balanced_and_draws_from_the_hardest_rows():
    X, y = blobs((20, 320), gap=2)
    model = BalanceCascade(Witness(), n_estimators=5, random_state=0).fit(X, y)
    assert [len(pool) for pool in model.pools_] == [320, 160, 80, 40, 20]
    hardness = np.zeros(len(X))
    for place, (stage, pool) in enumerate(zip(model.estimators_, model.pools_, strict=True)):
        assert np.bincount(stage.told_).tolist() == [20, 20]
        assert np.isin(stage.seen_[stage.told_ == 1, 0], X[pool, 0]).all()
        if place:
            gone = np.setdiff1d(model.pools_[place - 1], pool)
            assert len(gone) == len(pool)
            assert hardness[gone].max() <= hardness[pool].min()
        hardness += stage.predict_proba(X)[:, 0]
    np.testing.assert_allclose(model.predict_proba(X)[:, 0], hardness / 5)


def test_the_default_cascade_finds_a_rare_class():
    model = BalanceCascade(random_state=0).fit(*blobs((600, 20), gap=3.5))
    X, y = blobs((200, 200), gap=3.5, seed=1)
    assert min(recall_score(y, model.predict(X), average=None)) > 0.75


def test_the_cascade_ends_when_the_hardest_rows_are_copies_of_the_rare_ones():
    X, y = np.repeat([[0], [1]], [140, 60], axis=0), np.arange(200) >= 192
    model = BalanceCascade(random_state=0).fit(X, y)
    assert len(model.estimators_) < 10
    assert model.predict([[0], [1]]).tolist() == [False, True]


def test_the_focal_loss_has_its_published_value_and_without_focus_is_cross_entropy():
    one = focal_loss(logit([0.9]), np.array([True]), alpha=0.25, gamma=2)[0]
    assert one == pytest.approx(2.634e-4, rel=1e-3)
    weights = np.where(POSITIVE, 0.25, 0.75)
    entropy = log_loss(POSITIVE, expit(SCORES), sample_weight=weights, normalize=False)
    assert focal_loss(SCORES, POSITIVE, 0.25, 0)[0] == pytest.approx(entropy / POSITIVE.sum())
    value, slopes = focal_loss(SCORES * 1e4, POSITIVE, 0.25, 2)
    assert np.isfinite([value, *slopes]).all()


def test_the_auc_loss_is_the_mean_over_pairs_and_ignores_a_shift():
    pairs = np.mean((1 - np.subtract.outer(SCORES[POSITIVE], SCORES[~POSITIVE])) ** 2)
    assert auc_loss(SCORES, POSITIVE)[0] == pytest.approx(pairs)
    assert auc_loss(SCORES + 40, POSITIVE)[0] == pytest.approx(pairs)


@pytest.mark.parametrize("loss", LOSSES, ids=["focal", "auc"])
def test_gradients_match_finite_differences(loss):
    expected = gradient_by_differences(lambda scores: loss(scores)[0], SCORES)
    np.testing.assert_allclose(loss(SCORES)[1], expected, atol=1e-7)
    random = np.random.default_rng(1)
    points, weights = random.normal(size=(20, 3)), random.normal(size=3 + 4 * 5)
    expected = gradient_by_differences(lambda w: objective(w, points, loss, 0.3)[0], weights)
    np.testing.assert_allclose(objective(weights, points, loss, 0.3)[1], expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["focal", "auc"])
def test_the_network_finds_a_rare_class_that_no_line_separates(loss):
    X = np.random.default_rng(0).normal(size=(1600, 2))
    y = (np.linalg.norm(X, axis=1) > 2.4).astype(int)
    curved, flat = (
        RareClassNetwork(loss, n_hidden=units, random_state=0).fit(X[:800], y[:800])
        for units in (32, 0)
    )
    assert roc_auc_score(y[800:], curved.decision_function(X[800:])) > 0.97
    assert min(recall_score(y[800:], curved.predict(X[800:]), average=None)) > 0.85
    assert roc_auc_score(y[800:], flat.decision_function(X[800:])) < 0.7


def test_the_networks_flags_follow_the_cost_whichever_class_is_rare():
    X, y = blobs((450, 50), gap=1.5)
    names = np.array(["well", "ill"])[y]
    plain, wary = (
        RareClassNetwork(miss_cost=cost, n_hidden=4, random_state=0).fit(X, names)
        for cost in (1, 20)
    )
    assert plain.predict_proba(X)[:, 0].mean() == pytest.approx(0.1, abs=0.005)
    assert np.sum(wary.predict(X) == "ill") > 3 * np.sum(plain.predict(X) == "ill")


@pytest.mark.parametrize(
    ("estimator", "check"),
    list(estimator_checks_generator(LMDWNG())),
    ids=lambda value: getattr(value, "func", type(value)).__name__,
)
def test_lmdwng_passes_the_checks_of_imbalanced_learn(estimator, check):
    check(estimator)


test_lmdwng_checks = sklearn_checks(LMDWNG())


def test_lmdwng_keeps_the_pivots_of_the_laplacians_smoothest_modes():
    X, y = blobs((80, 12), gap=2)
    points = StandardScaler().fit_transform(X)
    distances = cdist(points, points)
    ranks = distances.argsort(axis=1).argsort(axis=1)
    near = (ranks >= 1) & (ranks <= 5)
    weights = (near | near.T) * np.exp(-((distances / distances[near].mean()) ** 2))
    degrees = weights.sum(axis=1)
    laplacian = np.eye(92) - weights / np.sqrt(np.outer(degrees, degrees))
    values, vectors = smooth_modes(neighbour_graph(points, 5), 92)
    np.testing.assert_allclose(vectors * values @ vectors.T, laplacian, atol=1e-9)
    pivots = linalg.qr(np.linalg.eigh(laplacian)[1][:80, :12].T, pivoting=True)[2]
    assert LMDWNG().fit(X, y).sample_indices_.tolist() == [*sorted(pivots[:12]), *range(80, 92)]


@pytest.mark.parametrize("decimals", [9, 0], ids=["distinct", "tied"])
def test_only_the_pivot_rule_keeps_the_same_rows_after_a_shuffle(decimals):
    X, y = blobs((160, 20), width=3, gap=2)
    X, order = X.round(decimals), np.random.default_rng(0).permutation(180)

    def kept(rule, rows):
        sample, labels = LMDWNG(rule=rule).fit_resample(X[rows], y[rows])
        assert np.bincount(labels).tolist() == [20, 20]
        return sorted(sample.tolist())

    assert kept("pivot", order) == kept("pivot", np.arange(180))
    assert kept("position", order) != kept("position", np.arange(180))


def test_lmdwng_keeps_unlabelled_rows_and_the_ratio_that_is_asked_for():
    X, y = blobs((200, 20))
    labels = LMDWNG(sampling_strategy=0.5).fit_resample(X, hide(y, 0.5))[1]
    assert np.bincount(labels + 1).tolist() == [110, 20, 10]


def test_lmdwng_works_in_a_grid_search():
    X, y = blobs((150, 20))
    pipeline = make_pipeline(LMDWNG(), LogisticRegression())
    grid = {"lmdwng__n_neighbors": [3, 500]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="recall", error_score="raise").fit(X, y)
    assert search.best_score_ >= 0.9


def test_lmdwng_gives_plain_errors(monkeypatch):
    X, y = blobs((6000, 10))
    with pytest.raises(ValueError, match="too large for LMDWNG"):
        LMDWNG().fit_resample(X, y)
    with pytest.raises(ValueError, match="more than 1 class"):
        LMDWNG().fit_resample(X[:50], y[:50])
    with pytest.raises(ValueError, match="'pivot' or 'position'"):
        LMDWNG(rule="schur").fit_resample(X, y)
    monkeypatch.delitem(sys.modules, LMDWNG.__module__)
    monkeypatch.setitem(sys.modules, "imblearn.under_sampling.base", None)
    with pytest.raises(ImportError, match=r"pip install '.\[methods\]'"):
        importlib.import_module(LMDWNG.__module__)
