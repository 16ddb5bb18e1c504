"""The episodes of the sensor rules: of one machine, or of several that failed together."""

import msgspec

from hyperwatch.engine.episodes.records import Cause
from hyperwatch.engine.episodes.state.episode import Episode, Sample
from hyperwatch.engine.precedents.index import EVERY_SUBJECT
from hyperwatch.engine.types import Example, SensorRule, Signature

LISTED_SENSORS = 50
_SHORTEST_FAILURE = 86_400.0
"""Seconds. A verdict may come before a failure is over, so it covers one that is this long."""


class Breach(Episode, kw_only=True):
    """What the episodes of the sensor rules have."""

    rule: SensorRule
    began: float | None = None
    """When the condition did, in seconds of the models' clock, if that is known."""
    onset: float = 0.0
    """Others that began within so many seconds of it may have the same cause."""

    def coincides(self, other: "Breach") -> bool:
        if self.rule != other.rule or self.began is None or other.began is None:
            return False
        return abs(self.began - other.began) <= max(self.onset, other.onset)

    def signature(self, field: str, now_ns: int) -> Signature:
        seconds = max((now_ns - self.start_ns) / 1e9, _SHORTEST_FAILURE)
        return Signature(self.entity, field, self.rule, self.rule, seconds, seconds)

    def _samples(self, fields: list[str]) -> dict[int, Sample]:
        """Return what a verdict learns. One on very many sensors is on all."""
        fields = fields if len(fields) < LISTED_SENSORS else [EVERY_SUBJECT]
        signatures = [self.signature(field, max(self.raised_ns, self.end_ns)) for field in fields]
        example = Example(self.entity, {}, {}, {}, {}, kind=self.rule, signatures=signatures)
        return {self.last_key: Sample(self.last_key, example)}


class SensorFault(Breach, kw_only=True):
    """The sensors of one machine that break one rule."""

    failing: dict[str, float | str | None] = msgspec.field(default_factory=dict)
    """Those that break it now, each with its frozen value or quality code."""
    emitted: dict[str, float | str | None] = msgspec.field(default_factory=dict)
    """Those that the records speak of."""
    announced: int = 0
    """How many the latest record spoke of."""
    announced_at: int = 0
    changed_at: int = 0
    outage: int | None = None
    """The number of the episode whose records speak for it."""
    accepted: list[str] = msgspec.field(default_factory=list)
    """Those that were failing when their episode was judged normal."""
    waits_until: int = 0
    """A silence that a death has explained is given until then to end too."""
    is_death_normal: bool = False
    """Whether an earlier verdict has excused its machine's latest death."""

    @property
    def is_emitted(self) -> bool:
        return self.records > 0 or self.outage is not None

    @property
    def is_failing(self) -> bool:
        """Whether a sensor that the records speak of is."""
        return not self.emitted.keys().isdisjoint(self.failing)

    @property
    def size(self) -> int:
        return len(self.emitted)

    def samples_by_key(self) -> dict[int, Sample]:
        return self._samples(list(self.emitted))


class FailedTag(msgspec.Struct, frozen=True, array_like=True):
    """A sensor of one name, on the machines of an outage."""

    field: str
    value: float | str | None
    """The frozen value or quality code, if all have the same."""
    machines: list[str]
    """The first few."""
    count: int


class Outage(Breach, kw_only=True):
    """Machines that began to break one rule together."""

    failing: list[str] = msgspec.field(default_factory=list)
    tags: list[FailedTag] = msgspec.field(default_factory=list)
    """Both are as its latest record has them."""
    announced: int = 0
    paged: int = 0
    """How many members its latest record had, and its latest page."""
    announced_at: int = 0
    has_news: bool = False
    """Whether a member has had a separate failure since."""
    ending: Cause = "recovered"
    fields: list[str] = msgspec.field(default_factory=list)
    """The first sensors that its records have spoken of."""

    @property
    def size(self) -> int:
        return len(self.members)

    def samples_by_key(self) -> dict[int, Sample]:
        return self._samples(self.fields)
