"""Tracks and lines as weighted segments, whose density `kde` estimates."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely

from geodense._numba.parallel import parallel_for
from geodense.errors import InputError, Parameter, Row
from geodense.geometry.crs import resolve_crs
from geodense.geometry.metrics import Metric, Sphere
from geodense.inputs.point_set import KERNEL_LAYOUT, PointSet
from geodense.inputs.points import LayerPoints, attach_attributes, resolve_points
from geodense.io import Layer
from geodense.io.geometry_encoding import wkb_to_geometries
from geodense.io.layer import FrameLayer, TableLayer
from geodense.io.tabular.times import parse_duration
from geodense.typing import BoolArray, ColumnLike, CRSLike, DurationLike, FloatArray, IntArray
lazy from geodense._numba.segments.quadrature import SegmentArrays, measure_lengths
lazy from geodense.inputs.gps_tracks import validate_single_vehicle
lazy from geodense.inputs.trajectories import (
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_SECOND,
    Trajectories,
)

_LINE_TYPES = [
    shapely.GeometryType.LINESTRING,
    shapely.GeometryType.LINEARRING,
    shapely.GeometryType.MULTILINESTRING,
]


@dataclass(frozen=True, eq=False)
class Segments:
    """Segment i joins vertex `starts[i]` to the next vertex, and spreads `amounts[i]` evenly."""

    metric: Metric
    #: The working coordinates (n, 2) of the vertices.
    xy: FloatArray
    starts: IntArray
    #: Hours or lengths, times weights.
    amounts: FloatArray
    #: What `amounts` measure, for the unit of a density: "hours", "km" or "length".
    quantity: str
    #: Each segment's index into `group_names`.
    groups: IntArray | None = None
    group_names: pd.Index | None = None

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def total_weight(self) -> float:
        return float(self.amounts.sum())

    def select_subset(self, selection: BoolArray | IntArray) -> Self:
        """Return the segments at a mask or at indices. They share the vertices."""
        groups = None if self.groups is None else self.groups[selection]
        return replace(
            self, starts=self.starts[selection], amounts=self.amounts[selection], groups=groups
        )

    def to_arrays(self, tolerance: float = 0.0) -> SegmentArrays:
        """Return the input of kernels, whose positions may be off by the distance `tolerance`."""
        is_spherical = isinstance(self.metric, Sphere)
        return SegmentArrays(self.xy, self.starts, is_spherical, tolerance / self.metric.scale)

    def compute_lengths(self) -> FloatArray:
        """Return each segment's length, in meters if there is a CRS."""
        lengths = np.empty(len(self))
        parallel_for(measure_lengths, len(self), self.to_arrays(), lengths, min_chunk_size=20_000)
        lengths *= self.metric.scale
        return lengths


def resolve_time_segments(
    fixes: LayerPoints, track: ColumnLike | None, max_gap: DurationLike
) -> tuple[Segments, dict[str, object]]:
    """Return the intervals of the timed `fixes` up to `max_gap`, in hours, and tags about them.

    An interval has the weight and the group of its first fix.
    """
    max_hours = parse_max_gap(max_gap)
    # The bandwidth sample depends on the order of the tracks: by first occurrence, as on Dask.
    tracked = attach_attributes(replace(fixes, groups=None), by=track)
    trajectories = Trajectories.from_points(tracked)
    if track is None:
        validate_single_vehicle(trajectories)
    groups = None if fixes.groups is None else tracked.from_rows(fixes.to_rows(fixes.groups, -1))
    tracked = replace(tracked, groups=groups, group_names=fixes.group_names)
    segments, *hours = create_time_segments(tracked, trajectories, max_hours)
    tags: dict[str, object] = {"points": len(tracked), "missing": tracked.n_missing}
    return segments, tags | create_time_tags(max_gap, *hours)


def validate_time_options(time: object, track: object, date_order: object) -> None:
    """Raise `InputError` if `track` or `date_order` is given without `time`."""
    for name, value in ("track", track), ("date_order", date_order):
        if time is None and value is not None:
            raise InputError(t"{Parameter(name)} needs {Parameter('time')}, the time of each fix.")


def parse_max_gap(max_gap: DurationLike) -> float:
    """Return `max_gap` in hours."""
    return parse_duration(max_gap, "max_gap") * MICROSECONDS_PER_SECOND / MICROSECONDS_PER_HOUR


def create_time_segments(
    points: PointSet, trajectories: Trajectories, max_hours: float
) -> tuple[Segments, float, float]:
    """Return the intervals up to `max_hours`, their total hours, and those of longer ones."""
    hours = np.diff(trajectories.times)
    hours /= MICROSECONDS_PER_HOUR
    is_valid = trajectories.segment_mask[:-1]
    is_gap = is_valid & (hours > max_hours)
    gap_hours = float(hours[is_gap].sum())
    starts = np.flatnonzero(is_valid & ~is_gap & (hours > 0))
    hours = hours[starts]
    xy = np.require(trajectories.xy, np.float64, KERNEL_LAYOUT)
    segments = Segments(points.metric, xy, starts, hours, "hours")
    return _attach_point_attributes(segments, points, trajectories), float(hours.sum()), gap_hours


