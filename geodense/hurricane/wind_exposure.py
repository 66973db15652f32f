"""The locations, or their weight, that each storm exposed to damaging winds."""

import geopandas
import numpy as np

from geodense._numba.wind.exposure import sum_exposure
from geodense.errors import emit_warning
from geodense.hurricane.completeness import validate_complete_storms
from geodense.hurricane.features import lines
from geodense.hurricane.fixes import Fixes, resolve_declared_fixes
from geodense.hurricane.land_reduction import DEFAULT_LAND_FACTOR, LandReduction
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonSelection, SeasonsLike, parse_seasons, select_seasons
from geodense.hurricane.strike_model import SphericalMetricName, resolve_locations
from geodense.hurricane.wind_field import build_wind_field
from geodense.inputs.points import LayerPoints, attach_attributes
from geodense.typing import ColumnLike, CRSLike, PointsLike, PolygonsLike

#: Knots: a tropical storm, a hurricane and a major hurricane.
_THRESHOLDS = (34, 64, 96)


def compute_exposure(
    tracks: TracksLike,
    places: PointsLike,
    *,
    weights: ColumnLike | None = None,
    seasons: SeasonsLike | None = None,
    land: PolygonsLike | None = None,
    land_factor: float = DEFAULT_LAND_FACTOR,
    metric: SphericalMetricName = "auto",
    crs: CRSLike | None = None,
) -> geopandas.GeoDataFrame:
    """Sum, for each storm, the weight of the locations where its wind reached 34, 64 and 96 kt.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        places: The locations: a point layer, its path, a table with coordinate columns, or an
            (n, 2) array of longitude and latitude.
        weights: A column of `places`, such as population, or one non-negative weight per row.
            By default each location counts 1.
        seasons: The first and last season, inclusive, or a set of seasons. The default is all.
        land: Land polygons, or their path. The default is Natural Earth's land plus 3 km.
        land_factor: The wind on land as a fraction of the wind over water.
        metric: "auto" or "haversine"; both use great-circle distances.
        crs: The CRS of `places`, if they have none.

    Returns:
        The rows of `lines`, one per storm, with `weight34`, `weight64` and `weight96`: the total
        weight at that wind or more. They are null for a storm that has no recorded wind.

    Raises:
        InputError: An argument or a track file is invalid, `places` are not points, or fixes were
            removed from a storm.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> tracks = gd.hurricane.read_tracks("data/hurdat2-atlantic-2021-2022.txt.gz")
        >>> cities = gd.read("data/ne_10m_populated_places_simple.zip", bbox=(-88, 24, -79, 31))
        >>> storms = gd.hurricane.compute_exposure(tracks, cities, weights="pop_max")
        >>> storms.loc[storms["weight64"].idxmax(), "name"]
        'IAN'
    """
    reduction = LandReduction.from_arguments(land, land_factor)
    locations = attach_attributes(resolve_locations(places, metric, crs), weights=weights)
    selection = parse_seasons(seasons)
    return compute_storm_exposure(resolve_declared_fixes(tracks), locations, reduction, selection)


def compute_storm_exposure(
    fixes: Fixes, locations: LayerPoints, reduction: LandReduction, selection: SeasonSelection
) -> geopandas.GeoDataFrame:
    """Return the result of `compute_exposure` for validated arguments."""
    if locations.n_missing:
        emit_warning(
            f"{locations.n_missing:,} of the places have no location or no weight, and are in no "
            "total."
        )
    selected = np.arange(fixes.track_count)
    if selection is not None:
        selected = selected[select_seasons(fixes.storm_seasons, selection)]
    validate_complete_storms(fixes, selected)
    segments, storm_indices = build_wind_field(fixes, selected)
    totals = np.full((fixes.track_count, len(_THRESHOLDS)), np.nan)
    totals[storm_indices] = sum_exposure(
        segments,
        locations.xy,
        reduction.compute_factors(locations.xy),
        np.ones(len(locations)) if locations.weights is None else locations.weights,
        np.array(_THRESHOLDS, float),
    )
    storms = lines(fixes.frame)
    for threshold, values in zip(_THRESHOLDS, totals.T, strict=True):
        storms.insert(len(storms.columns) - 1, f"weight{threshold}", values)
    return storms.take(selected).reset_index(drop=True)
