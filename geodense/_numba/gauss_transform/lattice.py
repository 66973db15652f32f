"""The Gauss transform by Gaussian gridding, which evaluates the density in constant time.

A Gaussian is the convolution of two narrower ones. Each source is spread with the first onto a
stencil of 16 × 16 lattice nodes, and an evaluation weights 16 × 16 nodes by the second. All terms
are positive, so the relative error is uniform until the stencils stop overlapping, from 6σ on.

Targets are partitioned in `patches`. Each patch has its own lattice and local projection, so empty
space costs nothing. On a sphere the stencils give the Gaussian of the chord, which exceeds that of
the arc by a relative d⁴/24σ². Only `evaluate_density` corrects for that.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.gauss_transform.local_projection import (
    BoundingBox,
    LocalProjection,
    compute_scale_factor,
    create_projection,
    project_point,
)
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import node_to_node_min_rdist, point_to_node_min_rdist
from geodense._numba.math import exp_negative_vector
from geodense._numba.memory import allocate_aligned_zeros
from geodense._numba.simd import multiply_add, reduce_add, store
from geodense._numba.simd_wide import WIDTH, Vector, load, splat
from geodense.typing import FloatArray, IntArray

#: The unit of u and v is the node spacing. This resolution has an aliasing error of 7e-6.
NODES_PER_SIGMA = 1.64
#: The maximum distance from a patch at which sources can be spread.
MAX_HALO_SIGMAS = 13.0

_MAX_PATCH_SIGMAS, _MAX_PATCH_RADIANS = 160, 0.2
#: The limit of |u| and |v| for spreading and evaluation.
_MAX_COORDINATE = math.ceil((_MAX_PATCH_SIGMAS / 2 + MAX_HALO_SIGMAS) * NODES_PER_SIGMA) + 3
#: Nodes per lattice row, including padding for the stencils at the boundary.
ROW_STRIDE = WIDTH * math.ceil((2 * _MAX_COORDINATE + WIDTH + 8) / WIDTH)
NODE_COUNT = ROW_STRIDE * ROW_STRIDE
#: The row and the column of the node at u = v = 0.
_ORIGIN_INDEX = ROW_STRIDE // 2

#: Stencil nodes that precede the cell of a position, per axis.
_STENCIL_MARGIN = WIDTH // 2 - 1
_STENCIL_OFFSETS = np.arange(WIDTH, dtype=float) - _STENCIL_MARGIN
#: Up to this count, clearing each stencil is faster than clearing the entire lattice.
_MAX_LOGGED_STENCILS = 400
#: A smaller correction from chords to arcs, as for σ < 250 m on Earth, changes a density by < 1e-7.
_MIN_ARC_CORRECTION = 1e-9


class Lattice(NamedTuple):
    """The lattice and scratch arrays of one thread."""

    values: FloatArray
    #: Scratch space for two values per stencil row.
    row_buffer: FloatArray
    #: The number of sources spread, followed by the first node of each logged stencil.
    stencil_log: IntArray
    #: The k-d tree leaves within the halo of the current patch.
    leaves: IntArray
    stack: IntArray
    #: The distance from a patch within which sources are spread, up to `MAX_HALO_SIGMAS`.
    halo_sigmas: float
    #: Whether `values` is already filled for the current patch, and read by other threads too.
    is_shared: bool = False


class DensityDerivatives(NamedTuple):
    density: float
    #: The mean shift step.
    du: float
    dv: float
    #: The symmetric Jacobian of the mean shift map (u + du, v + dv).
    uu: float
    uv: float
    vv: float
    #: σ² in projected units, at the evaluated position.
    variance: float


def compute_max_patch_diagonal(sources: GaussianSources) -> float:
    if not sources.tree.is_spherical:
        return _MAX_PATCH_SIGMAS * sources.sigma
    # Limit the projection's distortion, but avoid patches so small that each spreads all sources.
    return min(_MAX_PATCH_SIGMAS * sources.sigma, max(_MAX_PATCH_RADIANS, 4 * sources.sigma))


def create_lattice(sources: GaussianSources, halo_sigmas: float) -> Lattice:
    sizes = _MAX_LOGGED_STENCILS + 1, len(sources.tree.leaves), sources.tree.depth + 2
    stencil_log, leaves, stack = (np.zeros(size, np.int64) for size in sizes)
    values = allocate_aligned_zeros((NODE_COUNT,), float)
    return Lattice(values, np.empty(2 * WIDTH), stencil_log, leaves, stack, float(halo_sigmas))


def add_lattices(total: Lattice, terms: list[Lattice]) -> None:
    """Add `terms`, which were spread for the same patch, to `total`."""
    for term in terms:
        np.add(total.values, term.values, out=total.values)
        total.stencil_log[0] = _MAX_LOGGED_STENCILS + 1


@jit_inline
def spread_sources(
    sources: GaussianSources, lattice: Lattice, box: BoundingBox
) -> tuple[LocalProjection, int]:
    """Fill `lattice`, unless it is shared, from the sources in the halo of `box`.

    Return the lattice's projection and the number of valid entries in `lattice.leaves`.
    """
    leaf_count = 0
    if not lattice.is_shared:
        leaf_count = find_nearby_leaves(sources, lattice, box)
        spread_leaves(sources, lattice, box, lattice.leaves[:leaf_count])
    return _create_lattice_projection(sources, box), leaf_count


@jit_inline
def _create_lattice_projection(sources: GaussianSources, box: BoundingBox) -> LocalProjection:
    return create_projection(box, NODES_PER_SIGMA / sources.sigma, sources.tree.is_spherical)


@jit_kernel
def spread_leaves(
    sources: GaussianSources, lattice: Lattice, box: BoundingBox, leaves: IntArray
) -> None:
    """Clear `lattice`, and spread the sources of `leaves` that are in the halo of `box`."""
    tree, values, stencil_log = sources.tree, lattice.values, lattice.stencil_log
    _clear_lattice(lattice)
    projection, stencil_count = _create_lattice_projection(sources, box), 0
    squared_halo = (lattice.halo_sigmas * sources.sigma) ** 2
    for leaf in leaves:
        for i in range(np.uint64(tree.nodes[leaf].start), np.uint64(tree.nodes[leaf].stop)):
            x, y, z = tree.x[i], tree.y[i], tree.z[i]
            u, v = project_point(projection, x, y, z)
            if point_to_node_min_rdist(box, x, y, z) > squared_halo or not is_on_lattice(u, v):
                continue
            first_node, column_weights, row_weights, _ = _compute_stencil(projection, u, v)
            store(lattice.row_buffer, 0, row_weights * sources.weights[i])
            for row in range(WIDTH):
                node = first_node + row * ROW_STRIDE
                sums = multiply_add(column_weights, lattice.row_buffer[row], load(values, node))
                store(values, node, sums)
            stencil_count += 1
            stencil_log[min(stencil_count, _MAX_LOGGED_STENCILS)] = first_node
    stencil_log[0] = stencil_count


@jit_inline
def _clear_lattice(lattice: Lattice) -> None:
    if lattice.stencil_log[0] > _MAX_LOGGED_STENCILS:
        for node in range(0, NODE_COUNT, WIDTH):
            store(lattice.values, node, splat(0.0))
        return
    for first_node in lattice.stencil_log[1 : 1 + lattice.stencil_log[0]]:
        for row in range(WIDTH):
            store(lattice.values, first_node + row * ROW_STRIDE, splat(0.0))


@jit_kernel
def find_nearby_leaves(sources: GaussianSources, lattice: Lattice, box: BoundingBox) -> int:
    """Write the leaves in the halo of `box` to `lattice.leaves`, and return their count."""
    tree, squared_halo = sources.tree, (lattice.halo_sigmas * sources.sigma) ** 2
    stack, stack_size, count = lattice.stack, 1, 0
    stack[0] = 0
    while stack_size:
        stack_size -= 1
        node = tree.nodes[stack[stack_size]]
        if node_to_node_min_rdist(node, box) > squared_halo:
            continue
        if node.child:
            stack[stack_size], stack[stack_size + 1] = node.child + 1, node.child
            stack_size += 2
        else:
            lattice.leaves[count] = stack[stack_size]
            count += 1
    return count


@jit_inline
def is_on_lattice(u: float, v: float) -> bool:
    return abs(u) < _MAX_COORDINATE and abs(v) < _MAX_COORDINATE


@jit_inline
def get_cell_node(u: float, v: float) -> int:
    """Return the node at the minimum corner of the cell that contains u, v."""
    return int(np.floor(v) * ROW_STRIDE + np.floor(u)) + _ORIGIN_INDEX * (ROW_STRIDE + 1)


@jit_inline
def get_nearest_node(u: float, v: float) -> int:
    return get_cell_node(u + 0.5, v + 0.5)


@jit_inline
def get_node_position(node: int) -> tuple[float, float]:
    return float(node % ROW_STRIDE - _ORIGIN_INDEX), float(node // ROW_STRIDE - _ORIGIN_INDEX)


@jit_inline
def _compute_offsets(coordinate: float) -> Vector:
    """Return the offsets from `coordinate` to the columns (or rows) of its stencil."""
    return load(_STENCIL_OFFSETS, 0) - (coordinate - np.floor(coordinate))


@jit_inline
def _compute_stencil(
    projection: LocalProjection, u: float, v: float
) -> tuple[int, Vector, Vector, float]:
    """Return the stencil's first node, its column weights, its row weights, and 1/σ² at u, v."""
    inverse_sigma = 1 / (NODES_PER_SIGMA * compute_scale_factor(projection, u, v))
    du, dv = _compute_offsets(u) * inverse_sigma, _compute_offsets(v) * inverse_sigma
    first_node = get_cell_node(u, v) - _STENCIL_MARGIN * (ROW_STRIDE + 1)
    normalization = math.sqrt(2 / math.pi) * inverse_sigma
    column_weights = exp_negative_vector(du * du, 6)
    row_weights = exp_negative_vector(dv * dv, 6) * normalization
    return first_node, column_weights, row_weights, inverse_sigma * inverse_sigma


