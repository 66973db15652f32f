"""B-spline gridding: spread weighted points onto a lattice.

Sums are accumulated in float64, in a buffer that fits the CPU cache. Each thread has a copy of a
small lattice. A large lattice is processed one cell at a time, after a counting sort by cell.
"""

from itertools import pairwise

import numpy as np

from geodense._numba.grid_kde.cell_sort import (
    CELL_SIZE,
    LEFT,
    PADDED_CELL_SIZE,
    START,
    STOP,
    TOP,
    SortedPoints,
    sort_by_cell,
)
from geodense._numba.grid_kde.operands import WeightedPoints
from geodense._numba.grid_kde.splines import SPLINE_ORDER, LatticeAxis
from geodense._numba.grid_kde.stencils import (
    BATCH_SIZE,
    Accumulator,
    accumulate_batch,
    create_accumulator,
    locate_point,
    stage_point,
)
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.parallel import get_thread_count, parallel_for, parallel_map
from geodense._numba.simd import LANES, load_scalar, splat, store
from geodense.typing import Float32Array, FloatArray, IntArray

_MIN_CHUNK_POINTS = 25_000
_MIN_CHUNK_NODES = 250_000
#: Adding a cell's sums to the lattice costs as much as spreading this many points.
_FLUSH_COST = 256
#: The maximum number of float64 values in the accumulator of one thread.
_MAX_ACCUMULATOR_SIZE = 600_000


