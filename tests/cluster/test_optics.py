import geopandas
import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import OPTICS, cluster_optics_dbscan, cluster_optics_xi
from sklearn.metrics import adjusted_rand_score

import geodense as gd
from tests.brute_force.point_sets import KINDS, generate_point_set


def order_by_brute_force(rdists, min_samples, max_rdist):
    """Return the ordering, and the reachability, core rdist and predecessor of each point."""
    count = len(rdists)
    core = np.sort(rdists)[:, min_samples - 1]
    core[core > max_rdist] = np.inf
    reachability, predecessor = np.full(count, np.inf), np.full(count, -1)
    is_pending, ordering = np.ones(count, bool), []
    for _ in range(count):
        point = np.flatnonzero(is_pending)[reachability[is_pending].argmin()]
        ordering.append(point)
        is_pending[point] = False
        weights = np.maximum(rdists[point], core[point])
        is_improved = is_pending & (weights <= max_rdist) & (weights < reachability)
        reachability[is_improved], predecessor[is_improved] = weights[is_improved], point
    return ordering, reachability, core, predecessor


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_samples", [2, 5, 20, 130])
@pytest.mark.parametrize("quantile", [None, 0.03, 0.3])
def test_ordering_matches_brute_force(kind, min_samples, quantile):
    xy, metric_name = generate_point_set(kind, min_samples)
    metric = gd.optics(xy, metric=metric_name).point_set.metric
    rdists = sum((axis[:, None] - axis) ** 2 for axis in metric.to_cartesian(xy))
    max_eps, max_rdist = None, np.inf
    if quantile:
        rdist = np.quantile(rdists[rdists > 0], quantile)
        max_eps = metric.attach_unit(metric.from_reduced_distance(rdist))
        max_rdist = metric.to_reduced_distance(max_eps)
    result = gd.optics(xy, min_samples, max_eps=max_eps, metric=metric_name)
    ordering, reachability, core, predecessor = order_by_brute_force(rdists, min_samples, max_rdist)
    np.testing.assert_array_equal(result.ordering, ordering)
    np.testing.assert_array_equal(result.predecessor, predecessor)
    for actual, expected in [(result.reachability, reachability), (result.core_distances, core)]:
        distances = np.where(np.isinf(expected), np.inf, metric.from_reduced_distance(expected))
        np.testing.assert_allclose(actual, distances, rtol=1e-14)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["blobs", "repeats", "lattice", "date line"])
@pytest.mark.parametrize("xi", [0, 0.01, 0.05, 0.3])
@pytest.mark.parametrize(("min_samples", "size"), [(2, None), (5, None), (4, 25), (12, 2)])
@pytest.mark.parametrize("correction", [True, False])
def test_xi_extraction_equals_scikit_learn(kind, xi, min_samples, size, correction):
    xy, metric = generate_point_set(kind, min_samples)
    options = {"xi": xi, "min_cluster_size": size, "predecessor_correction": correction}
    max_eps = {"blobs": 1.5, "lattice": 2}.get(kind)
    result = gd.optics(xy, min_samples, max_eps=max_eps, metric=metric, **options)
    labels, clusters = cluster_optics_xi(
        reachability=result.reachability,
        predecessor=result.predecessor,
        ordering=result.ordering,
        min_samples=min_samples,
        **options,
    )
    np.testing.assert_array_equal(result.labels, labels)
    hierarchy = result.get_hierarchy()
    assert hierarchy[["start", "end"]].to_numpy().tolist() == clusters.tolist()
    assert hierarchy.query("cluster >= 0")["size"].tolist() == list(result.table()["total"])[1:]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["blobs", "lattice", "repeats"])
def test_defaults_equal_scikit_learn(kind):
    xy = generate_point_set(kind)[0]
    result, peer = gd.optics(xy), OPTICS().fit(xy)
    np.testing.assert_array_equal(result.ordering, peer.ordering_)
    np.testing.assert_array_equal(result.predecessor, peer.predecessor_)
    np.testing.assert_array_equal(result.labels, peer.labels_)
    np.testing.assert_allclose(result.reachability, peer.reachability_, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "min_samples"), [("chorley", 10), ("gorillas", 10), ("redwood", 4), ("nbfires", 8)]
)
def test_matches_reference_values(reference, name, min_samples):
    points = pd.read_csv(reference / "spatstat" / f"{name}_optics.csv")
    expected = pd.read_csv(reference / "spatstat" / f"{name}_optics_sklearn.csv")
    result = gd.optics(points[["x", "y"]].to_numpy(), min_samples)
    np.testing.assert_array_equal(np.argsort(result.ordering), expected["position"])
    np.testing.assert_array_equal(result.predecessor, expected["predecessor"])
    np.testing.assert_array_equal(result.labels, expected["xi_label"])
    np.testing.assert_allclose(result.reachability, expected["reachability"], rtol=1e-7)
    np.testing.assert_allclose(result.core_distances, points["core_distance"], rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "eps"), [("blobs", 0.7), ("lattice", 1), ("date line", 30), ("poles", 90)]
)
def test_cut_clusters_core_points_as_dbscan(kind, eps):
    xy, metric = generate_point_set(kind)
    result = gd.optics(xy, metric=metric).extract_dbscan(eps)
    expected = gd.dbscan(xy, eps, metric=metric)
    assert result.n_clusters == expected.n_clusters > 1
    assert adjusted_rand_score(*(r.labels[expected.is_core] for r in (result, expected))) == 1
    peer_labels = cluster_optics_dbscan(
        reachability=result.reachability,
        core_distances=result.core_distances,
        ordering=result.ordering,
        eps=eps,
    )
    np.testing.assert_array_equal(result.labels, peer_labels)
    np.testing.assert_array_equal(gd.optics(xy, eps=eps, metric=metric).labels, peer_labels)
    np.testing.assert_array_equal(result.extract_xi().labels, gd.optics(xy, metric=metric).labels)


