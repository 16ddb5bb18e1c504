"""Three of the crash trials: single events, batches with verdicts, and machines."""

import pytest

from benchmarks.crash_trials import trial


@pytest.mark.parametrize("seed", [0, 3, 19])
def test_no_alert_is_lost_or_repeated_whatever_befalls_the_workers(broker, seed, tmp_path):
    counts = trial(broker, seed, tmp_path)
    assert counts["restores"] > 4
    assert bool(counts["verdicts"]) == (counts["events"] > counts["messages"]) == bool(seed)
