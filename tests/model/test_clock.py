"""A feed's own time."""

import numpy as np

from hyperwatch_models.clock import VOTES, Clock


def test_the_clock_is_the_median_of_the_latest_times():
    times = np.arange(500) + np.random.default_rng(0).integers(-20, 20, 500).astype(float)
    now = Clock().read(times)[1]
    assert now[VOTES - 1 :].tolist() == [np.median(times[i : i + VOTES]) for i in range(486)]


def test_without_times_each_event_takes_a_second():
    assert Clock().read(np.full(3, np.nan))[2].tolist() == [1, 2, 3]
