"""The hypergraph learners, the selectors and CISVM are ordinary scikit-learn estimators."""

from sklearn.linear_model import LogisticRegression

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

test_classifiers = sklearn_checks(
    HypergraphClassifier(n_rounds=1),
    HypergraphClassifier(inductive=True),
    CostSensitiveHypergraph(),
    CostIntervalHypergraph(param_grid={"alpha": [0.1, 1.0]}, cv=2),
    FMeasureHypergraph(n_levels=2, cv=2, n_rounds=0),
    CISVM(param_grid={"C": [1.0]}, cv=2),
    NearestTrainingRows(LogisticRegression()),
    expected=MINUS_ONE_IS_UNLABELLED,
)
test_anomaly_learners = sklearn_checks(
    ADOA(n_clusters=1, n_trees=5),
    VertexWeightedHypergraph(n_clusters=1, n_trees=5, n_rounds=1),
    expected={"check_classifiers_classes": "Text labels do not say which class is the anomaly."},
)
test_selector = sklearn_checks(CostSensitiveLaplacianSelector())
