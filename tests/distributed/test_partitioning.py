import numpy as np
import pytest

from geodense.distributed.partitioning import Box, plan_tiles


@pytest.mark.parametrize("tile_count", [1, 2, 13])
@pytest.mark.parametrize("sigma", [0, 1e-9, 1])
def test_plan_tiles_balances_concentrated_points(tile_count, sigma):
    rng = np.random.default_rng(0)
    coordinates = rng.normal(size=(3, 100_000)) * rng.choice([sigma, 1], 100_000)
    rows = np.arange(100_000)
    tiling = plan_tiles(coordinates[:, ::5], rows[::5], tile_count)
    tile_indices = tiling.find_tile_indices(coordinates, rows)
    np.testing.assert_allclose(
        np.bincount(tile_indices), np.full(tile_count, 100_000 / tile_count), rtol=0.1
    )
    for tile_index, bounds in enumerate(tiling.tile_bounds):
        members = coordinates[:, tile_indices == tile_index]
        assert not bounds.compute_distances(Box(members, members)).any()


def test_box_computes_distances_to_points():
    coordinates = np.array([[0.5, 4, -2], [0.5, 5, 1]])
    assert Box.from_points(np.eye(2)).compute_distances(Box(coordinates, coordinates)).tolist() == [
        0,
        5,
        2,
    ]
