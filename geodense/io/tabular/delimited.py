"""Parse delimited text, such as CSV, detecting its delimiter and header.

Arrow parses a regular table. It cannot pad a short row, and drops a misplaced quote silently, so
any other text goes to the `csv` module, which is many times slower.
"""

import csv
import io
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from geodense._numba.parallel import parallel_map
from geodense.errors import InputError
from geodense.io.read_options import ReadOptions
from geodense.io.tabular.header_detection import (
    HEADER_SEARCH_ROWS,
    ColumnFilter,
    Header,
    create_header,
    find_header,
)
from geodense.io.tabular.number_parsing import nullify_missing
from geodense.io.tabular.table_building import TextColumns, build_table, rows_to_columns

#: In order of precedence for equal scores. The comma is last, as it also occurs in numbers.
_DELIMITERS = "\t;|,"
_SAMPLE_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 18
_DEFAULT_OPTIONS = ReadOptions()
#: The default limit of the `csv` module is too small for the WKT of a coastline.
_MAX_CELL_BYTES = 2**31 - 1


def parse_delimited(
    data: bytes,
    header_hints: Collection[str] = (),
    column_filter: ColumnFilter = None,
    options: ReadOptions = _DEFAULT_OPTIONS,
) -> pa.Table:
    """Parse the UTF-8 text `data`. `header_hints` are column names expected in its header."""
    csv.field_size_limit(_MAX_CELL_BYTES)
    sample = data[:_SAMPLE_BYTES].decode(errors="ignore")
    lines = list(islice(io.StringIO(sample, newline=""), HEADER_SEARCH_ROWS))
    delimiter = _detect_delimiter(lines, header_hints)
    rows = _split_lines(lines, delimiter)
    header = (
        find_header(rows, header_hints) if options.names is None else create_header(rows, options)
    )
    indices = header.select_columns(column_filter, options)
    if options.names is None:
        body = memoryview(data)[len("".join(lines[: header.row_index]).encode()) :]
    else:
        header_line = delimiter.join("_" * len(header.labels)).encode() + b"\n"
        body = memoryview(
            header_line + data[len("".join(lines[: header.row_index + 1]).encode()) :]
        )
    has_quotes, columns = b'"' in data, None
    if not has_quotes:
        columns = _parse_with_arrow(body, header, delimiter, indices)
    elif f'{delimiter} "' not in sample:
        tasks: list[Callable[[], Any]] = [
            partial(_count_regular_lines, body, delimiter),
            partial(_parse_with_arrow, body, header, delimiter, indices),
        ]
        line_count, columns = parallel_map(operator.call, tasks)
        if columns is not None and len(columns[indices[0]]) + 1 != line_count:
            columns = None
    if columns is None:
        header, columns = _parse_irregular_text(body, header, delimiter, column_filter, options)
    return build_table(header, columns, options, delimiter)


