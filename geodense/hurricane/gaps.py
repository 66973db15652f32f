"""Seasons without storms, in a source whose seasons were not declared.

IBTrACS does not state when each basin's observations start, and a plain table states no seasons
at all. None of this applies to a source that was read with `seasons` or `years`.
"""

import numpy as np

from geodense.errors import InputError, Parameter, emit_warning
from geodense.hurricane.basins import BASIN_BITS, BASIN_NAMES, BasinMaskArray, get_basin_codes
from geodense.hurricane.readers.normalization import find_runs
from geodense.typing import BoolArray, IntArray

#: A basin is active if `_MIN_ACTIVE_SEASONS` of its seasons have `_MIN_ACTIVE_STORMS` storms each.
_MIN_ACTIVE_STORMS = 4
_MIN_ACTIVE_SEASONS = 10
#: In an active basin, this many consecutive seasons without a storm are missing data.
_MIN_GAP_SEASONS = 5


def find_gaps(
    storm_masks: BasinMaskArray, season_indices: IntArray, season_count: int
) -> BasinMaskArray:
    """Return for each season the active basins whose record has a gap, such as a late start."""
    gap_masks = np.zeros(season_count, np.uint8)
    for bit in BASIN_BITS.values():
        storm_counts = np.bincount(season_indices[storm_masks & bit > 0], minlength=season_count)
        if _is_active(storm_counts):
            for first, last in zip(*find_runs(storm_counts), strict=True):
                if not storm_counts[first] and last - first + 1 >= _MIN_GAP_SEASONS:
                    gap_masks[first : last + 1] |= bit
    return gap_masks


def find_ambiguous_seasons(storm_counts: IntArray, is_covered: BoolArray) -> BoolArray:
    """Return the covered seasons without storms, if there are too many to be chance.

    That is over three times what Poisson counts would give.
    """
    is_empty = is_covered & (storm_counts == 0)
    if not _is_active(storm_counts[is_covered]):
        return np.zeros_like(is_empty)
    max_fraction = 3 * np.exp(-storm_counts[is_covered & ~is_empty].mean())
    return is_empty & (is_empty.sum() > max_fraction * is_covered.sum())


def validate_no_ambiguous_seasons(ambiguous_seasons: IntArray) -> None:
    """Raise `InputError` unless `ambiguous_seasons` is empty."""
    if len(ambiguous_seasons):
        raise InputError(
            t"The tracks have no storm in {len(ambiguous_seasons):,} of the seasons from "
            t"{ambiguous_seasons[0]} to {ambiguous_seasons[-1]}, and many in the others. Give "
            t"read_tracks the seasons that they cover (--record-seasons in a command), or select "
            t"only seasons with storms with {Parameter('seasons')}."
        )


def warn_about_gaps(seasons: IntArray, gap_masks: BasinMaskArray) -> None:
    for code in get_basin_codes(np.bitwise_or.reduce(gap_masks)):
        gap_seasons = seasons[gap_masks & BASIN_BITS[code] > 0]
        emit_warning(
            f"The {BASIN_NAMES[code]} has no storms with winds in {len(gap_seasons)} seasons "
            f"between {gap_seasons[0]} and {gap_seasons[-1]}. That is a gap in the record of an "
            "active basin, so those seasons are excluded."
        )


def _is_active(storm_counts: IntArray) -> bool:
    return bool(np.count_nonzero(storm_counts >= _MIN_ACTIVE_STORMS) >= _MIN_ACTIVE_SEASONS)
