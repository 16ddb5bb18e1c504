"""Random walks of the first and second order on a weighted, directed graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from hyperwatch_models.stream.kernel import Doubles, Ints, kernel

END = -1
"""Fills the rest of a walk that met a dead end."""
_STEPS_A_BLOCK = 1 << 18


class Walker:
    """Draws walks in memory proportional to the edges.

    After a step from t to v, node2vec weighs the edge to x by 1/p if x is t, by 1 if t has an edge
    to x, and else by 1/q. No table of those weights is built, since a hub's would be quadratic.
    Steps are drawn by rejection, in at most max(q, 1/q) expected binary searches whatever the
    degree. With p = q = 1 they are DeepWalk's.

    Parameters
    ----------
    adjacency : CSR array of shape (n_nodes, n_nodes)
        Positive weights, with sorted indices and no duplicates.
    length : int
        Nodes in a walk.
    """

    def __init__(self, adjacency: Any, length: int, p: float = 1.0, q: float = 1.0) -> None:
        self._offsets = adjacency.indptr.astype(np.int64)
        self._targets = adjacency.indices.astype(np.int64)
        self._sums = _running_sums(self._offsets, adjacency.data)
        self.is_isolated = adjacency.sum(axis=0) + adjacency.sum(axis=1) == 0
        self._length, self._p, self._q = length, float(p), float(q)

    def walk(self, starts: Ints, random: Generator) -> Ints:
        """Return one walk from each start, in shape (len(starts), length)."""
        graph = self._offsets, self._targets, self._sums
        return _walks(*graph, starts, self._length, self._p, self._q, random)

    def blocks(self, starts: Ints, random: Generator) -> Iterator[Ints]:
        """Yield the same in pieces, so that no corpus is ever held whole."""
        size = max(_STEPS_A_BLOCK // self._length, 1)
        for first in range(0, len(starts), size):
            yield self.walk(starts[first : first + size], random)


@kernel
def _running_sums(offsets: Ints, weights: Doubles) -> Doubles:
    """Cumulate each node's weights by themselves, so that no heavy node costs others precision."""
    sums = weights.copy()
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node] + 1, offsets[node + 1]):
            sums[edge] += sums[edge - 1]
    return sums


@kernel
def _edge_at(sums: Doubles, first: int, stop: int, point: float) -> int:
    """The first edge in [first, stop) whose running sum exceeds `point`, or else the last."""
    low, high = first, stop - 1
    while low < high:
        middle = (low + high) >> 1
        if sums[middle] > point:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _edge_to(offsets: Ints, targets: Ints, node: int, target: int) -> int:
    """The position of the edge from `node` to `target`, or -1."""
    low, high = offsets[node], offsets[node + 1]
    while low < high:
        middle = (low + high) >> 1
        if targets[middle] == target:
            return int(middle)
        if targets[middle] < target:
            low = middle + 1
        else:
            high = middle
    return -1


@kernel
def _biased_step(
    offsets: Ints,
    targets: Ints,
    sums: Doubles,
    previous: int,
    node: int,
    p: float,
    q: float,
    random: Generator,
) -> int:
    first, stop = offsets[node], offsets[node + 1]
    # The way back is kept out of the proposal, so that p causes no rejections.
    back = _edge_to(offsets, targets, node, previous)
    before = sums[back - 1] if back > first else 0.0
    back_weight = sums[back] - before if back >= 0 else 0.0
    bound = max(1.0, 1 / q)
    onward = bound * (sums[stop - 1] - back_weight)
    for _ in range(stop - first):
        point = random.random() * (onward + back_weight / p)
        if back >= 0 and point >= onward:
            return previous
        point /= bound
        target = targets[_edge_at(sums, first, stop, point + back_weight * (point >= before))]
        bias = 1.0 if _edge_to(offsets, targets, previous, target) >= 0 else 1 / q
        if random.random() * bound < bias:
            return int(target)

    # An extreme q: weighing every edge now costs no more than the rejections did.
    total, chosen = 0.0, targets[first]
    for edge in range(first, stop):
        weight = sums[edge] - (sums[edge - 1] if edge > first else 0.0)
        if edge == back:
            weight /= p
        elif _edge_to(offsets, targets, previous, targets[edge]) < 0:
            weight /= q
        total += weight
        if random.random() * total < weight:
            chosen = targets[edge]
    return int(chosen)


@kernel
def _walks(
    offsets: Ints,
    targets: Ints,
    sums: Doubles,
    starts: Ints,
    length: int,
    p: float,
    q: float,
    random: Generator,
) -> Ints:
    walks = np.full((len(starts), length), END, np.int64)
    for row in range(len(starts)):
        node = walks[row, 0] = starts[row]
        for step in range(1, length):
            first, stop = offsets[node], offsets[node + 1]
            if first == stop:
                break
            if step == 1 or (p == 1 and q == 1):
                node = targets[_edge_at(sums, first, stop, random.random() * sums[stop - 1])]
            else:
                previous = walks[row, step - 2]
                node = _biased_step(offsets, targets, sums, previous, node, p, q, random)
            walks[row, step] = node
    return walks
