"""The fast way to read a batch of Sparkplug messages, with the results of reading each.

Plain data messages go from `scan` to columns. The rest are read one by one, and put among them.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import RecordError
from hyperwatch_connectors.events import QUALITY
from hyperwatch_connectors.framings.sparkplug import scan as tags
from hyperwatch_connectors.framings.sparkplug.births import Birth
from hyperwatch_connectors.framings.sparkplug.metrics import (
    NO_READINGS,
    SIGN_BITS,
    text_of,
)
from hyperwatch_connectors.framings.sparkplug.reader import (
    MACHINE,
    TIME,
    TYPE,
    Found,
    SparkplugReader,
    time_of,
)
from hyperwatch_connectors.framings.sparkplug.scan import Scan, scan
from hyperwatch_connectors.framings.sparkplug.wire import Topic, parse, topic_of
from hyperwatch_connectors.records import Metadata, Record
from hyperwatch_connectors.tables import Cells, Table, coded

FEWEST_MESSAGES = 16


def read_all(
    reader: SparkplugReader,
    payloads: Sequence[bytes | None],
    positions: Sequence[int],
    metadata: Sequence[Metadata],
    enough: float,
) -> tuple[Iterator[Table], list[tuple[int, RecordError]], int, int]:
    """Return the tables, the errors by position, and how many messages were empty and read."""
    scanned, records = scan(payloads), 0
    plain: dict[int, tuple[Topic, Birth]] = {}
    others: dict[int, Found] = {}
    for n, (count, beside) in enumerate(zip(scanned.counts, metadata, strict=True)):
        if records >= enough:
            break
        topic = topic_of(beside)
        if topic and (birth := reader.take_plain(topic, count, scanned.times_ms[n], beside[0])):
            plain[n], records = (topic, birth), records + 1
            continue
        try:
            others[n] = reader.read(payloads[n], positions[n], beside)
        except RecordError as error:
            others[n] = [error.with_traceback(None)]
        records += len(others[n])
    taken = len(plain) + len(others)
    cells, misfits = _cells(reader, scanned, plain)
    for n in misfits:
        others[n] = reader.read_data(*plain.pop(n), parse(payloads[n]))
    rest = [(n, each) for n in sorted(others) for each in others[n]]
    errors = [(positions[n], each) for n, each in rest if isinstance(each, RecordError)]
    tables = _tables(scanned, plain, cells, [(n, r) for n, r in rest if type(r) is dict], positions)
    return tables, errors, sum(not found for found in others.values()), taken


def _cells(
    reader: SparkplugReader, scanned: Scan, plain: dict[int, tuple[Topic, Birth]]
) -> tuple[Cells, list[int]]:
    """Return the readings by message, and the messages that need more than a name and a sign."""
    births = np.zeros(len(scanned.counts), np.int64)
    births[list(plain)] = [id(birth) for _, birth in plain.values()]
    metrics = scanned.metrics[births[scanned.metrics["message"]] != 0]
    messages = metrics["message"]
    keys = metrics["key"] + births[messages]
    _, firsts, series = np.unique(keys, return_index=True, return_inverse=True)
    names, signs = [], []
    for n, _, alias, start, stop, datatype, field, _ in metrics[firsts].tolist():
        birth = plain[n][1]
        name = text_of(scanned.content[start:stop]) if stop else birth.names.get(alias, "")
        sign = 0
        if field in (tags.INT, tags.LONG):
            datatype = datatype or birth.datatypes.get(name)
            name = "" if datatype is None or datatype in NO_READINGS else name
            sign = SIGN_BITS.get(datatype or 0, 0).bit_length()
        names.append(name)
        signs.append(sign)
    distinct, codes = coded(names)
    codes, widths = codes[series], np.array(signs, np.int64)[series]
    is_odd = [not name or QUALITY in name or not reader.is_wanted(name) for name in distinct]
    places = np.sort(messages * len(distinct) + codes)
    repeated = places[1:][places[1:] == places[:-1]] // max(len(distinct), 1)
    is_huge = (metrics["field"] == tags.LONG) & (metrics["bits"] < 0) & (widths == 0)
    misfits = np.union1d(messages[np.array(is_odd, np.bool_)[codes] | is_huge], repeated)
    kept = ~np.isin(messages, misfits)
    values = _values(metrics["bits"], metrics["field"], widths)
    return Cells(messages[kept], codes[kept], values[kept], distinct), misfits.tolist()


def _values(bits: NDArray[Any], fields: NDArray[Any], widths: NDArray[Any]) -> NDArray[np.float64]:
    """`widths` has the bits of each signed integer, and 0 for any other."""
    spare = (64 - widths) % 64
    with np.errstate(invalid="ignore"):
        choices = {
            tags.DOUBLE: bits.view(np.float64),
            tags.FLOAT: bits.astype(np.uint32).view(np.float32),
            tags.BOOLEAN: bits != 0,
        }
        whole = bits << spare >> spare
        return np.select([fields == field for field in choices], list(choices.values()), whole)


def _tables(
    scanned: Scan,
    plain: dict[int, tuple[Topic, Birth]],
    cells: Cells,
    rest: list[tuple[int, Record]],
    positions: Sequence[int],
) -> Iterator[Table]:
    """Put the plain messages' rows and the other records in order."""
    columns: dict[str, list[Any]] = {
        TYPE: [topic.kind for topic, _ in plain.values()],
        MACHINE: [topic.machine for topic, _ in plain.values()],
        TIME: [time_of(scanned.latest_ms[n] or scanned.times_ms[n]) for n in plain],
    }
    messages = np.array([*plain, *(n for n, _ in rest)], np.intp)
    rows, codes = messages[: len(plain)].searchsorted(cells.records), cells.codes
    values, names = cells.values, cells.names
    if rest:
        order = messages.argsort(kind="stable")
        for name, column in columns.items():
            column += [record.pop(name, None) for _, record in rest]
            column[:] = map(column.__getitem__, order.tolist())
        records = [record for _, record in rest]
        owners = chain(*map(repeat, range(len(plain), len(messages)), map(len, records)))
        more = [value for record in records for value in record.values()]
        kind = np.float64 if set(map(type, more)) <= {float, bool} else object
        names, recoded = coded([*names, *chain(*records)])
        rows = order.argsort()[np.append(rows, np.fromiter(owners, np.intp))]
        by_row = rows.argsort(kind="stable")
        codes = np.append(codes, recoded[len(cells.names) :])[by_row]
        values = np.append(values, np.array(more, kind))[by_row]
        rows, messages = rows[by_row], messages[order]
    return Cells(rows, codes, values, names).tables(
        [positions[n] for n in messages.tolist()], columns
    )
