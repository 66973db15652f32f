"""The minimum outgoing edge of each component under mutual reachability: one step of Borůvka's.

The mutual reachability of two points is the maximum of their distance and their two core
distances; all three are rdists here. Each point caches a candidate neighbor or a lower bound, which
avoids most searches in later steps.

A large subtree within one component is searched as a whole, by a dual-tree traversal. A search per
leaf would be quadratic where many boxes are about equally far, as a ring's are from its center.
"""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.kdtree.capsules import (
    batch_to_capsule_min_rdist,
    capsule_to_capsule_min_rdist,
    compute_capsules,
)
from geodense._numba.kdtree.node_sums import compute_node_ranges
from geodense._numba.kdtree.nodes import (
    RecordArray,
    compute_squared_diagonal,
    node_to_node_min_rdist,
)
from geodense._numba.kdtree.traversal import (
    batch_to_node_min_rdist,
    batch_to_point_rdist,
    get_point,
    load_point_batch,
    parallel_for_leaves,
    push_children,
    push_leaf_and_siblings,
)
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import select_lanes, store
from geodense._numba.simd_wide import WIDTH, load, make_prefix_mask, splat
from geodense._numba.union_find import compare_and_swap
from geodense.typing import FloatArray, IntArray

#: The minimum number of points per task in a pass over all points.
MIN_CHUNK_SIZE = 50_000
#: The minimum number of points in a subtree that takes a dual-tree traversal.
_MIN_DUAL_TREE_SIZE = 128


class SearchState(NamedTuple):
    # One element per unique point.
    core_rdists: FloatArray
    #: The core rdist that applies when the point is the query, not the neighbor.
    query_core_rdists: FloatArray
    #: Stored as floats, so that they can be compared in the same SIMD vectors as distances.
    components: FloatArray
    #: The nearest point in another component, or -1 if unknown.
    candidate_neighbors: IntArray
    #: The weight of the edge to the candidate neighbor or, if unknown, a lower bound on it.
    candidate_weights: FloatArray

    # One element per node.
    capsules: RecordArray
    node_min_core_rdists: FloatArray
    node_min_components: FloatArray
    node_max_components: FloatArray

    #: For each component, a strict upper bound on its minimum outgoing edge weight. Threads update
    #: it without a lock: a lost update reduces pruning, but never changes the result.
    component_bounds: FloatArray
    tie_break_epsilon: float


def compute_component_separations(
    tree: KDTree, core_rdists: FloatArray, components: IntArray
) -> FloatArray:
    """Return the minimum outgoing edge weight of each component; infinite if it has none."""
    state = create_state(tree, core_rdists, components)
    edge_sources = find_minimum_outgoing_edges(tree, state, int(components.max()) + 1)
    return np.where(edge_sources < 0, np.inf, state.candidate_weights[edge_sources])


def compute_min_reachability(tree: KDTree, core_rdists: FloatArray) -> FloatArray:
    """Return, for each unique point, the minimum eps² at which it is a core or border point."""
    point_count = len(core_rdists)
    query_core_rdists, weights = np.zeros((2, point_count + WIDTH))
    state = create_state(tree, core_rdists)
    state = state._replace(query_core_rdists=query_core_rdists, candidate_weights=weights)
    find_minimum_outgoing_edges(tree, state, point_count)
    return np.minimum(weights[:point_count], core_rdists)


def create_state(
    tree: KDTree,
    core_rdists: FloatArray,
    components: IntArray | None = None,
    tie_break_epsilon: float = 0.0,
) -> SearchState:
    """Return a state without candidates. By default, each point is a separate component."""
    point_count = len(core_rdists)
    padded_core_rdists, labels, weights, bounds = np.zeros((4, point_count + WIDTH))
    neighbors = np.empty(point_count, np.int32)

    def initialize_chunk(start: int, stop: int) -> None:
        chunk = slice(start, stop)
        padded_core_rdists[chunk] = weights[chunk] = core_rdists[chunk]
        labels[chunk] = np.arange(start, stop) if components is None else components[chunk]
        neighbors[chunk], bounds[chunk] = -1, np.inf

    parallel_for(initialize_chunk, point_count, min_chunk_size=MIN_CHUNK_SIZE)
    min_core_rdists, min_components, max_components = np.empty((3, len(tree.nodes)))
    # The maxima are not needed, and `max_components` is overwritten before each search.
    compute_node_ranges(tree, padded_core_rdists, min_core_rdists, max_components)
    return SearchState(
        core_rdists=padded_core_rdists,
        query_core_rdists=padded_core_rdists,
        components=labels,
        candidate_neighbors=neighbors,
        candidate_weights=weights,
        capsules=compute_capsules(tree),
        node_min_core_rdists=min_core_rdists,
        node_min_components=min_components,
        node_max_components=max_components,
        component_bounds=bounds,
        tie_break_epsilon=tie_break_epsilon,
    )