@jit_inline
def evaluate_density(
    lattice: Lattice, projection: LocalProjection, u: float, v: float, excluded_weight: float
) -> float:
    """Return the density at u, v, without a source of `excluded_weight` at that position."""
    first_node, column_weights, row_weights, inverse_variance = _compute_stencil(projection, u, v)
    store(lattice.row_buffer, 0, row_weights)
    # Weighting a node at distance r·σ by 1 − σ²·(16r⁴ − 32r² + 8)/24 converts chords to arcs.
    column_sums, correction = splat(0.0), projection.curvature * NODES_PER_SIGMA**2 * (8 / 3)
    if correction < _MIN_ARC_CORRECTION and not excluded_weight:
        for row in range(WIDTH):
            values = load(lattice.values, first_node + row * ROW_STRIDE)
            column_sums = multiply_add(values, lattice.row_buffer[row], column_sums)
        return reduce_add(column_sums * column_weights)
    squared_du = _compute_offsets(u) * _compute_offsets(u) * inverse_variance
    store(lattice.row_buffer, WIDTH, _compute_offsets(v) * _compute_offsets(v) * inverse_variance)
    exclusion = column_weights * -excluded_weight
    for row in range(WIDTH):
        values = load(lattice.values, first_node + row * ROW_STRIDE)
        values = multiply_add(exclusion, lattice.row_buffer[row], values)
        if correction >= _MIN_ARC_CORRECTION:
            squared_r = squared_du + lattice.row_buffer[WIDTH + row]
            values = values * (squared_r * (squared_r - 2.0) * -correction + (1 - correction / 2))
        column_sums = multiply_add(values, lattice.row_buffer[row], column_sums)
    return reduce_add(column_sums * column_weights)


