"""Tells when all the machines of a source have reported on a moment."""

import msgspec

LONGEST_WAIT = 60.0
"""Seconds for which a page waits for other machines that have the same fault."""


class Round(msgspec.Struct):
    """The latest rows that have one and the same time."""

    time: float = 0.0
    gap: float = 0.0
    """Since the round before."""
    rows: int = 0
    rows_before: int = 0

    def settle(self, time: float, interval: float, is_alone: bool) -> float:
        """Count in a row of a machine that reports at an interval, which is 0 if unknown.

        Return the time up to which all machines have had their say.
        """
        if time != self.time:
            self.time, self.gap, self.rows_before, self.rows = time, time - self.time, self.rows, 0
        self.rows += 1
        is_complete = is_alone or (self.rows >= self.rows_before and self.gap >= 0.9 * interval)
        return time if is_complete else time - min(interval or LONGEST_WAIT, LONGEST_WAIT)
