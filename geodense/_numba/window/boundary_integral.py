"""The mass of a radial kernel inside polygons, as an integral along their boundary.

With F(r) the mass within the distance r, and θ the azimuth from the kernel's center,

    mass = [the center is inside] − ∮ (1 − F) dθ / 2π.

Only edges within the support contribute. They are projected to the Lambert azimuthal equal-area
plane, scaled so that the support is the unit disk. There F = r²·g(r²) for a polynomial g, so the
integral of F dθ along an edge has no singularity, and Gauss-Legendre quadrature is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_helper, jit_inline, jit_kernel
from geodense._numba.simd import (
    create_loader,
    create_splatter,
    multiply_add,
    reduce_add,
    select_lanes,
)
from geodense._numba.simd_wide import WIDTH, load, splat
from geodense._numba.sphere import compute_sin_cos
from geodense.typing import BoolArray, Float32Array, FloatArray

type _Vector3 = tuple[float, float, float]

_LEAF_SIZE = 2
#: A point is a SIMD vector of x, y, z and 0.
_load_vector, _splat_vector = create_loader(4), create_splatter(4)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(WIDTH)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
#: A shift of the center, in support radii, so that it is never exactly on an edge or a vertex.
_X_PERTURBATION, _Y_PERTURBATION = 1e-8 * math.e, 1e-8 * math.pi
#: A mass that is further than this outside [0, 1] has the wrong inside flag.
_MASS_TOLERANCE = 2e-5
#: The projection is singular at the antipode, whose squared chord is 4.
_MAX_SQUARED_CHORD = 3.9


class BoundaryTree(NamedTuple):
    """A bounding volume hierarchy over consecutive edges, with the interior on their left."""

    #: Cartesian coordinates, indexed [edge, start or end, axis]. On a plane, z is 0.
    edges: FloatArray
    #: Indexed [node, minimum or maximum, axis]. Node 1 is the root; k has children 2k and 2k + 1.
    boxes: FloatArray
    is_spherical: bool


class RadialMass(NamedTuple):
    #: The support radius; on the sphere, its chord.
    radius: float
    #: The polynomial g, in descending order.
    coefficients: FloatArray


def build_boundary_tree(starts: FloatArray, ends: FloatArray) -> BoundaryTree:
    """Index the edges from `starts` to `ends`, which are Cartesian: shape (2, n) or (3, n)."""
    axis_count, edge_count = starts.shape
    edges = np.zeros((edge_count, 2, 3))
    edges[:, 0, :axis_count], edges[:, 1, :axis_count] = starts.T, ends.T
    offsets = np.arange(0, 2 * edge_count, 2 * _LEAF_SIZE)
    level_size = 1 << (len(offsets) - 1).bit_length()
    boxes = np.zeros((2 * level_size, 2, 4))
    for side, (reduction, identity) in enumerate([(np.minimum, np.inf), (np.maximum, -np.inf)]):
        limits, size = boxes[:, side, :3], level_size
        limits[:] = identity
        limits[size : size + len(offsets)] = reduction.reduceat(edges.reshape(-1, 3), offsets)
        while size > 1:
            children = limits[size : 2 * size]
            limits[size // 2 : size] = reduction(children[::2], children[1::2])
            size //= 2
    return BoundaryTree(edges, boxes, axis_count == 3)


@jit_kernel
def integrate_at_points(
    tree: BoundaryTree,
    kernel: RadialMass,
    xy: FloatArray,
    is_inside: BoolArray,
    masses: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the mass of the kernel centered on each of the working coordinates `xy`."""
    for i in range(start, stop):
        masses[i] = _integrate_boundary(tree, kernel, xy[i, 0], xy[i, 1], is_inside[i])[0]


@jit_kernel
def integrate_on_grid(
    tree: BoundaryTree,
    kernel: RadialMass,
    x: FloatArray,
    y: FloatArray,
    x_step: float,
    is_inside: BoolArray,
    masses: Float32Array,
    start: int,
    stop: int,
) -> None:
    """Write the masses of rows `start` to `stop`. `x_step` bounds the distance between columns."""
    for row in range(start, stop):
        column = 0
        while column < len(x):
            mass, clearance = _integrate_boundary(
                tree, kernel, x[column], y[row], is_inside[row, column]
            )
            run_stop = column + 1 + int(min(clearance / x_step, len(x) - column - 1))
            for k in range(np.uint64(column), np.uint64(run_stop)):
                masses[row, k] = mass
            column = run_stop


