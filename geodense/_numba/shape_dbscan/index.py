"""A bounding volume hierarchy over shapes: the k-d tree, with its boxes refitted to polylines.

Each path of a shape (a ring, a line or a point) is cut into polylines of a few segments, so that
two large shapes are compared only where they are close.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import Record, RecordArray
from geodense._numba.kdtree.tree import build_tree
from geodense._numba.parallel import parallel_for
from geodense._numba.shape_dbscan.distance import (
    Vector3,
    compute_box_rdist,
    compute_maximum,
    compute_minimum,
    get_vector,
)
from geodense.typing import BoolArray, FloatArray, IntArray

_MAX_POLYLINE_SEGMENTS = 8
MIN_CHUNK_SIZE = 500


class ShapeIndex(NamedTuple):
    #: Cartesian coordinates (n, 3), path by path and shape by shape. On the plane, z is 0.
    vertices: FloatArray
    is_spherical: bool
    #: For each polyline, in tree order: its first and last vertex, its shape, and the minimum
    #: and maximum corners of its bounding box (n, 6).
    first_vertices: IntArray
    last_vertices: IntArray
    shapes: IntArray
    boxes: FloatArray
    #: Shape k has the polylines `shape_polylines[shape_offsets[k] : shape_offsets[k + 1]]`.
    shape_offsets: IntArray
    shape_polylines: IntArray
    #: The root node of each shape's group.
    roots: IntArray
    #: The shapes in tree order, in which consecutive queries share cache lines.
    query_order: IntArray
    nodes: RecordArray
    #: The shape of each node whose polylines all belong to one; otherwise −1.
    node_shapes: IntArray
    depth: int


def build_shape_index(
    vertices: FloatArray,
    path_offsets: IntArray,
    path_shapes: IntArray,
    groups: IntArray | None,
    is_spherical: bool,
) -> ShapeIndex:
    """Index one or more shapes. Path k, of shape `path_shapes[k]`, starts at `path_offsets[k]`."""
    counts = np.maximum(-((1 - np.diff(path_offsets)) // _MAX_POLYLINE_SEGMENTS), 1)
    paths = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(paths)) - (np.cumsum(counts) - counts)[paths]
    first_vertices = path_offsets[paths] + ranks * _MAX_POLYLINE_SEGMENTS
    last_vertices = np.minimum(first_vertices + _MAX_POLYLINE_SEGMENTS, path_offsets[paths + 1] - 1)
    shapes = path_shapes[paths]
    shape_offsets = np.append(0, np.cumsum(np.bincount(shapes)))

    roots = np.zeros(len(shape_offsets) - 1, np.int64)
    if groups is not None:
        roots = np.unique(groups, return_inverse=True)[1]
    keys = vertices.take(first_vertices, axis=0).T[: 2 + is_spherical]
    tree, shape_polylines = build_tree(
        np.ascontiguousarray(keys),
        None if groups is None else roots[shapes],
        merge_duplicates=False,
    )
    order = np.empty(len(paths), np.int64)
    order[shape_polylines] = np.arange(len(paths))
    first_vertices, last_vertices, shapes = (
        first_vertices[order],
        last_vertices[order],
        shapes[order],
    )
    index = ShapeIndex(
        vertices,
        is_spherical,
        first_vertices,
        last_vertices,
        shapes,
        compute_boxes(vertices, first_vertices, last_vertices),
        shape_offsets,
        shape_polylines,
        roots,
        shapes[order == shape_offsets[shapes]],
        tree.nodes,
        np.empty(len(tree.nodes), np.int64),
        tree.depth,
    )
    _refit_nodes(index)
    return index


def compute_boxes(
    vertices: FloatArray, first_vertices: IntArray, last_vertices: IntArray
) -> FloatArray:
    """Return the minimum and maximum corners (n, 6) of inclusive ranges of `vertices`."""
    boxes = np.empty((len(first_vertices), 6))
    parallel_for(
        _fill_boxes,
        len(boxes),
        vertices,
        first_vertices,
        last_vertices,
        boxes,
        min_chunk_size=10_000,
    )
    return boxes


def find_containment_candidates(
    index: ShapeIndex, shape_boxes: FloatArray, is_polygon: BoolArray, eps: float
) -> tuple[IntArray, IntArray]:
    """Return the polygons that may contain a polyline beyond `eps`, and those polylines."""
    is_container, is_contained = np.zeros(len(is_polygon), bool), np.zeros(len(index.shapes), bool)

    def mark_chunk(start: int, stop: int) -> None:
        stack = np.empty(index.depth + 2, np.int64)
        _mark_candidates(
            index, shape_boxes, is_polygon, eps, is_container, is_contained, stack, start, stop
        )

    parallel_for(mark_chunk, len(is_polygon), min_chunk_size=MIN_CHUNK_SIZE)
    return np.flatnonzero(is_container), np.flatnonzero(is_contained)


@jit_inline
def compute_node_rdist(node: Record, low: Vector3, high: Vector3) -> float:
    return compute_box_rdist(low, high, (node.x0, node.y0, node.z0), (node.x1, node.y1, node.z1))


@jit_kernel
def _fill_boxes(
    vertices: FloatArray,
    first_vertices: IntArray,
    last_vertices: IntArray,
    boxes: FloatArray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        low = high = get_vector(vertices, first_vertices[i])
        for vertex in range(first_vertices[i] + 1, last_vertices[i] + 1):
            point = get_vector(vertices, vertex)
            low, high = compute_minimum(low, point), compute_maximum(high, point)
        for axis in range(3):
            boxes[i, axis], boxes[i, axis + 3] = low[axis], high[axis]


@jit_kernel
def _refit_nodes(index: ShapeIndex) -> None:
    """Extend each node's box to its polylines, children first, and fill `index.node_shapes`."""
    for node_index in range(len(index.nodes) - 1, -1, -1):
        node = index.nodes[node_index]
        low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
        shape = index.shapes[node.start]
        if node.child:
            for child_index in range(node.child, node.child + 2):
                child = index.nodes[child_index]
                low = compute_minimum(low, (child.x0, child.y0, child.z0))
                high = compute_maximum(high, (child.x1, child.y1, child.z1))
                shape = shape if index.node_shapes[child_index] == shape else -1
        else:
            for polyline in range(node.start, node.stop):
                low = compute_minimum(low, get_vector(index.boxes, polyline))
                high = compute_maximum(high, get_vector(index.boxes, polyline, 3))
                shape = shape if index.shapes[polyline] == shape else -1
        (node.x0, node.y0, node.z0), (node.x1, node.y1, node.z1) = low, high
        index.node_shapes[node_index] = shape


