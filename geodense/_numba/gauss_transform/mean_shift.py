"""Mean shift from each point to its attractor, with memoization per lattice cell.

After `_MIN_CELL_VISITS` visits to a cell, mean shift also runs from its four corners. If they all
converge to one endpoint, every later trajectory that enters the cell is assigned that endpoint.
"""

from typing import Any, NamedTuple

import numpy as np

from geodense._numba.gauss_transform.ascent import MeanShiftState, advance_state, create_state
from geodense._numba.gauss_transform.lattice import (
    MAX_HALO_SIGMAS,
    NODE_COUNT,
    NODES_PER_SIGMA,
    ROW_STRIDE,
    Lattice,
    get_cell_node,
    get_nearest_node,
    get_node_position,
    spread_sources,
)
from geodense._numba.gauss_transform.local_projection import (
    BoundingBox,
    LocalProjection,
    project_point,
    unproject_point,
)
from geodense._numba.gauss_transform.patches import get_patch_bounds, parallel_for_patches
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import RecordArray, point_to_node_min_rdist
from geodense._numba.kdtree.tree import KDTree, build_tree
from geodense._numba.parallel import parallel_take
from geodense.typing import FloatArray, IntArray

#: Endpoints within this many σ are one mode. The density between two such modes is within a
#: relative 1e-5 of theirs.
MODE_MERGE_RADIUS = 0.15

#: A trajectory this far outside its patch is out of bounds, and continues on a new lattice.
_MARGIN_SIGMAS, _MARGIN_RADIANS = 6.0, 0.2
_MIN_CELL_VISITS = 12
#: After this many rounds, over 90σ, a trajectory is on a ridge. It is then merged with any other
#: that started a round in the same cell, whose side is `_RIDGE_CELL_SIGMAS`.
_MIN_RIDGE_ROUNDS, _RIDGE_CELL_SIGMAS = 16, 0.25
_NO_ENDPOINT = -1
#: The `density` of an endpoint at which a trajectory went out of bounds.
_OUT_OF_BOUNDS = -1

_ENDPOINT_DTYPE = np.dtype([(name, np.float64) for name in ("x", "y", "z", "u", "v", "density")])
_CACHE_ENTRY_DTYPE = np.dtype(
    [
        ("patch_id", np.int32),  # the patch for which the entry is valid
        ("visit_count", np.int32),  # of the node's cell
        ("cell_endpoint", np.int32),  # of every trajectory that enters the node's cell
        ("node_endpoint", np.int32),  # of the trajectory that starts at the node
        ("nearby_endpoint", np.int32),  # the latest endpoint whose nearest node this is
    ]
)


class ConvergedPoints(NamedTuple):
    """The endpoints of mean shift trajectories. Several may belong to one attractor."""

    #: Cartesian coordinates (3, n), with z = 0 on a plane.
    coordinates: FloatArray
    #: The density at each endpoint.
    densities: FloatArray
    #: The endpoint index of each starting point.
    endpoint_indices: IntArray


class _PatchContext(NamedTuple):
    #: The index of the patch's first point and first endpoint. Its `patch_id` is `start + 1`.
    start: int
    box: BoundingBox
    projection: LocalProjection
    squared_margin: float
    lattice: Lattice
    #: One `_CACHE_ENTRY_DTYPE` record per lattice node.
    cache: Any
    #: `_ENDPOINT_DTYPE` records.
    endpoints: Any


