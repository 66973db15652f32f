"""A parallel counting sort of points by cell, a square of lattice nodes that fits the CPU cache."""

from typing import NamedTuple

import numpy as np

from geodense._numba.grid_kde.operands import WeightedPoints
from geodense._numba.grid_kde.splines import SPLINE_ORDER, LatticeAxis
from geodense._numba.grid_kde.stencils import locate_point
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for, parallel_map
from geodense._numba.sorting import convert_counts_to_offsets
from geodense.typing import Float32Array, IntArray

#: The side of a cell in nodes, with and without the nodes that it shares with the next cell.
PADDED_CELL_SIZE = 64
CELL_SIZE = PADDED_CELL_SIZE - SPLINE_ORDER
_FLOAT32_PER_PAGE = 1024


class SortedPoints(NamedTuple):
    #: Lattice positions (n, 2), relative to the cell.
    positions: Float32Array
    weights: Float32Array


#: The columns of a table of cells: a range of the sorted points, and the node that it is added at.
START, STOP, TOP, LEFT = range(4)


def sort_by_cell(
    points: WeightedPoints, x_axis: LatticeAxis, y_axis: LatticeAxis, chunk_count: int
) -> tuple[SortedPoints, IntArray]:
    """Return the points sorted by cell, and a table of the non-empty cells."""
    point_count = len(points.xy)
    row_count, cells_per_row = (
        (axis.node_count - SPLINE_ORDER) // CELL_SIZE + 1 for axis in (y_axis, x_axis)
    )
    chunks = [
        (chunk, point_count * chunk // chunk_count, point_count * (chunk + 1) // chunk_count)
        for chunk in range(chunk_count)
    ]
    counts = np.zeros((chunk_count, row_count * cells_per_row), np.int64)
    parallel_map(
        lambda chunk: _count_by_cell(points, x_axis, y_axis, cells_per_row, counts, *chunk), chunks
    )
    valid_count, cursors = convert_counts_to_offsets(counts), counts
    positions = np.empty((valid_count, 2), np.float32)
    weights = np.empty(min(valid_count, len(points.weights)), np.float32)
    output = SortedPoints(positions, weights)
    cells = np.empty((cursors.shape[1], 4), np.int64)
    cells = cells[: _list_cells(cursors[0], valid_count, cells_per_row, cells)]
    if chunk_count > 1:
        for array in output:
            _prefault_pages(array.reshape(-1))
    parallel_map(
        lambda chunk: _scatter_to_cells(
            points, x_axis, y_axis, cells_per_row, output, cursors, *chunk
        ),
        chunks,
    )
    return output, cells


def _prefault_pages(array: Float32Array) -> None:
    """Fault in the pages of `array` in parallel. In a scatter, all threads would wait for each."""
    samples = array[::_FLOAT32_PER_PAGE]
    parallel_for(lambda start, stop: samples[start:stop].fill(0), len(samples), min_chunk_size=512)


@jit_inline
def _get_cell_index(position: float) -> int:
    return int(np.int64(np.uint32(position) // np.uint32(CELL_SIZE)))


@jit_kernel
def _count_by_cell(
    points: WeightedPoints,
    x_axis: LatticeAxis,
    y_axis: LatticeAxis,
    cells_per_row: int,
    counts: IntArray,
    chunk: int,
    start: int,
    stop: int,
) -> None:
    chunk_counts = counts[chunk]
    for i in range(start, stop):
        u, v, is_valid = locate_point(points, x_axis, y_axis, i)
        if is_valid:
            chunk_counts[np.uint64(_get_cell_index(v) * cells_per_row + _get_cell_index(u))] += 1


@jit_kernel
def _list_cells(starts: IntArray, point_count: int, cells_per_row: int, cells: IntArray) -> int:
    """Fill the table `cells` with the non-empty cells, and return their number."""
    count = 0
    for cell in range(len(starts)):
        stop = starts[cell + 1] if cell + 1 < len(starts) else point_count
        cells[count, START], cells[count, STOP] = starts[cell], stop
        cells[count, TOP] = cell // cells_per_row * CELL_SIZE
        cells[count, LEFT] = cell % cells_per_row * CELL_SIZE
        count += starts[cell] < stop
    return count


@jit_kernel
def _scatter_to_cells(
    points: WeightedPoints,
    x_axis: LatticeAxis,
    y_axis: LatticeAxis,
    cells_per_row: int,
    output: SortedPoints,
    cursors: IntArray,
    chunk: int,
    start: int,
    stop: int,
) -> None:
    """Write each point to `output` at the index `cursors[chunk, cell]`, and advance that cursor."""
    chunk_cursors = cursors[chunk]
    for i in range(start, stop):
        u, v, is_valid = locate_point(points, x_axis, y_axis, i)
        if is_valid:
            row, column = _get_cell_index(v), _get_cell_index(u)
            cell = np.uint64(row * cells_per_row + column)
            index = np.uint64(chunk_cursors[cell])
            chunk_cursors[cell] += 1
            output.positions[index, 0] = u - column * CELL_SIZE
            output.positions[index, 1] = v - row * CELL_SIZE
            if len(points.weights):
                output.weights[index] = points.weights[i] * points.weight_scale
