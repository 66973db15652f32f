"""The wind field of recorded storms."""

from itertools import pairwise

import numpy as np

from geodense._numba.parallel import parallel_map
from geodense._numba.wind.field import MAX_DISTANCE
from geodense._numba.wind.profile import ComplexArray, Profiles, compute_profiles
from geodense._numba.wind.segments import (
    EARTH_RADIUS_KM,
    WindSegments,
    build_wind_segments,
    concatenate_segments,
    project_to_tangent_plane,
)
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.fixes import Fixes
from geodense.hurricane.readers.normalization import RADIUS_COLUMNS
from geodense.inputs.trajectories import MICROSECONDS_PER_HOUR
from geodense.typing import FloatArray, IntArray

#: Meters around the tracks that a map covers by default.
MAP_MARGIN = 500_000

_KILOMETERS_PER_NAUTICAL_MILE = 1.852
#: Forward motion is the mean over this many hours before and after a fix. Positions are rounded to
#: 0.1°, so two fixes that are minutes apart give no usable speed.
_MOTION_HALF_WINDOW_HOURS = 6
#: A missing radius is interpolated between recorded ones that are at most this far apart.
_MAX_RADIUS_GAP_HOURS = 12
#: The approximate number of fixes per task. Their temporary arrays fit in the processor's cache.
_CHUNK_SIZE = 4096


def find_storms_in_range(fixes: Fixes, storm_indices: IntArray, lon_lat: FloatArray) -> IntArray:
    """Return those of `storm_indices` whose wind may reach the bounding box of `lon_lat`."""
    vectors, firsts = EARTH_SPHERE.to_cartesian(lon_lat), fixes.first_indices
    squared_gaps, squared_steps = np.zeros(len(firsts)), np.zeros(len(fixes))
    for fix_axis, location_axis in zip(fixes.coordinates, vectors, strict=True):
        below = location_axis.min(initial=1) - np.maximum.reduceat(fix_axis, firsts)
        above = np.minimum.reduceat(fix_axis, firsts) - location_axis.max(initial=-1)
        squared_gaps += np.maximum(below, above).clip(min=0) ** 2
        squared_steps[:-1] += np.diff(fix_axis) ** 2
    # An arc is within a quarter of its squared chord of that chord.
    bulges = np.maximum.reduceat(squared_steps * fixes.segment_mask, firsts) / 4
    is_in_range = np.sqrt(squared_gaps) - bulges <= MAX_DISTANCE / EARTH_RADIUS_KM
    return storm_indices[is_in_range[storm_indices]]


def build_wind_field(fixes: Fixes, storm_indices: IntArray) -> tuple[WindSegments, IntArray]:
    """Return the wind field of those of `storm_indices` that have winds, and their indices."""
    is_selected = np.isin(np.arange(fixes.track_count), storm_indices).repeat(
        np.diff(fixes.offsets)
    )
    # Missing winds are interpolated, so a storm's fixes that have winds are consecutive.
    fix_indices = np.flatnonzero(is_selected & ~np.isnan(fixes.winds))
    storms = fixes.track_indices[fix_indices]
    is_first, is_last = np.diff(storms, prepend=-1) != 0, np.diff(storms, append=-1) != 0
    recorded_radii = _get_recorded_radii(fixes, fix_indices)

    def build_chunk(chunk: slice) -> WindSegments:
        starts = np.flatnonzero(is_first[chunk] | ~is_last[chunk])
        ends = starts + ~is_last[chunk][starts]
        profiles = _compute_profiles(fixes, fix_indices[chunk], recorded_radii[:, chunk])
        return build_wind_segments(*profiles, starts, ends, storms[chunk][starts])

    # Chunks hold whole storms, and do not depend on the thread count.
    splits = np.unique(storms.searchsorted(storms[_CHUNK_SIZE::_CHUNK_SIZE])).tolist()
    chunks = [slice(*ends) for ends in pairwise([0, *filter(None, splits), len(storms)])]
    return concatenate_segments(parallel_map(build_chunk, chunks)), storms[is_first]


