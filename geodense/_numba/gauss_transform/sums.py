"""The Gauss transform at arbitrary targets, with a bounded relative error.

Most densities are evaluated on a lattice. Very low densities, and all densities for a large σ on
the sphere, come from a treecode: a nearest-first traversal of the k-d tree that prunes negligible
nodes and replaces others by their Chebyshev proxies.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.gauss_transform.chebyshev import Proxies, build_proxies, compute_error_bound
from geodense._numba.gauss_transform.lattice import (
    Lattice,
    compute_max_patch_diagonal,
    evaluate_density,
    spread_sources,
)
from geodense._numba.gauss_transform.local_projection import project_point
from geodense._numba.gauss_transform.patches import get_patch_bounds, parallel_for_patches
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.node_sums import compute_node_sums
from geodense._numba.kdtree.nodes import RecordArray
from geodense._numba.kdtree.traversal import (
    PointBatch,
    batch_to_node_min_rdist,
    chord_to_squared_arc,
    get_point,
    load_point_batch,
    push_children,
)
from geodense._numba.kdtree.tree import KDTree, build_tree, take_coordinates
from geodense._numba.math import EXP_UNDERFLOW, exp_negative_vector
from geodense._numba.parallel import parallel_for, parallel_reduce, parallel_take
from geodense._numba.simd import extract_lane, select_lanes
from geodense._numba.simd_wide import WIDTH, Vector, make_prefix_mask, splat
from geodense.typing import FloatArray, IntArray

#: The largest σ for which the lattice is accurate on a sphere: 190 km on Earth.
_MAX_LATTICE_SIGMA_RADIANS = 0.03

_HALO_SIGMAS = 7.5
#: The lattice error is up to 1e-11 of the total weight, so the treecode recomputes densities below
#: this fraction of the total weight.
_MIN_LATTICE_DENSITY = 5e-8
#: The relative error allowed for each node that is pruned or replaced by its proxies.
_NODE_TOLERANCE = 1e-6
#: A node with up to this number of sources is summed without visiting its children.
_MAX_DIRECT_SOURCES = 48


class _TreecodeContext(NamedTuple):
    sources: GaussianSources
    proxies: Proxies
    #: The total weight of each k-d tree node.
    node_weights: FloatArray
    leave_one_out: bool


def sum_at_targets(sources: GaussianSources, coordinates: FloatArray) -> FloatArray:
    """Return the density at one or more targets, given as Cartesian `coordinates` (2 or 3, n)."""
    if not _is_lattice_accurate(sources):
        targets, inverse_indices = build_tree(coordinates)
        return parallel_take(_sum_with_treecode(sources, targets, False), inverse_indices)
    max_diagonal = compute_max_patch_diagonal(sources)
    targets, inverse_indices = build_tree(
        coordinates, merge_duplicates=False, min_split_diagonal=max_diagonal
    )
    return parallel_take(_sum_with_lattice(sources, targets, False), inverse_indices)


def sum_at_sources(sources: GaussianSources, leave_one_out: bool = False) -> FloatArray:
    """Return the density at each source. With `leave_one_out`, exclude that source's weight."""
    compute_sums = _sum_with_lattice if _is_lattice_accurate(sources) else _sum_with_treecode
    return compute_sums(sources, sources.tree, leave_one_out)


def _is_lattice_accurate(sources: GaussianSources) -> bool:
    return not sources.tree.is_spherical or sources.sigma <= _MAX_LATTICE_SIGMA_RADIANS


def _sum_with_lattice(sources: GaussianSources, targets: KDTree, leave_one_out: bool) -> FloatArray:
    densities = np.empty(len(targets.counts))
    parallel_for_patches(
        _evaluate_patches,
        sources,
        targets,
        densities,
        halo_sigmas=_HALO_SIGMAS,
        create_workspace=lambda: leave_one_out,
    )
    inaccurate = np.flatnonzero(
        densities < _MIN_LATTICE_DENSITY * parallel_reduce(np.add, sources.weights)
    )
    if len(inaccurate):
        subset, inverse_indices = build_tree(take_coordinates(targets, inaccurate))
        densities[inaccurate] = _sum_with_treecode(sources, subset, leave_one_out)[inverse_indices]
    return densities


