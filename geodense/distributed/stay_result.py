"""The result of stay detection on Dask, and the tables that the client builds from the stays."""

from dataclasses import dataclass
from typing import Any

import geopandas
import numpy as np

from geodense._numba.mobility.stays import FIRST, LAST, RECORD_SIZE
from geodense.cluster.summary import summarize_clusters
from geodense.distributed.dataset import ParquetDataset
from geodense.distributed.sorted_fixes import SortedFixes, TrackIndex
from geodense.distributed.stay_scan import END_TIME, GAP_TIME, START_TIME
from geodense.distributed.storage import Records
from geodense.inputs.point_set import PointSet
from geodense.inputs.trajectories import MICROSECONDS_PER_HOUR, Trajectories
from geodense.io.filesystem import Location
from geodense.mobility.stay_result import StayParameters, Stays
from geodense.mobility.visits import VisitTable
from geodense.plot.legends import format_count
from geodense.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class _EndpointTracks(Trajectories):
    """Tracks of `fix_count` fixes, of which only the stays' endpoints are in `times`."""

    fix_count: int

    def __len__(self) -> int:
        return self.fix_count


@dataclass(frozen=True, eq=False)
class _MeasuredVisitTable(VisitTable):
    """Stays whose gaps the workers measured, because `tracks` lacks the fixes inside them."""

    measured_gap_hours: FloatArray

    @property
    def gap_hours(self) -> FloatArray:
        return self.measured_gap_hours


class EndpointStays(Stays):
    """`Stays` on tracks that have only the times of each stay's first and last fix.

    That is sufficient for the stays, the flows and the totals, but not for hulls, trips or labels.
    """

    def __init__(
        self,
        dataset: ParquetDataset,
        fixes: SortedFixes,
        index: TrackIndex,
        records: FloatArray,
        parameters: StayParameters,
    ) -> None:
        times = records[:, [START_TIME, END_TIME]].ravel()
        points = PointSet(
            fixes.metric,
            np.empty((0, 2)),
            fixes.bounds,
            dataset.row_count,
            time_zone=fixes.time_zone,
        )
        offsets, order = 2 * records[:, FIRST].searchsorted(index.offsets), np.arange(len(times))
        tracks = _EndpointTracks(points, order, times, offsets, index.names, len(fixes))
        endpoint_records = records[:, :RECORD_SIZE].copy()
        endpoint_records[:, FIRST : LAST + 1] = order.reshape(-1, 2)
        super().__init__(dataset.empty_layer, tracks, endpoint_records, parameters)
        stays, gap_hours = self._stays, records[:, GAP_TIME] / MICROSECONDS_PER_HOUR
        self._stays = _MeasuredVisitTable(
            tracks, stays.firsts, stays.lasts, stays.sizes, stays.locations, gap_hours
        )

    @property
    def stay_locations(self) -> IntArray:
        return self._stays.locations

    def build_locations(self, hull_vertices: Records) -> geopandas.GeoDataFrame:
        """Return the table of `get_locations`, given the result of `find_partial_hulls`."""
        xy, points = hull_vertices["xy"].copy(), self._tracks.points
        vertices = PointSet(points.metric, xy, points.bounds, len(xy))
        hulls = summarize_clusters(vertices, hull_vertices["cluster"])
        return self._create_frame(self._get_location_columns(), hulls.geometry.to_numpy())


class DatasetStays:
    """The summary of stays whose tables are in files. `distributed.detect_stays` returns it.

    Args:
        path: The output directory.
        settings: The main parameters, as one line of text.
        summary: The result of `summary`.

    Attributes:
        path: The output directory.
        settings: The main parameters, as one line of text.

    Examples:
        >>> DatasetStays("out", "Stays, radius 100 m", {"stays": 2, "rows": 50})
        <Stays, radius 100 m: 2 stays in 50 rows, at out>
    """

    def __init__(self, path: Location, settings: str, summary: dict[str, Any]) -> None:
        self.path, self.settings, self._summary = path, settings, summary

    def __repr__(self) -> str:
        stays = format_count(self._summary["stays"], "stay")
        rows = format_count(self._summary["rows"], "row")
        return f"<{self.settings}: {stays} in {rows}, at {self.path}>"

    def summary(self) -> dict[str, Any]:
        """Summarize the result, as the command's `--json` does.

        Returns:
            The same items as `Stays.summary`.

        Examples:
            >>> DatasetStays("out", "Stays, radius 100 m", {"stays": 2}).summary()
            {'stays': 2}
        """
        return dict(self._summary)
