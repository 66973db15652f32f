"""Accumulate the 8 × 8 B-spline stencils of points on a lattice.

Points are processed in batches, so that the stencil weights are vectorized across points.
"""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba.grid_kde.operands import WeightedPoints
from geodense._numba.grid_kde.splines import SPLINE_KERNEL, SPLINE_ORDER, LatticeAxis
from geodense._numba.jit import jit_helper, jit_inline
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.simd import LANES, load, load_scalar, multiply_add, splat, store
from geodense.typing import FloatArray, IntArray

BATCH_SIZE = 64

#: Rows of `Accumulator.batch`. `_ROW_WEIGHTS` is the first of `SPLINE_ORDER` rows.
_U_FRACTION, _V_FRACTION, _WEIGHT, _ROW_WEIGHTS = range(4)


class Accumulator(NamedTuple):
    """Lattice sums, and the batch of points that is staged for them."""

    #: Indexed [row, column, depth]. With a depth of 1 this is the lattice. With a depth of
    #: `SPLINE_ORDER`, each stencil row has a separate cache line: stores then never overlap
    #: partially, which would stall store forwarding.
    sums: FloatArray
    #: The flat index in `sums` of each staged stencil; negative for a point to skip.
    starts: IntArray
    #: One column per staged point: its fractional position, its weight, and its row weights.
    batch: FloatArray


def create_accumulator(row_count: int, column_count: int, depth: int = 1) -> Accumulator:
    sums = allocate_aligned_zeros((row_count, column_count, depth), np.float64)
    batch = allocate_aligned_zeros((_ROW_WEIGHTS + SPLINE_ORDER, BATCH_SIZE), float)
    return Accumulator(sums, np.empty(BATCH_SIZE, np.int64), batch)


@jit_inline
def locate_point(
    points: WeightedPoints, x_axis: LatticeAxis, y_axis: LatticeAxis, index: int
) -> tuple[float, float, bool]:
    """Return the lattice position of point `index`, and whether its stencil is on the lattice."""
    u = (load_scalar(points.xy, 2 * index) - x_axis.origin) * x_axis.scale
    v = (load_scalar(points.xy, 2 * index + 1) - y_axis.origin) * y_axis.scale
    if x_axis.period:
        u -= x_axis.period * np.floor(u * (1 / x_axis.period) - 1e-14)  # never rounds below 0
    u_limit, v_limit = x_axis.node_count - SPLINE_ORDER + 1, y_axis.node_count - SPLINE_ORDER + 1
    return u, v, (u >= 0) & (v >= 0) & (u < u_limit) & (v < v_limit)


@jit_inline
def stage_point(
    accumulator: Accumulator, index: int, u: float, v: float, weight: float, is_valid: bool
) -> None:
    """Store the point at lattice position `u`, `v` as item `index` of the batch."""
    _, column_count, depth = accumulator.sums.shape
    column, row, batch = np.floor(u), np.floor(v), accumulator.batch
    start = (row * column_count + column) * depth if is_valid else -1.0
    accumulator.starts[index] = np.int32(start)
    batch[_U_FRACTION, index], batch[_V_FRACTION, index] = u - column, v - row
    batch[_WEIGHT, index] = weight


@jit_helper
def accumulate_batch(accumulator: Accumulator, count: int) -> None:
    """Add the stencils of the first `count` staged points to `accumulator.sums`."""
    sums, starts, batch = accumulator
    for i in range(0, count, LANES):
        fractions = load(batch, _V_FRACTION * BATCH_SIZE + i)
        weights = load(batch, _WEIGHT * BATCH_SIZE + i)
        for row in range(SPLINE_ORDER):
            values = splat(SPLINE_KERNEL[SPLINE_ORDER - 1, row])
            for power in range(SPLINE_ORDER - 2, -1, -1):
                values = multiply_add(values, fractions, splat(SPLINE_KERNEL[power, row]))
            store(batch, (_ROW_WEIGHTS + row) * BATCH_SIZE + i, values * weights)
    stride = sums.shape[1] * sums.shape[2]
    for i in range(count):
        start = load_scalar(starts, i)
        if start >= 0:
            column_weights = _evaluate_spline(load_scalar(batch, _U_FRACTION * BATCH_SIZE + i))
            for row in range(SPLINE_ORDER):
                row_weight = load_scalar(batch, (_ROW_WEIGHTS + row) * BATCH_SIZE + i)
                index = start + row * stride
                store(sums, index, multiply_add(column_weights, row_weight, load(sums, index)))


@jit_inline
def _evaluate_spline(fraction: float) -> Any:
    """Return the weights of the stencil nodes along one axis, one per lane."""
    weights = load(SPLINE_KERNEL, (SPLINE_ORDER - 1) * SPLINE_ORDER)
    for power in range(SPLINE_ORDER - 2, -1, -1):
        weights = multiply_add(weights, fraction, load(SPLINE_KERNEL, power * SPLINE_ORDER))
    return weights
