"""Read Excel and OpenDocument workbooks."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from geodense.errors import InputError, Parameter
from geodense.io.filesystem import wrap_read_errors
from geodense.io.names import find_name, format_names
from geodense.io.read_options import ReadOptions
from geodense.io.tabular.header_detection import Header, create_header, find_header
from geodense.io.tabular.number_parsing import create_separator_error
from geodense.io.tabular.table_building import (
    TextColumns,
    build_table,
    detect_table_decimal_separator,
    rows_to_columns,
)

_SEPARATED_DIGITS = re.compile(r"\s*[-+−]?\d+[.,]\d")
_AMBIGUOUS_NUMBER = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[.,]\d{3}\s*")


def read_workbook(path: Path, options: ReadOptions) -> pa.Table:
    """Read `options.layer`, or else the only sheet with coordinates or with any cells."""
    with wrap_read_errors(path, CalamineError), CalamineWorkbook.from_path(path) as workbook:
        sheet_names = workbook.sheet_names
        if options.layer is not None:
            sheet_names = [find_name(options.layer, sheet_names, "sheet")]
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in sheet_names
        }
    text_sheets = {
        name: [list(map(_format_cell, row)) for row in rows]
        for name, rows in sheets.items()
        if rows
    }
    headers = {
        name: find_header(rows, options.coordinate_names) for name, rows in text_sheets.items()
    }
    candidates = [name for name in headers if headers[name].coordinate_labels] or list(headers)
    if not candidates:
        raise InputError(
            t"{path} has no cells in {format_names(sheet_names)}; choose another sheet or file."
        )
    if len(candidates) > 1:
        raise InputError(
            t"{path} has several sheets: {format_names(candidates)}. "
            t"Choose one with {Parameter('layer')}."
        )
    header, rows = headers[candidates[0]], text_sheets[candidates[0]]
    if options.names is not None:
        header = create_header(rows, options)
    indices, first_row = header.select_columns(None, options), header.row_index + 1
    cells = sheets[candidates[0]][first_row:]
    columns, decimal_by_index = rows_to_columns(rows[first_row:], indices), {}
    get_text_columns = cache(lambda: _extract_text_cells(cells, indices))
    for index in indices:
        values = [row[index] for row in cells]
        if not any(isinstance(value, float) for value in values):
            continue
        decimal_by_index[index] = "."
        if any(isinstance(value, str) and _SEPARATED_DIGITS.match(value) for value in values):
            decimal = options.decimal or _detect_text_separator(header, get_text_columns(), index)
            text = [_format_cell(value, decimal) for value in values]
            columns[index] = pa.chunked_array([text], pa.string())
            decimal_by_index[index] = decimal
    return build_table(header, columns, options, decimal_by_index=decimal_by_index)


def _extract_text_cells(cells: list[list[Any]], indices: list[int]) -> TextColumns:
    """Return the columns at `indices`, with null for each cell that is empty or not text."""
    return {
        i: pa.chunked_array(
            [[row[i] or None if isinstance(row[i], str) else None for row in cells]], pa.string()
        )
        for i in indices
    }


def _detect_text_separator(header: Header, text_columns: TextColumns, index: int) -> str:
    """Return the decimal separator of the text cells in the column `index`, which has numbers too.

    Numeric cells do not show what the separator means in text such as "1.200". Raise `InputError`
    if no text cell does.
    """
    for indices in ([index], text_columns):
        columns = {i: text_columns[i].drop_null() for i in indices}
        if decimal := detect_table_decimal_separator(header, columns):
            return decimal
    for row, text in enumerate(text_columns[index].to_pylist()):
        if text and _AMBIGUOUS_NUMBER.fullmatch(text):
            raise create_separator_error(row, header.labels[index], text)
    return "."


def _format_cell(cell: object, decimal: str = ".") -> str:
    """Format `cell` as in a CSV file. A workbook stores integers as floats."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)
