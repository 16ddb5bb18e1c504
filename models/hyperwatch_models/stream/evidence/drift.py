"""How far the slow averages have moved: a shift too small or too gradual to see in one event."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.encoding import HUGE, NUMBER, WIDTH, quantiles
from hyperwatch_models.stream.evidence.kind import Batch, Blame, Kind, Measure, Training
from hyperwatch_models.stream.kernel import Doubles, Floats, Ints, bare_kernel
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.rows import Rows
from hyperwatch_models.stream.view import BLAME

HEAVY_TAIL = 4
"""Fields whose middle 98% is this many times as wide as their middle 68% are left out: their
averages only echo single events."""
DRIFTED = 1.5
"""In usual ranges: from here on a field is to blame."""
FURTHEST = 2.5
"""A lasting shift counts as no more, or it would drown out whatever else happens during it."""
SLACK = 0.5
"""Deviations of the field itself that are added to the usual range of its average."""


@dataclass
class Drift(Kind):
    MEASURES = (Measure("drift", 0.5),)
    IS_GRADUAL = True

    fields: Ints
    centre: Doubles
    below: Doubles
    above: Doubles
    """One over the distance from the centre to each end of the usual range."""

    @classmethod
    def fit(cls, training: Training, last: Self | None) -> Self:
        normal, encoder = training.rows, training.encoder
        columns = np.flatnonzero(encoder.kind == NUMBER)
        values = np.clip(normal.values[:, encoder.field[columns]].T, -HUGE, HUGE)
        least, lower, upper, most = quantiles(values, (0.01, 0.16, 0.84, 0.99))
        columns = columns[most - least < HEAVY_TAIL * (upper - lower)]
        fields = encoder.field[columns]
        averages = np.clip(normal.values - normal.changes, -HUGE, HUGE)[:, fields].T
        low, centre, high = quantiles(averages, (0.02, 0.5, 0.98))
        slack = encoder.scale[columns] * (SLACK / WIDTH + 2 * training.inflation[columns])
        return cls(fields, centre, 1 / (low - centre - slack), 1 / (high - centre + slack))

    def furthest(self, rows: Rows, run: Run = at_once) -> tuple[Floats, Ints]:
        """Return each event's furthest average, up to `FURTHEST`, and its index in `fields`."""
        furthest, which = np.empty(len(rows), np.float32), np.zeros(len(rows), np.int64)
        run(_measure, rows.values, rows.changes, furthest, which, *vars(self).values())
        return furthest, which

    def measure(self, batch: Batch) -> Floats:
        if batch.rows is None:
            return np.zeros((1, len(batch.isolation)), np.float32)
        return self.furthest(batch.rows, batch.run)[0][None]

    def blame(self, batch: Batch, most: int) -> list[Blame]:
        assert batch.rows is not None
        (distance,), (which,) = self.furthest(batch.rows)
        if not distance > DRIFTED:
            return []
        return [Blame(int(self.fields[which]), float(self.centre[which]), BLAME**2)]

    def suspects(self, batch: Batch) -> tuple[Ints, Floats]:
        assert batch.rows is not None
        (fields, amounts), (distance, which) = super().suspects(batch), self.furthest(batch.rows)
        drifted = distance > DRIFTED
        fields[drifted], amounts[drifted] = self.fields[which[drifted]], 2 * BLAME**2
        return fields, amounts


@bare_kernel
def _measure(
    values: Doubles,
    changes: Floats,
    furthest: Floats,
    which: Ints,
    fields: Ints,
    centre: Doubles,
    below: Doubles,
    above: Doubles,
) -> None:
    for i in range(len(values)):
        most = 0.0
        for k in range(len(fields)):
            j = np.uint64(fields[k])
            offset = values[i, j] - changes[i, j] - centre[k]
            distance = max(offset * below[k], offset * above[k])
            # After a huge value the subtraction above leaves only rounding error.
            if distance > most and abs(changes[i, j]) * above[k] < 1e5:
                most, which[i] = distance, k
        furthest[i] = min(most, FURTHEST)