def run_mean_shift(sources: GaussianSources, seeds: KDTree) -> ConvergedPoints:
    """Run mean shift on the density of `sources`, from each unique point of `seeds`."""
    rounds = [_run_round(sources, seeds)]
    #: For each endpoint of all rounds, the index of the endpoint that continues it, or its own.
    successors = [np.arange(len(rounds[0].densities))]
    endpoint_count = len(successors[0])
    cell_endpoints: dict[tuple[float, ...], int] = {}
    while len(pending := np.flatnonzero(rounds[-1].densities == _OUT_OF_BOUNDS)):
        coordinates = rounds[-1].coordinates[: 2 + seeds.is_spherical].take(pending, axis=1)
        if len(rounds) >= _MIN_RIDGE_ROUNDS:
            cells = np.floor(coordinates.T / (_RIDGE_CELL_SIGMAS * sources.sigma)).tolist()
            for i, cell in zip(pending, cells, strict=True):
                successors[-1][i] = cell_endpoints.setdefault(tuple(cell), successors[-1][i])
            is_first = successors[-1][pending] == endpoint_count - len(successors[-1]) + pending
            if not is_first.any():
                break
            pending, coordinates = pending[is_first], coordinates.compress(is_first, axis=1)
        next_seeds, seed_indices = build_tree(coordinates)
        rounds.append(_run_round(sources, next_seeds))
        successors[-1][pending] = endpoint_count + rounds[-1].endpoint_indices[seed_indices]
        successors.append(endpoint_count + np.arange(len(rounds[-1].densities)))
        endpoint_count += len(successors[-1])
    return _resolve_successors(rounds, np.concatenate(successors))


def _resolve_successors(rounds: list[ConvergedPoints], successors: IntArray) -> ConvergedPoints:
    """Replace each endpoint of the first round by its last successor, by pointer jumping."""
    if len(rounds) == 1:
        return rounds[0]
    while not np.array_equal(jumped := successors[successors], successors):
        successors = jumped
    final_indices = successors[: len(rounds[0].densities)]
    coordinates = np.hstack([points.coordinates for points in rounds]).take(final_indices, axis=1)
    densities = np.concatenate([points.densities for points in rounds])[final_indices]
    return ConvergedPoints(coordinates, densities, rounds[0].endpoint_indices)


def _run_round(sources: GaussianSources, seeds: KDTree) -> ConvergedPoints:
    """Run mean shift until each trajectory converges, or leaves the lattice of its seed."""
    endpoints = np.empty(len(seeds.counts), _ENDPOINT_DTYPE)
    endpoint_indices = np.empty(len(seeds.counts), np.int32)
    margin = min(_MARGIN_SIGMAS * sources.sigma, _MARGIN_RADIANS if seeds.is_spherical else np.inf)
    parallel_for_patches(
        _find_endpoints,
        sources,
        seeds,
        margin,
        endpoints,
        endpoint_indices,
        halo_sigmas=MAX_HALO_SIGMAS - _MARGIN_SIGMAS + margin / sources.sigma,
        create_workspace=lambda: np.zeros(NODE_COUNT, _CACHE_ENTRY_DTYPE),
    )
    is_used = np.zeros(len(endpoint_indices), bool)
    is_used[endpoint_indices] = True
    used_indices, ranks = np.flatnonzero(is_used), np.empty_like(endpoint_indices)
    ranks[used_indices] = np.arange(len(used_indices))
    endpoints, endpoint_indices = endpoints[used_indices], parallel_take(ranks, endpoint_indices)
    coordinates = np.array([endpoints["x"], endpoints["y"], endpoints["z"]])
    return ConvergedPoints(coordinates, endpoints["density"].copy(), endpoint_indices)


@jit_kernel
def _find_endpoints(
    sources: GaussianSources,
    seeds: KDTree,
    margin: float,
    endpoints: Any,
    endpoint_indices: IntArray,
    lattice: Lattice,
    cache: Any,
    patches: RecordArray,
) -> None:
    for record in patches:
        start, stop, box = record.start + 0, record.stop, get_patch_bounds(seeds, record)
        projection, _ = spread_sources(sources, lattice, box)
        patch = _PatchContext(start, box, projection, margin**2, lattice, cache, endpoints)
        next_index = start
        for i in range(start, stop):
            u, v = project_point(projection, seeds.x[i], seeds.y[i], seeds.z[i])
            state, index = _follow_trajectory(patch, create_state(u, v), True)
            while index == _NO_ENDPOINT and state.remaining_iterations:
                _resolve_cell_endpoint(patch, get_cell_node(state.u, state.v))
                state, index = _follow_trajectory(patch, state, True)
            if index == _NO_ENDPOINT:
                index, next_index, endpoint = next_index, next_index + 1, endpoints[next_index]
                endpoint.u, endpoint.v, endpoint.density = state.u, state.v, state.density
                endpoint.x, endpoint.y, endpoint.z = unproject_point(projection, state.u, state.v)
                _get_cache_entry(patch, get_nearest_node(state.u, state.v)).nearby_endpoint = index
            endpoint_indices[i] = index


