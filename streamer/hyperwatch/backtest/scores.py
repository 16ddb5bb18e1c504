"""The `--scores` file."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv

from hyperwatch.pipeline import Processed
from hyperwatch_connectors.events import Events, split_key
from hyperwatch_connectors.files.order import FILE_ROW

COLUMNS = ["id", "score", "probability", "alert"]
HEADER = ",".join(COLUMNS).encode() + b"\n"
_OPTIONS = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")


def write_scores(file: BinaryIO, events: Events, out: Processed) -> None:
    """Append a CSV row for each event. The numbers are exact, and empty in warm-up."""
    places = map(split_key, events.keys.tolist())
    rows = events.ids.get(FILE_ROW) or [
        f"{row}.{index}" if index else str(row) for row, index in places
    ]
    columns = [rows, out.score, out.probability, out.flagged]
    table = pa.table([pa.array(column, from_pandas=True) for column in columns], COLUMNS)
    pyarrow.csv.write_csv(table, file, _OPTIONS)
