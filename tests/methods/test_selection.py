"""Selection of features by the cost-sensitive Laplacian score, and of rows by the test rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression

from hyperwatch_models import CostSensitiveLaplacianSelector, NearestTrainingRows
from hyperwatch_models.selection.features import laplacian_scores


@pytest.fixture
def table():
    y = (np.arange(60) % 5 == 0).astype(int)
    return np.random.default_rng(0).normal(size=(60, 6)), y


def test_the_score_is_the_published_sum_and_scales_with_the_costs(table):
    X, y = table
    costs, distances = np.where(y, 10.0, 1.0), cdist(X, X)
    near = distances.argsort(axis=1).argsort(axis=1)
    near = (near > 0) & (near <= 4)
    S = np.exp(-((distances / distances[near].mean()) ** 2)) * (near | near.T)
    expected = -0.1 * (costs * S.sum(axis=1)) @ (X - X.mean(axis=0)) ** 2
    for i, j in itertools.product(range(60), repeat=2):
        expected -= costs[i] * (y[i] != y[j]) * S[i, j] * (X[i] - X[j]) ** 2
    assert_allclose(laplacian_scores(X, y, costs, 4, 0.1), expected)
    assert_allclose(laplacian_scores(X, y, 7 * costs, 4, 0.1), 7 * expected)


def test_a_copy_of_the_label_is_best_and_a_constant_worst(table):
    X, y = table
    X[:, 2], X[:, 4] = y, 3.3
    selector = CostSensitiveLaplacianSelector(1).fit(X, y)
    assert_array_equal(selector.transform(X)[:, 0], y)
    assert selector.scores_[4] == 0
    assert (np.delete(selector.scores_, 4) < 0).all()


def test_the_class_ratio_is_the_default_cost(table):
    default, four, one = (
        CostSensitiveLaplacianSelector(miss_cost=cost).fit(*table).scores_ for cost in (None, 4, 1)
    )
    assert_allclose(default, four)
    assert (four < one).all()


def test_shifts_units_and_the_order_of_rows_change_no_score(table):
    X, y = table
    X = X.round()  # Many ties between neighbours.
    scores = CostSensitiveLaplacianSelector().fit(X, y).scores_
    assert_allclose(CostSensitiveLaplacianSelector().fit(X[::-1], y[::-1]).scores_, scores)
    X, y = table
    moved = CostSensitiveLaplacianSelector().fit(X * 10.0 ** np.arange(6) + 50, y).scores_
    assert_allclose(moved, CostSensitiveLaplacianSelector().fit(X, y).scores_)


@pytest.mark.parametrize(("wanted", "kept"), [(1, 1), (1.0, 6), (0.5, 3), (0.01, 1), (4, 4)])
def test_a_count_or_a_share_of_the_columns_is_kept(table, wanted, kept):
    assert CostSensitiveLaplacianSelector(wanted).fit_transform(*table).shape == (60, kept)


@pytest.fixture
def two_plants():
    """Labels from a near plant and from a far one, where the classes lie the other way round."""
    centres = [[0, 0], [0, 4], [50, 4], [50, 0]]
    X, group = make_blobs([30, 30, 90, 90], centers=centres, cluster_std=0.5, random_state=0)
    judged = (group < 2) & (np.arange(len(X)) % 3 == 0)
    return X, np.where(judged, -1, group % 2), group


def test_labelled_rows_far_from_every_test_row_are_dropped(two_plants):
    X, y, group = two_plants
    model = NearestTrainingRows(LogisticRegression(), n_neighbors=3).fit(X, y)
    assert set(group[model.support_]) == {0, 1}
    assert set(y[model.support_]) == {0, 1}
    assert_array_equal(model.predict(X[y == -1]), group[y == -1])
    assert LogisticRegression().fit(X[y != -1], y[y != -1]).score(X[y == -1], group[y == -1]) < 0.5


def test_a_class_far_from_every_test_row_survives(two_plants):
    X, y, group = two_plants
    model = NearestTrainingRows(LogisticRegression()).fit(X, np.where(group == 3, 2, y))
    assert_array_equal(model.estimator_.classes_, [0, 1, 2])
    assert model.support_[group == 3].sum() == 10


def test_enough_neighbours_or_no_test_rows_keep_every_labelled_row(two_plants):
    X, y, group = two_plants
    model = NearestTrainingRows(LogisticRegression())
    assert model.fit(X, group).support_.all()
    assert_array_equal(model.set_params(n_neighbors=1000).fit(X, y).support_, y != -1)
