"""What the births so far have declared. A daemon stores this beside each snapshot."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

import msgspec

MOST_METRICS = 1 << 19
"""Of all nodes together. Past this, the node that has been unheard for longest is forgotten."""
_METRICS_A_BIRTH = 8
"""What a node or a device itself counts for."""


class Birth(msgspec.Struct):
    """The latest of a node or a device."""

    offset: int
    time_ms: int
    names: dict[int, str] = {}
    """By alias. A name that is too long is empty."""
    datatypes: dict[str, int] = {}
    """By name."""
    bd_seq: int | None = None
    """Of a node: the number that the death of this connection will bear."""
    stamp_ms: int = 0
    """The earliest time of its metrics. Some nodes go on to give every metric that time."""

    @property
    def size(self) -> int:
        return _METRICS_A_BIRTH + max(len(self.datatypes), len(self.names))


class Node(msgspec.Struct):
    name: str
    births: dict[str, Birth] = {}
    """By device. Its own is under the empty name."""
    former: dict[str, Birth] = {}
    """Those that have ended, until the next shows which of their metrics are gone."""
    offline: list[str] = []
    """The devices that have died and not been heard since."""
    time_ms: int = 0
    sent_ms: int = 0
    """The time of its latest message, by its own clock and by Kafka's."""

    @property
    def size(self) -> int:
        declared = sum(birth.size for birth in (*self.births.values(), *self.former.values()))
        return _METRICS_A_BIRTH * (1 + len(self.offline)) + declared


class Nodes:
    """The longest unheard first."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self._nodes = OrderedDict((node.name, node) for node in nodes)
        self._sizes = {name: node.size for name, node in self._nodes.items()}
        self._size = sum(self._sizes.values())

    def state(self) -> list[Node]:
        return list(self._nodes.values())

    def __iter__(self) -> Iterator[Node]:
        """The latest to be heard first."""
        return reversed(self._nodes.values())

    def forget_offsets(self) -> None:
        """Put every birth before the start of another topic."""
        for node in self._nodes.values():
            for birth in node.births.values():
                birth.offset = -1

    def heard(self, name: str) -> Node:
        if (node := self._nodes.get(name)) is None:
            node = self._nodes[name] = Node(name)
            self.resized(node)
        else:
            self._nodes.move_to_end(name)
        return node

    def resized(self, node: Node) -> None:
        """Call this after changing a node's `births`, `former` or `offline`."""
        if self._nodes.get(node.name) is node:
            size = node.size
            self._size += size - self._sizes.get(node.name, 0)
            self._sizes[node.name] = size
        while self._size > MOST_METRICS:
            self._size -= self._sizes.pop(self._nodes.popitem(last=False)[0])
