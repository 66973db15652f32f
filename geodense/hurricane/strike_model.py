"""Tracks prepared for counting strikes, which `risk`, `risk_map` and `strikes` all query."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
import shapely

from geodense._numba.arcs.closest_approach import StrikeList, TrackArcs, list_strikes
from geodense._numba.arcs.outlines import Outlines
from geodense._numba.arcs.shape_strikes import count_shape_strikes, list_shape_strikes
from geodense._numba.arcs.smoothed_shape_strikes import smooth_shape_strikes
from geodense._numba.arcs.smoothed_strikes import smooth_strikes
from geodense._numba.arcs.strikes import count_strikes
from geodense.errors import InputError, Parameter, emit_warning, validate_choice
from geodense.hurricane.basins import EARTH_SPHERE
from geodense.hurricane.coverage import find_coverage
from geodense.hurricane.fixes import resolve_declared_fixes
from geodense.hurricane.inland import read_inland_distances
from geodense.hurricane.readers.reading import TracksLike
from geodense.hurricane.seasons import SeasonsLike
from geodense.hurricane.segments import Segments, build_segments
from geodense.hurricane.shape_locations import ShapeLocations, resolve_shape_locations
from geodense.hurricane.strike_parameters import StrikeParameters
from geodense.inputs.points import LayerPoints, resolve_points
from geodense.io.reading import resolve_layer
from geodense.typing import (
    BoolArray,
    CRSLike,
    DistanceLike,
    FloatArray,
    IntArray,
    PointsLike,
    SpeedLike,
)

type SphericalMetricName = Literal["auto", "haversine"]
type Locations = LayerPoints | ShapeLocations

#: With fewer seasons, the differences between locations are mostly sampling noise.
MIN_SEASONS_FOR_RANKING = 30
#: A smaller influence is only the tail of the Gaussian, and is reported as 0.
_MIN_INFLUENCE = 1e-4
#: The kernels for shapes need each segment to be much shorter than a quarter circle.
_MAX_SEGMENT_DEGREES = 60


class CoverageGroup(NamedTuple):
    """Locations that have the same covered seasons, and therefore the same segments."""

    location_indices: IntArray
    #: The longitudes and latitudes (n, 2) of points, or the outlines of shapes.
    geometry: FloatArray | Outlines
    #: (3, n) for points; empty for shapes.
    unit_vectors: FloatArray
    seasons: IntArray
    year_count: int
    segments: Segments


class StrikeModel:
    """The fixes, their coverage and their segments, for one set of `StrikeParameters`."""

    def __init__(self, tracks: TracksLike, parameters: StrikeParameters) -> None:
        self.parameters = parameters
        self.fixes = resolve_declared_fixes(tracks)
        self.coverage = find_coverage(
            self.fixes, parameters.seasons, ("min_wind", "exclude_status")
        )
        self._segments_cache: dict[bytes, Segments] = {}

    @property
    def angular_radius(self) -> float:
        """The strike radius in radians."""
        return self.parameters.radius / EARTH_SPHERE.scale

    def format_title(self, *, is_smoothed: bool = True) -> str:
        """Return the threshold, the seasons and any smoothing, for a figure."""
        span, bandwidth = self.coverage.format_seasons(), self.parameters.bandwidth
        smoothing = f"smoothed over {bandwidth}" if bandwidth and is_smoothed else "not smoothed"
        return f"{self.parameters.format_criterion()}\n{span}, {smoothing}"

    def group_by_coverage(self, locations: FloatArray | Locations) -> Iterator[CoverageGroup]:
        """Group the locations by their covered seasons. Uncovered locations are in no group."""
        geometry: FloatArray | Outlines
        for indices, seasons, year_count in self.coverage.group_keys(self._compute_keys(locations)):
            segments = self.get_segments(seasons)
            if isinstance(locations, ShapeLocations):
                self._validate_segment_lengths(segments)
                geometry, vectors = locations.create_outlines(indices), np.empty((3, 0))
            else:
                lon_lat = locations if isinstance(locations, np.ndarray) else locations.xy
                geometry = lon_lat.take(indices, axis=0)
                vectors = EARTH_SPHERE.to_cartesian(geometry)
            yield CoverageGroup(indices, geometry, vectors, seasons, year_count, segments)

    def get_segments(self, seasons: IntArray) -> Segments:
        """Return the segments of `seasons` that `exclude_status` does not exclude."""
        key = seasons.tobytes()
        if key not in self._segments_cache:
            exclude_status = self.parameters.exclude_status
            self._segments_cache[key] = build_segments(self.fixes, seasons, exclude_status)
        return self._segments_cache[key]

    def count_strikes(self, group: CoverageGroup) -> tuple[IntArray, FloatArray]:
        """Return each location's strike count, and the maximum wind within the radius."""
        arcs, criterion = group.segments.arcs, (self.angular_radius, self.parameters.min_wind)
        if isinstance(group.geometry, Outlines):
            return count_shape_strikes(arcs, group.geometry, *criterion)
        return count_strikes(arcs, group.unit_vectors, *criterion)

    def list_strikes(self, group: CoverageGroup, tracks: TrackArcs) -> StrikeList:
        """Return the strikes that `count_strikes` counts, with their approaches along `tracks`."""
        arcs, criterion = group.segments.arcs, (self.angular_radius, self.parameters.min_wind)
        if isinstance(group.geometry, Outlines):
            return list_shape_strikes(arcs, tracks, group.geometry, *criterion)
        return list_strikes(arcs, tracks, group.unit_vectors, *criterion)

    def compute_influence(self, group: CoverageGroup) -> FloatArray:
        """Return each location's strike count, smoothed by a Gaussian of σ = `bandwidth`."""
        if not self.parameters.bandwidth:
            return self.count_strikes(group)[0].astype(float)
        arcs, sigma = group.segments.arcs, self.parameters.bandwidth / EARTH_SPHERE.scale
        arguments = self.angular_radius, self.parameters.min_wind, sigma, read_inland_distances()
        if isinstance(group.geometry, Outlines):
            return smooth_shape_strikes(arcs, group.geometry, *arguments)
        influence = smooth_strikes(arcs, group.geometry, group.unit_vectors, *arguments)
        return np.where(influence < _MIN_INFLUENCE, 0, influence)

    def warn_about_uncovered(self, locations: Locations, is_uncovered: BoolArray) -> None:
        """Warn about the `locations` that are in no coverage group."""
        if is_uncovered.any():
            keys = self._compute_keys(locations)[is_uncovered]
            self.coverage.warn_about_uncovered(keys, locations.row_count)

    def _compute_keys(self, locations: FloatArray | Locations) -> IntArray:
        radius = self.parameters.radius
        if isinstance(locations, ShapeLocations):
            vertex_keys = self.coverage.compute_keys(locations.vertices, radius)
            return np.bitwise_or.reduceat(vertex_keys, locations.offsets[:-1])
        if not radius:
            raise InputError(
                t"{Parameter('radius', 0)} applies only to polygons and lines. For points and "
                t"maps it must be above 0, such as '50 nmi'."
            )
        lon_lat = locations if isinstance(locations, np.ndarray) else locations.xy
        return self.coverage.compute_keys(lon_lat, radius)

    def _validate_segment_lengths(self, segments: Segments) -> None:
        is_too_long = 2 * segments.arcs.ball[:, 3] > np.radians(_MAX_SEGMENT_DEGREES)
        if is_too_long.any():
            storm = self.fixes.get_rows(segments.start_indices[is_too_long])["storm"].iloc[0]
            raise InputError(
                f"Storm {storm} moves more than {_MAX_SEGMENT_DEGREES}° between two fixes. "
                "Correct its positions."
            )


