"""The steps of `kde` after validation: select σ and the grid, and estimate one raster per group.

Partitioned data can use the same steps: the grid depends only on each partition's extent points,
the scale factor only on the total weight, and `compute_influence_grid` is additive.
"""

import contextlib
import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from geodense.density.bandwidth import is_selector
from geodense.density.grid_selection import (
    get_bandwidth_limits,
    resolve_grid,
    resolve_raster_bandwidth,
)
from geodense.density.influence import Bandwidths
from geodense.density.scales import get_scale_unit
from geodense.density.smoother import Smoother
from geodense.density.trim import is_trim, report_trimmed_weight
from geodense.density.variable_bandwidth import compute_adaptive_bandwidths, resolve_row_bandwidths
from geodense.errors import InputError, Parameter, emit_warning
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints
from geodense.inputs.segments import Segments
from geodense.raster.grid import MAX_PIXELS, RasterGrid, warn_if_empty
from geodense.raster.raster import Raster
from geodense.typing import (
    BandwidthLike,
    BoundsLike,
    ColumnLike,
    DistanceLike,
    IntArray,
    RasterLike,
)
lazy from geodense.density.segment_sampling import (
    clip_segments,
    compute_segment_extent_points,
    draw_systematic_sample,
    get_endpoints,
    iterate_nodes,
)


class GridOptions(NamedTuple):
    """These arguments of `kde`, not yet validated."""

    resolution: DistanceLike | None
    bounds: BoundsLike | Literal["trim"] | None
    like: RasterLike | None


def estimate_point_rasters(
    points: LayerPoints,
    bandwidth: BandwidthLike | ColumnLike | None,
    adaptive: bool,
    smoother: Smoother,
    options: GridOptions,
) -> dict[Hashable, Raster]:
    """Return the density of each group of `points`. Without groups, the only key is None."""
    metric, window = points.metric, smoother.window
    points, row_bandwidths = resolve_row_bandwidths(points, bandwidth, adaptive)
    tags: dict[str, object] = {"missing": points.n_missing}
    if window is not None:
        valid_count, points = len(points), window.select_inside(points)
        tags["outside"] = valid_count - len(points)
    groups: dict[Hashable, PointSet] = {None: points}
    if points.groups is not None:
        groups = {
            name: _take_points(points, indices)
            for name, indices in _index_groups(points.groups, points.group_names).items()
        }
    sigma, bandwidths = None, list[Bandwidths]()
    if row_bandwidths is not None:
        bandwidths += (group.from_rows(row_bandwidths) for group in groups.values())
        if not len(points):
            raise InputError(t"No valid point has a {Parameter('bandwidth')}; give one distance.")
    else:
        sigma, is_selected = resolve_raster_bandwidth(points, cast(Any, bandwidth), options.like)
        if adaptive and len(points):
            tags["adaptive"], limits = True, get_bandwidth_limits(metric)
            for group in groups.values():
                bandwidths.append(compute_adaptive_bandwidths(group, sigma, window).clip(*limits))
    if bandwidths:
        grid, _ = _resolve_stack_grid(points, np.hstack(bandwidths), smoother, options, len(groups))
    else:
        assert sigma is not None
        grid, sigma = _resolve_stack_grid(
            points, sigma, smoother, options, len(groups), is_selected
        )
        bandwidths = [sigma] * len(groups)
    tags["points"] = len(points)
    if is_trim(options.bounds):
        tags["trimmed_weight"] = report_trimmed_weight(points, grid)

    unit = get_scale_unit(smoother.scale, metric, points.weights is not None)
    rasters = {}
    for (name, group), group_bandwidths in zip(groups.items(), bandwidths, strict=True):
        values = smoother.evaluate_on_grid(group, grid, group_bandwidths)
        rms_sigma = _compute_rms_bandwidth(group, group_bandwidths)
        total_mass = smoother.compute_total_mass(metric, rms_sigma, group.total_weight)
        rasters[name] = create_density_raster(
            values, grid, metric, sigma, smoother, unit, total_mass, tags
        )
    _warn_if_all_empty(rasters, points, options)
    return rasters


