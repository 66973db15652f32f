import pickle
import tracemalloc

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose

import geodense as gd
from geodense.density.cell_coverage import compute_cell_coverage
from geodense.density.hot_spots import find_hot_spots
from geodense.density.window import resolve_window
from geodense.inputs.points import resolve_points
from geodense.raster.grid import RasterGrid
from tests.brute_force import scatter_around
from tests.brute_force.shapes import get_pixel_centers

SQUARE = shapely.box(0, 0, 1, 1)
#: A polygon with a hole, and an island.
IRREGULAR = shapely.Polygon([(0, 0), (0.8, 0.1), (0.7, 1), (0.1, 0.8)]) - shapely.Point(
    0.4, 0.5
).buffer(0.15) | shapely.box(0.9, 0.3, 1, 0.55)


def draw_uniform(rng, count, window=SQUARE):
    xy = rng.random((3 * count, 2))
    return xy[shapely.contains_xy(window, xy)][:count]


def create_clustered_points(rng, cluster_size=25):
    return np.vstack([rng.random((300, 2)), rng.normal((0.3, 0.6), 0.04, (cluster_size, 2))])


def create_null_arguments(scenario, rng):
    """Return arguments of `find_hot_spots` for which its null hypothesis holds."""
    match scenario:
        case "irregular window":
            return {"points": draw_uniform(rng, 150, IRREGULAR), "within": IRREGULAR}
        case "many weighted points":
            points, weights = draw_uniform(rng, 6000, IRREGULAR), rng.lognormal(size=6000)
            return {"points": points, "weights": weights, "within": IRREGULAR}
        case "convex hull and default bandwidth":
            return {"points": draw_uniform(rng, 100), "bandwidth": "auto"}
        case "sphere":
            lon, sines = rng.uniform((160, 0.5), (200, 0.95), (3000, 2)).T
            south, north = np.degrees(np.arcsin([0.5, 0.95]))
            points = np.column_stack([(lon + 180) % 360 - 180, np.degrees(np.arcsin(sines))])
            window = shapely.box(160, south, 200, north)
            return {"points": points, "within": window, "crs": 4326, "bandwidth": "500 km"}
        case "controls":
            xy = rng.normal(0, 0.2, (400, 2)).round(1)
            return {"points": xy[:60], "controls": xy[60:]}
        case "population grid":
            centroids = np.mgrid[0.05:1:0.1, 0.05:1:0.1].reshape(2, -1).T
            population = rng.lognormal(8, 1, 100)
            cells = rng.choice(100, 20_000, p=population / population.sum())
            points = centroids[cells] + rng.uniform(-0.05, 0.05, (len(cells), 2))
            return {"points": points, "controls": centroids, "control_weights": population}
        case "population":
            centroids, population = rng.random((60, 2)), rng.lognormal(8, 1, 60)
            case_counts = rng.multinomial(500, population / population.sum())
            return {
                "points": centroids,
                "weights": case_counts,
                "controls": centroids,
                "control_weights": population,
            }


@pytest.mark.parametrize(
    "scenario",
    [
        "irregular window",
        "many weighted points",
        "convex hull and default bandwidth",
        "sphere",
        "controls",
        "population",
        "population grid",
    ],
)
def test_false_alarm_rate_is_alpha(scenario):
    rng, alarm_count = np.random.default_rng(0), 0
    for seed in range(100):
        arguments = {"bandwidth": 0.1, **create_null_arguments(scenario, rng)}
        hot_spots = find_hot_spots(**arguments, simulations=9, alpha=0.3, seed=seed)
        assert hot_spots.empty == (hot_spots.summary()["p_value"] > 0.3)
        alarm_count += not hot_spots.empty
    assert 17 <= alarm_count <= 44  # The 99.8% interval of Binomial(100, 0.3).


@pytest.mark.parametrize("has_controls", [False, True])
def test_power_for_one_cluster(has_controls):
    rng, detection_count = np.random.default_rng(0), 0
    for _ in range(20):
        controls = rng.random((1500, 2)) if has_controls else None
        hot_spots = find_hot_spots(
            create_clustered_points(rng), 0.05, within=SQUARE, controls=controls, simulations=39
        )
        detection_count += hot_spots.contains(shapely.Point(0.3, 0.6)).any()
        assert hot_spots["area"].sum() < 0.08
    assert detection_count >= 18


def test_columns_describe_regions():
    rng = np.random.default_rng(0)
    xy = np.vstack([create_clustered_points(rng, 80), rng.uniform(0.92, 1, (25, 2))])
    weights = rng.uniform(1, 2, len(xy))
    hot_spots = find_hot_spots(xy, 0.05, within=SQUARE, weights=weights, simulations=99)
    is_inside = shapely.contains_xy(hot_spots.geometry.to_numpy()[:, None], *xy.T)
    assert list(hot_spots) == ["p_value", "size", "weight", "expected", "area", "geometry"]
    assert hot_spots["p_value"].tolist() == [0.01, 0.01]
    assert hot_spots["size"].tolist() == is_inside.sum(axis=1).tolist()
    assert_allclose(hot_spots["weight"], is_inside @ weights)
    assert_allclose(hot_spots["expected"], hot_spots.area * weights.sum())
    assert hot_spots.is_valid.all() and hot_spots.within(SQUARE).all()
    assert hot_spots.geometry[1].intersects(shapely.Point(1, 1))


