"""Tells the files of several machines from the overlapping exports of one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from hyperwatch_connectors.files.batches import Chunk
from hyperwatch_connectors.files.digests import digests, mixed
from hyperwatch_connectors.files.survey import Survey

_LEAST_VARIED = 8

_Span = tuple[int, int]


@dataclass
class _Content:
    """What a file holds within a span of time, whatever the order of its rows."""

    checksum: int = 0
    readings: set[int] = field(default_factory=set)
    """Digests, until there are `_LEAST_VARIED` different ones."""


def are_machines(surveys: Iterable[Survey], read: Callable[[Survey], Iterable[Chunk]]) -> bool:
    """Whether files of different names give one tag for the same time, and name no machine.

    They are one machine if they cover other times and have the same varied readings where they
    meet. To see that, each is read once more.
    """
    pairs, spans = dict.fromkeys(_meetings(surveys)), defaultdict(set)
    for one, other, span in pairs:
        spans[one].add(span)
        spans[other].add(span)

    @cache
    def contents(survey: Survey) -> dict[_Span, _Content]:
        return _contents(read(survey), spans[survey])

    def agree(one: Survey, other: Survey, span: _Span) -> bool:
        own, others = contents(one)[span], contents(other)[span]
        return own.checksum == others.checksum and len(own.readings) >= _LEAST_VARIED

    return any(a.span == b.span for a, b, _ in pairs) or not all(agree(*pair) for pair in pairs)


def _meetings(surveys: Iterable[Survey]) -> Iterator[tuple[Survey, Survey, _Span]]:
    """Yield files of different names that share a tag for most of the shorter one's time."""
    latest: dict[str, tuple[int, int, Survey]] = {}
    dated = ((one.span, one) for one in surveys if one.span and not one.is_in_repeated_hour)
    for (start, end), one in sorted(dated, key=lambda pair: pair[0]):
        for name in one.names:
            until, since, other = latest.setdefault(name, (end, start, one))
            is_shared = 2 * (min(until, end) - start) > min(until - since, end - start)
            if is_shared and other.member.machine != one.member.machine:
                yield one, other, (start, min(until, end))
            latest[name] = max(latest[name], (end, start, one), key=lambda each: each[:2])


def _contents(chunks: Iterable[Chunk], spans: Collection[_Span]) -> dict[_Span, _Content]:
    """A span's ends are left out, as an export may stop among the rows of one time."""
    found = {span: _Content() for span in spans}
    for chunk in chunks:
        times, codes = chunk.events.times, digests(chunk.events)
        for (start, end), content in found.items():
            if (inside := (start < times) & (times < end)).any():
                added = int(mixed(codes[inside] ^ mixed(times[inside])).sum())
                content.checksum = (content.checksum + added) % 2**64
                if len(content.readings) < _LEAST_VARIED:
                    content.readings.update([*set(codes[inside].tolist())][:_LEAST_VARIED])
    return found
