"""What is to be done with each row of a batch."""

import msgspec

from hyperwatch.engine.monitoring.baseline import Baseline
from hyperwatch.engine.monitoring.kept import Layout
from hyperwatch.engine.monitoring.stored import PeerGroup


class Task(msgspec.Struct, gc=False):
    """One baseline's part in a row. All are assigned before the first row of a batch is judged."""

    baseline: Baseline
    names: tuple[str, ...]
    """Its tags as of this row."""
    kept: list[int] | None
    """If this row changes those: what `Baseline.rename` returned."""
    resumes: bool = False
    """Whether the machine has just come back to its mode."""


class Duty(msgspec.Struct, eq=False, gc=False):
    """Consecutive rows of a machine may share one."""

    layout: Layout
    is_alone: bool
    """Whether no other machine is watched."""
    tasks: list[Task] = []
    """Of the baseline that judges it, if any, and then of its own mode's if that only learns."""
    baseline: str = ""
    """Names the first among those of its entity."""
    group: PeerGroup | None = None
    place: int = 0
    is_new_to_group: bool = False
    is_overdue: bool = False
    """Whether it is judged by the mode that its machine should be in by now."""
