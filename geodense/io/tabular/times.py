"""Parse time columns and duration arguments."""

import datetime
import re
import sys
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pandas as pd
lazy import pyarrow.compute as pc

from geodense.errors import InputError, Parameter, Row
from geodense.io.tabular import number_parsing
from geodense.typing import DateOrder, FloatArray
from geodense.units import parse_quantity
lazy from geodense.io.tabular.datetime_parsing import parse_datetimes

_SECONDS_PER_UNIT = {
    unit: seconds
    for seconds, aliases in {
        1.0: "s sec secs second seconds",
        60.0: "min m mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86_400.0: "d day days",
        604_800.0: "w week weeks",
        0.001: "ms",
    }.items()
    for unit in aliases.split()
}
#: The `numpy.timedelta64` units that are not a fixed number of seconds.
_VARIABLE_LENGTH_UNITS = "Y", "M", "generic"
#: The boundary between the terms of "1h 30min". An "e" directly before a digit is an exponent.
_TERM_BOUNDARY = re.compile(r"(?i)(?<=[a-df-z]) *(?=\d)|(?<=e) +(?=\d)")
#: 1980 to 2100. A number outside this range is not assumed to be Unix time.
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 315_532_800, 4_102_444_800
#: Unix time in seconds, milliseconds, microseconds or nanoseconds.
_TICKS_PER_SECOND = 1, 1e3, 1e6, 1e9
_SECONDS_PER_DAY = 86_400
_SECONDS_PER_YEAR = 365 * _SECONDS_PER_DAY
#: The pattern of a year and of a month, the substitution for its first day, and its length.
_PARTIAL_DATES = (
    (r"^(\d{4})$", r"\1-01-01", _SECONDS_PER_YEAR),
    (r"^(\d{4})[-/](\d\d?)$", r"\1-\2-01", 30 * _SECONDS_PER_DAY),
    (r"^(\d\d?|[A-Za-z]{3,9})[-/ ](\d{4})$", r"\2-\1-01", 30 * _SECONDS_PER_DAY),
)


def parse_times(
    values: pd.Series,
    column_label: str,
    date_order: DateOrder | None = None,
    resolution: float = 0.0,
) -> pd.Series:
    """Convert `values` to datetimes, NaT where missing, with a time zone if the values have one.

    A year or a month is its first instant if `resolution`, in seconds, is at least that long, and
    otherwise missing. Messages include `column_label` verbatim, so the caller quotes it.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).infer_objects()
    dtype_kind = values.dtype.kind
    if dtype_kind == "M" and not isinstance(values.dtype, pd.ArrowDtype):
        return values
    if dtype_kind == "m":
        return pd.Timestamp(0) + values.astype("timedelta64[us]")
    if dtype_kind in "iuf":
        times = _parse_numeric_times(
            values.to_numpy(np.float64, na_value=np.nan), column_label, resolution
        )
    elif dtype_kind == "M" and pa.types.is_timestamp(values.dtype.pyarrow_dtype):
        times = pa.array(values)
    else:
        text = pa.table({"text": values.astype("string").array})["text"]
        times = _parse_text_times(text.cast(pa.string()), column_label, date_order, resolution)
    return pd.Series(times.to_pandas().array, values.index, name=values.name)


def combine_date_and_time(
    dates: pd.Series, times_of_day: pd.Series, date_name: str, time_name: str
) -> pd.Series:
    """Add `times_of_day`, such as 18:00, 6 pm or 1800, to the parsed `dates`."""
    local_dates = dates.dt.tz_localize(None)
    has_time = (local_dates > local_dates.dt.normalize()).to_numpy()
    if has_time.any():
        raise InputError(
            t"{Row(int(has_time.argmax()))}: the column {date_name!r} already has a time of day. "
            t"Give {Parameter('time', date_name)} alone, or the date column first."
        )
    time_zone = dates.dt.tz
    if times_of_day.dtype.kind == "m":
        offsets = times_of_day.astype("timedelta64[us]").to_numpy()
    else:
        text = _format_times_of_day(times_of_day, time_name)
        offsets, has_time_zone = parse_times_of_day(text, time_name)
        time_zone = "UTC" if has_time_zone else time_zone
    return (local_dates + offsets).dt.tz_localize(time_zone, ambiguous="NaT", nonexistent="NaT")


def parse_times_of_day(text: pa.ChunkedArray, name: str) -> tuple[NDArray[np.timedelta64], bool]:
    """Return the time since midnight of each value, and whether it was converted to UTC."""
    times = parse_datetimes(text, repr(name), date_prefix="1970-01-01 ")
    offsets = times.cast(pa.int64()).cast(pa.duration("us")).to_numpy(zero_copy_only=False)
    return offsets, times.type.tz is not None


def parse_iso8601(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Parse `text`, or return None unless every value is strict ISO 8601.

    A UTC offset common to all values is preserved; mixed offsets are converted to UTC.
    """
    naive_times = number_parsing.cast_or_none(text, pa.timestamp("us"))
    if naive_times is not None:
        return naive_times
    utc_times = number_parsing.cast_or_none(text, pa.timestamp("us", "UTC"))
    if utc_times is not None:
        offset = text.drop_null()[0].as_py()[-6:]
        if (
            re.fullmatch(r"[-+](?!00:00)\d\d:\d\d", offset)
            and pc.all(pc.ends_with(text, offset)).as_py()
        ):
            return utc_times.cast(pa.timestamp("us", offset))
    return utc_times


