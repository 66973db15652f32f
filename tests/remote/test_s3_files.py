"""Readers, writers and commands on an S3 server."""

import json
from io import BytesIO

import geopandas
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from geodense.cli import main
from geodense.io.writing import WRITABLE_SUFFIXES
from geodense.plot import save
from tests.s3_server import BUCKET, SECRET_KEY

POINTS = geopandas.GeoDataFrame(
    {"label": ["a", "b", "c"]},
    geometry=geopandas.points_from_xy([5, 5.0001, 5.1], [50, 50, 50.1]),
    crs=4326,
)


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def list_names(s3, prefix):
    return sorted(name.rpartition("/")[2] for name in s3.find(prefix))


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
def test_every_format_round_trips_like_a_local_file(prefix, tmp_path, suffix):
    for directory in (prefix, tmp_path):
        gd.write(POINTS, f"{directory}/é a+b#1{suffix}")
    actual, expected = (gd.read(f"{path}/é a+b#1{suffix}") for path in (prefix, tmp_path))
    assert_geodataframe_equal(actual, expected)


def test_geopackage_keeps_other_layers(prefix):
    gd.write(POINTS, f"{prefix}/a.gpkg", layer="first")
    gd.write(POINTS[:1], f"{prefix}/a.gpkg", layer="second")
    assert [len(gd.read(f"{prefix}/a.gpkg", layer=name)) for name in ("first", "second")] == [3, 1]


def test_raster_figure_and_web_map(s3, prefix):
    raster = gd.kde(POINTS, "2 km")
    raster.to_file(f"{prefix}/a.tif")
    np.testing.assert_allclose(gd.Raster.from_file(f"{prefix}/a.tif").values, raster.values, 1e-6)
    assert gd.kde(POINTS[:1], like=f"{prefix}/a.tif").values.shape == raster.values.shape
    save(raster.plot(), f"{prefix}/a.png")
    save(raster.explore(), f"{prefix}/a.html")
    assert s3.cat_file(f"{prefix}/a.png").startswith(b"\x89PNG")
    assert list_names(s3, prefix) == ["a.html", "a.png", "a.qml", "a.tif"]


def test_storm_tracks(s3, prefix, data):
    path = data / "hurdat2-atlantic-2021-2022.txt.gz"
    s3.put_file(str(path), f"{prefix}/{path.name}")
    actual = gd.hurricane.read_tracks(f"{prefix}/{path.name}")
    assert_geodataframe_equal(actual, gd.hurricane.read_tracks(path))


def test_glob_and_directory_record_urls_in_file_column(s3, prefix):
    s3.pipe({f"{prefix}/{name}.csv": b"lon,lat\n5,50\n" for name in ("a", "b", "sub/c")})
    for pattern, names in (
        ("/?.csv", ["a", "b"]),
        ("/", ["a", "b", "sub/c"]),
        ("/**", ["a", "b", "sub/c"]),
    ):
        frame = gd.read(prefix + pattern, file_column="file")
        assert frame["file"].tolist() == [f"{prefix}/{name}.csv" for name in names]


def test_listing_of_over_1000_objects_is_complete(s3, prefix):
    def to_parquet(index):
        pd.DataFrame({"lon": [5.0], "lat": [50.0], "index": [index]}).to_parquet(file := BytesIO())
        return file.getvalue()

    s3.pipe({f"{prefix}/day={i // 600}/{i:04}.parquet": to_parquet(i) for i in range(1005)})
    frame = gd.read(prefix)
    assert frame["index"].tolist() == list(range(1005))
    assert frame["day"].value_counts().to_dict() == {0: 600, 1: 405}


def test_errors_name_the_url(s3, prefix):
    s3.pipe({f"{prefix}/bad.parquet": b"text", f"{prefix}/empty.csv": b""})
    for name, message in [
        ("bad.parquet", "cannot be read"),
        ("empty.csv", "is empty"),
        ("missing.csv", "does not exist"),
    ]:
        with pytest.raises(gd.GeodenseError, match=f"{prefix}/{name} {message}"):
            gd.read(f"{prefix}/{name}")


def test_schema_mismatch_names_the_urls(prefix):
    gd.write(POINTS, f"{prefix}/a.parquet")
    gd.write(POINTS.assign(extra=1), f"{prefix}/b.parquet")
    with pytest.raises(gd.InputError, match=f"^{prefix}/b.parquet and {prefix}/a.parquet have"):
        gd.read(prefix)


def test_denied_write_restores_other_outputs(s3, prefix):
    gd.write(POINTS[:1], f"{prefix}/a.csv")
    original = s3.cat(prefix, recursive=True)[f"{prefix[5:]}/a.csv"]
    with pytest.raises(gd.FileError, match=r"denied/c\.csv cannot be written.*Denied") as error:
        gd.dbscan(POINTS, "1 km", 2).to_file(
            f"{prefix}/a.csv", clusters=f"s3://{BUCKET}/denied/c.csv"
        )
    assert SECRET_KEY not in str(error.value)
    assert s3.cat_file(f"{prefix}/a.csv") == original


def test_command_reads_writes_and_protects_urls(prefix):
    gd.write(POINTS, f"{prefix}/in.csv")
    arguments = "cluster", f"{prefix}/in.csv", "--eps", "1km", "--min-samples", 2, "-o"
    result = run_command(*arguments, f"{prefix}/out.gpkg", "--json")
    assert json.loads(result.stdout)["outputs"] == [f"{prefix}/out.gpkg"]
    assert gd.read(f"{prefix}/out.gpkg")["cluster"].tolist() == [0, 0, -1]
    assert "exists; add --overwrite" in run_command(*arguments, f"{prefix}/out.gpkg").stderr
    assert "is the input" in run_command(*arguments, f"{prefix}/in.csv", "--overwrite").stderr


def test_signed_url_is_read_and_redacted(s3_server, s3, prefix):
    import botocore.config
    import botocore.session

    gd.write(POINTS, f"{prefix}/a.csv")
    config = botocore.config.Config(signature_version="s3v4")
    client = botocore.session.get_session().create_client("s3", config=config)
    key = f"{prefix}/a.csv".split("/", 3)[3]
    url = client.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": key})
    assert url.startswith(s3_server.endpoint)
    assert set(gd.read(url, file_column="file")["file"]) == {url.partition("?")[0]}
    result = run_command("cluster", url.replace("a.csv", "b.csv"), "--eps", "1km")
    assert "403" in result.stderr and "Signature" not in result.stderr
