"""Web maps of clusters, rasters and hurricane risk."""

from collections.abc import Callable, Sequence

import folium
import geopandas
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from geodense.geometry.crs import LON_LAT
from geodense.geometry.metrics import Metric, reproject_coordinates
from geodense.geometry.paths import split_parts
from geodense.plot import color_ramps, colors, legends, locations
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.plot.extent import compute_display_extent, pad_extent, project_bounds, sample_bounds
from geodense.plot.popup_columns import ColumnNames, select_popup_columns
from geodense.plot.projection import create_display_metric
from geodense.plot.resampling import compute_mass_bounds
from geodense.plot.web import serialization
from geodense.plot.web.image import serialize_raster
from geodense.plot.web.layers import MapLayer, RasterLayer, VectorLayer, serialize_vector_layer
from geodense.plot.web.page import create_web_map
from geodense.plot.web.projection import WebProjection, select_web_projection, to_world_bounds
from geodense.plot.web.serialization import SceneData, create_symbol, sample_indices
from geodense.plot.web.shapes import serialize_shapes
from geodense.raster.raster import Raster
from geodense.typing import Bounds, FloatArray, IntArray

_MOVING_LABEL = -2


def explore_clusters(
    xy: FloatArray,
    labels: IntArray,
    metric: Metric,
    *,
    hulls: geopandas.GeoDataFrame | None = None,
    attributes: Callable[[IntArray], pd.DataFrame] | None = None,
    moving: FloatArray | None = None,
    dwell_hours: FloatArray | None = None,
    title: str | None = None,
    tiles: TilesLike | None = DEFAULT_TILES,
) -> folium.Map:
    """Create a web map of clusters, their `hulls` and the `moving` fixes.

    `attributes` takes indices into `xy`, and returns the rows to show in those points' popups.
    """
    moving = np.empty((0, 2)) if moving is None else moving
    ranking = legends.rank_clusters(labels, dwell_hours)
    heading, entries = legends.create_cluster_legend(ranking, len(moving))
    point_indices = sample_indices(len(xy), serialization.MAX_POINTS)
    moving_indices = sample_indices(len(moving), serialization.MAX_POINTS - len(point_indices))
    sample_xy = np.concatenate([xy.take(point_indices, 0), moving.take(moving_indices, 0)])
    sample_labels = labels[point_indices]
    projection, display_xy = select_web_projection(sample_xy, metric.working_crs)
    is_finite = np.isfinite(display_xy[:, 0])
    representatives = ranking.get_representative_indices(sample_labels)
    required_xy = display_xy[representatives[is_finite[representatives]]]
    extent = compute_display_extent(display_xy.compress(is_finite, axis=0), required_xy)

    radius = float(np.clip(16 / max(len(point_indices), 1) ** 0.17, 1.8, 4.5))
    symbols = [
        create_symbol(colors.MOVING, radius * 0.55),
        create_symbol(colors.NOISE, radius * 0.7),
        *(create_symbol(color, radius) for color in colors.CLUSTER_PALETTE),
    ]
    symbol_indices = np.append(
        ranking.get_color_indices(sample_labels) + 2, np.zeros(len(moving_indices), np.int8)
    )
    moving_labels = np.full(len(moving_indices), _MOVING_LABEL)
    scene: SceneData = {
        "markers": serialization.serialize_markers(projection, display_xy, symbols, symbol_indices),
        "labels": np.append(sample_labels, moving_labels).astype(np.int32),
        "legend": {"heading": heading, "entries": entries},
        "notes": serialization.describe_sample(len(sample_xy), len(xy) + len(moving)),
    }
    if attributes is not None:
        scene["rows"] = serialization.serialize_popup_rows(attributes, point_indices)
    if hulls is not None and len(hulls):
        hull_labels = hulls["cluster"].to_numpy(np.int32)
        parts, hull_indices = split_parts(hulls.geometry.to_numpy())
        scene["shapes"] = serialize_shapes(projection, parts, hulls.crs) | {
            "colors": colors.CLUSTER_PALETTE,
            "colorIndices": ranking.get_color_indices(hull_labels[hull_indices]),
            "fillOpacity": 0.125,
            "minPixelSize": 4,  # A smaller hull is hidden by its markers.
        }
        scene["clusters"] = {
            "labels": hull_labels,
            **serialization.serialize_table(hulls.drop(columns="cluster"), digits=7),
        }
    return _create_map(projection, [scene], extent, title, tiles)


