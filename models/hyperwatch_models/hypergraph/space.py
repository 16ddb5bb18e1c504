"""Where rows lie: scaled columns for distances, and features for the models that are linear."""

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from hyperwatch_models.validation import Floats, Seed


class Scaler:
    """Standardise columns after pulling in their tails, so that units and extremes do not matter.

    A value becomes the asinh of its distance from the median, in interquartile ranges. A column
    that mostly holds one value has no such range, and its mean deviation stands in.
    """

    def __init__(self, rows: Floats) -> None:
        low, self.centre, high = np.percentile(rows, [25, 50, 75], axis=0)
        spread = np.where(high > low, high - low, np.abs(rows - self.centre).mean(axis=0))
        self.spread = np.where(spread > 0, spread, 1.0)
        standard = StandardScaler().fit(self._compress(rows))
        self.mean, self.deviation = standard.mean_, standard.scale_

    def __call__(self, rows: Floats) -> Floats:
        scaled: Floats = (self._compress(rows) - self.mean) / self.deviation
        return scaled

    def _compress(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):  # Some loggers write the largest float for "no value".
            distances = np.nan_to_num((rows - self.centre) / self.spread)
        compressed: Floats = np.arcsinh(distances)
        return compressed


class FeatureMap:
    """Scaled columns, then up to `n_components` Gaussian-kernel features, then a constant."""

    def __init__(self, points: Floats, n_components: int, random_state: Seed) -> None:
        self.kernel = None
        if n_components:
            kernel = Nystroem(
                n_components=min(n_components, len(points)), random_state=random_state
            )
            self.kernel = kernel.set_output(transform="default").fit(points)

    def __call__(self, points: Floats) -> Floats:
        curved = [self.kernel.transform(points)] if self.kernel else []
        # The columns together weigh as much as the kernel features, whose squares sum to about 1.
        return np.hstack([points / np.sqrt(points.shape[1]), *curved, np.ones((len(points), 1))])
