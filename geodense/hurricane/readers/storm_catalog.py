"""A parser for the synthetic tracks of STORM (Bloemendaal et al. 2020).

Each line is one three-hour step, with the 13 numbers of `_FIELDS` and no header. Some copies have
a date after the month, which is ignored.
"""

import numpy as np
import pyarrow as pa
from pyarrow import csv

from geodense.errors import InputError
from geodense.hurricane.basins import BASIN_BITS
from geodense.hurricane.readers.normalization import KNOTS_PER_UNIT
from geodense.hurricane.readers.text_lines import (
    ParsedSource,
    split_lines,
    starts_with_pattern,
    validate_lines,
)
from geodense.units import METERS

_FIELDS = [
    *("year", "month", "number", "step", "basin", "lat", "lon", "pressure"),
    *("wind", "rmw", "category", "is_over_land", "land_distance"),
]
_NUMBER_PATTERN = r" *-?\d+(?:\.\d*)?(?:e[-+]?\d+)? *"
_DATE_PATTERN = r"\d{4}-\d\d-\d\d[ T][\d:]+"
_LINE_PATTERN = (
    r" *\d{1,5}(?:\.0*)?, *(?:[1-9]|1[0-2])(?:\.0*)?,"
    rf"(?:{_DATE_PATTERN},)?(?: *\d{{1,5}}(?:\.0*)?,){{2}}"
    rf" *[0-5](?:\.0*)?(?:,{_NUMBER_PATTERN}){{8}}"
)
_BASIN_CODES = ["EP", "NA", "NI", "SI", "SP", "WP"]
_STEP = np.timedelta64(3, "h")
#: Simulated year 0 is dated in this year, so that a file of 1,000 years can be saved in any format.
_EPOCH = np.datetime64("2000-01")
#: STORM derived its ten-minute winds from one-minute winds with this factor.
_WIND_RATIO = 0.88


def is_storm_catalog(text: bytes) -> bool:
    """Return whether UTF-8 `text` starts like a STORM file."""
    return starts_with_pattern(text, rf"{_LINE_PATTERN}(?:[\r\n]|$)")


def parse_storm_catalog(text: bytes) -> ParsedSource:
    """Return the fixes in UTF-8 `text`, indexed by one-based line number."""
    lines = split_lines(text)
    validate_lines(lines, lines.str.fullmatch(_LINE_PATTERN), "is not a complete STORM line")
    numbers = "\n".join(lines.str.replace(f"{_DATE_PATTERN},| ", "", regex=True).tolist())
    table = csv.read_csv(
        pa.py_buffer(f"{numbers}\n".encode()),
        csv.ReadOptions(column_names=_FIELDS),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(_FIELDS, pa.float64())),
    )
    fields = table.to_pandas().set_axis(lines.index)
    keys = fields[["basin", "year", "number"]].astype(int)
    basins = keys["basin"].map(dict(enumerate(_BASIN_CODES))).astype("str")
    storms = basins + "-" + keys["year"].astype("str") + "-" + keys["number"].astype("str")
    if (is_repeated := fields.duplicated(["basin", "year", "number", "step"])).any():
        raise InputError(
            f"Line {is_repeated.idxmax()} repeats a step of storm {storms[is_repeated].iloc[0]}. "
            "Give several STORM files as a list, not concatenated."
        )
    months = 12 * fields["year"] + fields["month"].groupby(storms).transform("first") - 1
    times = _EPOCH + months.to_numpy(np.int64) + fields["step"].to_numpy(np.int64) * _STEP
    fixes = fields[["lat", "pressure"]].assign(
        lon=fields["lon"] % 360,  # a track continues past 360° at Greenwich
        storm=storms,
        season=fields["year"],
        time=times.astype("datetime64[us]"),
        wind=fields["wind"] * KNOTS_PER_UNIT["m/s"],
        rmw=fields["rmw"] * METERS["km"] / METERS["nmi"],
    )
    basin_mask = sum(BASIN_BITS[code] for code in basins.unique())
    return ParsedSource(fixes, 10, _WIND_RATIO, basin_mask, is_synthetic=True)
