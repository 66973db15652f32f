"""Compact kernels, bandwidths per point, and groups."""

import numpy as np
import pandas as pd
import pytest

import geodense as gd
from geodense._numba.kdtree.kernel_functions import Kernel
from geodense.density.influence import compute_influence_grid
from geodense.errors import InputError
from geodense.inputs.points import resolve_points
from tests.density.oracles import (
    KERNELS,
    compute_distances,
    evaluate_kernel,
    get_pixel_centers,
    integrate_kernel,
    sum_directly,
)

#: The center and half-size of the points, σ and the CRS.
PLACEMENTS = {
    "plane": ([5e5, 4e6], [300, 200], 11, None),
    "city": ([-74, 40.7], [0.02, 0.02], 150, 4326),
    "antimeridian": ([180, -17], [2, 1], 20_000, 4326),
    "pole": ([0, 88], [180, 2], 60_000, 4326),
    "globe": ([0, 0], [180, 90], 600_000, 4326),
    "widest": ([0, 0], [180, 90], 2_400_000, 4326),
}


def sample_points(placement, count=200):
    center, half_size, sigma, crs = PLACEMENTS[placement]
    rng = np.random.default_rng(0)
    return center + rng.uniform(-1, 1, (count, 2)) * half_size, rng.uniform(0, 3, count), sigma, crs


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("is_variable", [False, True])
def test_kernel_matches_the_direct_sum(kernel, placement, is_variable):
    xy, weights, sigma, crs = sample_points(placement)
    resolution = sigma / 5
    if is_variable:
        sigma = sigma * np.random.default_rng(1).uniform(0.4, 1, len(xy))
    options = {"weights": weights, "kernel": kernel, "crs": crs}
    raster = gd.kde(xy, sigma, resolution=resolution, **options)
    indices = np.random.default_rng(2).choice(raster.values.size, 2000)
    targets = get_pixel_centers(raster)[indices]
    expected = sum_directly(xy, weights, sigma, targets, kernel, crs is not None)
    tolerance = (1e-3 if is_variable and kernel == "gaussian" else 1e-4) * expected.max()
    np.testing.assert_allclose(raster.values.flat[indices], expected, rtol=0, atol=tolerance)
    at_targets = gd.density_at(xy, targets, sigma, **options)
    np.testing.assert_allclose(at_targets, expected, rtol=0, atol=1e-4 * expected.max())
    assert raster.total() == pytest.approx(weights.sum(), rel=3e-3)


def test_many_coincident_points_keep_their_precision():
    xy = np.tile([0.3, 0.4], (200_000, 1))
    raster = gd.kde(xy, 1, kernel="quartic", resolution=0.5, scale="influence")
    distances = compute_distances(get_pixel_centers(raster), xy[:1], False)[:, 0]
    expected = evaluate_kernel("quartic", distances)
    np.testing.assert_allclose(raster.values.ravel() / len(xy), expected, atol=1e-4)


