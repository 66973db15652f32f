"""The exact cluster ordering of OPTICS (Ankerst et al. 1999), by Prim's algorithm with lazy edges.

The edge from a processed point p to a point q weighs max(core(p), d(p, q)). Relaxing all of p's
edges when it is processed is quadratic, so only those slightly beyond its core distance are. The
others are deferred: each leaf has a bound up to which all of its edges are relaxed, and it searches
for its minimum remaining edge only when the minimum reachability exceeds that bound.

Ties follow scikit-learn: the lowest input index is processed first, and the predecessor is the
earliest processed point. Duplicates share one heap entry, and only the first of them has edges.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import Record, point_to_node_min_rdist
from geodense._numba.kdtree.traversal import (
    batch_to_node_min_rdist,
    batch_to_point_rdist,
    get_point,
    load_point_batch,
    push_children,
    push_leaf_and_siblings,
)
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.optics.heap import (
    ABSENT,
    ENTRY_DTYPE,
    Heap,
    decrease_key,
    pop_root,
    replace_root,
)
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import count_trailing_zeros, reduce_min, select_lanes, store
from geodense._numba.simd_wide import WIDTH, load, make_prefix_mask
from geodense._numba.sorting import argsort_by_keys
from geodense.typing import FloatArray, IntArray

#: Edges up to this multiple of a point's core rdist are relaxed when it is processed.
_EAGER_RDIST_FACTOR = 3.0
#: The reachability of a unique point whose duplicates are all processed. No edge improves it.
_PROCESSED = -1.0
_NO_POINT = -1


class ClusterOrdering(NamedTuple):
    """One element per position in the ordering. The groups follow one another."""

    #: The index of the input point.
    points: IntArray
    reachability_rdists: FloatArray
    #: The position of the point from which it was reached, or -1.
    predecessors: IntArray
    #: The first position of each group, followed by the point count.
    group_offsets: IntArray


class _PrimState(NamedTuple):
    max_rdist: float

    # One element per input point.
    inverse_indices: IntArray
    #: The next input point at the same unique point.
    next_duplicates: IntArray

    # One element per unique point.
    core_rdists: FloatArray
    #: The lowest unprocessed input point.
    pending_points: IntArray
    reachability_rdists: FloatArray
    predecessors: IntArray
    #: The position of the first duplicate, and its core rdist; infinite until it is processed.
    positions: IntArray
    source_rdists: FloatArray
    point_leaves: IntArray

    #: For each node, its number of unprocessed unique points or, unless a leaf, of such children.
    pending_counts: IntArray


class _Workspace(NamedTuple):
    #: Unique points, by reachability and then by lowest unprocessed input point.
    seeds: Heap
    #: Leaves, by the rdist up to which their edges are relaxed.
    deferred_leaves: Heap
    stack: IntArray
    lane_buffer: FloatArray


def compute_ordering(
    tree: KDTree,
    inverse_indices: IntArray,
    groups: IntArray | None,
    core_rdists: FloatArray,
    max_rdist: float,
) -> ClusterOrdering:
    """Order the input points of each group of `tree`.

    Args:
        tree: The points, with duplicates merged.
        inverse_indices: The unique point of each input point.
        groups: The group of each input point, as passed to `build_tree`.
        core_rdists: The core rdist of each unique point; infinite if it exceeds `max_rdist`.
        max_rdist: The maximum length of an edge.
    """
    point_count, unique_count, nodes = len(inverse_indices), len(tree.counts), tree.nodes
    start_points: IntArray
    if groups is None:
        start_points, offsets = np.arange(point_count, dtype=np.int32), np.array([0, point_count])
    else:
        start_points, offsets = argsort_by_keys(groups), np.append(0, np.bincount(groups).cumsum())
    node_sizes = nodes["stop"] - nodes["start"]
    state = _PrimState(
        max_rdist=min(max_rdist, np.finfo(float).max),
        inverse_indices=inverse_indices,
        next_duplicates=np.empty(point_count, np.int32),
        core_rdists=core_rdists,
        pending_points=np.full(unique_count, _NO_POINT, np.int32),
        reachability_rdists=np.full(unique_count + WIDTH, np.inf),
        predecessors=np.full(unique_count, _NO_POINT, np.int32),
        positions=np.empty(unique_count, np.int32),
        source_rdists=np.full(unique_count + WIDTH, np.inf),
        point_leaves=np.repeat(tree.leaves.astype(np.int32), node_sizes[tree.leaves]),
        pending_counts=np.where(nodes["child"], 2, node_sizes).astype(np.int32),
    )
    ordering = ClusterOrdering(
        np.empty_like(start_points), np.empty(point_count), np.empty_like(start_points), offsets
    )
    point_slots, leaf_slots = (np.full(n, ABSENT, np.int32) for n in (unique_count, len(nodes)))

    def order_chunk(start_position: int, stop_position: int) -> None:
        """Order the groups that start in a range of positions."""
        start, stop = offsets.searchsorted((start_position, stop_position)).tolist()
        if start == stop:
            return
        capacity = node_sizes[start:stop].max()  # the first nodes are the roots of the groups
        workspace = _Workspace(
            Heap(np.empty(capacity, ENTRY_DTYPE), point_slots),
            Heap(np.empty(min(capacity, len(tree.leaves)), ENTRY_DTYPE), leaf_slots),
            np.empty(2 * tree.depth + 2, np.int64),
            np.empty(WIDTH),
        )
        _order_groups(tree, state, workspace, start_points, ordering, start, stop)

    parallel_for(order_chunk, point_count, min_chunk_size=2000)
    return ordering


@jit_kernel
def _order_groups(
    tree: KDTree,
    state: _PrimState,
    workspace: _Workspace,
    start_points: IntArray,
    ordering: ClusterOrdering,
    start: int,
    stop: int,
) -> None:
    seeds, deferred_leaves = workspace.seeds, workspace.deferred_leaves
    cursor, stop_position = ordering.group_offsets[start], ordering.group_offsets[stop]
    for point in start_points[cursor:stop_position][::-1]:
        unique = state.inverse_indices[point]
        state.next_duplicates[point] = state.pending_points[unique]
        state.pending_points[unique] = point
    seed_count = leaf_count = 0
    for position in range(cursor, stop_position):
        while leaf_count and (
            not seed_count or deferred_leaves.entries[0].key < seeds.entries[0].key
        ):
            leaf = deferred_leaves.entries[0].item
            bound, seed_count = _relax_minimum_edges(tree, state, workspace, leaf, seed_count)
            if bound < state.max_rdist:
                replace_root(deferred_leaves, leaf_count, leaf, bound, 0)
            else:
                leaf_count = pop_root(deferred_leaves, leaf_count)
        if seed_count:
            point, unique = seeds.entries[0].rank, seeds.entries[0].item
            seed_count = pop_root(seeds, seed_count)
        else:  # no point is reachable: start from the lowest unprocessed one
            while (
                state.pending_points[state.inverse_indices[start_points[cursor]]]
                != start_points[cursor]
            ):
                cursor += 1
            point = start_points[cursor]
            unique = state.inverse_indices[point]
        rdist, leaf = state.reachability_rdists[unique], state.point_leaves[unique]
        ordering.points[position], ordering.reachability_rdists[position] = point, rdist
        ordering.predecessors[position] = state.predecessors[unique]
        state.pending_points[unique] = duplicate = state.next_duplicates[point]
        if duplicate == _NO_POINT:
            _mark_processed(tree, state, unique)
        elif rdist < np.inf:
            seed_count = decrease_key(seeds, seed_count, unique, rdist, duplicate)
        core_rdist = state.core_rdists[unique]
        if core_rdist < state.source_rdists[unique]:  # the first duplicate of a core point
            state.source_rdists[unique], state.positions[unique] = core_rdist, position
            bound = min(_EAGER_RDIST_FACTOR * core_rdist, state.max_rdist)
            seed_count = _relax_edges_within(tree, state, workspace, unique, bound, seed_count)
            slot = deferred_leaves.slots[leaf]
            if bound < (state.max_rdist if slot == ABSENT else deferred_leaves.entries[slot].key):
                leaf_count = decrease_key(deferred_leaves, leaf_count, leaf, bound, 0)


@jit_inline
def _mark_processed(tree: KDTree, state: _PrimState, unique: int) -> None:
    state.reachability_rdists[unique] = _PROCESSED
    node_index = state.point_leaves[unique]
    while node_index >= 0:
        state.pending_counts[node_index] -= 1
        if state.pending_counts[node_index]:
            break
        node_index = tree.nodes[node_index].parent


@jit_inline
def _relax_edges_within(
    tree: KDTree,
    state: _PrimState,
    workspace: _Workspace,
    source: int,
    max_rdist: float,
    seed_count: int,
) -> int:
    """Relax the edges up to `max_rdist` of `source`, the latest point. Return the seed count."""
    x, y, z = get_point(tree, source)
    stack, ancestor = workspace.stack, np.uint64(state.point_leaves[source])
    stack[0], top = ancestor, np.int64(state.pending_counts[ancestor] > 0)
    while tree.nodes[ancestor].parent >= 0:
        node = tree.nodes[ancestor]
        margin = min(min(x - node.x0, node.x1 - x), min(y - node.y0, node.y1 - y))
        if tree.is_spherical:
            margin = min(margin, min(z - node.z0, node.z1 - z))
        if margin * margin > max_rdist:  # the node's box contains the search radius
            break
        parent = np.uint64(node.parent)
        sibling = 2 * tree.nodes[parent].child + 1 - np.int64(ancestor)
        stack[np.uint64(top)], ancestor = sibling, parent
        top += _has_pending_within(tree, state, sibling, source, max_rdist)
    while top:
        top -= 1
        node = tree.nodes[np.uint64(stack[np.uint64(top)])]
        if node.child:
            for child in (node.child + 0, node.child + 1):
                stack[np.uint64(top)] = child
                top += _has_pending_within(tree, state, child, source, max_rdist)
            continue
        rdists = batch_to_point_rdist(tree, load_point_batch(tree, node.start), source)
        weights = max(rdists, state.core_rdists[np.uint64(source)])
        mask = (weights < load(state.reachability_rdists, node.start)) & (weights <= max_rdist)
        mask &= make_prefix_mask(node.stop - node.start)
        store(workspace.lane_buffer, 0, weights)
        while mask:
            lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
            weight = workspace.lane_buffer[np.uint64(lane)]
            seed_count = _update_seed(
                state, workspace, source, node.start + lane, weight, seed_count
            )
    return seed_count


@jit_inline
def _has_pending_within(
    tree: KDTree, state: _PrimState, node_index: int, source: int, max_rdist: float
) -> bool:
    index, point = np.uint64(node_index), np.uint64(source)
    rdist = point_to_node_min_rdist(tree.nodes[index], tree.x[point], tree.y[point], tree.z[point])
    return (rdist <= max_rdist) & (state.pending_counts[index] > 0)


@jit_inline
def _update_seed(
    state: _PrimState,
    workspace: _Workspace,
    source: int,
    target: int,
    weight: float,
    seed_count: int,
) -> int:
    index = np.uint64(target)
    state.reachability_rdists[index] = weight
    state.predecessors[index] = state.positions[np.uint64(source)]
    return decrease_key(workspace.seeds, seed_count, target, weight, state.pending_points[index])


@jit_helper
def _relax_minimum_edges(
    tree: KDTree, state: _PrimState, workspace: _Workspace, leaf: int, seed_count: int
) -> tuple[float, int]:
    """Relax all minimum edges from `leaf` to unprocessed points.

    Return their weight, or `state.max_rdist` if there is none, and the seed count.
    """
    first, size = tree.nodes[leaf].start, tree.nodes[leaf].stop - tree.nodes[leaf].start
    batch, stack, bound = load_point_batch(tree, first), workspace.stack, state.max_rdist
    core_rdists = select_lanes(make_prefix_mask(size), load(state.source_rdists, first), np.inf)
    top = push_leaf_and_siblings(tree, leaf, stack)
    while top:
        top -= 1
        node_index = stack[top]
        node: Record = tree.nodes[node_index]
        if not state.pending_counts[node_index]:
            continue
        if not max(batch_to_node_min_rdist(node, batch), core_rdists) <= bound:
            continue
        if node.child:
            top = push_children(tree, node_index, get_point(tree, first), stack, top)
            continue
        mask = load(state.reachability_rdists, node.start) != _PROCESSED
        mask &= make_prefix_mask(node.stop - node.start)
        while mask:
            target, mask = node.start + count_trailing_zeros(mask), mask & (mask - 1)
            weights = max(batch_to_point_rdist(tree, batch, target), core_rdists)
            if not weights <= bound:
                continue
            bound = reduce_min(weights)
            source_mask = weights <= bound
            while source_mask:
                source = first + count_trailing_zeros(source_mask)
                source_mask &= source_mask - 1
                current = state.reachability_rdists[target]
                is_earlier = state.positions[source] < state.predecessors[target]
                if bound < current or (bound == current and is_earlier):
                    seed_count = _update_seed(state, workspace, source, target, bound, seed_count)
    return bound, seed_count
