"""Input that could be read in part, or altered, without an error."""

import json
import zipfile

import geopandas
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner

import geodense as gd
from geodense.cli import main


def write_csv(directory, text):
    path = directory / "a.csv"
    path.write_text(text.replace(" / ", "\n") + "\n")
    return path


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lat,N/S,lon,E/W / 33.5,S.,70.5,W.", [[-70.5, -33.5]]),
        ("lon,lat,hemisphere / 70.5,33.5,Southern", [[70.5, -33.5]]),
        ("lon,lat,hemisphere / -70.5,33.5,Boreal", [[-70.5, 33.5]]),
        ("lat,lon,ns,ew / 33.5,70.5,-1,2", [[70.5, 33.5]]),
        ("lat,lat_min,lon,lon_min / 33,30,70,30 / 33.25,,70.25,", [[70.5, 33.5], [70.25, 33.25]]),
        ("lat,lat_min,lon,lon_min / 33,0,70,0 / 33.5,30,70.5,30", [[70, 33], [70.5, 33.5]]),
        ("lat,lat_min,lat_max,lon,lon_min,lon_max / 33,32,34,10,9,11", [[10, 33]]),
        ("lat,count,lon,height / 33,5,70,120", [[70, 33]]),
    ],
)
def test_coordinate_parts_are_combined(tmp_path, text, expected):
    path = write_csv(tmp_path, text)
    for source in (path, pd.read_csv(path)):
        assert gd.read(source).get_coordinates().to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,N/S,lon,E/W / 33.4,S,70.6,O", "'E/W' holds 'O'"),
        ("lat,lon,hemisphere / 33.4,70.6,SW", "'hemisphere' holds 'SW'"),
        ("lat,lat_sign,lon,lon_sign / 33.4,-1,70.6,-1", "'lon_sign' holds '-1'"),
        ("lat,,,lon,, / 33,30,S,70,30,W", "could be the minutes"),
        ("Lat,Lat Decimal Minutes,Lon,Lon Decimal Minutes / 33,3.5,70,3.5", "could be the minutes"),
        ("lat,lat_min,lon,lon_min / 33,30,70,30 / 33.5,20,70,10", "Row 1: 'lat' has both"),
    ],
)
def test_partial_coordinates_are_rejected(tmp_path, text, message):
    path = write_csv(tmp_path, text)
    for source in (path, pd.read_csv(path)):
        with pytest.raises(gd.InputError, match=message):
            gd.read(source)


@pytest.mark.parametrize(
    ("table", "totals"),
    [
        ("name,lon,lat / a,4.1,12 / b,4.2,12 / c,4.3,13", "Total,12.6,37"),
        ("id,lon,lat / 1,4.1001,52 / 2,4.2001,53", "Grand total:,8.30,105"),
        ("id,n,lon,lat / 1,10,4.1,52 / 2,20,4.2,53", "SUM,30,,"),
        ("lon,lat,n / 4.1,52,10 / 4.2,53,20", "Total,105,30"),
        ("id;n;lon;lat / 1;1,5;4,1;52 / 2;2,5;4,2;53", "Total;4,0;8,3;105"),
        ("id,n,wkt / 1,10,POINT (1 2) / 2,20,POINT (3 4)", "Total,30,"),
    ],
)
def test_labeled_totals_row_is_left_out(tmp_path, table, totals):
    expected = gd.read(write_csv(tmp_path, table))
    path = write_csv(tmp_path, f"{table} / {totals}")
    for options in ({}, {"file_column": "file"}):
        with pytest.warns(gd.GeodenseWarning, match="holds totals"):
            frame = gd.read(path, **options)
        pd.testing.assert_frame_equal(frame[expected.columns], expected)


def test_totals_row_removes_one_row_if_selected_columns_are_blank(tmp_path):
    path = write_csv(tmp_path, "id,name,lon,lat / 1,a,4.1,52 / 2,b,4.2,53 / Total,,,")
    frame = gd.read(path, columns=["name"], totals_row=True)
    assert frame["name"].tolist() == ["a", "b"]
    assert "id" not in frame


def test_unlabeled_sum_of_coordinates_requires_totals_row(tmp_path):
    path = write_csv(tmp_path, "name,lon,lat / a,4.1,12 / b,4.2,12 / c,4.3,13 / Summe,12.6,37")
    with pytest.raises(gd.InputError, match=r"Row 3 has the sum.*totals_row=True"):
        gd.read(path)
    assert [len(gd.read(path, totals_row=value)) for value in (True, False)] == [3, 4]
    command = ["cluster", str(path), "--eps", "1km"]
    output = CliRunner().invoke(main, command).output
    assert "--totals-row to leave it out, or --no-totals-row to read" in output
    assert "in 4 rows" in CliRunner().invoke(main, [*command, "--no-totals-row"]).output


