"""Layers derived from the tracks: genesis points, track lines and landfalls."""

import geopandas
import numpy as np
import shapely

from geodense.errors import InputError, Parameter
from geodense.geometry import shapes
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.coastline_crossings import dissolve_land, find_landfall_crossings
from geodense.hurricane.fixes import resolve_fixes
from geodense.hurricane.readers.reading import TracksLike
from geodense.inputs.land import LandLike, resolve_land


def genesis(tracks: TracksLike) -> geopandas.GeoDataFrame:
    """Return the first fix of each storm.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.

    Returns:
        One row of the tracks per storm.

    Raises:
        InputError: The tracks are invalid or empty.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> len(gd.hurricane.genesis("data/hurdat2-atlantic-2021-2022.txt.gz"))
        37
    """
    fixes = resolve_fixes(tracks)
    return fixes.get_rows(fixes.first_indices)


def lines(tracks: TracksLike) -> geopandas.GeoDataFrame:
    """Return the track of each storm as a line, split at the antimeridian.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.

    Returns:
        One row per storm, with `storm`, `name`, `season`, `basin`, `start`, `end` and `max_wind`.
        The line of a storm with a single fix has length 0.

    Raises:
        InputError: The tracks are invalid or empty.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> storms = gd.hurricane.lines("data/hurdat2-atlantic-2021-2022.txt.gz")
        >>> storms.loc[storms["max_wind"].idxmax(), "name"]
        'IAN'
    """
    fixes = resolve_fixes(tracks)
    storms = fixes.get_rows(fixes.first_indices)[["storm", "name", "season", "basin"]]
    storms = storms.reset_index(drop=True)
    times = fixes.frame["time"].array
    storms["start"] = times[fixes.row_indices[fixes.first_indices]]
    storms["end"] = times[fixes.row_indices[fixes.last_indices]]
    storms["max_wind"] = np.fmax.reduceat(fixes.winds, fixes.first_indices)
    fix_counts = np.diff(fixes.offsets)
    # A line needs two vertices, so a single fix is repeated.
    vertices = fixes.xy.repeat(np.where(fix_counts == 1, 2, 1)[fixes.track_indices], axis=0)
    geometry = shapes.create_lines(vertices, np.maximum(fix_counts, 2), EARTH_SPHERE)
    return geopandas.GeoDataFrame(storms, geometry=geometry, crs=EARTH_SPHERE.crs)


def landfalls(tracks: TracksLike, land: LandLike | None = None) -> geopandas.GeoDataFrame:
    """Return the points at which storms made landfall. A storm can have several.

    Args:
        tracks: The result of `read_tracks`, or an input that it accepts.
        land: Land polygons, their path, or True for Natural Earth's. Without them, the landfalls
            are the fixes that NOAA marks with the record "L", which is complete only for some
            coasts and years.

    Returns:
        With `land`, each point at which a track passes from sea to land, with its time and wind
        interpolated. Otherwise the marked rows of the tracks.

    Raises:
        InputError: The tracks are invalid, `land` has no polygons or no CRS, or `land` is None and
            no fix is marked.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> points = gd.hurricane.landfalls("data/hurdat2-atlantic-2021-2022.txt.gz")
        >>> float(points.loc[points["name"] == "IDA", "wind"].max())
        130.0
    """
    fixes = resolve_fixes(tracks)
    land = resolve_land(land)
    if land is None:
        codes, records = fixes.factorize_column("record")
        if "L" not in records:
            raise InputError(
                t"These tracks mark no landfalls; give {Parameter('land')}, a layer of polygons."
            )
        return fixes.get_rows(np.flatnonzero(codes == records.index("L")))
    fix_indices, fractions, lon_lat = find_landfall_crossings(fixes, dissolve_land(land))
    table = fixes.interpolate_attributes(fix_indices, fix_indices + 1, fractions)
    return geopandas.GeoDataFrame(table, geometry=shapely.points(lon_lat), crs=EARTH_SPHERE.crs)
