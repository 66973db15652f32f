"""The mass of a kernel inside a window, by which edge correction divides.

The mass is a smooth function of the kernel's center. For many centers it is computed on a lattice,
and interpolated.
"""

import math
from collections.abc import Callable

import numpy as np
import shapely

from geodense._numba.grid_kde.influence import MAX_SIGMA_RADIANS
from geodense._numba.kdtree.kernel_functions import Kernel
from geodense._numba.parallel import parallel_for
from geodense._numba.simd import LANES
from geodense._numba.window import lagrange
from geodense._numba.window.boundary_integral import (
    BoundaryTree,
    RadialMass,
    build_boundary_tree,
    integrate_at_points,
    integrate_on_grid,
)
from geodense._numba.window.rasterization import CellTransform
from geodense.density.scales import evaluate_kernel_profile
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Sphere
from geodense.inputs.point_set import KERNEL_LAYOUT, compute_bounds
from geodense.raster.grid import RasterGrid, is_in_working_crs
from geodense.typing import Bounds, Float32Array, FloatArray
lazy from geodense.density.window import Window, iterate_pixel_centers
lazy from geodense.geometry.paths import extract_edges

#: Beyond this, the Gaussian has 4e-5 of its mass.
_GAUSSIAN_RADIUS_SIGMAS = 4.5
#: At these lattice densities, the interpolated mass is within 1e-4.
_NODES_PER_SIGMA = {Kernel.GAUSSIAN: 2.0, Kernel.QUARTIC: 4.0, Kernel.EPANECHNIKOV: 8.0}
#: The number of polynomial terms that approximate a kernel as a function of the squared chord.
_GAUSSIAN_TERM_COUNT, _COMPACT_TERM_COUNT = 13, 6
#: An edge is straight in longitude and latitude, but its pieces are integrated as great circles.
#: They deviate by at most this fraction of σ, unless that needs more than `_MAX_PIECE_COUNT`.
_MAX_EDGE_DEVIATION, _MAX_PIECE_COUNT = 2e-4, 2_000_000
#: A lower bound that keeps quotients finite where rounding dominates, as outside the window.
_MIN_MASS = 1e-12
#: Per point, a lattice with at most this many nodes costs less than direct integration.
_MAX_NODES_PER_POINT = 2


def compute_mass_on_grid(
    window: Window, grid: RasterGrid, sigma: float, kernel: Kernel = Kernel.GAUSSIAN
) -> Float32Array:
    """Return the fraction inside `window` of the kernel at each pixel. It is always positive."""
    if not is_in_working_crs(grid, window.metric):
        masses = np.ones(grid.shape, np.float32)
        for indices, xy in iterate_pixel_centers(grid, window.metric):
            masses.flat[indices] = compute_mass_at(window, xy, sigma, kernel)
        return masses
    x, y = grid.x_centers, grid.y_centers
    lattice = _create_lattice(window, (x[0], y[-1], x[-1], y[0]), sigma, kernel)
    if lattice is None or math.prod(lattice.shape) > math.prod(grid.shape) or len(x) < LANES:
        masses = _integrate_on_grid(window, grid, sigma, kernel)
        return np.maximum(masses, _MIN_MASS, out=masses)
    nodes = _integrate_on_grid(window, lattice, sigma, kernel)
    rows, masses = (np.empty((size, len(x)), np.float32) for size in (len(nodes), len(y)))
    x_step = grid.pixel_width / lattice.pixel_width
    y_step = grid.pixel_height / lattice.pixel_height
    min_rows = 200_000 // len(x) + 1
    _run_interpolation(
        lagrange.interpolate_rows, (nodes, x_step, rows), len(rows), min_rows, len(x)
    )
    _run_interpolation(
        lagrange.interpolate_columns, (rows, y_step, _MIN_MASS, masses), len(y), min_rows
    )
    return masses


def compute_mass_at(
    window: Window, xy: FloatArray, sigma: float, kernel: Kernel = Kernel.GAUSSIAN
) -> FloatArray:
    """Return the fraction inside `window` of the kernel at each of the working coordinates `xy`."""
    xy, masses = np.require(xy, np.float64, KERNEL_LAYOUT), np.empty(len(xy))
    west, _, _, north = bounds = compute_bounds(xy)
    lattice = _create_lattice(window, bounds, sigma, kernel)
    if lattice is None or math.prod(lattice.shape) > _MAX_NODES_PER_POINT * len(xy):
        arguments = (
            *_prepare_integral(window, sigma, kernel),
            xy,
            window.contains_points(xy),
            masses,
        )
        parallel_for(integrate_at_points, len(xy), *arguments, min_chunk_size=1000)
    else:
        nodes = _integrate_on_grid(window, lattice, sigma, kernel)
        transform = CellTransform(west, north, lattice.pixel_width, lattice.pixel_height)
        _run_interpolation(
            lagrange.interpolate_at_points, (nodes, transform, xy, masses), len(xy), 20_000
        )
    return np.maximum(masses, _MIN_MASS, out=masses)


