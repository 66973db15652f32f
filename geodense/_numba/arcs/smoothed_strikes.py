"""The strike count convolved with a Gaussian on the sphere, by gridding and a separable filter.

Locations are processed by tile, in a local frame that puts the tile on the equator, so the
antimeridian and the poles need no special case. The swaths are scan-converted and spread onto a
lattice, which is convolved and then interpolated at the locations. Spreading and interpolation use
B-splines, whose variance is subtracted from that of the filter. Only non-empty tiles are processed,
so a small σ is not expensive. The lattice is fixed to the globe, so the value at one location does
not depend on the other locations.

Near land the filter is bilateral: it also weights each node by its distance inland, because
storms weaken quickly over land.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import (
    Arcs,
    flag_strong_arcs,
    intersect_arc_with_cap,
    is_ball_within_radius,
)
from geodense._numba.arcs.cell_index import CellIndex, get_member_range, index_arcs
from geodense._numba.arcs.inland import InlandDistances
from geodense._numba.arcs.lattice import (
    FILTER_RADIUS,
    NODES_PER_SIGMA,
    PADDING,
    Lattice,
    NodeBox,
    clear_box,
    compute_filter_weights,
    convolve_lattice,
    expand_box,
    filter_inland_nodes,
    integrate_lattice,
)
from geodense._numba.arcs.swath_tiles import (
    LocalBasis,
    Tiles,
    compute_local_basis,
    group_into_tiles,
    rotate_to_local_frame,
)
from geodense._numba.arcs.swaths import ClipWindow, Scanlines, add_arc
from geodense._numba.arcs.vectors import (
    Vector,
    combine_linearly,
    dot_product,
    get_column_vector,
    get_row_vector,
)
from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense.typing import FloatArray

#: The scanline density at which a narrow swath cannot fall between two lines, and its limits.
_LINES_PER_RADIUS = 18
_LINES_PER_NODE_LIMITS = 10, 100
_SIGMAS_PER_TILE = 28
#: In radians.
_MAX_TILE_SIZE = 0.44
#: In radians, about 0.6 mm. Tile indices would overflow for a smaller σ.
_MIN_SIGMA = 1e-10


class _SmoothingInput(NamedTuple):
    arcs: Arcs
    cell_index: CellIndex
    tiles: Tiles
    unit_vectors: FloatArray
    radius: float
    min_wind: float
    inland: InlandDistances


def smooth_strikes(
    arcs: Arcs,
    lon_lat: FloatArray,
    unit_vectors: FloatArray,
    radius: float,
    min_wind: float,
    sigma: float,
    inland: InlandDistances,
) -> FloatArray:
    """Return the smoothed strike count at each location.

    `lon_lat` (n, 2), in degrees, and `unit_vectors` (3, n) are the same locations. `radius` and
    `sigma` are in radians.
    """
    sigma = max(sigma, _MIN_SIGMA)
    spacing, tile_size = sigma / NODES_PER_SIGMA, min(_SIGMAS_PER_TILE * sigma, _MAX_TILE_SIZE)
    tiles = group_into_tiles(lon_lat, tile_size)
    # In the local frame, a tile's edges deviate from a square by less than `tile_size` / 4.
    center_node = math.ceil(0.75 * tile_size / spacing) + 2 + FILTER_RADIUS + PADDING
    strong_arcs = np.flatnonzero(flag_strong_arcs(arcs.wind, min_wind))
    search_radius = radius + math.sqrt(2) * (FILTER_RADIUS + PADDING) * spacing + tile_size
    cell_index = index_arcs(arcs, strong_arcs, search_radius, 16 * len(tiles.centers))
    inputs = _SmoothingInput(arcs, cell_index, tiles, unit_vectors, radius, min_wind, inland)
    size, filter_weights = 2 * center_node + 1, compute_filter_weights(center_node, spacing)
    lines_per_node = math.ceil(
        np.clip(_LINES_PER_RADIUS * spacing / radius, *_LINES_PER_NODE_LIMITS)
    )
    lines = np.arange(-center_node * lines_per_node, center_node * lines_per_node) + 0.5
    longitudes = lines * spacing / lines_per_node
    directions = np.column_stack([np.cos(longitudes), np.sin(longitudes)])
    max_spans = 2 * np.bincount(arcs.storm[strong_arcs], minlength=1).max() + 4
    smoothed_counts = np.empty(len(lon_lat))

    def smooth_chunk(start: int, stop: int) -> None:
        spans, span_counts = np.empty((max_spans, len(lines), 2)), np.zeros(len(lines), np.int64)
        sin_cos_radius = math.sin(radius), math.cos(radius)
        scanlines = Scanlines(
            spacing / lines_per_node, directions, spans, span_counts, *sin_cos_radius
        )
        distances, is_pending = np.empty((size, size), np.int64), np.zeros((size, size), bool)
        values, buffer, smoothed = np.empty((3, size, size))
        lattice = Lattice(
            spacing,
            lines_per_node,
            *filter_weights,
            values,
            buffer,
            smoothed,
            distances,
            is_pending,
        )
        positions = np.empty((np.diff(tiles.offsets[start : stop + 1]).max(initial=0), 2))
        _smooth_tiles(inputs, scanlines, lattice, positions, smoothed_counts, start, stop)

    parallel_for(smooth_chunk, len(tiles.centers), min_chunk_size=2)
    return smoothed_counts


@jit_inline
def _compute_spline_weights(position: float) -> tuple[int, Vector]:
    """Return the first node of the quadratic B-spline at `position`, and its three weights."""
    nearest_node = int(position + 0.5)
    offset = position - nearest_node
    return nearest_node - 1, (
        0.5 * (0.5 - offset) ** 2,
        0.75 - offset * offset,
        0.5 * (0.5 + offset) ** 2,
    )


@jit_kernel
def _smooth_tiles(
    inputs: _SmoothingInput,
    scanlines: Scanlines,
    lattice: Lattice,
    positions: FloatArray,
    smoothed_counts: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Fill `smoothed_counts` for a range of tiles. `positions` buffers lattice coordinates."""
    tiles, values, center_node = inputs.tiles, lattice.smoothed, len(lattice.values) // 2
    for tile in range(start, stop):
        basis = compute_local_basis(tiles.centers[tile, 0], tiles.centers[tile, 1])
        members = tiles.order[tiles.offsets[tile] : tiles.offsets[tile + 1]]
        west, south, east, north = len(values), len(values), 0, 0
        for k in range(len(members)):
            x, y, z = rotate_to_local_frame(
                basis, get_column_vector(inputs.unit_vectors, members[k])
            )
            positions[k, 0] = math.atan(y / x) / lattice.spacing + center_node
            positions[k, 1] = math.asin(z) / lattice.spacing + center_node
            u = _compute_spline_weights(positions[k, 0])[0]
            v = _compute_spline_weights(positions[k, 1])[0]
            west, south = min(west, u), min(south, v)
            east, north = max(east, u + 3), max(north, v + 3)
        box = NodeBox(west, south, east, north)
        covering_count, partial_count = _rasterize_swaths(
            inputs, scanlines, lattice, basis, expand_box(box, FILTER_RADIUS)
        )
        if partial_count:
            integrate_lattice(lattice, expand_box(box, FILTER_RADIUS))
            convolve_lattice(lattice, box)
            for k in range(len(members)):
                u, v = int(positions[k, 0] + 0.5), int(positions[k, 1] + 0.5)
                for i in range(9):
                    lattice.is_pending[u - 1 + i // 3, v - 1 + i % 3] = True
            filter_inland_nodes(inputs.inland, lattice, basis, box)
        for k in range(len(members)):
            total = float(covering_count)
            if partial_count:
                u, u_weights = _compute_spline_weights(positions[k, 0])
                v, v_weights = _compute_spline_weights(positions[k, 1])
                for i in range(3):
                    node_values = values[u + i, v], values[u + i, v + 1], values[u + i, v + 2]
                    total += u_weights[i] * dot_product(node_values, v_weights)
            smoothed_counts[members[k]] = total


@jit_helper
def _rasterize_swaths(
    inputs: _SmoothingInput,
    scanlines: Scanlines,
    lattice: Lattice,
    basis: LocalBasis,
    box: NodeBox,
) -> tuple[int, int]:
    """Spread onto `lattice` the edges of the swaths that may cover part of `box`.

    Return the number of swaths that cover all of `box`, and the number that were spread.
    """
    arcs, members = inputs.arcs, inputs.cell_index.members
    spacing, center_node = lattice.spacing, len(lattice.values) // 2
    west, east = (box.west - 1 - center_node) * spacing, (box.east - center_node) * spacing
    south, north = (box.south - 1 - center_node) * spacing, (box.north - center_node) * spacing
    lines_per_node = lattice.lines_per_node
    window_start, window_stop = (box.west - 1) * lines_per_node, box.east * lines_per_node
    window = ClipWindow(window_start, window_stop, math.tan(south), math.tan(north))
    lon, lat = (west + east) / 2, (south + north) / 2
    equator_point = combine_linearly(basis[0], math.cos(lon), basis[1], math.sin(lon))
    center = combine_linearly(equator_point, math.cos(lat), basis[2], math.sin(lat))
    half_diagonal = math.hypot(east - west, north - south) / 2
    # A track beyond `outer_radius` misses `box`; one within `inner_radius` covers all of it.
    outer_radius, inner_radius = inputs.radius + half_diagonal, inputs.radius - half_diagonal
    outer_sin, outer_cos = math.sin(outer_radius), math.cos(outer_radius)
    inner_sin, inner_cos = math.sin(inner_radius), math.cos(inner_radius)

    covering_count = partial_count = 0
    k, member_stop = get_member_range(inputs.cell_index, basis[0])
    while k < member_stop:
        storm_start, covers_box = k, False
        while k < member_stop and arcs.storm[members[k]] == arcs.storm[members[storm_start]]:
            if (
                inner_radius > 0
                and not covers_box
                and is_ball_within_radius(arcs, members[k], center, inner_radius)
            ):
                entry_angle, exit_angle = _find_strike_interval(
                    inputs, members[k], center, inner_sin, inner_cos
                )
                covers_box = entry_angle <= exit_angle
            k += 1
        if covers_box:
            covering_count += 1
            continue
        line_start, line_stop, end_point = window_stop, window_start, (0.0, 0.0, 0.0)
        for i in members[storm_start:k]:
            if is_ball_within_radius(arcs, i, center, outer_radius):
                entry_angle, exit_angle = _find_strike_interval(
                    inputs, i, center, outer_sin, outer_cos
                )
                if entry_angle <= exit_angle:
                    origin = rotate_to_local_frame(basis, get_row_vector(arcs.origin, i))
                    heading = rotate_to_local_frame(basis, get_row_vector(arcs.heading, i))
                    start, stop, end_point = add_arc(
                        scanlines, window, (origin, heading), entry_angle, exit_angle, end_point
                    )
                    line_start, line_stop = min(line_start, start), max(line_stop, stop)
        if line_start < line_stop:
            if not partial_count:
                clear_box(lattice.values, expand_box(box, PADDING - 1))
            _spread_span_edges(scanlines, lattice, line_start, line_stop)
            partial_count += 1
    return covering_count, partial_count


@jit_helper
def _find_strike_interval(
    inputs: _SmoothingInput, i: int, center: Vector, sin_radius: float, cos_radius: float
) -> tuple[float, float]:
    """Like `intersect_arc_with_cap`, but only where the wind is at least `inputs.min_wind`."""
    entry_angle, exit_angle = intersect_arc_with_cap(inputs.arcs, i, center, sin_radius, cos_radius)
    start_wind, end_wind = inputs.arcs.wind[i, 0], inputs.arcs.wind[i, 1]
    threshold_angle = (
        2 * inputs.arcs.ball[i, 3] * ((inputs.min_wind - start_wind) / (end_wind - start_wind))
    )
    if start_wind < inputs.min_wind:
        return max(entry_angle, threshold_angle), exit_angle
    return entry_angle, min(
        exit_angle, threshold_angle
    ) if end_wind < inputs.min_wind else exit_angle


@jit_helper
def _spread_span_edges(
    scanlines: Scanlines, lattice: Lattice, line_start: int, line_stop: int
) -> None:
    """Move the spans to `lattice` as a difference array in latitude: +1 at starts, −1 at ends."""
    values, center_offset = lattice.values, len(lattice.values) // 2 + 0.5
    nodes_per_radian = 1 / lattice.spacing
    line_width = 1 / lattice.lines_per_node
    for line in range(line_start, line_stop):
        u = np.uint32((line + 0.5) * line_width)
        east_weight = ((line + 0.5) * line_width - u) * line_width
        west_weight = line_width - east_weight
        for k in range(scanlines.span_counts[line]):
            for edge in range(2):
                v, v_weights = _compute_spline_weights(
                    math.atan(scanlines.spans[k, line, edge]) * nodes_per_radian + center_offset
                )
                for j in range(3):
                    row = np.uint32(v + j)
                    values[u, row] += (1 - 2 * edge) * west_weight * v_weights[j]
                    values[np.uint32(u + 1), row] += (1 - 2 * edge) * east_weight * v_weights[j]
        scanlines.span_counts[line] = 0
