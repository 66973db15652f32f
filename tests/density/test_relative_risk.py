from dataclasses import replace
from functools import partial

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose

import geodense as gd
from geodense.density.relative_risk import estimate_relative_risk
from geodense.raster.value_kind import ValueKind
from tests.brute_force import compute_distances, scatter_around
from tests.brute_force.shapes import get_pixel_centers


@pytest.mark.parametrize(
    ("name", "sigma", "mark"),
    [("chorley", 1, "larynx"), ("gorillas", 250, "minor"), ("nbfires", 40, "forest")],
)
def test_relative_risk_matches_reference(reference, name, sigma, mark):
    points = pd.read_csv(reference / f"spatstat/{name}_points.csv")
    expected = pd.read_csv(reference / f"spatstat/{name}_relrisk.csv")
    window = shapely.from_wkt((reference / f"spatstat/{name}_window.wkt").read_text())
    xy, is_case = points[["x", "y"]].to_numpy(), points["mark"] == mark
    estimate = partial(estimate_relative_risk, xy[is_case], xy[~is_case], sigma, within=window)
    raster, targets = estimate(min_controls=0.005), expected[["x", "y"]].to_numpy()
    ratios = np.exp(expected["log_density_ratio_exact"])
    samples = raster.sample(targets)
    distances = compute_distances(targets, xy[~is_case], "projected")
    is_supported = np.exp(-0.5 * (distances / sigma) ** 2).sum(axis=1) >= 0.25
    assert is_supported.all() or name != "chorley"
    default_raster = estimate()
    expected_samples = np.where(is_supported, samples, np.nan)
    assert_allclose(default_raster.sample(targets), expected_samples, rtol=1e-4)
    assert np.nanmax(default_raster.values) < 20
    assert_allclose(samples, ratios, rtol=5e-3, atol=1e-4)
    assert np.abs(samples - ratios).max() < 1e-3 * ratios.max()
    assert np.nanmin(raster.values) > 0 and not np.isinf(raster.values).any()
    is_inside = shapely.intersects_xy(window, get_pixel_centers(raster.grid))
    assert np.isnan(raster.values.ravel()[~is_inside]).all()


@pytest.mark.parametrize("center", [(10, 50), (180, -20), (0, 90)])
def test_weighted_relative_risk_matches_brute_force_on_sphere(center):
    rng = np.random.default_rng(0)
    cases, controls = (scatter_around(rng, *center, spread, 100) for spread in (1000, 2000))
    weights, control_weights = rng.uniform(0.1, 5, (2, 100))
    raster = estimate_relative_risk(
        cases, controls, "500 m", weights=weights, control_weights=control_weights,
        resolution="200 m", crs=4326,
    )  # fmt: skip
    centers, values = get_pixel_centers(raster.grid), raster.values.ravel()
    case_kernels, control_kernels = (
        np.exp(-0.5 * (compute_distances(centers, xy, "haversine") / 500) ** 2)
        for xy in (cases, controls)
    )
    is_finite = np.isfinite(values)
    numerators = np.average(case_kernels[is_finite], 1, weights)
    expected = numerators / np.average(control_kernels[is_finite], 1, control_weights)
    assert_allclose(values[is_finite], expected, rtol=1e-2)
    assert is_finite[control_kernels.sum(axis=1) > 0.3].all()
    assert not is_finite[control_kernels.sum(axis=1) < 0.2].any()


def test_controls_in_another_crs_give_relative_risk_of_one(tmp_path):
    lon_lat = scatter_around(np.random.default_rng(0), 13, 52, 1000, 300)
    cases = geopandas.GeoSeries.from_xy(*lon_lat.T, crs=4326)
    raster = estimate_relative_risk(cases, cases.to_crs(32633), min_controls=1)
    assert_allclose(raster.values[np.isfinite(raster.values)], 1, rtol=1e-3)
    raster.to_file(tmp_path / "risk.tif")
    assert gd.Raster.from_file(tmp_path / "risk.tif").value_kind is ValueKind.RATIO


@pytest.fixture(scope="module")
def planted_risk():
    """One real cluster at (8, 8), in a population whose sparse margin has higher ratios."""
    rng = np.random.default_rng(0)
    controls, background = rng.normal(0, 10, (5000, 2)), rng.normal(0, 10, (500, 2))
    cases = np.vstack([background, rng.normal(8, 1.5, (60, 2))])
    return estimate_relative_risk(cases, controls, 2)


def test_sparse_margin_is_faded_and_planted_cluster_is_not(planted_risk):
    raster = planted_risk
    distances = np.hypot(*(get_pixel_centers(raster.grid) - 8).T).reshape(raster.grid.shape)
    is_high = raster.values > 3
    assert raster.support[is_high & (distances > 8)].max() < 0.6
    assert (raster.support[distances < 2] == 1).all() and is_high[distances < 2].any()
    values_image, fade_image = raster.plot().images
    assert fade_image.get_array().shape == values_image.get_array().shape


def test_peaks_and_contours_ignore_sparse_margin(planted_risk, tmp_path):
    planted_risk.to_file(tmp_path / "risk.tif")
    assert 'alphaBand="2"' in (tmp_path / "risk.qml").read_text()
    saved = gd.Raster.from_file(tmp_path / "risk.tif")
    assert_allclose(saved.values, planted_risk.values)
    assert_allclose(saved.support, planted_risk.support, rtol=1e-6)
    center = shapely.Point(8, 8)
    unmasked = replace(saved, support=None)
    assert unmasked.peaks(1).distance(center).item() > 8
    false_area = unmasked.contours(3.5).difference(center.buffer(8)).area.item()
    for raster in planted_risk, saved, saved * 1, saved * (saved / saved):
        assert raster.peaks(1).distance(center).item() < 2
        region = raster.contours(3.5).geometry.item()
        assert region.contains(center)
        assert region.difference(center.buffer(8)).area < 0.1 * false_area


def test_relative_risk_is_nan_far_from_controls():
    raster = estimate_relative_risk([[0, 0], [20, 0]], [[0, 0], [1, 0]], 1)
    assert np.isnan(raster.sample([[0, 0], [20, 0]])).tolist() == [False, True]
    with pytest.warns(gd.GeodenseWarning, match="all values are NaN"):
        estimate_relative_risk([[0, 0]], [[1, 0]], 1, min_controls=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control_weights": [-1]}, "control_weights"),
        ({"control_weights": [0]}, "no controls"),
        ({"min_controls": 0}, "min_controls"),
        ({"within": shapely.box(-1, -1, 1, 1)}, "None of the 1 controls"),
    ],
)
def test_relative_risk_rejects_invalid_input(options, message):
    with pytest.raises(gd.InputError, match=message):
        estimate_relative_risk([[0, 0]], [[5, 5]], 1, **options)
