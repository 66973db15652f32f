"""Tiles of nearby locations, the storms that can affect a tile, and each storm's maximum wind.

Upper bounds of the wind skip segments and storms, but never change a result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import multiply_add, select_lanes, square_root, store
from geodense._numba.simd_wide import WIDTH, Vector, load, splat
from geodense._numba.sorting import sort_with_order
from geodense._numba.sphere import to_unit_vector
from geodense._numba.wind.field import MAX_DISTANCE, compute_segment_maximum, compute_wind_bound
from geodense._numba.wind.segments import EARTH_RADIUS_KM, WindSegments
from geodense.typing import Float32Array, FloatArray, IntArray

#: Storms are sorted by their bound into buckets of 1 kt. The last bucket has no upper limit.
BUCKET_COUNT = 256
#: Cells of 2.4 km. Locations that are closer take almost the same time steps in any order.
_HILBERT_BITS = 14


class Locations(NamedTuple):
    """Locations along a Hilbert curve, padded with the last to whole blocks of `WIDTH`."""

    #: (3, padded count).
    unit_vectors: Float32Array
    #: The original index of each location, without the padding.
    order: IntArray
    #: A multiple of `WIDTH`.
    tile_size: int

    @property
    def tile_count(self) -> int:
        return math.ceil(len(self.order) / self.tile_size)


class Candidates(NamedTuple):
    """One thread's workspace: the storms that can affect the current tile."""

    #: The upper bound of each segment's wind in the tile; valid for the listed storms.
    segment_bounds: FloatArray
    #: Each storm's segment that is nearest to the tile's center.
    nearest_segments: IntArray
    #: A linked list of storms per bucket, which ends in −1.
    bucket_heads: IntArray
    next_storms: IntArray
    #: `WIDTH` winds: the input and output of `raise_to_storm_maximum`.
    winds: Float32Array


def create_candidates(segments: WindSegments) -> Candidates:
    nearest_segments, next_storms = np.empty((2, len(segments.bounding_spheres)), np.int64)
    bounds, heads = np.empty(len(segments.records)), np.empty(BUCKET_COUNT, np.int64)
    return Candidates(bounds, nearest_segments, heads, next_storms, np.empty(WIDTH, np.float32))


