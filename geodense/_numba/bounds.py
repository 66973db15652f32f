"""The bounding box of points, in one SIMD pass over interleaved x and y."""

import math

from geodense._numba.jit import jit_kernel
from geodense._numba.simd import (
    LANES,
    load,
    reduce_add,
    reduce_max,
    reduce_min,
    select_lanes,
    splat,
)
from geodense.typing import FloatArray

_X_LANES = 0b01010101


@jit_kernel
def compute_bounding_box(
    xy: FloatArray, start: int, stop: int
) -> tuple[float, float, float, float]:
    """Return min x, min y, max x and max y of `xy[start:stop]`; NaN if a value is not finite."""
    low, high, zero = splat(math.inf), splat(-math.inf), splat(0.0)
    simd_stop = stop - (stop - start) % (LANES // 2)
    for i in range(start, simd_stop, LANES // 2):
        values = load(xy, 2 * i)
        low, high, zero = min(low, values), max(high, values), zero + values * 0.0
    for i in range(simd_stop, stop):
        values = select_lanes(_X_LANES, splat(xy[i, 0]), splat(xy[i, 1]))
        low, high, zero = min(low, values), max(high, values), zero + values * 0.0
    nan_or_zero = reduce_add(zero)  # NaN × 0 and ∞ × 0 are NaN
    return (
        reduce_min(select_lanes(_X_LANES, low, math.inf)) + nan_or_zero,
        reduce_min(select_lanes(~_X_LANES, low, math.inf)) + nan_or_zero,
        reduce_max(select_lanes(_X_LANES, high, -math.inf)) + nan_or_zero,
        reduce_max(select_lanes(~_X_LANES, high, -math.inf)) + nan_or_zero,
    )
