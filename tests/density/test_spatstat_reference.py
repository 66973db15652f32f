"""Edge correction, kernels and adaptive bandwidths against direct sums made alongside spatstat."""

import numpy as np
import pandas as pd
import pytest
import shapely

import geodense as gd
from geodense.density.variable_bandwidth import compute_adaptive_bandwidths
from geodense.density.window import resolve_window
from geodense.inputs.points import resolve_points

BANDWIDTHS = {"chorley": 1, "gorillas": 250, "redwood": 0.06, "nbfires": 40}
EDGE_COLUMNS = {"none": "plain", "uniform": "edge", "diggle": "diggle"}


@pytest.fixture(params=BANDWIDTHS)
def case(request, reference):
    """Return the points, the window, σ and a reader of the other tables of one data set."""
    prefix = reference / "spatstat" / request.param

    def read_table(name):
        return pd.read_csv(f"{prefix}_{name}.csv")

    window = shapely.from_wkt(prefix.with_name(f"{request.param}_window.wkt").read_text())
    xy = read_table("points")[["x", "y"]].to_numpy()
    return xy, window, BANDWIDTHS[request.param], read_table


def evaluate_at_pixel(xy, sigma, target, **options):
    """Return the pixel of a 101 × 101 raster that is centered on `target`."""
    pixel_size = sigma / 20
    bounds = np.concatenate([target - 50.5 * pixel_size, target + 50.5 * pixel_size])
    return gd.kde(xy, sigma, bounds=bounds, resolution=pixel_size, **options).values[50, 50]


def assert_matches(xy, sigma, table, column, tolerance, **options):
    targets, expected = table[["x", "y"]].to_numpy(), table[column].to_numpy()
    limit = tolerance * expected.max()
    at_points = gd.density_at(xy, targets, sigma, **options)
    np.testing.assert_allclose(at_points, expected, rtol=0, atol=limit)
    at_pixels = [evaluate_at_pixel(xy, sigma, target, **options) for target in targets[::4]]
    np.testing.assert_allclose(at_pixels, expected[::4], rtol=0, atol=limit)


@pytest.mark.parametrize(
    ("kernel", "edge"),
    [
        ("gaussian", "diggle"),
        *((k, e) for k in ("gaussian", "quartic", "epanechnikov") for e in ("none", "uniform")),
    ],
)
def test_fixed_bandwidth_matches_the_exact_sum(case, kernel, edge):
    xy, window, sigma, read_table = case
    column = f"{kernel}_{EDGE_COLUMNS[edge]}_exact"
    options = {"within": window, "edge": edge, "kernel": kernel}
    assert_matches(xy, sigma, read_table("density"), column, 2e-4, **options)


@pytest.mark.parametrize("edge", EDGE_COLUMNS)
def test_adaptive_bandwidth_matches_the_exact_sum(case, edge):
    xy, window, sigma, read_table = case
    options = {"within": window, "edge": edge, "adaptive": True}
    column = f"{EDGE_COLUMNS[edge]}_exact"
    assert_matches(xy, sigma, read_table("adaptive"), column, 1.5e-3, **options)


def test_adaptive_bandwidth_without_a_window_matches_the_exact_sum(case):
    xy, _, sigma, read_table = case
    assert_matches(xy, sigma, read_table("adaptive"), "no_window_exact", 1.5e-3, adaptive=True)


def test_abramson_bandwidths_match_the_exact_values(case):
    xy, window, sigma, read_table = case
    points = resolve_points(xy)
    bandwidths = compute_adaptive_bandwidths(points, sigma, resolve_window(window, points.metric))
    np.testing.assert_allclose(bandwidths, read_table("abramson_bandwidths")["h_exact"], rtol=1e-4)