def explore_layers(
    layers: Sequence[MapLayer],
    *,
    title: str | None = None,
    tiles: TilesLike | None = DEFAULT_TILES,
) -> folium.Map:
    """Create a web map of `layers`, from bottom to top, with a switch for each if several."""
    first = layers[0]
    crs = first.raster.crs if isinstance(first, RasterLayer) else first.frame.crs
    working_crs = create_display_metric(crs).working_crs
    xy = np.concatenate([_sample_positions(layer, working_crs) for layer in layers])
    projection, _ = select_web_projection(xy, working_crs)
    scene_layers = [
        {"name": str(layer.name), "isVisible": layer.is_visible}
        | (
            serialize_raster(projection, layer.raster, layer.ramp)
            if isinstance(layer, RasterLayer)
            else serialize_vector_layer(projection, layer)
        )
        for layer in layers
    ]
    visible_layers = [layer for layer in layers if layer.is_visible] or layers
    corners = np.concatenate([_compute_corners(projection, layer) for layer in visible_layers])
    return _create_map(projection, scene_layers, compute_display_extent(corners), title, tiles)


def explore_raster(
    raster: Raster,
    *,
    ramp: color_ramps.ColorRamp | None = None,
    title: str | None = None,
    tiles: TilesLike | None = DEFAULT_TILES,
) -> folium.Map:
    """Create a web map of `raster`. See `Raster.explore` for the parameters."""
    return explore_layers([RasterLayer("", raster, ramp=ramp)], title=title, tiles=tiles)


def explore_risk(
    places: geopandas.GeoDataFrame,
    *,
    column: locations.ReturnPeriodColumn = "smooth_yr",
    raster: Raster | None = None,
    names: str | None = None,
    columns: ColumnNames | None = None,
    title: str | None = None,
    tiles: TilesLike | None = DEFAULT_TILES,
) -> folium.Map:
    """Create an interactive map of locations, colored by their hurricane return period.

    Args:
        places: The result of `hurricane.risk`.
        column: The return period column that determines the color.
        raster: A raster to draw under the locations, such as the result of `hurricane.risk_map`.
        names: The column to show first in popups. The default is the column called "name" in any
            letter case, if there is one.
        columns: More columns of `places` to embed in the page, for its popups.
        title: The title, or None for no title.
        tiles: The base map: "land", a provider's name, a `folium.TileLayer`, or None.

    Returns:
        A folium map that embeds the name and the risk columns of `places`, and `columns`.

    Raises:
        InputError: `places` lacks a required column, or another argument is invalid.

    Examples:
        >>> import geopandas
        >>> from geodense.plot.web import explore_risk
        >>> places = geopandas.GeoDataFrame(
        ...     {"name": ["Miami"], "storms": [6], "smooth_yr": [7.5]},
        ...     geometry=geopandas.points_from_xy([-80.2], [25.8], crs=4326),
        ... )
        >>> explore_risk(places, title="Miami").save("risk.html")
    """
    lon_lat, classes, rows = locations.classify_locations(places, column)
    extent_locations = locations.select_extent_locations(lon_lat, classes, raster)
    projection, extent_xy = select_web_projection(extent_locations, LON_LAT)
    indices = sample_indices(len(rows), serialization.MAX_POINTS)
    # Symbols are in reverse class order, so that the highest risk is drawn on top.
    symbols = [
        create_symbol(colors.NO_DATA, 2.5, is_cross=True),
        create_symbol(colors.RISK_PALETTE[-1], 2.5, edge_color=colors.NOISE),
        *(
            create_symbol(color, 3.3 + 0.5 * index, edge_color=colors.FOREGROUND)
            for index, color in enumerate(colors.RISK_PALETTE[-2::-1])
        ),
    ]
    captions = [
        "Not covered by the tracks",
        *(f"Return period: {label} years" for label in reversed(colors.RISK_LABELS)),
    ]
    symbol_indices = len(colors.RISK_PALETTE) - classes[indices]
    display_xy = projection.display.project_points(lon_lat[indices])
    popup_table = _create_popup_table(places, names, columns)
    entries = legends.create_risk_legend([*colors.RISK_PALETTE, "cross"])
    scene: SceneData = {
        "markers": serialization.serialize_markers(projection, display_xy, symbols, symbol_indices),
        "rows": serialization.serialize_popup_rows(popup_table.take, rows[indices]),
        "captions": captions,
        "legend": {"heading": legends.RISK_HEADING, "entries": entries},
        "notes": serialization.describe_sample(len(indices), len(rows)),
    }
    layers = [scene | {"name": "Places"}]
    is_shape = shapely.get_dimensions(places.geometry.to_numpy()[rows]) > 0
    if is_shape.any():
        frame = popup_table.iloc[rows[is_shape]]
        shape_layer = VectorLayer(
            "",
            geopandas.GeoDataFrame(frame, geometry=places.geometry.array[rows[is_shape]]),
            columns=list(frame),
            color=np.array([*colors.RISK_PALETTE, colors.NO_DATA])[classes[is_shape]],
            fill_opacity=0.7,
        )
        layers[0]["shapes"] = serialize_vector_layer(projection, shape_layer).get("shapes")
        if len(extent_xy) == len(rows):
            extent_xy = np.concatenate([extent_xy, _compute_corners(projection, shape_layer)])
    if raster is not None:
        raster_layer = serialize_raster(projection, raster)
        raster_layer.pop("legend", None)  # The places have the same classes.
        layers.insert(0, raster_layer | {"name": "Map"})
    return _create_map(projection, layers, compute_display_extent(extent_xy), title, tiles)


