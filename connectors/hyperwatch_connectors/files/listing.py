"""The files that some paths stand for."""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path, PurePath

from hyperwatch_connectors.errors import ReadError

_MOST_TRIED = 64
_DATE = re.compile(r"(?<!\d)(19|20)\d\d[-_./]?(0\d|1[0-2])([-_./T :]?\d\d){0,4}(?!\d)")


@dataclass(frozen=True)
class Member:
    path: Path
    label: str
    """Its path below the folder that holds all the files."""
    size: int
    is_named: bool
    """Whether it was asked for by name, and not found in a folder."""

    @property
    def series(self) -> str:
        """What the files of one log or export have in common: their name without its numbers."""
        return re.sub(r"\d+", "#", self.path.name.removesuffix(".gz"))

    @property
    def machine(self) -> str:
        """Its label without its date and its ending."""
        name = str(PurePath(self.label.removesuffix(".gz")).with_suffix(""))
        return _DATE.sub("", name).strip("-_./ ")


@dataclass(frozen=True)
class Files:
    """One file, or several that are read as one stream."""

    path: Path
    """The one file or folder. For more, the first of them with `+2` for two others."""
    members: Sequence[Member]
    is_one: bool

    @classmethod
    def of(
        cls, paths: Sequence[Path], is_output: Callable[[Path], bool] = lambda _: False
    ) -> "Files":
        """List folders at any depth. Of several files, those that are empty, hidden or outputs
        are no members, and none is a member twice.

        Raises `ReadError` if a path cannot be read, or no member is left.
        """
        try:
            if len(paths) == 1 and not paths[0].is_dir():
                (path,) = paths
                return cls(path, [Member(path, path.name, path.stat().st_size, True)], True)
            members = _members(paths, is_output)
        except OSError as error:
            raise ReadError(f"cannot read {error.filename}: {error.strerror}") from None
        first = min((Path(os.path.abspath(path)) for path in paths), key=_in_order)  # noqa: PTH100
        whole = first.parent / (first.name + f"+{len(paths) - 1}" * (len(paths) > 1))
        if not members:
            raise ReadError(f"cannot read {whole}: it holds no file but empty ones and outputs")
        return cls(whole, members, False)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def source(self) -> str:
        """What its events are counted in. A folder that has lost its first file is another."""
        if not self.path.is_dir():
            return self.name
        first = min((member.label for member in self.members), key=_in_order)
        return f"{self.name}@{zlib.crc32(os.fsencode(first)):08x}"

    def to_sample(self) -> list[Member]:
        """The files to try for a sample: the largest first, and each series in turn."""
        series: dict[str, list[Member]] = {}
        for member in sorted(self.members, key=lambda member: -member.size):
            series.setdefault(member.series, []).append(member)
        in_turn = filter(None, chain.from_iterable(zip_longest(*series.values())))
        return list(in_turn)[:_MOST_TRIED]


def _members(paths: Sequence[Path], is_output: Callable[[Path], bool]) -> list[Member]:
    root = os.path.commonpath([(p if p.is_dir() else p.parent).resolve() for p in paths])
    found: dict[object, Member] = {}
    for given in sorted(paths, key=Path.is_dir):
        for path in _below(given) if given.is_dir() else [given]:
            status = path.stat()
            if not (path.is_file() and (not status.st_size or is_output(path))):
                label = (path.parent.resolve() / path.name).relative_to(root).as_posix()
                label = os.fsencode(label).decode(errors="replace")
                member = Member(path, label, status.st_size, path == given)
                found.setdefault((status.st_dev, status.st_ino or label), member)
    return sorted(found.values(), key=lambda member: _in_order(member.label))


def _below(folder: Path) -> Iterator[Path]:
    """Links to folders, such as Zeek's `current`, are not followed. `~$` marks Excel's locks."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _below(path)


def _in_order(name: str | Path) -> str:
    """So that part-9 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))
