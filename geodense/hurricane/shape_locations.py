"""Polygons and lines as the locations of strikes."""

from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS

from geodense._numba.arcs.outlines import Outlines
from geodense.errors import InputError, Parameter, Row
from geodense.geometry.crs import resolve_crs
from geodense.geometry.metrics import reproject_coordinates
from geodense.geometry.paths import densify_paths, extract_paths, split_parts
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.segments import create_arcs
from geodense.inputs.shapes import validate_edge_widths
from geodense.io import Layer
from geodense.typing import BoolArray, CRSLike, FloatArray, IntArray

#: An edge is straight in its layer's CRS. One of this length is within meters of a great circle.
_MAX_EDGE_METERS = 20_000
_MAX_EDGES = 20_000_000


@dataclass(frozen=True, eq=False)
class ShapeLocations:
    """The rows of a layer that have a geometry, as sequences of vertices."""

    layer: Layer
    #: The row of each shape.
    row_indices: IntArray
    #: (n, 2): the longitude and latitude of the vertices.
    vertices: FloatArray
    #: Shape j has the vertices `offsets[j]` up to `offsets[j + 1]`.
    offsets: IntArray
    #: Whether an edge joins each vertex to the next.
    starts_edge: BoolArray
    is_in_ring: BoolArray

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def row_count(self) -> int:
        return len(self.layer)

    @property
    def n_missing(self) -> int:
        return self.row_count - len(self)

    def to_rows(self, values: FloatArray, fill_value: float) -> FloatArray:
        """Expand one value per shape to one per row of the layer."""
        row_values = np.full(self.row_count, fill_value)
        row_values[self.row_indices] = values
        return row_values

    def create_outlines(self, indices: IntArray) -> Outlines:
        """Return the edges of the shapes at the ascending `indices`."""
        vertex_counts = np.diff(self.offsets)
        is_selected = np.isin(np.arange(len(self)), indices).repeat(vertex_counts)
        vertex_counts = vertex_counts[indices]
        offsets = np.append(0, np.cumsum(vertex_counts))
        vectors = EARTH_SPHERE.to_cartesian(self.vertices.compress(is_selected, axis=0))
        starts, starts_edge = np.arange(offsets[-1]), self.starts_edge[is_selected]
        shape_indices = np.arange(len(indices)).repeat(vertex_counts)
        no_winds = np.zeros((len(starts), 2))
        edges = create_arcs(vectors, starts, starts + starts_edge, no_winds, shape_indices)
        centers = np.add(*(f.reduceat(vectors, offsets[:-1], 1) for f in (np.minimum, np.maximum)))
        centers[0, np.linalg.norm(centers, axis=0) < 1e-9] = 1
        centers /= np.linalg.norm(centers, axis=0)
        chords = np.linalg.norm(vectors - centers.repeat(vertex_counts, axis=1), axis=0)
        radii = np.maximum.reduceat(chords, offsets[:-1]) + 1e-9
        # Beyond a hemisphere, a cap that contains the vertices may not contain the interior.
        balls = np.column_stack([*centers, np.where(radii < 1, radii, 2)])
        is_ring_edge = starts_edge & self.is_in_ring[is_selected]
        return Outlines(edges, offsets, np.tan(2 * edges.ball[:, 3]), is_ring_edge, balls)


def resolve_shape_locations(layer: Layer, crs: CRSLike | None) -> ShapeLocations:
    """Validate a layer with any types of geometry."""
    layer_crs = resolve_crs(layer.crs, crs)
    if layer_crs is None:
        raise InputError(
            t"The places have no CRS. Give it with {Parameter('crs')} (EPSG:4326 for longitude "
            t"and latitude)."
        )
    layer = layer if layer.crs is not None else layer.with_crs(layer_crs)
    parts, rows = split_parts(layer.get_geometries())
    unit_length = layer_crs.axis_info[0].unit_conversion_factor
    max_length = _MAX_EDGE_METERS / unit_length / (EARTH_SPHERE.scale**layer_crs.is_geographic)
    _validate_coordinates(parts, rows, layer_crs, max_length)
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    polygons = shapely.orient_polygons(parts[is_polygon])
    rings, polygon_indices = shapely.get_rings(polygons, return_index=True)
    rows = np.append(rows[is_polygon][polygon_indices], rows[~is_polygon])
    order = np.argsort(rows, kind="stable")
    paths = extract_paths(np.append(rings, parts[~is_polygon])[order])
    validate_edge_widths(paths, rows[order], layer_crs, "places")
    xy, path_offsets, geometry_indices = densify_paths(paths, max_length)
    path_indices = np.repeat(geometry_indices, np.diff(path_offsets))
    vertex_rows = rows[order][path_indices]
    offsets = np.flatnonzero(np.diff(vertex_rows, prepend=-1, append=len(layer)))
    return ShapeLocations(
        layer,
        row_indices=vertex_rows[offsets[:-1]],
        vertices=reproject_coordinates(xy, layer_crs, EARTH_SPHERE.crs),
        offsets=offsets,
        starts_edge=np.diff(path_indices, append=-1) == 0,
        is_in_ring=order[path_indices] < len(rings),
    )


def _validate_coordinates(parts: np.ndarray, rows: IntArray, crs: CRS, max_length: float) -> None:
    xy, part_indices = shapely.get_coordinates(parts, return_index=True)
    lon, lat = reproject_coordinates(xy, crs, EARTH_SPHERE.crs).T
    if (is_invalid := ~((np.abs(lon) <= 540) & (np.abs(lat) <= 90 + 1e-9))).any():
        (x, y), row = xy[is_invalid.argmax()], int(rows[part_indices[is_invalid.argmax()]])
        raise InputError(
            t"{Row(row)} of {Parameter('places')} has the vertex x={x:g}, y={y:g}, which is not "
            t"on the globe in {crs.name}. Check the CRS; x is the longitude."
        )
    if (edge_count := shapely.length(parts).sum() / max_length) > _MAX_EDGES:
        raise InputError(
            t"The outlines of {Parameter('places')} need {edge_count:,.0f} edges, over the limit "
            t"of {_MAX_EDGES:,}. Process them in parts."
        )
