"""The study area of a density: the `within` polygons, in working coordinates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from pyproj import CRS

from geodense._numba.parallel import parallel_for
from geodense._numba.window.rasterization import (
    BOUNDARY,
    ByteArray,
    CellTransform,
    fill_scanlines,
    look_up_states,
    mark_boundary_cells,
    toggle_crossings,
)
from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.antimeridian import (
    split_at_antimeridian,
    split_ring,
    unwrap_longitudes,
    wrap_longitudes,
)
from geodense.geometry.bounds import are_within_bounds
from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.geometry.polygons import extract_polygons, make_valid
from geodense.inputs.point_set import KERNEL_LAYOUT, PointSet
from geodense.raster.extent import compute_extent_points
from geodense.raster.grid import RasterGrid, is_in_working_crs
from geodense.typing import BoolArray, FloatArray, GeometryArray, IntArray, PolygonsLike
lazy from geodense.geometry.paths import extract_edges
lazy from geodense.inputs.polygons import resolve_polygons

#: Before reprojection, edges are split to this fraction of the longer side of the polygons' extent.
_MAX_EDGE_FRACTION = 1 / 512
#: The limits of the number of cells per side of the point-in-polygon index.
_MIN_INDEX_SIDE, _MAX_INDEX_SIDE = 16, 2048
_PIXELS_PER_BATCH = 2**21


@dataclass(frozen=True, eq=False)
class Window:
    """A valid polygon or multipolygon whose edges are straight in working coordinates.

    The interior is on the left of each ring. On the sphere, longitudes are in −180..180.
    """

    geometry: shapely.Geometry
    metric: Metric

    @cached_property
    def edges(self) -> FloatArray:
        """One row (x0, y0, x1, y1) per edge."""
        return extract_edges(self.geometry)

    @cached_property
    def extent_points(self) -> FloatArray:
        """A few points with the extent of the window, for `compute_extent`."""
        is_spherical = isinstance(self.metric, Sphere)
        # Without vertices along it, a long edge would look like a gap in longitude.
        geometry = shapely.segmentize(self.geometry, 5) if is_spherical else self.geometry
        xy = shapely.get_coordinates(geometry)
        return compute_extent_points(PointSet.from_coordinates(xy, self.metric))

    def contains_points(self, xy: FloatArray) -> BoolArray:
        """Return whether each of the working coordinates `xy` is inside or on the boundary."""
        if isinstance(self.metric, Sphere) and len(xy) and max(xy.max(), -xy.min()) > 180:
            xy = wrap_longitudes(xy)
        xy = np.require(xy, np.float64, KERNEL_LAYOUT)
        side = min(max(math.isqrt(len(xy)), _MIN_INDEX_SIDE), _MAX_INDEX_SIDE)
        west, south, east, north = self.geometry.bounds
        width, height = (east - west) / (side - 2), (north - south) / (side - 2)
        transform = CellTransform(west - width, north + height, width, height)
        cells = self._rasterize_mask(transform, (side, side), [0.0])
        mark_boundary_cells(self.edges, transform, cells)
        states = np.empty(len(xy), np.uint8)
        parallel_for(look_up_states, len(xy), xy, transform, cells, states, min_chunk_size=100_000)
        candidates = np.flatnonzero(states == BOUNDARY)
        states[candidates] = shapely.intersects_xy(self.geometry, xy[candidates])
        return states.view(bool)

    def compute_mask(self, grid: RasterGrid) -> BoolArray:
        """Return whether the center of each pixel of `grid`, in any CRS, is inside."""
        if not is_in_working_crs(grid, self.metric):
            mask = np.zeros(grid.shape, bool)
            for indices, xy in iterate_pixel_centers(grid, self.metric):
                mask.flat[indices] = self.contains_points(xy)
            return mask
        x_shifts = [0.0]
        if isinstance(self.metric, Sphere):
            first, last = (math.floor((lon + 180) / 360) for lon in grid.bounds[::2])
            x_shifts = [360.0 * period for period in range(first, last + 1)]
        transform = CellTransform(
            *map(float, (grid.west, grid.north, grid.pixel_width, grid.pixel_height))
        )
        return self._rasterize_mask(transform, grid.shape, x_shifts).view(bool)

    def is_covered_by(self, grid: RasterGrid) -> bool:
        """Return whether the whole window is on `grid`."""
        xy = reproject_coordinates(self.edges[:, :2], self.metric.working_crs, grid.crs)
        margin = np.array([-1, -1, 1, 1]) * 1e-3 * grid.pixel_height
        return bool(are_within_bounds(xy, grid.bounds + margin, grid.crs).all())

    def select_inside[Points: PointSet](self, points: Points, noun: str = "points") -> Points:
        """Return the `points` that are inside, and warn about the others, which are `noun`."""
        inside = points.select_points(self.contains_points(points.xy))
        if len(points) and not len(inside):
            raise InputError(
                t"None of the {len(points):,} {noun} is inside {Parameter('within')}. Check the "
                t"CRS of both layers."
            )
        if len(inside) < len(points):
            emit_warning(
                t"{len(points) - len(inside):,} of {len(points):,} {noun} are outside "
                t"{Parameter('within')}, and were left out."
            )
        return inside

    def _rasterize_mask(
        self, transform: CellTransform, shape: tuple[int, int], x_shifts: list[float]
    ) -> ByteArray:
        cells = np.zeros(shape, np.uint8)
        for x_shift in x_shifts:
            toggle_crossings(self.edges, x_shift, transform, cells)
        fill_scanlines(cells)
        return cells


def resolve_window(within: PolygonsLike, metric: Metric) -> Window:
    """Validate `within`, and return the union of its polygons in the working CRS of `metric`."""
    layer = resolve_polygons(within, "within", metric.crs)
    polygons = shapely.get_parts(make_valid(shapely.force_2d(np.asarray(layer.geometry.array))))
    polygons = polygons[shapely.area(polygons) > 0]
    if not len(polygons):
        raise InputError(t"{Parameter('within')} has no polygon with an area; give a study area.")
    if layer.crs is not None and not layer.crs.equals(metric.working_crs, ignore_axis_order=True):
        # The union comes first, because reprojection could open gaps between adjacent polygons.
        polygons = _reproject_polygons(
            shapely.get_parts(_union_polygons(polygons)), layer.crs, metric
        )
    elif isinstance(metric, Sphere):
        crosses_edge = np.abs(shapely.bounds(polygons)).max(axis=1) > 180
        polygons[crosses_edge] = [split_at_antimeridian(part) for part in polygons[crosses_edge]]
    geometry = shapely.orient_polygons(_union_polygons(polygons))
    shapely.prepare(geometry)
    return Window(geometry, metric)


def iterate_pixel_centers(
    grid: RasterGrid, metric: Metric
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield batches of flat pixel indices and working coordinates, where those are finite."""
    row_count, column_count = grid.shape
    rows_per_batch = max(_PIXELS_PER_BATCH // column_count, 1)
    for start in range(0, row_count, rows_per_batch):
        y = grid.y_centers[start : start + rows_per_batch]
        centers = np.stack(np.meshgrid(grid.x_centers, y), -1).reshape(-1, 2)
        xy = reproject_coordinates(centers, grid.crs, metric.working_crs)
        indices = np.flatnonzero(np.isfinite(xy).all(axis=1))
        yield indices + start * column_count, xy[indices]


def _union_polygons(polygons: GeometryArray) -> shapely.Geometry:
    if len(polygons) == 1:
        return polygons[0]
    return extract_polygons(shapely.disjoint_subset_union_all(polygons))


def _reproject_polygons(polygons: GeometryArray, crs: CRS, metric: Metric) -> GeometryArray:
    west, south, east, north = shapely.total_bounds(polygons)
    polygons = shapely.segmentize(polygons, max(east - west, north - south) * _MAX_EDGE_FRACTION)
    xy = reproject_coordinates(shapely.get_coordinates(polygons), crs, metric.working_crs)
    if not np.isfinite(xy).all():
        raise InputError(
            t"Part of {Parameter('within')} is outside the valid area of its CRS or of the "
            t"points' CRS. Clip it to the study area first."
        )
    polygons = shapely.set_coordinates(polygons, xy)
    if isinstance(metric, Sphere):
        xy, indices = shapely.get_coordinates(polygons, return_index=True)
        is_jump = (np.abs(np.diff(xy[:, 0])) > 180) & (indices[1:] == indices[:-1])
        for index in np.unique(indices[np.append(is_jump, False) | (np.abs(xy[:, 0]) > 180)]):
            shell, *holes = map(_fill_ring, shapely.get_rings(polygons[index]))
            polygons[index] = extract_polygons(shell - shapely.union_all(holes))
    return make_valid(polygons)


def _fill_ring(ring: shapely.LinearRing) -> shapely.Geometry:
    """Return the smaller region that `ring` bounds. It may cross 180° or encircle a pole."""
    xy = shapely.get_coordinates(ring)
    xy, _ = unwrap_longitudes(xy, np.zeros(len(xy), np.intp), -180.0)
    lon, lat = np.radians(xy).T
    left_area = (lon[-1] - lon[0] - np.trapezoid(np.sin(lat), lon)) % (4 * math.pi)
    if left_area > 2 * math.pi:
        xy, left_area = xy[::-1], 4 * math.pi - left_area
    return split_ring(xy, left_area, -180.0)
