"""Conversion between a `PointSet` and the records in which its points are shuffled."""

from typing import Any

from numpy.typing import NDArray

from geodense.distributed.storage import Records, create_records
from geodense.geometry.metrics import Metric
from geodense.inputs.point_set import PointSet


def to_records(points: PointSet, first_row: int, **fields: NDArray[Any] | None) -> Records:
    """Return the fields `xy` and `row`, any of `weight`, `group` and `time`, and `fields`."""
    return create_records(
        xy=points.xy,
        row=first_row + points.row_indices,
        weight=points.weights,
        group=points.groups,
        time=points.times,
        **fields,
    )


def to_point_set(records: Records, metric: Metric, **attributes: Any) -> PointSet:
    """Return the points of `records`, each of which is one row."""
    return PointSet.from_coordinates(
        records["xy"].copy(),
        metric,
        weights=get_field(records, "weight"),
        groups=get_field(records, "group"),
        times=get_field(records, "time"),
        **attributes,
    )


def select_position_fields(records: Records, **fields: NDArray[Any]) -> Records:
    """Return the fields that decide which `records` are neighbors, and `fields`."""
    group, time = get_field(records, "group"), get_field(records, "time")
    return create_records(xy=records["xy"], group=group, time=time, **fields)


def get_field(records: Records, name: str) -> NDArray[Any] | None:
    """Return a contiguous copy of the field `name`, or None if `records` has none."""
    return records[name].copy() if name in (records.dtype.names or ()) else None
