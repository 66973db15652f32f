import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import geodense as gd
from tests.brute_force.point_sets import generate_point_set


@pytest.mark.parametrize(
    ("kind", "bandwidth"),
    [
        ("blobs", 0.2),
        ("blobs", 2),
        ("far from the origin", 0.01),
        ("date line", "30 m"),
        ("poles", "50 m"),
        ("globe", "40 km"),
        ("globe", "300 km"),
    ],
)
@pytest.mark.parametrize("merge", [True, False])
def test_groups_equal_separate_calls(kind, bandwidth, merge):
    xy, metric = generate_point_set(kind)
    rng = np.random.default_rng(0)
    groups, weights = rng.zipf(1.6, len(xy)) % 7, rng.uniform(0.5, 2, len(xy))
    options = {"bandwidth": bandwidth, "xi": 2.2, "merge": merge, "metric": metric}
    result = gd.denclue(xy, by=groups, weights=weights, **options)
    attractors = result.attractors()
    assert attractors["density"].is_monotonic_decreasing
    np.testing.assert_array_equal(attractors["group"].to_numpy()[result.attractor], groups)
    for group in np.unique(groups):
        rows = groups == group
        expected = gd.denclue(xy[rows], weights=weights[rows], **options)
        assert adjusted_rand_score(result.labels[rows], expected.labels) == 1
        actual_modes = attractors.iloc[result.attractor[rows]]
        expected_modes = expected.attractors().iloc[expected.attractor]
        np.testing.assert_allclose(actual_modes["density"], expected_modes["density"], rtol=1e-3)
        offsets = result.point_set.metric.compute_paired_distances(
            *(modes.get_coordinates().to_numpy() for modes in (actual_modes, expected_modes))
        )
        assert offsets.max() < 0.2 * result.parameters["bandwidth"]
    clusters = result.clusters()
    assert len(clusters) > 1
    np.testing.assert_array_equal(clusters["group"], groups[clusters["rep_row"]])


def test_many_overlapping_groups_stay_separate():
    xy = np.random.default_rng(0).normal([10, 50], 1e-4, (30_000, 2))
    groups = np.arange(30_000) // 3
    np.testing.assert_array_equal(gd.denclue(xy, "100 m", 2, by=groups, crs=4326).labels, groups)


def test_null_groups_are_missing_rows():
    result = gd.denclue([[0, 0], [0, 1], [0, 0], [0, 1]], by=["a", "a", None, "b"])
    assert result.n_missing == 1
    assert gd.denclue([[0, 0]], by=[None]).attractors().empty
