"""What tri-training and CoForest share: members that learn from each other's votes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import resample

from hyperwatch_models.validation import UNLABELLED, Codes


class Update(NamedTuple):
    """A member was refitted, with this many rows labelled by the others at this error rate."""

    member: int
    error: float
    size: float


def bootstrap(codes: Codes, random: np.random.RandomState) -> NDArray[np.intp]:
    """Draw the labelled rows with replacement, within each class, so that none is lost."""
    known = np.flatnonzero(codes != UNLABELLED)
    drawn: NDArray[np.intp] = resample(known, stratify=codes[known], random_state=random)
    return drawn