@jit_inline
def evaluate_derivatives(
    lattice: Lattice, projection: LocalProjection, u: float, v: float
) -> DensityDerivatives:
    """Evaluate the density and its derivatives at u, v. The derivatives are NaN if it is 0."""
    first_node, column_weights, row_weights, inverse_variance = _compute_stencil(projection, u, v)
    store(lattice.row_buffer, 0, row_weights)
    # Repeated prefix sums give the moments about the row after the last, without multiplications.
    moment0 = moment1 = moment2 = splat(0.0)
    for row in range(WIDTH):
        values = load(lattice.values, first_node + row * ROW_STRIDE)
        moment0 = multiply_add(values, lattice.row_buffer[row], moment0)
        moment1 = moment1 + moment0
        moment2 = moment2 + moment1
    moment0, moment1 = moment0 * column_weights, moment1 * column_weights
    offsets = _compute_offsets(u)
    density = reduce_add(moment0)
    inverse_density = 1 / density
    mean_u = reduce_add(moment0 * offsets) * inverse_density
    mean_lag = reduce_add(moment1) * inverse_density  # in rows, back from the row after the last
    mean_v = WIDTH - _STENCIL_MARGIN - (v - np.floor(v)) - mean_lag
    uu = reduce_add(moment0 * offsets * offsets) * inverse_density - mean_u * mean_u
    uv = mean_u * mean_lag - reduce_add(moment1 * offsets) * inverse_density
    vv = 2 * reduce_add(moment2 * column_weights) * inverse_density - mean_lag * (mean_lag + 1)
    # The stencil widens with the projection's scale factor, which adds a radial gradient term.
    mean_squared_r = (uu + vv + mean_u * mean_u + mean_v * mean_v) * inverse_variance
    scale_factor = compute_scale_factor(projection, u, v)
    drift = 2 * projection.curvature * NODES_PER_SIGMA**2 * scale_factor * (2 * mean_squared_r - 1)
    du, dv, factor = 2 * mean_u + drift * u, 2 * mean_v + drift * v, 4 * inverse_variance
    return DensityDerivatives(
        density, du, dv, factor * uu - 1, factor * uv, factor * vv - 1, 1 / inverse_variance
    )
