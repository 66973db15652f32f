"""Conversions between pandas and Arrow that preserve every value and the index."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy import pandas as pd

from geodense.errors import InputError, emit_warning
from geodense.io.names import deduplicate_names, format_names, make_unique_name


@dataclass(frozen=True, eq=False)
class CategoricalColumn:
    """A column of indices into `categories`. Unlike `pd.Categorical`, it needs no pandas."""

    codes: NDArray[np.int8]
    categories: Sequence[str]


def to_arrow_array(values: Any) -> pa.Array:
    """Convert a column to Arrow, with null for NaN.

    `pa.array` imports pandas, which takes as long as clustering a million points. A command that
    adds only labels to a file needs it nowhere else, so those are wrapped as buffers.
    """
    if isinstance(values, CategoricalColumn):
        encoded = [category.encode() for category in values.categories]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
        categories = pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)
        return pa.DictionaryArray.from_arrays(to_arrow_array(values.codes), categories, safe=False)
    if type(values) is np.ndarray and values.dtype.kind in "iu":
        buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    return pa.array(values, from_pandas=True)


def to_pandas_array(values: Any) -> Any:
    """Return a column without an index, so that pandas does not align it."""
    if isinstance(values, CategoricalColumn):
        return pd.Categorical.from_codes(values.codes, list(values.categories), validate=False)
    return getattr(values, "array", values)


def to_series(column: pa.ChunkedArray) -> pd.Series:
    return column.to_pandas(types_mapper=_get_nullable_dtype if column.null_count else None)


def to_pandas(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and _get_nullable_dtype(column.type) and name in frame:
            frame[name] = to_series(column).array
    return frame


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Convert `frame` to a table. A column or an index level of mixed types becomes text."""
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        names = deduplicate_names(names)
        emit_warning(
            t"A file cannot store duplicate column names; they are now {format_names(names)}."
        )
    frame = frame.set_axis(names, axis=1)
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    are_mixed = [
        level.dtype.kind == "O" and not _is_convertible(level.to_series()) for level in levels
    ]
    if any(are_mixed):
        emit_warning("The index has no single type that a file can store; it is now text.")
        frame = frame.set_index(
            [
                level.map(str) if is_mixed else level
                for level, is_mixed in zip(levels, are_mixed, strict=True)
            ]
        )
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.SparseDtype):
            frame[name] = frame[name].sparse.to_dense()
        elif dtype.kind in "Oc" and not _is_convertible(frame[name]):
            emit_warning(
                t"The column {name!r} has no single type that a file can store; it is now text."
            )
            frame[name] = frame[name].astype(object).map(str, na_action="ignore")
    return pa.Table.from_pandas(frame)


def rename_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Rename the columns to `names`, in the schema and in its pandas metadata."""
    renames = {old: new for old, new in zip(table.column_names, names, strict=True) if old != new}
    if not renames:
        return table
    metadata = dict(table.schema.metadata or {})
    if pandas_metadata := table.schema.pandas_metadata:
        for column in pandas_metadata["columns"]:
            if new_name := renames.get(column.get("field_name")):
                column["name"] = column["field_name"] = new_name
        pandas_metadata["index_columns"] = [
            renames.get(str(name), name) for name in pandas_metadata["index_columns"]
        ]
        metadata[b"pandas"] = json.dumps(pandas_metadata).encode()
    return table.rename_columns(names).replace_schema_metadata(metadata)


def reset_index(table: pa.Table) -> pa.Table:
    """Move the pandas index to the first columns, or drop it if it is the default index."""
    levels: list[Any] = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.replace_schema_metadata()
    for level in reversed(levels):
        if isinstance(level, dict):  # a RangeIndex, which is stored only in the metadata
            name, values = level["name"], np.arange(level["start"], level["stop"], level["step"])
            is_default_index = name is None and (level["start"], level["step"]) == (0, 1)
            if is_default_index or len(values) != len(table):
                continue
        elif level in table.column_names:
            name, values = None if level.startswith("__index_level_") else level, table[level]
            table = table.drop_columns(level)
        else:
            continue
        name = make_unique_name(str(name or "index"), table.column_names)
        table = table.add_column(0, name, values if isinstance(level, str) else [values])
    return table


def _get_nullable_dtype(data_type: pa.DataType) -> Any:
    """Return the dtype for a type that Arrow would convert to floats or objects for its nulls."""
    if pa.types.is_integer(data_type):
        sign = "U" if pa.types.is_unsigned_integer(data_type) else ""
        return pd.api.types.pandas_dtype(f"{sign}Int{data_type.bit_width}")
    return pd.BooleanDtype() if pa.types.is_boolean(data_type) else None


def _is_convertible(column: pd.Series) -> bool:
    """Return whether `column` survives a round trip through Arrow and Parquet."""
    try:
        data_type = pa.array(column, from_pandas=True).type
    except UnicodeError as error:
        raise InputError(
            t"The column {column.name!r} holds text that is not Unicode ({error}); "
            t"read its source again with the correct encoding."
        ) from error
    except pa.ArrowException, OverflowError:
        return False
    if column.dtype == object and pa.types.is_temporal(data_type):
        # Arrow infers the type from the first value: a date would truncate later datetimes, and a
        # time zone would apply to later naive ones.
        variants = {
            (hasattr(value, "hour"), not getattr(value, "tzinfo", None))
            for value in column.dropna()
        }
        return len(variants) < 2
    # Parquet writes but cannot read categories of an extension type, such as pandas.cut intervals.
    return not (
        pa.types.is_dictionary(data_type) and isinstance(data_type.value_type, pa.BaseExtensionType)
    )
