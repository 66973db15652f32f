"""Scanline rasterization of polygons, and a cell index for point-in-polygon tests.

`edges` has one row (x0, y0, x1, y1) per edge of closed rings.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.jit import jit_kernel
from geodense.typing import FloatArray

type ByteArray = NDArray[np.uint8]

#: The states of a cell.
OUTSIDE, INSIDE, BOUNDARY = 0, 1, 2
#: In cells. It exceeds the rounding error of a position.
_TOLERANCE = 1e-6


class CellTransform(NamedTuple):
    """The northwest corner of a grid, and the size of its cells."""

    west: float
    north: float
    width: float
    height: float


@jit_kernel
def toggle_crossings(
    edges: FloatArray, x_shift: float, transform: CellTransform, cells: ByteArray
) -> None:
    """Toggle, in each row whose center line an edge crosses, the first cell east of that edge."""
    row_count, column_count = cells.shape
    for i in range(len(edges)):
        u0 = (edges[i, 0] + x_shift - transform.west) / transform.width - 0.5
        u1 = (edges[i, 2] + x_shift - transform.west) / transform.width - 0.5
        v0 = (transform.north - edges[i, 1]) / transform.height - 0.5
        v1 = (transform.north - edges[i, 3]) / transform.height - 0.5
        first_row = math.ceil(min(max(min(v0, v1), 0.0), row_count))
        for row in range(first_row, math.ceil(min(max(v0, v1, 0.0), row_count))):
            u = u0 + (u1 - u0) * ((row - v0) / (v1 - v0))
            if u <= column_count - 1:
                cells[row, math.ceil(max(u, 0.0))] ^= 1


@jit_kernel
def fill_scanlines(cells: ByteArray) -> None:
    """Convert the output of `toggle_crossings` to `INSIDE` or `OUTSIDE`, by the even-odd rule."""
    for row in range(len(cells)):
        line, state = cells[row], np.uint8(OUTSIDE)
        for column in range(np.uint64(len(line))):
            state = np.uint8(state ^ line[column])
            line[column] = state


@jit_kernel
def mark_boundary_cells(edges: FloatArray, transform: CellTransform, cells: ByteArray) -> None:
    """Set each cell that an edge may touch to `BOUNDARY`. The edges are inside the outer cells."""
    for i in range(len(edges)):
        u = (edges[i, 0] - transform.west) / transform.width
        v = (transform.north - edges[i, 1]) / transform.height
        du = (edges[i, 2] - edges[i, 0]) / transform.width
        dv = (edges[i, 1] - edges[i, 3]) / transform.height
        step_count = int(2 * max(abs(du), abs(dv))) + 1
        u_radius = abs(du) / (2 * step_count) + _TOLERANCE
        v_radius = abs(dv) / (2 * step_count) + _TOLERANCE
        for step in range(step_count):
            fraction = (step + 0.5) / step_count
            u_center, v_center = u + du * fraction, v + dv * fraction
            for row in range(int(v_center - v_radius), int(v_center + v_radius) + 1):
                for column in range(int(u_center - u_radius), int(u_center + u_radius) + 1):
                    cells[row, column] = BOUNDARY


@jit_kernel
def look_up_states(
    xy: FloatArray,
    transform: CellTransform,
    cells: ByteArray,
    states: ByteArray,
    start: int,
    stop: int,
) -> None:
    """Write the state of each point's cell to `states`."""
    row_count, column_count = cells.shape
    x_scale, y_scale = 1 / transform.width, 1 / transform.height
    for i in range(np.uint64(start), np.uint64(stop)):
        u, v = (xy[i, 0] - transform.west) * x_scale, (transform.north - xy[i, 1]) * y_scale
        is_on_grid = (u >= 0) & (u < column_count) & (v >= 0) & (v < row_count)
        states[i] = cells[np.uint32(v), np.uint32(u)] if is_on_grid else OUTSIDE
