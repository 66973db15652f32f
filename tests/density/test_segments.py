"""The density of time along tracks, and of length along lines."""

import tracemalloc

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

import geodense as gd
from geodense.density import segment_sampling
from geodense.errors import GeodenseWarning, InputError
from geodense.geometry.metrics import EARTH_RADIUS
from tests.density.oracles import KERNELS, get_pixel_centers, interpolate_arcs, sum_directly

START = pd.Timestamp("2024-05-01")


def to_times(minutes):
    return START + pd.to_timedelta(minutes, "min")


def sample_finely(starts, ends, amounts, is_spherical, count=1500):
    fractions = (np.arange(count) + 0.5) / count
    if is_spherical:
        xy = interpolate_arcs(starts, ends, fractions)
    else:
        xy = starts[:, None] + (ends - starts)[:, None] * fractions[:, None]
    return xy.reshape(-1, 2), np.repeat(amounts / count, count)


def assert_matches_sum(raster, xy, weights, kernel="gaussian"):
    values = raster.values.ravel()
    candidates = np.flatnonzero(values > 0)
    indices = np.append(np.random.default_rng(0).choice(candidates, 300), np.nanargmax(values))
    targets, is_spherical = get_pixel_centers(raster)[indices], raster.crs is not None
    expected = sum_directly(xy, weights, raster.bandwidth, targets, kernel, is_spherical)
    np.testing.assert_allclose(values[indices], expected, rtol=0, atol=1e-3 * expected.max())


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("length", [0.004, 0.019, 0.099, 0.28, 0.89, 1.89, 2.89, 4.89, 6.69, 20])
def test_one_segment_matches_a_fine_sum(kernel, length):
    xy = np.array([[0, 0], [0.6 * length, 0.8 * length]])
    raster = gd.kde(xy, 1, time=to_times([0, 30]), kernel=kernel, resolution=0.05)
    assert_matches_sum(raster, *sample_finely(xy[:1], xy[1:], np.array([0.5]), False), kernel)
    assert raster.total() == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("lon", "lat", "step", "sigma"),
    [(-74, 40.7, 0.004, 150), (180, -17, 0.3, 8000), (20, 70, 25, 60_000), (0, 88, 50, 20_000)],
)
def test_shuffled_tracks_on_the_sphere_match_a_fine_sum(kernel, lon, lat, step, sigma):
    rng = np.random.default_rng(1)
    xy = [lon, lat] + rng.uniform(-1, 1, (8, 2)) * [step, min(step, 1.5)]
    xy[:, 0] = (xy[:, 0] + 180) % 360 - 180
    minutes, tons = rng.uniform(1, 50, 8).cumsum(), rng.uniform(1, 3, 8)
    table = pd.DataFrame(
        {"lon": xy[:, 0], "lat": xy[:, 1], "time": to_times(minutes), "tons": tons}
    ).assign(ship=np.repeat(["a", "b"], 4))
    options = {"time": "time", "track": "ship", "weights": "tons", "kernel": kernel, "crs": 4326}
    raster = gd.kde(table.sample(frac=1, random_state=0), sigma, **options)
    starts = np.array([0, 1, 2, 4, 5, 6])
    amounts = np.diff(minutes)[starts] / 60 * tons[starts]
    assert_matches_sum(raster, *sample_finely(xy[starts], xy[starts + 1], amounts, True), kernel)
    assert raster.total() == pytest.approx(amounts.sum(), rel=1e-2 if lat > 80 else 2e-4)
    assert raster.unit == "weighted hours per km²"


def test_density_and_default_bandwidth_ignore_the_reporting_rate():
    corners = np.array([[0, 0], [900, 0], [900, 500], [900, 500], [0, 800.0]])
    minutes = np.linspace(0, 200, 401)
    xy = np.column_stack([np.interp(minutes, np.arange(0, 201, 50), axis) for axis in corners.T])
    sparse = gd.kde(xy[::100], time=to_times(minutes[::100]))
    dense = gd.kde(xy, time=to_times(minutes), like=sparse)
    assert gd.kde(xy, time=to_times(minutes)).bandwidth == pytest.approx(sparse.bandwidth, rel=1e-2)
    np.testing.assert_allclose(dense.values, sparse.values, atol=2e-3 * sparse.values.max())


@pytest.mark.filterwarnings("ignore:Intervals over")
def test_default_bandwidth_of_a_real_ship_survives_thinning(ships):
    fixes = gd.read(ships).query("vessel == 38").sort_values("time")
    full, thinned = (gd.kde(fixes[::step], time="time").bandwidth for step in (1, 10))
    assert max(full, thinned) / min(full, thinned) < 1.3


def test_gaps_are_left_out_reported_and_tagged():
    xy, times = [[0, 0], [1, 0], [1, 0], [50, 0], [51, 0]], to_times([0, 60, 60, 240, 270])
    with pytest.warns(GeodenseWarning, match="3.0 of 4.5 hours"):
        raster = gd.kde(xy, 1, time=times)
    assert (raster.tags["duration_h"], raster.tags["gap_h"]) == (1.5, 3)
    assert raster.total() == pytest.approx(1.5, rel=1e-4)
    assert raster.sample([[25, 0]])[0] == 0
    assert gd.kde(xy, 1, time=times, max_gap="3 h").total() == pytest.approx(4.5, rel=1e-4)


