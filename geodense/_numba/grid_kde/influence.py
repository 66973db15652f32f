"""The sum Σ w·exp(−d²/2σ²) at every pixel, in time linear in the number of points plus pixels.

Points are spread onto a lattice. On a plane, the lattice is interpolated to the pixels with a
Gaussian kernel. On the sphere it is convolved first, and then interpolated with a spline; for few
points, direct summation replaces the lattice. The raster is split into windows to bound memory,
and because a lattice near a pole needs far fewer columns.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from geodense._numba.grid_kde.blocks import BLOCK_HEIGHT, BLOCK_WIDTH
from geodense._numba.grid_kde.direct_sum import (
    GridTransform,
    estimate_direct_sum_cost,
    sum_directly,
)
from geodense._numba.grid_kde.gridding import spread_points
from geodense._numba.grid_kde.haversine_table import HALO_ROWS
from geodense._numba.grid_kde.interpolation import PixelPositions, interpolate_to_pixels
from geodense._numba.grid_kde.operands import RasterOutput, WeightedPoints
from geodense._numba.grid_kde.spherical_convolution import (
    CONVOLUTION_WIDTH,
    Graticule,
    compute_halo_columns,
    convolve_on_sphere,
)
from geodense._numba.grid_kde.splines import (
    DECONVOLVED_GAUSSIAN_KERNEL,
    NODES_PER_SIGMA,
    SPLINE_KERNEL,
    SPLINE_ORDER,
    LatticeAxis,
)
from geodense._numba.parallel import get_thread_count, parallel_map, threads
from geodense.typing import Float32Array

#: A much wider Gaussian has a cusp at the antipode, which a lattice cannot represent.
MAX_SIGMA_RADIANS = 0.4

_PLANAR_HALO_NODES = 12
#: The lattice size that is allowed regardless of the raster size.
_BASE_NODE_BUDGET = 100_000
#: A lattice with a wider halo is split into latitude zones.
_MAX_HALO_COLUMNS = 3 * HALO_ROWS
#: The ratio between the longest and the shortest parallel of a zone.
_MAX_PARALLEL_RATIO = 2
#: Below this number of nodes plus points, windows run concurrently on one thread each.
_MIN_MULTITHREADED_SIZE = 1_000_000
_MIN_WINDOW_ROWS = 24
_MIN_PERIOD = 32
#: The cost of haversine tables per lattice row at the equator, as in `estimate_direct_sum_cost`.
_TABLE_ROW_COST = 220
#: One third of the table memory per thread at the equator.
_TABLE_BYTES = 60_000


class PixelAxis(NamedTuple):
    """Pixels `start` to `start + size` along an axis. Pixel 0 is centered on `origin`."""

    origin: float
    step: float
    start: int
    size: int

    @property
    def first_center(self) -> float:
        return self.origin + self.start * self.step

    @property
    def span(self) -> float:
        """The distance between the first and the last pixel center."""
        return (self.size - 1) * abs(self.step)

    def split_at(self, *indices: int) -> Iterator[PixelAxis]:
        """Yield the nonempty parts between `indices`, which are relative to `start`."""
        for start, stop in zip((0, *indices), (*indices, self.size), strict=True):
            if start < stop:
                yield self._replace(start=self.start + start, size=stop - start)


type _Window = tuple[PixelAxis, PixelAxis]


def compute_planar_influence(
    points: WeightedPoints,
    x_pixels: PixelAxis,
    y_pixels: PixelAxis,
    sigma: float,
    output: RasterOutput,
) -> None:
    """Add the sum to the window `x_pixels`, `y_pixels` of `output`.

    Rows run south. `sigma` has the unit of the coordinates.
    """
    scale = NODES_PER_SIGMA / sigma
    x_axis, columns = _create_lattice_axis(x_pixels, scale, _PLANAR_HALO_NODES, BLOCK_WIDTH)
    y_axis, rows = _create_lattice_axis(y_pixels, -scale, _PLANAR_HALO_NODES, BLOCK_HEIGHT)
    if x_axis.node_count * y_axis.node_count > _compute_node_budget(points, output.values):
        for window in _bisect_window(x_pixels, y_pixels, x_axis.node_count > y_axis.node_count):
            compute_planar_influence(points, *window, sigma, output)
    else:
        lattice = spread_points(points, x_axis, y_axis)
        interpolate_to_pixels(lattice, DECONVOLVED_GAUSSIAN_KERNEL, columns, rows, output)


def compute_spherical_influence(
    points: WeightedPoints,
    x_pixels: PixelAxis,
    y_pixels: PixelAxis,
    sigma: float,
    output: RasterOutput,
) -> None:
    """Add the sum to all of `output`, by the method that costs less.

    Rows run south. Coordinates are in degrees, and `sigma` is in radians.
    """
    cos_north, cos_middle, cos_south = (
        math.cos(math.radians(y_pixels.first_center - fraction * y_pixels.span))
        for fraction in (0, 0.5, 1)
    )
    row_count, column_count = (
        pixels.span * NODES_PER_SIGMA / math.degrees(sigma) for pixels in (y_pixels, x_pixels)
    )
    # Each node costs 1. Tables grow toward a pole, up to the limit set by splitting into zones.
    table_scale = 1 / max(min(cos_north, cos_south), 1 / 8)
    row_cost = column_count * cos_middle + _TABLE_ROW_COST * table_scale
    lattice_cost = (row_count + HALO_ROWS) * row_cost
    grid = GridTransform(
        x_pixels.first_center, y_pixels.first_center, x_pixels.step, -y_pixels.step
    )
    if estimate_direct_sum_cost(points, grid, output.values.shape, sigma) < lattice_cost:
        sum_directly(points, grid, sigma, output)
        return
    # The tables of additional threads may use half as much memory as the input and the output.
    max_extra_bytes = (output.values.nbytes + points.xy.nbytes) / 2
    max_extra_threads = max_extra_bytes / (_TABLE_BYTES * (2 + table_scale))
    with threads(min(get_thread_count(), 1 + int(max_extra_threads))):
        _fill_spherical_window(points, x_pixels, y_pixels, sigma, output)


def _fill_spherical_window(
    points: WeightedPoints,
    x_pixels: PixelAxis,
    y_pixels: PixelAxis,
    sigma: float,
    output: RasterOutput,
) -> None:
    """Fill a window from one lattice, or split it recursively if that lattice is too large."""
    row_step = sigma / NODES_PER_SIGMA
    y_axis, rows = _create_lattice_axis(y_pixels, -1 / math.degrees(row_step), 0, BLOCK_HEIGHT)
    north = math.radians(y_pixels.first_center) + (SPLINE_ORDER // 2 - 1) * row_step
    min_abs_latitude = max(
        north - (y_axis.node_count + SPLINE_ORDER) * row_step, -north - SPLINE_ORDER * row_step, 0
    )
    period = max(2 * math.ceil(math.pi * math.cos(min_abs_latitude) / row_step), _MIN_PERIOD)
    x_axis, columns = _create_lattice_axis(x_pixels, period / 360, 0, CONVOLUTION_WIDTH)
    halo_columns = compute_halo_columns(north, row_step, y_axis.node_count, period)
    padded_x_axis = _pad_axis(x_axis, halo_columns)._replace(period=float(period))
    padded_y_axis = _pad_axis(y_axis, HALO_ROWS)
    node_count = padded_x_axis.node_count * padded_y_axis.node_count

    windows = []
    if node_count > _BASE_NODE_BUDGET + len(points.xy) / 4 and halo_columns > _MAX_HALO_COLUMNS:
        windows = [(x_pixels, zone) for zone in _split_into_zones(y_pixels, row_step)]
    if len(windows) < 2 and node_count > _compute_node_budget(points, output.values):
        is_wide = x_axis.node_count > 2 * max(padded_y_axis.node_count, halo_columns)
        is_divisible = is_wide or y_axis.node_count > _MIN_WINDOW_ROWS
        windows = _bisect_window(x_pixels, y_pixels, is_wide) if is_divisible else []

    def fill_single_threaded(window: _Window) -> None:
        with threads(1):
            _fill_spherical_window(points, *window, sigma, output)

    if len(windows) < 2:
        shape = y_axis.node_count, x_axis.node_count
        graticule = Graticule(north, row_step, shape, period, halo_columns)
        # The source lattice is a temporary, so that it is freed before the interpolation.
        lattice = convolve_on_sphere(
            spread_points(points, padded_x_axis, padded_y_axis), graticule, sigma
        )
        interpolate_to_pixels(lattice, SPLINE_KERNEL, columns, rows, output)
    elif node_count + len(points.xy) < _MIN_MULTITHREADED_SIZE:
        parallel_map(fill_single_threaded, windows)
    else:
        for window in windows:
            _fill_spherical_window(points, *window, sigma, output)


def _pad_axis(axis: LatticeAxis, halo_nodes: int) -> LatticeAxis:
    origin = axis.origin - halo_nodes / axis.scale
    return LatticeAxis(origin, axis.scale, axis.node_count + 2 * halo_nodes)


def _create_lattice_axis(
    pixels: PixelAxis, scale: float, halo_nodes: int, block_size: int
) -> tuple[LatticeAxis, PixelPositions]:
    """Cover `pixels` plus `halo_nodes` on each side, with a multiple of `block_size` nodes."""
    min_node_count = int(pixels.span * abs(scale) + 1e-6) + 2 * halo_nodes + SPLINE_ORDER
    node_count = -(-min_node_count // block_size) * block_size
    axis = LatticeAxis(pixels.first_center - halo_nodes / scale, scale, node_count)
    return axis, PixelPositions(pixels.start, pixels.size, float(halo_nodes), pixels.step * scale)


def _compute_node_budget(points: WeightedPoints, raster: Float32Array) -> float:
    return raster.size * 1.25 + _BASE_NODE_BUDGET + len(points.xy)


def _bisect_window(x_pixels: PixelAxis, y_pixels: PixelAxis, split_x: bool) -> list[_Window]:
    if split_x:
        return [(half, y_pixels) for half in x_pixels.split_at(x_pixels.size // 2)]
    return [(x_pixels, half) for half in y_pixels.split_at(y_pixels.size // 2)]


def _split_into_zones(y_pixels: PixelAxis, row_step: float) -> list[PixelAxis]:
    """Separate the rows with the longest parallels from those north and south of them."""
    cosines = np.cos(np.radians(y_pixels.first_center + np.arange(y_pixels.size) * y_pixels.step))
    zone_rows = np.flatnonzero(cosines >= cosines.max() / _MAX_PARALLEL_RATIO)
    if len(zone_rows) * -math.radians(y_pixels.step) < _MIN_WINDOW_ROWS * row_step:
        return [y_pixels]
    return list(y_pixels.split_at(int(zone_rows[0]), int(zone_rows[-1]) + 1))
