"""Random valid input gives its value. Mutated input gives a `GeodenseError` or a valid result."""

import csv
import datetime
import io
import json
import math
import random
import re
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rasterio
import shapely

import geodense as gd
from geodense.io import read_layer
from geodense.io.manifest import MANIFEST_NAME, find_foreign_file
from geodense.io.staged_results import resolve_result_directory
from geodense.io.tabular.angles import parse_angles
from geodense.io.tabular.coordinate_pairs import parse_pairs
from geodense.io.tabular.number_parsing import parse_floats
from geodense.io.tabular.times import combine_date_and_time, parse_duration, parse_times
from geodense.io.tabular.type_inference import infer_column_type
from geodense.units import METERS, parse_quantity
from tests.fuzzing import SCALE, call_or_reject, mutate_bytes, mutate_text

SAMPLES = {
    path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("cases").iterdir())
}
SAMPLES |= {
    "titles.csv": b"Survey 3\n\nid;lon;lat;n\n;deg;deg;[kg]\n"
    b'1;4,5;52,1;"1.200"\n2;4,6;52,2;7\nTotal;9,1;104,3;1.207\n',
    "wkt.csv": b'id,geom\n1,SRID=4326;POINT (4.5 52)\n"a\nb",POINT Z (1 2 3)\n',
    "records.jsonl": b'{"at": {"lon": 4.5, "lat": 52}, "n": 1}\n'
    b'{"at": {"lon": 5, "lat": 53}, "n": [2]}\n',
}
TIME_FORMATS = [
    *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M:%S", "%Y%m%d %H%M%S", "%d %b %Y %I:%M:%S %p"),
    *("%a %b %d %H:%M:%S %Y", "%B %d, %Y %H:%M:%S", "%d.%m.%Y %H:%M:%S"),
]
ANGLE_FORMATS = ["{d}°{m}'{s}\"{h}", "{h} {d} {m} {s}", "{sign}{d}:{m}:{s}", "{d}d{m}m{s}s {h}"]


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


def to_column(*values):
    return pa.chunked_array([values], pa.string())


def count_cases(count):
    return range(count * SCALE)


def test_quantities_have_their_value(rng):
    for _ in count_cases(300):
        number, unit = rng.lognormvariate(0, 20), rng.choice(list(METERS))
        assert parse_quantity(f"{number} {unit}", "eps", METERS) == (number * METERS[unit], True)
        hours, minutes = rng.randint(1, 99), rng.randint(1, 99)
        text = rng.choice(["{}h {}min", "{} hours {} minutes", "{}h{}m"]).format(hours, minutes)
        assert parse_duration(text, "max_gap") == hours * 3600 + minutes * 60
        seconds = call_or_reject(
            partial(parse_duration, parameter="max_gap"), mutate_text(text, rng)
        )
        assert seconds is None or 0 < seconds < math.inf