def find_minimum_outgoing_edges(tree: KDTree, state: SearchState, component_count: int) -> IntArray:
    """Return the source point of each component's minimum outgoing edge, or -1 if it has none."""
    compute_node_ranges(
        tree, state.components, state.node_min_components, state.node_max_components
    )
    parallel_for_leaves(_find_candidate_neighbors, tree, state, buffer_size=2 * WIDTH)
    edge_sources = np.full(component_count, -1, np.int32)
    parallel_for(
        _select_edge_sources, len(tree.counts), state, edge_sources, min_chunk_size=MIN_CHUNK_SIZE
    )
    return edge_sources


@jit_inline
def update_component_bound(state: SearchState, point: int | np.uint64) -> None:
    """Lower the bound of the component of `point` to just above the weight of its candidate."""
    # The bound is strict, so tied edges are not pruned and thread timing cannot change the result.
    bound = state.candidate_weights[point] * (1 + 1e-15) + 1e-300
    component = np.uint32(state.components[point])
    if bound < state.component_bounds[component]:
        state.component_bounds[component] = bound


@jit_kernel
def _find_candidate_neighbors(
    tree: KDTree,
    state: SearchState,
    stack: IntArray,
    lane_buffer: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Search for each point that has no candidate and could improve its component's bound."""
    for leaf in tree.leaves[start:stop]:
        first, size = tree.nodes[leaf].start, tree.nodes[leaf].stop - tree.nodes[leaf].start
        subtree = leaf
        parent = tree.nodes[leaf].parent
        while parent >= 0 and _get_node_component(state, parent) >= 0:
            subtree, parent = parent, tree.nodes[parent].parent
        if tree.nodes[subtree].stop - tree.nodes[subtree].start >= _MIN_DUAL_TREE_SIZE:
            if tree.nodes[subtree].start == first:
                _search_subtree(tree, state, subtree, stack, lane_buffer)
            continue
        store(lane_buffer, 0, splat(0.0))
        for lane in range(np.uint64(size)):
            point = np.uint64(first) + lane
            bound = state.component_bounds[np.uint32(state.components[point])]
            has_no_candidate = state.candidate_neighbors[point] < 0
            needs_search = has_no_candidate & (state.candidate_weights[point] < bound)
            lane_buffer[lane] = bound if needs_search else 0.0
        if not splat(0.0) < load(lane_buffer, 0):
            continue
        top = push_leaf_and_siblings(tree, leaf, stack)
        _search_leaf(tree, state, leaf, stack, top, lane_buffer, np.bool_(False))
        for lane in range(np.uint64(size)):
            point = np.uint64(first) + lane
            state.candidate_weights[point] = max(state.candidate_weights[point], lane_buffer[lane])
            if lane_buffer[lane + np.uint64(WIDTH)] >= 0:
                state.candidate_neighbors[point] = lane_buffer[lane + np.uint64(WIDTH)]
                update_component_bound(state, point)


@jit_helper
def _search_leaf(
    tree: KDTree,
    state: SearchState,
    leaf: int,
    stack: IntArray,
    top: Any,
    lane_buffer: FloatArray,
    use_capsules: bool | np.bool_,
) -> None:
    """Find the minimum outgoing edge from each point of `leaf` to the subtrees in `stack[:top]`.

    The first vector of `lane_buffer` has strict upper bounds on the weights, and is lowered to the
    weights found. A bound of 0 disables a lane. The second vector receives the neighbors, or -1.
    `use_capsules` is faster only if the subtrees are distant.
    """
    first, upper_bound, nearest = tree.nodes[leaf].start, load(lane_buffer, 0), splat(-1.0)
    batch = load_point_batch(tree, first)
    core_rdists, components = load(state.query_core_rdists, first), load(state.components, first)
    while top:
        top -= 1
        node_index = stack[top]
        node = tree.nodes[node_index]
        min_rdist = batch_to_node_min_rdist(node, batch)
        if use_capsules:
            min_rdist = max(
                min_rdist, batch_to_capsule_min_rdist(state.capsules[node_index], batch)
            )
        lower_bound = _compute_edge_weight(
            min_rdist,
            core_rdists,
            state.node_min_core_rdists[node_index],
            state.tie_break_epsilon,
        )
        if not (lower_bound < upper_bound) & (components != _get_node_component(state, node_index)):
            continue
        if node.child:
            top = push_children(tree, node_index, get_point(tree, first), stack, top)
            continue
        for neighbor in range(np.uint64(node.start), np.uint64(node.stop)):
            weight = _compute_edge_weight(
                batch_to_point_rdist(tree, batch, neighbor),
                core_rdists,
                state.core_rdists[neighbor],
                state.tie_break_epsilon,
            )
            improved_mask = (weight < upper_bound) & (components != state.components[neighbor])
            upper_bound = select_lanes(improved_mask, weight, upper_bound)
            nearest = select_lanes(improved_mask, neighbor, nearest)
    store(lane_buffer, 0, upper_bound)
    store(lane_buffer, WIDTH, nearest)


@jit_inline
def _search_subtree(
    tree: KDTree, state: SearchState, subtree: int, stack: IntArray, lane_buffer: FloatArray
) -> None:
    """Make the minimum outgoing edge of a `subtree` within one component its only candidate.

    A stack entry is a pair of nodes: one inside, as its offset from `subtree` in the high 32 bits,
    and one outside. The larger of the two is split or, if it is a leaf, searches the smaller.
    """
    nodes, component = tree.nodes, _get_node_component(state, subtree)
    bound, source, target = state.component_bounds[np.uint32(component)], -1, -1
    top = push_leaf_and_siblings(tree, subtree, stack)
    while top:
        top -= 1
        inside, outside = subtree + (stack[top] >> 32), stack[top] & 0xFFFFFFFF
        if _get_node_component(state, outside) == component:
            continue
        if _compute_pair_bound(tree, state, inside, outside) >= bound:
            continue
        is_inside_larger = compute_squared_diagonal(nodes[inside]) >= compute_squared_diagonal(
            nodes[outside]
        )
        larger, smaller = (inside, outside) if is_inside_larger else (outside, inside)
        left = nodes[larger].child + 0
        if left:
            left_bound = _compute_pair_bound(tree, state, left, smaller)
            is_right_nearer = _compute_pair_bound(tree, state, left + 1, smaller) < left_bound
            for child in (left + 1 - is_right_nearer, left + is_right_nearer):
                inside, outside = (child, smaller) if is_inside_larger else (smaller, child)
                stack[top], top = (inside - subtree) << 32 | outside, top + 1
            continue
        first, size = nodes[larger].start, nodes[larger].stop - nodes[larger].start
        store(lane_buffer, 0, select_lanes(make_prefix_mask(size), splat(bound), 0.0))
        stack[top] = smaller
        _search_leaf(tree, state, larger, stack[top:], np.int64(1), lane_buffer, np.bool_(True))
        for lane in range(size):
            if lane_buffer[lane] < bound:
                bound, point, neighbor = lane_buffer[lane], first + lane, lane_buffer[lane + WIDTH]
                source = point if is_inside_larger else int(neighbor)
                target = int(neighbor) if is_inside_larger else point
    # Which earlier candidates exist depends on thread timing, so they must not decide a tie.
    for point in range(np.uint64(nodes[subtree].start), np.uint64(nodes[subtree].stop)):
        state.candidate_neighbors[point] = -1
    if source >= 0:
        state.candidate_neighbors[source], state.candidate_weights[source] = target, bound
        update_component_bound(state, np.uint64(source))


@jit_inline
def _get_node_component(state: SearchState, node_index: int) -> float:
    """Return the component of all the points of a node, or -1 if they have several."""
    component = state.node_min_components[node_index]
    return component if component == state.node_max_components[node_index] else -1.0


@jit_inline
def _compute_pair_bound(
    tree: KDTree, state: SearchState, node_index: int, other_index: int
) -> float:
    """Return a lower bound on the weights of the edges between two nodes."""
    box_rdist = node_to_node_min_rdist(tree.nodes[node_index], tree.nodes[other_index])
    capsule_rdist = capsule_to_capsule_min_rdist(
        state.capsules[node_index], state.capsules[other_index]
    )
    return _compute_edge_weight(
        max(box_rdist, capsule_rdist),
        state.node_min_core_rdists[node_index],
        state.node_min_core_rdists[other_index],
        state.tie_break_epsilon,
    )


@jit_inline
def _compute_edge_weight(
    rdist: Any, query_core_rdist: Any, neighbor_core_rdist: float, tie_break_epsilon: float
) -> Any:
    """Return the weight for a scalar, or for a vector of queries."""
    mutual_reachability = max(max(query_core_rdist, neighbor_core_rdist), rdist)
    return mutual_reachability + (query_core_rdist + neighbor_core_rdist) * tie_break_epsilon


@jit_kernel
def _select_edge_sources(state: SearchState, edge_sources: IntArray, start: int, stop: int) -> None:
    """Write to `edge_sources` each component's first point with the minimum candidate weight."""
    weights = state.candidate_weights
    for point in range(start, stop):
        component, weight = np.uint32(state.components[point]), weights[point]
        if (state.candidate_neighbors[point] < 0) | (weight > state.component_bounds[component]):
            continue
        while True:
            current = edge_sources[component]
            if current >= 0 and (weights[current], np.int64(current)) < (weight, point):
                break
            if compare_and_swap(edge_sources, component, current, point):
                break
