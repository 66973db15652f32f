import geopandas
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import geodense as gd
from tests.brute_force import RADIUS, compute_distances, scatter_around
from tests.brute_force import denclue as brute_force_denclue

CENTERS = [(180, 10), (0, 90), (-74, -60)]


def get_attractor_xy(result):
    return result.attractors().get_coordinates().to_numpy()


def to_comembership_matrix(labels):
    return labels[:, None] == labels


def create_circle(radius, count):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def offsets_to_lonlat(meters, lon, lat):
    lon, lat = np.radians([lon, lat])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    x, y, z = (up + meters @ [east, np.cross(up, east)] / RADIUS).T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))


@pytest.mark.parametrize(
    ("xi", "merge", "labels"),
    [
        (0.6, True, [0, 0]),
        (0.649, True, [0, 0]),
        (0.6496, True, [0, 1]),
        (0.7, True, [0, 1]),
        (1.1, True, [-1, -1]),
        (0.6, False, [0, 1]),
    ],
)
def test_saddle_density_determines_merging(xi, merge, labels):
    result = gd.denclue([[0, 0], [3, 0]], 1, xi, merge=merge)
    assert result.labels.tolist() == labels
    assert_allclose(
        get_attractor_xy(result)[result.attractor], [[0.0368, 0], [2.9632, 0]], atol=1e-4
    )
    assert_allclose(result.attractors()["density"], 1.0117, atol=1e-4)


def test_close_points_share_one_attractor():
    result = gd.denclue([[0, 0], [1.5, 0]], 1, 1)
    assert_allclose(get_attractor_xy(result), [[0.75, 0]], atol=1e-4)
    assert_allclose(result.attractors()["density"], 1.5097, atol=1e-4)


def test_saddle_point_is_not_an_attractor():
    result = gd.denclue([[-2, 0]] * 10 + [[2, 0]] * 10 + [[0, 0]], 1, 5)
    assert_allclose(np.sort(get_attractor_xy(result)[:, 0]), [-1.9702, 1.9702], atol=1e-4)
    assert sorted(result.attractors()["size"]) == [10, 11]


def test_local_minimum_is_not_an_attractor():
    xy = np.concatenate([create_circle(2.5, 4).repeat(50, axis=0), [[0, 0]]])
    assert len(gd.denclue(xy, 1, 1).attractors()) == 4


def test_density_equal_to_xi_is_not_noise():
    xy = np.random.default_rng(0).uniform(0, 1e5, (200, 2)).repeat(3, axis=0)
    assert gd.denclue(xy, 1, 3).n_clusters == 200
    assert gd.denclue(xy, 1, 3.001).n_clusters == 0


@pytest.mark.parametrize(("side", "count"), [(400, 1200), (30, 600), (9, 800)])
def test_attractors_match_brute_force_mean_shift(side, count):
    rng = np.random.default_rng(0)
    xy, weights = rng.uniform(0, side, (count, 2)), rng.uniform(0.1, 3, count)
    result = gd.denclue(xy, 1, 1, weights=weights)
    expected = brute_force_denclue.run_mean_shift(xy, xy[:200], 1, weights=weights)
    is_mismatched = (
        np.hypot(*(get_attractor_xy(result)[result.attractor[:200]] - expected).T) > 0.005
    )
    assert is_mismatched.sum() <= 1  # one may start on the boundary of a basin of attraction
    densities = brute_force_denclue.compute_influence(
        xy, get_attractor_xy(result), 1, weights=weights
    )
    assert_allclose(result.attractors()["density"], densities, rtol=3e-5)


@pytest.mark.parametrize("sigma", [20, 20_000, 250_000])
@pytest.mark.parametrize("center", CENTERS)
def test_attractors_match_brute_force_on_sphere(sigma, center):
    lon_lat = scatter_around(np.random.default_rng(0), *center, 6 * sigma, 300)
    result = gd.denclue(lon_lat, sigma, 1, crs=4326)
    expected = brute_force_denclue.run_mean_shift(lon_lat, lon_lat[:100], sigma, "haversine")
    actual = get_attractor_xy(result)[result.attractor[:100]]
    assert (np.diag(compute_distances(actual, expected, "haversine")) > 0.01 * sigma).sum() <= 1
    densities = brute_force_denclue.compute_influence(
        lon_lat, get_attractor_xy(result), sigma, "haversine"
    )
    assert_allclose(result.attractors()["density"], densities, rtol=3e-5)


