"""A parser for HURDAT2, the format of the US National Hurricane Center.

Each storm has a header line (ID, name, fix count), then one line per fix: date, time, record,
status, latitude, longitude, wind, pressure, twelve wind radii and, since 2022, the radius of
maximum wind. Only winds and pressures have a missing-value code: 99.0W is a valid longitude.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from geodense._numba.parallel import parallel_for
from geodense.errors import InputError, emit_warning
from geodense.hurricane.readers.datetime_parsing import assemble_datetimes
from geodense.hurricane.readers.normalization import RADIUS_COLUMNS
from geodense.hurricane.readers.text_lines import SAMPLE_BYTES
from geodense.typing import BoolArray, FloatArray

_HEADER_PATTERN = r"[A-Z]{2}[0-9]{6},[^,\n]*,[0-9]{1,6}"
_DEGREES_PATTERN = r"-?[0-9]{1,3}(\.[0-9]{1,6})?"
_INTEGER_PATTERN = r"-?[0-9]{1,4}"
_FIX_PREFIX_PATTERN = (
    rf"[0-9]{{8}},[0-9]{{1,4}},[A-Z]?,[A-Z]{{0,2}},{_DEGREES_PATTERN}[NS],{_DEGREES_PATTERN}[EW]"
)
_MEASUREMENTS_PATTERN = rf"(,{_INTEGER_PATTERN}){{14,15}}"
_FIX_PATTERN = _FIX_PREFIX_PATTERN + _MEASUREMENTS_PATTERN
#: A line that starts like a fix or a header, whether or not it is valid.
_DATA_LINE_PATTERN = "[0-9]{8},.*|[A-Z]{2}[0-9]{6},.*"
#: A blank line, or the tags of a page that was saved from a browser.
_HTML_TAGS_PATTERN = "(<[^>]*>)*"
_EXAMPLE_FIX = "'20210829, 1655, L, HU, 29.1N, 90.2W, 130, 931' and 12 or 13 radii"
#: Typos in NOAA's releases. A position that lacks only its comma is repaired.
_MISSING_COMMA_PATTERN = r"^((?:[^,]*,){4}[0-9.]+[NS])([0-9.]+[EW],)"
#: A fix that is complete, but whose position is not valid, is skipped.
_INVALID_POSITION_PATTERN = (
    r"[0-9]{8},[0-9]{1,4},[A-Z]?,[A-Z]{0,2},[-0-9.NSEW]*,[-0-9.NSEW]*" + _MEASUREMENTS_PATTERN
)
_MAX_REPORTED_LINES = 10
_MIN_CHUNK_SIZE = 8192
_MEASUREMENT_COLUMNS = ["wind", "pressure", *RADIUS_COLUMNS]
_FIX_SCHEMA = pa.schema(
    dict.fromkeys(["date", "time"], pa.int64())
    | dict.fromkeys(["record", "status", "lat", "lon"], pa.large_string())
    | dict.fromkeys(_MEASUREMENT_COLUMNS, pa.float64())
)


def is_hurdat(text: bytes) -> bool:
    """Return whether UTF-8 `text` starts like a HURDAT2 file."""
    sample = _normalize_text(text[:SAMPLE_BYTES]).decode(errors="ignore")
    if len(text) > SAMPLE_BYTES:  # the start of a table's row can look like a header
        sample = sample.rpartition("\n")[0]
    return bool(re.search(rf"(?m)^({_HEADER_PATTERN},*$|{_FIX_PREFIX_PATTERN})", sample))


def parse_hurdat(text: bytes, source_name: str) -> pd.DataFrame:
    """Return the fixes in UTF-8 `text`, indexed by one-based line number."""

    def create_line_error(line_index: int, problem: str) -> InputError:
        excerpt = text.splitlines()[line_index].decode().strip()[:60]
        return InputError(f"{source_name}, line {line_index + 1}: {excerpt!r} {problem}")

    lines = pc.split_pattern(pa.array([_normalize_text(text)], pa.large_string()), "\n").flatten()
    lines = pc.utf8_rtrim(lines, ",")
    is_header, is_fix = _match_lines(lines, _HEADER_PATTERN), _match_lines(lines, _FIX_PATTERN)
    is_valid = is_header | is_fix | _match_lines(lines, _HTML_TAGS_PATTERN)
    is_repaired, is_skipped = np.zeros((2, len(lines)), bool)
    if not is_valid.all():
        lines = pc.replace_substring_regex(lines, _MISSING_COMMA_PATTERN, r"\1,\2")
        is_repaired = ~is_fix & _match_lines(lines, _FIX_PATTERN)
        is_skipped = ~is_fix & ~is_repaired & _match_lines(lines, _INVALID_POSITION_PATTERN)
        is_fix = is_fix | is_repaired | is_skipped
        is_valid |= is_fix
    header_lines, fix_lines = np.flatnonzero(is_header), np.flatnonzero(is_fix)
    # Any text that is not data, such as a title, may precede the first header.
    first_header = header_lines[0] if len(header_lines) else len(lines)
    is_valid[:first_header] = ~_match_lines(lines[:first_header], _DATA_LINE_PATTERN)
    if not is_valid.all():
        raise create_line_error(
            int(is_valid.argmin()),
            "is not a complete HURDAT2 line. A storm starts like 'AL092021, IDA, 40,' and each "
            f"fix is like {_EXAMPLE_FIX}. Correct the line or, if the file is truncated, "
            "download it again.",
        )

    storm_ids, names, declared_counts = _split_fields(lines.take(header_lines), 3)
    fix_counts = np.diff(np.searchsorted(fix_lines, header_lines), append=len(fix_lines))
    if (is_mismatch := fix_counts != _parse_floats(declared_counts)).any():
        index = int(is_mismatch.argmax())
        last_line = max(header_lines[index], *fix_lines[: fix_counts[: index + 1].sum()][-1:], 0)
        raise create_line_error(
            header_lines[index],
            f"declares {declared_counts[index]} fixes, but {fix_counts[index]} follow, up to line "
            f"{last_line + 1}. Correct the count or, if the file is truncated, download it again.",
        )

    _warn_about_lines(source_name, is_repaired, "added the comma missing from the position in")
    _warn_about_lines(source_name, is_skipped, "skipped the fix without a valid position in")
    storm_indices = np.repeat(np.arange(len(header_lines)), fix_counts)[~is_skipped[fix_lines]]
    fix_lines = fix_lines[~is_skipped[fix_lines]]

    fields = pa.concat_tables(_map_chunks(_read_fix_fields, lines.take(fix_lines)))
    year_and_month, day = np.divmod(fields["date"].to_numpy(), 100)
    year, month = np.divmod(year_and_month, 100)
    hour, minute = np.divmod(fields["time"].to_numpy(), 100)
    times = assemble_datetimes(year, month, day, hour, minute)
    if (is_invalid := np.isnat(times)).any():
        raise create_line_error(
            fix_lines[is_invalid.argmax()],
            "has an invalid date or time; write them as YYYYMMDD, HHMM.",
        )

    columns = {
        "storm": storm_ids.take(storm_indices),
        "name": names.take(storm_indices),
        "season": _parse_floats(pc.utf8_slice_codeunits(storm_ids, 4))[storm_indices],
        "basin": pc.utf8_slice_codeunits(storm_ids, 0, 2).take(storm_indices),
        "time": times,
        "lon": _parse_degrees(fields["lon"], negative_suffix="W"),
        "lat": _parse_degrees(fields["lat"], negative_suffix="S"),
        **{name: fields[name] for name in ("status", "record", *_MEASUREMENT_COLUMNS)},
    }
    return pa.table(columns).to_pandas().set_axis(fix_lines + 1)


def _warn_about_lines(source_name: str, is_affected: BoolArray, action: str) -> None:
    if len(numbers := np.flatnonzero(is_affected) + 1):
        listing = ", ".join(f"line {number}" for number in numbers[:_MAX_REPORTED_LINES])
        other_count = len(numbers) - _MAX_REPORTED_LINES
        suffix = f" and {other_count:,} more" if other_count > 0 else ""
        emit_warning(f"{source_name}: {action} {listing}{suffix}.")


def _normalize_text(text: bytes) -> bytes:
    """Remove spaces and quotes, and undo a spreadsheet's delimiters, decimals and line endings."""
    delimiter_match = re.search(rb'[0-9]{8}"? *([;\t|])', text[:SAMPLE_BYTES])
    translation = bytes.maketrans(b"," + delimiter_match[1], b".,") if delimiter_match else None
    if b"\r" in text:
        text = b"\n".join(text.splitlines())
    return text.translate(translation, b' "')


