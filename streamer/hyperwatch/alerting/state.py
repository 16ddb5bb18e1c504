"""Open episodes as plain data, which can be saved and restored apart from the model."""

from collections.abc import Mapping

import msgspec

from hyperwatch.errors import SnapshotError
from hyperwatch.scoring.types import Example, Explanation
from hyperwatch_connectors.events import NO_TIME

EXAMPLE_BYTES = 100_000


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
    first_index: int
    """How many events of the source came before the first flagged one."""
    start_ns: int
    end_ns: int = 0
    last_key: int = 0
    last_index: int = 0
    events: int = 0
    streak: int = 0
    sustained: bool = False
    active_index: int = 0
    """Of the latest event that kept the episode open."""
    active_clock: int = NO_TIME
    """The feed's clock at about that event."""
    hides: int | None = None
    """The `first_index` of an episode whose weaker fault is in this one's events too."""
    records: int = 0
    announced_score: float = 0.0

    def examples(self) -> dict[int, Example]:
        """Return the samples and the top event, by key."""
        return {sample.key: sample.example for sample in [*self.samples, self.top.sample]}


class Progress(msgspec.Struct):
    """How far the source has been read."""

    seen: int = 0
    times: list[int] = msgspec.field(default_factory=list)
    """Of the events since the feed's clock was last read."""


def to_parts(progress: Progress, episodes: list[Episode]) -> dict[str, bytes]:
    """Return named pieces of JSON. An episode that has not changed gives the same bytes again."""
    parts = {f"episode/{each.first_index}": msgspec.json.encode(each) for each in episodes}
    return parts | {"progress": msgspec.json.encode(progress)}


def from_parts(parts: Mapping[str, bytes]) -> tuple[Progress, list[Episode]]:
    """Undo `to_parts`, whatever their order. No parts at all are a fresh start."""
    try:
        progress = msgspec.json.decode(parts.get("progress", b"{}"), type=Progress)
        episodes = [
            msgspec.json.decode(part, type=Episode)
            for name, part in parts.items()
            if name.startswith("episode/")
        ]
    except (ValueError, msgspec.DecodeError) as error:
        raise SnapshotError(f"the saved episodes are damaged: {error}") from None
    return progress, sorted(episodes, key=lambda episode: episode.first_index)


def trimmed(example: Example) -> Example:
    """Leave out a huge event's longest fields, so that eight examples fit in a Kafka message."""
    while len(msgspec.json.encode(example)) > EXAMPLE_BYTES:
        texts = example.texts
        names = sorted({*example.numbers, *texts}, key=lambda n: (len(n + texts.get(n, "")), n))
        if not names:
            break
        kept = set(names[: len(names) * 3 // 4])
        example = msgspec.structs.replace(
            example,
            numbers={name: value for name, value in example.numbers.items() if name in kept},
            texts={name: value for name, value in texts.items() if name in kept},
            changes={name: value for name, value in example.changes.items() if name in kept},
        )
    return example
