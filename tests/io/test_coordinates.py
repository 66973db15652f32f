"""Coordinates are parsed completely or rejected, and placeholders are missing rows."""

import geopandas
import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.inputs.points import resolve_points
from geodense.io import read_layer


def read_coordinates(path, **options):
    return read_layer(path, **options).get_coordinates()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("degree-minute-second-columns.csv", [[-104.2, 39.1], [-104.8, 39.9]]),
        ("hemisphere-columns.csv", [[-70.66, -33.45], [-70.6601, -33.4501]]),
        ("dms-text.csv", [[45.25, -12.5], [45.25 + 1 / 3600, -12.5 - 1 / 3600]]),
        ("pair-column.csv", [[-118.25, 34.05], [-118.25, 34.0501]]),
        ("ais-91.csv", [[10.2, 56.1], [np.nan, np.nan], [10.20001, 56.10001]]),
    ],
)
def test_read_parses_complete_coordinates_from_file_and_frame(cases, name, expected):
    for source in (cases / name, pd.read_csv(cases / name)):
        frame = gd.read(source)
        np.testing.assert_allclose(frame.bounds.iloc[:, :2], expected, rtol=1e-14)
        assert frame.crs == 4326


@pytest.mark.parametrize(
    "text",
    [
        "lat,lon\n44.5S,82.25W",
        "lat,lon\nS 44 30.0,W 082 15",
        "lat,lon\n-44:30:00,-82:15:00",
        "lat,lon\n44d30m00s S,82d15m00sW",
        "lat,lon\n44°30\u203200″S,82° 15\u2019 West",
        "lat;lon\n44,5° S;82,25° W",
        "LatD,LatM,LatS,NS,LonD,LonM,LonS,EW\n44,30,0,S,82,15,0,W",
        "lat,min,sec,lon,min,sec\n-44,30,0,-82,15,0",
        "Lat (deg),Lat (min),Lon (deg),Lon (min)\n-44,30.0,-82,15.0",
        "lat,lon,lat_dir,lon_dir\n44.5,82.25,South,West",
        "lat,,lon,\n44.5,S,82.25,W",
        "a,lat,b,lon\nS,44.5,W,82.25",
        "lat,N/S,lon,E/W\n-44.5,S,-82.25,W",
        "lat,lon,direction\n-44.5,-82.25,E",
        "lat,lon,minute\n-44.5,-82.25,30",
        'lat_lon\n"-44.5,-82.25"',
        'id,"lon, lat"\n1,"[-82.25, -44.5]"',
        "id,position\n1,44°30'S 82°15'W",
    ],
)
def test_read_parses_coordinate_notation(write_file, text):
    assert read_coordinates(write_file(text + "\n")).tolist() == [[-82.25, -44.5]]


def test_read_preserves_sign_of_zero_degrees(write_file):
    path = write_file("lat_deg,lat_min,lon_deg,lon_min\n51,30,-0,15\n51,30,1,15\n")
    assert read_coordinates(path).tolist() == [[-0.25, 51.5], [1.25, 51.5]]


def test_read_does_not_treat_minimum_as_minutes(write_file):
    path = write_file("lat,lat_min,lat_max,lon,lon_min,lon_max\n5,4,6,8,7,9\n")
    assert read_coordinates(path).tolist() == [[8, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lon\n82.0W,25.0N", "hemisphere 'N' does not fit"),
        ("lat,lon\n-25.0N,82.0W", "hemisphere 'N' does not fit"),
        ("lat,lon\n25.5 30,82", "cannot be read as a coordinate"),
        ("lat,lon\n25.5,82.5-", "cannot be read as a coordinate"),
        ("lat,lon,h\n25,82,W", "'h' could be the hemisphere"),
        ("lat,lat_min,lon,lon_min\n25,75,82,0", "cannot exceed 60"),
        ('id,place\n1,"(34.05, 18.25)"', "axis_order='latlon'"),
        ("n;x;y\n1;155.000;463.000", "ambiguous.*decimal=','"),
    ],
)
def test_read_rejects_partial_or_ambiguous_coordinates(write_file, text, message):
    with pytest.raises(gd.InputError, match=message):
        gd.read(write_file(text + "\n"))


