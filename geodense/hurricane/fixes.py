"""Storm tracks as `Trajectories`, with the attributes of each storm and fix."""

from dataclasses import dataclass
from functools import cached_property

import geopandas
import numpy as np
import pandas as pd

from geodense._numba.parallel import parallel_map
from geodense.errors import InputError
from geodense.hurricane.basins import BASIN_ALIASES, BASIN_BITS, EARTH_SPHERE, get_basin_masks
from geodense.hurricane.readers.normalization import MAX_SAME_STORM_DISTANCE, is_normalized
from geodense.hurricane.readers.reading import TracksLike, read_tracks
from geodense.hurricane.record import RECORD_COLUMNS
from geodense.inputs.column_conversion import factorize_column
from geodense.inputs.points import resolve_points
from geodense.inputs.trajectories import (
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_SECOND,
    Trajectories,
)
from geodense.typing import FloatArray, IntArray

#: 40 days. A filter on the fixes can leave any shorter gap within one storm.
_MAX_STORM_DURATION = 40 * 24 * MICROSECONDS_PER_HOUR
#: Most calls need all of these columns, so they are factorized concurrently.
_COMMON_TEXT_COLUMNS = "coverage", "source", "basin", "status"
_MICROSECONDS_PER_MINUTE = 60 * MICROSECONDS_PER_SECOND


@dataclass(frozen=True, eq=False)
class Fixes(Trajectories):
    """Trajectories in longitude and latitude, with one track per storm and one vertex per fix."""

    #: The tracks, with the columns that `read_tracks` returns.
    frame: geopandas.GeoDataFrame

    @property
    def first_indices(self) -> IntArray:
        """The first fix of each storm."""
        return self.offsets[:-1]

    @cached_property
    def last_indices(self) -> IntArray:
        """The last fix of each storm."""
        return self.offsets[1:] - 1

    @cached_property
    def storm_seasons(self) -> IntArray:
        """The season of each storm."""
        return self.frame["season"].to_numpy(np.int64)[self.row_indices[self.first_indices]]

    @cached_property
    def fix_sources(self) -> IntArray:
        """The index of each fix's source, which is a file or a table."""
        return self.factorize_column("source")[0]

    @cached_property
    def basin_indices(self) -> IntArray:
        """The index in `BASIN_BITS` of each fix's `basin` or, if not valid, of its position's."""
        codes, labels = self.factorize_column("basin")
        bits = [BASIN_BITS.get(BASIN_ALIASES.get(label, label), 0) for label in labels]
        indices = np.array([bit.bit_length() - 1 for bit in bits]).take(codes)
        invalid = np.flatnonzero(indices < 0)
        indices[invalid] = np.log2(get_basin_masks(self.xy[invalid]))
        return indices

    @cached_property
    def winds(self) -> FloatArray:
        """Knots, interpolated in time where missing. NaN outside a storm's measured winds."""
        winds = self.from_rows(self.frame["wind"].to_numpy(np.float64, copy=True, na_value=np.nan))
        missing, measured = np.flatnonzero(~(winds >= 0)), np.flatnonzero(winds >= 0)
        winds[missing] = np.nan
        ranks = np.searchsorted(measured, missing)
        is_interior = (ranks > 0) & (ranks < len(measured))
        missing, ranks = missing[is_interior], ranks[is_interior]
        before, after = measured[ranks - 1], measured[ranks]
        intervals = np.maximum(self.times[after] - self.times[before], 1)
        fractions = (self.times[missing] - self.times[before]) / intervals
        interpolated = winds[before] + (winds[after] - winds[before]) * fractions
        is_same_storm = self.track_indices[before] == self.track_indices[after]
        winds[missing] = np.where(is_same_storm, interpolated, np.nan)
        return winds

    def factorize_column(self, column: str) -> tuple[IntArray, list[str]]:
        """Return each fix's code, and the labels. A null has code −1: the last label, ""."""
        if column in _COMMON_TEXT_COLUMNS:
            return self._common_codes[_COMMON_TEXT_COLUMNS.index(column)]
        return self._encode_values(self.frame.get(column))

    @cached_property
    def _common_codes(self) -> list[tuple[IntArray, list[str]]]:
        columns = [self.frame.get(name) for name in _COMMON_TEXT_COLUMNS]
        return parallel_map(self._encode_values, columns)

    def _encode_values(self, column: pd.Series | None) -> tuple[IntArray, list[str]]:
        if column is None:
            return np.zeros(len(self), np.intp), [""]
        codes, labels, _ = factorize_column(column)
        return self.from_rows(codes), [*map(str, labels), ""]

    def get_rows(self, indices: IntArray) -> geopandas.GeoDataFrame:
        """Return the rows of `frame` for the fixes at `indices`."""
        return self.frame.take(self.row_indices[indices])

    def interpolate_attributes(
        self, start_indices: IntArray, end_indices: IntArray, fractions: FloatArray
    ) -> pd.DataFrame:
        """Return the start fixes' attributes, with time and wind interpolated at `fractions`."""
        rows = self.frame[["storm", "name", "season", "basin", "time", "status"]]
        rows = rows.take(self.row_indices[start_indices]).reset_index(drop=True)
        durations = self.times[end_indices] - self.times[start_indices]
        seconds = np.round(durations * fractions / MICROSECONDS_PER_SECOND).astype(np.int64)
        start_winds = self.winds[start_indices]
        wind_changes = np.where(fractions > 0, self.winds[end_indices] - start_winds, 0) * fractions
        times = rows["time"] + seconds.astype("timedelta64[s]")
        return rows.assign(time=times, wind=start_winds + wind_changes)


