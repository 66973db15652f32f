"""DBSCAN on footprints against PostGIS, and on a sparse matrix against scikit-learn.

PostGIS is reached with `psql`, through the usual `PG*` environment variables, if `PGHOST` is set.
"""

import os
import re
import subprocess
from functools import partial

import geopandas
import numpy as np
import shapely
from sklearn.cluster import DBSCAN
from sklearn.neighbors import radius_neighbors_graph

import geodense as gd
from benchmarks.harness import (
    format_milliseconds,
    generate_city,
    generate_uniform,
    measure_interleaved,
    print_header,
    print_row,
    to_lon_lat,
)

UTM_ORIGIN = np.array([5e5, 45e5])


def generate_footprints(count):
    """Return rotated rectangles and L shapes, in meters, on lots of 20 m between streets."""
    rng, side = np.random.default_rng(count), int(np.sqrt(count / 0.8)) + 1
    lots = np.column_stack(np.divmod(rng.choice(side * side, count, replace=False), side))
    centers = 20.0 * lots + 18 * (lots // [6, 2]) + rng.normal(0, 1, (count, 2))
    l_shape = np.array([[-1, -1], [1, -1], [1, 0], [0, 0], [0, 1], [-1, 1]])
    footprints = np.empty(count, object)
    for outline, rows in (
        (l_shape, slice(0, None, 3)),
        (l_shape[[0, 1, 2, 5]] + [[0, 0], [0, 0], [0, 1], [0, 0]], np.arange(count) % 3 > 0),
    ):
        offsets = outline * rng.uniform(4, 8, (len(centers[rows]), 1, 2))
        rotated = (offsets @ [1, 1j]) * np.exp(1j * rng.normal(0, 0.1, (len(offsets), 1)))
        footprints[rows] = shapely.polygons(
            centers[rows, None] + np.stack([rotated.real, rotated.imag], -1)
        )
    return footprints


def run_sql(sql, standard_input=None):
    command = ["psql", "-qAt", "-v", "ON_ERROR_STOP=1", "-c", r"\timing", "-c", sql]
    return subprocess.run(
        command, input=standard_input, capture_output=True, text=True, check=True
    ).stdout


def load_into_postgis(footprints):
    run_sql("CREATE EXTENSION IF NOT EXISTS postgis; DROP TABLE IF EXISTS geodense_benchmark")
    run_sql("CREATE UNLOGGED TABLE geodense_benchmark (shape geometry)")
    run_sql("COPY geodense_benchmark FROM STDIN", "\n".join(shapely.to_wkb(footprints, hex=True)))


def time_postgis(eps, min_samples):
    """Return the query's seconds and its number of clusters."""
    output = run_sql(
        f"SELECT max(label) + 1 FROM (SELECT ST_ClusterDBSCAN(shape, {eps}, {min_samples}) OVER () "
        "AS label FROM geodense_benchmark) AS labels"
    )
    return float(re.search(r"Time: ([\d.]+)", output)[1]) / 1000, int(
        re.search(r"^\d+$", output, re.M)[0]
    )


def compare_with_postgis(sizes):
    columns = "eps, m", "min_samples", "clusters", "ms", "on lon/lat, ms", "PostGIS, ms", "ratio"
    print_header("DBSCAN on footprints", "footprints", *columns)
    for count in sizes:
        footprints = generate_footprints(count)
        projected = geopandas.GeoSeries(
            shapely.transform(footprints, lambda xy: xy + UTM_ORIGIN), crs=32618
        )
        geographic = geopandas.GeoSeries(shapely.transform(footprints, to_lon_lat), crs=4326)
        load_into_postgis(projected.to_numpy())
        for eps, min_samples in (10, 1), (15, 4):
            calls = [
                partial(gd.dbscan, layer, f"{eps} m", min_samples)
                for layer in (projected, geographic)
            ]
            cluster_count = calls[0]().n_clusters
            times = measure_interleaved(*calls)
            peer_time, peer_cluster_count = time_postgis(eps, min_samples)
            assert cluster_count == peer_cluster_count, (cluster_count, peer_cluster_count)
            cells = map(format_milliseconds, [*times, peer_time])
            print_row(
                f"{count:,}",
                eps,
                min_samples,
                f"{cluster_count:,}",
                *cells,
                f"{peer_time / times[0]:.1f}×",
            )
    run_sql("DROP TABLE geodense_benchmark")


def compare_sparse(sizes):
    print_header(
        "DBSCAN on a sparse matrix", "points", "layout", "pairs", "ms", "scikit-learn, ms", "ratio"
    )
    for count in sizes:
        for name, xy, neighbor_count in (
            ("uniform", generate_uniform(count), 8),
            ("city", generate_city(count), 0.2),
        ):
            eps = 40_000 * np.sqrt(neighbor_count / (np.pi * count))
            matrix = radius_neighbors_graph(xy, 1.2 * eps, mode="distance")
            our_call = partial(gd.dbscan, matrix, eps, 5, metric="precomputed")
            our_call()
            times = measure_interleaved(
                our_call, partial(DBSCAN(eps, metric="precomputed").fit, matrix)
            )
            print_row(
                f"{count:,}",
                name,
                f"{matrix.nnz:,}",
                *map(format_milliseconds, times),
                f"{times[1] / times[0]:.0f}×",
            )


def main(quick):
    sizes = [10**5] if quick else [10**5, 10**6]
    if "PGHOST" in os.environ:
        compare_with_postgis(sizes)
    else:
        print("\nPostGIS is skipped: set PGHOST to a server that has it.")
    compare_sparse(sizes)
