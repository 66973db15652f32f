"""The points at which track segments cross a coastline from sea to land."""

import numpy as np
import pandas as pd
import shapely

from geodense.geometry.antimeridian import split_at_antimeridian
from geodense.geometry.paths import extract_edges
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.fixes import Fixes
from geodense.inputs.polygons import resolve_polygons
from geodense.typing import FloatArray, IntArray, PolygonsLike

#: 25 km. A straight line in longitude and latitude of this length is within meters of its arc.
_MAX_STEP_RADIANS = 0.004


def dissolve_land(land: PolygonsLike) -> shapely.Geometry:
    """Return the union of `land`, so that a border between two polygons is not a coastline."""
    layer = resolve_polygons(land, "land", EARTH_SPHERE.crs, skip_other_types=True)
    # `make_valid` can return a collection of multipolygons and lines.
    parts = layer.geometry.to_crs(EARTH_SPHERE.crs).make_valid().explode().explode()
    polygons = parts[parts.geom_type == "Polygon"]
    return shapely.union_all([split_at_antimeridian(polygon) for polygon in polygons])


def find_landfall_crossings(
    fixes: Fixes, land: shapely.Geometry
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return each crossing's preceding fix, its fraction of that segment, and its position."""
    fix_indices, step_fractions, (starts, ends) = _densify_segments(fixes)
    edges = _get_coastline_edges(land)
    tree = shapely.STRtree(shapely.linestrings(edges))
    steps, edge_indices = tree.query(shapely.linestrings(np.stack([starts, ends], axis=1)))

    edge_starts, edge_ends = edges[edge_indices].transpose(1, 0, 2)
    starts, ends = starts[steps], ends[steps]
    start_sides = _compute_orientations(edge_starts, edge_ends, starts)
    end_sides = _compute_orientations(edge_starts, edge_ends, ends)
    # The tests are half-open, so that a crossing at a coastline vertex or a fix is counted once.
    edge_starts_left = _compute_orientations(starts, ends, edge_starts) > 0
    edge_ends_left = _compute_orientations(starts, ends, edge_ends) > 0
    is_landfall = (edge_starts_left != edge_ends_left) & (start_sides < 0) & (end_sides >= 0)

    steps, starts, ends = steps[is_landfall], starts[is_landfall], ends[is_landfall]
    start_sides, end_sides = start_sides[is_landfall], end_sides[is_landfall]
    fractions_of_step = start_sides / (start_sides - end_sides)
    start_fractions, end_fractions = step_fractions[:, steps]
    fractions = start_fractions + fractions_of_step * (end_fractions - start_fractions)
    lon_lat = starts + fractions_of_step[:, None] * (ends - starts)
    order = np.lexsort([fractions, fix_indices[steps]])
    return fix_indices[steps][order], fractions[order], lon_lat[order]


def _get_coastline_edges(land: shapely.Geometry) -> FloatArray:
    """Return the edges (n, 2, 2) of `land`, each directed so that the land is on its left."""
    edges = extract_edges(shapely.orient_polygons(land)).reshape(-1, 2, 2)
    on_antimeridian = (np.abs(edges[..., 0]) > 180 - 1e-6).all(axis=1)
    return edges[~on_antimeridian]


def _densify_segments(fixes: Fixes) -> tuple[IntArray, FloatArray, FloatArray]:
    """Split every segment into steps of at most `_MAX_STEP_RADIANS`.

    Return each step's preceding fix, and its endpoints both as fractions of the segment (2, n) and
    as longitude and latitude (2, n, 2).
    """
    segment_starts = np.flatnonzero(fixes.segment_mask)
    lengths = EARTH_SPHERE.compute_paired_distances(
        fixes.xy[segment_starts], fixes.xy[segment_starts + 1]
    )
    segment_angles = lengths / EARTH_SPHERE.scale
    step_counts = np.ceil(segment_angles / _MAX_STEP_RADIANS).astype(np.intp)
    fix_indices, angles = segment_starts.repeat(step_counts), segment_angles.repeat(step_counts)
    step_numbers = pd.Series(fix_indices).groupby(fix_indices).cumcount().to_numpy()
    fractions = (step_numbers + np.array([[0], [1]])) / step_counts.repeat(step_counts)
    start_vectors = fixes.coordinates[:, fix_indices]
    end_vectors = fixes.coordinates[:, fix_indices + 1]
    # Spherical linear interpolation; `from_cartesian` does not need unit vectors.
    vectors = (
        start_vectors * np.sin(angles * (1 - fraction)) + end_vectors * np.sin(angles * fraction)
        for fraction in fractions
    )
    endpoints = np.array([EARTH_SPHERE.from_cartesian(v) for v in vectors]).round(9)

    # A step across the antimeridian is duplicated: one copy extends beyond each side of the map.
    longitude_jumps = 360 * np.round((endpoints[1, :, 0] - endpoints[0, :, 0]) / 360)
    wrapping_steps = np.flatnonzero(longitude_jumps)
    duplicates = endpoints[:, wrapping_steps]
    duplicates[0, :, 0] += longitude_jumps[wrapping_steps]
    endpoints[1, :, 0] -= longitude_jumps
    steps = np.append(np.arange(len(fix_indices)), wrapping_steps)
    return fix_indices[steps], fractions[:, steps], np.concatenate([endpoints, duplicates], axis=1)


def _compute_orientations(starts: FloatArray, ends: FloatArray, points: FloatArray) -> FloatArray:
    """Return the cross product that is positive where a point is left of its directed line."""
    (line_dx, line_dy), (point_dx, point_dy) = (ends - starts).T, (points - starts).T
    return line_dx * point_dy - line_dy * point_dx
