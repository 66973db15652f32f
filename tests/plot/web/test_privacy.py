"""What a saved page contains, and which servers it names."""

import pandas as pd
import pytest

import geodense as gd
from geodense.plot.web import explore_risk
from tests.plot.helpers import create_risk_layer
from tests.plot.web.scene import decode_scene

POINTS = pd.DataFrame(
    {"lon": [5, 5.001], "lat": 50.0, "name": "Ann Smith", "phone": "555-0100", "load": 1.25}
)


def test_clustering_embeds_only_used_and_added_columns():
    result = gd.dbscan(POINTS, "1 km", 2, weights="load")
    scene = decode_scene(result.explore())
    assert '"load"' in scene and '"kind"' in scene
    assert "Smith" not in scene and "555-0100" not in scene
    scene = decode_scene(result.explore(columns="name"))
    assert "Smith" in scene and "phone" not in scene
    with pytest.raises(gd.InputError, match="columns='nmae'"):
        result.explore(columns=["nmae"])


def test_risk_map_embeds_only_names_and_risk_columns():
    places = create_risk_layer(NAME=["Miami", "b", "c"], owner="Ann Smith")
    scene = decode_scene(explore_risk(places))
    assert "Miami" in scene and "smooth_yr" in scene and "Smith" not in scene
    assert "Smith" in decode_scene(explore_risk(places, columns=["owner"]))


def test_tile_server_is_named_only_on_request():
    result = gd.dbscan(POINTS, "1 km", 2)
    assert "{z}" not in result.explore().get_root().render()
    page = result.explore(tiles="OpenStreetMap.DE").get_root().render()
    assert "openstreetmap.org/copyright" in page and "openstreetmap.org/fixthemap" in page
