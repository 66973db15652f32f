"""Synthetic Parquet datasets, and assertions that compare Dask results with in-memory ones."""

import geopandas
import numpy as np
import pandas as pd
from pyproj import Proj

import geodense as gd


def create_frame(xy, crs=4326, **columns):
    frame = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(*xy.T), crs=crs)
    return frame.assign(**columns)[[*columns, "geometry"]]


def write_dataset(frame, directory, file_count=4, **options):
    """Write `frame` as `file_count` files of unequal length, and return `directory`."""
    directory.mkdir(parents=True)
    offsets = (np.linspace(0, 1, file_count + 1) ** 2 * len(frame)).astype(int)
    for i in range(file_count):
        path = directory / f"part-{i:02}.parquet"
        frame.iloc[offsets[i] : offsets[i + 1]].to_parquet(path, **options)
    return directory


def read_dataset(directory):
    return pd.concat(map(geopandas.read_parquet, sorted(directory.rglob("*.parquet"))))


def generate_blobs(point_count, seed=0, blob_count=12):
    """Return x, y within about ±50: Gaussian blobs of unequal σ, and one third uniform noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(blob_count, size=point_count)
    centers, sigmas = rng.uniform(-40, 40, (blob_count, 2)), rng.uniform(0.5, 5, (blob_count, 1))
    xy = centers[labels] + rng.normal(size=(point_count, 2)) * sigmas[labels]
    is_noise = rng.random((point_count, 1)) < 1 / 3
    return np.where(is_noise, rng.uniform(-50, 50, (point_count, 2)), xy)


def offset_lon_lat(lon, lat, offsets_km):
    """Return the longitudes and latitudes at `offsets_km` east and north of `lon`, `lat`."""
    projection = Proj(proj="aeqd", lon_0=lon, lat_0=lat)
    return np.column_stack(projection(*(offsets_km * 1000).T, inverse=True))


def assert_matches_in_memory(client, frame, directory, eps, min_samples, *, tile_points, **options):
    """Compare the labels, counts and cluster table on Dask and in memory; return Dask's result."""
    output, table_path = directory / "out", directory / "clusters.parquet"
    result = gd.distributed.dbscan(
        write_dataset(frame, directory / "in"),
        eps,
        min_samples,
        output=output,
        clusters=table_path,
        client=client,
        tile_points=tile_points,
        **options,
    )
    expected = gd.dbscan(frame, eps, min_samples, **options)
    actual = read_dataset(output)
    np.testing.assert_array_equal(actual["cluster"], expected.labels)
    assert list(actual["kind"]) == list(expected.points()["kind"])
    assert result.summary() == expected.summary()
    pd.testing.assert_frame_equal(result.table(), expected.table())
    assert_cluster_table_matches(geopandas.read_parquet(table_path), expected)
    return result


def assert_cluster_table_matches(actual, clustering):
    expected = clustering.clusters()
    assert list(actual) == list(expected) and actual.crs == expected.crs
    columns = [name for name in expected if name not in ("geometry", "rep_row")]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], rtol=1e-6, atol=1e-9)
    actual_hulls = actual.geometry.set_crs(None, allow_override=True)
    expected_hulls = expected.geometry.set_crs(None, allow_override=True)
    area_errors = actual_hulls.symmetric_difference(expected_hulls).area
    assert (area_errors <= 1e-3 * expected_hulls.area).all()

    # `rep_row` may differ between members whose distances to the center are equal up to rounding.
    points, metric = clustering.point_set, clustering.point_set.metric
    centers = metric.to_working(expected[["centre_x", "centre_y"]].to_numpy())
    actual_distances, expected_distances = (
        metric.compute_paired_distances(
            centers, points.xy[np.searchsorted(points.row_indices, table["rep_row"])]
        )
        for table in (actual, expected)
    )
    np.testing.assert_allclose(actual_distances, expected_distances, rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(clustering.labels[actual["rep_row"]], actual["cluster"])
