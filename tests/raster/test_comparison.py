"""Shares of the total weight, arithmetic, value kinds and stacks."""

import datetime
import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import geodense as gd
from geodense.plot.color_ramps import create_raster_ramp
from geodense.raster.value_kind import ValueKind
from tests.plot.helpers import create_raster


def test_share_is_of_total_weight_after_file_round_trip(tmp_path):
    raster = gd.kde([[0, 0], [50, 0]], 1, weights=[42, 58], bounds=(-6, -6, 6, 6))
    raster.to_file(tmp_path / "part.tif")
    for part in raster, gd.Raster.from_file(tmp_path / "part.tif"):
        (region,) = part.contours(shares=0.21).itertuples()
        assert region.area == pytest.approx(2 * np.pi * np.log(2), rel=0.01)
        assert part.contours(region.level)["share"][0] == pytest.approx(0.21, rel=0.01)
        with pytest.warns(gd.GeodenseWarning, match="holds 42"):
            assert part.contours(shares=0.95)["share"][0] == pytest.approx(0.42, rel=1e-3)


@pytest.mark.parametrize("lon", [0, 180])
def test_exploded_contours_have_share_and_area_per_polygon(lon):
    raster = gd.kde([[lon, 0], [lon - 0.1, 0]], "1 km", weights=[3, 1], crs=4326)
    level = 0.5 / (2 * np.pi)
    polygons = raster.contours(level, explode=True).sort_values("share")
    assert_allclose(polygons["share"], [0.5 / 4, 2.5 / 4], rtol=0.01)
    assert_allclose(polygons["area_km2"], 2 * np.pi * np.log([2, 6]), rtol=0.01)


def test_contours_extend_to_edge_of_valid_pixels():
    values = np.ones((600, 600))
    values[:100], values[250:260, 250:300] = np.nan, np.nan
    (region,) = create_raster(values, 0, 600, 1).contours(0.5, explode=True).itertuples()
    assert region.geometry.equals(shapely.box(0, 0, 600, 500) - shapely.box(250, 340, 300, 350))
    assert region.share == 1


def test_arithmetic_sets_values_unit_and_kind():
    left, right = (create_raster(np.array([row]), 0, 1, 1) for row in ([4.0, 1, 2], [2.0, 3, 0]))
    for result, values, kind in [
        (left - right, [2, -2, 2], ValueKind.DIFFERENCE),
        (left / right, [2, 1 / 3, np.nan], ValueKind.RATIO),
        (sum([left, right]) / 2, [3, 2, 1], ValueKind.DENSITY),
        (np.float64(2) * left, [8, 2, 4], ValueKind.DENSITY),
        (1 - left, [-3, 0, -1], ValueKind.DIFFERENCE),
        (left / right * right, [4, 1, np.nan], ValueKind.DENSITY),
    ]:
        assert_allclose(result.values[0], values)
        assert result.value_kind is kind
        assert result.unit == ("ratio" if kind is ValueKind.RATIO else "x")
    assert (left - right).contours(-1).total_bounds.tolist() == [1.25, 0, 1.75, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0.5, 1, 1), "different grids"), ((0, 1, 1, 3857), "grids"), ((0, 1, 1, None, "kt"), "'kt'")],
)
def test_arithmetic_rejects_other_grid_or_unit(arguments, message):
    with pytest.raises(gd.InputError, match=message):
        create_raster(np.ones((1, 2)), 0, 1, 1) - create_raster(np.ones((1, 2)), *arguments)


@pytest.mark.parametrize("kind", ValueKind)
def test_every_value_kind_has_summary_file_and_plots(tmp_path, kind):
    values = np.array([[np.nan, 0.5], [70, 3]])
    raster = create_raster(values, -80, 26, 1, 4326, value_kind=kind)
    raster.to_file(tmp_path / "raster.tif")
    summary = gd.Raster.from_file(tmp_path / "raster.tif").summary()
    assert json.loads(json.dumps(summary, allow_nan=False))["value_kind"] == kind.name.lower()
    assert (summary["max"], summary["missing"]) == (70, 1)
    assert (summary["total"] is not None) == kind.has_mass
    assert not raster.contours().empty and raster.plot().images and raster.explore()
    plt.close("all")


def test_file_without_new_tags_loads(tmp_path):
    profile = {"width": 2, "height": 1, "count": 1, "dtype": "float64"}
    transform = rasterio.Affine(1, 0, 5, 0, -1, 5)
    with rasterio.open(tmp_path / "old.tif", "w", transform=transform, **profile) as file:
        file.write(np.array([[[1.0, 3]]]))
        file.update_tags(per_cell=True, metric="projected", trimmed_weight=2)
    raster = gd.Raster.from_file(tmp_path / "old.tif")
    assert (raster.value_kind, raster.tags) == (ValueKind.COUNT, {"trimmed_weight": "2"})
    assert raster.contours(2)["share"][0] == 0.75