def compute_fix_profiles(
    fixes: Fixes, fix_indices: IntArray
) -> tuple[FloatArray, FloatArray, Profiles]:
    """Return the unit vectors, times in hours and profiles of the ascending `fix_indices`."""
    return _compute_profiles(fixes, fix_indices, _get_recorded_radii(fixes, fix_indices))


def _compute_profiles(
    fixes: Fixes, fix_indices: IntArray, recorded_radii: FloatArray
) -> tuple[FloatArray, FloatArray, Profiles]:
    storms = fixes.track_indices[fix_indices]
    # One ascending time axis for all storms, on which two storms are far apart.
    intervals = np.diff(fixes.times[fix_indices], prepend=0) / MICROSECONDS_PER_HOUR
    hours = np.where(np.diff(storms, prepend=-1), 2 * _MAX_RADIUS_GAP_HOURS, intervals).cumsum()
    lon_lat = fixes.xy.take(fix_indices, axis=0)
    unit_vectors = np.ascontiguousarray(EARTH_SPHERE.to_cartesian(lon_lat).T)
    radii = _fill_radius_gaps(recorded_radii, hours)
    profiles = compute_profiles(
        lon_lat[:, 1],
        fixes.winds[fix_indices],
        _compute_velocities(unit_vectors, hours, storms),
        radii[:, -1],
        radii[:, :-1].reshape(-1, 3, 4),
    )
    return unit_vectors, hours, profiles


def _compute_velocities(
    unit_vectors: FloatArray, hours: FloatArray, storms: IntArray
) -> ComplexArray:
    """Return the forward motion at each fix in knots, as east + i·north."""
    if not len(hours):
        return np.empty(0, complex)
    first_hours = hours[np.searchsorted(storms, storms)]
    last_hours = hours[np.searchsorted(storms, storms, "right") - 1]
    before = np.maximum(hours - _MOTION_HALF_WINDOW_HOURS, first_hours)
    after = np.minimum(hours + _MOTION_HALF_WINDOW_HOURS, last_hours)
    displacements = np.column_stack(
        [np.interp(after, hours, axis) - np.interp(before, hours, axis) for axis in unit_vectors.T]
    )
    scale = EARTH_RADIUS_KM / _KILOMETERS_PER_NAUTICAL_MILE / np.maximum(after - before, 1e-9)
    return project_to_tangent_plane(unit_vectors, displacements) * scale


def _get_recorded_radii(fixes: Fixes, fix_indices: IntArray) -> FloatArray:
    """Return (`RADIUS_COLUMNS`, fixes) in nautical miles; NaN where null."""
    row_indices = fixes.row_indices[fix_indices]
    if not any(name in fixes.frame for name in RADIUS_COLUMNS):
        return np.broadcast_to(np.nan, (len(RADIUS_COLUMNS), len(row_indices)))
    radii = np.full((len(RADIUS_COLUMNS), len(row_indices)), np.nan)
    for name, values in zip(RADIUS_COLUMNS, radii, strict=True):
        if name in fixes.frame:
            values[:] = fixes.frame[name].array[row_indices].to_numpy(float, na_value=np.nan)
    return radii


def _fill_radius_gaps(recorded_radii: FloatArray, hours: FloatArray) -> FloatArray:
    """Return (fixes, `RADIUS_COLUMNS`) in kilometers, with short gaps filled; otherwise NaN."""
    radii = recorded_radii.copy()
    for name, values in zip(RADIUS_COLUMNS, radii, strict=True):
        # A quadrant can have no wind of 34 kt, but a radius of maximum wind cannot be 0.
        is_recorded = values > 0 if name == "rmw" else values >= 0
        if is_recorded.any():
            recorded_hours = hours[is_recorded]
            gaps = np.diff(recorded_hours, prepend=-np.inf, append=np.inf)[is_recorded.cumsum()]
            is_filled = ~is_recorded & (gaps <= _MAX_RADIUS_GAP_HOURS + 1e-6)
            values[is_filled] = np.interp(hours[is_filled], recorded_hours, values[is_recorded])
    return radii.T * _KILOMETERS_PER_NAUTICAL_MILE
