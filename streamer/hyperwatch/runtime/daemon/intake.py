"""Adds up what all partitions have read, and looks into messages that gave no event."""

from hyperwatch.engine.episodes.state.feed import Diagnosis
from hyperwatch.engine.episodes.unreadable import Intake
from hyperwatch.runtime.daemon.journal import read_note
from hyperwatch_connectors.fitting import likely_mend
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.reading import Scanner
from hyperwatch_connectors.settings import InputSettings

SAMPLE_BYTES = 256
_MESSAGES, _BYTES = 32, 1 << 17
"""Every preset is tried on this much, or on one message."""


class Census:
    """Reads the notes beside the group's offsets, so it sees the partitions of every worker."""

    def __init__(self, admin: Admin, scanner: Scanner, topic: str, settings: InputSettings) -> None:
        self._admin, self._scanner, self._topic, self._settings = admin, scanner, topic, settings
        self._messages: dict[int, int] = {}
        self._busiest = 0

    def take(self, partitions: int, with_diagnosis: bool) -> Intake | None:
        """Return the counts, unless a partition has yet to commit."""
        positions = self._scanner.committed(self._topic, partitions)
        notes = {n: note for n, at in positions.items() if (note := read_note(at.note))}
        read = {n: note.messages for n, note in notes.items() if note.messages is not None}
        if len(read) < partitions:
            return None
        new = {number: count - self._messages.get(number, 0) for number, count in read.items()}
        if max(new.values()) > 0:
            self._busiest = max(new, key=new.__getitem__)
        self._messages = read
        return Intake(
            sum(self._messages.values()),
            sum(note.events for note in notes.values()),
            self._diagnose(positions[self._busiest].offset) if with_diagnosis else None,
            {note.is_offline for note in notes.values()} - {None} == {True},
        )

    def _diagnose(self, offset: int) -> Diagnosis:
        span = range(self._admin.span(self._topic, self._busiest).start, offset)[-_MESSAGES:]
        latest, size = [], 0
        run = self._scanner.read(self._topic, self._busiest, span)
        for value in reversed(run.values):
            latest.append(value)
            if (size := size + len(value or b"")) >= _BYTES:
                break
        sample = next(filter(None, latest), b"")[:SAMPLE_BYTES].decode(errors="replace")
        return Diagnosis(
            sample, likely_mend(latest, self._settings, run.metadata[::-1][: len(latest)])
        )
