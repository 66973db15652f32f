"""The basins and seasons that the tracks cover, which distinguishes "no storms" from "no data"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geodense.errors import InputError, Parameter, emit_warning
from geodense.hurricane.basins import (
    BASIN_BITS,
    EARTH_SPHERE,
    SOUTHERN_BASINS_MASK,
    BasinMaskArray,
    find_primary_basins,
    format_basin_names,
    get_basin_codes,
    get_basin_masks,
    get_fix_basin_masks,
)
from geodense.hurricane.completeness import (
    check_completeness,
    validate_completeness,
    validate_no_truncation,
)
from geodense.hurricane.fixes import Fixes
from geodense.hurricane.gaps import (
    find_ambiguous_seasons,
    find_gaps,
    validate_no_ambiguous_seasons,
    warn_about_gaps,
)
from geodense.hurricane.record import (
    BASIN_COUNT,
    Record,
    find_distinct_fixes,
    validate_catalog_basins,
)
from geodense.hurricane.region import ALL_BASINS_MASK, are_within_area, find_area_basins
from geodense.hurricane.seasons import SeasonSelection, select_seasons
from geodense.typing import BoolArray, FloatArray, IntArray

#: Earlier seasons have too many unobserved storms to be selected by default.
FIRST_RELIABLE_SEASON = 1900
#: No archive starts before this, so earlier seasons are the years of a simulation.
_FIRST_OBSERVED_SEASON = 1800
#: Meters. Cropping removes the segments that cross the edge; few are longer than this.
_CROPPED_SEGMENT_LENGTH = 200_000
#: A location's key has a bit per basin, and one per area that the location is outside of.
_MAX_AREAS = 50


class SeasonSpan(NamedTuple):
    first: int
    last: int
    #: The years of record from `first` to `last`.
    season_count: int


class LocationGroup(NamedTuple):
    """Locations that have the same covered seasons."""

    indices: IntArray
    seasons: IntArray
    #: The length of the record. It exceeds the number of `seasons` in a catalog that repeats them.
    year_count: int


class _SourceCoverage(NamedTuple):
    #: One per season of `Coverage.seasons`.
    basin_masks: BasinMaskArray
    record: Record
    #: Whether no fix is outside the record's area.
    is_cropped: bool
    #: The basins whose fixes were removed.
    removed_mask: int

    @property
    def has_edge(self) -> bool:
        return bool(self.record.area or self.removed_mask)


@dataclass(frozen=True, eq=False)
class Coverage:
    """The basins and areas that are covered in each selected season."""

    seasons: IntArray
    sources: list[_SourceCoverage]

    @property
    def has_area(self) -> bool:
        """Whether a source covers only a part of its basins."""
        return any(source.record.area for source in self.sources)

    @property
    def max_year_count(self) -> int:
        """The longest record of any basin."""
        return max((span.season_count for span in self.get_season_spans().values()), default=0)

    def format_seasons(self) -> str:
        """Return the selected seasons as text, for a title."""
        if any(source.record.years for source in self.sources):
            return f"{self.max_year_count:,} simulated years"
        span, count = f"{self.seasons[0]} to {self.seasons[-1]}", len(self.seasons)
        return span if np.ptp(self.seasons) < count else f"{count} seasons from {span}"

    def get_season_spans(self) -> dict[str, SeasonSpan]:
        """Return the span of each basin that has a covered season, by basin code."""
        basin_mask = 0
        for record in (source.record for source in self.sources):
            basin_mask |= find_area_basins(record.area) if record.area else record.basin_mask
        codes = get_basin_codes(basin_mask)
        groups = {code: self._get_covered_seasons(BASIN_BITS[code]) for code in codes}
        return {
            code: SeasonSpan(int(seasons[0]), int(seasons[-1]), year_count)
            for code, (seasons, year_count) in groups.items()
            if year_count
        }

    def compute_keys(self, lon_lat: FloatArray, margin: float) -> IntArray:
        """Return the key of each location, which needs all storms within `margin` meters.

        The key of a shape is the bitwise OR of the keys of its points.
        """
        keys = get_basin_masks(lon_lat).astype(np.int64)
        for bit, source in enumerate((s for s in self.sources if s.has_edge), BASIN_COUNT):
            is_outside = _are_near_basins(lon_lat, source.removed_mask, margin)
            if source.record.area:
                area_margin = margin + _CROPPED_SEGMENT_LENGTH * source.is_cropped
                is_outside |= ~are_within_area(lon_lat, source.record.area, area_margin)
            keys |= is_outside.astype(np.int64) << bit
        return keys

    def group_keys(self, keys: IntArray) -> Iterator[LocationGroup]:
        """Group locations by their covered seasons. Uncovered locations are in no group."""
        keys_by_record: dict[tuple[bytes, int], list[int]] = {}
        for key in np.unique_values(keys).tolist():
            seasons, year_count = self._get_covered_seasons(key)
            if year_count:
                keys_by_record.setdefault((seasons.tobytes(), year_count), []).append(key)
        for group_keys in keys_by_record.values():
            indices = np.flatnonzero(np.isin(keys, group_keys))
            yield LocationGroup(indices, *self._get_covered_seasons(group_keys[0]))

    def group_locations(self, lon_lat: FloatArray, margin: float) -> Iterator[LocationGroup]:
        """Apply `group_keys` to the result of `compute_keys`."""
        return self.group_keys(self.compute_keys(lon_lat, margin))

    def warn_about_uncovered(self, keys: IntArray, total_count: int) -> None:
        """Warn that the locations with `keys`, out of `total_count`, are in no group."""
        basin_masks = keys & ALL_BASINS_MASK
        covered_masks = [m for m in np.unique(basin_masks) if self._get_covered_seasons(m)[1]]
        if (is_outside := np.isin(basin_masks, covered_masks)).any():
            emit_warning(
                t"{is_outside.sum():,} of {total_count:,} places are outside the region that the "
                t"tracks cover, or at its edge. Their results are null, which does not mean safe; "
                t"use tracks of a larger region."
            )
        if is_outside.all():
            return
        covered_mask = sum(BASIN_BITS[code] for code in self.get_season_spans())
        if missing_mask := int(np.bitwise_or.reduce(basin_masks[~is_outside])) & ~covered_mask:
            basins = f"basins that the tracks do not cover ({format_basin_names(missing_mask)})"
        else:
            basins = "two basins whose tracks have no season in common"
        emit_warning(
            f"{np.sum(~is_outside):,} of {total_count:,} places are in {basins}. Their results are "
            "null, which does not mean safe; add track files for those basins."
        )

    def _get_covered_seasons(self, key: int) -> tuple[IntArray, int]:
        """Return the seasons that cover all basins of `key`, and their years of record."""
        basin_mask, outside_bits = int(key) & ALL_BASINS_MASK, int(key) >> BASIN_COUNT
        masks, years_per_season = np.zeros(len(self.seasons), np.uint8), set()
        for source in self.sources:
            is_outside = source.has_edge and outside_bits & 1
            outside_bits >>= source.has_edge
            if not is_outside and (source.basin_masks & basin_mask).any():
                masks |= source.basin_masks
                years_per_season.add(source.record.years / len(source.record.seasons) or 1)
        if len(years_per_season) != 1:
            return self.seasons[:0], 0
        seasons = self.seasons[masks & basin_mask == basin_mask]
        return seasons, round(len(seasons) * years_per_season.pop())


def find_coverage(
    fixes: Fixes, selection: SeasonSelection, filter_parameters: Sequence[str] = ()
) -> Coverage:
    """Return the coverage of the selected seasons, for fixes from `resolve_declared_fixes`.

    Raise `InputError` if the fixes of those seasons differ from their declared records. Its message
    names `filter_parameters`, with which the caller's user can select storms.
    """
    record_indices, texts = fixes.factorize_column("coverage")
    records = [Record.from_text(text) for text in texts[:-1]]
    _validate_records(records)
    fix_masks = get_fix_basin_masks(fixes.xy, (1 << fixes.basin_indices).astype(np.uint8))
    storm_masks = np.bitwise_or.reduceat(fix_masks, fixes.first_indices)
    # The basins in which each storm has a wind.
    wind_masks = np.bitwise_or.reduceat(fix_masks * ~np.isnan(fixes.winds), fixes.first_indices)
    is_distinct = find_distinct_fixes(fixes.track_indices, fixes.times)
    all_seasons = np.concatenate([fixes.storm_seasons, *(record.seasons for record in records)])
    all_seasons = np.arange(all_seasons.min(), all_seasons.max() + 1)
    season_indices = fixes.storm_seasons - all_seasons[0]
    # A cross-basin storm is no evidence that a basin was observed.
    is_single_basin = np.bitwise_count(storm_masks) == 1
    all_gap_masks = find_gaps(wind_masks * is_single_basin, season_indices, len(all_seasons))
    incomplete_masks, gap_masks, available_masks = np.zeros((3, len(all_seasons)), np.uint8)
    sources, is_ambiguous = [], np.zeros(len(all_seasons), bool)
    for record_index, record in enumerate(records):
        indices = np.flatnonzero((record_indices == record_index) & is_distinct)
        storms = np.flatnonzero(np.bincount(fixes.track_indices[indices]))
        remaining_mask = find_primary_basins(storm_masks[storms])
        completeness = check_completeness(record, fixes, indices, remaining_mask)
        masks, positions = np.zeros_like(gap_masks), record.seasons - all_seasons[0]
        masks[positions] = completeness.complete_masks
        incomplete_masks[positions] |= completeness.incomplete_masks
        available_masks[positions] |= completeness.complete_masks | completeness.incomplete_masks
        for selected in (storms, storms[is_single_basin[storms]]):
            with_storms, with_winds = (
                _merge_masks_by_season(values[selected], season_indices[selected], len(masks))
                for values in (storm_masks, wind_masks)
            )
            masks &= ~with_storms | with_winds
        if not record.has_declared_seasons and len(indices):
            # A source can end in a southern season, before that year's northern season begins.
            end_time = np.datetime64(int(fixes.times[indices].max()), "us")
            if end_time.astype("datetime64[M]").astype(int) < 12 * (record.seasons[-1] - 1970) + 5:
                last_storms = storms[season_indices[storms] == positions[-1]]
                last_mask = np.bitwise_or.reduce(storm_masks[last_storms])
                masks[positions[-1]] &= SOUTHERN_BASINS_MASK | last_mask
            gap_masks |= masks & all_gap_masks
            masks &= ~all_gap_masks
            in_basins = storm_masks & record.basin_mask > 0
            storm_counts = np.bincount(season_indices[in_basins], minlength=len(masks))
            is_ambiguous |= find_ambiguous_seasons(storm_counts, (masks > 0) & (gap_masks == 0))
        is_cropped = bool(record.area) and _are_all_within_area(fixes.xy[indices], record.area)
        sources.append(_SourceCoverage(masks, record, is_cropped, completeness.removed_mask))

    is_observed = not any(record.years for record in records)
    is_selected = _select_available_seasons(
        all_seasons, available_masks > 0, selection, is_observed
    )
    validate_completeness(
        all_seasons[is_selected], incomplete_masks[is_selected], filter_parameters
    )
    validate_no_ambiguous_seasons(all_seasons[is_selected & is_ambiguous])
    warn_about_gaps(all_seasons[is_selected], gap_masks[is_selected])
    sources = [source._replace(basin_masks=source.basin_masks[is_selected]) for source in sources]
    return Coverage(all_seasons[is_selected], sources)


def _validate_records(records: list[Record]) -> None:
    """Raise `InputError` if `records` are truncated, or cannot be combined."""
    validate_no_truncation(records)
    if {key for record in records for key in record.required_keys} - {r.key for r in records}:
        raise InputError(
            t"A source was removed from the tracks, with the storms that it shared with another. "
            t"Read the remaining files again, and select storms with {Parameter('seasons')}."
        )
    if len(records) > _MAX_AREAS and any(record.area for record in records):
        raise InputError(
            t"{len(records)} sources with a {Parameter('region')} are over the limit of "
            t"{_MAX_AREAS}. Join them into one table first."
        )
    validate_catalog_basins(records)


def _are_all_within_area(lon_lat: FloatArray, area_wkt: str) -> bool:
    return bool(are_within_area(lon_lat, area_wkt, -_CROPPED_SEGMENT_LENGTH / 4).all())


def _are_near_basins(lon_lat: FloatArray, basin_mask: int, distance: float) -> BoolArray:
    """Return whether a point `distance` meters away, in one of 8 directions, is in the basins."""
    is_near = np.zeros(len(lon_lat), bool)
    for angle in np.arange(8) * np.pi / 4 if basin_mask else ():
        degrees = np.degrees(distance / EARTH_SPHERE.scale)
        lon_offsets = degrees * np.cos(angle) / np.cos(np.radians(lon_lat[:, 1].clip(-80, 80)))
        shifted = np.column_stack(
            [lon_lat[:, 0] + lon_offsets, lon_lat[:, 1] + degrees * np.sin(angle)]
        )
        masks = get_basin_masks(shifted)
        is_near |= masks & basin_mask == masks
    return is_near


def _merge_masks_by_season(
    storm_masks: BasinMaskArray, season_indices: IntArray, season_count: int
) -> BasinMaskArray:
    season_masks = np.zeros(season_count, np.uint8)
    np.bitwise_or.at(season_masks, season_indices, storm_masks)
    return season_masks


def _select_available_seasons(
    seasons: IntArray, is_available: BoolArray, selection: SeasonSelection, is_observed: bool
) -> BoolArray:
    is_selected = is_available.copy() if is_available.any() else ~is_available
    first, last = seasons[is_selected][[0, -1]]
    if selection is not None:
        is_selected[is_selected] = select_seasons(seasons[is_selected], selection)
    elif is_observed and _FIRST_OBSERVED_SEASON <= first < FIRST_RELIABLE_SEASON <= last:
        is_selected &= seasons >= FIRST_RELIABLE_SEASON
    return is_selected
