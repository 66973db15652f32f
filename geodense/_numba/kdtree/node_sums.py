"""Per-node sums, value ranges and bounding-box sizes of a k-d tree."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense._numba.kdtree.nodes import RecordArray, find_min_max
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.parallel import parallel_map
from geodense.typing import FloatArray


def parallel_for_nodes(function: Callable[..., None], tree: KDTree, *args: Any) -> None:
    """Call `function(tree, *args, start, stop)` on ranges of `tree.nodes`, bottom-up.

    `function` must visit its range in reverse, so that each node follows its children.
    """
    top_range, *block_ranges = pairwise(tree.block_offsets.tolist())
    parallel_map(lambda node_range: function(tree, *args, *node_range), block_ranges)
    function(tree, *args, *top_range)


def compute_node_sums(tree: KDTree, values: FloatArray) -> FloatArray:
    """Return the sum of `values` in each node of `tree`."""
    sums = np.zeros(len(tree.nodes))
    parallel_for_nodes(_accumulate_node_sums, tree, values, sums)
    return sums


def compute_squared_diagonals(nodes: RecordArray) -> FloatArray:
    """Return the squared diagonal of the bounding box of each of `nodes`."""
    return np.sum([(nodes[f"{axis}1"] - nodes[f"{axis}0"]) ** 2 for axis in "xyz"], axis=0)


def compute_node_ranges(
    tree: KDTree, values: FloatArray, minima: FloatArray, maxima: FloatArray
) -> None:
    """Write the range of `values`, padded by `pad_for_simd`, in each node to the two arrays."""
    parallel_for_nodes(_fill_node_ranges, tree, values, minima, maxima)


@jit_kernel
def _accumulate_node_sums(
    tree: KDTree, values: FloatArray, sums: FloatArray, start: int, stop: int
) -> None:
    for node_index in range(stop - 1, start - 1, -1):
        node = tree.nodes[node_index]
        if node.child:
            sums[node_index] = sums[node.child] + sums[node.child + 1]
        else:
            for point in range(node.start, node.stop):
                sums[node_index] += values[point]


@jit_kernel
def _fill_node_ranges(
    tree: KDTree, values: FloatArray, minima: FloatArray, maxima: FloatArray, start: int, stop: int
) -> None:
    for node_index in range(stop - 1, start - 1, -1):
        node = tree.nodes[node_index]
        if node.child:
            minima[node_index] = min(minima[node.child], minima[node.child + 1])
            maxima[node_index] = max(maxima[node.child], maxima[node.child + 1])
        else:
            minima[node_index], maxima[node_index] = find_min_max(values, node.start, node.stop)
