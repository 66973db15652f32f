"""The number and weight of the points in polygons, in near-linear time however long the edges are.

The sum inside an oriented polygon is a signed sum, over its edges, of the points below each edge.
With the points in lexicographic order, an edge spans one range of them, which is split into the
aligned *blocks* of a segment tree. The edges that span a block are arranged in *chains* that do
not cross, so that a binary search finds all the edges above a point. The ends of a range are tested
point by point. All sums are of integers, so nothing is lost to cancellation.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.planar.predicates import compute_orientation, get_point
from geodense._numba.simd import load_scalar
from geodense._numba.sorting import sort_with_order
from geodense.typing import FloatArray, IntArray

#: The base-2 logarithms of the points in the smallest block, and of the ratio between levels.
_LEAF_BITS, _FANOUT_BITS = 7, 2
#: It must divide the size of the smallest block.
_BATCH_SIZE = 32
#: A bound on the error of an edge's interpolated y, relative to the largest |y| of its ends.
_INTERPOLATION_ERROR = 1e-14


class EdgeSums(NamedTuple):
    #: For each edge, the sum of the values of the points strictly below it.
    sums: IntArray
    #: Rows of a point and an edge that contains it.
    incidences: IntArray


class _Problem(NamedTuple):
    xy: FloatArray
    values: IntArray
    #: Contiguous copies of the y of `xy`, and of each column of `values`.
    y: FloatArray
    columns: IntArray
    #: Edge k runs from vertex 2k to the lexicographically larger vertex 2k + 1.
    vertices: FloatArray
    sums: IntArray
    #: The number of incidences is counted in the last row, even beyond the capacity.
    incidences: IntArray


class _Chain(NamedTuple):
    #: Edges from south to north, and their y at both ends of the block.
    edges: IntArray
    heights: FloatArray
    #: Row k is the sum of the values of the points that are below edges k and up.
    sums: IntArray
    #: For a batch of points, the state of the binary search, and the relative x in the block.
    search_indices: IntArray
    search_fractions: FloatArray


def sum_below_edges(xy: FloatArray, values: IntArray, edges: FloatArray) -> EdgeSums:
    """Sum the rows of `values` below each of `edges`, within its lexicographic range.

    `xy` is finite, unique and lexicographically sorted. `edges` has shape (m, 2, 2), with the
    lexicographically smaller end first.
    """
    vertices, ranges = edges.reshape(-1, 2), np.empty((len(edges), 2), np.int64)
    _find_ranges(xy, vertices, ranges.reshape(-1))
    y, columns = xy[:, 1].copy(), np.ascontiguousarray(values.T)
    capacity = len(xy) + 2 * len(edges)
    while True:
        sums = np.zeros((len(edges), values.shape[1]), np.int64)
        incidences = np.empty((capacity + 1, 2), np.int64)
        incidences[-1] = 0
        _sum_ranges(_Problem(xy, values, y, columns, vertices, sums, incidences), *ranges.T)
        if incidences[-1, 0] <= capacity:
            return EdgeSums(sums, incidences[: incidences[-1, 0]])
        capacity = incidences[-1, 0]


def find_top_edges(xy: FloatArray, edges: FloatArray, offsets: IntArray) -> IntArray:
    """Return, for each range of `offsets`, an edge that bounds the sector north of its point.

    The rows of `xy` in a range are one point, which is on each of the corresponding `edges`.
    """
    top_edges = np.empty(len(offsets) - 1, np.int64)
    _select_top_edges(xy, edges.reshape(-1, 2), offsets, top_edges)
    return top_edges


@jit_kernel
def _select_top_edges(
    xy: FloatArray, vertices: FloatArray, offsets: IntArray, top_edges: IntArray
) -> None:
    for k in range(len(top_edges)):
        top = offsets[k]
        # Compare the ends on one side of the point: the west, unless the first edge starts at it.
        side = int(get_point(vertices, 2 * top) == get_point(xy, top))
        for edge in range(top + 1, offsets[k + 1]):
            west, east = get_point(vertices, 2 * top), get_point(vertices, 2 * top + 1)
            if compute_orientation(west, east, get_point(vertices, 2 * edge + side)) > 0:
                top = edge
        top_edges[k] = top


def _sum_ranges(problem: _Problem, starts: IntArray, stops: IntArray) -> None:
    edges = np.flatnonzero(starts < stops)
    starts, stops = starts[edges], stops[edges]
    # A vertical edge has no y at a given x, and all the points in its range are on it.
    is_vertical = problem.vertices[2 * edges, 0] == problem.vertices[2 * edges + 1, 0]
    inner_starts, inner_stops = _align_ranges(
        starts, np.where(is_vertical, starts, stops), _LEAF_BITS
    )
    _sum_directly(problem, edges, starts, inner_starts)
    _sum_directly(problem, edges, inner_stops, stops)
    block_bits = _LEAF_BITS
    while (is_open := inner_starts < inner_stops).any():
        edges, starts, stops = edges[is_open], inner_starts[is_open], inner_stops[is_open]
        inner_starts, inner_stops = _align_ranges(starts, stops, block_bits + _FANOUT_BITS)
        firsts = np.append(starts, inner_stops) >> block_bits
        counts = (np.append(inner_starts, stops) >> block_bits) - firsts
        blocks = np.arange(counts.sum()) + np.repeat(firsts - np.cumsum(counts) + counts, counts)
        _sum_level(problem, np.repeat(np.tile(edges, 2), counts), blocks, block_bits)
        block_bits += _FANOUT_BITS


def _align_ranges(starts: IntArray, stops: IntArray, bits: int) -> tuple[IntArray, IntArray]:
    """Shrink each range to multiples of 2 ** `bits`, or to an empty range within it."""
    inner_starts = np.minimum(-(-starts >> bits) << bits, stops)
    return inner_starts, np.maximum(stops >> bits << bits, inner_starts)


def _sum_level(problem: _Problem, edges: IntArray, blocks: IntArray, block_bits: int) -> None:
    """Add the points of each of `blocks` to the corresponding one of `edges`."""
    heights = np.empty((len(edges), 2))
    _compute_heights(problem, edges, blocks, block_bits, heights)
    order = np.argsort(heights[:, 0] + heights[:, 1])
    blocks = blocks[order]
    order = order[sort_with_order(blocks, len(problem.xy).bit_length())]
    offsets = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1))
    size = np.diff(offsets).max(initial=0)
    sums = np.zeros((size + 1, problem.values.shape[1]), np.int64)
    search_state = np.empty(_BATCH_SIZE, np.int64), np.empty(_BATCH_SIZE)
    chain = _Chain(np.empty(size, np.int64), np.empty((size + 1, 2)), sums, *search_state)
    _sum_blocks(
        problem, edges, heights, order, offsets, blocks << block_bits, 1 << block_bits, chain
    )


@jit_kernel
def _find_ranges(xy: FloatArray, vertices: FloatArray, limits: IntArray) -> None:
    """Fill `limits` with the number of points before each vertex, and at it if its index is odd."""
    for first in range(0, len(limits), _BATCH_SIZE):
        batch, count = range(first, min(first + _BATCH_SIZE, len(limits))), len(xy) + 1
        for k in batch:
            limits[np.uint64(k)] = 0
        while count > 1:
            half = count >> 1
            for k in batch:
                x, y = get_point(xy, limits[np.uint64(k)] + half - 1)
                vertex_x, vertex_y = get_point(vertices, k)
                is_south = (y < vertex_y) | ((y == vertex_y) & (k & 1 == 1))
                is_before = (x < vertex_x) | ((x == vertex_x) & is_south)
                limits[np.uint64(k)] += half & -np.int64(is_before)
            count -= half


@jit_kernel
def _sum_directly(problem: _Problem, edges: IntArray, starts: IntArray, stops: IntArray) -> None:
    """Add the points from `starts` to `stops` to each of `edges`."""
    y, values, vertices = problem.y, problem.values, problem.vertices
    for k in range(len(edges)):
        edge, points = edges[k], range(np.uint64(starts[k]), np.uint64(stops[k]))
        y0, y1 = vertices[2 * edge, 1], vertices[2 * edge + 1, 1]
        south, north, near_count = min(y0, y1), max(y0, y1), 0
        # The side of most points follows from y alone, in loops that vectorize.
        for column in range(values.shape[1]):
            total = near_count = 0
            for point in points:
                total += problem.columns[column, point] & -np.int64(y[point] < south)
                near_count += (south <= y[point]) & (y[point] <= north)
            problem.sums[edge, column] += total
        if near_count:
            for point in range(starts[k], stops[k]):
                if (south <= load_scalar(y, point)) & (load_scalar(y, point) <= north):
                    _add_point(problem, edge, point)


@jit_helper
def _add_point(problem: _Problem, edge: int, point: int) -> None:
    """Compare `point` with `edge`, exactly."""
    xy, values, _, _, vertices, sums, incidences = problem
    west, east = get_point(vertices, 2 * edge), get_point(vertices, 2 * edge + 1)
    side = compute_orientation(west, east, get_point(xy, point))
    _add_row(sums, edge, values, point, int(side < 0))
    if side == 0:
        count = incidences[-1, 0]
        if count < len(incidences) - 1:
            incidences[count, 0], incidences[count, 1] = point, edge
        incidences[-1, 0] += 1


@jit_inline
def _add_row(target: IntArray, target_row: int, source: IntArray, row: int, factor: int) -> None:
    target[np.uint64(target_row), 0] += factor * source[np.uint64(row), 0]
    column = np.uint64(1)
    while column < source.shape[1]:
        target[np.uint64(target_row), column] += factor * source[np.uint64(row), column]
        column += np.uint64(1)


@jit_kernel
def _compute_heights(
    problem: _Problem, edges: IntArray, blocks: IntArray, block_bits: int, heights: FloatArray
) -> None:
    """Fill `heights` with the y of each edge at the first and the last point of its block."""
    for k in range(len(edges)):
        x0, y0 = get_point(problem.vertices, 2 * edges[k])
        x1, y1 = get_point(problem.vertices, 2 * edges[k] + 1)
        for side in range(2):
            x = problem.xy[(blocks[k] + side << block_bits) - side, 0]
            heights[k, side] = y0 + (x - x0) / (x1 - x0) * (y1 - y0)


@jit_kernel
def _sum_blocks(
    problem: _Problem,
    edges: IntArray,
    heights: FloatArray,
    order: IntArray,
    offsets: IntArray,
    first_points: IntArray,
    block_size: int,
    chain: _Chain,
) -> None:
    """Process each block, whose edges are a range of `order`, sorted by their middle height."""
    for block in range(len(offsets) - 1):
        start, stop = offsets[block], offsets[block + 1]
        while start < stop:
            # Take the edges that do not cross the last one taken, and keep the others for later.
            size, deferred_stop, magnitude = 0, start, 0.0
            last_west = last_east = -math.inf
            for k in range(start, stop):
                (west, east), edge = get_point(heights, order[k]), edges[order[k]]
                if west >= last_west and east >= last_east:
                    chain.edges[size] = edge
                    chain.heights[size, 0], chain.heights[size, 1] = west, east
                    size, last_west, last_east = size + 1, west, east
                    y0, y1 = problem.vertices[2 * edge, 1], problem.vertices[2 * edge + 1, 1]
                    magnitude = max(magnitude, abs(y0), abs(y1))
                else:
                    order[deferred_stop], deferred_stop = order[k], deferred_stop + 1
            first, tolerance = first_points[start], _INTERPOLATION_ERROR * magnitude
            _sum_chain(problem, chain, size, tolerance, first, first + block_size)
            stop = deferred_stop


@jit_inline
def _sum_chain(
    problem: _Problem, chain: _Chain, size: int, tolerance: float, start: int, stop: int
) -> None:
    """Add the points from `start` to `stop` to the first `size` edges of `chain`."""
    xy, heights = problem.xy, chain.heights
    heights[size, 0] = heights[size, 1] = math.nan  # a sentinel, which no point is near
    west, width = xy[start, 0], xy[stop - 1, 0] - xy[start, 0]
    indices, fractions = chain.search_indices, chain.search_fractions
    for first in range(start, stop, _BATCH_SIZE):
        for i in range(_BATCH_SIZE):
            indices[i] = 0
            fractions[i] = (get_point(xy, first + i)[0] - west) / width if width else 0.0
        # The searches of a batch advance together, which hides the latency of each step.
        count = size + 1
        while count > 1:
            half = count >> 1
            for i in range(_BATCH_SIZE):
                height = _interpolate_height(heights, indices[i] + half - 1, fractions[i])
                indices[i] += half & -np.int64(height + tolerance < get_point(xy, first + i)[1])
            count -= half
        for i in range(_BATCH_SIZE):
            index, point, y = indices[i], first + i, get_point(xy, first + i)[1]
            while _interpolate_height(heights, index, fractions[i]) <= y + tolerance:
                _add_point(problem, chain.edges[index], point)
                index += 1
            _add_row(chain.sums, index, problem.values, point, 1)
    for index in range(size):
        _add_row(problem.sums, chain.edges[index], chain.sums, index, 1)
        _add_row(chain.sums, index + 1, chain.sums, index, 1)
    for index in range(size + 1):
        _add_row(chain.sums, index, chain.sums, index, -1)


@jit_inline
def _interpolate_height(heights: FloatArray, index: int, fraction: float) -> float:
    west, east = get_point(heights, index)
    return west + fraction * (east - west)
