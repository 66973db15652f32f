"""Figures and web maps of significant hot spots."""

import geopandas
lazy import folium
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PathCollection

from geodense.inputs.land import LandLike
from geodense.plot import colors
from geodense.plot.base_map import TilesLike
from geodense.raster.raster import Raster
lazy from geodense.plot.projection import create_display_metric
lazy from geodense.plot.static.geometries import project_parts, to_polygon_paths
lazy from geodense.plot.static.map_axes import MapContent, prepare_map_axes
lazy from geodense.plot.web import RasterLayer, VectorLayer, explore_layers

_COLUMNS = ("p_value", "size", "weight", "expected", "area_km2", "area")


def plot_hot_spots(
    regions: geopandas.GeoDataFrame,
    raster: Raster,
    *,
    title: str | None,
    land: LandLike | None,
    ax: Axes | None,
) -> Axes:
    """Draw the outlines of `regions` over `raster`, or over the existing content of `ax`."""
    if ax is None or not ax.has_data():
        ax, land = raster.plot(title=None, land=land, vmin=1, ax=ax), None
    metric = create_display_metric(raster.crs)
    content = MapContent.from_bounds(raster.grid.bounds, raster.crs, metric)
    ax, projection = prepare_map_axes(content, ax=ax, bounds=None, land=land, title=title)
    paths = to_polygon_paths(project_parts(regions.geometry, projection))
    for color, width in ("white", 2.8), (colors.FOREGROUND, 1.4):
        outlines = PathCollection(paths, facecolor="none", edgecolor=color, lw=width, zorder=2)
        ax.add_collection(outlines, autolim=False)
    return ax


def explore_hot_spots(
    regions: geopandas.GeoDataFrame, raster: Raster, *, title: str | None, tiles: TilesLike | None
) -> folium.Map:
    """Create a web map of `regions`, with their measurements in popups, over `raster`."""
    outlines = VectorLayer(
        "Hot spots",
        regions.round({"weight": 3, "expected": 2, "area_km2": 4}),
        columns=[name for name in _COLUMNS if name in regions],
        color=colors.FOREGROUND,
        pixel_size=2,
        fill_opacity=0.05,
    )
    background = RasterLayer("Observed / expected", raster)
    return explore_layers(
        [background, outlines] if len(regions) else [background], title=title, tiles=tiles
    )
