"""How the models see events, and how what they say is put back into the user's terms."""

import math
from dataclasses import replace

import msgspec
import numpy as np

from hyperwatch.entities.kinds import MODE
from hyperwatch.scoring.types import Example, Reason
from hyperwatch_connectors.events import Events

REMEMBERED_MODES = 1024
"""A verdict on a time range finds the events of this many modes, the latest."""
_SEPARATOR = "\x1f"
SIZES = frozenset(
    (
        "source.bytes",
        "destination.bytes",
        "source.packets",
        "destination.packets",
        "duration",
        "bytes sent a minute",
        "bytes in a first bulk upload",
    )
)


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
    """Shows the fourth roots of sizes.

    Harmless flows span six powers of ten. As they are, every attachment stands out; as
    logarithms, not even a gigabyte does.
    """

    def show(self, events: Events) -> Events:
        numbers, sizes = events.numbers.copy(), [name in SIZES for name in events.names]
        numbers[:, sizes] = np.sqrt(np.sqrt(np.maximum(numbers[:, sizes], 0)))
        return replace(events, numbers=numbers)

    def show_example(self, example: Example) -> Example:
        roots = {
            n: math.sqrt(math.sqrt(max(x, 0))) for n, x in example.numbers.items() if n in SIZES
        }
        return msgspec.structs.replace(example, numbers=example.numbers | roots)

    def tell_example(self, example: Example) -> Example:
        sizes = {n: _size(root) for n, root in example.numbers.items() if n in SIZES}
        return msgspec.structs.replace(example, numbers=example.numbers | sizes)

    def tell_reason(self, reason: Reason) -> Reason:
        if reason.field not in SIZES:
            return reason
        observed, usual = (
            _size(each) if isinstance(each, float) else each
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


def _size(root: float) -> float:
    return float(f"{min(max(root, 0), 1e77) ** 4:.13g}")
