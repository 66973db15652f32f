"""Labels, counts and cluster tables equal those of the in-memory DBSCAN for any tiling."""

import numpy as np
import pytest

import geodense as gd
from geodense.distributed import tiles
from tests.distributed.datasets import (
    assert_matches_in_memory,
    create_frame,
    generate_blobs,
    offset_lon_lat,
    write_dataset,
)

BORDER_RULES = ("first", "nearest", "noise")
PLANAR_OPTIONS = {"metric": "projected"}


@pytest.mark.parametrize("border", BORDER_RULES)
@pytest.mark.parametrize("weights", [None, "w"])
def test_dbscan_matches_in_memory_on_plane(client, tmp_path, border, weights):
    weight_values = np.random.default_rng(1).choice([0, 0.1, 0.7, 1, 4, np.nan], 6000)
    frame = create_frame(generate_blobs(6000) * 100 + [500_000, 4_000_000], 32618, w=weight_values)
    options = {"border": border, "weights": weights, "tile_points": 700}
    assert assert_matches_in_memory(client, frame, tmp_path, "170 m", 6, **options).n_clusters > 10


@pytest.mark.parametrize("lon, lat", [(180, 10), (0, 90), (77, -89.9), (-74, 41)])
def test_dbscan_matches_in_memory_on_sphere(client, tmp_path, lon, lat):
    frame = create_frame(
        offset_lon_lat(lon, lat, generate_blobs(5000, seed=2)), w=np.arange(5000) % 3
    )
    result = assert_matches_in_memory(
        client, frame, tmp_path, "2 km", 7, weights="w", tile_points=700
    )
    assert result.metric == "haversine" and result.n_clusters > 10


@pytest.mark.parametrize("eps", ["500 km", "900 km", "30000 km"])
def test_dbscan_handles_global_clusters(client, tmp_path, eps):
    lon, sin_lat = np.random.default_rng(3).uniform(-1, 1, (2, 2500))
    frame = create_frame(np.column_stack([lon * 180 + 180, np.degrees(np.arcsin(sin_lat))]))
    assert_matches_in_memory(client, frame, tmp_path, eps, 5, tile_points=900)


def _generate_ring(rng, radius):
    directions = np.exp(2j * np.pi * rng.random(2000))
    return radius * np.column_stack([directions.real, directions.imag])


DENSE_LAYOUTS = {
    "on one coordinate": lambda rng: np.zeros((2000, 2)),
    "inside one eps": lambda rng: rng.normal(0, 0.2, (2000, 2)),
    "on a line": lambda rng: rng.random((2000, 1)) * [0, 3],
    "two coordinates eps apart": lambda rng: rng.integers(2, size=(2000, 1)) * [2.0, 0],
    "two coordinates just over eps apart": lambda rng: (
        rng.integers(2, size=(2000, 1)) * [2 + 1e-9, 0]
    ),
    "duplicates inside a ring": lambda rng: _generate_ring(
        rng, rng.integers(2, size=(2000, 1)) * 2.0001
    ),
}


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
def test_dbscan_handles_half_of_points_in_dense_region(client, tmp_path, layout):
    rng = np.random.default_rng(4)
    xy = rng.permutation(
        np.concatenate([DENSE_LAYOUTS[layout](rng), rng.uniform(-40, 40, (2000, 2))])
    )
    assert_matches_in_memory(
        client, create_frame(xy, None), tmp_path, 2, 9, tile_points=400, **PLANAR_OPTIONS
    )


def test_dbscan_links_dense_regions_through_single_pair(client, tmp_path):
    xy = np.random.default_rng(5).uniform(0, 0.1, (40_000, 2))
    xy[20_000:, 0] += 1.2
    xy[[7, 20_007]] = [[0.15, 0], [1.15 - 1e-9, 0]]
    result = assert_matches_in_memory(
        client, create_frame(xy, None), tmp_path, 1, 5, tile_points=10_000, **PLANAR_OPTIONS
    )
    assert result.n_clusters == 1


@pytest.mark.parametrize("border", BORDER_RULES)
def test_dbscan_breaks_lattice_ties_as_in_memory(client, tmp_path, border):
    xy = np.random.default_rng(6).integers(45, size=(2000, 2)).astype(float)
    options = {"border": border, "tile_points": 150, **PLANAR_OPTIONS}
    assert_matches_in_memory(client, create_frame(xy, None), tmp_path, 1, 6, **options)


@pytest.mark.parametrize("min_samples, n_clusters", [(1, 300), (400, 0)])
def test_dbscan_handles_isolated_points(client, tmp_path, min_samples, n_clusters):
    frame = create_frame(generate_blobs(300), None)
    result = assert_matches_in_memory(
        client, frame, tmp_path, 1e-6, min_samples, tile_points=100, **PLANAR_OPTIONS
    )
    assert result.n_clusters == n_clusters


@pytest.mark.parametrize("valid_count", [0, 1, 500])
def test_dbscan_counts_rows_without_location(client, tmp_path, valid_count):
    frame = create_frame(offset_lon_lat(5, 50, generate_blobs(1000)))
    frame.loc[np.random.default_rng(7).permutation(1000)[valid_count:], "geometry"] = None
    result = assert_matches_in_memory(client, frame, tmp_path, "4 km", 4, tile_points=200)
    assert result.n_missing == 1000 - valid_count


@pytest.mark.parametrize("outlier_x, metric", [(500_000, "projected"), (2_500_000, "haversine")])
def test_dbscan_selects_metric_from_all_files(client, tmp_path, outlier_x, metric):
    xy = generate_blobs(2000) * 100 + [500_000, 4_000_000]
    xy[-1, 0] = outlier_x
    result = assert_matches_in_memory(
        client, create_frame(xy, 32618), tmp_path, "300 m", 5, tile_points=500
    )
    assert result.metric == metric


@pytest.mark.parametrize("step", ["Finding core points", "Labelling"])
def test_dbscan_rejects_halo_over_limit(client, tmp_path, step):
    def set_limit(limit):
        from geodense.distributed import tiles  # this function runs on the workers

        tiles.MAX_HALO_POINTS = limit

    def lower_limit(current_step):
        if current_step == step:
            client.run(set_limit, 2)

    directory = write_dataset(
        create_frame(offset_lon_lat(5, 50, generate_blobs(3000))), tmp_path / "in"
    )
    options = {"output": tmp_path / "out", "client": client, "on_step": lower_limit}
    try:
        with pytest.raises(gd.InputError, match=r"limit of 2 neighbours .* `min_samples` or `eps`"):
            gd.distributed.dbscan(directory, "3 km", 12, tile_points=500, **options)
    finally:
        client.run(set_limit, tiles.MAX_HALO_POINTS)
    assert list(tmp_path.iterdir()) == [directory]


def test_dbscan_matches_in_memory_on_ship_data(client, tmp_path, ships):
    frame = gd.read(ships)[["geometry"]]
    result = assert_matches_in_memory(client, frame, tmp_path, "100 m", 30, tile_points=20_000)
    assert (result.n_clusters, result.summary()["core"], result.n_noise) == (141, 148_471, 16_592)
