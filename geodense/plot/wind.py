"""Figures, web maps and the QGIS style of return-period winds at locations."""

import re
from types import EllipsisType
from typing import NamedTuple

import geopandas
import numpy as np
lazy import folium
lazy from matplotlib.axes import Axes

from geodense.errors import InputError, Parameter, validate_choice
from geodense.geometry.crs import LON_LAT
from geodense.inputs.land import LandLike
from geodense.plot import color_ramps, colors, locations
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.plot.extent import are_within_extent
from geodense.plot.popup_columns import ColumnNames, select_popup_columns
from geodense.plot.qgis_styles import create_class_style
from geodense.raster.raster import Raster
from geodense.typing import BoundsLike, FloatArray, IntArray
lazy from geodense.plot.static import style
lazy from geodense.plot.static.locations import (
    add_class_markers,
    annotate_locations,
    create_location_content,
)
lazy from geodense.plot.static.map_axes import get_extent, prepare_map_axes
lazy from geodense.plot.static.rasters import add_raster
lazy from geodense.plot.web import RasterLayer, VectorLayer, explore_layers

#: The lowest wind of each class but the last, in knots: categories 4, 3, 2 and 1, then gales.
_BREAKS = (113, 96, 83, 64, 50, 34)
_LABELS = ("113 or more", "96 to 113", "83 to 96", "64 to 83", "50 to 64", "34 to 50", "under 34")
_PALETTE = (
    *(
        color_ramps.WIND_RAMP.colors[color_ramps.WIND_RAMP.levels.tolist().index(kt)][:7]
        for kt in _BREAKS
    ),
    "#e9ecef",
)
_LOWEST_CLASS, _NULL_CLASS = len(_BREAKS), len(_BREAKS) + 1
_LEGEND_ENTRIES = [*zip(_LABELS, _PALETTE, strict=True), ("no estimate", colors.NO_DATA)]
#: The minimum margin around the locations, in degrees, to match a storm's size.
_MIN_MARGIN = 1.5


class _ClassifiedWinds(NamedTuple):
    heading: str
    default_title: str
    #: One index into `_LABELS`, or `_NULL_CLASS`, per row.
    classes: IntArray


