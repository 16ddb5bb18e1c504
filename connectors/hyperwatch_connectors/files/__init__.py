"""CSV, JSON Lines and Parquet files to events, in bounded memory."""

import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hyperwatch_connectors.errors import ReadError, RecordError, Reject
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.files.batches import Batch, UnreadableError
from hyperwatch_connectors.files.clock import FileTimes
from hyperwatch_connectors.files.csv_table import csv_batches
from hyperwatch_connectors.files.json_lines import json_batches
from hyperwatch_connectors.files.parquet import parquet_batches
from hyperwatch_connectors.files.source import format_of
from hyperwatch_connectors.files.truth import TruthReader
from hyperwatch_connectors.settings import InputSettings


@dataclass(frozen=True)
class Chunk:
    """Consecutive data rows, each of which is either an event or a reject."""

    events: Events
    rejects: list[Reject]
    truth: NDArray[np.float64] | None
    """For each event 1 (anomalous), 0 (normal) or NaN. None unless it was asked for."""
    progress: float
    """The share of the file read so far, from 0 to 1."""


def read_file(
    path: str | Path, *, truth: str | None = None, settings: InputSettings | None = None
) -> Iterator[Chunk]:
    """Stream a file's events, with `event_key(row)` as keys, counting data rows from 0.

    The column named by `truth` is kept out of the events. Events with no time of their own are
    stamped with the time of reading.

    Raises
    ------
    ReadError
        While iterating, if the file cannot be read or can be read in more than one way.
    """
    try:
        yield from _chunks(Path(path), truth, settings or InputSettings())
    except (UnreadableError, RecordError) as error:
        raise ReadError(f"cannot read {path}: {error}") from None
    except (OSError, EOFError, UnicodeError, OverflowError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise ReadError(f"cannot read {path}: {cause}") from None


def _chunks(path: Path, truth: str | None, settings: InputSettings) -> Iterator[Chunk]:
    batches = {
        "csv": partial(csv_batches, path, truth, settings),
        "json-lines": partial(json_batches, path, truth),
        "parquet": partial(parquet_batches, path, truth, settings.timezone),
    }[format_of(path)]
    times = FileTimes(settings, batches)
    labels = None if truth is None else TruthReader(truth, batches)
    for batch in batches():
        yield _chunk(batch, times, labels)


def _chunk(batch: Batch, clock: FileTimes, labels: TruthReader | None) -> Chunk:
    times, errors = clock.read(batch)
    rejects = batch.rejects
    if errors:
        rejects += [error.reject(batch.positions[r], batch.place(r)) for r, error in errors.items()]
        rejects.sort(key=lambda reject: reject.position)
        kept = [row for row in range(len(times)) if row not in errors]
        batch, times = batch.select(kept), times[kept]
    events = batch.fields.events(batch.positions, times, time.time_ns())
    return Chunk(events, rejects, None if labels is None else labels.read(batch), batch.progress)
