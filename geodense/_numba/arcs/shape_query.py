"""The arcs near each polygon or line, as the rays that the kernels for shapes test."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import Arcs
from geodense._numba.arcs.cell_index import CellIndex, index_arcs
from geodense._numba.arcs.outlines import Outlines
from geodense._numba.arcs.vectors import combine_linearly, get_row_vector
from geodense._numba.jit import jit_kernel
from geodense._numba.parallel import parallel_for
from geodense.typing import FloatArray, IntArray

#: In radians. Shapes up to this radius share one index of arcs.
_MIN_SIZE_CLASS = 0.01


class Rays(NamedTuple):
    """Arcs directed from their higher wind to their lower, so the first point near a shape wins."""

    origin: FloatArray
    heading: FloatArray
    #: The tangent of the length.
    max_t: FloatArray
    #: The tangent of the length over which the wind is at least `min_wind`; −1 if it never is.
    strike_t: FloatArray
    max_wind: FloatArray
    #: The decrease in wind per radian.
    wind_slope: FloatArray


class ShapeQuery(NamedTuple):
    arcs: Arcs
    rays: Rays
    cell_index: CellIndex
    outlines: Outlines
    shape_indices: IntArray
    radius: float


def _select_arcs_in_range(
    arcs: Arcs, arc_indices: IntArray, balls: FloatArray, radius: float
) -> IntArray:
    """Return those of `arc_indices` that may be within `radius` of the bounding box of `balls`."""
    is_in_range, cutoffs = np.ones(len(arcs.storm), bool), arcs.ball[:, 3] + radius
    for axis in range(3):
        low, high = (balls[:, axis] - balls[:, 3]).min(), (balls[:, axis] + balls[:, 3]).max()
        is_in_range &= np.abs(arcs.ball[:, axis] - (low + high) / 2) <= cutoffs + (high - low) / 2
    return arc_indices[is_in_range[arc_indices]]


def run_shape_query(
    kernel: Callable[..., None],
    arcs: Arcs,
    arc_order: IntArray,
    outlines: Outlines,
    radius_and_margin: tuple[float, float],
    min_wind: float,
    *args: Any,
) -> None:
    """Run `kernel` on the shapes of each size class, with an index of the arcs near them."""
    (radius, margin), arc_count = radius_and_margin, len(arcs.storm)
    arc_order = _select_arcs_in_range(arcs, arc_order, outlines.balls, radius + margin)
    rays = Rays(np.empty((arc_count, 3)), np.empty((arc_count, 3)), *np.empty((4, arc_count)))
    parallel_for(_fill_rays, len(arc_order), arcs, arc_order, rays, min_wind, min_chunk_size=5000)
    sizes = outlines.balls[:, 3]
    size_classes = np.ceil(np.log2(np.maximum(sizes / _MIN_SIZE_CLASS, 1)) / 2)
    for size_class in np.unique(size_classes):
        indices = np.flatnonzero(size_classes == size_class)
        search_radius = radius + margin + sizes[indices].max()
        index = index_arcs(arcs, arc_order, search_radius, 16 * len(indices))
        query = ShapeQuery(arcs, rays, index, outlines, indices, radius)
        parallel_for(kernel, len(indices), query, *args, min_chunk_size=4)


@jit_kernel
def _fill_rays(
    arcs: Arcs, arc_indices: IntArray, rays: Rays, min_wind: float, start: int, stop: int
) -> None:
    for i in arc_indices[start:stop]:
        origin, heading = get_row_vector(arcs.origin, i), get_row_vector(arcs.heading, i)
        length = 2 * arcs.ball[i, 3]
        low, high = min(arcs.wind[i, 0], arcs.wind[i, 1]), max(arcs.wind[i, 0], arcs.wind[i, 1])
        sin_length, cos_length = math.sin(length), math.cos(length)
        if arcs.wind[i, 0] < high:
            origin, heading = (
                combine_linearly(origin, cos_length, heading, sin_length),
                combine_linearly(origin, sin_length, heading, -cos_length),
            )
        for axis in range(3):
            rays.origin[i, axis], rays.heading[i, axis] = origin[axis], heading[axis]
        rays.max_wind[i], rays.wind_slope[i] = high, (high - low) / max(length, 1e-300)
        rays.max_t[i] = rays.strike_t[i] = sin_length / cos_length
        if high < min_wind:
            rays.strike_t[i] = -1.0
        elif low < min_wind:
            rays.strike_t[i] = math.tan((high - min_wind) / rays.wind_slope[i])
