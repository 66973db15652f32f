import folium
import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from pyproj import Transformer

import geodense
from geodense.plot import colors
from geodense.plot.web import explore_clusters, explore_raster, explore_risk, image, serialization
from tests.plot.helpers import (
    INJECTION_TEXT,
    create_clusters,
    create_quadrant_raster,
    create_raster,
    create_return_period_raster,
    create_risk_layer,
    has_color,
)

QUADRANT_COLORS = [colors.RISK_FILLS[i] for i in (0, 3, -2, -1)]


def locate_color(screenshot, color):
    """Return the median screen position of `color`, excluding the legend."""
    y, x = np.nonzero((screenshot[:, :900] == colors.parse_rgba(color)[:3]).all(axis=2))
    return np.median(x), np.median(y)


@pytest.mark.parametrize("crs", [4326, 32618, 2263, 3857])
def test_explore_clusters_positions_markers(open_map, crs):
    centers = np.array([[-74.0, 40.7], [-73.98, 40.75]])
    layer_centers = np.transpose(
        Transformer.from_crs(4326, crs, always_xy=True).transform(*centers.T)
    )
    map_page = open_map(explore_clusters(*create_clusters(layer_centers, 1e-5, crs)))
    screenshot = map_page.take_screenshot()
    for center, color in zip(centers, colors.CLUSTER_PALETTE, strict=False):
        assert locate_color(screenshot, color) == pytest.approx(
            map_page.to_screen(*center), abs=1.5
        )
    assert "2 clusters" in map_page.legend_text
    assert not map_page.tile_urls


def test_explore_clusters_shows_user_text_literally(open_map):
    xy, labels, metric = create_clusters([(5, 50)], 1e-9)
    rows = pd.DataFrame(
        {INJECTION_TEXT: INJECTION_TEXT, "id": 2**62 + 1, "tags": [[1, 2]] * len(xy)}
    )
    rows = rows.assign(photo=b"\xff\x00", long_text="é" * 10_000)
    map_page = open_map(
        explore_clusters(xy, labels, metric, attributes=rows.take, title=INJECTION_TEXT, tiles=None)
    )
    popup = map_page.click_for_popup(*map_page.to_screen(5, 50))
    assert popup.count(INJECTION_TEXT) == 2 and str(2**62 + 1) in popup and "[1, 2]" in popup
    assert r"\xff\x00" in popup and popup.count("é") == serialization.MAX_POPUP_CHARACTERS
    assert INJECTION_TEXT in map_page.legend_text
    assert map_page.run_script("return window.ran") is None
    assert not map_page.tile_urls


def test_explore_clusters_is_continuous_across_antimeridian(open_map):
    xy, labels, metric = create_clusters([(179.9, -17), (-179.9, -17.2)], 1e-5)
    halves = shapely.box([179.85, -180], -17.05, [180, -179.95], -16.95)
    hull = shapely.MultiPolygon(halves)
    hulls = geopandas.GeoDataFrame({"cluster": [0], "size": [60]}, geometry=[hull], crs=4326)
    map_page = open_map(explore_clusters(xy, labels, metric, hulls=hulls))
    assert map_page.run_script("return map.getBounds().getEast() - map.getBounds().getWest()") < 2
    screenshot = map_page.take_screenshot()
    assert locate_color(screenshot, colors.CLUSTER_PALETTE[1]) == pytest.approx(
        map_page.to_screen(180.1, -17.2), abs=1.5
    )
    for lon in 179.97, 180.03:
        x, y = map_page.to_screen(lon, -17.01)  # off the graticule
        assert has_color(screenshot[y, x], colors.CLUSTER_PALETTE[0] + "20")
    assert map_page.click_for_popup(*map_page.to_screen(180.1, -17.2)).startswith("Cluster 1")
    assert map_page.click_for_popup(*map_page.to_screen(179.9, -17)).split() == [
        "Cluster",
        "0",
        "size",
        "60",
    ]


@pytest.mark.parametrize(
    ("centers", "crs"), [([(0, 3e9), (0, 1e9)], None), ([(180, 89.9), (0, 89.9)], 4326)]
)
def test_explore_clusters_omits_base_map_for_plain_and_polar_points(open_map, centers, crs):
    map_page = open_map(explore_clusters(*create_clusters(centers, 1e-6, crs)))
    screenshot = map_page.take_screenshot()
    upper, lower = (locate_color(screenshot, color) for color in colors.CLUSTER_PALETTE[:2])
    assert lower[0] == pytest.approx(upper[0], abs=1) and lower[1] > upper[1] + 300
    assert map_page.click_for_popup(*lower).startswith("Cluster 1")
    assert not map_page.tile_urls


