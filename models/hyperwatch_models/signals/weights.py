"""The numbers that turn a tag's evidence into a probability. `benchmarks.fit_weights` fits them."""

from dataclasses import astuple, dataclass, fields
from functools import cached_property

import numpy as np

from hyperwatch_models.signals.state import COUNT, Records, records


@dataclass(frozen=True)
class Weights:
    """The log odds of an incident are `intercept` plus each other weight times its term."""

    signals: tuple[float, ...]
    """What each of `state.SIGNALS` adds to a tag's evidence."""
    evidence: float
    """log(1 + the evidence)."""
    experience: float
    """The log of how often the tag has crossed its centre, as a share of enough."""
    first: float
    """1 if the reading before had next to no evidence, so that this one may be a stray."""
    tags: float
    """The log of how many of the machine's tags have ever changed: each is a chance to look odd."""
    resumed: float
    """1 on the first day after a long absence, which may have brought another season."""
    intercept: float

    @cached_property
    def packed(self) -> Records:
        """As one record, for kernels."""
        kinds = {field.name: "<f8" for field in fields(self)} | {"signals": ("<f8", COUNT)}
        return np.array([astuple(self)], records(**kinds))


FITTED = Weights(
    signals=(2.0, 0.9, 1.2, 1.2, 1.4, 0.45, 0.9, 1.3, 0.7, 0.7, 1.1, 1.4),
    evidence=4.1,
    experience=2.3,
    first=-1.3,
    tags=-0.75,
    resumed=-3.7,
    intercept=-6.8,
)
