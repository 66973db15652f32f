"""A parameter sweep of DBSCAN over `eps` and `min_samples`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
lazy from matplotlib.axes import Axes

from geodense.cluster.tuning.k_distances import KDistances, build_neighbor_index
from geodense.cluster.tuning.null_model import detect_clustering
from geodense.cluster.tuning.sweep_table import (
    DEFAULT_MIN_SAMPLES,
    evaluate_settings,
    find_best_row,
    is_sampled,
)
from geodense.errors import InputError, Parameter
from geodense.inputs.point_selection import select_cluster_points
from geodense.inputs.point_set import PointSet
from geodense.typing import (
    ColumnLike,
    CRSLike,
    DateOrder,
    DistanceLike,
    MetricName,
    PointsLike,
    SpeedLike,
    TimeLike,
)
from geodense.units import validate_integer
lazy from geodense.plot.static.curves import plot_eps, plot_sweep

_ESTIMATE_MESSAGE = "~ Estimated from a sample; most precisely for the leading settings."
NO_CLUSTERING_MESSAGE = (
    "The points show no clustering: no setting does better than on uniformly random points."
)


@dataclass(frozen=True, eq=False)
class Sweep:
    """The result of `sweep`.

    Attributes:
        table: One row per setting: `eps`, `min_samples`, the number of `clusters`, the fractions
            of the points that are `noise` and in the `largest` cluster, and `validity` (DBCV).
        curves: The k-distances for each `min_samples`. The value 1 uses those of 2.
        target_noise: The `noise` argument of `sweep`.
        is_clustered: Whether the points differ from uniformly random ones. If not, the clusters
            in `table` are due to chance.
        n_moving: The number of rows excluded as faster than `max_speed`.
    """

    point_set: PointSet
    table: pd.DataFrame
    curves: dict[int, KDistances]
    target_noise: float | None
    is_clustered: bool
    n_moving: int

    @property
    def metric(self) -> str:
        """The name of the metric that was used."""
        return self.point_set.metric.name

    @property
    def unit(self) -> str | None:
        """The unit of `eps`; None for plain x, y."""
        return None if self.point_set.metric.crs is None else "m"

    @property
    def best(self) -> dict[str, Any]:
        """The row with the highest validity minus noise; among ties, that with the lowest noise.

        DBCV alone rewards a few tight clusters or one giant cluster, so a setting that puts half
        the points in the noise or in one cluster is penalized.
        """
        best = self.table.loc[[find_best_row(self.table, self.target_noise)]].to_dict("records")[0]
        return {**best, "eps": self.point_set.metric.attach_unit(best["eps"])}

    @property
    def is_estimated(self) -> bool:
        """Whether the knees and `validity` are estimated from samples, as above 200,000 points."""
        return is_sampled(self.point_set)

    @property
    def has_suggestion(self) -> bool:
        """Whether the points are clustered, or a fraction of `noise` determines the setting."""
        return self.is_clustered or self.target_noise is not None

    @property
    def suggested(self) -> dict[str, Any]:
        """The `eps` and `min_samples` of the `best` row: `dbscan(points, **sweep.suggested)`.

        Raises:
            InputError: The points show no clustering, and no `noise` was requested.
        """
        if not self.has_suggestion:
            raise InputError(
                t"{NO_CLUSTERING_MESSAGE} Check `is_clustered` first, or use the row `best`."
            )
        return {name: self.best[name] for name in ("eps", "min_samples")}

    def summary(self) -> dict[str, Any]:
        """Summarize the sweep, as the command's `--json` does.

        Returns:
            The point counts, the knees, the table, whether its validities are `estimated`, whether
            the points are `clustered`, and the `suggested` row or None, as JSON-compatible values.

        Examples:
            >>> sweep([[0, 0], [1, 0], [11, 0], [12, 0]], [1, 20], 2).summary()["points"]
            4
        """
        return {
            "points": len(self.point_set),
            "missing": self.point_set.n_missing - self.n_moving,
            "moving": self.n_moving,
            "metric": self.metric,
            "unit": self.unit,
            "knees": [{"min_samples": m, "eps": curve.eps} for m, curve in self.curves.items()],
            "sweep": self.table.to_dict("records"),
            "estimated": self.is_estimated,
            "clustered": self.is_clustered,
            "suggested": self.best if self.has_suggestion else None,
        }

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each measure against eps.

        Args:
            ax: The axes to replace with the panels. Defaults to a new figure.

        Returns:
            The Matplotlib axes of the first panel.

        Examples:
            >>> ax = sweep([[0, 0], [1, 0], [11, 0], [12, 0]], [1, 20], 2).plot()
        """
        return plot_sweep(self.table, self.point_set.metric, selected_eps=self._selected_eps, ax=ax)

    def plot_overview(self) -> Axes:
        """Draw the k-distance curve of the best `min_samples` beside the panels of `plot`.

        Returns:
            The Matplotlib axes of the curve, in a new figure.

        Examples:
            >>> ax = sweep([[0, 0], [1, 0], [11, 0], [12, 0]], [1, 20], 2).plot_overview()
        """
        curve = self.curves[self.best["min_samples"]]
        return plot_eps(
            curve.distances,
            curve.eps,
            self.table,
            self.point_set.metric,
            min_samples=curve.min_samples,
            mean=curve.mean,
            selected_eps=self._selected_eps,
        )

    @property
    def _selected_eps(self) -> float | None:
        return self.best["eps"] if self.has_suggestion else None

    def __repr__(self) -> str:
        formatters = {
            "eps": str,
            "clusters": "{:,}".format,
            "noise": "{:.1%}".format,
            "largest": "{:.1%}".format,
            "validity": ("~{:z.2f}" if self.is_estimated else "{:z.2f}").format,
        }
        columns = {name: self.table[name].map(formatter) for name, formatter in formatters.items()}
        text = str(self.table.assign(**columns).to_string(index=False, col_space=9))
        if self.is_estimated:
            text += f"\n{_ESTIMATE_MESSAGE}"
        return text if self.is_clustered else f"{text}\n\n{NO_CLUSTERING_MESSAGE}"


