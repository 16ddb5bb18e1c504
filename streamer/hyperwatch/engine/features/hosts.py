"""Shows flows to the model of events. What hosts do over time is for `engine.network` to judge."""

from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperwatch.engine.features.subject import Subject
from hyperwatch.engine.types import Example, Reason
from hyperwatch_connectors.events import Events

LOGARITHMS = {"source.bytes": 100.0, "destination.bytes": 100.0, "duration": 1.0}
"""Of a flow, each with the size below which differences hardly matter."""
HIDDEN = ("source.packets", "destination.packets")
"""They follow the bytes so closely that they only add false alarms."""


class HostsState(msgspec.Struct, tag="hosts"):
    """It needs none."""


class Hosts(Subject):
    """The model sees the logarithms of sizes, as harmless flows span six powers of ten."""

    State = HostsState
    has_flows = True

    def state(self, for_any_source: bool = False) -> HostsState:
        return HostsState()

    def transform(self, rows: Events) -> Events:
        shown = [j for j, name in enumerate(rows.names) if name not in HIDDEN]
        names, numbers = tuple(rows.names[j] for j in shown), np.empty((len(rows), len(shown)))
        for column, j in enumerate(shown):
            numbers[:, column] = _shrunk(rows.names[j], rows.numbers[:, j])
        return replace(rows, names=names, numbers=numbers)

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
    return np.asarray(values, np.float64)


def _restored(name: str, value: float) -> float:
    """Undo `_shrunk`, less its rounding errors."""
    if name not in LOGARITHMS:
        return value
    return float(f"{LOGARITHMS[name] * np.expm1(np.clip(value, 0, 700)):.12g}")
