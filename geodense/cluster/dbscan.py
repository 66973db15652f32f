"""DBSCAN, in space and time, and its result."""

from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike
lazy import geopandas
lazy import pandas as pd
lazy from scipy.sparse import sparray, spmatrix

from geodense._numba.dbscan.sweeps import BORDER_RULES, cluster_grid
from geodense.cluster.base import NOISE
from geodense.cluster.grid_index import build_grid_index
from geodense.cluster.grouping import GroupedClustering
from geodense.cluster.parameters import DbscanParameters
from geodense.errors import InputError, Parameter, validate_choice
from geodense.inputs.point_selection import PointSelection, select_cluster_points
from geodense.inputs.points import (
    LayerPoints,
    attach_attributes,
    resolve_points_in_metric,
)
from geodense.inputs.shapes import LayerShapes, resolve_shapes
from geodense.io import Layer, NonPointGeometryError, resolve_layer
from geodense.io.tabular.times import parse_duration
from geodense.typing import (
    BoolArray,
    BorderRule,
    ColumnLike,
    CRSLike,
    DateOrder,
    DistanceLike,
    DurationLike,
    FloatArray,
    HullType,
    IntArray,
    MetricName,
    PointsLike,
    SpeedLike,
    TimeLike,
)
from geodense.units import validate_integer
lazy from geodense.cluster.precomputed import MatrixClustering, cluster_distance_matrix
lazy from geodense.cluster.prediction import find_nearest_core_labels
lazy from geodense.cluster.shape_dbscan import run_shape_dbscan
lazy from geodense.mobility.visits import VisitTable, compute_time_ranges, find_cluster_visits


