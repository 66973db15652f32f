import datetime
import random

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.inputs.points import resolve_points
from geodense.io.tabular.times import parse_duration, parse_times


def parse_values(*values):
    return parse_times(pd.Series(values), "'time'").tolist()


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%dT%H:%M:%S",
        " %Y-%m-%d %H:%M:%S.%f123 ",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%d.%m.%Y, %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d %b %Y %H:%M:%S",
        "%d-%b-%Y %H:%M:%S",
        "%A, %B %d, %Y %H:%M:%S",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%Y:%m:%d %H:%M:%S",
    ],
)
def test_parse_times_accepts_format(time_format):
    times = pd.to_datetime(np.random.default_rng(0).integers(-3e9, 3e9, 300), unit="s")
    assert parse_values(*times.strftime(time_format), "N/A", "", None) == [*times, *[pd.NaT] * 3]


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T23:00:00Z",
        "2024-02-01T00:00:00+01:00",
        "2024-01-31 17:30 -0530",
        "2024-01-31 23:00:00 UTC",
        "Wed, 31 Jan 2024 23:00:00 GMT",
        "2024/02/01 01:00:00+02",
    ],
)
def test_parse_times_applies_time_zones(text):
    assert parse_values(text, "2024-01-31T23:00Z") == [pd.Timestamp("2024-01-31T23:00Z")] * 2


def test_parse_times_preserves_common_utc_offset():
    assert parse_values("2024-02-01T00:30:00+01:00")[0].hour == 0


def test_parse_times_accepts_objects_and_preserves_index():
    day = datetime.date(2024, 1, 2)
    for dtype in (object, "category", "date32[pyarrow]"):
        times = parse_times(pd.Series([day, None], [5, 5], dtype), "time")
        assert (times.tolist(), times.index.tolist()) == ([pd.Timestamp(day), pd.NaT], [5, 5])
    noons = [pd.Timestamp("2024-01-02 12:00", tz=zone) for zone in ("Asia/Tokyo", "UTC")]
    assert parse_values(*noons) == noons


@pytest.mark.parametrize("ticks_per_second", [1, 10**3, 10**6, 10**9])
def test_parse_times_detects_unix_time_unit(ticks_per_second):
    expected = pd.Timestamp("2024-01-31T23:00Z")
    assert parse_values(1706742000 * ticks_per_second, None) == [expected, pd.NaT]
    assert parse_values(str(1706742000 * ticks_per_second)) == [expected]


def test_parse_times_accepts_compact_dates():
    assert parse_values(20240131) == [pd.Timestamp("2024-01-31")]
    assert parse_values(202401311800) == [pd.Timestamp("2024-01-31 18:00")]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/04/2024"], "whether the day or the month"),
        (["13/02/2024", "02/14/2024"], "Row 1: .* day first"),
        (
            ["2024-01-01", "2023-02-29"],
            "Row 1: the column 'time' holds '2023-02-29', .* not a valid date",
        ),
        (["2024-01-01 25:00"], "not a valid time of day"),
        (["13/02/24"], "cannot be read"),
        (["2024-01-01 10:00 CST"], "cannot be read"),
        (["2024-01-01 10:00", "2024-01-01 10:00+02:00"], "Row 0: .* no time zone"),
        ([0, 60, 120], "unit and origin"),
        ([45322.5], "unit and origin"),
        ([2024013118], "Unix time or the digits"),
        ([True], "cannot be read"),
    ],
)
def test_parse_times_rejects_ambiguous_or_invalid_values(values, message):
    with pytest.raises(gd.InputError, match=message):
        parse_values(*values)


def test_parse_times_accepts_mixed_formats_of_earthquake_data(reference):
    times = parse_times(gd.read(reference / "earthquakes-23k.csv.gz")["Date"], "Date")
    assert times[0] == pd.Timestamp("1965-01-02", tz="UTC")
    assert times.dt.normalize().is_monotonic_increasing


def test_parse_times_fuzzed_text_returns_timestamp_or_raises_input_error():
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        text = rng.choice(["2024-01-31T23:00:00.5+01:00", "1/31/2024 1:05 pm", "3 May 2024"])
        for _ in range(rng.randint(1, 2)):
            offset = rng.randrange(len(text))
            text = (
                text[:offset]
                + rng.choice([*"0199:-/. Té\0", ""])
                + text[offset + rng.randint(0, 1) :]
            )
        try:
            outcomes.add(type(parse_values(text)[0]))
        except gd.InputError:
            outcomes.add(gd.InputError)
    assert outcomes == {pd.Timestamp, gd.InputError}


