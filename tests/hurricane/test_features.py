import geopandas
import pytest
import shapely
from numpy.testing import assert_allclose

import geodense as gd
from geodense.hurricane import genesis, landfalls, lines, read_tracks
from tests.hurricane.synthetic_tracks import create_storm, create_tracks


def test_genesis_returns_first_fix_in_any_row_order(hurdat_path):
    tracks = read_tracks(hurdat_path)
    result = genesis(tracks[::-1]).set_index("storm")
    assert len(result) == 37
    assert result["time"].to_dict() == tracks.groupby("storm")["time"].min().to_dict()


def test_lines_splits_at_antimeridian_and_keeps_single_fixes():
    result = lines(
        create_tracks(create_storm("a", 2000, [(178, 10), (182, 10)], [70, 90]))
    ).set_index("storm")
    assert result.loc["a", "max_wind"] == 90
    assert shapely.get_num_geometries(result.geometry["a"]) == 2
    assert shapely.length(result.geometry.array).tolist() == pytest.approx([4, 0, 0], abs=0.01)


def test_landfalls_returns_marked_fixes(hurdat_path):
    result = landfalls(hurdat_path)
    assert result[result["name"] == "IDA"]["wind"].max() == 130
    assert set(result["record"]) == {"L"}


def test_landfalls_ignores_internal_borders_and_antimeridian():
    boxes = [(-71, 19, -69, 20), (-71, 20, -69, 21), (179, -1, 180, 1), (-180, -1, -179, 1)]
    land = geopandas.GeoSeries([shapely.box(*box) for box in boxes], crs=4326)
    tracks = create_tracks(
        create_storm("a", 2000, [(-70, 18), (-70, 22), (-70, 20.5)], [100, 60, 30]),
        create_storm("b", 2000, [(178, 0), (182, 0)]),
    )
    result = landfalls(tracks, land)
    assert_allclose(result.get_coordinates(), [(-70, 19), (-70, 21), (179, 0)], atol=1e-6)
    assert_allclose(result["wind"], [90, 40, 100])


def test_landfalls_requires_marked_fixes_or_land_polygons():
    with pytest.raises(gd.InputError, match="give `land`"):
        landfalls(create_tracks())
    with pytest.raises(gd.InputError, match="no polygons"):
        landfalls(create_tracks(), create_tracks())


def test_tracks_are_valid_input_for_dbscan_and_kde(hurdat_path):
    tracks = read_tracks(hurdat_path)
    assert gd.dbscan(genesis(tracks), "500 km", 3).n_clusters > 0
    assert gd.kde(tracks, "200 km").total() == pytest.approx(len(tracks), rel=0.01)
