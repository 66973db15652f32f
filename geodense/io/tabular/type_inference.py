"""Lossless type inference for columns of text. A column that it cannot convert stays text."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geodense._numba.parallel import parallel_map
from geodense.errors import InputError
from geodense.io.tabular.number_parsing import (
    DECIMAL_KEY,
    NUMBER_PATTERNS,
    SAMPLE_SIZE,
    Column,
    cast_or_none,
    detect_decimal_separator,
    get_decimal_separator,
    is_text,
    nullify_missing,
    parse_floats,
)

#: The key in Arrow schema metadata of a table of text whose types are yet to be inferred.
UNTYPED_KEY = b"untyped"
#: A spreadsheet evaluates a cell with this prefix, unless an apostrophe precedes it.
FORMULA_PREFIX = r"\s*[-+=@]|[\t\r]"
#: By decimal separator: a number with a fraction and without thousands separators.
FRACTION_PATTERNS = {separator: rf"^-?\d*[{separator}]\d+([eE][-+]?\d+)?$" for separator in ".,"}
#: How `write_csv` spells the floats that are not finite.
_NON_FINITE_SPELLINGS = ("inf", "-inf", "nan")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def infer_types(
    table: pa.Table, coordinate_names: Collection[str] = (), excluded_names: Collection[str] = ()
) -> pa.Table:
    """Convert the text columns of `table`. Each field's metadata has its decimal separator."""

    def convert_column(index: int) -> tuple[pa.Field, Column]:
        field, column = table.field(index), table[index]
        if column.type != pa.string() or field.name in excluded_names:
            return field, column
        decimal = get_decimal_separator(field)
        numbers = _parse_coordinates(column, decimal) if field.name in coordinate_names else None
        column = infer_column_type(column, decimal) if numbers is None else numbers
        metadata = dict(field.metadata or {})
        if not (is_text(column.type) and _has_numbers(column)):
            metadata.pop(DECIMAL_KEY.encode(), None)
        return pa.field(field.name, column.type, metadata=metadata or None), column

    results = parallel_map(convert_column, range(table.num_columns))
    schema = pa.schema([field for field, _ in results], table.schema.metadata)
    return pa.table([column for _, column in results], schema=schema)


def infer_column_type(text: Column, decimal: str | None = ".") -> Column:
    """Convert `text` to numbers or booleans if no information is lost, or else trim it."""
    decimal = decimal or detect_decimal_separator([text], FRACTION_PATTERNS)
    numbers = _parse_plain_numbers(text, decimal)
    if numbers is None:
        text = pc.utf8_trim_whitespace(text)
        if not pc.all(is_non_empty := pc.cast(pc.binary_length(text), pa.bool_())).as_py():
            text = pc.if_else(is_non_empty, text, None)
        numbers = _parse_plain_numbers(text, decimal)
    if numbers is not None and _is_lossless(text, numbers):
        return numbers
    if _are_booleans(text.drop_null()[:SAMPLE_SIZE]) and _are_booleans(text):
        return pc.equal(pc.ascii_lower(text), "true")
    if pc.any(pc.starts_with(text, "'")).as_py():  # undo the formula escaping of `write_csv`
        return pc.replace_substring_regex(text, f"^'({FORMULA_PREFIX})", r"\1")
    return text


def _parse_coordinates(text: Column, decimal: str | None) -> Column | None:
    """Parse a coordinate column, in which spelling carries no information, if it is numeric."""
    if (numbers := _parse_plain_numbers(text, decimal)) is not None:
        return numbers
    if (numbers := _parse_plain_numbers(nullify_missing(text), decimal)) is not None:
        return numbers
    try:
        return pa.chunked_array([pa.array(parse_floats(text, "", decimal), from_pandas=True)])
    except InputError:
        return None


