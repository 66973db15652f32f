"""Lenient parsing of numbers, for the columns that a call uses as coordinates or weights."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from geodense.errors import InputError, Parameter, Row
from geodense.typing import FloatArray

type Column = pa.ChunkedArray

SAMPLE_SIZE = 64
#: The key of a text column's decimal separator, in Arrow field metadata and in pandas `attrs`.
DECIMAL_KEY = "decimal"
_NULL_MARKERS = ("", "n/a", "na", "#n/a", "nan", "nat", "null", "none", r"\n", "--", *"-–—.?")
_NUMBER_TEMPLATE = (
    r"^[-+−]?((\d+|[1-9]\d{{0,2}}([{thousands} '\x{{a0}}\x{{202f}}\x{{2019}}]\d{{3}})+)"
    r"([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"
)
#: By decimal separator. The other separator, a space or an apostrophe may group the thousands.
NUMBER_PATTERNS = {
    ".": _NUMBER_TEMPLATE.format(decimal=".", thousands=","),
    ",": _NUMBER_TEMPLATE.format(decimal=",", thousands="."),
}


def parse_floats(column: Column, name: str, decimal: str | None = None) -> FloatArray:
    """Convert the column `name` to floats, NaN where null. Raise `InputError` for a non-number.

    `decimal` is the file's decimal separator. It decides if the values are valid under both.
    """
    data_type = column.type
    if is_numeric(data_type):
        return pc.cast(column, pa.float64(), safe=False).to_numpy()
    if not (is_text(data_type) or pa.types.is_decimal(data_type)):
        raise InputError(t"The column {name!r} holds {data_type}, not numbers; choose another.")
    text = column.cast(pa.string())
    if pa.types.is_decimal(data_type):
        decimal = "."
    if decimal == "." and (numbers := cast_or_none(text, pa.float64())) is not None:
        return numbers.to_numpy()
    text = nullify_missing(text)
    invalid_masks = {}
    for separator in sorted(NUMBER_PATTERNS, key=lambda separator: separator != decimal):
        is_number = pc.match_substring_regex(text, NUMBER_PATTERNS[separator])
        invalid_masks[separator] = pc.invert(is_number).fill_null(False).to_numpy()
        if separator == decimal and not invalid_masks[separator].any():
            break
    separator = min(invalid_masks, key=lambda separator: invalid_masks[separator].sum())
    if invalid_masks[separator].any():
        row = int(invalid_masks[separator].argmax())
        raise InputError(
            t"{Row(row)}: the column {name!r} holds {text[row].as_py()[:60]!r}, which cannot be "
            t"read as a number. Write plain decimals, such as 40.7, or leave the cell empty."
        )
    if decimal is None and not any(mask.any() for mask in invalid_masks.values()):
        _reject_separators(text, name)
    text = pc.replace_substring(text, "−", "-")
    text = pc.replace_substring_regex(text, f"[^-+0-9eE{separator}]", "")
    return pc.replace_substring(text, separator, ".").cast(pa.float64()).to_numpy()


def detect_decimal_separator(columns: Iterable[Column], patterns: dict[str, str]) -> str | None:
    """Return the only separator whose pattern matches a cell that is invalid under the other."""
    separators = set()
    for column in columns:
        sample = pc.utf8_trim_whitespace(column[:1000])
        for separator, other in (".,", ",."):
            is_conclusive = pc.and_not(
                pc.match_substring_regex(sample, patterns[separator]),
                pc.match_substring_regex(sample, NUMBER_PATTERNS[other]),
            )
            if pc.any(is_conclusive).as_py():
                separators.add(separator)
    return separators.pop() if len(separators) == 1 else None


def get_decimal_separator(field: pa.Field) -> str | None:
    """Return the decimal separator of the file that the text column `field` came from."""
    return (field.metadata or {}).get(DECIMAL_KEY.encode(), b"").decode() or None


def assign_decimal_separator(table: pa.Table, decimal: str | None) -> pa.Table:
    """Record `decimal` for the text columns that have no decimal separator yet."""
    if decimal is None:
        return table
    fields = [
        field.with_metadata({**(field.metadata or {}), DECIMAL_KEY.encode(): decimal})
        if is_text(field.type) and not get_decimal_separator(field)
        else field
        for field in table.schema
    ]
    return pa.table(table.columns, schema=pa.schema(fields, table.schema.metadata))


def is_numeric(data_type: pa.DataType) -> bool:
    predicates = pa.types.is_integer, pa.types.is_floating, pa.types.is_null
    return any(predicate(data_type) for predicate in predicates)


def is_text(data_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(data_type):
        return is_text(data_type.value_type)
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def nullify_missing(text: Column) -> Column:
    """Trim `text`, and replace empty cells and markers such as N/A with null."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(_NULL_MARKERS)), None, text)


def cast_or_none(column: Column, data_type: pa.DataType) -> Column | None:
    """Cast `column` to `data_type`, or return None if any value cannot be cast."""
    try:
        column[:SAMPLE_SIZE].cast(data_type)  # fail fast: Arrow continues, slowly, after an error
        return column.cast(data_type)
    except pa.ArrowInvalid:
        return None


def create_separator_error(row: int, name: str, text: str) -> InputError:
    return InputError(
        t"{Row(row)}: the column {name!r} holds {text!r}, which is ambiguous: its separator could "
        t"mark decimals or thousands. Read the table with {Parameter('decimal', '.')} or "
        t"{Parameter('decimal', ',')}."
    )


def _reject_separators(text: Column, name: str) -> None:
    has_separator = pc.match_substring_regex(text, "[.,]").fill_null(False).to_numpy()
    if has_separator.any():
        row = int(np.argmax(has_separator))
        raise create_separator_error(row, name, text[row].as_py())
