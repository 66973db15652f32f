"""The speed of each fix of a track."""

import numpy as np

from geodense._numba.mobility.speeds import compute_step_speeds
from geodense._numba.mobility.tracks import TrackArrays
from geodense.errors import InputError, Parameter
from geodense.inputs.gps_tracks import attach_tracks
from geodense.inputs.points import resolve_points
from geodense.inputs.trajectories import MICROSECONDS_PER_SECOND, Trajectories
from geodense.typing import (
    ColumnLike,
    CRSLike,
    DateOrder,
    FloatArray,
    MetricName,
    PointsLike,
    TimeLike,
)


def speeds(
    points: PointsLike,
    time: TimeLike,
    *,
    track: ColumnLike | None = None,
    by: ColumnLike | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> FloatArray:
    """Compute the speed of each row since the previous fix of its track.

    Args:
        points: The fixes, in any order.
        time: When each fix was recorded: a column name, one value per row, or the names of a
            date column and a time-of-day column.
        track: The vehicle or person of each fix. By default all fixes are one track.
        by: An alias of `track`, which takes precedence.
        date_order: `"dmy"` or `"mdy"`, for dates such as 03/06/2024.
        metric: `"auto"`, `"haversine"` or `"projected"`.
        crs: The CRS of points that have none.

    Returns:
        Meters per second, or units per second for plain x, y. A track's first fix takes the speed
        to its second. NaN for a row without a location, time or track, and in a track with only
        one time.

    Raises:
        InputError: An argument or a row is invalid.

    Examples:
        >>> speeds([[0, 0], [60, 0]], ["2026-01-01 12:00", "2026-01-01 12:01"])
        array([1., 1.])
    """
    if time is None:
        raise InputError(
            t"speeds needs {Parameter('time')}: give the column of each point's date and time."
        )
    fixes = resolve_points(points, metric=metric, crs=crs, time=time, date_order=date_order)
    fixes = attach_tracks(fixes, by if track is None else track)
    tracks = Trajectories.from_points(fixes)
    values, scale = np.empty(len(tracks)), tracks.metric.scale * MICROSECONDS_PER_SECOND

    def fill_chunk(arrays: TrackArrays, block_start: int, start: int, stop: int) -> None:
        compute_step_speeds(arrays, scale, values[block_start + start :], start, stop)

    tracks.map_chunks(fill_chunk)
    return tracks.to_rows(values, np.nan)
