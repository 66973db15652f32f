"""The grid of a hurricane map, and the evaluation of a function at its pixel centers."""

import math
from collections.abc import Callable

import numpy as np

from geodense.errors import InputError, Parameter, emit_warning, validate_choice
from geodense.geometry.bounds import resolve_bounds
from geodense.geometry.metrics import Metric, reproject_coordinates
from geodense.hurricane.basins import BASIN_BITS, EARTH_SPHERE, BasinCode, get_basin_masks
from geodense.hurricane.coverage import Coverage
from geodense.hurricane.fixes import Fixes
from geodense.inputs.points import resolve_points
from geodense.raster.extent import compute_extent, compute_extent_points
from geodense.raster.grid import RasterGrid, create_grid_from_bounds, resolve_template_grid
from geodense.typing import (
    BoolArray,
    Bounds,
    BoundsLike,
    DistanceLike,
    Float32Array,
    FloatArray,
    RasterLike,
)
from geodense.units import parse_quantity

_METERS_PER_DEGREE = dict.fromkeys(["deg", "degree", "degrees"], math.radians(EARTH_SPHERE.scale))
_MAX_CHUNK_PIXELS = 2**20


def resolve_map_grid(
    compute_default_extent: Callable[[], Bounds],
    *,
    resolution: DistanceLike | None,
    bounds: BoundsLike | None,
    like: RasterLike | None,
    basin: BasinCode | None = None,
    default_resolution: str = "0.1°",
) -> RasterGrid:
    """Return the grid of `like`, or else one that covers `bounds` or the default extent."""
    if like is not None:
        grid, _ = resolve_template_grid(
            like, EARTH_SPHERE, resolution=resolution, bounds=bounds, basin=basin
        )
        if grid.crs is None:
            raise InputError(
                t"{Parameter('like')} has no CRS, so the tracks cannot be projected to its grid; "
                t"give {Parameter('bounds')} instead."
            )
        return grid
    pixel_height = _parse_resolution(default_resolution if resolution is None else resolution)
    if bounds is None:
        extent = compute_default_extent()
    elif basin is None:
        extent = resolve_bounds(bounds, EARTH_SPHERE)
    else:
        raise InputError(
            t"{Parameter('bounds')} and {Parameter('basin')} both set the map's extent; drop one."
        )
    return create_grid_from_bounds(extent, EARTH_SPHERE, pixel_height, snap=bounds is None)


def compute_storm_extent(
    fixes: Fixes, coverage: Coverage, is_relevant: BoolArray, basin: BasinCode | None, margin: float
) -> Bounds:
    """Return the padded bounds of the relevant fixes in covered basins or, if none is, of all."""
    covered_basins = coverage.get_season_spans().keys()
    if basin is not None:
        validate_choice("basin", basin, BASIN_BITS)
        if basin not in covered_basins:
            raise InputError(
                t"The tracks do not cover {Parameter('basin', basin)}, but only "
                t"{', '.join(covered_basins) or 'none'}. Add a track file for it."
            )
    selected_mask = sum(BASIN_BITS[code] for code in covered_basins if basin in (None, code))
    in_basins = get_basin_masks(fixes.xy) & selected_mask > 0
    selected = next((m for m in (in_basins & is_relevant, in_basins) if m.any()), slice(None))
    return compute_padded_extent(fixes.xy[selected], margin)


def compute_padded_extent(lon_lat: FloatArray, margin: float) -> Bounds:
    """Return the bounds of `lon_lat` plus `margin` meters. They may cross the antimeridian."""
    points = resolve_points(lon_lat, metric="haversine")
    return compute_extent(compute_extent_points(points), EARTH_SPHERE, margin)


def select_grid_metric(grid: RasterGrid) -> Metric:
    """Return the metric of a raster on `grid`."""
    if grid.crs == EARTH_SPHERE.crs:
        return EARTH_SPHERE
    return resolve_points(np.empty((0, 2)), crs=grid.crs).metric


def evaluate_on_grid(
    grid: RasterGrid, function: Callable[[FloatArray], FloatArray]
) -> Float32Array:
    """Return `function(lon_lat)` at the pixel centers, in chunks. Pixels off the globe are NaN."""
    row_count, column_count = grid.shape
    values = np.full(grid.shape, np.nan, np.float32)
    chunk_row_count = max(_MAX_CHUNK_PIXELS // column_count, 1)
    for first_row in range(0, row_count, chunk_row_count):
        rows = slice(first_row, first_row + chunk_row_count)
        centers = np.stack(np.broadcast_arrays(grid.x_centers, grid.y_centers[rows, None]), axis=-1)
        lon_lat = reproject_coordinates(centers.reshape(-1, 2), grid.crs, EARTH_SPHERE.crs)
        valid_indices = np.flatnonzero(np.abs(lon_lat[:, 1]) <= 90)
        values[rows].reshape(-1)[valid_indices] = function(lon_lat.take(valid_indices, axis=0))
    return values


def warn_about_uncovered_map() -> None:
    emit_warning("The tracks cover no part of the map, so it is all null; add files for its basin.")


def _parse_resolution(resolution: DistanceLike) -> float:
    """Return the pixel height in meters, from a distance or from degrees of latitude."""
    if "deg" in (text := str(resolution).lower().replace("°", "deg")):
        return parse_quantity(text, "resolution", _METERS_PER_DEGREE)[0]
    return EARTH_SPHERE.parse_distance(resolution, "resolution")
