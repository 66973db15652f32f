import numpy as np
import pandas as pd
import pytest

import geodense as gd

REGIONS = {
    "square": lambda x, y: x < 1,
    "ring": lambda x, y: abs(np.hypot(x, y) - 0.9) < 0.06,
    "L": lambda x, y: (x < -0.7) | (y < -0.7),
    "strip": lambda x, y: abs(y) < 0.03,
    "star": lambda x, y: np.hypot(x, y) < 0.55 + 0.45 * np.cos(7 * np.arctan2(y, x)),
}


def generate_uniform(count, is_inside=REGIONS["square"]):
    xy = np.random.default_rng(count).uniform(-1, 1, (count * 60, 2))
    return xy[is_inside(*xy.T)][:count]


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize("count", [100, 1000, 10_000])
def test_uniform_points_get_no_suggestion(region, count):
    sweep = gd.sweep(generate_uniform(count, REGIONS[region]))
    assert (sweep.is_clustered, sweep.summary()["suggested"]) == (False, None)
    assert "show no clustering" in repr(sweep)
    with pytest.raises(gd.InputError, match="show no clustering"):
        gd.dbscan([[0, 0]], **sweep.suggested)


def test_uniform_points_on_the_globe_get_no_suggestion():
    x, y = generate_uniform(5000).T
    assert not gd.sweep(np.c_[180 * x, np.degrees(np.arcsin(y))], crs=4326).is_clustered


def test_random_weights_and_unequal_groups_are_not_clustering():
    xy, rng = generate_uniform(3000), np.random.default_rng(0)
    assert not gd.sweep(xy, weights=rng.lognormal(5, 1, 3000)).is_clustered
    assert not gd.sweep(xy, by=rng.zipf(1.5, 3000) % 20).is_clustered


def test_target_noise_gets_a_suggestion_without_clustering():
    sweep = gd.sweep(generate_uniform(500), noise=0.1)
    assert not sweep.is_clustered
    assert sweep.suggested["eps"] == sweep.best["eps"]


def test_separate_regions_of_one_density_are_clustered():
    xy = generate_uniform(1000, lambda x, y: np.hypot(abs(x) - 0.5, y) < 0.35)
    assert gd.dbscan(xy, **gd.sweep(xy).suggested).n_clusters == 2


def test_small_hot_spot_in_uniform_points_is_clustered():
    xy = generate_uniform(4000)
    assert gd.sweep(np.r_[xy, xy[:40] / 100]).is_clustered
    assert gd.sweep(xy, weights=np.where(np.hypot(*xy.T) < 0.3, 20, 1)).is_clustered


@pytest.mark.parametrize(
    "name",
    [
        "chameleon-t7-10k.csv",
        "spatstat/gorillas_points.csv",
        "spatstat/nbfires_points.csv",
        "spatstat/redwood_points.csv",
    ],
)
def test_reference_patterns_are_clustered(reference, name):
    assert gd.sweep(pd.read_csv(reference / name)[["x", "y"]].to_numpy()).is_clustered
