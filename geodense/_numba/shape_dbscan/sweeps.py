"""Exact DBSCAN on shapes in three sweeps: find core shapes, link them, label the borders.

No neighbor list is stored. A sweep skips every pair that cannot change its result, so most
distances are never computed.
"""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense._numba.shape_dbscan.distance import (
    compute_box_rdist,
    compute_polyline_rdist,
    get_vector,
)
from geodense._numba.shape_dbscan.index import MIN_CHUNK_SIZE, ShapeIndex, compute_node_rdist
from geodense._numba.union_find import find_root, union_sets
from geodense.typing import BoolArray, FloatArray, IntArray

_CORE_PHASE, _LINK_PHASE, _FIRST_BORDER_PHASE, _NEAREST_BORDER_PHASE = range(4)
_BORDER_PHASES = {"first": _FIRST_BORDER_PHASE, "nearest": _NEAREST_BORDER_PHASE}
_UNKNOWN, _NO_CORE = -1, -2


class Neighborhoods(NamedTuple):
    """What makes two shapes neighbors, besides the segments in the index."""

    max_rdist: float
    #: Each shape's time, or an empty array, and the maximum difference.
    times: FloatArray
    time_eps: float
    #: In CSR form, the shapes that each one contains or is contained in: their distance is 0.
    containment_offsets: IntArray
    containment_shapes: IntArray


class _State(NamedTuple):
    weights: FloatArray
    min_weight: float
    is_core: BoolArray
    #: The union-find forest. A root is the lowest core shape of its set.
    parent: IntArray
    rank: IntArray
    labels: IntArray
    #: Per shape: the neighbor weight in the core phase, the best rdist in the nearest phase.
    scores: FloatArray
    nearest_shapes: IntArray
    #: Per node: a shape whose set holds all the node's core shapes, `_NO_CORE` or `_UNKNOWN`.
    node_sets: IntArray


def cluster_shapes(
    index: ShapeIndex,
    neighborhoods: Neighborhoods,
    weights: FloatArray,
    min_weight: float,
    border: str,
) -> tuple[IntArray, BoolArray]:
    """Return the labels, numbered by each cluster's first core shape, and the core mask."""
    state = _create_state(index, weights, min_weight, np.full(len(weights), -1, np.int64))
    _run_sweep(_CORE_PHASE, index, neighborhoods, state)
    np.greater_equal(state.scores, min_weight, out=state.is_core)
    _run_sweep(_LINK_PHASE, index, neighborhoods, state)
    _label_core_shapes(state)
    if border != "noise":
        _run_sweep(_BORDER_PHASES[border], index, neighborhoods, state)
    return state.labels, state.is_core


def assign_nearest_labels(
    index: ShapeIndex, neighborhoods: Neighborhoods, core_labels: IntArray
) -> IntArray:
    """Return `core_labels`, with each −1 replaced by the label of the nearest core neighbor."""
    state = _create_state(index, np.ones(len(core_labels)), 0.0, core_labels.astype(np.int64))
    _run_sweep(_NEAREST_BORDER_PHASE, index, neighborhoods, state)
    return state.labels


def _create_state(
    index: ShapeIndex, weights: FloatArray, min_weight: float, labels: IntArray
) -> _State:
    count = len(weights)
    parent, rank = np.arange(count), np.arange(count)
    node_sets = np.full(len(index.nodes), _UNKNOWN)
    return _State(
        weights,
        min_weight,
        labels >= 0,
        parent,
        rank,
        labels,
        weights.copy(),
        rank.copy(),
        node_sets,
    )


def _run_sweep(phase: int, index: ShapeIndex, neighborhoods: Neighborhoods, state: _State) -> None:
    def sweep_chunk(start: int, stop: int) -> None:
        stack = np.empty(index.depth + 2, np.int64)
        stamps = np.zeros(len(state.labels) if phase == _CORE_PHASE else 0, np.int32)
        _sweep_shapes(phase, index, neighborhoods, state, stack, stamps, start, stop)

    parallel_for(sweep_chunk, len(state.labels), min_chunk_size=MIN_CHUNK_SIZE)


@jit_inline
def _is_settled(phase: int, state: _State, shape: int) -> bool:
    """Return whether no further neighbor can change the result of `phase` for `shape`."""
    if phase == _CORE_PHASE:
        return state.scores[shape] >= state.min_weight
    return state.is_core[shape] != (phase == _LINK_PHASE)


@jit_helper
def _is_candidate(
    phase: int,
    neighborhoods: Neighborhoods,
    state: _State,
    stamps: IntArray,
    shape: int,
    other: int,
) -> bool:
    """Return whether `other` would change the result for `shape` if it were within eps."""
    times = neighborhoods.times
    if other == shape or (len(times) and abs(times[shape] - times[other]) > neighborhoods.time_eps):
        return False
    if phase == _CORE_PHASE:
        return stamps[other] != shape + 1
    if not state.is_core[other]:
        return False
    if phase == _LINK_PHASE:
        return other < shape and find_root(state.parent, other) != find_root(state.parent, shape)
    label = state.labels[shape]
    return phase == _NEAREST_BORDER_PHASE or label < 0 or state.labels[other] < label


