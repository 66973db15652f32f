"""Reference centers, hulls and Gaussians for one group, using PROJ's geodesics on the sphere."""

import geopandas
import numpy as np
import shapely
from pyproj import Geod

from tests.brute_force import RADIUS

SPHERE_GEOD = Geod(a=RADIUS, b=RADIUS)
#: A mid-latitude point, both sides of the antimeridian, both poles, and a point near a pole.
TEST_LOCATIONS = [(-74, 40.7), (180, 0), (-179.999, -65), (0, 90), (0, -90), (120, 89.99)]


def create_point_layer(lon_lat, crs=4326, **columns):
    return geopandas.GeoDataFrame(columns, geometry=shapely.points(lon_lat), crs=4326).to_crs(crs)


def to_unit_vectors(lon_lat):
    lon, lat = np.radians(lon_lat).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def compute_center(lon_lat, weights=None):
    x, y, z = np.average(to_unit_vectors(lon_lat), axis=0, weights=weights)
    return np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])


def to_tangent_plane(origin, lon_lat):
    """Return meters east and north in the azimuthal equidistant projection about `origin`."""
    bearing, _, length = SPHERE_GEOD.inv(*np.broadcast_to(origin, lon_lat.shape).T, *lon_lat.T)
    return length[:, None] * np.column_stack([f(np.radians(bearing)) for f in (np.sin, np.cos)])


def from_tangent_plane(origin, east_north):
    """Invert `to_tangent_plane`."""
    bearing, length = np.degrees(np.arctan2(*east_north.T)), np.hypot(*east_north.T)
    start = np.broadcast_to(np.array(origin, float), east_north.shape)
    return np.column_stack(SPHERE_GEOD.fwd(*start.T, bearing, length)[:2])


def compute_hull_area(lon_lat, origin):
    """Return the area in km² of the convex hull of points in the hemisphere about `origin`."""
    planar = to_tangent_plane(origin, lon_lat)
    angle = np.hypot(*planar.T)[:, None] / RADIUS
    gnomonic = np.column_stack([planar * np.tan(angle) / angle, np.arange(len(planar))])
    ring = shapely.get_coordinates(shapely.MultiPoint(gnomonic).convex_hull, include_z=True)
    return abs(SPHERE_GEOD.polygon_area_perimeter(*lon_lat[ring[:, 2].astype(int)].T)[0]) / 1e6


def compute_polygon_areas(layer):
    """Return the areas in km² of the polygons of `layer`, whose edges are straight in its CRS."""
    max_lengths = shapely.length(layer.geometry.to_numpy()) / 2000
    densified = layer.geometry.segmentize(max_lengths).to_crs(4326).orient_polygons().to_numpy()
    if layer.crs.is_geographic:
        planar = shapely.transform(
            densified, lambda x, y: (np.radians(x), np.sin(np.radians(y))), interleaved=False
        )
        return shapely.area(planar) * RADIUS**2 / 1e6
    return (
        np.array([abs(SPHERE_GEOD.geometry_area_perimeter(polygon)[0]) for polygon in densified])
        / 1e6
    )


def compute_covariance(east_north, weights=None):
    return np.average(east_north[:, :, None] * east_north[:, None], axis=0, weights=weights)


def compute_normal_density(east_north, covariance):
    """Return the density of a zero-mean bivariate normal distribution."""
    squared_mahalanobis = (east_north @ np.linalg.inv(covariance) * east_north).sum(axis=1)
    return np.exp(-squared_mahalanobis / 2) / (2 * np.pi * np.sqrt(np.linalg.det(covariance)))


def get_pixel_centers(grid):
    return np.stack(np.meshgrid(grid.x_centers, grid.y_centers), axis=-1).reshape(-1, 2)
