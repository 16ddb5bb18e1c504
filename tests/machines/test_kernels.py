"""The kernels of the machines' model, against plain NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest

from hyperwatch_models.signals import relations
from hyperwatch_models.signals.batch import Batch, Judged, Run, Scratch
from hyperwatch_models.signals.excursions import RECURRENCE
from hyperwatch_models.signals.monitor import judge
from hyperwatch_models.signals.peers import LEAST_READINGS, Peers
from hyperwatch_models.signals.row import SETTING
from hyperwatch_models.signals.state import COUNT, DAY, DAY_SLOTS, HOUR, LEVEL, Memory
from hyperwatch_models.signals.weights import FITTED


def learned(values, step=60.0, memory=None):
    count, width = values.shape
    memory, settings = memory or Memory.blank(width), np.zeros(width, SETTING)
    settings["deadband"] = np.nan
    times = step * (memory.pace["rows"][0] + np.arange(count))
    rows, judged = np.arange(count), Judged.blank(np.full(count, width))
    run = Run(rows, np.arange(width), np.empty((0, 0, 2)), np.full(width, -1))
    batch = Batch(times, times, np.ascontiguousarray(values, float), rows, np.zeros(count, bool))
    judge(memory, settings, run, batch, judged, Scratch.blank(width), FITTED, DAY)
    return memory, judged


def related(count, seed=0):
    random = np.random.default_rng(seed)
    return random.uniform(-1, 1, (count, 4)) @ random.normal(size=(4, 4)) + [0, 5, -3, 10]


@pytest.mark.parametrize("size", [1, 2, 7, 30])
def test_the_inverse_is_numpys(size):
    matrix = np.corrcoef(np.random.default_rng(size).normal(size=(size, 50))).reshape(size, size)
    inverse = matrix + relations.RIDGE * np.eye(size)
    expected = np.linalg.inv(inverse)
    relations.invert(inverse)
    assert inverse == pytest.approx(expected)


def test_a_variable_that_contradicts_the_others_is_left_out_of_the_inverse():
    matrix = np.array([[1, 0.9, 0.9, 0], [0.9, 1, -0.9, 0.1], [0.9, -0.9, 1, 0], [0, 0.1, 0, 1]])
    kept, expected = np.ix_([0, 1, 3], [0, 1, 3]), np.zeros((4, 4))
    expected[kept] = np.linalg.inv(matrix[kept])
    relations.invert(matrix)
    assert matrix == pytest.approx(expected)


def test_the_averages_are_exponential_and_the_moments_those_of_the_rows():
    values = related(2000)
    memory, _ = learned(values)
    table = pd.DataFrame(values)
    for name, rows, series in (
        ("short", 6, table),
        ("long", 48, table),
        ("jitter", 24, table.diff().abs()),
    ):
        expected = series.ewm(alpha=1 / rows, adjust=False).mean().iloc[-1].to_numpy()
        assert memory.tags[name] == pytest.approx(expected)
    # The few rows that pass a bound weigh less.
    assert memory.tags["mean"] == pytest.approx(values.mean(axis=0), abs=0.02)
    assert memory.covariance == pytest.approx(np.tril(np.cov(values.T)), abs=0.03)


@pytest.mark.parametrize("missing", [None, 2])
def test_a_residual_is_that_of_a_ridge_regression_on_the_tags_that_are_there(missing):
    memory, _ = learned(related(500))
    tags, row = memory.tags, related(1, seed=1)[0]
    there = [j for j in range(4) if j != missing]
    standard = (row - tags["fitted_mean"]) / tags["fitted_deviation"]
    correlation = np.linalg.inv(memory.precision)
    if missing is not None:
        row[missing] = np.nan
        given = np.linalg.solve(correlation[np.ix_(there, there)], standard[there])
        standard[missing] = correlation[missing, there] @ given
    relations.find_residuals(tags, memory.precision, row, np.empty(4))
    for j in there:
        rest = [k for k in range(4) if k != j]
        slopes = np.linalg.solve(correlation[np.ix_(rest, rest)], correlation[rest, j])
        expected = (standard[j] - slopes @ standard[rest]) * tags["fitted_deviation"][j]
        assert tags["residual"][j] == pytest.approx(expected)
    assert np.isnan(tags["residual"]).sum() == 4 - len(there)


def test_a_bound_is_among_the_highest_peaks_of_the_blocks():
    values = np.random.default_rng(0).uniform(10, 20, (3000, 1))
    memory, ends = Memory.blank(1), [0]
    for row in range(len(values)):
        learned(values[row : row + 1], 600.0, memory)
        ends += [row + 1] * int(memory.pace["block_rows"][0] == 0)
    assert np.diff(ends).max() * 600 == 6 * HOUR
    for side, sign in enumerate((1, -1)):
        peaks = np.sort(np.maximum.reduceat(sign * values[: ends[-1], 0], ends[:-1]))[::-1]
        assert memory.sides["peaks"][0, LEVEL, side] == pytest.approx(peaks[:10])
        assert memory.sides["bound"][0, LEVEL, side] == pytest.approx(peaks[3])  # In 21 days.


def test_a_slot_of_the_calendar_holds_a_running_median_and_the_latest_mean():
    values = np.random.default_rng(0).uniform(10, 20, (6 * 1440, 1))
    memory, _ = learned(values)
    median, latest, *later = values.reshape(6, DAY_SLOTS, 15).mean(axis=2)
    for mean in later:
        median, latest = np.median([median, latest, mean], axis=0), mean
    assert memory.calendar[0, :DAY_SLOTS] == pytest.approx(np.c_[median, latest])


def test_a_score_is_the_weighted_sum_of_its_terms():
    values = related(1000)
    values[[600, 601, 900], 1] += 30
    readings = learned(values)[1].readings
    terms = "experience", "first", "tags", "resumed"
    evidence = np.log1p(readings["evidence"].reshape(-1, COUNT) @ FITTED.signals)
    expected = FITTED.intercept + FITTED.evidence * evidence
    expected += sum(getattr(FITTED, term) * readings[term] for term in terms)
    expected -= RECURRENCE * readings["recurrence"]
    assert all(np.ptp(readings[term]) for term in ("experience", "first", "recurrence"))
    assert readings["score"] == pytest.approx(expected, abs=1e-4)


def test_a_peers_residual_is_that_of_the_row_before_from_the_median_of_all():
    random, count, machines = np.random.default_rng(0), 400, 5
    table = random.uniform(-9, 9, (count, 1)) * [1, 2, 3, 4, 5] + random.uniform(-1, 1, (count, 5))
    members, times = (
        np.tile(np.arange(machines), count),
        np.repeat(60.0 * np.arange(count), machines),
    )
    out = Peers.blank(machines, 1).compare(members, times == 0, times, table.reshape(-1, 1))
    past = pd.DataFrame(table).expanding()
    offset, deviation = table - past.mean().shift(), past.std(ddof=0).shift()
    median = (offset / deviation).median(axis=1)[LEAST_READINGS:]
    slope = (offset / deviation).mul(median, axis=0).cumsum().div((median**2).cumsum(), axis=0)
    expected = (offset - (deviation * slope.shift()).mul(median, axis=0)).shift()
    assert out[:, 0, 0].reshape(count, machines)[200:] == pytest.approx(
        expected[200:].to_numpy(), abs=0.02
    )
