"""CSV, JSON Lines and Parquet files to events."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from numpy.typing import NDArray

from hyperwatch_connectors.errors import ReadError, Reject
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.settings import InputSettings


@dataclass(frozen=True)
class Chunk:
    events: Events
    rejects: list[Reject]
    truth: NDArray[np.float64] | None
    progress: float


def read_file(
    path: str | Path, *, truth: str | None = None, settings: InputSettings | None = None
) -> Iterator[Chunk]:
    readers = {".parquet": pyarrow.parquet.read_table, ".csv": pyarrow.csv.read_csv}
    try:
        table = readers.get(Path(path).suffix, pyarrow.json.read_json)(path)
    except (OSError, ValueError) as error:
        raise ReadError(f"{path}: {error}") from None
    if truth is not None and truth not in table.column_names:
        raise ReadError(f"{path}: there is no column {truth!r}")
    for start in range(0, len(table), 2048):
        rows = table.slice(start, 2048).to_pylist()
        labels = np.array([row.pop(truth) for row in rows], dtype=np.float64) if truth else None
        decoded = Decoder(settings).decode(
            [json.dumps(row, default=str).encode() for row in rows],
            range(start, start + len(rows)),
            [time.time_ns()] * len(rows),
        )
        if labels is not None:
            labels = np.delete(labels, [reject.position - start for reject in decoded.rejects])
        yield Chunk(decoded.events, decoded.rejects, labels, (start + len(rows)) / len(table))
