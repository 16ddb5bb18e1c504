"""The hypergraph learners, the selectors and CISVM are ordinary scikit-learn estimators."""

import doctest

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline

from hyperwatch_models import (
    ADOA,
    CISVM,
    CostIntervalHypergraph,
    CostSensitiveHypergraph,
    CostSensitiveLaplacianSelector,
    FMeasureHypergraph,
    HypergraphClassifier,
    NearestTrainingRows,
    VertexWeightedHypergraph,
)
from tests.methods.checks import MINUS_ONE_IS_UNLABELLED, sklearn_checks

CLASSIFIERS = [
    HypergraphClassifier(n_rounds=1),
    HypergraphClassifier(inductive=True, random_state=0),
    CostSensitiveHypergraph(random_state=0),
    CostIntervalHypergraph(param_grid={"alpha": [0.1, 1.0]}, cv=2, random_state=0),
    FMeasureHypergraph(n_levels=2, cv=2, n_rounds=0, random_state=0),
    CISVM(param_grid={"C": [1.0]}, cv=2, random_state=0),
    NearestTrainingRows(LogisticRegression()),
]
ANOMALY_LEARNERS = [
    ADOA(n_clusters=1, n_trees=5, random_state=0),
    VertexWeightedHypergraph(n_clusters=1, n_trees=5, n_rounds=1, random_state=0),
]

test_classifiers = sklearn_checks(*CLASSIFIERS, expected=MINUS_ONE_IS_UNLABELLED)
test_anomaly_learners = sklearn_checks(
    *ANOMALY_LEARNERS,
    expected={"check_classifiers_classes": "Text labels do not say which class is the anomaly."},
)
test_selector = sklearn_checks(CostSensitiveLaplacianSelector())


@pytest.fixture
def table():
    """Two clusters sorted by class, with every other row unlabelled."""
    X, truth = make_blobs([60, 20], centers=[[0, 0, 0], [5, 5, 5]], shuffle=False, random_state=0)
    return X, np.where(np.arange(80) % 2, -1, truth), truth


def each(*estimators):
    """Run a test on a fresh copy of each estimator."""

    @pytest.fixture(params=estimators, ids=lambda estimator: type(estimator).__name__)
    def fixture(request):
        return clone(request.param)

    return fixture


classifier = each(*CLASSIFIERS, *ANOMALY_LEARNERS)
supervised = each(*CLASSIFIERS, CostSensitiveLaplacianSelector())


def test_a_pipeline_can_be_searched_with_unlabelled_rows(classifier, table):
    X, y, truth = table
    pipeline = make_pipeline(CostSensitiveLaplacianSelector(), classifier)
    grid = {"costsensitivelaplacianselector__n_features": [2, 3]}
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, cv=folds, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.95
    assert search.score(X, truth) > 0.95


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_units_constants_repeats_and_one_wild_value_do_no_harm(classifier, table):
    X, y, truth = table
    X = np.column_stack([X * [1e-3, 1e-2, 1], np.full(80, 0.1), np.arange(80) % 7 * 3.0])
    if not isinstance(classifier, NearestTrainingRows):  # Its own classifier sees raw columns.
        X[:, 4] *= 1e9
        X[3, 0] = -1e307
    assert classifier.fit(X.repeat(3, axis=0), y.repeat(3)).score(X, truth) > 0.95


def test_a_table_smaller_than_a_hyperedge_works(classifier):
    X = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]]
    assert_array_equal(classifier.fit(X, [0, 0, -1, -1, 1, 1]).predict([[0], [5.2]]), [0, 1])


def test_rows_that_are_all_equal_get_one_class(classifier):
    X = np.ones((12, 2))
    assert len(set(classifier.fit(X, [0, 0, 1, -1] * 3).predict(X))) == 1


def test_text_labels_may_mix_with_minus_one(table):
    X, y, truth = table
    names = np.array(["normal", "attack", -1], dtype=object)
    for model in CLASSIFIERS:
        for labels in (names[y], list(names[y])):
            assert np.mean(clone(model).fit(X, labels).predict(X) == names[truth]) > 0.95


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 0], "one class only"), ([-1, 1], "recode it as 0"), ([-1, -1], "No row is labelled")],
)
def test_fewer_than_two_classes_are_refused(supervised, table, labels, message):
    with pytest.raises(ValueError, match=message):
        supervised.fit(table[0], labels * 40)


@pytest.mark.parametrize("Learner", [CostIntervalHypergraph, CISVM, FMeasureHypergraph])
def test_tuning_needs_two_labels_of_each_class(Learner, table):
    with pytest.raises(ValueError, match="Too few labels: class 1 has 1, and this method needs 2"):
        Learner().fit(table[0], [1] + [0] * 79)


def test_a_missing_value_is_named(classifier, table):
    X, y, _ = table
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        classifier.fit(X, y)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (CISVM(), (20_002, 1)),
        (CostSensitiveHypergraph(), (4, 5_001)),
        (CostSensitiveLaplacianSelector(), (500_002, 1)),
        (NearestTrainingRows(LogisticRegression()), (500_002, 1)),
        (VertexWeightedHypergraph(), (500_002, 1)),
    ],
)
def test_a_table_that_is_too_large_is_refused(model, shape):
    with pytest.raises(ValueError, match=r"too large .* the limit is"):
        model.fit(np.arange(np.prod(shape)).reshape(shape), np.arange(shape[0]) % 2)


@pytest.mark.parametrize(
    ("Estimator", "name", "value"),
    [
        (HypergraphClassifier, "n_neighbors", 0),
        (HypergraphClassifier, "smoothing", np.nan),
        (HypergraphClassifier, "penalty", "l1"),
        (HypergraphClassifier, "class_weight", {0: 0}),
        (CostSensitiveHypergraph, "miss_cost", 0),
        (CostSensitiveHypergraph, "n_components", -1),
        (CostIntervalHypergraph, "param_grid", {"C": [1]}),
        (CostIntervalHypergraph, "param_grid", {"miss_cost": [-1]}),
        (FMeasureHypergraph, "average", "weighted"),
        (FMeasureHypergraph, "cv", 1),
        (ADOA, "isolation_weight", 1.5),
        (VertexWeightedHypergraph, "weighting", "none"),
        (CostSensitiveLaplacianSelector, "n_features", 4),
    ],
)
def test_a_bad_parameter_is_named(table, Estimator, name, value):
    with pytest.raises(ValueError, match=name):
        Estimator(**{name: value}).fit(*table[:2])


@pytest.mark.parametrize(
    "Estimator", [HypergraphClassifier, CostSensitiveHypergraph, ADOA, VertexWeightedHypergraph]
)
def test_the_docstrings_example_runs(Estimator):
    [example] = doctest.DocTestFinder(recurse=False).find(Estimator)
    assert doctest.DocTestRunner().run(example) == (0, len(example.examples))
    assert example.examples
