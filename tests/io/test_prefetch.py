import subprocess
import sys

import geopandas
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import geodense as gd
from geodense.io.prefetch import pop_prefetched_table, prefetch_parquet


@pytest.fixture
def parquet_path(tmp_path):
    points = shapely.points([[index, 50] for index in range(10)])
    columns = {"name": list("abcdefghij"), "size": range(10)}
    frame = geopandas.GeoDataFrame(columns, geometry=points, index=range(30, 0, -3), crs=4326)
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=3, write_covering_bbox=True)
    return tmp_path / "in.parquet"


@pytest.mark.parametrize(
    ("options", "is_used"),
    [({}, True), ({"columns": ["name"]}, False), ({"bbox": (4, 49, 6, 51)}, False)],
)
def test_prefetch_does_not_change_the_result(parquet_path, options, is_used):
    expected = gd.read(parquet_path, **options)
    with prefetch_parquet(parquet_path):
        assert_geodataframe_equal(gd.read(parquet_path, **options), expected)
        assert (pop_prefetched_table(parquet_path) is None) == is_used
    assert pop_prefetched_table(parquet_path) is None


def test_prefetch_of_corrupt_pages_raises_file_error(parquet_path):
    with parquet_path.open("rb+") as file:
        file.write(b"PAR1" + b"\xff" * 100)
    with prefetch_parquet(parquet_path), pytest.raises(gd.FileError, match=r"in\.parquet"):
        gd.read(parquet_path)


def test_prefetch_module_imports_no_library():
    script = "import sys, geodense.io.prefetch; assert not {'numba', 'pyproj'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
