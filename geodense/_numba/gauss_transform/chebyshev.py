"""Chebyshev proxy sources, as in the barycentric Lagrange treecode.

The sources of a large k-d tree node are replaced by 16 × 16 proxies on the Chebyshev points of its
bounding rectangle. Their weights come from polynomial interpolation, so they are valid for any
smooth kernel, also on a sphere. A thin node, such as a part of a curve, has a rectangle along its
principal axis, with fewer rows of 16 proxies.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.gauss_transform.local_projection import (
    BoundingBox,
    LocalProjection,
    create_projection,
    project_point,
    unproject_point,
)
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.node_sums import compute_squared_diagonals, parallel_for_nodes
from geodense._numba.kdtree.nodes import Record
from geodense._numba.kdtree.traversal import PointBatch
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.parallel import parallel_copy
from geodense._numba.simd import reduce_add, select_lanes, store
from geodense._numba.simd_wide import WIDTH, Vector, load
from geodense.typing import FloatArray, IntArray

#: Row k − 1 describes the interpolation on k points, and is padded to `WIDTH`.
_ORDERS = np.arange(1, WIDTH + 1)
_ANGLES = (np.arange(WIDTH) + 0.5) * math.pi / _ORDERS[:, None]
_CHEBYSHEV_POINTS = np.cos(_ANGLES).ravel()
_BARYCENTRIC_WEIGHTS = np.tril(np.sin(_ANGLES) * (-1) ** np.arange(WIDTH)).ravel()
_ERROR_FACTOR = 4 / math.factorial(WIDTH)
_MAX_DIAGONAL_SIGMAS, _MAX_DIAGONAL_RADIANS = 6, 0.8
#: Element k − 1 is the half height h, in σ, up to which k rows have a relative error
#: 2·(d·h/2)ᵏ/k! below 1e-7 at d = 38σ, where the Gaussian underflows.
_MAX_HALF_HEIGHTS = np.array([(5e-8 * math.factorial(k)) ** (1 / k) / 19 for k in range(1, 10)])
#: Up to this number of targets, building proxies costs more time than it saves.
_MAX_TARGETS_WITHOUT_PROXIES = 128
#: Above this number of sources per target, so does testing whether small nodes are thin.
_MAX_SOURCES_PER_TARGET = 8


class Proxies(NamedTuple):
    #: The sources, followed by the proxies.
    x: FloatArray
    y: FloatArray
    z: FloatArray
    weights: FloatArray
    #: Per node, the index range of its proxies, or of its sources if it has no proxies.
    starts: IntArray
    stops: IntArray
    #: Per node, half the longer side of its rectangle, in σ; infinite if it has no proxies.
    half_widths: FloatArray
    #: Per node, the unit vector x, y, z along its rectangle if it is thin, and otherwise 0.
    axes: FloatArray


def build_proxies(sources: GaussianSources, target_count: int) -> Proxies:
    """Build proxies for each node with a short diagonal and at least two sources per proxy."""
    tree, nodes, source_count = sources.tree, sources.tree.nodes, len(sources.weights)
    starts, stops = nodes["start"].astype(np.int64), nodes["stop"].astype(np.int64)
    min_row_count = 2 if source_count <= _MAX_SOURCES_PER_TARGET * target_count else WIDTH
    is_large = stops - starts > 2 * WIDTH * min_row_count
    proxy_nodes = np.flatnonzero(is_large & (target_count > _MAX_TARGETS_WITHOUT_PROXIES))
    diagonals = np.sqrt(compute_squared_diagonals(nodes[proxy_nodes]))
    max_diagonal = min(
        _MAX_DIAGONAL_SIGMAS * sources.sigma,
        _MAX_DIAGONAL_RADIANS if tree.is_spherical else math.inf,
    )
    proxy_nodes = proxy_nodes[diagonals <= max_diagonal]
    max_row_counts = np.minimum((stops - starts)[proxy_nodes] // (2 * WIDTH), WIDTH)
    offsets = source_count + WIDTH * np.append(0, max_row_counts.cumsum())
    x, y, z, weights = np.zeros((4, offsets[-1]))
    half_widths, axes = np.full(len(nodes), np.inf), np.zeros((len(nodes), 3))
    proxies = Proxies(x, y, z, weights, starts, stops, half_widths, axes)
    for values, copy in zip((tree.x, tree.y, tree.z, sources.weights), proxies, strict=False):
        parallel_copy(values[:source_count], copy)

    def compute_proxies(_: KDTree, start: int, stop: int) -> None:
        first, last = proxy_nodes.searchsorted((start, stop))
        node_indices, node_offsets = proxy_nodes[first:last], offsets[first : last + 1]
        _run_upward_pass(sources, proxies, node_indices, node_offsets, np.empty(WIDTH))

    if len(proxy_nodes):
        parallel_for_nodes(compute_proxies, tree)
    return proxies


@jit_inline
def compute_error_bound(
    sources: GaussianSources,
    proxies: Proxies,
    node_index: int,
    batch: PointBatch,
    squared_distance: Vector,
) -> Vector:
    """Bound the error of a node's proxies, relative to the node's maximum contribution.

    `squared_distance` is from each target of `batch` to the node, in σ².
    """
    node, half_width = sources.tree.nodes[node_index], proxies.half_widths[node_index]
    x, y, z = proxies.axes[node_index, 0], proxies.axes[node_index, 1], proxies.axes[node_index, 2]
    if x or y or z:  # only the offset along the axis of a thin node contributes to the error
        offset = (batch[0] - (node.x0 + node.x1) / 2) * x + (batch[1] - (node.y0 + node.y1) / 2) * y
        offset = (offset + (batch[2] - (node.z0 + node.z1) / 2) * z) * (1 / sources.sigma)
        curvature = sources.sigma**2 if sources.tree.is_spherical else 0.0
        curvature_margin = squared_distance * squared_distance * curvature
        squared_distance = min(squared_distance, offset * offset + curvature_margin)
    bound = (squared_distance + 7.0) * (half_width * half_width / 4)
    for _ in range(3):
        bound = bound * bound
    return bound * _ERROR_FACTOR


@jit_kernel
def _run_upward_pass(
    sources: GaussianSources,
    proxies: Proxies,
    node_indices: IntArray,
    offsets: IntArray,
    row_weights: FloatArray,
) -> None:
    """Compute each node's proxies from its two children, which follow it in `node_indices`.

    Node k gets none if they do not fit between `offsets[k]` and `offsets[k + 1]`.
    """
    x, y, z, weights = proxies.x, proxies.y, proxies.z, proxies.weights
    for k in range(len(node_indices) - 1, -1, -1):
        node_index, start = node_indices[k], offsets[k]
        node = sources.tree.nodes[node_index]
        box = BoundingBox(node.x0, node.y0, node.z0, node.x1, node.y1, node.z1)
        projection = create_projection(box, 1 / sources.sigma, sources.tree.is_spherical)
        cos, sin, max_u, center_v, max_v, row_count = _fit_rectangle(proxies, node, projection)
        if start + row_count * WIDTH > offsets[k + 1]:
            continue
        for child in range(node.child, node.child + 2):
            for i in range(proxies.starts[child], proxies.stops[child]):
                u, v = project_point(projection, x[i], y[i], z[i])
                u, v = cos * u + sin * v, cos * v - sin * u - center_v
                column_weights = _evaluate_lagrange_basis(u / max_u, WIDTH) * weights[i]
                store(row_weights, 0, _evaluate_lagrange_basis(v / max_v, row_count))
                for row in range(row_count):
                    index = start + row * WIDTH
                    store(weights, index, load(weights, index) + column_weights * row_weights[row])
        for i in range(row_count * WIDTH):
            u = max_u * _CHEBYSHEV_POINTS[(WIDTH - 1) * WIDTH + i % WIDTH]
            v = max_v * _CHEBYSHEV_POINTS[(row_count - 1) * WIDTH + i // WIDTH] + center_v
            u, v = cos * u - sin * v, sin * u + cos * v
            x[start + i], y[start + i], z[start + i] = unproject_point(projection, u, v)
        proxies.starts[node_index], proxies.stops[node_index] = start, start + row_count * WIDTH
        proxies.half_widths[node_index] = max(max_u, max_v)
        if row_count < WIDTH:
            first, last = start, start + WIDTH - 1
            dx, dy, dz = x[last] - x[first], y[last] - y[first], z[last] - z[first]
            length, axis = math.sqrt(dx * dx + dy * dy + dz * dz) + 1e-300, proxies.axes[node_index]
            axis[0], axis[1], axis[2] = dx / length, dy / length, dz / length


@jit_inline
def _fit_rectangle(
    proxies: Proxies, node: Record, projection: LocalProjection
) -> tuple[float, float, float, float, float, int]:
    """Bound the children's proxies by a rectangle, which is rotated only if `node` is thin.

    Return the cosine and sine of the rotation, the half width, the v of the center, the half height
    and the number of rows.
    """
    x, y, z = proxies.x, proxies.y, proxies.z
    max_u = max_v = 1e-100
    count = sum_u = sum_v = anisotropy = covariance = 0.0
    for child in range(node.child, node.child + 2):
        for i in range(proxies.starts[child], proxies.stops[child]):
            u, v = project_point(projection, x[i], y[i], z[i])
            max_u, max_v = max(max_u, abs(u)), max(max_v, abs(v))
            count, sum_u, sum_v = count + 1, sum_u + u, sum_v + v
            anisotropy, covariance = anisotropy + (u * u - v * v), covariance + u * v
    anisotropy -= (sum_u * sum_u - sum_v * sum_v) / count
    angle = math.atan2(2 * (covariance - sum_u * sum_v / count), anisotropy) / 2
    cos, sin, half_width, bottom, top = math.cos(angle), math.sin(angle), 1e-100, np.inf, -np.inf
    for child in range(node.child, node.child + 2):
        for i in range(proxies.starts[child], proxies.stops[child]):
            u, v = project_point(projection, x[i], y[i], z[i])
            u, v = cos * u + sin * v, cos * v - sin * u
            half_width, bottom, top = max(half_width, abs(u)), min(bottom, v), max(top, v)
            if top - bottom >= 2 * _MAX_HALF_HEIGHTS[-1]:
                return 1.0, 0.0, max_u, 0.0, max_v, WIDTH
    half_height, row_count = (top - bottom) / 2, 1
    while half_height > _MAX_HALF_HEIGHTS[row_count - 1]:
        row_count += 1
    return cos, sin, half_width, (top + bottom) / 2, max(half_height, 1e-12), row_count


@jit_inline
def _evaluate_lagrange_basis(position: float, order: int) -> Vector:
    """Return the weight of each of `order` Chebyshev points at `position`, from −1 to 1."""
    offsets = load(_CHEBYSHEV_POINTS, (order - 1) * WIDTH) - position
    weights = load(_BARYCENTRIC_WEIGHTS, (order - 1) * WIDTH)
    terms = weights / select_lanes(offsets != 0.0, offsets, 1e-100)
    return terms * (1 / reduce_add(terms))
