import geopandas
import numpy as np
import pytest
import shapely

from geodense.plot import colors
from geodense.plot.web import RasterLayer, VectorLayer, explore_layers, explore_risk
from tests.plot.helpers import INJECTION_TEXT, create_quadrant_raster, create_risk_layer, has_color

RED, GREEN = "#ff0000", "#00aa00"


def create_frame(geometries, crs=4326, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(geometries), crs=4326).to_crs(crs)


def count_pixels(screenshot, x, y, color):
    """Count the pixels of `color` in the column `x`, within 30 rows of `y`."""
    return sum(has_color(pixel, color) for pixel in screenshot[y - 30 : y + 30, x])


@pytest.mark.parametrize("crs", [4326, 32631])
def test_vector_layers_have_sizes_popups_and_switches(open_map, crs):
    points = create_frame(shapely.points([[1, 1], [2, 1]]), crs, hours=[4, 16], secret="x")
    lines = create_frame(shapely.linestrings([[[0, y], [3, y]] for y in (2, 3)]), crs, n=[5, 10])
    polygon = shapely.box(4, 0, 7, 3) - shapely.box(5, 1, 6, 2)
    polygons = create_frame([None, polygon], crs, text=["", INJECTION_TEXT])
    layers = [
        VectorLayer("Areas", polygons, columns=["text"], color=GREEN, fill_opacity=1),
        VectorLayer("Flows", lines, columns=["n"], size="n", color=RED),
        VectorLayer(INJECTION_TEXT, points, columns=["hours"], size="hours", color=[RED, GREEN]),
    ]
    map_page = open_map(explore_layers(layers, tiles=None))
    screenshot, to_screen = map_page.take_screenshot(), map_page.to_screen
    assert count_pixels(screenshot, *to_screen(1, 1), RED) == pytest.approx(15, abs=2)
    assert count_pixels(screenshot, *to_screen(2, 1), GREEN) == pytest.approx(31, abs=2)
    assert count_pixels(screenshot, *to_screen(1, 2), RED) == pytest.approx(5, abs=1)
    assert count_pixels(screenshot, *to_screen(1, 3), RED) == pytest.approx(10, abs=1)
    assert count_pixels(screenshot, *to_screen(5.5, 1.5), GREEN) == 0
    assert map_page.click_for_popup(*to_screen(2, 1)) == f"{INJECTION_TEXT}\nhours\t16"
    assert map_page.click_for_popup(*to_screen(1, 2)) == "Flows\nn\t5"
    assert INJECTION_TEXT in map_page.click_for_popup(*to_screen(4.5, 0.5))
    assert map_page.run_script("return window.ran") is None
    map_page.page.get_by_label("Flows").uncheck()
    assert count_pixels(map_page.take_screenshot(), *to_screen(1, 3), RED) == 0


def test_line_is_continuous_across_antimeridian(open_map):
    line = create_frame([shapely.LineString([(179, 0), (-179, 0)])])
    map_page = open_map(explore_layers([VectorLayer("a", line, color=RED, pixel_size=8)]))
    assert count_pixels(map_page.take_screenshot(), *map_page.to_screen(180, 0), RED) >= 4


def test_one_of_several_rasters_is_visible(open_map):
    layers = [
        RasterLayer(name, create_quadrant_raster(west, 2, 0.1))
        for name, west in zip("ab", (0, 1), strict=True)
    ]
    map_page = open_map(explore_layers(layers))
    assert map_page.click_for_popup(*map_page.to_screen(1.5, 1.5)) == "20 to 50 years"
    map_page.page.get_by_label("b", exact=True).check()
    assert map_page.click_for_popup(*map_page.to_screen(1.5, 1.5)) == "under 5 years"


def test_default_base_map_is_embedded_land(open_map):
    points = create_frame(shapely.points([[-10, 35], [5, 45]]))
    map_page = open_map(explore_layers([VectorLayer("a", points)]))
    screenshot = map_page.take_screenshot()
    assert has_color(screenshot[map_page.to_screen(-4, 40)[::-1]], "#ffffff")
    assert has_color(screenshot[map_page.to_screen(-5, 44.5)[::-1]], "#eef3f7")
    assert not map_page.tile_urls


def test_explore_risk_draws_polygon_places(open_map):
    places = create_risk_layer(name=["a", "b", "c"], secret="x")
    places.geometry = shapely.buffer(np.asarray(places.geometry), 3)
    map_page = open_map(explore_risk(places, tiles=None))
    x, y = map_page.to_screen(-78, 25)
    assert has_color(map_page.take_screenshot()[y, x], colors.RISK_PALETTE[0] + "b3")
    assert map_page.click_for_popup(x, y).split() == ["name", "a", "storms", "30", "smooth_yr", "4"]
