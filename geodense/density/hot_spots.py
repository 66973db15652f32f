"""Significant hot spots, by a Monte Carlo test on the maximum of a scan statistic."""

import math
from dataclasses import replace
from numbers import Real

import numpy as np
import shapely

from geodense._numba.parallel import threads
from geodense.density import null_models
from geodense.density.case_control import (
    pool_locations,
    resolve_common_bandwidth,
    resolve_controls,
    select_sample,
)
from geodense.density.grid_selection import get_bandwidth_limits, resolve_raster_bandwidth
from geodense.density.hot_spot_regions import measure_regions, trace_significant_regions
from geodense.density.hot_spot_result import HotSpots
from geodense.density.scan_statistic import create_scan_statistic, simulate_max_scores
from geodense.errors import InputError, Parameter, Row
from geodense.geometry.antimeridian import split_at_antimeridian
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, resolve_points
from geodense.raster.extent import compute_extent, compute_extent_points
from geodense.raster.grid import RasterGrid, compute_ground_size, create_grid_from_bounds
from geodense.raster.raster import Raster
from geodense.raster.value_kind import ValueKind
from geodense.typing import (
    BandwidthLike,
    Bounds,
    ColumnLike,
    CRSLike,
    FloatArray,
    MetricName,
    PointsLike,
    PolygonsLike,
)
from geodense.units import validate_integer
lazy from geodense.density.window import Window, resolve_window

MAX_CELLS = 2**24
MAX_SIMULATIONS = 1_000_000
#: Cells are σ/2 wide, or down to σ/3 while there are at most this many per side.
_SMALL_GRID_SIDE = 128
#: Outlines are traced on a finer grid, with up to this many pixels.
_OUTLINE_PIXELS = 500_000
#: Without a window, the grid extends this far around the points.
_MARGIN_SIGMAS = 3.5


