"""The eps-neighborhood test, evaluated for `LANES` points at a time.

Points are the columns of a `table` whose rows are x, y and then, if present, z, time and weight.
A table ends with `LANES` columns of padding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex, cast

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.simd import LANES, load, make_prefix_mask, reduce_add, select_lanes, splat
from geodense.typing import FloatArray

#: x, y, z and time; z and time are 0 if the table has no such row.
type Point = tuple[float, float, float, float]


class NeighborhoodParameters(NamedTuple):
    #: The maximum squared Euclidean distance between neighbors; on the sphere, the squared chord.
    threshold: float
    time_eps: float
    # Row indices into the table; 0 if the row is absent.
    z_row: int
    time_row: int
    weight_row: int


def jit_per_table_layout[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function(params, ...)` three times: for the plane, the sphere and any other table.

    In the first two the row indices are constants, which removes their tests from inner loops.
    """
    inlined = jit_inline(function)

    def dispatch_by_layout(params: NeighborhoodParameters, *args: Any) -> Any:
        if params.time_row or params.weight_row:
            return inlined(params, *args)
        if params.z_row:
            return inlined(NeighborhoodParameters(params.threshold, 0.0, 2, 0, 0), *args)
        return inlined(NeighborhoodParameters(params.threshold, 0.0, 0, 0, 0), *args)

    dispatch_by_layout.__qualname__ = f"dispatch_{function.__name__}"
    return cast(Function, jit_inline(dispatch_by_layout))


@jit_inline
def get_point(params: NeighborhoodParameters, table: FloatArray, i: SupportsIndex) -> Point:
    column = np.uint64(i)
    z = table[2, column] if params.z_row else 0.0
    time = table[np.uint64(params.time_row), column] if params.time_row else 0.0
    return table[0, column], table[1, column], z, time


@jit_inline
def to_unweighted(params: NeighborhoodParameters) -> NeighborhoodParameters:
    return NeighborhoodParameters(
        params.threshold, params.time_eps, params.z_row, params.time_row, 0
    )


@jit_inline
def compute_squared_distance(
    params: NeighborhoodParameters, table: FloatArray, i: int, j: int
) -> float:
    a, b = get_point(params, table, i), get_point(params, table, j)
    dx, dy, dz = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return dx * dx + dy * dy + dz * dz


@jit_inline
def load_row(table: FloatArray, row: int, start: int) -> Any:
    """Load `table[row, start : start + LANES]` as a SIMD vector."""
    return load(table, row * table.shape[1] + start)


@jit_inline
def get_neighbor_mask(
    params: NeighborhoodParameters, table: FloatArray, start: int, point: Point
) -> int:
    """Return a mask in which bit k is set if point `start + k` is a neighbor of `point`."""
    dx, dy = load_row(table, 0, start) - point[0], load_row(table, 1, start) - point[1]
    squared_distances = dx * dx + dy * dy
    if params.z_row:
        dz = load_row(table, params.z_row, start) - point[2]
        squared_distances = squared_distances + dz * dz
    mask: int = squared_distances <= params.threshold
    if params.time_row:
        dt = load_row(table, params.time_row, start) - point[3]
        mask &= (dt <= params.time_eps) & (dt >= -params.time_eps)
    return mask


@jit_inline
def add_weights(
    params: NeighborhoodParameters, table: FloatArray, start: int, mask: int, sums: Any
) -> Any:
    """Return `sums` with the weight of point `start + k` added to each lane k in `mask`."""
    weights = load_row(table, params.weight_row, start) if params.weight_row else splat(1.0)
    return sums + select_lanes(mask, weights, 0.0)


@jit_per_table_layout
def sum_neighbor_weights(
    params: NeighborhoodParameters, table: FloatArray, start: int, stop: int, point: Point
) -> float:
    """Return the total weight of the neighbors of `point` in `range(start, stop)`."""
    sums = splat(0.0)
    while start + LANES <= stop:
        sums = add_weights(
            params, table, start, get_neighbor_mask(params, table, start, point), sums
        )
        start += LANES
    tail_mask = get_neighbor_mask(params, table, start, point) & make_prefix_mask(stop - start)
    return reduce_add(add_weights(params, table, start, tail_mask, sums))