def plot_winds(
    places: geopandas.GeoDataFrame,
    *,
    column: str | None = None,
    raster: Raster | None = None,
    names: str | None = None,
    title: str | EllipsisType | None = ...,
    bounds: BoundsLike | None = None,
    land: LandLike | None = True,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw locations with Matplotlib, colored by their return-period wind.

    Args:
        places: The result of `hurricane.estimate_winds`.
        column: The wind column, such as "wind50". The default is the longest return period that
            has a value.
        raster: A raster to draw under the locations, from `hurricane.compute_wind_map`.
        names: The column of labels, which are drawn if at most 40 locations are visible. The
            default is the column called "name" in any letter case, if there is one.
        title: The title, or None for no title. The default names the return period and seasons.
        bounds: West, south, east, north in degrees. The default is derived from `places`.
        land: Polygons to shade as land, or their path. True is the packaged land; False is none.
        legend: Whether to add the legend.
        ax: The axes to draw on. The default is a new figure.

    Returns:
        The axes.

    Raises:
        FileError: The `land` file cannot be opened.
        InputError: `places` has no wind column, or another argument is invalid.

    Examples:
        >>> import geodense as gd
        >>> from geodense.plot.wind import plot_winds
        >>> winds = gd.hurricane.estimate_winds("data/ibtracs-1980-2024.csv.gz", [(121, 14.6)], 25)
        >>> plot_winds(winds).get_title("left")
        '25-year wind, 1980 to 2024'
    """
    heading, default_title, classes = _classify_winds(places, column)
    name_column = locations.resolve_name_column(places, names)
    lon_lat = places.geometry.to_crs(LON_LAT).bounds.to_numpy()[:, :2]
    rows = np.flatnonzero(np.isfinite(lon_lat).all(axis=1))
    lon_lat, classes = lon_lat[rows], classes[rows]
    ax, projection = prepare_map_axes(
        create_location_content(_select_extent_points(lon_lat, classes), margin=0.05),
        ax=ax,
        bounds=bounds,
        land=True if land is None else land,
        title=default_title if isinstance(title, EllipsisType) else title,
    )
    if raster is not None:
        add_raster(ax, projection, raster, color_bar=legend)
    xy = projection.project_from_crs(lon_lat, LON_LAT)
    visible_indices = np.flatnonzero(are_within_extent(xy, get_extent(ax)))
    handles = add_class_markers(ax, xy, classes, _LEGEND_ENTRIES, len(visible_indices))
    if legend:
        style.add_legend(ax, [handles[index] for index in np.unique(classes)], heading)
    labels = None if name_column is None else places[name_column].iloc[rows]
    annotate_locations(ax, xy, visible_indices, labels)
    return ax


def explore_winds(
    places: geopandas.GeoDataFrame,
    *,
    column: str | None = None,
    raster: Raster | None = None,
    title: str | EllipsisType | None = ...,
    columns: ColumnNames | None = None,
    tiles: TilesLike | None = DEFAULT_TILES,
) -> folium.Map:
    """Create an interactive map of locations, colored by their return-period wind.

    Args:
        places: The result of `hurricane.estimate_winds`.
        column: The wind column, such as "wind50". The default is the longest return period that
            has a value.
        raster: A raster to draw under the locations, from `hurricane.compute_wind_map`.
        title: The title, or None for no title. The default names the return period and seasons.
        columns: More columns to show in popups, besides the winds and a column called "name".
        tiles: The base map: "land", a provider's name, a `folium.TileLayer`, or None.

    Returns:
        A folium map that embeds the locations and the raster.

    Raises:
        InputError: `places` has no wind column, or another argument is invalid.

    Examples:
        >>> import geodense as gd
        >>> from geodense.plot.wind import explore_winds
        >>> winds = gd.hurricane.estimate_winds("data/ibtracs-1980-2024.csv.gz", [(121, 14.6)], 25)
        >>> explore_winds(winds).save("winds.html")
    """
    heading, default_title, classes = _classify_winds(places, column)
    wind_columns = list(_find_wind_columns(places))
    layer = VectorLayer(
        "Places",
        places.round(dict.fromkeys(wind_columns, 0)),
        columns=select_popup_columns(places, [*wind_columns, "on_land", "seasons"], columns),
        color=np.array([*_PALETTE, colors.NO_DATA])[classes],
        pixel_size=4,
        legend=_LEGEND_ENTRIES,
        legend_heading=heading,
    )
    return explore_layers(
        [layer] if raster is None else [RasterLayer("Wind", raster), layer],
        title=default_title if isinstance(title, EllipsisType) else title,
        tiles=tiles,
    )


def create_wind_style(column: str) -> str:
    """Return the QGIS style for the result of `hurricane.estimate_winds`, by `column`."""
    cases = " ".join(f'WHEN "{column}" >= {kt} THEN {index}' for index, kt in enumerate(_BREAKS))
    expression = f'CASE WHEN "{column}" IS NULL THEN -1 {cases} ELSE {_LOWEST_CLASS} END'
    return create_class_style(expression, [f"{label} kt" for label in _LABELS], _PALETTE)


def _find_wind_columns(places: geopandas.GeoDataFrame) -> dict[str, re.Match[str]]:
    """Return each wind column with its match of the return period and the bound, if any."""
    names = map(str, getattr(places, "columns", ()))
    return {name: m for name in names if (m := re.fullmatch(r"wind(\d+)(?:_(lo|hi))?", name))}


def _classify_winds(places: geopandas.GeoDataFrame, column: str | None) -> _ClassifiedWinds:
    if not (matches := _find_wind_columns(places)):
        raise InputError(
            t"{Parameter('places')} has no column such as wind50; pass the result of "
            t"hurricane.estimate_winds()."
        )
    if column is None:
        column = max(
            matches,
            key=lambda name: (
                not matches[name][2],
                places[name].count() > 0,
                int(matches[name][1]),
            ),
        )
    validate_choice("column", column, matches)
    period, bound = matches[column].groups()
    quantity = (
        f"{period}-year wind" + {None: "", "lo": ", lower bound", "hi": ", upper bound"}[bound]
    )
    winds = places[column].to_numpy(float, na_value=np.nan)
    classes = np.where(np.isnan(winds), _NULL_CLASS, np.digitize(winds, _BREAKS))
    seasons = places.attrs.get("seasons")
    title = f"{quantity}, {seasons}" if seasons else quantity
    return _ClassifiedWinds(f"{quantity} (kt)", title, classes)


def _select_extent_points(lon_lat: FloatArray, classes: IntArray) -> FloatArray:
    """Return points around the locations: all of them or, of many, those at 34 kt or more."""
    if len(lon_lat) > locations.MAX_UNFILTERED_LOCATIONS and (classes < _LOWEST_CLASS).any():
        lon_lat = lon_lat[classes < _LOWEST_CLASS]
    points = np.concatenate([lon_lat - _MIN_MARGIN, lon_lat + _MIN_MARGIN])
    return np.clip(points, [-np.inf, -90], [np.inf, 90])
