"""Cropping, downsampling and pixel lookup of a raster for display."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geodense._numba.parallel import parallel_for
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.metrics import reproject_coordinates
from geodense.plot import colors
from geodense.plot.extent import OUTLIER_FRACTION, create_lattice, select_extent
from geodense.plot.projection import DisplayProjection
from geodense.raster.grid import RasterGrid
from geodense.raster.raster import Raster
from geodense.raster.value_kind import ValueKind
from geodense.typing import BoolArray, Bounds, FloatArray


def compute_mass_bounds(raster: Raster) -> Bounds:
    """Return the bounds, in the CRS of `raster`, that contain nearly all of its mass."""
    values, grid = raster.values, raster.grid

    def compute_marginals(start: int, stop: int) -> list[FloatArray]:
        block = values[start:stop]
        if raster.value_kind is ValueKind.RETURN_PERIOD:
            masses = block < colors.RETURN_PERIOD_BREAKS[-1]
        elif raster.value_kind is ValueKind.RATIO:
            masses = np.isfinite(block)
        else:
            masses = np.where(np.isfinite(block), np.abs(block), 0)
        return [masses.sum(axis=axis, dtype=np.float64) for axis in (0, 1)]

    marginals = parallel_for(compute_marginals, len(values), min_chunk_size=64)
    column_sums, row_sums = zip(*marginals, strict=True)
    if not np.any(column_sums):
        return grid.bounds
    inlier_ranges = []
    for masses, origin, step in (
        (sum(column_sums), grid.west, grid.pixel_width),
        (np.concatenate(row_sums), grid.north, -grid.pixel_height),
    ):
        cumulative = np.cumsum(masses)
        ends = np.searchsorted(
            cumulative / cumulative[-1], [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION]
        )
        ends[1] += 1  # Include the last pixel.
        margin = np.ceil(0.07 * np.ptp(ends)) * np.array([-1, 1])
        inlier_ranges.append(np.sort(origin + step * np.clip(ends + margin, 0, len(cumulative))))
    west, south, east, north = grid.bounds
    return select_extent(np.array([[west, east], [south, north]]), np.array(inlier_ranges))


def crop_raster(raster: Raster, projection: DisplayProjection, extent: Bounds) -> Raster:
    """Return the part of `raster` that intersects the display `extent`, with a margin."""
    positions = to_pixel_positions(raster.grid, projection, create_lattice(extent, 65, 65))
    positions = positions[np.isfinite(positions).all(axis=1)]
    max_indices = np.subtract(raster.values.shape[::-1], 1)
    low, high = positions.min(axis=0, initial=np.inf), positions.max(axis=0, initial=0)
    margin = 1 + np.maximum(high - low, 0) / 32  # A pole or an edge may lie between the samples.
    (left, top), (right, bottom) = np.clip([low - margin, high + margin], 0, max_indices).astype(
        int
    )
    values = raster.values[top : max(top, bottom) + 1, left : max(left, right) + 1]
    return _replace_values(raster, values, left=left, top=top)


def downsample_raster(raster: Raster, max_pixels: int) -> Raster:
    """Reduce `raster` to about `max_pixels` or fewer, keeping each block's most extreme value."""
    block_size = math.ceil(math.sqrt(raster.values.size / max_pixels))
    if block_size == 1:
        return raster

    def reduce_blocks(ufunc: np.ufunc) -> NDArray[Any]:
        row_starts, column_starts = (np.arange(0, size, block_size) for size in raster.values.shape)
        rows = [ufunc.reduce(raster.values[start : start + block_size]) for start in row_starts]
        return ufunc.reduceat(rows, column_starts, axis=1)

    values = reduce_blocks(np.fmin)
    if raster.value_kind is not ValueKind.RETURN_PERIOD:
        maxima = reduce_blocks(np.fmax)
        if raster.value_kind is ValueKind.RATIO:
            values = np.where(values * maxima < 1, values, maxima)
        else:
            values = np.where(np.abs(values) > maxima, values, maxima)
    return _replace_values(raster, values, block_size=block_size)


def to_pixel_positions(
    grid: RasterGrid, projection: DisplayProjection, display_xy: FloatArray
) -> FloatArray:
    """Convert `display_xy` to fractional (column, row), or NaN outside the domain of the CRS."""
    xy = reproject_coordinates(projection.unproject_points(display_xy), projection.crs, grid.crs)
    offsets = np.where(np.isfinite(xy), xy, np.nan) - [grid.west, grid.north]
    positions = offsets / [grid.pixel_width, -grid.pixel_height]
    if column_period := compute_column_period(grid):
        positions[:, 0] %= column_period
    return positions


def are_inside_grid(grid: RasterGrid, positions: FloatArray) -> BoolArray:
    """Return a mask of the pixel `positions` that are inside `grid`."""
    row_count, column_count = grid.shape
    columns, rows = positions.T
    return (columns >= 0) & (columns < column_count) & (rows >= 0) & (rows < row_count)


def compute_column_period(grid: RasterGrid) -> float:
    """Return the number of columns per 360° of longitude, or 0 if x is not periodic."""
    return get_x_period(grid.crs) / grid.pixel_width


def _replace_values(
    raster: Raster, values: NDArray[Any], left: int = 0, top: int = 0, block_size: int = 1
) -> Raster:
    """Return `values` as a raster from pixel (`left`, `top`), with pixels `block_size` larger."""
    grid = raster.grid
    new_grid = RasterGrid(
        grid.west + left * grid.pixel_width,
        grid.north - top * grid.pixel_height,
        grid.pixel_width * block_size,
        grid.pixel_height * block_size,
        values.shape,
        grid.crs,
    )
    return replace(raster, values=values, grid=new_grid, support=None)
