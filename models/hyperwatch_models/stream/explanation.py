"""Which fields drove an event's anomaly score, and which labelled example is nearest."""

import math

import numpy as np

from hyperwatch_models.stream.evidence.kind import Batch, Blame
from hyperwatch_models.stream.fit import Fit
from hyperwatch_models.stream.kernel import Ints, filled
from hyperwatch_models.stream.labelled import LabelledExamples
from hyperwatch_models.stream.neighbours import GROUP, grouped, nearest
from hyperwatch_models.stream.normality import batch_of
from hyperwatch_models.stream.rows import Rows
from hyperwatch_models.stream.view import BLAME
from hyperwatch_models.stream.weighting import closeness

MOST_REASONS = 8
"""From each kind of evidence."""
DUST = 1e-6
"""A number is 0 if it is this small beside both the other number and the field's ordinary size."""
_LEAST_SIZE = 1e-9


def _unexcused(fit: Fit, rows: Rows) -> Batch:
    points = fit.encoder.encode(rows)
    matched, examples = fit.acceptances.match(rows, np.arange(len(rows)))
    if len(matched):
        points[:, matched] = fit.acceptances.excuse(points[:, matched], examples, fit.encoder)
    return batch_of(fit.encoder, fit.isolating, points, rows)


def drivers(fit: Fit, rows: Rows) -> Ints:
    """Return the most suspect field of each event, or -1 if the model has no fields."""
    batch = _unexcused(fit, rows)
    fields, amounts = zip(*(kind.suspects(batch) for kind in fit.normality.kinds), strict=True)
    worst: Ints = np.array(fields)[np.argmax(amounts, axis=0), np.arange(len(rows))]
    return worst


def blame(fit: Fit, row: Rows) -> list[Blame]:
    """Return the fields that drove one event's anomaly score, the worst first.

    Their amounts are shares, which add up to 1.
    """
    batch, found = _unexcused(fit, row), dict[int, Blame]()
    for one in (one for kind in fit.normality.kinds for one in kind.blame(batch, MOST_REASONS)):
        first = found.setdefault(one.field, one)
        # The first kind that finds the field plainly off says what would be usual.
        usual = first.usual if first.amount >= BLAME**2 else one.usual
        found[one.field] = Blame(one.field, usual, max(first.amount, one.amount))
    total = sum(one.amount for one in found.values()) or 1
    shares = [one._replace(amount=one.amount / total) for one in found.values()]
    return sorted(shares, key=lambda one: -one.amount)


def as_told(fit: Fit, row: Rows, field: int, usual: float) -> tuple[float, float]:
    """Return an event's number and the usual one, fit for people.

    The model extrapolates from other fields, so `usual` is held within what this one has been.
    """
    observed = float(row.values[0, field])
    low, high, size = fit.extents[:, field].tolist()
    # The memory lacks a level that the entity has only lately moved to, but its average has it.
    average = observed - float(row.changes[0, field])
    if math.isfinite(average):
        slack = DUST * abs(observed - average)  # Changes are in single precision.
        low, high = min(low, average + slack), max(high, average - slack)
    usual = min(max(usual, low), high)

    def dusted(number: float, other: float) -> float:
        return 0.0 if abs(number) < DUST * min(max(_LEAST_SIZE, size), abs(other)) else number

    return dusted(observed, usual), dusted(usual, observed)


def nearest_example(fit: Fit, labelled: LabelledExamples, row: Rows) -> tuple[int, float] | None:
    """Return the place of the nearest example that holds for this entity, and its similarity."""
    places = labelled.rows.used()
    places = places[labelled.shared[places] | (labelled.rows.entity[places] == row.entity[0])]
    if not len(places):
        return None
    levels = fit.encoder.levels
    point = filled(fit.encoder.encode(row)[:levels])
    examples = filled(fit.encoder.encode(labelled.rows, places)[:levels])
    distances = np.sqrt(((examples - point) ** 2).sum(axis=0))
    reach = nearest(point, grouped(fit.normal[:, :GROUP]))[1][0]
    best = int(distances.argmin())
    return int(places[best]), float(closeness(distances[best : best + 1], reach, reach)[0])