def parse_duration(value: object, parameter: str) -> float:
    """Convert `value`, a timedelta or a string such as "15 min" or "1h 30min", to seconds."""
    if (
        isinstance(value, np.timedelta64)
        and np.datetime_data(value.dtype)[0] not in _VARIABLE_LENGTH_UNITS
    ):
        with suppress(OverflowError, ValueError):  # `parse_quantity` rejects what is left
            value = pd.Timedelta(value)
    if isinstance(value, datetime.timedelta):
        value = f"{value.total_seconds()} s"
    if isinstance(value, str) and re.fullmatch(r"[\d. ]+M *", value):
        raise InputError(
            t"{Parameter(parameter, value)} could be minutes or months; write min or days."
        )
    has_terms = isinstance(value, str) and not value[:1].isalpha()
    terms = _TERM_BOUNDARY.split(str(value)) if has_terms else [value]
    quantities = [parse_quantity(term, parameter, _SECONDS_PER_UNIT) for term in terms]
    if not all(has_unit for _, has_unit in quantities):
        raise InputError(
            t"{Parameter(parameter, value)} needs a unit, as in '30 s', '15 min' or '2 h'."
        )
    return min(sum(seconds for seconds, _ in quantities), sys.float_info.max)


def _parse_text_times(
    text: pa.ChunkedArray, column_label: str, date_order: DateOrder | None, resolution: float
) -> pa.Array | pa.ChunkedArray:
    if (times := parse_iso8601(text)) is not None:
        return times
    text = number_parsing.nullify_missing(text)
    if (times := parse_iso8601(text)) is not None:
        return times
    if (numbers := number_parsing.cast_or_none(text, pa.float64())) is not None:
        return _parse_numeric_times(numbers.to_numpy(), column_label, resolution)
    return parse_datetimes(
        _complete_dates(text, column_label, resolution), column_label, date_order
    )


def _complete_dates(text: pa.ChunkedArray, column_label: str, resolution: float) -> pa.ChunkedArray:
    """Replace each year or month by its first day, or by null if it exceeds `resolution`."""
    for pattern, first_day, length in _PARTIAL_DATES:
        is_partial = pc.match_substring_regex(text, pattern)
        if not pc.any(is_partial).as_py():
            continue
        if resolution >= length:
            text = pc.replace_substring_regex(text, pattern, first_day)
            continue
        example = text.filter(is_partial)[0].as_py()
        text = pc.if_else(is_partial, None, text)
        if text.null_count == len(text):
            raise InputError(
                t"The column {column_label} holds no complete date, only values such as "
                t"{example!r}. These need a {Parameter('time_eps')} of at least "
                t"{length / _SECONDS_PER_DAY:g} days."
            )
    return text


