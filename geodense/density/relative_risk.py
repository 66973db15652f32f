"""Relative risk: the ratio of the densities of cases and controls (Kelsall and Diggle, 1995)."""

import math
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.density.bandwidth import is_selector
from geodense.density.case_control import (
    pool_locations,
    resolve_common_bandwidth,
    resolve_controls,
    select_sample,
)
from geodense.density.grid_selection import resolve_grid
from geodense.density.influence import compute_influence_at, compute_influence_grid
from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.metrics import reproject_coordinates
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import resolve_points
from geodense.raster.grid import RasterGrid
from geodense.raster.raster import Raster
from geodense.raster.value_kind import ValueKind
from geodense.typing import (
    BandwidthLike,
    BoolArray,
    BoundsLike,
    ColumnLike,
    CRSLike,
    DistanceLike,
    FloatArray,
    MetricName,
    PointsLike,
    PolygonsLike,
    RasterLike,
)
lazy from geodense.density.window import resolve_window

#: The influence of one control at a distance of 1.7σ. Farther out, the ratio is that of two
#: Gaussian tails, and grows exponentially.
DEFAULT_MIN_CONTROLS = 0.25
#: A ratio whose logarithm has at most this variance is drawn without fading.
_STABLE_VARIANCE = 0.2
#: A grid's error is relative to its maximum, so values below this fraction of it are recomputed.
_TAIL_FRACTION = 1e-3


def estimate_relative_risk(
    cases: PointsLike,
    controls: PointsLike,
    bandwidth: BandwidthLike = "auto",
    *,
    within: PolygonsLike | None = None,
    weights: ColumnLike | None = None,
    control_weights: ColumnLike | None = None,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | Literal["trim"] | None = None,
    like: RasterLike | None = None,
    min_controls: float = DEFAULT_MIN_CONTROLS,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Raster:
    """Map the ratio of the probability densities of `cases` and `controls`, so that 1 is average.

    Both densities use one Gaussian kernel, so edge correction cancels.

    Args:
        cases: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat).
        controls: A sample of the population at risk or, with `control_weights`, its centroids. A
            layer may be in any CRS. An array is in the CRS of `cases`.
        bandwidth: The Gaussian's σ: a distance, or `"auto"`, `"cv"` or `"scott"`. A selector uses
            the locations of both samples, and the size of the smaller one.
        within: The study area. Pixels outside are NaN, and points outside are left out.
        weights: A column name of `cases`, or one non-negative weight per row.
        control_weights: The same for `controls`, such as the population of each row.
        resolution: The pixel height, at most σ.
        bounds: West, south, east, north in the CRS of `cases`, or `"trim"` to exclude outliers.
        like: A `Raster` or GeoTIFF whose grid is used. It excludes `resolution` and `bounds`.
        min_controls: The minimum number of nearby controls that supports a ratio. Each counts as
            exp(−d²/2σ²), whatever its weight. The default is one control at 1.7σ.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of `cases`, if they have none.

    Returns:
        The relative risk. It is never infinite. It is NaN where there are fewer than
        `min_controls` controls.

    Raises:
        InputError: An argument is invalid, or either sample has no point in the study area.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> cases, controls = [[0, 0], [0, 0], [0, 0], [9, 0]], [[0, 0], [9, 0]]
        >>> gd.estimate_relative_risk(cases, controls, 1).sample(controls).round(2).tolist()
        [1.5, 0.5]
    """
    if not isinstance(min_controls, Real) or not 0 < min_controls < math.inf:
        raise InputError(t"{Parameter('min_controls', min_controls)} must be a number above 0.")
    all_cases = resolve_points(cases, metric=metric, crs=crs, weights=weights)
    all_controls = resolve_controls(controls, all_cases.metric, control_weights)
    window = None if within is None else resolve_window(within, all_cases.metric)
    case_points = select_sample(all_cases, window, "cases")
    control_points = select_sample(all_controls, window, "controls")
    grid, sigma = resolve_grid(
        pool_locations(case_points, control_points),
        resolve_common_bandwidth(case_points, control_points, bandwidth),
        resolution=resolution,
        bounds=bounds,
        like=like,
        window=window,
        kernel=Kernel.GAUSSIAN,
        may_widen=is_selector(bandwidth),
    )
    case_influence = compute_influence_grid(case_points, grid, sigma)
    control_influence = control_counts = compute_influence_grid(control_points, grid, sigma)
    if control_points.weights is not None:
        control_counts = compute_influence_grid(pool_locations(control_points), grid, sigma)
    is_supported = control_counts >= min_controls
    if window is not None:
        is_supported &= window.compute_mask(grid)
    if not is_supported.any():
        emit_warning(
            t"No pixel has enough controls nearby, so all values are NaN. Check the CRS and the "
            t"extent, or give a larger {Parameter('bandwidth')} or a smaller "
            t"{Parameter('min_controls')}."
        )
    numerators = _compute_probabilities(case_points, case_influence, is_supported, grid, sigma)
    denominators = _compute_probabilities(
        control_points, control_influence, is_supported, grid, sigma
    )
    values = np.full(grid.shape, np.nan)
    values[is_supported] = numerators / np.where(denominators > 0, denominators, np.nan)
    # The variance of log(ratio) is about (1 / cases + 1 / controls) / 2, in kernel-weighted counts.
    # Where there are fewer cases than expected, the expected count decides.
    case_counts = len(case_points) * np.maximum(numerators, denominators)
    variances = 0.5 / np.maximum(case_counts, 1e-30)
    if control_points.weights is None:  # a weighted population is a census, not a sample
        variances += 0.5 / control_counts[is_supported]
    support = np.full(grid.shape, np.nan, np.float32)
    support[is_supported] = np.minimum(_STABLE_VARIANCE / variances, 1) ** 2
    tags = {
        "points": len(case_points),
        "controls": len(control_points),
        "missing": all_cases.n_missing,
    }
    return Raster(
        values,
        grid,
        all_cases.metric,
        "relative risk",
        sigma,
        tags,
        ValueKind.RATIO,
        support=support,
    )


def _compute_probabilities(
    points: PointSet, influence: NDArray[Any], mask: BoolArray, grid: RasterGrid, sigma: float
) -> FloatArray:
    """Return `influence` per unit of weight at the pixels in `mask`, accurate in the tails too."""
    is_tail = mask & (influence < _TAIL_FRACTION * max(influence.max(), points.max_weight or 1))
    rows, columns = np.nonzero(is_tail)
    centers = np.column_stack([grid.x_centers[columns], grid.y_centers[rows]])
    xy = reproject_coordinates(centers, grid.crs, points.metric.working_crs)
    values = influence[mask].astype(float)
    values[is_tail[mask]] = compute_influence_at(points, xy, sigma)
    return values / points.total_weight
