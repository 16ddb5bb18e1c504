"""The fast way to read a batch of messages in Influx line protocol.

The whole batch is cut into tokens at once. The cuts are a guess, which holds for a line if each of
its tokens fits the grammar. This is only a short cut: a batch that does not fit is read message by
message, with the same result. An unreadable message is set aside, and does not spoil its batch.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import RecordError
from hyperwatch_connectors.events import MAX_EVENTS_A_MESSAGE
from hyperwatch_connectors.framings import influx
from hyperwatch_connectors.framings.influx_tokens import (
    FLOAT,
    INTEGER,
    KEYS,
    OTHER,
    SERIES,
    TIME,
    Tokens,
    cut,
)
from hyperwatch_connectors.framings.uniform import FaultOf
from hyperwatch_connectors.records import MAX_FIELDS, MAX_NAME, MAX_RECORD_BYTES, check_names
from hyperwatch_connectors.tables import Cells, Table, coded
from hyperwatch_connectors.values import pack_numbers

_FEWEST_LINES = 32  # below this, the calls of NumPy cost more than they save

_Meaning = TypeVar("_Meaning")
_NEWLINE = ord("\n")
# With another start, a message may be in another format.
_SERIES = re.compile(rf"(?=\w)(?!CEF:|LEEF:)({influx.WORD})((?:,{influx.KEY}={influx.WORD})*+)")
_KEYS = re.compile(rf"({influx.KEY})=")
_IS_FIELD, _IS_TIME = re.compile(influx.VALUE).fullmatch, re.compile(influx.TIME).fullmatch
_ARE_TIMES = re.compile(rf"(?:{influx.TIME}\n)*+".encode()).fullmatch
_ARE_INTEGERS = re.compile(rb"(?:-?+[0-9]{1,20}+[iu]\n)*+").fullmatch
_decode_floats = msgspec.json.Decoder(list[float]).decode
_decode_times = msgspec.json.Decoder(list[int | None]).decode


def read_all(
    payloads: Sequence[bytes | None], positions: Sequence[int], enough: float, fault_of: FaultOf
) -> tuple[Iterator[Table], list[tuple[int, RecordError]], int] | None:
    """Tables, errors by position and how many messages gave them; None if they do not fit.

    It stops after the message that brings the lines to `enough`.
    """
    if not payloads or (payloads[0] or b"{")[0] in b'{["\0':
        return None  # Telegraf's JSON is spared the attempt.
    messages, counts, total = [], [], 0
    for payload in payloads:
        messages.append(message := (payload or b"").removesuffix(b"\n"))
        counts.append(count := message.count(b"\n") + 1 if _NEWLINE in message else 1)
        if (total := total + count) >= enough:
            break
    if total < _FEWEST_LINES or max(counts) > MAX_EVENTS_A_MESSAGE:
        return None
    if max(map(len, messages)) >= MAX_RECORD_BYTES:
        return None
    text = b"\n".join([*messages, b""])
    lines = _Lines(text.replace(b"\r\n", b"\n") if b"\r" in text else text)
    owners, errors = np.repeat(np.arange(len(counts)), counts), []
    misfits = np.unique(owners[lines.is_misfit])
    for misfit in misfits.tolist():
        if (fault := fault_of(payloads[misfit])) is None:
            return None
        errors.append((positions[misfit], fault))
    kept = ~np.isin(owners, misfits)
    return lines.tables(kept, [positions[n] for n in owners[kept].tolist()]), errors, len(counts)


class _Lines:
    """Lines share few series and few sets of keys, so each of those is read once."""

    def __init__(self, text: bytes) -> None:
        """Each line of `text` has its end."""
        tokens = cut(text)
        self.is_misfit: NDArray[np.bool_] = tokens.fields == 0
        self._times = self._read_times(tokens.parts[TIME])
        series, series_of = coded(_split(tokens.parts[SERIES]))
        layouts, layout_of = coded(_split(tokens.parts[KEYS]))
        names, tags = zip(*map(_series, series), strict=True)
        keys = list(map(_keys, layouts))
        self._names = np.array(names, object)[series_of]
        self.is_misfit |= np.array([name is None for name in names])[series_of]
        self.is_misfit |= np.fromiter(map(len, keys), np.intp)[layout_of] != tokens.fields

        # A line's cells are its tags and then its fields.
        sizes = np.fromiter(map(len, chain(tags, keys)), np.intp)
        pieces = np.column_stack([series_of, len(series) + layout_of]).ravel()
        widths = sizes[pieces].reshape(-1, 2)
        widths[:, 1] = tokens.fields
        self.is_misfit |= widths.sum(axis=1) > MAX_FIELDS - 2
        self._lines = np.arange(len(widths)).repeat(widths.sum(axis=1))
        places = _ranges((sizes.cumsum() - sizes)[pieces], widths.ravel())
        self._columns, codes = coded(chain(*tags, *keys, [""]))
        self._codes = codes.take(places, mode="clip")

        self._others: list[Any] = [value for own in tags for value in own.values()]
        is_field = places >= len(self._others)
        self._values, self._other_of = np.full(len(places), np.nan), np.where(is_field, -1, places)
        self._read_fields(tokens, np.flatnonzero(is_field))

    def tables(self, kept: NDArray[np.bool_], positions: Sequence[int]) -> Iterator[Table]:
        """Of the lines that are `kept`, which have these positions."""
        own = slice(None) if kept.all() else kept[self._lines]
        records, others = (kept.cumsum() - 1)[self._lines[own]], np.array(self._others, object)
        values = self._values[own], self._columns, others, self._other_of[own]
        common = {"name": self._names[kept].tolist(), "timestamp": [*compress(self._times, kept)]}
        return Cells(records, self._codes[own], *values).tables(positions, common)

    def _read_fields(self, tokens: Tokens, fields: NDArray[np.intp]) -> None:
        for kind, read in (FLOAT, _floats), (INTEGER, _integers), (OTHER, None):
            cells, values = fields[tokens.kinds == kind], _read(tokens.parts[kind], read)
            if kind == FLOAT and (numbers := pack_numbers(values)) is not None:
                self._values[cells] = numbers
                continue
            self._other_of[cells] = len(self._others) + np.arange(len(values))
            self._others += values
            if None in values:
                self.is_misfit[self._lines[cells[[value is None for value in values]]]] = True

    def _read_times(self, tokens: bytes) -> list[int | None]:
        if _ARE_TIMES(tokens):
            with suppress(msgspec.DecodeError):  # As for a leading zero.
                return _decode_times(_as_json(tokens))
        times = _split(tokens)
        self.is_misfit |= np.array([bool(time) and not _IS_TIME(time) for time in times])
        return [int(time) if _IS_TIME(time) else None for time in times]


def _cached(read: Callable[[str], _Meaning]) -> Callable[[str], _Meaning]:
    """Only for short texts, so that the cache stays small."""
    cached = lru_cache(maxsize=1 << 13)(read)
    return lambda text: cached(text) if len(text) <= 256 else read(text)


@_cached
def _series(text: str) -> tuple[str | None, dict[str, str]]:
    """Its name, or None if it does not fit, and its tags."""
    with suppress(RecordError):
        if found := _SERIES.fullmatch(text):
            check_names(tags := influx.tags_of(*found.groups()))
            return influx.name_of(found[1]), tags
    return None, {}


@_cached
def _keys(text: str) -> list[str]:
    """The names of a line's fields, or none if they do not fit."""
    keys = _KEYS.findall(text)
    names = [f"fields.{influx.plain(key)}" for key in keys]
    fits = "".join(f"{key}=" for key in keys) == text
    return names if fits and all(len(name) <= MAX_NAME for name in names) else []


