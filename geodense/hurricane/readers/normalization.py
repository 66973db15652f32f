"""Validation of parsed fixes, and their conversion to one schema for all formats."""

import re
from typing import Literal

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from geodense.errors import InputError, MessageLike, Parameter, emit_warning
from geodense.hurricane.basins import BASIN_ALIASES, BASIN_BITS, EARTH_SPHERE, get_basin_masks
from geodense.hurricane.readers.datetime_parsing import to_stripped_strings
from geodense.hurricane.record import FIX_COUNT_COLUMNS
from geodense.hurricane.seasons import MAX_YEAR
from geodense.inputs.column_conversion import factorize_column
from geodense.typing import BoolArray, FloatArray, IntArray
from geodense.units import METERS_PER_SECOND

KNOTS_PER_UNIT = {"kt": 1.0} | {
    unit: speed / METERS_PER_SECOND["kt"] for unit, speed in METERS_PER_SECOND.items()
}
#: Knots.
MAX_WIND = 250
#: With "source", these columns identify a result of `read_tracks`.
CORE_COLUMNS = ["storm", "name", "season", "basin", "time", "status", "wind"]
TRACK_COLUMNS = [*CORE_COLUMNS, "pressure", "record", "source"]
#: Nautical miles: the extent of 34, 50 and 64 kt winds by quadrant, then the radius of maximum
#: wind. Null where not recorded. A column without any value is omitted.
RADIUS_COLUMNS = [
    *(f"r{knots}_{quadrant}" for knots in (34, 50, 64) for quadrant in ("ne", "se", "sw", "nw")),
    "rmw",
]
#: The values that mean "not measured", in addition to any negative number.
MISSING_VALUE_CODES = {"wind": (999, 9999), "pressure": (0, 9999), "rmw": (0,)}
#: Meters. Two simultaneous fixes within this distance belong to the same storm.
MAX_SAME_STORM_DISTANCE = 100_000

#: After a longer interval between two fixes, their ID has been reused for another storm.
_MAX_FIX_INTERVAL = np.timedelta64(10, "D")
_NUMERIC_COLUMNS = ["lon", "lat", "wind", "pressure", "season", *FIX_COUNT_COLUMNS]
_STRING_COLUMNS = ["storm", "name", "basin", "status", "record", "source", "coverage"]
_PLACEHOLDER_IDS = ["UNNAMED", "NOT_NAMED", "NOT NAMED", "NONAME"]


def is_normalized(tracks: object) -> bool:
    """Return whether `tracks` has the columns and types of a result of `read_tracks`."""
    return (
        isinstance(tracks, geopandas.GeoDataFrame)
        and {*CORE_COLUMNS, "source"} <= set(tracks.columns)
        and [tracks[name].dtype.kind for name in ("season", "time", "wind")] == ["i", "M", "f"]
    )


def find_runs(values: IntArray) -> tuple[IntArray, IntArray]:
    """Return the first and the last index of each run of equal values."""
    first_indices = np.flatnonzero(np.diff(values, prepend=values[:1] - 1))
    return first_indices, np.append(first_indices[1:], len(values)) - 1


def normalize_status(status: str) -> str:
    """Return `status` in upper case, with "extratropical" abbreviated to its code "EX"."""
    return re.sub(r"^EXTRA[- ]?TROPICAL.*", "EX", status.strip().upper())


