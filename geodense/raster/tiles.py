"""Tiled access to a raster's pixels, so that analyses can skip the empty parts of a large one."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geodense._numba.parallel import parallel_map
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.areas import get_unit_area
from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.raster.grid import RasterGrid, is_in_working_crs
from geodense.typing import FloatArray, IntArray

TILE_SIZE = 256
#: A smaller weight is the rounding error of a point at the center of a neighboring pixel.
_MIN_INTERPOLATION_WEIGHT = 1e-4


def compute_edge_tolerance(grid: RasterGrid) -> float:
    """Return how far, in pixels, rounding can move a point on the edge of `grid` outside it."""
    max_coordinate = max(map(abs, grid.bounds))
    return 1e-6 + 2 * math.ulp(max_coordinate) / min(grid.pixel_width, grid.pixel_height)


class Tile(NamedTuple):
    """A block of pixels. `max_value` is NaN if every pixel is NaN."""

    rows: slice
    columns: slice
    max_value: float


@dataclass(frozen=True, eq=False)
class TiledRaster:
    """Values on a grid. A position is a fractional (column, row) from the northwest corner."""

    values: NDArray[Any]
    grid: RasterGrid
    metric: Metric
    #: Whether each value is a total for its cell, rather than a sample at the cell's center.
    is_count: bool

    @cached_property
    def x_period(self) -> float:
        return get_x_period(self.grid.crs)

    @cached_property
    def is_periodic(self) -> bool:
        """Whether the grid spans all longitudes, so that its first and last columns adjoin."""
        return math.isclose(self.grid.pixel_width * self.grid.shape[1], self.x_period)

    @cached_property
    def tiles(self) -> list[Tile]:
        """All tiles, in row-major order."""
        height, width = self.grid.shape
        column_starts = np.arange(0, width, TILE_SIZE)

        def create_tile_row(row_start: int) -> list[Tile]:
            rows = slice(row_start, min(row_start + TILE_SIZE, height))
            max_values = np.fmax.reduceat(np.fmax.reduce(self.values[rows]), column_starts)
            return [
                Tile(rows, slice(start, min(start + TILE_SIZE, width)), max_value)
                for start, max_value in zip(
                    column_starts.tolist(), max_values.tolist(), strict=True
                )
            ]

        tile_rows = parallel_map(create_tile_row, range(0, height, TILE_SIZE))
        return [tile for tile_row in tile_rows for tile in tile_row]

    @property
    def max_value(self) -> float:
        return float(np.fmax.reduce([tile.max_value for tile in self.tiles]))

    def clamp_indices(self, rows: IntArray, columns: IntArray) -> tuple[IntArray, IntArray]:
        """Clamp indices to the grid. On a periodic grid, `columns` wrap instead."""
        height, width = self.grid.shape
        columns = columns % width if self.is_periodic else columns.clip(0, width - 1)
        return rows.clip(0, height - 1), columns

    def read_pixels(self, rows: IntArray, columns: IntArray) -> NDArray[Any]:
        """Return the values at `rows` and `columns`, which are clamped to the grid."""
        return self.values[self.clamp_indices(rows, columns)]

    def read_padded_tile(self, tile: Tile) -> NDArray[Any]:
        """Return the values of `tile` with one pixel of padding on every side."""
        (height, width), (rows, columns, _) = self.grid.shape, tile
        if rows.start and columns.start and rows.stop < height and columns.stop < width:
            return self.values[rows.start - 1 : rows.stop + 1, columns.start - 1 : columns.stop + 1]
        row_indices = np.arange(rows.start - 1, rows.stop + 1)
        column_indices = np.arange(columns.start - 1, columns.stop + 1)
        return self.read_pixels(row_indices[:, None], column_indices)

    def to_coordinates(self, positions: FloatArray) -> FloatArray:
        """Convert pixel positions to coordinates in the grid's CRS."""
        grid = self.grid
        return positions * [grid.pixel_width, -grid.pixel_height] + [grid.west, grid.north]

    def to_positions(self, xy: FloatArray) -> FloatArray:
        """Convert coordinates in the grid's CRS to pixel positions, wrapping x by its period."""
        offsets = xy - [self.grid.west, self.grid.north]
        if self.x_period:
            tolerance = compute_edge_tolerance(self.grid) * self.grid.pixel_width
            offsets[:, 0] -= self.x_period * np.floor((offsets[:, 0] + tolerance) / self.x_period)
        return offsets / [self.grid.pixel_width, -self.grid.pixel_height]

    def sample_values(self, xy: FloatArray) -> FloatArray:
        """Return the values at `xy` in the grid's CRS, or NaN outside the grid."""
        samples, (height, width) = np.full(len(xy), np.nan), self.grid.shape
        with np.errstate(invalid="ignore"):  # Coordinates and values may be infinite.
            x, y = self.to_positions(xy).T
            excess = np.maximum(abs(x - width / 2) - width / 2, abs(y - height / 2) - height / 2)
            is_inside = excess <= compute_edge_tolerance(self.grid)
            x, y = x[is_inside], y[is_inside]
            nearest = self.read_pixels(y.astype(np.intp), x.astype(np.intp))
            estimates = nearest if self.is_count else self._interpolate_bilinear(x - 0.5, y - 0.5)
            estimates = np.where(np.isfinite(estimates), estimates, nearest)
            if not self.is_count and (is_missing := np.isnan(estimates)).any():
                # The pixel's center can be outside a study area that contains the point.
                estimates[is_missing] = self._interpolate_valid(x[is_missing], y[is_missing])
        samples[is_inside] = estimates
        return samples

    def compute_masses(self, tile: Tile) -> FloatArray:
        """Return the mass of each pixel of `tile`: its count, or its value times its true area."""
        values = self.values[tile.rows, tile.columns]
        return values.astype(float) if self.is_count else values * self._compute_cell_areas(tile)

    def _interpolate_bilinear(self, x: FloatArray, y: FloatArray) -> FloatArray:
        left, top = np.floor(x).astype(np.intp), np.floor(y).astype(np.intp)
        upper, lower = (
            self.read_pixels(row, left) * (left + 1 - x)
            + self.read_pixels(row, left + 1) * (x - left)
            for row in (top, top + 1)
        )
        return upper * (top + 1 - y) + lower * (y - top)

    def _interpolate_valid(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Interpolate between the finite pixels among the four whose centers surround `x`, `y`."""
        columns = np.floor(x - 0.5).astype(np.intp) + np.array([[0], [1], [0], [1]])
        rows = np.floor(y - 0.5).astype(np.intp) + np.array([[0], [0], [1], [1]])
        values = self.read_pixels(rows, columns)
        weights = (1 - abs(x - 0.5 - columns)) * (1 - abs(y - 0.5 - rows))
        is_valid = np.isfinite(values) & (weights > _MIN_INTERPOLATION_WEIGHT)
        return (weights * values).sum(axis=0, where=is_valid) / weights.sum(axis=0, where=is_valid)

    def _compute_cell_areas(self, tile: Tile) -> FloatArray:
        grid, metric, (rows, columns, _) = self.grid, self.metric, tile
        if self._is_in_working_crs:
            return self._row_cell_areas[rows, None]
        # A quadrilateral's area is half the norm of the cross product of its diagonals.
        y, x = np.mgrid[rows.start : rows.stop + 1, columns.start : columns.stop + 1]
        xy = self.to_coordinates(np.column_stack([x.ravel(), y.ravel()]))
        with np.errstate(invalid="ignore"):  # Corners may be outside the projection's domain.
            corners = metric.to_cartesian(reproject_coordinates(xy, grid.crs, metric.working_crs))
            corners = corners.reshape(-1, *y.shape)
            diagonal = corners[:, 1:, 1:] - corners[:, :-1, :-1]
            antidiagonal = corners[:, 1:, :-1] - corners[:, :-1, 1:]
            factors = diagonal, antidiagonal, np.roll(diagonal, 1, 0), np.roll(antidiagonal, 1, 0)
            cross_product = [a * d - b * c for a, b, c, d in zip(*factors, strict=True)]
            component_count = 3 if len(diagonal) == 3 else 1
            norms = np.linalg.norm(cross_product[:component_count], axis=0)
            return norms / 2 * get_unit_area(metric)

    @cached_property
    def _row_cell_areas(self) -> FloatArray:
        """The area of a cell in each row, for a grid in the working CRS."""
        grid = self.grid
        area = grid.pixel_width * grid.pixel_height * get_unit_area(self.metric)
        if not isinstance(self.metric, Sphere):
            return np.full(grid.shape[0], area)
        mean_cosines = np.cos(np.radians(grid.y_centers)).clip(0) * np.sinc(grid.pixel_height / 360)
        return area * math.radians(1) ** 2 * mean_cosines

    @cached_property
    def _is_in_working_crs(self) -> bool:
        return is_in_working_crs(self.grid, self.metric)
