"""OPTICS (Ankerst, Breunig, Kriegel and Sander 1999): the cluster ordering, and its clusters."""

from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from geodense._numba.optics.ordering import ClusterOrdering
from geodense._numba.optics.xi import extract_xi_clusters
from geodense.cluster.base import NOISE
from geodense.cluster.grid_index import to_rdist
from geodense.cluster.grouping import GroupedClustering
from geodense.cluster.optics_ordering import order_points
from geodense.cluster.parameters import OpticsParameters
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Metric
from geodense.inputs.points import LayerPoints, resolve_points
from geodense.typing import (
    ColumnLike,
    CRSLike,
    DistanceLike,
    FloatArray,
    IntArray,
    MetricName,
    PointsLike,
)
from geodense.units import validate_integer
lazy from geodense.plot.static.curves import plot_reachability

_DEFAULT_XI = 0.05


def optics(
    points: PointsLike,
    min_samples: int = 5,
    *,
    max_eps: DistanceLike | None = None,
    eps: DistanceLike | None = None,
    xi: float | None = None,
    min_cluster_size: int | None = None,
    predecessor_correction: bool = True,
    by: ColumnLike | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> OpticsClustering:
    """Order points by density with OPTICS, and extract clusters. Ties follow scikit-learn.

    Args:
        points: A GeoDataFrame, a GeoSeries, a path, or an (n, 2) array of x, y (lon, lat).
        min_samples: The number of nearest points, itself included, that gives a point's core
            distance.
        max_eps: The maximum distance between neighbors, such as `"1 km"`. Defaults to no limit.
        eps: Extract the clusters at this distance, as DBSCAN would, instead of by `xi`.
        xi: The minimum relative change in reachability at a cluster's boundary, from 0 to below 1.
            Defaults to 0.05.
        min_cluster_size: The minimum number of points in a ξ cluster. Defaults to `min_samples`.
        predecessor_correction: Drop the last points of a ξ cluster if they were reached from
            outside it (Schubert and Gertz 2018).
        by: Order each of these groups separately: a column name, or one value per row.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of points that have none.

    Returns:
        The labels, the ordering and the reachabilities. Clusters are numbered along the ordering.

    Raises:
        InputError: An argument or a row is invalid, `eps` exceeds `max_eps`, or `eps` is given
            with an option of the ξ extraction.
        FileError: `points` is a path that cannot be read.

    Examples:
        >>> result = optics([[0, 0], [20, 0], [1, 0], [22, 0], [2, 0], [24, 0]], 2)
        >>> result.labels
        array([0, 1, 0, 1, 0, 1])
        >>> result.reachability[result.ordering]
        array([inf,  1.,  1., 18.,  2.,  2.])
    """
    min_samples = validate_integer(min_samples, "min_samples", minimum=2)
    point_set = resolve_points(points, metric=metric, crs=crs, by=by)
    is_unlimited = max_eps is None or (isinstance(max_eps, float) and max_eps == np.inf)
    limit = None if is_unlimited else point_set.metric.parse_distance(max_eps, "max_eps")
    parameters = OpticsParameters(min_samples, limit)
    if eps is None:
        parameters = _with_xi(parameters, xi, min_cluster_size, predecessor_correction)
    elif xi is None and min_cluster_size is None and predecessor_correction:
        parameters = _with_eps(parameters, eps, point_set.metric)
    else:
        names = {"xi": xi, "min_cluster_size": min_cluster_size, "predecessor_correction": False}
        name = next(name for name, value in names.items() if value is not None)
        raise InputError(
            t"{Parameter(name)} does not apply to a cut at {Parameter('eps', eps)}; omit one."
        )
    return OpticsClustering(point_set, *order_points(point_set, min_samples, limit), parameters)


class OpticsClustering(GroupedClustering):
    """A `Clustering` with the ordering of OPTICS, from which other clusters can be extracted.

    Distances are in meters, or in the data's units for plain x, y. The output has the columns
    `position`, `reachability` and `core_distance`, in which an infinite distance is null.
    """

    _parameter_set: OpticsParameters

    def __init__(
        self,
        points: LayerPoints,
        ordering: ClusterOrdering,
        core_rdists: FloatArray,
        parameter_set: OpticsParameters,
    ) -> None:
        """`core_rdists` has one element per position of `ordering`."""
        self._ordering, self._core_rdists = ordering, core_rdists
        self._reachabilities = _to_distances(points.metric, ordering.reachability_rdists)
        if parameter_set.eps is None:
            assert parameter_set.xi is not None
            self._labels, self._ranges = extract_xi_clusters(
                self._reachabilities,
                ordering.predecessors,
                ordering.group_offsets,
                xi=parameter_set.xi,
                min_samples=parameter_set.min_samples,
                min_cluster_size=parameter_set.min_cluster_size or parameter_set.min_samples,
                predecessor_correction=parameter_set.predecessor_correction,
            )
        else:
            threshold = to_rdist(points.metric, parameter_set.eps)
            self._labels, self._ranges = _cut_ordering(ordering, core_rdists, threshold)
        super().__init__(points, self._to_points(self._labels), parameter_set)

    @cached_property
    def ordering(self) -> IntArray:
        """The input rows in cluster order, group by group, without the missing rows."""
        return self.point_set.row_indices[self._ordering.points]

    @cached_property
    def reachability(self) -> FloatArray:
        """Each row's reachability distance: infinite if none reaches it, NaN if it is missing."""
        return self._to_rows(self._reachabilities, np.nan)

    @cached_property
    def core_distances(self) -> FloatArray:
        """Each row's core distance: infinite if it exceeds `max_eps`, NaN if it is missing."""
        return self._to_rows(_to_distances(self.point_set.metric, self._core_rdists), np.nan)

    @cached_property
    def predecessor(self) -> IntArray:
        """The row from which each row was reached, or −1."""
        return self._to_rows(np.append(self.ordering, -1)[self._ordering.predecessors], -1)

    def get_hierarchy(self) -> pd.DataFrame:
        """Return all nested clusters, of which `labels` holds only the innermost.

        Returns:
            One row per cluster, each after those that it contains: its inclusive `start` and `end`
            positions in `ordering`, its `size`, and its label as `cluster`, or −1 if it has none.

        Examples:
            >>> result = optics([[0, 0], [20, 0], [1, 0], [22, 0], [2, 0], [24, 0]], 2)
            >>> result.get_hierarchy().to_numpy().tolist()
            [[0, 2, 3, 0], [3, 5, 3, 1], [0, 5, 6, -1]]
        """
        starts, ends = self._ranges.T
        label_ranges = pd.MultiIndex.from_arrays(list(_find_label_ranges(self._labels).T))
        labels = label_ranges.get_indexer(pd.MultiIndex.from_arrays([starts, ends]))
        columns = {"start": starts, "end": ends, "size": ends - starts + 1, "cluster": labels}
        return pd.DataFrame(columns)

    def extract_dbscan(self, eps: DistanceLike) -> OpticsClustering:
        """Cut the reachability plot at a distance, without ordering the points again.

        The core points are clustered exactly as by `dbscan`. A border point that precedes its
        cluster in the ordering is noise, as in scikit-learn.

        Args:
            eps: The distance, at most `max_eps`.

        Returns:
            A result with the same ordering and new labels.

        Raises:
            InputError: `eps` is invalid or exceeds `max_eps`.

        Examples:
            >>> optics([[0, 0], [1, 0], [20, 0], [22, 0]], 2).extract_dbscan(1.5).labels
            array([ 0,  0, -1, -1])
        """
        parameters = _with_eps(self._parameter_set, eps, self.point_set.metric)
        return OpticsClustering(self.point_set, self._ordering, self._core_rdists, parameters)

    def extract_xi(
        self,
        xi: float = _DEFAULT_XI,
        *,
        min_cluster_size: int | None = None,
        predecessor_correction: bool = True,
    ) -> OpticsClustering:
        """Extract the clusters between steep slopes, without ordering the points again.

        Args:
            xi: The minimum relative change in reachability at a cluster's boundary.
            min_cluster_size: The minimum number of points in a cluster. Defaults to `min_samples`.
            predecessor_correction: As in `optics`.

        Returns:
            A result with the same ordering and new labels.

        Raises:
            InputError: `xi` or `min_cluster_size` is invalid.

        Examples:
            >>> optics([[0, 0], [1, 0], [20, 0], [22, 0]], 2).extract_xi(0.99).labels
            array([0, 0, 0, 0])
        """
        parameters = _with_xi(self._parameter_set, xi, min_cluster_size, predecessor_correction)
        return OpticsClustering(self.point_set, self._ordering, self._core_rdists, parameters)

    def plot_reachability(self, *, ax: Axes | None = None) -> Axes:
        """Draw the reachabilities in cluster order, in the colors that `plot` gives the clusters.

        Args:
            ax: The axes to draw on. Defaults to a new figure.

        Returns:
            The Matplotlib axes.

        Examples:
            >>> ax = optics([[0, 0], [1, 0], [20, 0], [22, 0]], 2).plot_reachability()
        """
        metric, eps = self.point_set.metric, self._parameter_set.eps
        return plot_reachability(
            self._reachabilities, self._labels, metric, eps=eps, title=self.settings, ax=ax
        )

    def _to_points(self, values: np.ndarray) -> np.ndarray:
        """Scatter one value per position to one per point."""
        point_values = np.empty_like(values)
        point_values[self._ordering.points] = values
        return point_values

    def _to_rows(self, values: np.ndarray, fill_value: float) -> np.ndarray:
        return self.point_set.to_rows(self._to_points(values), fill_value)

    def _get_output_columns(self) -> dict[str, Any]:
        distances = {"reachability": self.reachability, "core_distance": self.core_distances}
        return {
            **super()._get_output_columns(),
            "position": self._to_rows(np.arange(len(self.point_set)), -1),
            # JSON and several other formats cannot store infinity.
            **{name: np.where(d < np.inf, d, np.nan) for name, d in distances.items()},
        }


def _with_xi(
    parameters: OpticsParameters,
    xi: float | None,
    min_cluster_size: int | None,
    predecessor_correction: bool,
) -> OpticsParameters:
    """Validate the options of the ξ extraction, and return `parameters` with them."""
    if xi is not None and (isinstance(xi, bool) or not isinstance(xi, Real) or not 0 <= xi < 1):
        raise InputError(t"{Parameter('xi', xi)} must be from 0 to below 1, such as 0.05.")
    if min_cluster_size is not None:
        min_cluster_size = validate_integer(min_cluster_size, "min_cluster_size", minimum=2)
    return replace(
        parameters,
        eps=None,
        xi=_DEFAULT_XI if xi is None else float(xi),
        min_cluster_size=min_cluster_size or parameters.min_samples,
        predecessor_correction=bool(predecessor_correction),
    )


def _with_eps(parameters: OpticsParameters, eps: DistanceLike, metric: Metric) -> OpticsParameters:
    """Validate the distance of a cut, and return `parameters` with it."""
    distance = metric.parse_distance(eps, "eps")
    if parameters.max_eps is not None and distance > parameters.max_eps:
        raise InputError(
            t"{Parameter('eps', eps)} exceeds {Parameter('max_eps')}, which is "
            t"{parameters.max_eps}. Lower it, or run OPTICS with a larger maximum."
        )
    return OpticsParameters(parameters.min_samples, parameters.max_eps, eps=distance)


def _cut_ordering(
    ordering: ClusterOrdering, core_rdists: FloatArray, threshold: float
) -> tuple[IntArray, IntArray]:
    """Return the label at each position for the rdist `threshold`, and each cluster's range."""
    is_reached, is_core = ordering.reachability_rdists <= threshold, core_rdists <= threshold
    labels = np.where(is_reached | is_core, np.cumsum(is_core & ~is_reached) - 1, NOISE)
    return labels, _find_label_ranges(labels)


def _find_label_ranges(labels: IntArray) -> IntArray:
    """Return the inclusive first and last position of each cluster, which must be contiguous."""
    boundaries = np.flatnonzero(np.diff(labels, prepend=NOISE, append=NOISE))
    return np.column_stack([boundaries[:-1], boundaries[1:] - 1])[labels[boundaries[:-1]] != NOISE]


def _to_distances(metric: Metric, rdists: FloatArray) -> FloatArray:
    """Convert `rdists`, preserving infinity, which the sphere would clamp to the antipode."""
    return np.where(rdists < np.inf, metric.from_reduced_distance(rdists), np.inf)
