"""The smoothed strike rate or return period as a raster."""

from collections.abc import Collection
from typing import Literal

import numpy as np

from geodense._numba.arcs.arcs import flag_strong_arcs
from geodense.errors import emit_warning, validate_choice
from geodense.hurricane.basins import BasinCode
from geodense.hurricane.map_grid import (
    compute_storm_extent,
    evaluate_on_grid,
    resolve_map_grid,
    select_grid_metric,
    warn_about_uncovered_map,
)
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonsLike
from geodense.hurricane.strike_model import (
    StrikeModel,
    resolve_strike_model,
    warn_if_record_is_short,
)
from geodense.raster.grid import RasterGrid
from geodense.raster.raster import Raster
from geodense.raster.value_kind import RETURN_PERIOD_UNIT, ValueKind
from geodense.typing import (
    Bounds,
    BoundsLike,
    DistanceLike,
    Float32Array,
    FloatArray,
    RasterLike,
    SpeedLike,
)

type RiskMapValue = Literal["return_period", "rate"]

_UNITS = {"return_period": RETURN_PERIOD_UNIT, "rate": "storms per year"}
#: The default extent is padded by the radius plus this many bandwidths.
_MARGIN_SIGMAS = 3


def risk_map(
    tracks: TracksLike | StrikeModel,
    *,
    radius: DistanceLike = "50 nmi",
    min_wind: SpeedLike = 64,
    seasons: SeasonsLike | None = None,
    exclude_status: Collection[str] | None = ("EX",),
    bandwidth: DistanceLike = "auto",
    value: RiskMapValue = "return_period",
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | None = None,
    basin: BasinCode | None = None,
    like: RasterLike | None = None,
) -> Raster:
    """Compute the smoothed return period, `smooth_yr` of `risk`, at the center of each pixel.

    Without `bounds`, `basin` or `like`, the map includes everywhere that the storms can strike.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        radius: The maximum distance from a storm's center, up to 1,000 km.
        min_wind: The minimum wind, in knots or as a string with a unit, such as "111 mph".
        seasons: The first and last season, inclusive, or a set of seasons. The default is the
            span of the tracks, from 1900 on.
        exclude_status: A segment that starts with one of these statuses does not strike.
        bandwidth: The σ of the Gaussian smoothing, up to 500 km. "auto" is 100 km; 0 disables it.
        value: "return_period" for years, or "rate" for storms per year.
        resolution: The pixel height, such as "5 km" or "0.25 deg". The default is 0.1°.
        bounds: The extent as west, south, east and north, in degrees.
        basin: The code of the one basin to map, such as "NA".
        like: A raster, or the path of a GeoTIFF, whose grid is used.

    Returns:
        A raster that is NaN where the tracks have no coverage. In a covered pixel without
        strikes, the rate is 0 and the return period is infinite.

    Raises:
        InputError: An argument or a track file is invalid, `seasons` is outside the tracks, or
            rows were removed from the tracks.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> tracks = gd.hurricane.read_tracks("data/ibtracs-1980-2024.csv.gz")
        >>> periods = gd.hurricane.risk_map(tracks, basin="NA", resolution="1 deg")
        >>> periods.unit
        'years'
    """
    validate_choice("value", value, _UNITS)
    model = resolve_strike_model(
        tracks,
        radius=radius,
        min_wind=min_wind,
        seasons=seasons,
        exclude_status=exclude_status,
        bandwidth=bandwidth,
    )
    grid = resolve_map_grid(
        lambda: _compute_default_extent(model, basin),
        resolution=resolution,
        bounds=bounds,
        basin=basin,
        like=like,
    )
    values, value_kind = _compute_rates(model, grid), ValueKind.DENSITY
    if value == "return_period":
        value_kind = ValueKind.RETURN_PERIOD
        with np.errstate(divide="ignore"):
            np.reciprocal(values, out=values)
    metric = select_grid_metric(grid)
    sigma, tags = model.parameters.bandwidth or None, _create_tags(model)
    return Raster(values, grid, metric, _UNITS[value], sigma, tags, value_kind=value_kind)


def _compute_default_extent(model: StrikeModel, basin: BasinCode | None) -> Bounds:
    """Return the padded bounds of the covered fixes that can strike or, if none can, of all."""
    fixes, parameters = model.fixes, model.parameters
    arcs, start_indices, end_indices = model.get_segments(model.coverage.seasons)
    has_min_wind = flag_strong_arcs(arcs.wind, parameters.min_wind)
    can_strike = np.zeros(len(fixes), bool)
    can_strike[start_indices[has_min_wind]] = can_strike[end_indices[has_min_wind]] = True
    margin = parameters.radius + _MARGIN_SIGMAS * parameters.bandwidth
    return compute_storm_extent(fixes, model.coverage, can_strike, basin, margin)


def _compute_rates(model: StrikeModel, grid: RasterGrid) -> Float32Array:
    """Return the smoothed strikes per season at each pixel center, or NaN where not covered."""
    season_counts = set()

    def compute_chunk(lon_lat: FloatArray) -> FloatArray:
        rates = np.full(len(lon_lat), np.nan)
        for group in model.group_by_coverage(lon_lat):
            rates[group.location_indices] = model.compute_influence(group) / group.year_count
            season_counts.add(group.year_count)
        return rates

    rates = evaluate_on_grid(grid, compute_chunk)
    warn_if_record_is_short(season_counts)
    if model.coverage.has_area:
        emit_warning("The tracks cover only a region, and the map is null outside it.")
    elif not season_counts:
        warn_about_uncovered_map()
    return rates


def _create_tags(model: StrikeModel) -> dict[str, float | str]:
    spans = model.coverage.get_season_spans()
    return {
        "title": model.format_title(),
        "radius": float(model.parameters.radius),
        "min_wind": model.parameters.min_wind,
        "exclude_status": ",".join(model.parameters.exclude_status),
        "seasons": ", ".join(f"{code} {span.first}-{span.last}" for code, span in spans.items()),
    }
