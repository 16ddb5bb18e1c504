"""A file's bytes: unpacked, in lines of bounded length, and with a name for their format."""

import gzip
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, cast

from hyperwatch_connectors.files.batches import UnreadableError
from hyperwatch_connectors.framings.json import INFLUX, TABS, framing_of
from hyperwatch_connectors.records import MAX_RECORD_BYTES

_REFUSED = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or a zip archive: save or unpack it as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed, but not with gzip: unpack it first",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n": "a packet capture: turn it into flows first",
    rb"Obj\x01|ARROW1": "Avro or Arrow: save it as Parquet",
    rb"\s*<[?!\w]": "XML or HTML: save it as CSV",
}


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The file's content, and a function for the share of it read so far."""
    size = max(path.stat().st_size, 1)
    with path.open("rb") as raw:
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if packed else raw
        yield stream, lambda: min(raw.tell() / size, 1.0)


def format_of(path: Path, framing: str) -> Literal["parquet", "lines", "json", "zeek", "csv"]:
    """Go by content, since logs and exports come under any name."""
    if path.exists() and not path.is_file():
        raise UnreadableError("it is a folder or a pipe, not a file")
    with opened(path) as (stream, _):
        head = stream.read(4096).removeprefix(b"\xef\xbb\xbf")
    if not head:
        raise UnreadableError("it is empty")
    if head.startswith(b"PAR1"):
        return "parquet"
    for start, cause in _REFUSED.items():
        if re.match(start, head):
            raise UnreadableError(f"it is {cause}")
    if head.startswith((b"#separator ", b"#fields\t")):
        return "zeek"
    if re.match(rb"\s*(\[\s*[{\]]|\{\s*\n)", head) or _runs_over_lines(head):
        return "json"
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if re.search(rb'^\s*\{\s*["}]', head, re.MULTILINE) or suffixes & {
        ".json",
        ".jsonl",
        ".ndjson",
    }:
        if head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise UnreadableError("it is UTF-16 text: save it as UTF-8")
        if re.search(rb"\}\r\{", head):
            raise UnreadableError("its lines end in a carriage return alone: save it with LF")
        return "lines"
    if framing == "zeek" and framing_of(head) is TABS and head[:1].isdigit():
        return "lines"
    if framing_of(head) is INFLUX and (framing == "influx" or re.search(rb" \d{10,19}\r?\n", head)):
        if framing != "influx":
            raise UnreadableError(f"it is {INFLUX.name}: {INFLUX.fix}")
        return "lines"
    return "parquet" if ".parquet" in suffixes else "csv"


def _runs_over_lines(head: bytes) -> bool:
    """Whether the first line opens an object that the second line goes on with."""
    return bool(re.match(rb'\s*\{[^\n]*(\[\s*\n|[,{]\s*\n\s*")', head))


def lines_of(stream: IO[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines. One past the limit on records is cut, but still longer than the limit."""
    number = 0
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        number += 1
        rest = line
        while len(rest) > MAX_RECORD_BYTES and not rest.endswith("\n"):
            rest = stream.readline(MAX_RECORD_BYTES + 1)
        yield number, line
