"""Small generated feeds."""

import numpy as np

from hyperwatch_connectors.events import NO_TIME, Events, event_keys

START = 1_767_225_600 * 10**9  # 2026-01-01T00:00:00Z
FIELDS = ("flow", "pressure", "amps")


def readings(count, seed=0):
    """A healthy pump: flow near 50, pressure near 1000, amps near 12."""
    return np.random.default_rng(seed).normal([50, 1000, 12], [1, 10, 0.2], (count, 3))


def as_events(numbers, timed=True):
    """One event a second."""
    rows = np.arange(len(numbers))
    stamps = START + rows * 10**9
    times = stamps if timed else np.full(len(rows), NO_TIME)
    return Events(event_keys(rows), times, FIELDS, numbers, stamps=stamps)


def batches(events, size):
    return [events[start : start + size] for start in range(0, len(events), size)]