def _create_popup_table(
    places: geopandas.GeoDataFrame, names: str | None, columns: ColumnNames | None
) -> pd.DataFrame:
    """Return the name column, the rounded risk columns and `columns`."""
    used_columns = locations.resolve_name_column(places, names), *locations.RISK_COLUMNS
    table = pd.DataFrame(places[select_popup_columns(places.columns, used_columns, columns)])
    return table.round(dict.fromkeys(locations.RISK_COLUMNS, 2) | {"chance": 4})


def _sample_positions(layer: MapLayer, crs: CRS | None) -> FloatArray:
    """Return finite points in `crs` that cover `layer`."""
    if isinstance(layer, RasterLayer):
        return sample_bounds(layer.raster.grid.bounds, layer.raster.crs, crs)
    xy = shapely.get_coordinates(layer.frame.geometry.to_numpy())
    xy = reproject_coordinates(xy[sample_indices(len(xy), 100_000)], layer.frame.crs, crs)
    return xy[np.isfinite(xy).all(axis=1)]


def _compute_corners(projection: WebProjection, layer: MapLayer) -> FloatArray:
    """Return two corners of the display extent of `layer`, or none if it is empty."""
    if isinstance(layer, RasterLayer):
        bounds = compute_mass_bounds(layer.raster)
        return np.reshape(project_bounds(projection.display, bounds, layer.raster.crs), (2, 2))
    xy = projection.display.project_points(_sample_positions(layer, projection.display.crs))
    return np.reshape(compute_display_extent(xy), (2, 2))[: 2 * len(xy)]


def _create_map(
    projection: WebProjection,
    layers: list[SceneData],
    extent: Bounds,
    title: str | None,
    tiles: TilesLike | None,
) -> folium.Map:
    """Create the map of the serialized `layers`, which initially shows `extent`."""
    bounds = to_world_bounds(projection, pad_extent(extent, projection.display))
    scene = {"layers": layers, "title": title and str(title), "bounds": bounds}
    return create_web_map(projection, scene, tiles)
