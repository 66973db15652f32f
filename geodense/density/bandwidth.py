"""Selection of the Gaussian's σ from the points.

The default is the plug-in σ. It oversmooths small clusters that are far apart, so cross-validation
without each point's nearest neighbors caps it. Both count a group of near-duplicates as one point.

Cross-validation maximizes the leave-one-out likelihood, with two changes for real coordinates:

- Duplicates of a point count as being at its nearest-neighbor distance. Otherwise σ tends to 0.
- The log-likelihood loss of each point is capped. Otherwise one outlier determines σ.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from geodense._numba.kdtree.pair_counts import (
    BIN_SQUARED_DISTANCES,
    compute_distance_histograms,
)
from geodense._numba.parallel import parallel_for
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Sphere
from geodense.inputs.point_set import PointSet
from geodense.typing import BandwidthLike, FloatArray, IntArray
lazy from geodense._numba.kdtree.node_sums import compute_squared_diagonals
lazy from geodense._numba.kdtree.tree import KDTree, build_tree
lazy from geodense._numba.sorting import argsort_by_keys
lazy from geodense.density.plug_in import PlugInSelector

#: σ for points with zero variance, with and without a CRS.
FALLBACK_BANDWIDTH_METERS, FALLBACK_BANDWIDTH_UNITLESS = 100.0, 1.0
#: The selectors use a sample of at most this many points.
SAMPLE_SIZE = 65_536

#: Irrational, so that distinct rounded coordinates have distinct sort keys.
_SORT_KEY_SLOPE = np.pi / 5
#: The likelihood is evaluated at no more than this many points of the sample.
_MAX_QUERY_COUNT = 1024
#: Near-duplicates are within the plug-in σ of each other and, if there is a CRS, this distance.
_MAX_NEAR_DUPLICATE_METERS = 50.0
#: Groups are measured in this many disks, each with half the area of the previous one.
_NEAR_DUPLICATE_RADIUS_COUNT = 12
#: A low quantile of the group sizes, so that a few dense clusters do not count as replication.
_MULTIPLICITY_QUANTILE = 0.1
#: The most isolated points are at this quantile of the neighbor counts.
_ISOLATION_QUANTILE = 0.02
#: The density's own roughness, as at the edge of a uniform region, gives design effects up to this.
_MIN_DESIGN_EFFECT = 2.0
#: The cap on the default ignores the distances to this many independent neighbors of a point.
_DISPLACED_NEIGHBOR_COUNT = 16
#: Moving those neighbors outward inflates σ in small clusters. This empirical factor offsets that.
_DISPLACEMENT_CORRECTION = 0.75
#: The cap on a point's log-likelihood loss: that of a nearest neighbor at 9σ.
_MAX_LOG_LIKELIHOOD_LOSS = 40
#: The softmax temperature with which candidates are averaged, in mean log-likelihood.
_SOFTMAX_TEMPERATURE = 0.06

#: The candidates for σ², as multiples of the median squared diagonal of the tree's leaves.
_CANDIDATE_VARIANCES = 2.0 ** np.arange(-16, 40)
#: The density due to a unit weight, by distance bin and candidate.
_KERNEL_VALUES = (
    np.exp(-np.minimum(BIN_SQUARED_DISTANCES[:, None] / (2 * _CANDIDATE_VARIANCES), 300))
    / _CANDIDATE_VARIANCES
)


class _NeighborHistograms(NamedTuple):
    """The weight of the other unique points by distance bin, around each query point."""

    histograms: FloatArray
    queries: IntArray
    query_weights: FloatArray
    #: The squared distance that corresponds to 1 in `BIN_SQUARED_DISTANCES`.
    variance_unit: float


def resolve_bandwidth(
    points: PointSet, bandwidth: BandwidthLike, sample_fraction: float = 1.0
) -> float:
    """Return σ for `bandwidth`, which is a distance or the name of a selector.

    If `points` are a random sample, `sample_fraction` is their share of all points.
    """
    metric = points.metric
    if not isinstance(bandwidth, str) or not bandwidth.isalpha():
        return metric.parse_distance(bandwidth, "bandwidth")
    if not is_selector(bandwidth):
        raise InputError(
            t"{Parameter('bandwidth', bandwidth)} is not known; use {', '.join(_SELECTORS)} or a "
            t"distance such as '200 m'."
        )
    if points.weights is not None:
        points = points.select_points(points.weights > 0)
    sigma = _SELECTORS[bandwidth](points, sample_fraction) * metric.scale if len(points) else 0
    fallback = FALLBACK_BANDWIDTH_UNITLESS if metric.crs is None else FALLBACK_BANDWIDTH_METERS
    return metric.attach_unit(sigma or fallback)


def is_selector(bandwidth: BandwidthLike) -> bool:
    return isinstance(bandwidth, str) and bandwidth in _SELECTORS


def _select_by_scott_rule(points: PointSet, sample_fraction: float) -> float:
    """Return the optimal σ for one isotropic Gaussian, in Cartesian units."""
    weights = None if points.weights is None else points.weights / points.weights.max()
    effective_count = len(points) if weights is None else weights.sum() ** 2 / (weights**2).sum()
    deviation = _compute_standard_deviation(points.metric.to_cartesian(points.xy), weights)
    return float(deviation * (effective_count / sample_fraction) ** (-1 / 6))


def _select_from_sample(points: PointSet, sample_fraction: float, *, use_plug_in: bool) -> float:
    """Return the capped plug-in σ or the cross-validated σ, in Cartesian units."""
    indices = _draw_stratified_sample(points)
    coordinates = points.metric.to_cartesian(points.xy.take(indices, axis=0))
    # The leaves determine the query points, and other query points change σ by several percent.
    tree, inverse_indices = build_tree(coordinates, is_serial=True)
    unique_count = len(tree.counts)
    if unique_count == 1:
        return _select_by_scott_rule(points, sample_fraction)
    sample_weights = None if points.weights is None else points.weights[indices]
    unique_weights = np.bincount(inverse_indices, sample_weights)
    weights = np.maximum(unique_weights / unique_weights.max(), 1e-100)

    unique_points = np.array([tree.x[:unique_count], tree.y[:unique_count], tree.z[:unique_count]])
    neighbors = _compute_neighbor_histograms(tree, weights)
    multiplicity = 1.0
    if use_plug_in:
        dimension_count = 3 if isinstance(points.metric, Sphere) else 2
        plug_in = PlugInSelector(unique_points[:dimension_count], _cap_weights(weights))
        radius = max_sigma = plug_in.compute_bandwidth()
        if neighbors is not None and radius:
            if points.metric.crs is not None:
                radius = min(radius, _MAX_NEAR_DUPLICATE_METERS / points.metric.scale)
            multiplicity = _estimate_multiplicity(neighbors, plug_in, weights, radius)
        if multiplicity > 1:
            max_sigma = plug_in.compute_bandwidth(multiplicity)
        neighbor_count, factor = _DISPLACED_NEIGHBOR_COUNT * multiplicity, _DISPLACEMENT_CORRECTION
    else:  # Scott's rule assumes a single Gaussian, so it is an upper bound for several.
        max_sigma = _compute_standard_deviation(unique_points, None) * unique_count ** (-1 / 6)
        neighbor_count, factor = 0, 1.0
    sigma = max_sigma
    if neighbors is not None:
        sigma = min(sigma, _maximize_likelihood(neighbors, tree, weights, neighbor_count) * factor)
    # Extrapolate from the sample by σ ∝ n^(−1/6), to the extent that more points are new ones.
    singleton_fraction = np.count_nonzero(tree.counts == 1) / len(indices) / multiplicity
    return float(sigma * (sample_fraction * len(indices) / len(points)) ** (singleton_fraction / 6))


_SELECTORS: dict[str, Callable[[PointSet, float], float]] = {
    "auto": partial(_select_from_sample, use_plug_in=True),
    "scott": _select_by_scott_rule,
    "cv": partial(_select_from_sample, use_plug_in=False),
}


def _compute_standard_deviation(coordinates: FloatArray, weights: FloatArray | None) -> float:
    """Return the standard deviation per horizontal axis of the Cartesian `coordinates`."""
    offsets = coordinates - coordinates[:, :1]  # exactly 0 for identical points
    offsets -= np.average(offsets, axis=1, weights=weights, keepdims=True)
    return float(np.sqrt(np.average((offsets**2).sum(axis=0), weights=weights) / 2))


def _draw_stratified_sample(points: PointSet) -> IntArray:
    """Return one point index per stratum. The selected points do not depend on the row order."""
    sort_keys = np.empty(len(points))
    max_weight = points.max_weight

    def fill_keys(start: int, stop: int) -> float:
        (x, y), keys = points.xy[start:stop].T, sort_keys[start:stop]
        np.add(x, np.multiply(y, _SORT_KEY_SLOPE, out=keys), out=keys)
        if points.weights is not None:
            keys *= 1 + points.weights[start:stop] / max_weight * _SORT_KEY_SLOPE
        return float(keys.min())

    def shift_keys(offset: float, start: int, stop: int) -> None:
        sort_keys[start:stop] -= offset

    min_key = min(parallel_for(fill_keys, len(points), min_chunk_size=SAMPLE_SIZE))
    if len(points) <= SAMPLE_SIZE:
        return sort_keys.argsort()
    # Non-negative floats have the order of their bit patterns.
    parallel_for(shift_keys, len(points), min_key, min_chunk_size=SAMPLE_SIZE)
    order = argsort_by_keys(sort_keys.view(np.int64))
    strata = np.arange(SAMPLE_SIZE + 1) * len(points) // SAMPLE_SIZE
    offsets = (np.random.default_rng(0).random(SAMPLE_SIZE) * np.diff(strata)).astype(np.intp)
    return order[strata[:-1] + offsets]


def _compute_neighbor_histograms(tree: KDTree, weights: FloatArray) -> _NeighborHistograms | None:
    """Return the histograms of a sample of the unique points, or None if no leaf has an extent."""
    leaves = tree.nodes[tree.leaves]
    squared_diagonals = compute_squared_diagonals(leaves)
    if not squared_diagonals.any():
        return None
    variance_unit = float(np.median(squared_diagonals[squared_diagonals > 0]))
    # Importance sampling: sparse points dominate the likelihood, so oversample large leaves.
    leaf_importance = np.clip((squared_diagonals / variance_unit) ** 0.4, 1, 30)
    importance = np.repeat(leaf_importance, leaves["stop"] - leaves["start"])
    queries, query_weights = _sample_queries(weights, importance)

    histograms = compute_distance_histograms(tree, weights, queries, variance_unit)
    return _NeighborHistograms(histograms, queries, query_weights, variance_unit)


def _estimate_multiplicity(
    neighbors: _NeighborHistograms, plug_in: PlugInSelector, weights: FloatArray, max_radius: float
) -> float:
    """Return the number of near-duplicates within `max_radius` per independent point."""
    histograms, queries, query_weights, variance_unit = neighbors
    squared_radii = max_radius**2 / variance_unit / 2.0 ** np.arange(_NEAR_DUPLICATE_RADIUS_COUNT)
    cumulative = np.cumsum(histograms, axis=1) / weights[queries, None]
    inner, outer = (
        cumulative.take(BIN_SQUARED_DISTANCES.searchsorted(squares), axis=1, mode="clip")
        for squares in (squared_radii, 2 * squared_radii)
    )
    compute_quantile = partial(np.quantile, axis=0, weights=query_weights, method="inverted_cdf")
    # The surrounding annulus has the area of the disk, so it predicts the independent neighbors.
    size_by_radius = 1 + compute_quantile(inner - (outer - inner), _MULTIPLICITY_QUANTILE)
    # Rounded coordinates also give an excess, but not at two consecutive radii.
    is_persistent = np.minimum(size_by_radius[:-1], size_by_radius[1:]) > 1
    multiplicity = size_by_radius[:-1].max(where=is_persistent, initial=1)
    # Overlapping groups fill the annulus too. The design effect is unbiased for those, but a few
    # dense clusters inflate it, so the neighbor count of the most isolated points bounds it.
    max_size = 1 + compute_quantile(inner[:, 0], _ISOLATION_QUANTILE)
    if max_size > multiplicity:
        design_effect = plug_in.estimate_design_effect(max_radius)
        if design_effect > _MIN_DESIGN_EFFECT:
            multiplicity = np.clip(design_effect, multiplicity, max_size)
    # Groups with more points each than there are groups are clusters, which σ must resolve.
    return float(multiplicity) if multiplicity < np.sqrt(len(weights)) else 1.0


def _maximize_likelihood(
    neighbors: _NeighborHistograms, tree: KDTree, weights: FloatArray, displaced_count: float
) -> float:
    """Return the σ that maximizes the leave-one-out likelihood of the unique points in `tree`."""
    _, queries, query_weights, variance_unit = neighbors
    histograms = neighbors.histograms.copy()
    duplicate_weights = weights[queries] * (1 - 1 / tree.counts[queries])
    histograms[np.arange(len(queries)), (histograms > 0).argmax(axis=1)] += duplicate_weights
    if displaced_count:
        typical_weights = np.maximum(_cap_weights(weights)[queries], np.median(weights))
        histograms = _displace_nearest(histograms, displaced_count * typical_weights)
    log_likelihoods = np.log(histograms @ _KERNEL_VALUES)
    max_at_larger_sigma = np.maximum.accumulate(log_likelihoods[:, ::-1], axis=1)[:, ::-1]
    capped = np.maximum(log_likelihoods, max_at_larger_sigma - _MAX_LOG_LIKELIHOOD_LOSS)
    scores = query_weights @ capped
    # The maximum can be flat, so a softmax average is more stable than the argmax.
    softmax = np.exp((scores - scores.max()) / query_weights.sum() / _SOFTMAX_TEMPERATURE)
    log_variance = np.average(np.log(_CANDIDATE_VARIANCES), weights=softmax)
    return float(np.sqrt(variance_unit * np.exp(log_variance)))


def _displace_nearest(histograms: FloatArray, nearest_weights: FloatArray) -> FloatArray:
    """Move the nearest `nearest_weights` of each histogram to the farthest bin that they reach."""
    cumulative = np.cumsum(histograms, axis=1)
    is_reached = cumulative >= np.minimum(nearest_weights, cumulative[:, -1])[:, None]
    return np.diff(cumulative * is_reached, axis=1, prepend=0)


def _cap_weights(weights: FloatArray) -> FloatArray:
    """Cap `weights`, so that a few heavy points, such as failed fixes, do not dominate."""
    return np.minimum(weights, np.quantile(weights, 0.99, method="lower"))


def _sample_queries(weights: FloatArray, importance: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the indices and weights of a systematic sample in tree order, which is spatial."""
    weights = _cap_weights(weights)
    if len(weights) <= _MAX_QUERY_COUNT:
        return np.arange(len(weights)), weights
    cumulative = np.cumsum(weights * importance)
    quantiles = (np.arange(_MAX_QUERY_COUNT) + 0.5) / _MAX_QUERY_COUNT
    indices = cumulative.searchsorted(quantiles * cumulative[-1])
    return indices, 1 / importance[indices]
