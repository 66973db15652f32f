"""The wind of one return period as a raster."""

from geodense.hurricane.basins import BasinCode
from geodense.hurricane.land_reduction import DEFAULT_LAND_FACTOR, LandReduction
from geodense.hurricane.map_grid import (
    compute_storm_extent,
    evaluate_on_grid,
    resolve_map_grid,
    select_grid_metric,
    warn_about_uncovered_map,
)
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonsLike
from geodense.hurricane.wind_field import MAP_MARGIN
from geodense.hurricane.wind_model import WindModel, parse_return_period, warn_about_record_length
from geodense.raster.raster import Raster
from geodense.raster.value_kind import ValueKind
from geodense.typing import BoundsLike, DistanceLike, FloatArray, PolygonsLike, RasterLike

#: Knots. The default extent covers the fixes of this wind or more.
_MIN_EXTENT_WIND = 34


def compute_wind_map(
    tracks: TracksLike,
    return_period: int,
    *,
    seasons: SeasonsLike | None = None,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | None = None,
    basin: BasinCode | None = None,
    like: RasterLike | None = None,
    land: PolygonsLike | None = None,
    land_factor: float = DEFAULT_LAND_FACTOR,
) -> Raster:
    """Compute the wind of `estimate_winds` at the center of each pixel. It is not smoothed.

    Without `bounds`, `basin` or `like`, the map covers every track while it has 34 kt or more.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        return_period: A whole number of years.
        seasons: The first and last season, inclusive, or a set of seasons. The default is the
            span of the tracks, from 1900 on.
        resolution: The pixel height, such as "5 km" or "0.25 deg". The default is 0.1° with
            `bounds` or `basin`, and otherwise 0.25°.
        bounds: The extent as west, south, east and north, in degrees.
        basin: The code of the one basin to map, such as "NA".
        like: A raster, or the path of a GeoTIFF, whose grid is used.
        land: Land polygons, or their path. The default is Natural Earth's land plus 3 km.
        land_factor: The wind on land as a fraction of the wind over water.

    Returns:
        A raster of one-minute sustained winds at 10 m, in knots. It is NaN where the tracks have
        no coverage and, with a warning, where the record is shorter than `return_period`.

    Raises:
        InputError: An argument or a track file is invalid, `seasons` is outside the tracks, or
            rows were removed from the tracks.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> tracks = gd.hurricane.read_tracks("data/ibtracs-1980-2024.csv.gz")
        >>> winds = gd.hurricane.compute_wind_map(tracks, 25, bounds=(-88, 24, -79, 31))
        >>> winds.unit, winds.tags["title"]
        ('kt', '25-year wind, 1980 to 2024, not smoothed')
    """
    period = parse_return_period(return_period, "return_period")
    model = WindModel(tracks, seasons, LandReduction.from_arguments(land, land_factor))
    return compute_wind_raster(
        model, period, resolution=resolution, bounds=bounds, basin=basin, like=like
    )


def compute_wind_raster(
    model: WindModel,
    period: int,
    *,
    resolution: DistanceLike | None,
    bounds: BoundsLike | None,
    basin: BasinCode | None,
    like: RasterLike | None = None,
) -> Raster:
    """Return the result of `compute_wind_map` for a prepared `model`."""
    is_relevant = model.fixes.winds >= _MIN_EXTENT_WIND
    grid = resolve_map_grid(
        lambda: compute_storm_extent(model.fixes, model.coverage, is_relevant, basin, MAP_MARGIN),
        resolution=resolution,
        bounds=bounds,
        basin=basin,
        like=like,
        default_resolution="0.25°" if bounds is None and basin is None else "0.1°",
    )
    record_lengths: set[int] = set()

    def compute_winds(lon_lat: FloatArray) -> FloatArray:
        estimates = model.compute_winds(lon_lat, [period], with_intervals=False)
        record_lengths.update(estimates.record_lengths)
        return estimates.winds[0]

    values = evaluate_on_grid(grid, compute_winds)
    warn_about_record_length(record_lengths, [period])
    if not record_lengths:
        warn_about_uncovered_map()
    tags = {
        "title": f"{period}-year wind, {model.coverage.format_seasons()}, not smoothed",
        "return_period": period,
        "seasons": model.coverage.format_seasons(),
        "land_factor": model.reduction.factor,
    }
    metric = select_grid_metric(grid)
    return Raster(values, grid, metric, "kt", tags=tags, value_kind=ValueKind.WIND_SPEED)