def _format_times_of_day(values: pd.Series, name: str) -> pa.ChunkedArray:
    """Return `values` as text, with the leading zeros that hhmm and hhmmss lose as numbers."""
    text = pa.table({"text": values.astype("string").array})["text"].cast(pa.string())
    text = number_parsing.nullify_missing(text)
    integers = number_parsing.cast_or_none(text, pa.float64())
    integers = None if integers is None else number_parsing.cast_or_none(integers, pa.int64())
    if integers is None or integers.null_count == len(integers):
        return text
    if values.dtype.kind == "f":
        text = integers.cast(pa.string())
    width = pc.max(pc.binary_length(text)).as_py()
    if width <= 2 and not re.search("(?i)hour|^h[hr]?$", name):
        raise InputError(
            t"The column {name!r} holds numbers of one or two digits, which could be hours or "
            t"hhmm. Write them as in 18:00, or name the column 'hour'."
        )
    return pc.utf8_lpad(text, width + width % 2, "0")


def _parse_numeric_times(
    numbers: FloatArray, column_label: str, resolution: float
) -> pa.Array | pa.ChunkedArray:
    """Parse compact dates such as 20240131, or Unix time in the unit that puts all in range."""
    is_missing = np.isnan(numbers)
    valid_numbers = numbers[~is_missing]
    if not len(valid_numbers):
        return pa.nulls(len(numbers), pa.timestamp("us"))
    minimum, maximum = valid_numbers.min(), valid_numbers.max()
    if (
        resolution >= _SECONDS_PER_YEAR
        and minimum >= 1000
        and maximum < 2200
        and not (valid_numbers % 1).any()
    ):
        years = (np.where(is_missing, 1970, numbers) - 1970).astype("datetime64[Y]")
        return pa.array(years.astype("datetime64[us]"), mask=is_missing)
    has_date_length = minimum >= 1e7 and maximum < 1e14
    dates = _parse_compact_dates(numbers, column_label) if has_date_length else None
    for ticks_per_second in _TICKS_PER_SECOND:
        min_seconds, max_seconds = minimum / ticks_per_second, maximum / ticks_per_second
        if min_seconds >= _MIN_UNIX_SECONDS and max_seconds < _MAX_UNIX_SECONDS:
            if dates is not None:
                raise InputError(
                    t"The column {column_label} holds numbers such as {valid_numbers[0]:.0f}, "
                    t"which could be Unix time or the digits of a date. "
                    t"Write them as in 2024-01-31 18:00."
                )
            microseconds = np.rint(np.where(is_missing, 0, numbers) * (1e6 / ticks_per_second))
            return pa.array(
                microseconds.astype(np.int64), pa.timestamp("us", "UTC"), mask=is_missing
            )
    if dates is None:
        raise InputError(
            t"The column {column_label} holds numbers from {minimum:.15g} to {maximum:.15g}, which "
            t"are not Unix time since 1980, so their unit and origin are unknown. Write them as in "
            t"2024-01-31 18:00, or convert them with "
            t"pandas.to_datetime(column, unit=..., origin=...)."
        )
    return dates


def _parse_compact_dates(numbers: FloatArray, column_label: str) -> pa.Array | None:
    """Parse YYYYMMDD[hh[mm[ss]]], or return None unless all are dates from 1700 to 2199."""
    column = pa.chunked_array([pa.array(numbers, from_pandas=True)])
    try:
        parse_datetimes(column[:100].cast(pa.int64()).cast(pa.string()), column_label)  # fail fast
        times = parse_datetimes(column.cast(pa.int64()).cast(pa.string()), column_label)
    except InputError, pa.ArrowInvalid:
        return None
    years = pc.min_max(pc.year(times)).as_py()
    return times if years["min"] >= 1700 and years["max"] < 2200 else None