@pytest.mark.parametrize("center", [(180, 10), (0, 90), (13, 52)])
@pytest.mark.parametrize("has_controls", [False, True])
def test_cluster_is_one_region_anywhere(center, has_controls):
    rng = np.random.default_rng(0)
    background = scatter_around(rng, *center, 5000, 1000)
    cases = np.vstack([background[:100], scatter_around(rng, *center, 300, 100)])
    controls = background[100:] if has_controls else None
    hot_spots = find_hot_spots(cases, "800 m", controls=controls, simulations=19, crs=4326)
    assert hot_spots["size"][0] >= 100 and 2 < hot_spots["area_km2"][0] < 40
    assert hot_spots.is_valid.all() and hot_spots.crs == 4326


def test_regions_are_in_crs_of_points():
    lon_lat = create_clustered_points(np.random.default_rng(0), 60) * 0.1 + (13, 52)
    points = geopandas.GeoSeries.from_xy(*lon_lat.T, crs=4326).to_crs(3857)
    hot_spots = find_hot_spots(points, "400 m", simulations=19)
    assert (
        hot_spots.crs == 3857 and hot_spots["size"][0] == points.within(hot_spots.geometry[0]).sum()
    )


def test_result_depends_on_seed_but_not_thread_count():
    xy = create_clustered_points(np.random.default_rng(0))
    results = []
    for thread_count, seed in (1, 0), (2, 0), (2, 1):
        with gd.threads(thread_count):
            results.append(find_hot_spots(xy, 0.05, simulations=99, seed=seed).to_wkb())
    assert results[0].equals(results[1]) and not results[0].equals(results[2])


def test_memory_is_independent_of_simulation_count():
    xy, peaks = np.random.default_rng(0).random((100, 2)), []
    for simulations in 19, 19, 999:
        tracemalloc.start()
        find_hot_spots(xy, 0.05, within=SQUARE, simulations=simulations)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


@pytest.mark.parametrize("cluster_size", [0, 60])
def test_result_is_geodataframe_with_outputs(tmp_path, cluster_size):
    lon_lat = create_clustered_points(np.random.default_rng(0), cluster_size) * 0.1
    hot_spots = find_hot_spots(lon_lat, "500 m", simulations=19, crs=4326)
    assert len(hot_spots) == hot_spots.summary()["hot_spots"] == bool(cluster_size)
    assert isinstance(hot_spots, geopandas.GeoDataFrame)
    assert hot_spots[hot_spots["size"] > 0].to_crs(3857).raster is hot_spots.raster
    assert len(pd.concat([hot_spots, hot_spots]).dissolve()) == len(hot_spots)
    assert pickle.loads(pickle.dumps(hot_spots)).summary() == hot_spots.summary()
    hot_spots.to_file(tmp_path / "regions.gpkg")
    assert geopandas.read_file(tmp_path / "regions.gpkg")["size"].tolist() == list(
        hot_spots["size"]
    )
    assert len(hot_spots.plot().images) == 1
    assert "showScene" in hot_spots.explore().get_root().render()
    if cluster_size:
        assert not hot_spots.plot(column="p_value").images
    for draw in hot_spots.plot, hot_spots.explore:
        with pytest.raises(gd.InputError, match=r"title.*does not apply"):
            draw(title="Burglaries", color="red")
    plt.close("all")


def test_cell_coverage_matches_shapely():
    grid = RasterGrid(0, 1, 1 / 13, 1 / 20, (20, 13), None)
    x, y = get_pixel_centers(grid).T
    cells = shapely.box(x - 1 / 26, y - 1 / 40, x + 1 / 26, y + 1 / 40)
    window = resolve_window(IRREGULAR, resolve_points([[0, 0]]).metric)
    expected = shapely.area(shapely.intersection(cells, IRREGULAR)) * 260
    assert_allclose(compute_cell_coverage(window, grid).ravel(), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "alpha"),
        ({"simulations": 9}, "at least 19 simulations"),
        ({"simulations": 10**9}, "exceeds"),
        ({"seed": -1}, "seed"),
        ({"control_weights": [1]}, "needs `controls`"),
        ({"controls": [[0, 0]], "control_weights": [9], "weights": [1, 0.5]}, "Row 1"),
        ({"within": None}, "cannot be estimated"),
        ({"bandwidth": 1e-6}, "cells"),
    ],
)
def test_find_hot_spots_rejects_invalid_input(options, message):
    with pytest.raises(gd.InputError, match=message):
        find_hot_spots([[0.1, 0.1], [0.5, 0.5]], **{"bandwidth": 0.1, "within": SQUARE, **options})
