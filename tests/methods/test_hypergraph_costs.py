"""The learners that weigh errors: by a cost, a cost interval, or the F-measure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics import f1_score, fbeta_score, precision_recall_curve
from sklearn.svm import SVC

from hyperwatch_models import (
    CISVM,
    CostIntervalHypergraph,
    CostSensitiveHypergraph,
    FMeasureHypergraph,
    HypergraphClassifier,
)
from hyperwatch_models.costs import folds, search_interval
from hyperwatch_models.hypergraph.f_measure import f_measure, level_costs
from hyperwatch_models.hypergraph.space import Scaler

interval_learners = pytest.mark.parametrize("Learner", [CostIntervalHypergraph, CISVM])


def overlapping(seed=0, sizes=(270, 30)):
    centres = [[0, 0], [1.8, 0], [0, 1.8]][: len(sizes)]
    return make_blobs(list(sizes), centers=centres, random_state=seed)


def cost(model, X, y, miss_cost):
    predicted = model.predict(X)
    return miss_cost * np.sum(predicted < y) + np.sum(predicted > y)


def test_a_cost_of_one_gives_the_plain_mapping():
    X, y = overlapping()
    y[::3] = -1
    options = {"n_rounds": 0, "random_state": 0}
    plain = HypergraphClassifier(inductive=True, **options).fit(X, y)
    assert_array_equal(CostSensitiveHypergraph(1, **options).fit(X, y).predict(X), plain.predict(X))


def test_a_whole_cost_equals_repeating_the_rare_rows():
    X, y = overlapping()
    repeats = np.where(y == 1, 4, 1)
    options = {"smoothing": 0, "alpha": 1e-9, "n_components": 0}
    costly = CostSensitiveHypergraph(4, **options).fit(X, y)
    repeated = CostSensitiveHypergraph(1, **options).fit(X.repeat(repeats, 0), y.repeat(repeats))
    assert_allclose(costly.decision_function(X), repeated.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("miss_cost", [0.5, 3, 5])
def test_with_nothing_to_go_on_the_score_is_the_balance_of_costs(miss_cost):
    model = CostSensitiveHypergraph(miss_cost).fit(np.ones((10, 2)), [1] * 2 + [0] * 8)
    assert_allclose(model.decision_function([[1, 1]]), (2 * miss_cost - 8) / (2 * miss_cost + 8))


@pytest.mark.parametrize(
    "model",
    [
        CostSensitiveHypergraph(10, random_state=0),
        CostIntervalHypergraph((5, 15), random_state=0),
        CISVM((5, 15), random_state=0),
    ],
)
def test_knowing_the_cost_comes_near_the_least_possible(model):
    test, truth = overlapping(1, (2700, 300))
    bayes = test[:, 0] > 0.9 + np.log(9 / 10) / 1.8
    least = 10 * np.sum(bayes < truth) + np.sum(bayes > truth)
    plain = HypergraphClassifier(inductive=True, random_state=0).fit(*overlapping())
    assert cost(model.fit(*overlapping()), test, truth, 10) < 1.25 * least
    assert cost(plain, test, truth, 10) > 1.5 * least


@pytest.mark.parametrize(
    "model",
    [
        CostSensitiveHypergraph(random_state=0),
        CostIntervalHypergraph(param_grid={}, random_state=0),
        CISVM(param_grid={}, random_state=0),
    ],
)
def test_the_rarer_text_or_the_named_label_is_the_costly_one(model):
    X, y = overlapping()
    flags = model.fit(X, y).predict(X) == 1
    assert_array_equal(model.fit(X, np.where(y, "attack", "normal")).predict(X) == "attack", flags)
    assert model.pos_label_ == "attack"
    assert_array_equal(model.set_params(pos_label=0).fit(X, 1 - y).predict(X) == 0, flags)
    with pytest.raises(ValueError, match="pos_label is 7"):
        model.set_params(pos_label=7).fit(X, y)


def test_folds_hide_each_label_once_and_keep_both_classes():
    codes = np.array([0] * 9 + [1] * 2 + [-1] * 4)
    splits = list(folds(codes, 5, 0))
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(11))
    for visible, held in splits:
        assert (visible[held] == -1).all()
        assert set(visible) == {-1, 0, 1}


def test_the_search_takes_the_least_mean_cost_and_then_the_least_worst_case():
    truth = np.arange(20) < 5
    errors = {"timid": (2, 0), "bold": (1, 4), "reckless": (0, 9)}

    def flag(candidate, visible, held):
        assert candidate["miss_cost"] == 6
        misses, false_alarms = errors[candidate["kind"]]
        return (held >= misses) & (held < 5 + false_alarms)

    splits = [(None, np.arange(20))]
    best, results = search_interval({"kind": list(errors)}, flag, splits, truth, np.array([2, 6]))
    assert_array_equal(results["mean_cost"], [8, 8, 9])
    assert_array_equal(results["worst_cost"], [12, 10, 9])
    assert best["kind"] == "bold"


@interval_learners
def test_the_winner_is_the_cheapest_in_the_stored_table(Learner):
    model = Learner((2, 12), random_state=0).fit(*overlapping())
    results = model.cv_results_
    winner = results["params"].index(model.best_params_)
    assert results["mean_cost"][winner] == results["mean_cost"].min() < results["mean_cost"].max()
    costs = np.linspace(2, 12, 11)[:, None] * results["misses"] + results["false_alarms"]
    assert_allclose(costs.mean(axis=0), results["mean_cost"])
    assert_allclose(costs.max(axis=0), results["worst_cost"])


def test_an_interval_of_one_cost_is_the_tuned_cost_sensitive_learner():
    X, y = overlapping()
    model = CostIntervalHypergraph((6, 6), param_grid={"smoothing": [0.1, 30]}, random_state=0)
    results = model.fit(X, y).cv_results_
    for params, held_out in zip(results["params"], results["mean_cost"], strict=True):
        single = CostSensitiveHypergraph(**params, random_state=0)
        costs = [cost(single.fit(X, seen), X[held], y[held], 6) for seen, held in folds(y, 3, 0)]
        assert sum(costs) == held_out
    best = CostSensitiveHypergraph(**model.best_params_, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(X), best.decision_function(X))


def test_cisvm_is_an_svm_weighted_by_the_top_of_the_interval():
    X, y = overlapping()
    model = CISVM((2, 12), param_grid={"C": [3.0]}).fit(X, y)
    points = Scaler(X)(X)
    machine = SVC(C=3, class_weight={1: 12}).fit(points, y)
    assert_allclose(model.decision_function(X), machine.decision_function(points))


@interval_learners
@pytest.mark.parametrize("interval", [(9, 2), (0, 2), (1, np.inf), (1, np.nan), 5, "25", (1, 2, 3)])
def test_a_bad_interval_is_refused(Learner, interval):
    with pytest.raises(ValueError, match="cost_interval is"):
        Learner(interval).fit(*overlapping())


@pytest.mark.parametrize("beta", [0.5, 1, 2])
def test_the_costs_of_a_level_say_whether_the_f_measure_reaches_it(beta):
    random = np.random.default_rng(0)
    for truth, predicted in random.integers(2, size=(10, 2, 40)):
        reached = fbeta_score(truth, predicted, beta=beta)
        errors = [np.sum(predicted < truth), np.sum(predicted > truth)]
        for level in (reached - 0.1, reached, reached + 0.1):
            slack = (1 + beta**2) * truth.sum() * (1 - level) - np.dot(
                level_costs(level, beta), errors
            )
            assert np.sign(round(slack, 9)) == np.sign(reached - level)


def test_the_micro_f_measure_is_scikit_learns():
    truth, predicted = np.random.default_rng(0).integers(4, size=(2, 200))
    expected = fbeta_score(truth, predicted, beta=2, labels=[0, 1, 3], average="micro")
    assert f_measure(predicted, truth, 2, 2) == pytest.approx(expected)


def test_the_costs_of_the_best_level_give_the_best_threshold():
    random = np.random.default_rng(0)
    probability = random.beta(0.5, 3, 100_000)
    precision, recall, cuts = precision_recall_curve(
        random.random(100_000) < probability, probability
    )
    measures = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    miss, false_alarm = level_costs(measures.max(), 1)
    assert false_alarm / (miss + false_alarm) == pytest.approx(measures.max() / 2)
    assert cuts[measures.argmax()] == pytest.approx(measures.max() / 2, abs=0.03)


def test_two_classes_give_the_cost_sensitive_learner_under_either_average():
    X, y = overlapping()
    for average in ("macro", "micro"):
        model = FMeasureHypergraph(average=average, n_levels=4, random_state=0).fit(X, y)
        assert (
            model.levels_[1] == model.cv_results_["level"][model.cv_results_["f_measure"].argmax()]
        )
        assert model.miss_costs_[1] == pytest.approx(2 / model.levels_[1] - 1)
        single = CostSensitiveHypergraph(model.miss_costs_[1], random_state=0).fit(X, y)
        assert_allclose(model.decision_function(X), single.decision_function(X))


def test_a_larger_beta_flags_more():
    X, y = overlapping()
    few, many = (FMeasureHypergraph(b, n_levels=4, random_state=0).fit(X, y) for b in (0.3, 3))
    assert many.predict(X).sum() > 2 * few.predict(X).sum()


@pytest.mark.parametrize(
    ("sizes", "average", "counted"),
    [
        ((570, 30), "macro", [1]),
        ((540, 30, 30), "macro", [0, 1, 2]),
        ((540, 30, 30), "micro", [1, 2]),
    ],
)
def test_chosen_costs_beat_equal_ones_on_the_f_measure(sizes, average, counted):
    test, truth = overlapping(1, np.multiply(sizes, 5))
    tuned = FMeasureHypergraph(average=average, n_levels=6, n_rounds=0, random_state=0)
    plain = HypergraphClassifier(inductive=True, random_state=0)
    ours, theirs = (
        f1_score(
            truth, m.fit(*overlapping(0, sizes)).predict(test), labels=counted, average=average
        )
        for m in (tuned, plain)
    )
    assert ours > theirs + 0.03
    assert_array_equal(np.flatnonzero(np.isfinite(tuned.levels_)), counted)


def test_the_normal_class_can_be_named():
    X, y = overlapping(0, (60, 30, 30))
    model = FMeasureHypergraph(average="micro", normal_label="c", n_levels=2)
    assert_array_equal(np.isnan(model.fit(X, np.array(list("abc"))[y]).levels_), [0, 0, 1])
    with pytest.raises(ValueError, match="normal_label is 'c'"):
        model.fit(X, y)
