"""Marching squares that yields valid polygons, with their holes, in near-linear time.

Values are sampled at *nodes*. A node is *inside* if its value is at or above the level, and
*missing* if it is NaN or beyond the grid. The boundary between an inside node and another node is
interpolated linearly, or follows the pixel edge if that node is missing. Interpolated vertices keep
a margin from the nodes, so rings never cross.

A *transition* is the start or the stop of a run of inside nodes in a row. Every ring has one. In
row-major order, a ring that is first met at the start of a run is a shell, and one that is first
met at its stop is a hole in the polygon of that run (Suzuki and Abe, 1985).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.parallel import parallel_map
from geodense.typing import BoolArray, FloatArray, IntArray

_BLOCK_NODES = 500_000
#: Infinite values are clipped to this, so that they can be interpolated.
_MAX_MAGNITUDE = 1e300


class NodeGrid(NamedTuple):
    """Nodes at the centers of a range of pixel columns, and on the two borders of that range."""

    #: The whole raster. Node column 1 is its column `first_column`.
    values: NDArray[Any]
    first_column: int
    #: The values (rows, 2) of the first and the last node column.
    border_values: FloatArray
    #: The coordinates of the nodes; x increases and y decreases.
    x: FloatArray
    y: FloatArray
    #: The coordinates of the pixel edges: edge k is between nodes k − 1 and k.
    x_edges: FloatArray
    y_edges: FloatArray
    level: float
    #: The minimum distance from an interpolated vertex to a node.
    margin: float
    #: If false, every node that is not inside is treated as missing.
    is_interpolated: bool


class Transitions(NamedTuple):
    """The start and the exclusive stop of each run, in row-major order."""

    rows: IntArray
    columns: IntArray
    #: The index of each row's first transition.
    row_offsets: IntArray
    #: The index of each transition's polygon.
    labels: IntArray


class Rings(NamedTuple):
    """Closed rings, sorted by polygon. A counterclockwise shell precedes its holes."""

    xy: FloatArray
    offsets: IntArray
    #: The index of each ring's polygon.
    labels: IntArray


def trace_rings(nodes: NodeGrid) -> tuple[Rings, Transitions]:
    """Return the boundary of the inside nodes, and their runs."""
    transitions = _find_transitions(nodes)
    size = len(transitions.rows)
    # The first pass labels the transitions and counts the vertices, and the second writes them.
    rings = Rings(np.empty((0, 2)), np.zeros(size + 1, np.int64), np.empty(size, np.int64))
    count = _trace_in_order(nodes, transitions, np.arange(size), np.zeros(size, bool), rings)
    # Splitting a ring where it touches itself adds a closing vertex.
    rings = rings._replace(xy=np.empty((rings.offsets[count] + size, 2)))
    order = np.argsort(transitions.labels, kind="stable")
    count = _trace_in_order(nodes, transitions, order, np.zeros(size, bool), rings)
    offsets = rings.offsets[: count + 1]
    return Rings(rings.xy[: offsets[-1]], offsets, rings.labels[:count]), transitions


def _find_transitions(nodes: NodeGrid) -> Transitions:
    row_count, column_count = len(nodes.y), len(nodes.x)
    pixels = nodes.values[:, nodes.first_column : nodes.first_column + column_count - 2]
    # Comparing in the precision of the values avoids converting them.
    with np.errstate(over="ignore"):
        threshold = pixels.dtype.type(nodes.level)
    if float(threshold) < nodes.level:
        threshold = np.nextafter(threshold, np.inf)
    block_height = _BLOCK_NODES // column_count + 1

    def scan_block(top: int) -> IntArray:
        rows = slice(top, top + block_height)
        is_inside = np.zeros((len(pixels[rows]), column_count + 2), bool)
        np.greater_equal(pixels[rows], threshold, out=is_inside[:, 2:-2])
        is_inside[:, [1, -2]] = nodes.border_values[rows] >= nodes.level
        return np.flatnonzero(is_inside[:, 1:] != is_inside[:, :-1]) + top * (column_count + 1)

    indices = np.concatenate(parallel_map(scan_block, range(0, row_count, block_height)))
    rows, columns = np.divmod(indices, column_count + 1)
    row_offsets = np.searchsorted(rows, np.arange(row_count + 1))
    return Transitions(rows, columns, row_offsets, np.full(len(rows), -1))


@jit_kernel
def _trace_in_order(
    nodes: NodeGrid, transitions: Transitions, order: IntArray, is_visited: BoolArray, rings: Rings
) -> int:
    """Trace the ring of each transition in `order` once, and return the number of rings."""
    labels, ring_count, polygon_count = transitions.labels, 0, 0
    for first in order:
        if is_visited[first]:
            continue
        if labels[first] < 0:
            labels[first] = labels[first - 1] if first & 1 else polygon_count
            polygon_count += 1 - (first & 1)
        rings.labels[ring_count] = labels[first]
        start = rings.offsets[ring_count]
        ring_count += 1
        rings.offsets[ring_count] = _trace_ring(
            nodes, transitions, first, is_visited, rings.xy, start
        )
    return ring_count


@jit_helper
def _trace_ring(
    nodes: NodeGrid,
    transitions: Transitions,
    first: int,
    is_visited: BoolArray,
    xy: FloatArray,
    start: int,
) -> int:
    """Write the ring of transition `first` to `xy[start:]`, if not empty, and return its stop.

    The boundary is between the inside node at `row`, `column` and its neighbor in the direction
    `row_step`, `column_step`. Each iteration crosses the square to the left of that direction.
    """
    level, label, stop = nodes.level, transitions.labels[first], start
    row, column = transitions.rows[first], transitions.columns[first] - (first & 1)
    row_step, column_step = 0, 2 * (first & 1) - 1
    inner, outer = _get_value(nodes, row, column), _get_value(nodes, row, column + column_step)
    x, y = _locate_crossing(nodes, row, column, row_step, column_step, inner, outer)
    while True:
        next_row, next_column = row - column_step, column + row_step
        next_inner = _get_value(nodes, next_row, next_column)
        next_outer = _get_value(nodes, next_row + row_step, next_column + column_step)
        corner_x = nodes.x_edges[max(column, next_column + column_step)]
        corner_y = nodes.y_edges[max(row, next_row + row_step)]
        is_concave, is_touching = next_outer >= level, False
        if is_concave and not next_inner >= level:  # a saddle
            total = inner + outer + next_inner + next_outer
            is_concave, is_touching = total >= 4 * level, np.isnan(total)
            # With one missing node, the diagonal is inside the triangle of the others. It clears
            # the missing pixel only if it passes through the corner, which it may not at a border.
            is_interior = 1 < max(column, next_column + column_step) < len(nodes.x) - 1
            if is_interior and np.isnan(outer) != np.isnan(next_inner):
                is_concave, is_touching = True, False
            elif is_touching and len(xy):
                # A ring must not touch itself, so it connects two corners of one polygon.
                run = _find_run(transitions, next_row + row_step, next_column + column_step)
                is_concave = transitions.labels[run] == label
        was_edge, was_in_row, is_straight = np.isnan(outer), row_step == 0, False
        if is_concave:
            row, column = next_row + row_step, next_column + column_step
            row_step, column_step, inner, outer = column_step, -row_step, next_outer, outer
        elif next_inner >= level:
            row, column, inner, outer = next_row, next_column, next_inner, next_outer
            is_straight = True
        else:
            row_step, column_step, outer = -column_step, row_step, next_inner
        last_x, last_y, is_edge = x, y, np.isnan(outer)
        x, y = _locate_crossing(nodes, row, column, row_step, column_step, inner, outer)
        if (was_edge or is_edge) and not (is_straight or is_touching):
            corner_x, corner_y = (last_x, y) if was_in_row else (x, last_y)
        if is_touching or (was_edge != is_edge if is_straight else was_edge or is_edge):
            stop = _append_vertex(xy, start, stop, corner_x, corner_y)
        if not is_edge:  # a crossing on a pixel edge is collinear with its neighbors
            stop = _append_vertex(xy, start, stop, x, y)
        if row_step == 0:
            index = _find_run(transitions, row, column) + (column_step > 0)
            is_visited[index], transitions.labels[index] = True, label
            if index == first:
                break
    return _append_vertex(xy, start, stop, xy[start, 0], xy[start, 1]) if len(xy) else stop + 1


@jit_inline
def _get_value(nodes: NodeGrid, row: int, column: int) -> float:
    """Return the value of a node, or NaN if it is missing."""
    if np.uint64(row) >= np.uint64(len(nodes.y)) or np.uint64(column) >= np.uint64(len(nodes.x)):
        return np.nan
    if column == 0 or column == len(nodes.x) - 1:
        value = nodes.border_values[row, min(column, 1)]
    else:
        value = np.float64(nodes.values[row, nodes.first_column + column - 1])
    if np.isnan(value) or not (nodes.is_interpolated or value >= nodes.level):
        return np.nan
    limit = max(_MAX_MAGNITUDE, nodes.level)
    return float(min(max(value, -limit), limit))


@jit_inline
def _locate_crossing(
    nodes: NodeGrid,
    row: int,
    column: int,
    row_step: int,
    column_step: int,
    inner: float,
    outer: float,
) -> tuple[float, float]:
    """Return the boundary point between a node of value `inner` and a neighbor of value `outer`."""
    centers, edges = (nodes.y, nodes.y_edges) if row_step else (nodes.x, nodes.x_edges)
    index, step = row if row_step else column, row_step + column_step
    position = edges[index + (step > 0)]
    if not np.isnan(outer):
        near, far = centers[index], centers[index + step]
        position = near + (inner - nodes.level) / (inner - outer) * (far - near)
        position = min(max(position, min(near, far) + nodes.margin), max(near, far) - nodes.margin)
    return (nodes.x[column], position) if row_step else (position, nodes.y[row])


@jit_helper
def _find_run(transitions: Transitions, row: int, column: int) -> int:
    """Return the transition that starts the run of the inside node at `row`, `column`."""
    low = transitions.row_offsets[row]
    count = (transitions.row_offsets[row + 1] - low) >> 1
    while count > 1:
        half = count >> 1
        low += 2 * half * (transitions.columns[np.uint64(low + 2 * half)] <= column)
        count -= half
    return int(low)


@jit_inline
def _append_vertex(xy: FloatArray, start: int, stop: int, x: float, y: float) -> int:
    """Append a vertex to the ring `xy[start:stop]` unless it repeats the last; return the stop."""
    if len(xy):
        if stop > start and xy[stop - 1, 0] == x and xy[stop - 1, 1] == y:
            return stop
        xy[stop, 0], xy[stop, 1] = x, y
    return stop + 1