@pytest.mark.parametrize(
    "value",
    [
        10**400,
        Fraction(10**400),
        np.timedelta64(2**62, "W"),
        np.timedelta64("NaT", "s"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_duration_out_of_range_is_rejected(value):
    with pytest.raises(gd.InputError, match="max_gap"):
        parse_duration(value, "max_gap")


@pytest.mark.parametrize("decimal", ".,")
def test_numbers_have_their_value(rng, decimal):
    parse_cell = partial(parse_floats, name="n", decimal=decimal)
    for _ in count_cases(100):
        number = round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 9), 2)
        thousands = rng.choice(["", " ", "'", ".,".replace(decimal, "")])
        text = f"{number:,.2f}".translate({ord(","): thousands, ord("."): decimal})
        assert parse_cell(to_column(text)) == [number]
        text = mutate_text(text, rng)
        values = call_or_reject(parse_cell, to_column(text))
        if values is not None and np.isfinite(values[0]) and "e" not in text.lower():
            # Whatever the separators mean, the digits are those of the text.
            digits = re.sub(r"\D", "", text).strip("0")
            assert f"{abs(values[0]):.11e}".replace(".", "").startswith(digits) or len(digits) > 12


def test_type_inference_keeps_distinct_cells_distinct(rng):
    for _ in count_cases(200):
        text = rng.choice(["7", "1.5", "-20", "1e3", "9007199254740993", "0.1", "true"])
        cells = [text, mutate_text(text, rng).strip() or "x", "2"]
        values = infer_column_type(to_column(*cells)).to_pylist()
        if not any(cell.startswith("'") for cell in cells):  # the escape of a formula
            assert len(set(map(repr, values))) == len(set(cells)), cells


@pytest.mark.parametrize("template", ANGLE_FORMATS)
def test_angles_have_their_value(rng, template):
    parse_longitudes = partial(parse_angles, name="lon", axis="x")
    for _ in count_cases(30):
        d, m, s, sign = (
            rng.randrange(180),
            rng.randrange(60),
            rng.randrange(600) / 10,
            rng.choice("+-"),
        )
        text = template.format(d=d, m=m, s=s, sign=sign, h="W" if sign == "-" else "E")
        expected = (d + m / 60 + s / 3600) * int(f"{sign}1")
        assert parse_longitudes(to_column(text)) == pytest.approx([expected])
        call_or_reject(parse_longitudes, to_column(mutate_text(text, rng)))


def test_pairs_have_their_value(rng):
    parse_lat_lon = partial(parse_pairs, name="at", axis_order="latlon")
    for _ in count_cases(40):
        lon, lat = round(rng.uniform(-180, 180), 3), round(rng.uniform(-90, 90), 3)
        text = rng.choice(["({}, {})", "{} {}", "[{};{}]", "{}°/{}°"]).format(lat, lon)
        assert parse_lat_lon(to_column(text)).tolist() == [[lon, lat]]
        call_or_reject(parse_lat_lon, to_column(mutate_text(text, rng)))


@pytest.mark.parametrize("time_format", TIME_FORMATS)
def test_datetimes_have_their_value(rng, time_format):
    def parse_cells(cells):
        return parse_times(pd.Series(cells), "'time'", "dmy", rng.choice([0, 1e8]))

    for _ in count_cases(10):
        time = datetime.datetime(1850, 1, 1) + datetime.timedelta(seconds=rng.randrange(8 * 10**9))
        zone = datetime.timezone(datetime.timedelta(minutes=rng.randrange(-48, 56) * 15))
        if time_format.endswith("%S") and rng.random() < 0.5:
            time = time.replace(tzinfo=zone)
        text = time.strftime(f"{time_format}%z")
        assert parse_cells([text])[0] == time
        call_or_reject(parse_cells, [mutate_text(text, rng), rng.choice([text, None])])


def test_mutated_numeric_times_and_times_of_day_are_parsed_or_rejected(rng):
    dates = pd.Series(pd.to_datetime(["2024-01-31", "2024-02-01"]))
    for _ in count_cases(50):
        text = rng.choice(["1706700000", "20240131", "2024", "2024-01", "1706700000123.5"])
        cells = [mutate_text(text, rng), text]
        call_or_reject(lambda cells: parse_times(pd.Series(cells), "'t'", None, 1e8), cells)
        text = rng.choice(["18:00", "6:30 pm", "0630", "063015", "18:00:05+01:00"])
        times = call_or_reject(
            lambda cells: combine_date_and_time(dates, pd.Series(cells), "date", "time"),
            [mutate_text(text, rng), text],
        )
        assert times is None or not abs(times.dt.tz_localize(None) - dates).max() > pd.Timedelta(
            "2D"
        )


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_delimited_text_has_its_cells(rng, write_file, delimiter):
    """Plain, quoted, multiline and ragged rows, which select either of the two parsers."""
    for _ in count_cases(25):
        alphabet = rng.choice(["ab", "ab ,;|\t", 'ab "', 'ab,;|\t"\n 1'])
        notes = [f"x{''.join(rng.choices(alphabet, k=rng.randrange(8)))}x" for _ in range(5)]
        rows = [[note, index + 0.5, 50.25, "y"] for index, note in enumerate(notes)]
        rows[1] = rows[1][: rng.choice([3, 4])]
        file = io.StringIO()
        options = {"quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_STRINGS])}
        writer = csv.writer(
            file, delimiter=delimiter, lineterminator=rng.choice(["\n", "\r\n"]), **options
        )
        writer.writerows([["note", "lon", "lat", "last"], *rows])
        layer = read_layer(write_file(file.getvalue()))
        assert layer.table["note"].to_pylist() == notes, file.getvalue()
        assert layer.get_coordinates().tolist() == [row[1:3] for row in rows]


def test_json_records_have_their_values(rng, write_file):
    choices = [None, 0, -1, 2**53 + 1, 2**64, 0.5, 1e300, True, "", "1", "é\n\u2028", [1, "a"]]
    for _ in count_cases(40):
        values = rng.choices(choices, k=3)
        records = [{"lon": 4, "lat": 52, "value": value} for value in values]
        lines = [json.dumps(record, ensure_ascii=False) for record in records]
        text = rng.choice([f"[{','.join(lines)}]", "\n".join(lines)])
        cells = read_layer(write_file(text, "a.json")).table["value"].to_pylist()
        for cell, value in zip(cells, values, strict=True):
            assert cell in (value, json.dumps(value)), text


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_file_is_read_or_rejected(rng, write_file, tmp_path, name):
    def convert_file(data):
        frame = gd.read(write_file(data, name), axis_order="latlon" if "pair" in name else None)
        gd.write(frame, tmp_path / "copy.parquet")

    for _ in count_cases(10):
        call_or_reject(convert_file, mutate_bytes(SAMPLES[name], rng))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("gx-track.kml", "10.75001 59.91", "10,75001 59,91", "decimal point"),
        ("gx-track.kml", "10.75001 59.91", "10.75001 x9.91", "decimal point"),
        ("gx-track.kml", "UTF-8", "UTF-9", "unknown encoding"),
        ("gpx-extensions.gpx", 'lat="', 'lat="1,', "decimal point"),
        ("json-rows.json", "47.61", r"\ud800", "surrogates"),
    ],
)
def test_invalid_value_is_rejected(write_file, name, old, new, message):
    with pytest.raises(gd.GeodenseError, match=message):
        gd.read(write_file(SAMPLES[name].decode().replace(old, new), name))