@pytest.mark.parametrize(("min_samples", "max_eps"), [(4, None), (4, 2), (130, None)])
def test_groups_equal_separate_calls(min_samples, max_eps):
    rng = np.random.default_rng(0)
    xy, groups = rng.normal(0, 5, (6000, 2)).round(1), rng.zipf(1.5, 6000) % 60
    with gd.threads(3):
        result = gd.optics(xy, min_samples, max_eps=max_eps, by=groups)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        expected = gd.optics(xy[rows], min_samples, max_eps=max_eps)
        ordering = result.ordering[groups[result.ordering] == group]
        np.testing.assert_array_equal(ordering, rows[expected.ordering])
        np.testing.assert_array_equal(result.reachability[rows], expected.reachability)
        assert adjusted_rand_score(result.labels[rows], expected.labels) == 1
    clusters = result.clusters()
    np.testing.assert_array_equal(clusters["group"], groups[clusters["rep_row"]])


def test_many_duplicates_are_ordered_by_row():
    result = gd.optics(np.tile([[0, 0], [3, 4]], (100_000, 1)))
    np.testing.assert_array_equal(result.ordering, np.arange(200_000).reshape(-1, 2).T.ravel())
    np.testing.assert_array_equal(result.labels, np.tile([0, 1], 100_000))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_fewer_points_than_min_samples_are_noise(count):
    result = gd.optics(np.zeros((count, 2)))
    assert (result.n_noise, len(result.points()), len(result.get_hierarchy())) == (count, count, 0)
    assert result.extract_dbscan(1).n_noise == count
    assert not result.plot_reachability().lines


def test_output_keeps_missing_rows_and_has_no_infinity(tmp_path):
    xy, _ = generate_point_set("date line")
    expected = gd.optics(xy, crs=4326)
    result = gd.optics(geopandas.GeoSeries([None, *geopandas.points_from_xy(*xy.T)], crs=4326))
    np.testing.assert_array_equal(result.ordering, expected.ordering + 1)
    np.testing.assert_array_equal(result.predecessor, [-1, -1, *expected.predecessor[1:] + 1])
    result.to_file(tmp_path / "out.geojson")
    written = geopandas.read_file(tmp_path / "out.geojson")
    np.testing.assert_array_equal(written["position"], [-1, *np.argsort(expected.ordering)])
    np.testing.assert_allclose(written["reachability"], [np.nan] * 2 + [*expected.reachability[1:]])


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"min_samples": 1}, "min_samples"),
        ({"xi": 1}, "xi"),
        ({"xi": "auto"}, "xi"),
        ({"min_cluster_size": 1}, "min_cluster_size"),
        ({"max_eps": -1}, "max_eps"),
        ({"eps": 2, "max_eps": 1}, "eps"),
        ({"eps": 2, "xi": 0.1}, "xi"),
        ({"eps": 2, "min_cluster_size": 9}, "min_cluster_size"),
    ],
)
def test_invalid_options_raise(options, parameter):
    with pytest.raises(gd.InputError) as error:
        gd.optics([[0, 0]], **options)
    assert error.value.parameter == parameter


def test_reachability_plot_colors_clusters_and_marks_the_cut():
    xy = np.cumsum([1, 1, 1, 9, 2, 2, 2, 30])[:, None] * [1, 0]
    ax = gd.optics(xy, 2, eps=3).plot_reachability()
    envelope, largest, second = (patch.get_data().values for patch in ax.patches[:3])
    np.testing.assert_array_equal(envelope, [ax.get_ylim()[1], 1, 1, 9, 2, 2, 2, 30])
    assert np.flatnonzero(largest).tolist() == [3, 4, 5, 6]
    assert np.flatnonzero(second).tolist() == [0, 1, 2]
    assert ax.lines[0].get_ydata()[0] == 3
