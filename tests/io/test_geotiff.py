import numpy as np
import pytest
import rasterio
from pyproj import CRS

import geodense as gd
from geodense.io.geotiff import read_grid, read_raster, write_raster

TRANSFORM = rasterio.Affine(0.002, 0, 179, 0, -0.002, 1)


@pytest.mark.parametrize("crs", [CRS(4326), None])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_raster_round_trip_preserves_values_and_metadata(tmp_path, crs, dtype):
    values = np.arange(12, dtype=dtype).reshape(3, 4)
    if dtype != "int32":
        values[0, :2] = np.nan, np.inf
    write_raster(
        tmp_path / "a.tif", values, TRANSFORM, crs, unit="per km²", tags={"σ": 2}, style="<a/>"
    )
    result = read_raster(tmp_path / "a.tif")
    np.testing.assert_array_equal(result.values, values, strict=True)
    assert (result.transform, result.crs, result.unit, result.tags["σ"]) == (
        TRANSFORM,
        crs,
        "per km²",
        "2",
    )
    assert read_grid(tmp_path / "a.tif") == ((3, 4), TRANSFORM, crs, result.tags)
    assert (tmp_path / "a.qml").read_text() == "<a/>"


def test_write_raster_creates_cog_with_non_negative_overviews(tmp_path):
    values = np.zeros((600, 1100), "float32")
    values[300, 300] = 4
    (tmp_path / "a.tif").touch()
    (tmp_path / "a.tif.aux.xml").write_text("statistics of an earlier raster")
    write_raster(tmp_path / "a.tif", values, TRANSFORM, CRS(4326), unit="", tags={})
    assert [file.name for file in tmp_path.iterdir()] == ["a.tif"]
    with rasterio.open(tmp_path / "a.tif") as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
    with rasterio.open(tmp_path / "a.tif", overview_level=0) as overview:
        assert np.unique(overview.read(1)).tolist() == [0, 1]


def test_read_raster_converts_nodata_to_nan(tmp_path):
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 2, 1, 1, None, TRANSFORM, "int16", -9
    ) as dataset:
        dataset.write(np.int16([[[-9, 3]]]))
    np.testing.assert_array_equal(read_raster(tmp_path / "a.tif").values, [[np.nan, 3]])


def test_geotiff_rejects_wrong_suffix_and_corrupt_file(tmp_path):
    with pytest.raises(gd.InputError, match=r"use one of \.tif"):
        write_raster(tmp_path / "a.png", np.ones((1, 1)), TRANSFORM, None, unit="", tags={})
    (tmp_path / "a.tif").write_text("not a picture")
    with pytest.raises(gd.FileError, match="cannot be read"):
        read_raster(tmp_path / "a.tif")
