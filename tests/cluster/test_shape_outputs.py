"""Files and maps of a clustering of lines and polygons."""

import geopandas
import pytest
import shapely

import geodense as gd
from tests.plot.web.scene import decode_scene

POLYGONS = shapely.box([0, 12, 500], 0, [10, 22, 510], 10)
LINES = shapely.boundary(POLYGONS)


def cluster_shapes(geometries):
    frame = geopandas.GeoDataFrame({"owner": ["Smith"] * 3}, geometry=list(geometries), crs=32631)
    return gd.dbscan(frame, "5 m", 2)


@pytest.mark.parametrize(
    ("geometries", "symbol_class"),
    [(POLYGONS, "SimpleFill"), (LINES, "SimpleLine"), ([*POLYGONS[:2], LINES[2]], None)],
)
def test_to_file_keeps_shapes_and_matches_style(tmp_path, geometries, symbol_class):
    result = cluster_shapes(geometries)
    for name in "a.gpkg", "b.parquet":
        result.to_file(tmp_path / name)
    frame = geopandas.read_file(tmp_path / "a.gpkg", layer="points")
    assert frame.geometry.tolist() == list(geometries) and frame["cluster"].tolist() == [0, 0, -1]
    if symbol_class:
        assert symbol_class in (tmp_path / "b.qml").read_text()
    else:
        assert not (tmp_path / "b.qml").exists()


def test_maps_draw_shapes_without_unused_columns():
    result = cluster_shapes(POLYGONS)
    assert len(result.plot().collections) >= 2
    scene = decode_scene(result.explore())
    assert '"Shapes"' in scene and "Smith" not in scene
    assert "Smith" in decode_scene(result.explore(columns="owner"))


@pytest.mark.parametrize("south", [-90, -60])
def test_concave_hull_covers_a_polygon_that_includes_a_pole(south):
    shapes = [shapely.box(-180, south, 180, 90), shapely.box(10, 5, 11, 6), shapely.Point(50, 0)]
    result = gd.dbscan(geopandas.GeoSeries(shapes, crs=4326), "100 km", 2)
    assert shapely.covers(result.clusters(hull="concave").geometry[0], shapes).all()


@pytest.mark.filterwarnings("error")
def test_eps_whose_square_overflows():
    result = gd.dbscan(geopandas.GeoSeries(POLYGONS), 1e300, 2, metric="projected")
    assert result.labels.tolist() == [0, 0, 0]
