"""What a skilled user would write. As a program, it clusters: `geopandas_script.py IN OUT`."""

import sys
from pathlib import Path

import dbscan
import geopandas
import numpy as np
import pandas as pd
lazy import rasterio
lazy from KDEpy import FFTKDE

EPS, MIN_SAMPLES = 30, 20
BANDWIDTH, RESOLUTION = 200, 50
#: Not imported from the harness, which would add geodense to the script's start-up.
METERS_PER_DEGREE = 111_195


def read_with_peer(source):
    if source.suffix == ".parquet":
        return geopandas.read_parquet(source)
    table = pd.read_csv(source, engine="pyarrow")
    points = geopandas.points_from_xy(table.lon, table.lat)
    return geopandas.GeoDataFrame(table, geometry=points, crs=4326)


def to_peer_meters(frame):
    """Convert to meters in the cheapest way, by scaling the degrees."""
    scale = METERS_PER_DEGREE * np.array([np.cos(np.radians(40.7)), 1])
    return frame.get_coordinates().to_numpy() * scale, scale


def cluster_with_peer(source, target):
    frame = read_with_peer(source)
    labels, is_core = dbscan.DBSCAN(to_peer_meters(frame)[0], EPS, MIN_SAMPLES)
    kinds = pd.Categorical.from_codes((labels >= 0) * 1 + is_core, ["noise", "border", "core"])
    frame = frame.assign(cluster=labels, kind=kinds)
    if target.suffix == ".parquet":
        frame.to_parquet(target)
    else:
        frame.to_file(target, layer="points", use_arrow=True)


def estimate_density_with_peer(source, target):
    meters, scale = to_peer_meters(read_with_peer(source))
    low = np.array([axis.min() for axis in meters.T]) - 4 * BANDWIDTH
    high = np.array([axis.max() for axis in meters.T]) + 4 * BANDWIDTH
    width, height = ((high - low) / RESOLUTION).astype(int).tolist()
    _, values = FFTKDE(bw=BANDWIDTH).fit(meters).evaluate((width, height))
    transform = rasterio.transform.from_bounds(*low / scale, *high / scale, width, height)
    with rasterio.open(
        target, "w", "COG", width, height, 1, "EPSG:4326", transform, "float32"
    ) as file:
        file.write(values.reshape(width, height).T[::-1], 1)


if __name__ == "__main__":
    cluster_with_peer(*map(Path, sys.argv[1:]))
