import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pytest
import shapely
from pyproj import Transformer

from geodense import InputError
from geodense.inputs.points import resolve_points
from geodense.plot import colors
from geodense.plot.risk import plot_risk
from geodense.plot.static import map_axes, rasters
from geodense.plot.static.clusters import plot_clusters
from geodense.plot.static.rasters import plot_raster
from geodense.raster.value_kind import ValueKind
from tests.plot.helpers import (
    create_clusters,
    create_quadrant_raster,
    create_raster,
    create_return_period_raster,
    create_risk_layer,
    get_texts,
    has_color,
)


def read_pixel(ax, x, y):
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())
    screen_x, screen_y = ax.transData.transform((x, y))
    return image[int(len(image) - screen_y), int(screen_x)]


def measure_screen_distance(ax, start, end):
    ax.figure.canvas.draw()
    return np.hypot(*np.subtract(*ax.transData.transform([start, end])))


def test_plot_clusters_draws_colors_legend_and_units():
    xy, labels, metric = create_clusters([(10, 60), (10.2, 60), (10.1, 60.1)], 1e-4)
    ax = plot_clusters(xy, np.where(labels == 2, -1, labels), metric, moving=xy[:7] + 0.05)
    assert has_color(read_pixel(ax, 10, 60), colors.CLUSTER_PALETTE[0])
    assert has_color(read_pixel(ax, 10.2, 60), colors.CLUSTER_PALETTE[1])
    assert has_color(read_pixel(ax, 10.1, 60.1), colors.NOISE)
    expected = {"2 clusters", "0: 60 points", "noise: 58", "moving: 7", "10°E", "60°N", "2 km"}
    assert expected <= set(get_texts(ax))
    east = measure_screen_distance(ax, (10, 60), (10.2, 60))
    assert measure_screen_distance(ax, (10, 60), (10, 60.1)) == pytest.approx(east, rel=0.01)


def test_scale_bar_converts_feet():
    ax = plot_clusters(*create_clusters([(980_000, 200_000), (995_000, 210_000)], 10, crs=2263))
    (scale_bar,) = ax.artists
    assert scale_bar.txt_label.get_text() == "1 km"
    assert scale_bar.size_bar.get_children()[0].get_width() == pytest.approx(3280.83, rel=1e-5)
    assert "US survey foot" in ax.get_xlabel()


@pytest.mark.parametrize("east", [-179.9, 180.1])
def test_plot_clusters_is_continuous_across_antimeridian(east):
    ax = plot_clusters(*create_clusters([(179.9, 0), (east, 0.1)], 1e-4))
    assert np.ptp(ax.get_xlim()) < 0.3
    assert has_color(read_pixel(ax, 180.1, 0.1), colors.CLUSTER_PALETTE[1])
    assert {"179.9°E", "180°", "179.9°W"} <= set(get_texts(ax))


@pytest.mark.parametrize("pole", [1, -1])
def test_plot_clusters_uses_polar_projection_near_pole(pole):
    ax = plot_clusters(*create_clusters([(lon, pole * 89.99) for lon in (0, 90, 180, -90)], 1e-5))
    assert has_color(read_pixel(ax, 0, -pole * 0.01), colors.CLUSTER_PALETTE[0])
    assert has_color(read_pixel(ax, 0.01, 0), colors.CLUSTER_PALETTE[1])
    assert "500 m" in get_texts(ax)


def test_plot_clusters_excludes_and_counts_outliers():
    xy, labels, metric = create_clusters([(5, 50)], 0.1, size=5000)
    xy[:2], labels[:2] = [(0, 0), (60, 10)], -1
    ax = plot_clusters(xy, labels, metric)
    assert np.ptp(ax.get_xlim()) < 0.3
    assert "Outside the frame: 2 of 5,000 points" in get_texts(ax)


def test_plot_clusters_includes_distant_cluster():
    xy, labels, metric = create_clusters([(5, 50)], 0.1, size=5000)
    xy[:5], labels[:5] = (9, 50), 1
    assert has_color(
        read_pixel(plot_clusters(xy, labels, metric), 9, 50), colors.CLUSTER_PALETTE[1]
    )


