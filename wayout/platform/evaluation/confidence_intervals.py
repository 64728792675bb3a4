"""95% confidence intervals for metrics of one or several policies on the same episodes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

UPPER_QUANTILE = 0.975


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def clip(self, minimum: float, maximum: float = math.inf) -> Interval:
        """Returns the interval within the range that its metric can have."""
        return Interval(self.mean, max(self.low, minimum), min(self.high, maximum))

    def to_log_scale(self) -> Interval:
        """Returns the delta-method interval for the logarithm of a positive mean, exponentiated."""
        ratio = math.exp((self.high - self.mean) / self.mean)
        return Interval(self.mean, self.mean / ratio, self.mean * ratio)


def compute_mean_interval(values: np.ndarray, mask: np.ndarray | None = None) -> Interval | None:
    """Returns the mean of `values`, as [policy, episode], where `mask` is true; None if nowhere.

    The policies share their episodes, so the standard error is clustered by episode.
    """
    mask = np.ones(values.shape, bool) if mask is None else mask
    if not mask.any():
        return None
    mean = values[mask].mean()
    residuals = np.where(mask, values - mean, 0).sum(0)[mask.any(0)]
    half_width = _compute_half_width(residuals) * len(residuals) / mask.sum()
    policy_means = [
        row[row_mask].mean() for row, row_mask in zip(values, mask, strict=True) if row_mask.any()
    ]
    return _add_seed_variance(mean, half_width, half_width, policy_means)


def compute_rate_interval(outcomes: np.ndarray) -> Interval:
    """Returns the Wilson score interval of binary `outcomes`, as [policy, episode]."""
    rate, count, z = outcomes.mean(), outcomes.shape[1], stats.norm.ppf(UPPER_QUANTILE)
    denominator = 1 + z**2 / count
    center = (rate + z**2 / (2 * count)) / denominator
    half_width = z * math.sqrt(rate * (1 - rate) / count + (z / (2 * count)) ** 2) / denominator
    return _add_seed_variance(
        rate, rate - center + half_width, center + half_width - rate, outcomes.mean(1)
    ).clip(0.0, 1.0)


def _add_seed_variance(
    mean: float, below: float, above: float, policy_means: ArrayLike
) -> Interval:
    """Adds the error from training seeds, in quadrature, to that from sampling episodes."""
    means = np.asarray(policy_means)
    seed_half_width = _compute_half_width(means) if len(means) > 1 else 0.0
    return Interval(
        float(mean),
        mean - math.hypot(below, seed_half_width),
        mean + math.hypot(above, seed_half_width),
    )


def _compute_half_width(samples: np.ndarray) -> float:
    """Returns the half-width of Student's t interval for the mean; NaN for fewer than 2 samples."""
    if (count := len(samples)) < 2:
        return math.nan
    return stats.t.ppf(UPPER_QUANTILE, count - 1) * samples.std(ddof=1) / math.sqrt(count)
