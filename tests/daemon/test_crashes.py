"""Two of the crash trials, one with verdicts. `benchmarks/crash_trials.py` runs all twenty."""

import pytest

from benchmarks.crash_trials import trial


@pytest.mark.parametrize("seed", [0, 1])
def test_no_alert_is_lost_or_repeated_whatever_befalls_the_workers(broker, seed, tmp_path):
    counts = trial(broker, seed, tmp_path)
    assert counts["restores"] > 4
    assert bool(counts["verdicts"]) == bool(seed)