@pytest.mark.parametrize("wrapper", ["<!-- {} -->", "<desc><![CDATA[{}]]></desc>"])
def test_invalid_gpx_position_outside_markup_is_ignored(write_file, wrapper):
    text = wrapper.format('<wpt lat="..." lon="..."/>')
    gpx = f'<gpx version="1.1"><wpt lat="52" lon="4">{text}</wpt></gpx>'
    assert gd.read(write_file(gpx, "points.gpx")).geometry[0].wkt == "POINT (4 52)"


def test_records_with_distinct_keys_are_limited_to_the_maximum_column_count(write_file):
    records = [{"lon": 4, "lat": 52, f"key{index}": 1} for index in range(5000)]
    with pytest.raises(gd.InputError, match="over 4,096 columns"):
        gd.read(write_file(json.dumps(records), "a.json"))


@pytest.mark.parametrize("suffix", ["parquet", "gpkg", "csv"])
def test_mutated_wkb_is_written_unchanged_or_rejected(rng, tmp_path, suffix):
    texts = "POINT (1 2)", "POINT Z (1 2 3)", "POINT M (1 2 3)", "LINESTRING (0 0, 1 1)"
    path = tmp_path / f"a.{suffix}"

    def convert_values(values):
        gd.write(pa.table({"geometry": values}), path)
        return gd.read(path).geometry.to_numpy()

    for _ in count_cases(30):
        options = {"flavor": rng.choice(["iso", "extended"]), "byte_order": rng.choice([0, 1, 1])}
        valid = shapely.to_wkb(shapely.from_wkt(rng.choice(texts)), **options)
        mutated = bytearray(valid)
        mutated[rng.randrange(rng.choice([5, len(valid)]))] = rng.choice([0, 1, 2, 3, 0x20, 0x80])
        values = [valid, bytes(mutated[: rng.choice([0, 3, 20, 99, 99, 99])]), valid]
        if (geometries := call_or_reject(convert_values, values)) is not None:
            with np.errstate(invalid="ignore"):
                expected = shapely.from_wkb(values)
            np.testing.assert_allclose(
                *map(shapely.get_coordinates, (geometries, expected)), 1e-12, 1e-12, err_msg=values
            )


def test_mutated_geotiff_tags_are_read_or_rejected(rng, tmp_path):
    xy, path = [[5, 50], [5.01, 50]], tmp_path / "a.tif"
    days = pd.to_datetime(["2024-01-31", "2024-02-01"])

    def read_file(tags):
        gd.Raster.from_file(path).summary()
        gd.kde(xy, crs=4326, like=path)
        gd.RasterStack.from_file(path).summary()

    for groups in ([1, 2], days, days.date, days.to_period("M")):
        gd.kde(xy, "1 km", resolution="500 m", by=groups, crs=4326).to_file(path)
        original = path.read_bytes()
        for _ in count_cases(10):
            path.write_bytes(original)
            with rasterio.open(path, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
                band = rng.randrange(3)
                name, text = rng.choice(sorted(dataset.tags(band).items()))
                tags = {name: mutate_text(text, rng)}
                dataset.update_tags(band, **tags)
            call_or_reject(read_file, tags)


def test_mutated_manifest_stays_inside_its_directory_and_lists_no_foreign_file(rng, tmp_path):
    files = {"a.parquet": {"size": 1, "tail_sha256": "ab"}}
    content = {"files": files, "staged_directory": "_geodense_staging_0f/output"}
    samples = [content, content | {"replaced_files": files}, content | {"staged_directory": 0}]
    for _ in count_cases(200):
        data = mutate_bytes(json.dumps(rng.choice(samples)).encode(), rng)
        (tmp_path / MANIFEST_NAME).write_bytes(data)
        assert resolve_result_directory(tmp_path).resolve().is_relative_to(tmp_path), data
        assert find_foreign_file(tmp_path, {"other.parquet": files["a.parquet"]}), data