@pytest.mark.parametrize(
    ("crs", "west", "north", "step"),
    [(4326, -100, 70, 3), (4326, 179, 10, 0.1), (4326, 280, 40, 1), (32618, 2e5, 5e6, 1e4)],
)
def test_explore_raster_positions_pixels(open_map, crs, west, north, step):
    map_page = open_map(explore_raster(create_quadrant_raster(west, north, step, crs), tiles=None))
    to_lon_lat = Transformer.from_crs(crs, 4326, always_xy=True).transform
    center_lon = map_page.run_script("return map.getCenter().lng")
    screenshot = map_page.take_screenshot()
    # One position in each quadrant, next to their common corner.
    corners = [(9.8, 9.8), (10.2, 9.8), (9.8, 10.2), (10.2, 10.2)]
    for corner, color in zip(corners, QUADRANT_COLORS, strict=True):
        lon, lat = to_lon_lat(west + corner[0] * step, north - corner[1] * step)
        x, y = map_page.to_screen(lon + 360 * round((center_lon - lon) / 360), lat)
        assert has_color(screenshot[y, x], color)
    assert map_page.click_for_popup(x, y) == "not covered"


def test_explore_raster_warps_to_polar_projection(open_map):
    values = np.tile(np.repeat([3.0, 30.0], 180), (5, 1))
    map_page = open_map(explore_raster(create_return_period_raster(values, -180, 90, 1)))
    screenshot = map_page.take_screenshot()
    x, _ = map_page.run_script(
        "return Object.values(map.latLngToContainerPoint(map.unproject([128, 128], 0)))"
    )
    for y in 200, 500:
        left, right = screenshot[y, [round(x) - 6, round(x) + 6]]
        assert has_color(left, QUADRANT_COLORS[0]) and has_color(right, QUADRANT_COLORS[1])


def test_explore_raster_popup_shows_density(open_map):
    values = create_quadrant_raster(0, 2, 0.1).values
    values[10:], values[15, 5] = 120, 54_321
    map_page = open_map(explore_raster(create_raster(values, 0, 2, 0.1, 4326, "points per km²")))
    low, _, high, unit = map_page.click_for_popup(*map_page.to_screen(1.5, 1.5)).split(maxsplit=3)
    assert 29 < float(low) <= 30 <= float(high) < 31 and unit == "points per km²"
    assert map_page.click_for_popup(*map_page.to_screen(0.55, 0.45)) == "54,321 points per km²"
    assert "points per km²" in map_page.legend_text


def test_explore_raster_reports_downsampling(open_map, monkeypatch):
    monkeypatch.setattr(image, "MAX_PIXELS", 100)
    map_page = open_map(explore_raster(create_quadrant_raster(0, 2, 0.1)))
    assert "2 × 2" in map_page.legend_text
    assert map_page.click_for_popup(*map_page.to_screen(1.05, 1.05)) == "20 to 50 years"


def test_explore_risk_distinguishes_uncovered_from_low_risk(open_map):
    raster = create_quadrant_raster(-100, 30, 0.5)
    map_page = open_map(
        explore_risk(create_risk_layer(name=["a", "b", INJECTION_TEXT]), raster=raster)
    )
    screenshot = map_page.take_screenshot()
    high_risk, low_risk, uncovered = (
        map_page.to_screen(*lon_lat) for lon_lat in [(-80, 25), (-70, 30), (-60, 35)]
    )
    assert has_color(screenshot[high_risk[::-1]], colors.RISK_PALETTE[0])
    assert has_color(screenshot[low_risk[::-1]], colors.RISK_PALETTE[-1])
    assert "500 or more" in map_page.click_for_popup(*low_risk)
    popup = map_page.click_for_popup(*uncovered)
    assert popup.startswith("Not covered") and INJECTION_TEXT in popup
    assert map_page.click_for_popup(*high_risk).split()[5:] == [
        "name",
        "a",
        "storms",
        "30",
        "smooth_yr",
        "4",
    ]


