"""The cost decision."""

import numpy as np
from numpy.typing import NDArray

from hyperwatch.scoring.types import Costs


def decide(
    probability: NDArray[np.float64], costs: Costs
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the expected loss of staying silent, and whether it exceeds that of alerting."""
    expected_loss = probability * costs.miss
    return expected_loss, expected_loss > (1 - probability) * costs.false_alarm
