"""Static maps of a clustering of lines and polygons."""

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.path import Path

from geodense.geometry.metrics import Metric, reproject_coordinates
from geodense.geometry.paths import extract_paths, split_parts
from geodense.inputs.land import LandLike
from geodense.plot import colors
from geodense.plot.extent import compute_display_extent, pad_extent
from geodense.plot.legends import create_cluster_legend, rank_clusters
from geodense.plot.projection import DisplayProjection
from geodense.plot.static import style
from geodense.plot.static.geometries import are_boxes_in_extent
from geodense.plot.static.map_axes import MapContent, get_extent, prepare_map_axes
from geodense.typing import Bounds, BoundsLike, GeometryArray, IntArray


def plot_shape_clusters(
    geometries: GeometryArray,
    labels: IntArray,
    metric: Metric,
    *,
    title: str | None = None,
    bounds: BoundsLike | None = None,
    land: LandLike | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw `geometries`, which are in `metric.crs`, in the colors of their clusters."""
    geometries = shapely.transform(shapely.force_2d(geometries), metric.to_working)
    xy, indices = shapely.get_coordinates(geometries, return_index=True)

    def compute_extent(projection: DisplayProjection) -> Bounds:
        display_xy = projection.project_from_crs(xy, metric.working_crs)
        return pad_extent(
            compute_display_extent(display_xy, display_xy[labels[indices] >= 0]), projection
        )

    content = MapContent(xy, metric, compute_extent)
    ax, projection = prepare_map_axes(content, ax=ax, bounds=bounds, land=land, title=title)
    if projection.crs != metric.working_crs:
        geometries = shapely.transform(
            geometries, lambda xy: reproject_coordinates(xy, metric.working_crs, projection.crs)
        )
    copies = projection.project_geometries(geometries)  # one copy for each repetition of the map
    visible_copies = np.flatnonzero(are_boxes_in_extent(copies, get_extent(ax)))
    parts, indices = split_parts(copies[visible_copies])
    ranking = rank_clusters(labels)
    color_indices = ranking.get_color_indices(labels)[visible_copies[indices] % len(labels)]
    for index, color in enumerate([colors.NOISE, *colors.CLUSTER_PALETTE], -1):
        _add_parts(ax, parts[color_indices == index], color)
    if legend:
        heading, entries = create_cluster_legend(ranking, 0, "shape")
        style.add_legend(ax, [style.create_legend_handle(*entry) for entry in entries], heading)
    return ax


def _add_parts(ax: Axes, parts: GeometryArray, color: str) -> None:
    """Draw single-part geometries, as one compound path per dimension."""
    dimensions = shapely.get_dimensions(parts)
    style.add_markers(ax, shapely.get_coordinates(parts[dimensions == 0]), color, 3)
    for dimension, fill, line_width in (1, "none", 1.0), (2, f"{color}b0", 0.4):
        xy, offsets, _ = extract_paths(shapely.orient_polygons(parts[dimensions == dimension]))
        if len(xy):
            codes = np.full(len(xy), Path.LINETO)
            codes[offsets[:-1]] = Path.MOVETO
            collection = PathCollection(
                [Path(xy, codes)],
                facecolor=fill,
                edgecolor=color,
                lw=line_width,
                zorder=2,
                in_layout=False,
            )
            ax.add_collection(collection, autolim=False)
