import numpy as np
import pandas as pd
import pytest

import geodense as gd
from tests.brute_force.point_sets import generate_point_set


@pytest.fixture
def fixes():
    return generate_point_set("date line")[0]


def test_rows_match_dbscan(fixes):
    table = gd.sweep(fixes, ["0.1 km", "5 m", 100], [9, 1], crs=4326).table
    assert list(zip(table.eps, table.min_samples, strict=True)) == [
        (5, 1),
        (100, 1),
        (5, 9),
        (100, 9),
    ]
    for row in table.itertuples():
        result = gd.dbscan(fixes, row.eps, row.min_samples, crs=4326)
        assert row.clusters == result.n_clusters
        assert row.noise == result.n_noise / len(fixes)
        assert row.largest == np.bincount(result.labels + 1)[1:].max(initial=0) / len(fixes)
        assert row.validity == gd.dbcv(result)


def test_default_settings_surround_each_knee(fixes):
    sweep = gd.sweep(fixes, crs=4326)
    assert list(sweep.curves) == [5, 10, 20]
    for count, rows in sweep.table.groupby("min_samples"):
        assert rows.eps.min() < sweep.curves[count].eps < rows.eps.max()


def test_small_suggested_eps_is_accepted_by_dbscan():
    xy = generate_point_set("blobs")[0] / 1e5
    suggested = gd.sweep(xy, crs=4326).suggested
    assert suggested["eps"] < 10
    assert gd.dbscan(xy, **suggested, crs=4326).n_clusters > 1


def assert_suggestion_is_balanced(path):
    sweep = gd.sweep(path)
    sizes = gd.dbscan(sweep.point_set, **sweep.suggested).table()["total"]
    assert sizes.max() < sizes.sum() / 2


def test_suggestion_for_the_ships_is_balanced(ships):
    assert_suggestion_is_balanced(ships)


def test_suggestion_for_the_pickups_is_balanced(reference):
    assert_suggestion_is_balanced(reference / "uber-nyc-2014-04.parquet")


def test_suggestion_for_multishapes_finds_the_five_shapes(reference):
    xy = pd.read_csv(reference / "multishapes.csv")[["x", "y"]].to_numpy()
    sizes = gd.dbscan(xy, **gd.sweep(xy).suggested).table()["total"]
    assert list(sizes) == [31, 410, 405, 104, 99, 51]


@pytest.mark.parametrize("fraction", [0, 0.1, 0.6])
def test_target_noise_determines_suggestion(fixes, fraction):
    sweep = gd.sweep(fixes, noise=fraction, crs=4326)
    min_eps = sweep.curves[sweep.best["min_samples"]].eps_for_noise(fraction)
    assert min_eps <= sweep.best["eps"] <= min_eps * 1.01
    assert sweep.best["noise"] <= fraction


def test_identical_points_get_a_suggestion():
    xy = np.ones((7, 2))
    assert gd.dbscan(xy, **gd.sweep(xy).suggested).n_clusters == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": []}, "`eps` is empty"),
        ({"eps": [100, 0.5]}, "Write the unit"),
        ({"min_samples": [5, 0]}, "whole number"),
        ({"min_samples": 1000}, "min_samples=1000 is more than.*Lower it"),
        ({"noise": 10}, "share of noise"),
    ],
)
def test_invalid_settings_raise(fixes, options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.sweep(fixes, crs=4326, **options)


def test_repr_is_table_and_plot_has_four_panels(fixes):
    sweep = gd.sweep(fixes, ["50 m", "1.5 km"], 5, crs=4326)
    assert repr(sweep).splitlines()[2].split() == ["1.5", "km", "5", "1", "0.0%", "100.0%", "0.00"]
    assert len(sweep.plot().figure.axes) == 4
