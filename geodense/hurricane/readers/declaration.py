"""Creation of a source's `Record`, and of the columns that store it."""

import zlib
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from geodense.errors import InputError, Parameter
from geodense.hurricane.basins import (
    BASIN_BITS,
    BasinMaskArray,
    find_primary_basins,
    format_basin_names,
    get_basin_masks,
    get_fix_basin_masks,
)
from geodense.hurricane.record import Record, count_fixes, find_distinct_fixes
from geodense.hurricane.region import RegionLike, parse_region
from geodense.hurricane.seasons import (
    SeasonSelection,
    SeasonsLike,
    expand_seasons,
    parse_seasons,
    select_seasons,
)
from geodense.hurricane.truncation import find_truncated_basins
from geodense.inputs.column_conversion import factorize_column
from geodense.typing import FloatArray, IntArray

_MAX_YEARS = 10**9


@dataclass(frozen=True)
class Declaration:
    """The parts of a record that the user or the format states. The fixes give the rest."""

    seasons: SeasonSelection = None
    years: int = 0
    basin_mask: int = 0
    area: str = ""
    wind_period: int = 1

    @classmethod
    def from_arguments(
        cls, seasons: SeasonsLike | None, years: int | None, region: RegionLike | None
    ) -> Self:
        """Parse the user's arguments. Raise `InputError` for an invalid one."""
        is_valid = isinstance(years, Real) and 1 <= years <= _MAX_YEARS and years % 1 == 0
        if years is not None and (not is_valid or isinstance(years, bool)):
            raise InputError(
                t"{Parameter('years', years)} is not valid. Give the number of years that the "
                t"catalogue simulates, such as 10000."
            )
        basin_mask, area = (0, "") if region is None else parse_region(region)
        return cls(parse_seasons(seasons), int(years or 0), basin_mask, area)

    @property
    def is_empty(self) -> bool:
        return not (self.seasons or self.years or self.basin_mask)

    def inherit_record(self, record: Record, seasons: pd.Series) -> Self:
        """Complete this declaration from the earlier `record` of fixes with `seasons`."""
        merged = replace(self, wind_period=record.wind_period)
        if not self.basin_mask and record.area:
            merged = replace(merged, basin_mask=record.basin_mask, area=record.area)
        if self.years:
            return merged
        if self.seasons:
            years_per_season = record.years / len(record.seasons)
            return replace(
                merged, years=round(years_per_season * len(expand_seasons(self.seasons)))
            )
        if seasons.nunique() < len(record.seasons) and (
            record.dense_mask or np.ptp(seasons) < np.ptp(record.seasons)
        ):
            raise InputError(
                t"Only {seasons.nunique()} of the {len(record.seasons)} seasons from "
                t"{record.seasons[0]} to {record.seasons[-1]} have fixes. State those that the "
                t"tracks cover with {Parameter('seasons')}, in addition to {Parameter('region')}."
            )
        return replace(merged, seasons=frozenset(record.seasons.tolist()), years=record.years)


