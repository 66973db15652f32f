"""The k-distance curve, whose knee suggests DBSCAN's eps."""

from functools import cached_property
from numbers import Real

import numpy as np
lazy from matplotlib.axes import Axes

from geodense._numba.kdtree.knn import find_kth_neighbor_rdist, sum_neighbor_distances
from geodense._numba.kdtree.outgoing_edges import compute_min_reachability
from geodense._numba.kdtree.weighted_knn import find_core_rdists
from geodense._numba.parallel import parallel_take
from geodense.cluster.tuning.min_eps import to_min_eps
from geodense.cluster.tuning.neighbor_index import NeighborIndex
from geodense.errors import InputError, Parameter
from geodense.inputs.point_selection import select_cluster_points
from geodense.inputs.point_set import PointSet
from geodense.typing import (
    ColumnLike,
    CRSLike,
    DateOrder,
    FloatArray,
    MetricName,
    PointsLike,
    SpeedLike,
    TimeLike,
)
from geodense.units import validate_integer
lazy from geodense.plot.static.curves import plot_k_distances


class KDistances:
    """The result of `k_distances`. Distances are in meters, or in the data's units for plain x, y.

    Attributes:
        min_samples: The number of neighbors, the point itself included.
        mean: Whether the distances are means over those neighbors.
        metric: The name of the metric that was used.
    """

    def __init__(
        self, index: NeighborIndex, min_samples: int, mean: bool, *, is_knee_sampled: bool = False
    ) -> None:
        """With `is_knee_sampled`, `eps` needs the k-distances of only a sample of a large input."""
        self.point_set = index.points
        self.min_samples = min_samples
        self.mean = mean
        self.metric = index.points.metric.name
        self._index, self._tree, self._is_knee_sampled = index, index.tree, is_knee_sampled
        if mean and index.weights is not None:
            raise InputError(
                t"{Parameter('mean')} counts rows, so it does not apply with "
                t"{Parameter('weights')}; omit one."
            )
        if not np.isfinite(self._knee_distances[0]):
            raise InputError(
                t"{Parameter('min_samples', min_samples)} is more than the "
                t"{_describe_size(index)}, so no eps makes a cluster. Lower it, or give more "
                t"points."
            )

    @cached_property
    def distances(self) -> FloatArray:
        """The k-distances of all points, ascending; infinite in a group below `min_samples`."""
        return self._index.sort_by_point(self._unique_distances)

    @cached_property
    def by_row(self) -> FloatArray:
        """The k-distance of each input row; NaN for a row that is missing or moving."""
        distances = parallel_take(self._unique_distances, self._index.inverse_indices)
        return self.point_set.to_rows(distances, np.nan)

    @cached_property
    def eps(self) -> float:
        """The knee of the curve. It is never 0, and is robust to a few outliers."""
        positive = self._positive_distances
        knee = _find_knee(positive) if len(positive) else self._compute_duplicate_eps()
        return self.point_set.metric.attach_unit(knee)

    @property
    def min_eps(self) -> float:
        """The minimum positive k-distance, or `eps` if lower. Below it, only duplicates cluster."""
        return float(self._positive_distances[:1].min(initial=self.eps))

    def eps_for_noise(self, share: float) -> float:
        """Find the minimum eps at which DBSCAN leaves at most a given fraction as noise.

        Args:
            share: The fraction of the points, from 0 to below 1.

        Returns:
            The distance, which `dbscan` accepts as it is.

        Raises:
            InputError: `share` is out of range, or below the fraction in groups that are too small.

        Examples:
            >>> k_distances([[0, 0], [1, 0], [3, 0], [9, 0]], 2).eps_for_noise(0.25)
            2.0
        """
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= share < 1:
            raise InputError(
                f"The share of noise is {share!r}; give a number from 0 to below 1, "
                "such as 0.05 for 5%."
            )
        max_noise = int(float(share) * len(self.distances) * (1 + 1e-15))  # 0.29 × 100 is under 29
        rdist = self._reachabilities[max(len(self._reachabilities) - 1 - max_noise, 0) :][:1]
        if rdist[0] == np.inf:
            raise InputError(
                t"{np.isinf(self._reachabilities).mean():.1%} of the points are in groups below "
                t"{Parameter('min_samples', self.min_samples)}, so no eps leaves only "
                t"{share:.1%} as noise. Lower it, or accept more noise."
            )
        eps = to_min_eps(self.point_set.metric, rdist)[0]
        return self.point_set.metric.attach_unit(eps or self._compute_duplicate_eps())

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the curve and its knee.

        Args:
            ax: The axes to draw on. Defaults to a new figure.

        Returns:
            The Matplotlib axes.

        Examples:
            >>> ax = k_distances([[0, 0], [1, 0], [3, 0], [9, 0]], 2).plot()
        """
        metric = self.point_set.metric
        return plot_k_distances(
            self.distances, self.eps, metric, min_samples=self.min_samples, mean=self.mean, ax=ax
        )

    def describe_knee(self) -> str:
        """Return the knee, to three significant digits, as a phrase."""
        rounded = self.point_set.metric.attach_unit(float(f"{self.eps:.3g}"))
        return f"{'mean ' if self.mean else ''}k-distance knee at {rounded}"

    def __repr__(self) -> str:
        return (
            f"<{len(self.distances):,} points, min_samples {self.min_samples}, "
            f"{self.metric}: {self.describe_knee()}>"
        )

    @cached_property
    def _core_rdists(self) -> FloatArray:
        return find_core_rdists(self._tree, self._index.weights, self.min_samples)

    @cached_property
    def _unique_distances(self) -> FloatArray:
        if not self.mean:
            return to_min_eps(self.point_set.metric, self._core_rdists)
        is_defined = self._index.group_sizes >= self.min_samples
        if not is_defined.any():
            return np.full(len(self._tree.counts), np.inf)
        distances = sum_neighbor_distances(self._tree, self.min_samples)
        distances *= self.point_set.metric.scale / (self.min_samples - 1)
        if not is_defined.all():
            distances[~is_defined[self._index.unique_groups]] = np.inf
        return distances

    @cached_property
    def _knee_distances(self) -> FloatArray:
        """`distances`, or an ascending sample of them."""
        if self._is_knee_sampled and not self.mean:
            indices, rdists = self._index.sample_core_rdists(self.min_samples)
            if ((rdists > 0) & (rdists < np.inf)).any():
                distances = to_min_eps(self.point_set.metric, rdists)
                return np.sort(distances.repeat(self._tree.counts[indices]))
        return self.distances

    @property
    def _positive_distances(self) -> FloatArray:
        distances = self._knee_distances
        return distances[distances.searchsorted(0, "right") : distances.searchsorted(np.inf)]

    @cached_property
    def _reachabilities(self) -> FloatArray:
        """The reduced distances at which the points stop being noise, ascending."""
        return self._index.sort_by_point(compute_min_reachability(self._tree, self._core_rdists))

    def _compute_duplicate_eps(self) -> float:
        """Return a positive eps within which only duplicate points are neighbors."""
        unique_tree = self._tree._replace(counts=np.ones_like(self._tree.counts))
        min_rdist = find_kth_neighbor_rdist(unique_tree, 2).min()
        if min_rdist == np.inf:  # each group has one location
            return 1.0
        return float(self.point_set.metric.from_reduced_distance(min_rdist)) / 2 or 1.0


def k_distances(
    points: PointsLike,
    min_samples: int = 5,
    *,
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
) -> KDistances:
    """Compute each point's distance to its (`min_samples` − 1)-th nearest other point.

    A point is a core point in `dbscan` exactly when that distance is at most `eps`.

    Args:
        points: A GeoDataFrame, a GeoSeries, a path, or an (n, 2) array of x, y (lon, lat).
        min_samples: The number of neighbors, the point itself included.
        mean: Compute the mean distance to those neighbors instead.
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
        The distances, with the knee of their curve as `eps`.

    Raises:
        InputError: An argument or a row is invalid, or there are fewer than `min_samples` points.
        FileError: `points` is a path that cannot be read.

    Examples:
        >>> k_distances([[0, 0], [1, 0], [3, 0], [9, 0]], 2).distances
        array([1., 1., 2., 6.])
    """
    min_samples = validate_integer(min_samples, "min_samples", minimum=2)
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
    return KDistances(build_neighbor_index(selection.points, min_samples), min_samples, mean)


def build_neighbor_index(points: PointSet, min_samples: int) -> NeighborIndex:
    """Index `points`. Raise `InputError`, which names `min_samples`, if there are none."""
    if not len(points):
        raise InputError(
            t"{Parameter('min_samples', min_samples)} is more than the 0 located points, so no "
            t"eps makes a cluster. Give more points, or exclude fewer."
        )
    return NeighborIndex(points)


def _describe_size(index: NeighborIndex) -> str:
    """Return the size of the largest group as a phrase."""
    suffix = "" if index.points.groups is None else " of the largest group"
    size = f"{index.max_group_weight:,.12g}"
    return (f"{size} located points" if index.weights is None else f"total weight {size}") + suffix


def _find_knee(curve: FloatArray) -> float:
    """Return the value at which an ascending, positive curve is farthest below its chord.

    The usual chord ends at the maximum, which a single outlier determines. This one ends at the
    extrapolation of the rise from the 95th to the 99th percentile, or lower for a heavy tail. The
    factors are empirical: they match the visible knee of standard test shapes.
    """
    quantiles = np.linspace(0, 1, 1001)  # so values[950] is the 95th percentile
    values = curve[np.round(quantiles * (len(curve) - 1)).astype(np.intp)]
    tail_mean = np.exp(np.log(values[850:991]).mean())
    chord_end = min(values[990] + 3 * (values[990] - values[950]), 6 * tail_mean)
    depths = quantiles - values / chord_end
    # Rounded coordinates make steps in the curve; a weighted mean is stable across them.
    weights = np.maximum(depths - depths.max() + 0.02, 0)
    knee = np.exp(np.average(np.log(values), weights=weights))
    return float(knee) * (1 + 1e-9)  # on a lattice, it must not round to below the spacing
