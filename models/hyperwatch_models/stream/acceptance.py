"""What a "normal" verdict on a strange event accepts: its strange fields, at about their values.

Such fields of a later event count as missing, and everything else about it is still watched.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.encoding import Encoder
from hyperwatch_models.stream.kernel import Flags, Floats, Ints, kernel
from hyperwatch_models.stream.pins import Pins

TOLERANCE = 0.35
"""In encoded units: about two deviations near the centre, and a factor of 1.4 far from it."""
EVERY_ENTITY = -1


@dataclass
class Acceptances:
    """One entry for each pinned example that accepts something."""

    entity: Ints
    columns: Flags
    """Shape (examples, columns): those of the accepted fields."""
    levels: Floats
    """Shape (examples, level columns)."""

    @classmethod
    def of(cls, pins: Pins, places: Ints, encoder: Encoder) -> Self:
        places = places[pins.accepted[places].any(axis=1)]
        return cls(
            np.where(pins.shared[places], EVERY_ENTITY, pins.rows.entity[places]),
            np.ascontiguousarray(pins.accepted[places][:, encoder.field]),
            np.ascontiguousarray(encoder.encode(pins.rows, places)[: encoder.levels].T),
        )

    def excuse(self, points: Floats, entity: Ints, candidates: Ints) -> tuple[Ints, Ints, Floats]:
        """Return the candidates that match, their examples, and their points less those fields."""
        return _excuse(points, entity, candidates, self.entity, self.columns, self.levels)


@kernel
def _excuse(
    points: Floats, entity: Ints, candidates: Ints, scope: Ints, columns: Flags, levels: Floats
) -> tuple[Ints, Ints, Floats]:
    lists, sizes = (
        np.empty((len(scope), levels.shape[1] + 1), np.int64),
        np.zeros(len(scope), np.int64),
    )
    for e in range(len(scope)):
        for j in range(levels.shape[1]):
            lists[e, sizes[e]] = j
            sizes[e] += columns[e, j]
    matched, example, count = np.empty_like(candidates), np.empty_like(candidates), 0
    for i in candidates:
        best, widest = -1, 0
        for e in range(len(scope)):
            if sizes[e] > widest and (scope[e] == EVERY_ENTITY or scope[e] == entity[i]):
                for k in range(sizes[e]):
                    if not abs(points[lists[e, k], i] - levels[e, lists[e, k]]) <= TOLERANCE:
                        break
                else:
                    best, widest = e, sizes[e]
        if best >= 0:
            matched[count], example[count] = i, best
            count += 1
    excused = np.empty((len(points), count), np.float32)
    for j in range(len(points)):
        for k in range(count):
            excused[j, k] = np.nan if columns[example[k], j] else points[j, matched[k]]
    return matched[:count], example[:count], excused
