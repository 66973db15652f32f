"""Point counts in the cells of a grid.

Each thread counts in its own copy of a small grid. A large grid is split into *bands* of
consecutive cells that fit the CPU cache: chunks of points are sorted by band, and each band is then
counted by one thread.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.jit import jit_helper, jit_kernel
from geodense._numba.parallel import get_thread_count, parallel_for, parallel_map
from geodense._numba.simd import load_scalar
from geodense.typing import Bounds, FloatArray

_BATCH_SIZE = 1024
_CHUNK_POINTS = 2**16
#: A band has up to 2¹⁵ cells, and fewer if that gives under 2⁷ bands to balance among threads.
_MAX_BAND_BITS, _MIN_BAND_COUNT_BITS = 15, 7
_MIN_THREAD_POINTS = 100_000
#: Copies of the grid are used if they have at most this many cells per point.
_MAX_COPIED_CELLS_PER_POINT = 0.125


class CellGrid(NamedTuple):
    west: float
    north: float
    cell_width: float
    cell_height: float
    shape: tuple[int, int]
    #: The period of x, or 0.
    x_period: float
    #: The inclusive limits of the points to count, with x relative to `west`. A point within them
    #: but outside the grid belongs to the nearest cell.
    limits: Bounds


class _SortedChunks(NamedTuple):
    """Points sorted by band within each chunk."""

    #: The base-2 logarithm of the number of cells per band.
    band_bits: int
    #: The index of each point's cell, relative to its band.
    cells: NDArray[np.uint16]
    weights: FloatArray
    #: Band k of a chunk starts at `offsets[chunk, k + 1]`, after the points outside the grid.
    offsets: NDArray[np.int32]


def count_cells(xy: FloatArray, weights: FloatArray, grid: CellGrid) -> FloatArray:
    """Return the total weight of the points in each cell. Empty `weights` are all 1."""
    cell_count = int(grid.shape[0] * grid.shape[1])
    thread_count = min(max(len(xy) // _MIN_THREAD_POINTS, 1), get_thread_count())
    if (thread_count - 1) * cell_count <= _MAX_COPIED_CELLS_PER_POINT * len(xy):
        return _count_in_copies(xy, weights, grid, cell_count, thread_count).reshape(grid.shape)
    return _count_by_band(xy, weights, grid, cell_count).reshape(grid.shape)


def _count_in_copies(
    xy: FloatArray, weights: FloatArray, grid: CellGrid, cell_count: int, chunk_count: int
) -> FloatArray:
    def count_chunk(chunk: int) -> FloatArray:
        chunk_counts = np.zeros(cell_count)
        start, stop = len(xy) * chunk // chunk_count, len(xy) * (chunk + 1) // chunk_count
        _count_points(xy, weights, grid, np.empty(_BATCH_SIZE, np.int32), chunk_counts, start, stop)
        return chunk_counts

    def add_copies(start: int, stop: int) -> None:
        for copy in copies:
            counts[start:stop] += copy[start:stop]

    counts, *copies = parallel_map(count_chunk, range(chunk_count))
    if copies:
        parallel_for(add_copies, cell_count, min_chunk_size=200_000 // len(copies))
    return counts


def _count_by_band(
    xy: FloatArray, weights: FloatArray, grid: CellGrid, cell_count: int
) -> FloatArray:
    chunk_count = -(-len(xy) // _CHUNK_POINTS)
    band_bits = min(max(cell_count.bit_length() - _MIN_BAND_COUNT_BITS, 0), _MAX_BAND_BITS)
    band_count = ((cell_count - 1) >> band_bits) + 1
    # The threads zero a dense grid. The empty pages of a sparse one are never touched.
    is_dense = cell_count <= len(xy)
    counts = np.empty(cell_count) if is_dense else np.zeros(cell_count)
    offsets = np.zeros((chunk_count, band_count + 3), np.int32)
    chunks = _SortedChunks(band_bits, np.empty(len(xy), np.uint16), np.empty(len(weights)), offsets)

    def sort_chunks(start: int, stop: int) -> None:
        _sort_by_band(xy, weights, grid, np.empty(_CHUNK_POINTS, np.int32), chunks, start, stop)

    def count_bands(start: int, stop: int) -> None:
        if is_dense:
            counts[start << band_bits : stop << band_bits] = 0
        _count_bands(chunks, counts, start, stop)

    parallel_for(sort_chunks, chunk_count, min_chunk_size=1)
    parallel_for(count_bands, band_count, min_chunk_size=1)
    return counts


@jit_helper
def _locate_cells(xy: FloatArray, grid: CellGrid, start: int, cells: NDArray[np.int32]) -> None:
    """Fill `cells` with the flat cell index of each point from `start` on; -1 if it has none."""
    west, north, cell_width, cell_height, (row_count, column_count), x_period, limits = grid
    min_dx, min_y, max_dx, max_y = limits
    inverse_period = 1 / x_period if x_period else 0.0
    for i in range(len(cells)):
        dx, y = load_scalar(xy, 2 * (start + i)) - west, load_scalar(xy, 2 * (start + i) + 1)
        if x_period:
            dx -= x_period * np.floor((dx - min_dx) * inverse_period)
        column, row = np.floor(dx / cell_width), np.floor((north - y) / cell_height)
        # Unlike `min` and `max`, each of these compiles to one instruction.
        column, row = column if column > 0 else 0.0, row if row > 0 else 0.0
        column = column if column < column_count - 1.0 else column_count - 1.0
        row = row if row < row_count - 1.0 else row_count - 1.0
        is_valid = (min_dx <= dx) & (dx <= max_dx) & (min_y <= y) & (y <= max_y)
        cells[np.uint64(i)] = np.int32(row * column_count + column if is_valid else -1.0)


@jit_kernel
def _count_points(
    xy: FloatArray,
    weights: FloatArray,
    grid: CellGrid,
    buffer: NDArray[np.int32],
    counts: FloatArray,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, _BATCH_SIZE):
        cells = buffer[: stop - first]
        _locate_cells(xy, grid, first, cells)
        for i in range(len(cells)):
            cell = load_scalar(cells, i)
            weight = load_scalar(weights, first + i) if len(weights) else 1.0
            if cell >= 0:
                counts[np.uint32(cell)] += weight


@jit_kernel
def _sort_by_band(
    xy: FloatArray,
    weights: FloatArray,
    grid: CellGrid,
    buffer: NDArray[np.int32],
    output: _SortedChunks,
    start: int,
    stop: int,
) -> None:
    band_bits = output.band_bits
    for chunk in range(start, stop):
        cursors, first = output.offsets[chunk], chunk * _CHUNK_POINTS
        cells = buffer[: len(xy) - first]
        _locate_cells(xy, grid, first, cells)
        for cell in cells:
            cursors[np.uint64((cell >> band_bits) + 3)] += 1
        cursors[1] = first
        for k in range(2, len(cursors)):
            cursors[k] += cursors[k - 1]
        for i in range(len(cells)):
            cell = load_scalar(cells, i)
            cursor = np.uint64((cell >> band_bits) + 2)
            index = np.uint32(cursors[cursor])
            cursors[cursor] += 1
            output.cells[index] = cell & ((1 << band_bits) - 1)
            if len(weights):
                output.weights[index] = load_scalar(weights, first + i)


@jit_kernel
def _count_bands(chunks: _SortedChunks, counts: FloatArray, start: int, stop: int) -> None:
    band_bits, cells, weights, offsets = chunks
    for band in range(start, stop):
        band_counts = counts[band << band_bits :]
        for limits in offsets:
            for i in range(np.uint64(limits[band + 1]), np.uint64(limits[band + 2])):
                band_counts[cells[i]] += weights[i] if len(weights) else 1.0