def spread_points(points: WeightedPoints, x_axis: LatticeAxis, y_axis: LatticeAxis) -> Float32Array:
    """Return the lattice [y, x] of the `points` whose stencil lies entirely within it."""
    lattice = allocate_aligned_zeros((y_axis.node_count, x_axis.node_count))
    point_count, period = len(points.xy), int(x_axis.period)
    is_periodic = 0 < period <= x_axis.node_count - SPLINE_ORDER
    if is_periodic:  # spread onto one period, and copy it to the others
        x_axis = x_axis._replace(node_count=period + SPLINE_ORDER)
    node_count = y_axis.node_count * x_axis.node_count
    chunk_count = min(max(point_count // _MIN_CHUNK_POINTS, 1), get_thread_count())
    if (
        node_count <= _MAX_ACCUMULATOR_SIZE
        and chunk_count * node_count <= 8 * point_count + PADDED_CELL_SIZE**2
    ):
        _spread_directly(points, x_axis, y_axis, lattice, chunk_count)
    else:
        _spread_by_cell(*sort_by_cell(points, x_axis, y_axis, chunk_count), lattice)
    if is_periodic:
        lattice[:, :SPLINE_ORDER] += lattice[:, period : period + SPLINE_ORDER]
        for start in range(period, lattice.shape[1], period):
            width = min(period, lattice.shape[1] - start)
            lattice[:, start : start + period] = lattice[:, :width]
    return lattice


def _spread_directly(
    points: WeightedPoints,
    x_axis: LatticeAxis,
    y_axis: LatticeAxis,
    lattice: Float32Array,
    chunk_count: int,
) -> None:
    point_count, node_count = len(points.xy), y_axis.node_count * x_axis.node_count
    # A deeper accumulator must fit the cache, and have enough points to amortize its reduction.
    max_size = min(_MAX_ACCUMULATOR_SIZE // 2, point_count // chunk_count)
    depth = SPLINE_ORDER if node_count * SPLINE_ORDER <= max_size else 1

    def accumulate_chunk(chunk: int) -> FloatArray:
        accumulator = create_accumulator(y_axis.node_count, x_axis.node_count, depth)
        start, stop = point_count * chunk // chunk_count, point_count * (chunk + 1) // chunk_count
        _accumulate_points(points, x_axis, y_axis, accumulator, start, stop)
        return accumulator.sums

    def reduce_rows(start: int, stop: int) -> None:
        for sums in chunk_sums:
            _reduce_sums(sums[start:stop], points.weight_scale, lattice[start:stop])

    chunk_sums = parallel_map(accumulate_chunk, range(chunk_count))
    row_size = chunk_count * x_axis.node_count * depth
    parallel_for(reduce_rows, y_axis.node_count, min_chunk_size=_MIN_CHUNK_NODES // row_size + 1)


def _spread_by_cell(points: SortedPoints, cells: IntArray, lattice: Float32Array) -> None:
    cost, thread_count = len(points.positions) + _FLUSH_COST * len(cells), get_thread_count()
    # The pool balances tasks of this cost, at about 4 per thread in each of the four passes below.
    task_cost = max(cost // (16 * thread_count), _MIN_CHUNK_POINTS // 2)
    if thread_count == 1 or cost < 2 * _MIN_CHUNK_POINTS:
        _accumulate_in_order(points, cells, lattice)
        return
    is_dense = cells[:, STOP] - cells[:, START] > task_cost
    _spread_dense_cells(points, cells[is_dense], lattice, 3 * task_cost)
    # Adjacent cells share nodes, so only cells of equal row and column parity run concurrently.
    parities = cells[:, TOP:] // CELL_SIZE % 2 @ [2, 1]
    for parity in range(4):
        _spread_cells(points, cells[(parities == parity) & ~is_dense], lattice, task_cost)


def _spread_dense_cells(
    points: SortedPoints, cells: IntArray, lattice: Float32Array, part_size: int
) -> None:
    """Split `cells` into parts of `part_size` points, each of which is summed in its own tile."""
    parts = [
        (first, min(first + part_size, stop), top, left)
        for start, stop, top, left in cells.tolist()
        for first in range(start, stop, part_size)
    ]
    parts.sort(key=lambda part: part[START] - part[STOP])  # longest first

    def spread_part(part: tuple[int, int, int, int]) -> Float32Array:
        tile = np.zeros((PADDED_CELL_SIZE, PADDED_CELL_SIZE), np.float32)
        _accumulate_in_order(points, np.array([[part[START], part[STOP], 0, 0]]), tile)
        return tile

    for (_, _, top, left), tile in zip(parts, parallel_map(spread_part, parts), strict=True):
        target = lattice[top : top + PADDED_CELL_SIZE, left : left + PADDED_CELL_SIZE]
        target += tile[: len(target), : target.shape[1]]


def _spread_cells(
    points: SortedPoints, cells: IntArray, lattice: Float32Array, task_cost: int
) -> None:
    """Add `cells`, which must not share nodes, to `lattice`."""
    task_indices = np.cumsum(cells[:, STOP] - cells[:, START] + _FLUSH_COST) // task_cost
    limits = np.flatnonzero(np.diff(task_indices, prepend=-1, append=-1)).tolist()
    tasks = [cells[start:stop] for start, stop in pairwise(limits)]
    parallel_map(lambda task: _accumulate_in_order(points, task, lattice), tasks)


def _accumulate_in_order(points: SortedPoints, cells: IntArray, lattice: Float32Array) -> None:
    accumulator = create_accumulator(PADDED_CELL_SIZE, PADDED_CELL_SIZE)
    _accumulate_cells(points, cells, accumulator, lattice)


@jit_kernel
def _accumulate_points(
    points: WeightedPoints,
    x_axis: LatticeAxis,
    y_axis: LatticeAxis,
    accumulator: Accumulator,
    start: int,
    stop: int,
) -> None:
    for batch_start in range(start, stop, BATCH_SIZE):
        count = min(BATCH_SIZE, stop - batch_start)
        for i in range(count):
            u, v, is_valid = locate_point(points, x_axis, y_axis, batch_start + i)
            weight = load_scalar(points.weights, batch_start + i) if len(points.weights) else 1.0
            stage_point(accumulator, i, u, v, weight, is_valid)
        accumulate_batch(accumulator, count)


@jit_kernel
def _reduce_sums(sums: FloatArray, weight_scale: float, lattice: Float32Array) -> None:
    """Add `sums[row, column, k]` × `weight_scale` to `lattice[row, column + k]`."""
    row_count, column_count, depth = sums.shape
    for row in range(row_count):
        for k in range(depth):
            target, start = lattice[row, k:], row * column_count * depth + k
            for column in range(np.uint64(column_count - k)):
                target[column] += (
                    max(load_scalar(sums, start + np.int64(column) * depth), 0.0) * weight_scale
                )


@jit_kernel
def _accumulate_cells(
    points: SortedPoints, cells: IntArray, accumulator: Accumulator, lattice: Float32Array
) -> None:
    positions, weights = points
    for cell in range(len(cells)):
        for batch_start in range(cells[cell, START], cells[cell, STOP], BATCH_SIZE):
            count = min(BATCH_SIZE, cells[cell, STOP] - batch_start)
            for i in range(count):
                u = load_scalar(positions, 2 * (batch_start + i))
                v = load_scalar(positions, 2 * (batch_start + i) + 1)
                weight = load_scalar(weights, batch_start + i) if len(weights) else 1.0
                stage_point(accumulator, i, u, v, weight, True)
            accumulate_batch(accumulator, count)
        _flush_cell(accumulator.sums, cells[cell, TOP], cells[cell, LEFT], lattice)


@jit_inline
def _flush_cell(sums: FloatArray, top: int, left: int, lattice: Float32Array) -> None:
    """Add `sums` to `lattice` at row `top` and column `left`, and reset `sums` to zero."""
    width = min(PADDED_CELL_SIZE, lattice.shape[1] - left)
    for row in range(min(PADDED_CELL_SIZE, len(lattice) - top)):
        target = lattice[top + row, left:]
        for column in range(width):
            target[np.uint64(column)] += max(
                load_scalar(sums, row * PADDED_CELL_SIZE + column), 0.0
            )
    for index in range(0, PADDED_CELL_SIZE**2, LANES):
        store(sums, index, splat(0.0))