def _detect_delimiter(lines: list[str], header_hints: Collection[str]) -> str:
    """Prefer a delimiter that yields coordinate names, then the most rows of equal width."""
    lines = [re.sub(r"SRID=\d+;", "", line) for line in lines]  # this semicolon is part of EWKT

    def score_delimiter(delimiter: str) -> tuple[bool, int]:
        rows = _split_lines(lines, delimiter)
        width_counts = Counter(len(row) for row in rows if len(row) > 1)
        has_coordinates = bool(find_header(rows, header_hints).coordinate_labels)
        return has_coordinates, max(width_counts.values(), default=0)

    # Delimiters that do not occur all have the same score, so the first represents them.
    text = _DELIMITERS[0] + "".join(lines)
    return max((delimiter for delimiter in _DELIMITERS if delimiter in text), key=score_delimiter)


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Parse each line separately, so that an unclosed quote in a title affects only that line."""
    return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]


def _count_regular_lines(body: memoryview, delimiter: str) -> int | None:
    """Return the number of lines, or None if text follows the closing quote of a cell."""
    codes = np.frombuffer(body, np.uint8)
    boundaries = f"{delimiter}\r\n".encode()
    is_boundary = np.isin(np.arange(256), list(boundaries + b'"'))
    padding = re.compile(rb" +(?:[%s]|$)" % re.escape(boundaries))
    quote_count, line_count, is_regular, has_quoted_cell = 0, 1, True, False
    for start in range(0, len(codes) - 1, _BLOCK_BYTES):  # blocks stay in the CPU cache
        block = codes[start : min(start + _BLOCK_BYTES, len(codes) - 1)]
        line_count += int(np.count_nonzero(block == ord("\n")))
        quotes = np.flatnonzero(block == ord('"')) + start
        ends = quotes[1 - quote_count % 2 :: 2] + 1
        is_regular = is_regular and all(
            padding.match(body, end) for end in ends[~is_boundary.take(codes.take(ends))]
        )
        has_quoted_cell = has_quoted_cell or bool(is_boundary[codes[quotes - 1]].any())
        quote_count += len(quotes)
    is_regular = is_regular and (quote_count + (body[-1] == ord('"'))) % 2 == 0
    return line_count if is_regular or not has_quoted_cell else None


def _parse_irregular_text(
    body: memoryview,
    header: Header,
    delimiter: str,
    column_filter: ColumnFilter,
    options: ReadOptions,
) -> tuple[Header, TextColumns]:
    """Parse ragged rows and multiline cells. Quotes that would merge complete rows are text."""
    indices = header.select_columns(column_filter, options)
    try:
        labels, rows, has_multiline_cell = _parse_with_csv_module(body, header, delimiter)
    except InputError:
        # Only tab-separated files are commonly written without quoting, and so with odd quotes.
        may_be_unquoted = delimiter == "\t" or bytes(body).count(b'"') % 2 == 0
        if may_be_unquoted and (columns := _parse_unquoted(body, header, delimiter, indices)):
            return header, columns
        raise
    if has_multiline_cell and (columns := _parse_unquoted(body, header, delimiter, indices)):
        return header, columns
    if labels != header.labels and options.names is None:  # a label contains a line break
        coordinate_labels = find_header([labels]).coordinate_labels
        header = header._replace(labels=labels, coordinate_labels=coordinate_labels)
    return header, rows_to_columns(rows, header.select_columns(column_filter, options))


def _parse_unquoted(
    body: memoryview, header: Header, delimiter: str, indices: list[int]
) -> TextColumns | None:
    """Parse with quotes as text, or return None unless each line is then a row with a position."""
    if re.match(rb'[^\r\n]*"', body):  # the header is quoted
        return None
    columns = _parse_with_arrow(body, header, delimiter, indices, quote_char=False)
    coordinates = [
        column
        for i, column in (columns or {}).items()
        if header.labels[i] in header.coordinate_labels
    ]
    has_positions = all(
        pc.all(
            pc.match_substring_regex(nullify_missing(column), r'^[^"]{0,3}\d[^"]*$'), min_count=0
        ).as_py()
        for column in coordinates
    )
    return columns if has_positions and (coordinates or delimiter == "\t") else None


def _parse_with_arrow(
    body: memoryview,
    header: Header,
    delimiter: str,
    column_indices: list[int],
    quote_char: str | bool = '"',
) -> TextColumns | None:
    """Parse `body`, or return None unless each row has the header's cell count."""
    keys = [str(i) for i in range(len(header.labels))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(column_names=keys),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quote_char),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                check_utf8=False,
                include_columns=[keys[i] for i in column_indices],
            ),
        )
    except pa.ArrowInvalid:
        return None
    return dict(zip(column_indices, table[1:].columns, strict=True))


def _parse_with_csv_module(
    body: memoryview, header: Header, delimiter: str
) -> tuple[list[str], list[list[str]], bool]:
    """Return the labels, the rows, which may be short, and whether a row has several lines."""
    text = str(body, "utf-8")
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    line_number, has_multiline_cell = header.row_index + 1, False
    try:
        labels = [cell.strip() for cell in next(reader)]
        column_count, line_number = len(labels), header.row_index + reader.line_num + 1
        for row in reader:
            if any(cell.strip() for cell in row[column_count:]):
                raise InputError(
                    t"Line {line_number} has {len(row)} cells, but the header has {column_count}. "
                    t"Put quotes around cells that contain {delimiter!r}."
                )
            has_multiline_cell |= header.row_index + reader.line_num > line_number
            if any(row):
                rows.append(row)
            line_number = header.row_index + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            t"Line {line_number} cannot be read ({error}). "
            t"Close its quote, or double each quote within a cell."
        ) from error
    # A last row as long as the one before it is complete, even if both are short.
    if (
        rows
        and len(rows[-1]) < min([column_count, *map(len, rows[-2:-1])])
        and text[-1] not in "\r\n "
    ):
        raise InputError(
            t"The file ends in the middle of line {line_number - 1}, so it is probably truncated. "
            t"Export it again, or delete that line."
        )
    return labels, rows, has_multiline_cell
