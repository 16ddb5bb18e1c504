"""What the sections share: reading a labelled table, and writing figures as Markdown."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def load(path: Path) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return a Parquet table's features, with texts one-hot, and its column `label`."""
    frame = pd.read_parquet(path)
    labels = frame.pop("label").to_numpy(np.int64)
    return pd.get_dummies(frame).to_numpy(np.float64), labels


def markdown(table: pd.DataFrame, corner: str = "Data", digits: int = 3) -> str:
    """Lay out a frame, its index first. Floats get `digits` decimals, and NaN becomes a dash."""

    def cell(value: object) -> str:
        if isinstance(value, float | np.floating):
            return "-" if np.isnan(value) else f"{value:.{digits}f}"
        return f"{value:,}" if isinstance(value, int | np.integer) else str(value)

    rows = [[corner, *map(str, table.columns)], ["---", *["---:"] * table.shape[1]]]
    rows += [[str(name), *map(cell, values)] for name, *values in table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def with_mean(table: pd.DataFrame) -> pd.DataFrame:
    """Add a last row with the mean of each column of floats. Counts keep their type."""
    means = table.select_dtypes("float").mean().reindex(table.columns)
    return pd.concat([table.astype(object), means.to_frame("**Mean**").T])


def difference(ours: ArrayLike, theirs: ArrayLike) -> tuple[float, float]:
    """Return the mean of paired differences, and its standard error."""
    gaps = np.asarray(ours, np.float64) - np.asarray(theirs, np.float64)
    return float(gaps.mean()), float(gaps.std(ddof=1) / np.sqrt(len(gaps)))


def listed(names: ArrayLike) -> str:
    """Return "a, b and c", or "none"."""
    *first, last = [str(name) for name in np.asarray(names)] or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def standing(
    table: pd.DataFrame, ours: str, rival: str, lower_wins: bool = False, rows: str = "tables"
) -> str:
    """Say in one list item how two columns compare. Under two standard errors is a tie."""
    gap, error = difference(table[ours], table[rival])
    sign = -1 if lower_wins else 1
    verb = "ties with" if abs(gap) <= 2 * error else "beats" if sign * gap > 0 else "loses to"
    behind = int((sign * (table[ours] - table[rival]).round(3) < 0).sum())
    return (
        f'- {verb} "{rival}": {gap:+.3f}, standard error {error:.3f}; '
        f"worse on {behind} of {len(table)} {rows}."
    )
