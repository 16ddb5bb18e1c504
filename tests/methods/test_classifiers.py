"""The semi-supervised and imbalance classifiers as scikit-learn users meet them."""

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, config_context
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hyperwatch_models import (
    NSGLP,
    TSVM,
    BalanceCascade,
    ClampedGaussianMixture,
    CoForest,
    CoTraining,
    RareClassNetwork,
    SeededKMeans,
    TriTraining,
)
from hyperwatch_models.classifier import labelled_scorer
from tests.methods.blobs import blobs, hide
from tests.methods.checks import MINUS_ONE_IS_UNLABELLED, sklearn_checks

TREE = DecisionTreeClassifier(max_depth=3)
CLASSIFIERS = [
    CoTraining(max_iter=3, random_state=0),
    TriTraining(random_state=0),
    CoForest(random_state=0),
    TSVM(),
    ClampedGaussianMixture(),
    SeededKMeans(),
    BalanceCascade(TREE, n_estimators=3, random_state=0),
    RareClassNetwork(n_hidden=4, random_state=0),
    RareClassNetwork("auc", n_hidden=4, random_state=0),
    NSGLP(random_state=0),
]
each = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda model: type(model).__name__)

test_checks = sklearn_checks(*CLASSIFIERS, expected=MINUS_ONE_IS_UNLABELLED)


@each
def test_it_learns_from_a_messy_table_with_text_labels(model):
    X, y = blobs(gap=6)
    X = np.column_stack([X * [1e6, 1, 1e-4, 50] + 1000, np.full(len(X), 7)])
    X, y = np.vstack([X, X[:30]]), np.append(y, y[:30])
    names = np.array(["ok", "fault", -1], dtype=object)
    with config_context(transform_output="pandas"):
        frame = pd.DataFrame(X, columns=list("abcde"))
        fitted = clone(model).fit(frame, names[hide(y, 0.1)])
        assert fitted.classes_.tolist() == ["fault", "ok"]
        assert fitted.score(frame, names[y]) > 0.9


@each
def test_a_grid_search_over_a_pipeline_scores_the_labelled_rows_only(model):
    X, y = blobs((50, 50), gap=8)
    pipeline = make_pipeline(StandardScaler(), clone(model))
    grid = {"standardscaler__with_std": [True, False]}
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, cv=folds, error_score="raise").fit(X, hide(y, 0.4))
    assert search.best_score_ > 0.9
    assert set(search.predict(X)) == {0, 1}


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_a_search_can_take_any_measure_of_the_labelled_rows(form):
    X, y = blobs((80, 40), gap=1.5)
    shown, train, test = hide(y, 0.5), np.arange(0, 120, 2), np.arange(1, 120, 2)
    scoring, grid = labelled_scorer("roc_auc"), {"C": [15.0]}
    search = GridSearchCV(TSVM(), grid, scoring=scoring, cv=[(train, test)], error_score="raise")
    judged = test[shown[test] != -1]
    margins = TSVM().fit(X[train], shown[train]).decision_function(X[judged])
    assert search.fit(form(X), shown).best_score_ == roc_auc_score(y[judged], margins)


def test_a_missing_label_is_told_how_to_be_written_and_a_class_may_be_called_none():
    X, y = blobs((10, 10))
    for labels in ([np.nan, 1.0], [None, "fault"], [pd.NA, "fault"]):
        with pytest.raises(ValueError, match="no label with -1"):
            SeededKMeans().fit(X, pd.Series(labels).iloc[y])
    assert SeededKMeans().fit(X, pd.Series(["None", "fault"]).iloc[y]).classes_[0] == "None"


@each
def test_one_label_a_class_and_fewer_rows_than_neighbours_are_enough(model):
    X, y = blobs((3, 3), gap=20)
    assert clone(model).fit(X, hide(y, 0.1)).predict(X).tolist() == y.tolist()


@each
def test_bad_input_gets_a_plain_error(model):
    X, y = blobs((10, 10))
    with pytest.raises(ValueError, match="one class only"):
        clone(model).fit(X, np.zeros(20))
    with pytest.raises(ValueError, match="-1 marks an unlabelled row"):
        clone(model).fit(X, 2 * y - 1)
    with pytest.raises(ValueError, match="No row is labelled"):
        clone(model).fit(X, np.full(20, -1))
    with pytest.raises(ValueError, match="NaN"):
        clone(model).fit(np.where(X > 2, np.nan, X), y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CoTraining(views=[[0, 1]]), "two lists of columns"),
        (CoTraining(views=[[0], [9]]), "names 9"),
        (CoTraining(LinearSVC()), "LinearSVC gives no probabilities"),
        (CoForest(2), "n_estimators"),
        (TSVM(kernel="poly"), "'rbf' or 'linear'"),
        (TSVM(np.nan), "C is nan"),
        (ClampedGaussianMixture(reg_covar=0), "reg_covar"),
        (RareClassNetwork("hinge"), "'focal' or 'auc'"),
        (NSGLP(alpha=1), "alpha"),
        (CoForest(threshold=np.nan), "threshold is nan"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs((10, 10)))


def test_dense_methods_refuse_a_table_that_is_too_large():
    with pytest.raises(ValueError, match=r"too large for TSVM.*8,002 rows"):
        TSVM().fit(*blobs((4001, 4001)))
    with pytest.raises(ValueError, match=r"too large for NSGLP.*500,002 rows"):
        NSGLP().fit(*blobs((250_001, 250_001), width=1))
    with pytest.raises(ValueError, match=r"too large.*2,001 columns"):
        ClampedGaussianMixture().fit(*blobs((3, 3), width=2001))
