"""Minimum spanning trees under mutual reachability, by Borůvka's algorithm on the k-d tree.

Each round merges every component with its nearest one, so there are at most log₂ n rounds.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.outgoing_edges import (
    MIN_CHUNK_SIZE,
    SearchState,
    create_state,
    find_minimum_outgoing_edges,
    update_component_bound,
)
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.parallel import parallel_for, parallel_map, split_range
from geodense._numba.union_find import find_root, union_sets
from geodense.typing import FloatArray, IntArray


class Edges(NamedTuple):
    """Weighted edges between unique points."""

    sources: IntArray
    targets: IntArray
    weights: FloatArray


class _Merge(NamedTuple):
    """One element per component of a round."""

    #: The source point of its minimum outgoing edge, or -1.
    edge_sources: IntArray
    #: The union-find forest.
    parents: IntArray
    #: Its ranks 0, 1, 2, …, which every round shares, so one per unique point.
    ranks: IntArray
    #: For a root: its component in the next round.
    labels: IntArray


def compute_spanning_forest(
    tree: KDTree, core_rdists: FloatArray, tie_break_epsilon: float = 0.0
) -> Edges:
    """Compute the minimum spanning tree of each group of `tree`.

    Args:
        tree: The points.
        core_rdists: The squared core distance of each unique point.
        tie_break_epsilon: This fraction of both core rdists is added to each edge weight, which
            breaks ties in favor of the denser point.
    """
    point_count = len(core_rdists)
    state = create_state(tree, core_rdists, None, tie_break_epsilon)
    edge_count = point_count - tree.root_count
    edges = Edges(
        np.empty(edge_count, np.int32), np.empty(edge_count, np.int32), np.empty(edge_count)
    )
    component_count, ranks = point_count, np.arange(point_count, dtype=np.int32)
    while component_count > tree.root_count:
        edge_sources = find_minimum_outgoing_edges(tree, state, component_count)
        parents, labels = ranks[:component_count].copy(), np.empty(component_count, np.int32)
        merge = _Merge(edge_sources, parents, ranks, labels)
        component_count = _merge_components(state, merge, edges)
        parallel_for(_relabel_components, point_count, state, merge, min_chunk_size=MIN_CHUNK_SIZE)
        parallel_for(_revalidate_candidates, point_count, state, min_chunk_size=MIN_CHUNK_SIZE)
    return edges


def _merge_components(state: SearchState, merge: _Merge, edges: Edges) -> int:
    """Append the outgoing edges to `edges`, label the merged components, and return their count."""
    chunks = split_range(len(merge.parents), MIN_CHUNK_SIZE // 2)
    parallel_map(lambda chunk: _unite_components(state, merge, *chunk), chunks)
    root_counts = parallel_map(lambda chunk: _break_cycles(state, merge, *chunk), chunks)
    *first_labels, component_count = accumulate(root_counts, initial=0)
    parallel_map(
        lambda k: _append_edges(state, merge, edges, first_labels[k], *chunks[k]),
        range(len(chunks)),
    )
    return component_count


@jit_inline
def _get_successor(state: SearchState, merge: _Merge, component: int) -> int:
    """Return the target component of the outgoing edge of `component`; itself if it has none."""
    source = merge.edge_sources[component]
    return component if source < 0 else int(state.components[state.candidate_neighbors[source]])


@jit_kernel
def _unite_components(state: SearchState, merge: _Merge, start: int, stop: int) -> None:
    for component in range(start, stop):
        union_sets(merge.parents, merge.ranks, component, _get_successor(state, merge, component))


@jit_kernel
def _break_cycles(state: SearchState, merge: _Merge, start: int, stop: int) -> int:
    """Drop one edge from the cycle of each set, and return the number of the sets' roots.

    A set has one edge per member, so exactly one cycle, whose edges have equal weights. The edge of
    its last component is replaced by that of the root, which leaves one edge per other member.
    """
    root_count = 0
    for root in range(start, stop):
        if merge.parents[root] != root:
            continue
        # Brent's cycle detection. `last` is the maximum component since `marker`.
        marker, last, component, step = root, root, _get_successor(state, merge, root), 1
        while component != marker:
            last = max(last, component)
            if not step & (step - 1):
                marker = last = component
            component, step = _get_successor(state, merge, component), step + 1
        merge.edge_sources[last] = merge.edge_sources[root]
        root_count += 1
    return root_count


@jit_kernel
def _append_edges(
    state: SearchState, merge: _Merge, edges: Edges, label: int, start: int, stop: int
) -> None:
    """Number the roots from `label`, and append the edge of every other component."""
    edge = len(merge.ranks) - len(merge.parents) + start - label
    for component in range(start, stop):
        if merge.parents[component] == component:
            merge.labels[component], state.component_bounds[label] = label, np.inf
            label += 1
        else:
            edges.sources[edge] = source = merge.edge_sources[component]
            edges.targets[edge] = state.candidate_neighbors[source]
            edges.weights[edge] = state.candidate_weights[source]
            edge += 1


@jit_kernel
def _relabel_components(state: SearchState, merge: _Merge, start: int, stop: int) -> None:
    for point in range(np.uint64(start), np.uint64(stop)):
        root = find_root(merge.parents, int(state.components[point]))
        state.components[point] = merge.labels[np.uint64(root)]


@jit_kernel
def _revalidate_candidates(state: SearchState, start: int, stop: int) -> None:
    """Discard candidates now in the point's component; the rest initialize the next bounds."""
    for point in range(np.uint64(start), np.uint64(stop)):
        if state.candidate_neighbors[point] >= 0:
            if state.components[state.candidate_neighbors[point]] == state.components[point]:
                state.candidate_neighbors[point] = -1
            else:
                update_component_bound(state, point)
