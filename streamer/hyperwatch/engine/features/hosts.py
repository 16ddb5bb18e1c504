"""Adds to each flow what its host has been doing."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pandas.util import hash_array

from hyperwatch.config import Config
from hyperwatch.engine.features.subject import Described, Subject, Times
from hyperwatch.engine.types import Example, Reason
from hyperwatch_connectors.events import RECORD, Events
from hyperwatch_models import shapes
from hyperwatch_models.traffic import FEATURES, NOTHING, Traffic

FIRST_UPLOAD = "bytes in a first bulk upload"
LOGARITHMS = {"source.bytes": 100.0, "destination.bytes": 100.0, "duration": 1.0}
"""Of a flow, each with the size below which differences hardly matter."""
ROOTS = ("bytes sent a minute", "bytes in a first bulk upload")
_FOOT = 4.0
"""Roots start here, as from 0 they would set a flow of no bytes far apart from a small one."""
HIDDEN = ("source.packets", "destination.packets")
"""They follow the bytes so closely that they only add false alarms."""


class HostsState(msgspec.Struct, tag="hosts"):
    traffic: Traffic


class Hosts(Subject):
    """The model sees sizes on a shorter scale, as harmless flows span six powers of ten.

    As they are, every attachment stands out; as logarithms, not even a gigabyte does. So a flow's
    own sizes become logarithms, and those that are to show an upload become fourth roots.
    """

    State = HostsState
    has_flows = True

    def __init__(self, config: Config, state: HostsState | None = None) -> None:
        self._traffic = state.traffic if state else Traffic.empty(config.entities.capacity)
        shapes.check(self._traffic)

    def state(self, for_any_source: bool = False) -> HostsState:
        return HostsState(self._traffic)

    def describe(self, events: Events, times: Times) -> Described:
        """Return the events with the `FEATURES` of their hosts."""
        kept = np.flatnonzero([not r for r in events.ids.get(RECORD) or [None] * len(events)])
        if len(kept) < len(events):
            events, times = events.take(kept), Times(*(each[kept] for each in times))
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
        return Described(rows, kept)

    def stats(self) -> dict[str, float]:
        traffic = self._traffic
        return {
            "entities": len(traffic.hosts),
            "entity_evictions": int(traffic.hosts.evictions[0]),
            "peer_evictions": int(traffic.pairs.evictions[0]),
        }

    def as_accepted(self, example: Example) -> Example:
        """Return a flow as it would look the next time, when it is no longer the first to its peer.

        Accepting that, and not the first time, leaves the same upload to another peer suspect.
        """
        if not example.numbers.get(FIRST_UPLOAD):
            return example
        return msgspec.structs.replace(example, numbers=example.numbers | {FIRST_UPLOAD: 0.0})

    def transform(self, rows: Events) -> Events:
        columns = {
            name: _shrunk(name, rows.numbers[:, j])
            for j, name in enumerate(rows.names)
            if name not in HIDDEN
        }
        return replace(rows, names=tuple(columns), numbers=np.stack(list(columns.values()), axis=1))

    def transform_example(self, example: Example) -> Example:
        numbers = {name: float(_shrunk(name, x)) for name, x in example.numbers.items()}
        return msgspec.structs.replace(example, numbers=numbers)

    def restore_example(self, example: Example) -> Example:
        numbers = {name: _restored(name, x) for name, x in example.numbers.items()}
        return msgspec.structs.replace(example, numbers=numbers)

    def restore_reason(self, reason: Reason) -> Reason:
        observed, usual = (
            _restored(reason.field, each) if isinstance(each, float) else each
            for each in (reason.observed, reason.usual)
        )
        return Reason(reason.field, observed, usual, reason.share)


def _shrunk(name: str, values: ArrayLike) -> NDArray[np.float64]:
    if name in LOGARITHMS:
        values = np.log1p(np.maximum(values, 0) / LOGARITHMS[name])
    elif name in ROOTS:
        values = np.sqrt(np.sqrt(np.maximum(values, 0) + _FOOT**4)) - _FOOT
    return np.asarray(values, np.float64)


def _restored(name: str, value: float) -> float:
    """Undo `_shrunk`, less its rounding errors."""
    if name in LOGARITHMS:
        value = LOGARITHMS[name] * np.expm1(np.clip(value, 0, 700))
    elif name in ROOTS:
        value = (np.clip(value, 0, 1e77) + _FOOT) ** 4 - _FOOT**4
    else:
        return value
    return float(f"{value:.12g}")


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
