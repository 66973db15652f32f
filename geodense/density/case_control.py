"""The inputs, bandwidth and support that relative risk and hot spots have in common."""

from dataclasses import replace

import numpy as np

from geodense.density.bandwidth import is_selector
from geodense.density.grid_selection import get_bandwidth_limits, resolve_raster_bandwidth
from geodense.errors import InputError, Parameter
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, attach_attributes, resolve_points_in_metric
from geodense.typing import BandwidthLike, ColumnLike, PointsLike
lazy from geodense.density.window import Window


def resolve_controls(
    controls: PointsLike, metric: Metric, control_weights: ColumnLike | None
) -> LayerPoints:
    """Validate `controls` for the cases' `metric`."""
    points = resolve_points_in_metric(controls, metric)
    try:
        return attach_attributes(points, weights=control_weights)
    except InputError as error:
        parts = tuple(
            replace(part, name="control_weights")
            if isinstance(part, Parameter) and part.name == "weights"
            else part
            for part in error.message.parts
        )
        raise InputError(replace(error.message, parts=parts)) from None


def select_sample(points: LayerPoints, window: Window | None, noun: str) -> LayerPoints:
    """Return the `points`, which are `noun`, that have a positive weight and are in `window`."""
    if points.weights is not None:
        points = points.select_points(points.weights > 0)
    if not len(points):
        raise InputError(t"There are no {noun} with a location and a weight above 0; give some.")
    return points if window is None else window.select_inside(points, noun)


def pool_locations(*samples: PointSet) -> PointSet:
    """Return the locations of all `samples`, without weights."""
    xy = np.concatenate([sample.xy for sample in samples])
    return PointSet.from_coordinates(xy, samples[0].metric)


def resolve_common_bandwidth(
    cases: PointSet, controls: PointSet, bandwidth: BandwidthLike
) -> float:
    """Return one σ for both samples. A selector ignores which of the locations are cases."""
    pooled = pool_locations(cases, controls)
    sigma = resolve_raster_bandwidth(pooled, bandwidth, None)[0]
    if not is_selector(bandwidth):
        return sigma
    # The smaller sample limits the precision of a ratio, and σ ∝ n^(−1/6).
    sigma *= (len(pooled) / min(len(cases), len(controls))) ** (1 / 6)
    if controls.weights is not None:  # σ must bridge the gaps between a population's centroids.
        sigma = max(sigma, resolve_raster_bandwidth(controls, bandwidth, None)[0])
    return cases.metric.attach_unit(min(sigma, get_bandwidth_limits(cases.metric)[1]))
