"""Datetimes from several columns: a date and a time of day, or year, month, day and hour."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from geodense.errors import InputError, Row
from geodense.hurricane.seasons import MAX_YEAR
from geodense.io.tabular.times import parse_times, parse_times_of_day
from geodense.typing import FloatArray

type DatetimeArray = NDArray[np.datetime64]

DATETIME_COMPONENTS = ("year", "month", "day", "hour")
_TIME_OF_DAY_PATTERN = r"(?i)^\d{1,2}:?(\d\d)?(:\d\d)? ?([ap]m|z|utc)?$"
#: The number of values that determine whether a column holds times of day.
_SAMPLE_SIZE = 100


def assemble_datetimes(
    year: FloatArray,
    month: FloatArray,
    day: FloatArray,
    hour: FloatArray,
    minute: FloatArray | float,
) -> DatetimeArray:
    """Return the datetime of each set of components, or NaT where it is not valid."""
    # pandas would carry hour 25 over to the next day, and day 101 over to the next month.
    is_valid = (hour >= 0) & (hour < 24) & (minute >= 0) & (minute < 60)
    for values, maximum in (year, MAX_YEAR - 1), (month, 12), (day, 31):
        is_valid &= (values >= 0) & (values <= maximum) & (values == np.floor(values))
    year, month, day = np.where(is_valid, [year, month, day], np.nan)
    dates = pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce")
    seconds = np.where(is_valid, hour * 3600 + minute * 60, np.nan)
    return dates.to_numpy("datetime64[us]") + seconds.astype("timedelta64[s]")


def parse_fix_times(
    columns: Mapping[str, pd.Series], numeric_columns: Mapping[str, FloatArray]
) -> DatetimeArray:
    """Return UTC times from the role time, from date with time or hour, or from the components."""
    if "time" in columns and ("date" not in columns or not _is_time_of_day(columns["time"])):
        return _parse_utc_datetimes(columns["time"])
    if "date" in columns:
        dates = _parse_utc_datetimes(columns["date"])
        time_column = columns.get("time", columns.get("hour"))
        if time_column is None:
            return dates
        return dates.astype("datetime64[D]") + _parse_time_of_day(time_column)
    year, month, day, hour = (numeric_columns[role] for role in DATETIME_COMPONENTS)
    minute = np.nan_to_num(numeric_columns.get("minute", 0.0))
    times = assemble_datetimes(year, month, day, hour, minute)
    is_invalid = np.isnat(times) & ~np.isnan(year + month + day + hour)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        values = ", ".join(f"{role}={numeric_columns[role][row]:g}" for role in DATETIME_COMPONENTS)
        raise InputError(t"{Row(row)}: {values} is not a valid datetime. Correct that row.")
    return times


def _parse_utc_datetimes(column: pd.Series) -> DatetimeArray:
    return parse_times(column, str(column.name)).to_numpy("datetime64[us]")


def _is_time_of_day(column: pd.Series) -> bool:
    sample = to_stripped_strings(column.dropna()[:_SAMPLE_SIZE])
    return bool(sample.str.match(_TIME_OF_DAY_PATTERN).any())


def to_stripped_strings(column: pd.Series) -> pd.Series:
    """Convert `column` to strings without surrounding whitespace. The float 7.0 becomes "7"."""
    return column.convert_dtypes().astype("string").str.strip()


def _parse_time_of_day(column: pd.Series) -> NDArray[np.timedelta64]:
    """Return the time since midnight of values such as 18:00, 1800, 18 or 6:00 PM."""
    strings = to_stripped_strings(column)
    if strings.str.fullmatch(r"\d{3,4}").any():  # a numeric column stores 0030 as 30
        strings = strings.str.zfill(4)
    text = pa.table({"text": strings.array})["text"].cast(pa.string())
    return parse_times_of_day(text, str(column.name))[0]
