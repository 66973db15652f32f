import numpy as np
import pandas as pd
import pytest
from scipy.special import eval_laguerre

import geodense as gd
from geodense.density.bandwidth import (
    FALLBACK_BANDWIDTH_METERS,
    FALLBACK_BANDWIDTH_UNITLESS,
    SAMPLE_SIZE,
    resolve_bandwidth,
)
from geodense.density.plug_in import PlugInSelector
from geodense.inputs.points import resolve_points
from tests.brute_force import compute_distances, scatter_around


def select_bandwidth(points, selector="auto", **options):
    return resolve_bandwidth(resolve_points(points, **options), selector)


def create_gaussian_blobs(rng, count=40, points_per_blob=100):
    """Return `count` well-separated blobs with a standard deviation of 1."""
    centers = rng.uniform(0, 1000, (count, 2)).repeat(points_per_blob, axis=0)
    return centers + rng.normal(size=centers.shape)


def test_auto_bandwidth_resolves_ship_hot_spots(ships):
    sigma = select_bandwidth(ships)
    assert isinstance(sigma, gd.Distance)
    assert 20 < sigma < 200
    assert sigma == select_bandwidth(ships)
    assert select_bandwidth(ships, "scott") > 600


def test_auto_bandwidth_resolves_uber_hot_spots(reference):
    assert 20 < select_bandwidth(reference / "uber-nyc-2014-04.parquet") < 200


@pytest.mark.parametrize("copy_count", [2, 10, 30, 200])
@pytest.mark.parametrize("crs", [None, 32632])
@pytest.mark.parametrize(("name", "meters_per_unit"), [("gorillas", 1), ("chorley", 1000)])
def test_auto_bandwidth_does_not_collapse_on_near_duplicates(
    reference, name, meters_per_unit, crs, copy_count
):
    xy = pd.read_csv(reference / f"spatstat/{name}_points.csv")[["x", "y"]].to_numpy()
    xy = xy * meters_per_unit
    jitter = np.random.default_rng(0).normal(0, 3, (copy_count - 1, *xy.shape))
    copies = np.concatenate([xy, *(xy + jitter)])
    assert 0.75 < select_bandwidth(copies, crs=crs) / select_bandwidth(xy, crs=crs) < 1.01
    assert select_bandwidth(copies, "cv", crs=crs) < 5


@pytest.mark.parametrize(("jitter", "min_ratio"), [(10, 0.75), (30, 0.35)])
@pytest.mark.parametrize("copy_count", [10, 30])
def test_auto_bandwidth_does_not_collapse_on_overlapping_groups(copy_count, jitter, min_ratio):
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 3000, (2000, 2))  # the mean distance to the nearest neighbor is 34 m
    copies = rng.normal(xy.repeat(copy_count, axis=0), jitter)
    assert min_ratio < select_bandwidth(copies, crs=32632) / select_bandwidth(xy, crs=32632) < 1.05


@pytest.mark.parametrize("copy_count", [1, 20])
def test_design_effect_is_group_size(copy_count):
    rng = np.random.default_rng(0)
    xy = rng.normal(rng.uniform(0, 100, (5000, 2)).repeat(copy_count, axis=0), 0.05)
    design_effect = PlugInSelector(xy.T, np.ones(len(xy))).estimate_design_effect(2)
    assert design_effect == pytest.approx(copy_count, rel=0.15)


@pytest.mark.parametrize("count", [500, 50_000])
def test_auto_bandwidth_does_not_treat_uniform_points_as_near_duplicates(count):
    xy = np.random.default_rng(0).uniform(0, 1000, (2, count))
    expected = PlugInSelector(xy, np.ones(count)).compute_bandwidth()
    assert select_bandwidth(xy.T) <= expected * 1.01


def test_auto_bandwidth_does_not_treat_lattice_as_near_duplicates():
    xy = np.indices((40, 40), float).reshape(2, -1)
    expected = PlugInSelector(xy, np.ones(1600)).compute_bandwidth()
    assert select_bandwidth(xy.T) <= expected * 1.01


def test_auto_bandwidth_resolves_many_small_towns():
    xy = 200 * create_gaussian_blobs(np.random.default_rng(0), 100, 50)
    assert 100 < select_bandwidth(xy, crs=32632) < 300


def test_plug_in_bandwidth_matches_brute_force():
    rng = np.random.default_rng(0)
    xy, weights = rng.uniform(-1, 1, (500, 2)) ** [1, 3], rng.uniform(1, 3, 500)
    weights /= weights.sum()
    squared_distances = compute_distances(xy, xy, "projected") ** 2
    effective_count = 1 / (weights**2).sum()
    scale = np.sqrt(np.cov(xy.T, aweights=weights, ddof=0).trace() / 2)
    roughness = 24 / (4 * np.pi * scale**10)
    for order, coefficient in [(3, 48), (2, 8)]:
        pilot = (coefficient / (np.pi * effective_count * roughness)) ** (1 / (2 * order + 4))
        exponents = squared_distances / (2 * pilot**2)
        terms = eval_laguerre(order, exponents) * np.exp(-exponents)
        roughness = (
            coefficient * (weights @ terms @ weights) / (2 * np.pi * pilot ** (2 * order + 2))
        )
    expected = (2 * np.pi * effective_count * roughness) ** (-1 / 6)
    assert PlugInSelector(xy.T, weights).compute_bandwidth() == pytest.approx(expected, rel=0.02)


