"""Return-period winds at locations."""

from collections.abc import Sequence

import geopandas
import numpy as np
import pandas as pd

from geodense.hurricane.land_reduction import DEFAULT_LAND_FACTOR, LandReduction
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonsLike
from geodense.hurricane.strike_model import (
    SphericalMetricName,
    resolve_locations,
    warn_about_missing_locations,
)
from geodense.hurricane.wind_model import (
    COVERAGE_MARGIN,
    WindModel,
    parse_return_periods,
    warn_about_record_length,
)
from geodense.inputs.points import LayerPoints
from geodense.io import Layer
from geodense.typing import CRSLike, PointsLike, PolygonsLike


def estimate_winds(
    tracks: TracksLike,
    places: PointsLike,
    return_periods: int | Sequence[int] = (10, 50, 100),
    *,
    seasons: SeasonsLike | None = None,
    land: PolygonsLike | None = None,
    land_factor: float = DEFAULT_LAND_FACTOR,
    metric: SphericalMetricName = "auto",
    crs: CRSLike | None = None,
) -> geopandas.GeoDataFrame:
    """Estimate the wind that storms reached once per return period, on average, at each location.

    Winds are one-minute sustained at 10 m, in knots, over open water at sea and open terrain on
    land. They describe the record, and are neither a forecast nor design values.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        places: The locations: a point layer, its path, a table with coordinate columns, or an
            (n, 2) array of longitude and latitude.
        return_periods: One or more whole numbers of years.
        seasons: The first and last season, inclusive, or a set of seasons. The default is the
            span of the tracks, from 1900 on.
        land: Land polygons, or their path. The default is Natural Earth's land plus 3 km.
        land_factor: The wind on land as a fraction of the wind over water.
        metric: "auto" or "haversine"; both use great-circle distances.
        crs: The CRS of `places`, if they have none.

    Returns:
        The rows of `places` in order, with these columns added. Winds are null, with a warning,
        where the tracks have no coverage and for a return period longer than the record.

        - `wind100`, and so on: the wind of each return period;
        - `wind100_lo`, `wind100_hi`: its 95% confidence interval, for sampling error only;
        - `peak_wind`: the highest wind of any storm at the location;
        - `on_land`: whether `land_factor` was applied;
        - `seasons`: the length of the record in years.

    Raises:
        InputError: An argument or a track file is invalid, `places` are not points, `seasons` is
            outside the tracks, or rows were removed from the tracks.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> winds = gd.hurricane.estimate_winds("data/ibtracs-1980-2024.csv.gz", [(121, 14.6)], 10)
        >>> winds[["wind10", "wind10_lo", "wind10_hi", "seasons"]].round()
           wind10  wind10_lo  wind10_hi  seasons
        0    62.0       51.0       98.0       45
    """
    periods = parse_return_periods(return_periods, "return_periods")
    reduction = LandReduction.from_arguments(land, land_factor)
    locations = resolve_locations(places, metric, crs)
    model = WindModel(tracks, seasons, reduction)
    frame = compute_wind_layer(model, locations, periods).to_frame()
    frame.attrs["seasons"] = model.coverage.format_seasons()
    return frame


def compute_wind_layer(model: WindModel, locations: LayerPoints, periods: list[int]) -> Layer:
    """Return the result of `estimate_winds` as a `Layer`, so that a file's rows stay in Arrow."""
    estimates = model.compute_winds(locations.xy, periods, with_intervals=True)
    winds, is_on_land, year_counts, record_lengths = estimates
    uncovered_keys = model.coverage.compute_keys(
        locations.xy.compress(year_counts == 0, axis=0), COVERAGE_MARGIN
    )
    model.coverage.warn_about_uncovered(uncovered_keys, locations.row_count)
    warn_about_record_length(record_lengths, periods)
    warn_about_missing_locations(locations)
    names = [f"wind{period}{suffix}" for period in periods for suffix in ("", "_lo", "_hi")]
    columns = {
        name: locations.to_rows(values, np.nan)
        for name, values in zip([*names, "peak_wind"], winds, strict=True)
    }
    year_counts = locations.to_rows(year_counts, 0)
    on_land = locations.to_rows(is_on_land.astype(np.int8), -1)
    return locations.layer.with_columns(
        {
            **columns,
            "on_land": pd.arrays.BooleanArray(on_land > 0, on_land < 0),
            "seasons": pd.arrays.IntegerArray(year_counts, year_counts == 0),
        }
    )