def sort_locations(lon_lat: FloatArray) -> Locations:
    """Return the (n, 2) `lon_lat` as `Locations`."""
    count, lon_lat = len(lon_lat), np.require(lon_lat, float, ["C", "W"])
    keys = np.empty(count, np.int64)
    parallel_for(_compute_hilbert_keys, count, lon_lat, keys, min_chunk_size=10_000)
    order = sort_with_order(keys, 2 * _HILBERT_BITS)
    padded_count = count + -count % WIDTH
    vectors = np.empty((3, padded_count), np.float32)
    parallel_for(_gather_unit_vectors, padded_count, lon_lat, order, vectors, min_chunk_size=10_000)
    # Few locations are usually far apart, and the bounds of a wide tile would exclude nothing.
    return Locations(vectors, order, WIDTH * min(max(count // 5000, 1), 16))


@jit_kernel
def _compute_hilbert_keys(lon_lat: FloatArray, keys: IntArray, start: int, stop: int) -> None:
    mask = (1 << _HILBERT_BITS) - 1
    for i in range(np.uint64(start), np.uint64(stop)):
        x = np.int64(lon_lat[i, 0] * (mask / 360)) & mask
        y = np.int64((lon_lat[i, 1] + 90) * (mask / 360)) & mask
        key = np.int64(0)
        for depth in range(_HILBERT_BITS):
            level = _HILBERT_BITS - 1 - depth
            x_bit, y_bit = x >> level & 1, y >> level & 1
            key = key << 2 | (3 * x_bit) ^ y_bit
            reflection, swap = -(x_bit & ~y_bit), (x ^ y) & (y_bit - 1)
            x, y = x ^ reflection ^ swap, y ^ reflection ^ swap
        keys[i] = key


@jit_kernel
def _gather_unit_vectors(
    lon_lat: FloatArray, order: IntArray, vectors: Float32Array, start: int, stop: int
) -> None:
    for i in range(start, stop):
        row = order[min(i, len(order) - 1)]
        x, y, z = to_unit_vector(lon_lat[row, 0], lon_lat[row, 1])
        vectors[0, i], vectors[1, i], vectors[2, i] = x, y, z


@jit_helper
def find_candidates(
    segments: WindSegments, vectors: Float32Array, start: int, stop: int, candidates: Candidates
) -> None:
    """Fill `candidates` for the tile of the locations from `start` to `stop`."""
    x = y = z = radius = 0.0
    for i in range(start, stop):
        x, y, z = x + vectors[0, i], y + vectors[1, i], z + vectors[2, i]
    center = x / (stop - start), y / (stop - start), z / (stop - start)
    for i in range(start, stop):
        radius = max(radius, _compute_chord((vectors[0, i], vectors[1, i], vectors[2, i]), center))
    for bucket in range(BUCKET_COUNT):
        candidates.bucket_heads[bucket] = -1
    for storm in range(len(segments.bounding_spheres)):
        sphere = segments.bounding_spheres[storm]
        if _compute_chord(sphere, center) - sphere[3] - radius > MAX_DISTANCE / EARTH_RADIUS_KM:
            continue
        storm_bound, min_chord = 0.0, math.inf
        for index in range(segments.offsets[storm], segments.offsets[storm + 1]):
            segment = segments.records[index]
            chord = _compute_chord(segment.midpoint, center)
            distance = (chord - radius) * EARTH_RADIUS_KM - segment.length / 2
            bound = compute_wind_bound(segment, distance) if distance < MAX_DISTANCE else 0.0
            candidates.segment_bounds[index] = bound
            storm_bound = max(storm_bound, bound)
            if chord < min_chord:
                min_chord, candidates.nearest_segments[storm] = chord, index
        if storm_bound:
            bucket = min(int(storm_bound), BUCKET_COUNT - 1)
            candidates.next_storms[storm] = candidates.bucket_heads[bucket]
            candidates.bucket_heads[bucket] = storm


@jit_helper
def raise_to_storm_maximum(
    segments: WindSegments,
    storm: int,
    vectors: Float32Array,
    block_start: int,
    candidates: Candidates,
    step_scale: float,
) -> None:
    """Raise `candidates.winds` to the maximum wind of `storm` at one block of locations."""
    winds, stride = load(candidates.winds, 0), vectors.shape[1]
    block = (
        load(vectors, block_start),
        load(vectors, block_start + stride),
        load(vectors, block_start + 2 * stride),
    )
    first, stop = segments.offsets[storm], segments.offsets[storm + 1]
    nearest = candidates.nearest_segments[storm]
    # The segments nearest to the tile come first, so that their winds exclude the others.
    for position in range(1, 2 * max(nearest - first + 1, stop - nearest)):
        index = nearest + (position >> 1 if position & 1 else -(position >> 1))
        if not (first <= index < stop and winds < candidates.segment_bounds[index]):
            continue
        segment = segments.records[index]
        along, across = _project_block(block, segment.x_axis), _project_block(block, segment.y_axis)
        up = _project_block(block, segment.midpoint)
        # An orthographic projection never lengthens a distance.
        gap = max(max(along, along * -1.0) - segment.length / (2 * EARTH_RADIUS_KM), 0.0)
        distance = square_root(multiply_add(gap, gap, across * across)) * EARTH_RADIUS_KM
        mask = (distance < MAX_DISTANCE) & (up >= 0.0)
        if mask:
            mask &= winds < compute_wind_bound(segment, distance)
        if mask:
            start = select_lanes(mask, splat(np.float32(0)), 1.0)
            maximum = compute_segment_maximum(segment, along, across, up, start, step_scale)
            winds = max(winds, select_lanes(mask, maximum, 0.0))
    store(candidates.winds, 0, winds)


@jit_inline
def _project_block(block: tuple[Vector, Vector, Vector], axis: Float32Array) -> Vector:
    return multiply_add(block[0], axis[0], multiply_add(block[1], axis[1], block[2] * axis[2]))


@jit_inline
def _compute_chord(a: Any, b: Any) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return math.sqrt(x * x + y * y + z * z)
