"""Losses for a rare class. Each returns its value, and its gradient in the scores."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from hyperwatch_models.validation import Floats


def focal_loss(
    logits: Floats, positive: NDArray[np.bool_], alpha: float, gamma: float
) -> tuple[float, Floats]:
    """Sum ``-a·(1 - p)^gamma·log p`` over the rows, and divide by the number of positives.

    p is the probability of a row's true class; a is `alpha` for a positive and else 1 - `alpha`.
    """
    signs = np.where(positive, 1.0, -1.0)
    log_right, wrong = log_expit(signs * logits), np.exp(log_expit(-signs * logits))
    weights = np.where(positive, alpha, 1 - alpha) * wrong**gamma / positive.sum()
    slopes = signs * weights * (gamma * np.exp(log_right) * log_right - wrong)
    return float(-weights @ log_right), slopes


def auc_loss(scores: Floats, positive: NDArray[np.bool_]) -> tuple[float, Floats]:
    """Average ``(1 - (s₊ - s₋))²`` over all pairs of a positive and a negative row.

    That is the squared shortfall of the gap between the class means, plus both variances, so no
    pair is formed.
    """
    high, low = scores[positive], scores[~positive]
    shortfall = 1 - high.mean() + low.mean()
    slopes = np.empty_like(scores)
    slopes[positive] = 2 * (high - high.mean() - shortfall) / len(high)
    slopes[~positive] = 2 * (low - low.mean() + shortfall) / len(low)
    return float(shortfall**2 + high.var() + low.var()), slopes
