"""What is normal in one view of the points, their levels or their changes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.stream.encoding import MARK_SPREAD, quantiles
from hyperwatch_models.stream.kernel import (
    Doubles,
    Floats,
    Ints,
    bare_kernel,
    reordering_helper,
)
from hyperwatch_models.stream.neighbours import GROUP, grouped, mean_distance
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.tiles import product

MIN_SPREAD = 0.025
EXTENT = 4
"""The usual range spans at most this many deviations, so rare but usual values stay quiet."""
MIN_TAIL = 0.15
"""The least length of a tail, in deviations. One that is all ties has length 1."""
RIDGE = 0.0003
"""No relation counts as tighter than about 2% of a column's spread."""
BLAME = 3.5
"""Standard deviations, alone or given the other columns, from which a column is to blame."""


@dataclass
class View:
    mean: Floats
    spread: Floats
    tails: Floats
    """Shape (4, columns): where the lower and the upper tail begin, and one over their lengths."""
    precision: Floats
    """The inverse of the correlation matrix, with a ridge."""
    anchors: Floats
    """Normal points, for the distance to the nearest."""

    @classmethod
    def fit(cls, points: Floats, noise: Doubles, anchors: int) -> Self:
        """Learn from shuffled normal points, of which the first become the anchors.

        Each column is taken to have independent `noise` on top of its own spread.
        """
        marks = np.nan_to_num(quantiles(points[:, :1000], (0.005, 0.1, 0.9, 0.995)))
        low, lower, upper, high = marks = marks.astype(np.float32)
        mean, spread, standard = np.empty_like(low), np.empty_like(low), np.empty_like(points)
        _winsorise(points, 2 * low - high, 2 * high - low, mean, spread, standard)
        signal, spread = spread, np.hypot(spread, noise)
        matrix = np.outer(signal / spread, signal / spread).astype(np.float64) * correlation(
            standard
        )
        np.fill_diagonal(matrix, 1 + RIDGE)
        # A column that seldom moves is like a mark: one small step is no emergency.
        floor = np.where(upper - lower < 1e-6, MARK_SPREAD, MIN_SPREAD)
        extent = np.maximum(high - mean, mean - low)
        spread = np.max([spread, floor, extent / EXTENT], axis=0).astype(np.float32)
        low, lower, upper, high = (marks - mean) / spread
        lengths = np.array([lower - low, high - upper])
        lengths = np.where(lengths > 1e-4, np.maximum(lengths, MIN_TAIL), 1)
        tails = np.array([lower, upper, *1 / np.maximum(lengths, noise > 0)])
        _invert(matrix, np.empty(len(matrix)))
        view = cls(mean, spread, tails, matrix.astype(np.float32), np.empty(0, np.float32))
        some = view.spatial(view.standardise(points[:, :anchors].copy()))
        view.anchors = grouped(some)[: anchors // GROUP]
        return view

    def standardise(self, points: Floats, run: Run = at_once) -> Floats:
        """Return standard units, with what the other columns suggest in place of each NaN."""
        standard = np.empty(points.shape, np.float32)
        run(self._standardise, points, standard)
        return standard

    def _standardise(self, points: Floats, standard: Floats) -> None:
        if _standardise(points, self.mean, self.spread, standard):
            gaps, x = np.zeros(points.shape[1], np.int32), np.empty(len(points), np.float32)
            _impute(points, self.precision, gaps, x, standard)

    def spatial(self, standard: Floats, run: Run = at_once) -> Floats:
        """Return the units for distances, in which nearly constant columns count for less."""
        spatial = np.empty_like(standard)
        run(np.multiply, standard, np.sqrt(self.spread)[:, None], spatial)
        return spatial

    def measure(self, standard: Floats, run: Run = at_once) -> Floats:
        """Return four distances from normal, with shape (4, events).

        They are the distance to the nearest normal points, the Mahalanobis distance, the worst
        misfit of one column given the others, and the furthest excursion into one column's tail.
        """
        out = np.empty((4, standard.shape[1]), np.float32)
        run(out.fill, 0)
        if len(self.anchors):
            mean_distance(self.spatial(standard, run), self.anchors, out[0], run)
        pulls = product(self.precision, standard, run)
        run(_measure, standard, pulls, self.precision, self.tails, out)
        return out

    def suspicion(self, standard: Floats) -> Floats:
        """Return each column's squared deviation, alone plus given the others."""
        pulls = product(self.precision, standard)[:, : standard.shape[1]]
        given: Floats = pulls * pulls / self.precision.diagonal()[:, None]
        return given + standard * standard

    def blame(self, point: Floats, at_least: int, at_most: int) -> tuple[Ints, Doubles, Floats]:
        """Return the columns to blame, how much each, and the point as it would usually be.

        The worst column is set aside until the rest look normal. Those that are set aside are
        predicted from the rest, by conjugate directions.
        """
        x, left = self.standardise(point)[:, 0].astype(np.float64), ~np.isnan(point[:, 0])
        usual, pull = both = np.array([x, (self.precision * x).sum(axis=1)])
        alone, diagonal = x * x, self.precision.diagonal().astype(np.float64)
        amounts, directions = dict[int, float](), list[Doubles]()
        for _ in range(min(at_most, int(left.sum()))):
            given = pull * pull / diagonal
            worst = int(np.where(left, given + alone, -1).argmax())
            amount = max(given[worst], alone[worst])
            if len(amounts) >= at_least and amount < BLAME**2:
                break
            direction = np.zeros(both.shape)
            direction[0, worst], direction[1] = 1, self.precision[worst]
            for earlier in directions:
                direction -= earlier[1, worst] * earlier
            direction /= (length := np.sqrt(direction[1, worst]))
            both -= pull[worst] / length * direction
            diagonal -= direction[1] ** 2
            amounts[worst], left[worst], diagonal[worst] = amount, False, np.inf
            directions.append(direction)
        usual = (usual * self.spread + self.mean).astype(np.float32)
        return np.array(list(amounts), np.int64), np.array(list(amounts.values())), usual


@bare_kernel
def _winsorise(
    points: Floats, low: Floats, high: Floats, mean: Floats, spread: Floats, standard: Floats
) -> None:
    """Write the mean, spread and standard units of the points, held between the bounds."""
    for j in range(len(points)):
        column, out = points[j], standard[j]
        for i in range(len(column)):
            out[i] = low[j] if column[i] < low[j] else high[j] if column[i] > high[j] else column[i]
        count, total, squares = _moments(out)
        mean[j] = total / count
        spread[j] = np.sqrt(max(squares / count - (total / count) ** 2, 0.02**2))
        centre, unit = mean[j], np.float32(1) / spread[j]
        for i in range(len(out)):
            out[i] = np.float32(0) if np.isnan(out[i]) else (out[i] - centre) * unit


@reordering_helper
def _moments(values: Floats) -> tuple[float, float, float]:
    """Return the count, the sum and the sum of squares of the values that are not NaN."""
    count, total, squares = 1e-9, 0.0, 0.0
    for i in range(len(values)):
        present = not np.isnan(values[i])
        x = np.float64(values[i]) if present else 0.0
        count, total, squares = count + present, total + x, squares + x * x
    return count, total, squares


def correlation(standard: Floats) -> Floats:
    """Return the correlation matrix of points in standard units."""
    columns, count = standard.shape
    by_event = np.ascontiguousarray(standard.T)
    return product(by_event, by_event)[:, :columns] / np.float32(count)


@bare_kernel
def _invert(matrix: Doubles, row: Doubles) -> None:
    """Sweep on every pivot (Goodnight 1979). LAPACK's bits would depend on its threads."""
    size = len(matrix)
    for k in range(size):
        for j in range(size):
            row[j] = matrix[max(j, k), min(j, k)]
        for j in range(size):
            factor, target = row[j] / row[k], matrix[j]
            for i in range(j + 1):
                target[i] -= factor * row[i]
        for j in range(size):
            matrix[max(j, k), min(j, k)] = row[j] / row[k]
        matrix[k, k] = -1 / row[k]
    for j in range(size):
        for i in range(j + 1):
            matrix[j, i] = matrix[i, j] = -matrix[j, i]


@bare_kernel
def _standardise(points: Floats, mean: Floats, spread: Floats, standard: Floats) -> bool:
    """Write 0 for each NaN, and return whether there was any."""
    has_gaps = False
    for j in range(len(points)):
        centre, unit = mean[j], np.float32(1) / spread[j]
        for i in range(points.shape[1]):
            is_gap = np.isnan(points[j, i])
            standard[j, i] = np.float32(0) if is_gap else (points[j, i] - centre) * unit
            has_gaps |= is_gap
    return has_gaps


@bare_kernel
def _impute(
    points: Floats, precision: Floats, gaps: NDArray[np.int32], x: Floats, standard: Floats
) -> None:
    columns, count = points.shape
    for j in range(columns):
        for i in range(count):
            gaps[i] += np.isnan(points[j, i])
    for i in range(count):
        if 0 < gaps[i] < columns:
            for j in range(columns):
                x[j] = standard[j, i]
            for _ in range(min(gaps[i], 4)):  # Gauss-Seidel, towards the conditional mean
                for j in range(columns):
                    if np.isnan(points[j, i]):
                        x[j] -= _dot(precision[j], x) / precision[j, j]
                        standard[j, i] = x[j]


@reordering_helper
def _dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for j in range(len(a)):
        total += a[j] * b[j]
    return float(total)


@bare_kernel
def _measure(
    standard: Floats, pulls: Floats, precision: Floats, tails: Floats, out: Floats
) -> None:
    columns, count = standard.shape
    joint, misfit, excursion = out[1], out[2], out[3]
    for j in range(columns):
        x, pull, unit = standard[j], pulls[j], np.float32(1) / np.sqrt(precision[j, j])
        lower, upper, below, above = tails[0, j], tails[1, j], tails[2, j], tails[3, j]
        for i in range(count):
            joint[i] += pull[i] * x[i]
            misfit[i] = max(misfit[i], abs(pull[i]) * unit)
            excursion[i] = max(excursion[i], max((lower - x[i]) * below, (x[i] - upper) * above))
    for i in range(count):
        joint[i] = np.sqrt(abs(joint[i]))
