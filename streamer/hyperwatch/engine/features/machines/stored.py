"""Machines and their tags as snapshots hold them. `sensors.state` explains the fields."""

import msgspec

from hyperwatch.engine.features.machines.classes import Classes
from hyperwatch_models.sensors.state import MAX_TAGS


class Rhythm(msgspec.Struct, array_like=True):
    time: float
    step: int
    count: int = 0
    interval: float = 0.0
    scatter: float = 0.0
    steps: float = 0.0


class Run(msgspec.Struct, array_like=True):
    rises: int = 0
    idle: int = 0
    repeats: int = 0
    smallest: float = 0.0
    largest: float = 0.0


class Trend(msgspec.Struct, array_like=True):
    is_counter: bool = False
    last: float | None = None
    run: Run = msgspec.field(default_factory=Run)
    dip: float | None = None
    peak: float = 0.0
    falls: int = 0
    needed: int = 0


class Tag(msgspec.Struct, array_like=True):
    rhythm: Rhythm
    value: float | str | None = None
    fault: str = ""
    reported: str = ""
    total: float | None = None
    total_at: float = 0.0
    changed_at: float = 0.0
    repeats: int = 0
    most_repeats: int = 0
    rising: bool = False
    turns: int = 0
    trend: Trend | None = None
    is_new: bool = False
    former: float | None = None


class Machine(msgspec.Struct, array_like=True):
    kind: str
    name: str
    rhythm: Rhythm
    times: list[float]
    tags: dict[str, Tag] = {}
    fresh: dict[str, float] = {}
    """The time of each tag that has reported since the last row."""
    due: int = MAX_TAGS + 1
    rows: int = 0
    wide: bool = False
    class_name: str = ""
    mode: str = ""
    fault: str = ""
    reported: str = ""
    strays: dict[str, Tag] = {}


class _Counts(msgspec.Struct):
    events: int = 0
    round_time: float = 0.0
    round_events: int = 0
    evictions: int = 0
    ignored: int = 0


class FleetState(msgspec.Struct):
    progress: _Counts = msgspec.field(default_factory=_Counts)
    classes: Classes = msgspec.field(default_factory=Classes)
    once: list[Machine] = []
    again: list[Machine] = []
