"""`counts`: point counts per grid cell."""

from dataclasses import replace
from typing import Literal

import numpy as np

from geodense._numba.histogram.cells import CellGrid, count_cells
from geodense._numba.parallel import parallel_for
from geodense.density.trim import is_trim, remove_outliers, report_trimmed_weight
from geodense.errors import InputError, Parameter
from geodense.geometry.antimeridian import get_x_period
from geodense.geometry.bounds import are_within_bounds, resolve_bounds
from geodense.geometry.metrics import Sphere, reproject_coordinates
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, resolve_points
from geodense.raster.equal_area import create_equal_area_grid, has_unequal_cells
from geodense.raster.extent import compute_extent, compute_extent_points
from geodense.raster.grid import (
    RasterGrid,
    create_grid_from_bounds,
    is_in_working_crs,
    resolve_template_grid,
    warn_if_empty,
)
from geodense.raster.raster import Raster
from geodense.raster.tiles import compute_edge_tolerance
from geodense.raster.value_kind import ValueKind
from geodense.typing import (
    BoundsLike,
    ColumnLike,
    CRSLike,
    DistanceLike,
    FloatArray,
    MetricName,
    PointsLike,
    RasterLike,
)

#: In degrees, the rounding error of wrapping a longitude.
_WRAP_TOLERANCE = 3.6e-12


def counts(
    points: PointsLike,
    resolution: DistanceLike | None = None,
    *,
    bounds: BoundsLike | Literal["trim"] | None = None,
    like: RasterLike | None = None,
    weights: ColumnLike | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Raster:
    """Count `points`, or sum their weights, in each cell of a grid.

    A point on the boundary between two cells belongs to the eastern or southern one.

    Args:
        points: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat).
        resolution: The cell height, such as `"500 m"`. It is required unless `like` is given.
        bounds: West, south, east, north in the CRS of `points`, or `"trim"` to exclude distant
            outliers. Points outside are not counted. The default covers all points.
        like: A `Raster` or GeoTIFF whose grid is used. It excludes `resolution` and `bounds`.
        weights: A column name, or one non-negative weight per row.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of `points`, if they have none.

    Returns:
        The count or total weight per cell. The grid is in the layer's CRS for the projected
        metric. For haversine it is in longitude and latitude or, if those cells would differ in
        area by more than 2%, in an equal-area projection.

    Raises:
        InputError: An argument is invalid, or the grid would exceed 2²⁸ cells.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> gd.counts([[0.5, 0.5], [1.2, 0.5], [1.8, 0.5]], 1, bounds=(0, 0, 2, 1)).values
        array([[1., 2.]])
    """
    point_set = resolve_points(points, metric=metric, crs=crs, weights=weights)
    if like is not None:
        grid, _ = resolve_template_grid(
            like, point_set.metric, resolution=resolution, bounds=bounds
        )
    elif resolution is None:
        raise InputError(
            t"Give {Parameter('resolution')}, such as '500 m', or {Parameter('like')}."
        )
    else:
        grid = _create_count_grid(point_set, resolution, bounds)
    xy, cells = _locate_on_grid(point_set, grid, None if is_trim(bounds) else bounds)
    values = count_cells(xy, np.empty(0) if point_set.weights is None else point_set.weights, cells)
    tags = {}
    if is_trim(bounds):
        finite_xy = np.nan_to_num(xy, posinf=1e300, neginf=-1e300)
        tags["trimmed_weight"] = report_trimmed_weight(replace(point_set, xy=finite_xy), grid)
    elif bounds is not None or like is not None:
        warn_if_empty(values, point_set)
    unit = f"{'points' if point_set.weights is None else 'weight'} per cell"
    return Raster(values, grid, point_set.metric, unit, tags=tags, value_kind=ValueKind.COUNT)


def _create_count_grid(
    points: PointSet, resolution: DistanceLike, bounds: BoundsLike | Literal["trim"] | None
) -> RasterGrid:
    """Return a grid in the working CRS, or an equal-area one if those cells would be unequal."""
    metric, cell_size = points.metric, points.metric.parse_distance(resolution, "resolution")
    if is_trim(bounds):
        points, bounds = remove_outliers(points, cell_size), None
    if bounds is None:
        extent = compute_extent(compute_extent_points(points), metric)
    else:
        extent = resolve_bounds(bounds, metric)
    grid = create_grid_from_bounds(extent, metric, cell_size, snap=bounds is None)
    if isinstance(metric, Sphere) and grid.crs and has_unequal_cells(grid):
        return create_equal_area_grid(extent, grid.crs, cell_size, snap=bounds is None)
    return grid


def _locate_on_grid(
    points: LayerPoints, grid: RasterGrid, bounds: BoundsLike | None
) -> tuple[FloatArray, CellGrid]:
    """Return `points` in the CRS of `grid`, and cells that count only those within `bounds`."""
    metric, xy = points.metric, points.xy
    x_period = 360.0 if isinstance(metric, Sphere) else 0.0
    if not is_in_working_crs(grid, metric):  # A point outside its domain becomes infinite.
        xy = reproject_coordinates(get_layer_coordinates(points), metric.crs, grid.crs)
        x_period = get_x_period(grid.crs)
    west, south, _, north = grid.bounds
    tolerance = compute_edge_tolerance(grid)
    x_margin, y_margin = tolerance * grid.pixel_width, tolerance * grid.pixel_height
    width = grid.shape[1] * grid.pixel_width
    limits = -x_margin, south - y_margin, width + x_margin, north + y_margin
    # The grid can extend beyond `bounds`, which are in the layer's CRS.
    if bounds is not None and xy is points.xy and metric.crs is metric.working_crs:
        min_x, min_y, max_x, max_y = resolve_bounds(bounds, metric)
        x_margin = _WRAP_TOLERANCE if x_period else 0.0
        limits = min_x - west - x_margin, min_y, max_x - west + x_margin, max_y
    elif bounds is not None:
        xy = _mask_outside_bounds(xy, points, bounds)
    origin_and_size = map(float, (west, north, grid.pixel_width, grid.pixel_height))
    return xy, CellGrid._make((*origin_and_size, grid.shape, x_period, tuple(map(float, limits))))


def _mask_outside_bounds(xy: FloatArray, points: LayerPoints, bounds: BoundsLike) -> FloatArray:
    """Return a copy of `xy` that is NaN where the layer's coordinates are outside `bounds`."""
    layer_xy, masked_xy = get_layer_coordinates(points), np.empty_like(xy)

    def mask_chunk(start: int, stop: int) -> None:
        is_inside = are_within_bounds(layer_xy[start:stop], bounds, points.metric.crs)
        masked_xy[start:stop] = xy[start:stop]
        masked_xy[start:stop, 0][~is_inside] = np.nan

    parallel_for(mask_chunk, len(xy), min_chunk_size=50_000)
    return masked_xy


def get_layer_coordinates(points: LayerPoints) -> FloatArray:
    """Return the original coordinates, without the rounding error of a round trip."""
    if points.metric.crs is points.metric.working_crs:
        return points.xy
    return points.from_rows(points.layer.get_coordinates())