@jit_inline
def _is_node_linked(index: ShapeIndex, state: _State, node_index: int, shape: int) -> bool:
    """Return whether all core shapes of a node are known to be in the set of `shape`.

    Without this test, linking would visit every pair of neighbors. Sets only merge, so an entry of
    `state.node_sets` stays valid, whichever thread wrote it.
    """
    node, member = index.nodes[node_index], state.node_sets[node_index]
    if member == _UNKNOWN:
        member = _NO_CORE
        for i in range(node.child, node.child + 2) if node.child else range(node.start, node.stop):
            if node.child:
                other = state.node_sets[i]
            else:
                other = index.shapes[i] if state.is_core[index.shapes[i]] else _NO_CORE
            if other == _NO_CORE:
                continue
            if other == _UNKNOWN or (
                member != _NO_CORE
                and find_root(state.parent, other) != find_root(state.parent, member)
            ):
                return False
            member = other
        state.node_sets[node_index] = member
    return member == _NO_CORE or find_root(state.parent, member) == find_root(state.parent, shape)


@jit_inline
def _get_first_vertex(index: ShapeIndex, shape: int) -> tuple[float, float, float]:
    polyline = index.shape_polylines[index.shape_offsets[shape]]
    return get_vector(index.vertices, index.first_vertices[polyline])


@jit_helper
def _add_neighbor(
    phase: int,
    index: ShapeIndex,
    state: _State,
    stamps: IntArray,
    shape: int,
    other: int,
    rdist: float,
) -> None:
    if phase == _CORE_PHASE:
        stamps[other] = shape + 1
        state.scores[shape] += state.weights[other]
    elif phase == _LINK_PHASE:
        union_sets(state.parent, state.rank, shape, other)
    elif phase == _FIRST_BORDER_PHASE:
        state.labels[shape] = state.labels[other]
    elif (
        state.labels[shape] < 0
        or rdist < state.scores[shape]
        or (  # ties break by coordinates, so that the row order has no effect
            rdist == state.scores[shape]
            and _get_first_vertex(index, other)
            < _get_first_vertex(index, state.nearest_shapes[shape])
        )
    ):
        state.labels[shape] = state.labels[other]
        state.scores[shape], state.nearest_shapes[shape] = rdist, other


@jit_helper
def _search_polyline(
    phase: int,
    index: ShapeIndex,
    neighborhoods: Neighborhoods,
    state: _State,
    stack: IntArray,
    stamps: IntArray,
    polyline: int,
) -> None:
    """Add the candidates within eps of `polyline` as neighbors of its shape."""
    shape, max_rdist = index.shapes[polyline], neighborhoods.max_rdist
    sufficient_rdist = 0.0 if phase == _NEAREST_BORDER_PHASE else max_rdist
    low, high = get_vector(index.boxes, polyline), get_vector(index.boxes, polyline, 3)
    stack[0], top = index.roots[shape], 1
    while top:
        top -= 1
        node, node_shape = index.nodes[stack[top]], index.node_shapes[stack[top]]
        if (
            compute_node_rdist(node, low, high) > max_rdist
            or (phase == _LINK_PHASE and _is_node_linked(index, state, stack[top], shape))
            or (
                node_shape >= 0
                and not _is_candidate(phase, neighborhoods, state, stamps, shape, node_shape)
            )
        ):
            continue
        if node.child:
            # The child that holds `polyline` is searched first, as it settles the shape soonest.
            is_right = polyline >= index.nodes[node.child].stop
            stack[top], stack[top + 1] = node.child + 1 - is_right, node.child + is_right
            top += 2
            continue
        for other in range(node.start, node.stop):
            other_low, other_high = (
                get_vector(index.boxes, other),
                get_vector(index.boxes, other, 3),
            )
            other_shape = index.shapes[other]
            if compute_box_rdist(low, high, other_low, other_high) > max_rdist or not _is_candidate(
                phase, neighborhoods, state, stamps, shape, other_shape
            ):
                continue
            rdist = compute_polyline_rdist(
                index.vertices,
                (index.first_vertices[polyline], index.last_vertices[polyline]),
                (index.first_vertices[other], index.last_vertices[other]),
                index.is_spherical,
                max_rdist,
                sufficient_rdist,
            )
            if rdist <= max_rdist:
                _add_neighbor(phase, index, state, stamps, shape, other_shape, rdist)
                if _is_settled(phase, state, shape):
                    return


@jit_kernel
def _sweep_shapes(
    phase: int,
    index: ShapeIndex,
    neighborhoods: Neighborhoods,
    state: _State,
    stack: IntArray,
    stamps: IntArray,
    start: int,
    stop: int,
) -> None:
    """Run `phase` for a range of `index.query_order`. `stamps` marks the neighbors counted."""
    offsets = neighborhoods.containment_offsets
    for shape in index.query_order[start:stop]:
        if _is_settled(phase, state, shape):
            continue
        for other in neighborhoods.containment_shapes[offsets[shape] : offsets[shape + 1]]:
            if _is_candidate(phase, neighborhoods, state, stamps, shape, other):
                _add_neighbor(phase, index, state, stamps, shape, other, 0.0)
        for i in range(index.shape_offsets[shape], index.shape_offsets[shape + 1]):
            if not _is_settled(phase, state, shape):
                polyline = index.shape_polylines[i]
                _search_polyline(phase, index, neighborhoods, state, stack, stamps, polyline)


@jit_kernel
def _label_core_shapes(state: _State) -> None:
    cluster_count = 0
    for shape in range(len(state.labels)):
        if state.is_core[shape]:
            root = find_root(state.parent, shape)
            state.labels[shape] = cluster_count if root == shape else state.labels[root]
            cluster_count += root == shape
