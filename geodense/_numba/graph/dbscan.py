"""DBSCAN on a distance graph: count each row's neighbors, then expand clusters depth first.

The search follows edges in their stored direction, so it also reproduces scikit-learn's labels on
a graph that is not symmetric.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense.typing import BoolArray, FloatArray, IntArray

_MIN_CHUNK_SIZE = 5_000


class DistanceGraph(NamedTuple):
    """Row i has the edges from `offsets[i]` up to `offsets[i + 1]`. Self-loops are ignored."""

    offsets: IntArray
    targets: IntArray
    distances: FloatArray


def sum_neighbor_weights(
    graph: DistanceGraph, weights: FloatArray, eps: float
) -> tuple[FloatArray, bool]:
    """Return the weight within `eps` of each row, and whether those edges are symmetric.

    Symmetry is tested by a 64-bit checksum, which needs no transpose.
    """
    sums = np.empty(len(weights))
    checksums = parallel_for(
        _sum_rows, len(weights), graph, weights, float(eps), sums, min_chunk_size=_MIN_CHUNK_SIZE
    )
    return sums, sum(checksums) % 2**64 == 0


def label_graph(graph: DistanceGraph, is_core: BoolArray, eps: float, border: str) -> IntArray:
    """Return the labels, numbered in the order of each cluster's first core row."""
    labels = np.full(len(is_core), -1, np.int64)
    _expand_clusters(graph, is_core, float(eps), np.empty(len(is_core), np.int64), labels)
    if border == "noise":
        labels[~is_core] = -1
    elif border == "nearest":
        parallel_for(
            _assign_nearest, len(labels), graph, is_core, labels, min_chunk_size=_MIN_CHUNK_SIZE
        )
    return labels


@jit_inline
def _hash_pair(low: int, high: int) -> np.uint64:
    """Mix two indices with the SplitMix64 finalizer."""
    bits = np.uint64(low) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(high)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_kernel
def _sum_rows(
    graph: DistanceGraph, weights: FloatArray, eps: float, sums: FloatArray, start: int, stop: int
) -> np.uint64:
    """Fill `sums`, and return a checksum to which an edge and its reverse add 0."""
    checksum = np.uint64(0)
    for row in range(start, stop):
        total = weights[row]
        for edge in range(np.uint64(graph.offsets[row]), np.uint64(graph.offsets[row + 1])):
            target = graph.targets[edge]
            if graph.distances[edge] <= eps and target != row:
                total += weights[np.uint64(target)]
                pair_hash = _hash_pair(min(row, target), max(row, target))
                checksum += pair_hash if row < target else np.uint64(0) - pair_hash
        sums[row] = total
    return checksum


@jit_kernel
def _expand_clusters(
    graph: DistanceGraph, is_core: BoolArray, eps: float, stack: IntArray, labels: IntArray
) -> None:
    cluster_count = 0
    for seed in range(len(labels)):
        if not is_core[seed] or labels[seed] >= 0:
            continue
        labels[seed], stack[0], top = cluster_count, seed, 1
        while top:
            top -= 1
            row = stack[top]
            for edge in range(np.uint64(graph.offsets[row]), np.uint64(graph.offsets[row + 1])):
                target = np.uint64(graph.targets[edge])
                if graph.distances[edge] <= eps and labels[target] < 0:
                    labels[target] = cluster_count
                    stack[top] = target
                    top += is_core[target]
        cluster_count += 1


@jit_kernel
def _assign_nearest(
    graph: DistanceGraph, is_core: BoolArray, labels: IntArray, start: int, stop: int
) -> None:
    """Move each border row to the cluster of its nearest core row; ties go to the lowest row."""
    for row in range(start, stop):
        if is_core[row] or labels[row] < 0:
            continue
        nearest = (np.inf, np.int64(row))
        for edge in range(graph.offsets[row], graph.offsets[row + 1]):
            candidate = (graph.distances[edge], np.int64(graph.targets[edge]))
            if is_core[candidate[1]] and candidate < nearest:
                nearest = candidate
        labels[row] = labels[nearest[1]]
