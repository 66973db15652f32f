"""Return-period winds and their confidence intervals, from the ranked winds of a record.

Storms are a Poisson process. In N years, the number of storms above the true T-year wind then has
the mean N / T, whatever the distribution of winds.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import gammaincc, pdtr

from geodense.typing import FloatArray

#: The probability in each tail of the 95% confidence interval.
_TAIL_PROBABILITY = 0.025
#: The number of strongest storms from which an exponential tail is estimated.
_TAIL_STORM_COUNT = 10
#: Knots: the highest wind measured in any storm (Patricia, 2015).
MAX_MEASURED_WIND = 185.0


class RankCombination(NamedTuple):
    """The statistic w₁ + `weight` · (w₂ − w₁), where w₁ and w₂ are the winds of two ranks."""

    first_rank: int
    second_rank: int
    weight: float = 0.0

    def compute_winds(self, winds_by_rank: dict[int, FloatArray]) -> FloatArray:
        first, second = winds_by_rank[self.first_rank], winds_by_rank[self.second_rank]
        winds = first + self.weight * (second - first)
        return np.minimum(winds, np.maximum(first, MAX_MEASURED_WIND))


def get_estimator(expected_count: float) -> RankCombination:
    """Return the wind at rank `expected_count` ≥ 1, interpolated in the logarithm of the rank."""
    rank = math.floor(expected_count)
    weight = math.log(expected_count / rank) / math.log((rank + 1) / rank)
    return RankCombination(rank, math.ceil(expected_count), weight)


def find_interval_bounds(expected_count: float) -> tuple[RankCombination, RankCombination]:
    """Return the lower and upper bound of the wind that `expected_count` storms exceed."""
    counts = np.arange(math.ceil(expected_count + 3 * math.sqrt(expected_count) + 5))
    probabilities = pdtr(counts, expected_count)
    lower_rank = int(np.searchsorted(probabilities, 1 - _TAIL_PROBABILITY)) + 1
    lower_bound = RankCombination(lower_rank, lower_rank)
    if upper_rank := int(np.searchsorted(probabilities, _TAIL_PROBABILITY)):
        return lower_bound, RankCombination(upper_rank, upper_rank)
    # The true wind is too often above every storm of the record for any rank to bound it.
    return lower_bound, RankCombination(1, _TAIL_STORM_COUNT, -_find_tail_factor(expected_count))


def _find_tail_factor(expected_count: float) -> float:
    """Return the c for which w₁ + c · (w₁ − wₘ) is an exact upper bound if the tail is exponential.

    The expected counts above w₁ and wₘ are B · G and G, with independent B ~ Beta(1, m − 1) and
    G ~ Gamma(m). The bound is too low when G · B^(1 + c) exceeds `expected_count`.
    """
    quantiles = (np.arange(400) + 0.5) / 400
    ratios = 1 - quantiles ** (1 / (_TAIL_STORM_COUNT - 1))
    factors = np.linspace(0, 1.5, 31)
    limits = expected_count / ratios ** (1 + factors[:, None])
    miss_probabilities = gammaincc(_TAIL_STORM_COUNT, limits).mean(axis=1)
    return float(np.interp(-_TAIL_PROBABILITY, -miss_probabilities, factors))
