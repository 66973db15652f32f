import geopandas
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose

from geodense.geometry import shapes
from geodense.geometry.antimeridian import split_at_antimeridian
from geodense.inputs.points import resolve_points
from tests import brute_force
from tests.brute_force.shapes import SPHERE_GEOD, TEST_LOCATIONS, compute_polygon_areas

SPHERE = resolve_points(np.ones((1, 2)), crs=4326).metric


@pytest.mark.parametrize("radius", [1000, 900_000, 9_000_000, 17_000_000])
def test_circle_contains_exactly_the_points_within_radius(radius):
    centers, rng = np.array(TEST_LOCATIONS, float), np.random.default_rng(0)
    circles = shapes.create_ellipses(centers, radius, radius, 0, SPHERE)
    assert shapely.is_valid(circles).all()
    cap_area = 4 * np.pi * (brute_force.RADIUS * np.sin(radius / brute_force.RADIUS / 2)) ** 2 / 1e6
    assert_allclose(
        compute_polygon_areas(geopandas.GeoSeries(circles, crs=4326)), cap_area, rtol=1e-3
    )
    for center, circle in zip(centers, circles, strict=True):
        lon_lat = brute_force.scatter_around(rng, *center, radius, 500)
        relative_distances = (
            brute_force.compute_distances(center[None], lon_lat, "haversine")[0] / radius
        )
        inside = shapely.contains_xy(circle, *lon_lat.T)
        assert (
            inside[relative_distances < 0.999].all()
            and not inside[relative_distances > 1.001].any()
        )


def test_line_follows_great_circle_and_is_split_at_antimeridian():
    (line,) = shapes.create_lines(np.array([[140.0, 35], [-120, 38]]), [2], SPHERE)
    assert len(line.geoms) == 2 and line.bounds[::2] == (-180, 180)
    assert (
        shapely.distance(line, shapely.points(SPHERE_GEOD.npts(140, 35, -120, 38, 50))).max() < 0.01
    )


def test_split_at_antimeridian_wraps_part_beyond_180():
    expected = shapely.box(170, 0, 180, 1) | shapely.box(-180, 0, -175, 1)
    assert split_at_antimeridian(shapely.box(170, 0, 185, 1)).equals(expected)
