"""The styles' expressions are valid SQL, so SQLite evaluates which symbol each row gets."""

import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from geodense.plot import colors
from geodense.plot.qgis_styles import (
    create_cluster_style,
    create_hull_style,
    create_raster_style,
    create_risk_style,
)
from tests.plot.helpers import create_raster, create_return_period_raster


def evaluate_style(style, **columns):
    """Return the label, color and rendering level that `style` assigns to each row."""
    renderer = ElementTree.fromstring(style).find("renderer-v2")
    with closing(sqlite3.connect(":memory:")) as database:
        pd.DataFrame(columns).to_sql("layer", database)
        keys = database.execute(f"SELECT {renderer.get('attr')} FROM layer").fetchall()
    rows = []
    for (key,) in keys:
        category = renderer.find(f"categories/category[@value='{key}']")
        layer = renderer.find(f"symbols/symbol[@name='{category.get('symbol')}']/layer")
        channels = layer.find("Option/Option[@name='color']").get("value").split(",")
        color = "#" + bytes(map(int, channels[:3])).hex()
        rows.append((category.get("label"), color, int(layer.get("pass"))))
    return pd.DataFrame(rows, columns=["label", "color", "level"])


@pytest.mark.parametrize(("cluster_count", "color_count"), [(1, 1), (200, 200), (500, 36)])
def test_cluster_and_hull_styles_use_same_distinct_colors(cluster_count, color_count):
    points = evaluate_style(
        create_cluster_style(cluster_count), cluster=range(cluster_count), kind="core"
    )
    assert points.color.nunique() == color_count
    assert points.color.equals(
        evaluate_style(create_hull_style(cluster_count), cluster=range(cluster_count)).color
    )
    # No cluster color is gray.
    assert all(np.ptp(colors.parse_rgba(color)[:3]) > 60 for color in points.color)


def test_cluster_style_draws_noise_between_moving_fixes_and_clusters():
    rows = evaluate_style(
        create_cluster_style(1), cluster=[-1, -1, 0], kind=["moving", "noise", "border"]
    )
    assert rows.color.tolist() == [colors.MOVING, colors.NOISE, colors.CLUSTER_PALETTE[0]]
    assert rows.level.tolist() == [0, 1, 2]
    assert evaluate_style(create_cluster_style(0), cluster=[-1], kind="noise").label[0] == "noise"


def test_risk_style_uses_figure_classes():
    rows = evaluate_style(
        create_risk_style(), storms=[30, 9, 0, None], smooth_yr=[4.9, 5, None, None]
    )
    labels = ["under 5 years", "5 to 10 years", "500 or more years", "not covered"]
    assert rows.label.tolist() == labels
    assert rows.level.is_monotonic_decreasing


def test_raster_style_clips_density_ramp_and_escapes_unit():
    values = np.r_[np.linspace(0, 100, 1000), 1e4, np.nan].reshape(2, -1)
    style = create_raster_style(create_raster(values, 0, 2, 1, unit='<b>"&'))
    items = list(ElementTree.fromstring(style).iter("item"))
    assert [float(item.get("value")) for item in items] == pytest.approx(np.linspace(0, 10, 9) ** 2)
    assert items[0].get("alpha") == "0" and items[-1].get("label") == '100 <b>"&'


def test_raster_style_has_unbounded_last_return_period_class():
    style = create_raster_style(create_return_period_raster(np.ones((1, 1)), 0, 1, 1))
    shader = ElementTree.fromstring(style).find(".//*[item]")
    assert shader.get("colorRampType") == "DISCRETE"
    assert [float(item.get("value")) for item in shader.iter("item")][-2:] == [500, np.inf]
