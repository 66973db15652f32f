import numpy as np
import pytest

import geodense as gd
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.gauss_transform.sums import sum_at_targets
from geodense._numba.kdtree.tree import build_tree, sum_by_unique_point


def generate_curve(kind, rng, count=12000):
    """Return the coordinates, in σ, of sources that form thin k-d tree nodes."""
    t = np.linspace(-1, 1, count)
    return np.array(
        {
            "line": (10 * t, 0 * t),
            "diagonal": (8 * t, 6 * t),
            "strip": (8 * t, 6 * t + rng.uniform(0, 0.04, count)),
            "ring": (20 * np.cos(np.pi * t), 20 * np.sin(np.pi * t)),
            "small ring": (np.cos(np.pi * t), np.sin(np.pi * t)),
            "core": rng.normal(0, 1e-3, (2, count)),
        }[kind]
    )


def to_unit_vectors(longitudes, latitudes):
    cosines = np.cos(latitudes)
    return np.array([cosines * np.cos(longitudes), cosines * np.sin(longitudes), np.sin(latitudes)])


@pytest.mark.parametrize("kind", ["line", "diagonal", "strip", "ring", "small ring", "core"])
@pytest.mark.parametrize(
    ("angular_sigma", "thread_count"), [(None, 1), (1e-6, 3), (0.01, 16), (0.06, 3)]
)
def test_proxies_of_thin_nodes_match_brute_force(kind, angular_sigma, thread_count):
    rng = np.random.default_rng(0)
    coordinates, targets = generate_curve(kind, rng), rng.uniform(-25, 25, (2, 3000))
    weights, sigma = rng.lognormal(0, 2, coordinates.shape[1]), angular_sigma or 1.0
    if angular_sigma:
        coordinates, targets = (to_unit_vectors(*xy * sigma + 0.5) for xy in (coordinates, targets))
    tree, inverse_indices = build_tree(coordinates)
    sources = GaussianSources(tree, sum_by_unique_point(tree, inverse_indices, weights), sigma)
    with gd.threads(thread_count):
        actual = sum_at_targets(sources, targets)[:200]
    distances = np.linalg.norm(targets[:, :200, None] - coordinates[:, None], axis=0)
    if angular_sigma:
        distances = 2 * np.arcsin(distances / 2)
    expected = np.exp(-((distances / sigma) ** 2) / 2) @ weights
    is_far = expected < 1e-8 * weights.sum()
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-290)
    np.testing.assert_allclose(actual[is_far], expected[is_far], rtol=3e-5, atol=1e-290)
