"""The individual strikes that `risk` counts."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import geopandas
import numpy as np
import pandas as pd
from geopandas.array import GeometryArray

from geodense._numba.arcs.closest_approach import StrikeList, TrackArcs, create_strike_list
from geodense._numba.parallel import parallel_for, parallel_map
from geodense._numba.sorting import argsort_by_keys
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.fixes import Fixes
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonsLike
from geodense.hurricane.segments import Segments, build_all_segments, build_segments
from geodense.hurricane.strike_model import (
    SphericalMetricName,
    StrikeModel,
    resolve_places,
    resolve_strike_model,
)
from geodense.inputs.trajectories import MICROSECONDS_PER_SECOND
from geodense.io.geometry_encoding import coordinates_to_geometries
from geodense.typing import CRSLike, DistanceLike, IntArray, PointsLike, SpeedLike


def strikes(
    tracks: TracksLike | StrikeModel,
    places: PointsLike,
    *,
    radius: DistanceLike = "50 nmi",
    min_wind: SpeedLike = 64,
    seasons: SeasonsLike | None = None,
    exclude_status: Collection[str] | None = ("EX",),
    include_excluded: bool = False,
    metric: SphericalMetricName = "auto",
    crs: CRSLike | None = None,
) -> geopandas.GeoDataFrame:
    """List the storms that `risk` counts at each location.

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
        include_excluded: Also list the storms that would strike without `exclude_status`, with
            `counted` false.
        metric: "auto" or "haversine"; both use great-circle distances.
        crs: The CRS of `places`, if they have none.

    Returns:
        One row per location and storm, with a point at the storm's closest approach. `place` is
        the location's index label, and `wind` the maximum within `radius`. `dist_km`, `time` and
        `status` refer to the closest approach of the whole track. The other columns are `storm`,
        `name`, `season`, `basin` and `counted`.

    Raises:
        InputError: An argument or a track file is invalid, `seasons` is outside the tracks, or
            rows were removed from the tracks.
        FileError: A file cannot be read.

    Examples:
        >>> import geodense as gd
        >>> tracks = gd.hurricane.read_tracks("data/ibtracs-1980-2024.csv.gz")
        >>> gd.hurricane.strikes(tracks, [(-80.19, 25.76)])["season"].tolist()
        [1992, 1999, 2005, 2005]
    """
    model = resolve_strike_model(
        tracks, radius=radius, min_wind=min_wind, seasons=seasons, exclude_status=exclude_status
    )
    locations = resolve_places(places, metric, crs)
    fixes, all_segments = model.fixes, build_all_segments(model.fixes)
    storm_offsets = np.searchsorted(all_segments.arcs.storm, np.arange(fixes.track_count + 1))
    track_arcs = TrackArcs(all_segments.arcs, storm_offsets)
    empty = np.empty(0, np.int64)
    parts = [_to_columns(create_strike_list(empty), empty, is_counted=True)]
    is_uncovered = np.ones(len(locations), bool)
    for group in model.group_by_coverage(locations):
        is_uncovered[group.location_indices] = False
        row_indices = locations.row_indices[group.location_indices]
        counted = _to_columns(model.list_strikes(group, track_arcs), row_indices, is_counted=True)
        parts.append(counted)
        if include_excluded:
            unfiltered = group._replace(segments=build_segments(fixes, group.seasons, ()))
            others = model.list_strikes(unfiltered, track_arcs)
            excluded = _to_columns(others, row_indices, is_counted=False)
            keys = (c["place"] * fixes.track_count + c["storm"] for c in (excluded, counted))
            is_new = ~np.isin(*keys)
            parts.append({name: values[is_new] for name, values in excluded.items()})
    model.warn_about_uncovered(locations, is_uncovered)

    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    index = places.index.to_flat_index() if isinstance(places, pd.DataFrame | pd.Series) else None
    return _create_strike_frame(fixes, all_segments, columns, index)


def _create_strike_frame(
    fixes: Fixes, all_segments: Segments, columns: dict[str, np.ndarray], index: pd.Index | None
) -> geopandas.GeoDataFrame:
    """Return the strikes in `columns` by location and time. `index` labels the locations."""
    lon_lat = np.empty((len(columns["place"]), 2))

    def convert_positions(start: int, stop: int) -> None:
        vectors = np.array([columns[axis][start:stop] for axis in "xyz"])
        lon_lat[start:stop] = EARTH_SPHERE.from_cartesian(vectors)

    def create_table() -> tuple[pd.DataFrame, IntArray]:
        start_indices = all_segments.start_indices[columns["arc"]]
        start_times = fixes.times[start_indices]
        durations = fixes.times[all_segments.end_indices[columns["arc"]]] - start_times
        seconds = np.rint(durations * columns["fraction"] / MICROSECONDS_PER_SECOND)
        times = (start_times / MICROSECONDS_PER_SECOND + seconds).astype(np.int64)
        order = argsort_by_keys(columns["place"], times - times.min(initial=0))
        rows, labels = fixes.row_indices[start_indices[order]], columns["place"][order]
        if index is not None:
            labels = index[labels]
        names = ["storm", "name", "season", "basin", "time", "status"]
        table = {"place": labels} | {name: fixes.frame[name].array.take(rows) for name in names}
        table["time"] += seconds[order].astype(np.int64).astype("timedelta64[s]")
        table["wind"] = columns["wind"][order]
        table["dist_km"] = EARTH_SPHERE.from_reduced_distance(columns["chord"][order]) / 1000
        return pd.DataFrame(table | {"counted": columns["counted"][order]}, copy=False), order

    parallel_for(convert_positions, len(lon_lat), min_chunk_size=20_000)
    # Creating the points takes longer than all the attributes, so the two run concurrently.
    tasks: list[Callable[[], Any]] = [partial(coordinates_to_geometries, lon_lat), create_table]
    points, (table, order) = parallel_map(lambda create: create(), tasks)
    geometry = GeometryArray(points[order], EARTH_SPHERE.crs)
    return geopandas.GeoDataFrame(table, geometry=geometry, copy=False)


def _to_columns(
    strike_list: StrikeList, row_indices: IntArray, *, is_counted: bool
) -> dict[str, np.ndarray]:
    """Return the arrays of `strike_list`, whose locations are in the rows `row_indices`."""
    return {
        "place": row_indices.repeat(np.diff(strike_list.offsets)),
        "storm": strike_list.storms,
        "wind": strike_list.winds,
        "arc": strike_list.arc_indices,
        "fraction": strike_list.fractions,
        "chord": strike_list.squared_chords,
        "counted": np.full(len(strike_list.storms), is_counted),
        **dict(zip("xyz", strike_list.positions, strict=True)),
    }
