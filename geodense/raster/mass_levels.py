"""The relation between a level and the mass of the pixels at or above it."""

import numpy as np

from geodense._numba.contours.mass_histogram import BIN_COUNT, DROPPED_BITS, add_to_histogram
from geodense._numba.parallel import parallel_map
from geodense.raster.tiles import Tile, TiledRaster
from geodense.typing import FloatArray

#: The number of partial histograms is fixed, so that levels do not depend on the thread count.
_MAX_HISTOGRAM_COUNT, _MIN_TILES_PER_HISTOGRAM = 8, 16


def find_levels_for_fractions(
    raster: TiledRaster, fractions: FloatArray, total_mass: float
) -> tuple[FloatArray, float]:
    """Return the highest levels that enclose `fractions` of `total_mass`, or as much as possible.

    Also return the fraction of `total_mass` that is on the raster. If the raster's own mass is
    greater, it is used instead. If it has none, the levels are NaN.
    """
    if not raster.max_value > 0:
        return np.full(len(fractions), np.nan), 1.0
    max_bin = int(np.float64(raster.max_value).view(np.int64)) >> DROPPED_BITS
    tiles = [tile for tile in raster.tiles if tile.max_value > 0]
    histogram_count = min(len(tiles) // _MIN_TILES_PER_HISTOGRAM + 1, _MAX_HISTOGRAM_COUNT)

    def compute_histogram(first: int) -> FloatArray:
        histogram = np.zeros(BIN_COUNT)
        for tile in tiles[first::histogram_count]:
            bits = raster.values[tile.rows, tile.columns].astype(float).ravel().view(np.int64)
            add_to_histogram(bits, raster.compute_masses(tile).ravel(), max_bin, histogram)
        return histogram

    cumulative_mass = np.cumsum(sum(parallel_map(compute_histogram, range(histogram_count))))
    total_mass = max(total_mass, cumulative_mass[-1])
    target_masses = np.minimum(fractions * total_mass, cumulative_mass[-1])
    level_bins = max_bin - np.searchsorted(cumulative_mass, target_masses)
    return (level_bins << DROPPED_BITS).view(float), cumulative_mass[-1] / total_mass


def compute_mass_above(raster: TiledRaster, level: float) -> float:
    """Return the positive mass in the pixels at or above `level`."""

    def sum_masses(tile: Tile) -> float:
        masses, values = raster.compute_masses(tile), raster.values[tile.rows, tile.columns]
        return masses.sum(where=(masses > 0) & (values >= level))

    tiles = [tile for tile in raster.tiles if tile.max_value > 0 and tile.max_value >= level]
    return float(sum(parallel_map(sum_masses, tiles)))