@pytest.mark.parametrize(
    "table",
    [
        "x,y / 0,0 / 1,0 / 0,1 / 1,1",
        "x,y / 0,0 / 1,1 / 2,2 / 3,3",
        "brand,pumps,lon,lat / Shell,2,4.1,52 / Esso,4,4.2,53 / Total,6,4.3,51",
        "brand,pumps,wkt / Shell,2,POINT (1 2) / Esso,4,POINT (3 4) / Total,6,POINT (5 5)",
        "x,y / 1,1 / -1,1 / -1,-1 / 1,-1 / 0,0",
        "id,brand,pumps,lon,lat / 11,Shell,2,4.1,52 / 12,Esso,4,4.2,53 / 13,Total,6,,",
        "brand,pumps,lon,lat / Total,2,4.1,52 / Esso,4,4.2,53 / Total,6,,",
    ],
)
def test_coincidental_sum_is_a_position(tmp_path, table):
    assert len(gd.read(write_csv(tmp_path, table))) == table.count(" / ")


def test_workbook_text_among_fractional_numbers_needs_evidence_of_its_separator(tmp_path):
    def read_x(*rows, **options):
        path = write_workbook(tmp_path / "a.xlsx", [["x", "y"], [155_000.5, 463_000.25], *rows])
        return gd.read(path, crs=28992, **options).geometry.x.tolist()[1:]

    with pytest.raises(gd.InputError, match=r"Row 1.*'155\.000'.*ambiguous.*decimal="):
        read_x(["155.000", 463_000])
    assert read_x(["155.000", 463_000], decimal=",") == [155_000]
    assert read_x(["155.000", 463_000], ["155.000,5", 463_000]) == [155_000, 155_000.5]
    assert read_x(["155.000", "463000.5"]) == [155]
    assert read_x(["155000,5", 463_000]) == [155_000.5]


def test_numeric_workbook_cells_do_not_imply_decimal_separator_of_text(tmp_path):
    rows = [["x", "y"], [155_000, 463_000], ["155.000", "463.000"]]
    with pytest.raises(gd.InputError, match="ambiguous"):
        gd.read(write_workbook(tmp_path / "a.xlsx", rows), crs=28992)
    path = write_workbook(tmp_path / "b.xlsx", [*rows, [1.125, 2]])
    assert gd.read(path, crs=28992, decimal=",").geometry.x.tolist() == [155_000, 155_000, 1.125]


@pytest.mark.parametrize("ids", [[5, 5, 2], [0, 0, 1], [7, None, 9], [-3, 4, 5], [9, 8, 7]])
def test_geojson_feature_ids_are_not_renumbered(tmp_path, ids):
    point = {"type": "Point", "coordinates": [4, 52]}
    features = [
        {"type": "Feature", "properties": {"a": 1}, "geometry": point}
        | ({} if value is None else {"id": value})
        for value in ids
    ]
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    assert pa.array(gd.read(path)["id"]).to_pylist() == ids


def test_json_members_with_same_flattened_name_are_both_preserved(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps([{"a": {"b": 1}, "a.b": 2, "lon": 4, "lat": 52}]))
    assert gd.read(path)[["a.b", "a.b_1"]].to_numpy().tolist() == [[1, 2]]


def test_geoarrow_column_without_crs_defaults_to_crs84():
    table = pa.table(geopandas.GeoDataFrame(geometry=geopandas.points_from_xy([4], [5])).to_arrow())
    assert gd.read(table).crs == "OGC:CRS84"
    assert gd.read(table, crs=28992).crs == 28992


@pytest.mark.parametrize("suffix", [".xlsx", ".zip"])
def test_identifiers_in_several_files_stay_distinct(tmp_path, suffix):
    for index, plot in enumerate(["1.1", "1.10"]):
        path = tmp_path / f"{index}{suffix}"
        if suffix == ".xlsx":
            write_workbook(path, [["plot", "count", "lon", "lat"], [plot, index, 4.5, 52]])
        else:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("a.csv", f"plot,count,lon,lat\n{plot},{index},4.5,52\n")
    frame = gd.read(tmp_path)
    assert frame["plot"].tolist() == ["1.1", "1.10"] and frame["count"].tolist() == [0, 1]
