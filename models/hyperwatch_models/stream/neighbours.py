"""Nearest anchors, in groups.

The nearest anchor of each of k random groups stands in for the k nearest of all. It needs no
heap, and each group cuts the space into cells, which serve as hyperedges.
"""

import numpy as np

from hyperwatch_models.stream.kernel import Cells, Floats, reordering_kernel

GROUP = 128
_STRIDE = 8
_FAR = 1e6


def grouped(points: Floats) -> Floats:
    """Deal points out into anchors of shape (groups, padded columns, GROUP)."""
    columns, count = points.shape
    groups = max(-(-count // GROUP), 1)
    anchors = np.zeros((groups, max(-(-columns // _STRIDE), 1) * _STRIDE, GROUP), np.float32)
    anchors[:, 0] = _FAR
    for group in range(groups):
        dealt = points[:, group::groups]
        anchors[group, 0, : dealt.shape[1]] = 0
        anchors[group, :columns, : dealt.shape[1]] = dealt
    return anchors


@reordering_kernel
def nearest(points: Floats, anchors: Floats) -> tuple[Cells, Floats]:
    """Return, with shape (groups, events), the nearest anchor and the distance to it."""
    groups, padded, _ = anchors.shape
    columns, count = points.shape
    index, distance = np.empty((groups, count), np.uint16), np.empty((groups, count), np.float32)
    x, squares = np.zeros(padded, np.float32), np.empty(GROUP, np.float32)
    bits = squares.view(np.uint32)
    for g in range(groups):
        group = anchors[g].reshape(-1)
        for i in range(count):
            for j in range(columns):
                x[j] = points[j, i]
            for a in range(GROUP):
                squares[a] = 0
            for j in range(0, padded, _STRIDE):
                part = x[j], x[j + 1], x[j + 2], x[j + 3], x[j + 4], x[j + 5], x[j + 6], x[j + 7]
                for a in range(GROUP):
                    total = squares[a]
                    for k in range(_STRIDE):
                        total += (part[k] - group[np.uint64((j + k) * GROUP + a)]) ** 2
                    squares[a] = total
            # Positive floats order as their bits do, and the lowest bits can carry the index.
            best = np.uint32(0x7FFFFFFF)
            for a in range(GROUP):
                best = min(best, np.uint32(bits[a] & -GROUP | a))
            index[g, i] = best % GROUP
            distance[g, i] = np.sqrt(squares[best % GROUP])
    return index, distance


def cluster(points: Floats, random: np.random.Generator) -> Floats:
    """Return one group of anchors: the centres of k-means, or the points if they are few."""
    centres = points[:, random.permutation(points.shape[1])[:GROUP]]
    if points.shape[1] > GROUP:
        for _ in range(2):
            owner = nearest(points, grouped(centres))[0][0]
            sizes = np.bincount(owner, minlength=GROUP)
            sums = np.array([np.bincount(owner, column, GROUP) for column in points])
            centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres).astype(np.float32)
    return grouped(centres)
