"""What each tag should read, given all the others: a linear regression of each on the rest.

With the precision matrix P of the standardised readings z, the residual of tag j is (P z)_j / P_jj.
"""

import numpy as np

from hyperwatch_models.signals.row import Row
from hyperwatch_models.signals.state import RELATION, RELATION_STEP, WEEK, Record, Records
from hyperwatch_models.stream.kernel import Doubles, bare_kernel, helper

RIDGE = 0.01
LEAST_READINGS = 30
MEMORY_ROWS, MEMORY_SECONDS = 20_000, WEEK
REFIT_ROWS = 1000
"""A fit lasts for a tenth of the rows so far, and for this many at most."""
SUSPECT, LEAST_PART = 1.5, 0.25
"""A tag takes the blame for another's residual if it has moved so many times as far, and
that explains this share of the residual."""


@bare_kernel
def find_residuals(tags: Records, precision: Doubles, values: Doubles, standard: Doubles) -> None:
    """Set each tag's `residual`, in its own units: NaN if it has no reading or no fit.

    A missing reading is estimated from the others. `standard` is room to work in.
    """
    for j in range(len(tags)):
        tag = tags[j]
        if tag.fitted_deviation and not np.isnan(values[j]):
            tag.standard = (values[j] - tag.fitted_mean) / tag.fitted_deviation
        standard[j], tag.residual = tag.standard, np.nan
    for is_missing in (True, False):
        for j in range(len(tags)):
            tag = tags[j]
            if not tag.fitted_deviation or np.isnan(values[j]) != is_missing:
                continue
            residual = 0.0
            # One that has never changed is tied to no other, and devices have many such.
            for k in range(len(tags)) if tag.changes else range(j, j + 1):
                residual += precision[j, k] * standard[k]
            residual /= precision[j, j]
            if is_missing:
                tag.standard = standard[j] = standard[j] - residual
            else:
                tag.residual = residual * tag.fitted_deviation


@helper
def learn(
    pace: Record, tags: Records, covariance: Doubles, values: Doubles, weight: float, work: Doubles
) -> None:
    """Move the means and covariances towards a row. `work` has the shape (2, tags)."""
    memory = max(MEMORY_ROWS, MEMORY_SECONDS / pace.interval) if pace.interval else MEMORY_ROWS
    for j in range(len(tags)):
        if np.isnan(values[j]):
            work[0, j] = 0.0
            continue
        tag = tags[j]
        rate, offset = weight / min(tag.readings, memory), values[j] - tag.mean
        work[0, j], work[1, j] = rate, offset
        tag.mean += rate * offset
        for k in range(j + 1 if tag.changes else 0):
            if work[0, k]:
                pair = max(rate, work[0, k])
                covariance[j, k] = (1 - pair) * (covariance[j, k] + pair * offset * work[1, k])


@helper
def refit(row: Row) -> None:
    """Fit the regressions anew if that is due. A text explains nothing, and nothing explains it."""
    pace, tags, covariance, precision = row.pace, row.tags, row.covariance, row.precision
    count = len(tags)
    if pace.rows < pace.refit_at:
        return
    pace.refit_at = pace.rows + min(max(pace.rows // 10, 10), REFIT_ROWS)
    known = 0
    for j in range(count):
        known += tags[j].readings >= LEAST_READINGS and tags[j].changes > 0
    precision[:] = 0.0
    for j in range(count):
        tag = tags[j]
        is_ready = known > 1 and tag.readings >= max(LEAST_READINGS, 2 * known)
        tag.fitted_mean, tag.standard = tag.mean, 0.0
        tag.fitted_deviation = np.sqrt(covariance[j, j] + tag.floor**2) if is_ready else 0.0
        for k in range(j):
            scale = tag.fitted_deviation * tags[k].fitted_deviation
            if scale and not (row.settings[j].is_text or row.settings[k].is_text):
                precision[j, k] = precision[k, j] = covariance[j, k] / scale
        precision[j, j] = (1 + RIDGE) * is_ready
    invert(precision)
    for j in range(count):
        if not precision[j, j]:
            tags[j].fitted_deviation = 0.0


@bare_kernel
def invert(matrix: Doubles) -> None:
    """Invert a symmetric matrix in place, by sweeps.

    Correlations from rows with gaps can contradict each other. A variable that would make the
    matrix indefinite is left out: its row and column become 0.
    """
    count = len(matrix)
    for pivot in range(count):
        size = matrix[pivot, pivot]
        for j in range(count):
            if j != pivot and size >= RIDGE / 2 and matrix[j, pivot]:
                factor = matrix[j, pivot] / size
                for k in range(count):
                    matrix[j, k] -= factor * matrix[pivot, k]
        for j in range(count):
            swept = matrix[pivot, j] / size if size >= RIDGE / 2 else 0.0
            matrix[j, pivot] = matrix[pivot, j] = swept
        matrix[pivot, pivot] = -1 / size if size >= RIDGE / 2 else 0.0
    for j in range(count):
        for k in range(count):
            matrix[j, k] = -matrix[j, k]


@helper
def culprit(row: Row, moves: Doubles, j: int) -> int:
    """Return the tag that broke the relation of tag `j`, or -1 if only an input could have.

    When power fails in sunshine, the sunshine looks as wrong as the power. But it is the power that
    has left its own course, or its peers': `moves` holds how far each tag has, or NaN.
    """
    tags, is_input = row.tags, row.settings[j].is_input
    if not tags[j].fitted_deviation:
        return j
    residual = tags[j].residual_average / tags[j].fitted_deviation
    own = 0.0 if is_input else abs(moves[j]) / tags[j].fitted_deviation
    found, most = -1 if is_input else j, LEAST_PART * abs(residual)
    for k in range(len(tags)):
        if k == j or row.settings[k].is_input or not tags[k].fitted_deviation:
            continue
        move = moves[k] / tags[k].fitted_deviation
        part = np.sign(residual) * move * row.precision[j, k] / row.precision[j, j]
        if part > most and (
            abs(move) > SUSPECT * own or _own_evidence(row, k) > 2 * _own_evidence(row, j) + 1
        ):
            found, most = k, part
    return found


@helper
def _own_evidence(row: Row, j: int) -> float:
    """Return a tag's evidence from all but the relations."""
    evidence = row.now[j].evidence
    return float(evidence.sum() - evidence[RELATION] - evidence[RELATION_STEP])
