"""How the models see events, and how what they say is put back into the user's terms."""

from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hyperwatch.entities.kinds import MODE
from hyperwatch.scoring.types import Example, Reason
from hyperwatch_connectors.events import Events

REMEMBERED_MODES = 1024
"""A verdict on a time range finds the events of this many modes, the latest."""
_SEPARATOR = "\x1f"
LOGARITHMS = {"source.bytes": 100.0, "destination.bytes": 100.0, "duration": 1.0}
"""Of a flow, each with the size below which differences hardly matter."""
ROOTS = ("bytes sent a minute", "bytes in a first bulk upload")
_FOOT = 4.0
"""Roots start here, as from 0 they would set a flow of no bytes far apart from a small one."""
HIDDEN = ("source.packets", "destination.packets")
"""They follow the bytes so closely that they only add false alarms."""


class Lens:
    """Shows everything as it is."""

    own_normal = False

    def __init__(self) -> None:
        self.modes_seen: dict[str, None] = {}

    def show(self, events: Events) -> Events:
        return events

    def show_example(self, example: Example) -> Example:
        return example

    def tell_example(self, example: Example) -> Example:
        """Undo `show_example`."""
        return example

    def tell_reason(self, reason: Reason) -> Reason:
        return reason

    def names(self, entity: str) -> list[str]:
        """Return what a model may know an entity as."""
        return [_prefix(mode) + entity for mode in ("", *self.modes_seen)]


class FlowLens(Lens):
    """Shows sizes on a shorter scale, as harmless flows span six powers of ten.

    As they are, every attachment stands out; as logarithms, not even a gigabyte does. So a flow's
    own sizes become logarithms, and those that are to show an upload become fourth roots.
    """

    def show(self, events: Events) -> Events:
        shown = {
            name: _shrunk(name, events.numbers[:, j])
            for j, name in enumerate(events.names)
            if name not in HIDDEN
        }
        return replace(events, names=tuple(shown), numbers=np.stack(list(shown.values()), axis=1))

    def show_example(self, example: Example) -> Example:
        numbers = {name: float(_shrunk(name, x)) for name, x in example.numbers.items()}
        return msgspec.structs.replace(example, numbers=numbers)

    def tell_example(self, example: Example) -> Example:
        numbers = {name: _restored(name, x) for name, x in example.numbers.items()}
        return msgspec.structs.replace(example, numbers=numbers)

    def tell_reason(self, reason: Reason) -> Reason:
        observed, usual = (
            _restored(reason.field, each) if isinstance(each, float) else each
            for each in (reason.observed, reason.usual)
        )
        return Reason(reason.field, observed, usual, reason.share)


class MachineLens(Lens):
    """Shows each mode of a machine as an entity, which has a normal of its own."""

    own_normal = True

    def show(self, events: Events) -> Events:
        modes = events.ids[MODE]
        for mode in filter(None, modes):
            self.modes_seen[mode] = self.modes_seen.pop(mode, None)
            if len(self.modes_seen) > REMEMBERED_MODES:
                del self.modes_seen[next(iter(self.modes_seen))]
        pairs = zip(modes, events.entities or [""] * len(events), strict=True)
        return replace(events, entities=[_prefix(mode) + entity for mode, entity in pairs])

    def show_example(self, example: Example) -> Example:
        texts = dict(example.texts)
        entity = _prefix(texts.pop(MODE, None)) + example.entity
        return msgspec.structs.replace(example, entity=entity, texts=texts)

    def tell_example(self, example: Example) -> Example:
        mode, found, entity = example.entity.partition(_SEPARATOR)
        if not found:
            return example
        return msgspec.structs.replace(example, entity=entity, texts=example.texts | {MODE: mode})


def _prefix(mode: str | None) -> str:
    return mode.replace(_SEPARATOR, " ") + _SEPARATOR if mode else ""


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