def test_mean_shift_converges_over_thousand_sigmas():
    x = np.arange(0, 1000, 0.5)
    result = gd.denclue(np.column_stack([x, 0 * x]), 1, 1, weights=np.exp(x / 50))
    assert result.attractors()["size"].tolist() == [2000]
    assert get_attractor_xy(result)[0, 0] > 995


@pytest.mark.parametrize("size", [(25, 25), (45, 45), (400, 3)])
@pytest.mark.parametrize("fraction", [0.3, 0.7, 1.1])
def test_merging_matches_a_fine_grid(size, fraction):
    xy = np.random.default_rng(int(10 * fraction)).uniform(0, size, (600, 2))
    xi = fraction * np.median(brute_force_denclue.compute_influence(xy, xy, 1))
    result = gd.denclue(xy, 1, xi)
    layer = result.attractors()
    assert_array_equal(layer["cluster"] == -1, layer["density"] < xi)
    is_above_level = (layer["density"] > 1.004 * xi).to_numpy()
    is_merged = to_comembership_matrix(layer["cluster"].to_numpy()[is_above_level])
    low, high = (
        brute_force_denclue.label_level_set(xy, get_attractor_xy(result)[is_above_level], 1, k * xi)
        for k in (0.998, 1.002)
    )
    assert (to_comembership_matrix(high) <= is_merged).all()
    assert (is_merged <= to_comembership_matrix(low)).all()


@pytest.mark.parametrize("gap", [2.3, 4, 6, 9])
def test_saddle_merging_is_rotation_invariant(gap):
    saddle = 2 * np.exp(-(gap**2) / 8)
    for other in create_circle(gap, 17):
        counts = [gd.denclue([[0, 0], other], 1, k * saddle).n_clusters for k in (0.998, 1.002)]
        assert counts == [1, 2]


@pytest.mark.parametrize("radius", [5, 300])
def test_uniform_ring_is_one_cluster_excluding_its_center(radius):
    ring = create_circle(radius, 40 * radius)
    ridge_density = brute_force_denclue.compute_influence(ring, ring[:1], 1)[0]
    result = gd.denclue(np.concatenate([ring, np.zeros((30, 2))]), 1, 0.97 * ridge_density)
    assert_array_equal(result.labels, [0] * len(ring) + [1] * 30)


def test_a_plateau_is_one_cluster():
    xy = np.mgrid[0:300:0.9, 0:20:0.9].reshape(2, -1).T
    assert set(gd.denclue(xy, 1, 0.95 * 2 * np.pi / 0.81).labels) == {0}


@pytest.mark.parametrize("center", [None, *CENTERS])
@pytest.mark.parametrize(
    ("xy", "expected_labels"),
    [
        make_moons(1000, noise=0.06, random_state=0),
        make_circles(1500, noise=0.04, factor=0.5, random_state=0),
        make_circles(600, noise=0.04, factor=0.5, random_state=0),
    ],
    ids=["arcs", "rings", "sparse rings"],
)
def test_defaults_separate_arcs_and_rings(xy, expected_labels, center):
    result = (
        gd.denclue(offsets_to_lonlat(5000 * xy, *center), crs=4326) if center else gd.denclue(xy)
    )
    assert result.n_clusters == 2
    assert adjusted_rand_score(expected_labels, result.labels) > 0.98


def test_ring_around_globe_is_connected():
    lon_lat = np.column_stack([np.arange(-180, 180, 0.5), np.full(720, 20)])
    lon_lat += np.random.default_rng(0).normal(0, 0.1, (720, 2))
    for gaps, count in [((0,), 1), ((0, 90), 2)]:
        is_included = (np.abs(lon_lat[:, :1] - gaps) > 3).all(axis=1)
        assert gd.denclue(lon_lat[is_included], "50 km", 1.2, crs=4326).n_clusters == count