def sweep(
    points: PointsLike,
    eps: DistanceLike | Iterable[DistanceLike] | None = None,
    min_samples: int | Iterable[int] | None = None,
    *,
    noise: float | None = None,
    mean: bool = False,
    weights: ColumnLike | None = None,
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    max_speed: SpeedLike | None = None,
    track: ColumnLike | None = None,
    speed: ColumnLike | None = None,
    speed_unit: str | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Sweep:
    """Run DBSCAN with every combination of `eps` and `min_samples`, and suggest one.

    Args:
        points: A GeoDataFrame, a GeoSeries, a path, or an (n, 2) array of x, y (lon, lat).
        eps: One distance or several. Defaults to a range from an eighth of the k-distance knee
            to twice the knee.
        min_samples: One value or several. Defaults to 5, 10 and 20, times the mean weight.
        noise: A fraction, such as 0.05. The sweep adds and suggests the minimum `eps` that leaves
            at most this fraction of the points as noise.
        mean: Take the knee from mean distances, as in `k_distances`.
        weights: How many points each row counts for. This and the next seven arguments select
            the points as in `dbscan`.
        by: The groups, within which neighbors are found.
        time: When each point was recorded, for `max_speed`.
        max_speed: Exclude faster fixes, such as `"0.5 kt"`.
        track: The vehicle or person of each fix. Defaults to `by`.
        speed: The reported speed of each fix, for `max_speed`.
        speed_unit: The unit of `speed`, such as `"kt"`.
        date_order: `"dmy"` or `"mdy"`, for dates such as 03/06/2024.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of points that have none.

    Returns:
        The measures of each setting, and the suggested one unless the points show no clustering.

    Raises:
        InputError: An argument or a row is invalid, or there are fewer than `min_samples` points.
        FileError: `points` is a path that cannot be read.

    Examples:
        >>> sweep([[0, 0], [1, 0], [11, 0], [12, 0]], [1, 20], 2).suggested
        {'eps': 1.0, 'min_samples': 2}
    """
    selection = select_cluster_points(
        points,
        weights=weights,
        by=by,
        time=time,
        max_speed=max_speed,
        track=track,
        speed=speed,
        speed_unit=speed_unit,
        date_order=date_order,
        metric=metric,
        crs=crs,
    )
    point_set, counts = selection.points, _list_default_min_samples(selection.points)
    if min_samples is not None:
        values = _to_list(min_samples, "min_samples")
        counts = sorted({validate_integer(m, "min_samples") for m in values})
    eps_values = [] if eps is None else _to_list(eps, "eps")
    eps_values = [point_set.metric.parse_distance(value, "eps") for value in eps_values]
    index = build_neighbor_index(point_set, counts[0])
    if min_samples is None:
        counts = [m for m in counts if m <= index.max_group_weight] or counts[:1]
    curves = {
        m: KDistances(index, max(m, 2), mean, is_knee_sampled=is_sampled(point_set)) for m in counts
    }
    table = evaluate_settings(index, curves, eps_values, noise)
    is_clustered = detect_clustering(index, table)
    moving_count = len(selection.moving_points or ())
    return Sweep(point_set, table, curves, noise, is_clustered, moving_count)


def _to_list(value: object, name: str) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise InputError(t"{Parameter(name)} is empty; give at least one value, or omit it.")
    return values


def _list_default_min_samples(points: PointSet) -> list[int]:
    mean_weight = points.total_weight / max(len(points), 1)
    return sorted({max(round(float(f"{m * mean_weight:.2g}")), 2) for m in DEFAULT_MIN_SAMPLES})