@jit_helper
def _integrate_boundary(
    tree: BoundaryTree, kernel: RadialMass, x: float, y: float, is_inside: bool
) -> tuple[float, float]:
    """Return the mass, and a lower bound of the distance from the support to the boundary."""
    center, east, north = (x, y, 0.0), (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)
    if tree.is_spherical:
        (sin_lon, cos_lon), (sin_lat, cos_lat) = compute_sin_cos(x), compute_sin_cos(y)
        center = cos_lat * cos_lon, cos_lat * sin_lon, sin_lat
        east, north = (-sin_lon, cos_lon, 0.0), (-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat)
    center_lanes = select_lanes(0b0001, _splat_vector(center[0]), 0.0)
    center_lanes = select_lanes(0b0010, _splat_vector(center[1]), center_lanes)
    center_lanes = select_lanes(0b0100, _splat_vector(center[2]), center_lanes)
    leaf_count, node = len(tree.boxes) // 2, 1
    integral, min_squared_distance = 0.0, math.inf
    while node:
        below, above = _load_vector(tree.boxes, 8 * node), _load_vector(tree.boxes, 8 * node + 4)
        gaps = max(max(below - center_lanes, center_lanes - above), 0.0)
        squared_distance = reduce_add(gaps * gaps)
        if squared_distance < kernel.radius**2:
            if node < leaf_count:
                node *= 2
                continue
            first = (node - leaf_count) * _LEAF_SIZE
            for edge in range(first, min(first + _LEAF_SIZE, len(tree.edges))):
                x0, y0 = _project_vertex(tree, edge, 0, center, east, north, kernel.radius)
                x1, y1 = _project_vertex(tree, edge, 1, center, east, north, kernel.radius)
                integral += _integrate_edge(x0, y0, x1, y1, kernel.coefficients)
        min_squared_distance = min(min_squared_distance, squared_distance)
        while node & 1:  # ascend to the next unvisited sibling
            node >>= 1
        node += node > 0
    mass = is_inside - integral / (2 * math.pi)
    # On the boundary, the flag can disagree with the projected edges.
    mass += (mass < -_MASS_TOLERANCE) - (mass > 1 + _MASS_TOLERANCE)
    return mass, max(math.sqrt(min_squared_distance) - kernel.radius, 0.0)


@jit_inline
def _project_vertex(
    tree: BoundaryTree,
    edge: int,
    side: int,
    center: _Vector3,
    east: _Vector3,
    north: _Vector3,
    radius: float,
) -> tuple[float, float]:
    """Return the position relative to `center` in units of `radius`; NaN near the antipode."""
    dx = tree.edges[edge, side, 0] - center[0]
    dy = tree.edges[edge, side, 1] - center[1]
    scale = 1 / radius
    if tree.is_spherical:
        dz = tree.edges[edge, side, 2] - center[2]
        squared_chord = dx * dx + dy * dy + dz * dz
        if squared_chord > _MAX_SQUARED_CHORD:
            return math.nan, math.nan
        scale /= math.sqrt(1 - squared_chord / 4)
        dx, dy = dx * east[0] + dy * east[1], dx * north[0] + dy * north[1] + dz * north[2]
    return dx * scale + _X_PERTURBATION, dy * scale + _Y_PERTURBATION


@jit_inline
def _integrate_edge(x0: float, y0: float, x1: float, y1: float, coefficients: FloatArray) -> float:
    """Return ∫ (1 − F) dθ inside the unit disk, without the azimuths that adjacent edges cancel."""
    starts_inside, ends_inside = x0 * x0 + y0 * y0 < 1, x1 * x1 + y1 * y1 < 1
    dx, dy, angle = x1 - x0, y1 - y0, 0.0
    if not (starts_inside and ends_inside):
        squared_length, cross = dx * dx + dy * dy, x0 * dy - y0 * dx
        discriminant, projection = squared_length - cross * cross, -(x0 * dx + y0 * dy)
        is_secant = discriminant > 0 and 0 < projection < squared_length
        if not (starts_inside or ends_inside or is_secant):
            return 0.0
        root = math.sqrt(max(discriminant, 0.0))
        if not ends_inside:
            fraction = (projection + root) / squared_length
            x1, y1 = x0 + fraction * dx, y0 + fraction * dy
            angle += math.atan2(y1, x1)
        if not starts_inside:
            fraction = (projection - root) / squared_length
            x0, y0 = x0 + fraction * dx, y0 + fraction * dy
            angle -= math.atan2(y0, x0)
        dx, dy = x1 - x0, y1 - y0
    cross = x0 * dy - y0 * dx
    if (y0 < 0) != (y1 < 0) and (cross > 0) == (y1 < 0):  # it crosses the branch cut of atan2
        angle += math.copysign(2 * math.pi, cross)
    nodes = load(_NODES, 0)
    x, y = multiply_add(nodes, dx, splat(x0)), multiply_add(nodes, dy, splat(y0))
    squared_radii, values = multiply_add(x, x, y * y), splat(coefficients[0])
    for k in range(1, len(coefficients)):
        values = multiply_add(values, squared_radii, splat(coefficients[k]))
    return angle - cross * reduce_add(values * load(_WEIGHTS, 0))
