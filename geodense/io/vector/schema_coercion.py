"""Coerce column types and names to those that a format supports, with a warning per change."""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from geodense.errors import emit_warning
from geodense.io import geometry_encoding, pandas_conversion
from geodense.io.layer import TableLayer
from geodense.io.names import deduplicate_names, format_names
from geodense.io.tabular.number_parsing import Column, cast_or_none, is_text


def coerce_attributes(
    layer: TableLayer, is_supported: Callable[[Column], bool], format_name: str
) -> pa.Table:
    """Return every column except the active geometry, as text where `is_supported` is false."""
    table = pandas_conversion.reset_index(layer.table)
    columns, converted_names = {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in layer.other_geometries:
            columns[name] = wkb_to_wkt(column)
            converted_names.append(name)
        elif name != layer.geometry_name:
            column = _simplify_type(column)
            if not is_supported(column):
                column = _to_text(column)
                converted_names.append(name)
            columns[name] = _replace_nul_characters(column, name, format_name)
    if converted_names:
        emit_warning(
            t"{format_name} has no type for {format_names(converted_names)}, "
            t"so the values are now text."
        )
    return pa.table(columns)


def coerce_names(
    table: pa.Table, format_name: str, *, max_bytes: int | None = None, invalid_characters: str = ""
) -> pa.Table:
    """Rename the columns that exceed `max_bytes`, have `invalid_characters` or are duplicates."""
    translation = dict.fromkeys(map(ord, invalid_characters), "_")
    old_names = table.column_names
    new_names = deduplicate_names([name.translate(translation) for name in old_names], max_bytes)
    name_pairs = zip(old_names, new_names, strict=True)
    if renames := [f"{old!r} is now {new!r}" for old, new in name_pairs if old != new]:
        emit_warning(t"{format_name} cannot store every column name: {', '.join(renames)}.")
    return table.rename_columns(new_names)


def is_basic_type(column: Column) -> bool:
    """Return whether `column` has text, booleans, dates, floats, or integers that fit int64."""
    predicates = is_text, pa.types.is_boolean, pa.types.is_floating, pa.types.is_date
    fits_int64 = pa.types.is_integer(column.type) and column.type != pa.uint64()
    return fits_int64 or any(predicate(column.type) for predicate in predicates)


def wkb_to_wkt(wkb: Column) -> Column:
    wkt = shapely.to_wkt(geometry_encoding.wkb_to_geometries(wkb), rounding_precision=-1)
    return pa.chunked_array([wkt], pa.large_string())


def _to_text(column: Column) -> Column:
    """Format timestamps as ISO 8601, bytes as hexadecimal, and lists and structs as JSON."""
    data_type = column.type
    if pa.types.is_timestamp(data_type):
        text = pc.replace_substring(column.cast(pa.string()), " ", "T")
        if data_type.tz:
            return pc.replace_substring_regex(text, r"([-+]\d\d)(\d\d)$", r"\1:\2")
        return text
    numeric_predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    if any(predicate(data_type) for predicate in numeric_predicates):
        return column.cast(pa.string())
    if getattr(data_type, "extension_name", "").startswith("pandas."):
        values = column.to_pandas().to_numpy(object, na_value=None)
    else:
        values = column.to_pylist()
    strings = [None if value is None else _format_value(value) for value in values]
    return pa.chunked_array([strings], pa.large_string())


def _replace_nul_characters(column: Column, name: str, format_name: str) -> Column:
    """Replace each NUL character, at which GDAL would truncate the string."""
    if not is_text(column.type) or not pc.any(pc.match_substring(column, "\0")).as_py():
        return column
    emit_warning(t"{format_name} cannot store the NUL characters in {name!r}, so they are now ␀.")
    return pc.replace_substring(column, "\0", "␀")


def _format_value(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_format_value)
    return value.hex() if isinstance(value, bytes) else str(value)


def _simplify_type(column: Column) -> Column:
    """Cast `column` losslessly to a more widely supported type, if there is one."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return _simplify_type(column.cast(data_type.value_type))
    if pa.types.is_timestamp(data_type):
        target_types = [pa.timestamp(unit, data_type.tz) for unit in ("s", "ms", "us")]
    else:
        target_types = {
            pa.null(): [pa.string()],
            pa.string_view(): [pa.large_string()],
            pa.float16(): [pa.float32()],
            pa.uint64(): [pa.int64()],
            pa.date64(): [pa.date32()],
        }.get(data_type, [])
    casts = (cast_or_none(column, target_type) for target_type in target_types)
    return next((cast for cast in casts if cast is not None), column)
