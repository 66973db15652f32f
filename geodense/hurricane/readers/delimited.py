"""Track tables in delimited text, with the line number of each row."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from geodense.errors import InputError
from geodense.io.read_options import ReadOptions
from geodense.io.tabular.delimited import parse_delimited
from geodense.typing import IntArray

#: A row of totals has no time, so it is dropped later, without shifting the line numbers.
_READ_OPTIONS = ReadOptions(totals_row=False)
_BLANK_CHARACTERS = ' \t\n\f\r,;|"'
_IBTRACS_PREFIX = b"SID,SEASON,"
#: 90% of the IBTrACS columns: the reports of other agencies, and sea radii.
_UNUSED_COLUMN_PATTERN = re.compile(
    "(TOKYO|CMA|HKO|KMA|NEWDELHI|REUNION|BOM|NADI|WELLINGTON|DS824|TD963.|NEUMANN|MLC)_.*|USA_SEA.*"
)


def parse_delimited_tracks(
    text: bytes, user_columns: Mapping[str, str]
) -> tuple[pa.Table, IntArray]:
    """Return the table in UTF-8 `text`, and the one-based line number of each row."""
    lines, nonblank_indices = _index_lines(text)
    if text.startswith(_IBTRACS_PREFIX):
        _validate_field_counts(lines, nonblank_indices)
    requested_headers = {header.casefold() for header in user_columns.values()}

    def is_used(header: str) -> bool:
        return header.casefold() in requested_headers or not _UNUSED_COLUMN_PATTERN.fullmatch(
            header
        )

    coordinate_headers = [user_columns[role] for role in ("lon", "lat") if role in user_columns]
    try:
        table = parse_delimited(text, coordinate_headers, is_used, _READ_OPTIONS)
    except InputError as error:
        if error.parameter != "names":  # a parameter of `read`, which `read_tracks` lacks
            raise
        raise InputError(
            "The first row is neither a header nor a complete line of HURDAT2, ATCF, JMA or STORM. "
            "Add a row of column names, or use the file as it was published."
        ) from error
    if len(nonblank_indices) <= len(table):  # a row holds only another format's delimiter
        nonblank_indices = np.flatnonzero(pc.match_substring_regex(lines, r"\S"))
    # The rows are the last nonblank lines: any title, the header and any units precede them.
    return table, nonblank_indices[len(nonblank_indices) - len(table) :] + 1


def _index_lines(text: bytes) -> tuple[pa.Array, IntArray]:
    """Return the lines of `text` with their endings, and the indices of those that have a value."""
    if b"\r" in text:
        text = re.sub(rb"\r(?!\n)", b"\n", text)
    characters = np.frombuffer(text, np.uint8)
    starts = np.append(0, np.flatnonzero(characters[:-1] == ord("\n")) + 1)[: len(text)]
    buffers = [None, pa.py_buffer(np.append(starts, len(text))), pa.py_buffer(text)]
    lines = pa.Array.from_buffers(pa.large_binary(), len(starts), buffers)
    # The first character decides for most lines, and is much faster to test than the pattern.
    has_value = ~np.isin(characters[starts], list(_BLANK_CHARACTERS.encode()))
    undecided = np.flatnonzero(~has_value)
    has_value[undecided] = pc.match_substring_regex(
        lines.take(undecided), f"[^{_BLANK_CHARACTERS}]"
    )
    return lines, np.flatnonzero(has_value)


def _validate_field_counts(lines: pa.Array, nonblank_indices: IntArray) -> None:
    """Reject a truncated line. Unlike other tables, IBTrACS never omits trailing fields."""
    field_counts = pc.count_substring(lines, ",").to_numpy() + 1
    truncated_indices = nonblank_indices[field_counts[nonblank_indices] < field_counts[0]]
    if len(truncated_indices):
        index = truncated_indices[0]
        raise InputError(
            f"Line {index + 1} has {field_counts[index]} of the {field_counts[0]} IBTrACS fields. "
            "Correct the line or, if the file is truncated, download it again."
        )
