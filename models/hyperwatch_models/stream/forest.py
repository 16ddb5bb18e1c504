"""Random trees that isolate points or separate verdicts. Their leaves are hyperedges."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.stream.kernel import Cells, Floats, Ints, bare_kernel, helper
from hyperwatch_models.stream.recording import Run, at_once

NODES = 520
"""Enough for a full tree of depth 8, and no power of two, which would thrash the cache."""
ISOLATION_TREES = 16
ISOLATION_SAMPLE = 256
ISOLATION_DEPTH = 8
LABEL_DEPTH = 14
_TILE = 512
_FEWEST_SWEPT, _MOST_SWEPT = 12, 256
"""Events, and nodes of a tree."""


@dataclass
class Forest:
    """Arrays of shape (trees, NODES). A leaf is its own child, so walks need no branch."""

    column: Cells
    threshold: Floats
    child: Cells
    """The left child. The right one follows it."""
    path: Floats
    """A leaf's depth, plus the depth that its sample would have needed to be isolated."""
    depth: Ints
    """Shape (trees,)."""

    @classmethod
    def stumps(cls, trees: int) -> Self:
        shape = trees, NODES
        return cls(
            np.zeros(shape, np.uint16),
            np.full(shape, np.inf, np.float32),
            np.zeros(shape, np.uint16),
            np.zeros(shape, np.float32),
            np.zeros(trees, np.int64),
        )

    @classmethod
    def isolating(cls, points: Floats, trees: int, random: np.random.Generator) -> Self:
        """Grow isolation trees (Liu, Ting and Zhou 2008), each on its own sample."""
        forest, count = cls.stumps(trees), points.shape[1]
        for tree in range(trees):
            sample = random.choice(count, min(count, ISOLATION_SAMPLE), replace=False)
            forest._grow(tree, points, sample, None, 1, ISOLATION_DEPTH, random)
        return forest

    def separate(
        self, tree: int, points: Floats, sample: Ints, votes: Floats, random: np.random.Generator
    ) -> None:
        """Regrow one tree, as in extremely randomised trees (Geurts, Ernst and Wehenkel 2006).

        `votes` weighs each point: positive for anomalous, negative for normal.
        """
        tries = max(int(np.sqrt(len(points))), 2)
        self._grow(tree, points, sample, votes, tries, LABEL_DEPTH, random)

    def _grow(
        self,
        tree: int,
        points: Floats,
        sample: Ints,
        votes: Floats | None,
        tries: int,
        max_depth: int,
        random: np.random.Generator,
    ) -> None:
        nodes = self.column[tree], self.threshold[tree], self.child[tree], self.path[tree]
        state, order = np.array([random.integers(1, 2**62)]), np.arange(len(points))
        work = state, order, np.zeros((3, NODES), np.int64)
        self.depth[tree] = _grow(points, sample, votes, tries, max_depth, *work, *nodes)

    def leaves(
        self,
        points: Floats,
        trees: Ints | None = None,
        count: int | None = None,
        run: Run = at_once,
    ) -> Cells:
        """Return the leaf of each point, or of the first `count`, with shape (trees, events)."""
        trees = np.arange(len(self.depth)) if trees is None else trees
        count = points.shape[1] if count is None else count
        leaves, walking = np.empty((len(trees), count), np.uint16), np.empty(_TILE, np.uint32)
        run(leaves.fill, 0)
        run(_walk, points, trees, self.column, self.threshold, self.child, walking, leaves)
        return leaves

    def isolation(self, leaves: Cells, run: Run = at_once) -> Floats:
        """Return the isolation score, from 0 to 1, of points that fell into these leaves."""
        scores = np.empty(leaves.shape[1], np.float32)
        run(scores.fill, 0)
        run(_isolation, leaves, self.path, scores)
        return scores


@helper
def _expected_path(size: int) -> float:
    if size <= 2:
        return max(size - 1.0, 0.0)
    return float(2 * (np.log(size - 1.0) + np.euler_gamma) - 2 * (size - 1.0) / size)


