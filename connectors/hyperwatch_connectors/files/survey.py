"""A first look at each of several files: whether it holds events, of when, and of which machine."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import ReadError
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.files.batches import Chunk
from hyperwatch_connectors.files.digests import digests, mixed
from hyperwatch_connectors.files.listing import Member
from hyperwatch_connectors.files.merge import steadied
from hyperwatch_connectors.files.order import runs_backward

_MOST_NAMES = 64
_SKETCHED, _LEAST_VARIED = 256, 8
_DATE = re.compile(r"(?<!\d)(19|20)\d\d[-_./]?(0\d|1[0-2])([-_./T :]?\d\d){0,4}(?!\d)")


@dataclass
class Survey:
    member: Member
    refusal: str = ""
    has_events: bool = False
    first_reject: str = ""
    skipped: Counter[str] = field(default_factory=Counter)
    start: int = 2**63 - 1
    span: tuple[int, int] | None = None
    """The times of the events that were looked at. Unlike `start`, no wrong time stretches it."""
    names: set[str] = field(default_factory=set)
    """Some fields of the events that name no entity."""
    sketch: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 3), np.int64))
    """Some of those events: a hash of the time, by which they are chosen, the time and a digest."""

    @classmethod
    def of(cls, member: Member, chunks: Iterable[Chunk], is_whole: bool) -> "Survey":
        """Read to the first times; to the end if `is_whole`, or if the file is newest first."""
        found = cls(member)
        try:
            for chunk, times in steadied(chunks):
                events = chunk.events
                found.has_events |= len(events) > 0
                found.first_reject = found.first_reject or "".join(
                    reject.detail for reject in chunk.rejects[:1]
                )
                found.skipped += chunk.skipped
                if not found.names and len(events) and not all(events.entities or [""]):
                    found.names = set([*events.names, *events.texts][:_MOST_NAMES])
                if found.names:
                    found._sketch(events)
                if len(times := times[is_timed := events.times != NO_TIME]):
                    found.start = min(found.start, int(events.times[is_timed].min()))
                    ends = int(times.min()), int(times.max()), *(found.span or ())
                    found.span = min(ends), max(ends)
                    if not (is_whole := is_whole or runs_backward(events.times)):
                        break
        except ReadError as error:
            found.refusal = str(error)
        return found

    def _sketch(self, events: Events) -> None:
        codes = mixed(events.times).view(np.int64)
        rows = codes.argsort()[:_SKETCHED]
        rows = rows[codes[rows] < self._reach]
        some = codes[rows], events.times[rows], digests(events.take(rows)).view(np.int64)
        both = np.concatenate([self.sketch, np.column_stack(some)])
        self.sketch = both[both[:, 0].argsort()[:_SKETCHED]]

    @property
    def _reach(self) -> int:
        """The sketch has every event whose time has a hash below this."""
        return int(self.sketch[-1, 0]) if len(self.sketch) == _SKETCHED else 2**63 - 1

    def continues(self, other: "Survey") -> bool:
        """Whether the two cover other times, and have the same varied readings where they meet."""
        if not (self.span and other.span) or self.span == other.span:
            return False
        start, end = max(self.span[0], other.span[0]), min(self.span[1], other.span[1])
        reach = min(self._reach, other._reach)
        own, others = (
            {
                (at, row)
                for code, at, row in one.sketch.tolist()
                if code < reach and start < at < end
            }
            for one in (self, other)
        )
        return own == others and len({row for _, row in own}) >= _LEAST_VARIED

    @property
    def machine(self) -> str:
        """The file's name without its date and its ending."""
        name = str(PurePath(self.member.label.removesuffix(".gz")).with_suffix(""))
        return _DATE.sub("", name).strip("-_./ ")


def choose(surveys: Sequence[Survey]) -> tuple[list[Survey], list[str]]:
    """The files to read, and why each other is left out.

    Raises `ReadError` in place of leaving out a file that was named, or one of a series that is
    read, since that would leave a hole in the stream.
    """
    readable = [one for one in surveys if one.has_events and not one.refusal]
    used = [one for one in readable if one.span]
    if readable and not used:  # With no times to go by, a README is told by its other columns.
        largest = max(readable, key=lambda one: one.member.size)
        used = [
            one for one in readable if one is largest or one.names & largest.names or not one.names
        ]
    chosen, series = {id(one) for one in used}, {one.member.series for one in used}
    kept, causes = [], []
    for one in surveys:
        is_needed, path = one.member.is_named or one.member.series in series, one.member.path
        cause = one.refusal
        if not cause and one.has_events and id(one) not in chosen:
            cause = f"cannot merge {path} with the other files: no time was found in it"
        elif not (cause or one.has_events or is_needed) and one.first_reject and used:
            cause = f"cannot read {path}: {one.first_reject}"
        if not cause:
            kept.append(one)
        elif is_needed:
            raise ReadError(cause)
        else:
            causes.append(cause)
    if not used and (refusal := max(surveys, key=lambda one: one.member.size).refusal):
        raise ReadError(refusal)
    return kept, causes


def without_copies(
    surveys: Sequence[Survey], by_name: bool, digest: Callable[[Path], bytes]
) -> tuple[list[Survey], list[str]]:
    """Of files with the same content the first, unless their names stand for different machines."""
    looks = [(one.start, one.span, by_name and one.machine) for one in surveys]
    counts, firsts = Counter(looks), dict[object, Path]()
    kept, causes = [], []
    for one, look in zip(surveys, looks, strict=True):
        first = path = one.member.path
        if one.has_events and counts[look] > 1:
            first = firsts.setdefault((look, digest(path)), path)
        if first == path:
            kept.append(one)
        else:
            causes.append(f"{path} is a copy of {first}")
    return kept, causes


def are_machines(surveys: Iterable[Survey]) -> bool:
    """Whether files of different names give one tag for the same time, and name no machine."""
    latest: dict[str, tuple[int, int, Survey]] = {}
    for (start, end), one in sorted(((s.span, s) for s in surveys if s.span), key=lambda p: p[0]):
        for name in one.names:
            until, since, other = latest.setdefault(name, (end, start, one))
            is_shared = 2 * (min(until, end) - start) > min(until - since, end - start)
            if other.machine != one.machine and is_shared and not one.continues(other):
                return True
            latest[name] = max(latest[name], (end, start, one), key=lambda each: each[:2])
    return False
