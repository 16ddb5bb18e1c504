"""Nearest anchors, in groups.

The nearest anchor of each of k random groups stands in for the k nearest of all. It needs no
heap, and each group cuts the space into cells, which serve as hyperedges.
"""

import numpy as np

from hyperwatch_models.stream.kernel import Cells, Floats, reordering_kernel

GROUP = 128
_FAR = 1e6


def grouped(points: Floats) -> Floats:
    """Deal points out into anchors of shape (groups, columns rounded up to fours, GROUP)."""
    columns, count = points.shape
    groups = max(-(-count // GROUP), 1)
    anchors = np.zeros((groups, max(-(-columns // 4), 1) * 4, GROUP), np.float32)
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
    for g in range(groups):
        group = anchors[g]
        for i in range(count):
            for j in range(columns):
                x[j] = points[j, i]
            for a in range(GROUP):
                squares[a] = 0
            for j in range(0, padded, 4):
                x0, x1, x2, x3 = x[j], x[j + 1], x[j + 2], x[j + 3]
                r0, r1, r2, r3 = group[j], group[j + 1], group[j + 2], group[j + 3]
                for a in range(GROUP):
                    d0, d1, d2, d3 = x0 - r0[a], x1 - r1[a], x2 - r2[a], x3 - r3[a]
                    squares[a] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            # Positive floats order as their bits do, and the lowest bits can carry the index.
            best = np.int32(0x7FFFFFFF)
            for a in range(GROUP):
                bits = np.float32(squares[a]).view(np.int32)
                best = min(best, np.int32(bits & -GROUP | a))
            index[g, i] = best & (GROUP - 1)
            distance[g, i] = np.sqrt(squares[best & (GROUP - 1)])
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
