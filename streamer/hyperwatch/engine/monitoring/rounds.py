"""Tells when all the machines of a source have reported on a moment."""

import msgspec
import numpy as np

from hyperwatch_models.stream.kernel import Doubles, Flags

LONGEST_WAIT = 60.0
"""Seconds for which a page waits for other machines that have the same fault."""


class Round(msgspec.Struct):
    """The latest rows that have one and the same time."""

    time: float = 0.0
    gap: float = 0.0
    """Since the round before."""
    rows: int = 0
    rows_before: int = 0

    def settle(self, times: Doubles, intervals: Doubles, is_alone: Flags) -> Doubles:
        """Count in rows, of machines that report at these intervals, which are 0 if unknown.

        Return for each the time up to which all machines have had their say.
        """
        steps = times - np.concatenate(([self.time], times[:-1]))
        firsts, rounds = np.flatnonzero(steps), (steps != 0).cumsum()
        starts = np.concatenate(([-self.rows], firsts))
        before = np.concatenate(([self.rows_before], starts[1:] - starts[:-1]))
        gaps = np.concatenate(([self.gap], steps[firsts]))
        self.time, self.gap = float(times[-1]) if len(times) else self.time, float(gaps[-1])
        self.rows, self.rows_before = len(times) - int(starts[-1]), int(before[-1])
        has_all = np.arange(1, len(times) + 1) >= (starts + before)[rounds]
        is_complete = is_alone | (has_all & (gaps[rounds] >= 0.9 * intervals))
        waits = np.where(intervals > 0, np.minimum(intervals, LONGEST_WAIT), LONGEST_WAIT)
        return np.where(is_complete, times, times - waits)
