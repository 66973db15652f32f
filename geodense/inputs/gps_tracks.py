"""Validation that timed fixes form GPS tracks: their identifiers, times and speeds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from geodense._numba.mobility import speeds as speed_kernels
from geodense._numba.mobility.tracks import TrackArrays
from geodense._numba.parallel import parallel_reduce
from geodense.errors import InputError, Parameter
from geodense.inputs.points import LayerPoints, attach_attributes, get_column_values
from geodense.inputs.trajectories import MICROSECONDS_PER_SECOND, Trajectories
from geodense.typing import ColumnLike

#: In m/s. If a larger fraction of fixes exceeds it, they are not those of one vehicle.
SPEED_OF_SOUND, _MAX_SUPERSONIC_FRACTION = 340.0, 0.1
_MICROSECONDS_PER_QUARTER_HOUR = 900e6


def validate_time_resolution(tracks: Trajectories) -> None:
    """Raise `InputError` if the times are too coarse to order the fixes of a track."""
    if not len(tracks):
        return
    are_dates = has_dates_only(tracks)
    # Unless they are dates, one track whose time advances is sufficient.
    if are_dates or tracks.times[tracks.offsets[1] - 1] == tracks.times[0]:
        validate_step_counts(*count_steps(tracks), has_dates_only=are_dates)


def validate_single_vehicle(tracks: Trajectories, *, is_grouped: bool = False) -> None:
    """Raise `InputError` if tracks that the user did not declare mix several vehicles."""
    fraction = count_supersonic_fixes(tracks) / max(len(tracks), 1)
    validate_supersonic_fraction(fraction, is_grouped=is_grouped)


def has_dates_only(tracks: Trajectories) -> bool:
    """Return whether all times are at midnight."""
    # Dates are whole quarters of an hour apart in any zone, which is much faster to test.
    if (np.diff(tracks.times[:8]) % _MICROSECONDS_PER_QUARTER_HOUR).any():
        return False
    return replace(tracks.points, times=tracks.times).has_dates_only


def count_steps(tracks: Trajectories) -> tuple[int, int]:
    """Count the segments that take time, and those that change position in no time."""
    counts = tracks.map_chunks(lambda arrays, _, *chunk: speed_kernels.count_steps(arrays, *chunk))
    timed_count, instant_count = np.sum(counts, axis=0).tolist()
    return timed_count, instant_count


def count_supersonic_fixes(tracks: Trajectories) -> int:
    """Count the fixes whose speed is above `SPEED_OF_SOUND`; 0 for plain x, y."""
    scale = tracks.metric.scale * MICROSECONDS_PER_SECOND

    def count_in_chunk(arrays: TrackArrays, _: int, start: int, stop: int) -> int:
        speeds = np.empty(stop - start)
        speed_kernels.compute_step_speeds(arrays, scale, speeds, start, stop)
        return int(np.count_nonzero(speeds > SPEED_OF_SOUND))

    return 0 if tracks.metric.crs is None else sum(tracks.map_chunks(count_in_chunk))


def validate_step_counts(timed_count: int, instant_count: int, *, has_dates_only: bool) -> None:
    """Raise `InputError` if the result of `count_steps` shows that the times are too coarse."""
    if instant_count and (has_dates_only or not timed_count):
        raise InputError(
            t"{Parameter('time')} is the same for {instant_count + 1:,} or more fixes at "
            t"different positions, so no speed or duration can be measured. If the date and "
            t"the time of day are two columns, give both as {Parameter('time')}."
        )


def validate_supersonic_fraction(fraction: float, *, is_grouped: bool) -> None:
    """Raise `InputError` if `fraction` of the fixes is too many for a track of one vehicle."""
    if fraction > _MAX_SUPERSONIC_FRACTION:
        grouping = t" for each group of {Parameter('by')}" if is_grouped else ""
        raise InputError(
            t"Taken as one track{grouping}, {fraction:.0%} of the fixes move faster than "
            t"sound, so they seem to come from several vehicles. Name the column that "
            t"identifies each vehicle with {Parameter('track')}."
        )


def attach_tracks(points: LayerPoints, track: ColumnLike | None) -> LayerPoints:
    """Return `points` grouped by `track`, without the rows where it is null."""
    points = replace(points, groups=None, group_names=None)
    if track is None:
        return points
    values = get_column_values(points.layer, track, "track")
    if isinstance(track, str):
        points = replace(points, used_columns=(*points.used_columns, values.name))
    if values.dtype in (np.int64, np.int32) and len(values):
        identifiers = values.to_numpy()
        # Small non-negative integers are their own codes. As unsigned, negative ones are large.
        maximum = parallel_reduce(np.maximum, identifiers.view(f"u{identifiers.itemsize}"))
        if maximum < len(values):
            names = pd.Index(np.arange(maximum + 1, dtype=identifiers.dtype))
            return replace(points, groups=points.from_rows(identifiers), group_names=names)
    return attach_attributes(points, by=values)
