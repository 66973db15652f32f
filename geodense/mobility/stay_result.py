"""The result of `detect_stays`: its layers, files and maps."""

from collections.abc import Callable
from functools import cached_property
from types import EllipsisType
from typing import Any, NamedTuple

import geopandas
import numpy as np
import shapely
lazy import folium
lazy from matplotlib.axes import Axes

from geodense import io
from geodense.geometry import shapes
from geodense.geometry.antimeridian import get_longitude_origin
from geodense.geometry.frames import create_frame
from geodense.geometry.groups import PointGroups
from geodense.inputs.land import LandLike
from geodense.inputs.trajectories import Trajectories
from geodense.mobility.stay_table import build_stay_table, label_stay_rows
from geodense.mobility.trips import TripTable
from geodense.plot.base_map import DEFAULT_TILES, TilesLike
from geodense.typing import (
    BoundsLike,
    DurationLike,
    FloatArray,
    GeometryArray,
    HullType,
    IntArray,
    StrPath,
)
lazy from geodense.cluster.summary import summarize_clusters
lazy from geodense.plot.static.stays import plot_stays
lazy from geodense.plot.stay_styles import create_stay_styles
lazy from geodense.plot.web.stays import explore_stays


class StayParameters(NamedTuple):
    """Distances are in meters, or in the data's units. Durations are as the user wrote them."""

    radius: float
    min_duration: DurationLike
    max_gap: DurationLike
    eps: float