@pytest.mark.parametrize("count", [0, 1, 60])
@pytest.mark.parametrize(
    ("center", "crs"), [((5, 50), 4326), ((0, 90), 4326), ((1e18, 0), None), ((5e5, 4e6), 32618)]
)
def test_plot_clusters_handles_empty_single_and_duplicate_points(center, crs, count):
    xy, labels, metric = create_clusters([center], 0, crs)
    figure_texts = get_texts(plot_clusters(xy[:count], labels[:count], metric))
    assert ("1 cluster" if count else "0 clusters") in figure_texts


def test_plot_clusters_truncates_legend():
    xy, _, metric = create_clusters([(5, 50)], 0.1, size=60_000)
    ax = plot_clusters(xy, np.arange(len(xy)) // 2, metric)
    assert len(ax.get_legend().get_texts()) < 12 and len(ax.get_children()) < 50
    assert "30,000 clusters" in get_texts(ax)


def test_plot_raster_disables_mathtext():
    text = r"$\nonsense$ and $5"
    ax = plot_raster(create_raster(np.ones((2, 2)), 0, 2, 1, unit=text), title=text)
    assert get_texts(ax).count(text) == 2


def test_second_layer_shares_projection_and_legend():
    _, ax = plt.subplots()
    assert plot_raster(create_quadrant_raster(179, 1, 0.1), ax=ax) is ax
    plot_clusters(*create_clusters([(-179.5, -0.5)], 1e-4), ax=ax)
    assert ax.get_xlim() == pytest.approx((179, 181))
    assert has_color(read_pixel(ax, 180.5, -0.5), colors.CLUSTER_PALETTE[0])
    assert {"Return period (years)", "under 5", "\n1 cluster"} <= set(get_texts(ax))


@pytest.mark.parametrize(
    ("crs", "west", "display_west", "step"),
    [(4326, 179, 179, 0.1), (4326, 280, -80, 1), (32618, 5e5, 5e5, 100), (None, 0, 0, 1e-9)],
)
def test_plot_raster_draws_return_periods_north_up(crs, west, display_west, step):
    ax = plot_raster(create_quadrant_raster(west, 20 * step, step, crs))
    expected = {
        (5, 15): colors.RISK_FILLS[0],
        (15, 15): colors.RISK_FILLS[3],
        (5, 5): colors.RISK_FILLS[-2],
        (15, 5): colors.NO_DATA_FILL,
    }
    for (x, y), color in expected.items():
        assert has_color(read_pixel(ax, display_west + x * step, y * step), color)


def test_plot_raster_zooms_to_mass_and_clips_ramp():
    y, x = np.mgrid[:1000, :1000]
    values = 100 * np.exp(-((x - 300) ** 2 + (y - 300) ** 2) / 800)
    values[320, 340], values[990, 990] = 20_000, 1
    ax = plot_raster(create_raster(values, 0, 1000, 1, unit="points per unit²"))
    assert 200 < ax.get_xlim()[0] < ax.get_xlim()[1] < 400
    assert read_pixel(ax, 300, 700)[:3].max() < 130
    assert ax.images[0].colorbar.extend == "max"
    assert "points per unit²" in get_texts(ax)


@pytest.mark.parametrize("value", [0, np.nan, 1e-300, -2])
def test_plot_raster_handles_constant_values(value):
    ax = plot_raster(create_raster(np.full((3, 4), value), 0, 3, 1))
    assert has_color(read_pixel(ax, 2, 1), colors.NO_DATA_FILL) == np.isnan(value)


def test_plot_raster_warps_to_polar_projection():
    values = np.tile(np.repeat([3.0, 30.0], 180), (5, 1))
    ax = plot_raster(create_return_period_raster(values, -180, 90, 1))
    assert has_color(read_pixel(ax, -2.4, 0.6), colors.RISK_FILLS[0])
    assert has_color(read_pixel(ax, 2.4, 0.6), colors.RISK_FILLS[3])
    assert has_color(read_pixel(ax, 4, 4), "#ffffff")


def test_plot_risk_distinguishes_uncovered_from_low_risk():
    ax = plot_risk(create_risk_layer().to_crs(3857))
    assert has_color(read_pixel(ax, -80, 25), colors.RISK_PALETTE[0])
    assert has_color(read_pixel(ax, -70, 30), colors.RISK_PALETTE[-1])
    (crosses,) = [line for line in ax.lines if line.get_marker() == "x"]
    assert crosses.get_xydata() == pytest.approx(np.array([[-60, 35]]))
    assert "not covered" in get_texts(ax)


def test_plot_risk_draws_raster_and_land():
    land = geopandas.GeoSeries([shapely.box(-66, 25, -62, 28)], crs=4326).to_crs(3857)
    raster = create_quadrant_raster(-80, 35, 0.25)
    ax = plot_risk(create_risk_layer(), raster=raster, land=land)
    assert has_color(read_pixel(ax, -79, 34), colors.RISK_FILLS[0])
    assert has_color(read_pixel(ax, -64, 27), map_axes.LAND_COLOR)


def test_land_from_file_continues_across_antimeridian(data):
    ax = plot_clusters(
        *create_clusters([(170, 60), (-150, 70)], 0.01), land=data / "ne_50m_land.zip"
    )
    assert has_color(read_pixel(ax, 205, 66), map_axes.LAND_COLOR)
    assert has_color(read_pixel(ax, 185, 61), "#ffffff")


@pytest.mark.parametrize(
    ("crs", "sea_xy", "land_xy"),
    [
        (32618, (-72, 39), (-75, 41)),
        (3832, (-178, 55), (175, 67)),
        (3413, (0, 88), (-40, 75)),
        ("+proj=ortho +lat_0=40 +lon_0=-74", (-72, 39), (-75, 41)),
    ],
)
def test_land_uses_projection_of_points(data, crs, sea_xy, land_xy):
    sea_xy, land_xy = np.array(
        [Transformer.from_crs(4326, crs, True).transform(*point) for point in (sea_xy, land_xy)]
    )
    points = resolve_points(
        [2 * sea_xy - land_xy, 2 * land_xy - sea_xy], crs=crs, metric="projected"
    )
    ax = plot_clusters(points.xy, np.arange(2), points.metric, land=data / "ne_50m_land.zip")
    assert has_color(read_pixel(ax, *land_xy), map_axes.LAND_COLOR)
    assert has_color(read_pixel(ax, *sea_xy), "#ffffff")


def test_plot_clusters_extent_includes_moving_fixes():
    xy, labels, metric = create_clusters([(179.9, 10), (-179.9, 10.2)], 1e-5)
    ax = plot_clusters(xy[:0], labels[:0], metric, moving=xy)
    assert np.ptp(ax.get_xlim()) < 0.3
    assert has_color(read_pixel(ax, 180.1, 10.2), colors.MOVING)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_plot_clusters_applies_bounds_and_counts_outside_points(crs):
    project_point = Transformer.from_crs(4326, crs, always_xy=True).transform
    clusters = create_clusters([project_point(5, 50), project_point(9, 50)], 1e-6, crs)
    ax = plot_clusters(*clusters, bounds=(*project_point(8.9, 49.9), *project_point(9.1, 50.1)))
    assert map_axes.get_extent(ax) == pytest.approx((8.9, 49.9, 9.1, 50.1))
    assert has_color(read_pixel(ax, 9, 50), colors.CLUSTER_PALETTE[1])
    assert "Outside the frame: 60 of 119 points, and 1 cluster" in get_texts(ax)


def test_plot_clusters_accepts_empty_bounds_across_antimeridian():
    xy, _, metric = create_clusters([(5, 50)], 0.1)
    ax = plot_clusters(xy, np.arange(60), metric, bounds=(170, -5, -170, 5))
    assert ax.get_xlim() == pytest.approx((170, 190))
    assert "Outside the frame: 60 of 60 points, and 60 clusters" in get_texts(ax)


@pytest.mark.parametrize(
    ("crs", "center"), [(3857, (2e6, 8e6)), (4326, (280, 40)), (4326, (0, 89))]
)
def test_plot_clusters_matches_coordinates_of_geopandas_axes(crs, center):
    ax = geopandas.GeoSeries([shapely.Point(center).buffer(0.5)], crs=crs).plot(color="white")
    plot_clusters(*create_clusters([center], 0, crs), ax=ax)
    assert has_color(read_pixel(ax, *center), colors.CLUSTER_PALETTE[0])


def test_cleared_axes_get_new_projection():
    ax = plot_clusters(*create_clusters([(5, 50)], 0.1))
    ax.clear()
    plot_clusters(*create_clusters([(100, -20)], 0), ax=ax, legend=False)
    assert (
        has_color(read_pixel(ax, 100, -20), colors.CLUSTER_PALETTE[0]) and ax.get_legend() is None
    )


def test_scale_bar_shows_ground_distance_only_at_uniform_scale():
    raster_at_60_north = create_raster(np.ones((20, 20)), 0, 8_400_738, 100, crs=3857)
    (scale_bar,) = plot_raster(raster_at_60_north).artists
    assert scale_bar.txt_label.get_text() == "200 m"
    assert scale_bar.size_bar.get_children()[0].get_width() == pytest.approx(400, rel=0.005)
    assert not plot_clusters(*create_clusters([(0, 0), (50, 60)], 0.1)).artists


def test_plot_raster_wraps_longitudes_from_0_to_360():
    values = np.tile(np.repeat([3.0, 30.0], 180), (120, 1))
    ax = plot_raster(create_return_period_raster(values, 0, 60, 1))
    assert ax.get_xlim() == (-180, 180)
    assert has_color(read_pixel(ax, 90, 0), colors.RISK_FILLS[0])
    assert has_color(read_pixel(ax, -90, 0), colors.RISK_FILLS[3])


@pytest.mark.parametrize(
    ("value_kind", "background", "extreme"),
    [(ValueKind.RETURN_PERIOD, np.inf, 3), (ValueKind.DENSITY, 0, 1), (ValueKind.DENSITY, 0, -1)],
)
def test_plot_raster_downsampling_keeps_extreme_pixel(monkeypatch, value_kind, background, extreme):
    monkeypatch.setattr(rasters, "_MAX_PIXELS", 400)
    values = np.full((1000, 1000), background, float)
    values[303, 711] = extreme
    raster = create_raster(values, 0, 1000, 1, value_kind=value_kind)
    ax = plot_raster(raster, bounds=(600, 600, 800, 800))
    assert ax.images[0].get_array().size < 500
    assert read_pixel(ax, 711.5, 696.5)[:3].max() < 150 < read_pixel(ax, 730, 696.5)[:3].min()


def test_plot_risk_zooms_to_locations_at_risk():
    lon = np.linspace(-170, 170, 341)
    points = geopandas.points_from_xy(lon, np.full(341, 20))
    years = np.where(lon < 0, 4.0, np.nan)
    gazetteer = geopandas.GeoDataFrame({"storms": 1, "smooth_yr": years}, geometry=points, crs=4326)
    assert plot_risk(gazetteer).get_xlim() == pytest.approx((-170, 0), abs=15)
    raster = create_quadrant_raster(-90, 30, 1)
    assert plot_risk(gazetteer, raster=raster).get_xlim() == pytest.approx((-90, -70), abs=3)


def test_plot_risk_labels_do_not_overlap():
    coincident = create_risk_layer(NAME=["Miami", None, "$x^$"]).iloc[[0, 0, 0, 0, 1, 2]]
    ax = plot_risk(coincident)
    assert get_texts(ax).count("Miami") == 4 and "$x^$" in get_texts(ax) and len(ax.texts) == 5
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert "b" in get_texts(plot_risk(create_risk_layer(city=["a", "b", "c"]), names="city"))


def test_plot_risk_rejects_invalid_arguments():
    with pytest.raises(InputError, match="west, south, east, north"):
        plot_risk(create_risk_layer(), bounds=(0, 10, 5, 5))
    with pytest.raises(InputError, match="first layer"):
        plot_risk(create_risk_layer(), bounds=(0, 0, 5, 5), ax=plot_risk(create_risk_layer()))
    with pytest.raises(InputError, match="no polygons"):
        plot_risk(create_risk_layer(), land=create_risk_layer())
    with pytest.raises(InputError, match="names='city'"):
        plot_risk(create_risk_layer(), names="city")
    with pytest.raises(InputError, match="smooth_yr"):
        plot_risk(create_risk_layer(), column="chance")
    with pytest.raises(InputError, match=r"risk\(\)"):
        plot_risk(create_risk_layer().drop(columns="storms"))
    with pytest.raises(InputError, match="set_crs"):
        plot_risk(create_risk_layer(), land=geopandas.GeoSeries([shapely.box(0, 0, 1, 1)]))


def test_plot_risk_pads_extent_of_single_location():
    ax = plot_risk(create_risk_layer().iloc[:1])
    assert np.ptp(ax.get_ylim()) >= 4