def test_explore_clusters_draws_million_clickable_points(open_map):
    xy, labels, metric = create_clusters([(5, 50)], 0.1, size=1_000_000)
    xy[-1], labels[-1] = (5.11, 50), 1
    rows = pd.DataFrame(np.zeros((len(xy), 20), np.int8))
    map_page = open_map(explore_clusters(xy, labels, metric, attributes=rows.take))
    assert locate_color(map_page.take_screenshot(), colors.CLUSTER_PALETTE[1]) == pytest.approx(
        map_page.to_screen(5.11, 50), abs=1.5
    )
    assert map_page.click_for_popup(*map_page.to_screen(5, 50)).count("\t0") == 20
    assert map_page.click_for_popup(*map_page.to_screen(5.11, 50)).startswith("Cluster 1")


def test_explore_clusters_reports_sampling(open_map, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_POINTS", 40)
    assert (
        "40 of the 60 points"
        in open_map(explore_clusters(*create_clusters([(5, 50)], 0.1))).legend_text
    )


def test_web_map_accepts_folium_layers(open_map):
    web_map = explore_clusters(*create_clusters([(5, 50)], 0.1), tiles="OpenTopoMap")
    folium.CircleMarker([50, 5], popup="depot", fill=True).add_to(web_map)
    folium.LayerControl().add_to(web_map)
    map_page = open_map(web_map)
    map_page.page.mouse.click(*map_page.to_screen(5, 50))
    assert map_page.page.inner_text(".leaflet-popup-content") == "depot"
    assert map_page.tile_urls and all("opentopomap" in url for url in map_page.tile_urls)


def test_clustering_explore_popup_shows_input_row(open_map, ships):
    stops = geodense.dbscan(ships, "100 m", 30, time="time", track="vessel", max_speed="0.5 kt")
    map_page = open_map(stops.explore())
    assert f"moving: {stops.n_moving:,}" in map_page.legend_text
    row = stops.points().query("cluster == 7").iloc[0]
    map_page.run_script(f"map.setView([{row.lat}, {row.lon}], 20, {{ animate: false }})")
    popup = map_page.click_for_popup(*map_page.to_screen(row.lon, row.lat))
    assert popup.startswith("Cluster 7") and "dwell_h" in popup and str(row.time) in popup


def test_explore_clusters_handles_empty_input(open_map):
    xy, labels, metric = create_clusters([(5, 50)], 0.1)
    assert "0 clusters" in open_map(explore_clusters(xy[:0], labels[:0], metric)).legend_text


def test_explore_raster_fades_unsupported_ratios(open_map):
    rng = np.random.default_rng(0)
    controls = np.vstack([rng.normal((13.4, 52.5), 0.004, (2000, 2)), [[13.44, 52.5]]])
    cases = np.vstack([controls[:300], [[13.44, 52.5]]])
    raster = geodense.estimate_relative_risk(cases, controls, "200 m", crs=4326)
    map_page = open_map(raster.explore(tiles=None))
    x, y = map_page.to_screen(13.44, 52.5)
    assert raster.sample([[13.44, 52.5]]) > 6
    assert np.ptp(map_page.take_screenshot()[y, x]) < 20  # nearly gray
    assert "Faded where" in map_page.legend_text
    assert "Too few" in map_page.click_for_popup(x, y)
    assert "Too few" not in map_page.click_for_popup(*map_page.to_screen(13.4, 52.5))


def test_default_base_map_has_graticule_and_locator_at_street_scale(open_map):
    centers = np.array([[-74.0, 40.7], [-73.98, 40.75]])
    map_page = open_map(explore_clusters(*create_clusters(centers, 1e-5, 4326)))
    page = map_page.page
    x, y = map_page.to_screen(-74.0, 40.7)
    assert page.get_by_text("74.00°W").bounding_box()["x"] == pytest.approx(x, abs=1)
    assert page.get_by_text("40.70°N").bounding_box()["y"] == pytest.approx(y, abs=1)
    assert "/40.7" in page.get_attribute(".geodense-locator", "href")
    assert page.is_visible(".geodense-locator canvas") and not map_page.tile_urls
    map_page.run_script("map.setZoom(6, { animate: false })")
    assert not page.is_visible(".geodense-locator") and not page.is_visible(
        ".geodense-graticule div"
    )