def test_read_uses_options_that_resolve_ambiguity(write_file):
    path = write_file('id,place\n1,"(34.05, 18.25)"\n')
    assert read_coordinates(path, axis_order="latlon").tolist() == [[18.25, 34.05]]
    path = write_file("n;x;y\n1;155.000;463.000\n")
    assert read_coordinates(path, crs=28992, decimal=",").tolist() == [[155_000, 463_000]]
    assert read_coordinates(path, crs=28992, decimal=".").tolist() == [[155, 463]]


def test_weights_need_known_decimal_separator(write_file):
    path = write_file("people;x;y\n1.200;155000;463000\n")
    with pytest.raises(gd.InputError, match=r"ambiguous.*decimal="):
        resolve_points(path, crs=28992, weights="people")
    for read in (gd.read, read_layer):
        layer = read(path, crs=28992, decimal=",")
        assert resolve_points(layer, weights="people").weights.tolist() == [1200]


@pytest.mark.parametrize(
    "text",
    [
        'w,lon,lat\n"12,000",4.5,52\nN/A,4.5,52\n',
        "w;lon;lat\n12.000;4,5;52\n;4,5;52\n",
        "w;lon;lat\n12 000;4,5;52\n-;4,5;52\n",
    ],
)
def test_weights_are_parsed_leniently_and_stay_text(write_file, text):
    frame = gd.read(write_file(text))
    assert frame["w"].dtype == "str"
    points = resolve_points(frame, weights="w")
    assert (points.weights.tolist(), points.n_missing) == ([12_000], 1)


@pytest.mark.parametrize("placeholder", [(181, 91), (0, 91), (-999, -999), (4, -9999), (999.9, 5)])
def test_out_of_range_placeholder_is_missing(placeholder):
    lon, lat = np.array([(4, 52), placeholder, (4, 52)]).T
    frame = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(lon, lat), crs=4326)
    for source in (frame, pd.DataFrame({"lon": lon, "lat": lat})):
        result = gd.dbscan(source, "100 m", 2)
        assert (result.labels.tolist(), result.summary()["missing"]) == ([0, -1, 0], 1)


def test_isolated_zeros_are_missing_without_keep_zeros(cases):
    path = cases / "zero-zero.csv"
    for source in (path, gd.read(path)):
        with pytest.warns(gd.GeodenseWarning, match=r"3 rows at exactly 0°, 0°.*keep_zeros"):
            assert gd.dbscan(source, "100 m", 2).labels.tolist() == [0, -1, 0, -1, -1]
    for source in (path, pd.read_csv(path)):
        frame = gd.read(source, keep_zeros=True)
        assert gd.dbscan(frame, "100 m", 2).labels.tolist() == [0, 1, 0, 1, 1]


@pytest.mark.parametrize("lon", [[0, 0, 0.5], [0, 50, 50], [0, 0, 0]])
def test_zeros_are_positions_if_single_or_near_other_points(lon):
    assert resolve_points(pd.DataFrame({"lon": lon, "lat": 0})).n_missing == 0


@pytest.mark.parametrize("parameter", ["weights", "by", "time"])
def test_series_is_aligned_on_index(parameter):
    frame = pd.DataFrame({"lon": 4, "lat": 52, "a": [1.5e9, 1.6e9, 1.7e9]}, list("cab"))
    expected, actual = (resolve_points(frame, **{parameter: a}) for a in ("a", frame["a"][::-1]))
    attribute = {"weights": "weights", "by": "group_names", "time": "times"}[parameter]
    assert getattr(actual, attribute).tolist() == getattr(expected, attribute).tolist()
