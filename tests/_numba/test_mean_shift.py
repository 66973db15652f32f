import numpy as np
import pytest

import geodense as gd
from geodense._numba.gauss_transform import mean_shift


def test_denclue_follows_slope_thousands_of_bandwidths_long():
    t = np.arange(20000.0)
    labels = gd.denclue(np.c_[t**2 / 20000, 0 * t], 1, 1.5).labels
    # The density falls steadily along the line, and is about 1.25 at its far end.
    assert (labels[:10000] == 0).all() and (labels[-1000:] == -1).all()


@pytest.mark.parametrize("thread_count", [1, 3, 16])
def test_merging_trajectories_on_ridges_preserves_attractors(thread_count, monkeypatch):
    half = np.geomspace(1, 1000, 2500)
    x = np.r_[half, 2001 - half]
    xy = np.c_[0.8 * x, 0.6 * x]
    with gd.threads(thread_count):
        actual = gd.denclue(xy, 0.8, 5)
    monkeypatch.setattr(mean_shift, "_MIN_RIDGE_ROUNDS", np.inf)
    expected = gd.denclue(xy, 0.8, 5)
    np.testing.assert_array_equal(actual.labels, expected.labels)
    actual_xy, expected_xy = (
        result.attractors().get_coordinates().to_numpy()[result.attractor]
        for result in (actual, expected)
    )
    np.testing.assert_allclose(actual_xy, expected_xy, atol=0.01)
