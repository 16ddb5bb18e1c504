"""Which verdicts are believed, and which examples stay when there are too many."""

import numpy as np
import pytest

from hyperwatch_models.stream.evidence import EVIDENCE
from hyperwatch_models.stream.labelled import CAPACITY, LabelledExamples, twin_gaps
from hyperwatch_models.stream.mistakes import share_right
from hyperwatch_models.stream.rows import NEW, Rows


def trusted(error_rate, seed=0, missed=0):
    """Return the estimated share of "anomalous" verdicts that are right, and the true one."""
    random = np.random.default_rng(seed)
    is_plain = random.random(2000) < 0.9
    truth = ~is_plain & (random.random(2000) < 0.8)
    truth[np.flatnonzero(is_plain)[:missed]] = True
    said = truth ^ (random.random(2000) < error_rate)
    return share_right(is_plain, said, np.ones(2000)), truth[said].mean()


def test_a_careful_analyst_is_believed_even_on_some_plain_events():
    assert trusted(0, missed=40)[0] > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_careless_analyst_is_trusted_as_far_as_the_verdicts_are_right(seed):
    estimate, true = trusted(0.1, seed)
    assert estimate == pytest.approx(true, abs=0.06)


def test_a_missed_attack_that_is_confirmed_at_once_is_no_mistake():
    everything = np.ones(30, bool)
    assert share_right(everything, everything, np.ones(30)) == 1


def test_twin_gaps_match_all_pairs():
    random = np.random.default_rng(0)
    values = np.c_[random.normal(size=(80, 2)) * [1e-6, 1e6], random.integers(3, size=80)]
    values[random.random(80) < 0.2, 0] = np.nan
    scope, candidates = random.integers(2, size=80), np.arange(0, 80, 5)
    unit = np.median(np.nan_to_num(np.abs(np.diff(values[candidates], axis=0))), axis=0) * [1, 1, 0]
    a, b = values[candidates, None], values
    with np.errstate(invalid="ignore"):
        parts = np.nan_to_num((np.abs(a - b) / (np.abs(a - b) + unit)) ** 2, nan=1)
    pairs = np.where((a == b) | np.isnan(a) & np.isnan(b), 0, parts).sum(axis=2)
    pairs[(scope[candidates, None] != scope) | (candidates[:, None] == np.arange(80))] = np.inf
    gaps = twin_gaps(values, np.array([False, False, True]), scope, candidates, np.arange(80))
    np.testing.assert_allclose(gaps, pairs.min(axis=1))


def test_the_only_example_of_a_kind_outlasts_a_flood_of_another():
    random, labelled, is_text = (
        np.random.default_rng(0),
        LabelledExamples.empty(Rows.blank(0, 0, len(EVIDENCE))),
        np.array([0, 0, 0, 1], bool),
    )
    labelled.select(np.full(4, NEW))
    rows = Rows.blank(3 * CAPACITY, 4, len(EVIDENCE))
    rows.values[:] = np.c_[random.normal(size=(len(rows), 3)), np.zeros(len(rows))]
    rows.values[np.arange(4), np.arange(4)] = 9, -9, 1e6, 1
    for i in range(len(rows)):
        labelled.add(i, rows[i : i + 1], True, np.ones(1, bool), is_text)
    assert len(labelled.rows.used()) == CAPACITY
    assert all(len(labelled.of(verdict)) for verdict in (0, 1, 2, 3, len(rows) - 1))
