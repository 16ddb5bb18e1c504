"""What passes between the parts of the engine."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.engine.shifts import Shift
from hyperwatch_connectors.events import Events

TELLING_SHARE = 0.15
"""A field with less of the blame than this is not counted as part of a fault."""
MANY_PORTS = 8
SensorRule = Literal["frozen", "silent", "bad_quality"]
Fault = tuple[str, str, str]
"""The entity, field and rule of a finding that has started and not ended."""


class Signature(msgspec.Struct, frozen=True, omit_defaults=True):
    """An excursion or a failed sensor, in the terms by which verdicts are compared."""

    entity: str
    subject: str
    """A tag, or on a network a peer, a port or a domain."""
    direction: str
    """"up", "down" or a rare text; or that of the traffic."""
    finding: str
    size: float
    """In its own units, such as the change of a tag or the bytes in an hour."""
    deviation: float
    """The same, in a measure that holds across entities."""
    score: float = 0.0
    """Its log odds before verdicts."""
    time: float | None = None
    """In seconds. Only an excursion has one."""
    value: float | None = None
    """A tag's reading, or for lost variance its jitter."""
    peer: str = ""
    network: str | None = None
    """On a network: the outside end of the traffic, or else the called one, and its network."""
    ports: tuple[str, ...] = ()
    """Its first `MANY_PORTS`."""
    seconds: float | None = None
    """How long a machine's fault lasted, once that is known."""
    mode: str = ""
    """The machine's operating mode, if the baseline of another judged it."""
    ordinary: float = 0.0
    """The largest size that was usual for a machine's tag at the time."""


class Example(msgspec.Struct, frozen=True):
    """One event as a verdict stores it: enough to teach any model, at any later time."""

    entity: str
    numbers: dict[str, float]
    """In the fields' own units."""
    texts: dict[str, str]
    changes: dict[str, float]
    """Each number less its entity's slow average. A machine's row has none."""
    evidence: dict[str, float]
    """What the probability was computed from when the event was scored. Empty in warm-up."""
    deviations: dict[str, float] = {}
    """Of a machine: how far each tag was from what was expected, in its usual deviations."""
    kind: str = ""
    """Which of a pipeline's models the event belongs to."""
    signatures: list[Signature] = []
    """Of the excursions that it was part of."""


class Label(msgspec.Struct, frozen=True):
    """A verdict as the models learn it: its examples, and what it says of them."""

    examples: list[Example]
    anomalous: bool
    everywhere: bool | None = None
    """By default "anomalous" holds for every entity, and "normal" for the example's own."""
    members: list[str] = []
    """The entities of an episode that covered several."""

    @property
    def is_shared(self) -> bool:
        return self.anomalous if self.everywhere is None else self.everywhere


class Reason(msgspec.Struct, frozen=True):
    """A field that drove a score. `observed` is None where the field was missing."""

    field: str
    observed: float | str | None
    usual: float | str | None
    share: float
    """The part, from 0 to 1, of the event's anomaly score that this field accounts for."""
    finding: str | None = None
    """What the field's excursion looks like, which says what the two values are."""


class Neighbour(msgspec.Struct, frozen=True):
    """A verdict on the like of an event or an excursion."""

    verdict: str
    anomalous: bool
    similarity: float
    """From 0 to 1, which is identical."""
    entity: str | None = None
    """That it was given on, for an excursion."""


class Explanation(msgspec.Struct, frozen=True):
    """Why an event scored as it did."""

    reasons: list[Reason]
    nearest: Neighbour | None
    verdicts: list[Neighbour] = []
    shift: float = 0.0
    """Of an excursion: the verdicts that have moved its log odds most, and how far all have."""


@dataclass(frozen=True)
class Excursions:
    """What the rows of machines show, beside their scores."""

    readings: NDArray[Any]
    """`batch.READING` records, by row, and there the most suspect first."""
    name: Callable[[int], tuple[str, str]]
    """Gives the tag and the finding of one of those."""
    explain: Callable[[int, str, Container[str]], Explanation]
    """Explains a row, by its key: above all one tag, and leaving some others out."""
    baselines: Sequence[str]
    """For each row, which of its machine's judged it."""
    seconds: Sequence[float]
    paces: NDArray[np.float64]
    """That baseline's age, and the usual interval between its rows."""
    settled: Sequence[float]
    """The time up to which the other machines have had their say."""
    is_normal: Callable[[Signature], bool]
    """Tells whether the like of a sensor's failure was judged normal."""


class Lead(NamedTuple):
    """A network record's `Suspicion`, once the site's past and the verdicts have been weighed."""

    row: int
    key: str
    """Tells its excursion from others. Several hosts may share it."""
    signature: Signature
    score: float
    why: object
    """Its `str` is a clause."""
    explain: Callable[[], Explanation]
    domain: str | None
    addresses: tuple[str, ...]
    ports: tuple[str, ...]
    """Both are the excursion's first few."""
    patience: float
    """For how many seconds it may pause without being over."""

    @property
    def entity(self) -> str:
        return self.signature.entity

    @property
    def size(self) -> float:
        return self.signature.size

    @property
    def finding(self) -> str | None:
        return None if self.signature.finding == "anomaly" else self.signature.finding


@dataclass(frozen=True)
class Scored:
    """A run of events that one fitted state scored. The numbers are NaN in warm-up."""

    events: Events
    score: NDArray[np.float64]
    """The log odds of an anomaly."""
    probability: NDArray[np.float64]
    interest: NDArray[np.float64]
    """How much a verdict on the event would teach."""
    excursions: Excursions | None = None
    leads: Sequence[Lead] | None = None
    """On a network, only these can page."""


class Finding(msgspec.Struct, frozen=True):
    """What a rule has found. It takes effect after the scored events up to `key`."""

    entity: str
    field: str
    """The sensor, or "" for the whole entity."""
    rule: SensorRule | Literal["rebaselined"]
    starts: bool
    """Whether the condition starts or ends. A rebaselining only starts."""
    key: int
    """Of the event at which it was found."""
    time_ns: int
    """When it was found."""
    since_ns: int | None = None
    """When the condition began, if that was earlier."""
    value: float | str | None = None
    """The frozen value, or the quality code."""
    shifts: tuple[Shift, ...] = ()
    """What was rebaselined."""
    began: float | None = None
    """When the condition began, by the models' clock, which also runs on a feed without times."""
    interval: float = 0.0
    """Between the sensor's readings, in seconds of that clock."""
