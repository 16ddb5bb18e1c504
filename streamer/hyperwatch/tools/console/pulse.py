"""Tells whether a daemon runs and keeps up, from its group's members and offsets alone."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

from hyperwatch.runtime.daemon.journal import Note, read_note
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch.runtime.offsets import Offsets
from hyperwatch.text import counted
from hyperwatch.tools.console.source import Health
from hyperwatch.tools.console.times import length
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem

LAG_SECONDS = 20.0
"""A message that has waited for so long is late."""
QUIET_SECONDS = 120.0
_MOST_MARKS = 2000

Places = dict[tuple[str, int], int]


class Reading(NamedTuple):
    """What Kafka says at one moment."""

    has_members: bool
    ends: Places
    done: Places
    notes: list[Note]
    """Of the partitions that are scored."""

    @property
    def answered(self) -> dict[int, int]:
        """How far every partition has answered each partition of the label topic."""
        numbers = {number for note in self.notes for number in note.answered}
        return {n: min(note.answered.get(n, 0) for note in self.notes) for n in numbers}


class Probe:
    """Takes the readings."""

    def __init__(self, cluster: Cluster, names: Names) -> None:
        self._admin, self._names = Admin(cluster), names
        # A Faust agent keeps its offsets in a group that nobody joins, and joins its app's.
        groups = {names.group, names.group.removesuffix(".hyperwatch")}
        self._groups = {group: Offsets(cluster, self._admin, group) for group in groups}

    def read(self) -> Reading:
        admin, names = self._admin, self._names
        admin.reach(names.topic)
        counts = {names.topic: admin.partitions(names.topic)}
        if not counts[names.topic]:
            raise KafkaProblem(f"the topic {names.topic} does not exist")
        with suppress(KafkaProblem):  # Whoever has no copy needs no ACL for one.
            counts |= {names.copy: count} if (count := admin.partitions(names.copy)) else {}
        ends: Places = {}
        done: Places = {}
        for topic, count in counts.items():
            found, at = admin.ends(topic, count), self._groups[names.group].committed(topic, count)
            for n, end in found.items():
                ends[topic, n] = end
                done[topic, n] = at[n].offset if n in at else admin.span(topic, n).start
        for group in self._groups.keys() - {names.group}:
            self._groups[group].committed(names.topic, 1)  # A list would hide a missing ACL.
        notes = filter(None, (read_note(position.note) for position in at.values()))
        return Reading(bool(admin.joined_groups(self._groups)), ends, done, list(notes))

    def close(self) -> None:
        for offsets in self._groups.values():
            offsets.close()


class Pulse:
    """Knows how long a message has waited from when it first saw the topic end past it."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._marks: deque[tuple[float, Places]] = deque()
        self._last: Reading | None = None
        self._heard_at = self._moved_at = self._alive_at = -float("inf")
        self._has_worked = False
        """Whether the daemon has been seen to read, or to have read everything."""

    def judge(self, reading: Reading, now: float) -> Health:
        self._note(reading, now)
        waiting = sum(max(end - reading.done[place], 0) for place, end in reading.ends.items())
        backlog = f"about {counted(waiting, 'message')} {'waits' if waiting == 1 else 'wait'}"
        waited = now - self._marks[0][0] if self._marks else 0.0
        if not reading.has_members and now - self._alive_at >= LAG_SECONDS:
            text = f"Nothing is being detected: no daemon runs in the group {self._group}"
            return Health("bad", f"{text}, and {backlog}" if waiting else text)
        if waited >= LAG_SECONDS and now - self._moved_at >= LAG_SECONDS:
            stalled = (
                f"the daemon has read nothing for {_roughly(min(waited, now - self._moved_at))}"
            )
            return Health("bad", f"Nothing is being detected: {stalled}, and {backlog}")
        if waited >= LAG_SECONDS:
            return Health("warning", f"Detection lags by at least {_roughly(waited)}: {backlog}")
        if (events := sum(note.events for note in reading.notes)) == sum(
            note.unscored for note in reading.notes
        ):
            why = f"the model is warming up, after {counted(events, 'event')}"
            return Health(
                "warning", f"Nothing is detected yet: {why if events else 'no event has come'}"
            )
        if waiting and not self._has_worked:
            return Health("busy", f"It is not yet known whether the daemon reads: {backlog}")
        if (quiet := now - self._heard_at) >= QUIET_SECONDS:
            return Health("well", f"The daemon runs, and no message has come for {_roughly(quiet)}")
        return Health(
            "well", "Detecting, with a backlog" if waited else "Detecting, and up to date"
        )

    def _note(self, reading: Reading, now: float) -> None:
        last, self._last, marks = self._last, reading, self._marks
        if last is None or reading.ends != last.ends:
            self._heard_at = now
            if len(marks) < _MOST_MARKS:
                marks.append((now, reading.ends))
        if last and reading.done != last.done:
            self._moved_at, self._has_worked = now, True
            if not (reading.has_members or last.has_members):  # Something works that is no member.
                self._alive_at = now
        while marks and _has_reached(reading, marks[0][1]):
            marks.popleft()
            self._has_worked = True
        if not (marks or _has_reached(reading, reading.ends)):
            marks.append((now, reading.ends))


def _has_reached(reading: Reading, ends: Places) -> bool:
    """A topic that was created again ends earlier than it did."""
    return all(
        reading.done[place] >= min(end, reading.ends[place])
        for place, end in ends.items()
        if place in reading.done
    )


def _roughly(seconds: float) -> str:
    step = 60 if seconds >= 60 else 10 if seconds >= 10 else 1
    return length(seconds // step * step)
