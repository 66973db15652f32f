"""Setup of the axes of a static map: projection, extent, title and land."""

from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import geopandas
import matplotlib.pyplot as plt
import shapely
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from pyproj import CRS

from geodense.errors import InputError, Parameter
from geodense.geometry.bounds import resolve_bounds
from geodense.geometry.metrics import Metric
from geodense.inputs.land import LandLike, resolve_land
from geodense.inputs.polygons import resolve_polygons
from geodense.plot.extent import pad_extent, project_bounds, sample_bounds
from geodense.plot.projection import (
    DisplayProjection,
    LonLatProjection,
    create_display_metric,
    select_projection,
)
from geodense.plot.static.geometries import are_boxes_in_extent, project_parts, to_polygon_paths
from geodense.plot.static.graticule import add_graticule, add_scale_bar
from geodense.plot.static.style import style_axes
from geodense.typing import Bounds, BoundsLike, FloatArray

LAND_COLOR, _COASTLINE_COLOR = "#645b2e1c", "#33383e99"
#: The projection of each map, which later layers must share. The key is `ax.patch`, because
#: `ax.clear()` replaces it.
_PROJECTIONS: WeakKeyDictionary[Artist, DisplayProjection] = WeakKeyDictionary()


class MapContent(NamedTuple):
    """The data that determines a map's projection and default extent."""

    #: Points in the working CRS of `metric`.
    xy: FloatArray
    metric: Metric
    compute_extent: Callable[[DisplayProjection], Bounds]

    @classmethod
    def from_bounds(cls, bounds: Bounds, crs: CRS | None, metric: Metric) -> MapContent:
        """Create content that fills `bounds`, which are in `crs`."""

        def compute_extent(projection: DisplayProjection) -> Bounds:
            return pad_extent(project_bounds(projection, bounds, crs), projection, margin=0)

        return cls(sample_bounds(bounds, crs, metric.working_crs), metric, compute_extent)


def prepare_map_axes(
    content: MapContent,
    *,
    ax: Axes | None,
    bounds: BoundsLike | None,
    land: LandLike | None,
    title: str | None,
) -> tuple[Axes, DisplayProjection]:
    """Return axes that show `bounds`, or else `content`, and their projection.

    If `ax` already has a map, it keeps its projection and extent.
    """
    metric = content.metric
    if bounds is not None:
        content = MapContent.from_bounds(resolve_bounds(bounds, metric), metric.working_crs, metric)
    land = resolve_land(land)
    if land is not None:
        land_layer = resolve_polygons(land, "land", metric.crs, skip_other_types=True)
    if ax is None or ax.patch not in _PROJECTIONS:
        if ax is not None and ax.has_data():
            projection = _match_geopandas_projection(ax, metric)
        else:
            projection = select_projection(content.xy, metric.working_crs)
        west, south, east, north = extent = content.compute_extent(projection)
        aspect = projection.compute_aspect(extent)
        ax = ax or _create_axes((north - south) * aspect / (east - west))
        _PROJECTIONS[ax.patch] = projection
        ax.set(xlim=(west, east), ylim=(south, north), aspect=aspect)
        add_graticule(ax, projection, extent)
        add_scale_bar(ax, projection, extent)
    elif bounds is not None:
        raise InputError(
            t"{Parameter('ax')} already has an extent; give {Parameter('bounds')} to the first "
            t"layer drawn on it."
        )
    projection = _PROJECTIONS[ax.patch]
    style_axes(ax, title)
    if land is not None:
        _add_land(ax, projection, land_layer.geometry)
    return ax, projection


def get_extent(ax: Axes) -> Bounds:
    """Return the axis limits of `ax` as west, south, east, north."""
    (west, east), (south, north) = ax.get_xlim(), ax.get_ylim()
    return west, south, east, north


def _create_axes(height_to_width: float) -> Axes:
    width = min(8.0, 6.0 / height_to_width)
    figure_size = max(width, 3.5) + 2.7, max(width * height_to_width, 2.6) + 0.9
    return plt.figure(figsize=figure_size, layout="compressed").add_subplot()


def _match_geopandas_projection(ax: Axes, metric: Metric) -> DisplayProjection:
    """Return a projection that keeps the layer's coordinates, as `GeoDataFrame.plot` does."""
    if metric.crs is None or not metric.crs.is_geographic or metric.crs != metric.working_crs:
        return DisplayProjection(metric.crs)
    return LonLatProjection(metric.crs, ax.dataLim.intervalx.mean() - 180)


def _add_land(ax: Axes, projection: DisplayProjection, polygons: geopandas.GeoSeries) -> None:
    """Draw `polygons` with a translucent fill and a coastline, above rasters and below markers."""
    extent, crs = get_extent(ax), projection.crs
    if crs is not None and crs.is_projected and polygons.crs.is_geographic:
        polygons = _clip_near_extent(polygons, extent, crs)
    parts = project_parts(polygons, projection)
    paths = to_polygon_paths(parts[are_boxes_in_extent(parts, extent)])
    collection = PathCollection(
        paths, facecolor=LAND_COLOR, edgecolor=_COASTLINE_COLOR, lw=0.4, zorder=1, in_layout=False
    )
    ax.add_collection(collection, autolim=False)


def _clip_near_extent(
    polygons: geopandas.GeoSeries, extent: Bounds, crs: CRS
) -> geopandas.GeoSeries:
    """Clip lon/lat `polygons` to 2° around `extent`, because `crs` may map far points into it."""
    lon_lat_crs = create_display_metric(polygons.crs).working_crs
    lon_lat = sample_bounds(extent, crs, lon_lat_crs)
    clip_bounds = shapely.multipoints(lon_lat).envelope.buffer(2).bounds
    return polygons.to_crs(lon_lat_crs).clip_by_rect(*clip_bounds).segmentize(0.5)