def estimate_segment_rasters(
    segments: Segments,
    bandwidth: BandwidthLike | None,
    smoother: Smoother,
    options: GridOptions,
    tags: dict[str, Any],
) -> dict[Hashable, Raster]:
    """Return the density of each group of `segments`. Without groups, the only key is None."""
    metric, window = segments.metric, smoother.window
    warn_about_gaps(tags)
    sample = PointSet.from_coordinates(np.empty((0, 2)), metric)
    if bandwidth is None or is_selector(bandwidth):
        sample = draw_systematic_sample(segments, window, tags.get("duration_h"))
    sigma, is_selected = resolve_raster_bandwidth(sample, bandwidth, options.like)
    if window is not None:
        total_weight, segments = segments.total_weight, clip_segments(segments, window, sigma)
        tags = tags | {"outside": _report_outside_weight(segments, total_weight)}
    if is_trim(options.bounds):
        outline = get_endpoints(segments)
    else:
        outline = compute_segment_extent_points(segments, sigma)
    groups: dict[Hashable, Segments] = {None: segments}
    if segments.groups is not None:
        group_indices = _index_groups(segments.groups, segments.group_names)
        groups = {name: segments.select_subset(indices) for name, indices in group_indices.items()}
    grid, sigma = _resolve_stack_grid(outline, sigma, smoother, options, len(groups), is_selected)
    if is_trim(options.bounds):
        tags = tags | {"trimmed_weight": report_trimmed_weight(outline, grid)}

    unit = get_scale_unit(smoother.scale, metric, quantity=segments.quantity)
    rasters = {}
    for name, group in groups.items():
        # Each batch costs a pass over the pixels, so a large raster takes large batches.
        batches = iterate_nodes(group, sigma, smoother.kernel, math.prod(grid.shape) // 4)
        factor = smoother.compute_factor(metric, sigma, group.total_weight)
        values = smoother.evaluate_batches_on_grid(batches, grid, sigma, factor)
        total_mass = smoother.compute_total_mass(metric, sigma, group.total_weight)
        rasters[name] = create_density_raster(
            values, grid, metric, sigma, smoother, unit, total_mass, tags
        )
    _warn_if_all_empty(rasters, outline, options)
    return rasters


def warn_about_gaps(tags: Mapping[str, Any]) -> None:
    """Warn if the `tags` of tracks report intervals that were left out."""
    if gap_hours := tags.get("gap_h"):
        emit_warning(
            t"Intervals over the {Parameter('max_gap')} of {tags['max_gap_h']:g} h were left out: "
            t"{gap_hours:,.1f} of {gap_hours + tags['duration_h']:,.1f} hours."
        )


def create_density_raster(
    values: NDArray[Any],
    grid: RasterGrid,
    metric: Metric,
    sigma: float | None,
    smoother: Smoother,
    unit: str,
    total_mass: float,
    tags: Mapping[str, object],
) -> Raster:
    """Wrap `values` in a `Raster` whose tags record the settings of `smoother`."""
    window = smoother.window
    settings = {"scale": smoother.scale, "kernel": smoother.kernel.value}
    if window is not None:
        settings["edge"] = smoother.edge
    # Clipping and edge correction change the integral, which is known only if all of it is mapped.
    is_complete = window is not None and window.is_covered_by(grid)
    all_tags = {**settings, **tags}
    return Raster(
        values, grid, metric, unit, sigma, all_tags, total_mass=None if is_complete else total_mass
    )


def _compute_rms_bandwidth(points: PointSet, bandwidths: Bandwidths) -> float:
    if not isinstance(bandwidths, np.ndarray):
        return float(bandwidths)
    weights = points.weights if points.total_weight else None
    return math.sqrt(np.average(np.square(bandwidths), weights=weights))


def _index_groups(codes: IntArray, names: pd.Index | None) -> dict[Hashable, IntArray]:
    """Return the indices of each non-empty group, sorted by name if the names can be compared."""
    assert names is not None
    if not len(codes):
        raise InputError(t"No valid row has a group in {Parameter('by')}; check that column.")
    counts = np.bincount(codes, minlength=len(names))
    order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
    members, keys = np.split(order, counts.cumsum()[:-1]), names.tolist()
    key_order = np.arange(len(names))
    with contextlib.suppress(TypeError):
        key_order = names.argsort()
    return {keys[code]: members[code] for code in key_order if counts[code]}


def _take_points(points: PointSet, indices: IntArray) -> PointSet:
    weights = None if points.weights is None else points.weights[indices]
    rows = indices if points.rows is None else points.rows[indices]
    group = PointSet.from_coordinates(points.xy.take(indices, axis=0), points.metric)
    return replace(group, row_count=points.row_count, rows=rows, weights=weights)


def _resolve_stack_grid(
    points: PointSet,
    bandwidths: Bandwidths,
    smoother: Smoother,
    options: GridOptions,
    group_count: int,
    may_widen: bool = False,
) -> tuple[RasterGrid, float]:
    grid, sigma = resolve_grid(
        points,
        bandwidths,
        **options._asdict(),
        window=smoother.window,
        kernel=smoother.kernel,
        may_widen=may_widen,
    )
    if group_count * math.prod(grid.shape) > MAX_PIXELS:
        raise InputError(
            t"{Parameter('by')} has {group_count:,} groups of {grid.shape[1]:,} × "
            t"{grid.shape[0]:,} pixels, and the limit is {MAX_PIXELS:,} in all. Give fewer groups, "
            t"a coarser {Parameter('resolution')} or smaller {Parameter('bounds')}."
        )
    return grid, sigma


def _report_outside_weight(inside: Segments, total_weight: float) -> float:
    """Return the weight that clipping removed, and warn if it is not 0."""
    if not len(inside):
        raise InputError(
            t"No segment is inside {Parameter('within')}. Check the CRS of both layers."
        )
    outside_weight = total_weight - inside.total_weight
    if outside_weight <= 1e-9 * total_weight:
        return 0.0
    emit_warning(
        t"{100 * outside_weight / total_weight:.3g}% of the total of {total_weight:,.6g} "
        t"({inside.quantity}) is outside {Parameter('within')}, and was left out."
    )
    return outside_weight


def _warn_if_all_empty(
    rasters: dict[Hashable, Raster], points: PointSet, options: GridOptions
) -> None:
    if options.bounds is None and options.like is None:
        return
    *others, last = rasters.values()
    if not any(raster.values.any() for raster in others):
        warn_if_empty(last.values, points)
