"""A parser for ATCF best tracks ("b-decks"), the format of the NHC and the JTWC.

A fix has one line for each wind speed (34, 50, 64 kt) whose radii it records. Positions are in
tenths of a degree. The fields after the pressure are optional.
"""

import numpy as np
import pandas as pd

from geodense.hurricane.readers.text_lines import (
    ParsedSource,
    split_lines,
    starts_with_pattern,
    validate_lines,
)

_PREFIX_PATTERN = r"[A-Z]{2}, *\d{1,2}, *\d{10},"
_FIX_PATTERN = (
    _PREFIX_PATTERN + r"\d{0,2},BEST,0+,\d{1,3}[NS],\d{1,4}[EW],-?\d{1,3}"
    r"(,-?\d{0,4},?|,-?\d{0,4},[A-Z]{0,2}(,\d{0,3},[A-Z]{0,3}(,-?\d{0,4}){4}(,.*)?|,*))?"
)
_FIELD_INDICES = {
    "basin": 0,
    "number": 1,
    "hour": 2,
    "minute": 3,
    "lat": 6,
    "lon": 7,
    "wind": 8,
    "pressure": 9,
    "status": 10,
    "threshold": 11,
    "radius_code": 12,
    "ne": 13,
    "se": 14,
    "sw": 15,
    "nw": 16,
    "rmw": 19,
    "name": 27,
}
_QUADRANTS = ("ne", "se", "sw", "nw")
#: After a longer interval, a cyclone number belongs to a storm of another season.
_MAX_FIX_INTERVAL = pd.Timedelta(days=30)


def is_atcf(text: bytes) -> bool:
    """Return whether UTF-8 `text` starts like an ATCF file."""
    return starts_with_pattern(text, _PREFIX_PATTERN)


def parse_atcf(text: bytes) -> ParsedSource:
    """Return the fixes in UTF-8 `text`, indexed by the number of each one's first line."""
    lines = split_lines(text)
    compact_lines = lines.str.replace(" ", "")
    problem = "is not a complete line of an ATCF best track, whose technique is BEST"
    validate_lines(lines, compact_lines.str.fullmatch(_FIX_PATTERN), problem)
    fields = compact_lines.str.split(",", expand=True).reindex(columns=[*_FIELD_INDICES.values()])
    fields = fields.set_axis([*_FIELD_INDICES], axis=1).astype("str").replace("", None)
    numbers = (
        fields[["minute", "wind", "pressure", "threshold", *_QUADRANTS, "rmw"]]
        .apply(pd.to_numeric, errors="coerce")
        .astype(float)
    )
    minutes = numbers["minute"].fillna(0)
    times = pd.to_datetime(fields["hour"], format="%Y%m%d%H", errors="coerce")
    validate_lines(lines, times.notna() & (minutes < 60), "has an invalid date or time")
    times += pd.to_timedelta(minutes, "min")

    fixes = fields[["basin", "status", "name"]].assign(
        time=times, wind=numbers["wind"].where(numbers["wind"] > 0), **numbers[["pressure", "rmw"]]
    )
    for name, negative_suffix in ("lat", "S"), ("lon", "W"):
        signs = np.where(fields[name].str.endswith(negative_suffix), -1, 1)
        fixes[name] = signs * fields[name].str[:-1].astype(int) / 10
    is_circle, is_by_quadrant = fields["radius_code"] == "AAA", fields["radius_code"] == "NEQ"
    for quadrant in _QUADRANTS:
        radii = numbers[quadrant].where(is_by_quadrant, numbers["ne"].where(is_circle))
        for knots in (34, 50, 64):
            fixes[f"r{knots}_{quadrant}"] = radii.where(numbers["threshold"] == knots)

    cyclones = fields["basin"] + fields["number"].str.zfill(2)
    starts_storm = (cyclones != cyclones.shift()) | (times.diff().abs() > _MAX_FIX_INTERVAL)
    # A southern season is named after the year in which it ends.
    seasons = times.dt.year + ((fields["basin"] == "SH") & (times.dt.month > 6))
    fixes["season"] = seasons.where(starts_storm).ffill()
    fixes["storm"] = cyclones + fixes["season"].astype(int).astype("str")
    # A storm is called INVEST, or by its number, until it is named.
    fixes["name"] = fixes.groupby("storm")["name"].transform("last")
    fixes = fixes.reset_index(names="line").groupby(["storm", "time"], as_index=False).first()
    return ParsedSource(fixes.set_index("line"))
