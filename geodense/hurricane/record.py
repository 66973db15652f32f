"""The declared record of a source: the seasons and the region in which it holds every storm.

It is stored in four columns of the tracks, so that it survives filters, `pandas.concat` and every
file format. `coverage` is the `Record` as text. `season_n` is the number of fixes that the source
has in the row's season, `basin_n` the number in that season and the row's basin, and `storm_n` the
number of the row's storm. Comparing these with the rows that are present shows exactly where rows
were removed or added.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import shapely

from geodense.errors import InputError, Parameter
from geodense.hurricane.basins import BASIN_BITS, get_basin_codes
from geodense.hurricane.seasons import expand_seasons, format_season_ranges, parse_season_ranges
from geodense.typing import BoolArray, IntArray

FIX_COUNT_COLUMNS = ["season_n", "basin_n", "storm_n"]
RECORD_COLUMNS = ["coverage", *FIX_COUNT_COLUMNS]
BASIN_COUNT = len(BASIN_BITS)


@dataclass(frozen=True, eq=False)
class Record:
    """What one source covers. Its winds have been converted to one-minute means in knots."""

    #: A checksum of the fixes, which distinguishes sources.
    key: str
    #: Ascending.
    seasons: IntArray
    basin_mask: int
    #: The number of fixes in each basin, in the order of `BASIN_BITS`.
    fix_counts: IntArray
    #: The basins with a fix in every season. There, a season without rows has been removed.
    dense_mask: int = 0
    #: Whether the user gave the seasons, so that none of them is a gap in the observations.
    has_declared_seasons: bool = False
    #: The length of a synthetic catalog, or 0 for observations.
    years: int = 0
    #: The averaging period of the source's winds before conversion, in minutes.
    wind_period: int = 1
    #: The keys of the sources that hold this source's duplicate storms.
    required_keys: tuple[str, ...] = ()
    #: The covered part of the basins as WKT, or "" for all of them.
    area: str = ""
    #: The basins whose tracks are cut off, in a source whose region was not declared.
    truncated_mask: int = 0

    def to_text(self) -> str:
        """Return the value of the column `coverage`. Fields with default values are omitted."""
        fields = {
            "seasons": format_season_ranges(self.seasons),
            "basins": ",".join(get_basin_codes(self.basin_mask)),
            "years": self.years,
            "wind_period": self.wind_period * (self.wind_period != 1),
            "declared": int(self.has_declared_seasons),
            "requires": ",".join(self.required_keys),
            "area": self.area,
            "truncated": self.truncated_mask,
            "dense": self.dense_mask,
            "fixes": ",".join(map(str, self.fix_counts)),
            "key": self.key,  # last, so that truncated text is invalid
        }
        return ";".join(f"{name}={value}" for name, value in fields.items() if value)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Invert `to_text`. Raise `InputError` if `text` is malformed."""
        try:
            fields = dict(field.split("=") for field in text.split(";"))
            shapely.from_wkt(fields.get("area"))
            return cls(
                key=fields["key"],
                seasons=expand_seasons(parse_season_ranges(fields["seasons"])),
                basin_mask=sum(BASIN_BITS[code] for code in fields["basins"].split(",")),
                fix_counts=np.array(fields["fixes"].split(","), np.int64).reshape(BASIN_COUNT),
                dense_mask=int(fields.get("dense", 0)),
                has_declared_seasons="declared" in fields,
                years=int(fields.get("years", 0)),
                wind_period=int(fields.get("wind_period", 1)),
                required_keys=tuple(filter(None, fields.get("requires", "").split(","))),
                area=fields.get("area", ""),
                truncated_mask=int(fields.get("truncated", 0)),
            )
        except KeyError, ValueError, OverflowError, shapely.errors.GEOSException:
            raise InputError(
                t"The column 'coverage' holds {text[:60]!r}, which was edited or truncated. Drop "
                t"that column, and give read_tracks {Parameter('seasons')} and "
                t"{Parameter('region')}."
            ) from None


def validate_catalog_basins(records: list[Record]) -> None:
    """Raise `InputError` if a synthetic catalog shares a basin with another of `records`."""
    for first, second in combinations(records if any(r.years for r in records) else [], 2):
        if (first.years or second.years) and first.basin_mask & second.basin_mask:
            raise InputError(
                t"A synthetic catalogue shares a basin with another source, so the length of the "
                t"record is unknown. Read them together, with their total {Parameter('years')}."
            )


def find_distinct_fixes(storm_indices: IntArray, times: np.ndarray) -> BoolArray:
    """Return whether each fix, sorted by storm and time, is the first of its storm at its time."""
    return np.append(True, (storm_indices[1:] != storm_indices[:-1]) | (times[1:] != times[:-1]))


def count_fixes(season_indices: IntArray, basin_indices: IntArray, season_count: int) -> IntArray:
    """Return the number of fixes, indexed [season, basin]."""
    cells = season_indices * BASIN_COUNT + basin_indices
    return np.bincount(cells, minlength=season_count * BASIN_COUNT).reshape(-1, BASIN_COUNT)
