"""The exact inverse of a metric's reduced distance, so that DBSCAN accepts a k-distance as eps."""

import numpy as np

from geodense._numba.parallel import parallel_for
from geodense.geometry.metrics import Metric
from geodense.typing import BoolArray, FloatArray, IntArray


def to_min_eps(metric: Metric, rdists: FloatArray) -> FloatArray:
    """Return the smallest float whose reduced distance is at least each of `rdists`."""
    distances = np.empty(len(rdists))

    def compute_chunk(start: int, stop: int) -> None:
        is_infinite = np.isinf(rdists[start:stop])
        chunk = _bisect_min_eps(metric, np.where(is_infinite, 0, rdists[start:stop]), 2)
        distances[start:stop] = np.where(is_infinite, np.inf, chunk)

    parallel_for(compute_chunk, len(rdists), min_chunk_size=20_000)
    return distances


def _bisect_min_eps(metric: Metric, rdists: FloatArray, ulp_radius: int) -> FloatArray:
    """Bisect within `ulp_radius` floats of the analytic inverse, and widen where that fails."""

    def is_sufficient(bits: IntArray) -> BoolArray:
        return metric.to_reduced_distance(bits.view(np.float64)) >= rdists

    lower = np.maximum(metric.from_reduced_distance(rdists).view(np.int64) - ulp_radius, 0)
    is_unbracketed = (is_sufficient(lower) | ~is_sufficient(lower + 2 * ulp_radius)) & (rdists > 0)
    for bit in reversed(range(ulp_radius.bit_length())):
        lower += ~is_sufficient(lower + (1 << bit)) * (1 << bit)
    distances = (lower + (rdists > 0)).view(np.float64)
    if is_unbracketed.any():
        distances[is_unbracketed] = _bisect_min_eps(metric, rdists[is_unbracketed], ulp_radius * 16)
    return distances