def normalize_tracks(
    raw_fixes: pd.DataFrame, source_name: str, index_label: Literal["line", "row"]
) -> pd.DataFrame:
    """Return validated fixes with all of `TRACK_COLUMNS`, sorted by storm and time.

    `raw_fixes` needs storm, time (UTC), lon, lat and wind (knots). Messages cite its index, which
    holds line numbers or row indices according to `index_label`.
    """
    if "track_type" in raw_fixes:
        # An IBTrACS spur is an alternative version of a part of a main track.
        is_spur = raw_fixes["track_type"].astype("string").str.contains("(?i)spur", na=False)
        raw_fixes = raw_fixes[~is_spur]
    radius_names = [name for name in RADIUS_COLUMNS if name in raw_fixes]
    fixes = pd.DataFrame(
        {"time": raw_fixes["time"].array}
        | {name: _normalize_numbers(raw_fixes, name) for name in [*_NUMERIC_COLUMNS, *radius_names]}
        | {name: _normalize_strings(raw_fixes, name) for name in _STRING_COLUMNS},
        raw_fixes.index,
        copy=False,
    )
    is_incomplete = fixes[["storm", "time", "lon", "lat"]].isna().any(axis=1)
    if is_incomplete.all():
        raise InputError(f"{source_name} contains no fix with a storm ID, a time and a position.")
    if is_incomplete.any():
        emit_warning(
            f"{source_name}: dropped {is_incomplete.sum():,} of {len(raw_fixes):,} fixes, which "
            f"lack a storm ID, a time or a position; the first is in {index_label} "
            f"{is_incomplete.idxmax()}."
        )
        fixes = fixes[~is_incomplete]
    storm_indices, times = _number_storms(fixes), fixes["time"].to_numpy()
    steps = np.diff(storm_indices)
    if ((steps < 0) | ((steps == 0) & (times[1:] < times[:-1]))).any():
        order = np.lexsort([times, storm_indices])
        fixes, storm_indices = fixes.take(order), storm_indices[order]

    def validate_column(column: str, is_invalid: BoolArray, problem: MessageLike) -> None:
        if is_invalid.any():
            index, value = min(fixes[column][np.asarray(is_invalid)].items())
            raise InputError(
                t"{source_name}, {index_label} {index}: {column} is {value}, which {problem}"
            )

    validate_column("lat", fixes["lat"].abs() > 90, "is beyond 90. Are the columns swapped?")
    validate_column("lon", fixes["lon"].abs() > 360, "is beyond 360. Give degrees.")
    validate_column(
        "storm",
        fixes["storm"].isin(_PLACEHOLDER_IDS),
        t"is a placeholder, not a unique storm ID. "
        t"Name an ID column with {Parameter('columns', {'storm': 'NAME'})}.",
    )
    validate_column(
        "wind",
        fixes["wind"] > MAX_WIND,
        t"is over the limit of {MAX_WIND} kt. Correct it, or give {Parameter('wind_unit')}.",
    )
    fixes["lon"] = fixes["lon"].mask(fixes["lon"].abs() > 180, _wrap_longitudes)
    is_duplicate, is_conflicting = _compare_simultaneous_fixes(fixes, storm_indices)
    validate_column(
        "storm",
        is_conflicting,
        "has two positions at one time. Give each storm a unique ID, and each fix its time of day.",
    )
    fixes["storm"], storm_indices = _disambiguate_storm_ids(fixes, storm_indices)
    seasons = fixes["season"].to_numpy()
    is_invalid_season = (np.floor(seasons) < seasons) | (np.abs(seasons) > MAX_YEAR)
    validate_column("season", is_invalid_season, "is not a year. Give an integer, such as 2005.")
    first_indices, _ = find_runs(storm_indices)
    fixes["season"] = _resolve_seasons(fixes[["time", "season", "lat"]].iloc[first_indices])[
        storm_indices
    ]
    fixes["basin"] = _resolve_basins(fixes)
    return (fixes[~is_duplicate] if is_duplicate.any() else fixes).reset_index(drop=True)


def _number_storms(fixes: pd.DataFrame) -> IntArray:
    """Return each fix's storm, numbered in order of appearance. Sources share no storm."""
    storm_codes, storm_ids, _ = factorize_column(fixes["storm"])
    source_codes, _, _ = factorize_column(fixes["source"])
    if (source_codes == source_codes[0]).all():
        return storm_codes
    return factorize_column(pd.Series(source_codes * len(storm_ids) + storm_codes))[0]


def _normalize_numbers(raw_fixes: pd.DataFrame, name: str) -> FloatArray:
    """Return the column `name` as floats, NaN where it is null or means "not measured"."""
    if name not in raw_fixes:
        return np.full(len(raw_fixes), np.nan)
    values = raw_fixes[name].to_numpy(float, copy=True, na_value=np.nan)
    if name in MISSING_VALUE_CODES or name in RADIUS_COLUMNS:
        values[(values < 0) | np.isin(values, MISSING_VALUE_CODES.get(name, ()))] = np.nan
    return values