def test_compact_kernel_is_reproducible_and_counts_points_beyond_the_bounds():
    xy, weights, sigma, _ = sample_points("plane", 150_000)
    options = {"weights": weights, "kernel": "epanechnikov", "resolution": 2}
    bounds = [499_950, 3_999_900, 500_051, 4_000_100]
    raster = gd.kde(xy, sigma, bounds=bounds, **options)
    with gd.threads(1):
        np.testing.assert_array_equal(
            gd.kde(xy, sigma, bounds=bounds, **options).values, raster.values
        )
    targets = get_pixel_centers(raster)[::170]
    expected = sum_directly(xy, weights, sigma, targets, "epanechnikov", False)
    np.testing.assert_allclose(raster.values.ravel()[::170], expected, rtol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("scale", ["influence", "probability"])
def test_leave_one_out_with_a_bandwidth_per_point(kernel, scale):
    xy, weights, sigma, _ = sample_points("plane")
    sigmas = sigma * np.random.default_rng(1).uniform(1, 4, len(xy))
    matrix = evaluate_kernel(kernel, compute_distances(xy, xy, False) / sigmas) * weights
    np.fill_diagonal(matrix, 0)
    if scale == "probability":
        matrix /= np.outer(weights.sum() - weights, integrate_kernel(kernel, sigmas, False))
    options = {"weights": weights, "kernel": kernel, "scale": scale, "leave_one_out": True}
    expected = matrix.sum(axis=1)
    actual = gd.density_at(xy, None, sigmas, **options)
    np.testing.assert_allclose(actual, expected, atol=1e-5 * expected.max())


def test_interpolated_bandwidths_at_points_match_the_exact_ones(monkeypatch):
    xy, weights, sigma, _ = sample_points("plane")
    options = {"weights": weights, "adaptive": True, "leave_one_out": True}
    expected = gd.density_at(xy, None, 3 * sigma, **options)
    monkeypatch.setattr("geodense.density.smoother._MAX_EXACT_PAIRS", 0)
    actual = gd.density_at(xy, None, 3 * sigma, **options)
    np.testing.assert_allclose(actual, expected, atol=1e-3 * expected.max())


def test_bandwidth_column_accepts_units_and_nulls():
    table = pd.DataFrame({"lon": [0, 0.01, 0.02], "lat": 0, "error": ["0.1 km", None, "200 m"]})
    raster = gd.kde(table, "error", crs=4326)
    expected = gd.kde(table.iloc[[0, 2]], [100, 200], like=raster, crs=4326)
    np.testing.assert_array_equal(raster.values, expected.values)
    assert (raster.bandwidth, raster.tags["points"], raster.tags["missing"]) == (None, 2, 1)


def test_explicit_auto_selects_a_bandwidth_despite_like():
    xy = sample_points("plane")[0]
    template = gd.kde(xy, 7)
    assert gd.kde(xy, like=template).bandwidth == 7
    assert gd.kde(xy, "auto", like=template).bandwidth == gd.kde(xy).bandwidth != 7


@pytest.mark.parametrize("scale", ["intensity", "probability", "influence"])
def test_contour_shares_are_of_all_the_weight(scale):
    raster = gd.kde([[0, 0], [100, 0]], 1, weights=[2, 3], bounds=[-9, -9, 9, 9], scale=scale)
    assert raster.contours(shares=0.3)["level"].item() == pytest.approx(
        raster.values.max() / 4, rel=1e-2
    )


@pytest.mark.parametrize("adaptive", [False, True])
def test_groups_share_one_grid_and_bandwidth(adaptive):
    xy, weights, sigma, crs = sample_points("city")
    table = pd.DataFrame({"lon": xy[:, 0], "lat": xy[:, 1], "tons": weights})
    table["month"] = pd.array([3, 1, 2, None] * 50)
    options = {"weights": "tons", "crs": crs, "adaptive": adaptive, "resolution": "50 m"}
    stack = gd.kde(table, sigma, by="month", **options)
    assert (list(stack), stack.by, stack.bandwidth) == ([1, 2, 3], "month", sigma)
    for month, raster in stack.items():
        expected = gd.kde(
            table.query(f"month == {month}"), like=raster, **options | {"resolution": None}
        )
        np.testing.assert_allclose(raster.values, expected.values, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("bandwidth", "options", "message"),
    [
        (1, {"kernel": "triangle"}, "quartic"),
        (1, {"edge": "both"}, "diggle"),
        ([1, 0], {}, "Row 1 has the bandwidth 0"),
        ([1, 2, 3], {}, "one value for each"),
        ([np.nan, np.nan], {}, "No valid point has a `bandwidth`"),
        ([1, 2], {"adaptive": True}, "one distance or a selector"),
        ([0.01, 0.02], {"crs": 4326}, "could be degrees"),
        ([1, 9], {"resolution": 2}, "coarser than the bandwidth of 1"),
        (1, {"by": [None, None]}, "No valid row has a group"),
        (1, {"by": [1, 2], "resolution": 8e-4}, "2 groups"),
    ],
)
def test_invalid_options_are_rejected(bandwidth, options, message):
    with pytest.raises(InputError, match=message):
        gd.kde([[0, 0], [1, 1]], bandwidth, **options)


@pytest.mark.parametrize("thread_count", [1, 16])
@pytest.mark.parametrize("kernel", [Kernel.GAUSSIAN, Kernel("quartic")])
@pytest.mark.parametrize("factors", [(1, 3), (1e30, 1e24), (1e24, 1e30)])
@pytest.mark.parametrize(
    ("crs", "point_count"), [(None, 50), (4326, 5), (4326, 20_000)], ids=["plane", "few", "many"]
)
def test_influence_is_added_to_a_total(crs, point_count, factors, kernel, thread_count):
    xy = np.random.default_rng(0).uniform(10, 10.2, (point_count, 2))
    points, sigma = resolve_points(xy, crs=crs), 500.0 if crs else 0.005
    grid = gd.kde(xy, sigma, crs=crs).grid
    first, second = (compute_influence_grid(points, grid, sigma, f, kernel) for f in factors)
    expected = first.astype(float) + second
    with gd.threads(thread_count):
        actual = compute_influence_grid(points, grid, sigma, factors[1], kernel, first)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7 * expected.max())