@pytest.mark.parametrize(
    ("kind", "limits", "expected"),
    [
        (ValueKind.DENSITY, (1, 5), [1, 2, 5]),
        (ValueKind.DIFFERENCE, (None, 5), [-5, 0, 5]),
        (ValueKind.DIFFERENCE, (-1, 5), [-1, 0, 5]),
        (ValueKind.RATIO, (None, 4), [0.25, 1, 4]),
        (ValueKind.RATIO, (1, 4), [1, 2, 4]),
    ],
)
@pytest.mark.parametrize("cmap", [None, "viridis"])
def test_limits_set_ends_of_color_scale(kind, limits, expected, cmap):
    raster = create_raster(np.ones((2, 2)), 0, 2, 1, value_kind=kind)
    (image,) = raster.plot(vmin=limits[0], vmax=limits[1], cmap=cmap).images
    assert_allclose(image.norm(np.array(expected, float)), [0, 0.5, 1], atol=1e-12)
    assert (create_raster_ramp([raster], *limits, cmap).colors[0] == "#440154ff") == bool(cmap)
    plt.close("all")


@pytest.mark.parametrize("options", [{"vmin": 2, "vmax": 1}, {"vmax": np.nan}, {"cmap": "none"}])
def test_plot_rejects_invalid_color_scale(options):
    with pytest.raises(gd.InputError, match=next(iter(options))):
        create_raster(np.ones((2, 2)), 0, 2, 1).plot(**options)


def test_to_xarray_has_pixel_centers_and_writes_netcdf(tmp_path):
    xarray = pytest.importorskip("xarray")
    raster = gd.counts([[13.4, 52.5], [13.4, 52.5], [13.5, 52.6]], "1 km", crs=4326)
    array = raster.to_xarray()
    assert array.sel(x=13.4, y=52.5, method="nearest") == 2
    assert (array.x.attrs["units"], array.attrs["units"]) == ("degrees_east", "points per cell")
    array.to_netcdf(tmp_path / "counts.nc", engine="scipy")
    assert_array_equal(xarray.load_dataset(tmp_path / "counts.nc")["count"], raster.values)


@pytest.mark.parametrize("groups", [(2023, 2024), ("fox", "$owl$"), (False, True)])
def test_stack_round_trip_contours_and_plots(tmp_path, groups):
    first = gd.kde([[0, 0], [9, 0]], 1, weights=[1, 1])
    second = gd.kde([[4, 0]], 0.5, like=first, weights=[7])
    stack = gd.RasterStack(dict(zip(groups, (first, second), strict=True)), by="animal")
    stack.to_file(tmp_path / "stack.tif")
    loaded = gd.RasterStack.from_file(tmp_path / "stack.tif")
    assert (tuple(loaded), loaded.by, loaded.bandwidth) == (groups, "animal", None)
    assert [(raster.bandwidth, raster.total_mass) for raster in loaded.values()] == [
        (raster.bandwidth, raster.total_mass) for raster in stack.values()
    ]
    assert_array_equal(loaded[groups[1]].values, second.values)
    ranges = loaded.contours(shares=0.95)
    assert tuple(ranges["animal"]) == groups
    assert_allclose(ranges["area"], -2 * np.pi * np.log(0.05) * np.array([2, 0.25]), rtol=0.01)
    assert [group["total"] for group in loaded.summary()["groups"]] == pytest.approx([2, 7], 1e-3)
    first_image, second_image = (ax.images[0] for ax in loaded.plot().axes[:2])
    assert first_image.norm.vmax == second_image.norm.vmax > first.values.max()
    assert loaded.explore().get_root().render()
    plt.close("all")


def test_stack_rejects_unequal_rasters():
    raster = gd.kde([[0, 0]], 1)
    for rasters in (
        {},
        {1: raster, 2: gd.kde([[9, 9]], 1)},
        {1: raster, 2: replace(raster, unit="")},
    ):
        with pytest.raises(gd.InputError, match="rasters"):
            gd.RasterStack(rasters)


@pytest.mark.parametrize(
    "groups",
    [
        pd.date_range("2024-03-30", periods=2),
        pd.date_range("2024-03-30", periods=2, freq="2D", tz="Europe/Berlin"),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.period_range("2024-01-01", periods=2, freq="W"),
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        ["2024-01-01", "7"],
    ],
)
def test_stack_restores_date_groups_from_file(tmp_path, groups):
    stack = gd.kde([[0, 0], [5, 5]], 1, by=pd.Series(groups), resolution=1)
    stack.to_file(tmp_path / "stack.tif")
    restored = gd.RasterStack.from_file(tmp_path / "stack.tif")
    assert list(restored) == list(groups)
    assert_array_equal(restored[groups[1]].values, stack[groups[1]].values)


def test_sample_is_defined_up_to_edge_of_window():
    window = shapely.Point(0, 0).buffer(10)
    xy = np.random.default_rng(0).uniform(-7, 7, (500, 2))
    raster = gd.kde(xy, 4, within=window, resolution=0.2)
    targets = shapely.get_coordinates(window) * 0.999
    assert_allclose(raster.sample(targets), gd.density_at(xy, targets, 4, within=window), rtol=0.05)
    assert np.isnan(raster.sample(targets * 1.04)).all()
