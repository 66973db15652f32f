import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from geodense import InputError
from geodense.plot.static.curves import plot_eps, plot_k_distances, plot_sweep
from tests.plot.helpers import create_clusters, get_texts

SPHERE_METRIC, PLAIN_METRIC = (create_clusters([(5, 50)], 0.1, crs)[2] for crs in (4326, None))
SWEEP_TABLE = pd.DataFrame(
    {
        "eps": [2000, 100, 100, 2000],
        "min_samples": [5, 5, 10, 10],
        "clusters": [2, 40, 30, 1],
        "noise": [0.0, 0.3, 0.5, 0.1],
        "largest": [0.9, 0.1, 0.1, 0.9],
        "validity": [0.2, 0.4, 0.3, np.nan],
    }
)


def test_plot_k_distances_subsamples_and_keeps_maximum():
    distances = np.r_[np.zeros(500_000), np.linspace(1, 100, 499_999), 90_000]
    ax = plot_k_distances(distances, 50.5, SPHERE_METRIC, min_samples=5)
    assert "knee: eps = 50.5 m, with 75% of the points at or below it" in get_texts(ax)
    assert {"100 m", "10 km"} <= set(get_texts(ax))
    curve = ax.lines[0].get_xydata()
    assert len(curve) < 10_000 and curve[-1].tolist() == [1, 90_000]
    assert curve[0, 1] == ax.get_ylim()[0] > 0


@pytest.mark.parametrize("distances", [[0.1, 0.2, 0.4], [0, 0, 0], [np.inf] * 3, [0.2]])
def test_plot_k_distances_omits_unit_without_crs(distances):
    figure_texts = get_texts(
        plot_k_distances(np.array(distances), 0.2, PLAIN_METRIC, min_samples=3, mean=True)
    )
    assert "Mean k-distance for min_samples = 3" in figure_texts
    assert any(text.startswith("knee: eps = 0.2, ") for text in figure_texts)


def test_plot_sweep_has_panel_per_statistic_and_line_per_min_samples():
    ax = plot_sweep(SWEEP_TABLE, SPHERE_METRIC, selected_eps=100)
    assert len(ax.figure.axes) == 4
    assert ax.lines[0].get_xydata().tolist() == [[100, 40], [2000, 2]]
    assert {"min_samples = 5", "min_samples = 10", "eps = 100 m", "1 km"} <= set(get_texts(ax))
    assert len(plot_sweep(SWEEP_TABLE.assign(validity=np.nan), SPHERE_METRIC).figure.axes) == 3


def test_plot_eps_combines_curve_and_sweep():
    ax = plot_eps(np.arange(100.0), 80, SWEEP_TABLE, SPHERE_METRIC, min_samples=5)
    assert len(ax.figure.figure.axes) == 5


def test_plot_sweep_rejects_axes_that_are_not_a_subplot():
    with pytest.raises(InputError, match="subplots"):
        plot_sweep(SWEEP_TABLE, SPHERE_METRIC, ax=plt.figure().add_axes((0, 0, 1, 1)))
