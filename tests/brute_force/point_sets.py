"""Small point sets with edge cases for a tree: ties, duplicates, poles and extreme scales."""

import numpy as np

from tests.brute_force import scatter_around


def _generate_blobs(rng):
    blob_indices = rng.integers(6, size=300)
    spreads = rng.lognormal(0, 0.7, (6, 1))
    return (
        rng.uniform(0, 40, (6, 2))[blob_indices] + rng.normal(size=(300, 2)) * spreads[blob_indices]
    )


def _scatter_blobs(rng, *blobs):
    return np.concatenate([scatter_around(rng, *blob, 80) for blob in blobs])


_PLANE = {
    "blobs": _generate_blobs,
    "repeats": lambda rng: _generate_blobs(rng)[rng.geometric(0.02, 300) % 300],
    "lattice": lambda rng: _generate_blobs(rng).round(),
    "line": lambda rng: _generate_blobs(rng) * [1, 0],
    "far from the origin": lambda rng: _generate_blobs(rng) / 100 + 5e6,
    "many scales": lambda rng: _generate_blobs(rng) * 2.0 ** rng.integers(-60, 60, (300, 1)),
}
_SPHERE = {
    "date line": lambda rng: _scatter_blobs(rng, (180, 0, 50), (-179.99, 0, 200), (179.99, 0, 100)),
    "poles": lambda rng: _scatter_blobs(rng, (0, 90, 50), (70, 89.99, 200), (0, -90, 1000)),
    "globe": lambda rng: _scatter_blobs(rng, (0, 0, 2e6), (180, 10, 5e5), (90, -60, 1e6)),
}
KINDS = (*_PLANE, *_SPHERE)


def generate_point_set(kind, seed=0):
    """Return coordinates and the name of their metric."""
    rng = np.random.default_rng(seed)
    if kind in _PLANE:
        return _PLANE[kind](rng), "projected"
    return rng.permutation(_SPHERE[kind](rng)), "haversine"