@overload
def dbscan(
    points: PointsLike,
    eps: DistanceLike,
    min_samples: int = 5,
    *,
    weights: ColumnLike | None = None,
    border: BorderRule = "first",
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    time_eps: DurationLike | None = None,
    max_speed: SpeedLike | None = None,
    track: ColumnLike | None = None,
    max_gap: DurationLike = "24 h",
    speed: ColumnLike | None = None,
    speed_unit: str | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> DbscanResult: ...


@overload
def dbscan(
    points: ArrayLike | sparray | spmatrix,
    eps: float,
    min_samples: int = 5,
    *,
    weights: ColumnLike | None = None,
    border: BorderRule = "first",
    metric: Literal["precomputed"],
) -> MatrixClustering: ...


def dbscan(
    points: PointsLike | ArrayLike | sparray | spmatrix,
    eps: DistanceLike,
    min_samples: int = 5,
    *,
    weights: ColumnLike | None = None,
    border: BorderRule = "first",
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    time_eps: DurationLike | None = None,
    max_speed: SpeedLike | None = None,
    track: ColumnLike | None = None,
    max_gap: DurationLike = "24 h",
    speed: ColumnLike | None = None,
    speed_unit: str | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName | Literal["precomputed"] = "auto",
    crs: CRSLike | None = None,
) -> DbscanResult | MatrixClustering:
    """Cluster points with DBSCAN (Ester et al. 1996). The labels equal scikit-learn's.

    Args:
        points: A GeoDataFrame, a GeoSeries, a path, or an (n, 2) array of x, y (lon, lat). A layer
            may have lines and polygons, whose distance is that between their nearest points.
        eps: The distance within which points are neighbors, such as `"100 m"`.
        min_samples: The number of neighbors, itself included, that makes a point a core point.
        weights: How many points each row counts for. Like `by`, `time` and `track`, a column
            name or one value per row.
        border: The cluster of a border point: the `"first"` (lowest-numbered) one within `eps`,
            that of the `"nearest"` core point, or none (`"noise"`).
        by: Cluster each of these groups separately.
        time: When each point was recorded. A pair of names is a date and a time-of-day column.
        time_eps: Neighbors must also be this close in time, such as `"15 min"`.
        max_speed: Exclude faster fixes, such as `"0.5 kt"`, to find stopping locations. A fix is
            kept if it is slow over a short window before it or after it.
        track: The vehicle or person of each fix, for speeds and visits. Defaults to `by`.
        max_gap: A longer interval between two fixes ends a visit.
        speed: The speed that the device reported, for `max_speed` to test. Where it is null, the
            speed is measured from the positions.
        speed_unit: The unit of `speed`: `"kt"`, `"km/h"`, `"mph"` or `"m/s"`.
        date_order: `"dmy"` or `"mdy"`, for dates such as 03/06/2024.
        metric: `"auto"`, `"haversine"`, `"projected"`, or `"precomputed"` when `points` is a
            square matrix of distances, dense or sparse.
        crs: The CRS of points that have none.

    Returns:
        The labels, with methods for output layers and maps. A precomputed matrix has no
        coordinates, so its result has only labels and counts.

    Raises:
        InputError: An argument or a row is invalid.
        FileError: `points` is a path that cannot be read.

    Examples:
        >>> dbscan([[5, 50], [5.05, 50], [12, 50]], "10 km", 2, crs=4326).labels
        array([ 0,  0, -1])
    """
    validate_choice("border", border, BORDER_RULES)
    min_samples = validate_integer(min_samples, "min_samples")
    max_gap_seconds = parse_duration(max_gap, "max_gap")
    if metric == "precomputed":
        options = by, time, crs, time_eps, max_speed, track, speed, speed_unit
        if any(option is not None for option in options):
            raise InputError(
                t"{Parameter('metric', metric)} takes distances alone; drop by, time and crs, "
                t"and the options for tracks."
            )
        return cluster_distance_matrix(points, eps, min_samples, weights, border)

    source = points if isinstance(points, LayerPoints) else resolve_layer(points, crs)
    try:
        selection = select_cluster_points(
            source,
            weights=weights,
            by=by,
            time=time,
            time_eps=time_eps,
            max_speed=max_speed,
            track=track,
            speed=speed,
            speed_unit=speed_unit,
            date_order=date_order,
            metric=metric,
            crs=crs,
        )
    except NonPointGeometryError:
        assert isinstance(source, Layer)
        _reject_track_options(max_speed=max_speed, track=track)
        shapes = attach_attributes(
            resolve_shapes(source, metric, crs),
            weights=weights,
            by=by,
            time=time,
            date_order=date_order,
            time_eps=time_eps,
        )
        selection = PointSelection(shapes)
    point_set = selection.points
    distance = point_set.metric.parse_distance(eps, "eps")
    parameters = DbscanParameters(distance, min_samples, border, time_eps, max_speed)
    labels: IntArray = np.empty(0, np.int64)
    is_core = np.empty(0, bool)
    if len(point_set) and isinstance(point_set, LayerShapes):
        labels, is_core = run_shape_dbscan(point_set.geometries, point_set, parameters)
    elif len(point_set):
        grid = build_grid_index(point_set, distance, parameters.time_eps_seconds)
        labels, is_core = cluster_grid(grid, min_samples, border)
    column_names = {k: v for k, v in (("by", by), ("time", time)) if _names_columns(v, point_set)}
    return DbscanResult(
        selection,
        labels,
        parameters,
        is_core,
        column_names=column_names,
        date_order=date_order,
        max_gap_seconds=max_gap_seconds,
    )


class DbscanResult(GroupedClustering):
    """A `Clustering` with core points, which can assign new points to its clusters.

    Attributes:
        is_core: Whether each input row is a core point.
    """

    _parameter_set: DbscanParameters

    def __init__(
        self,
        selection: PointSelection,
        point_labels: IntArray,
        parameter_set: DbscanParameters,
        point_is_core: BoolArray,
        *,
        column_names: dict[str, Any],
        date_order: DateOrder | None,
        max_gap_seconds: float,
    ) -> None:
        points, moving_points = selection.points, selection.moving_points
        super().__init__(points, point_labels, parameter_set, point_is_core, moving_points)
        assert self._is_core is not None
        self.is_core = self._is_core
        self._column_names = column_names
        self._date_order = date_order
        self._selection = selection
        self._max_gap_seconds = max_gap_seconds

    @property
    def n_moving(self) -> int:
        """The number of rows excluded as faster than `max_speed`."""
        return self._moving_count

    def predict(
        self,
        new: PointsLike,
        *,
        by: ColumnLike | None = None,
        time: TimeLike | None = None,
        date_order: DateOrder | None = None,
    ) -> IntArray:
        """Assign new points to the existing clusters.

        Args:
            new: Points or shapes in any CRS. An array is assumed to be in the CRS of the fit.
            by: Each point's group, if the fit had groups. Defaults to the fit's column name.
            time: Each point's time, if the fit had `time_eps`. Defaults likewise.
            date_order: `"dmy"` or `"mdy"`. Defaults to that of the fit.

        Returns:
            For each row, the cluster of the nearest core point within `eps`, or −1.

        Raises:
            InputError: `new` is invalid, or `by` or `time` does not match the fit.

        Examples:
            >>> dbscan([[0, 0], [1, 0], [9, 0]], 1, 2).predict([[1.5, 0], [5, 0]])
            array([ 0, -1])
        """
        parameters = self._parameter_set
        layer, metric = resolve_layer(new), self.point_set.metric
        try:
            query_points = resolve_points_in_metric(layer, metric)
        except NonPointGeometryError:
            query_points = resolve_shapes(layer, metric)
        query_points = attach_attributes(
            query_points,
            by=self._resolve_column("by", by, self.point_set.groups is not None),
            time=self._resolve_column("time", time, parameters.time_eps is not None),
            date_order=date_order or self._date_order,
            time_eps=parameters.time_eps,
        )
        is_core = self.point_set.from_rows(self.is_core)
        core_points = self.point_set.select_points(is_core)
        labels = find_nearest_core_labels(
            core_points, self.point_labels[is_core], query_points, parameters
        )
        return query_points.to_rows(labels, NOISE)

    def clusters(self, *, hull: HullType = "convex", ratio: float = 0.3) -> geopandas.GeoDataFrame:
        """Return one row per cluster.

        Args:
            hull: The type of each cluster's outline.
            ratio: For a concave hull, from 0 (tightest) to 1 (convex).

        Returns:
            The columns of `Clustering.clusters`; with `by`, also `group`; with `time`, also
            `start`, `end` and `duration_h`; with tracks, also `visits`, `vehicles`, `dwell_h` and
            `gap_h`.

        Raises:
            InputError: `hull` or `ratio` is invalid.

        Examples:
            >>> dbscan([[0, 0], [1, 0]], 1, 2, by=["a", "a"]).clusters()["group"].tolist()
            ['a']
        """
        return super().clusters(hull=hull, ratio=ratio)

    def get_visits(self) -> pd.DataFrame:
        """Return one row per visit of a track to a cluster, ordered by track and time.

        Returns:
            The columns `track`, `cluster`, `start`, `end`, `duration_h`, `gap_h` (the part of the
            duration in intervals over one hour) and `size` (the number of fixes in the cluster).

        Raises:
            InputError: The clusters were found without `time`, or without tracks.

        Examples:
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> result = dbscan([[0, 0], [1, 0]], 1, 2, time=times, track=["a", "a"])
            >>> result.get_visits()["duration_h"].tolist()
            [0.5]
        """
        if self._selection.tracks is None:
            raise InputError(
                t"Visits need tracks. Cluster with {Parameter('time')}, and with "
                t"{Parameter('track')}, {Parameter('by')} or {Parameter('max_speed')}."
            )
        return pd.DataFrame(self._visits.to_columns("cluster"))

    def _get_cluster_columns(self) -> dict[str, Any]:
        count = self.n_clusters
        if self._selection.tracks is not None:
            return self._visits.compute_time_ranges(count) | self._visits.summarize_locations(count)
        if self.point_set.times is not None:
            return compute_time_ranges(self.point_set, self.point_labels, count)
        return {}

    def _get_dwell_hours(self) -> FloatArray | None:
        if self._selection.tracks is None or self._parameter_set.max_speed is None:
            return None
        return self._visits.summarize_locations(self.n_clusters)["dwell_h"]

    @cached_property
    def _visits(self) -> VisitTable:
        tracks, eps = self._selection.tracks, self._parameter_set.eps
        assert tracks is not None
        return find_cluster_visits(tracks, self.labels, eps, self._max_gap_seconds)

    def _resolve_column(
        self, name: str, column: ColumnLike | None, is_required: bool
    ) -> ColumnLike | None:
        """Return the `by` or `time` for `predict`, which defaults to the fit's column name."""
        if not is_required:
            if column is not None and (name == "by" or self.point_set.times is None):
                raise InputError(
                    t"The clusters were found without {Parameter(name)}; omit it here too."
                )
            return None
        if column is None and name not in self._column_names:
            raise InputError(
                t"The clusters were found with {Parameter(name)}; give it for the new points."
            )
        return self._column_names[name] if column is None else column


def _reject_track_options(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(
                t"{Parameter(name)} needs points, and this layer has lines or polygons. Omit it, "
                t"or cluster the fixes themselves."
            )


def _names_columns(value: TimeLike | None, points: LayerPoints) -> bool:
    """Return whether `value` is a column name or a pair of them, and not one value per row."""
    if isinstance(value, tuple | list) and len(value) == 2:
        return all(isinstance(name, str) and name in points.layer.column_names for name in value)
    return isinstance(value, str)
