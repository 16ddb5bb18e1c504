"""The detector for pandas frames, and for River."""

import os
from collections.abc import Hashable, Iterable, Mapping
from operator import attrgetter, is_
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.internals import create_dataframe_from_blocks
from river.base import AnomalyDetector

from hyperwatch.config.model import Costs, ModelSettings
from hyperwatch.engine.codes import MAX_FIELDS, code_of
from hyperwatch.engine.scoring.decision import Outlook, next_thresholds, present_threshold
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch.engine.scoring.stored import ScorerState, Size
from hyperwatch.engine.state import archive
from hyperwatch.engine.types import Example, Explanation, Label
from hyperwatch.errors import ConfigError, InputError, SnapshotError, UnknownEventError
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.frames import event_from_record, events_from_frame
from hyperwatch_models.stream.fit import Fit
from hyperwatch_models.stream.model import REFIT_EVERY, Single
from hyperwatch_models.stream.parameters import DEFAULTS

_Settings = TypeVar("_Settings")
_SETTINGS = ModelSettings()
_COLUMNS = pd.Index(["score", "probability", "expected_loss", "alert"])
_WARM_UP_SCORE = -50.0
"""River's filters need numbers: one NaN spoils their quantile for good. And those of the warm-up
must fall, or `QuantileFilter` takes each for an anomaly and never lets the model learn."""


class DetectorState(msgspec.Struct):
    """The facts in a file that `Detector.save` writes."""

    costs: Costs
    outlook: Outlook
    size: Size
    scorer: ScorerState


class _Ahead(NamedTuple):
    """What `score_one` and `learn_one` work with, from one event to the next."""

    scorer: Scorer
    """Settled."""
    single: Single | None


class _Scored(NamedTuple):
    """The event whose preview is the latest."""

    items: tuple[object, ...]
    event: Events


