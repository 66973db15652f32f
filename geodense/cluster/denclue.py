"""DENCLUE (Hinneburg and Keim 1998; Hinneburg and Gabriel 2007): clusters by density attractor."""

import math
from numbers import Real
from typing import Any, Literal, NamedTuple

import geopandas
import numpy as np
import pandas as pd

from geodense.cluster.attractors import DensityModes
from geodense.cluster.base import relabel_by_first_occurrence
from geodense.cluster.grouping import GroupedClustering
from geodense.cluster.packed_modes import PackedModes
from geodense.cluster.parameters import DenclueParameters
from geodense.density.bandwidth import is_selector, resolve_bandwidth
from geodense.errors import InputError, Parameter
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.metrics import Sphere
from geodense.geometry.shapes import to_layer_coordinates
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, resolve_points
from geodense.typing import (
    BandwidthLike,
    ColumnLike,
    CRSLike,
    FloatArray,
    IntArray,
    MetricName,
    PointsLike,
)

#: On a sphere, the maximum σ in radians: a little over 1,000 km on Earth.
MAX_SIGMA = 0.157
#: A smaller σ, relative to the largest coordinate, is below that coordinate's rounding error.
MIN_SIGMA = 1e-11

#: If the typical attractor has a lower density, in points, sampling noise would fragment the
#: clusters, so the automatic bandwidth is increased by up to `_MAX_BANDWIDTH_FACTOR`.
_MIN_TYPICAL_DENSITY, _MAX_BANDWIDTH_FACTOR = 10, 1.5
#: The candidates for the automatic `xi`, as fractions of the typical attractor density.
_XI_FRACTIONS = np.geomspace(1 / 6, 0.45, 8)
#: A candidate is accepted if under this fraction of the weight has an attractor whose density is
#: within a factor `_MARGINAL_RATIO` of it.
_MAX_MARGINAL_FRACTION, _MARGINAL_RATIO = 0.015, 1.28


class _Attractors(NamedTuple):
    #: Working coordinates, in descending order of density.
    xy: FloatArray
    densities: FloatArray
    clusters: IntArray
    point_attractors: IntArray


class DenclueClustering(GroupedClustering):
    """A `Clustering` with density attractors.

    Attributes:
        attractor: For each row, the row of `attractors()` that the point converges to, or −1 for
            a missing row. It is also a column of the output.
    """

    def __init__(
        self, points: LayerPoints, attractors: _Attractors, parameter_set: DenclueParameters
    ) -> None:
        super().__init__(points, attractors.clusters[attractors.point_attractors], parameter_set)
        self.attractor = points.to_rows(attractors.point_attractors, -1)
        self._attractors = attractors

    def attractors(self) -> geopandas.GeoDataFrame:
        """Return the density maxima that the points converge to.

        Returns:
            One point per attractor, densest first, with its `cluster` (−1 if below `xi`), its
            `density` on the influence scale, the number of its points as `size` and, with `by`,
            its `group`.

        Examples:
            >>> denclue([[0, 0], [1, 0], [9, 0]], 1, xi=1.5).attractors()["size"].tolist()
            [2, 1]
        """
        xy, densities, clusters, point_attractors = self._attractors
        metric, west = self.point_set.metric, get_longitude_origin(self.point_set.bounds)
        columns: dict[str, Any] = {
            "attractor": np.arange(len(xy)),
            "cluster": clusters,
            "density": densities,
            "size": np.bincount(point_attractors, minlength=len(xy)),
        }
        points = self.point_set
        if points.groups is not None and points.group_names is not None:
            groups = np.zeros(len(xy), np.intp)
            groups[point_attractors] = points.groups
            columns["group"] = points.group_names[groups]
        geometry = geopandas.points_from_xy(*to_layer_coordinates(xy, metric, west).T)
        return geopandas.GeoDataFrame(columns, geometry=geometry, crs=metric.crs)

    def _get_output_columns(self) -> dict[str, Any]:
        return {**super()._get_output_columns(), "attractor": self.attractor}