def test_groups_split_the_intervals_of_one_track():
    xy, times = [[0, 0], [1, 0], [2, 0], [3, 0]], to_times([0, 6, 18, 48])
    stack = gd.kde(xy, 1, time=times, by=["b", "a", "b", "c"])
    assert {name: raster.total() for name, raster in stack.items()} == pytest.approx(
        {"a": 0.2, "b": 0.6}, rel=1e-4
    )


@pytest.mark.parametrize("batch_size", [7, 2**19])
def test_segments_are_cut_at_the_window(monkeypatch, batch_size):
    monkeypatch.setattr(segment_sampling, "_BATCH_SIZE", batch_size)
    window = shapely.box(0, 0, 10, 10) - shapely.box(4, 4, 4.7, 6)
    lines = geopandas.GeoSeries(
        [
            shapely.LineString([[-3, 5], [13, 5.5], [8, 1], [2, 1]]),
            shapely.LineString([[20, 0], [21, 0]]),
        ]
    )
    options = {"within": window, "metric": "projected", "resolution": 0.1}
    with pytest.warns(GeodenseWarning, match="outside `within`"):
        raster, conserved = (gd.kde(lines, 1, edge=e, **options) for e in ("none", "diggle"))
    clipped = shapely.get_parts(lines[0] & window)
    expected = gd.kde(geopandas.GeoSeries(clipped), like=raster, metric="projected").values
    mask = np.isfinite(raster.values)
    np.testing.assert_allclose(raster.values[mask], expected[mask], atol=1e-3 * expected.max())
    inside_length = shapely.length(clipped).sum()
    assert conserved.total() == pytest.approx(inside_length, rel=1e-3)
    assert raster.tags["outside"] == pytest.approx(lines.length.sum() - inside_length, abs=1e-3)


@pytest.mark.parametrize("suffix", [None, "gpkg", "parquet"])
def test_line_layers_give_kilometers_per_square_kilometer(tmp_path, suffix):
    parts = [[[179.9, 0], [-179.9, 0]], [[179.9, 0.1], [179.9, 0.2]]]
    geometries = [None, shapely.MultiLineString(parts), shapely.LineString([[180, 0], [180, 0.3]])]
    source = geopandas.GeoDataFrame({"lanes": [9, 1, 2]}, geometry=geometries, crs=4326)
    if suffix:
        path = tmp_path / f"roads.{suffix}"
        (source.to_parquet if suffix == "parquet" else source.to_file)(path)
        source = path
    degree_km = np.radians(EARTH_RADIUS) / 1000
    raster = gd.kde(source, "2 km")
    assert (raster.unit, raster.tags["lines"], raster.tags["missing"]) == ("km per km²", 2, 1)
    assert raster.total() == pytest.approx(0.6 * degree_km, rel=1e-4)
    starts, ends = np.array([*parts, [[180, 0], [180, 0.3]]]).swapaxes(0, 1)
    lengths = np.array([0.2, 0.1, 0.3]) * degree_km
    assert_matches_sum(raster, *sample_finely(starts, ends, lengths, True))
    assert gd.kde(source, weights="lanes").total() == pytest.approx(0.9 * degree_km, rel=1e-4)


def test_lines_in_feet_are_measured_in_kilometers():
    line = geopandas.GeoSeries([shapely.LineString([[1e6, 2e5], [1.01e6, 2e5]])], crs=2263)
    assert gd.kde(line, "100 m").total() == pytest.approx(3.048, rel=1e-4)


def test_peak_memory_is_below_80_bytes_per_fix():
    count, rng = 1_000_000, np.random.default_rng(0)
    xy, tracks = rng.normal(0, 1, (count, 2)).cumsum(axis=0), np.arange(count) % 2
    times = pd.Series(to_times(np.arange(count)))
    options = {"time": times, "track": tracks, "resolution": 5}
    gd.kde(xy[:9], 5, time=times[:9], track=tracks[:9])
    tracemalloc.start()
    gd.kde(xy, 5, **options)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 80 * count


LINE = shapely.LineString([[0, 0], [1, 1]])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([[0, 0], [1, 1]], {"track": [1, 1]}, "`track` needs `time`"),
        ([[0, 0], [1, 1]], {"time": to_times([0, 90])}, "no time to map"),
        ([[0, 0], [1, 1]], {"time": to_times([0, 1]), "max_gap": 5}, "needs a unit"),
        ([[0, 0], [1, 1]], {"time": to_times([0, 1]), "adaptive": True}, "take one `bandwidth`"),
        ([[0, 0], [1, 1]], {"time": to_times([0, 1]), "crs": 4326}, "identifies each vehicle"),
        ([[0, 0], [1e12, 0]], {"time": to_times([0, 1]), "bounds": [0, 0, 9, 9]}, "quadrature"),
        (geopandas.GeoSeries([LINE, shapely.Point(0, 0)], crs=4326), {}, "Row 1 is a Point"),
        (geopandas.GeoSeries([LINE]), {}, "no CRS"),
        (geopandas.GeoSeries([shapely.LineString([[0, 0], [0, 0]])], crs=4326), {}, "no length"),
        (geopandas.GeoSeries([LINE, shapely.LineString([[0, 0], [0, 95]])], crs=4326), {}, "Row 1"),
    ],
)
def test_invalid_input_is_rejected(source, options, message):
    with pytest.raises(InputError, match=message):
        gd.kde(source, 50, **options)
