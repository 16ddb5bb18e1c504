"""Verdicts that hold for one entity alone.

They stay out of the hypergraph, where they would reach every other entity.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hyperwatch_models.stream.encoding import Encoder
from hyperwatch_models.stream.kernel import Flags, Floats, Ints, filled, kernel
from hyperwatch_models.stream.labelled import LabelledExamples


@dataclass
class LocalVerdicts:
    """One entry an example, sorted by entity."""

    entity: Ints
    anomalous: Flags
    levels: Floats
    """Shape (examples, level columns)."""

    @classmethod
    def of(cls, labelled: LabelledExamples, encoder: Encoder) -> Self:
        places = labelled.rows.used()
        places = places[~labelled.shared[places]]
        places = places[np.argsort(labelled.rows.entity[places], kind="stable")]
        levels = filled(encoder.encode(labelled.rows, places)[: encoder.levels])
        return cls(labelled.rows.entity[places], labelled.anomalous[places], levels.T.copy())

    def lean(self, points: Floats, entity: Ints, reach: float, out: Floats) -> None:
        """Write from -1 to 1 how near each event is to its entity's anomalies, not its normals."""
        first, last = self.entity.searchsorted(entity), self.entity.searchsorted(entity, "right")
        out[:] = _lean(points, first, last, self.anomalous, self.levels, reach + 0.005)


@kernel
def _lean(
    points: Floats, first: Ints, last: Ints, anomalous: Flags, levels: Floats, reach: float
) -> Floats:
    out = np.zeros(len(first), np.float32)
    for i in range(len(first)):
        yes = no = np.inf
        for example in range(first[i], last[i]):
            squares = 0.0
            for j in range(levels.shape[1]):
                squares += (points[j, i] - levels[example, j]) ** 2
            if anomalous[example]:
                yes = min(yes, squares)
            else:
                no = min(no, squares)
        if last[i] > first[i]:
            out[i] = np.exp(-yes / reach**2) - np.exp(-no / reach**2)
    return out
