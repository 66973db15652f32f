"""Superlevel sets of a raster as valid polygons, split at 180°."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from geodense._numba.contours.marching_squares import NodeGrid, Transitions, trace_rings
from geodense._numba.parallel import parallel_map
from geodense.inputs.point_set import KERNEL_LAYOUT
from geodense.raster.tiles import TILE_SIZE, Tile, TiledRaster
from geodense.typing import FloatArray, GeometryArray, IntArray

#: The minimum distance from an interpolated vertex to a pixel center, as a fraction of a pixel.
_MARGIN_PIXELS = 2.0**-24
#: A cut that is within this many margins of a pixel's center or edge is treated as being on it.
_SNAP_MARGINS = 8


class _Window(NamedTuple):
    """A range of pixel positions that does not cross 180°."""

    start: float
    stop: float
    #: The multiple of 360° that moves it onto the map.
    shift: float


class _Runs(NamedTuple):
    """Ranges of pixels in a row that are inside a polygon, in row-major order."""

    rows: IntArray
    starts: IntArray
    stops: IntArray
    polygon_indices: IntArray


class SuperlevelSet:
    """The region of a raster that is at or above a level.

    A *component* is a connected part of it. One that crosses 180° has several polygons.
    """

    def __init__(self, raster: TiledRaster, level: float) -> None:
        dtype = np.float32 if raster.values.dtype == np.float32 else np.float64
        raster = replace(raster, values=np.require(raster.values, dtype, KERNEL_LAYOUT))
        self._raster, windows = _split_into_windows(raster)
        self._runs: list[_Runs] = []
        polygon_arrays, border_labels, offset = [], [], 0
        for window in windows:
            nodes, first_pixels = _create_nodes(self._raster, window, level)
            (xy, ring_offsets, ring_labels), transitions = trace_rings(nodes)
            polygon_offsets = np.flatnonzero(np.diff(ring_labels, prepend=-1, append=-1))
            offsets = ring_offsets, polygon_offsets if len(xy) else np.zeros(1, np.int64)
            polygons = shapely.from_ragged_array(shapely.GeometryType.POLYGON, xy, offsets)
            # Isolated pixels that equal `level` enclose only the margin.
            polygons[shapely.area(polygons) <= 1.5 * nodes.margin * shapely.length(polygons)] = None
            transitions.labels[:] += offset
            starts, stops = first_pixels[transitions.columns].reshape(-1, 2).T
            self._runs.append(_Runs(transitions.rows[::2], starts, stops, transitions.labels[::2]))
            border_labels += [_get_border_labels(transitions, side) for side in (0, len(nodes.x))]
            polygon_arrays.append(polygons)
            offset += len(polygons)
        self._polygons: GeometryArray = np.concatenate(polygon_arrays)
        #: Pairs of polygons that adjoin at 180°.
        links = np.array([border_labels[1:-1:2], border_labels[2::2]], np.int64).reshape(2, -1)
        self._links = links[:, (links >= 0).all(axis=0)]

    def to_geometry(self) -> shapely.Geometry:
        """Return the region as one MultiPolygon."""
        return self._collect_polygons(self._polygons[~shapely.is_missing(self._polygons)])

    def to_components(self) -> GeometryArray:
        """Return the Polygon or MultiPolygon of each component."""
        indices, starts = self._components
        geometries, limits = self._polygons[indices[starts]], np.append(starts, len(indices))
        for component in np.flatnonzero(np.diff(limits) > 1):
            members = indices[limits[component] : limits[component + 1]]
            geometries[component] = self._collect_polygons(self._polygons[members])
        return geometries

    def compute_component_masses(self) -> FloatArray:
        """Return the mass of the pixels whose centers are in each component."""
        masses = np.zeros(len(self._polygons))
        for runs in self._runs:
            run_masses = _compute_run_masses(self._raster, runs)
            masses += np.bincount(runs.polygon_indices, run_masses, len(masses))
        indices, starts = self._components
        return np.add.reduceat(masses[indices], starts)

    @cached_property
    def _components(self) -> tuple[IntArray, IntArray]:
        """The indices of the polygons, sorted by component, and the start of each component."""
        count = len(self._polygons)
        labels = np.arange(count)
        if self._links.size:
            graph = coo_array((np.ones(self._links.shape[1], bool), self._links), (count, count))
            labels = connected_components(graph, directed=False)[1]
        indices = np.flatnonzero(~shapely.is_missing(self._polygons))
        indices = indices[np.argsort(labels[indices], kind="stable")]
        return indices, np.flatnonzero(np.diff(labels[indices], prepend=-1))

    def _collect_polygons(self, polygons: GeometryArray) -> shapely.Geometry:
        grid = self._raster.grid
        if len(self._runs) > 1 and grid.shape[1] * grid.pixel_width > 360:  # windows overlap
            polygons = shapely.get_parts(shapely.disjoint_subset_union_all(polygons))
        return shapely.multipolygons(polygons) or shapely.MultiPolygon()


def _compute_margin(raster: TiledRaster) -> float:
    """Return `_MARGIN_PIXELS` in the grid's CRS, or more if coordinates cannot resolve that."""
    grid = raster.grid
    pixel_size = min(grid.pixel_width, grid.pixel_height)
    resolvable = 4 * math.ulp(max(map(abs, grid.bounds)))
    return min(max(_MARGIN_PIXELS * pixel_size, resolvable), pixel_size / (4 * _SNAP_MARGINS))


