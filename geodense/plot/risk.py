"""Static maps of hurricane risk."""

from types import EllipsisType

import geopandas
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import ListedColormap

from geodense.geometry.crs import LON_LAT
from geodense.inputs.land import LandLike
from geodense.plot import colors, legends, locations
from geodense.plot.extent import are_within_extent
from geodense.plot.projection import DisplayProjection
from geodense.plot.static import style
from geodense.plot.static.geometries import project_parts, to_polygon_paths
from geodense.plot.static.locations import (
    add_class_markers,
    annotate_locations,
    create_location_content,
)
from geodense.plot.static.map_axes import get_extent, prepare_map_axes
from geodense.plot.static.rasters import add_raster
from geodense.raster.raster import Raster
from geodense.raster.value_kind import ValueKind
from geodense.typing import BoundsLike, IntArray

#: Locations that span fewer degrees get this margin around their mean, to match a storm's size.
_MIN_SPAN_DEGREES = 2


def plot_risk(
    places: geopandas.GeoDataFrame,
    *,
    column: locations.ReturnPeriodColumn = "smooth_yr",
    raster: Raster | None = None,
    names: str | None = None,
    title: str | EllipsisType | None = ...,
    bounds: BoundsLike | None = None,
    land: LandLike | None = True,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw locations with Matplotlib, colored by their hurricane return period.

    Args:
        places: The result of `hurricane.risk`.
        column: The return period column that determines the color.
        raster: A raster to draw under the locations, such as the result of `hurricane.risk_map`.
        names: The column of labels, which are drawn if at most 40 locations are visible. The
            default is the column called "name" in any letter case, if there is one.
        title: The title, or None for no title. The default names the threshold, the seasons and
            the smoothing.
        bounds: West, south, east, north in degrees. The default is derived from `places`.
        land: Polygons to shade as land, or their path. True is the packaged land; False is none.
        legend: Whether to add the legend.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        FileError: The `land` file cannot be opened.
        InputError: `places` lacks a required column, another argument is invalid, or `bounds` is
            given and `ax` already has a map.

    Examples:
        >>> import geopandas
        >>> from geodense.plot.risk import plot_risk
        >>> places = geopandas.GeoDataFrame(
        ...     {"name": ["Miami"], "storms": [6], "smooth_yr": [7.5]},
        ...     geometry=geopandas.points_from_xy([-80.2], [25.8], crs=4326),
        ... )
        >>> plot_risk(places).get_legend().get_title().get_text()
        'Return period (years)'
    """
    lon_lat, classes, rows = locations.classify_locations(places, column)
    name_column = locations.resolve_name_column(places, names)
    extent_points = locations.select_extent_locations(lon_lat, classes, raster)
    geometries = places.geometry.iloc[rows]
    is_shape = (geometries.geom_type != "Point").to_numpy()
    if is_shape.any():
        extent_points = np.vstack([extent_points, geometries.to_crs(LON_LAT).get_coordinates()])
    if isinstance(title, EllipsisType):
        title = _get_default_title(places, column)
    if len(extent_points) and np.ptp(extent_points, axis=0).max() < _MIN_SPAN_DEGREES:
        corners = extent_points.mean(axis=0) + np.outer([-1, 1], [_MIN_SPAN_DEGREES] * 2)
        extent_points = corners.clip([-np.inf, -90], [np.inf, 90])
    content = create_location_content(extent_points, margin=0.08)
    ax, projection = prepare_map_axes(content, ax=ax, bounds=bounds, land=land, title=title)
    if raster is not None:
        image_count = len(ax.images)
        add_raster(ax, projection, raster, color_bar=legend)
        if raster.value_kind is ValueKind.RETURN_PERIOD:
            # A fill for the lowest risk would outline the raster's bounds as a rectangle.
            fills = [*colors.RISK_FILLS[:-2], colors.TRANSPARENT, colors.NO_DATA_FILL]
            for image in ax.images[image_count:]:
                image.set_cmap(ListedColormap(fills))

    xy = projection.project_from_crs(lon_lat, LON_LAT)
    visible_indices = np.flatnonzero(are_within_extent(xy, get_extent(ax)))
    entries = legends.create_risk_legend((*colors.RISK_PALETTE, colors.NO_DATA))
    handles = add_class_markers(
        ax, xy[~is_shape], classes[~is_shape], entries, len(visible_indices)
    )
    if is_shape.any():
        _add_shapes(ax, projection, geometries[is_shape], classes[is_shape])
    if raster is not None and np.isnan(raster.values).any():
        label = f"{colors.NOT_COVERED_LABEL} (area)"
        handles.append(style.create_legend_handle(label, colors.NO_DATA_FILL, 8, marker="s"))
    if legend:
        style.add_legend(ax, handles, legends.RISK_HEADING)
    labels = None if name_column is None else places[name_column].iloc[rows]
    annotate_locations(ax, xy, visible_indices, labels)
    return ax


def _get_default_title(places: geopandas.GeoDataFrame, column: str) -> str:
    """Return the title that `hurricane.risk` attached, which a saved file does not keep."""
    if column == "smooth_yr":
        return str(places.attrs.get("smoothed_title", "Hurricane strikes: smoothed frequency"))
    return str(places.attrs.get("raw_title", "Hurricane strikes: frequency, not smoothed"))


def _add_shapes(
    ax: Axes, projection: DisplayProjection, geometries: geopandas.GeoSeries, classes: IntArray
) -> None:
    """Fill polygons, and stroke lines, in the colors of their classes."""
    palette = (*colors.RISK_PALETTE, colors.NO_DATA)
    for risk_class in np.unique(classes)[::-1]:
        parts = project_parts(geometries[classes == risk_class], projection)
        color, dimensions = palette[risk_class], shapely.get_dimensions(parts)
        paths = to_polygon_paths(parts)
        lines = [shapely.get_coordinates(line) for line in parts[dimensions == 1]]
        for collection in (
            PathCollection(paths, facecolor=color, edgecolor=colors.FOREGROUND, lw=0.15, zorder=2),
            LineCollection(lines, color=colors.FOREGROUND, lw=3.5, zorder=2),
            LineCollection(lines, color=color, lw=2.5, zorder=2),
        ):
            ax.add_collection(collection, autolim=False)
        style.add_markers(ax, shapely.get_coordinates(parts[dimensions == 0]), color, 5)
