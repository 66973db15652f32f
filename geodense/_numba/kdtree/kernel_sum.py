"""Sums of kernels with a bandwidth per source, at arbitrary targets, by k-d tree traversal.

Targets are processed in spatially sorted batches, one target per SIMD lane. A source node is
pruned if the whole batch is outside the node's maximum support radius. There is no far-field
approximation, so the time is proportional to the number of source-target pairs within the support.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense._numba.kdtree.kernel_functions import Kernel, evaluate_kernel
from geodense._numba.kdtree.node_sums import compute_node_ranges
from geodense._numba.kdtree.traversal import (
    batch_to_node_min_rdist,
    batch_to_point_rdist,
    chord_to_squared_arc,
    load_point_batch,
    pad_for_simd,
)
from geodense._numba.kdtree.tree import KDTree, build_tree
from geodense._numba.memory import allocate_aligned_empty
from geodense._numba.parallel import parallel_for, parallel_take
from geodense._numba.simd import multiply_add, select_lanes, store
from geodense._numba.simd_wide import WIDTH, make_prefix_mask, splat
from geodense.typing import FloatArray, IntArray


class _KernelSources(NamedTuple):
    tree: KDTree
    #: `Kernel.exponent`.
    exponent: int
    # One element per unique point.
    weights: FloatArray
    inverse_squared_radii: FloatArray
    #: The support radius as an rdist.
    support_rdists: FloatArray
    # One element per node.
    node_max_support_rdists: FloatArray


def sum_kernels(
    sources: FloatArray,
    weights: float | FloatArray,
    bandwidths: float | FloatArray,
    targets: FloatArray,
    kernel: Kernel,
) -> FloatArray:
    """Return Σ wᵢ·K(dᵢ/σᵢ) at each target, where dᵢ is its distance to source i.

    K(0) is 1: for a density on the plane, divide wᵢ by `kernel.planar_integral` × σᵢ². Compact
    kernels are summed exactly. The Gaussian is truncated at `kernel.support_radius`; for
    non-negative weights, the error is below 1e-6 of the sum's maximum over all locations.

    Args:
        sources: Finite coordinates: shape (2, n) on the plane, or (3, n) for unit vectors, between
            which the distance is the great-circle arc.
        weights: wᵢ: one value, or one per source.
        bandwidths: σᵢ > 0: one value, or one per source. On the sphere, in radians.
        targets: Finite coordinates: shape (2, m) or (3, m), like `sources`.
        kernel: The kernel function K.

    Raises:
        ValueError: `sources` and `targets` have different numbers of axes.
    """
    if len(sources) != len(targets):
        raise ValueError(f"sources has {len(sources)} axes, but targets has {len(targets)}.")
    if not sources.size or not targets.size:
        return np.zeros(targets.shape[1])
    kernel_sources = _build_sources(sources, weights, bandwidths, kernel)
    target_tree, inverse_indices = build_tree(targets)
    batch_count = math.ceil(len(target_tree.counts) / WIDTH)
    sums = np.empty(batch_count * WIDTH)

    def process_chunk(start: int, stop: int) -> None:
        stack = np.empty(kernel_sources.tree.depth + 1, np.int64)
        lane_buffer = allocate_aligned_empty((WIDTH,), float)
        _sum_for_batches(kernel_sources, target_tree, sums, stack, lane_buffer, start, stop)

    parallel_for(process_chunk, batch_count, min_chunk_size=8)
    return parallel_take(sums, inverse_indices)


def _build_sources(
    coordinates: FloatArray,
    weights: float | FloatArray,
    bandwidths: float | FloatArray,
    kernel: Kernel,
) -> _KernelSources:
    """Build the source tree, merging duplicate points unless their bandwidths differ."""
    for merge_duplicates in (True, False):
        tree, inverse_indices = build_tree(coordinates, merge_duplicates=merge_duplicates)
        unique_bandwidths = np.empty(len(tree.counts))
        unique_bandwidths[inverse_indices] = bandwidths
        if np.all(unique_bandwidths[inverse_indices] == bandwidths):
            break
    unique_weights = np.bincount(inverse_indices, np.broadcast_to(weights, len(inverse_indices)))
    radii = unique_bandwidths * kernel.support_radius
    chords = (
        np.where(radii < math.pi, 2 * np.sin(radii / 2), np.inf) if tree.is_spherical else radii
    )
    support_rdists = pad_for_simd(chords**2)
    node_minima, node_maxima = np.empty((2, len(tree.nodes)))
    compute_node_ranges(tree, support_rdists, node_minima, node_maxima)
    return _KernelSources(
        tree, kernel.exponent, unique_weights, 1 / radii**2, support_rdists, node_maxima
    )


@jit_kernel
def _sum_for_batches(
    sources: _KernelSources,
    targets: KDTree,
    sums: FloatArray,
    stack: IntArray,
    lane_buffer: FloatArray,
    start: int,
    stop: int,
) -> None:
    tree = sources.tree
    for first in range(start * WIDTH, stop * WIDTH, WIDTH):
        batch, total = load_point_batch(targets, first), splat(0.0)
        active_mask = make_prefix_mask(len(targets.counts) - first)
        stack[0], top = 0, 1
        while top:
            top -= 1
            node, max_rdist = tree.nodes[stack[top]], sources.node_max_support_rdists[stack[top]]
            if not (batch_to_node_min_rdist(node, batch) < max_rdist) & active_mask:
                continue
            if node.child:
                stack[top], stack[top + 1], top = node.child + 1, node.child, top + 2
                continue
            for source in range(np.uint64(node.start), np.uint64(node.stop)):
                rdist = batch_to_point_rdist(tree, batch, source)
                support_mask = rdist < sources.support_rdists[source]
                if not support_mask:
                    continue
                # Zero the other lanes: a long chord would slow down the conversion of all lanes.
                rdist = select_lanes(support_mask, rdist, 0.0)
                squared_distance = chord_to_squared_arc(rdist) if tree.is_spherical else rdist
                squared_ratio = squared_distance * sources.inverse_squared_radii[source]
                values = evaluate_kernel(sources.exponent, squared_ratio, lane_buffer)
                values = select_lanes(support_mask, values, 0.0)
                total = multiply_add(values, sources.weights[source], total)
        store(sums, first, total)
