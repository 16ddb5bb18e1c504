"""A first look at each of several files: whether it holds events, and of when."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hyperwatch_connectors.errors import ReadError
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.files.batches import Chunk
from hyperwatch_connectors.files.listing import Member
from hyperwatch_connectors.files.merge import steadied
from hyperwatch_connectors.files.order import runs_backward
from hyperwatch_connectors.times import TimeReader

_MOST_NAMES = 64


@dataclass(eq=False)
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
    is_in_repeated_hour: bool = False
    """Whether all of it lies in the first of two hours of one name. It may be of the second."""

    @classmethod
    def of(
        cls, member: Member, chunks: Iterable[Chunk], is_whole: bool, clock: TimeReader
    ) -> "Survey":
        """Read to the first times.

        Read to the end if `is_whole`, if the file is newest first, or if those times come twice
        as the clocks go back, since the next file is dated by this one's end.
        """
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
                if len(times := times[is_timed := events.times != NO_TIME]):
                    found.start = min(found.start, int(events.times[is_timed].min()))
                    ends = int(times.min()), int(times.max()), *(found.span or ())
                    found.span = min(ends), max(ends)
                    is_twice = clock.repeats_after(np.array(found.span)) > 0
                    found.is_in_repeated_hour = bool(is_twice.all())
                    if not (is_whole := is_whole or runs_backward(events.times) or any(is_twice)):
                        break
        except ReadError as error:
            found.refusal = str(error)
        return found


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
    looks = [(one.start, one.span, by_name and one.member.machine) for one in surveys]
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
