"""When each machine or host of a replay was watched, and which part of that time is judged."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hyperwatch.tools.backtest.incidents import DAY, SECOND
from hyperwatch_connectors.events import Events

WARM_UP_SHARE, WARM_UP_ROWS = 0.15, 1000
"""Fixed, and not the model's own warm-up, so that a model gains nothing by a long one."""
GRACE, GRACE_ROWS = 1800 * SECOND, 3
_BLOCK = 1 << 16

Times = NDArray[np.int64]
Span = tuple[int, int]


class Pace(NamedTuple):
    judged_from: int
    """The end of the warm-up."""
    grace: int
    """How long after an incident a page is still on it."""
    step: int = 0
    """The usual time from one row to the next."""


class Exposure(NamedTuple):
    """Seconds after the warm-up and outside incidents."""

    healthy: float = 0
    in_alarm: float = 0


class Timelines:
    """Takes 8 bytes an event. A machine has a pace of its own, and hosts share that of their log.

    Parameters
    ----------
    of_flows
        Whether the events are between hosts.
    """

    def __init__(self, of_flows: bool) -> None:
        self.of_flows = of_flows
        self._times: defaultdict[str, array[int]] = defaultdict(partial(array, "q"))
        self._peers: set[str | None] = set()

    def add(self, events: Events) -> None:
        entities, known = events.entities or [""] * len(events), self._times
        for entity, time in zip(entities, events.stamps_or_times.tolist(), strict=True):
            known[entity].append(time)
        self._peers.update(events.ids.get("destination.ip", ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._times)

    def names(self) -> set[str]:
        """Return all that an alert could name, in `casefold`."""
        return {name.casefold() for name in (*self._times, *self._peers) if name is not None}

    def span(self) -> Span | None:
        """Return the first and the last time."""
        ends = [(min(times), max(times)) for times in self._times.values()]
        return (min(first for first, _ in ends), max(last for _, last in ends)) if ends else None

    def paces(self) -> dict[str, Pace]:
        """Return each entity's, by its name in `casefold`."""
        if self.of_flows and self._times:
            return dict.fromkeys(map(str.casefold, self._times), _pace(self._all_times()))
        return {name.casefold(): _pace(_rows(self.times(name))) for name in self._times}

    def seconds_watched(self, pace: Pace) -> float:
        """After the warm-up, whatever the entity. A silence counts for a day, or the grace."""
        times = self._all_times()
        times, longest = times[times.searchsorted(pace.judged_from) :], max(DAY, pace.grace)
        blocks = (times[start : start + _BLOCK + 1] for start in range(0, len(times), _BLOCK))
        return sum(int(np.diff(block).clip(0, longest).sum()) for block in blocks) / SECOND

    def exposure(
        self, entity: str, pace: Pace, incidents: Sequence[Span], episodes: Sequence[Span]
    ) -> Exposure:
        """Each row of a machine stands for its usual step, so outages do not count. A host counts
        from its first flow to its last, and a silence for a day at most.
        """
        if self.of_flows:
            if len(self._times[entity]) < 2:
                return Exposure()
            times = np.maximum(self.times(entity), pace.judged_from)
            edges = np.array([*incidents, *episodes], np.int64).clip(times[0], times[-1])
            times = np.sort(np.append(times, edges))
            gaps = np.diff(times)
            times, seconds = times[:-1] + gaps // 2, np.minimum(gaps, DAY) / SECOND
        else:
            times = _judged(_rows(self.times(entity)))
            seconds = np.full(len(times), _step(times) / SECOND)
        is_healthy = ~_covered(times, incidents)
        in_alarm = is_healthy & _covered(times, episodes)
        return Exposure(float(seconds[is_healthy].sum()), float(seconds[in_alarm].sum()))

    def times(self, entity: str) -> Times:
        """Return those of an entity's events, in order."""
        return np.sort(np.frombuffer(self._times[entity], np.int64))

    def _all_times(self) -> Times:
        times = np.frombuffer(bytearray().join(self._times.values()), np.int64)
        times.sort()
        return times


def _rows(times: Times) -> Times:
    """Where a machine's tags come as events of their own, keep one time for each round of them."""
    gaps = np.diff(times)
    if not gaps.any():
        return times[:1]
    # The gap in which a random moment lies. An outage weighs no more than the grace.
    between = np.quantile(gaps, 0.5, weights=gaps.clip(0, GRACE) / GRACE, method="inverted_cdf")
    is_new = np.append(True, gaps > between / 10)
    return times[is_new] if 2 * is_new.sum() <= len(times) + 1 else times


def _judged(times: Times) -> Times:
    return times[min(int(WARM_UP_SHARE * len(times)), WARM_UP_ROWS) :]


def _step(times: Times) -> int:
    return int(np.median(np.diff(times), overwrite_input=True)) if len(times) > 1 else 0


def _pace(times: Times) -> Pace:
    judged = _judged(times)
    step = _step(judged)
    return Pace(int(judged[0]), max(GRACE, GRACE_ROWS * step), step)


def _covered(times: Times, spans: Sequence[Span]) -> NDArray[np.bool_]:
    """Tell which times lie in a span, its ends included."""
    starts, ends = np.sort(np.array(spans, np.int64).reshape(-1, 2), axis=0).T
    ongoing: Times = starts.searchsorted(times, "right") - ends.searchsorted(times)
    return ongoing > 0
