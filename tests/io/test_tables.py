"""Reading delimited text and workbooks: dialects, headers, types and coordinate columns."""

import bz2
import gzip
import lzma
import random
import warnings

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.io import read_layer
from geodense.io.tabular.delimited import parse_delimited

CLEAN = 'id,name,lon,lat,weight\n007,Café,-74.001,40.701,1500.5\n012,"Smith, J",-73.5,40.9,12000\n'
EUROPEAN = "id;name;lon;lat;weight\n007;Café;-74,001;40,701;1500,5\n012;Smith, J;-73,5;40,9;12000\n"
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = {
    "id": ["007", "012"],
    "name": ["Café", "Smith, J"],
    "lon": [-74.001, -73.5],
    "lat": [40.701, 40.9],
    "weight": [1500.5, 12000],
}
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": EUROPEAN.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line endings": CLEAN.replace("\n", "\r\n"),
    "Mac line endings": CLEAN.replace("\n", "\r"),
    "no trailing newline": CLEAN.strip(),
    "title": 'Stops, "2024\n\n' + CLEAN,
    "title with coordinate names": "Export of latitude, longitude\n" + CLEAN,
    "comments": "# lat, lon in WGS 84, from the survey, by us, in May\n# by hand\n" + CLEAN,
    "title from a spreadsheet": "Stops;;;;\n;;;;\n" + EUROPEAN,
    "metadata preamble": "Latitude,40\nLongitude,-74\nBy,me\nOn,Monday\nFor,you\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "padded upper-case header": f" ID , NAME , LON , LAT , WEIGHT \n{BODY}",
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  J", ", J"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "units": f"{HEADER}\n,,degrees_east,degrees_north,kg\n{BODY}",
    "units in brackets": f"{HEADER}\n,,,,(kg)\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,-,-,-\n{BODY}",
    "title with other delimiters": "a;b|c\n" * 9 + CLEAN,
    "typographic minus": CLEAN.replace("-", "−"),
}


def assert_matches_expected(layer):
    assert layer.drop(columns="geometry").rename(columns=str.lower).to_dict("list") == EXPECTED
    assert layer.get_coordinates().to_dict("list") == {"x": EXPECTED["lon"], "y": EXPECTED["lat"]}
    assert layer.crs.to_epsg() == 4326


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_parses_csv_variant(write_file, variant):
    assert_matches_expected(gd.read(write_file(VARIANTS[variant])))


def test_read_decodes_and_decompresses_text(write_file):
    assert_matches_expected(gd.read(write_file(CLEAN.encode("utf-16"))))
    assert_matches_expected(gd.read(write_file(gzip.compress(CLEAN.encode()), "table.CSV.gz")))
    assert_matches_expected(gd.read(write_file(CLEAN.encode("cp850")), encoding="cp850"))
    russian = write_file("lon,lat,name\n37,55,Москва\n".encode("cp1251"))
    assert gd.read(russian, encoding="cp1251")["name"][0] == "Москва"
    with pytest.raises(gd.InputError) as error:
        gd.read(russian)
    assert error.value.parameter == "encoding"
    for encoding in ("utf-8", "no-such", "hex"):
        with pytest.raises(gd.InputError, match=encoding):
            gd.read(russian, encoding=encoding)


@pytest.mark.parametrize(("suffix", "codec"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_read_decompresses_file_with_glob_characters_in_name(write_file, suffix, codec):
    data = codec.compress(CLEAN.encode())
    assert_matches_expected(gd.read(write_file(data, f"a::b[1]*.csv{suffix}")))
    with pytest.raises(gd.FileError, match="truncated"):
        gd.read(write_file(data[:-9], f"incomplete.csv{suffix}"))


def test_read_selects_workbook_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"About": ["this file"]}).to_excel(writer, sheet_name="Notes")
        pd.DataFrame(EXPECTED).to_excel(writer, sheet_name="Stops", startrow=2, index=False)
    assert_matches_expected(gd.read(path))
    with pd.ExcelWriter(path, mode="a") as writer:
        pd.DataFrame(EXPECTED)[:1].to_excel(writer, sheet_name="More", index=False)
    assert_matches_expected(gd.read(path, layer="stops"))
    with pytest.raises(gd.InputError, match="several sheets: 'Stops', 'More'"):
        gd.read(path)


