"""Comparison of the rows of the tracks with their declared record."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from geodense.errors import InputError, Parameter
from geodense.hurricane.basins import BasinMaskArray, format_basin_names
from geodense.hurricane.fixes import Fixes
from geodense.hurricane.record import BASIN_COUNT, Record, count_fixes, find_distinct_fixes
from geodense.typing import BoolArray, IntArray


class Completeness(NamedTuple):
    """Basin masks for each of `Record.seasons`. A basin in neither mask was removed whole."""

    complete_masks: BasinMaskArray
    #: Some fixes were removed or, in a basin that has seasons without storms, may have been.
    incomplete_masks: BasinMaskArray
    #: The basins that were removed from all seasons.
    removed_mask: int


def check_completeness(
    record: Record, fixes: Fixes, indices: IntArray, remaining_mask: int
) -> Completeness:
    """Compare `record` with its distinct fixes at `indices`, of the basins `remaining_mask`."""
    rows, season_count = fixes.row_indices[indices], len(record.seasons)
    seasons, declared_by_season, declared_by_basin = (
        _to_integers(fixes.frame[name])[rows] for name in ("season", "season_n", "basin_n")
    )
    season_indices = np.searchsorted(record.seasons, seasons).clip(max=season_count - 1)
    basin_indices = fixes.basin_indices[indices]
    counts = count_fixes(season_indices, basin_indices, season_count)
    expected_counts, expected_totals = np.zeros_like(counts), np.zeros(season_count, np.int64)
    expected_counts[season_indices, basin_indices] = declared_by_basin
    expected_totals[season_indices] = declared_by_season
    if (counts > expected_counts).any() or (record.seasons[season_indices] != seasons).any():
        raise InputError(
            t"Fixes were added to the tracks, or their seasons or basins changed, after they were "
            t"read, so the length of the record is unknown. Pass them through read_tracks with "
            t"{Parameter('years')} for a synthetic catalogue, or else with {Parameter('seasons')}."
        )

    has_rows = counts.any(axis=1)
    is_complete_season = has_rows & (counts.sum(axis=1) == expected_totals)
    is_complete = (counts > 0) & (counts == expected_counts) | is_complete_season[:, None]
    complete_masks = _pack_basins(is_complete | (counts.sum(axis=0) == record.fix_counts))
    incomplete_masks = ~complete_masks & np.uint8(2**BASIN_COUNT - 1)
    removed_mask = int(np.bitwise_or.reduce(incomplete_masks[has_rows])) & ~remaining_mask
    # With one storm in each season, a filter on storms looks like a filter on seasons.
    storm_count = np.count_nonzero(np.diff(fixes.track_indices[indices], prepend=-1))
    is_contiguous = np.ptp(np.flatnonzero(has_rows)) + 1 == has_rows.sum()
    if record.dense_mask and (is_contiguous or storm_count > has_rows.sum()):
        if (is_complete_season == has_rows).all():
            complete_masks[~has_rows] = incomplete_masks[~has_rows] = 0
        else:
            incomplete_masks[~has_rows] &= ~np.uint8(record.dense_mask)
    selected_mask = np.uint8(record.basin_mask & ~removed_mask)
    return Completeness(
        complete_masks & selected_mask, incomplete_masks & selected_mask, removed_mask
    )


def validate_completeness(
    seasons: IntArray, incomplete_masks: BasinMaskArray, filter_parameters: Sequence[str]
) -> None:
    """Raise `InputError` if any of the selected `seasons` has an incomplete basin.

    The message recommends `seasons` and the caller's `filter_parameters`.
    """
    if len(incomplete_seasons := seasons[incomplete_masks > 0]):
        first, last = incomplete_seasons[[0, -1]]
        span = f"season {first}" if first == last else f"seasons between {first} and {last}"
        basins = format_basin_names(int(np.bitwise_or.reduce(incomplete_masks)))
        options = t"{Parameter('seasons')}"
        for name in filter_parameters:
            options += t" or {Parameter(name)}"
        raise InputError(
            t"Rows were removed from the tracks after they were read ({basins}, {span}), so the "
            t"result would be wrong. Pass the tracks whole, and select storms with {options}. "
            t"To declare these rows a complete record, give read_tracks their seasons (--record-"
            t"seasons in a command) and, if they were cropped, {Parameter('region')}."
        )


def validate_no_truncation(records: Iterable[Record]) -> None:
    """Raise `InputError` if one of `records` has truncated tracks and no declared region."""
    for record in records:
        if record.truncated_mask:
            raise InputError(
                t"Many tracks are cut off ({format_basin_names(record.truncated_mask)}), as by a "
                t"crop or a filter on the wind, so the result would be too low. Give the whole "
                t"tracks, or read them with the {Parameter('region')} in which they hold every "
                t"storm: its bounds or polygons or, if they are whole, its basins."
            )


def validate_complete_storms(fixes: Fixes, storm_indices: IntArray) -> None:
    """Raise `InputError` if a storm at `storm_indices` lacks fixes. Other storms may be absent."""
    record_indices, texts = fixes.factorize_column("coverage")
    used_indices = np.unique(record_indices[fixes.first_indices[storm_indices]])
    validate_no_truncation(Record.from_text(texts[index]) for index in used_indices)
    is_distinct = find_distinct_fixes(fixes.track_indices, fixes.times)
    counts = np.bincount(fixes.track_indices[is_distinct])
    declared_counts = fixes.from_rows(_to_integers(fixes.frame["storm_n"]))[fixes.first_indices]
    if len(incomplete := storm_indices[(counts < declared_counts)[storm_indices]]):
        index = incomplete[0]
        storm_id = fixes.frame["storm"].iloc[fixes.row_indices[fixes.first_indices[index]]]
        raise InputError(
            t"Storm {storm_id} has {counts[index]} of the {declared_counts[index]} fixes that were "
            t"read, so its winds would be too low. Filter the tracks only by whole storms or, to "
            t"declare these rows complete, give read_tracks their {Parameter('seasons')} and "
            t"{Parameter('region')}."
        )


def _to_integers(column: pd.Series) -> IntArray:
    """Return `column` with 0 for nulls."""
    return column.to_numpy() if column.dtype == np.int64 else column.to_numpy(np.int64, na_value=0)


def _pack_basins(is_set: BoolArray) -> BasinMaskArray:
    return np.packbits(is_set, axis=1, bitorder="little")[:, 0]
