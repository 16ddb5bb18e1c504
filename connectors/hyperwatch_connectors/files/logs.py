"""Files of messages: one on each line, JSON that runs over lines, or a Zeek log with its header."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, filterfalse, islice, starmap
from pathlib import Path
from typing import IO

from hyperwatch_connectors.feeds import Feed
from hyperwatch_connectors.files.batches import (
    BATCH_BYTES,
    BATCH_ROWS,
    Batch,
    UnreadableError,
    framed_batches,
)
from hyperwatch_connectors.files.source import opened
from hyperwatch_connectors.framings import Framed, Framer, frame_each
from hyperwatch_connectors.framings.zeek import Header
from hyperwatch_connectors.records import MAX_RECORD_BYTES

Block = tuple[Sequence[int], Sequence[bytes]]
"""Messages, after the line on which each begins."""

_BOM = b"\xef\xbb\xbf"
_BETWEEN = re.compile(rb"(?:[\s,\[\]]|\xef\xbb\xbf)*+")
_NEXT_BRACE = re.compile(rb'(?:[^{}"]++|"(?:[^"\\]++|\\.)*+")*+([{}])', re.DOTALL)


def line_batches(path: Path, feed: Feed) -> Iterator[Batch]:
    with opened(path) as (stream, progress):
        yield from _batches(_blocks_of_lines(stream), Framer(feed).frame, progress)


def json_batches(path: Path, feed: Feed) -> Iterator[Batch]:
    with opened(path) as (stream, progress):
        yield from _batches(_blocks(_objects(stream)), Framer(feed).frame, progress)


def zeek_batches(path: Path) -> Iterator[Batch]:
    header = Header()
    headers: list[Header] = []

    def rows(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
        nonlocal header
        for number, line in chain.from_iterable(starmap(zip, _blocks_of_lines(stream))):
            if line.startswith((b"#", _BOM + b"#")):  # Logs that were joined each bring their own.
                header = header.after(line)
            else:
                headers.append(header)
                yield number, line

    def frame(lines: Sequence[bytes], positions: Sequence[int]) -> Framed:
        pairs = list(zip(headers, lines, strict=True))
        headers.clear()
        return frame_each(lambda pair: pair[0].read(pair[1]), pairs, positions)

    with opened(path) as (stream, progress):
        yield from _batches(_blocks(rows(stream)), frame, progress)


def _batches(
    blocks: Iterable[Block],
    frame: Callable[[Sequence[bytes], Sequence[int]], Framed],
    progress: Callable[[], float],
) -> Iterator[Batch]:
    start = 0
    for lines, messages in blocks:
        positions = range(start, start := start + len(lines))
        places = dict(zip(positions, lines, strict=True))
        yield from framed_batches(frame(messages, positions), places, progress())


def _blocks(messages: Iterable[tuple[int, bytes]]) -> Iterator[Block]:
    lines, block, size = [], [], 0
    for line, message in messages:
        lines.append(line)
        block.append(message)
        if (size := size + len(message)) >= BATCH_BYTES or len(lines) == BATCH_ROWS:
            yield lines, block
            lines, block, size = [], [], 0
    if lines:
        yield lines, block


def _blocks_of_lines(stream: IO[bytes]) -> Iterator[Block]:
    """The lines that are not blank. One past the limit is cut, but still longer than the limit."""
    first, read_line = 1, partial(stream.readline, MAX_RECORD_BYTES + 1)
    while True:
        block, size = [], 0
        for line in islice(iter(read_line, b""), BATCH_ROWS):
            block.append(line)
            if (size := size + len(line)) > MAX_RECORD_BYTES:
                while len(line) > MAX_RECORD_BYTES and not line.endswith(b"\n"):
                    line = read_line()
                break
        if not block:
            return
        if first == 1:
            block[0] = block[0].removeprefix(_BOM) or b"\n"
        lines: Sequence[int] = range(first, first := first + len(block))
        if any(map(bytes.isspace, block)):
            lines = [n for n, line in zip(lines, block, strict=True) if not line.isspace()]
            block = list(filterfalse(bytes.isspace, block))
        if block:
            yield lines, block


def _objects(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each outermost object with its line, whether or not they stand in a list."""
    text, at, line = b"", 0, 1
    while True:
        if len(text) - at <= MAX_RECORD_BYTES and (more := stream.read(2 * MAX_RECORD_BYTES)):
            text, at = text[at:] + more, 0
        gap = _BETWEEN.match(text, at)
        assert gap is not None
        line, at = line + text.count(b"\n", at, gap.end()), gap.end()
        if len(text) - at <= MAX_RECORD_BYTES and stream.peek(1):  # type: ignore[attr-defined]
            continue
        if at == len(text):
            return
        end = _end_of_object(text, at)
        if end is None and len(text) - at > MAX_RECORD_BYTES:
            raise UnreadableError(
                f"line {line}: the JSON object that begins here does not end within "
                f"{MAX_RECORD_BYTES >> 20} MiB: save the records as a list, or one on each line"
            )
        if text[at] != ord("{") or end is None:
            raise UnreadableError(f"line {line}: the JSON is cut off, or is not an object")
        yield line, text[at:end]
        line, at = line + text.count(b"\n", at, end), end


def _end_of_object(text: bytes, start: int) -> int | None:
    depth, at = 0, start
    while brace := _NEXT_BRACE.match(text, at, start + MAX_RECORD_BYTES):
        depth, at = depth + (1 if brace[1] == b"{" else -1), brace.end()
        if depth <= 0:
            return at
    return None
