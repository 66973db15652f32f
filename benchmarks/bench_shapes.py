"""Cluster summaries, counts, Gaussian fits and the methods of a raster."""

import warnings

import contourpy
import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

import geodense as gd
from benchmarks.harness import (
    DATA,
    format_milliseconds,
    generate_city,
    generate_uniform,
    measure_min_time,
    print_header,
    print_row,
    to_lon_lat,
)
from geodense.cluster.parameters import HdbscanParameters
from geodense.inputs.points import resolve_points

UTM = 32618


def compare_calls(case, our_call, peer=None, peer_call=None):
    our_call()
    time = measure_min_time(our_call)
    peer_time = measure_min_time(peer_call) if peer_call else None
    print_row(
        case,
        format_milliseconds(time),
        *(
            (peer, format_milliseconds(peer_time), f"{peer_time / time:.1f}×")
            if peer_time
            else ("", "", "")
        ),
    )


def to_both_metrics(xy):
    return {"projected": (xy + np.array([5e5, 45e5]), UTM), "haversine": (to_lon_lat(xy), 4326)}


def generate_stops(count, n_clusters):
    """Return points in meters and their labels, in random order."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, n_clusters, count)
    return generate_uniform(n_clusters)[labels] + rng.normal(0, 20, (count, 2)), labels


def compute_shapely_hulls(xy, labels, hull):
    order = np.argsort(labels)
    return hull(shapely.linestrings(xy[order], indices=labels[order]))


def compare_summaries(count):
    print_header(f"Cluster tables, {count:,} points", "Case", "ms", "Peer", "Peer ms", "Ratio")
    for n_clusters in (100, count * 3 // 100):
        for name, (xy, crs) in to_both_metrics(
            (stops := generate_stops(count, n_clusters))[0]
        ).items():
            compare_summary(f"{n_clusters:,} clusters, {name}", xy, stops[1], crs)


def compare_summary(case, xy, labels, crs):
    result = gd.Clustering(resolve_points(xy, crs=crs), labels, HdbscanParameters(2, 2))
    compare_calls(
        case,
        result.clusters,
        "shapely, hulls alone",
        lambda: compute_shapely_hulls(xy, labels, shapely.convex_hull),
    )
    if crs == 4326:
        compare_calls(f"{case}, concave", lambda: result.clusters(hull="concave"))


def compare_counts(count):
    print_header(f"Counting, {count:,} points", "Case", "ms", "Peer", "Peer ms", "Ratio")
    xy = generate_city(count)
    districts = shapely.get_parts(
        shapely.voronoi_polygons(shapely.multipoints(generate_city(5000, 1)))
    )
    compare_count_in("5,000 districts", xy, geopandas.GeoDataFrame(geometry=districts))
    compare_count_in(
        "the world's land", xy / 20_000 * [170, 80] % [180, 90], gd.read(DATA / "ne_50m_land.zip")
    )


def compare_count_in(case, xy, zones):
    layer = geopandas.GeoDataFrame(geometry=shapely.points(xy), crs=zones.crs)
    compare_calls(
        f"count_in, {case}",
        lambda: gd.count_in(layer, zones, metric="auto" if zones.crs else "projected"),
        "geopandas sjoin",
        lambda: zones[["geometry"]].sjoin(layer.copy(), predicate="contains").index.value_counts(),
    )


def compare_gaussian_fits(count):
    print_header(f"Gaussian fits, {count:,} points", "Case", "ms", "Peer", "Peer ms", "Ratio")
    for n_groups in (100, count * 3 // 100):
        for name, (xy, crs) in to_both_metrics(
            (stops := generate_stops(count, n_groups))[0]
        ).items():
            compare_gaussian_fit(f"{n_groups:,} groups, {name}", xy, stops[1], crs)


def compare_gaussian_fit(case, xy, labels, crs):
    def fit_with_pandas():
        table = pd.DataFrame(xy, columns=["x", "y"]).eval("xx = x * x\nxy = x * y\nyy = y * y")
        return table.groupby(labels).mean()

    fit = gd.fit_gaussians(xy, by=labels, crs=crs)
    compare_calls(
        f"fit, {case}",
        lambda: gd.fit_gaussians(xy, by=labels, crs=crs),
        "pandas, planar",
        fit_with_pandas,
    )
    compare_calls(f"ellipses, {case}", fit.ellipses)
    compare_calls(f"raster, {case}", fit.raster)


def compare_raster_methods(count, side):
    print_header(f"A density of {side:,}² pixels", "Case", "ms", "Peer", "Peer ms", "Ratio")
    lon_lat = to_lon_lat(generate_city(count))
    bounds = to_lon_lat(np.array([[-20_000] * 2, [20_000] * 2])).ravel()
    raster = gd.kde(lon_lat, "100 m", resolution=f"{40_000 / side} m", bounds=bounds, crs=4326)
    values = raster.values

    def trace_with_contourpy():
        ranked = np.sort(values, axis=None)
        cumulative, tracer = np.cumsum(ranked), contourpy.contour_generator(z=values)
        levels = ranked[np.searchsorted(cumulative, cumulative[-1] * np.array([0.5, 0.05]))]
        return [tracer.filled(level, np.inf) for level in levels]

    compare_calls("total", raster.total)
    compare_calls(f"sample, {count:,} points", lambda: raster.sample(lon_lat))
    compare_calls(
        "peaks", raster.peaks, "maximum_filter", lambda: values == ndimage.maximum_filter(values, 3)
    )
    compare_calls("contours", raster.contours, "contourpy, rings alone", trace_with_contourpy)


def main(quick):
    count = 100_000 if quick else 1_000_000
    with warnings.catch_warnings(action="ignore", category=gd.GeodenseWarning):
        compare_summaries(count)
        compare_counts(count)
        compare_gaussian_fits(count)
        compare_raster_methods(count, 1024 if quick else 5760)