def _parse_plain_numbers(text: Column, decimal: str | None) -> Column | None:
    """Parse `text`, or return None unless all cells are numbers: integers, without `decimal`."""
    if text.null_count == len(text):
        return None
    if decimal != ".":
        if any(
            pc.any(pc.match_substring(part, ".")).as_py() for part in (text[:SAMPLE_SIZE], text)
        ):
            return None
        if decimal == ",":
            text = pc.replace_substring(text, ",", ".")
    integers = cast_or_none(text, pa.int64()) if _is_sample_integral(text) else None
    # The integer cast accepts hexadecimal, and loses the sign of -0.
    if integers is not None and not _has_prefix_match(text, "^(-0|0[xX])"):
        return integers
    floats = cast_or_none(text, pa.float64())
    if floats is None or pc.all(is_finite := pc.is_finite(floats)).as_py():
        return floats
    spellings = text.filter(pc.invert(is_finite))
    return floats if pc.all(pc.is_in(spellings, pa.array(_NON_FINITE_SPELLINGS))).as_py() else None


def _is_sample_integral(text: Column) -> bool:
    """Test evenly spaced samples, as an integer cast is slow if it fails in many."""
    samples = [
        text[start : start + SAMPLE_SIZE] for start in range(0, len(text), len(text) // 16 + 1)
    ]
    return all(cast_or_none(sample, pa.int64()) is not None for sample in samples)


def _has_prefix_match(text: Column, pattern: str) -> bool:
    """Match `pattern` against the cells that start with "+", "0" or "-0", which is faster."""
    text = text.filter(pc.less(text, "1"))
    text = text.filter(pc.or_(pc.less(text, "-1"), pc.greater(text, "-:")))
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _is_lossless(text: Column, numbers: Column) -> bool:
    """Return whether `numbers` merges no cells and alters no ID: 007, +4420, 12E3, 16+ digits."""
    if pa.types.is_integer(numbers.type):
        return not _has_prefix_match(text, r"^(0\d|\+)")
    # Prefilter for the regex: a whole number, or text such as 07.5, which sorts before "1".
    is_candidate = pc.or_(
        pc.equal(numbers, pc.trunc(numbers)), pc.and_(pc.less(text, "1"), pc.greater(numbers, 1.0))
    )
    pattern = r"^(0\d|(\+\d+|-?\d{16,}|\d+[eE]\d+)$)"
    if pc.any(pc.match_substring_regex(text.filter(is_candidate), pattern)).as_py():
        return False
    bits = numbers.drop_null().to_numpy().view(np.uint64)
    distinct_count = _count_distinct(bits.copy())
    if distinct_count == len(bits):
        return True
    # Two spellings of a number differ in length or in their last 8 bytes, unless they have over
    # 24 digits. Sorting these keys is several times faster than Arrow's hashing of the text.
    keys = np.concatenate([_hash_endings(chunk) for chunk in text.drop_null().chunks if len(chunk)])
    keys += bits
    return _count_distinct(keys) <= distinct_count


def _count_distinct(keys: NDArray[np.uint64]) -> int:
    """Sort `keys` in place, and return the number of distinct values."""
    keys.sort()
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))


def _hash_endings(text: pa.StringArray) -> NDArray[np.uint64]:
    """Return a hash of the length and the last 8 bytes of each cell, none of which is empty."""
    _, offset_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    padded_data = bytes(8) + memoryview(data_buffer)[: offsets[-1]]
    words = np.ndarray(len(padded_data) - 7, "<u8", padded_data, strides=(1,))
    lengths = np.diff(offsets).astype(np.uint64)
    endings = words[offsets[1:]] >> 8 * (8 - np.minimum(lengths, 8))
    return (endings * _HASH_MULTIPLIER + lengths) * _HASH_MULTIPLIER


def _has_numbers(text: Column) -> bool:
    sample = nullify_missing(text[:1000]).drop_null()
    is_number = pc.match_substring_regex(sample, "|".join(NUMBER_PATTERNS.values()))
    return bool(pc.any(is_number).as_py()) or not len(sample)


def _are_booleans(text: Column) -> bool:
    """Return whether `text` has only true and false, each in one spelling."""
    spellings = [value.lower() for value in text.unique().drop_null()[:3].to_pylist()]
    return sorted(spellings) in (["false"], ["true"], ["false", "true"])