@helper
def _uniform(state: Ints) -> float:
    """Draw from [0, 1) with Knuth's linear congruential generator. Mutates `state`."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float(state[0] >> 11 & (2**53 - 1)) / 2**53


@helper
def _purity(x: Floats, cut: float, members: Ints, votes: Floats, yes: float, no: float) -> float:
    """Return the negated Gini impurity after a cut."""
    left_yes = left_no = 0.0
    for member in members:
        vote = votes[member] * (x[member] <= cut)
        left_yes += max(vote, 0)
        left_no += max(-vote, 0)
    right_yes, right_no = yes - left_yes, no - left_no
    left = left_yes * left_no / (left_yes + left_no + 1e-9)
    return -left - right_yes * right_no / (right_yes + right_no + 1e-9)


@helper
def _choose_cut(
    points: Floats, members: Ints, votes: Floats | None, tries: int, order: Ints, state: Ints
) -> tuple[int, float]:
    """Return the best of `tries` random cuts, or column -1 for a leaf."""
    yes = no = 0.0
    if votes is not None:
        for member in members:
            yes += max(votes[member], 0)
            no += max(-votes[member], 0)
        if yes == 0 or no < 0.5:
            return -1, 0.0
    best, best_column, best_cut = -np.inf, -1, 0.0
    for k in range(len(order)):
        pick = k + int(_uniform(state) * (len(order) - k))
        order[k], order[pick] = order[pick], order[k]
        x = points[order[k]]
        low = high = x[members[0]]
        for member in members:
            low, high = min(low, x[member]), max(high, x[member])
        cut = float(np.float32(low + _uniform(state) * (high - low)))
        if cut >= high:
            continue
        purity = 0.0
        if votes is not None:
            purity = _purity(x, cut, members, votes, yes, no)
        if purity > best:
            best, best_column, best_cut = purity, order[k], cut
        tries -= 1
        if tries <= 0:
            break
    return best_column, best_cut


@bare_kernel
def _grow(
    points: Floats,
    sample: Ints,
    votes: Floats | None,
    tries: int,
    max_depth: int,
    state: Ints,
    order: Ints,
    spans: Ints,
    column: Cells,
    threshold: Floats,
    child: Cells,
    path: Floats,
) -> int:
    """Grow a tree breadth first into the last four, and return its depth. Reorders `sample`."""
    start, stop, depth = spans[0], spans[1], spans[2]
    stop[0], node, nodes = len(sample), 0, 1
    while node < nodes:
        members = sample[start[node] : stop[node]]
        chosen, cut = -1, 0.0
        if len(members) > 1 and depth[node] < max_depth and nodes + 2 <= NODES:
            chosen, cut = _choose_cut(points, members, votes, tries, order, state)
        if chosen < 0:
            column[node], threshold[node], child[node] = 0, np.inf, node
            path[node] = (depth[node] + _expected_path(len(members))) / _expected_path(len(sample))
        else:
            left = 0
            for k in range(len(members)):
                member = members[k]
                members[k], members[left] = members[left], member
                left += points[chosen, member] <= cut
            column[node], threshold[node], child[node] = chosen, cut, nodes
            start[nodes], stop[nodes] = start[node], start[node] + left
            start[nodes + 1], stop[nodes + 1] = start[node] + left, stop[node]
            depth[nodes] = depth[nodes + 1] = depth[node] + 1
            nodes += 2
        node += 1
    return int(depth[nodes - 1])


@bare_kernel
def _walk(
    points: Floats,
    trees: Ints,
    column: Cells,
    threshold: Floats,
    child: Cells,
    walking: NDArray[np.uint32],
    leaves: Cells,
) -> None:
    """Take the events through a tree's first nodes together, then each on to its own leaf.

    Nodes are numbered breadth first, so one sweep over them, in vector instructions, moves every
    event as far as they reach. That pays only for many events.
    """
    count = leaves.shape[1]
    for first in range(0, count, _TILE):
        start, stop = np.uint64(first), np.uint64(min(first + _TILE, count))
        swept = _MOST_SWEPT if len(points) and count - first >= _FEWEST_SWEPT else 0
        for t, tree in enumerate(trees):
            at, columns, cuts, children = leaves[t], column[tree], threshold[tree], child[tree]
            parent, nodes = 0, 1
            while parent < min(nodes, swept):
                x, cut, low = points[columns[parent]], cuts[parent], children[parent]
                if low != parent:
                    here, nodes = np.uint16(parent), low + 2
                    for i in range(start, stop):
                        onward = np.uint16(low + (x[i] > cut))
                        at[i] = onward if at[i] == here else at[i]
                parent += 1
            left = np.uint64(stop - start) * np.uint64(parent < nodes and children[0] != 0)
            for k in range(left):
                walking[k] = start + k
            while left:
                still = np.uint64(0)
                for k in range(left):
                    event = walking[still] = walking[k]
                    node = at[event]
                    node = at[event] = children[node] + (points[columns[node], event] > cuts[node])
                    still += np.uint64(children[node] != node)
                left = still


@bare_kernel
def _isolation(leaves: Cells, path: Floats, total: Floats) -> None:
    trees, count = leaves.shape
    for tree in range(trees):
        for i in range(count):
            total[i] += path[tree, leaves[tree, i]]
    for i in range(count):
        total[i] = np.exp(-total[i] / trees * np.log(2))