def denclue(
    points: PointsLike,
    bandwidth: BandwidthLike = "auto",
    xi: float | Literal["auto"] = "auto",
    *,
    weights: ColumnLike | None = None,
    by: ColumnLike | None = None,
    merge: bool = True,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> DenclueClustering:
    """Cluster points with DENCLUE: by the density maximum, or attractor, that each converges to.

    Args:
        points: A GeoDataFrame, a GeoSeries, a path, or an (n, 2) array of x, y (lon, lat).
        bandwidth: The Gaussian's σ, such as `"200 m"`, or `"auto"` or `"scott"`.
        xi: A point is noise if its attractor's density is below this. It is on the influence
            scale, where an isolated point has density 1 and ten coincident points have 10.
        weights: How many points each row counts for. Like `by`, a column name or one value per row.
        by: Cluster each of these groups separately, with one `bandwidth` and `xi` for all.
        merge: Merge attractors connected by a path on which the density stays at or above `xi`.
            Otherwise each attractor is a cluster.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of points that have none.

    Returns:
        The labels and attractors. Its `parameters` hold the bandwidth and `xi` that were used.

    Raises:
        InputError: An argument or a row is invalid, or `bandwidth` is outside DENCLUE's limits.
        FileError: `points` is a path that cannot be read.

    Examples:
        >>> denclue([[0, 0], [1, 0], [9, 0], [20, 0], [20, 1]], 1, xi=1.5).labels
        array([ 0,  0, -1,  1,  1])
    """
    level = _validate_xi(xi)
    point_set = resolve_points(points, metric=metric, crs=crs, weights=weights, by=by)
    # Cross-validation resolves thin shapes, such as rings, that the plug-in selector blurs.
    selector = "cv" if isinstance(bandwidth, str) and bandwidth == "auto" else bandwidth
    sigma = _clamp_bandwidth(point_set, resolve_bandwidth(point_set, selector), bandwidth)
    if not len(point_set):
        no_indices = np.empty(0, np.int64)
        attractors = _Attractors(np.empty((0, 2)), np.empty(0), no_indices, no_indices)
        return DenclueClustering(point_set, attractors, DenclueParameters(sigma, xi, bool(merge)))

    find_modes = DensityModes if point_set.groups is None else PackedModes
    modes = find_modes(point_set, sigma)
    if bandwidth == "auto":
        deficit = _MIN_TYPICAL_DENSITY * _compute_median_weight(point_set) / modes.typical_density
        if deficit > 1:
            factor = min(math.sqrt(deficit), _MAX_BANDWIDTH_FACTOR)
            sigma = _clamp_bandwidth(point_set, sigma * factor, bandwidth)
            modes = find_modes(point_set, sigma)
    level = level or _select_xi(modes, _compute_median_weight(point_set))
    components = modes.find_components(level, merge)
    clusters, row_order = np.empty_like(components), pd.unique(modes.point_attractors)
    clusters[row_order] = relabel_by_first_occurrence(components[row_order])
    attractors = _Attractors(modes.xy, modes.densities, clusters, modes.point_attractors)
    return DenclueClustering(point_set, attractors, DenclueParameters(sigma, level, bool(merge)))


def _validate_xi(xi: object) -> float | None:
    """Return `xi` as a float, or None for "auto"."""
    if isinstance(xi, str) and xi == "auto":
        return None
    if isinstance(xi, bool) or not isinstance(xi, Real) or not 0 < float(xi) < math.inf:
        raise InputError(
            t"{Parameter('xi', xi)} cannot be used. Give 'auto', or a density above 0, such as 5 "
            t"for that of five coincident points."
        )
    return float(xi)


def _clamp_bandwidth(points: PointSet, sigma: float, bandwidth: BandwidthLike) -> float:
    """Clamp an automatic `sigma` to the limits. Reject an explicit one outside them."""
    metric = points.metric
    if isinstance(metric, Sphere):
        min_sigma, max_sigma = MIN_SIGMA * metric.scale, MAX_SIGMA * metric.scale
    else:
        min_sigma, max_sigma = MIN_SIGMA * metric.scale * max(map(abs, points.bounds)), math.inf
    clamped = metric.attach_unit(min(max(sigma, min_sigma), max_sigma))
    if clamped != sigma and not is_selector(bandwidth):
        limit = (
            f"at most {clamped}"
            if clamped < sigma
            else f"at least {metric.attach_unit(2 * clamped)}"
        )
        raise InputError(
            t"{Parameter('bandwidth', bandwidth)} is past DENCLUE's limit on these points; "
            t"use {limit}."
        )
    return clamped


def _compute_median_weight(points: PointSet) -> float:
    """Return the median of the positive weights, or 1 if there are none."""
    if points.weights is None or not points.weights.any():
        return 1.0
    return float(np.median(points.weights[points.weights > 0]))


def _select_xi(modes: DensityModes | PackedModes, median_weight: float) -> float:
    """Return the default `xi`: 1/6 to 0.45 of the typical attractor density.

    It is at least 1.5 to 2.1 times `median_weight`, so isolated points and pairs are noise. It
    rises while many attractors are near it, so that uniform background falls entirely below.
    """
    min_level = np.clip(modes.typical_density / 3, 1.5 * median_weight, 2.1 * median_weight)
    densities = modes.densities
    for level in np.maximum(modes.typical_density * _XI_FRACTIONS, min_level):
        is_marginal = (level / _MARGINAL_RATIO < densities) & (densities < level * _MARGINAL_RATIO)
        if modes.weight_fractions[is_marginal].sum() < _MAX_MARGINAL_FRACTION:
            break
    return float(f"{level:.3g}")
