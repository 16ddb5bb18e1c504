"""Which fields made an event strange, and which labelled example is nearest."""

from typing import NamedTuple

import numpy as np

from hyperwatch_models.stream import view
from hyperwatch_models.stream.drift import BLAME
from hyperwatch_models.stream.encoding import CATEGORY, CHANGE, NUMBER, RARITY
from hyperwatch_models.stream.fit import Fit
from hyperwatch_models.stream.kernel import Floats, Ints, filled
from hyperwatch_models.stream.neighbours import nearest
from hyperwatch_models.stream.pins import Pins
from hyperwatch_models.stream.rows import Rows
from hyperwatch_models.stream.weighting import closeness

MOST_COLUMNS = 8


class Blame(NamedTuple):
    field: int
    usual: float
    """A number or the code of a text, given the fields that are not to blame. NaN if unknown."""
    share: float


def _unexcused(fit: Fit, rows: Rows) -> Floats:
    points = fit.encoder.encode(rows)
    matched, examples = fit.acceptances.match(rows, np.arange(len(rows)))
    if len(matched):
        points[:, matched] = fit.acceptances.excuse(points[:, matched], examples, fit.encoder)
    return points


def drivers(fit: Fit, rows: Rows) -> Ints:
    """Return the most suspect field of each event, or -1 if the model has no fields."""
    points, levels = _unexcused(fit, rows), fit.encoder.levels
    if not levels:
        return np.full(len(rows), -1)
    level, change = fit.normality.level, fit.normality.change
    suspicion = np.concatenate(
        [
            level.suspicion(level.standardise(points[:levels])),
            change.suspicion(change.standardise(points[levels:])),
        ]
    )
    drift = fit.normality.drift
    fields: Ints = fit.encoder.field[suspicion.argmax(axis=0)]
    furthest, which = drift.measure(rows)
    drifted = (furthest > BLAME) & (suspicion.max(axis=0) < 2 * view.BLAME**2)
    fields[drifted] = drift.fields[which[drifted]]
    return fields


def blame(fit: Fit, row: Rows) -> list[Blame]:
    """Return the fields that drove one event's strangeness, the worst first."""
    encoder, levels, point = fit.encoder, fit.encoder.levels, _unexcused(fit, row)
    level, level_amounts, usual_level = fit.normality.level.blame(point[:levels], 1, MOST_COLUMNS)
    change, amounts, usual_change = fit.normality.change.blame(point[levels:], 0, MOST_COLUMNS)
    usual_point = np.concatenate([usual_level, usual_change])
    found: dict[int, tuple[float, float]] = {}
    for column, amount in zip([*level, *levels + change], [*level_amounts, *amounts], strict=True):
        field, kind = int(encoder.field[column]), encoder.kind[column]
        if field in found:
            found[field] = found[field][0], max(found[field][1], amount)
        elif kind == CHANGE:
            average = row.values[0, field] - row.changes[0, field]
            found[field] = average + encoder.decode(column, usual_point[column]), amount
        else:
            found[field] = _usual_level(fit, field, usual_point), amount
    for field, usual in zip(*fit.normality.drift.blame(row), strict=True):
        if field not in found or found[field][1] < view.BLAME**2:
            found[int(field)] = usual, view.BLAME**2
    total = sum(amount for _, amount in found.values()) or 1
    blamed = [Blame(field, usual, amount / total) for field, (usual, amount) in found.items()]
    return sorted(blamed, key=lambda one: -one.share)


def _usual_level(fit: Fit, field: int, usual: Floats) -> float:
    encoder = fit.encoder
    numbers, categories, rarities = (
        np.flatnonzero((encoder.field == field) & (encoder.kind == kind))
        for kind in (NUMBER, CATEGORY, RARITY)
    )
    if len(numbers):
        lower, upper = fit.normality.level.tails[:2, numbers[0]]
        # A field that nearly always has one value is usually that, whatever the others suggest.
        return encoder.decode(numbers[0], usual[numbers[0]] if lower < upper else 0)
    if len(categories) and usual[categories].max() > 0.5:
        return float(encoder.centre[categories[usual[categories].argmax()]])
    return float(encoder.centre[rarities[0]]) if len(rarities) else np.nan


def nearest_pin(fit: Fit, pins: Pins, row: Rows) -> tuple[int, float] | None:
    """Return the place of the nearest example that holds for this entity, and its similarity."""
    places = pins.rows.used()
    places = places[pins.shared[places] | (pins.rows.entity[places] == row.entity[0])]
    if not len(places):
        return None
    levels = fit.encoder.levels
    point = filled(fit.encoder.encode(row)[:levels])
    examples = filled(fit.encoder.encode(pins.rows, places)[:levels])
    distances = np.sqrt(((examples - point) ** 2).sum(axis=0))
    reach = nearest(point, fit.window.families.anchors)[1][0]
    best = int(distances.argmin())
    return int(places[best]), float(closeness(distances[best : best + 1], reach)[0])