def _split_into_windows(raster: TiledRaster) -> tuple[TiledRaster, list[_Window]]:
    """Cut `raster` at 180°. A global raster is instead rolled, so that it starts there."""
    grid, width = raster.grid, raster.grid.shape[1]
    if raster.x_period != 360:
        return raster, [_Window(0, width, 0)]
    tolerance = _SNAP_MARGINS * _compute_margin(raster) / grid.pixel_width

    def locate_cut(period: int) -> float:
        position = (360 * period - 180 - grid.west) / grid.pixel_width
        snapped = round(2 * position) / 2
        return snapped if abs(position - snapped) < tolerance else position

    first, last = (math.floor((lon + 180) / 360) for lon in grid.bounds[::2])
    if raster.is_periodic:
        period = first if locate_cut(first) > -0.5 else first + 1
        roll = math.ceil(locate_cut(period) - 0.5)
        start = locate_cut(period) - roll
        if roll:
            rolled_grid = replace(grid, west=grid.west + roll * grid.pixel_width)
            raster = replace(raster, values=np.roll(raster.values, -roll, 1), grid=rolled_grid)
        return raster, [_Window(start, start + width, -360 * period)]
    cuts = [min(max(locate_cut(period), 0), width) for period in range(first, last + 2)]
    return raster, [
        _Window(start, stop, -360 * period)
        for period, (start, stop) in enumerate(pairwise(cuts), first)
        if start < stop
    ]


def _create_nodes(raster: TiledRaster, window: _Window, level: float) -> tuple[NodeGrid, IntArray]:
    """Return the nodes of `window`, and the first pixel column centered at or east of each."""
    grid, (start, stop, shift) = raster.grid, window
    columns = np.arange(math.floor(start + 0.5), math.ceil(stop - 0.5))
    centers = np.concatenate([[start], columns + 0.5, [stop]])
    edges = np.concatenate([[start], np.floor(centers[1:]).clip(start), [stop]])
    x, x_edges = (
        grid.west + shift + positions * grid.pixel_width for positions in (centers, edges)
    )
    y_edges = grid.north - np.arange(grid.shape[0] + 1.0) * grid.pixel_height
    margin = _compute_margin(raster)
    if raster.x_period == 360:  # remove the rounding error at 180°
        for lon in (x, x_edges):
            is_cut = np.abs(lon) > 180 - (_SNAP_MARGINS + 1) * margin
            lon[is_cut] = np.copysign(180, lon[is_cut])
    border_values = np.column_stack(
        [
            _interpolate_column(raster, start, math.floor(start)),
            _interpolate_column(raster, stop, math.ceil(stop) - 1),
        ]
    )
    nodes = NodeGrid(
        raster.values,
        math.floor(start + 0.5),
        border_values,
        x,
        grid.y_centers.astype(float),
        x_edges,
        y_edges,
        float(level),
        margin,
        not raster.is_count,
    )
    return nodes, np.ceil(np.append(centers, stop) - 0.5).astype(np.int64)


def _interpolate_column(raster: TiledRaster, position: float, column: int) -> FloatArray:
    """Return the value in each row at `position`, which is in the pixel `column`."""
    offset, rows = position - (column + 0.5), np.arange(raster.grid.shape[0])
    values, neighbors = (
        raster.read_pixels(rows, np.array(index)).astype(float)
        for index in (column, column + int(np.sign(offset)))
    )
    if raster.is_count:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        interpolated = values + abs(offset) * (neighbors - values)
    return np.where(np.isnan(interpolated), values, interpolated)


def _get_border_labels(transitions: Transitions, column: int) -> IntArray:
    """Return, for each row, the polygon that has a transition at `column`, or -1."""
    labels, mask = np.full(len(transitions.row_offsets) - 1, -1), transitions.columns == column
    labels[transitions.rows[mask]] = transitions.labels[mask]
    return labels


def _compute_run_masses(raster: TiledRaster, runs: _Runs) -> FloatArray:
    def sum_block(limits: tuple[int, int]) -> FloatArray:
        rows, starts, stops, _ = (array[slice(*limits)] for array in runs)
        top, left, right = rows[0], starts.min(), stops.max()
        tile = Tile(slice(top, rows[-1] + 1), slice(left, right), math.nan)
        masses = np.append(np.nan_to_num(raster.compute_masses(tile), copy=False), 0)
        indices = np.column_stack([starts, stops]) + ((rows - top) * (right - left) - left)[:, None]
        return np.where(starts < stops, np.add.reduceat(masses, indices.ravel())[::2], 0)

    blocks = runs.rows // (TILE_SIZE**2 // raster.grid.shape[1] + 1)
    limits = np.flatnonzero(np.diff(blocks, prepend=-1, append=-1)).tolist()
    return np.concatenate([[], *parallel_map(sum_block, list(pairwise(limits)))])
