"""Conversion of datetime and identifier columns to the arrays of a `PointSet`, on all threads."""

from typing import Any

import numpy as np
lazy import pandas as pd

from geodense._numba.parallel import get_thread_count, parallel_for, parallel_map, split_range
from geodense.typing import BoolArray, FloatArray, IntArray

_MIN_CHUNK_SIZE = 125_000
_NAT_TICKS = np.iinfo(np.int64).min
_MICROSECONDS_PER_TICK = {"s": 1e6, "ms": 1e3, "us": 1.0}
#: The initial size of a hash table. pandas' default, one slot per row, does not fit in the cache.
_HASH_TABLE_SIZE = 1024
#: If the first rows have runs of equal values of this mean length, each run is hashed only once.
_MIN_MEAN_RUN_LENGTH, _SAMPLE_SIZE = 8, 1024


def convert_datetimes(column: pd.Series) -> tuple[FloatArray, bool]:
    """Return whole microseconds since 1970 in UTC, NaN where null, and whether any is null."""
    datetimes = column.array
    unit, ticks = datetimes.unit, datetimes.view(np.int64)
    microseconds = np.empty(len(ticks))

    def convert_chunk(start: int, stop: int) -> bool:
        source, target = ticks[start:stop], microseconds[start:stop]
        if unit == "ns":
            np.floor_divide(source, 1000, out=target)
        else:
            np.multiply(source, _MICROSECONDS_PER_TICK[unit], out=target)
        if has_nulls := bool(source.min(initial=0) == _NAT_TICKS):
            target[source == _NAT_TICKS] = np.nan
        return has_nulls

    has_nulls = any(parallel_for(convert_chunk, len(ticks), min_chunk_size=_MIN_CHUNK_SIZE))
    return microseconds, has_nulls


def factorize_column(column: pd.Series) -> tuple[IntArray, pd.Index, bool]:
    """Return the codes and the unique values of `pandas.factorize`, and whether any is null."""
    is_integer = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"
    is_arrow_text = isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "pyarrow"
    if len(column) < _MIN_MEAN_RUN_LENGTH * _SAMPLE_SIZE or not (is_integer or is_arrow_text):
        codes, uniques = pd.factorize(column)
        return codes, uniques, bool(codes.min(initial=0) < 0)

    values = column.to_numpy() if is_integer else column.array
    has_runs = bool(_flag_run_starts(values[:_SAMPLE_SIZE]).mean() <= 1 / _MIN_MEAN_RUN_LENGTH)
    # One chunk per thread, because the unique values of all chunks are merged serially.
    chunks = split_range(len(values), max(len(values) // get_thread_count(), _MIN_CHUNK_SIZE))
    parts = parallel_map(lambda chunk: _factorize_chunk(values[slice(*chunk)], has_runs), chunks)
    chunk_uniques = [pd.Index(uniques, column.dtype, copy=False) for _, uniques, _ in parts]
    uniques, code_maps = chunk_uniques[0], [np.arange(len(chunk_uniques[0]))]
    if len(chunks) > 1:
        merged_codes, uniques = uniques.append(chunk_uniques[1:]).factorize()
        code_maps = np.split(merged_codes, np.cumsum(list(map(len, chunk_uniques[:-1]))))
    codes = np.empty(len(values), np.int64)

    def write_codes(index: int) -> bool:
        (start, stop), (local_codes, _, run_lengths) = chunks[index], parts[index]
        code_map = np.append(code_maps[index], -1)
        if run_lengths is None:
            code_map.take(local_codes, out=codes[start:stop], mode="wrap")
        else:
            codes[start:stop] = code_map[local_codes].repeat(run_lengths)
        return bool(local_codes.min() < 0)

    return codes, uniques, any(parallel_map(write_codes, range(len(chunks))))


def _factorize_chunk(values: Any, has_runs: bool) -> tuple[IntArray, Any, IntArray | None]:
    """Return codes and unique values. If `has_runs`, the codes are per run, with their lengths."""
    run_lengths = None
    if has_runs:
        starts = np.flatnonzero(_flag_run_starts(values))
        values, run_lengths = values[starts], np.diff(starts, append=len(values))
    codes, uniques = pd.factorize(values, size_hint=_HASH_TABLE_SIZE)
    return codes, uniques, run_lengths


def _flag_run_starts(values: Any) -> BoolArray:
    """Return whether each value differs from the previous one. A null differs from every value."""
    differs = values[1:] != values[:-1]
    if not isinstance(differs, np.ndarray):
        differs = differs.to_numpy(bool, na_value=True)
    return np.append(True, differs)
