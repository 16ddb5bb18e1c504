"""osPCA and NSGLP against plain references."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.datasets import make_moons
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hyperwatch_models import NSGLP, OversamplingPCA
from hyperwatch_models.baselines.nsglp import RIDGE, sparse_weights
from hyperwatch_models.baselines.ospca import turn
from tests.methods.blobs import blobs, hide
from tests.methods.checks import sklearn_checks

test_ospca_checks = sklearn_checks(OversamplingPCA())


def test_ospca_scores_the_turn_of_the_axis_when_a_row_is_really_copied():
    X, _ = blobs((50, 50))
    model = OversamplingPCA().fit(X)
    new = np.vstack([X[:5], X[:5] * 8, X.mean(axis=0)])
    scaler = StandardScaler().fit(X)

    def axis(rows):
        return np.linalg.eigh(np.cov(scaler.transform(rows).T))[1][:, -1]

    expected = [abs(axis(X) @ axis(np.vstack([X, *[row] * 10]))) - 1 for row in new]
    np.testing.assert_allclose(model.score_samples(new), expected, atol=1e-10)
    assert np.sum(model.predict(X) == -1) == 10


def test_a_row_at_a_right_angle_turns_the_axis_wholly_or_not_at_all():
    updates = np.array([[0, 1.1], [0, 0.9], [5, 0], [0, 1e200]])
    np.testing.assert_allclose(turn(np.array([2.0, 1.0]), updates), [1, 0, 0, 1], atol=1e-9)


def test_ospca_finds_rows_off_the_axis_in_a_grid_search():
    X, _ = blobs((100, 100), gap=12)
    strange = np.arange(200) % 20 == 0
    X[strange] += [8, -8, 8, -8]
    search = GridSearchCV(
        make_pipeline(StandardScaler(), OversamplingPCA()),
        {"oversamplingpca__ratio": [0.05, 0.2]},
        scoring=lambda model, X, y: roc_auc_score(y, -model.score_samples(X)),
        cv=[(np.arange(0, 200, 3), np.arange(200))],
    )
    assert search.fit(X, strange).best_score_ > 0.95


def test_nsglps_weights_are_the_sparse_optimum_on_the_simplex():
    others = np.random.default_rng(0).normal(size=(10, 3))
    point = np.array([1.0, 1.0, -1.0])
    weights = sparse_weights(point[None], others, np.arange(10)[None]).toarray()[0]
    ridge = RIDGE * np.square(others - point).sum(axis=1).mean()
    best = minimize(
        lambda w: np.square(w @ others - point).sum() + ridge * w @ w,
        np.full(10, 0.1),
        bounds=[(0, 1)] * 10,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    np.testing.assert_allclose(weights, best.x, atol=1e-5)
    assert np.count_nonzero(weights) <= 5
    same = sparse_weights(np.ones((1, 3)), np.ones((4, 3)), np.arange(4)[None])
    assert same.toarray()[0] == pytest.approx([0.25] * 4)


def test_nsglp_spreads_a_balanced_set_of_labels_as_the_closed_form_does():
    X, y = blobs((100, 20), gap=2)
    model = NSGLP(random_state=0).fit(X, hide(y, 0.25))
    assert np.bincount(y[model.seeds_]).tolist() == [5, 5]
    weights = (model.graph_ + model.graph_.T).toarray()
    assert not weights.diagonal().any()
    spread = weights / np.sqrt(np.outer(weights.sum(axis=1), weights.sum(axis=1)))
    targets = np.eye(2)[y] * np.isin(np.arange(120), model.seeds_)[:, None]
    scores = np.linalg.solve(np.eye(120) - 0.9 * spread, targets)
    expected = scores / scores.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.label_distributions_, expected, atol=1e-6)


def test_nsglp_carries_two_labels_along_curved_classes_to_new_rows():
    X, y = make_moons(500, noise=0.04, random_state=0)
    model = NSGLP(8, alpha=0.99, random_state=0).fit(X[:400], hide(y[:400], 0.001))
    assert model.score(X[400:], y[400:]) > 0.97
