"""Weighted histograms of pair distances in logarithmic bins, by the Barnes-Hut approximation."""

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.node_sums import compute_node_sums
from geodense._numba.kdtree.nodes import compute_squared_diagonal, point_to_node_min_rdist
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.parallel import parallel_for
from geodense.typing import FloatArray, IntArray

# The exponent and the top two mantissa bits of a float approximate its logarithm, with four bins
# per power of two.
_BIN_SHIFT = 50
_BIN_COUNT = 256
_BIN_OFFSET = int(np.float64(2.0**-20).view(np.int64)) >> _BIN_SHIFT

#: The rdist at the center of each bin, from 2^−20 to 2^44 times `rdist_unit`.
BIN_SQUARED_DISTANCES = (
    (np.arange(_BIN_COUNT, dtype=np.int64) + _BIN_OFFSET << _BIN_SHIFT) + (1 << _BIN_SHIFT - 1)
).view(float)


def compute_distance_histograms(
    tree: KDTree, weights: FloatArray, query_indices: IntArray, rdist_unit: float
) -> FloatArray:
    """Sum the weights of the other unique points by their distance from each query point.

    A node that is small relative to its distance counts as one point at its center of mass, so
    each query takes O(log n) time.

    Args:
        tree: A tree with one group.
        weights: One positive weight per unique point.
        query_indices: The unique points to compute a histogram for.
        rdist_unit: The rdist that corresponds to 1 in `BIN_SQUARED_DISTANCES`.

    Returns:
        One row per query point, and one column per element of `BIN_SQUARED_DISTANCES`.
    """
    masses = compute_node_sums(tree, weights)
    moments = [
        compute_node_sums(tree, weights * axis[: len(weights)]) for axis in (tree.x, tree.y, tree.z)
    ]
    monopoles = np.column_stack([*(moment / masses for moment in moments), masses])
    histograms = np.zeros((len(query_indices), _BIN_COUNT))

    def process_chunk(start: int, stop: int) -> None:
        stack, rows = np.empty(tree.depth + 2, np.int64), slice(start, stop)
        _fill_histograms(
            tree, weights, monopoles, query_indices[rows], 1 / rdist_unit, stack, histograms[rows]
        )

    parallel_for(process_chunk, len(query_indices), min_chunk_size=128)
    return histograms


@jit_inline
def _get_bin_index(dx: float, dy: float, dz: float, rdist_scale: float) -> int:
    rdist = np.float64((dx * dx + dy * dy + dz * dz) * rdist_scale)
    return min(max(int(rdist.view(np.int64) >> _BIN_SHIFT) - _BIN_OFFSET, 0), _BIN_COUNT - 1)


@jit_kernel
def _fill_histograms(
    tree: KDTree,
    weights: FloatArray,
    monopoles: FloatArray,
    query_indices: IntArray,
    rdist_scale: float,
    stack: IntArray,
    histograms: FloatArray,
) -> None:
    """Row k of `monopoles` holds node k's center of mass (x, y, z) and its total weight."""
    for row, query in enumerate(query_indices):
        x, y, z = tree.x[query], tree.y[query], tree.z[query]
        stack[0], top = 0, 1
        while top:
            top -= 1
            k = stack[top]
            node = tree.nodes[k]
            if 3 * compute_squared_diagonal(node) < point_to_node_min_rdist(node, x, y, z):
                dx, dy, dz = monopoles[k, 0] - x, monopoles[k, 1] - y, monopoles[k, 2] - z
                column = _get_bin_index(dx, dy, dz, rdist_scale)
                histograms[row, column] += monopoles[k, 3]
            elif node.child:
                stack[top], stack[top + 1] = node.child, node.child + 1
                top += 2
            else:
                for point in range(node.start, node.stop):
                    dx, dy, dz = tree.x[point] - x, tree.y[point] - y, tree.z[point] - z
                    column = _get_bin_index(dx, dy, dz, rdist_scale)
                    histograms[row, column] += weights[point] * (point != query)