def test_auto_bandwidth_is_robust_to_failed_fixes_and_outliers(ships):
    lon_lat = pd.read_parquet(ships)[["lon", "lat"]].to_numpy(float)
    outliers = np.random.default_rng(0).uniform(-80, 80, (5000, 2))
    contaminated = np.concatenate([lon_lat, np.zeros((50_000, 2)), outliers])
    assert select_bandwidth(contaminated, crs=4326) == pytest.approx(
        select_bandwidth(lon_lat, crs=4326), rel=0.5
    )


@pytest.mark.parametrize("seed", range(3))
def test_cv_bandwidth_matches_brute_force_cross_validation(seed):
    xy = create_gaussian_blobs(np.random.default_rng(seed), 8, 60)
    squared_distances = compute_distances(xy, xy, "projected") ** 2 + np.diag(
        np.full(len(xy), np.inf)
    )
    sigmas = np.geomspace(0.2, 2, 60)
    scores = [
        np.log(np.exp(-squared_distances / (2 * s * s)).sum(axis=1) / s**2).sum() for s in sigmas
    ]
    assert select_bandwidth(xy, "cv") == pytest.approx(sigmas[np.argmax(scores)], rel=0.1)


@pytest.mark.parametrize("count", [1000, 2 * SAMPLE_SIZE])
def test_auto_bandwidth_approximates_scott_rule_for_single_gaussian(count):
    xy = np.random.default_rng(0).normal(size=(count, 2))
    assert select_bandwidth(xy, "scott") == pytest.approx(count ** (-1 / 6), rel=0.03)
    assert select_bandwidth(xy) == pytest.approx(count ** (-1 / 6), rel=0.2)


def test_auto_bandwidth_separates_modes_despite_outliers_and_duplicates():
    xy = create_gaussian_blobs(np.random.default_rng(0))
    assert 0.35 < select_bandwidth(xy) < 0.8
    assert 0.35 < select_bandwidth(np.concatenate([xy, [[1e12, 0], [0, -1e7]]])) < 0.8
    assert 0.2 < select_bandwidth(xy.repeat(5, axis=0)) < 0.8


@pytest.mark.parametrize("count", [5000, 500_000])
def test_auto_bandwidth_smooths_over_coordinate_rounding(count):
    assert 0.6 < select_bandwidth(np.random.default_rng(0).normal(0, 5, (count, 2)).round()) < 2.5


@pytest.mark.parametrize("selector", ["auto", "cv", "scott"])
@pytest.mark.parametrize("factor", [1000, 1e-9])
def test_bandwidth_scales_with_coordinates(selector, factor):
    xy = create_gaussian_blobs(np.random.default_rng(0))
    assert select_bandwidth(xy * factor, selector) == pytest.approx(
        select_bandwidth(xy, selector) * factor, rel=1e-9
    )


@pytest.mark.parametrize("points_per_blob", [100, 4000])
def test_auto_bandwidth_is_independent_of_row_order(points_per_blob):
    rng = np.random.default_rng(0)
    xy = create_gaussian_blobs(rng, points_per_blob=points_per_blob).round(1)
    weights = rng.uniform(1, 9, len(xy))
    order = rng.permutation(len(xy))
    assert select_bandwidth(xy[order], weights=weights[order]) == select_bandwidth(
        xy, weights=weights
    )
    assert select_bandwidth(xy[order]) == select_bandwidth(xy)


@pytest.mark.parametrize("center", [(180, 0), (0, 90), (-74, -60)])
def test_auto_bandwidth_is_independent_of_location(center):
    lon_lat = scatter_around(np.random.default_rng(0), *center, 1000, 4000)
    assert select_bandwidth(lon_lat, crs=4326) == pytest.approx(1000 * 4000 ** (-1 / 6), rel=0.15)


@pytest.mark.parametrize("selector", ["auto", "cv", "scott"])
def test_bandwidth_depends_only_on_relative_weights(selector):
    rng = np.random.default_rng(0)
    xy, weights = create_gaussian_blobs(rng), rng.uniform(0.5, 2, 4000)
    sigma = select_bandwidth(xy, selector, weights=weights)
    assert select_bandwidth(xy, selector, weights=weights * 1e200) == pytest.approx(sigma)
    with_zero_weights = np.concatenate([xy, rng.uniform(0, 1e4, (4000, 2))])
    assert select_bandwidth(
        with_zero_weights, selector, weights=np.append(weights, np.zeros(4000))
    ) == pytest.approx(sigma)


@pytest.mark.parametrize("selector", ["auto", "cv", "scott"])
@pytest.mark.parametrize("count", [0, 1, 1000])
def test_bandwidth_uses_fallback_for_zero_variance(selector, count):
    xy = np.tile([10.1, 50.3], (count, 1))
    assert select_bandwidth(xy, selector) == FALLBACK_BANDWIDTH_UNITLESS
    assert select_bandwidth(xy, selector, crs=4326) == FALLBACK_BANDWIDTH_METERS


def test_resolve_bandwidth_parses_distance_and_rejects_unknown_selector():
    assert select_bandwidth([[0, 0]], "1.5 km", crs=4326) == 1500
    with pytest.raises(gd.InputError, match=r"'silverman'.*auto, scott"):
        select_bandwidth([[0, 0]], "silverman")


def test_cv_bandwidth_of_ships_equals_released_value(ships):
    """DENCLUE's default depends on it, and the sample is large enough for a parallel tree build."""
    assert select_bandwidth(ships, "cv") == pytest.approx(30.167123, rel=1e-6)