@jit_inline
def _get_cache_entry(patch: _PatchContext, node: int) -> Any:
    """Return the entry of `node`, after resetting it if it belongs to another patch."""
    entry = patch.cache[node]
    if entry.patch_id != patch.start + 1:
        entry.patch_id, entry.visit_count = patch.start + 1, 0
        entry.cell_endpoint = entry.node_endpoint = entry.nearby_endpoint = _NO_ENDPOINT
    return entry


@jit_helper
def _follow_trajectory(
    patch: _PatchContext, state: MeanShiftState, count_visits: bool
) -> tuple[MeanShiftState, int]:
    """Iterate to an endpoint. Return the state and the endpoint's index, `_NO_ENDPOINT` if new.

    With `count_visits`, also return `_NO_ENDPOINT`, with iterations remaining, on the visit that
    brings a cell to `_MIN_CELL_VISITS`.
    """
    while state.remaining_iterations:
        entry = _get_cache_entry(patch, get_cell_node(state.u, state.v))
        if entry.cell_endpoint != _NO_ENDPOINT:
            return state, entry.cell_endpoint
        entry.visit_count += count_visits
        if count_visits and entry.visit_count == _MIN_CELL_VISITS:
            return state, _NO_ENDPOINT
        state = advance_state(patch.lattice, patch.projection, state)
        x, y, z = unproject_point(patch.projection, state.u, state.v)
        is_out_of_bounds = point_to_node_min_rdist(patch.box, x, y, z) > patch.squared_margin
        index = _get_cache_entry(patch, get_nearest_node(state.u, state.v)).nearby_endpoint
        if index != _NO_ENDPOINT and _is_at_endpoint(
            state, is_out_of_bounds, patch.endpoints[index]
        ):
            return state, index
        if is_out_of_bounds:
            return MeanShiftState(state.u, state.v, float(_OUT_OF_BOUNDS), 0.0, 0), _NO_ENDPOINT
    return state, _NO_ENDPOINT


@jit_inline
def _is_at_endpoint(state: MeanShiftState, is_out_of_bounds: bool, endpoint: Any) -> bool:
    if endpoint.density == _OUT_OF_BOUNDS:  # trajectories that exit at one node are merged
        return is_out_of_bounds
    squared_distance = (endpoint.u - state.u) ** 2 + (endpoint.v - state.v) ** 2
    return squared_distance < (MODE_MERGE_RADIUS * NODES_PER_SIGMA) ** 2


@jit_inline
def _resolve_cell_endpoint(patch: _PatchContext, cell: int) -> None:
    """Set the `cell_endpoint` of `cell` if its four corners converge to one known endpoint."""
    for corner in range(4):
        node = cell + corner % 2 + corner // 2 * ROW_STRIDE
        entry = _get_cache_entry(patch, node)
        if entry.node_endpoint == _NO_ENDPOINT:
            u, v = get_node_position(node)
            entry.node_endpoint = _follow_trajectory(patch, create_state(u, v), False)[1]
        if (
            entry.node_endpoint == _NO_ENDPOINT
            or entry.node_endpoint != patch.cache[cell].node_endpoint
        ):
            return
    patch.cache[cell].cell_endpoint = patch.cache[cell].node_endpoint