def resolve_fixes(tracks: TracksLike) -> Fixes:
    """Convert an input of `read_tracks`, or its result in any row order, to `Fixes`."""
    if is_normalized(tracks):
        fixes = _create_fixes(tracks)
        # Results that were joined with `pandas.concat` still have to be merged.
        if not (_has_overlapping_sources(fixes) or _has_reused_ids(fixes)):
            return fixes
    return _create_fixes(read_tracks(tracks))


def _create_fixes(frame: geopandas.GeoDataFrame) -> Fixes:
    points = resolve_points(frame, metric="haversine", by="storm", time="time")
    if not len(points):
        raise InputError("The tracks contain no fixes. Check the files, and any filter on them.")
    return Fixes(**vars(Trajectories.from_points(points)), frame=frame)


def _has_reused_ids(fixes: Fixes) -> bool:
    """Return whether a storm ID spans two sources, too long a gap or two simultaneous positions."""
    is_segment, durations = fixes.segment_mask[:-1], np.diff(fixes.times)
    simultaneous = np.flatnonzero(is_segment & (durations == 0))
    distances = EARTH_SPHERE.compute_paired_distances(
        fixes.xy[simultaneous], fixes.xy[simultaneous + 1]
    )
    changes_source = fixes.fix_sources[1:] != fixes.fix_sources[:-1]
    return bool(
        (is_segment & (changes_source | (durations > _MAX_STORM_DURATION))).any()
        or (distances > MAX_SAME_STORM_DISTANCE).any()
    )


def _has_overlapping_sources(fixes: Fixes) -> bool:
    """Return whether two sources have a fix at the same minute and rounded degrees."""
    if not fixes.fix_sources.any():
        return False
    lon, lat = np.rint(fixes.xy).T
    keys = (np.rint(fixes.times / _MICROSECONDS_PER_MINUTE) * 1000 + lon) * 1000 + lat
    order = np.argsort(keys)
    return bool(np.diff(fixes.fix_sources[order])[np.diff(keys[order]) == 0].any())


def resolve_declared_fixes(tracks: TracksLike) -> Fixes:
    """Like `resolve_fixes`, but declare the record of a layer that lacks the record's columns."""
    if is_normalized(tracks):
        assert isinstance(tracks, pd.DataFrame)
        if not set(RECORD_COLUMNS) <= set(tracks.columns) or tracks["coverage"].hasnans:
            tracks = read_tracks(tracks, wind_unit="kt", wind_period=1) if len(tracks) else tracks
    return resolve_fixes(tracks)
