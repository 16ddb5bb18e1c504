"""Files with one JSON object on each line."""

from collections.abc import Iterator
from pathlib import Path

from hyperwatch_connectors.files.batches import Batch, record_batches
from hyperwatch_connectors.files.source import lines_of, opened
from hyperwatch_connectors.json_records import read_json


def json_batches(path: Path, truth: str | None) -> Iterator[Batch]:
    with opened(path) as (stream, progress):
        items = (
            (number, len(line), line)
            for number, line in lines_of(stream, b"\n")
            if line.removeprefix(b"\xef\xbb\xbf").strip()
        )
        yield from record_batches(items, read_json, truth, progress, "line")
