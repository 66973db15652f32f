"""One bandwidth per point: the user's values, or Abramson's adaptive rule."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from geodense.density.bandwidth import is_selector
from geodense.density.smoother import Smoother
from geodense.errors import InputError, Parameter, Row
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, get_column_values
from geodense.io import Layer
from geodense.typing import FloatArray
lazy from geodense.density.window import Window

#: An adaptive bandwidth is at most this multiple of the global one.
MAX_ADAPTIVE_FACTOR = 5.0


def is_per_point(layer: Layer, bandwidth: Any) -> bool:
    """Return whether `bandwidth` is an array or the name of a column. A selector has precedence."""
    if isinstance(bandwidth, str):
        return not is_selector(bandwidth) and bandwidth in layer.column_names
    return pd.api.types.is_list_like(bandwidth)


def resolve_row_bandwidths(
    points: LayerPoints, bandwidth: Any, adaptive: bool
) -> tuple[LayerPoints, FloatArray | None]:
    """Return the points that have a bandwidth, and σ per input row; None if there is only one σ."""
    if not is_per_point(points.layer, bandwidth):
        return points, None
    if adaptive:
        raise InputError(
            t"{Parameter('adaptive')} computes a bandwidth per point, so {Parameter('bandwidth')} "
            t"must be one distance or a selector."
        )
    column, metric = get_column_values(points.layer, bandwidth, "bandwidth"), points.metric
    if column.dtype.kind in "iuf":
        sigmas = column.to_numpy(np.float64, na_value=np.nan)
        is_invalid = (sigmas <= 0) | np.isinf(sigmas)
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise InputError(
                t"{Row(row)} has the bandwidth {sigmas[row]:g}; each {Parameter('bandwidth')} "
                t"must be a finite number above 0."
            )
        if column.notna().any():  # reject numbers whose unit is ambiguous
            metric.parse_distance(float(np.nanmax(sigmas)), "bandwidth")
    else:
        codes, distances = pd.factorize(column)
        parsed = [metric.parse_distance(distance, "bandwidth") for distance in distances]
        sigmas = np.array([*parsed, np.nan])[codes]
    return points.select_points(~np.isnan(points.from_rows(sigmas))), sigmas


def compute_adaptive_bandwidths(
    points: PointSet, sigma: float, window: Window | None
) -> FloatArray:
    """Return σ·√(g / pᵢ), where p is the Gaussian pilot density and g is its geometric mean.

    Abramson (1982), Annals of Statistics 10, 1217–1223. The pilot has uniform edge correction.
    """
    if not points.total_weight:
        return np.full(len(points), float(sigma))
    weights = None if points.weights is None else points.weights / points.weights.max()
    pilot_smoother = Smoother(scale="influence", window=window)
    pilot = pilot_smoother.evaluate_at(replace(points, weights=weights), points.xy, sigma)
    log_pilot = np.log(np.maximum(pilot, np.finfo(float).tiny))
    factors = np.exp((np.average(log_pilot, weights=weights) - log_pilot) / 2)
    return float(sigma) * np.minimum(factors, MAX_ADAPTIVE_FACTOR)
