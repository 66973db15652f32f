"""The named layers of a web map: points, lines and polygons, or a raster."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import geopandas
import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike

from geodense.geometry.paths import split_parts
from geodense.plot import color_ramps, colors
from geodense.plot.legends import LegendEntry
from geodense.plot.web import serialization
from geodense.plot.web.projection import WebProjection
from geodense.plot.web.serialization import SceneData
from geodense.plot.web.shapes import serialize_shapes
from geodense.raster.raster import Raster
from geodense.typing import FloatArray, IntArray

#: In CSS pixels: the smallest and largest scaled size, and the size without scaling.
_POINT_RADII = 2.5, 16.0, 4.0
_LINE_WIDTHS = 1.0, 10.0, 1.5


@dataclass(frozen=True, eq=False)
class VectorLayer:
    """Points, lines and polygons, in any combination."""

    #: The label of the layer's check box, and the heading of its popups.
    name: str
    frame: geopandas.GeoDataFrame
    _: KW_ONLY
    #: The popup's columns. No other column is embedded in the page.
    columns: Sequence[str] = ()
    #: "#rrggbb", or one such color per row.
    color: str | ArrayLike = colors.CLUSTER_PALETTE[0]
    #: A column name or one value per row, which sets the area of points and the width of lines.
    size: str | ArrayLike | None = None
    #: Without `size`: the radius of points and the width of lines, in CSS pixels.
    pixel_size: float | None = None
    fill_opacity: float = 0.3
    legend: Sequence[LegendEntry] = ()
    legend_heading: str = ""
    is_visible: bool = True


@dataclass(frozen=True, eq=False)
class RasterLayer:
    """A raster. Of several rasters on one map, one is visible at a time."""

    name: str
    raster: Raster
    _: KW_ONLY
    #: By default, the ramp of the raster's value kind.
    ramp: color_ramps.ColorRamp | None = None
    is_visible: bool = True


type MapLayer = VectorLayer | RasterLayer


def serialize_vector_layer(projection: WebProjection, layer: VectorLayer) -> SceneData:
    """Return the markers, shapes, popup rows and legend of `layer`."""
    row_count = len(layer.frame)
    color_indices, palette = pd.factorize(np.broadcast_to(np.asarray(layer.color), row_count))
    table = pd.DataFrame(layer.frame[list(dict.fromkeys(layer.columns))])
    parts, row_indices = split_parts(layer.frame.geometry.to_numpy())
    is_point = shapely.get_dimensions(parts) == 0
    data: SceneData = {"caption": layer.name, "notes": []}
    if layer.legend:
        data["legend"] = {"heading": layer.legend_heading, "entries": list(layer.legend)}
    elif isinstance(layer.color, str):
        data["color"] = layer.color
    if isinstance(layer.size, str):
        data["notes"].append(f"Sized by {layer.size}.")
    if is_point.any():
        sample = serialization.sample_indices(int(is_point.sum()), serialization.MAX_POINTS)
        rows = row_indices[is_point][sample]
        xy = shapely.get_coordinates(parts[is_point][sample])
        radii = _scale_sizes(layer, _POINT_RADII, exponent=0.5)[rows]
        symbols, symbol_indices = _create_symbols(radii, color_indices[rows], palette.tolist())
        display_xy = projection.display.project_from_crs(xy, layer.frame.crs)
        data["markers"] = serialization.serialize_markers(
            projection, display_xy, symbols, symbol_indices
        )
        data["rows"] = serialization.serialize_popup_rows(table.take, rows)
        data["notes"] += serialization.describe_sample(len(rows), int(is_point.sum()))
    if not is_point.all():
        rows = row_indices[~is_point]
        data["shapes"] = serialize_shapes(projection, parts[~is_point], layer.frame.crs) | {
            "colors": palette.tolist(),
            "colorIndices": color_indices[rows].astype(np.int32),
            "widths": _scale_sizes(layer, _LINE_WIDTHS, exponent=1)[rows].astype(np.float32),
            "fillOpacity": layer.fill_opacity,
            "rows": serialization.serialize_popup_rows(table.take, rows),
        }
    return data


def _scale_sizes(
    layer: VectorLayer, pixel_sizes: tuple[float, float, float], exponent: float
) -> FloatArray:
    """Return each row's size in CSS pixels, proportional to its value to the power `exponent`."""
    minimum, maximum, default = pixel_sizes
    if layer.size is None:
        return np.full(len(layer.frame), layer.pixel_size or default)
    column = layer.frame[layer.size] if isinstance(layer.size, str) else layer.size
    values = np.nan_to_num(np.asarray(column, float), posinf=0).clip(0)
    return np.maximum(maximum * (values / (values.max() or 1)) ** exponent, minimum)


def _create_symbols(
    radii: FloatArray, color_indices: IntArray, palette: list[str]
) -> tuple[list[SceneData], IntArray]:
    """Return the distinct symbols, largest first, and the index of each point's symbol."""
    keys = -np.round(2 * radii).astype(np.int64) * len(palette) + color_indices
    unique_keys, symbol_indices = np.unique(keys, return_inverse=True)
    symbols = [
        serialization.create_symbol(
            palette[color_index],
            -diameter / 2,
            edge_color=colors.FOREGROUND if -diameter >= 2 * _POINT_RADII[0] else None,
        )
        for diameter, color_index in (divmod(key, len(palette)) for key in unique_keys.tolist())
    ]
    return symbols, symbol_indices
