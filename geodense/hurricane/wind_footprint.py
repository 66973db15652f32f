"""The maximum wind of one storm as a raster."""

import numpy as np

from geodense._numba.wind.ranking import compute_ranked_winds
from geodense.errors import InputError, Parameter
from geodense.hurricane.completeness import validate_complete_storms
from geodense.hurricane.fixes import Fixes, resolve_declared_fixes
from geodense.hurricane.land_reduction import DEFAULT_LAND_FACTOR, LandReduction
from geodense.hurricane.map_grid import (
    compute_padded_extent,
    evaluate_on_grid,
    resolve_map_grid,
    select_grid_metric,
)
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.wind_field import MAP_MARGIN, build_wind_field
from geodense.raster.raster import Raster
from geodense.raster.value_kind import ValueKind
from geodense.typing import BoundsLike, DistanceLike, FloatArray, PolygonsLike, RasterLike

_MAX_LISTED_STORMS = 8


def compute_footprint(
    tracks: TracksLike,
    storm: str | int,
    *,
    resolution: DistanceLike | None = None,
    bounds: BoundsLike | None = None,
    like: RasterLike | None = None,
    land: PolygonsLike | None = None,
    land_factor: float = DEFAULT_LAND_FACTOR,
) -> Raster:
    """Compute the maximum wind that one storm brought to the center of each pixel.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        storm: The storm's ID, such as "AL092022", its name, or its name and season, such as
            "Ian 2022". Letter case is ignored.
        resolution: The pixel height, such as "2 km" or "0.1 deg". The default is 0.05°.
        bounds: West, south, east and north in degrees. The default is 500 km around the track.
        like: A raster, or the path of a GeoTIFF, whose grid is used.
        land: Land polygons, or their path. The default is Natural Earth's land plus 3 km.
        land_factor: The wind on land as a fraction of the wind over water.

    Returns:
        A raster of one-minute sustained winds at 10 m, in knots.

    Raises:
        InputError: An argument or a track file is invalid, `storm` matches no storm or several, or
            the storm has no recorded wind, or fixes were removed from it.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> ian = gd.hurricane.compute_footprint("data/hurdat2-atlantic-2021-2022.txt.gz", "Ian")
        >>> ian.unit, round(float(ian.values.max()), -1)
        ('kt', 140.0)
    """
    reduction = LandReduction.from_arguments(land, land_factor)
    fixes = resolve_declared_fixes(tracks)
    index, storm_id, label = _find_storm(fixes, storm)
    validate_complete_storms(fixes, np.array([index]))
    segments, storm_indices = build_wind_field(fixes, np.array([index]))
    if not len(storm_indices):
        raise InputError(
            t"{Parameter('storm', storm)} has no recorded wind; use tracks that give its winds."
        )
    track = fixes.xy[fixes.offsets[index] : fixes.offsets[index + 1]]
    grid = resolve_map_grid(
        lambda: compute_padded_extent(track, MAP_MARGIN),
        resolution=resolution,
        bounds=bounds,
        like=like,
        default_resolution="0.05°",
    )

    def compute_winds(lon_lat: FloatArray) -> FloatArray:
        winds = compute_ranked_winds(segments, lon_lat, np.array([1]))[0]
        return winds * reduction.compute_factors(lon_lat)

    tags = {"title": f"Maximum wind of {label}", "storm": storm_id, "land_factor": reduction.factor}
    values, metric = evaluate_on_grid(grid, compute_winds), select_grid_metric(grid)
    return Raster(values, grid, metric, "kt", tags=tags, value_kind=ValueKind.WIND_SPEED)


def _find_storm(fixes: Fixes, storm: str | int) -> tuple[int, str, str]:
    """Return the index, the ID and a label of the one storm that `storm` identifies."""
    rows = fixes.row_indices[fixes.first_indices]
    ids, names = (
        [str(value) for value in fixes.frame[column].array[rows].to_numpy(object, na_value="")]
        for column in ("storm", "name")
    )
    query = " ".join(str(storm).upper().split())
    matches = [i for i, storm_id in enumerate(ids) if storm_id.upper() == query] or [
        i
        for i, (name, season) in enumerate(zip(names, fixes.storm_seasons.tolist(), strict=True))
        if name and query in (name.upper(), f"{name.upper()} {season}")
    ]
    if not matches:
        raise InputError(
            t"{Parameter('storm', storm)} is not in the tracks. Give an ID, such as "
            t"{ids[-1]!r}, or a name and a season; hurricane.lines() lists them."
        )
    if len(matches) > 1:
        listed = [f"{ids[i]} ({fixes.storm_seasons[i]})" for i in matches[-_MAX_LISTED_STORMS:]]
        raise InputError(
            t"{Parameter('storm', storm)} matches {len(matches)} storms. Add the season, or give "
            t"an ID, such as {', '.join(listed)}."
        )
    index = matches[0]
    storm_id, name = ids[index], names[index].title()
    return index, storm_id, f"{name or storm_id}, {fixes.storm_seasons[index]}"
