"""Several files as one stream of events, in order of time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import chain

import numpy as np

from hyperwatch_connectors.errors import ReadError, quoted
from hyperwatch_connectors.events import NO_TIME, Events, event_keys
from hyperwatch_connectors.files.batches import Chunk, UnreadableError
from hyperwatch_connectors.files.listing import Files, Member
from hyperwatch_connectors.files.machines import are_machines
from hyperwatch_connectors.files.merge import Stream, merged
from hyperwatch_connectors.files.order import FILE_ROW, file_rows
from hyperwatch_connectors.files.overlaps import without_shared
from hyperwatch_connectors.files.reading import date_order_of, digest_of, read_file
from hyperwatch_connectors.files.survey import Survey, choose, without_copies
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader

_SHOWN = 5
_SAMPLED = 8


def read_files(
    files: Files,
    *,
    truth: str | None = None,
    settings: InputSettings | None = None,
    sample: int | None = None,
) -> Iterator[Chunk]:
    """Stream the events of one file as `read_file` does, or of several merged by time.

    Keys then count the events, and the id `FILE_ROW` has the file and row of each. Files with no
    times follow each other by name. With `sample`, about that many records are read, from the
    start of a few files.
    """
    settings = settings or InputSettings()
    if files.is_one:
        chunks = read_file(files.path, truth=truth, settings=settings, sort=sample is None)
        yield from _first(sample, chunks)
        return
    try:
        yield from _Several(files, truth, settings, sample).chunks()
    except UnreadableError as error:
        raise ReadError(f"cannot read {files.path}: {error}") from None


def _first(records: int | None, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    for chunk in chunks:
        yield chunk
        if records is not None and (records := records - chunk.weight) <= 0:
            return


class _Several:
    def __init__(
        self, files: Files, truth: str | None, settings: InputSettings, sample: int | None
    ) -> None:
        self._files, self._truth, self._settings = files, truth, settings
        self._share = None if sample is None else sample // min(len(files.members), _SAMPLED)
        self._date_order = cache(self._find_date_order)
        self._bytes_done = 0.0
        self._follows: dict[Member, int] = {}
        """The end of the file before, among those whose names differ only in their dates."""

    def chunks(self) -> Iterator[Chunk]:
        subject = self._settings.load_feed().subject
        of_machines = subject == "machines"
        kept, causes = choose(list(self._surveys(of_machines)))
        by_name = of_machines and are_machines(kept, lambda one: self._read(one.member, sort=False))
        kept, copies = without_copies(kept, by_name, partial(digest_of, is_whole=not self._share))
        count = sum(one.has_events for one in kept)
        opening = self._opening(count, _notes(causes + copies, kept if by_name else []))
        # A file of other records alone, such as Zeek's x509 log, has been read to its end.
        unread = [one for one in kept if one.has_events or one.first_reject]
        for one in kept:
            if not (one.has_events or one.first_reject):
                opening.skipped.update(one.skipped)
        stream = partial(self._labelled, by_name)
        timed = merged(Stream(one.start, partial(stream, one)) for one in unread if one.span)
        chunks = chain(
            [opening],
            chain.from_iterable(stream(one) for one in unread if not one.span),
            without_shared(timed, is_plain=subject not in ("machines", "hosts")),
        )
        size, done = max(sum(one.member.size for one in unread), 1), 0
        for chunk in chunks:
            keys = event_keys(np.arange(done, done := done + len(chunk.events)))
            events = replace(chunk.events, keys=keys)
            yield replace(chunk, events=events, progress=min(self._bytes_done / size, 1.0))

    def _surveys(self, of_machines: bool) -> Iterator[Survey]:
        """Of all files, or for a sample of the first few that can be read."""
        members, readable = self._files.to_sample() if self._share else self._files.members, 0
        ends, clock = dict[str, int](), TimeReader(self._settings)
        for member in members:
            self._follows[member] = ends.get(member.machine, NO_TIME)
            yield (survey := Survey.of(member, self._read(member, sort=False), of_machines, clock))
            if survey.span:
                ends[member.machine] = survey.span[1]
            if self._share and (readable := readable + (not survey.refusal)) == _SAMPLED:
                return

    def _read(self, member: Member, sort: bool) -> Iterator[Chunk]:
        chunks = read_file(
            member.path,
            truth=self._truth,
            settings=self._settings,
            sort=sort and self._share is None,
            date_order=self._date_order,
            follows=self._follows[member],
        )
        return _first(self._share, chunks)

    def _labelled(self, by_name: bool, survey: Survey) -> Iterator[Chunk]:
        label, machine, progress = survey.member.label, survey.member.machine, 0.0
        for chunk in self._read(survey.member, sort=True):
            self._bytes_done += (chunk.progress - progress) * survey.member.size
            events, progress = chunk.events, chunk.progress
            places = [f"{label}:{row}" for row in file_rows(events)]
            events = replace(events, ids={**events.ids, FILE_ROW: places})
            if by_name:
                entities = events.entities or [""] * len(events)
                events = replace(events, entities=[entity or machine for entity in entities])
            rejects = [replace(r, detail=f"{label}, {r.detail}") for r in chunk.rejects]
            yield replace(chunk, events=events, rejects=rejects)

    def _find_date_order(self) -> str | None:
        """A file of the first twelve days of a month goes by the others, if they agree."""
        orders = set()
        for member in self._files.members:
            with suppress(ReadError):
                orders.add(date_order_of(member.path, self._settings))
        orders.discard(None)
        return orders.pop() if len(orders) == 1 else None

    def _opening(self, files: int, notes: tuple[str, ...]) -> Chunk:
        none = np.empty(0, np.int64)
        events = Events(none, none, (), np.empty((0, 0)), stamps=none)
        truth = None if self._truth is None else np.empty(0)
        return Chunk(events, [], truth, 0, Counter(), files, notes)


def _notes(causes: list[str], machines: list[Survey]) -> tuple[str, ...]:
    notes = []
    if names := list(dict.fromkeys(one.member.machine for one in machines if one.names)):
        listed = ", ".join(map(quoted, names[:_SHOWN])) + ", ..." * (len(names) > _SHOWN)
        notes.append(
            f"The files overlap and name no machine, so their names stand for these: {listed}."
        )
    notes += [f"Left out: {cause}." for cause in causes[:_SHOWN]]
    if len(causes) > _SHOWN:
        notes.append(f"Left out: {len(causes) - _SHOWN:,} more files.")
    return tuple(notes)
