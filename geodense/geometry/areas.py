"""Areas on the plane and the sphere. The *output unit* is km², or square units without a CRS."""

import math

import numpy as np
import shapely
from numpy.typing import ArrayLike
from pyproj import CRS

from geodense.geometry.metrics import Metric, Sphere, reproject_coordinates
from geodense.typing import FloatArray, GeometryArray, IntArray


def get_area_column(metric: Metric) -> str:
    return "area" if metric.crs is None else "area_km2"


def get_unit_area(metric: Metric) -> float:
    """Return one square Cartesian unit in the output unit."""
    return 1.0 if metric.crs is None else (metric.scale / 1000) ** 2


def compute_planar_ring_areas(xy: FloatArray, sizes: ArrayLike) -> FloatArray:
    """Return the signed area of each open ring, by the shoelace formula."""
    starts, _, side, next_side = _triangulate_fans(xy.T, sizes)
    return np.add.reduceat(side[0] * next_side[1] - side[1] * next_side[0], starts) / 2


def compute_ring_areas(xy: FloatArray, sizes: ArrayLike, metric: Metric) -> FloatArray:
    """Return the area left of each open ring of working coordinates, in square Cartesian units."""
    if not isinstance(metric, Sphere):
        return compute_planar_ring_areas(xy, sizes)
    # Sum the solid angles of the triangles, by the formula of Van Oosterom and Strackee.
    starts, apex, side, next_side = _triangulate_fans(metric.to_cartesian(xy), sizes)
    triple_products = sum(
        apex[k] * (side[k - 2] * next_side[k - 1] - side[k - 1] * next_side[k - 2])
        for k in range(3)
    )
    denominators = 4 - (
        np.einsum("ij,ij->j", side, side - next_side) + np.einsum("ij,ij->j", next_side, next_side)
    )
    areas = 2 * np.add.reduceat(np.arctan2(triple_products, denominators), starts)
    # The sum is correct modulo 4π. A slightly negative one is the rounding error of a thin ring.
    return np.where(areas < -1e-6, areas + 4 * math.pi, np.abs(areas))


def compute_ellipse_areas(major: FloatArray, minor: FloatArray, metric: Metric) -> FloatArray:
    """Return the areas, in the output unit, of tangent-plane ellipses with these semi-axes."""
    major, minor = major / metric.scale, minor / metric.scale
    areas = math.pi * major * minor * get_unit_area(metric)
    if isinstance(metric, Sphere):  # scale each sector by the area ratio of spherical cap to disk
        angles = (np.arange(32)[:, None] + 0.5) * (math.pi / 64)
        radii = np.hypot(major * np.cos(angles), minor * np.sin(angles)).clip(1e-100)
        areas *= np.mean((2 * np.sin(np.minimum(radii, math.pi) / 2) / radii) ** 2, axis=0)
    return areas


def compute_polygon_areas(polygons: GeometryArray, crs: CRS | None, metric: Metric) -> FloatArray:
    """Return the areas, in the output unit, of `polygons` whose edges are straight in `crs`."""
    needs_reprojection = crs != metric.working_crs
    if needs_reprojection:
        densified = shapely.segmentize(polygons, np.fmax(shapely.length(polygons) / 400, 1e-300))
        polygons = shapely.transform(
            densified, lambda xy: reproject_coordinates(xy, crs, metric.working_crs)
        )
    if not isinstance(metric, Sphere):
        return np.nan_to_num(shapely.area(polygons)) * get_unit_area(metric)
    parts, polygon_indices = shapely.get_parts(polygons, return_index=True)
    rings, part_indices = shapely.get_rings(parts, return_index=True)
    xy, ring_indices = shapely.get_coordinates(rings, return_index=True)
    if not np.isfinite(xy).all():
        xy, ring_indices = _drop_nonfinite_vertices(xy, ring_indices)
    lon, lat = np.radians(xy).T
    delta_lon, delta_lat = np.diff(lon), np.diff(lat)
    if needs_reprojection:  # the edges are short, so a large difference is a wrap at 180°
        delta_lon -= 2 * math.pi * np.round(delta_lon / (2 * math.pi))
    delta_lon[ring_indices[1:] != ring_indices[:-1]] = 0
    # Integrate sin(latitude) exactly along each edge, relative to its ring's first vertex.
    edge_rings = ring_indices[:-1]
    first_sines = np.sin(np.append(lat, 0)[np.searchsorted(ring_indices, np.arange(len(rings)))])
    mean_sines = np.sin(lat[:-1] + delta_lat / 2) * np.sinc(delta_lat / (2 * math.pi))
    edge_integrals = delta_lon * (mean_sines - first_sines[edge_rings])
    integrals = np.bincount(edge_rings, edge_integrals, len(rings))
    total_lon = np.bincount(edge_rings, delta_lon, len(rings))
    winding = 2 * math.pi * np.round(total_lon / (2 * math.pi))  # nonzero around a pole
    ring_areas = np.minimum(
        *(np.abs(integrals + winding * (first_sines - pole_sine)) for pole_sine in (1, -1))
    )
    ring_areas[np.diff(part_indices, prepend=-1) == 0] *= -1  # holes
    areas = np.bincount(polygon_indices[part_indices], ring_areas, len(polygons))
    return areas.astype(float) * get_unit_area(metric)


def _drop_nonfinite_vertices(xy: FloatArray, ring_indices: IntArray) -> tuple[FloatArray, IntArray]:
    """Drop the vertices that were outside the projection's domain, and close the rings again."""
    finite_indices = np.flatnonzero(np.isfinite(xy).all(axis=1))
    first_indices = finite_indices[np.diff(ring_indices[finite_indices], prepend=-1) > 0]
    indices = np.append(finite_indices, first_indices)
    indices = indices[np.argsort(ring_indices[indices], kind="stable")]
    return xy[indices], ring_indices[indices]


def _triangulate_fans(
    coordinates: FloatArray, sizes: ArrayLike
) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
    """Return each ring's start index, and each triangle's apex and two sides from that apex.

    The apex is the ring's first vertex, so the triangle that joins two rings has a side of zero.
    """
    vertex_counts = np.asarray(sizes, dtype=np.intp)
    starts = np.cumsum(vertex_counts) - vertex_counts
    apex = np.repeat(coordinates[:, starts], vertex_counts, axis=1)
    side = coordinates - apex
    return starts, apex, side, np.roll(side, -1, axis=1)
