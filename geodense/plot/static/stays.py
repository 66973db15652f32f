"""The static map of stays."""

import geopandas
import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from geodense.geometry.metrics import Metric
from geodense.inputs.land import LandLike
from geodense.plot.extent import are_within_extent, compute_display_extent, pad_extent
from geodense.plot.legends import format_count
from geodense.plot.projection import DisplayProjection
from geodense.plot.static import style
from geodense.plot.static.geometries import are_boxes_in_extent, project_parts
from geodense.plot.static.labels import add_labels
from geodense.plot.static.map_axes import MapContent, get_extent, prepare_map_axes
from geodense.plot.stay_styles import FLOW_COLOR, TRIP_COLOR, rank_locations
from geodense.typing import Bounds, BoundsLike, FloatArray

#: The smallest and the largest size, in typographic points.
_MARKER_DIAMETERS, _FLOW_WIDTHS = (2.5, 24.0), (0.15, 4.0)


def plot_stays(
    centers: FloatArray,
    dwell_hours: FloatArray,
    metric: Metric,
    *,
    fix_xy: FloatArray,
    trips: geopandas.GeoDataFrame | None,
    flows: geopandas.GeoDataFrame | None,
    title: str | None,
    bounds: BoundsLike | None,
    land: LandLike | None,
    legend: bool,
    ax: Axes | None,
) -> Axes:
    """Draw the locations at `centers`, with areas proportional to `dwell_hours`, over the lines.

    `centers` and `fix_xy` are in working coordinates. The fixes set the extent of a map that has
    fewer than two locations.
    """
    top_indices, fills, heading, entries = rank_locations(dwell_hours)
    extent_xy = centers if len(centers) > 1 else fix_xy

    def compute_extent(projection: DisplayProjection) -> Bounds:
        display_xy = projection.project_from_crs(extent_xy, metric.working_crs)
        required_xy = projection.project_from_crs(centers[top_indices], metric.working_crs)
        return pad_extent(compute_display_extent(display_xy, required_xy), projection)

    content = MapContent(extent_xy, metric, compute_extent)
    ax, projection = prepare_map_axes(content, ax=ax, bounds=bounds, land=land, title=title)
    handles = [style.create_legend_handle(*entry) for entry in entries]
    if trips is not None and len(trips):
        _add_lines(ax, projection, trips.geometry, TRIP_COLOR, 0.4, opacity=0.6)
        handles.append(Line2D([], [], color=TRIP_COLOR, label=format_count(len(trips), "trip")))
    if flows is not None and len(flows):
        max_count = int(flows["trips"].max())
        max_width = min(_FLOW_WIDTHS[1], 1 + max_count / 4)
        for count, lines in flows.geometry.groupby(flows["trips"]):
            width = max(max_width * count / max_count, _FLOW_WIDTHS[0])
            opacity = 0.2 + 0.6 * np.sqrt(count / max_count)
            _add_lines(ax, projection, lines, FLOW_COLOR, width, opacity=opacity)
        label = f"flow of {format_count(max_count, 'trip')}"
        handles.append(Line2D([], [], color=FLOW_COLOR, lw=max_width, alpha=0.8, label=label))

    xy = projection.project_from_crs(centers, metric.working_crs)
    if len(xy):
        order = np.argsort(-dwell_hours, kind="stable")  # smaller markers on top
        minimum, maximum = _MARKER_DIAMETERS
        areas = np.maximum(maximum**2 * dwell_hours[order] / dwell_hours.max(), minimum**2)
        x, y = xy[order].T
        ax.scatter(x, y, areas, np.take(fills, order), edgecolor="#5b4526", lw=0.4, zorder=3)
    is_visible = are_within_extent(xy, get_extent(ax))
    if legend:
        style.add_legend(ax, handles, heading)
        labeled = top_indices[is_visible[top_indices]]
        add_labels(ax, list(map(str, labeled)), xy[labeled], xy[is_visible])
    if outside_count := int(np.count_nonzero(~is_visible)):
        style.add_note(ax, f"Outside the frame: {format_count(outside_count, 'location')}")
    return ax


def _add_lines(
    ax: Axes,
    projection: DisplayProjection,
    lines: geopandas.GeoSeries,
    color: str,
    width: float,
    *,
    opacity: float,
) -> None:
    parts = project_parts(lines, projection)
    parts = parts[are_boxes_in_extent(parts, get_extent(ax))]
    xy = shapely.get_coordinates(parts)
    segments = np.split(xy, np.cumsum(shapely.get_num_coordinates(parts)))[:-1]
    collection = LineCollection(
        segments, colors=color, linewidths=width, alpha=opacity, capstyle="round", zorder=2
    )
    collection.set(in_layout=False, rasterized=len(xy) > 20_000)
    ax.add_collection(collection, autolim=False)