class Detector(AnomalyDetector):  # type: ignore[misc]
    """Scores events, learns what is normal from them, and learns from verdicts.

    Parameters
    ----------
    miss_cost, false_alarm_cost
        What a missed anomaly and a needless alert cost, in any one unit. `miss_cost` may be a
        pair, the least and the greatest that it could be. Decisions then go by its middle, which
        gives the least mean cost over the interval and the least regret at its worse end.
    seed
        Equal seeds give equal scores, bit for bit, however the events are batched.
    f_beta
        Flag for the best expected F-measure instead of by costs: 1 for F1, up to 2 to favour
        recall. The costs then give only `expected_loss`.
    window
        How many recent events the hypergraph holds.
    horizon
        How many recent events can still get a verdict. The last 2,000 suspects always can.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> events = pd.DataFrame({"temp": np.random.default_rng(0).normal(50, 1, 2000)})
    >>> events.loc[1500, "temp"] = 70
    >>> detector = Detector()
    >>> int(detector.process(events).score.idxmax())
    1500
    >>> detector.label([1500], [True])
    """

    def __init__(
        self,
        miss_cost: float | tuple[float, float] = 10,
        false_alarm_cost: float = 1,
        seed: int = 0,
        *,
        f_beta: float | None = None,
        window: int = _SETTINGS.window,
        horizon: int = _SETTINGS.horizon,
    ) -> None:
        costs = {"miss": miss_cost, "false_alarm": false_alarm_cost, "f_beta": f_beta}
        self._costs = _checked(costs, Costs)
        model = {"seed": seed, "window": window, "horizon": horizon}
        self._scorer = Scorer(_checked(model, ModelSettings))
        self._outlook = Outlook()
        self._ahead: _Ahead | None = None
        """Whatever else changes the scorer clears it."""
        self._scored: _Scored | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the recordings, whose arrays would no longer share memory in a copy."""
        return vars(self) | {"_ahead": None, "_scored": None}

    # River reads the parameters back under their own names, to clone and to print.
    miss_cost = property(attrgetter("_costs.miss"))
    false_alarm_cost = property(attrgetter("_costs.false_alarm"))
    f_beta = property(attrgetter("_costs.f_beta"))
    seed = property(attrgetter("_scorer.settings.seed"))
    window = property(attrgetter("_scorer.settings.window"))
    horizon = property(attrgetter("_scorer.settings.horizon"))

    @property
    def bar(self) -> float:
        """The probability that the next event must pass to be an alert."""
        return present_threshold(self._costs, self._outlook)

    def process(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Score each row, then learn from it.

        The index holds the event ids. Number columns are quantities, text columns are categories,
        and a column named `timestamp` is not a feature.

        Returns
        -------
        The same index, with `score` (log odds: higher is more suspect), `probability`,
        `expected_loss` and `alert`. For the first 1,000 events the numbers are NaN.
        """
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"process takes a pandas DataFrame, not {type(frame).__name__}")
        if frame.shape[1] > MAX_FIELDS:
            raise InputError(f"the frame has {frame.shape[1]} columns; the limit is {MAX_FIELDS}")
        try:
            events = events_from_frame(frame, _keys(frame.index))
        except ValueError as error:
            raise InputError(str(error)) from None
        score, probability, alert = self._learn(events)
        numbers = np.array([score, probability, probability * self._costs.mean_miss])
        blocks = [(numbers, np.arange(3)), (alert[None], np.array([3]))]
        # The usual constructor would take as long as scoring 80 events.
        out: pd.DataFrame = create_dataframe_from_blocks(
            blocks, frame.index.view(), _COLUMNS.view()
        )
        return out

    def score_one(self, x: Mapping[Hashable, Any]) -> float:
        """Return the `score` that `process` would give this event next, and change nothing.

        In warm-up the score is -50 or less, which no real one is, in place of NaN.
        """
        event, self._scored = _event(x, 0), None
        if self._ahead is None:
            self._ahead = _Ahead(scorer := self._scorer.settled(), scorer.single())
        scorer, single = self._ahead
        if single is None:
            return _WARM_UP_SCORE - scorer.seen / 1e6
        score = scorer.preview(single, event)
        self._scored = _Scored((*x, *x.values()), event)
        return score

    def learn_one(self, x: Mapping[Hashable, Any], event: Hashable | None = None) -> None:
        """Learn from one event, as `process` does from a row.

        `event` is its id for `label` and `explain`: by default, how many were learned before it.
        """
        seen = self._scorer.seen
        key = seen if event is None else _key(event)
        if self._ahead and not (self._scored and _is_unchanged(x, self._scored.items)):
            self.score_one(x)
        scored, self._scored = self._scored, None
        scorer, single = self._ahead or (self._scorer, None)
        if not (single and scored and scorer.learn(single, scored.event, key)):
            self._learn(_event(x, key))
            return
        self._scorer = scorer
        if self._costs.f_beta is not None:
            next_thresholds(single.probability, self._costs, self._outlook)
        if (seen + 1) % REFIT_EVERY == 0:
            self._ahead = None

    def _learn(
        self, events: Events
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
        self._ahead = None
        score, probability, start = np.empty(len(events)), np.empty(len(events)), 0
        for scored in self._scorer.score(events):
            run = slice(start, start := start + len(scored.events))
            score[run], probability[run] = scored.score, scored.probability
        thresholds = next_thresholds(probability, self._costs, self._outlook)
        return score, probability, probability > thresholds[:-1]

    def label(self, ids: Iterable[Hashable], anomalous: Iterable[bool] | bool) -> None:
        """Give verdicts on earlier events: one for each id, or one for all.

        Repeating a verdict changes nothing, and the opposite one replaces it. If an id was used
        twice, it means the later event.

        Raises
        ------
        UnknownEventError
            If an event was never seen or lies beyond the horizon. No verdict is then applied.
        """
        ids = _listed(ids)
        verdicts = list(anomalous) if isinstance(anomalous, Iterable) else [anomalous] * len(ids)
        if wrong := [v for v in verdicts if pd.isna(v) is True or v not in (True, False)]:
            raise InputError(f"a verdict is True (anomalous) or False (normal), not {wrong[0]!r}")
        if len(verdicts) != len(ids):
            raise InputError(f"there are {len(ids)} ids but {len(verdicts)} verdicts")
        examples = [self._examples(event) for event in ids]
        self._ahead = None
        for event, found, verdict in zip(ids, examples, verdicts, strict=True):
            self._scorer.teach(str(event), Label(found, bool(verdict)))

    def _examples(self, event: Hashable) -> list[Example]:
        """Return the event as its verdict holds it, if it has one, so that a repeat is exact."""
        held = self._scorer.examples_of(str(event))
        try:
            found = self._scorer.example(_key(event))
        except UnknownEventError as error:
            if held:
                return held
            raise UnknownEventError(f"cannot label {event!r}: {error}") from None
        same = [p for p in held if (p.numbers, p.texts) == (found.numbers, found.texts)]
        return same or [found]

    def retract(self, ids: Iterable[Hashable]) -> None:
        """Withdraw the verdicts on these events, if they have any."""
        self._ahead = None
        for event in _listed(ids):
            self._scorer.retract(str(event))

    def explain(self, event: Hashable) -> Explanation:
        """Return the fields that drive an event's score now, and the nearest labelled example."""
        try:
            return self._scorer.explain(_key(event))
        except UnknownEventError as error:
            raise UnknownEventError(f"cannot explain {event!r}: {error}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to one file, atomically."""
        scorer = self._scorer
        state = DetectorState(self._costs, self._outlook, Size.of(scorer.settings), scorer.state())
        snapshot = archive.Snapshot(state, [scorer.fit] if scorer.fit else [])
        archive.write(Path(path), archive.dump(snapshot, DEFAULTS.fingerprint))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return a detector that continues exactly as the saved one would.

        From a file of another release it knows the same events and verdicts, and is fitted anew.

        Raises
        ------
        SnapshotError
            If the file is damaged or was written by a newer release.
        """
        try:
            with Path(path).open("rb") as file:
                fingerprint = DEFAULTS.fingerprint
                state, fits = archive.load(file, str(path), DetectorState, list[Fit], fingerprint)
        except archive.OtherKind:
            raise SnapshotError(f"{path} was not written by Detector.save") from None
        detector = cls.__new__(cls)
        detector._costs, detector._outlook = state.costs, state.outlook
        detector._ahead = detector._scored = None
        with archive.refusing(str(path)):
            settings = msgspec.convert(state.size, ModelSettings, from_attributes=True)
            detector._scorer = Scorer(settings, state=state.scorer, fit=fits[0] if fits else None)
        return detector


def _checked(given: Mapping[str, object], kind: type[_Settings]) -> _Settings:
    """Return settings from Python's or NumPy's numbers."""
    plain = {name: np.asarray(value).tolist() for name, value in given.items()}
    try:
        return msgspec.convert(plain, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"a setting of the detector is out of range: {error}") from None


def _event(x: Mapping[Hashable, Any], key: int) -> Events:
    if not isinstance(x, Mapping):
        raise InputError(f"an event is a dict of its fields, not {type(x).__name__}")
    if len(x) > MAX_FIELDS:
        raise InputError(f"the event has {len(x)} fields; the limit is {MAX_FIELDS}")
    try:
        return event_from_record(x, key)
    except ValueError as error:
        raise InputError(str(error)) from None


def _is_unchanged(x: Mapping[Hashable, Any], items: tuple[object, ...]) -> bool:
    """Tell whether an event's names and values are these very objects, and none is mutable."""
    try:
        hash(own := (*x, *x.values()))
    except (TypeError, AttributeError):
        return False
    return len(own) == len(items) and all(map(is_, own, items))


def _listed(ids: Iterable[Hashable]) -> list[Hashable]:
    events = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids
    return [_plain(event) for event in events]


def _plain(event: Hashable) -> Hashable:
    """Give an id one spelling, whichever of NumPy, pandas and Python holds it."""
    if isinstance(event, tuple):
        return tuple(map(_plain, event))
    if isinstance(event, np.datetime64):
        return pd.Timestamp(event)
    event = event.item() if isinstance(event, np.generic) else event
    return int(event) if isinstance(event, float) and event.is_integer() else event


def _key(event: Hashable) -> int:
    event = _plain(event)
    return event if isinstance(event, int) and abs(event) < 2**63 else code_of(str(event))


def _keys(index: pd.Index) -> NDArray[np.int64]:
    if isinstance(index.dtype, np.dtype) and index.dtype.kind == "i":
        return index.to_numpy(np.int64)
    return np.array([_key(event) for event in index], np.int64)