def create_time_tags(max_gap: DurationLike, hours: float, gap_hours: float) -> dict[str, Any]:
    """Return the tags for the totals of `create_time_segments`. `hours` must not be 0."""
    if not hours:
        raise InputError(
            t"No two consecutive fixes of a track are within {Parameter('max_gap', max_gap)}, so "
            t"there is no time to map. Give a longer one, or omit {Parameter('time')}."
        )
    return {"max_gap_h": parse_max_gap(max_gap), "gap_h": gap_hours, "duration_h": hours}


def is_line_layer(layer: Layer) -> bool:
    """Return whether the first geometry of `layer` that is not null is a line."""
    first = None
    if isinstance(layer, FrameLayer):
        first = next((item for item in layer.frame.geometry.array if item is not None), None)
    elif isinstance(layer, TableLayer) and layer.xy is None:
        first = next(iter(wkb_to_geometries(layer.wkb.drop_null()[:1])), None)
    return shapely.get_type_id(first) in _LINE_TYPES


def resolve_line_segments(
    layer: Layer,
    metric: str,
    crs: CRSLike | None,
    weights: ColumnLike | None,
    by: ColumnLike | None,
) -> tuple[Segments, dict[str, object]]:
    """Return the segments of a line layer, in km if it has a CRS, and tags about them."""
    geometries = np.asarray(layer.to_frame().geometry.array)
    is_valid = np.isin(
        shapely.get_type_id(geometries), [*_LINE_TYPES, shapely.GeometryType.MISSING]
    )
    if not (is_valid := is_valid | shapely.is_empty(geometries)).all():
        row = int(is_valid.argmin())
        raise InputError(
            t"{Row(row)} is a {geometries[row].geom_type}, but the first geometry is a line; give "
            t"a layer of only points or only lines."
        )
    parts, part_rows = shapely.get_parts(geometries, return_index=True)
    xy, vertex_parts = shapely.get_coordinates(parts, return_index=True)
    vertices = _resolve_vertices(layer, xy, part_rows[vertex_parts], metric, crs)
    vertices = attach_attributes(vertices, weights=weights, by=by)
    # `times` holds vertex indices, so a step above 1 means that a vertex was dropped.
    assert vertices.times is not None
    parts_as_tracks = replace(
        vertices, groups=vertex_parts[vertices.times.astype(np.intp)], group_names=None
    )
    trajectories = Trajectories.from_points(parts_as_tracks)
    starts = np.flatnonzero(trajectories.segment_mask[:-1] & (np.diff(trajectories.times) == 1))
    has_crs = vertices.metric.crs is not None
    segments = Segments(
        vertices.metric, trajectories.xy, starts, np.empty(0), "km" if has_crs else "length"
    )
    segments = replace(segments, amounts=segments.compute_lengths() / (1000 if has_crs else 1))
    if not segments.total_weight:
        raise InputError("The lines have no length; give lines with two or more distinct vertices.")
    line_count = int(np.count_nonzero(np.diff(vertices.row_indices))) + 1
    tags: dict[str, object] = {
        "lines": line_count,
        "missing": len(layer) - line_count,
        "length_km" if has_crs else "length": segments.total_weight,
    }
    return _attach_point_attributes(segments, vertices, trajectories), tags


def _resolve_vertices(
    layer: Layer, xy: FloatArray, rows: IntArray, metric: str, crs: CRSLike | None
) -> LayerPoints:
    """Validate the vertices `xy` as points in `rows` of `layer`. Their times are their indices."""
    layer_crs = resolve_crs(layer.crs, crs)
    if layer_crs is None and metric != "projected":
        raise InputError(
            t"The lines have no CRS. Give it with {Parameter('crs')}, or use "
            t"{Parameter('metric', 'projected')} for plain x, y."
        )
    try:
        vertices = resolve_points(xy, metric=metric, crs=layer_crs)
    except InputError as error:
        raise InputError(error.message.replace_rows(lambda index: Row(int(rows[index])))) from None
    indices = vertices.row_indices
    return replace(
        vertices, layer=layer, row_count=len(layer), rows=rows[indices], times=indices.astype(float)
    )


def _attach_point_attributes(
    segments: Segments, points: PointSet, trajectories: Trajectories
) -> Segments:
    """Give each segment the weight and the group of the point at its start."""
    if points.weights is None and points.groups is None:
        return segments
    indices = trajectories.get_point_indices(segments.starts)
    if points.weights is not None:
        amounts = segments.amounts * points.weights[indices]
        segments = replace(segments, amounts=amounts, quantity=f"weighted {segments.quantity}")
    if points.groups is not None:
        segments = replace(segments, groups=points.groups[indices], group_names=points.group_names)
    return segments
