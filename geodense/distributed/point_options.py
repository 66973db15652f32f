"""The arguments of a job that convert the rows of its files to points."""

from dataclasses import dataclass, replace

import pyarrow as pa

from geodense.errors import InputError, Parameter
from geodense.inputs.point_set import PointSet
from geodense.inputs.points import resolve_points
from geodense.io import create_table_layer
from geodense.io.layer import TableLayer
from geodense.typing import CRSLike, DateOrder, DurationLike

#: The name of a column of times, or the names of a date column and a time-of-day column.
type TimeColumns = str | tuple[str, str]


@dataclass(frozen=True)
class PointOptions:
    """The user's arguments that convert table rows to points."""

    x: str | None
    y: str | None
    crs: CRSLike | None
    metric: str
    weights: str | None
    #: Whether rows at 0°, 0° are positions. None until `compute_statistics` has seen all rows.
    keep_zeros: bool | None = None
    by: str | None = None
    #: Only drops the rows where it is null. To group by track, use `select_tracks`.
    track: str | None = None
    time: TimeColumns | None = None
    date_order: DateOrder | None = None
    time_eps: DurationLike | None = None

    def get_attribute_columns(self) -> list[str]:
        """Return the columns that the options name. Raise `InputError` for an array of values."""
        times = self.time if isinstance(self.time, tuple | list) else []
        arguments: list[tuple[str, object]] = [
            ("weights", self.weights),
            ("by", self.by),
            ("track", self.track),
        ]
        arguments += [("time", time) for time in (times if len(times) == 2 else [self.time])]
        for name, value in arguments:
            if not isinstance(value, str | None):
                raise InputError(
                    t"On Dask, {Parameter(name)} must be the name of a column; "
                    t"got a {type(value).__name__}."
                )
        return [value for _, value in arguments if isinstance(value, str)]

    def select_tracks(self) -> PointOptions:
        """Return the options that group the points by `track`, which defaults to `by`."""
        return self if self.track is None else replace(self, by=self.track, track=None)

    def create_layer(self, table: pa.Table) -> TableLayer:
        layer = create_table_layer(table, x=self.x, y=self.y, crs=self.crs)
        return replace(layer, keep_zeros=self.keep_zeros is not False)

    def resolve_points(self, layer: TableLayer) -> PointSet:
        points = resolve_points(
            layer,
            metric=self.metric,
            weights=self.weights,
            by=self.by,
            time=self.time,
            date_order=self.date_order,
            time_eps=self.time_eps,
        )
        if self.track is None:
            return points
        has_track = layer.get_column(self.track).notna().to_numpy()
        return points.select_points(points.from_rows(has_track))