def _match_lines(lines: pa.Array, pattern: str) -> BoolArray:
    masks = _map_chunks(partial(pc.match_substring_regex, pattern=f"^({pattern})$"), lines)
    return pa.concat_arrays(masks).to_numpy(zero_copy_only=False)


def _map_chunks[Result](function: Callable[[pa.Array], Result], lines: pa.Array) -> list[Result]:
    """Apply `function` to consecutive slices of `lines`, on all threads."""
    return parallel_for(
        lambda start, stop: function(lines[start:stop]), len(lines), min_chunk_size=_MIN_CHUNK_SIZE
    )


def _split_fields(lines: pa.Array, field_count: int) -> list[pa.Array]:
    """Return the first `field_count` fields of `lines`, as one array per field."""
    fields = pc.split_pattern(lines, ",", max_splits=field_count)
    return [pc.list_element(fields, index) for index in range(field_count)]


def _read_fix_fields(lines: pa.Array) -> pa.Table:
    """Return the columns of `_FIX_SCHEMA` for `lines` that match `_FIX_PATTERN`."""
    if not len(lines):
        return _FIX_SCHEMA.empty_table()
    # Lines from before 2022 have no radius of maximum wind, so a missing value is appended.
    is_complete = pc.equal(pc.count_substring(lines, ","), len(_FIX_SCHEMA) - 1)
    newline, padding, separator = pa.array(["\n", ",-999\n", ""], lines.type)
    rows = pc.binary_join_element_wise(lines, pc.if_else(is_complete, newline, padding), separator)
    return csv.read_csv(
        pa.BufferReader(rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()]),
        csv.ReadOptions(use_threads=False, column_names=_FIX_SCHEMA.names),
        csv.ParseOptions(quote_char=False),
        convert_options=csv.ConvertOptions(column_types=_FIX_SCHEMA, null_values=[]),
    )


def _parse_floats(strings: pa.Array | pa.ChunkedArray) -> FloatArray:
    return strings.cast(pa.float64()).to_numpy()


def _parse_degrees(strings: pa.ChunkedArray, negative_suffix: str) -> FloatArray:
    degrees = _parse_floats(pc.ascii_rtrim(strings, "NSEW"))
    # Unlike `-degrees`, the subtraction gives no negative zero.
    return np.where(pc.ends_with(strings, negative_suffix), 0 - degrees, degrees)
