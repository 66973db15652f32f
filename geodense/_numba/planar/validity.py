"""A test for valid polygons in O(n log n) time, by the plane sweep of Shamos and Hoey (1976).

The sweep visits the vertices in lexicographic order. The edges that it currently crosses are kept
in a treap, from south to north. Edge k starts at vertex k.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.planar.predicates import Point, compute_orientation, get_point
from geodense._numba.planar.random_bits import hash_index
from geodense.typing import FloatArray, IntArray

_NONE = -1


class _Sweep(NamedTuple):
    #: The vertices, in lexicographic order.
    xy: FloatArray
    successors: IntArray
    predecessors: IntArray
    #: The southern and the northern child of each edge, at 2k and 2k + 1; then two roots.
    links: IntArray


def are_rings_disjoint_and_nested(xy: FloatArray, successors: IntArray) -> bool:
    """Return whether rings neither cross nor touch, and enclose no point more than once.

    `successors` is the index of each vertex's next one. Shells must be counterclockwise, and holes
    clockwise.
    """
    order = np.lexsort(xy.T[::-1])
    ranks, predecessors = np.empty((2, len(xy)), np.int64)
    ranks[order] = np.arange(len(xy))
    successors = ranks[successors[order]]
    predecessors[successors] = np.arange(len(xy))
    links = np.full(2 * len(xy) + 2, _NONE)
    return _sweep_vertices(_Sweep(xy.take(order, axis=0), successors, predecessors, links))


@jit_kernel
def _sweep_vertices(sweep: _Sweep) -> bool:
    xy, successors, predecessors, links = sweep
    root = links[-1]
    for vertex in range(len(xy)):
        if vertex and get_point(xy, vertex) == get_point(xy, vertex - 1):
            return False
        before, after = predecessors[vertex], successors[vertex]
        # Split off the edges south and north of the vertex. Those in between must end at it.
        south_root, root, south, _ = _split_treap(sweep, root, vertex, 1.0)
        root, north_root, _, north = _split_treap(sweep, root, vertex, 0.0)
        if not _has_size(links, root, (before < vertex) + (after < vertex)):
            return False
        lower, upper = (vertex, before) if after > vertex else (before, vertex)
        if before < vertex and after < vertex:
            if _do_edges_cross(sweep, south, north):
                return False
            root = _merge_treaps(links, south_root, north_root)
            continue
        if before < vertex or after < vertex:
            upper = lower
        else:
            side = compute_orientation(
                get_point(xy, vertex), get_point(xy, after), get_point(xy, before)
            )
            lower, upper = (lower, upper) if side > 0 else (upper, lower)
            # The interior is north of an eastward edge, so directions must alternate.
            is_inside = south != _NONE and successors[south] > south
            if side == 0 or is_inside == (side > 0):
                return False
        if _do_edges_cross(sweep, south, lower) or _do_edges_cross(sweep, upper, north):
            return False
        links[2 * lower] = links[2 * lower + 1] = links[2 * upper] = links[2 * upper + 1] = _NONE
        root = _merge_treaps(links, lower, upper) if lower != upper else lower
        root = _merge_treaps(links, _merge_treaps(links, south_root, root), north_root)
    return True


@jit_inline
def _get_endpoints(sweep: _Sweep, edge: int) -> tuple[Point, Point]:
    """Return the western and the eastern end of `edge`."""
    end = sweep.successors[edge]
    return get_point(sweep.xy, min(edge, end)), get_point(sweep.xy, max(edge, end))


@jit_helper
def _do_edges_cross(sweep: _Sweep, first: int, second: int) -> bool:
    """Return whether two edges cross at a point that is a vertex of neither."""
    if first == _NONE or second == _NONE:
        return False
    for line, segment in (first, second), (second, first):
        (a, b), (c, d) = _get_endpoints(sweep, line), _get_endpoints(sweep, segment)
        if np.sign(compute_orientation(a, b, c)) * np.sign(compute_orientation(a, b, d)) >= 0:
            return False
    return True


@jit_helper
def _split_treap(
    sweep: _Sweep, root: int, vertex: int, min_side: float
) -> tuple[int, int, int, int]:
    """Split off the edges that have `vertex` to their north or, if `min_side` is 0, on them.

    Return the roots of that part and of the rest, then the two edges that adjoin the split.
    """
    links, location = sweep.links, get_point(sweep.xy, vertex)
    south_link, north_link, south, north = len(links) - 2, len(links) - 1, _NONE, _NONE
    while root != _NONE:
        west, east = _get_endpoints(sweep, root)
        if np.sign(compute_orientation(west, east, location)) >= min_side:
            links[south_link], south_link, south = root, 2 * root + 1, root
            root = links[south_link]
        else:
            links[north_link], north_link, north = root, 2 * root, root
            root = links[north_link]
    links[south_link] = links[north_link] = _NONE
    return links[-2], links[-1], south, north


@jit_helper
def _merge_treaps(links: IntArray, south: int, north: int) -> int:
    link = len(links) - 1
    while south != _NONE and north != _NONE:
        if hash_index(south) > hash_index(north):
            links[link], link = south, 2 * south + 1
            south = links[link]
        else:
            links[link], link = north, 2 * north
            north = links[link]
    links[link] = max(south, north)
    return int(links[-1])


@jit_inline
def _has_size(links: IntArray, root: int, size: int) -> bool:
    """Return whether the treap at `root` has `size` edges, which is at most 2."""
    for _ in range(size):
        if root == _NONE or min(links[2 * root], links[2 * root + 1]) != _NONE:
            return False
        root = max(links[2 * root], links[2 * root + 1])
    return root == _NONE
