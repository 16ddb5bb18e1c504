"""Adds to each flow what its host has been doing."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from hyperwatch import snapshot
from hyperwatch.entities.settings import EntitySettings
from hyperwatch.entities.types import Described, Times
from hyperwatch.scoring.types import Example
from hyperwatch_connectors.events import Events
from hyperwatch_models.stream import state
from hyperwatch_models.traffic import FEATURES, NOTHING, Traffic

FIRST_UPLOAD = "bytes in a first bulk upload"


class Hosts:
    def __init__(self, settings: EntitySettings) -> None:
        self._traffic = Traffic.empty(settings.capacity)

    def describe(self, events: Events, times: Times) -> Described:
        """Return the events with the `FEATURES` of their hosts."""
        columns = (
            events.entities,
            events.ids.get("destination.ip"),
            events.texts.get("destination.port"),
        )
        codes = np.array([_codes(texts, len(events)) for texts in columns])
        began = times.own - np.nan_to_num(_numbers(events, "duration"))
        flows = times.watched, began, _numbers(events, "source.bytes"), _numbers(events, "failed")
        numbers = np.hstack([events.numbers, self._traffic.describe(codes, np.array(flows))])
        rows = replace(events, names=events.names + FEATURES, numbers=numbers)
        return Described(rows, np.arange(len(events)))

    def stats(self) -> dict[str, float]:
        traffic = self._traffic
        return {
            "entities": len(traffic.hosts),
            "entity_evictions": int(traffic.hosts.evictions[0]),
            "peer_evictions": int(traffic.pairs.evictions[0]),
        }

    def to_arrays(self) -> snapshot.Arrays:
        return state.flatten(self._traffic)

    def restore(self, arrays: snapshot.Arrays) -> None:
        self._traffic = state.unflatten(Traffic, arrays)


def as_repeated(example: Example) -> Example:
    """Return a flow as it would look the next time, when it is no longer the first to its peer.

    Accepting that, and not the first time, leaves the same upload to another peer suspect.
    """
    if not example.numbers.get(FIRST_UPLOAD):
        return example
    return msgspec.structs.replace(example, numbers=example.numbers | {FIRST_UPLOAD: 0.0})


def _hashes(texts: Sequence[str | None]) -> NDArray[np.int64]:
    return hash_array(np.array(texts, object), categorize=False).view(np.int64)


_MISSING = _hashes([None])[0]


def _codes(texts: Sequence[str | None] | None, count: int) -> NDArray[np.int64]:
    if texts is None:
        return np.full(count, NOTHING)
    hashes = _hashes(texts)
    return np.where(hashes == _MISSING, NOTHING, hashes)


def _numbers(events: Events, name: str) -> NDArray[np.float64]:
    if name not in events.names:
        return np.full(len(events), np.nan)
    return events.numbers[:, events.names.index(name)]
