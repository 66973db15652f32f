"""A uniform grid over the cube around the unit sphere, which indexes either points or arcs."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import Arcs
from geodense._numba.arcs.vectors import Vector, get_column_vector, get_row_vector
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.sorting import argsort_by_keys
from geodense.typing import FloatArray, IntArray

_MAX_CELLS_PER_AXIS = 64


class CellIndex(NamedTuple):
    """Cell k lists `members[offsets[k] : offsets[k + 1]]`: points in it, or arcs near it."""

    cells_per_axis: int
    offsets: IntArray
    members: IntArray


def index_points(unit_vectors: FloatArray, radius: float) -> CellIndex:
    """Index `unit_vectors` (3, n), each in one cell, for queries of about `radius`."""
    point_count = unit_vectors.shape[1]
    cells_per_axis = _choose_cells_per_axis(radius, point_count)
    cells = np.empty(point_count, np.int64)
    _find_cells(unit_vectors, cells_per_axis, cells)
    cell_sizes = np.bincount(cells + 1, minlength=cells_per_axis**3 + 1)
    return CellIndex(cells_per_axis, cell_sizes.cumsum(), argsort_by_keys(cells))


def index_arcs(arcs: Arcs, arc_indices: IntArray, radius: float, query_count: int) -> CellIndex:
    """List each of `arc_indices`, in that order, in each cell that may be within `radius` of it."""
    radii = arcs.ball[:, 3].take(arc_indices) + radius
    # Cells as wide as the cubic mean bound the mean entries per arc, even if some arcs are long.
    mean_radius = np.cbrt(np.mean(radii * radii * radii)) if len(arc_indices) else 2
    cells_per_axis = _choose_cells_per_axis(mean_radius, query_count)
    offsets = np.zeros(cells_per_axis**3 + 1, np.int64)
    empty_index = CellIndex(cells_per_axis, offsets, np.empty(0, np.int32))
    _insert_arcs(empty_index, arcs.ball, arc_indices, radius, True)
    np.cumsum(offsets, out=offsets)
    index = CellIndex(cells_per_axis, offsets, np.empty(offsets[-1], np.int32))
    _insert_arcs(index, arcs.ball, arc_indices, radius, False)
    return index


def _choose_cells_per_axis(cell_width: float, point_count: int) -> int:
    """Return the count that gives `cell_width`, capped so that `point_count` amortizes it."""
    return int(np.clip(min(2 / cell_width, math.sqrt(point_count) / 2.5), 1, _MAX_CELLS_PER_AXIS))


@jit_inline
def get_member_range(index: CellIndex, point: Vector) -> tuple[int, int]:
    """Return the start and stop in `index.members` of the cell that contains `point`."""
    cell = _find_cell(point, index.cells_per_axis)
    return index.offsets[cell], index.offsets[cell + 1]


@jit_inline
def get_cell_range(center: float, radius: float, cells_per_axis: int) -> tuple[int, int]:
    """Return the start and stop, along one axis, of the cells that overlap `center` ± `radius`."""
    return _quantize_coordinate(center - radius, cells_per_axis), _quantize_coordinate(
        center + radius, cells_per_axis
    ) + 1


@jit_inline
def _quantize_coordinate(coordinate: float, cells_per_axis: int) -> int:
    return min(max(int((coordinate + 1) * 0.5 * cells_per_axis), 0), cells_per_axis - 1)


@jit_inline
def _find_cell(point: Vector, cells_per_axis: int) -> int:
    cell_x = _quantize_coordinate(point[0], cells_per_axis)
    cell_y = _quantize_coordinate(point[1], cells_per_axis)
    cell_z = _quantize_coordinate(point[2], cells_per_axis)
    return (cell_x * cells_per_axis + cell_y) * cells_per_axis + cell_z


@jit_kernel
def _find_cells(unit_vectors: FloatArray, cells_per_axis: int, cells: IntArray) -> None:
    for i in range(len(cells)):
        cells[i] = _find_cell(get_column_vector(unit_vectors, i), cells_per_axis)


@jit_kernel
def _insert_arcs(
    index: CellIndex, balls: FloatArray, arc_indices: IntArray, radius: float, count_only: bool
) -> None:
    """Run one pass of a counting sort: count the arcs per cell, or fill each cell from its end."""
    cells_per_axis = index.cells_per_axis
    for k in range(len(arc_indices) - 1, -1, -1):
        (x, y, z), search_radius = (
            get_row_vector(balls, arc_indices[k]),
            balls[arc_indices[k], 3] + radius,
        )
        z_start, z_stop = get_cell_range(z, search_radius, cells_per_axis)
        for cell_x in range(*get_cell_range(x, search_radius, cells_per_axis)):
            for cell_y in range(*get_cell_range(y, search_radius, cells_per_axis)):
                base = (cell_x * cells_per_axis + cell_y) * cells_per_axis
                for cell in range(np.uint64(base + z_start), np.uint64(base + z_stop)):
                    if count_only:
                        index.offsets[cell] += 1
                    else:
                        index.offsets[cell] -= 1
                        index.members[np.uint64(index.offsets[cell])] = arc_indices[k]