def find_hot_spots(
    points: PointsLike,
    bandwidth: BandwidthLike = "auto",
    *,
    within: PolygonsLike | None = None,
    controls: PointsLike | None = None,
    weights: ColumnLike | None = None,
    control_weights: ColumnLike | None = None,
    simulations: int = 999,
    alpha: float = 0.05,
    seed: int = 0,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> HotSpots:
    """Find the regions where `points` are denser than chance allows.

    Each pixel's score is compared with the highest score anywhere on each simulated map, so
    `alpha` is the probability of any region at all if the null hypothesis holds.

    Args:
        points: A point layer, a table, a path, or an (n, 2) array of x, y (lon, lat).
        bandwidth: The Gaussian's σ, which is the scale of the hot spots: a distance, or `"auto"`,
            `"cv"` or `"scott"`.
        within: The study area. Without `controls`, the null hypothesis is that the points are
            uniform in it, and the default is their slightly enlarged convex hull.
        controls: A sample of the population at risk. The null hypothesis is then that the points
            are a random subset of the locations of both.
        weights: A column name, or one non-negative weight per row, which stays with its point in
            each simulation. With `control_weights`, it is instead a whole number of cases.
        control_weights: The population of each row of `controls`. The null hypothesis is then
            that the control nearest to a case is drawn in proportion to its weight.
        simulations: The number of simulated maps. The least p-value is 1 / (`simulations` + 1).
        alpha: The significance level.
        seed: The seed of the simulations. The result does not depend on the number of threads.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of `points`, if they have none.

    Returns:
        A GeoDataFrame in the CRS of `points`, with one row per region, most significant first.
        Its columns are `p_value`, `size` (the number of points), `weight` (if weighted),
        `expected` (the size or weight under the null hypothesis) and `area_km2` (`area` for plain
        x, y).

    Raises:
        InputError: An argument is invalid, `simulations` is too small for `alpha`, or the study
            area needs more than 2²⁴ cells of σ/2.
        FileError: A file cannot be read.

    Examples:
        >>> import numpy as np
        >>> import shapely
        >>> import geodense as gd
        >>> rng = np.random.default_rng(0)
        >>> xy = np.vstack([rng.uniform(0, 10, (200, 2)), rng.normal(3, 0.3, (40, 2))])
        >>> hot_spots = gd.find_hot_spots(xy, 0.5, within=shapely.box(0, 0, 10, 10), simulations=99)
        >>> hot_spots["p_value"].tolist(), hot_spots.contains(shapely.Point(3, 3)).tolist()
        ([0.01], [True])
    """
    simulations = _validate_test(simulations, alpha)
    seed = validate_integer(seed, "seed", 0)
    if controls is None and control_weights is not None:
        raise InputError(t"{Parameter('control_weights')} needs {Parameter('controls')}.")
    all_points = resolve_points(points, metric=metric, crs=crs, weights=weights)
    point_metric = all_points.metric
    window = None if within is None else resolve_window(within, point_metric)
    cases, control_points = select_sample(all_points, window, "points"), None
    if controls is None:
        window = window or _estimate_window(cases)
        sigma = resolve_raster_bandwidth(cases, bandwidth, None)[0]
    else:
        control_points = resolve_controls(controls, point_metric, control_weights)
        control_points = select_sample(control_points, window, "controls")
        sigma = resolve_common_bandwidth(cases, control_points, bandwidth)
    if window is None:
        extent_points = compute_extent_points(pool_locations(cases, control_points or cases))
        extent = compute_extent(extent_points, point_metric, _MARGIN_SIGMAS * sigma)
    else:
        extent = compute_extent(window.extent_points, point_metric)
    grid = _create_test_grid(extent, point_metric, sigma)
    null_name, null, scaled_cases = _create_null(cases, control_points, window, grid)

    cells, cell_weights = null_models.sum_by_cell(scaled_cases, grid)
    observed = null.create_points(null_models.compute_cell_centers(grid, cells), cell_weights)
    fine_grid = _refine_grid(grid)
    with threads(1):  # The order of summation must not depend on the number of threads.
        mask = None if window is None else window.compute_mask(grid)
        statistic = create_scan_statistic(null, grid, sigma, mask)
        scores = statistic.compute_scores(statistic.smooth_points(observed))
        fine_statistic = create_scan_statistic(null, fine_grid, sigma, None)
        influence = fine_statistic.smooth_points(observed)
    max_scores = simulate_max_scores(null, statistic, simulations, seed)
    regions, p_values, global_p_value = trace_significant_regions(
        Raster(scores, grid, point_metric, ""),
        Raster(fine_statistic.compute_scores(influence), fine_grid, point_metric, ""),
        max_scores,
        alpha,
    )
    table = measure_regions(regions, p_values, cases, control_points, window)

    is_valid = fine_statistic.precision > 0
    if window is not None:
        is_valid &= window.compute_mask(fine_grid)
    ratios = influence.clip(0) / np.where(is_valid, fine_statistic.expected, np.nan)
    unit = "observed / expected"
    summary = {
        "hot_spots": len(table),
        "p_value": global_p_value,
        "null": null_name,
        "window": "within" if within is not None else window and "convex hull",
        "points": len(cases),
        "controls": control_points and len(control_points),
        "missing": all_points.n_missing,
        "metric": point_metric.name,
        "bandwidth": sigma,
        "simulations": simulations,
        "alpha": float(alpha),
        "seed": seed,
    }
    raster = Raster(ratios, fine_grid, point_metric, unit, sigma, value_kind=ValueKind.RATIO)
    return HotSpots._from_table(table, raster, summary)


def _validate_test(simulations: int, alpha: float) -> int:
    """Return `simulations` as an int, if there are enough for a p-value of `alpha`."""
    count = validate_integer(simulations, "simulations")
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise InputError(t"{Parameter('alpha', alpha)} must be between 0 and 1, such as 0.05.")
    if count > MAX_SIMULATIONS:
        raise InputError(t"{Parameter('simulations', count)} exceeds {MAX_SIMULATIONS:,}.")
    if 1 / (count + 1) > alpha:
        raise InputError(
            t"With {Parameter('simulations', count)}, no p-value can reach "
            t"{Parameter('alpha', alpha)}; use at least {math.ceil(1 / alpha) - 1:,} simulations."
        )
    return count


def _create_null(
    cases: LayerPoints, controls: PointSet | None, window: Window | None, grid: RasterGrid
) -> tuple[str, null_models.NullModel, PointSet]:
    """Return the name of the null model, the model, and `cases` with weights on its scale."""
    if controls is not None and controls.weights is not None:
        if cases.weights is not None:
            _validate_case_counts(cases.weights, cases)
        null = null_models.create_population_null(cases, controls, grid)
        return "population", null, null_models.snap_to_nearest(cases, controls)
    if cases.weights is not None:
        cases = replace(cases, weights=cases.weights / cases.weights.max())
    if controls is not None:
        return "random labeling", null_models.create_labeling_null(cases, controls, grid), cases
    assert window is not None
    return "uniform", null_models.create_uniform_null(cases, window, grid), cases


def _validate_case_counts(counts: FloatArray, cases: PointSet) -> None:
    if len(invalid := np.flatnonzero((counts % 1 != 0) | (counts > 1e12))):
        raise InputError(
            t"{Row(cases.row_indices[invalid[0]])} has a weight of {counts[invalid[0]]:g}. With "
            t"{Parameter('control_weights')}, {Parameter('weights')} must be whole numbers of "
            t"cases, up to 1e12."
        )


def _estimate_window(points: PointSet) -> Window:
    """Return the convex hull, enlarged by the rule of Ripley and Rasson (1977)."""
    xy, is_spherical = points.xy, isinstance(points.metric, Sphere)
    if is_spherical:
        west, _, east, _ = compute_extent(compute_extent_points(points), points.metric)
        left = (west + east) / 2 - 180
        xy = np.column_stack([left + (xy[:, 0] - left) % 360, xy[:, 1]])
    hull = shapely.linestrings(np.vstack([xy, xy[:1]])).convex_hull
    vertex_count = shapely.get_num_coordinates(hull) - 1
    if not hull.area or vertex_count >= len(xy):
        raise InputError(
            t"A study area cannot be estimated from these {len(xy):,} points; give "
            t"{Parameter('within')}."
        )
    factor, center = (1 - vertex_count / len(xy)) ** -0.5, shapely.get_coordinates(hull.centroid)
    hull = shapely.transform(hull, lambda vertices: center + factor * (vertices - center))
    if is_spherical:
        hull = split_at_antimeridian(hull & shapely.box(left, -90, left + 360, 90))
    return Window(shapely.orient_polygons(hull), points.metric)


def _create_test_grid(extent: Bounds, metric: Metric, sigma: float) -> RasterGrid:
    min_sigma, max_sigma = get_bandwidth_limits(metric)
    if not min_sigma <= sigma <= max_sigma:
        raise InputError(
            t"A {Parameter('bandwidth')} of {sigma} is outside the limits, "
            t"{metric.attach_unit(min_sigma)} to {metric.attach_unit(max_sigma)}."
        )
    width, height = compute_ground_size(extent, metric)
    side = max(width, height)
    # A window much smaller than σ must still contain pixel centers.
    cell_size = min(np.clip(side / _SMALL_GRID_SIDE, sigma / 3, sigma / 2), min(width, height) / 8)
    if isinstance(metric, Sphere):  # Cells are square at the middle latitude.
        _, south, _, north = extent
        cosines = np.cos(np.radians([(south + north) / 2, max(south, -north, 0)]))
        cell_size *= min(1, 1.5 * cosines[0] / cosines[1])
    if (width / cell_size + 1) * (height / cell_size + 1) > MAX_CELLS:
        raise InputError(
            t"The study area is {metric.attach_unit(width)} by {metric.attach_unit(height)}, which "
            t"needs more than {MAX_CELLS:,} cells at a bandwidth of {sigma}. Give a larger "
            t"{Parameter('bandwidth')}, or a smaller {Parameter('within')}."
        )
    return create_grid_from_bounds(extent, metric, float(cell_size), snap=False)


def _refine_grid(grid: RasterGrid) -> RasterGrid:
    """Subdivide the cells by an odd factor, so that their centers remain pixel centers."""
    max_factor = math.sqrt(_OUTLINE_PIXELS / math.prod(grid.shape))
    factor = max(2 * int((max_factor - 1) / 2) + 1, 1)
    width, height = grid.pixel_width / factor, grid.pixel_height / factor
    shape = grid.shape[0] * factor, grid.shape[1] * factor
    return replace(grid, pixel_width=width, pixel_height=height, shape=shape)
