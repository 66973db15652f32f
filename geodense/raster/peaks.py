"""Peak detection: local maxima, plateau merging and non-maximum suppression."""

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree

from geodense._numba.parallel import parallel_map
from geodense.geometry.metrics import reproject_coordinates
from geodense.raster.tiles import Tile, TiledRaster
from geodense.typing import BoolArray, FloatArray, IntArray

#: The error of a density relative to its maximum. Lower local maxima may be numerical noise.
_RELATIVE_ERROR = 1e-5
_NEIGHBOR_OFFSETS = [(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]


def find_peaks(raster: TiledRaster, bandwidth: float | None) -> tuple[FloatArray, FloatArray]:
    """Return the coordinates and values of the positive local maxima, highest first.

    A plateau yields one peak. A peak within `bandwidth` of a higher one is suppressed.
    """
    threshold = 0.0 if raster.is_count else _RELATIVE_ERROR * raster.max_value
    tiles = [tile for tile in raster.tiles if tile.max_value > threshold]
    maxima_by_tile = parallel_map(lambda tile: _find_local_maxima(raster, tile, threshold), tiles)
    if not sum(map(len, maxima_by_tile)):
        return np.empty((0, 2)), np.empty(0)
    peak_indices = _merge_plateaus(raster, np.sort(np.concatenate(maxima_by_tile)))
    rows, columns = np.divmod(peak_indices, raster.grid.shape[1])
    values = raster.values[rows, columns].astype(float)
    positions = np.column_stack([columns, rows]) + 0.5
    if not raster.is_count:
        positions += _compute_subpixel_offsets(raster, rows, columns)
    order = np.argsort(-values, kind="stable")
    xy, values = raster.to_coordinates(positions)[order], values[order]
    selection = _suppress_non_maxima(raster, xy, bandwidth) if bandwidth else slice(None)
    return xy[selection], values[selection]


def _find_local_maxima(raster: TiledRaster, tile: Tile, threshold: float) -> IntArray:
    """Return the flat indices of the pixels of `tile` above `threshold` with no higher neighbor."""
    values = raster.read_padded_tile(tile)
    window_max = np.fmax(np.fmax(values[:-2], values[2:]), values[1:-1])
    window_max = np.fmax(np.fmax(window_max[:, :-2], window_max[:, 2:]), window_max[:, 1:-1])
    indices = np.flatnonzero((values[1:-1, 1:-1] == window_max) & (window_max > threshold))
    rows, columns = np.divmod(indices, window_max.shape[1])
    return (rows + tile.rows.start) * raster.grid.shape[1] + columns + tile.columns.start


def _merge_plateaus(raster: TiledRaster, candidates: IntArray) -> IntArray:
    """Return one flat index per plateau in `candidates`, except plateaus next to a higher pixel."""
    width, count = raster.grid.shape[1], len(candidates)
    rows, columns = np.divmod(candidates, width)
    values = raster.values[rows, columns]
    edge_blocks, is_shoulder = [], np.zeros(count, bool)
    for dy, dx in _NEIGHBOR_OFFSETS:
        neighbor_rows, neighbor_columns = raster.clamp_indices(rows + dy, columns + dx)
        sources = np.flatnonzero(raster.values[neighbor_rows, neighbor_columns] == values)
        equal_neighbors = (neighbor_rows * width + neighbor_columns)[sources]
        targets = np.searchsorted(candidates, equal_neighbors).clip(max=count - 1)
        # An equal neighbor that is not a candidate is itself next to a higher pixel.
        is_candidate = candidates[targets] == equal_neighbors
        is_shoulder[sources[~is_candidate]] = True
        edge_blocks.append([sources[is_candidate], targets[is_candidate]])
    edges = np.hstack(edge_blocks)
    graph = coo_array((np.ones(edges.shape[1], bool), edges), shape=(count, count))
    plateau_labels = connected_components(graph, directed=False)[1]
    first_indices = np.unique(plateau_labels, return_index=True)[1]
    return candidates[np.sort(first_indices[np.bincount(plateau_labels, is_shoulder) == 0])]


def _compute_subpixel_offsets(raster: TiledRaster, rows: IntArray, columns: IntArray) -> FloatArray:
    """Return each peak's offset from its pixel center, by a three-point Gaussian fit per axis."""
    offsets = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for dy, dx in ((0, 1), (1, 0)):
            before, center, after = (
                np.log(raster.read_pixels(rows + step * dy, columns + step * dx), dtype=float)
                for step in (-1, 0, 1)
            )
            offsets.append((before - after) / (before + after - 2 * center) / 2)
    return np.nan_to_num(np.column_stack(offsets), posinf=0, neginf=0)


def _suppress_non_maxima(raster: TiledRaster, xy: FloatArray, radius: float) -> BoolArray:
    """Return a mask of the peaks `xy`, sorted highest first, with no higher one within `radius`."""
    metric = raster.metric
    cartesian = metric.to_cartesian(reproject_coordinates(xy, raster.grid.crs, metric.working_crs))
    pairs = KDTree(cartesian.T).query_pairs(
        np.sqrt(metric.to_reduced_distance(radius)), output_type="ndarray"
    )
    is_maximum = np.ones(len(xy), bool)
    is_maximum[pairs[:, 1]] = False
    return is_maximum
