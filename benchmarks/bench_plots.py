"""The time to draw and save figures and web maps, compared with geopandas, folium and imshow."""

import tempfile
import time
from functools import partial
from pathlib import Path

import folium
import matplotlib.pyplot as plt

import geodense as gd
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
    measure_min_time,
    print_header,
    print_row,
    to_lon_lat,
)
from geodense.plot import save

#: A browser cannot display a GeoJSON layer with many more markers.
MAX_GEOJSON_POINTS = 100_000


def main(quick=False):
    plt.switch_backend("Agg")
    point_counts = [1000, 100_000] if quick else [1000, 100_000, 1_000_000]
    clusterings = {count: create_clustering(count) for count in point_counts}
    with tempfile.TemporaryDirectory() as directory:
        png_path, html_path = Path(directory, "map.png"), Path(directory, "map.html")
        draw_and_save(clusterings[1000].plot, png_path)  # Warm-up: loads modules and fonts.
        draw_and_save(clusterings[1000].explore, html_path)
        benchmark_figures(clusterings, png_path)
        benchmark_web_maps(clusterings, html_path)
        benchmark_rasters([500, 2000] if quick else [500, 2000, 8000], png_path, html_path)


def create_clustering(point_count):
    return gd.dbscan(
        to_lon_lat(generate_city(point_count)), f"{60_000 / point_count**0.5} m", 10, crs=4326
    )


def draw_and_save(draw, path):
    save(draw(), path)
    plt.close("all")


def measure_single_run(draw, path):
    start = time.perf_counter()
    draw_and_save(draw, path)
    return time.perf_counter() - start


def format_megabytes(path):
    return f"{path.stat().st_size / 1e6:.1f}"


def create_geojson_map(layer):
    return folium.Map().add_child(folium.GeoJson(layer, marker=folium.CircleMarker(radius=2)))


def benchmark_figures(clusterings, path):
    print_header(
        "Clusters to PNG, ms", "points", "clusters", "plot()", "GeoDataFrame.plot", "ratio"
    )
    for point_count, clustering in clusterings.items():
        seconds = measure_min_time(partial(draw_and_save, clustering.plot, path))
        draw_baseline = partial(clustering.points().plot, "cluster", cmap="tab20", markersize=1)
        baseline_seconds = measure_single_run(draw_baseline, path)
        print_row(
            f"{point_count:,}",
            f"{clustering.n_clusters:,}",
            format_milliseconds(seconds),
            format_milliseconds(baseline_seconds),
            f"{baseline_seconds / seconds:.1f}×",
        )


def benchmark_web_maps(clusterings, path):
    print_header("Clusters to HTML, ms", "points", "explore()", "MB", "folium.GeoJson", "MB")
    for point_count, clustering in clusterings.items():
        seconds = measure_min_time(partial(draw_and_save, clustering.explore, path))
        cells = format_milliseconds(seconds), format_megabytes(path)
        baseline_cells = "", ""
        if point_count <= MAX_GEOJSON_POINTS:
            seconds = measure_single_run(partial(create_geojson_map, clustering.points()), path)
            baseline_cells = format_milliseconds(seconds), format_megabytes(path)
        print_row(f"{point_count:,}", *cells, *baseline_cells)


def benchmark_rasters(sizes, png_path, html_path):
    print_header("A density to PNG and HTML, ms", "pixels", "plot()", "imshow", "explore()", "MB")
    points, bounds = generate_city(100_000), (-20_000, -20_000, 20_000, 20_000)
    for size in sizes:
        raster = gd.kde(points, 200, resolution=40_000 / size, bounds=bounds)
        cases = (
            (raster.plot, png_path),
            (partial(plt.imshow, raster.values), png_path),
            (raster.explore, html_path),
        )
        times = [measure_min_time(partial(draw_and_save, *case)) for case in cases]
        cells = map(format_milliseconds, times)
        print_row(f"{size:,} × {size:,}", *cells, format_megabytes(html_path))
