"""Merge the attractors in each connected component of the superlevel set density ≥ `level`.

The curvature of the logarithm of a sum of Gaussians is bounded below by that of one Gaussian. One
evaluation therefore proves that an entire *safe disk*, centered on the end of the mean shift step,
is above the level. A flood fill of the lattice connects adjacent nodes whose disks overlap or are
joined by a segment above the level. A connection too narrow for that contains a saddle point:
Newton's method locates it, and mean shift from both of its sides finds the modes that it connects.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.gauss_transform.ascent import (
    SADDLE_PERTURBATION,
    advance_state,
    compute_dominant_eigenpair,
    create_state,
)
from geodense._numba.gauss_transform.lattice import (
    MAX_HALO_SIGMAS,
    NODE_COUNT,
    NODES_PER_SIGMA,
    ROW_STRIDE,
    DensityDerivatives,
    Lattice,
    evaluate_derivatives,
    get_nearest_node,
    get_node_position,
    is_on_lattice,
    spread_sources,
)
from geodense._numba.gauss_transform.local_projection import LocalProjection, project_point
from geodense._numba.gauss_transform.mean_shift import ConvergedPoints
from geodense._numba.gauss_transform.patches import get_patch_bounds, parallel_for_patches
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import RecordArray
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.union_find import find_root, union_sets
from geodense.typing import IntArray

#: The flood fill expands nodes above `level` times this ratio, and searches for saddle points from
#: those below `level` divided by it. Within one node of a saddle point, the density is at least
#: 0.83 of that at the saddle point.
_LEVEL_RATIO = 0.8
_MIN_STEP = 0.01 * NODES_PER_SIGMA
_MAX_NEWTON_ITERATIONS = 8
_NO_ATTRACTOR = _NO_NODE = -1

#: The state of a lattice node, valid for the patch `patch_id`. Its safe disk has the center `u`,
#: `v`, and is empty if `radius` is negative.
_NODE_STATE_DTYPE = np.dtype(
    [
        *[(name, np.float32) for name in ("u", "v", "radius")],
        *[(name, np.int32) for name in ("patch_id", "attractor")],
        *[(name, np.bool_) for name in ("is_expandable", "is_near_saddle", "is_saddle_resolved")],
    ],
    align=True,
)


class _Attractors(NamedTuple):
    endpoints: ConvergedPoints
    #: The attractor of each endpoint; negative if that attractor is below `level`.
    endpoint_labels: IntArray
    level: float
    #: The union-find forest of the attractors, shared by all threads.
    parents: IntArray
    #: The union-find ranks 0, 1, 2, …, for both attractors and lattice nodes.
    ranks: IntArray


class _FloodFillWorkspace(NamedTuple):
    """The scratch arrays of one thread."""

    #: One `_NODE_STATE_DTYPE` record per lattice node.
    states: Any
    #: The union-find forest of the lattice nodes.
    parents: IntArray
    #: The queue length, followed by the nodes in the order of their first visit.
    queue: IntArray


class _FloodFillContext(NamedTuple):
    patch_id: int
    level: float
    projection: LocalProjection
    lattice: Lattice
    workspace: _FloodFillWorkspace
    ranks: IntArray


def merge_attractors(
    sources: GaussianSources, endpoints: ConvergedPoints, endpoint_labels: IntArray, level: float
) -> IntArray:
    """Return, for each attractor, the lowest attractor index in its connected component.

    `endpoints` is the result of mean shift from `sources.tree`. `endpoint_labels` has the attractor
    of each endpoint, or a negative value if that attractor is below `level`.
    """
    attractor_count = endpoint_labels.max() + 1
    ranks = np.arange(max(attractor_count, NODE_COUNT), dtype=np.int32)
    parents = ranks[:attractor_count].copy()
    attractors = _Attractors(endpoints, endpoint_labels, level, parents, ranks)
    parallel_for_patches(
        _flood_fill_patches,
        sources,
        sources.tree,
        attractors,
        halo_sigmas=MAX_HALO_SIGMAS,
        create_workspace=_create_workspace,
        can_share=False,
    )
    roots = attractors.parents
    while (roots[roots] != roots).any():
        roots = roots[roots]
    return roots


def _create_workspace() -> _FloodFillWorkspace:
    parents, queue = np.empty(NODE_COUNT, np.int32), np.empty(NODE_COUNT, np.int32)
    return _FloodFillWorkspace(np.zeros(NODE_COUNT, _NODE_STATE_DTYPE), parents, queue)


@jit_kernel
def _flood_fill_patches(
    sources: GaussianSources,
    tree: KDTree,
    attractors: _Attractors,
    lattice: Lattice,
    workspace: _FloodFillWorkspace,
    patches: RecordArray,
) -> None:
    endpoint_indices, (states, parents, queue) = attractors.endpoints.endpoint_indices, workspace
    for patch in patches:
        start, stop = patch.start, patch.stop
        has_attractor = False
        for i in range(start, stop):
            has_attractor |= attractors.endpoint_labels[endpoint_indices[i]] >= 0
        if not has_attractor:
            continue
        projection, leaf_count = spread_sources(sources, lattice, get_patch_bounds(tree, patch))
        context = _FloodFillContext(
            start + 1, attractors.level, projection, lattice, workspace, attractors.ranks
        )
        queue[0] = head = 0
        for leaf in lattice.leaves[:leaf_count]:
            _seed_nodes(context, attractors, tree, tree.nodes[leaf].start, tree.nodes[leaf].stop)
        while head < queue[0]:
            head += 1
            if states[queue[head]].is_expandable:
                _expand_node(context, queue[head])
            if states[queue[head]].is_near_saddle:
                _connect_across_saddle(context, queue[head])
        for node in queue[1 : head + 1]:
            if states[node].attractor != _NO_ATTRACTOR:
                root_state = states[find_root(parents, node)]
                _assign_attractor(attractors, root_state, states[node].attractor)


@jit_inline
def _seed_nodes(
    context: _FloodFillContext, attractors: _Attractors, tree: KDTree, start: int, stop: int
) -> None:
    """Assign attractors to the nodes at their endpoints and at their points above the level.

    Points and endpoints that lie on two lattices connect the components of adjacent patches.
    """
    endpoints, states, previous_endpoint = attractors.endpoints, context.workspace.states, -1
    for i in range(start, stop):
        endpoint = endpoints.endpoint_indices[i]
        attractor = attractors.endpoint_labels[endpoint]
        u, v = project_point(context.projection, tree.x[i], tree.y[i], tree.z[i])
        if attractor < 0 or not is_on_lattice(u, v):
            continue
        state = _visit_node(context, get_nearest_node(u, v))
        if _compute_center_distance(state, u, v) <= state.radius:
            _assign_attractor(attractors, state, attractor)
        if endpoint != previous_endpoint:
            xyz = endpoints.coordinates
            u, v = project_point(
                context.projection, xyz[0, endpoint], xyz[1, endpoint], xyz[2, endpoint]
            )
            node, previous_endpoint = _find_connected_node(context, u, v), endpoint
            if node != _NO_NODE:
                _assign_attractor(attractors, states[node], attractor)


@jit_inline
def _assign_attractor(attractors: _Attractors, state: Any, attractor: int) -> None:
    """Set `state.attractor`, and merge `attractor` with the one that it replaces."""
    if state.attractor != _NO_ATTRACTOR and state.attractor != attractor:
        union_sets(attractors.parents, attractors.ranks, state.attractor, attractor)
    state.attractor = attractor


@jit_inline
def _visit_node(context: _FloodFillContext, node: int) -> Any:
    """Return the state of `node`. The first visit initializes it and enqueues the node."""
    if context.workspace.states[node].patch_id != context.patch_id:
        _initialize_node(context, node)
    return context.workspace.states[node]


@jit_helper
def _initialize_node(context: _FloodFillContext, node: int) -> None:
    state, queue, level = context.workspace.states[node], context.workspace.queue, context.level
    u, v = get_node_position(node)
    derivatives = evaluate_derivatives(context.lattice, context.projection, u, v)
    state.patch_id, state.attractor, state.radius = context.patch_id, _NO_ATTRACTOR, -1.0
    state.is_expandable = derivatives.density > _LEVEL_RATIO * level and is_on_lattice(u, v)
    state.is_near_saddle = state.is_saddle_resolved = False
    if state.is_expandable:
        squared_step = derivatives.du**2 + derivatives.dv**2
        squared_radius = squared_step + _compute_squared_safe_radius(derivatives, level)
        state.u, state.v = u + derivatives.du, v + derivatives.dv
        has_disk = squared_radius >= 0 and is_on_lattice(state.u, state.v)
        state.radius = math.sqrt(squared_radius) if has_disk else -1.0
        state.is_near_saddle = (
            derivatives.density * _LEVEL_RATIO < level and _compute_newton_step(derivatives)[2]
        )
    queue[0] += 1
    queue[queue[0]] = context.workspace.parents[node] = node


@jit_inline
def _compute_squared_safe_radius(derivatives: DensityDerivatives, level: float) -> float:
    """Return the squared radius of the safe disk for a zero gradient; negative below `level`."""
    return 2 * derivatives.variance * math.log(derivatives.density / level)


@jit_inline
def _compute_center_distance(state: Any, u: float, v: float) -> float:
    return math.sqrt((state.u - u) ** 2 + (state.v - v) ** 2)


@jit_inline
def _expand_node(context: _FloodFillContext, node: int) -> None:
    """Visit the four neighbors of `node`, and merge it with those that are connected to it."""
    state, parents = context.workspace.states[node], context.workspace.parents
    for offset in (-ROW_STRIDE, -1, 1, ROW_STRIDE):
        neighbor = _visit_node(context, node + offset)
        if offset < 0 or min(state.radius, neighbor.radius) < 0:
            continue
        is_separate = find_root(parents, node) != find_root(parents, node + offset)
        if is_separate and _is_segment_above_level(
            context, np.float64(state.u), np.float64(state.v), np.float64(state.radius), neighbor
        ):
            union_sets(parents, context.ranks, node, node + offset)


@jit_helper
def _is_segment_above_level(
    context: _FloodFillContext, u: float, v: float, verified_length: float, target: Any
) -> bool:
    """Test the segment from u, v to the safe disk of `target`, from `verified_length` on."""
    length = _compute_center_distance(target, u, v)
    while verified_length < length - target.radius:
        direction_u, direction_v = (target.u - u) / length, (target.v - v) / length
        sample_u, sample_v = u + verified_length * direction_u, v + verified_length * direction_v
        derivatives = evaluate_derivatives(context.lattice, context.projection, sample_u, sample_v)
        if not derivatives.density >= context.level:
            return False
        shift = derivatives.du * direction_u + derivatives.dv * direction_v
        half_chord = math.sqrt(shift**2 + _compute_squared_safe_radius(derivatives, context.level))
        verified_length += max(shift + half_chord, _MIN_STEP)
    return True


@jit_helper
def _find_connected_node(context: _FloodFillContext, u: float, v: float) -> int:
    """Return the node nearest to u, v if the two are connected, else `_NO_NODE`.

    The density at u, v must be at least the level.
    """
    if not is_on_lattice(u, v):
        return _NO_NODE
    state = _visit_node(context, get_nearest_node(u, v))
    if state.radius < 0:  # the component is too small for the node's safe disk: give it one at u, v
        state.u, state.v, state.radius = u, v, _MIN_STEP
    is_connected = _is_segment_above_level(context, u, v, 0.0, state)
    return get_nearest_node(u, v) if is_connected else _NO_NODE


@jit_inline
def _compute_newton_step(derivatives: DensityDerivatives) -> tuple[float, float, bool]:
    """Return the step to a stationary point, and whether that is a saddle within one node."""
    uu = derivatives.uu - 1 + derivatives.du * derivatives.du / derivatives.variance
    uv = derivatives.uv + derivatives.du * derivatives.dv / derivatives.variance
    vv = derivatives.vv - 1 + derivatives.dv * derivatives.dv / derivatives.variance
    determinant = uu * vv - uv * uv
    du = (uv * derivatives.dv - vv * derivatives.du) / determinant
    dv = (uv * derivatives.du - uu * derivatives.dv) / determinant
    return du, dv, determinant < 0 and du * du + dv * dv < 1


@jit_helper
def _connect_across_saddle(context: _FloodFillContext, node: int) -> None:
    """Find a saddle point near `node`. If it is above the level, merge the modes on its sides."""
    u, v = get_node_position(node)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        derivatives = evaluate_derivatives(context.lattice, context.projection, u, v)
        du, dv, is_near_saddle = _compute_newton_step(derivatives)
        u, v = u + du, v + dv
        if not (
            is_near_saddle
            and is_on_lattice(u, v)
            and derivatives.density > _LEVEL_RATIO * context.level
        ):
            return
        if du * du + dv * dv < _MIN_STEP**2:
            break
    state = _visit_node(context, get_nearest_node(u, v))
    is_unconverged = du * du + dv * dv >= _MIN_STEP**2
    if derivatives.density < context.level or state.is_saddle_resolved or is_unconverged:
        return
    state.is_saddle_resolved = True
    _, direction_u, direction_v = compute_dominant_eigenpair(derivatives)
    offset_u, offset_v = SADDLE_PERTURBATION * direction_u, SADDLE_PERTURBATION * direction_v
    forward_node = _find_mode_node(context, u + offset_u, v + offset_v)
    backward_node = _find_mode_node(context, u - offset_u, v - offset_v)
    if forward_node != _NO_NODE and backward_node != _NO_NODE:
        union_sets(context.workspace.parents, context.ranks, forward_node, backward_node)


@jit_helper
def _find_mode_node(context: _FloodFillContext, u: float, v: float) -> int:
    """Return the node at which mean shift from u, v converges or exits the lattice."""
    state = create_state(u, v)
    while state.remaining_iterations and is_on_lattice(state.u, state.v):
        u, v = state.u, state.v
        state = advance_state(context.lattice, context.projection, state)
    return _find_connected_node(context, u, v)