@pytest.mark.parametrize("last_row", ["3,Total,POINT (5 6)", "3,Total,"])
def test_read_preserves_last_row_that_resembles_totals(write_file, last_row):
    text = f"id,brand,wkt\n1,Shell,POINT (1 2)\n2,Esso,POINT (3 4)\n{last_row}\n"
    assert gd.read(write_file(text))["brand"].tolist() == ["Shell", "Esso", "Total"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NA", "EP"], ["NA", "EP"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["N/A", "3"], ["N/A", "3"]),
        (["1.50", "2.00", "1.50"], [1.5, 2, 1.5]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1", "1.0"], ["1", "1.0"]),
        (["0.10000000000000001", "0.1"], ["0.10000000000000001", "0.1"]),
        (["+34 612 345 678"], ["+34 612 345 678"]),
        (['"7,101,102"', "5"], ["7,101,102", "5"]),
        (["123 456"], ["123 456"]),
        (["192.168.100.200"], ["192.168.100.200"]),
        (["Nan", "Nan"], ["Nan", "Nan"]),
        (["Infinity", "1"], ["Infinity", "1"]),
        (["True", "TRUE"], ["True", "TRUE"]),
        (["", "9007199254740993"], [None, 9007199254740993]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["+4420", "+331"], ["+4420", "+331"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["0", "0.5"], [0, 0.5]),
        (["1"] * 500 + ["02"], ["1"] * 500 + ["02"]),
        (["1"] * 500 + ["many"], ["1"] * 500 + ["many"]),
        (['"1,2"', '"3,4"'], ["1,2", "3,4"]),
        (['"two\nlines"', '5" nail'], ["two\nlines", '5" nail']),
        (["TRUE", "false", ""], [True, False, None]),
    ],
)
def test_type_inference_is_lossless(write_file, cells, expected):
    path = write_file("lon,lat,a\n" + "".join(f"1.5,2.5,{cell}\n" for cell in cells))
    assert read_layer(path).table["a"].to_pylist() == expected


@pytest.mark.parametrize(
    ("header", "is_lon_lat"),
    [
        ("Longitude,Latitude,a,b", True),
        ("lng,lat,x,y", True),
        ("LON,LAT,USA_LON,USA_LAT", True),
        ("decimalLongitude,decimalLatitude,a,b", True),
        ("Long (°E),Lat (°N),a,b", True),
        ("pickup_longitude,pickup_latitude,platform,along", True),
        ("X,Y,a,b", False),
        ("Easting,Northing,long_name,lat_error", False),
        ("POINT_X,POINT_Y,a,b", False),
    ],
)
def test_read_detects_conventional_coordinate_names(write_file, header, is_lon_lat):
    layer = read_layer(write_file(f"{header}\n1,2,3,4\n"))
    assert (layer.get_coordinates().tolist(), layer.crs is not None) == ([[1, 2]], is_lon_lat)


def test_read_uses_x_y_and_crs_arguments(write_file):
    path = write_file("Title\nlon,lat,x,y,e,n\n1,2,3,4,5,6\n")
    assert read_layer(path, crs=2263).get_coordinates().tolist() == [[3, 4]]
    assert read_layer(path, crs=4269).crs.to_epsg() == 4269
    assert read_layer(path, x="E", y="n").get_coordinates().tolist() == [[5, 6]]
    with pytest.raises(gd.InputError, match="hold longitude and latitude"):
        read_layer(path, x="lon", y="lat", crs=2263)
    with pytest.raises(gd.InputError, match="Name both"):
        read_layer(path, y="n")
    assert read_layer(write_file("lon,lat\n987000,201000\n"), crs=2263).crs.to_epsg() == 2263


def test_read_preserves_rows_without_coordinates(write_file):
    layer = gd.read(write_file("a,lon,lat\n1,N/A,2\n2,,\n3,-074.5,+04.5\n4\n"))
    assert layer["a"].tolist() == [1, 2, 3, 4]
    assert layer.geometry.to_wkt().fillna("").tolist() == ["", "", "POINT (-74.5 4.5)", ""]


def test_read_parses_wkt_column(write_file):
    layer = read_layer(write_file("a,place\n1,POINT (1 2)\n2,\n3,point z (3 4 5)\n"), crs=4326)
    np.testing.assert_array_equal(layer.get_coordinates(), [[1, 2], [np.nan, np.nan], [3, 4]])
    assert read_layer(write_file("WKT\nPOINT (1 2)\n")).crs is None
    assert (
        read_layer(write_file("geom\nSRID=2263;POINT (1 2)\nSRID=2263;POINT (1 3)\n")).crs == 2263
    )


def test_read_accepts_cell_over_csv_module_limit(write_file):
    coastline = f"LINESTRING ({'1 2, ' * 50_000}3 4)"
    assert gd.read(write_file(f'a,wkt\n\n1,"{coastline}"\n')).geometry[0].wkt == coastline


def test_parse_delimited_applies_column_filter():
    for variant in ("clean", "blank rows"):
        table = parse_delimited(VARIANTS[variant].encode(), (), lambda name: name.startswith("l"))
        assert table.to_pydict() == {name: EXPECTED[name] for name in ("lon", "lat")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lon,lat,latitude\n1,2,3\n", "could be the latitude or y: 'lat', 'latitude'"),
        ("lon,lat,lat\n1,2,3\n", "Two columns are named 'lat'"),
        ("from_lon,from_lat,to_lon,to_lat\n1,2,3,4\n", "'from_lat', 'to_lat'"),
        ("lon,lat\n1,2\n3,40°72'N\n", "Row 1: the column 'lat' holds \"40°72'N\""),
        ("a,b\n1,2\n", "among 'a', 'b'"),
        ("lon,lat\n1,2\n-74,5,40,7\n", "Line 3 has 4 cells"),
        ('lon,lat,a\n1,2,"open\n3,4,b\n', "Line 2 .* quote"),
        ("lon,lat,a\n1,2,b\n3,4", "truncated"),
        ("wkt\nPOINT (1 2)\nPOINT (1\n", "Row 1: .* not WKT"),
        ("", "is empty"),
        ("\n \n", "no header"),
        ("a," * 5000, "over 4,096 columns"),
    ],
    ids=lambda text: text[:30],
)
def test_read_error_names_the_cause(write_file, content, message):
    with pytest.raises(gd.InputError, match=message):
        gd.read(write_file(content))


