"""Order statistics of the storms' maximum winds at each location."""

import numpy as np

from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import store
from geodense._numba.simd_wide import WIDTH, load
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
from geodense.typing import Float32Array, FloatArray, IntArray


def compute_ranked_winds(
    segments: WindSegments, lon_lat: FloatArray, ranks: IntArray, step_scale: float = 1.0
) -> FloatArray:
    """Return (ranks, locations): the wind over water of the strongest storm (rank 1), and so on.

    The wind is 0 where fewer storms come near. `step_scale` multiplies every time step.
    """
    locations = sort_locations(lon_lat)
    # Every rank beyond the number of storms has the same wind, 0.
    rows = np.minimum(ranks, len(segments.bounding_spheres) + 1).astype(np.int64) - 1
    winds = np.empty((len(rows), len(lon_lat)))

    def rank_tiles(start: int, stop: int) -> None:
        workspace = np.empty((rows.max() + 1, WIDTH), np.float32), np.empty(WIDTH, np.int64)
        candidates = create_candidates(segments)
        _rank_tiles(
            segments, locations, rows, step_scale, candidates, *workspace, winds, start, stop
        )

    min_chunk_size = max(3000 // max(len(segments.records), 1), 1)
    parallel_for(rank_tiles, locations.tile_count, min_chunk_size=min_chunk_size)
    return winds


@jit_kernel
def _rank_tiles(
    segments: WindSegments,
    locations: Locations,
    rows: IntArray,
    step_scale: float,
    candidates: Candidates,
    top_winds: Float32Array,
    top_counts: IntArray,
    winds: FloatArray,
    first_tile: int,
    stop_tile: int,
) -> None:
    vectors, last_row = locations.unit_vectors, len(top_winds) - 1
    for tile in range(first_tile, stop_tile):
        start = tile * locations.tile_size
        stop = min(start + locations.tile_size, vectors.shape[1])
        find_candidates(segments, vectors, start, stop, candidates)
        for block_start in range(start, stop, WIDTH):
            for lane in range(WIDTH):
                top_counts[lane] = 0
                for row in range(len(top_winds)):
                    top_winds[row, lane] = 0.0
            for bucket in range(BUCKET_COUNT - 1, -1, -1):
                storm = candidates.bucket_heads[bucket]
                if storm < 0:
                    continue
                if bucket < BUCKET_COUNT - 1 and not load(top_winds, last_row * WIDTH) < bucket + 1:
                    break
                while storm >= 0:
                    store(candidates.winds, 0, load(top_winds, last_row * WIDTH))
                    raise_to_storm_maximum(
                        segments, storm, vectors, block_start, candidates, step_scale
                    )
                    _insert_winds(top_winds, top_counts, candidates.winds)
                    storm = candidates.next_storms[storm]
            for lane in range(min(WIDTH, len(locations.order) - block_start)):
                for i in range(len(rows)):
                    winds[i, locations.order[block_start + lane]] = top_winds[rows[i], lane]


@jit_inline
def _insert_winds(top_winds: Float32Array, top_counts: IntArray, winds: Float32Array) -> None:
    """Insert each wind in its lane's descending column. Storms arrive nearly in that order."""
    last_row = len(top_winds) - 1
    for lane in range(WIDTH):
        if winds[lane] > top_winds[last_row, lane]:
            row = min(top_counts[lane], last_row)
            top_counts[lane] += 1
            while row and top_winds[row - 1, lane] < winds[lane]:
                top_winds[row, lane] = top_winds[row - 1, lane]
                row -= 1
            top_winds[row, lane] = winds[lane]
