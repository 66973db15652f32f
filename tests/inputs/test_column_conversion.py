"""Parallel conversion of columns, against pandas."""

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.inputs import column_conversion
from geodense.inputs.column_conversion import convert_datetimes, factorize_column

ROW_COUNT = 20_000


@pytest.fixture(autouse=True, params=[1, 3, 16])
def thread_count(request, monkeypatch):
    monkeypatch.setattr(column_conversion, "_MIN_CHUNK_SIZE", 500)
    with gd.threads(request.param):
        yield


@pytest.mark.parametrize("time_zone", [None, "America/New_York"])
@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("null_rows", [[], [0, 12_345]])
def test_datetimes_match_pandas(unit, time_zone, null_rows):
    nanoseconds = np.random.default_rng(0).integers(-(10**18), 2 * 10**18, ROW_COUNT)
    column = pd.Series(nanoseconds.view("datetime64[ns]")).dt.as_unit(unit)
    column[null_rows] = pd.NaT
    if time_zone:
        column = column.dt.tz_localize("UTC").dt.tz_convert(time_zone)
    expected = np.where(column.isna(), np.nan, column.to_numpy("datetime64[us]").view(np.int64))
    microseconds, has_nulls = convert_datetimes(column)
    np.testing.assert_array_equal(microseconds, expected)
    assert has_nulls == bool(null_rows)


@pytest.mark.parametrize("run_length", [1, 37])
@pytest.mark.parametrize("null_rows", [slice(0), slice(3000, 9000)])
@pytest.mark.parametrize("dtype", ["int64", "int32", "uint64", "str", "string", "object"])
def test_codes_match_pandas(dtype, null_rows, run_length):
    values = np.random.default_rng(1).integers(0, 300, ROW_COUNT).repeat(run_length)[:ROW_COUNT]
    column = pd.Series(values * 1_000_003).astype(dtype)
    if "int" not in dtype:
        column.iloc[null_rows] = None
    expected_codes, expected_uniques = pd.factorize(column)
    codes, uniques, has_nulls = factorize_column(column)
    np.testing.assert_array_equal(codes, expected_codes)
    pd.testing.assert_index_equal(uniques, expected_uniques)
    assert has_nulls == column.hasnans