@jit_kernel
def _evaluate_patches(
    sources: GaussianSources,
    targets: KDTree,
    densities: FloatArray,
    lattice: Lattice,
    leave_one_out: bool,
    patches: RecordArray,
) -> None:
    for patch in patches:
        projection, _ = spread_sources(sources, lattice, get_patch_bounds(targets, patch))
        for i in range(np.uint64(patch.start), np.uint64(patch.stop)):
            u, v = project_point(projection, targets.x[i], targets.y[i], targets.z[i])
            excluded_weight = sources.weights[i] if leave_one_out else 0.0
            densities[i] = evaluate_density(lattice, projection, u, v, excluded_weight)


def _sum_with_treecode(
    sources: GaussianSources, targets: KDTree, leave_one_out: bool
) -> FloatArray:
    proxies = build_proxies(sources, len(targets.counts))
    node_weights = compute_node_sums(sources.tree, sources.weights)
    context = _TreecodeContext(sources, proxies, node_weights, leave_one_out)
    densities = np.empty(len(targets.counts))

    def process_batches(start: int, stop: int) -> None:
        stack = np.empty(sources.tree.depth + 2, np.int64)
        _traverse_tree(targets, context, densities, stack, start, stop)

    parallel_for(process_batches, math.ceil(len(densities) / WIDTH), min_chunk_size=8)
    return densities


@jit_kernel
def _traverse_tree(
    targets: KDTree,
    context: _TreecodeContext,
    densities: FloatArray,
    stack: IntArray,
    start: int,
    stop: int,
) -> None:
    """Sum for batches `start` to `stop`, each of `WIDTH` targets adjacent in tree order."""
    tree, proxies = context.sources.tree, context.proxies
    inverse_variance = 1 / context.sources.sigma**2
    for batch_start in range(start * WIDTH, stop * WIDTH, WIDTH):
        batch_size = min(len(densities) - batch_start, WIDTH)
        batch, active_mask = load_point_batch(targets, batch_start), make_prefix_mask(batch_size)
        query = get_point(targets, batch_start)
        sums, stack[0], stack_size = select_lanes(active_mask, splat(0.0), np.inf), 0, 1
        while stack_size:
            stack_size -= 1
            index = stack[stack_size]
            node = tree.nodes[index]
            squared_distance = batch_to_node_min_rdist(node, batch) * inverse_variance
            upper_bound = _evaluate_gaussian(squared_distance) * context.node_weights[index]
            tolerance = sums * _NODE_TOLERANCE
            if not (tolerance < upper_bound):  # a comparison gives a mask: true in no lane
                continue
            if node.child and node.stop - node.start > _MAX_DIRECT_SOURCES:
                # Proxies cannot exclude a target's weight from the node that contains it.
                inside_mask = (
                    active_mask & (squared_distance <= 0.0) if context.leave_one_out else 0
                )
                if inside_mask or (
                    tolerance
                    < upper_bound
                    * compute_error_bound(context.sources, proxies, index, batch, squared_distance)
                ):
                    stack_size = push_children(tree, index, query, stack, stack_size)
                    continue
            sums = sums + _sum_range(context, batch, proxies.starts[index], proxies.stops[index])
        for lane in range(batch_size):
            densities[batch_start + lane] = extract_lane(sums, lane)


@jit_inline
def _sum_range(context: _TreecodeContext, batch: PointBatch, start: int, stop: int) -> Vector:
    """Sum the contributions of `context.proxies` from `start` to `stop` at each target."""
    proxies, inverse_variance, sums = context.proxies, 1 / context.sources.sigma**2, splat(0.0)
    excluded_rdist = splat(0.0 if context.leave_one_out else -1.0)
    for i in range(np.uint64(start), np.uint64(stop)):
        dx, dy, dz = batch[0] - proxies.x[i], batch[1] - proxies.y[i], batch[2] - proxies.z[i]
        rdist = (dx * dx + dy * dy) + dz * dz
        squared_distance = (
            chord_to_squared_arc(rdist) if context.sources.tree.is_spherical else rdist
        )
        term = _evaluate_gaussian(squared_distance * inverse_variance) * proxies.weights[i]
        sums = sums + select_lanes(excluded_rdist < rdist, term, 0.0)
    return sums


@jit_inline
def _evaluate_gaussian(squared_distance: Vector) -> Vector:
    """Return exp(−`squared_distance` / 2), for a distance in σ."""
    exponent = squared_distance * 0.5
    if not (exponent >= 30.0):
        return exp_negative_vector(exponent, 6)
    values = exp_negative_vector(min(exponent, EXP_UNDERFLOW), 12)
    return select_lanes(exponent < EXP_UNDERFLOW, values, 0.0)
