"""The weight of the locations at which each storm reaches given winds."""

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense._numba.parallel import parallel_map
from geodense._numba.simd_wide import WIDTH
from geodense._numba.wind.segments import WindSegments
from geodense._numba.wind.tiles import (
    BUCKET_COUNT,
    Candidates,
    Locations,
    create_candidates,
    find_candidates,
    raise_to_storm_maximum,
    sort_locations,
)
from geodense.typing import FloatArray, IntArray

#: Independent of the thread count, so that the sums are too.
_MAX_TASK_COUNT = 64


def sum_exposure(
    segments: WindSegments,
    lon_lat: FloatArray,
    factors: FloatArray,
    weights: FloatArray,
    thresholds: FloatArray,
) -> FloatArray:
    """Return (storms, thresholds): the weight at which wind × factor reaches each threshold.

    `thresholds` are ascending, and `factors` are above 0 and at most 1.
    """
    locations = sort_locations(lon_lat)
    factors, weights = factors[locations.order], weights[locations.order]
    shape = len(segments.bounding_spheres), len(thresholds)

    def sum_tiles(tiles: IntArray) -> FloatArray:
        sums, candidates = np.zeros(shape), create_candidates(segments)
        _sum_tiles(segments, locations, factors, weights, thresholds, candidates, sums, tiles)
        return sums

    tasks = np.array_split(np.arange(locations.tile_count), _MAX_TASK_COUNT)
    return sum(parallel_map(sum_tiles, tasks[: locations.tile_count]), np.zeros(shape))


@jit_kernel
def _sum_tiles(
    segments: WindSegments,
    locations: Locations,
    factors: FloatArray,
    weights: FloatArray,
    thresholds: FloatArray,
    candidates: Candidates,
    sums: FloatArray,
    tiles: IntArray,
) -> None:
    vectors, count = locations.unit_vectors, len(locations.order)
    for tile in tiles:
        start = tile * locations.tile_size
        stop = min(start + locations.tile_size, vectors.shape[1])
        find_candidates(segments, vectors, start, stop, candidates)
        for bucket in range(int(thresholds[0]), BUCKET_COUNT):
            storm = candidates.bucket_heads[bucket]
            while storm >= 0:
                for block_start in range(start, stop, WIDTH):
                    for lane in range(WIDTH):
                        factor = factors[min(block_start + lane, count - 1)]
                        candidates.winds[lane] = 0.999 * thresholds[0] / factor
                    raise_to_storm_maximum(segments, storm, vectors, block_start, candidates, 1.0)
                    for i in range(block_start, min(block_start + WIDTH, count)):
                        wind = candidates.winds[i - block_start] * factors[i]
                        for column in range(len(thresholds)):
                            sums[storm, column] += weights[i] * (wind >= thresholds[column])
                storm = candidates.next_storms[storm]
