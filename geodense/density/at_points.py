"""Kernel density at arbitrary points."""

import re
from numbers import Real
from typing import cast

import numpy as np

from geodense.density.bandwidth import resolve_bandwidth
from geodense.density.choices import EdgeCorrection, KernelName
from geodense.density.influence import Bandwidths, sum_other_weights
from geodense.density.smoother import Smoother
from geodense.density.variable_bandwidth import compute_adaptive_bandwidths, resolve_row_bandwidths
from geodense.errors import InputError, Parameter
from geodense.inputs.points import resolve_points, resolve_points_in_metric
from geodense.typing import (
    BandwidthLike,
    ColumnLike,
    CRSLike,
    DensityScale,
    FloatArray,
    MetricName,
    PointsLike,
    PolygonsLike,
)

#: Matches a bandwidth, which is the second argument of `kde`, but not a file name.
_BANDWIDTH_PATTERN = re.compile(r"auto|cv|scott|\d*\.?\d+ ?[a-z]*")


def density_at(
    points: PointsLike,
    targets: PointsLike | None = None,
    bandwidth: BandwidthLike | ColumnLike = "auto",
    *,
    weights: ColumnLike | None = None,
    scale: DensityScale = "intensity",
    leave_one_out: bool = False,
    within: PolygonsLike | None = None,
    edge: EdgeCorrection = "uniform",
    kernel: KernelName = "gaussian",
    adaptive: bool = False,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> FloatArray:
    """Estimate the kernel density of `points` at each row of `targets`.

    Args:
        points: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat).
        targets: The query points; by default, `points`. A layer may be in any CRS. An array is
            assumed to be in the CRS of `points`.
        bandwidth: The kernel's standard deviation σ: a distance such as `"200 m"`, a selector
            (`"auto"`, `"cv"` or `"scott"`), or a column name or array with one σ per row.
        weights: A column name, or one non-negative weight per row.
        scale: `"intensity"` (points or weight per km²), `"probability"` (per km²) or
            `"influence"` (the unnormalized sum Σ w·K(d/σ), with K(0) = 1).
        leave_one_out: Exclude each point from its own density. Requires `targets=None`.
        within: The study area, as polygons or their path. Points outside it are left out.
        edge: With `within`, divide by the kernel's mass inside it at the target (`"uniform"`), at
            each point (`"diggle"`), or not at all (`"none"`).
        kernel: `"gaussian"`, `"quartic"` (radius √8 σ) or `"epanechnikov"` (radius √6 σ).
        adaptive: Scale σ at each point by Abramson's rule: narrower where points are dense.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of `points`, if they have none.

    Returns:
        One density per row of `targets`, and NaN for a missing row or one outside `within`.

    Raises:
        InputError: An argument is invalid, or `scale="probability"` and the total weight is 0.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> gd.density_at([[0, 0], [2, 0]], [[1, 0], [0, 0]], 1, scale="influence").round(3)
        array([1.213, 1.135])
    """
    if isinstance(targets, Real | str) and _BANDWIDTH_PATTERN.fullmatch(str(targets)):
        raise InputError(
            t"The second argument, {Parameter('targets', targets)}, must be the query points. "
            t"Did you mean {Parameter('bandwidth', targets)}?"
        )
    if leave_one_out and targets is not None:
        raise InputError(
            t"{Parameter('leave_one_out')} and {Parameter('targets')} are mutually exclusive; "
            t"omit one."
        )
    sources = resolve_points(points, metric=metric, crs=crs, weights=weights)
    queries = None if targets is None else resolve_points_in_metric(targets, sources.metric)
    smoother = Smoother.from_arguments(sources.metric, kernel, scale, within, edge)
    sources, row_bandwidths = resolve_row_bandwidths(sources, bandwidth, adaptive)
    if smoother.window is not None:
        sources = smoother.window.select_inside(sources)
        if queries is not None:
            queries = queries.select_points(smoother.window.contains_points(queries.xy))
    queries = sources if queries is None else queries
    bandwidths: Bandwidths
    if row_bandwidths is not None:
        bandwidths = sources.from_rows(row_bandwidths)
    else:
        bandwidths = resolve_bandwidth(sources, cast(BandwidthLike, bandwidth))
        if adaptive:
            bandwidths = compute_adaptive_bandwidths(sources, bandwidths, smoother.window)
    densities = smoother.evaluate_at(sources, queries.xy, bandwidths, leave_one_out)
    if leave_one_out and scale == "probability":
        point_weights = np.ones(len(sources)) if sources.weights is None else sources.weights
        if np.count_nonzero(point_weights) < 2:
            raise InputError(
                t"With {Parameter('leave_one_out')}, no weight remains to normalize "
                t"{Parameter('scale', scale)}. Use {Parameter('scale', 'intensity')}, or at "
                t"least 2 points with a weight above 0."
            )
        single_group = np.zeros(len(point_weights), np.intp)
        densities *= sources.total_weight / sum_other_weights(point_weights, single_group)
    return queries.to_rows(densities, np.nan)
