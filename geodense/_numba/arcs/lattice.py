"""The lattice of one tile of `smooth_strikes`, and its Gaussian and bilateral filters."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.inland import InlandDistances, sample_inland_distance
from geodense._numba.arcs.swath_tiles import LocalBasis
from geodense._numba.arcs.vectors import combine_linearly
from geodense._numba.jit import jit_helper, jit_inline
from geodense.typing import BoolArray, FloatArray, IntArray

NODES_PER_SIGMA = 2
#: In nodes: the half-width of the filter, and the padding beyond it for the B-splines' support.
FILTER_RADIUS = 8
PADDING = 4
_UNSIGNED_FILTER_RADIUS = np.uint64(FILTER_RADIUS)
#: A smaller smoothed count is the rounding error of the integration.
_ROUNDING_ERROR = 1e-9


class Lattice(NamedTuple):
    """Nodes `spacing` apart, indexed [longitude, latitude] and centered on the tile."""

    spacing: float
    lines_per_node: int
    # The filter weights along each axis, indexed [tap, latitude].
    lon_weights: FloatArray
    lat_weights: FloatArray
    values: FloatArray
    #: The result of the filter's first pass.
    buffer: FloatArray
    #: The result of the filter.
    smoothed: FloatArray
    inland_distances: IntArray
    #: Whether a location is interpolated from the node, which then may need the bilateral filter.
    is_pending: BoolArray


class NodeBox(NamedTuple):
    """The nodes `[west:east, south:north]` of a lattice."""

    west: int
    south: int
    east: int
    north: int


def compute_filter_weights(center_node: int, spacing: float) -> tuple[FloatArray, FloatArray]:
    """Return the `lon_weights` and `lat_weights` of a lattice."""
    taps = np.arange(-FILTER_RADIUS, FILTER_RADIUS + 1)[:, None]
    rows = np.arange(-center_node, center_node + 1)
    spline_variance = 1 / 6 + 1 / 4  # of the linear and the quadratic B-spline
    lon_variances = (NODES_PER_SIGMA / np.cos(rows * spacing)) ** 2 - spline_variance
    lon_weights = np.exp(-0.5 * taps**2 / lon_variances)
    # A shorter parallel holds less of the Gaussian's mass.
    area_factors = np.sqrt(np.abs(np.cos((rows + taps) * spacing)))
    lat_weights = np.exp(-0.5 * taps**2 / (NODES_PER_SIGMA**2 - spline_variance)) * area_factors
    return lon_weights / lon_weights.sum(axis=0), lat_weights / lat_weights.sum(axis=0)


@jit_inline
def expand_box(box: NodeBox, margin: int) -> NodeBox:
    return NodeBox(box.west - margin, box.south - margin, box.east + margin, box.north + margin)


@jit_inline
def clear_box(values: FloatArray, box: NodeBox) -> None:
    for u in range(box.west, box.east):
        values[u, box.south : box.north] = 0.0


@jit_helper
def integrate_lattice(lattice: Lattice, box: NodeBox) -> None:
    """Turn the difference array into strike counts in `box`."""
    for v in range(box.south - PADDING + 2, box.north):
        for u in range(box.west, box.east):
            lattice.values[u, v] += lattice.values[u, v - 1]


@jit_helper
def filter_inland_nodes(
    inland: InlandDistances, lattice: Lattice, basis: LocalBasis, box: NodeBox
) -> None:
    """Filter the pending nodes in `box` again, bilaterally, where that changes their value."""
    distances = lattice.inland_distances
    outer_box = expand_box(box, FILTER_RADIUS)
    for u in range(outer_box.west, outer_box.east):
        for v in range(outer_box.south, outer_box.north):
            distances[u, v] = -1  # not sampled
    for u in range(box.west, box.east):
        for v in range(box.south, box.north):
            if lattice.is_pending[u, v] and lattice.smoothed[u, v] > _ROUNDING_ERROR:
                node_box = NodeBox(u, v, u + 1, v + 1)
                _sample_inland_distances(inland, lattice, basis, node_box)
                # At sea and on the coast, every weight is 1.
                if inland.weights[distances[u, v], 0] < 1:
                    window = expand_box(node_box, FILTER_RADIUS)
                    _sample_inland_distances(inland, lattice, basis, window)
                    lattice.smoothed[u, v] = _filter_bilaterally(lattice, inland.weights, u, v)
            lattice.is_pending[u, v] = False


@jit_helper
def _sample_inland_distances(
    inland: InlandDistances, lattice: Lattice, basis: LocalBasis, box: NodeBox
) -> None:
    """Fill the negative items of `lattice.inland_distances` in `box`."""
    center_node, distances = len(lattice.values) // 2, lattice.inland_distances
    for u in range(np.uint64(box.west), np.uint64(box.east)):
        for v in range(np.uint64(box.south), np.uint64(box.north)):
            if distances[u, v] < 0:
                lon = (float(u) - center_node) * lattice.spacing
                lat = (float(v) - center_node) * lattice.spacing
                equator_point = combine_linearly(basis[0], math.cos(lon), basis[1], math.sin(lon))
                point = combine_linearly(equator_point, math.cos(lat), basis[2], math.sin(lat))
                distances[u, v] = sample_inland_distance(inland, point)


@jit_inline
def _filter_bilaterally(lattice: Lattice, weights: FloatArray, u: int, v: int) -> float:
    """Like `convolve_lattice` for one node, with each tap weighted by its inland distance."""
    values, distances = lattice.values, lattice.inland_distances
    total, total_weight, node_distance = 0.0, 0.0, np.uint64(distances[u, v])
    for lat_tap in range(2 * FILTER_RADIUS + 1):
        row, row_total, row_weight = np.uint64(v + lat_tap - FILTER_RADIUS), 0.0, 0.0
        for lon_tap in range(2 * FILTER_RADIUS + 1):
            column = np.uint64(u + lon_tap - FILTER_RADIUS)
            distance = np.uint64(distances[column, row])
            weight = lattice.lon_weights[lon_tap, row] * weights[node_distance, distance]
            row_total += weight * values[column, row]
            row_weight += weight
        total += lattice.lat_weights[lat_tap, v] * row_total
        total_weight += lattice.lat_weights[lat_tap, v] * row_weight
    return total / total_weight


@jit_helper
def convolve_lattice(lattice: Lattice, box: NodeBox) -> None:
    """Fill `lattice.smoothed` in `box`, by filtering along longitude and latitude."""
    values, buffer, outer_box = lattice.values, lattice.buffer, expand_box(box, FILTER_RADIUS)
    clear_box(buffer, outer_box)
    for u in range(box.west, box.east):
        for tap in range(2 * FILTER_RADIUS + 1):
            for v in range(np.uint64(outer_box.south), np.uint64(outer_box.north)):
                buffer[u, v] += lattice.lon_weights[tap, v] * values[u + tap - FILTER_RADIUS, v]
    clear_box(lattice.smoothed, box)
    for u in range(box.west, box.east):
        for tap in range(2 * FILTER_RADIUS + 1):
            for v in range(np.uint64(box.south), np.uint64(box.north)):
                lattice.smoothed[u, v] += (
                    lattice.lat_weights[tap, v]
                    * buffer[u, v + np.uint64(tap) - _UNSIGNED_FILTER_RADIUS]
                )