@jit_kernel
def _mark_candidates(
    index: ShapeIndex,
    shape_boxes: FloatArray,
    is_polygon: BoolArray,
    eps: float,
    is_container: BoolArray,
    is_contained: BoolArray,
    stack: IntArray,
    start: int,
    stop: int,
) -> None:
    for shape in index.query_order[start:stop]:
        low, high = get_vector(shape_boxes, shape), get_vector(shape_boxes, shape, 3)
        squared_diagonal = compute_box_rdist(low, low, high, high)
        if not is_polygon[shape] or squared_diagonal < 4 * eps * eps:
            continue
        # On the sphere, the interior of a polygon bulges out of the box of its rings.
        max_rdist = squared_diagonal**2 if index.is_spherical else 0.0
        stack[0], top = index.roots[shape], 1
        while top:
            top -= 1
            node = index.nodes[stack[top]]
            if (
                index.node_shapes[stack[top]] == shape
                or compute_node_rdist(node, low, high) > max_rdist
            ):
                continue
            if node.child:
                stack[top], stack[top + 1] = node.child, node.child + 1
                top += 2
                continue
            for polyline in range(node.start, node.stop):
                corners = get_vector(index.boxes, polyline), get_vector(index.boxes, polyline, 3)
                if index.shapes[polyline] != shape and max_rdist >= max(
                    compute_box_rdist(low, high, corners[0], corners[0]),
                    compute_box_rdist(low, high, corners[1], corners[1]),
                ):
                    is_container[shape] = is_contained[polyline] = True
