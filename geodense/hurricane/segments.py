"""The track segments that can strike, as great-circle arcs."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from geodense._numba.arcs.arcs import Arcs, compute_arcs
from geodense._numba.parallel import parallel_for
from geodense.hurricane.fixes import Fixes
from geodense.hurricane.readers.normalization import normalize_status
from geodense.typing import FloatArray, IntArray


class Segments(NamedTuple):
    arcs: Arcs
    #: The fixes at the two ends of each arc; equal for an isolated fix.
    start_indices: IntArray
    end_indices: IntArray


def build_segments(fixes: Fixes, seasons: IntArray, exclude_status: Collection[str]) -> Segments:
    """Return the segments of `seasons` that have winds and do not start in `exclude_status`."""
    status_codes, statuses = fixes.factorize_column("status")
    is_included = np.array([normalize_status(status) not in exclude_status for status in statuses])
    has_wind = ~np.isnan(fixes.winds)
    in_seasons = np.isin(fixes.storm_seasons, seasons).take(fixes.track_indices)
    is_eligible = in_seasons & is_included.take(status_codes) & has_wind
    starts_segment = is_eligible & fixes.segment_mask & np.roll(has_wind, -1)
    is_isolated = is_eligible & ~starts_segment & ~np.roll(starts_segment, 1)
    starts = np.flatnonzero(starts_segment | is_isolated)
    return _create_segments(fixes, starts, starts + starts_segment[starts])


def build_all_segments(fixes: Fixes) -> Segments:
    """Return all segments of all storms, whatever their season, status and wind."""
    is_single_fix = ~np.roll(fixes.segment_mask, 1)
    starts = np.flatnonzero(fixes.segment_mask | is_single_fix)
    return _create_segments(fixes, starts, starts + fixes.segment_mask[starts])


def create_arcs(
    vertices: FloatArray, starts: IntArray, ends: IntArray, winds: FloatArray, storms: IntArray
) -> Arcs:
    """Return the arcs between the unit vectors `vertices` (3, n) at `starts` and `ends`."""
    origins, headings = np.empty((2, len(starts), 3))
    arcs = Arcs(origins, headings, np.empty((len(starts), 4)), winds, storms)
    parallel_for(compute_arcs, len(starts), arcs, vertices, starts, ends, min_chunk_size=12_000)
    return arcs


def _create_segments(fixes: Fixes, starts: IntArray, ends: IntArray) -> Segments:
    winds = np.column_stack([fixes.winds[starts], fixes.winds[ends]])
    arcs = create_arcs(fixes.coordinates, starts, ends, winds, fixes.track_indices[starts])
    return Segments(arcs, starts, ends)
