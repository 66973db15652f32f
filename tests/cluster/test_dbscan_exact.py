"""DBSCAN against brute force and scikit-learn, on seeded random layouts."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

import geodense as gd
from geodense._numba.dbscan import grid, sweeps
from geodense._numba.dbscan import labels as labeling
from tests import brute_force
from tests.brute_force import dbscan as brute_force_dbscan

BORDERS = ["first", "nearest", "noise"]
CENTERS = [(0, 0), (180, 0), (-180, 65), (0, 90), (33, -90), (-74, 40.7), (179.99, -89.9)]


@pytest.fixture(autouse=True, params=[40, 10_000], ids=["many chunks", "one chunk"])
def chunk_size(request, monkeypatch):
    """Small inputs must also cross the boundaries between chunks."""
    monkeypatch.setattr(sweeps, "_SWEEP_MIN_CHUNK_SIZE", request.param)
    for module in grid, labeling:
        monkeypatch.setattr(module, "_MIN_CHUNK_SIZE", 3 * request.param)
        monkeypatch.setattr(module, "_SCAN_MIN_CHUNK_SIZE", 3 * request.param)


def generate_blobs(rng, count):
    """Return x, y around 0, in units of eps: blobs from much narrower than eps to much wider."""
    blob_count = rng.integers(1, 12)
    centers = rng.normal(0, rng.choice([0.7, 2, 8]), (blob_count, 2))
    spreads = rng.choice([0, 0.02, 0.2, 1, 4], blob_count)
    blob_indices = rng.integers(blob_count, size=count)
    return centers[blob_indices] + rng.normal(size=(count, 2)) * spreads[blob_indices, None]


def offsets_to_lonlat(offsets, lon, lat, unit_meters):
    """Map x, y, in units of `unit_meters`, around `lon`, `lat` by distance and bearing."""
    lon, lat = np.radians([lon, lat])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    steps = offsets @ [east, np.cross(up, east)] * unit_meters / brute_force.RADIUS
    angles = np.linalg.norm(steps, axis=1, keepdims=True)
    x, y, z = (up * np.cos(angles) + steps * np.sinc(angles / np.pi)).T
    return np.degrees(np.column_stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]))


def generate_case(seed, metric, count=None):
    rng = np.random.default_rng(seed)
    offsets = generate_blobs(rng, count or rng.choice([3, 60, 600]))
    if metric == "projected":
        eps = 10 ** rng.uniform(-3, 6)
        return rng, (offsets + rng.choice([0, 1e6])) * eps, eps
    eps = rng.choice([1e-3, 1, 300, 5e4, 1e6, 5e6, 1.2e7, 2e7])
    xy = offsets_to_lonlat(offsets, *CENTERS[rng.integers(len(CENTERS))], eps)
    if seed % 3 == 0:
        xy[:, 0] %= 360
    return rng, xy, eps


def assert_matches_brute_force(
    xy, eps, min_samples, metric, *, border="first", weights=None, by=None, seconds=None
):
    distances = brute_force.compute_distances(xy, xy, metric)
    pairs = {"groups": None if by is None else (by, by)}
    time_options = {}
    if seconds is not None:
        pairs |= {"times": (seconds, seconds), "time_eps": 60}
        time_options = {"time": seconds.astype("datetime64[s]"), "time_eps": "1 min"}
    is_neighbor = brute_force_dbscan.find_neighbors(distances, eps, **pairs)
    labels, is_core = brute_force_dbscan.run_dbscan(
        distances, is_neighbor, min_samples, weights, border
    )
    eps = gd.Distance(eps) if metric == "haversine" else eps
    options = {"metric": metric, "border": border, "weights": weights, "by": by, **time_options}
    result = gd.dbscan(xy, eps, min_samples, **options)
    np.testing.assert_array_equal(result.is_core, is_core)
    if (
        border == "nearest" and seconds is not None
    ):  # a location may have core points of two clusters
        core_distances = np.where(is_neighbor & is_core, distances, np.inf)
        is_tied = (
            (core_distances == core_distances.min(axis=1, keepdims=True)) & is_neighbor & is_core
        )
        assert ((is_tied & (labels == result.labels[:, None])).any(axis=1) == (labels >= 0)).all()
    else:
        np.testing.assert_array_equal(result.labels, labels)


@pytest.mark.parametrize("metric", ["projected", "haversine"])
@pytest.mark.parametrize("border", BORDERS)
def test_random_layouts_match_brute_force(metric, border):
    for seed in range(40):
        rng, xy, eps = generate_case(seed, metric)
        assert_matches_brute_force(
            xy, eps, rng.choice([1, 2, 5, 20, 90, 250]), metric, border=border
        )


@pytest.mark.parametrize("metric", ["projected", "haversine"])
def test_weights_groups_and_time_match_brute_force(metric):
    for seed in range(100, 180):
        rng, xy, eps = generate_case(seed, metric)
        extras = {
            "weights": rng.choice([0, 0.1, 1, 2.5], len(xy)),
            "by": rng.integers(rng.choice([2, 50]), size=len(xy)),
            "seconds": 1_600_000_000 + rng.integers(rng.choice([70, 300, 9000]), size=len(xy)),
        }
        selected = {
            name: v for bit, (name, v) in enumerate(extras.items()) if (seed % 7 + 1) >> bit & 1
        }
        assert_matches_brute_force(
            xy, eps, rng.choice([2, 5, 20, 90]), metric, border=BORDERS[seed % 3], **selected
        )


@pytest.mark.parametrize("eps", [3e5, 9e5, 4e6, 1e7, 2.0016e7, 1e9])
def test_global_points_match_brute_force(eps):
    rng = np.random.default_rng(1)
    xy = brute_force.scatter_around(rng, 0, 0, 1e12, 900)
    xy[:6] = [[0, 90], [77, 90], [5, -90], [180, 0], [-180, 0], [360, 0]]
    expected = 900 * np.sin(min(eps / brute_force.RADIUS, np.pi) / 2) ** 2
    assert_matches_brute_force(xy, eps, max(round(expected), 2), "haversine")


@pytest.mark.parametrize("metric", ["projected", "haversine"])
def test_extent_much_larger_than_eps_matches_brute_force(metric):
    rng = np.random.default_rng(2)
    if metric == "projected":
        eps, corners = 1.0, rng.uniform(-5e11, 5e11, (6, 2))
        xy = np.concatenate(
            [corner + np.round(generate_blobs(rng, 80) * 7) / 7.3 for corner in corners]
        )
    else:
        eps = 1e-3
        xy = np.concatenate(
            [offsets_to_lonlat(generate_blobs(rng, 80), *center, eps) for center in CENTERS]
        )
    assert_matches_brute_force(xy, eps, 4, metric)
    assert_matches_brute_force(xy, eps, 3, metric, by=rng.integers(3, size=len(xy)))


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("gap", [0.999, 1.001])
def test_dense_clusters_at_near_eps_match_brute_force(border, gap):
    rng = np.random.default_rng(3)
    angles, offsets = rng.uniform(0, 2 * np.pi, 500), rng.uniform(0, 2, (1000, 1))
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * gap
    parallel_lines = offsets * [0.6, 0.8] + np.repeat(
        [[0, 0], [0.8 * gap, -0.6 * gap]], 500, axis=0
    )
    for xy in np.concatenate([rng.normal(0, 1e-5, (500, 2)), ring]), parallel_lines:
        for min_samples in 5, 330, 520:
            assert_matches_brute_force(
                rng.permutation(xy), 1.0, min_samples, "projected", border=border
            )


@pytest.mark.parametrize("metric", ["projected", "haversine"])
@pytest.mark.parametrize("border", BORDERS)
def test_long_parallel_runs_match_brute_force(metric, border):
    """Lines along a row form long runs, which touch at one point or not at all."""
    rng = np.random.default_rng(7)
    for gap, min_samples in (0.9, 4), (1.02, 4), (1.02, 60), (1.3, 30):
        offsets = np.column_stack([rng.uniform(-12, 12, 1200), rng.integers(3, size=1200) * gap])
        offsets[:3] = rng.uniform([-12, 0], [12, 2 * gap], (3, 2))
        xy = offsets * 50 if metric == "projected" else offsets_to_lonlat(offsets, 180, 10, 50)
        assert_matches_brute_force(xy, 50, min_samples, metric, border=border)


@pytest.mark.parametrize("border", BORDERS)
def test_cells_too_large_for_blocks_match_brute_force(border):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        xy = rng.normal(0, 0.6, (4, 2)).repeat(400, axis=0) + rng.normal(0, 0.1, (1600, 2))
        weights = rng.choice([0.5, 1.5], len(xy)) if seed % 2 else None
        assert_matches_brute_force(xy, 1.0, 700, "projected", border=border, weights=weights)


def test_distance_equal_to_eps_is_a_neighbor():
    xy = np.random.default_rng(4).integers(0, 60, (900, 2)).astype(float)
    for eps, min_samples in (1, 3), (2, 5), (5, 22):
        assert_matches_brute_force(xy, eps, min_samples, "projected")


@pytest.mark.parametrize("metric", ["projected", "haversine"])
def test_labels_equal_scikit_learns_on_any_number_of_threads(metric):
    rng = np.random.default_rng(5)
    xy = np.concatenate([rng.uniform(-45, 45, (5_000, 2)), generate_blobs(rng, 1_000) * 3])
    if metric == "projected":
        eps, expected = 1.5, DBSCAN(1.5, min_samples=6).fit(xy)
    else:
        xy, eps = offsets_to_lonlat(xy, 180, 89.95, 100), 150
        expected = DBSCAN(eps / brute_force.RADIUS, min_samples=6, metric=metric)
        expected.fit(np.radians(xy[:, ::-1]))
    for count in 1, 2, 7:
        with gd.threads(count):
            result = gd.dbscan(xy, eps, 6, metric=metric)
        np.testing.assert_array_equal(result.labels, expected.labels_)
        np.testing.assert_array_equal(np.flatnonzero(result.is_core), expected.core_sample_indices_)


def test_nearest_border_partition_is_independent_of_row_order():
    rng = np.random.default_rng(6)
    xy = rng.integers(0, 45, (900, 2)).astype(float)  # many borders are tied between clusters
    labels = gd.dbscan(xy, 1.5, 6, border="nearest").labels
    for _ in range(3):
        order = rng.permutation(len(xy))
        shuffled = gd.dbscan(xy[order], 1.5, 6, border="nearest").labels
        assert len(set(zip(labels[order], shuffled, strict=True))) == len(set(labels)) > 10


@pytest.mark.parametrize("border", BORDERS)
def test_precomputed_distances_match_brute_force(border):
    for seed in range(10):
        rng, xy, eps = generate_case(seed, "projected", 150)
        distances, weights = (
            brute_force.compute_distances(xy, xy, "projected"),
            rng.choice([0.5, 2], 150),
        )
        labels, is_core = brute_force_dbscan.run_dbscan(
            distances, distances <= eps, 9, weights, border
        )
        result = gd.dbscan(distances, eps, 9, metric="precomputed", weights=weights, border=border)
        np.testing.assert_array_equal(result.labels, labels)
        np.testing.assert_array_equal(result.is_core, is_core)


@pytest.mark.parametrize("metric", ["projected", "haversine"])
def test_predict_returns_nearest_core_label(metric):
    for seed in range(200, 240):
        rng, xy, eps = generate_case(seed, metric, 700)
        fit_rows, query_rows = slice(0, 400), slice(400, None)
        by, seconds = rng.integers(3, size=700), rng.integers(100, size=700)
        by[query_rows] += 1  # one group is unknown, and the others come in another order
        fit_options, predict_options, pairs = {}, {}, {}
        if seed % 2:
            fit_options["by"], predict_options["by"], pairs["groups"] = (
                by[fit_rows],
                by[query_rows],
                (by[query_rows], by[fit_rows]),
            )
        if seed % 4 > 1:
            times = seconds.astype("datetime64[s]")
            fit_options |= {"time": times[fit_rows], "time_eps": "40 s"}
            predict_options["time"] = times[query_rows]
            pairs |= {"times": (seconds[query_rows], seconds[fit_rows]), "time_eps": 40}
        eps_argument = gd.Distance(eps) if metric == "haversine" else eps
        result = gd.dbscan(xy[fit_rows], eps_argument, 8, metric=metric, **fit_options)
        distances = brute_force.compute_distances(xy[query_rows], xy[fit_rows], metric)
        is_neighbor = brute_force_dbscan.find_neighbors(distances, eps, **pairs)
        expected = brute_force_dbscan.find_nearest_core_labels(
            distances, is_neighbor, result.labels, result.is_core
        )
        np.testing.assert_array_equal(result.predict(xy[query_rows], **predict_options), expected)
