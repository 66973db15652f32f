"""Groups, weights and tracks in `k_distances` and `sweep`."""

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense.cluster.tuning import sweep_table
from tests.brute_force import compute_distances
from tests.brute_force.point_sets import generate_point_set


@pytest.mark.parametrize("kind", ["repeats", "date line"])
@pytest.mark.parametrize("min_samples", [3, 12, 130])
@pytest.mark.parametrize("weight_values", [None, [1, 2, 5], [0, 0.25, 1.5, 7]])
def test_k_distances_match_brute_force(kind, min_samples, weight_values):
    xy, metric = generate_point_set(kind)
    rng = np.random.default_rng(0)
    groups = rng.choice(4, len(xy), p=[0.7, 0.2, 0.09, 0.01])
    weights = rng.choice(weight_values or [1], len(xy))
    distances = compute_distances(xy, xy, metric)
    distances[groups[:, None] != groups] = np.inf
    is_sufficient = weights[distances.argsort()].cumsum(axis=1) >= min_samples
    expected = np.where(is_sufficient, np.sort(distances), np.inf).min(axis=1)
    options = {"by": groups, "weights": weight_values and weights, "metric": metric}
    curve = gd.k_distances(xy, min_samples, **options)
    np.testing.assert_allclose(curve.by_row, expected, rtol=1e-7, atol=1e-9)
    is_core = gd.dbscan(xy, curve.eps, min_samples, **options).is_core
    np.testing.assert_array_equal(is_core, curve.by_row <= curve.eps)
    eps = curve.eps_for_noise(0.4)
    assert gd.dbscan(xy, eps, min_samples, **options).n_noise <= 0.4 * len(xy)


def test_small_groups_have_infinite_k_distances():
    xy, groups = np.arange(20.0).reshape(10, 2), [0] * 8 + [1] * 2
    for mean in (False, True):
        curve = gd.k_distances(xy, 3, by=groups, mean=mean)
        np.testing.assert_array_equal(np.isinf(curve.by_row), groups)
        assert np.isfinite(curve.plot().get_ylim()).all()
    with pytest.raises(gd.InputError, match=r"20\.0% of the points are in groups below"):
        curve.eps_for_noise(0.1)
    with pytest.raises(gd.InputError, match="the 8 located points of the largest group"):
        gd.k_distances(xy, 9, by=groups)
    with pytest.raises(gd.InputError, match="does not apply with `weights`"):
        gd.k_distances(xy, 3, weights=np.ones(10), mean=True)


def test_identical_groups_score_as_one_group():
    xy = generate_point_set("blobs")[0]
    expected = gd.sweep(xy, [0.5, 1, 99]).table
    actual = gd.sweep(np.tile(xy, (3, 1)), [0.5, 1, 99], by=np.arange(3).repeat(len(xy))).table
    pd.testing.assert_frame_equal(actual, expected.assign(clusters=3 * expected.clusters))


def test_default_min_samples_scale_with_the_weights():
    xy = generate_point_set("blobs")[0]
    expected, actual = gd.sweep(xy).table, gd.sweep(xy, weights=np.full(len(xy), 100)).table
    pd.testing.assert_frame_equal(actual, expected.assign(min_samples=100 * expected.min_samples))


def test_sweep_excludes_moving_fixes_as_dbscan_does(ships):
    fixes = gd.read(ships).query("vessel < 25")
    options = {"time": "time", "track": "vessel", "max_speed": "0.5 kt"}
    sweep, expected = gd.sweep(fixes, "50 m", 20, **options), gd.dbscan(fixes, 50, 20, **options)
    summary = sweep.summary()
    assert summary["moving"] == expected.n_moving > 0
    assert sweep.best["clusters"] == expected.n_clusters
    assert sweep.best["noise"] == expected.n_noise / summary["points"]
    assert len(gd.k_distances(fixes, **options).distances) == summary["points"]


@pytest.mark.parametrize("seed", range(4))
def test_estimated_validity_is_near_the_exact_one(ships, monkeypatch, seed):
    fixes = gd.read(ships).sample(frac=1, random_state=seed)  # the row order selects the sample
    expected = gd.sweep(fixes, [20, 40, 150], 20)
    assert not expected.is_estimated
    assert "~" not in repr(expected)
    monkeypatch.setattr(sweep_table, "MAX_EXACT_POINT_COUNT", 0)
    actual = gd.sweep(fixes, [20, 40, 150], 20)
    np.testing.assert_allclose(actual.table.validity, expected.table.validity, atol=0.15)
    scores = expected.table.validity - expected.table.noise
    suggested_row, expected_row = (
        sweep_table.find_best_row(s.table, None) for s in (actual, expected)
    )
    assert scores[suggested_row] >= scores[expected_row] - 0.02  # the sweep's tolerance for ties
    assert actual.summary()["estimated"]
    assert f"~{actual.best['validity']:.2f}" in repr(actual)


@pytest.mark.parametrize("noise", [None, 0.2])
def test_suggested_row_is_refined_however_wrong_the_first_estimates(monkeypatch, noise):
    xy = generate_point_set("blobs")[0]
    expected = gd.sweep(xy, noise=noise).best
    monkeypatch.setattr(sweep_table, "MAX_EXACT_POINT_COUNT", 0)
    monkeypatch.setattr(sweep_table, "estimate_validity", lambda *_: 9.0)
    assert gd.sweep(xy, noise=noise).best == pytest.approx(expected)
