"""One file to events."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from hyperwatch_connectors.errors import ReadError, RecordError, quoted
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.feeds import Feed
from hyperwatch_connectors.feeds.lookup import Lookup
from hyperwatch_connectors.feeds.roles import NO_DATA, Numbering, Roles
from hyperwatch_connectors.files.batches import Batch, Chunk, UnreadableError
from hyperwatch_connectors.files.clock import FileClock, Stamps, find_date_order
from hyperwatch_connectors.files.csv_table import csv_batches
from hyperwatch_connectors.files.logs import json_batches, line_batches, zeek_batches
from hyperwatch_connectors.files.order import in_time_order
from hyperwatch_connectors.files.parquet import parquet_batches, with_index_roles
from hyperwatch_connectors.files.quality import settle_quality
from hyperwatch_connectors.files.source import WINDOW, format_of, opened
from hyperwatch_connectors.files.truth import TruthReader
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader


def read_file(
    path: str | Path,
    *,
    truth: str | None = None,
    settings: InputSettings | None = None,
    sort: bool = True,
    feed: Feed | None = None,
    date_order: Callable[[], str | None] = lambda: None,
    follows: int = NO_TIME,
) -> Iterator[Chunk]:
    """Stream a file's events, with `event_key(row, index)` as keys, counting data rows from 0.

    The column named by `truth` is kept out of the events. An event with no time of its own is
    stamped as the one before it, or `UNDATED`. With `sort`, a file that is newest first, or by tag
    or machine, is given in order of time, with keys that count its rows in that order. A `feed`
    stands in for the one that `settings` names. `date_order` is asked where the file's own dates
    do not tell the day from the month. A file that lies wholly in the hour that comes twice as the
    clocks go back begins at the time nearer to `follows`, the end of the file before.

    Raises
    ------
    ReadError
        While iterating, if the file cannot be read or can be read in more than one way.
    """
    settings = settings or InputSettings()
    feed = feed or settings.load_feed()
    with _naming(path):
        read = partial(_chunks, Path(path), truth, settings, feed, date_order, follows)
        yield from in_time_order(read, feed.subject == "machines") if sort else read()


def head_of(path: Path) -> bytes:
    """How a file's content begins."""
    with _naming(path), opened(path) as (stream, _):
        return stream.read(1 << 14).removeprefix(b"\xef\xbb\xbf")


def digest_of(path: Path, is_whole: bool) -> bytes:
    """Tells a file's unpacked content, or its start, from any other."""
    with _naming(path), opened(path) as (stream, _):
        digest = hashlib.sha256(stream.read(WINDOW))
        while is_whole and (content := stream.read(WINDOW)):
            digest.update(content)
        return digest.digest()


def spelled_batches(path: Path, settings: InputSettings) -> Iterator[Batch]:
    """A file's rows as they are spelled, before any field has a role."""
    with _naming(path):
        yield from _batches(path, settings, settings.load_feed())[0]()


def date_order_of(path: Path, settings: InputSettings) -> str | None:
    """Whether a file's dates are day-first or month-first, if any of them tells."""
    with _naming(path):
        batches, feed = _batches(path, settings, settings.load_feed())
        return find_date_order(batches(), Roles(feed, TimeReader(settings)))[0]


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except (UnreadableError, RecordError) as error:
        raise ReadError(f"cannot read {path}: {error}") from None
    except (OSError, EOFError, UnicodeError, OverflowError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise ReadError(f"cannot read {path}: {cause}") from None


def _batches(
    path: Path, settings: InputSettings, feed: Feed
) -> tuple[Callable[[], Iterator[Batch]], Feed]:
    """What reads the file afresh, and the feed with the roles that the file itself gives."""
    form = format_of(path, feed.framing)
    batches = {
        "xlsx": partial(_xlsx_batches, path, settings),
        "csv": partial(csv_batches, path, settings),
        "lines": partial(line_batches, path, feed),
        "json": partial(json_batches, path, feed),
        "zeek": partial(zeek_batches, path),
        "parquet": partial(parquet_batches, path, settings.timezone),
    }[form]
    return batches, with_index_roles(feed, path) if form == "parquet" else feed


def _chunks(
    path: Path,
    truth: str | None,
    settings: InputSettings,
    feed: Feed,
    date_order: Callable[[], str | None],
    follows: int,
) -> Iterator[Chunk]:
    batches, feed = _batches(path, settings, feed)
    feed = settle_quality(feed, batches())
    roles, numbering = Roles(feed, TimeReader(settings)), Numbering()
    clock, stamps = FileClock(settings, roles, batches, date_order, follows), Stamps()
    labels = None if truth is None else TruthReader(truth, batches)
    for batch in batches():
        table = batch.table if labels is None else labels.hide(batch.table)
        if batch.has_every_column:
            _check_columns(Lookup(table), feed)
        clock.check_unit(batch)
        sorting = roles.sort(table, numbering)
        if clock.settles(sorting.errors):
            sorting = roles.sort(table, numbering)
        held = None
        for events, rows in sorting.runs:
            if held is not None:
                yield held
            known = None if labels is None else labels.read(batch, rows)
            events = stamps.put_on(clock.unfolded(events, sorting.repeats[rows]))
            held = Chunk(events, [], known, batch.progress, Counter())
        errors = sorting.errors.items()
        rejects = batch.rejects + [e.reject(table.positions[r], batch.place(r)) for r, e in errors]
        rejects.sort(key=lambda reject: reject.position)
        assert held is not None
        yield replace(
            held, rejects=rejects, skipped=sorting.skipped + Counter({NO_DATA: batch.empty})
        )


def _xlsx_batches(path: Path, settings: InputSettings) -> Iterator[Batch]:
    from hyperwatch_connectors.files.xlsx import xlsx_batches  # openpyxl is slow to import.

    return xlsx_batches(path, settings)


def _check_columns(lookup: Lookup, feed: Feed) -> None:
    """A role that is given to one column alone must find it, or a slip would pass unseen."""
    for role in "time", "entity", "kind", "tag", "value":
        name = getattr(feed, role)
        if isinstance(name, str) and "*" not in name and not lookup.find(name):
            raise UnreadableError(f"it has no column {quoted(name)}, which is the feed's {role}")