def _ranges(starts: NDArray[np.intp], sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Runs of consecutive numbers, one after another."""
    shifts: NDArray[np.intp] = np.repeat(starts + sizes - sizes.cumsum(), sizes)
    return shifts + np.arange(len(shifts))


def _as_json(tokens: bytes) -> bytes:
    return b"[%b]" % tokens[:-1].replace(b"\n", b",")


def _split(tokens: bytes) -> list[str]:
    return tokens.decode(errors="replace").split("\n")[:-1]


def _read(tokens: bytes, read_all: Callable[[bytes], Iterable[Any]] | None) -> list[Any]:
    """What these values mean, with None for each that is none."""
    if read_all:
        with suppress(ValueError):
            return list(read_all(tokens))
    spelled = _split(tokens)
    return list(map({token: _value(token) for token in set(spelled)}.get, spelled))


def _floats(tokens: bytes) -> Iterable[float]:
    """Among texts of these characters, `float` takes just those that the protocol does."""
    if tokens.translate(None, b"0123456789.+-eE\n"):
        raise ValueError("not all are floats")
    if b"-0\n" not in tokens:  # JSON is read several times faster, but this would lose its sign.
        with suppress(msgspec.DecodeError):
            return _decode_floats(_as_json(tokens))
    return map(float, tokens.split())


def _integers(tokens: bytes) -> Iterable[int]:
    if not _ARE_INTEGERS(tokens):
        raise ValueError("not all are integers")
    return map(int, tokens.translate(None, b"iu").split())


def _value(token: str) -> Any:
    with suppress(RecordError):
        return influx.value_of(token) if _IS_FIELD(token) else None
    return None
