"""Detection of stays in GPS tracks."""

from geodense._numba.mobility.stays import FIRST, LAST, StayRule, concatenate_records, find_stays
from geodense._numba.mobility.tracks import TrackArrays
from geodense.errors import InputError, Parameter
from geodense.inputs.gps_tracks import (
    attach_tracks,
    validate_single_vehicle,
    validate_time_resolution,
)
from geodense.inputs.points import resolve_points
from geodense.inputs.trajectories import Trajectories
from geodense.io.tabular.times import parse_duration
from geodense.mobility.stay_result import StayParameters, Stays
from geodense.typing import (
    ColumnLike,
    CRSLike,
    DateOrder,
    DistanceLike,
    DurationLike,
    FloatArray,
    MetricName,
    PointsLike,
    TimeLike,
)
from geodense.units import to_microseconds


def detect_stays(
    fixes: PointsLike,
    radius: DistanceLike = "100 m",
    min_duration: DurationLike = "5 min",
    *,
    time: TimeLike,
    track: ColumnLike | None = None,
    max_gap: DurationLike = "24 h",
    eps: DistanceLike | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> Stays:
    """Find where and when each track stayed, and its trips between those stays.

    A stay is a run of one track's fixes within `radius` of their center that spans `min_duration`
    or more. It starts at its first fix and ends at its last. One outlying fix does not end it, nor
    do up to three if the track is back within two minutes.

    Args:
        fixes: A GeoDataFrame, a table, a path, or an (n, 2) array of x, y (lon, lat), in any order.
        radius: The maximum distance of a stay's fixes from their mean.
        min_duration: The minimum time from a stay's first fix to its last.
        time: When each fix was recorded: a column name, one value per row, or the names of a date
            column and a time-of-day column.
        track: The vehicle or person of each fix. By default all fixes are one track.
        max_gap: A longer interval between two fixes ends a stay.
        eps: Stays whose centers are this close belong to one location. Defaults to `radius`.
        date_order: `"dmy"` or `"mdy"`, for dates such as 03/06/2024.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of points that have none.

    Returns:
        The stay of each row, with methods for the stays, locations, trips and flows.

    Raises:
        InputError: An argument or a row is invalid, the times have no time of day, or fixes
            without `track` come from several vehicles.
        FileError: `fixes` is a path that cannot be read.

    Examples:
        >>> times = ["2026-01-01 12:00", "2026-01-01 12:30", "2026-01-01 12:40"]
        >>> detect_stays([[5, 50], [5, 50], [5.1, 50]], time=times, crs=4326).labels
        array([ 0,  0, -1])
    """
    if time is None:
        raise InputError(
            t"Stays need {Parameter('time')}: give the column of each point's date and time."
        )
    min_microseconds = to_microseconds(parse_duration(min_duration, "min_duration"))
    max_gap_microseconds = to_microseconds(parse_duration(max_gap, "max_gap"))
    points = resolve_points(fixes, metric=metric, crs=crs, time=time, date_order=date_order)
    distance = points.metric.parse_distance(radius, "radius")
    eps = distance if eps is None else points.metric.parse_distance(eps, "eps")
    layer, tracks = points.layer, Trajectories.from_points(attach_tracks(points, track))
    del points  # frees the unsorted times
    validate_time_resolution(tracks)
    if track is None:
        validate_single_vehicle(tracks)
    max_rdist = float(tracks.metric.to_reduced_distance(distance))
    rule = StayRule(max_rdist, min_microseconds, max_gap_microseconds)

    def find_block_stays(arrays: TrackArrays, start: int) -> FloatArray:
        records = find_stays(arrays, rule)
        if start:
            records[:, FIRST : LAST + 1] += start
        return records

    records = concatenate_records(tracks.map_blocks(find_block_stays))
    return Stays(layer, tracks, records, StayParameters(distance, min_duration, max_gap, eps))
