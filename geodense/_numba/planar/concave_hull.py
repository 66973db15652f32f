"""The concave hull of points, by erosion of their Delaunay triangulation (Duckham et al., 2008).

The longest boundary edge is removed with its triangle, unless that would make the boundary touch
itself, until all are shorter than a limit. GEOS defines the same hull, but its triangulation takes
quadratic time on curves and lattices.
"""

import math

import numpy as np

from geodense._numba.jit import jit_helper, jit_kernel
from geodense._numba.optics.heap import ABSENT, ENTRY_DTYPE, Heap, decrease_key, pop_root
from geodense._numba.planar.delaunay import GHOST, Triangulation, get_next_edge, triangulate_points
from geodense._numba.planar.predicates import get_point
from geodense.typing import FloatArray, IntArray

#: The successor of a point that is not on the boundary.
_INTERIOR = -1


def compute_concave_ring(xy: FloatArray, x_scale: float, ratio: float) -> IntArray:
    """Return the indices of the hull's vertices, counterclockwise; none if `xy` is collinear.

    The length limit is `ratio` of the way from the shortest to the longest Delaunay edge, with x
    multiplied by `x_scale`.
    """
    mesh, order = triangulate_points(xy, x_scale)
    heap = Heap(np.empty(len(xy), ENTRY_DTYPE), np.full(len(mesh.origins), ABSENT, np.int32))
    successors, ring = np.full((2, len(xy)), _INTERIOR)
    size = _erode_boundary(mesh, ratio, heap, successors, ring) if len(mesh.origins) else 0
    return order[ring[:size]]


@jit_kernel
def _erode_boundary(
    mesh: Triangulation, ratio: float, heap: Heap, successors: IntArray, ring: IntArray
) -> int:
    """Write the vertices of the eroded boundary to `ring`, and return their number."""
    _, _, origins, twins = mesh
    min_length, max_length, heap_size, first = math.inf, 0.0, 0, 0
    for edge in range(len(origins)):
        start, end = origins[edge], origins[get_next_edge(edge)]
        if start == GHOST or end == GHOST:
            continue
        length = _compute_length(mesh, edge)
        min_length, max_length = min(min_length, length), max(max_length, length)
        if origins[get_next_edge(get_next_edge(edge))] == GHOST:
            successors[end], first = start, end
            heap_size = _push_edge(mesh, heap, heap_size, twins[edge])
    limit = min_length + ratio * (max_length - min_length) if ratio else 0.0
    while heap_size and -heap.entries[0].key >= limit:
        edge = heap.entries[0].item
        heap_size = pop_root(heap, heap_size)
        to_apex = get_next_edge(edge)
        from_apex = get_next_edge(to_apex)
        apex = origins[from_apex]
        if successors[apex] == _INTERIOR:
            successors[origins[edge]], successors[apex] = apex, origins[to_apex]
            heap_size = _push_edge(mesh, heap, heap_size, twins[to_apex])
            heap_size = _push_edge(mesh, heap, heap_size, twins[from_apex])
    vertex, size = first, 0
    while vertex != first or not size:
        ring[size], vertex, size = vertex, successors[vertex], size + 1
    return size


@jit_helper
def _push_edge(mesh: Triangulation, heap: Heap, heap_size: int, edge: int) -> int:
    return decrease_key(heap, heap_size, edge, -_compute_length(mesh, edge), edge)


@jit_helper
def _compute_length(mesh: Triangulation, edge: int) -> float:
    start = get_point(mesh.xy, mesh.origins[edge])
    end = get_point(mesh.xy, mesh.origins[get_next_edge(edge)])
    return math.sqrt(((end[0] - start[0]) * mesh.x_scale) ** 2 + (end[1] - start[1]) ** 2)