def _run_interpolation(
    interpolate: Callable[..., None],
    arguments: tuple[object, ...],
    size: int,
    min_chunk_size: int,
    stencil_count: int = 1,
) -> None:
    """Run a kernel of `lagrange` on all threads, each with a buffer of `stencil_count` stencils."""

    def interpolate_chunk(start: int, stop: int) -> None:
        weights = np.empty((stencil_count, lagrange.STENCIL_SIZE), np.float32)
        interpolate(*arguments, weights, start, stop)

    parallel_for(interpolate_chunk, size, min_chunk_size=min_chunk_size)


def _create_lattice(
    window: Window, bounds: Bounds, sigma: float, kernel: Kernel
) -> RasterGrid | None:
    """Return the nodes for interpolation inside `bounds`, or None if they would pass a pole."""
    west, south, east, north = bounds
    width = height = float(sigma / window.metric.scale / _NODES_PER_SIGMA[kernel])
    if isinstance(window.metric, Sphere):
        height = math.degrees(height)
        if max(north, -south) + lagrange.STENCIL_SIZE * height > 90:
            return None
        width = height / math.cos(math.radians(max(south, -north, 0)))
    row_count, column_count = (
        int(span + 1e-6) + lagrange.STENCIL_SIZE
        for span in ((north - south) / height, (east - west) / width)
    )
    halo = lagrange.HALO_NODES + 0.5
    west, north = west - halo * width, north + halo * height
    shape = row_count, column_count
    return RasterGrid(west, north, width, height, shape, window.metric.working_crs)


def _integrate_on_grid(
    window: Window, grid: RasterGrid, sigma: float, kernel: Kernel
) -> Float32Array:
    tree, radial_mass = _prepare_integral(window, sigma, kernel)
    masses, mask = np.empty(grid.shape, np.float32), window.compute_mask(grid)
    x_step = math.radians(grid.pixel_width) if tree.is_spherical else float(grid.pixel_width)
    arguments = tree, radial_mass, grid.x_centers, grid.y_centers, x_step, mask, masses
    parallel_for(integrate_on_grid, len(masses), *arguments, min_chunk_size=16)
    return masses


def _prepare_integral(
    window: Window, sigma: float, kernel: Kernel
) -> tuple[BoundaryTree, RadialMass]:
    metric, edges = window.metric, window.edges
    is_gaussian = kernel is Kernel.GAUSSIAN
    scaled_sigma = float(sigma / metric.scale)
    radius = scaled_sigma * (_GAUSSIAN_RADIUS_SIGMAS if is_gaussian else kernel.support_radius)
    term_count = _GAUSSIAN_TERM_COUNT if is_gaussian else _COMPACT_TERM_COUNT
    squared_radii = (np.polynomial.chebyshev.chebpts1(term_count) + 1) / 2
    distances = np.sqrt(squared_radii) * radius
    if isinstance(metric, Sphere):
        if scaled_sigma > MAX_SIGMA_RADIANS:
            raise InputError(
                t"A {Parameter('bandwidth')} of {metric.attach_unit(sigma)} exceeds the limit for "
                t"edge correction, {metric.attach_unit(MAX_SIGMA_RADIANS * metric.scale)}. Give a "
                t"smaller one, or {Parameter('edge', 'none')}."
            )
        radius = 2 * math.sin(radius / 2)
        distances = 2 * np.arcsin(np.sqrt(squared_radii) * radius / 2)
        max_length = math.degrees(math.sqrt(4 * _MAX_EDGE_DEVIATION * scaled_sigma))
        max_length = max(max_length, window.geometry.length / _MAX_PIECE_COUNT)
        edges = extract_edges(shapely.segmentize(window.geometry, max_length))
    # Area is proportional to the squared chord, so the mass is the antiderivative of the profile.
    profile = evaluate_kernel_profile(kernel, distances / scaled_sigma)
    coefficients = np.linalg.solve(np.vander(squared_radii), profile) / np.arange(term_count, 0, -1)
    tree = build_boundary_tree(metric.to_cartesian(edges[:, :2]), metric.to_cartesian(edges[:, 2:]))
    return tree, RadialMass(radius, coefficients / coefficients.sum())
