"""The table of clusters, merged from partial aggregates in two passes over the tiles.

The first pass returns each tile's centroid and hull vertices for each cluster. The second finds
the members that are nearest to and farthest from the merged centroids.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import geopandas
import numpy as np
import pandas as pd

from geodense._numba.shapes.groups import find_extremes
from geodense.cluster.base import ClusterCounts
from geodense.cluster.summary import summarize_clusters
from geodense.distributed.records import get_field
from geodense.distributed.statistics import DatasetStatistics
from geodense.distributed.storage import Records, create_records
from geodense.distributed.tiles import Tile
from geodense.distributed.workers import TaskRunner
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.groups import PointGroups
from geodense.geometry.hulls import find_hull_vertices
from geodense.geometry.metrics import Metric, Sphere
from geodense.geometry.shapes import to_layer_coordinates
from geodense.inputs.point_set import PointSet
from geodense.mobility.visits import compute_time_ranges
from geodense.typing import Bounds, FloatArray

_OCTANT_COUNT = 8


class _PartialAggregate(NamedTuple):
    #: Fields `cluster`, `xy`, `weight`, and `merge_weight`: its weight in the merged centroid.
    centroids: Records
    #: Fields `cluster` and `xy`.
    hull_vertices: Records


def build_cluster_table(
    runner: TaskRunner,
    tiles: Sequence[Tile],
    counts: ClusterCounts,
    metric: Metric,
    statistics: DatasetStatistics,
    *,
    is_weighted: bool,
) -> geopandas.GeoDataFrame:
    """Return the table of `Clustering.clusters` for the labeled `tiles`, without visits."""
    bounds = statistics.bounds
    if not len(counts.sizes):
        no_vertices = create_records(cluster=np.empty(0, np.int64), xy=np.empty((0, 2)))
        weights = np.empty(0) if is_weighted else None
        table = _build_hull_table(no_vertices, counts, weights, metric, bounds)
        no_members = pd.DataFrame(dict.fromkeys(["group", "start", "end"], np.empty(0, np.int64)))
        return _add_group_and_times(table, no_members, metric, statistics)
    aggregates = runner.run_tasks("Computing the hulls", _aggregate_tile, tiles)
    centroids, hull_vertices = map(np.concatenate, zip(*aggregates, strict=True))
    weights = np.bincount(centroids["cluster"], centroids["weight"])
    table = _build_hull_table(
        hull_vertices, counts, weights if is_weighted else None, metric, bounds
    )

    # A centroid of weight 0 is an unweighted mean; it counts only if the cluster's weight is 0.
    is_included = (centroids["weight"] > 0) | (weights[centroids["cluster"]] == 0)
    merge_weights = centroids["merge_weight"] * is_included
    centers = PointGroups.from_labels(
        centroids["xy"].copy(), centroids["cluster"], merge_weights, metric
    ).centers
    tile_centers = [centers[aggregate.centroids["cluster"]] for aggregate in aggregates]
    extremes = runner.run_tasks("Computing the radii", _find_extreme_members, tiles, tile_centers)
    by_cluster = (
        pd.DataFrame(np.concatenate(extremes))
        .sort_values(["min_distance", "nearest_row"])
        .groupby("cluster")
    )

    longitude_origin = get_longitude_origin(bounds)
    radius_column = "radius" if metric.crs is None else "radius_m"
    table[["centre_x", "centre_y"]] = to_layer_coordinates(centers, metric, longitude_origin)
    table["rep_row"] = by_cluster["nearest_row"].first().to_numpy()
    table[radius_column] = by_cluster["max_distance"].max().to_numpy()
    aggregations = {"group": "first", "start": "min", "end": "max"}
    return _add_group_and_times(table, by_cluster.agg(aggregations), metric, statistics)


def insert_columns(table: geopandas.GeoDataFrame, columns: Mapping[str, Any]) -> None:
    """Insert `columns` before the geometry, which is the last column of `table`."""
    for name, values in columns.items():
        table.insert(len(table.columns) - 1, name, values)


def _add_group_and_times(
    table: geopandas.GeoDataFrame,
    members: pd.DataFrame,
    metric: Metric,
    statistics: DatasetStatistics,
) -> geopandas.GeoDataFrame:
    """Add the columns of `by` and `time`, given each cluster's `group`, `start` and `end`."""
    if statistics.group_names is not None:
        insert_columns(table, {"group": statistics.group_names[members["group"]]})
    if get_field(statistics.sample, "time") is not None:
        times = members[["start", "end"]].to_numpy(float).ravel()
        points = PointSet.from_coordinates(
            np.zeros((len(times), 2)), metric, times=times, time_zone=statistics.time_zone
        )
        insert_columns(table, compute_time_ranges(points, np.arange(len(times)) // 2, len(table)))
    return table


def _build_hull_table(
    hull_vertices: Records,
    counts: ClusterCounts,
    weights: FloatArray | None,
    metric: Metric,
    bounds: Bounds,
) -> geopandas.GeoDataFrame:
    """Return the table with final counts, hulls and areas, but the centers of `hull_vertices`."""
    points = PointSet(metric, hull_vertices["xy"].copy(), bounds, len(hull_vertices))
    table = summarize_clusters(points, hull_vertices["cluster"]).assign(size=counts.sizes)
    position = table.columns.get_loc("size") + 1
    table.insert(position, "core", counts.core_sizes)
    if weights is not None:
        table.insert(position + 1, "weight", weights)
    return table


def _load_groups(tile: Tile) -> tuple[Records, PointGroups]:
    points, labels = tile.load_labeled_points()
    xy, metric = points["xy"].copy(), tile.queries.metric
    return points, PointGroups.from_labels(xy, labels, get_field(points, "weight"), metric)


def find_partial_hulls(groups: PointGroups) -> Records:
    """Return the `cluster` and `xy` of the members that can be vertices of a merged hull."""
    labels = np.repeat(groups.labels, groups.sizes)
    if isinstance(groups.metric, Sphere):
        # Points that exceed a hemisphere have no convex hull, so compute one per octant.
        octants = np.packbits(groups.members[1] < 0, axis=0, bitorder="little")[0]
        keys = labels * _OCTANT_COUNT + octants
        groups = PointGroups.from_labels(groups.xy, keys, None, groups.metric)
        labels = labels[groups.point_indices]
    vertices = find_hull_vertices(groups)
    return create_records(cluster=labels[vertices], xy=groups.xy[vertices])


def _aggregate_tile(tile: Tile) -> _PartialAggregate:
    _, groups = _load_groups(tile)
    _, coordinates, weights = groups.members
    weights = weights if len(weights) else np.ones(len(groups.xy))
    if isinstance(groups.metric, Sphere):
        # A spherical mean is merged by the length of its resultant vector.
        resultants = np.add.reduceat(coordinates * weights, groups.starts, axis=1)
        merge_weights = np.linalg.norm(resultants, axis=0)
    else:
        merge_weights = np.add.reduceat(weights, groups.starts)
    centroids = create_records(
        cluster=groups.labels,
        xy=groups.centers,
        weight=groups.total_weights,
        merge_weight=merge_weights,
    )
    return _PartialAggregate(centroids, find_partial_hulls(groups))


def _find_extreme_members(tile: Tile, centers: FloatArray) -> Records:
    """Find the members of each cluster in `tile` nearest to and farthest from its center.

    Also return its group and its range of times, which are 0 if the points have none.
    """
    points, groups = _load_groups(tile)
    metric, field_names = groups.metric, points.dtype.names or ()
    nearest, farthest = np.empty((2, len(groups)), np.int64)
    groups.map_groups(
        find_extremes, groups.members, metric.to_cartesian(centers), nearest, farthest
    )
    member_groups, times = (
        points[name][groups.point_indices] if name in field_names else np.zeros(len(groups.xy), int)
        for name in ("group", "time")
    )
    return create_records(
        cluster=groups.labels,
        group=member_groups[groups.starts],
        start=np.minimum.reduceat(times, groups.starts),
        end=np.maximum.reduceat(times, groups.starts),
        nearest_row=points["row"][groups.point_indices[nearest]],
        min_distance=metric.compute_paired_distances(centers, groups.xy[nearest]),
        max_distance=metric.compute_paired_distances(centers, groups.xy[farthest]),
    )
