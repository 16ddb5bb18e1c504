"""The one clock-driven decision: whether a feed has fallen silent."""


class IdleWatch:
    """Tells an idle feed from one that always pauses, such as an hourly export."""

    def __init__(self, quiet_ns: int) -> None:
        self._quiet_ns = quiet_ns
        self._seen: int | None = None
        self._active_ns = 0
        self._pause_ns = 0
        self._resumed_ns = 0

    def is_idle(self, now_ns: int, seen: int) -> bool:
        """Take the time and the count of events read so far."""
        if seen != self._seen:
            if self._seen is not None and now_ns - self._active_ns > self._quiet_ns / 2:
                self._pause_ns, self._resumed_ns = now_ns - self._active_ns, now_ns
            self._seen, self._active_ns = seen, now_ns
        # A feed that has since run for longer than it paused had an outage, not a habit.
        habit = self._pause_ns if self._active_ns - self._resumed_ns < self._pause_ns else 0
        return now_ns - self._active_ns >= max(self._quiet_ns, 2 * habit)
