"""Build a typed table from the columns of text below a header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from geodense.errors import InputError, emit_warning
from geodense.io import names
from geodense.io.read_options import ReadOptions
from geodense.io.tabular import type_inference
from geodense.io.tabular.header_detection import Header, TextRow, validate_column_count
from geodense.io.tabular.number_parsing import (
    DECIMAL_KEY,
    NUMBER_PATTERNS,
    detect_decimal_separator,
)
from geodense.io.tabular.totals_row import has_totals_row

#: Columns of text, by their index in the header.
type TextColumns = dict[int, pa.ChunkedArray]

_UNIT_METADATA_KEY = "unit"
_COORDINATE_UNIT = re.compile(
    r"(?i)[\[(]?((decimal[ _])?deg\D*|°\D*|dd|m|met(er|re)s?|ft|feet)[\])]?"
)
_BRACKETED_UNIT_OR_DASH = re.compile(r"[\[(]\D.*[\])]|-")
#: The start of a cell that can have a unit: a number, a time, a WKT point, or an empty cell.
_MEASUREMENT = re.compile(r"\s*([-+−.]?\d|POINT|$)")


def rows_to_columns(rows: Sequence[TextRow], column_indices: Sequence[int]) -> TextColumns:
    """Extract the columns at `column_indices`, padding short rows with empty cells."""
    return {
        i: pa.chunked_array([[row[i] if i < len(row) else "" for row in rows]], pa.string())
        for i in column_indices
    }


def pivot_rows[Value](rows: Sequence[Mapping[str, Value]]) -> dict[str, list[Value | None]]:
    """Return a column for each key of any of `rows`, with None where a row lacks it."""
    labels = dict.fromkeys(label for row in rows for label in row)
    validate_column_count(len(labels))
    return {label: [row.get(label) for row in rows] for label in labels}


def build_table(
    header: Header,
    text_columns: TextColumns,
    options: ReadOptions,
    delimiter: str = "",
    decimal_by_index: Mapping[int, str] | None = None,
) -> pa.Table:
    """Infer the column types, and drop units, totals, blank rows and empty unnamed columns.

    `decimal_by_index` has the decimal separator of each column for which it is known.
    """
    coordinate_labels, decimal_by_index = header.coordinate_labels, decimal_by_index or {}
    if duplicates := [label for label, count in Counter(coordinate_labels).items() if count > 1]:
        raise InputError(t"Two columns are named {duplicates[0]!r}; rename or delete one of them.")
    coordinate_columns = _select_coordinate_columns(header, text_columns)
    field_metadata = {}
    if _has_units_row(coordinate_columns.values(), text_columns.values()):
        field_metadata = {
            header.labels[i]: {_UNIT_METADATA_KEY: column[0].as_py()}
            for i, column in text_columns.items()
        }
        text_columns = {i: column[1:] for i, column in text_columns.items()}
    text_columns = _drop_blank_rows(text_columns)
    untyped_columns = {i: column for i, column in text_columns.items() if i not in decimal_by_index}
    decimal = options.decimal or detect_table_decimal_separator(header, untyped_columns, delimiter)
    indices = [
        i
        for i, column in text_columns.items()
        if header.labels[i] or pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()
    ]
    labels = [header.labels[i] for i in indices]
    if "" in labels or len(set(labels)) < len(labels):
        labels = names.deduplicate_names(labels)
    schema = pa.schema(
        pa.field(
            label,
            pa.string(),
            metadata={DECIMAL_KEY: decimal_by_index.get(i, decimal or "")}
            | field_metadata.get(label, {}),
        )
        for i, label in zip(indices, labels, strict=True)
    )
    table = pa.table([text_columns[i] for i in indices], schema=schema)

    def convert_table(text_table: pa.Table) -> pa.Table:
        if options.infers_types:
            return type_inference.infer_types(text_table, coordinate_labels)
        return text_table.replace_schema_metadata({type_inference.UNTYPED_KEY: b""})

    if options.totals_row:
        return convert_table(table[:-1])
    result = convert_table(table)
    if options.totals_row is None and has_totals_row(result, coordinate_labels):
        emit_warning("The table's last row holds totals, and is left out.")
        return convert_table(table[:-1])  # its label may have made a column text
    return result


def get_column_unit(table: pa.Table, name: str) -> str:
    """Return the cell of the units row for the column `name`, or "" if there was no such row."""
    return str((table.field(name).metadata or {}).get(_UNIT_METADATA_KEY.encode(), b"").decode())


def _select_coordinate_columns(header: Header, columns: TextColumns) -> dict[str, pa.ChunkedArray]:
    return {
        header.labels[i]: column
        for i, column in columns.items()
        if header.labels[i] in header.coordinate_labels
    }


def _has_units_row(
    coordinate_columns: Iterable[pa.ChunkedArray], columns: Collection[pa.ChunkedArray]
) -> bool:
    """Return whether the first row has coordinate units, or only bracketed units and dashes."""
    coordinate_cells = _get_first_cells(coordinate_columns)
    if coordinate_cells and all(map(_COORDINATE_UNIT.fullmatch, coordinate_cells)):
        return True
    cells = _get_first_cells(columns)
    if not cells or not all(map(_BRACKETED_UNIT_OR_DASH.fullmatch, cells)):
        return False
    # In a text column, "(unknown)" is more likely a value, in a row that has no coordinates.
    measurement_columns = [
        column for column in columns if all(map(_MEASUREMENT.match, column[1:2].to_pylist()))
    ]
    return set(cells) == {"-"} or bool(set(_get_first_cells(measurement_columns)) - {"-"})


def _get_first_cells(columns: Iterable[pa.ChunkedArray]) -> list[str]:
    """Return the non-blank cells of the first row."""
    return [text for column in columns for cell in column[:1] if (text := cell.as_py().strip())]


def detect_table_decimal_separator(
    header: Header, columns: TextColumns, delimiter: str = ""
) -> str | None:
    """Return the separator that the coordinates show, or else the other columns, or else None."""
    coordinate_columns = _select_coordinate_columns(header, columns)
    for separator in ".,":
        for label, column in coordinate_columns.items():
            is_degrees = pc.match_substring_regex(
                column[:1000], rf"^\W*\d{{1,3}}[{separator}]\d+\s*$"
            )
            if names.are_lon_lat(label) and pc.any(is_degrees).as_py():
                return separator
    decimal = detect_decimal_separator(coordinate_columns.values(), NUMBER_PATTERNS)
    if delimiter == ",":
        return decimal or "."
    return decimal or detect_decimal_separator(columns.values(), type_inference.FRACTION_PATTERNS)


def _drop_blank_rows(columns: TextColumns) -> TextColumns:
    # The first cell of a blank row is empty or starts with a space, and so sorts before "!".
    if not pc.any(pc.less(next(iter(columns.values())), "!")).as_py():
        return columns
    is_blank = True
    for column in columns.values():
        is_blank = pc.and_(is_blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(is_blank).as_py():
            return columns
    return {index: column.filter(pc.invert(is_blank)) for index, column in columns.items()}