def test_defaults_find_the_five_shapes(reference):
    table = pd.read_csv(reference / "multishapes.csv")
    result = gd.denclue(table[["x", "y"]].to_numpy())
    assert result.n_clusters == 5
    assert adjusted_rand_score(table["shape"], result.labels) > 0.9


def test_defaults_find_ship_moorings(ships):
    result = gd.denclue(ships)
    assert result.n_clusters > 50
    assert result.table()["total"].max() < len(result.labels) / 2


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_tolerances_scale_with_sigma(factor):
    xy = np.random.default_rng(0).uniform(0, 40, (800, 2))
    assert_array_equal(gd.denclue(xy * factor, factor, 4).labels, gd.denclue(xy, 1, 4).labels)


def test_weights_equal_duplicates_on_any_thread_count():
    rng = np.random.default_rng(0)
    xy, counts = rng.uniform(0, 250, (20_000, 2)), rng.integers(1, 4, 20_000)
    with gd.threads(1):
        expected = gd.denclue(xy, 1, 5, weights=counts).labels.repeat(counts)
    with gd.threads(5):
        assert_array_equal(gd.denclue(xy.repeat(counts, axis=0), 1, 5).labels, expected)


def test_zero_weight_point_joins_nearby_cluster_or_is_noise():
    xy = [[0, 0], [2, 0], [0, -8], [50, 0]]
    assert gd.denclue(xy, 1, 1, weights=[5, 0, 0, 0]).labels.tolist() == [0, 0, 0, -1]
    assert gd.denclue(xy, 1, 1e-301, weights=[1e-300, 0, 0, 0]).labels.tolist() == [0, 0, -1, -1]


@pytest.mark.parametrize(("count", "clusters"), [(0, 0), (1, 0), (50_000, 1)])
def test_coincident_points_have_one_attractor(count, clusters):
    result = gd.denclue(np.tile([10.0, 50.0], (count, 1)), crs=4326)
    assert result.n_clusters == clusters
    assert result.attractors()["size"].sum() == count


def test_outputs_preserve_rows_and_crs():
    x = [0, 10, np.nan, 5000, 9000, 9010, 9020]
    layer = geopandas.GeoSeries.from_xy(np.add(x, 500_000), [5e6] * 7, crs=32632)
    result = gd.denclue(layer, "50 m")
    points, attractors = result.points(), result.attractors()
    assert points["cluster"].tolist() == [0, 0, -1, -1, 1, 1, 1]
    assert points["kind"][1:4].tolist() == ["member", "missing", "noise"]
    assert points["attractor"].tolist() == [1, 1, -1, 2, 0, 0, 0]
    assert attractors.crs == layer.crs
    assert attractors["cluster"].tolist() == [1, 0, -1]
    assert_allclose(attractors.geometry.x, [509_010, 500_005, 505_000], atol=0.01, rtol=0)


def test_automatic_bandwidth_is_clamped():
    result = gd.denclue([[0, 0], [100, 0], [-100, 60]], crs=4326)
    assert result.parameters["bandwidth"] == pytest.approx(1e6, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"xi": xi}, "xi=.*above 0") for xi in (0, -1, np.nan, np.inf, "high", None, True)],
        ({"bandwidth": "2000 km"}, "at most 1000"),
        ({"bandwidth": "0.001 mm"}, "at least"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.denclue([[0, 0]], crs=4326, **options)


@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_points_of_a_shared_patch_converge_to_separate_modes(thread_count):
    rng, blobs = np.random.default_rng(0), np.arange(90_000) % 3
    xy = rng.normal(size=(90_000, 2)) + blobs[:, None] * [14, 3]
    with gd.threads(thread_count):
        result = gd.denclue(xy, 1, 100)
    assert_array_equal(result.labels, blobs)
    assert len(result.attractors()) == 3
