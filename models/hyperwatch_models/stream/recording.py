"""Work on arrays that is done at once, or recorded so that it can be done again and again.

For a single event, making arrays and passing them around takes several times as long as the
kernels do. So the code that scores makes its arrays as usual, but hands each step that reads or
writes them to a `run`. For a batch that is `at_once`. For single events it is a `Recording`, which
is then played on the same arrays for each of them.
"""

import operator
from collections.abc import Callable
from functools import partial

Run = Callable[..., object]
"""Takes a function and its arguments. The function's result is lost, so it must write in place."""

at_once: Run = operator.call


class Recording:
    """Numbers among the arguments are fixed, so pass what changes in an array or an object."""

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []

    def add(self, step: Callable[..., object], *arguments: object) -> None:
        self._steps.append(partial(step, *arguments))

    def play(self) -> None:
        for step in self._steps:
            step()
