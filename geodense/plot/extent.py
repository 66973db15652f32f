"""The visible extent of a map, in display coordinates."""

import numpy as np
from pyproj import CRS

from geodense.geometry.metrics import reproject_coordinates
from geodense.plot.projection import DisplayProjection, LonLatProjection
from geodense.typing import BoolArray, Bounds, FloatArray

#: The fraction of the points, or of a density's mass, that may be excluded on each side.
OUTLIER_FRACTION = 0.002
#: The extent around a single point: in degrees, in projected units, and without a CRS.
_POINT_SIZE_DEGREES, _POINT_SIZE_PROJECTED, _POINT_SIZE_WITHOUT_CRS = 0.005, 500.0, 1.0


def compute_display_extent(xy: FloatArray, required_xy: FloatArray | None = None) -> Bounds:
    """Return the bounding box of `xy` without far outliers. It always contains `required_xy`."""
    if not len(xy):
        return 0.0, 0.0, 0.0, 0.0
    sample = xy[:: 1 + len(xy) // 100_000]
    inliers = np.quantile(sample, [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], 0, method="nearest")
    if required_xy is not None:
        inliers = np.vstack([inliers, required_xy])
    return select_extent(_compute_ranges(xy), _compute_ranges(inliers))


def select_extent(full_ranges: FloatArray, inlier_ranges: FloatArray) -> Bounds:
    """Return `inlier_ranges` if they are much smaller than `full_ranges`, or else `full_ranges`.

    Each is [[west, east], [south, north]].
    """
    inlier_size, full_size = np.ptp(inlier_ranges, axis=1).max(), np.ptp(full_ranges, axis=1).max()
    ranges = inlier_ranges if 0 < 1.5 * inlier_size < full_size else full_ranges
    (west, east), (south, north) = ranges.tolist()
    return west, south, east, north


def pad_extent(extent: Bounds, projection: DisplayProjection, margin: float = 0.04) -> Bounds:
    """Add a relative `margin` to `extent`, and widen it if it is narrow or a single point."""
    west, south, east, north = extent
    axis_scales = np.array([1, projection.compute_aspect(extent)])
    size = np.array([east - west, north - south]) * axis_scales
    if not size.any() and projection.crs is not None:
        size[:] = _POINT_SIZE_DEGREES if projection.crs.is_geographic else _POINT_SIZE_PROJECTED
    # Matplotlib cannot distinguish limits that agree to twelve digits.
    size = np.maximum(size if size.any() else _POINT_SIZE_WITHOUT_CRS, 1e-11 * np.abs(extent).max())
    dx, dy = (np.maximum(size, size.max() / 3) / 2 + margin * size.max()) / axis_scales
    x, y = (west + east) / 2, (south + north) / 2
    return projection.clip_extent((x - dx, y - dy, x + dx, y + dy))


def are_within_extent(xy: FloatArray, extent: Bounds) -> BoolArray:
    """Return a mask of the points `xy` that are inside `extent` or on its boundary."""
    (x, y), (west, south, east, north) = xy.T, extent
    return (x >= west) & (x <= east) & (y >= south) & (y <= north)


def create_lattice(bounds: Bounds, row_count: int, column_count: int) -> FloatArray:
    """Return evenly spaced points over `bounds` and its boundary, row-major from the northwest."""
    west, south, east, north = bounds
    x, y = np.meshgrid(np.linspace(west, east, column_count), np.linspace(north, south, row_count))
    return np.column_stack([x.ravel(), y.ravel()])


def sample_bounds(bounds: Bounds, crs: CRS | None, target_crs: CRS | None) -> FloatArray:
    """Return points that cover `bounds`, in `target_crs`, except those outside its domain."""
    xy = reproject_coordinates(create_lattice(bounds, 33, 721), crs, target_crs)
    return xy[np.isfinite(xy).all(axis=1)]


def project_bounds(projection: DisplayProjection, bounds: Bounds, crs: CRS | None) -> Bounds:
    """Convert `bounds` in `crs` to a bounding box in display coordinates."""
    west, south, east, north = bounds
    if isinstance(projection, LonLatProjection) and crs == projection.crs:
        # An edge may lie exactly on the map's boundary, so shift both edges together.
        shift = -360 * float(np.floor(((west + east) / 2 - projection.west) / 360))
        return west + shift, south, east + shift, north
    xy = projection.project_points(sample_bounds(bounds, crs, projection.crs))
    (west, east), (south, north) = _compute_ranges(xy).tolist()
    return west, south, east, north


def _compute_ranges(xy: FloatArray) -> FloatArray:
    return np.array([(axis.min(), axis.max()) for axis in xy.T])
