"""Rasterization of a Gaussian mixture on a grid in any CRS."""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.parallel import parallel_map
from geodense._numba.shapes.mixture import Components, add_components
from geodense.density.scales import get_scale_unit, get_weight_divisor, integrate_kernel
from geodense.errors import Parameter, emit_warning, validate_choice
from geodense.geometry.areas import get_unit_area
from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.geometry.shapes import compute_buffer_distances
from geodense.geometry.tangent_plane import compute_ellipse_rings, compute_enu_basis
from geodense.inputs.point_set import PointSet
from geodense.raster.grid import RasterGrid, create_grid
from geodense.raster.raster import Raster
from geodense.typing import BoundsLike, DistanceLike, FloatArray, IntArray, RasterLike

#: The radius of a component that the default bounds cover, and the radius where it is truncated.
_EXTENT_SIGMAS, _CUTOFF_SIGMAS = 4.5, 6.0
#: In pixels. A tile is one parallel task; a block is the unit for which components are culled.
_TILE_SIDE, _BLOCK_SIDE = 192, 16


class Mixture(NamedTuple):
    """Gaussian components, each defined on the tangent plane at its center."""

    metric: Metric
    weights: FloatArray
    #: Working coordinates (n, 2).
    centers: FloatArray
    #: The standard deviations along the principal axes, as distances.
    major: FloatArray
    minor: FloatArray
    #: The direction of the major axis, in degrees east of north.
    bearing: FloatArray


def create_mixture_raster(
    mixture: Mixture,
    points: PointSet,
    resolution: DistanceLike | None,
    bounds: BoundsLike | None,
    like: RasterLike | None,
    scale: str,
) -> Raster:
    """Implement `Gaussians.raster` for a `mixture` that was fitted to `points`."""
    validate_choice("scale", scale, ("intensity", "probability"))
    metric = mixture.metric
    weights = mixture.weights / get_weight_divisor(scale, mixture.weights.sum())
    pixel_size = None if resolution is None else metric.parse_distance(resolution, "resolution")
    if bounds is None and like is None:
        outline = PointSet.from_coordinates(_compute_support_outline(mixture), metric)
        pixel_size = pixel_size or create_grid(outline).pixel_height * _get_unit_length(metric)
        # The margin covers the components that are widened to one pixel.
        grid = create_grid(outline, pixel_size, margin=(_EXTENT_SIGMAS + 1) * pixel_size)
    else:
        grid = create_grid(points, pixel_size, bounds=bounds, like=like)

    min_sigmas = _compute_local_pixel_sizes(grid, mixture.centers, metric)
    if grid.crs and grid.crs.is_geographic:  # wedge-shaped polar pixels integrate a peak poorly
        pole_distances = np.radians(90 - np.abs(mixture.centers[:, 1])) * metric.scale
        min_sigmas[(pole_distances < 3 * min_sigmas) & isinstance(metric, Sphere)] *= 2.5
    widened_count = int(np.count_nonzero(mixture.minor < min_sigmas))
    if widened_count:
        emit_warning(
            t"{widened_count:,} of {len(weights):,} Gaussians are narrower than a pixel, and were "
            t"widened to preserve their mass. For accurate peaks, give a finer "
            t"{Parameter('resolution')} and smaller {Parameter('bounds')}."
        )
    major, minor = np.maximum([mixture.major, mixture.minor], min_sigmas)
    values = _rasterize_mixture(mixture._replace(weights=weights, major=major, minor=minor), grid)
    unit = get_scale_unit(scale, metric, points.weights is not None)
    tags = {"gaussians": len(weights), "widened": widened_count}
    return Raster(values, grid, metric, unit, tags=tags)


def _get_unit_length(metric: Metric) -> float:
    """Return the distance of one working unit along the y axis."""
    return math.radians(metric.scale) if isinstance(metric, Sphere) else metric.scale


def _compute_support_outline(mixture: Mixture) -> FloatArray:
    """Return points whose extent contains every component's `_EXTENT_SIGMAS` ellipse."""
    metric, _, centers, major, minor, bearing = mixture
    major, minor = np.maximum([major, minor], compute_buffer_distances(centers, major, metric))
    outline = compute_ellipse_rings(
        centers, _EXTENT_SIGMAS * major, _EXTENT_SIGMAS * minor, bearing, metric, 36
    )
    if isinstance(metric, Sphere):  # an ellipse that contains a pole spans all longitudes
        rotation = np.radians(bearing)
        for pole_lat in (-90.0, 90.0):
            pole_offsets = np.radians(pole_lat - centers[:, 1]) * metric.scale / _EXTENT_SIGMAS
            # The Mahalanobis distance times major × minor, which avoids a division by 0.
            distances = pole_offsets * np.hypot(np.cos(rotation) * minor, np.sin(rotation) * major)
            if ((np.abs(distances) <= major * minor) & (np.abs(pole_offsets) <= major)).any():
                outline = np.vstack([outline, [(lon, pole_lat) for lon in range(-180, 181, 10)]])
    return outline


def _compute_local_pixel_sizes(grid: RasterGrid, xy: FloatArray, metric: Metric) -> FloatArray:
    """Return a pixel's longer side at each of `xy`, or 0 outside the domain of `grid.crs`."""
    grid_xy = reproject_coordinates(xy, metric.working_crs, grid.crs)
    steps = np.diag([grid.pixel_width, grid.pixel_height])
    neighbors = [
        reproject_coordinates(grid_xy + step, grid.crs, metric.working_crs)
        for step in [*steps, *-steps]
    ]
    with np.errstate(invalid="ignore"):
        distances = [metric.compute_paired_distances(xy, neighbor) for neighbor in neighbors]
        return np.nan_to_num(np.fmax.reduce(distances), posinf=0)


