"""Strike counts and return periods at locations."""

import math
from collections.abc import Collection
from numbers import Real

import geopandas
import numpy as np
import pandas as pd
lazy from scipy.special import gammaincinv

from geodense.errors import InputError, Parameter
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonsLike
from geodense.hurricane.strike_model import (
    Locations,
    SphericalMetricName,
    StrikeModel,
    resolve_places,
    resolve_strike_model,
    warn_about_missing_locations,
    warn_if_record_is_short,
)
from geodense.io import Layer
from geodense.typing import CRSLike, DistanceLike, FloatArray, PointsLike, SpeedLike

#: The probability in each tail of the 95% confidence interval.
_TAIL_PROBABILITY = 0.025


def risk(
    tracks: TracksLike | StrikeModel,
    places: PointsLike,
    *,
    radius: DistanceLike = "50 nmi",
    min_wind: SpeedLike = 64,
    seasons: SeasonsLike | None = None,
    exclude_status: Collection[str] | None = ("EX",),
    bandwidth: DistanceLike = "auto",
    horizon: float = 30,
    metric: SphericalMetricName = "auto",
    crs: CRSLike | None = None,
) -> geopandas.GeoDataFrame:
    """Compute the historical strike frequency at each location. It is not a forecast.

    A storm strikes a location when its track passes within `radius` with a wind of at least
    `min_wind`.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        places: The locations: a layer of points, lines or polygons, its path, a table with
            coordinate columns, or an (n, 2) array of longitude and latitude.
        radius: The maximum distance from a storm's center to the nearest point of a location, up
            to 1,000 km. With 0, the center must cross the line or polygon.
        min_wind: The minimum wind, in knots or as a string with a unit, such as "111 mph".
        seasons: The first and last season, inclusive, or a set of seasons. The default is the
            span of the tracks, from 1900 on.
        exclude_status: A segment that starts with one of these statuses does not strike.
        bandwidth: The σ of the Gaussian smoothing, up to 500 km. "auto" is 100 km; 0 disables it.
        horizon: The number of years that `chance` refers to.
        metric: "auto" or "haversine"; both use great-circle distances.
        crs: The CRS of `places`, if they have none.

    Returns:
        The rows of `places` in order, with these columns added. An infinite return period is
        null. In a basin that the tracks do not cover, every added column is null.

        - `storms`: the number of storms that struck, each counted once;
        - `return_yr`: the return period, `seasons / storms`;
        - `return_lo`, `return_hi`: its exact Poisson 95% confidence interval;
        - `influence`: the expected number of strikes if each track is shifted by a Gaussian offset
          of σ = `bandwidth`, with little weight on offsets from inland toward the coast;
        - `smooth_yr`: `seasons / influence`;
        - `chance`: the probability of a strike within `horizon` years, from `smooth_yr`;
        - `max_wind`: the maximum wind of any storm within `radius`, in knots;
        - `seasons`: the number of seasons used.

    Raises:
        InputError: An argument or a track file is invalid, `seasons` is outside the tracks, or
            rows were removed from the tracks.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> tracks = gd.hurricane.read_tracks("data/ibtracs-1980-2024.csv.gz")
        >>> miami = gd.hurricane.risk(tracks, [(-80.19, 25.76)])
        >>> miami[["storms", "seasons", "return_yr"]]
           storms  seasons  return_yr
        0       4       45      11.25
    """
    model = resolve_strike_model(
        tracks,
        radius=radius,
        min_wind=min_wind,
        seasons=seasons,
        exclude_status=exclude_status,
        bandwidth=bandwidth,
    )
    frame = compute_risk_layer(model, resolve_places(places, metric, crs), horizon).to_frame()
    frame.attrs["smoothed_title"] = model.format_title()
    frame.attrs["raw_title"] = model.format_title(is_smoothed=False)
    return frame


def compute_risk_layer(model: StrikeModel, locations: Locations, horizon: float) -> Layer:
    """Return the result of `risk` as a `Layer`, so that rows read from a file stay in Arrow."""
    if not isinstance(horizon, Real) or not 0 < float(horizon) < math.inf:
        raise InputError(
            t"{Parameter('horizon', horizon)} must be a number of years above 0, such as 30."
        )
    statistics = np.full((4, len(locations)), np.nan)
    strike_counts, max_winds, influence, season_counts = statistics
    for group in model.group_by_coverage(locations):
        indices = group.location_indices
        counts, max_winds[indices] = model.count_strikes(group)
        strike_counts[indices], season_counts[indices] = counts, group.year_count
        influence[indices] = (
            model.compute_influence(group) if model.parameters.bandwidth else counts
        )
    is_uncovered = np.isnan(season_counts)
    model.warn_about_uncovered(locations, is_uncovered)
    warn_if_record_is_short(np.unique_values(season_counts[~is_uncovered]).astype(int).tolist())
    warn_about_missing_locations(locations)

    strike_counts, max_winds, influence, season_counts = (
        locations.to_rows(values, np.nan) for values in statistics
    )
    lower_counts, upper_counts = _compute_poisson_interval(strike_counts)
    columns = {
        "storms": _to_nullable_integers(strike_counts),
        "return_yr": _compute_return_periods(season_counts, strike_counts),
        "return_lo": _compute_return_periods(season_counts, upper_counts),
        "return_hi": _compute_return_periods(season_counts, lower_counts),
        "influence": influence,
        "smooth_yr": _compute_return_periods(season_counts, influence),
        "chance": -np.expm1(-float(horizon) * influence / season_counts),
        "max_wind": max_winds,
        "seasons": _to_nullable_integers(season_counts),
    }
    return locations.layer.with_columns(columns)


def _compute_poisson_interval(counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return Garwood's exact confidence interval for the Poisson mean of each count."""
    table_indices = np.nan_to_num(counts).astype(np.intp)
    table_counts = np.arange(table_indices.max(initial=0) + 1)
    lower_bounds = gammaincinv(table_counts, _TAIL_PROBABILITY)
    upper_bounds = gammaincinv(table_counts + 1, 1 - _TAIL_PROBABILITY)
    return lower_bounds[table_indices], upper_bounds[table_indices]


def _compute_return_periods(season_counts: FloatArray, strike_counts: FloatArray) -> FloatArray:
    return season_counts / np.where(strike_counts > 0, strike_counts, np.nan)


def _to_nullable_integers(values: FloatArray) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(np.nan_to_num(values).astype(np.int64), np.isnan(values))