def _normalize_strings(raw_fixes: pd.DataFrame, name: str) -> ExtensionArray:
    """Return the column `name` as stripped strings, null where blank, with codes in upper case."""
    if name not in raw_fixes:
        return pd.array(pa.nulls(len(raw_fixes), pa.large_string()), "string")
    codes, unique_values, _ = factorize_column(raw_fixes[name])
    labels = to_stripped_strings(pd.Series(unique_values))
    if name == "basin":
        labels = labels.str.upper().replace(BASIN_ALIASES)
    elif name in ("status", "record"):
        labels = labels.map(normalize_status, "ignore").astype("string")
    return labels.mask(labels == "").array.take(codes, allow_fill=True)


def _wrap_longitudes(lon: pd.Series) -> pd.Series:
    return (lon - 360 * np.sign(lon)).round(10)


def _compare_simultaneous_fixes(
    fixes: pd.DataFrame, storm_indices: IntArray
) -> tuple[BoolArray, BoolArray]:
    """Return whether each fix duplicates, or is too far from, a preceding one at the same time."""
    times, is_same_storm = fixes["time"].to_numpy(), storm_indices[1:] == storm_indices[:-1]
    indices = np.flatnonzero(is_same_storm & (times[1:] == times[:-1])) + 1
    current, previous = (
        np.nan_to_num(fixes[["lon", "lat", "wind"]].take(rows).to_numpy(), nan=-1)
        for rows in (indices, indices - 1)
    )
    distances = EARTH_SPHERE.compute_paired_distances(current[:, :2], previous[:, :2])
    is_duplicate, is_conflicting = np.zeros((2, len(fixes)), bool)
    is_duplicate[indices] = (current == previous).all(axis=1)
    is_conflicting[indices] = distances > MAX_SAME_STORM_DISTANCE
    return is_duplicate, is_conflicting


def _disambiguate_storm_ids(
    fixes: pd.DataFrame, storm_indices: IntArray
) -> tuple[pd.Series, IntArray]:
    """Return new IDs and storm indices. Storms with a reused ID get their start date appended."""
    is_same_id = storm_indices[1:] == storm_indices[:-1]
    starts_reuse = is_same_id & (np.diff(fixes["time"].to_numpy()) > _MAX_FIX_INTERVAL)
    if not starts_reuse.any():
        return fixes["storm"], storm_indices
    split_indices = np.append(0, np.cumsum(starts_reuse | ~is_same_id))
    first_fixes = fixes.iloc[find_runs(split_indices)[0]]
    dated_ids = first_fixes["storm"] + first_fixes["time"].dt.strftime("-%Y%m%d").astype("string")
    has_reused_id = np.isin(storm_indices, storm_indices[1:][starts_reuse])
    return fixes["storm"].mask(has_reused_id, dated_ids.array.take(split_indices)), split_indices


def _resolve_seasons(first_fixes: pd.DataFrame) -> IntArray:
    """Return each storm's declared season or, if it is null, the season of its first fix."""
    times, declared_seasons = first_fixes["time"].dt, first_fixes["season"]
    # A southern season runs from July to June, and is named after the year in which it ends.
    derived_seasons = times.year + ((first_fixes["lat"] < 0) & (times.month > 6))
    return np.where(declared_seasons.isna(), derived_seasons, declared_seasons).astype(np.int64)


def _resolve_basins(fixes: pd.DataFrame) -> pd.Series:
    """Return each fix's declared basin code or, if it is not valid, the basin of its position."""
    is_valid = fixes["basin"].isin(BASIN_BITS)
    if is_valid.all():
        return fixes["basin"]
    basin_indices = np.log2(get_basin_masks(fixes[["lon", "lat"]].to_numpy())).astype(int)
    return fixes["basin"].where(is_valid, pd.array(list(BASIN_BITS), "string").take(basin_indices))
