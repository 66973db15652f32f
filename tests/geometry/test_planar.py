"""The planar geometry kernels, against GEOS and exact arithmetic."""

from fractions import Fraction

import numba
import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import geodense as gd
from geodense._numba.planar.concave_hull import compute_concave_ring
from geodense._numba.planar.predicates import compute_orientation
from geodense.geometry import polygons as planar_polygons


def from_polar(radii, angles):
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def create_star(spike_count, scale=1.0):
    angles = np.arange(2 * spike_count) * np.pi / spike_count
    return shapely.Polygon(from_polar(np.tile([scale, scale / 20], spike_count), angles))


STEPS = np.arange(2500)
LAYOUTS = {
    "circle": from_polar(1, STEPS * 2 * np.pi / 2500),
    "arc with an offset": from_polar(100, STEPS / 2500) + np.array([5e5, 4e6]),
    "spiral": from_polar(STEPS, STEPS / 100),
    "lattice": np.column_stack(np.divmod(STEPS, 50)),
    "rotated lattice": np.column_stack(np.divmod(STEPS, 50)) @ [[0.6, 0.8], [-0.8, 0.6]],
    "comb": np.column_stack(np.divmod(STEPS, 250)) * [30, 1],
    "line and a point": np.vstack([np.outer(STEPS, [0.1, 0.3]), [[5, 0]]]),
    "duplicates": np.random.default_rng(0).integers(0, 12, (2500, 2)),
    "huge": np.random.default_rng(0).random((500, 2)) * 1e140,
}


def test_orientation_has_the_exact_sign():
    compute = numba.njit(lambda a, b, c: compute_orientation(a, b, c))
    rng = np.random.default_rng(0)
    for _ in range(2000):
        points = np.outer(rng.integers(-30, 30, 3), rng.choice([0.1, 0.3, 0.5, 7], 2))
        points += rng.choice([0, 0.1, 1e6])
        (ax, ay), (bx, by), (cx, cy) = (map(Fraction, point) for point in points)
        expected = (ax - cx) * (by - cy) - (ay - cy) * (bx - cx)
        assert np.sign(compute(*map(tuple, points))) == np.sign(float(expected))


@pytest.mark.parametrize("ratio", [0.0, 0.05, 0.3, 0.9])
@pytest.mark.parametrize("count", [3, 4, 30, 3000])
def test_concave_ring_matches_geos(count, ratio):
    xy = np.random.default_rng(count).normal(size=(count, 2))
    ring = compute_concave_ring(xy, 0.5, ratio)
    expected = shapely.concave_hull(shapely.multipoints(xy * [0.5, 1]), ratio)
    assert shapely.Polygon(xy[ring] * [0.5, 1]).equals(expected)


@pytest.mark.parametrize("ratio", [0.0, 0.3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_concave_ring_of_degenerate_layout_is_valid_and_covers_the_points(layout, ratio):
    xy = LAYOUTS[layout].astype(float)
    hull = shapely.Polygon(xy[compute_concave_ring(xy, 1.0, ratio)])
    shapely.prepare(hull)
    assert hull.is_valid and hull.exterior.is_ccw and shapely.intersects_xy(hull, xy).all()


@pytest.mark.parametrize("xy", [[[0, 0]], [[1, 1]] * 5, [[0, 0], [1, 2], [2, 4], [1, 2]]])
def test_collinear_points_have_no_concave_ring(xy):
    assert len(compute_concave_ring(np.array(xy, float), 1.0, 0.3)) == 0


def test_sweep_accepts_exactly_the_valid_polygons_without_contacts():
    rng, valid_count = np.random.default_rng(0), 0
    for _ in range(3000):
        shell = rng.integers(0, rng.choice([5, 40]), (rng.integers(3, 8), 2))
        other = rng.integers(0, 30, 2) + rng.integers(0, 6, (3, 2))
        polygon = [
            shapely.Polygon(shell),
            shapely.Polygon(shell, [other]),
            shapely.MultiPolygon([shapely.Polygon(shell), shapely.Polygon(other)]),
        ][rng.integers(3)]
        expected = polygon.is_valid and polygon.boundary.is_simple
        assert planar_polygons._is_valid_by_sweep(polygon) == expected, polygon
        valid_count += expected
    assert valid_count > 300


def test_make_valid_repairs_one_crossing_in_a_star():
    star = create_star(1000)
    xy = shapely.get_coordinates(star)
    xy[[500, 502]] = xy[[502, 500]]
    unchanged, repaired = planar_polygons.make_valid(np.array([star, shapely.Polygon(xy)]))
    assert unchanged is star and repaired.is_valid


def create_strips(count, slope):
    return [
        shapely.Polygon(
            [(-60, y - slope), (60, y + slope), (60, y + slope + 2), (-60, y - slope + 2)]
        )
        for y in range(-count, count, 2)
    ]


ZONES = {
    "star": [create_star(300, 60)],
    "strips": create_strips(50, 60),
    "crossing strips": create_strips(20, 60) + create_strips(20, -30),
    "concentric": shapely.buffer(shapely.Point(0, 0), np.arange(1, 60, 2), quad_segs=2),
    "touching holes": [
        shapely.box(-50, -50, 50, 50)
        - shapely.Polygon([(-50, 0), (0, 0), (-20, 20)])
        - shapely.Polygon([(0, 0), (30, -10), (10, -30)]),
        shapely.box(-10, 0, 0, 55),
    ],
}


@pytest.mark.parametrize("thread_count", [1, 16])
@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("name", ZONES)
def test_count_in_with_long_edges_matches_geos(name, is_rounded, thread_count):
    rng, zones = np.random.default_rng(0), np.array(ZONES[name])
    xy = rng.uniform(-62, 62, (45_000, 2))
    xy = np.vstack([xy.round() if is_rounded else xy, shapely.get_coordinates(zones)])
    weights = rng.lognormal(0, 20, len(xy))
    with gd.threads(thread_count):
        table = gd.count_in(xy, zones, weights=weights)
    shapely.prepare(zones)
    is_inside = shapely.contains_xy(zones[:, None], *xy.T)
    is_on_edge = shapely.intersects_xy(zones[:, None], *xy.T) & ~is_inside
    is_counted = is_inside | (is_on_edge & (is_on_edge.cumsum(axis=0) == 1))
    assert_array_equal(table["count"], is_counted.sum(axis=1))
    assert_allclose(table["weight"], is_counted @ weights, rtol=1e-12)


def test_count_in_counts_each_vertex_of_a_sliver_once():
    # The interior angles are 0 or π to within rounding error.
    starts, directions = np.random.default_rng(0).normal(size=(2, 300, 1, 2))
    slivers = shapely.polygons(starts + directions * [[0], [0.3], [0.7]])
    slivers = slivers[shapely.is_valid(slivers)]
    vertices = np.unique(shapely.get_coordinates(slivers), axis=0)
    assert len(slivers) > 200
    assert_array_equal(gd.count_in(vertices, slivers)["count"], 3)


def test_make_valid_drops_a_collapsed_ring_beside_a_star():
    star = create_star(1000)
    collapsed = shapely.Polygon([(2, 0)] * 4)
    (repaired,) = planar_polygons.make_valid(np.array([shapely.MultiPolygon([star, collapsed])]))
    assert repaired.is_valid and repaired.area == pytest.approx(star.area)
