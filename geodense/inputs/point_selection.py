"""Selection of the points that DBSCAN clusters, and on which its parameters are tuned."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geodense._numba.parallel import parallel_copy
from geodense.errors import InputError, Parameter
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import LayerPoints, attach_attributes, resolve_points
from geodense.typing import (
    ColumnLike,
    CRSLike,
    DateOrder,
    DurationLike,
    MetricName,
    PointsLike,
    SpeedLike,
    TimeLike,
)
lazy from geodense.inputs.gps_tracks import (
    SPEED_OF_SOUND,
    attach_tracks,
    validate_single_vehicle,
    validate_time_resolution,
)
lazy from geodense.inputs.speed_limit import (
    find_moving_rows,
    parse_max_speed,
    resolve_reported_speeds,
)
lazy from geodense.inputs.trajectories import Trajectories

#: An alias, because `dataclass` evaluates annotations, which would import the track kernels.
type _Fixes = PointSet | Trajectories


@dataclass(frozen=True, eq=False)
class PointSelection:
    """The points to cluster, and the fixes that `max_speed` excluded."""

    #: With their weights, their times, and their groups of `by`.
    points: LayerPoints
    moving_points: PointSet | None = None
    #: All timed fixes, slow or moving, either grouped by track or already sorted.
    fixes: _Fixes | None = None

    @cached_property
    def tracks(self) -> Trajectories | None:
        """The tracks of all fixes, or None if there are none to find visits in."""
        return (
            Trajectories.from_points(self.fixes) if isinstance(self.fixes, PointSet) else self.fixes
        )


def select_cluster_points(
    source: PointsLike,
    *,
    weights: ColumnLike | None = None,
    by: ColumnLike | None = None,
    time: TimeLike | None = None,
    time_eps: DurationLike | None = None,
    max_speed: SpeedLike | None = None,
    track: ColumnLike | None = None,
    speed: ColumnLike | None = None,
    speed_unit: str | None = None,
    date_order: DateOrder | None = None,
    metric: MetricName = "auto",
    crs: CRSLike | None = None,
) -> PointSelection:
    """Validate these arguments of `dbscan`, and return the points that it clusters."""
    _require_option("max_speed", max_speed, "the limit, such as '0.5 kt'", speed=speed)
    _require_option("speed", speed, "the column of reported speeds", speed_unit=speed_unit)
    validate_time_options(by, time, time_eps, max_speed, track, speed)
    points = fixes = resolve_points(
        source,
        metric=metric,
        crs=crs,
        by=by if track is None else None,
        time=time,
        date_order=date_order,
        time_eps=time_eps,
    )
    if track is not None:
        fixes = attach_tracks(fixes, track)
        points = attach_attributes(replace(fixes, groups=None, group_names=None), by=by)
    points = attach_attributes(points, weights=weights)
    if max_speed is None:
        if time is None or fixes.groups is None:
            return PointSelection(points)
        if track is not None:  # the groups may be the user's array, and are sorted on first use
            fixes = replace(fixes, groups=parallel_copy(fixes.groups, np.empty(len(fixes), int)))
        return PointSelection(points, fixes=fixes)

    limit = parse_max_speed(max_speed, points.metric)
    speeds = None if speed is None else resolve_reported_speeds(points, speed, speed_unit)
    tracks = None if time is None else Trajectories.from_points(fixes)
    is_moving = np.zeros(points.row_count, bool)
    if tracks is not None:
        needs_positions = speeds is None or np.isnan(speeds).any()
        if needs_positions:
            validate_time_resolution(tracks)
            is_moving = find_moving_rows(tracks, limit)
        if track is None and limit < SPEED_OF_SOUND:
            validate_single_vehicle(tracks, is_grouped=by is not None)
    if speeds is not None:
        is_moving = np.where(np.isnan(speeds), is_moving, speeds > limit)
    is_moving = points.from_rows(is_moving)
    positions = replace(points, weights=None, groups=None, times=None)
    moving_points = positions.select_points(is_moving)
    return PointSelection(points.select_points(~is_moving), moving_points, tracks)


def validate_time_options(
    by: object,
    time: object,
    time_eps: object,
    max_speed: object,
    track: object,
    speed: object = None,
) -> None:
    """Raise `InputError` if an option needs `time` and lacks it, or if none uses `time`."""
    _require_option(
        "time",
        time,
        "the column of each point's date and time",
        time_eps=time_eps,
        max_speed=max_speed if speed is None else None,
        track=track,
    )
    if time is not None and all(option is None for option in (time_eps, max_speed, track, by)):
        raise InputError(
            t"{Parameter('time')} has no effect alone. Add {Parameter('time_eps')} (such as "
            t"'15 min') to cluster in space and time, {Parameter('max_speed')} to find stopping "
            t"locations, or {Parameter('track')} to count visits."
        )


def _require_option(name: str, value: object, description: str, **dependents: object) -> None:
    """Raise `InputError` if one of `dependents` is given without the option `name`."""
    for dependent, dependent_value in dependents.items():
        if value is None and dependent_value is not None:
            raise InputError(t"{Parameter(dependent)} needs {Parameter(name)}: give {description}.")
