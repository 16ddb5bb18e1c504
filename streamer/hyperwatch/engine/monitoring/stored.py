"""The watched machines and their peer groups, as snapshots hold them."""

import msgspec

from hyperwatch.engine.monitoring.baseline import Baseline
from hyperwatch.engine.monitoring.timetable import Timetable
from hyperwatch_models import shapes
from hyperwatch_models.signals.peers import Peers
from hyperwatch_models.signals.state import HOUR

GONE_INTERVALS = 10
"""A machine that has missed so many rows, and an hour, gives up its room to one that needs it."""


class PeerGroup(msgspec.Struct):
    """The machines of one class."""

    room: int
    """For so many tags."""
    names: list[str] = []
    places: int = 0
    free: list[int] = []
    peers: Peers = msgspec.field(default_factory=Peers.blank)

    def validate(self, taken: list[int]) -> None:
        shapes.check(self.peers)
        shapes.require(len(self.peers.fields) == len(self.names), "a tag of peers has no name")
        places = sorted(taken + self.free)
        is_whole = len(places) == self.places and places == list(range(len(places)))
        shapes.require(is_whole, "the places of peers do not fit their machines")


class Watched(msgspec.Struct):
    """A machine, or one type of its records."""

    kind: str
    entity: str
    first_heard: float
    heard: float
    rows: int = 0
    baselines: dict[str, Baseline] = {}
    """By mode, the longest unused first."""
    home: str | None = None
    """The latest mode whose baseline is known and warm. It judges the modes that are not."""
    group: str = ""
    place: int = 0
    is_new_to_group: bool = True
    timetable: Timetable = msgspec.field(default_factory=Timetable)

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.entity

    @property
    def size(self) -> int:
        return self.timetable.size + sum(baseline.size() for baseline in self.baselines.values())

    def is_gone(self, time: float) -> bool:
        interval = abs(self.heard - self.first_heard) / self.rows
        return abs(time - self.heard) > max(GONE_INTERVALS * interval, HOUR)

    def validate(self) -> None:
        for baseline in self.baselines.values():
            baseline.validate()
        self.timetable.validate()
        is_whole = self.rows > 0 and self.home in (None, *self.baselines)
        shapes.require(is_whole, f"{self.entity!r} is incomplete")


class RosterState(msgspec.Struct):
    watched: list[Watched] = []
    """The longest unheard first."""
    unclaimed: list[Watched] = []
    """Those of a saved model that this source has not heard."""
    began: float | None = None
    """The time of this source's first row."""
    strangers: list[tuple[str, str]] = []
    """Those heard only once, which have no baseline yet."""
    groups: dict[str, PeerGroup] = {}
    unwatched: int = 0
    ignored: int = 0
    evictions: int = 0

    def for_any_source(self) -> "RosterState":
        return RosterState(unclaimed=self.unclaimed + self.watched, groups=self.groups)
