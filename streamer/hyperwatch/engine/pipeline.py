"""Events in, scores and alerts out, with no sockets, files or clock."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from hyperwatch.config import Config
from hyperwatch.engine.episodes.episodes import Episodes
from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.episodes.trends import TrendPiece
from hyperwatch.engine.features.subject import Subject
from hyperwatch.engine.monitoring.monitors import Monitors
from hyperwatch.engine.network.addresses import WHOLE, Share
from hyperwatch.engine.scoring.examples import trimmed
from hyperwatch.engine.scoring.models import Fits
from hyperwatch.engine.state import archive
from hyperwatch.engine.tracker import Tracker, TrackerState
from hyperwatch.engine.types import Example
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest
from hyperwatch.errors import UnknownEventError
from hyperwatch_connectors.events import Events
from hyperwatch_models.stream.parameters import DEFAULTS, Parameters

RANGE_EXAMPLES = 8
"""A verdict on a time range keeps at most this many events, evenly spread."""


class PipelineState(msgspec.Struct):
    """The facts in a snapshot or a saved model."""

    tracker: TrackerState
    episodes: dict[str, msgspec.Raw]
    """As in the journal: see `episodes.parts`."""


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
        Of its `kafka` and `daemon` sections, only the topic's name is used.
    source
        `topic:partition`, or a file's name. Ids derive from it and from the events' keys.
    parameters
        For experiments.
    snapshot
        To go on from. `load` reads one.
    share
        Of network records that are spread by address, which this source gets.
    """

    def __init__(
        self,
        config: Config,
        source: str,
        parameters: Parameters = DEFAULTS,
        snapshot: archive.Snapshot[PipelineState, Fits] | None = None,
        share: Share = WHOLE,
    ) -> None:
        self.config, self.source, self._parameters = config, source, parameters
        self.share = share
        state, fits = snapshot or (None, None)
        saved = state.tracker if state else None
        self.tracker = Tracker(config, source, parameters, saved, fits, share)
        self.models = self.tracker.models
        self._is_restored = False
        self._listener: Callable[[TrendPiece], None] | None = None
        self.restore_parts({n: bytes(part) for n, part in state.episodes.items()} if state else {})

    def process(self, events: Events) -> Processed:
        """Score events, learn from them and group the flagged ones. Batching changes nothing."""
        score, probability = np.full((2, len(events)), np.nan)
        flagged = np.zeros(len(events), np.bool_)
        alerts: list[Alert] = []
        if self._is_restored:  # The episodes may have outlived the model that opened them.
            alerts, self._is_restored = (
                self.episodes.keep_only(self.tracker.subject.faults()),
                False,
            )
        for scored, rows, findings in self.tracker.score(events):
            score[rows], probability[rows] = scored.score, scored.probability
            flagged[rows], written = self.episodes.observe(self.models, scored, findings)
            alerts += written
        return Processed(score, probability, flagged, alerts)

    def send_trends(self, listener: Callable[[TrendPiece], None]) -> None:
        """From now on, pass on each piece of each episode's trend."""
        self._listener = listener
        self.episodes.trends.listen(listener, self.tracker.past)

    def catch_up(self, events: Events) -> None:
        """Pass events through the model side alone, when their alerts have already been sent."""
        for _ in self.tracker.score(events):
            pass

    def stats(self) -> dict[str, float]:
        """Return sizes and counts of the model side, which the daemon serves as metrics."""
        return self.tracker.stats()

    def tick(self, now_ns: int) -> list[Alert]:
        """Close the episodes that were dismissed, or whose feed is idle. The model is not touched.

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
        examples, members = ([], []) if request.verdict == "retract" else self._examples(request)
        return StoredVerdict(request.stored_id(self.source), request, examples, members=members)

    def apply(self, stored: StoredVerdict) -> bool:
        """Teach or retract a verdict from any source. Return whether that changed the model.

        "Normal" on an open episode closes it in the next `process`, `tick` or `finish`.
        """
        if stored.request.alert is not None:
            self.episodes.judge(stored.id, stored.request.verdict == "normal")
        return self.tracker.apply(stored)

    def export_parts(self) -> dict[str, bytes]:
        """Return all state but the model, in named pieces: one for each open episode, and a few."""
        return self.episodes.export()

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        """Go on from exported parts, whatever the model has seen."""
        has_flows, of_machines = self.tracker.subject.has_flows, isinstance(self.models, Monitors)
        self.episodes = Episodes(self.config, self.source, parts, has_flows, of_machines)
        self.episodes.trends.listen(self._listener, self.tracker.past)
        self._is_restored = True

    def dump(self, state: PipelineState | None = None) -> archive.Pieces:
        """Return a snapshot of the model and the open episodes. Write it before scoring more."""
        if state is None:
            parts = {name: msgspec.Raw(part) for name, part in self.export_parts().items()}
            state = PipelineState(self.tracker.state(), parts)
        return archive.dump(
            archive.Snapshot(state, self.tracker.fits), self._parameters.fingerprint
        )

    @classmethod
    def load(
        cls, config: Config, source: str, stream: BufferedIOBase, name: str, share: Share = WHOLE
    ) -> Self:
        """Undo `dump`. Raises `SnapshotError`, or `ConfigError` if the settings no longer fit."""
        snapshot = archive.load(stream, name, PipelineState, Fits, DEFAULTS.fingerprint)
        with archive.refusing(name):
            return cls(config, source, snapshot=snapshot, share=share)

    def _examples(self, request: VerdictRequest) -> tuple[list[Example], list[str]]:
        """Return a target's examples, and its members if it is an episode of several."""
        place = request.place
        if place is None:
            return self._examples_in_range(request), []
        if place.source != self.source:
            raise UnknownEventError(f"{place.event_id} is not an event of {self.source}")
        if request.alert is not None:
            episode = self.episodes.find(place)
            samples = episode.samples_by_key().values()
            return [sample.example for sample in samples], list(episode.members)
        try:
            return [trimmed(self.models.example(place.key))], []
        except UnknownEventError:
            hint = ", is no flow, or is part of a scan, flood or outage: judge its alert"
            hint *= self.tracker.subject.has_flows
            raise UnknownEventError(
                f"{place.event_id} is not among {self._horizon}{hint}"
            ) from None

    def _examples_in_range(self, request: VerdictRequest) -> list[Example]:
        keys = self.models.keys_between(request.entity or "", *request.span_ns)
        if not len(keys):
            whose = f" of {request.entity!r}" if request.entity else ""
            if not whose and type(self.tracker.subject) is not Subject:
                whose = " without an `entity`"
            raise UnknownEventError(
                f"no event{whose} from {request.start} to {request.end} is among {self._horizon}"
            )
        spread = np.linspace(0, len(keys) - 1, min(len(keys), RANGE_EXAMPLES)).round().astype(int)
        return [trimmed(self.models.example(key)) for key in keys[spread].tolist()]

    @property
    def _horizon(self) -> str:
        horizon = self.models.horizon
        setting = "model.horizon" if horizon == self.config.model.horizon else "model.memory_mb"
        return f"the last {horizon:,} events of {self.source} ({setting})"
