"""Validation of `max_speed` and of reported speeds, and the rows that they exclude."""

import numpy as np
import pandas as pd

from geodense._numba.mobility.speeds import SpeedLimit, flag_moving_fixes
from geodense._numba.mobility.tracks import TrackArrays
from geodense.errors import InputError, Parameter, Row
from geodense.geometry.metrics import Metric
from geodense.inputs.points import LayerPoints, get_column_values
from geodense.inputs.trajectories import MICROSECONDS_PER_SECOND, Trajectories
from geodense.typing import BoolArray, ColumnLike, FloatArray, SpeedLike
from geodense.units import METERS_PER_SECOND, parse_quantity

#: The long window is the time that `max_speed` takes to cover this many meters of position noise.
_NOISE_DISTANCE = 30.0
#: The maximum lengths of the short and the long window, in seconds.
_MAX_SHORT_WINDOW, MAX_LONG_WINDOW = 60.0, 600.0


def parse_max_speed(max_speed: SpeedLike, metric: Metric) -> float:
    """Return `max_speed` in meters per second, or in units per second for plain x, y."""
    limit, has_unit = parse_quantity(max_speed, "max_speed", METERS_PER_SECOND)
    parameter = Parameter("max_speed", max_speed)
    if has_unit and metric.crs is None:
        raise InputError(
            t"{parameter} has a unit, but the points have no CRS. Give their {Parameter('crs')}, "
            t"or a bare number in their own units per second."
        )
    if not has_unit and metric.crs is not None:
        raise InputError(
            t"{parameter} needs its unit: '{limit:g} kt', '{limit:g} km/h', '{limit:g} mph' or "
            t"'{limit:g} m/s'."
        )
    return limit


def resolve_reported_speeds(points: LayerPoints, speed: ColumnLike, unit: str | None) -> FloatArray:
    """Return the `speed` of each input row in the unit of `parse_max_speed`; NaN where null."""
    if points.metric.crs is None:
        if unit is not None:
            raise InputError(
                t"{Parameter('speed_unit', unit)} is given, but the points have no CRS. Give their "
                t"{Parameter('crs')}, or omit it for speeds in their own units per second."
            )
        factor = 1.0
    elif (factor := METERS_PER_SECOND.get(str(unit).strip().lower(), 0.0)) == 0:
        suffix = "" if unit is None else f", not {unit!r}"
        raise InputError(
            t"{Parameter('speed')} needs its {Parameter('speed_unit')}: "
            t"kt, km/h, mph or m/s{suffix}."
        )
    column = get_column_values(points.layer, speed, "speed")
    speeds = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_invalid = ~(speeds >= 0) | (column.dtype.kind in "mMb")
    is_invalid &= column.notna().to_numpy()
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(
            t"{Row(row)} has the speed '{column.iloc[row]}'; {Parameter('speed')} must be numbers, "
            t"0 or more. Use null for an unknown speed."
        )
    return speeds * factor


def find_moving_rows(tracks: Trajectories, limit: float) -> BoolArray:
    """Return whether the positions show each input row to be faster than `limit`."""
    long_window = _MAX_SHORT_WINDOW  # the noise of plain x, y has no known scale
    if tracks.metric.crs is not None:
        long_window = min(_NOISE_DISTANCE / limit, MAX_LONG_WINDOW)
    speed_limit = SpeedLimit(
        limit / tracks.metric.scale / MICROSECONDS_PER_SECOND,
        min(long_window, _MAX_SHORT_WINDOW) * MICROSECONDS_PER_SECOND,
        long_window * MICROSECONDS_PER_SECOND,
    )
    is_moving = np.empty(len(tracks), bool)

    def flag_chunk(arrays: TrackArrays, block_start: int, start: int, stop: int) -> None:
        flag_moving_fixes(arrays, speed_limit, is_moving[block_start:], start, stop)

    tracks.map_chunks(flag_chunk)
    return tracks.to_rows(is_moving, False)
