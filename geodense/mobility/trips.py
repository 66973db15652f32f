"""Trips between consecutive stays, and the flows that they form between locations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geodense.geometry import shapes
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.tangent_plane import from_tangent_plane
from geodense.mobility.visits import TrackIntervals, VisitTable, concatenate_ranges
from geodense.typing import FloatArray, GeometryArray, IntArray

#: The closed unit circle that draws a flow from a location to itself, starting at the origin.
_LOOP = np.round(1j - 1j * np.exp(1j * np.linspace(0, 2 * np.pi, 17)), 12)


@dataclass(frozen=True, eq=False)
class TripTable(TrackIntervals):
    """Trips, each from the last fix of a stay to the first fix of the track's next stay."""

    origins: IntArray
    destinations: IntArray

    @classmethod
    def from_stays(cls, stays: VisitTable) -> TripTable:
        previous = np.flatnonzero(np.diff(stays.track_indices) == 0)
        firsts, lasts = stays.lasts[previous], stays.firsts[previous + 1]
        origins, destinations = stays.locations[previous], stays.locations[previous + 1]
        return cls(stays.tracks, firsts, lasts, origins, destinations)

    def list_trips(self) -> tuple[dict[str, Any], GeometryArray]:
        """Return the columns and the lines of the table with one row per trip."""
        metric, sizes = self.tracks.metric, self.lasts - self.firsts + 1
        starts = np.cumsum(sizes) - sizes
        fix_indices = concatenate_ranges(self.firsts, sizes)
        xy = self.tracks.points.xy.take(self.tracks.get_point_indices(fix_indices), axis=0)
        steps = np.diff(metric.to_cartesian(xy), prepend=0)
        distances = metric.from_reduced_distance(np.einsum("ij,ij->j", steps, steps))
        distances[starts] = 0
        lengths = np.add.reduceat(distances, starts)
        columns = {
            "track": self.track_names,
            "origin": self.origins,
            "dest": self.destinations,
            **self.get_time_columns(),
            **({"length": lengths} if metric.crs is None else {"length_km": lengths / 1000}),
        }
        return columns, self._create_lines(xy, sizes)

    def list_flows(
        self, centers: FloatArray, loop_radius: float
    ) -> tuple[dict[str, Any], GeometryArray]:
        """Return the columns and the lines of the table with one row per origin and destination.

        A line joins the `centers` of its locations. If they are the same location, it is a loop.
        """
        keys = self.origins.astype(np.int64) * len(centers) + self.destinations
        pairs, flows, trip_counts = np.unique(keys, return_inverse=True, return_counts=True)
        origins, destinations = np.divmod(pairs, max(len(centers), 1))
        columns = {
            "origin": origins,
            "dest": destinations,
            "trips": trip_counts,
            "vehicles": self.count_vehicles(flows, len(pairs)),
            "median_h": pd.Series(self.duration_hours).groupby(flows).median().to_numpy(),
        }
        lines, is_loop = np.empty(len(pairs), object), origins == destinations
        endpoints = centers[np.column_stack([origins, destinations])[~is_loop].ravel()]
        lines[~is_loop] = self._create_lines(endpoints, np.full(len(endpoints) // 2, 2))
        if loop_count := int(is_loop.sum()):
            offsets = np.tile(_LOOP * loop_radius, (loop_count, 1))
            loop_centers, metric = centers[origins[is_loop]], self.tracks.metric
            vertices = from_tangent_plane(loop_centers, offsets.real, offsets.imag, metric)
            lines[is_loop] = self._create_lines(vertices, np.full(loop_count, len(_LOOP)))
        return columns, lines

    def _create_lines(self, xy: FloatArray, sizes: IntArray) -> GeometryArray:
        if not len(sizes):
            return np.empty(0, object)
        west = get_longitude_origin(self.tracks.points.bounds)
        return shapes.create_lines(xy, sizes, self.tracks.metric, west)
