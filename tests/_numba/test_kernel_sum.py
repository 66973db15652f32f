import numpy as np
import pytest

import geodense as gd
from geodense._numba.kdtree.kernel_functions import Kernel
from geodense._numba.kdtree.kernel_sum import sum_kernels
from tests._numba.cartesian_points import create_sources_and_queries
from tests.brute_force.point_sets import KINDS

KERNEL_FORMULAS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "quartic": lambda u: np.maximum(1 - u**2 / 8, 0) ** 2,
    "epanechnikov": lambda u: np.maximum(1 - u**2 / 6, 0),
}


def compute_distances(targets, sources):
    """Return the Euclidean distances or, between unit vectors, the arcs."""
    chords = np.linalg.norm(targets[:, :, None] - sources[:, None], axis=0)
    if len(sources) == 2:
        return chords
    return 2 * np.arctan2(chords, np.linalg.norm(targets[:, :, None] + sources[:, None], axis=0))


def assert_matches_brute_force(sources, weights, bandwidths, targets, kernel):
    terms = weights * KERNEL_FORMULAS[kernel](compute_distances(targets, sources) / bandwidths)
    expected = terms.sum(axis=1)
    tolerance = (1e-6 if kernel == "gaussian" else 1e-13) * expected.max()
    actual = sum_kernels(sources, weights, bandwidths, targets, kernel)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", Kernel)
def test_sum_kernels_matches_brute_force(kind, kernel):
    sources, targets = create_sources_and_queries(kind)
    rng, source_count = np.random.default_rng(0), sources.shape[1]
    distances = compute_distances(sources, sources)
    bandwidth = np.quantile(distances[distances > 0], 0.03)
    weights = rng.exponential(size=source_count)
    # In the first, duplicate points have equal bandwidths; in the second, different ones.
    adaptive_bandwidths = bandwidth / np.sqrt((distances < bandwidth).sum(axis=1))
    random_bandwidths = bandwidth * rng.lognormal(0, 1, source_count)
    assert_matches_brute_force(sources, 1, bandwidth, targets, kernel)
    assert_matches_brute_force(sources, weights, adaptive_bandwidths, targets, kernel)
    assert_matches_brute_force(sources, weights, random_bandwidths, targets, kernel)


@pytest.mark.parametrize("kernel", Kernel)
@pytest.mark.parametrize("bandwidth", [0.4, 1.1, 2.0])
def test_sum_kernels_handles_support_up_to_antipode(kernel, bandwidth):
    sources = np.hstack([np.eye(3), -np.eye(3)])
    _, targets = create_sources_and_queries("globe")
    targets = np.hstack([targets, sources])
    assert_matches_brute_force(sources, np.arange(6.0), bandwidth, targets, kernel)


def test_gaussian_error_is_bounded_for_rings_just_beyond_cutoff():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    bandwidths = np.repeat(2.0 ** np.arange(20), len(angles))
    directions = np.tile([np.cos(angles), np.sin(angles)], 20)
    sources = directions * bandwidths * Kernel.GAUSSIAN.support_radius * 1.0001
    targets = np.hstack([np.zeros((2, 1)), sources[:, :: len(angles)]])
    assert_matches_brute_force(sources, 1, bandwidths, targets, Kernel.GAUSSIAN)


@pytest.mark.parametrize("kernel", Kernel)
def test_kernel_has_declared_integral_and_unit_variance(kernel):
    radii, step = np.linspace(0, 10, 20_001, retstep=True)
    values = sum_kernels(np.zeros((2, 1)), 1, 1, np.array([radii, 0 * radii]), kernel)
    masses = values * 2 * np.pi * radii * step / kernel.planar_integral
    assert masses.sum() == pytest.approx(1, rel=1e-6)
    assert masses @ radii**2 / 2 == pytest.approx(1, rel=1e-6)
    np.testing.assert_array_equal(values > 0, radii < kernel.support_radius)


@pytest.mark.parametrize("kind", ["blobs", "globe"])
def test_sum_kernels_is_independent_of_thread_count(kind):
    sources, targets = create_sources_and_queries(kind)
    with gd.threads(1):
        expected = sum_kernels(sources, 1, 0.3, targets, Kernel.GAUSSIAN)
    with gd.threads(4):
        actual = sum_kernels(sources, 1, 0.3, targets, Kernel.GAUSSIAN)
    np.testing.assert_array_equal(actual, expected)


def test_sum_kernels_accepts_empty_input():
    points, empty = np.eye(2), np.empty((2, 0))
    assert sum_kernels(empty, 1, 1, points, Kernel.QUARTIC).tolist() == [0, 0]
    assert sum_kernels(points, 1, 1, empty, Kernel.QUARTIC).tolist() == []


def test_sum_kernels_rejects_mismatched_axes():
    with pytest.raises(ValueError, match="sources has 2 axes, but targets has 3"):
        sum_kernels(np.eye(2), 1, 1, np.eye(3), Kernel.QUARTIC)