def test_read_parses_ibtracs(reference):
    fixes = gd.read(reference / "ibtracs.SA.list.v04r00.csv")
    assert (len(fixes), fixes["SEASON"][0], fixes.geometry[0].y) == (119, 2004, -28.6)


def test_read_fuzzed_csv_returns_layer_or_raises_input_error(write_file):
    rng = random.Random(0)
    mutations = [
        *(bytes([byte]) for byte in b"\",;\t\n\r\0\xff\xe9-.e' 0"),
        b"lat",
        b"\xff\xfe",
        b"",
    ]
    texts = [*VARIANTS.values(), "a,wkt\n1,POINT (1 2)\n2,SRID=4326;POINT (3 4)\n"]
    outcomes = set()
    for _ in range(400):
        data = bytearray(rng.choice(texts).encode())
        for _ in range(rng.randint(1, 5)):
            offset = rng.randrange(len(data) + 1)
            data[offset : offset + rng.choice([0, 0, 1, 3, 40])] = rng.choice(mutations)
        try:
            with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
                outcomes.add(type(gd.read(write_file(bytes(data)))).__name__)
        except gd.InputError:
            outcomes.add("error")
    assert outcomes == {"GeoDataFrame", "error"}


def test_type_inference_preserves_identifiers_with_exponent(write_file):
    table = gd.read(write_file("icao,mass,lon,lat\n3e1234,1e+05,1,2\n400123,1.5E3,1,2\n"))
    assert table["icao"].tolist() == ["3e1234", "400123"]
    assert table["mass"].tolist() == [1e5, 1500]


def test_read_preserves_data_row_named_total(write_file):
    assert len(gd.read(write_file("id,name,lon,lat\n1,A,4,50\n2,B,5,51\n3,Total,6,52\n"))) == 3


@pytest.mark.parametrize("header", ["Latitude N,Longitude W", "lat_s,lon_e", "lat,west_longitude"])
def test_read_rejects_unsigned_column_named_for_a_hemisphere(write_file, header):
    with pytest.raises(gd.InputError, match=r"could be in °[WS]"):
        gd.read(write_file(f"{header}\n33.45,70.66\n"))
    signed = gd.read(write_file(f"{header}\n-33.45,-70.66\n"))
    assert signed.get_coordinates().to_numpy().tolist() == [[-70.66, -33.45]]


def test_read_negates_degrees_west(write_file):
    with pytest.warns(gd.GeodenseWarning, match="degrees west"):
        assert gd.read(write_file("Lat (°N),Lon (°W)\n25,80\n")).geometry[0].wkt == "POINT (-80 25)"
    assert gd.read(write_file("Lat (°N),Lon (°W)\n25,-80\n")).geometry[0].wkt == "POINT (-80 25)"


def test_read_parses_postgis_hex_wkb(write_file):
    point = "0101000020E610000000000000000012400000000000004A40"
    table = gd.read(write_file(f"hash,geom\n00{'a' * 62},{point}\nb,\n"))
    assert (table.crs, table.geometry[0].wkt, table.geometry[1]) == (4326, "POINT (4.5 52)", None)


def test_read_infers_thousands_separator_from_another_column(write_file):
    layer = gd.read(write_file("id;x;y\n1;691.612;5.334.780\n2;691.650;5.334.790\n"), crs=25832)
    assert layer.geometry.x.tolist() == [691_612, 691_650]


@pytest.mark.parametrize("row", ["[redacted],,", "(unknown),-,-"])
def test_read_does_not_treat_bracketed_name_as_units_row(write_file, row):
    layer = gd.read(write_file(f"name,lon,lat\n{row}\nOslo,10.7,59.9\n"))
    assert layer["name"].tolist() == [row.split(",")[0], "Oslo"]


@pytest.mark.parametrize(
    "text",
    [
        "name,lon,lat,time\n,,,(UTC)\na,1,2,2024-01-31T18:00Z\n",
        "name,x,y\n,[km],[km]\na,1e+00,2e+00\n",
        "name,geometry\n(text),(WKT)\na,POINT (1 2)\n",
        "name,lat,lon,wkt\na,2,1,POINT (2 1)\n",
    ],
)
def test_read_skips_units_row_and_prefers_coordinate_columns(write_file, text):
    assert gd.read(write_file(text)).get_coordinates().to_numpy().tolist() == [[1, 2]]
