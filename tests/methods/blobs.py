"""Small tables with a known answer."""

import numpy as np


def blobs(counts=(150, 150), width=4, gap=4.0, seed=0):
    """Gaussian classes whose centres lie `gap` apart along the diagonal, sorted by class."""
    y = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(y), width))
    return noise + y[:, None] * gap / np.sqrt(width), y


def hide(y, share, seed=0):
    """Keep this share of each class's labels, and mark the other rows -1."""
    random, shown = np.random.default_rng(seed), np.full(len(y), -1)
    for label in np.unique(y):
        own = random.permutation(np.flatnonzero(y == label))
        shown[own[: int(np.ceil(share * len(own)))]] = label
    return shown


def gradient_by_differences(function, point, step=1e-6):
    steps = step * np.eye(len(point))
    return np.array([(function(point + s) - function(point - s)) / (2 * step) for s in steps])