def declare_record(fixes: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Return the normalized `fixes` of the declared seasons, with the record's columns."""
    if declaration.seasons is None:
        seasons = np.arange(fixes["season"].min(), fixes["season"].max() + 1)
    else:
        seasons = expand_seasons(declaration.seasons)
        fixes = fixes[select_seasons(fixes["season"].to_numpy(), declaration.seasons)]
    if declaration.years and declaration.years < (season_count := fixes["season"].nunique()):
        raise InputError(
            t"{Parameter('years', declaration.years)} is less than the {season_count:,} seasons "
            t"that have storms. Give the length of the whole catalogue."
        )
    lon_lat = fixes[["lon", "lat"]].to_numpy()
    if not declaration.basin_mask:
        _validate_coordinate_signs(lon_lat, _get_label_masks(fixes))
    checksum = zlib.crc32(np.rint(lon_lat * 100).astype(np.int32).tobytes())
    checksum = zlib.crc32(fixes["time"].to_numpy("datetime64[s]").tobytes(), checksum)
    season_indices, basin_indices, counts = _count_by_season_and_basin(fixes, seasons)
    record = Record(
        key=f"{checksum:08x}",
        seasons=seasons,
        basin_mask=declaration.basin_mask or find_source_basins(fixes),
        fix_counts=counts.sum(axis=0),
        dense_mask=int(np.packbits(counts.all(axis=0), bitorder="little")[0]),
        has_declared_seasons=bool(declaration.seasons or declaration.years),
        years=declaration.years,
        wind_period=declaration.wind_period,
        area=declaration.area,
        truncated_mask=0 if declaration.basin_mask else find_truncated_basins(fixes, basin_indices),
    )
    return fixes.assign(
        coverage=_repeat_text(record.to_text(), len(fixes)),
        season_n=counts.sum(axis=1)[season_indices],
        basin_n=counts[season_indices, basin_indices],
        storm_n=_count_by_storm(fixes),
    )


def find_source_basins(fixes: pd.DataFrame) -> int:
    """Return the mask of the primary basins of normalized `fixes`."""
    masks = get_fix_basin_masks(fixes[["lon", "lat"]].to_numpy(), _get_label_masks(fixes))
    first_indices = np.flatnonzero(np.diff(pd.factorize(fixes["storm"])[0], prepend=-1))
    return find_primary_basins(np.bitwise_or.reduceat(masks, first_indices))


def shift_fix_counts(fixes: pd.DataFrame, sign: int) -> pd.DataFrame:
    """Add `sign` times the counts of the fixes that are present to their declared counts.

    Subtracting before a merge and adding after it excludes the merged duplicates from the record,
    while rows that were missing before the merge remain missing.
    """
    fixes, parts = fixes.assign(storm_n=fixes["storm_n"] + sign * _count_by_storm(fixes)), []
    for text, part in fixes.groupby("coverage", sort=False):
        record = Record.from_text(str(text))
        seasons = np.unique(part["season"])
        season_indices, basin_indices, counts = _count_by_season_and_basin(part, seasons)
        record = replace(record, fix_counts=record.fix_counts + sign * counts.sum(axis=0))
        shifted = part.assign(
            coverage=_repeat_text(record.to_text(), len(part)),
            season_n=part["season_n"] + sign * counts.sum(axis=1)[season_indices],
            basin_n=part["basin_n"] + sign * counts[season_indices, basin_indices],
        )
        parts.append(shifted)
    return pd.concat(parts).sort_index()


def add_required_keys(coverage: pd.Series, other_coverage: pd.Series) -> pd.Series:
    """Return `coverage` with records that require all those of `other_coverage`."""
    keys = {Record.from_text(text).key for text in other_coverage.unique()}
    texts = {}
    for text in coverage.unique():
        record = Record.from_text(text)
        required_keys = tuple(sorted(keys.union(record.required_keys) - {record.key}))
        texts[text] = replace(record, required_keys=required_keys).to_text()
    return coverage.map(texts).astype("string")


def _repeat_text(text: str, count: int) -> pd.api.extensions.ExtensionArray:
    return pd.array([text], "string").take(np.zeros(count, np.intp))


def _get_basin_indices(fixes: pd.DataFrame) -> IntArray:
    codes, labels = pd.factorize(fixes["basin"])
    return pd.Index(BASIN_BITS).get_indexer(labels).take(codes)


def _get_label_masks(fixes: pd.DataFrame) -> BasinMaskArray:
    return (1 << _get_basin_indices(fixes)).astype(np.uint8)


def _count_by_season_and_basin(
    fixes: pd.DataFrame, seasons: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return each fix's season index and basin index, and the counts of the distinct fixes."""
    season_indices = np.searchsorted(seasons, fixes["season"].to_numpy())
    basin_indices = _get_basin_indices(fixes)
    is_distinct = find_distinct_fixes(pd.factorize(fixes["storm"])[0], fixes["time"].to_numpy())
    counts = count_fixes(season_indices[is_distinct], basin_indices[is_distinct], len(seasons))
    return season_indices, basin_indices, counts


def _count_by_storm(fixes: pd.DataFrame) -> IntArray:
    """Return the number of distinct fixes of each fix's storm."""
    storm_indices = factorize_column(fixes["storm"])[0]
    is_distinct = find_distinct_fixes(storm_indices, fixes["time"].to_numpy())
    return np.bincount(storm_indices[is_distinct]).take(storm_indices)


def _validate_coordinate_signs(lon_lat: FloatArray, label_masks: BasinMaskArray) -> None:
    """Reject unsigned west or south coordinates, which leave the true basin without storms."""
    position_masks = get_basin_masks(lon_lat)
    if (is_outside := position_masks & label_masks == 0).mean() > 0.5:
        for signs, description in ([-1, 1], "longitudes west"), ([1, -1], "latitudes south"):
            if (get_basin_masks(lon_lat * signs) & label_masks > 0).mean() > 0.9:
                index = int(is_outside.argmax())
                lon, lat = lon_lat[index]
                raise InputError(
                    f"Most fixes are outside the basin that their file declares, such as {lon:g}, "
                    f"{lat:g} in the {format_basin_names(int(label_masks[index]))}. "
                    f"Write {description} as negative numbers."
                )
    in_atlantic = position_masks & BASIN_BITS["NA"] > 0
    if in_atlantic.any() and (lon_lat[in_atlantic, 0] > 0).mean() > 0.5:
        raise InputError(
            t"Most fixes in the North Atlantic basin are east of Greenwich, over Africa or Europe. "
            t"Write longitudes west as negative numbers or, if they are correct, give the area "
            t"that the tracks cover as {Parameter('region')}."
        )
