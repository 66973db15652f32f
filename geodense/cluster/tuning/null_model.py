"""Tests of points against complete spatial randomness."""

import functools
import math

import numpy as np
import pandas as pd
lazy from scipy.special import gammaincinv

from geodense.cluster.tuning.k_distances import KDistances
from geodense.cluster.tuning.neighbor_index import NeighborIndex
from geodense.cluster.tuning.sweep_table import DEFAULT_MIN_SAMPLES, evaluate_settings
from geodense.geometry.metrics import Plane
from geodense.inputs.point_set import PointSet
from geodense.typing import FloatArray, IntArray

#: Fewer points cannot be distinguished from uniform ones, and are assumed to be clustered.
_MIN_TESTED_POINT_COUNT = 50
_MAX_NULL_SIZE = 1000
#: A score must exceed those of the null samples by this margin.
_NULL_MARGIN = 0.1
#: A Monte Carlo test at the 5% level takes 19 samples. The first 3 suffice if the margin is wider
#: by this factor over √n, which allows for the scores' variance.
_NULL_SAMPLE_COUNT, _MIN_NULL_SAMPLE_COUNT, _NULL_MARGIN_FACTOR = 19, 3, 3.0

_SIGNIFICANCE_LEVEL = 0.01
_NEIGHBOR_COUNT = 20
#: The fractions of the points, densest first, that are tested in addition to the densest point.
_TESTED_FRACTIONS = (0.001, 0.01, 0.1, 0.25)
#: The ratio between these quantiles of the area may exceed its expected value by a factor, as an
#: edge doubles a point's area, plus a second factor over √n for corners and variance.
_SPREAD_LEVELS = 0.25, 0.9
_BOUNDARY_FACTOR, _BOUNDARY_MARGIN_FACTOR = 2.0, 6.0


def detect_clustering(index: NeighborIndex, table: pd.DataFrame) -> bool:
    """Return whether the points of `index`, whose sweep is `table`, differ from uniform ones."""
    return (
        len(index.points) < _MIN_TESTED_POINT_COUNT
        or _has_density_excess(index)
        or _exceeds_null_scores(index, table)
    )


def _exceeds_null_scores(index: NeighborIndex, table: pd.DataFrame) -> bool:
    """Return whether a setting in `table` scores higher than any does on uniform samples.

    This detects separate clusters of one density. Chance gaps split a narrow region more readily,
    so the samples fill a rectangle that is as many point spacings wide as the points' own.
    """
    points, group_count = index.points, index.tree.root_count
    size = int(np.clip(len(points) // group_count, DEFAULT_MIN_SAMPLES[0], _MAX_NULL_SIZE))
    *_, minor, major = np.linalg.eigvalsh(np.cov(points.metric.to_cartesian(points.xy)))
    aspect_ratio = math.sqrt(major / minor) if minor > 1e-12 * major else 1e6
    aspect_ratio = max(aspect_ratio * size * group_count / len(points), 1)
    null_shape = size, min(group_count, _MAX_NULL_SIZE // size), 2 ** round(math.log2(aspect_ratio))
    threshold, max_null_score = _compute_score(table) - _NULL_MARGIN, 0.0
    for seed in range(_NULL_SAMPLE_COUNT):
        if threshold <= max_null_score:
            return False
        is_decisive = threshold - max_null_score > _NULL_MARGIN_FACTOR / math.sqrt(len(points))
        if seed >= _MIN_NULL_SAMPLE_COUNT and is_decisive:
            return True
        max_null_score = max(max_null_score, _compute_null_score(*null_shape, seed))
    return threshold > max_null_score


def _compute_score(table: pd.DataFrame) -> float:
    """Return the maximum validity minus noise. One cluster of all the points scores 0."""
    return float((table.validity - table.noise).max())


@functools.lru_cache(maxsize=256)
def _compute_null_score(group_size: int, group_count: int, aspect_ratio: int, seed: int) -> float:
    """Return the score of the default sweep on groups of uniform points in a rectangle."""
    xy = np.random.default_rng(seed).random((group_size * group_count, 2)) * [aspect_ratio, 1]
    groups = np.arange(len(xy)) // group_size
    index = NeighborIndex(PointSet.from_coordinates(xy, Plane(None, None, 1.0), groups=groups))
    curves = {m: KDistances(index, m, False) for m in DEFAULT_MIN_SAMPLES if m <= group_size}
    return _compute_score(evaluate_settings(index, curves, [], None))


def _has_density_excess(index: NeighborIndex) -> bool:
    """Return whether some points are denser than chance allows, relative to their group's median.

    Among uniform points, the area within a point's k-th neighbor has a gamma distribution,
    whatever the region. A boundary only enlarges that area, so the lower tail is tested: by
    Markov's inequality, a fraction f of the points is below its quantile p with probability at
    most p/f, although neighboring points are dependent. The upper tail must exceed the
    effect of a boundary.
    """
    points, mass = index.points, 1.0
    if points.weights is not None and points.weights.any():
        # Unequal weights vary as much as fewer, heavier points do.
        max_weight = points.weights.max()
        relative_weights = points.weights / max_weight
        mass = max_weight * (relative_weights**2).sum() / relative_weights.sum()
    typical_size = np.median(index.group_sizes) * points.total_weight / mass / len(points)
    k = int(np.clip(typical_size // 4, 4, _NEIGHBOR_COUNT))
    indices, outer_rdists = index.sample_core_rdists(k * mass)
    inner_rdists = index.sample_core_rdists(k // 2 * mass)[1]
    is_finite = np.isfinite(outer_rdists)
    if not is_finite.any():
        return False
    counts = index.tree.counts[indices] * is_finite
    rdists, groups = outer_rdists.repeat(counts), index.unique_groups[indices].repeat(counts)
    medians = _compute_group_medians(rdists, groups)[groups]
    if not medians.all():  # most points of a group are duplicates
        return True

    # In a corridor narrower than the k-distance, the area grows with the distance, not its square.
    growth = np.median(inner_rdists.repeat(counts) / medians)
    expected_growth = gammaincinv(k // 2 - 1, 0.5) / gammaincinv(k - 1, 0.5)
    exponent = np.clip(math.log(expected_growth) / math.log(np.clip(growth, 1e-9, 0.99)), 0.5, 1)
    fractions = np.array([1 / len(rdists), *(f for f in _TESTED_FRACTIONS if f * len(rdists) > 1)])
    quantiles = np.quantile(rdists / medians, [*fractions, *_SPREAD_LEVELS], method="inverted_cdf")
    *areas, lower_area, upper_area = quantiles**exponent
    expected_lower, expected_upper = gammaincinv(k - 1, _SPREAD_LEVELS)
    boundary_factor = _BOUNDARY_FACTOR + _BOUNDARY_MARGIN_FACTOR / math.sqrt(typical_size)
    if upper_area > lower_area * boundary_factor * expected_upper / expected_lower:
        return True
    limits = gammaincinv(k - 1, _SIGNIFICANCE_LEVEL * fractions / len(fractions))
    return bool((np.array(areas) < limits / gammaincinv(k - 1, 0.5)).any())


def _compute_group_medians(values: FloatArray, groups: IntArray) -> FloatArray:
    """Return the median of `values` for each group number up to the maximum; NaN if it has none."""
    return pd.Series(values).groupby(groups).median().reindex(range(groups.max() + 1)).to_numpy()
