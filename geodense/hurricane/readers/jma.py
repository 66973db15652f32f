"""A parser for the best tracks of the Japan Meteorological Agency (RSMC Tokyo).

Each storm has a header line that starts with 66666, then one fixed-width line per fix. Positions
are in tenths of a degree, and winds are ten-minute means in knots, recorded since 1977. The radii
describe an off-center circle rather than quadrants, and are not read.
"""

import pandas as pd

from geodense.hurricane.basins import BASIN_BITS
from geodense.hurricane.readers.text_lines import (
    ParsedSource,
    split_lines,
    starts_with_pattern,
    validate_lines,
)

_HEADER_PATTERN = r"66666 (?P<storm>\d{4}) +(?P<count>\d{1,3}) "
_FIX_PATTERN = (
    r"^(?P<time>\d{8}) 002 (?P<grade>\d) +(?P<lat>\d{1,3}) +(?P<lon>\d{1,4}) +(?P<pressure>\d{3,4})"
    r"(?: +(?P<wind>\d{3})(?: +\d{5} \d{4} \d{5} \d{4})?)?(?: +(?P<landfall>#))?$"
)
_NAME_COLUMNS = slice(30, 50)
_STATUS_BY_GRADE = {"2": "TD", "3": "TS", "4": "STS", "5": "TY", "6": "EX", "9": "TS"}
#: Years have two digits, and the record starts in 1951.
_FIRST_YEAR = 1951


def is_jma(text: bytes) -> bool:
    """Return whether UTF-8 `text` starts like a JMA best track file."""
    return starts_with_pattern(text, _HEADER_PATTERN)


def parse_jma(text: bytes) -> ParsedSource:
    """Return the fixes in UTF-8 `text`, indexed by one-based line number."""
    lines = split_lines(text).str.lstrip()
    headers, fields = lines.str.extract(f"^{_HEADER_PATTERN}"), lines.str.extract(_FIX_PATTERN)
    is_header, is_fix = headers["storm"].notna(), fields["time"].notna()
    validate_lines(lines, is_header | is_fix, "is not a complete line of a JMA best track")
    fix_counts = is_fix.groupby(is_header.cumsum()).transform("sum")
    has_declared_count = ~is_header | (fix_counts == headers["count"].astype(float))
    validate_lines(lines, has_declared_count, "declares another number of fixes than follow it")

    storms = headers["storm"].ffill()[is_fix]
    names = lines.str[_NAME_COLUMNS].where(is_header).ffill()[is_fix]
    fields = fields[is_fix]
    time_texts = _expand_years(fields["time"]).astype("str") + fields["time"].str[2:]
    times = pd.to_datetime(time_texts, format="%Y%m%d%H", errors="coerce")
    validate_lines(lines, times.notna(), "has an invalid date or time")
    winds = fields["wind"].astype(float)
    columns = {
        "storm": storms,
        "name": names,
        "season": _expand_years(storms),
        "time": times,
        "status": fields["grade"].map(_STATUS_BY_GRADE),
        "wind": winds.where(winds > 0),  # 0 stands for any wind below 35 kt
        "pressure": fields["pressure"].astype(float),
        "record": fields["landfall"].map({"#": "L"}),
        "lon": fields["lon"].astype(float) / 10,
        "lat": fields["lat"].astype(float) / 10,
    }
    return ParsedSource(pd.DataFrame(columns), wind_period=10, basin_mask=BASIN_BITS["WP"])


def _expand_years(texts: pd.Series) -> pd.Series:
    """Return the year that the first two digits of each text stand for."""
    return _FIRST_YEAR + (texts.str[:2].astype(int) - _FIRST_YEAR) % 100
