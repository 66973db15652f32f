"""The Poisson likelihood-ratio score of an observed count against its expectation.

It is √(2·log LR), which is about a z-score for large counts, and allows for the skew of small ones.
"""

import math

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense.typing import Float32Array, FloatArray


@jit_inline
def _compute_deviance(observed: float, expected: float) -> float:
    return 2 * (observed * math.log(observed / expected) - (observed - expected))


@jit_kernel
def compute_scores(
    influence: Float32Array, expected: Float32Array, precision: Float32Array, scores: FloatArray
) -> None:
    """Fill `scores`. `precision` converts influence to counts; where it is 0, so is the score."""
    for i in range(len(scores)):
        scores[i] = 0.0
        if precision[i] > 0 and influence[i] > expected[i]:
            deviance = _compute_deviance(np.float64(influence[i]), np.float64(expected[i]))
            scores[i] = math.sqrt(max(precision[i] * deviance, 0.0))


@jit_kernel
def compute_max_score(
    influence: Float32Array, expected: Float32Array, precision: Float32Array
) -> float:
    """Return the maximum of `compute_scores`."""
    max_deviance = 0.0
    for i in range(len(influence)):
        excess = max(np.float64(influence[i]) - expected[i], 0.0)
        # Pearson's statistic is an upper bound, which avoids nearly every logarithm.
        if precision[i] * excess * excess > max_deviance * expected[i]:
            deviance = _compute_deviance(np.float64(influence[i]), np.float64(expected[i]))
            max_deviance = max(max_deviance, precision[i] * deviance)
    return math.sqrt(max_deviance)
