"""CRS validation, and selection of the metric from a projection's scale error."""

import functools
import math
import re

import numpy as np
from pyproj import CRS
from pyproj.crs import GeographicCRS
from pyproj.exceptions import CRSError

from geodense.errors import InputError, Parameter, validate_choice
from geodense.geometry.metrics import EARTH_RADIUS, Metric, Plane, Sphere, get_transformer
from geodense.typing import Bounds, CRSLike, FloatArray

METRICS = ("auto", "haversine", "projected")
LON_LAT = CRS.from_epsg(4326)
#: The largest relative distance error for which `metric="auto"` measures on the projection.
MAX_SCALE_ERROR = 0.02

_WORLD_CYLINDRICAL_METHODS = re.compile(
    r"^(Popular Visualisation Pseudo )?Mercator|Cylindrical|^Gall|Equirectangular|Plate Carr"
)


def parse_crs(value: CRSLike) -> CRS:
    try:
        return CRS.from_user_input(value)
    except CRSError as error:
        raise InputError(
            t"{Parameter('crs', value)} is not known; give a code such as EPSG:4326."
        ) from error


def resolve_crs(layer_crs: CRS | None, user_crs: CRSLike | None) -> CRS | None:
    """Return `layer_crs`, or else `user_crs`. Raise `InputError` if the two conflict."""
    if user_crs is None:
        return layer_crs
    crs = parse_crs(user_crs)
    if layer_crs is not None and not layer_crs.equals(crs, ignore_axis_order=True):
        raise InputError(
            t"{Parameter('crs', user_crs)} differs from the layer's own CRS, {layer_crs.name}. "
            t"Omit {Parameter('crs')}, or reproject the layer first."
        )
    return crs if layer_crs is None else layer_crs


def select_metric(name: str, crs: CRS | None, xy: FloatArray, bounds: Bounds) -> Metric:
    """Return the metric `name` for the finite coordinates `xy`, which lie within `bounds`."""
    validate_choice("metric", name, METRICS)
    if crs is None:
        return _create_sphere(LON_LAT) if name == "haversine" else Plane(None, None, 1.0)
    if crs.is_geocentric:
        raise InputError(t"{crs.name} is geocentric; reproject the layer to EPSG:4326 first.")
    if crs.is_geographic:
        if name == "projected":
            raise InputError(
                t"{Parameter('metric', name)} would measure in degrees, as {crs.name} is longitude "
                t"and latitude. Use {Parameter('metric', 'haversine')}, or reproject the layer."
            )
        return _create_sphere(crs)
    plane = Plane(crs, crs, crs.axis_info[0].unit_conversion_factor)
    if name == "haversine" and not crs.is_projected:
        raise InputError(
            t"{crs.name} cannot be converted to longitude and latitude; "
            t"use {Parameter('metric', 'projected')}."
        )
    if name == "auto" and crs.is_projected:
        name = "haversine" if _exceeds_scale_error(crs, xy, bounds) else "projected"
    return _create_sphere(crs) if name == "haversine" else plane


def has_lon_lat(crs: CRS) -> bool:
    """Return whether `crs` has a datum, and a projection that PROJ implements, if any."""
    if crs.geodetic_crs is None:
        return False
    try:
        get_transformer(crs, crs.geodetic_crs)
    except InputError:
        return False
    return True


def is_scale_accurate(crs: CRS, bounds: Bounds) -> bool:
    """Return whether the scale error is at most `MAX_SCALE_ERROR` on a 5 × 5 grid over `bounds`."""
    lower, upper = np.reshape(bounds, (2, 2))
    samples = lower + (upper - lower) * np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1).T
    return bool(np.all(_compute_scale_errors(crs, samples) <= MAX_SCALE_ERROR))


def sample_per_grid_cell(xy: FloatArray, bounds: Bounds) -> FloatArray:
    """Return the last point in each occupied cell of a 128 × 128 grid over `bounds`."""
    lower, upper = np.reshape(bounds, (2, 2))
    cell_indices = ((xy - lower) / np.maximum(upper - lower, 1) * 127).astype(np.intp) @ [1, 128]
    last_indices = np.full(128 * 128, -1)
    last_indices[cell_indices] = np.arange(len(xy))
    return xy[last_indices[last_indices >= 0]]


@functools.lru_cache(maxsize=32)
def _create_sphere(crs: CRS) -> Sphere:
    """Return the haversine metric for `crs`, with a working CRS in degrees from Greenwich."""
    geodetic = crs if crs.is_geographic else crs.geodetic_crs
    assert geodetic is not None and geodetic.ellipsoid and geodetic.prime_meridian
    radius = (2 * geodetic.ellipsoid.semi_major_metre + geodetic.ellipsoid.semi_minor_metre) / 3
    is_earth = math.isclose(radius, EARTH_RADIUS, rel_tol=0.01)
    is_in_degrees = math.isclose(geodetic.axis_info[0].unit_conversion_factor, math.radians(1))
    if not is_in_degrees or geodetic.prime_meridian.longitude or geodetic.is_derived:
        geodetic = LON_LAT if is_earth else GeographicCRS(datum=geodetic.datum)
    return Sphere(crs, geodetic, EARTH_RADIUS if is_earth else radius)


def _exceeds_scale_error(crs: CRS, xy: FloatArray, bounds: Bounds) -> bool:
    """Return whether `crs` is a world cylindrical projection, or too distorted at `xy`."""
    if _is_world_cylindrical(crs):
        return True
    if not len(xy) or is_scale_accurate(crs, bounds):
        return False
    # The distorted part of `bounds` may contain no points.
    scale_errors = _compute_scale_errors(crs, sample_per_grid_cell(xy, bounds))
    return bool(np.any(scale_errors > MAX_SCALE_ERROR))


@functools.lru_cache(maxsize=32)
def _is_world_cylindrical(crs: CRS) -> bool:
    horizontal_crs = crs.to_2d()
    if horizontal_crs.is_bound and horizontal_crs.source_crs:
        horizontal_crs = horizontal_crs.source_crs
    operation = horizontal_crs.coordinate_operation
    return bool(operation and _WORLD_CYLINDRICAL_METHODS.search(operation.method_name))


def _compute_scale_errors(crs: CRS, xy: FloatArray) -> FloatArray:
    """Return the largest relative scale error at each point; NaN outside the projection's domain.

    This measures finite differences on the ellipsoid. `Proj.get_factors` is no substitute: it
    evaluates at the wrong longitude if the prime meridian is not Greenwich (EPSG:31281), and
    ignores the ellipsoid if the projection has spherical formulas (EPSG:3857).
    """
    sphere, ellipsoid = _create_sphere(crs), crs.get_geod()
    assert ellipsoid is not None
    step_meters = 10.0
    steps = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * step_meters
    samples = (xy + steps[:, None] / crs.axis_info[0].unit_conversion_factor).reshape(-1, 2)
    origins, endpoints = np.split(sphere.to_working(samples), [len(xy)])
    lengths = ellipsoid.inv(*np.tile(origins, (3, 1)).T, *endpoints.T)[2]
    # Three steps determine the metric tensor, whose eigenvalues give Tissot's indicatrix.
    x_squared, y_squared, diagonal_squared = (lengths.reshape(3, -1) / step_meters) ** 2
    eigenvalue_gap = np.hypot(x_squared - y_squared, diagonal_squared - x_squared - y_squared)
    with np.errstate(invalid="ignore", divide="ignore"):
        scale_factors = np.sqrt(2 / (x_squared + y_squared + [[1], [-1]] * eigenvalue_gap))
    return np.abs(scale_factors - 1).max(axis=0)
