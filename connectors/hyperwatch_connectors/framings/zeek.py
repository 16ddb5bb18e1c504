"""Zeek's tab-separated logs, as records with the names of its JSON."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from hyperwatch_connectors.errors import Reason, RecordError, quoted
from hyperwatch_connectors.events import MAX_EVENTS_A_MESSAGE
from hyperwatch_connectors.records import (
    MAX_RECORD_BYTES,
    Record,
    check_names,
    too_large,
    too_many_events,
)

_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})|\\\\")
_SPACES = re.compile(" {2,}")


def _with_labels(cells: list[str]) -> list[str]:
    """Labelled logs, such as IoT-23's, add their columns to the last one after spaces."""
    return cells[:-1] + _SPACES.split(cells[-1].strip()) if cells else cells


def _plain(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 16)]) if escape[1] else b"\\"

    return _ESCAPE.sub(byte, text.encode()).decode(errors="replace")


@dataclass(frozen=True)
class Header:
    """What the `#` lines of a log have said so far."""

    separator: str = "\t"
    unset_field: str = "-"
    empty_field: str = "(empty)"
    path: str = ""
    fields: tuple[str, ...] = ()

    def after(self, line: bytes) -> "Header":
        """This header, as changed by one more `#` line."""
        text = line.decode("utf-8-sig", errors="replace").rstrip("\r\n")
        if text.startswith("#separator "):
            return Header(_plain(text.removeprefix("#separator ").strip()) or "\t")
        key, *values = text[1:].split(self.separator)
        if key == "fields":
            check_names(values := _with_labels(values))
            return replace(self, fields=tuple(values))
        if key in ("unset_field", "empty_field", "path") and values:
            return replace(self, **{key: values[0]})  # type: ignore[arg-type]
        return self

    def read(self, line: bytes) -> tuple[Record]:
        if len(line) > MAX_RECORD_BYTES:
            raise too_large()
        cells = line.decode(errors="replace").rstrip("\r\n").split(self.separator)
        if len(cells) < len(self.fields):
            cells = _with_labels(cells)
        if len(cells) != len(self.fields):
            cause = f"#fields has {len(self.fields)} columns but this row has {len(cells)}"
            raise RecordError(Reason.MALFORMED, cause)
        return (self.record(cells),)

    def record(self, cells: Sequence[str]) -> Record:
        pairs, absent = zip(self.fields, cells, strict=False), (self.unset_field, self.empty_field)
        record = {name: cell for name, cell in pairs if cell not in absent}
        if "\\" in "".join(cells):
            record = {name: _plain(cell) for name, cell in record.items()}
        return record | {"_path": self.path} if self.path else record


_NO_HEADER = Header()


class _Shape:
    """The layout of another log, with the expressions that tell its rows."""

    def __init__(self, layout: str) -> None:
        columns = [column.partition("=") for column in layout.split()]
        self.header = Header(fields=tuple(name for name, _, _ in columns))
        self._tests = [(at, re.compile(test)) for at, (_, _, test) in enumerate(columns) if test]

    def fits(self, cells: Sequence[str]) -> bool:
        is_wide = len(cells) >= len(self.header.fields)
        return is_wide and all(test.fullmatch(cells[at]) for at, test in self._tests)


class ZeekRows:
    """Reads rows by the feed's layouts.

    A header on a topic is checked, and holds for the rest of its own message. It is not remembered
    longer: a reader that takes over later would not have seen it, and must read the same events.
    """

    def __init__(
        self, layouts: Sequence[str], only: Mapping[str, Container[str]], others: Sequence[str]
    ) -> None:
        """A row that lacks the values of `only` is tried by the layouts of `others`."""
        self._only = only
        self._others = sorted(map(_Shape, others), key=lambda shape: -len(shape.header.fields))
        names = sorted((tuple(layout.split()) for layout in layouts), key=len, reverse=True)
        self._layouts = [Header(fields=fields) for fields in names]

    def read(self, payload: bytes) -> list[Record | RecordError]:
        if payload.count(b"\n") > MAX_EVENTS_A_MESSAGE:
            raise too_many_events()
        found: list[Record | RecordError] = []
        header = _NO_HEADER
        for line in payload.decode("utf-8-sig", errors="replace").split("\n"):
            cells = line.rstrip("\r").split("\t")
            if line.startswith("#"):
                header = header.after(line.encode())
                if cells[0] == "#fields":
                    found += self._disagreement(header.fields)
            elif header.fields and line.strip():
                try:
                    found += header.read(line.encode())
                except RecordError as error:
                    found.append(error.with_traceback(None))
            elif len(cells) > 1:
                found.append(self._record(cells))
            elif line.strip():
                cause = f"{quoted(line[:80])} is not JSON or a row of a Zeek log"
                found.append(RecordError(Reason.MALFORMED, cause))
        return found

    def _record(self, cells: Sequence[str]) -> Record:
        layout = self._layout(len(cells))
        record = layout.record(cells) if layout else {}  # Another log is narrower.
        for name, values in self._only.items():
            if record.get(name, "").lower() in values:
                return record
        return next((one.header.record(cells) for one in self._others if one.fits(cells)), record)

    def _layout(self, width: int) -> Header | None:
        return next((layout for layout in self._layouts if len(layout.fields) <= width), None)

    def _disagreement(self, names: Sequence[str]) -> list[RecordError]:
        is_our_log = any(
            2 * len(set(names).intersection(layout.fields)) > len(layout.fields)
            for layout in self._layouts
        )
        layout = self._layout(len(names))
        if not is_our_log or (layout and tuple(names[: len(layout.fields)]) == layout.fields):
            return []
        cause = (
            "this header differs from the feed's `columns`, by which rows are read: copy it there"
        )
        return [RecordError(Reason.MALFORMED, cause)]
