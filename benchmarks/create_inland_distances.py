"""Create geodense/data/inland_distances.npz: `python -m benchmarks.create_inland_distances`."""

import numpy as np
import shapely
from rasterio.features import rasterize
from rasterio.transform import from_origin
from scipy.spatial import KDTree

from geodense.hurricane.basins import EARTH_SPHERE
from geodense.inputs.land import read_land

PIXEL_DEGREES = 0.2
MAX_KILOMETERS = 1000
KILOMETERS_PER_UNIT = 4


def compute_inland_distances():
    """Return the distance from each pixel center on land to the coast, with north first."""
    land = read_land().geometry
    shape = round(180 / PIXEL_DEGREES), round(360 / PIXEL_DEGREES)
    transform = from_origin(-180, 90, PIXEL_DEGREES, PIXEL_DEGREES)
    rows, columns = np.nonzero(rasterize(land, shape, transform=transform, dtype=np.uint8))
    centers = (np.column_stack([columns, -rows]) + np.array([0.5, -0.5])) * PIXEL_DEGREES
    coast = shapely.get_coordinates(shapely.segmentize(land.to_numpy(), 0.05))
    coast = coast[(np.abs(coast) < [179.99, 89.9]).all(axis=1)]
    squared_chords = np.square(
        KDTree(EARTH_SPHERE.to_cartesian(coast).T, compact_nodes=False).query(
            EARTH_SPHERE.to_cartesian(centers + np.array([-180, 90])).T,
            distance_upper_bound=0.2,
            eps=0.01,
        )[0]
    )
    kilometers = EARTH_SPHERE.from_reduced_distance(np.minimum(squared_chords, 1)) / 1000
    distances = np.zeros(shape, np.uint8)
    distances[rows, columns] = np.rint(np.minimum(kilometers, MAX_KILOMETERS) / KILOMETERS_PER_UNIT)
    return distances


if __name__ == "__main__":
    np.savez_compressed("geodense/data/inland_distances.npz", distances=compute_inland_distances())
