"""Nearest anchors, in groups.

The nearest anchor of each of k random groups stands in for the k nearest of all, and needs no heap.
"""

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.stream.kernel import Cells, Floats, bare_kernel
from hyperwatch_models.stream.recording import Run, at_once
from hyperwatch_models.stream.tiles import LANES, ROWS, squared_gaps

GROUP = 128
SUBSAMPLE = 32
_FAR = 1e6
Bits = NDArray[np.uint32]


def grouped(points: Floats) -> Floats:
    """Deal points out into anchors of shape (groups, columns, GROUP)."""
    columns, count = points.shape
    groups = max(-(-count // GROUP), 1)
    anchors = np.full((groups, columns, GROUP), _FAR, np.float32)
    for group in range(groups):
        dealt = points[:, group::groups]
        anchors[group, :, : dealt.shape[1]] = dealt
    return anchors


def nearest(points: Floats, anchors: Floats, run: Run = at_once) -> tuple[Cells, Floats]:
    """Return, with shape (groups, events), the nearest anchor and the distance to it."""
    groups, columns, _ = anchors.shape
    assert columns == len(points)
    count = points.shape[1]
    index, distance = np.empty((groups, count), np.uint16), np.empty((groups, count), np.float32)
    squares = np.empty((ROWS, GROUP), np.float32)
    run(_nearest, points, anchors, squares, squares.view(np.uint32), index, distance)
    return index, distance


@bare_kernel
def _nearest(
    points: Floats, anchors: Floats, squares: Floats, bits: Bits, index: Cells, distance: Floats
) -> None:
    groups, count = index.shape
    for g in range(groups):
        used = GROUP  # The filling of a group that is not full is never the nearest.
        while len(points) and used > LANES and anchors[g, 0, used - LANES] == _FAR:
            used -= LANES
        for r in range(ROWS):
            for a in range(used, GROUP):
                squares[r, a] = np.inf
        for first in range(0, count, ROWS):
            for lane in range(0, used, LANES):
                squared_gaps(points, first, anchors[g], lane, squares, lane)
            for r in range(min(ROWS, count - first)):
                # Positive floats order as their bits do, and the lowest bits can carry the index.
                best = np.uint32(0x7FFFFFFF)
                for a in range(GROUP):
                    best = min(best, np.uint32(bits[r, a] & -GROUP | a))
                index[g, first + r] = best % GROUP
                distance[g, first + r] = np.sqrt(squares[r, best % GROUP])


def mean_distance(points: Floats, anchors: Floats, zeros: Floats, run: Run) -> None:
    """Write to `zeros` the mean distance to the nearest anchor of each run of `SUBSAMPLE`.

    A small subsample seldom holds an anomaly, so a cluster of them cannot vouch for itself
    (Pang, Ting and Albrecht 2015).
    """
    squares = np.empty((ROWS, GROUP), np.float32)
    run(_mean_distance, points, anchors, squares, squares.view(np.uint32), zeros)


@bare_kernel
def _mean_distance(
    points: Floats, anchors: Floats, squares: Floats, bits: Bits, total: Floats
) -> None:
    count = len(total)
    for g in range(len(anchors)):
        for first in range(0, count, ROWS):
            for lane in range(0, GROUP, LANES):
                squared_gaps(points, first, anchors[g], lane, squares, lane)
            for r in range(min(ROWS, count - first)):
                for start in range(0, GROUP, SUBSAMPLE):
                    best = np.uint32(0x7FFFFFFF)
                    for a in range(SUBSAMPLE):
                        best = min(best, bits[r, np.uint64(start + a)])
                    total[first + r] += np.sqrt(np.uint32(best).view(np.float32))
    for i in range(count):
        total[i] /= np.float32(max(len(anchors), 1) * GROUP // SUBSAMPLE)


def cluster(points: Floats, random: np.random.Generator) -> Floats:
    """Return one group of anchors: the centres of k-means, or the points if they are few."""
    if points.shape[1] <= GROUP:
        return grouped(points)
    centres = points[:, random.permutation(points.shape[1])[:GROUP]]
    for _ in range(2):
        owner = nearest(points, grouped(centres))[0][0]
        sizes = np.bincount(owner, minlength=GROUP)
        sums = np.array([np.bincount(owner, column, GROUP) for column in points])
        centres = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres).astype(np.float32)
    return grouped(centres)
