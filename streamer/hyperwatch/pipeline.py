"""Events in, scores and alerts out, with no sockets, files or clock."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hyperwatch import snapshot
from hyperwatch.alerting.episodes import Episodes
from hyperwatch.alerting.records import Alert
from hyperwatch.alerting.state import trimmed
from hyperwatch.config import Config
from hyperwatch.entities.tracker import Tracker
from hyperwatch.errors import UnknownEventError
from hyperwatch.scoring.types import Example
from hyperwatch.verdicts import StoredVerdict, VerdictRequest
from hyperwatch_connectors.events import Events

RANGE_EXAMPLES = 8
"""A verdict on a time range keeps at most this many events, evenly spread."""


@dataclass(frozen=True)
class Processed:
    """A number or flag for each event, and the records that the events gave rise to."""

    score: NDArray[np.float64]
    """NaN, as is `probability`, in warm-up and for a reading that completes no machine's row."""
    probability: NDArray[np.float64]
    flagged: NDArray[np.bool_]
    alerts: list[Alert]


class Pipeline:
    """The models and the open episodes of one source.

    Parameters
    ----------
    config
        All but its `kafka` and `daemon` sections are used.
    source
        `topic:partition`, or a file's name. Ids derive from it and from the events' keys.
    """

    def __init__(self, config: Config, source: str) -> None:
        self.config = config
        self.source = source
        self._tracker = Tracker(config, source)
        self.models = self._tracker.models
        self._is_restored = False
        self.restore_parts({})

    def process(self, events: Events) -> Processed:
        """Score events, learn from them and group the flagged ones. Batching changes nothing."""
        score, probability = np.full((2, len(events)), np.nan)
        flagged = np.zeros(len(events), np.bool_)
        alerts: list[Alert] = []
        if self._is_restored:  # The episodes may have outlived the model that opened them.
            alerts, self._is_restored = self.episodes.keep_only(self._tracker.faults()), False
        for scored, rows, findings in self._tracker.score(events):
            score[rows], probability[rows] = scored.score, scored.probability
            flagged[rows], written = self.episodes.observe(self.models, scored, findings)
            alerts += written
        return Processed(score, probability, flagged, alerts)

    def catch_up(self, events: Events) -> None:
        """Pass events through the model side alone, when their alerts have already been sent."""
        for _ in self._tracker.score(events):
            pass

    def stats(self) -> dict[str, float]:
        """Return sizes and counts of the model side, which the daemon serves as metrics."""
        return self._tracker.stats()

    def tick(self, now_ns: int) -> list[Alert]:
        """Close the episodes of a feed that has gone idle. The model is never touched.

        Call it about once a second, and only while the source can be read.
        """
        return self.episodes.tick(now_ns)

    def finish(self) -> list[Alert]:
        """Close every episode, at the end of a file."""
        return self.episodes.close_all("end")

    def resolve(self, request: VerdictRequest) -> StoredVerdict:
        """Find a request's examples, changing nothing. A retraction always resolves.

        Raises `UnknownEventError` for events beyond the horizon, and for an episode that is no
        longer open: `verdicts.resolve_alert` resolves that from one of its records.
        """
        examples = [] if request.verdict == "retract" else self._examples(request)
        return StoredVerdict(request.stored_id(self.source), request, examples)

    def apply(self, stored: StoredVerdict) -> bool:
        """Teach or retract a verdict from any source. Return whether that changed the model."""
        return self._tracker.apply(stored)

    def export_parts(self) -> dict[str, bytes]:
        """Return all state but the model: a named piece for each open episode, and one more."""
        return self.episodes.export()

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        """Go on from exported parts, whatever the model has seen, or raise `SnapshotError`."""
        self.episodes = Episodes(self.config, self.source, parts, self._tracker.subject)
        self._is_restored = True

    def to_arrays(self) -> snapshot.Arrays:
        """Return the model and the open episodes."""
        parts = {name: np.frombuffer(part, np.uint8) for name, part in self.export_parts().items()}
        return snapshot.nest("model", self._tracker.to_arrays()) | snapshot.nest("parts", parts)

    @classmethod
    def from_arrays(cls, config: Config, source: str, arrays: snapshot.Arrays) -> "Pipeline":
        """Undo `to_arrays`. Raises `ConfigError` if the model no longer fits the settings."""
        pipeline = cls(config, source)
        pipeline._tracker.restore(snapshot.part("model", arrays))
        parts = snapshot.part("parts", arrays)
        pipeline.restore_parts({name: part.tobytes() for name, part in parts.items()})
        return pipeline

    def _examples(self, request: VerdictRequest) -> list[Example]:
        place = request.place
        if place is None:
            return self._examples_in_range(request)
        if place.source != self.source:
            raise UnknownEventError(f"{place.event_id} is not an event of {self.source}")
        if request.alert is not None:
            return self.episodes.examples(place)
        try:
            return [trimmed(self.models.example(place.key))]
        except UnknownEventError:
            raise UnknownEventError(f"{place.event_id} is not among {self._horizon}") from None

    def _examples_in_range(self, request: VerdictRequest) -> list[Example]:
        keys = self.models.keys_between(request.entity or "", *request.span_ns)
        if not len(keys):
            whose = f" of {request.entity!r}" if request.entity else ""
            if not whose and self._tracker.subject:
                whose = " without an `entity`"
            raise UnknownEventError(
                f"no event{whose} from {request.start} to {request.end} is among {self._horizon}"
            )
        spread = np.linspace(0, len(keys) - 1, min(len(keys), RANGE_EXAMPLES)).round().astype(int)
        return [trimmed(self.models.example(key)) for key in keys[spread].tolist()]

    @property
    def _horizon(self) -> str:
        return f"the last {self.config.model.horizon:,} events of {self.source} (model.horizon)"