@pytest.mark.parametrize(
    "value",
    [
        "90 min",
        "1.5h",
        "1h 30min",
        "1H30M",
        "5.4e3 s",
        pd.Timedelta("90min"),
        np.timedelta64(90, "m"),
    ],
)
def test_parse_duration_returns_seconds(value):
    assert parse_duration(value, "time_eps") == 5400


@pytest.mark.parametrize(
    "value", [15, "15", "1h 30", "-5 min", "1 month", "1,5 h", None, pd.NaT, pd.Timedelta(0)]
)
def test_parse_duration_rejects_invalid_value(value):
    with pytest.raises(gd.InputError, match="time_eps"):
        parse_duration(value, "time_eps")


@pytest.mark.parametrize(
    "text", ["Wed Jan 31 18:00:00 2024", "Wed Jan 31 18:00:00 +0000 2024", "1/31/2024 6:00 p.m."]
)
def test_parse_times_accepts_log_and_prose_formats(text):
    assert parse_times(pd.Series([text]), "t")[0].tz_localize(None) == pd.Timestamp("2024-01-31 18")


def test_parse_times_preserves_arrow_time_zone():
    times = pd.Series(pd.date_range("2024", periods=2, tz="Europe/Paris"))
    result = parse_times(times.astype("timestamp[us, tz=Europe/Paris][pyarrow]"), "t")
    assert list(map(str, result)) == list(map(str, times))


@pytest.mark.parametrize("value", ["1M", np.timedelta64(1, "M")])
def test_parse_duration_rejects_months(value):
    with pytest.raises(gd.InputError, match="time_eps"):
        parse_duration(value, "time_eps")


def test_parse_duration_error_quotes_entire_value():
    with pytest.raises(gd.InputError, match="'PT15M'"):
        parse_duration("PT15M", "time_eps")


def resolve_times(source, **options):
    points = resolve_points(source, **options)
    return (
        points.to_rows(points.times, np.nan)
        .astype("datetime64[us]")
        .astype("M8[m]")
        .astype(str)
        .tolist()
    )


@pytest.mark.parametrize(
    "values",
    [
        ["0105", "1630"],
        [105, 1630],
        [10500.0, 163000.0],
        ["1:05 am", "4:30 PM"],
        ["02:05+01:00", "16:30Z"],
        pd.to_timedelta(["01:05:00", "16:30:00"]),
    ],
)
def test_time_combines_date_and_time_of_day(values):
    frame = pd.DataFrame({"lon": 4, "lat": 52, "day": "2023-09-20", "clock": values})
    assert resolve_times(frame, time=("day", "clock")) == ["2023-09-20T01:05", "2023-09-20T16:30"]


def test_time_rejects_ambiguous_column_pair():
    frame = pd.DataFrame(
        {"lon": [4], "lat": 52, "a": "2023-09-20", "b": 5, "c": "2023-09-20 01:00"}
    )
    with pytest.raises(gd.InputError, match="hours or hhmm"):
        resolve_times(frame, time=("a", "b"))
    with pytest.raises(gd.InputError, match="already has a time of day"):
        resolve_times(frame, time=("c", "b"))


def test_time_parses_exported_files(cases):
    times = resolve_times(cases / "date-and-time-columns.csv", time=("acq_date", "acq_time"))
    assert times == ["2023-09-20T01:05", "2023-09-20T01:10", "2023-09-20T16:30"]
    assert resolve_times(cases / "offset-then-utc.csv", time="time_utc")[1] == "2025-01-20T10:01"
    path = cases / "one-day-file.csv"
    with pytest.raises(gd.InputError, match="date_order='dmy'"):
        resolve_times(path, time="# Timestamp")
    assert resolve_times(path, time="Timestamp", date_order="dmy")[0] == "2024-06-03T00:00"
    assert resolve_times(path, time="Timestamp", date_order="mdy")[0] == "2024-03-06T00:00"


def test_partial_date_is_missing_unless_time_eps_covers_it(cases):
    path = cases / "partial-dates.csv"
    assert resolve_times(path, time="eventDate", time_eps="7d")[2] == "NaT"
    assert resolve_times(path, time="eventDate", time_eps="365d")[2] == "1998-01-01T00:00"
    frame = pd.DataFrame({"lon": 4, "lat": 52, "a": ["2004-05", "May 2004", "2004"], "b": 2004})
    assert resolve_times(frame, time="a", time_eps="31d") == [*["2004-05-01T00:00"] * 2, "NaT"]
    assert resolve_times(frame, time="b", time_eps="366d") == ["2004-01-01T00:00"] * 3
    with pytest.raises(gd.InputError, match="no complete date"):
        resolve_times(frame, time="a", time_eps="1d")