def resolve_strike_model(
    tracks: TracksLike | StrikeModel,
    *,
    radius: DistanceLike,
    min_wind: SpeedLike,
    seasons: SeasonsLike | None,
    exclude_status: Collection[str] | None,
    bandwidth: DistanceLike = 0,
) -> StrikeModel:
    """Validate the arguments and prepare `tracks`. A `StrikeModel` is returned unchanged."""
    if isinstance(tracks, StrikeModel):
        return tracks
    parameters = StrikeParameters.from_arguments(
        radius=radius,
        min_wind=min_wind,
        seasons=seasons,
        exclude_status=exclude_status,
        bandwidth=bandwidth,
    )
    return StrikeModel(tracks, parameters)


def resolve_locations(
    source: PointsLike, metric: SphericalMetricName = "auto", crs: CRSLike | None = None
) -> LayerPoints:
    """Validate the locations. Distances to storms are great-circle distances in any CRS."""
    validate_choice("metric", metric, ("auto", "haversine"))
    return resolve_points(source, metric="haversine", crs=crs)


def resolve_places(
    source: PointsLike, metric: SphericalMetricName = "auto", crs: CRSLike | None = None
) -> Locations:
    """Like `resolve_locations`, but also accept polygons and lines."""
    validate_choice("metric", metric, ("auto", "haversine"))
    if isinstance(source, LayerPoints | ShapeLocations):
        return source
    layer = resolve_layer(source, crs)
    try:
        return resolve_locations(layer, metric, crs)
    except InputError:
        if not (shapely.get_type_id(layer.to_frame().geometry.to_numpy()) > 0).any():
            raise
    return resolve_shape_locations(layer, crs)


def warn_about_missing_locations(locations: Locations) -> None:
    if locations.n_missing:
        emit_warning(
            f"{locations.n_missing:,} of the places have no location, so their results are null."
        )


def warn_if_record_is_short(season_counts: Iterable[int]) -> None:
    """Warn if any of `season_counts` is below `MIN_SEASONS_FOR_RANKING`."""
    min_count = min(season_counts, default=MIN_SEASONS_FOR_RANKING)
    if min_count < MIN_SEASONS_FOR_RANKING:
        emit_warning(
            f"A record of {min_count} season{'s' * (min_count > 1)} is too short to rank places: "
            f"their differences are mostly chance. Use {MIN_SEASONS_FOR_RANKING} seasons or more."
        )