class Stays:
    """The stays of GPS tracks, as returned by `detect_stays`.

    Stays are numbered from 0, by track and then by time. Geometry is in the CRS of the input, and
    times are in its time zone. In every table, `gap_h` is the part of the duration that consists of
    intervals over one hour between fixes.

    Args:
        layer: The input rows.
        tracks: Their valid fixes, sorted.
        records: One row per stay, from the stay kernel.
        parameters: The validated parameters.

    Attributes:
        metric: The name of the metric that was used.

    Examples:
        >>> import geodense as gd
        >>> gd.detect_stays([[0, 0], [1, 0]], 5, time=["2026-01-01 12:00", "2026-01-01 12:30"])
        <Stays, radius 5, min_duration 5 min, projected: 1 stay in 2 rows>
    """

    def __init__(
        self, layer: io.Layer, tracks: Trajectories, records: FloatArray, parameters: StayParameters
    ) -> None:
        self.metric = tracks.metric.name
        self._layer, self._tracks, self._parameters = layer, tracks, parameters
        self._table = build_stay_table(tracks, records, parameters.eps)
        self._stays = self._table.visits
        self._location_count = int(self._stays.locations.max(initial=-1)) + 1

    def __repr__(self) -> str:
        stay_count, row_count = len(self._stays), self._tracks.points.row_count
        noun = "stay" if stay_count == 1 else "stays"
        return f"<{self.settings}, {self.metric}: {stay_count:,} {noun} in {row_count:,} rows>"

    @property
    def settings(self) -> str:
        """The main parameters, as one line of text."""
        radius, min_duration, _, _ = self._parameters
        radius_text = f"{radius:g}" if type(radius) is float else radius
        return f"Stays, radius {radius_text}, min_duration {min_duration}"

    @cached_property
    def labels(self) -> IntArray:
        """The stay of each input row; −1 for a moving fix, an outlier or a missing row."""
        return label_stay_rows(self._table, self._parameters.radius)

    def get_stays(self) -> geopandas.GeoDataFrame:
        """Return one row per stay. Its index holds the values of `labels`.

        Returns:
            The columns `track`, `location`, `start`, `end`, `duration_h`, `gap_h` and `size` (the
            number of fixes), with the mean of the fixes as the geometry.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> gd.detect_stays([[0, 0], [1, 0]], 5, time=times).get_stays()["duration_h"].tolist()
            [0.5]
        """
        return self._create_frame(
            self._stays.to_columns("location"), self._create_points(self._table.centers)
        )

    def get_locations(self, *, hull: HullType = "convex") -> geopandas.GeoDataFrame:
        """Return one row per location: a DBSCAN cluster of the stays' centers.

        Args:
            hull: The type of each location's outline.

        Returns:
            The columns `location`, `visits` (the number of stays), `vehicles` (distinct tracks),
            `dwell_h` and `gap_h`, with the hull of the stays' fixes as the geometry.

        Raises:
            InputError: `hull` is invalid.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> gd.detect_stays([[0, 0], [1, 0]], 5, time=times).get_locations()["visits"].tolist()
            [1]
        """
        points = self._tracks.points
        hulls = summarize_clusters(points, points.from_rows(self._get_row_locations()), hull=hull)
        return self._create_frame(self._get_location_columns(), hulls.geometry.to_numpy())

    def get_trips(self) -> geopandas.GeoDataFrame:
        """Return one row per trip, which joins consecutive stays of one track.

        Returns:
            The columns `track`, `origin` and `dest` (locations), `start`, `end`, `duration_h`,
            `gap_h` and `length_km` (`length` for plain x, y), with the line through the fixes.

        Examples:
            >>> import geodense as gd
            >>> times = [f"2026-01-01 {hour}:00" for hour in range(10, 14)]
            >>> stays = gd.detect_stays([[0, 0], [0, 0], [90, 0], [90, 0]], 5, time=times)
            >>> stays.get_trips()["length"].tolist()
            [90.0]
        """
        return self._create_frame(*self._trips.list_trips())

    def get_flows(self) -> geopandas.GeoDataFrame:
        """Return one row per origin and destination that a trip joins.

        Returns:
            The columns `origin`, `dest`, `trips`, `vehicles` and `median_h` (of the trips'
            durations), with a line between the locations' centers. Round trips have a small loop.

        Examples:
            >>> import geodense as gd
            >>> times = [f"2026-01-01 {hour}:00" for hour in range(10, 14)]
            >>> stays = gd.detect_stays([[0, 0], [0, 0], [90, 0], [90, 0]], 5, time=times)
            >>> stays.get_flows()[["origin", "dest", "trips"]].to_numpy().tolist()
            [[0, 1, 1]]
        """
        flows = self._trips.list_flows(self._location_centers, self._parameters.radius)
        return self._create_frame(*flows)

    def get_fixes(self) -> geopandas.GeoDataFrame:
        """Return the input rows with their stays.

        Returns:
            Every input row, in order, with its index and columns, plus `stay` and `location`.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> gd.detect_stays([[0, 0], [1, 0]], 5, time=times).get_fixes()["stay"].tolist()
            [0, 0]
        """
        return self._create_fixes_layer().to_frame()

    def summary(self) -> dict[str, Any]:
        """Summarize the result, as the command's `--json` does.

        Returns:
            The metric and parameters; the numbers of `tracks`, `stays`, `locations`, `trips` and
            `flows`; the total `dwell_h` and its `gap_h`; the number of `rows`, and of those that
            are `staying`, `moving` and `missing`; and `advice`, which is None if there are stays.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> gd.detect_stays([[0, 0], [1, 0]], 5, time=times).summary()["dwell_h"]
            0.5
        """
        tracks, stays, trips = self._tracks, self._stays, self._trips
        staying_count, advice = int(stays.sizes.sum()), None
        if not len(tracks):
            advice = "There are no fixes with a location, a time and a track."
        elif not len(stays):
            advice = "No track stays within radius for min_duration. Raise radius or max_gap, "
            advice += "or lower min_duration."
        return {
            "metric": self.metric,
            **self._parameters._asdict(),
            "tracks": len(tracks.names),
            "stays": len(stays),
            "locations": self._location_count,
            "trips": len(trips),
            "flows": len(np.unique(trips.origins * self._location_count + trips.destinations)),
            "dwell_h": float(stays.duration_hours.sum()),
            "gap_h": float(stays.gap_hours.sum()),
            "rows": tracks.points.row_count,
            "staying": staying_count,
            "moving": len(tracks) - staying_count,
            "missing": tracks.points.row_count - len(tracks),
            "advice": advice,
        }

    def to_file(
        self,
        path: StrPath | None,
        *,
        locations: StrPath | None = None,
        trips: StrPath | None = None,
        flows: StrPath | None = None,
        fixes: StrPath | None = None,
        hull: HullType = "convex",
    ) -> None:
        """Write the layers, with QGIS styles. Either every file is written, or none.

        Args:
            path: The file for the stays, or None. A GeoPackage also gets the locations, trips and
                flows.
            locations: A separate file for the locations.
            trips: A separate file for the trips.
            flows: A separate file for the flows.
            fixes: A file for the input rows, as `get_fixes` returns them.
            hull: The type of each location's outline.

        Raises:
            InputError: A suffix names no writable format, or two paths are the same.
            FileError: A file cannot be written.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> gd.detect_stays([[5, 50], [5, 50]], time=times, crs=4326).to_file("stays.gpkg")
        """
        factories: dict[str, Callable[[], object]] = {
            "stays": self.get_stays,
            "locations": lambda: self.get_locations(hull=hull),
            "trips": self.get_trips,
            "flows": self.get_flows,
            "fixes": self._create_fixes_layer,
        }
        paths = path, locations, trips, flows, fixes
        files = [(p, [name]) for p, name in zip(paths, factories, strict=True) if p is not None]
        if path is not None and io.to_location(path).suffix.lower() == ".gpkg":
            files[0] = path, ["stays", "locations", "trips", "flows"]
        for file_path, _ in files:
            io.validate_output_format(file_path)
        styles = create_stay_styles()
        with io.write_transaction(*paths):
            layers = {name: factories[name]() for name in {n for _, ns in files for n in ns}}
            for file_path, names in files:
                io.write_layers({name: layers[name] for name in names}, file_path, styles=styles)

    def plot(
        self,
        *,
        trips: bool = True,
        flows: bool = True,
        title: str | EllipsisType | None = ...,
        bounds: BoundsLike | None = None,
        land: LandLike | None = None,
        legend: bool = True,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the locations, ranked and sized by dwell, over the flows and the trips.

        Args:
            trips: Whether to draw each trip's path.
            flows: Whether to draw the flows, with widths proportional to their trips.
            title: The figure's title, or None for none. Defaults to the parameters.
            bounds: West, south, east, north in the layer's CRS. Defaults to the locations' extent.
            land: Polygons to draw beneath the locations, or True for the packaged land.
            legend: Whether to draw the legend.
            ax: The axes to draw on. Defaults to a new figure.

        Returns:
            The Matplotlib axes.

        Raises:
            InputError: `bounds` or `land` is invalid.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> ax = gd.detect_stays([[0, 0], [1, 0]], 5, time=times).plot()
        """
        return plot_stays(
            self._location_centers,
            self._get_location_columns()["dwell_h"],
            self._tracks.metric,
            fix_xy=self._tracks.points.xy,
            trips=self.get_trips() if trips else None,
            flows=self.get_flows() if flows else None,
            title=self.settings if title is ... else title,
            bounds=bounds,
            land=land,
            legend=legend,
            ax=ax,
        )

    def explore(
        self,
        *,
        trips: bool = False,
        fixes: bool = False,
        hull: HullType = "convex",
        title: str | EllipsisType | None = ...,
        tiles: TilesLike | None = DEFAULT_TILES,
    ) -> folium.Map:
        """Create a web map of the locations, sized by dwell, and the flows, with a layer switch.

        By default the page embeds no track's name, times or path.

        Args:
            trips: Whether to add each trip's path, with its track and times.
            fixes: Whether to add the fixes, with their stay and location.
            hull: The type of each location's outline.
            title: The map's title, or None for none. Defaults to the parameters.
            tiles: The base map: `"land"`, a tile provider or its name, or None for none.

        Returns:
            A folium map.

        Raises:
            InputError: `hull` or `tiles` is invalid.

        Examples:
            >>> import geodense as gd
            >>> times = ["2026-01-01 12:00", "2026-01-01 12:30"]
            >>> web_map = gd.detect_stays([[5, 50], [5, 50]], time=times, crs=4326).explore()
        """
        hulls = self.get_locations(hull=hull)
        return explore_stays(
            hulls.set_geometry(self._create_points(self._location_centers), crs=hulls.crs),
            hulls,
            self.get_flows(),
            trips=self.get_trips() if trips else None,
            fixes=self.get_fixes() if fixes else None,
            title=self.settings if title is ... else title,
            tiles=tiles,
        )

    @cached_property
    def _trips(self) -> TripTable:
        return TripTable.from_stays(self._stays)

    @cached_property
    def _location_centers(self) -> FloatArray:
        """The mean of each location's stays, in working coordinates."""
        locations = self._stays.locations
        return PointGroups.from_labels(
            self._table.centers, locations, None, self._tracks.metric
        ).centers

    def _get_location_columns(self) -> dict[str, Any]:
        count = self._location_count
        return {"location": np.arange(count), **self._stays.summarize_locations(count)}

    def _get_row_locations(self) -> IntArray:
        return np.append(self._stays.locations, -1)[self.labels]

    def _create_fixes_layer(self) -> io.Layer:
        return self._layer.with_columns(
            {"stay": self.labels, "location": self._get_row_locations()}
        )

    def _create_points(self, xy: FloatArray) -> GeometryArray:
        west = get_longitude_origin(self._tracks.points.bounds)
        return shapely.points(shapes.to_layer_coordinates(xy, self._tracks.metric, west))

    def _create_frame(
        self, columns: dict[str, Any], geometry: GeometryArray
    ) -> geopandas.GeoDataFrame:
        return create_frame(columns, geometry, self._tracks.metric.crs)
