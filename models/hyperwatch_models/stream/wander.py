"""Room for fields that wander.

Such a field has shown only a few independent levels, so it will yet go beyond them by itself.
The normal is therefore fitted to points that have been spread out to match.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from hyperwatch_models.stream.encoding import CHANGE, NUMBER, WIDTH, Encoder
from hyperwatch_models.stream.entities import SLOW
from hyperwatch_models.stream.kernel import Floats, Ints, filled
from hyperwatch_models.stream.view import correlation

WANDER, MOST_WANDER = 8, 6
"""A field that has shown n independent levels may go WANDER / n deviations beyond them."""
NEGLIGIBLE = 0.03
TIED_LEVELS, TIED_CHANGES = 0.95, 0.7
"""The correlations from which fields wander together. Levels alone often agree by chance."""


def spread_out(
    points: Floats, encoder: Encoder, span: float, random: np.random.Generator
) -> Floats:
    """Add noise to normal points from `span` events. Return its size for each level column."""
    changes, numbers = (np.flatnonzero(encoder.kind == kind) for kind in (CHANGE, NUMBER))
    _, change, number = np.intersect1d(
        encoder.field[changes], encoder.field[numbers], return_indices=True
    )
    changes, numbers = changes[change], numbers[number]
    # The smaller a field's changes beside its spread, the fewer levels it has shown.
    ratio = np.minimum(encoder.scale[changes] / encoder.scale[numbers], 1)
    independent = span * SLOW / 2 * ratio**2
    wander = np.zeros(encoder.levels, np.float32)
    wander[numbers] = WANDER / np.maximum(independent, WANDER / MOST_WANDER) / WIDTH
    loose = wander[numbers] > NEGLIGIBLE
    if loose.any():
        _shake(points, numbers[loose], changes[loose], wander[numbers[loose]], random)
    return wander


def _shake(
    points: Floats, levels: Ints, changes: Ints, sizes: Floats, random: np.random.Generator
) -> None:
    """Move tied columns together and in proportion, so that their relations stay as sharp."""
    (together, spread), (in_step, _) = (_correlated(points[c, :500]) for c in (levels, changes))
    tied = (np.abs(together) > TIED_LEVELS) & (in_step * np.sign(together) > TIED_CHANGES)
    count, group = connected_components(tied, directed=False)
    members = np.bincount(group)[group]
    if count < len(group):
        leader = np.unique(group, return_index=True)[1][group]
        share = np.bincount(group, sizes / spread)[group] / members
        sign = np.sign(together[leader, np.arange(len(group))])
        sizes = np.where(members > 1, sign * share * spread, sizes).astype(np.float32)
    points[levels] += sizes[:, None] * random.standard_normal((count, points.shape[1]), "f4")[group]


def _correlated(points: Floats) -> tuple[Floats, Floats]:
    centred = filled(points)
    centred -= centred.mean(axis=1, keepdims=True)
    spread = centred.std(axis=1) + np.float32(1e-6)
    return correlation(centred / spread[:, None]).astype(np.float32), spread
