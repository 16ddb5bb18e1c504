"""Open episodes as plain data, which can be saved and restored apart from the model."""

import msgspec

from hyperwatch.scoring.types import Example, Explanation


class Sample(msgspec.Struct, frozen=True):
    """A flagged event that an episode keeps."""

    key: int
    example: Example


class Top(msgspec.Struct, frozen=True):
    """The event with an episode's highest score."""

    sample: Sample
    score: float
    probability: float
    expected_loss: float
    explanation: Explanation


class Episode(msgspec.Struct, kw_only=True):
    """Flagged events of one entity that belong together. Its size is bounded."""

    entity: str
    fields: list[str]
    """An event that one of these drives belongs here."""
    samples: list[Sample]
    """The first event, then a few that are spread over the rest."""
    top: Top
    top_score: float
    start_ns: int
    end_ns: int = 0
    last_key: int = 0
    last_index: int = 0
    """How many events of the source came before the latest flagged one."""
    last_clock: int | None = None
    """The feed's clock at about that event, if it has one."""
    events: int = 0
    records: int = 0
    announced_loss: float = 0.0

    def examples(self) -> dict[int, Example]:
        """Return the samples and the top event, by key."""
        return {sample.key: sample.example for sample in [*self.samples, self.top.sample]}


class EpisodeState(msgspec.Struct):
    """Everything that decides the later records of one source, the model aside."""

    open: list[Episode] = msgspec.field(default_factory=list)
    seen: int = 0
    times: list[int] = msgspec.field(default_factory=list)
    """Of the events since the feed's clock was last read."""
