"""Static maps of a clustering."""

import numpy as np
from matplotlib.axes import Axes

from geodense.geometry.metrics import Metric
from geodense.inputs.land import LandLike
from geodense.plot import colors
from geodense.plot.extent import are_within_extent, compute_display_extent, pad_extent
from geodense.plot.legends import ClusterRanking, create_cluster_legend, format_count, rank_clusters
from geodense.plot.projection import DisplayProjection
from geodense.plot.static import style
from geodense.plot.static.labels import add_labels, to_typographic_points
from geodense.plot.static.map_axes import MapContent, get_extent, prepare_map_axes
from geodense.typing import Bounds, BoundsLike, FloatArray, IntArray

#: With more visible clusters than this, centroid markers would overlap, so none is drawn.
_MAX_CENTROID_MARKERS = 1000
#: With more background markers than this, they are translucent, so that their density shows.
_MAX_OPAQUE_MARKERS = 20_000


def plot_clusters(
    xy: FloatArray,
    labels: IntArray,
    metric: Metric,
    *,
    moving: FloatArray | None = None,
    dwell_hours: FloatArray | None = None,
    title: str | None = None,
    bounds: BoundsLike | None = None,
    land: LandLike | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw clusters in color, over gray noise (label -1) and the pale `moving` fixes.

    `xy` and `moving` are in the working CRS of `metric`. Clusters are ranked and sized by their
    `dwell_hours`, or else by their number of points.
    """
    point_count, crs = len(xy), metric.working_crs
    all_xy = xy if moving is None else np.concatenate([xy, moving])
    ranking = rank_clusters(labels, dwell_hours)

    def compute_extent(projection: DisplayProjection) -> Bounds:
        display_xy = projection.project_from_crs(all_xy, crs)
        required_xy = display_xy[ranking.get_representative_indices(labels)]
        return pad_extent(compute_display_extent(display_xy, required_xy), projection)

    content = MapContent(all_xy, metric, compute_extent)
    ax, projection = prepare_map_axes(content, ax=ax, bounds=bounds, land=land, title=title)
    display_xy = projection.project_from_crs(all_xy, crs)
    is_visible = are_within_extent(display_xy, get_extent(ax))
    point_xy, moving_xy = np.split(display_xy, [point_count])

    marker_size = style.compute_marker_size(ax, int(np.count_nonzero(is_visible)), 1.3, 6)
    noise_xy = point_xy.compress(labels < 0, axis=0)
    _add_background_markers(ax, moving_xy, colors.MOVING, marker_size * 0.7)
    _add_background_markers(ax, noise_xy, colors.NOISE, marker_size * 0.7)
    color_indices = ranking.get_color_indices(labels)
    for index, color in enumerate(colors.CLUSTER_PALETTE[: len(ranking.order)]):
        style.add_markers(ax, point_xy.compress(color_indices == index, axis=0), color, marker_size)
    visible_xy = point_xy.compress(is_visible[:point_count], axis=0)
    visible_labels = labels[is_visible[:point_count]]
    centroids = _add_centroid_markers(ax, visible_xy, visible_labels, ranking, marker_size)

    if legend:
        heading, entries = create_cluster_legend(ranking, len(moving_xy))
        style.add_legend(ax, [style.create_legend_handle(*entry) for entry in entries], heading)
        if len(ranking.order) > len(colors.CLUSTER_PALETTE):
            _label_clusters(ax, visible_xy, visible_labels, ranking.legend_clusters, centroids)
    if outside_count := np.count_nonzero(~is_visible):
        note = f"Outside the frame: {outside_count:,} of {len(display_xy):,} points"
        if outside_cluster_count := len(ranking.order) - len(rank_clusters(visible_labels).order):
            note += f", and {format_count(outside_cluster_count, 'cluster')}"
        style.add_note(ax, note)
    return ax


def _add_background_markers(ax: Axes, xy: FloatArray, color: str, size: float) -> None:
    opacity = float(np.clip((_MAX_OPAQUE_MARKERS / max(len(xy), 1)) ** 0.4, 0.25, 1))
    style.add_markers(ax, xy, color, size, alpha=opacity)


def _add_centroid_markers(
    ax: Axes, xy: FloatArray, labels: IntArray, ranking: ClusterRanking, marker_size: float
) -> FloatArray:
    """Mark the centroid of each cluster that is too compact to see, and return those centroids."""
    visible_ranking = rank_clusters(labels, ranking.dwell_hours)
    clusters = visible_ranking.order
    if not 0 < len(clusters) <= _MAX_CENTROID_MARKERS:
        return np.empty((0, 2))
    bins, sizes = labels + 1, visible_ranking.sizes[clusters]

    def compute_means(values: FloatArray) -> FloatArray:
        return np.bincount(bins, values)[clusters + 1] / sizes

    variances = sum(
        compute_means(axis**2) - compute_means(axis) ** 2
        for axis in to_typographic_points(ax, xy).T
    )
    values = sizes if ranking.dwell_hours is None else ranking.dwell_hours[clusters]
    diameters = marker_size + 2 + 9 * np.sqrt(values / (values[0] or 1))
    is_compact = variances < (diameters / 3) ** 2
    centroids = np.column_stack([compute_means(axis) for axis in xy.T])[is_compact]
    fills = np.take(colors.CLUSTER_PALETTE, ranking.get_color_indices(clusters[is_compact]))
    x, y = centroids.T
    ax.scatter(x, y, diameters[is_compact] ** 2, fills, edgecolor="white", lw=0.4, zorder=3)
    return centroids


def _label_clusters(
    ax: Axes, xy: FloatArray, labels: IntArray, clusters: IntArray, obstacles: FloatArray
) -> None:
    """Annotate `clusters` with their labels, for maps on which colors repeat."""
    anchors = {}
    for cluster in clusters:
        if len(members := xy.compress(labels == cluster, axis=0)):
            # The centroid of a ring or an arc is outside it, so use the nearest member.
            members = members[:: 1 + len(members) // 5000]
            anchors[str(cluster)] = members[np.abs(members - members.mean(0)).sum(1).argmin()]
    add_labels(ax, list(anchors), np.array(list(anchors.values())), obstacles)