def _create_components(mixture: Mixture) -> Components:
    metric, weights, centers, major, minor, bearing = mixture
    sine, cosine = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
    inverse_major, inverse_minor = metric.scale / major, metric.scale / minor
    whitening = np.array(
        [
            [sine * inverse_major, cosine * inverse_major],
            [cosine * inverse_minor, -sine * inverse_minor],
        ]
    )
    peaks = weights * inverse_major * inverse_minor / (2 * math.pi * get_unit_area(metric))
    if isinstance(metric, Sphere):
        peaks /= _compute_spherical_mass_ratios(major, minor, metric)
    return Components(metric.to_cartesian(centers), compute_enu_basis(centers), whitening, peaks)


def _compute_spherical_mass_ratios(
    major: FloatArray, minor: FloatArray, metric: Metric
) -> FloatArray:
    """Return each Gaussian's integral on the sphere, divided by its integral on the plane."""
    ratios = 1 - (major**2 + minor**2) / (6 * metric.scale**2)
    angles = (np.arange(16) + 0.5) * (math.pi / 32)
    # The series above is accurate to 1e-7 up to 0.03 radians. Integrate wider ones numerically.
    for index in np.flatnonzero(major > 0.03 * metric.scale):
        sigmas = np.hypot(major[index] * np.cos(angles), minor[index] * np.sin(angles))
        planar_integrals = 2 * math.pi * (sigmas / metric.scale) ** 2 * get_unit_area(metric)
        ratios[index] = np.mean([integrate_kernel(metric, s) for s in sigmas] / planar_integrals)
    return ratios


def _rasterize_mixture(mixture: Mixture, grid: RasterGrid) -> FloatArray:
    """Return the density at every pixel center."""
    has_area = mixture.minor > 0
    mixture = Mixture(mixture.metric, *(array[has_area] for array in mixture[1:]))
    metric, components = mixture.metric, _create_components(mixture)
    centers = components.centers
    radii = np.sqrt(metric.to_reduced_distance(_CUTOFF_SIGMAS * mixture.major))
    values, xs, ys = np.zeros(grid.shape), grid.x_centers, grid.y_centers

    def rasterize_tile(origin: tuple[int, int]) -> None:
        rows, columns = (slice(start, start + _TILE_SIDE) for start in origin)
        pixels = _compute_block_coordinates(xs[columns], ys[rows], grid, metric)
        _, candidates = _find_overlapping_pairs(pixels.reshape(len(pixels), 1, -1), centers, radii)
        if not len(candidates):
            return
        blocks, indices = _find_overlapping_pairs(pixels, centers[:, candidates], radii[candidates])
        block_sums = np.zeros(pixels.shape[1:])
        add_components(components, pixels, blocks, candidates[indices], block_sums)
        tile = values[rows, columns]
        height, width = tile.shape
        block_row_count = math.ceil(height / _BLOCK_SIDE)
        padded = block_sums.reshape(block_row_count, -1, _BLOCK_SIDE, _BLOCK_SIDE).swapaxes(1, 2)
        tile[:] = np.fmax(padded.reshape(block_row_count * _BLOCK_SIDE, -1)[:height, :width], 0)

    row_starts, column_starts = range(0, len(ys), _TILE_SIDE), range(0, len(xs), _TILE_SIDE)
    parallel_map(rasterize_tile, [(row, column) for row in row_starts for column in column_starts])
    return values


def _compute_block_coordinates(
    xs: FloatArray, ys: FloatArray, grid: RasterGrid, metric: Metric
) -> FloatArray:
    """Return a tile's Cartesian pixel centers (axis, block, pixel); NaN outside the domain."""
    xs, ys = (
        axis.take(np.arange(len(axis) + -len(axis) % _BLOCK_SIDE), mode="clip") for axis in (xs, ys)
    )
    xy = np.empty((2, len(ys) // _BLOCK_SIDE, len(xs) // _BLOCK_SIDE, _BLOCK_SIDE, _BLOCK_SIDE))
    xy[0], xy[1] = xs.reshape(-1, 1, _BLOCK_SIDE), ys.reshape(-1, 1, _BLOCK_SIDE, 1)
    working_xy = reproject_coordinates(xy.reshape(2, -1).T, grid.crs, metric.working_crs)
    working_xy[np.isinf(working_xy)] = np.nan
    coordinates = metric.to_cartesian(working_xy)
    return coordinates.reshape(len(coordinates), -1, _BLOCK_SIDE * _BLOCK_SIDE)


def _find_overlapping_pairs(
    pixels: FloatArray, centers: FloatArray, radii: FloatArray
) -> tuple[IntArray, IntArray]:
    """Return the block and center index of each block's bounding box that is within `radii`."""
    lower_bounds, upper_bounds = np.fmin.reduce(pixels, axis=2), np.fmax.reduce(pixels, axis=2)
    reduced_distances = sum(
        (center - center.clip(lower[:, None], upper[:, None])) ** 2
        for center, lower, upper in zip(centers, lower_bounds, upper_bounds, strict=True)
    )
    return np.divmod(np.flatnonzero(reduced_distances <= radii**2), max(len(radii), 1))
